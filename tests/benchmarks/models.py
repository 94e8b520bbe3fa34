"""Each learner, step, fusion rule and scheme beside its peers."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import peers
from cohorts import Cohort
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import RobustScaler, StandardScaler
from timing import Bench, Estimate, comparisons, duration, figure, header, row

# The values of C that Lei et al. (2020) search.
WIDE_GRID = [0.001, 0.01, 0.1, 1, 10, 100, 1000, 10000]
# Values at which libsvm is quick even after PCA, so that a step's row times the step.
SOFT_GRID = [0.00001, 0.0001, 0.001]
SVM = f'kind = "svm", c = {WIDE_GRID}'
SOFT_VOTE = f'kind = "soft-vote", weight_grid = {list(range(1, 11))}'
Peers = dict[str, Callable[[], Estimate]]


def model(learner: str, steps: str = "", modality: int = 0) -> str:
    block = f'[model.m{modality}]\nmodality = "m{modality}"\n'
    return f"{block}steps = [{steps}]\nlearner = {{ {learner} }}\n"


def fused(name: str, rule: str, members: range) -> str:
    return f"[model.{name}]\nfusion = {{ {rule}, models = {[f'm{m}' for m in members]} }}\n"


def evaluation(permutations: int, keys: str = "folds = 10", scheme: str = "pooled") -> str:
    return f'[evaluation.{scheme}]\nscheme = "{scheme}"\npermutations = {permutations}\n{keys}\n'


def svm(bench: Bench) -> None:
    comparisons("10 × 10-fold search over 8 values of C, per permutation")
    small, large, redrawn = Cohort([140], [4005]), Cohort([750], [4005]), "inner_folds = 10"
    lower = [c / 100 for c in WIDE_GRID]
    cases = [
        ("", small, "linear", WIDE_GRID, "", 1000),
        (f", `{redrawn}`", small, "linear", WIDE_GRID, redrawn, 400),
        (", RBF", small, "rbf", WIDE_GRID, "", 1000),
        ("", large, "linear", WIDE_GRID, "", 100),
        (f", `{redrawn}`", large, "linear", WIDE_GRID, redrawn, 30),
        (", 20 % cases", Cohort([300], [2000], 0.2, signal=4), "linear", WIDE_GRID, "", 200),
        (", correlated", Cohort([300], [1000], shared=0.8), "linear", WIDE_GRID, "", 50),
        (", mixed units", Cohort([140], [300], decades=3), "linear", WIDE_GRID, "", 100),
        (", C to 100", Cohort([140], [8]), "linear", lower, "", 300),
        (", C to 100", Cohort([400], [30], 0.35), "linear", lower, "", 30),
    ]
    for note, cohort, kind, grid, keys, permutations in cases:
        if not bench.wants(title := cohort.title + note):
            continue
        blocks = model(f'kind = "svm", kernel = "{kind}", c = {grid}')
        ours = bench.submit(cohort, blocks + evaluation(permutations, f"folds = 10\n{keys}"))
        features, labels, inner = cohort.features(), cohort.permuted, 10 if keys else 9
        kernel = (peers.rbf_kernel if kind == "rbf" else peers.linear_kernel)(features)
        outer = peers.k_fold(labels, np.arange(cohort.n), 10)
        splits = peers.inner_splits(labels, outer, inner)
        rivals: Peers = {
            "`GridSearchCV`": partial(peers.grid_search, kernel, labels, outer, inner, grid),
            "bare libsvm": partial(peers.libsvm, kernel, labels, splits, grid),
        }
        # It accelerates no precomputed kernel, so it gets the features.
        if kind == "linear" and not keys and importlib.util.find_spec("sklearnex"):
            machine = importlib.import_module("sklearnex.svm").SVC
            machines = [machine(C=c, kernel="linear", max_iter=peers.MOST_STEPS) for c in grid]
            reduced = peers.compressed(features)
            rivals["intelex"] = partial(peers.estimators, machines, reduced, labels, splits)
        bench.compare(title, ours.cpu / (permutations + 1), rivals)


def learners(bench: Bench) -> None:
    comparisons("nested search, per permutation")
    grid, leaves, rates = [0.001, 0.01, 0.1, 1], [1, 5], [0.1, 1]
    balanced: dict[str, Any] = {"class_weight": "balanced"}
    logistic = [LogisticRegression(C=c, **balanced) for c in grid]
    ridge = [RidgeClassifier(1 / c, **balanced) for c in grid]
    forests = [RandomForestClassifier(50, min_samples_leaf=size, **balanced) for size in leaves]
    boosted = [AdaBoostClassifier(n_estimators=30, learning_rate=rate) for rate in rates]
    # The learner's keys, its peers, the folds, and the permutations on the small cohort.
    cases: dict[str, tuple[str, list[Any], int, int]] = {
        "logistic": (f", c = {grid}", logistic, 10, 100),
        "ridge": (f", alpha = {[1 / c for c in grid]}", ridge, 10, 100),
        "sparse-logistic": ("", [peers.SparseLogistic()], 5, 2),
        "bagging": (f", cycles = 50, leaf_size = {leaves}", forests, 5, 4),
        "adaboost": (f", cycles = 30, learning_rate = {rates}", boosted, 5, 4),
        "weird": ("", [peers.Weird()], 10, 300),
    }
    for cohort, fewer in [(Cohort([140], [1000]), 1), (Cohort([750], [300], 0.35), 5)]:
        for kind, (keys, rivals, folds, permutations) in cases.items():
            if not bench.wants(title := f"`{kind}`, {cohort.title}"):
                continue
            blocks = model(f'kind = "{kind}"{keys}')
            blocks += evaluation(permutations // fewer, f"folds = {folds}")
            ours = bench.submit(cohort, blocks).cpu / (permutations // fewer + 1)
            features, labels = cohort.features().astype(np.float64), cohort.permuted
            if kind in ("logistic", "ridge"):
                features = peers.compressed(features)
            splits = peers.nested_k_fold(labels, folds)
            name = "NumPy" if kind in ("weird", "sparse-logistic") else "scikit-learn"
            measure = partial(peers.estimators, rivals, features, labels, splits)
            bench.compare(title, ours, {name: measure})


def steps(bench: Bench) -> None:
    comparisons("a step and an SVM search, refitted in every fold")
    covariates = ', covariates = ["age", "sex"]'
    controls, wrap = f'{covariates}, on = "controls"', peers.transformer
    cases: dict[str, tuple[str, str, peers.Step]] = {
        "standardize": ("", "scikit-learn", wrap(StandardScaler())),
        "robust-scale": ("", "scikit-learn", wrap(RobustScaler(quantile_range=(1, 99)))),
        "pca": (", components = 30", "scikit-learn", wrap(PCA(30))),
        "residualize": (controls, "NumPy", peers.residualize),
        "gaussian-process": (controls, "SciPy", peers.gaussian_process),
        "combat": (covariates, "neuroHarmonize", peers.combat),
        "rank-sum": ("", "SciPy", peers.rank_sum),
        "normalize-kernel": (', method = "cosine"', "NumPy", peers.cosine),
    }
    for cohort, folds in [(Cohort([70, 70], [4005]), 10), (Cohort([100] * 4, [20000]), 5)]:
        splits = peers.nested_k_fold(cohort.labels, folds)
        for kind, (keys, name, step) in cases.items():
            if bench.wants(title := f"`{kind}`, {cohort.title}"):
                blocks = model(f'kind = "svm", c = {SOFT_GRID}', f'{{ kind = "{kind}"{keys} }}')
                ours = bench.submit(cohort, blocks + evaluation(0, f"folds = {folds}"))
                measure = partial(peers.pipeline, cohort, [step], splits, SOFT_GRID)
                bench.compare(title, ours.cpu, {name: measure})
    cohort = Cohort([300], [4005], 0.3)
    if bench.wants(title := f"`downsample` 10 times, {cohort.title}"):
        blocks = model(SVM, '{ kind = "downsample", repeats = 10 }') + evaluation(0)
        labels, kernel = cohort.labels, peers.linear_kernel(cohort.features())
        even = [
            (np.r_[train[labels[train]], train[~labels[train]][: labels[train].sum()]], test)
            for train, test in peers.nested_k_fold(labels)
        ]
        measure = partial(peers.libsvm, kernel, labels, 10 * even, WIDE_GRID)
        bench.compare(title, bench.submit(cohort, blocks).cpu, {"bare libsvm": measure})


def fusion(bench: Bench) -> None:
    comparisons("six members and their fusion, per permutation")
    searches = []
    for cohort, permutations in [(Cohort([140], [2000] * 6), 200), (Cohort([750], [4005] * 6), 10)]:
        members = "".join(model(SVM, modality=member) for member in range(6))
        times = {}
        for title, (rule, peer) in fusion_rules(cohort).items():
            if bench.wants(full_title := f"{title}, {cohort.title}"):
                blocks = members + fused("all", rule, range(6))
                if any(kind in rule for kind in ("concatenate", "kernel-sum", "easy-mkl")):
                    blocks += f"learner = {{ {SVM} }}\n"
                blocks += evaluation(permutations, 'folds = 10\nmodels = ["all"]')
                times[rule] = bench.submit(cohort, blocks).cpu / (permutations + 1)
                bench.compare(full_title, times[rule], {"libsvm, NumPy, cvxopt": peer})
        if (equal := times.get('kind = "soft-vote"')) and SOFT_VOTE in times:
            searches.append((cohort.title, equal, times[SOFT_VOTE] - equal))
    print()
    header("cohort", "six members", "the search of 10⁶ weights", "ratio")
    for title, equal, search in searches:
        row(title, duration(equal), duration(search), figure(search / equal))


def fusion_rules(cohort: Cohort) -> dict[str, tuple[str, Callable[[], Estimate]]]:
    labels = cohort.permuted
    kernels = [peers.linear_kernel(cohort.features(m)) / cohort.widths[m] for m in range(6)]
    outer, splits = peers.k_fold(labels, np.arange(cohort.n), 10), peers.nested_k_fold(labels)
    joined = partial(peers.libsvm, np.sum(kernels, 0) * cohort.widths[0], labels, splits, WIDE_GRID)

    def members() -> Estimate:
        return peers.libsvm(kernels[0] * cohort.widths[0], labels, splits, WIDE_GRID) * 6

    def votes() -> Estimate:
        return members() + peers.vote_search(6, labels, outer)

    def stacking() -> Estimate:
        values = cohort.features()[:, :6]
        return members() + peers.estimators([LogisticRegression()], values, labels, outer)

    return {
        "`concatenate`": ('kind = "concatenate"', joined),
        "`kernel-sum`": ('kind = "kernel-sum"', joined),
        "`easy-mkl`": (
            'kind = "easy-mkl"',
            partial(peers.easy_mkl, kernels, labels, splits, WIDE_GRID),
        ),
        "`stacking`": ('kind = "stacking"', stacking),
        "`best`": ('kind = "best"', members),
        "`soft-vote`, equal weights": ('kind = "soft-vote"', members),
        "`soft-vote`, 10⁶ weights": (SOFT_VOTE, votes),
        "`decision-vote`, 10⁶ weights": (SOFT_VOTE.replace("soft", "decision"), votes),
        "`binary-vote`, 10⁶ weights": (SOFT_VOTE.replace("soft", "binary"), votes),
    }


def schemes(bench: Bench) -> None:
    comparisons("an SVM search under each scheme, per permutation")
    for cohort, permutations in [(Cohort([40] * 4, [2000]), 200), (Cohort([150] * 4, [4005]), 20)]:
        labels, everyone = cohort.permuted, np.arange(cohort.n)
        sites = [np.flatnonzero(cohort.sites == site) for site in range(4)]
        within = [split for site in sites for split in peers.k_fold(labels, site, 10)]
        nested = partial(peers.inner_splits, labels)
        left_out = [(np.setdiff1d(everyone, site), site) for site in sites]
        pooled, quarters = peers.nested_k_fold(labels), peers.k_fold(labels, everyone, 4)
        cases = [
            ("within-site", "folds = 10", nested(within, 9)),
            ("pooled", "folds = 10", pooled),
            ("pooled", "repeats = 3", 3 * pooled),
            # A fit for each subject is as many fits as an eighth as many paths.
            ("pooled", 'folds = "leave-one-out"', pooled + pooled[: cohort.n // 8]),
            ("pooled", "test_fraction = 0.25\nrepeats = 8", nested(2 * quarters, 10)),
            ("leave-one-site-out", "folds = 10", nested(left_out, 10)),
            ("transfer", "folds = 10", nested(within, 9) + within),
            ("holdout", 'test = ["s0"]', nested(left_out[:1], 10)),
        ]
        kernel = peers.linear_kernel(cohort.features())
        for scheme, keys, splits in cases:
            title = f"`{scheme}`, `{keys.replace(chr(10), '`, `')}`, {cohort.title}"
            if bench.wants(title):
                ours = bench.submit(cohort, model(SVM) + evaluation(permutations, keys, scheme))
                measure = partial(peers.libsvm, kernel, labels, splits, WIDE_GRID)
                bench.compare(title, ours.cpu / (permutations + 1), {"bare libsvm": measure})
