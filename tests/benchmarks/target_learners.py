"""SVR, the elastic net, forests and several classes beside scikit-learn, with their default grids.

Every row is a whole run of a nested 5-fold search, divided by its repeats. scikit-learn gets its
kernels for free, and uses its own path solvers where it has them. A forest tunes nothing, so
scikit-learn makes no inner fits. Our forests are timed both without those and, as by default, with.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import peers
import real_cohorts
from cohorts import Cohort, Floats
from models import evaluation, model
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import ElasticNetCV, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, SVR
from timing import Bench, Estimate, comparisons, sample

FOLDS, TREES = 5, 100
RELATIVE_C = np.array([0.1, 1, 10, 100])
RELATIVE_ALPHA = np.array([0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005])
TARGETS = {
    "age": '[target.age]\ncolumn = "age"\n',
    "third": '[target.third]\ncolumn = "third"\nclasses = ["young", "middle", "old"]\n',
}


@dataclass
class Case:
    learner: str
    # The name of one of TARGETS, or nothing for the cohort's two classes.
    target: str
    repeats: int
    peer: Callable[[], Estimate]
    # Further keys of the model.
    keys: str = ""


def target_learners(bench: Bench) -> None:
    comparisons("5 × 4-fold search over the default grid")
    cohorts: list[tuple[Callable[[], Cohort], int]] = [
        (lambda: Cohort([140], [68], shared=0.6), 20),
        (real_cohorts.fcon1000, 2),
        (lambda: Cohort([500], [4005], shared=0.5), 1),
        (lambda: Cohort([4000], [100], shared=0.6), 1),
    ]
    for read, repeats in cohorts:
        cohort = read()
        add_thirds(bench, cohort)
        for name, case in cases(cohort).items():
            if bench.wants(title := f"{name}, {cohort.title.replace(' sex', '')}"):
                times = repeats * case.repeats
                keys = f"folds = {FOLDS}\nrepeats = {times}\n"
                keys += f'target = "{case.target}"' if case.target else ""
                blocks = TARGETS.get(case.target, "") + model(case.learner) + case.keys
                blocks += evaluation(0, keys)
                ours = bench.submit(cohort, blocks).cpu / times
                bench.compare(title, ours, {"scikit-learn": case.peer})


def thirds(ages: Floats) -> NDArray[np.intp]:
    return np.digitize(ages, np.quantile(ages, [1 / 3, 2 / 3]))


def add_thirds(bench: Bench, cohort: Cohort) -> None:
    """Writes the cohort, with one more column that cuts its ages into three classes."""
    table = cohort.write(bench.folder / "data", "").with_name("subjects.tsv")
    column = ["third", *np.array(["young", "middle", "old"])[thirds(cohort.covariates[:, 0])]]
    lines = zip(table.read_text().splitlines(), column, strict=True)
    table.write_text("".join(f"{line}\t{cell}\n" for line, cell in lines))


def cases(cohort: Cohort) -> dict[str, Case]:
    features, ages = cohort.features().astype(np.float64), cohort.covariates[:, 0]
    outer = list(KFold(FOLDS, shuffle=True, random_state=0).split(features))
    inner = KFold(FOLDS - 1, shuffle=True, random_state=0)

    def fits(estimator: Any, targets: NDArray[Any]) -> Estimate:
        return peers.estimators([estimator], features, targets, outer)

    def on_kernel(
        kind: str, machine: Any, key: str, unit: float, targets: NDArray[Any]
    ) -> Estimate:
        kernel = peers.rbf_kernel(features) if kind == "rbf" else peers.linear_kernel(features)
        grid = RELATIVE_C * unit / (kernel.diagonal().mean() - kernel.mean())
        search = GridSearchCV(machine, {key: grid}, cv=inner)

        def fold(split: peers.Split) -> None:
            train, test = split
            search.fit(kernel[np.ix_(train, train)], targets[train])
            search.predict(kernel[np.ix_(test, train)])

        return sample(fold, outer)

    def alphas(targets: NDArray[Any]) -> Floats:
        largest = np.abs(features.T @ (targets - targets.mean())).max() / len(targets) / 0.5
        return np.asarray(RELATIVE_ALPHA * largest)

    svr = SVR(kernel="precomputed", epsilon=0.1 * ages.std(), max_iter=peers.MOST_STEPS)
    svc = SVC(kernel="precomputed", class_weight="balanced", max_iter=peers.MOST_STEPS)
    standardised = (ages - ages.mean()) / ages.std()
    net = ElasticNetCV(alphas=alphas(standardised), cv=inner)
    logistic_net = LogisticRegressionCV(
        Cs=1 / (0.6 * cohort.n * alphas(cohort.labels)),
        l1_ratios=[0.5],
        cv=inner,
        solver="saga",
        class_weight="balanced",
    )
    against_rest = partial(on_kernel, "linear", OneVsRestClassifier(svc), "estimator__C", 1)
    # A tree on thousands of features is slow on both sides, so those forests are smaller.
    trees = TREES if features.size < 10**6 else TREES // 10
    rows = {
        "linear `svr`": Case(
            'kind = "svr"', "age", 3, partial(on_kernel, "linear", svr, "C", ages.std(), ages)
        ),
        "RBF `svr`": Case(
            'kind = "svr", kernel = "rbf"',
            "age",
            3,
            partial(on_kernel, "rbf", svr, "C", ages.std(), ages),
        ),
        "`elastic-net` on age": Case(
            'kind = "elastic-net"', "age", 5, partial(fits, net, standardised)
        ),
        "`elastic-net` on two classes": Case(
            'kind = "elastic-net"', "", 3, partial(fits, logistic_net, cohort.labels)
        ),
        f"{trees} trees on age": Case(
            f'kind = "bagging", cycles = {trees}',
            "age",
            1,
            partial(fits, RandomForestRegressor(trees), ages),
        ),
        f"{TREES} trees on three classes": Case(
            'kind = "bagging"',
            "third",
            1,
            partial(fits, RandomForestClassifier(TREES), thirds(ages)),
        ),
        "`svm` on three classes": Case(
            'kind = "svm"', "third", 3, partial(against_rest, thirds(ages))
        ),
    }
    forests = {name: case for name, case in rows.items() if "trees" in name}
    return rows | {
        f"{name}, outer fits only": replace(case, keys='threshold = "none"\n')
        for name, case in forests.items()
    }
