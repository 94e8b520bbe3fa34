"""The linear learners with their default grids on real cohorts, beside their peers."""

from collections.abc import Callable
from functools import partial

import linear_peers
import numpy as np
import peers
from cohorts import Cohort
from models import Peers, evaluation, model
from real_cohorts import READERS
from timing import Bench, Estimate, comparisons

# The default grid of C, relative to the mean diagonal of the centred kernel.
RELATIVE_C = [0.1, 1, 10, 100]
PERMUTATIONS = 1000


def real(bench: Bench) -> None:
    comparisons("10 × 10-fold search over the default grid, per permutation")
    for read in READERS:
        cohort = read()
        for name, (learner, permutations, rivals) in cases(cohort).items():
            if bench.wants(title := f"{name}, {cohort.title}"):
                ours = bench.submit(cohort, model(learner) + evaluation(permutations))
                bench.compare(title, ours.cpu / (permutations + 1), rivals)


def cases(cohort: Cohort) -> dict[str, tuple[str, int, Peers]]:
    """Returns each row's learner, the permutations that it runs, and its peers."""
    labels, kernel = cohort.permuted, peers.linear_kernel(cohort.features())
    features = peers.compressed(cohort.features())
    outer = peers.k_fold(labels, np.arange(cohort.n), 10)
    cs = [c / kernel.diagonal().mean() for c in RELATIVE_C]
    alphas = [1 / c for c in cs]
    rng = np.random.default_rng(0)
    targets = np.column_stack([rng.permutation(2.0 * labels - 1) for _ in range(PERMUTATIONS + 1)])

    def per_labelling(peer: Callable[..., Estimate]) -> Estimate:
        whole = peer(features, targets, outer, alphas)
        return Estimate(whole.seconds / targets.shape[1], whole.extrapolated)

    svm: Peers = {
        "`GridSearchCV`": partial(peers.grid_search, kernel, labels, outer, 9, cs),
        "bare libsvm": partial(peers.libsvm, kernel, labels, peers.nested_k_fold(labels), cs),
    }
    ridge: Peers = {
        "batched NumPy": partial(per_labelling, linear_peers.batched_numpy),
        "himalaya": partial(per_labelling, linear_peers.himalaya),
        "`RidgeCV`": partial(per_labelling, linear_peers.ridge_cv),
    }
    balanced = partial(linear_peers.balanced_ridge_cv, features, labels, outer, alphas)
    logistic = partial(linear_peers.logistic_cv, features, labels, outer, cs)
    few = PERMUTATIONS if cohort.n < 200 else 100
    return {
        "`svm`": ('kind = "svm"', few, svm),
        "unweighted `ridge`": ('kind = "ridge", class_weight = "none"', PERMUTATIONS, ridge),
        "balanced `ridge`": ('kind = "ridge"', few, {"`RidgeClassifierCV`": balanced}),
        "`logistic`": ('kind = "logistic"', few, {"`LogisticRegressionCV`": logistic}),
    }
