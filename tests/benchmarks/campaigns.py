"""Whole studies, scaling, threads and the cache. `--full` gives the published sizes."""

import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers
from cohorts import Cohort
from large import megabytes_stored
from models import SOFT_GRID, SOFT_VOTE, SVM, WIDE_GRID, evaluation, fused, model
from nilearn.connectome import ConnectivityMeasure
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from timing import (
    Bench,
    Estimate,
    Process,
    Usage,
    comparisons,
    duration,
    figure,
    header,
    row,
    sample,
)

ONE_FIT = 'threshold = "none"\n'
# A full demo that would take more seconds than this is extrapolated from so many permutations.
LONGEST_DEMO, TRIAL_PERMUTATIONS = 3600, 20


def lei(bench: Bench) -> None:
    """The transfer scheme's diagonal is the within-site table."""
    comparisons("5 sites, 6 measures, 3 votes, within sites and between them")
    structural, functional = (400_000, 60_000) if bench.full else (4005, 4005)
    widths = [4005, structural, structural, 4005, functional, functional]
    cohort = Cohort([140, 188, 112, 115, 192], widths, case_share=0.4)
    votes = fused("structural", SOFT_VOTE, range(3)) + fused("functional", SOFT_VOTE, range(3, 6))
    votes += fused("all", SOFT_VOTE, range(6))

    def peer() -> Estimate:
        """One measure's kernel stands for all six, and confounds are left in."""
        labels, kernel = cohort.permuted, peers.linear_kernel(cohort.features())
        total = Estimate(0)
        for site in range(len(cohort.sizes)):
            subjects = np.flatnonzero(cohort.sites == site)
            outer = peers.k_fold(labels, subjects, 10)
            outer.append((subjects, np.flatnonzero(cohort.sites != site)))
            total += peers.grid_search(kernel, labels, outer, 9, WIDE_GRID) * 6
            total += peers.vote_search(6, labels, outer) + peers.vote_search(3, labels, outer) * 2
        return total

    theirs = peer() if bench.peers else Estimate(0)
    on_controls = '{{ kind = "{}", covariates = ["age", "sex"], on = "controls" }}'.format
    cases = [
        ("no step", "", "", 100),
        ("no step, `inner_folds = 10`", "", "inner_folds = 10", 50),
        ("`residualize` on controls", on_controls("residualize"), "", 20),
        ("`gaussian-process` on controls", on_controls("gaussian-process"), "", 5),
    ]
    for note, step, keys, few in cases:
        permutations = 1000 if bench.full else few
        if bench.wants(title := f"{permutations:,} permutations, {note}"):
            members = "".join(model(SVM, step, member) for member in range(6))
            blocks = members + votes + evaluation(permutations, f"folds = 10\n{keys}", "transfer")
            ours = bench.submit(cohort, blocks).cpu
            scaled = partial(Estimate.__mul__, theirs, permutations + 1)
            bench.compare(title, ours, {"`GridSearchCV`, NumPy": scaled})


def zhu(bench: Bench) -> None:
    comparisons("ComBat, scaling, PCA and an SVM search in 10 × 10 folds, `--memory 2G`")
    cohort = Cohort([176, 111, 72], [554_992 if bench.full else 30_000], case_share=0.4)
    steps = '{ kind = "combat", covariates = ["age", "sex"] }, { kind = "standardize" }, '
    steps += '{ kind = "pca", components = 150 }'
    ours = bench.submit(
        cohort, model(f'kind = "svm", c = {SOFT_GRID}', steps) + evaluation(0), "--memory", "2G"
    )
    theirs = [peers.combat, peers.transformer(StandardScaler()), peers.transformer(PCA(150))]
    measure = partial(peers.pipeline, cohort, theirs, peers.nested_k_fold(cohort.labels), SOFT_GRID)
    title = f"{cohort.title}, peak {ours.peak_megabytes:,.0f} MB"
    bench.compare(title, ours.cpu, {"neuroHarmonize, scikit-learn": measure})


def tangent(bench: Bench) -> None:
    comparisons("tangent connectivity and logistic regression, leaving each site out")
    cohort = Cohort([45] * 9 if bench.full else [20] * 6, [116], volumes=175)
    blocks = model('kind = "logistic", c = 1') + ONE_FIT + evaluation(0, "", "leave-one-site-out")
    series = np.array([cohort.series(subject) for subject in range(cohort.n)])

    def fold(site: int) -> None:
        train, measure = cohort.sites != site, ConnectivityMeasure(kind="tangent", vectorize=True)
        features = measure.fit_transform(list(series[train]))
        fitted = LogisticRegression().fit(features, cohort.labels[train])
        fitted.predict(measure.transform(list(series[~train])))

    peer = partial(sample, fold, range(len(cohort.sizes)))
    title = f"{cohort.n} subjects, {len(cohort.sizes)} sites, 116 regions"
    bench.compare(title, bench.submit(cohort, blocks).cpu, {"nilearn": peer})


def product(bench: Bench) -> None:
    comparisons("the product of the features with themselves")
    cohort = Cohort([1000, 1000], [200_000 if bench.full else 40_000])

    def fit(c: int, cached: bool) -> float:
        blocks = model(f'kind = "svm", c = {c}') + ONE_FIT
        blocks += evaluation(0, 'test = ["s0"]', "holdout")
        return bench.submit(cohort, blocks, cached=cached).cpu

    whole = fit(1, cached=False)
    shutil.rmtree(bench.store)
    stored = ["--store", str(bench.store), "--out", str(bench.folder / "features")]
    if not bench.coordinator:
        bench.run("extract", bench.folder / "data/workflow.toml", *stored)
    # Both find the features stored, and only the second finds the kernel.
    alone = fit(1, cached=True) - fit(2, cached=True)
    features = cohort.features().astype(np.float64)
    peer = partial(sample, lambda matrix: matrix @ matrix.T, [features])
    if not bench.coordinator:
        bench.compare(f"{cohort.title}, the `prepare` task", alone, {"OpenBLAS": peer})
    bench.compare(f"{cohort.title}, a whole run with one fit", whole, {"OpenBLAS": peer})


def scale(bench: Bench) -> None:
    header("pooled SVM search, sites removed, `--memory 8G`", "CPU time", "peak (MB)", "store (MB)")
    width = 100_000 if bench.full else 10_000
    blocks = model(SVM, '{ kind = "residualize", covariates = ["site"] }') + evaluation(0)
    for sites in (5, 16, 50) if bench.full else (5, 10):
        cohort = Cohort([150] * sites, [width])
        if bench.wants(title := f"{cohort.title}, {sites} sites"):
            ours = bench.submit(cohort, blocks, "--memory", "8G")
            stored = megabytes_stored(bench)
            row(title, duration(ours.cpu), figure(ours.peak_megabytes), figure(stored))


def threads(bench: Bench) -> None:
    header("wall time of an SVM search", "1 thread", "2 threads", "speed-up")
    for cohort, permutations in [(Cohort([140], [4005]), 10_000), (Cohort([750], [4005]), 400)]:
        blocks = model(SVM) + evaluation(permutations)
        one, two = (bench.submit(cohort, blocks, threads=count).wall for count in (1, 2))
        title = f"{cohort.title}, {permutations:,} permutations"
        row(title, duration(one), duration(two), figure(one / two))


def cached(bench: Bench) -> None:
    header("wall time of an SVM search", "first run", "second run", "share (%)")
    cohort = Cohort([150] * 5, [20_000])
    blocks = model(SVM, '{ kind = "standardize" }') + evaluation(300)
    first, second = (bench.submit(cohort, blocks, cached=again).wall for again in (False, True))
    title = f"{cohort.title}, standardised, 300 permutations"
    row(title, duration(first), duration(second), figure(100 * second / first))


def demos(bench: Bench) -> None:
    header("study", "writing the data", "analysis", "peak (MB)")
    for study in filter(bench.wants, ("lei", "zhu", "reinen", "nakano", "guggenmos")):
        demo(bench, ["demo", study, *(["--full"] if bench.full else [])], bench.folder / study)


def demo(bench: Bench, command: list[str], folder: Path) -> None:
    """Runs a demo in stages, which the cache joins, so that a long one can be extrapolated."""
    folder.mkdir(parents=True, exist_ok=True)
    arguments = [*command, "--dir", str(folder), "--threads", "1"]
    writing = Process(bench.folder / "writing.log", bench.binary, *arguments)
    while "submitting" not in writing.log.read_text() and writing.child.poll() is None:
        time.sleep(0.01)
    written, published = writing.finish(stop=True), (folder / "workflow.toml").read_text()
    stages: list[Usage] = []

    def run(permutations: int) -> float:
        text = published.replace("permutations = 1000", f"permutations = {permutations}")
        (folder / "workflow.toml").write_text(text)
        stages.append(bench.run(*arguments))
        return sum(stage.cpu for stage in stages)

    analysis = ""
    if bench.full:
        # The second stage also pays for the tables and the report, so the estimate errs upwards.
        observed = run(0)
        estimate = observed + (run(TRIAL_PERMUTATIONS) - observed) * 1000 / TRIAL_PERMUTATIONS
        analysis = f"≈ {duration(estimate)}" if estimate > LONGEST_DEMO else ""
    analysis = analysis or duration(run(1000))
    peak = max(stage.peak_megabytes for stage in stages)
    row(f"`{' '.join(command)}`", duration(written.cpu), analysis, figure(peak))
    shutil.rmtree(folder)
