"""Times a call from Python beside the same run from a shell. Run it where the wheel is installed.

python tests/benchmarks/python_package.py
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orchestrator
import pandas as pd
import tomli_w
from orchestrator._program import binary


def seconds(run: Callable[[str], object]) -> float:
    """The wall time of a run that is given an empty folder for its store and its results."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run(folder)
        return time.perf_counter() - start


def compare(folder: Path, subjects: int, features: int, repeats: int) -> None:
    number = np.arange(subjects)
    people = pd.DataFrame({"id": number, "site": number % 4, "dx": number // 4 % 2})
    values = np.random.default_rng(0).standard_normal((subjects, features), dtype=np.float32)
    people.to_csv(folder / "people.csv", index=False)
    np.save(folder / "x.npy", values)

    def workflow(table: object, array: object) -> dict[str, object]:
        cohort = {
            "table": table,
            "id": "id",
            "site": "site",
            "label": "dx",
            "case": 1,
            "control": 0,
        }
        return {
            "cohort": cohort,
            "modality": {"x": {"kind": "array", "path": array, "subjects": table}},
            "model": {"x": {"modality": "x", "learner": {"kind": "svm"}}},
            "evaluation": {"unseen": {"scheme": "leave-one-site-out", "permutations": 100}},
        }

    file = folder / "workflow.toml"
    file.write_text(tomli_w.dumps(workflow("people.csv", "x.npy")))

    def shell(out: str) -> object:
        options = [f"--out={out}/results", f"--store={out}/store", "--threads=1"]
        return subprocess.run([binary(), "submit", file, *options], capture_output=True, check=True)

    def call(given: Path | dict[str, object]) -> Callable[[str], object]:
        return lambda out: orchestrator.submit(
            given, f"{out}/results", store=f"{out}/store", threads=1, progress=False
        )

    runs = [shell, call(file), call(workflow(people, values))]
    rounds = [[seconds(run) for run in runs] for _ in range(repeats)]
    plain, of_file, of_dict = map(statistics.median, zip(*rounds))
    added = " | ".join(f"{100 * (own / plain - 1):+.0f} %" for own in (of_file, of_dict))
    print(f"| {subjects:,} × {features:,} | {plain:.2f} | {added} |")


if __name__ == "__main__":
    print("| input | shell (s) | Python, files | Python, data in memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch), 120, 70, repeats=21)
        compare(Path(scratch), 800, 20_000, repeats=3)
