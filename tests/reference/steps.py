"""Writes steps.json: a synthetic cohort, and what other libraries make of it in one fold.

Given the folder of the real test data, it also writes combat_fcon1000.json.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from neuroHarmonize import harmonizationApply, harmonizationLearn
from nilearn.connectome import ConnectivityMeasure
from numpy.typing import NDArray
from scipy import linalg, optimize, stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import RobustScaler, StandardScaler, normalize
from sklearn.svm import SVC

Matrix = NDArray[np.float64]
Mask = NDArray[np.bool_]

HERE = Path(__file__).parent
SUBJECTS, TRAIN, FEATURES = 54, 45, 9


def cohort() -> tuple[pd.DataFrame, Matrix]:
    """Draws three sites of different mean and scale. Age acts on a curve; one feature has ties."""
    rng = np.random.default_rng(1)
    site = rng.permutation(np.arange(SUBJECTS) % 3)
    age, sex = rng.integers(18, 70, SUBJECTS), rng.integers(0, 2, SUBJECTS)
    case = rng.random(SUBJECTS) < 0.4
    terms = np.column_stack([age / 30, 2 * np.sin(age / 7), sex, case])
    x = terms @ rng.normal(size=(4, FEATURES)) + 10 + rng.normal(size=(3, FEATURES))[site]
    x += rng.normal(size=x.shape) * rng.uniform(0.5, 1.5, (3, FEATURES))[site]
    x[:, 0] = x[:, 0].round()
    return pd.DataFrame({"site": site, "age": age, "sex": sex, "case": case}), x.round(3)


def residuals(design: Matrix, x: Matrix, fit: Mask) -> Matrix:
    return np.asarray(x - LinearRegression().fit(design[fit], x[fit]).predict(design))


def combat(people: pd.DataFrame, x: Matrix, fit: Mask, eb: bool = True) -> Matrix:
    covariates = people[["site", "age", "sex"]].rename(columns={"site": "SITE"})
    model, harmonised = harmonizationLearn(x[fit], covariates[fit], eb=eb)
    # Applying needs every site to be present, so it is given the training subjects too.
    out = np.array(harmonizationApply(x, covariates, model))
    out[fit] = harmonised
    return out


def combat_formulas(people: pd.DataFrame, x: Matrix, fit: Mask, reference: int | None) -> Matrix:
    """Computes ComBat with a reference site, or else for means only. neuroHarmonize has neither."""
    sites, kept = np.eye(3)[people.site], people[["age", "sex"]].to_numpy(float)
    design = np.column_stack([sites, kept])
    beta = np.linalg.lstsq(design[fit], x[fit], rcond=None)[0]
    anchor = fit if reference is None else fit & (people.site == reference).to_numpy()
    sigma = np.sqrt(((x - design @ beta)[anchor] ** 2).mean(0))
    expected = sites[anchor].mean(0) @ beta[:3] + kept @ beta[3:]
    z = (x - expected) / sigma
    for site in {0, 1, 2} - {reference}:
        here = (people.site == site).to_numpy()
        own = z[here & fit]
        m, seen, delta = len(own), own.mean(0), own.var(0, ddof=1)
        centre, spread = seen.mean(), seen.var(ddof=1)
        if reference is None:
            z[here] -= (spread * seen + centre) / (spread + 1)
            continue
        mean, variance = delta.mean(), delta.var(ddof=1)
        a, b = 2 + mean**2 / variance, mean + mean**3 / variance
        for _ in range(100):
            gamma = (m * spread * seen + delta * centre) / (m * spread + delta)
            delta = (b + ((own - gamma) ** 2).sum(0) / 2) / (m / 2 + a - 1)
        z[here] = (z[here] - gamma) / np.sqrt(delta)
    return np.asarray(z * sigma + expected)


def gaussian_process(covariates: Matrix, x: Matrix, fit: Mask) -> Matrix:
    """Uses the dense kernel, and maximises the restricted likelihood over all four parameters."""
    c = (covariates - covariates[fit].min(0)) / np.ptp(covariates[fit], axis=0)
    squares = ((c[:, None] - c[None]) ** 2).sum(2)
    contrasts = linalg.null_space(np.ones((1, int(fit.sum()))))
    y = contrasts.T @ x[fit]

    def kernels(logs: Matrix) -> tuple[Matrix, Matrix]:
        a, b, length, noise = np.exp(logs)
        k = (a * c @ c.T + b * np.exp(-squares / (2 * length**2)))[:, fit]
        return k, contrasts.T @ k[fit] @ contrasts + noise * np.eye(len(y))

    def deviance(logs: Matrix) -> float:
        k = kernels(logs)[1]
        return float(x.shape[1] * np.linalg.slogdet(k)[1] + (y * np.linalg.solve(k, y)).sum())

    best = optimize.minimize(deviance, [0, 0, -1, 0], method="L-BFGS-B", bounds=[(-15, 8)] * 4)
    cross, k = kernels(best.x)
    left = x - cross @ contrasts @ np.linalg.solve(k, y)
    return np.asarray(left - left[fit].mean(0))


def steps(people: pd.DataFrame, x: Matrix) -> list[dict[str, Any]]:
    train = np.arange(SUBJECTS) < TRAIN
    case = people.case.to_numpy()
    controls = train & ~case
    kept = people[["age", "sex"]].to_numpy(float)
    with_site = np.column_stack([kept, np.eye(3)[people.site][:, 1:]])
    site_residuals, site_scores = np.empty_like(x), np.empty_like(x)
    for site in range(3):
        here = (people.site == site).to_numpy()
        site_residuals[here] = residuals(kept, x, controls & here)[here]
        site_scores[here] = StandardScaler().fit(x[train & here]).transform(x[here])
    p = stats.mannwhitneyu(x[train & case], x[controls], method="asymptotic").pvalue
    both = {"covariates": ["age", "sex"]}
    on_controls = both | {"on": "controls"}
    cases: list[tuple[str, dict[str, Any], Matrix, float]] = [
        ("residualize", both, residuals(kept, x, train), 1e-6),
        ("residualize", on_controls, residuals(kept, x, controls), 1e-6),
        ("residualize", on_controls | {"by": "site"}, site_residuals, 1e-6),
        (
            "residualize",
            {"covariates": ["age", "sex", "site"]},
            residuals(with_site, x, train),
            1e-6,
        ),
        ("gaussian-process", on_controls, gaussian_process(kept, x, controls), 0.03),
        ("combat", both, combat(people, x, train), 1e-6),
        ("combat", on_controls, combat(people, x, controls), 1e-6),
        (
            "combat",
            both | {"empirical_bayes": False},
            combat(people, x, train, eb=False),
            1e-6,
        ),
        (
            "combat",
            both | {"reference": "1"},
            combat_formulas(people, x, train, 1),
            1e-4,
        ),
        (
            "combat",
            both | {"mean_only": True},
            combat_formulas(people, x, train, None),
            1e-6,
        ),
        ("standardize", {}, StandardScaler().fit(x[train]).transform(x), 1e-6),
        ("standardize", {"by": "site"}, site_scores, 1e-6),
        (
            "robust-scale",
            {},
            RobustScaler(quantile_range=(1, 99)).fit(x[train]).transform(x),
            1e-6,
        ),
        ("pca", {"components": 3}, PCA(3).fit(x[train]).transform(x), 1e-6),
        ("pca", {"variance": 0.8}, PCA(0.8).fit(x[train]).transform(x), 1e-6),
        ("rank-sum", {"keep": 2}, x[:, np.sort(np.argsort(p)[:2])], 0.0),
        # These two thresholds lie just above and below the tied feature's p-value, and so check it.
        ("rank-sum", {"p": p[0] * (1 + 1e-6)}, x[:, p <= p[0]], 0.0),
        ("rank-sum", {"p": p[0] * (1 - 1e-6)}, x[:, p < p[0]], 0.0),
        ("normalize-kernel", {}, normalize(x), 1e-6),
        (
            "normalize-kernel",
            {"method": "mean-diagonal"},
            x * TRAIN**0.5 / np.linalg.norm(x[train]),
            1e-6,
        ),
    ]
    assert 0 < (p < p[0]).sum()
    return [
        {
            "step": {"kind": kind} | settings,
            "tolerance": tolerance,
            "output": out.round(7).tolist(),
        }
        for kind, settings, out, tolerance in cases
    ]


def weights(people: pd.DataFrame, x: Matrix) -> dict[str, Any]:
    """Fits a linear SVM on everyone after four steps, and traces its weights back through them."""
    case, everyone = people.case.to_numpy(), np.ones(SUBJECTS, bool)
    left = residuals(people[["age", "sex"]].to_numpy(float), x, everyone)
    scaler = StandardScaler().fit(left)
    kept = np.argsort(stats.mannwhitneyu(left[case], left[~case]).pvalue)[:6]
    pca = PCA(4).fit(scaler.transform(left)[:, kept])
    scores = pca.transform(scaler.transform(left)[:, kept])
    svm = SVC(kernel="linear", C=0.3, tol=1e-9).fit(scores, case)
    scaled = np.zeros(FEATURES)
    scaled[kept] = svm.coef_[0] @ pca.components_
    decisions = svm.decision_function(scores)
    covariances = np.cov(left.T, decisions)[-1]
    return {
        "weight": (scaled / scaler.scale_).tolist(),
        "scaled_weight": scaled.tolist(),
        "pattern": (covariances[:-1] / covariances[-1]).tolist(),
    }


def tangent() -> dict[str, Any]:
    """The last three subjects are held out. Two have series in other units."""
    rng = np.random.default_rng(2)
    mixing = rng.normal(size=(5, 5))
    series = [rng.normal(size=(12, 5)) @ mixing * (1000 if i in (2, 12) else 1) for i in range(14)]
    measure = ConnectivityMeasure(EmpiricalCovariance(), kind="tangent", vectorize=True)
    triangles = [np.cov(s.T, bias=True)[np.tril_indices(5)].tolist() for s in series]
    output = measure.fit(series[:11]).transform(series).round(7).tolist()
    return {"covariances": triangles, "train": 11, "output": output}


def fcon1000(data: Path) -> dict[str, Any]:
    """Returns each feature's sums over the training and the held-out (every fifth) subjects."""
    table = pd.read_csv(data / "fcon1000" / "fcon1000.csv")
    columns = [name for name in table.columns if name.endswith("_thickness")]
    train = np.arange(len(table)) % 5 != 4
    out = combat(table, table[columns].to_numpy(), train)
    # Signs that alternate by subject keep a site's errors from cancelling.
    signs = np.where(np.arange(len(table)) % 2 == 0, 1, -1)[:, None]
    sums = [f[rows].sum(0) for rows in (train, ~train) for f in (out, out * signs, out**2)]
    return dict(zip(columns, np.transpose(sums).round(7).tolist(), strict=True))


def main() -> None:
    people, x = cohort()
    found = {"people": people.to_dict("list"), "train": TRAIN, "features": x.tolist()}
    found |= {"steps": steps(people, x), "weights": weights(people, x), "tangent": tangent()}
    (HERE / "steps.json").write_text(json.dumps(found, separators=(",", ":")) + "\n")
    for data in sys.argv[1:]:
        sums = json.dumps(fcon1000(Path(data)), separators=(",", ":"))
        (HERE / "combat_fcon1000.json").write_text(sums + "\n")


if __name__ == "__main__":
    main()
