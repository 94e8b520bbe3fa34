"""Counts how often the p-value across sites is at most 0.05, with and without a disease effect.

    python tests/benchmarks/p_value.py target/release/orchestrator

Each draw is analysed twice: by sites that share only aggregates, on loopback, and with all subjects
pooled in one process. It times nothing.
"""

import csv
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from aggregates import output, study

FOUR = [(15, 25), (30, 30), (25, 15), (20, 20)]
NINE = [(12, 12), (15, 20), (20, 15), (25, 25), (12, 18), (30, 30), (18, 12), (20, 20), (25, 25)]
UNSEEN, TRANSFER = "leave-one-site-out", "transfer"
# Each site's cases and controls, features, the distance between the classes, draws, and schemes.
SETTINGS = [
    (NINE, 30, 0.6, 60, [UNSEEN]),
    (FOUR, 30, 0.0, 200, [UNSEEN, TRANSFER]),
    (FOUR, 2, 0.0, 200, [UNSEEN]),
    (FOUR, 2000, 0.0, 60, [UNSEEN]),
    (NINE, 30, 0.0, 100, [UNSEEN]),
    (FOUR[:2], 30, 0.0, 200, [UNSEEN]),
    (FOUR, 2000, 2.2, 40, [UNSEEN]),
]
DRAWS_IN_A_RUN = 20


def write(
    folder: Path, sizes: list[tuple[int, int]], width: int, distance: float, seed: list[int]
) -> str:
    """Writes a cohort with a modality for each draw, and returns its workflow without evaluations."""
    rng = np.random.default_rng(seed)
    sites = np.repeat(np.arange(len(sizes)), [sum(size) for size in sizes])
    cases = np.concatenate([np.repeat([1, 0], size) for size in sizes])
    rows = (
        f"p{row},s{site},{case}\n"
        for row, (site, case) in enumerate(zip(sites, cases, strict=True))
    )
    (folder / "people.csv").write_text("id,site,case\n" + "".join(rows))
    text = '[cohort]\ntable = "people.csv"\nid = "id"\nsite = "site"\nlabel = "case"\ncase = 1\n'
    text += f"control = 0\nsites = {[f's{site}' for site in range(len(sizes))]}\n"
    for draw in range(DRAWS_IN_A_RUN):
        features = (
            rng.normal(size=(len(sites), width)) + rng.normal(0, 0.5, (len(sizes), width))[sites]
        )
        features += cases[:, None] * distance / np.sqrt(width)
        table = np.column_stack([np.arange(len(sites)), features])
        names = ",".join(["id", *(f"f{feature}" for feature in range(width))])
        np.savetxt(
            folder / f"m{draw}.csv", table, "p%d" + ",%.3f" * width, header=names, comments=""
        )
        text += f'[modality.m{draw}]\nkind = "table"\npath = "m{draw}.csv"\n'
        text += f'[model.m{draw}]\nmodality = "m{draw}"\nsteps = [{{ kind = "standardize", by = "site" }}]\n'
        text += f'learner = {{ kind = "ridge", alpha = {10 * width}, class_weight = "balanced" }}\n'
    return text + "[outputs]\nmodels = false\nweights = false\n"


def significant(results: Path) -> list[str]:
    """The evaluation of each model whose p-value over all sites is at most 0.05."""
    with (results / "summary.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["test"] == "all"]
    tested = [row for row in rows if row["model"].startswith("m")]
    return [row["evaluation"] for row in tested if float(row["p_value"]) <= 0.05]


def main() -> None:
    os.environ["NO_PROXY"] = "127.0.0.1"
    binary = Path(sys.argv[1]).resolve()
    for number, (sizes, width, distance, draws, schemes) in enumerate(SETTINGS):
        closed, pooled = Counter[str](), Counter[str]()
        for run in range(draws // DRAWS_IN_A_RUN):
            with tempfile.TemporaryDirectory() as scratch:
                workflow = Path(scratch) / "data/study.toml"
                workflow.parent.mkdir()
                text = write(workflow.parent, sizes, width, distance, [number, run])
                for scheme in schemes:
                    text += f'[evaluation.{scheme}]\nscheme = "{scheme}"\npermutations = 99\n'
                    text += "folds = 2\n" if scheme == TRANSFER else ""
                workflow.write_text(text)
                sites = [f"s{site}" for site in range(len(sizes))]
                study(binary, workflow, sites, "aggregates", "--vector-budget=1000")
                closed.update(significant(next(Path(scratch).glob("*/results"))))
                out, store = Path(scratch) / "pooled", Path(scratch) / "store"
                output(binary, "submit", workflow, "--out", out, "--store", store, "--threads=1")
                pooled.update(significant(out))
        for scheme in schemes:
            setting = f"{scheme}, {len(sizes)} sites, {width} features, distance {distance}"
            print(f"{setting}: {closed[scheme]} of {draws}, pooled {pooled[scheme]}", flush=True)


if __name__ == "__main__":
    main()
