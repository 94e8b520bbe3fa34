"""Spline ComBat beside neuroHarmonize, and normative deviations beside PCNtoolkit.

Our time is that of a whole command, which reads the features and writes its results. A peer's time
is that of its fit alone, on a few features, and is extrapolated to all of them.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import Cohort
from timing import Bench, Estimate, comparisons

COVARIATES = 'covariates = ["spline(age)", "sex"]'
# A peer is timed on this many features, after a first call that pays for its imports.
TIMED = 4


def people(cohort: Cohort) -> pd.DataFrame:
    age, sex = cohort.covariates.T
    return pd.DataFrame({"SITE": cohort.sites, "age": age, "sex": sex})


def per_feature(cohort: Cohort, fit: Callable[[int], object]) -> Estimate:
    fit(1)
    start = time.process_time()
    fit(TIMED)
    return Estimate(time.process_time() - start) * (cohort.widths[0] / TIMED)


def neuroharmonize(cohort: Cohort) -> Estimate:
    from neuroHarmonize import harmonizationLearn

    def fit(features: int) -> object:
        x = cohort.features(0)[:, :features].astype(np.float64)
        return harmonizationLearn(x, people(cohort), smooth_terms=["age"], seed=0)

    return per_feature(cohort, fit)


def pcntoolkit(cohort: Cohort) -> Estimate:
    """One fit of its Bayesian linear regression, with splines and sites in the mean and the spread."""
    from pcntoolkit import BLR, BsplineBasisFunction, NormativeModel, NormData
    from pcntoolkit.util.output import Output

    Output.set_show_messages(False)

    def fit(features: int) -> object:
        x = pd.DataFrame(cohort.features(0)[:, :features], dtype=float).add_prefix("f")
        table = pd.concat([people(cohort).astype({"SITE": str, "sex": str}), x], axis=1)
        data = NormData.from_dataframe("cohort", table, ["age"], ["SITE", "sex"], list(x.columns))
        regression = BLR(
            basis_function_mean=BsplineBasisFunction(degree=3, nknots=5),
            basis_function_var=BsplineBasisFunction(degree=3, nknots=5),
            fixed_effect=True,
            fixed_effect_var=True,
            heteroskedastic=True,
        )
        quiet = dict.fromkeys(["savemodel", "evaluate_model", "saveresults", "saveplots"], False)
        return NormativeModel(regression, **quiet).fit(data)

    return per_feature(cohort, fit)


def covariates(bench: Bench) -> None:
    comparisons("subjects × features, at 20 sites")
    for width in (150, 4005):
        cohort = Cohort([50] * 20, [width])
        if bench.wants(title := f"spline ComBat, {cohort.title}"):
            model = f'[model.m]\nmodality = "m0"\nsteps = [{{ kind = "combat", {COVARIATES} }}]\n'
            workflow = cohort.write(bench.folder / "data", model)
            command: list[str | Path] = [
                "extract",
                workflow,
                "--model",
                "m",
                "--out",
                bench.folder / "features",
            ]
            ours = bench.launch(command, cohort.site_names, ["--threads", "1"], cached=False)
            bench.compare(title, ours.cpu, {"neuroHarmonize": partial(neuroharmonize, cohort)})
        if bench.wants(title := f"normative table of ten folds, {cohort.title}"):
            ours = bench.submit(
                cohort, f'[normative.n]\nmodality = "m0"\non = "all"\n{COVARIATES}\n'
            )
            bench.compare(title, ours.cpu, {"PCNtoolkit, one fit": partial(pcntoolkit, cohort)})
