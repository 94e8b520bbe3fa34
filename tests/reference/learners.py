"""Writes learners.json: decision values of outside solvers on small synthetic cohorts."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cvxopt
import numpy as np
from numpy.typing import NDArray
from sklearn.calibration import _SigmoidCalibration
from sklearn.svm import SVC

Floats = NDArray[np.float64]
Settings = dict[str, Any]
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

    def weights(self, settings: Settings) -> Floats:
        if settings["class_weight"] == "none":
            return np.ones(TRAIN)
        return np.where(self.labels, 0.5 / self.labels.mean(), 0.5 / (~self.labels).mean())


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
        # A thickness, a small volume, a large one and an intracranial volume.
        "raw": draw(4, 21, np.array([0.1, 30, 1e3, 1e4]), np.array([2.5, 400, 8e3, 1e6])),
    }


def class_weight(settings: Settings) -> str | None:
    return None if settings["class_weight"] == "none" else "balanced"


def svm(cohort: Cohort, settings: Settings) -> Floats:
    machine = SVC(
        C=settings["c"],
        kernel=settings["kernel"].replace("polynomial", "poly"),
        gamma=settings.get("gamma", "scale"),
        degree=settings.get("degree", 3),
        coef0=settings.get("coef0", 0),
        class_weight=class_weight(settings),
        tol=1e-8,
    ).fit(cohort.train, cohort.labels)
    values: Floats = machine.decision_function(cohort.held_out)
    limits = (settings["c"] * cohort.weights(settings))[machine.support_]
    shares = np.abs(machine.dual_coef_[0]) / limits
    if np.any((shares > 1e-9) & (shares < 1 - 1e-9)):
        return values
    # With no free coefficient, libsvm's intercept is rounding: take the middle of its interval.
    residuals = cohort.signs - machine.decision_function(cohort.train)
    bound = np.isin(np.arange(TRAIN), machine.support_[shares > 0.5])
    can_rise = bound != cohort.labels
    return values + float(residuals[can_rise].max() + residuals[~can_rise].min()) / 2


def primal_svm(cohort: Cohort, settings: Settings) -> Floats:
    """The linear machine as a quadratic programme, for features on which libsvm never converges."""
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
    return design[TRAIN:] @ np.array(found["x"], dtype=np.float64)[:size, 0]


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


def grids() -> Iterator[tuple[str, Settings, str, list[float], Any]]:
    """A cohort, a learner, the key and values of its grid, and the oracle."""
    for weight in ("balanced", "none"):
        machine = {"kind": "svm", "class_weight": weight}
        for name in ("wide", "middling", "narrow"):
            kernels: list[Settings] = [
                {"kernel": "linear"},
                {"kernel": "rbf"},
                {"kernel": "rbf", "gamma": 0.002},
                {"kernel": "polynomial", "gamma": "auto", "degree": 2, "coef0": 1},
            ]
            for kernel in kernels:
                yield name, machine | kernel, "c", [1, 1e-4, 0.01, 0.1, 10, 100], svm
        yield "raw", machine | {"kernel": "linear"}, "c", [1e-6, 1e-3, 1, 100], primal_svm


def main() -> None:
    data = cohorts()
    reference = {
        "cohorts": {
            name: {"features": cohort.features.tolist(), "labels": cohort.labels.tolist()}
            for name, cohort in data.items()
        },
        "fits": [
            {
                "cohort": name,
                "learner": learner | {key: values},
                "decisions": [
                    [float(f"{d:.8g}") for d in oracle(data[name], learner | {key: value})]
                    for value in values
                ],
            }
            for name, learner, key, values, oracle in grids()
        ],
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
