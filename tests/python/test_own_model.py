import os
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import orchestrator
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate

SCHEMES = [
    {"scheme": "leave-one-site-out", "inner": "sites"},
    {"scheme": "pooled", "folds": 3, "repeats": 2},
    {"scheme": "within-site", "folds": 3},
    {"scheme": "transfer", "folds": 3},
    {"scheme": "holdout", "test": ["1"], "test_fraction": 0.2},
]


@pytest.mark.parametrize("evaluation", SCHEMES, ids=lambda keys: keys["scheme"])
def test_scikit_learn_on_our_splits_repeats_our_model(workflow, features, evaluation):
    learner = {"kind": "logistic", "c": 0.5, "class_weight": "none"}
    workflow["model"] = {"ours": {"modality": "volumes", "learner": learner, "threshold": "none"}}
    workflow["evaluation"] = {"only": evaluation}
    cv = orchestrator.splits(workflow)
    X = features.sample(frac=1, random_state=0)
    y = cv.target.reindex(X.index)
    model = LogisticRegression(C=0.5, tol=1e-10)
    decisions = [
        model.fit(X.iloc[train], y.iloc[train]).decision_function(X.iloc[test])
        for train, test in cv.split(X)
    ]
    workflow["model"]["theirs"] = {"predictions": cv.predictions(decisions)}
    results = orchestrator.submit(workflow)

    ours, theirs = (rows for _, rows in results.predictions.groupby("model"))
    assert ours["id"].tolist() == theirs["id"].tolist()
    np.testing.assert_allclose(ours["decision"], theirs["decision"], atol=1e-3)
    ours, theirs = (rows for _, rows in results.summary.groupby("model"))
    np.testing.assert_allclose(ours["auc"], theirs["auc"], atol=0.005)
    assert "cannot vouch" in results.report.read_text()


@pytest.mark.parametrize("target", [{"column": "age"}, {"column": "kind", "classes": [3, 1, 2]}])
def test_numbers_and_several_classes_are_scored_as_in_scikit_learn(
    workflow, people, features, target
):
    people["age"] += 8 * features["region 3"].to_numpy()
    people["kind"] = pd.qcut(features["region 4"].to_numpy(), 3, labels=False) + 1
    workflow["target"] = {"asked": target}
    workflow["model"] = {"ours": {"modality": "volumes", "learner": {"kind": "ridge"}}}
    workflow["evaluation"] = {
        "only": {"scheme": "holdout", "test": ["1"], "target": "asked", "permutations": 9}
    }
    cv = orchestrator.splits(workflow)
    X, y = features.loc[cv.subjects], cv.target
    [(train, test)] = cv.split(X)
    if "classes" in target:
        fit = LogisticRegression().fit(X.iloc[train], y.iloc[train])
        table = cv.predictions([fit.predict_proba(X.iloc[test])], "probability")
        metric, score = "balanced_accuracy", balanced_accuracy_score
    else:
        fit = Ridge().fit(X.iloc[train], y.iloc[train])
        table = cv.predictions([fit.predict(X.iloc[test])], "estimate")
        metric, score = "mae", mean_absolute_error
    workflow["model"]["theirs"] = {"predictions": table}
    headline = orchestrator.submit(workflow).summary.query("test == 'all'").set_index("model")
    assert headline.loc["theirs", metric] == pytest.approx(
        score(y.iloc[test], fit.predict(X.iloc[test]))
    )
    assert headline["p_value"].isna().to_dict() == {"ours": False, "theirs": True}


def test_inner_splits_are_recognised_within_cross_validation(workflow, features):
    workflow["evaluation"]["unseen"]["inner"] = "sites"
    cv = orchestrator.splits(workflow)
    X = features.loc[cv.subjects]
    for number, (train, test) in enumerate(cv.split(X)):
        inner = list(cv.inner.split(X.iloc[train]))
        sites = X.index[train].get_level_values("site")
        assert [(sites[a].nunique(), sites[b].nunique()) for a, b in inner] == [(1, 1), (1, 1)]
        assert set(sites).isdisjoint(X.index[test].get_level_values("site"))
        by_number = list(cv.inner[number].split(X.to_numpy()[train]))
        assert np.array_equal(inner, by_number)
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=cv.inner)
    assert (
        cross_validate(search, X, cv.target, cv=cv, error_score="raise")["test_score"].min() > 0.6
    )
    values = cross_val_predict(search, X, cv.target, cv=cv, method="decision_function")
    assert roc_auc_score(cv.target, values) > 0.75
    with pytest.raises(ValueError, match="89 rows"):
        next(cv.split(X.to_numpy()[1:]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.iloc[1:], "has no row for"),
        (lambda table: table.assign(fold=table["fold"].iloc[::-1].to_numpy()), "does not test"),
        (lambda table: table.iloc[[0, *range(len(table))]], "a second row"),
        (lambda table: table.assign(decision=np.nan), "has no value"),
        (lambda table: table.rename(columns={"decision": "probability"}), "from 0 to 1"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(workflow, spoil, message):
    cv = orchestrator.splits(workflow)
    table = cv.predictions(np.linspace(-1, 1, len(test)) for _, test in cv.split())
    workflow["model"]["theirs"] = {"predictions": spoil(table)}
    with pytest.raises(orchestrator.InputError, match=message):
        orchestrator.submit(workflow)


@pytest.mark.skipif(not os.environ.get("ORCHESTRATOR_TEST_DATA"), reason="needs the ABIDE files")
def test_the_notebook_runs(monkeypatch):
    monkeypatch.setenv("ABIDE", os.environ["ORCHESTRATOR_TEST_DATA"] + "/abide1")
    # BLAS threads that wait for each other are very slow on a busy machine.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    notebook = nbformat.read(Path(__file__).parents[2] / "docs/abide.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=300)
    scores, _, report = (cell.outputs[-1].data for cell in notebook.cells[-3:])
    assert "svm" in scores["text/plain"] and "sklearn" in scores["text/plain"]
    assert "<iframe" in report["text/html"]
