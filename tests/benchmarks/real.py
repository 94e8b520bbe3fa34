"""The linear learners with their default grids on real cohorts, beside their peers."""

from collections.abc import Callable
from functools import partial

import linear_peers
import numpy as np
import pandas as pd
import peers
from cohorts import Cohort
from models import Peers, evaluation, model
from real_cohorts import READERS, RealCohort
from timing import Bench, Estimate, comparisons, header, row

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


def accuracy(bench: Bench) -> None:
    """The steps are those that `init` writes."""
    header("cohort", "pooled: SVM", "pooled: ridge", "unseen site: SVM", "unseen site: ridge")
    for cohort in (read() for read in READERS):
        if not isinstance(cohort, RealCohort) or not bench.wants(cohort.title):
            continue
        has_sites = len(cohort.sizes) > 1
        covariates = ["age", "sex"] if cohort.covariates[:, 1].any() else ["age"]
        kinds = ["combat", "residualize"] if has_sites else ["residualize"]
        steps = "".join(f'{{ kind = "{kind}", covariates = {covariates} }}, ' for kind in kinds)
        evaluations = evaluation(0, f"repeats = {10 if cohort.n < 200 else 3}")
        evaluations += evaluation(0, "", "leave-one-site-out") if has_sites else ""
        scores = {}
        for place, learner in enumerate(['kind = "svm"', 'kind = "ridge", class_weight = "none"']):
            bench.submit(cohort, model(learner, steps + '{ kind = "standardize" }') + evaluations)
            summary = pd.read_csv(bench.folder / "results/summary.tsv", sep="\t")
            for scheme, score in enumerate(summary[summary["test"] == "all"]["balanced_accuracy"]):
                scores[2 * scheme + place] = f"{score:.3f}"
        row(cohort.name, *(scores.get(column, "") for column in range(4)))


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
    few = PERMUTATIONS if cohort.n < 600 else 100
    return {
        "`svm`": ('kind = "svm"', few, svm),
        "unweighted `ridge`": ('kind = "ridge", class_weight = "none"', PERMUTATIONS, ridge),
        "balanced `ridge`": ('kind = "ridge"', PERMUTATIONS, {"`RidgeClassifierCV`": balanced}),
        "`logistic`": ('kind = "logistic"', PERMUTATIONS, {"`LogisticRegressionCV`": logistic}),
    }
