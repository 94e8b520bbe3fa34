"""The same nested searches in scikit-learn, libsvm, neuroHarmonize, cvxopt and NumPy."""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import cvxopt
import numpy as np
import pandas as pd
from cohorts import Cohort, Floats, Indices
from neuroHarmonize import harmonizationApply, harmonizationLearn
from numpy.typing import NDArray
from scipy import linalg, optimize, stats
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC, _libsvm
from timing import Estimate, sample

Labels = NDArray[np.bool_]
# Who trains, and who is scored.
Split = tuple[Indices, Indices]
# A step, fitted on the first so many of these subjects and applied to them all.
Step = Callable[[Cohort, Floats, Indices, int], Floats]

# With few features and a large C, one fit by libsvm can take minutes. It stops here, unconverged,
# while ours run to the end.
MOST_STEPS = 1_000_000

_libsvm.set_verbosity_wrap(0)
cvxopt.solvers.options["show_progress"] = False


def k_fold(labels: Labels, subjects: Indices, folds: int) -> list[Split]:
    splits = StratifiedKFold(folds, shuffle=True, random_state=0).split(subjects, labels[subjects])
    return [(subjects[train], subjects[test]) for train, test in splits]


def inner_splits(labels: Labels, outer: Iterable[Split], folds: int) -> list[Split]:
    return [split for train, _ in outer for split in k_fold(labels, train, folds)]


def nested_k_fold(labels: Labels, folds: int = 10) -> list[Split]:
    """As many inner splits as ours, whose inner folds are the other outer folds."""
    return inner_splits(labels, k_fold(labels, np.arange(len(labels)), folds), folds - 1)


def linear_kernel(features: NDArray[Any]) -> Floats:
    centred = features.astype(np.float64) - features.mean(0)
    return np.asarray(centred @ centred.T)


def rbf_kernel(features: NDArray[Any]) -> Floats:
    kernel = linear_kernel(features)
    distances = kernel.diagonal()[:, None] + kernel.diagonal() - 2 * kernel
    return np.asarray(np.exp(-distances / (features.shape[1] * features.var())))


def grid_search(
    kernel: Floats, labels: Labels, outer: list[Split], inner: int, grid: list[float]
) -> Estimate:
    machine = SVC(kernel="precomputed", class_weight="balanced", max_iter=MOST_STEPS)
    search = GridSearchCV(machine, {"C": grid}, cv=inner, scoring="balanced_accuracy")

    def fold(split: Split) -> None:
        train, test = split
        search.fit(kernel[np.ix_(train, train)], labels[train])
        search.decision_function(kernel[np.ix_(test, train)])

    return sample(fold, outer)


def libsvm_path(kernel: Floats, labels: Labels, split: Split, grid: list[float]) -> None:
    """scikit-learn's build of libsvm, called with none of its checks."""
    train, test = split
    own, cross = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]
    targets = labels[train].astype(np.float64)
    weights = len(train) / (2 * np.bincount(labels[train]))
    for c in grid:
        fit = _libsvm.fit(
            own, targets, kernel="precomputed", C=c, class_weight=weights, max_iter=MOST_STEPS
        )
        cross[:, fit[0]] @ fit[3][0] + fit[4]


def libsvm(kernel: Floats, labels: Labels, splits: list[Split], grid: list[float]) -> Estimate:
    return sample(lambda split: libsvm_path(kernel, labels, split, grid), splits)


def estimators(
    grid: list[Any], features: NDArray[Any], labels: Labels, splits: list[Split]
) -> Estimate:
    def fit_all(split: Split) -> None:
        train, test = features[split[0]], features[split[1]]
        for estimator in grid:
            estimator.fit(train, labels[split[0]]).predict(test)

    return sample(fit_all, splits)


def compressed(features: NDArray[Any]) -> Floats:
    """The same subjects in at most as many dimensions, which no L2-penalised model can tell."""
    if features.shape[1] <= len(features):
        return features.astype(np.float64)
    variances, axes = np.linalg.eigh(linear_kernel(features))
    return np.asarray(axes * np.sqrt(variances.clip(0)))


class Weird:
    def fit(self, features: Floats, labels: Labels) -> "Weird":
        groups = features[~labels], features[labels]
        self.means = [group.mean(0) for group in groups]
        within = sum(group.var(0) * len(group) for group in groups)
        self.weights = np.abs(self.means[1] - self.means[0]) / np.sqrt(within)
        return self

    def predict(self, features: Floats) -> Any:
        return (np.abs(features - self.means[0]) - np.abs(features - self.means[1])) @ self.weights


class SparseLogistic:
    def fit(self, features: Floats, labels: Labels) -> "SparseLogistic":
        self.mean = features.mean(0)
        self.size = np.abs(features - self.mean).max(0)
        x, halves = self.design(features), labels - 0.5
        self.kept, alpha, xi = np.arange(x.shape[1]), np.ones(x.shape[1]), np.full(len(x), 2.0)
        for _ in range(1000):
            noise = 2 * xi / np.tanh(xi / 2)
            if x.shape[1] > len(x):
                scaled = x / np.sqrt(alpha)
                inverse = np.linalg.inv(scaled @ scaled.T + np.diag(noise))
                solved = inverse @ scaled
                weights = (noise * halves) @ solved / np.sqrt(alpha)
                determined = np.einsum("ij,ij->j", solved, scaled)
                variances = noise - noise**2 * inverse.diagonal()
            else:
                covariance = np.linalg.inv(x.T / noise @ x + np.diag(alpha))
                spread = x @ covariance
                weights, determined = halves @ spread, 1 - alpha * covariance.diagonal()
                variances = np.einsum("ij,ij->i", spread, x)
            xi, before = np.sqrt((x @ weights) ** 2 + variances), alpha
            alpha = determined / weights**2
            settled, kept = np.all(np.abs(alpha - before) < 1e-7 * before), alpha < 1e8
            x, alpha = x[:, kept], alpha[kept]
            self.kept, self.weights = self.kept[kept], weights[kept]
            if settled or not kept.any():
                break
        return self

    def design(self, features: Floats) -> Floats:
        return np.column_stack([(features - self.mean) / self.size, np.ones(len(features))])

    def predict(self, features: Floats) -> Any:
        return self.design(features)[:, self.kept] @ self.weights


def transformer(fitter: Any) -> Step:
    return lambda _cohort, features, _rows, train: fitter.fit(features[:train]).transform(features)


def residualize(cohort: Cohort, features: Floats, rows: Indices, train: int) -> Floats:
    design = np.column_stack([np.ones(len(rows)), cohort.covariates[rows]])
    controls = np.flatnonzero(~cohort.labels[rows[:train]])
    return np.asarray(features - design @ (np.linalg.pinv(design[controls]) @ features[controls]))


def gaussian_process(cohort: Cohort, features: Floats, rows: Indices, train: int) -> Floats:
    """Hyperparameters shared by all features, by L-BFGS with exact gradients."""
    controls = np.flatnonzero(~cohort.labels[rows[:train]])
    features = features - features[controls].mean(0)
    scatter = features[controls] @ features[controls].T / features.shape[1]
    scaled = cohort.covariates[rows] / [65, 1]
    distances = ((scaled[:, None] - scaled[controls]) ** 2).sum(-1)

    def parts(logs: Floats, subjects: Indices | slice) -> list[Floats]:
        linear, smooth, constant, length = np.exp(2 * logs[:4])
        bump = smooth * np.exp(-distances[subjects] / (2 * length))
        slope = linear * scaled[subjects] @ scaled[controls].T
        return [
            slope,
            bump,
            np.full_like(bump, constant),
            bump * distances[subjects] / (2 * length),
        ]

    def covariance(logs: Floats) -> tuple[Any, list[Floats]]:
        terms = [*parts(logs, controls), np.exp(2 * logs[4]) * np.eye(len(controls))]
        return linalg.cho_factor(terms[0] + terms[1] + terms[2] + terms[4]), terms

    def loss(logs: Floats) -> tuple[float, list[float]]:
        factor, terms = covariance(logs)
        inverse = linalg.cho_solve(factor, np.eye(len(controls)))
        excess = inverse - inverse @ scatter @ inverse
        value = np.log(factor[0].diagonal()).sum() + np.vdot(inverse, scatter) / 2
        return value, [np.vdot(excess, term) for term in terms]

    logs = optimize.minimize(loss, np.zeros(5), jac=True, bounds=[(-6, 4)] * 5).x
    smoother = linalg.cho_solve(covariance(logs)[0], np.sum(parts(logs, slice(None))[:3], 0).T).T
    return np.asarray(features - smoother @ features[controls])


def combat(cohort: Cohort, features: Floats, rows: Indices, train: int) -> Floats:
    age, sex = cohort.covariates[rows].T
    table = pd.DataFrame({"SITE": cohort.sites[rows], "age": age, "sex": sex})
    with contextlib.redirect_stdout(io.StringIO()):
        model, harmonised = harmonizationLearn(features[:train], table[:train])
        return np.vstack([harmonised, harmonizationApply(features[train:], table[train:], model)])


def rank_sum(cohort: Cohort, features: Floats, rows: Indices, train: int) -> Floats:
    cases = cohort.labels[rows[:train]]
    excess = (cases - cases.mean()) @ stats.rankdata(features[:train], axis=0)
    spread = np.sqrt(cases.sum() * (~cases).sum() * (train + 1) / 12)
    return features[:, np.abs(excess) > 1.96 * spread]


def cosine(_cohort: Cohort, features: Floats, _rows: Indices, _train: int) -> Floats:
    return np.asarray(features / np.linalg.norm(features, axis=1, keepdims=True))


def pipeline(cohort: Cohort, steps: list[Step], splits: list[Split], grid: list[float]) -> Estimate:
    """The steps and the kernel once for each split, then the path by bare libsvm."""
    everyone = cohort.features().astype(np.float64)

    def fit(split: Split) -> None:
        rows, train = np.concatenate(split), len(split[0])
        features = everyone[rows]
        for step in steps:
            features = step(cohort, features, rows, train)
        places = np.arange(train), np.arange(train, len(rows))
        libsvm_path(features @ features.T, cohort.labels[rows], places, grid)

    return sample(fit, splits)


def vote_search(members: int, labels: Labels, outer: list[Split]) -> Estimate:
    """Every combination of the weights 1 to 10, in blocks that stay in the cache."""
    weights = np.array(list(itertools.product(range(1, 11), repeat=members)), np.float32)

    def search(split: Split) -> None:
        cases = labels[split[0]]
        values = np.random.default_rng(0).standard_normal((members, len(cases)), np.float32)
        worth = np.where(cases, 1 / cases.sum(), -1 / (~cases).sum()).astype(np.float32)
        blocks = np.array_split(weights, len(weights) // 1000)
        np.concatenate(
            [(block @ values > 0).astype(np.float32) @ worth for block in blocks]
        ).argmax()

    return sample(search, outer)


def easy_mkl(
    kernels: list[Floats], labels: Labels, splits: list[Split], grid: list[float]
) -> Estimate:
    def fit(split: Split) -> None:
        cases, size = labels[split[0]], len(split[0])
        signs = np.outer(2.0 * cases - 1, 2.0 * cases - 1)
        signed = [kernel[np.ix_(split[0], split[0])] * signs for kernel in kernels]
        quadratic, zeros = 0.9 * np.sum(signed, 0) + 0.1 * np.eye(size), np.zeros(size)
        classes = np.array([cases, ~cases], np.float64)
        terms = quadratic, zeros, -np.eye(size), zeros, classes, np.ones(2)
        hull = np.ravel(cvxopt.solvers.qp(*map(cvxopt.matrix, terms))["x"])
        shares = np.array([hull @ kernel @ hull for kernel in signed])
        libsvm_path(np.tensordot(shares / shares.sum(), kernels, 1), labels, split, grid)

    return sample(fit, splits)
