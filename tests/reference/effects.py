"""Writes effects.json: a synthetic cohort, and the group differences that other libraries find."""

import json
from pathlib import Path
from typing import Any

import bct
import numpy as np
import pandas as pd
import statsmodels.api as sm
import tfce
from numpy.typing import NDArray
from pymare import Dataset
from pymare.estimators import VarianceBasedLikelihoodEstimator
from scipy import ndimage, spatial, stats
from statsmodels.stats.multitest import multipletests

Array = NDArray[np.float64]
FEATURES = 12
RNG = np.random.default_rng(1)


def cohort() -> tuple[pd.DataFrame, Array]:
    """Four sites with unlike shares of cases. The last has men only, and some cells are missing."""
    site = np.repeat([0, 1, 2, 3], [24, 30, 18, 28])
    case = RNG.random(site.size) < 0.3 + 0.12 * site
    age = (35 + 6 * case + 3 * site + RNG.normal(0, 8, site.size)).round(1)
    sex = (RNG.random(site.size) < 0.5) | (site == 3)
    score = (10 + 0.2 * age + 3 * case + RNG.normal(0, 2, site.size)).round(2)
    effects = np.linspace(-1, 1, FEATURES) + RNG.normal(0, 0.7, (4, FEATURES))
    values = 100 + site[:, None] + 0.05 * age[:, None] + effects[site] * case[:, None]
    values = (values + RNG.normal(size=values.shape)).round(3)
    values[[3, 40, 41, 77], 2] = values[[3, 40, 41, 77], 5] = values[60:64, 7] = np.nan
    people = {"site": site, "case": case * 1, "age": age, "sex": sex * 1, "score": score}
    return pd.DataFrame(people), values


def effect(people: pd.DataFrame, values: Array, predictor: str) -> list[float]:
    """The number of subjects, t, Welch's p-value, d, and the standard error of d."""
    people, values = people[~np.isnan(values)], values[~np.isnan(values)]
    covariates = [name for name in ["age", "sex"] if people[name].nunique() > 1]
    design = pd.get_dummies(people["site"], dtype=float).join(people[[*covariates, predictor]])
    fit = sm.OLS(values, design).fit()
    t, df, n = fit.tvalues[predictor], fit.df_resid, len(people)
    cases = people["case"].sum() if predictor == "case" else n / 2
    per_t = n / np.sqrt(cases * (n - cases) * df)
    # Each site has its own variance, and the degrees of freedom are Satterthwaite's.
    weights = np.linalg.pinv(design.to_numpy(float))[-1]
    parts = {"weight": weights**2, "squares": fit.resid**2}
    parts["df"] = 1 - fit.get_influence().hat_matrix_diag
    sites = pd.DataFrame(parts).groupby(people["site"]).sum()
    variances = sites["weight"] * sites["squares"] / sites["df"]
    error = np.sqrt(variances.sum())
    p = 2 * stats.t.sf(
        abs(fit.params[predictor]) / error, error**4 / sum(variances**2 / sites["df"])
    )
    assert len(sites) > 1 or np.isclose(p, fit.pvalues[predictor])
    of_scale = t / np.sqrt(2 * df if predictor == "case" else df)
    return [n, t, p, per_t * t, per_t * np.hypot(error / fit.bse[predictor], of_scale)]


def effects(people: pd.DataFrame, values: Array, predictor: str) -> dict[str, Any]:
    def among(rows: Any) -> Array:
        return np.array([effect(people[rows], own[rows], predictor) for own in values.T])

    overall = among(people["site"].to_numpy() >= 0)
    alone = np.array([among(people["site"].to_numpy() == site) for site in range(4)])
    without = np.array([among(people["site"].to_numpy() != site) for site in range(4)])
    pooled = []
    for feature in range(FEATURES):
        sites = Dataset(y=alone[:, feature, 3], v=alone[:, feature, 4] ** 2)
        both = []
        for correction in ["wald", "knapp-hartung"]:
            estimator = VarianceBasedLikelihoodEstimator("reml", small_sample_correction=correction)
            summary = estimator.fit_dataset(sites).summary()
            found = summary.get_fe_stats() | summary.get_heterogeneity_stats()
            both.append([np.ravel(found[key])[0] for key in ["est", "ci_l", "ci_u", "p", "I^2"]])
        (mean, low, high, p, i2), (_, other_low, other_high, _, _) = both
        pooled.append([mean, min(low, other_low), max(high, other_high), p, i2])
    return {
        f"{predictor}_overall": overall,
        f"{predictor}_site_d": alone[:, :, 3].T,
        f"{predictor}_t_without": without[:, :, 1].T,
        f"{predictor}_p_without": without[:, :, 2].T,
        f"{predictor}_pooled": pooled,
        f"{predictor}_fdr": multipletests(overall[:, 2], method="fdr_bh")[1],
        f"{predictor}_holm": multipletests(overall[:, 2], method="holm")[1],
    }


def enhancement() -> dict[str, Any]:
    """A smooth map in a mask with holes, rounded so that values tie, and a map on a sphere."""
    mask = RNG.random((7, 8, 9)) < 0.8
    volume = (12 * ndimage.gaussian_filter(RNG.normal(size=mask.shape), 0.9)).round(1) * mask
    points = RNG.normal(size=(150, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    faces = spatial.ConvexHull(points).simplices
    surface = (2 * points[:, 0] + RNG.normal(size=len(points))).round(2)
    adjacency = tfce.adjacency_from_faces(faces + 1, len(points))
    return {
        "voxels": np.argwhere(mask),
        "volume": volume[mask],
        "volume_tfce": tfce.tfce(volume)[mask],
        "faces": faces,
        "surface": surface,
        "surface_tfce": tfce.tfce(surface, adjacency=adjacency, E=1),
    }


def network() -> dict[str, Any]:
    """The size of each edge's component, in 12 cases and 12 controls, with the sign of its t."""
    edges = np.tril_indices(16, -1)
    values = RNG.normal(size=(24, len(edges[0]))).round(2)
    matrices = np.zeros((16, 16, 24))
    matrices[edges] = matrices[edges[::-1]] = values.T
    signs = np.sign(stats.ttest_ind(values[:12], values[12:]).statistic)
    extents = np.zeros(len(signs))
    for tail in ["left", "right"]:
        labels = bct.nbs_bct(matrices[..., :12], matrices[..., 12:], 1.5, k=1, tail=tail)[1][edges]
        extents += np.array([(labels == label).sum() if label else 0 for label in labels]) * signs
    return {"edges": np.transpose(edges), "connectivity": values, "extents": extents}


def main() -> None:
    people, values = cohort()
    found: dict[str, Any] = {name: people[name] for name in people.columns}
    found |= {"features": values}
    found |= effects(people, values, "case") | effects(people, values, "score")
    found |= enhancement() | network()
    spelt = {key: json.dumps(np.asarray(found[key]).tolist()) for key in found}
    lines = [f'"{key}": {text.replace("NaN", "null")}' for key, text in spelt.items()]
    Path(__file__).with_name("effects.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
