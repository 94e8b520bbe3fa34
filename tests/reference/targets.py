"""Writes tests/reference/targets/: a cohort, a workflow, and scikit-learn's predictions and scores.

Usage: python tests/reference/targets.py PATH_OF_ORCHESTRATOR

The binary is run only to export its folds. Everything that is fitted or chosen is done here again.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

FOLDER = Path(__file__).with_suffix("")
Values = NDArray[np.float64]
CLASSES = ["a", "b", "c"]
# Each model's target, its learner in the workflow, and the same learner in scikit-learn.
MODELS: dict[str, tuple[str, str, Any]] = {
    "ridge": ("score", 'kind = "ridge", alpha = 20', Ridge(alpha=20)),
    "svr": (
        "score",
        'kind = "svr", kernel = "rbf", c = 5, epsilon = 0.5',
        SVR(C=5, epsilon=0.5, tol=1e-8),
    ),
    "net": ("score", 'kind = "elastic-net", alpha = 0.3', ElasticNet(alpha=0.3, tol=1e-10)),
    "classifier": (
        "stage",
        'kind = "ridge", alpha = 20',
        OneVsRestClassifier(RidgeClassifier(alpha=20, class_weight="balanced")),
    ),
    "logistic": (
        "stage",
        'kind = "logistic", c = 0.2',
        OneVsRestClassifier(LogisticRegression(C=0.2, class_weight="balanced", tol=1e-10)),
    ),
}
SCHEMES = {
    "within-site": "folds = 3",
    "pooled": "folds = 3",
    "leave-one-site-out": "",
    "transfer": "folds = 3",
    "holdout": "test_fraction = 0.3",
}
PLACE = ["evaluation", "model", "train", "fold", "id"]


def write_inputs() -> tuple[pd.DataFrame, Values]:
    rng = np.random.default_rng(0)
    n, width = 60, 12
    site = np.repeat([0, 1, 2], [16, 20, 24])
    score, stage = np.round(rng.normal(20 + 2 * site, 4), 1), np.arange(n) % 4 % 3
    effects = np.c_[(score - 22) / 6, 0.6 * np.eye(3)[stage], 0.4 * np.eye(3)[site]]
    x = np.round(effects @ rng.normal(size=(7, width)) + rng.normal(size=(n, width)) + 10, 3)
    people = pd.DataFrame({"id": [f"p{index:02}" for index in range(n)]})
    people = people.assign(site=[f"s{code}" for code in site], score=score)
    people = people.assign(stage=np.array(CLASSES)[stage]).set_index("id")
    people.to_csv(FOLDER / "participants.tsv", sep="\t")
    pd.DataFrame(x, index=people.index).add_prefix("f").to_csv(FOLDER / "features.csv")
    (FOLDER / "workflow.toml").write_text(workflow())
    return people, x


def workflow() -> str:
    lines = ["seed = 1", "", "[cohort]", 'table = "participants.tsv"', 'id = "id"', 'site = "site"']
    lines += ["", "[target.score]", 'column = "score"']
    lines += ["", "[target.stage]", 'column = "stage"', f"classes = {CLASSES}"]
    lines += ["", "[modality.x]", 'kind = "table"', 'path = "features.csv"']
    for name, (_, learner, _) in MODELS.items():
        lines += ["", f"[model.{name}]", 'modality = "x"', 'threshold = "none"']
        lines += ['steps = [{ kind = "standardize" }]', f"learner = {{ {learner} }}"]
    for target in ("score", "stage"):
        names = [name for name, model in MODELS.items() if model[0] == target]
        for scheme, more in SCHEMES.items():
            lines += ["", f"[evaluation.{target}-{scheme}]", f'target = "{target}"']
            lines += [f'scheme = "{scheme}"', f"models = {names}", *filter(None, [more])]
    return "\n".join(lines).replace("'", '"') + "\n"


def predict(people: pd.DataFrame, x: Values, splits: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows of `splits` with an estimate, or with a decision value for each class."""
    parts = []
    for (_, name, source, _), split in splits.groupby(PLACE[:4]):
        target, _, learner = MODELS[str(name)]
        train = ~people.index.isin(split["id"])
        if source in set(people["site"]):
            train &= (people["site"] == source).to_numpy()
        fitted = make_pipeline(StandardScaler(), clone(learner))
        fitted.fit(x[train], people[target][train])
        tested = x[people.index.get_indexer(pd.Index(split["id"]))]
        if target == "score":
            parts.append(split.assign(estimate=fitted.predict(tested)))
        else:
            values = fitted.decision_function(tested).T
            parts.append(split.assign(**dict(zip(CLASSES, values, strict=True))))
    return pd.concat(parts)


def scores(rows: pd.DataFrame) -> dict[str, float]:
    if rows["estimate"].notna().all():
        pair = rows["score"], rows["estimate"]
        return {
            "mae": metrics.mean_absolute_error(*pair),
            "rmse": metrics.root_mean_squared_error(*pair),
            "r": float(np.corrcoef(*pair)[0, 1]),
            "r2": metrics.r2_score(*pair),
        }
    areas = [metrics.roc_auc_score(rows["stage"] == name, rows[name]) for name in CLASSES]
    recall = metrics.balanced_accuracy_score(rows["stage"], rows[CLASSES].idxmax(axis=1))
    return {"balanced_accuracy": recall, "auc": float(np.mean(areas))}


def write(table: pd.DataFrame, name: str) -> None:
    path = FOLDER / f"expected_{name}.tsv"
    table.to_csv(path, sep="\t", index=False, float_format="%.4f", na_rep="n/a")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    people, x = write_inputs()
    with tempfile.TemporaryDirectory() as scratch:
        places = ["--out", f"{scratch}/out", "--store", f"{scratch}/store"]
        subprocess.run([sys.argv[1], "submit", str(FOLDER / "workflow.toml"), *places], check=True)
        splits = pd.read_csv(f"{scratch}/out/predictions.tsv", sep="\t")[PLACE]
    rows = predict(people, x, splits)
    write(rows[[*PLACE, "estimate"]].dropna(), "predictions")
    # Every third row keeps the file small, and covers every class, model and split.
    decisions = rows.melt(PLACE, CLASSES, "class", "decision").dropna()
    write(decisions[::3], "class_probabilities")
    rows = rows.join(people, on="id").rename(columns={"site": "test"})
    keys = ["evaluation", "model", "train", "test"]
    by_site = rows[~rows["evaluation"].str.endswith("holdout")].groupby(keys)
    found = [dict(zip(keys, key, strict=True)) | scores(own) for key, own in by_site]
    write(pd.DataFrame(found), "summary")


if __name__ == "__main__":
    main()
