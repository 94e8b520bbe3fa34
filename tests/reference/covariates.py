"""Writes covariates.json: what patsy's formulas and neuroHarmonize make of a synthetic cohort.

The last subjects are in neither class, so no step is fitted on them. Some of them are older than
everyone else.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import patsy
from neuroHarmonize import harmonizationApply, harmonizationLearn
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Mask = NDArray[np.bool_]

SUBJECTS, TRAIN, FEATURES = 132, 120, 4


def cohort() -> tuple[pd.DataFrame, Matrix]:
    """Three sites that differ in age, mean and scale; age acts on a curve."""
    rng = np.random.default_rng(1)
    site = np.arange(SUBJECTS) % 3
    age = (rng.uniform(8, 55, SUBJECTS) + 12 * site).round(1)
    age[-3:] = [84, 90, 5]
    sex, icv = rng.integers(0, 2, SUBJECTS), rng.normal(1500, 120, SUBJECTS).round()
    group = np.where(rng.random(SUBJECTS) < 0.4, "patient", "control")
    group[TRAIN:] = "sibling"
    terms = np.column_stack([((age - 35) / 20) ** 2, np.sin(age / 12), sex, icv / 150])
    x = terms @ rng.normal(size=(4, FEATURES)) + 40 + rng.normal(size=(3, FEATURES))[site]
    x += rng.normal(size=x.shape) * rng.uniform(0.5, 1.5, (3, FEATURES))[site]
    columns = {"site": site, "diagnosis": group, "age": age, "sex": np.array(["F", "M"])[sex]}
    return pd.DataFrame(columns | {"icv": icv}), x.round(3)


def spline(knots: Matrix) -> str:
    """A natural cubic spline of age, as patsy writes it."""
    inner, low, high = knots[1:-1].tolist(), knots[0], knots[-1]
    return f"cr(age, knots={inner}, lower_bound={low}, upper_bound={high})"


def at_quantiles(people: pd.DataFrame, fit: Mask, knots: int) -> str:
    return spline(np.quantile(people.age[fit], np.linspace(0.05, 0.95, knots)))


def residuals(formula: str, people: pd.DataFrame, x: Matrix, fit: Mask) -> Matrix:
    design = np.asarray(patsy.dmatrix(formula, people))
    return np.asarray(x - design @ np.linalg.lstsq(design[fit], x[fit], rcond=1e-10)[0])


def combat(formula: str, people: pd.DataFrame, x: Matrix, fit: Mask, redundant: int) -> Matrix:
    """neuroHarmonize needs a design of full rank, so the last `redundant` columns are dropped."""
    design = np.asarray(patsy.dmatrix(formula, people))
    kept = pd.DataFrame(design[:, 1 : design.shape[1] - redundant]).add_prefix("c")
    covariates = kept.assign(SITE=people.site)
    model, harmonised = harmonizationLearn(x[fit], covariates[fit])
    out = np.array(harmonizationApply(x, covariates, model))
    out[fit] = harmonised
    return out


def combat_gam(people: pd.DataFrame, x: Matrix, fit: Mask) -> Matrix:
    """neuroHarmonize's own penalised splines, which cannot score anyone outside their range."""
    columns = {"SITE": people.site, "age": people.age, "sex": (people.sex == "M").astype(float)}
    _, harmonised = harmonizationLearn(
        x[fit], pd.DataFrame(columns)[fit], smooth_terms=["age"], seed=1
    )
    return np.asarray(harmonised)


def main() -> None:
    people, x = cohort()
    train = np.arange(SUBJECTS) < TRAIN
    controls = (people.diagnosis == "control").to_numpy()
    # The cube roots of the numbers of training subjects and of controls round to 5 and 4.
    usual, of_controls = at_quantiles(people, train, 5), at_quantiles(people, controls, 4)
    assert round(controls.sum() ** (1 / 3)) == 4
    given = spline(np.array([10.0, 25, 45, 70]))

    def residualize(covariates: list[str], formula: str) -> tuple[str, Matrix]:
        keys = f'kind = "residualize", covariates = {json.dumps(covariates)}'
        return keys, residuals(formula, people, x, train)

    curved = 'covariates = ["spline(age)", "sex"]'
    cases = [
        residualize(["spline(age)", "sex"], f"{usual} + sex"),
        residualize(["spline(age, df = 6)"], at_quantiles(people, train, 7)),
        residualize(["spline(age, knots = [10, 25, 45, 70])*sex"], f"{given} * sex"),
        residualize(["age*sex", "age^2", "age^2:sex"], "(age + I(age**2)) * sex"),
        residualize(
            ["age:site", "log(icv)", "icv^-1:age"], "age:C(site) + np.log(icv) + I(age/icv)"
        ),
        (
            f'kind = "residualize", {curved}, on = "controls"',
            residuals(f"{of_controls} + sex", people, x, controls),
        ),
        (f'kind = "combat", {curved}', combat(f"sex + {usual}", people, x, train, 1)),
        (
            'kind = "combat", covariates = ["age*sex", "age^2"]',
            combat("age * sex + I(age**2)", people, x, train, 0),
        ),
        ('kind = "divide", column = "icv"', x / people.icv.to_numpy()[:, None]),
    ]
    found: dict[str, Any] = {
        "people": people.to_dict("records"),
        "features": x.tolist(),
        "steps": {keys: out.round(7).tolist() for keys, out in cases},
        "combat_gam": combat_gam(people, x, train).round(3).tolist(),
    }
    text = json.dumps(found, separators=(",", ":"))
    Path(__file__).with_suffix(".json").write_text(text + "\n")


if __name__ == "__main__":
    main()
