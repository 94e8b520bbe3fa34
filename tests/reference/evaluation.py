"""Writes tests/reference/evaluation/: a cohort, a workflow and scikit-learn's decision values.

Usage: python tests/reference/evaluation.py PATH_OF_ORCHESTRATOR

The binary is run only to export its folds. Everything that is fitted or chosen is done here again.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

FOLDER = Path(__file__).with_suffix("")
Values = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass
class Model:
    kernel: str
    c: list[float]
    class_weight: str
    residualize_on: str | None = None
    threshold: str = "none"


MODELS = {
    "linear": Model("linear", [0.1], "none"),
    "rbf": Model("rbf", [2.0], "balanced"),
    "linear-steps": Model("linear", [1.0], "balanced", "controls"),
    "rbf-steps": Model("rbf", [5.0], "none", "all"),
    "tuned": Model("linear", [0.02, 1.0], "balanced", "controls", "midpoint"),
}
SCHEMES = ["within-site", "pooled", "leave-one-site-out", "transfer"]


def write_inputs() -> tuple[pd.DataFrame, Values]:
    rng = np.random.default_rng(0)
    n, width = 72, 20
    site = np.repeat([0, 1, 2], n // 3)
    case = np.concatenate([np.arange(n // 3) < cases for cases in (9, 12, 14)])
    age, sex = rng.integers(18, 66, n), rng.integers(0, 2, n)
    effects = np.c_[0.6 * case, (age - 40) / 30, 0.3 * sex, 0.4 * np.eye(3)[site]]
    x = effects @ rng.normal(size=(6, width)) + rng.normal(size=(n, width))
    x = np.round(x * rng.uniform(0.5, 2, width) + 10, 3)
    ids = [f"p{index:02}" for index in range(n)]
    people = pd.DataFrame({"id": ids, "site": [f"s{code}" for code in site]})
    people = people.assign(case=case.astype(int), age=age, sex=np.array(["F", "M"])[sex])
    people.to_csv(FOLDER / "participants.tsv", sep="\t", index=False)
    pd.DataFrame(x, index=people["id"]).add_prefix("f").to_csv(FOLDER / "features.csv")
    (FOLDER / "workflow.toml").write_text(workflow())
    return people, x


def workflow() -> str:
    lines = ['name = "reference"', "seed = 1", "", "[cohort]"]
    lines += ['table = "participants.tsv"', 'id = "id"', 'site = "site"']
    lines += ['label = "case"', "case = 1", "control = 0", ""]
    lines += ["[modality.x]", 'kind = "table"', 'path = "features.csv"']
    for name, model in MODELS.items():
        lines += ["", f"[model.{name}]", 'modality = "x"', f'threshold = "{model.threshold}"']
        settings = f'kernel = "{model.kernel}", class_weight = "{model.class_weight}"'
        lines += [f'learner = {{ kind = "svm", c = {model.c}, {settings} }}']
        if model.residualize_on:
            step = f'covariates = ["age", "sex"], on = "{model.residualize_on}"'
            lines += [f'steps = [{{ kind = "residualize", {step} }}, {{ kind = "standardize" }}]']
    for scheme in SCHEMES:
        lines += ["", f"[evaluation.{scheme}]", f'scheme = "{scheme}"', "folds = 4"]
        # Only k-fold's inner folds can be read from the results: they are its other outer folds.
        names = [name for name in MODELS if name != "tuned" or scheme == "pooled"]
        lines += [f"models = {names}".replace("'", '"')]
    return "\n".join(lines) + "\n"


def decide(model: Model, c: float, people: pd.DataFrame, x: Values, train: Mask) -> Values:
    y = people["case"].to_numpy()
    if model.residualize_on:
        design = np.c_[people["age"], people["sex"] == "M"]
        rows = train & (y == 0) if model.residualize_on == "controls" else train
        x = x - LinearRegression().fit(design[rows], x[rows]).predict(design)
        x = StandardScaler().fit(x[train]).transform(x)
    weights = None if model.class_weight == "none" else model.class_weight
    svm = SVC(kernel=model.kernel, C=c, class_weight=weights, tol=1e-8).fit(x[train], y[train])
    bounds = c * svm.class_weight_[y[train][svm.support_]]
    assert (abs(svm.dual_coef_[0]) < bounds * (1 - 1e-9)).any(), "no coefficient is free"
    return np.asarray(svm.decision_function(x), dtype=np.float64)


def tune(
    model: Model, people: pd.DataFrame, x: Values, train: Mask, folds: Values
) -> tuple[float, float]:
    """Returns the first C that has the best mean score over sites, and its midpoint threshold."""
    y = people["case"].to_numpy()
    found = []
    for c in model.c:
        values = np.zeros(len(y))
        for fold in np.unique(folds[train]):
            held = folds == fold
            values[held] = decide(model, c, people, x, train & ~held)[held]
        midpoint = np.mean([values[train & (y == label)].mean() for label in (0, 1)])
        sites = [train & (people["site"] == site) for site in people["site"].unique()]
        scores = [balanced_accuracy_score(y[rows], values[rows] > midpoint) for rows in sites]
        found.append((round(float(np.mean(scores)), 10), c, float(midpoint)))
    return max(found, key=lambda entry: entry[0])[1:]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    people, x = write_inputs()
    with tempfile.TemporaryDirectory() as scratch:
        places = ["--out", f"{scratch}/out", "--store", f"{scratch}/store"]
        subprocess.run([sys.argv[1], "submit", str(FOLDER / "workflow.toml"), *places], check=True)
        rows = pd.read_csv(f"{scratch}/out/predictions.tsv", sep="\t")
    rows = rows[["evaluation", "model", "train", "fold", "id"]].assign(decision=np.nan)
    for (scheme, name, source, _), split in rows.groupby(["evaluation", "model", "train", "fold"]):
        model = MODELS[str(name)]
        train = ~people["id"].isin(split["id"]).to_numpy()
        if source not in ("all", "others"):
            train &= (people["site"] == source).to_numpy()
        c, threshold = model.c[0], 0.0
        if name == "tuned":
            own = rows[(rows["evaluation"] == scheme) & (rows["model"] == name)]
            folds = own.set_index("id")["fold"][people["id"]].to_numpy()
            c, threshold = tune(model, people, x, train, folds)
        values = pd.Series(decide(model, c, people, x, train) - threshold, index=people["id"])
        rows.loc[split.index, "decision"] = values[split["id"]].to_numpy()
    rows.to_csv(FOLDER / "expected.tsv", sep="\t", index=False, float_format="%.4f")


if __name__ == "__main__":
    main()
