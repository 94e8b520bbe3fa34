"""Writes statistics.json: a synthetic sample, and what other libraries make of it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
from numpy.typing import NDArray
from scipy import integrate, linalg, optimize, stats
from sklearn import metrics
from statsmodels.formula.api import ols
from statsmodels.stats import contingency_tables, proportion

CONFUSIONS = [[51, 42, 46, 38], [92, 27, 79, 18], [8, 0, 9, 3], [1, 2, 300, 80]]


def sample() -> pd.DataFrame:
    """Draws three sites with offsets and unequal groups. Scores are rounded so that some tie."""
    rng = np.random.default_rng(1)
    site = np.repeat([0, 1, 2], [14, 20, 26])
    group = rng.binomial(2, 0.3 + 0.15 * site)
    score = 0.6 * group + 0.4 * site - 1 + rng.normal(size=site.size)
    other = 0.5 * score + rng.normal(size=site.size)
    columns = {"site": site, "group": group, "case": group > 0}
    return pd.DataFrame(columns | {"score": score.round(1), "other": other.round(1)})


def linear_tests(data: pd.DataFrame) -> dict[str, Any]:
    groups = [rows.score for _, rows in data.groupby("group")]
    plain = stats.f_oneway(*groups)
    table = sm.stats.anova_lm(ols("score ~ C(group) + C(site)", data).fit(), typ=2)
    row = table.loc["C(group)"]
    t = stats.ttest_ind(data.score[data.case], data.score[~data.case])
    by_class = ols("score ~ case + C(site)", data).fit()
    by_other = ols("score ~ other + C(site)", data).fit()
    slope = by_other.tvalues["other"]
    folds = stats.ttest_1samp(data.score[:10], 0).statistic / np.sqrt(1 + 10 / 9)
    return {
        "anova_plain": [plain.statistic, 2, len(data) - 3, plain.pvalue],
        "anova_by_site": [row["F"], row["df"], table.df["Residual"], row["PR(>F)"]],
        "t_plain": [t.statistic, t.pvalue],
        "t_by_site": [by_class.tvalues.iloc[1], by_class.pvalues.iloc[1]],
        "pearson_plain": list(stats.pearsonr(data.score, data.other)),
        "pearson_by_site": [
            slope / np.sqrt(slope**2 + by_other.df_resid),
            by_other.pvalues["other"],
        ],
        "spearman": list(stats.spearmanr(data.score, data.other)),
        "quantiles": np.quantile(data.score, [0.05, 0.5, 1]),
        "corrected_t": [folds, 2 * stats.t.sf(abs(folds), 9)],
    }


def count_tests(data: pd.DataFrame) -> dict[str, Any]:
    called, other = data.score > 0, data.other > 0
    table = pd.crosstab(data.group, called).to_numpy()
    chi = stats.chi2_contingency(table, correction=False)
    by_site = [
        metrics.confusion_matrix(rows.case, rows.score > 0) for _, rows in data.groupby("site")
    ]
    stratified = contingency_tables.StratifiedTable(by_site).test_null_odds()
    rights = pd.crosstab(called == data.case, other == data.case)
    mcnemar = contingency_tables.mcnemar(rights, exact=False)
    report = metrics.classification_report(data.case, called, output_dict=True)
    return {
        "chi_squared": [chi.statistic, chi.dof, chi.pvalue],
        "adjusted_residuals": sm.stats.Table(table).standardized_resids.ravel(),
        "mantel_haenszel": [stratified.statistic],
        "mcnemar": [mcnemar.statistic, mcnemar.pvalue],
        "kappa": [metrics.cohen_kappa_score(called, other)],
        "retrieval": [
            report[row][column]
            for row in ["False", "True", "macro avg", "weighted avg"]
            for column in ["precision", "recall", "f1-score"]
        ],
        "wilson": proportion.proportion_confint(40, 40, method="wilson"),
    }


def curves(data: pd.DataFrame) -> dict[str, Any]:
    def pairs(column: str) -> NDArray[np.float64]:
        values = data[column].to_numpy()
        gaps = np.subtract.outer(values[data.case], values[~data.case])
        return np.asarray(np.heaviside(gaps, 0.5))

    def delong(ordered: NDArray[np.float64]) -> float:
        means = [ordered.mean(axis) for axis in (0, 1)]
        return float(sum(mean.var(ddof=1) / mean.size for mean in means))

    grid = [0.013, 0.11, 0.37, 0.61, 0.93, 1]
    false, true, _ = metrics.roc_curve(data.case, data.score)
    precision, recall, _ = metrics.precision_recall_curve(data.case, data.score)
    first, second = (metrics.roc_auc_score(data.case, data[c]) for c in ["score", "other"])
    return {
        "grid": grid,
        "roc": np.interp(grid, false, true),
        "precision": [precision[recall >= x][-1] for x in grid],
        "average_precision": [metrics.average_precision_score(data.case, data.score)],
        "delong": [
            first,
            delong(pairs("score")),
            first - second,
            delong(pairs("score") - pairs("other")),
        ],
    }


def confounds() -> dict[str, Any]:
    """Of the three sites, one gets no terms of its own, one gets slopes, and one curves too."""
    rng = np.random.default_rng(2)
    site = np.repeat([0, 1, 2], [10, 50, 140])
    age, male = rng.uniform(18, 65, site.size).round(1), rng.random(site.size) < 0.5
    case = rng.random(site.size) < 0.25 + 0.4 * ((age - 41) / 24) ** 2 + 0.1 * male
    score = (0.5 * case + ((age - 41) / 20) ** 2 - 0.7 + rng.normal(size=site.size)).round(3)
    symptom = (0.05 * age + 0.2 * score + rng.normal(size=site.size)).round(3)

    knots = np.quantile(age, np.linspace(0.05, 0.95, 6))
    spline = np.asarray(
        patsy.cr(age, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])
    )
    slopes = np.column_stack([age, male])
    own = [(site == 1)[:, None] * slopes, (site == 2)[:, None] * np.column_stack([spline, male])]
    terms = np.column_stack([np.eye(3)[site], spline, male, age * male, *own])
    design = linalg.orth(terms)

    partial = sm.OLS(score, np.column_stack([symptom, design])).fit()
    t = partial.tvalues[0]
    smaller_t = min(abs(t), abs(partial.get_robustcov_results("HC2").tvalues[0]))
    scaled = score / pd.Series(score).groupby(site).transform("std").to_numpy()
    fit = sm.OLS(scaled, design).fit()
    products = fit.resid * sm.OLS(case.astype(float), design).fit().resid
    variance = 2 * np.sum(products**2 / (1 - fit.get_influence().hat_matrix_diag))
    covariance = products.sum() / np.sqrt(variance)
    overlap = abs(case - sm.Logit(case, design).fit(disp=False, tol=1e-12).predict())
    sample = {"site": site, "case": case, "age": age, "score": score, "symptom": symptom}
    return {f"wide_{name}": column for name, column in sample.items()} | {
        "wide_sex": np.where(male, "M", "F"),
        "partial_correlation": [
            t / np.sqrt(t**2 + partial.df_resid),
            partial.df_resid,
            2 * stats.t.sf(smaller_t, partial.df_resid),
        ],
        "beyond_confounds": [covariance, fit.df_resid, stats.t.sf(covariance, fit.df_resid)],
        "overlap": overlap,
        "overlap_scores": [
            metrics.balanced_accuracy_score(case, score > 0, sample_weight=overlap),
            metrics.roc_auc_score(case, score, sample_weight=overlap),
        ],
    }


def posterior_cdf(x: float, counts: list[int], minus: float = 0) -> float:
    cases = stats.beta(counts[0] + 1, counts[1] + 1)
    controls = stats.beta(counts[2] + 1, counts[3] + 1)
    grid = np.linspace(0, 1, 20001)
    area = integrate.simpson(cases.pdf(grid) * controls.cdf(2 * x - grid), x=grid)
    return float(area) - minus


def posteriors() -> dict[str, Any]:
    found: dict[str, Any] = {"confusions": CONFUSIONS}
    for index, counts in enumerate(CONFUSIONS):
        found[f"posterior_{index}"] = [
            optimize.brentq(posterior_cdf, 0, 1, args=(counts, share)) for share in (0.025, 0.975)
        ]
        found[f"posterior_tail_{index}"] = [posterior_cdf(0.5, counts)]
    return found


def main() -> None:
    data = sample()
    found = {name: data[name] for name in data.columns} | linear_tests(data) | count_tests(data)
    found |= curves(data) | posteriors() | confounds()
    lines = [f'"{key}": {json.dumps(np.asarray(found[key]).tolist())}' for key in found]
    path = Path(__file__).with_name("statistics.json")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
