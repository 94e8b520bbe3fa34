"""Nested ridge and logistic regression in NumPy, himalaya and scikit-learn, each at its best use.

Those that can take many labellings at once get them as the columns of one matrix.
"""

import itertools
from typing import Any

import numpy as np
from cohorts import Floats, Indices
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.ridge import RidgeCV as HimalayaRidgeCV
from peers import Labels, Split
from scipy import linalg
from sklearn.linear_model import LogisticRegressionCV, RidgeClassifierCV, RidgeCV
from timing import Estimate, sample


def batched_numpy(
    features: Floats, targets: Floats, outer: list[Split], alphas: list[float]
) -> Estimate:
    """The inner splits (i, j) and (j, i) share one fit, as ours do."""
    folds, wide = [test for _, test in outer], features.shape[1] > len(outer[0][0])
    kernel = features @ features.T if wide else features

    def decide(held: Indices) -> Floats:
        """Returns penalties × held-out subjects × labellings."""
        train = np.setdiff1d(np.arange(len(features)), held)
        if wide:
            # A large constant in the kernel stands for the free intercept.
            constant = 100 * kernel.diagonal().mean()
            own, cross = (kernel[np.ix_(rows, train)] + constant for rows in (train, held))
            right = targets[train]
        else:
            mean = features[train].mean(0)
            centred, cross = features[train] - mean, features[held] - mean
            own, right = centred.T @ centred, centred.T @ targets[train]
        factors = (linalg.cho_factor(own + alpha * np.eye(len(own))) for alpha in alphas)
        hats = np.vstack([linalg.cho_solve(factor, cross.T).T for factor in factors])
        values = (hats @ right).reshape(len(alphas), len(held), -1)
        return np.asarray(values if wide else values + targets[train].mean(0))

    def search(_: None) -> None:
        right = np.zeros((len(folds), len(alphas), targets.shape[1]))
        for i, j in itertools.combinations(range(len(folds)), 2):
            held = np.r_[folds[i], folds[j]]
            hits = (decide(held) > 0) == (targets[held] > 0)
            right[j] += hits[:, : len(folds[i])].sum(1)
            right[i] += hits[:, len(folds[i]) :].sum(1)
        for fold, best in zip(folds, right.argmax(1), strict=True):
            np.take_along_axis(decide(fold), best[None, None], 0)

    return sample(search, [None])


def himalaya(
    features: Floats, targets: Floats, outer: list[Split], alphas: list[float]
) -> Estimate:
    """It gets single precision, and the kernel where features outnumber subjects."""
    single, targets32 = features.astype(np.float32), targets.astype(np.float32)
    wide, inner = features.shape[1] > len(outer[0][0]), len(outer) - 1
    kernel = single @ single.T if wide else single

    def fold(split: Split) -> None:
        train, test = split
        if wide:
            search = KernelRidgeCV(alphas, kernel="precomputed", cv=inner, fit_intercept=True)
            own, cross = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]
        else:
            search = HimalayaRidgeCV(alphas, cv=inner, fit_intercept=True)
            own, cross = single[train], single[test]
        search.fit(own, targets32[train]).predict(cross)

    return sample(fold, outer)


def outer_fits(search: Any, features: Floats, targets: Any, outer: list[Split]) -> Estimate:
    def fold(split: Split) -> None:
        search.fit(features[split[0]], targets[split[0]]).predict(features[split[1]])

    return sample(fold, outer)


def ridge_cv(
    features: Floats, targets: Floats, outer: list[Split], alphas: list[float]
) -> Estimate:
    """It tunes by leaving one out, which needs one decomposition for each outer fold."""
    return outer_fits(RidgeCV(alphas, alpha_per_target=True), features, targets, outer)


def balanced_ridge_cv(
    features: Floats, labels: Labels, outer: list[Split], alphas: list[float]
) -> Estimate:
    """Class weights follow the labels, so no peer can take more than one labelling at once."""
    return outer_fits(RidgeClassifierCV(alphas, class_weight="balanced"), features, labels, outer)


def logistic_cv(features: Floats, labels: Labels, outer: list[Split], cs: list[float]) -> Estimate:
    """Returns the time of the faster of its two solvers for dense features."""
    settings = {"cv": len(outer) - 1, "class_weight": "balanced", "scoring": "balanced_accuracy"}
    solvers = ("lbfgs", "newton-cholesky")
    searches = [LogisticRegressionCV(Cs=cs, solver=solver, **settings) for solver in solvers]
    times = [outer_fits(search, features, labels, outer) for search in searches]
    return min(times, key=lambda estimate: estimate.seconds)
