"""Writes learners.json: decision values of outside solvers on small synthetic cohorts."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cvxopt
import numpy as np
from numpy.typing import NDArray
from scipy.stats import ttest_ind
from sklearn.calibration import _SigmoidCalibration
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

Floats = NDArray[np.float64]
Settings = dict[str, Any]
Grid = tuple[str, Settings, str, list[Any], Any]
TRAIN, HELD_OUT = 50, 8
cvxopt.solvers.options.update(show_progress=False, abstol=1e-11, reltol=1e-11, feastol=1e-10)


@dataclass
class Cohort:
    features: Floats
    labels: NDArray[np.bool_]

    @property
    def train(self) -> Floats:
        return self.features[:TRAIN]

    @property
    def held_out(self) -> Floats:
        return self.features[TRAIN:]

    @property
    def signs(self) -> Floats:
        return np.where(self.labels, 1.0, -1.0)

    @property
    def numbers(self) -> Floats:
        """A skewed target like age, which follows the first three features."""
        first = self.train[:, :3]
        noise = np.random.default_rng(2).normal(size=TRAIN)
        signal = ((first - first.mean(0)) / first.std(0)).sum(1)
        return np.asarray(np.round(18 + 12 * np.exp(0.3 * (signal + noise)), 1))

    @property
    def classes(self) -> NDArray[np.intp]:
        """Three classes of unequal sizes."""
        return np.digitize(self.numbers, np.quantile(self.numbers, [0.2, 0.55]))

    def weights(self, settings: Settings) -> Floats:
        if settings["class_weight"] == "none":
            return np.ones(TRAIN)
        return np.asarray(0.5 / np.where(self.labels, self.labels.mean(), (~self.labels).mean()))


def cohorts() -> dict[str, Cohort]:
    rng = np.random.default_rng(1)

    def draw(width: int, cases: int, scale: Any = 1.0, offset: Any = 0.0) -> Cohort:
        labels = rng.permutation(TRAIN) < cases
        features = rng.normal(size=(TRAIN + HELD_OUT, width))
        features[:TRAIN, :3] += 0.8 * labels[:, None]
        return Cohort(np.round(np.round(features, 2) * scale + offset, 6), labels)

    return {
        "wide": draw(80, 19),
        "middling": draw(20, 27, offset=0.5),
        "narrow": draw(3, 15),
        # The four features are a thickness, a small, a large and an intracranial volume.
        "raw": draw(4, 21, np.array([0.1, 30, 1e3, 1e4]), np.array([2.5, 400, 8e3, 1e6])),
        # No value lies midway between two others, where rounding would decide a tree's split.
        "untied": draw(6, 22, offset=rng.uniform(0, 0.01, (TRAIN + HELD_OUT, 6))),
    }


def class_weight(settings: Settings) -> str | None:
    return None if settings["class_weight"] == "none" else "balanced"


def kernel_settings(settings: Settings) -> Settings:
    return {
        "C": settings["c"],
        "kernel": settings["kernel"].replace("polynomial", "poly"),
        "gamma": settings.get("gamma", "scale"),
        "degree": settings.get("degree", 3),
        "coef0": settings.get("coef0", 0),
        "tol": 1e-8,
    }


def svc(settings: Settings) -> SVC:
    return SVC(class_weight=class_weight(settings), **kernel_settings(settings))


def svm(cohort: Cohort, settings: Settings) -> Floats:
    machine = svc(settings).fit(cohort.train, cohort.labels)
    values: Floats = machine.decision_function(cohort.held_out)
    limits = (settings["c"] * cohort.weights(settings))[machine.support_]
    shares = np.abs(machine.dual_coef_[0]) / limits
    if np.any((shares > 1e-9) & (shares < 1 - 1e-9)):
        return values
    # With no free coefficient, rounding decides libsvm's intercept, so take its interval's middle.
    residuals = cohort.signs - machine.decision_function(cohort.train)
    bound = np.isin(np.arange(TRAIN), machine.support_[shares > 0.5])
    can_rise = bound != cohort.labels
    return values + float(residuals[can_rise].max() + residuals[~can_rise].min()) / 2


def primal_svm(cohort: Cohort, settings: Settings) -> Floats:
    """Solves the linear SVM as a quadratic programme, for features where libsvm cannot converge."""
    mean, spread = cohort.train.mean(0), cohort.train.std(0)
    design = np.c_[(cohort.features - mean) / spread, np.ones(TRAIN + HELD_OUT)]
    size = design.shape[1]
    quadratic = np.diag(np.r_[1 / spread**2 / settings["c"], np.zeros(TRAIN + 1)])
    linear = np.r_[np.zeros(size), cohort.weights(settings)]
    margins = np.c_[cohort.signs[:, None] * design[:TRAIN], np.eye(TRAIN)]
    slacks = np.c_[np.zeros((TRAIN, size)), np.eye(TRAIN)]
    bounds = np.r_[np.ones(TRAIN), np.zeros(TRAIN)]
    found = cvxopt.solvers.qp(
        *map(cvxopt.matrix, (quadratic, linear, -np.r_[margins, slacks], -bounds))
    )
    assert found["status"] == "optimal"
    return np.asarray(design[TRAIN:] @ np.array(found["x"])[:size, 0])


def logistic(cohort: Cohort, settings: Settings) -> Floats:
    mean = cohort.train.mean(0)
    model = LogisticRegression(
        C=settings["c"], class_weight=class_weight(settings), solver="newton-cholesky", tol=1e-12
    ).fit(cohort.train - mean, cohort.labels)
    return np.asarray(model.decision_function(cohort.held_out - mean))


def ridge(cohort: Cohort, settings: Settings) -> Floats:
    model = RidgeClassifier(settings["alpha"], class_weight=class_weight(settings), solver="svd")
    return np.asarray(model.fit(cohort.train, cohort.labels).decision_function(cohort.held_out))


def elastic_logistic(settings: Settings) -> LogisticRegression:
    return LogisticRegression(
        C=settings["c"] if "c" in settings else 1 / (TRAIN * settings["alpha"]),
        l1_ratio=settings["l1_ratio"],
        class_weight=class_weight(settings),
        solver="saga",
        tol=1e-11,
        max_iter=10**6,
        random_state=0,
    )


def elastic_net(cohort: Cohort, settings: Settings) -> Floats:
    model = elastic_logistic(settings).fit(cohort.train, cohort.labels)
    assert model.coef_.any(), "without weights, saga stops before the intercept has converged"
    return np.asarray(model.decision_function(cohort.held_out))


def regression(cohort: Cohort, settings: Settings) -> Floats:
    match settings["kind"]:
        case "svr":
            model = SVR(epsilon=settings["epsilon"], **kernel_settings(settings))
        case "ridge":
            model = Ridge(settings["alpha"], solver="svd")
        case "elastic-net":
            ratio = settings["l1_ratio"]
            model = ElasticNet(settings["alpha"], l1_ratio=ratio, tol=1e-13, max_iter=10**6)
        case _:
            leaf_size = settings["leaf_size"]
            model = RandomForestRegressor(2000, min_samples_leaf=leaf_size, random_state=0)
    return np.asarray(model.fit(cohort.train, cohort.numbers).predict(cohort.held_out))


def several_classes(cohort: Cohort, settings: Settings) -> Floats:
    """Returns each held-out subject's value for each class in turn."""
    match settings["kind"]:
        case "svm":
            model = svc(settings)
        case "logistic":
            weight = class_weight(settings)
            model = LogisticRegression(C=settings["c"], class_weight=weight, tol=1e-12)
        case "elastic-net":
            model = elastic_logistic(settings)
        case _:
            forest = random_forest(settings).fit(cohort.train, cohort.classes)
            return np.asarray(2 * forest.predict_proba(cohort.held_out).ravel() - 1)
    each = OneVsRestClassifier(model).fit(cohort.train, cohort.classes)
    return np.asarray(each.decision_function(cohort.held_out).ravel())


def sparse_logistic(cohort: Cohort, settings: Settings) -> Floats:
    """Fits SLR-VAR as Yamashita et al. (2008) state it, always solving in feature space."""
    centred = cohort.features - cohort.train.mean(0)
    design = np.c_[centred / np.abs(centred[:TRAIN]).max(0), np.ones(len(centred))]
    alpha, xi = np.ones(design.shape[1]), np.full(TRAIN, 2.0)
    for _ in range(settings["rounds"]):
        x = design[:TRAIN]
        covariance = np.linalg.inv(np.diag(alpha) + x.T * (np.tanh(xi / 2) / (2 * xi)) @ x)
        weights = covariance @ x.T @ cohort.signs / 2
        alpha = (1 - alpha * covariance.diagonal()) / weights**2
        xi = np.sqrt((x @ weights) ** 2 + (x @ covariance * x).sum(1))
        design, weights, alpha = design[:, alpha < 1e8], weights[alpha < 1e8], alpha[alpha < 1e8]
    return np.asarray(design[TRAIN:] @ weights)


def random_forest(settings: Settings) -> RandomForestClassifier:
    return RandomForestClassifier(
        settings["cycles"], max_features=3, min_samples_leaf=settings["leaf_size"], random_state=0
    )


def bagging(cohort: Cohort, settings: Settings) -> Floats:
    forest = random_forest(settings).fit(cohort.train, cohort.labels)
    return np.asarray(2 * forest.predict_proba(cohort.held_out)[:, 1] - 1)


def adaboost(cohort: Cohort, settings: Settings) -> Floats:
    # A depth of 2 means three splits only if both children split, which is asserted below.
    depth = {1: 1, 3: 2}[settings["splits"]]
    tree = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=settings["leaf_size"])
    model = AdaBoostClassifier(
        tree,
        n_estimators=settings["cycles"],
        learning_rate=settings["learning_rate"],
        random_state=0,
    ).fit(cohort.train, cohort.labels, cohort.weights(settings))
    assert all(tree.get_n_leaves() == 2**depth for tree in model.estimators_)
    votes = np.array([2.0 * tree.predict(cohort.held_out) - 1 for tree in model.estimators_])
    return np.asarray(model.estimator_weights_ / 2 @ votes)


def weird(cohort: Cohort, settings: Settings) -> Floats:
    controls, cases = cohort.train[~cohort.labels], cohort.train[cohort.labels]
    t = np.abs(ttest_ind(cases, controls).statistic)
    difference = np.abs(cases.mean(0) - controls.mean(0))
    weights = {"t": t, "exponential": np.exp(t), "difference": difference}[settings["weighting"]]
    far, near = (np.abs(cohort.held_out - group.mean(0)) for group in (controls, cases))
    if settings["votes"] == "euclidean":
        return np.asarray((far**2 - near**2) @ weights**2)
    votes = np.sign(far - near) / 2 if settings["votes"] == "binary" else far - near
    return np.asarray((votes * weights).mean(1))


def easy_mkl(cohort: Cohort, columns: list[tuple[int, int]], ridge: float) -> list[float]:
    signed = cohort.signs[:, None] * cohort.train
    kernels = [signed[:, a:b] @ signed[:, a:b].T / (b - a) for a, b in columns]
    quadratic = (1 - ridge) * np.sum(kernels, axis=0) + ridge * np.eye(TRAIN)
    classes = np.array([cohort.labels, ~cohort.labels], dtype=np.float64)
    zeros = np.zeros(TRAIN)
    found = cvxopt.solvers.qp(
        *map(cvxopt.matrix, (quadratic, zeros, -np.eye(TRAIN), zeros, classes, np.ones(2)))
    )
    hull = np.array(found["x"])[:, 0]
    distances = [float(hull @ kernel @ hull) for kernel in kernels]
    return [distance / sum(distances) for distance in distances]


def platt(cohort: Cohort, column: int) -> list[float]:
    sigmoid = _SigmoidCalibration().fit(cohort.train[:, column], cohort.labels)
    assert sigmoid.a_ < 0, "the fit rises, so our constraint on the slope is idle"
    return [float(p) for p in sigmoid.predict(cohort.held_out[:, column])]


KERNELS: list[Settings] = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": 0.002},
    {"kernel": "polynomial", "gamma": "auto", "degree": 2, "coef0": 1},
]


def grids() -> Iterator[Grid]:
    """Yields a cohort's name, a learner, its grid's key and values, and the reference solver."""
    for weight in ("balanced", "none"):
        machine = {"kind": "svm", "class_weight": weight}
        for name in ("wide", "middling", "narrow"):
            for kernel in KERNELS:
                yield name, machine | kernel, "c", [1, 1e-4, 0.01, 0.1, 10, 100], svm
            net = {"kind": "elastic-net", "class_weight": weight}
            yield name, net | {"l1_ratio": 0.5}, "c", [3, 0.3, 30], elastic_net
            yield name, net | {"l1_ratio": 1}, "alpha", [0.05, 0.01], elastic_net
        yield "raw", machine | {"kernel": "linear"}, "c", [1e-6, 1e-3, 1, 100], primal_svm
        for name in ("wide", "middling", "narrow", "raw"):
            strengths = [1, 1e-4, 0.01, 1e4]
            yield name, {"kind": "logistic", "class_weight": weight}, "c", strengths, logistic
            yield name, {"kind": "ridge", "class_weight": weight}, "alpha", strengths, ridge
        stumps = {"kind": "adaboost", "class_weight": weight, "splits": 1, "leaf_size": 1}
        yield "untied", stumps | {"learning_rate": 0.5}, "cycles", [30, 1, 10], adaboost
    boosted = {"kind": "adaboost", "class_weight": "none", "splits": 3, "leaf_size": 8}
    yield "untied", boosted | {"learning_rate": 0.2}, "cycles", [1, 3], adaboost
    bagged = {"kind": "bagging", "class_weight": "none", "cycles": 2000}
    yield "untied", bagged, "leaf_size", [1, 6], bagging
    for name in ("wide", "narrow", "raw"):
        yield name, {"kind": "sparse-logistic"}, "rounds", [1, 10, 1000], sparse_logistic
    for weighting in ("t", "exponential", "difference"):
        rules = ["manhattan", "euclidean", "binary"]
        yield "wide", {"kind": "weird", "weighting": weighting}, "votes", rules, weird


def number_grids() -> Iterator[Grid]:
    for name in ("wide", "middling", "narrow"):
        for kernel, epsilon in zip(KERNELS * 2, [0.1, 2, 0, 1, 3, 0.1, 30, 0], strict=True):
            machine = {"kind": "svr", "epsilon": epsilon} | kernel
            yield name, machine, "c", [1, 1e-3, 0.1, 10, 100], regression
    for name in ("wide", "middling", "narrow", "raw"):
        yield name, {"kind": "ridge"}, "alpha", [1, 0.01, 1e4], regression
        for ratio in (0.05, 0.5, 1):
            net = {"kind": "elastic-net", "l1_ratio": ratio}
            yield name, net, "alpha", [1, 1e3, 0.1, 0.005], regression
    yield "untied", {"kind": "random-forest", "cycles": 2000}, "leaf_size", [1, 6], regression


def class_grids() -> Iterator[Grid]:
    for name, weight in [("wide", "balanced"), ("narrow", "none")]:
        learners: list[Settings] = [
            {"kind": "svm", "kernel": "rbf"},
            {"kind": "logistic"},
            {"kind": "elastic-net", "l1_ratio": 0.5},
        ]
        for learner in learners:
            yield name, learner | {"class_weight": weight}, "c", [10, 2], several_classes
    forest = {"kind": "bagging", "class_weight": "none", "cycles": 2000}
    yield "untied", forest, "leaf_size", [1, 6], several_classes


def main() -> None:
    data = cohorts()

    def fits(grids: Iterator[Grid]) -> list[Settings]:
        return [
            {
                "cohort": name,
                "learner": learner | {key: values},
                "decisions": [
                    [float(f"{d:.10g}") for d in oracle(data[name], learner | {key: value})]
                    for value in values
                ],
            }
            for name, learner, key, values, oracle in grids
        ]

    reference = {
        "cohorts": {
            name: {
                "features": cohort.features.tolist(),
                "labels": cohort.labels.tolist(),
                "numbers": cohort.numbers.tolist(),
                "classes": cohort.classes.tolist(),
            }
            for name, cohort in data.items()
        },
        "fits": fits(grids()),
        "number_fits": fits(number_grids()),
        "class_fits": fits(class_grids()),
        "mkl": [
            {
                "cohort": name,
                "columns": columns,
                "lambda": ridge,
                "weights": easy_mkl(data[name], columns, ridge),
            }
            for name, columns, ridges in [
                ("wide", [(0, 3), (3, 30), (30, 80)], [0, 0.1, 0.9, 1]),
                ("middling", [(0, 2), (2, 8)], [0.001, 0.1]),
            ]
            for ridge in ridges
        ],
        "platt": [
            {"cohort": name, "column": column, "probabilities": platt(data[name], column)}
            for name, column in [("wide", 0), ("middling", 1), ("narrow", 2)]
        ],
    }
    text = json.dumps(reference, separators=(",", ":"))
    Path(__file__).with_suffix(".json").write_text(text + "\n")


if __name__ == "__main__":
    main()
