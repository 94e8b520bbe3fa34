"""A small cohort in memory. `ORCHESTRATOR_BINARY` names the program, unless the wheel is installed."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{number:03}" for number in range(90)],
            "site": np.repeat(["1", "=b", "c's"], 30),
            "dx": np.tile(["patient", "control"], 45),
            "age": random.uniform(20, 60, 90),
        }
    )


@pytest.fixture
def features(people):
    values = np.random.default_rng(1).normal(size=(90, 6))
    values[people["dx"] == "patient", :2] += 1.2
    index = pd.MultiIndex.from_frame(people[["site", "id"]])
    return pd.DataFrame(values, index, [f"region {number}" for number in range(6)])


@pytest.fixture
def workflow(people, features):
    cohort = {"id": "id", "site": "site", "label": "dx", "case": "patient", "control": "control"}
    return {
        "cohort": {"table": people, **cohort},
        # The rows are reversed, since they are joined by id and never by position.
        "modality": {"volumes": {"kind": "table", "path": features.iloc[::-1]}},
        "model": {"svm": {"modality": "volumes", "learner": {"kind": "svm"}}},
        "evaluation": {"unseen": {"scheme": "leave-one-site-out"}},
    }
