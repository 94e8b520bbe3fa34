//! Each feature's effect in the whole cohort, at each site, and without each site.

use std::ops::Range;
use std::sync::OnceLock;

use itertools::Itertools;
use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};

use super::regression::{Fit, ROUNDING, Regression, SiteNoise};
use super::{LinearModel, Pooled};
use crate::linalg::product;
use crate::source::Source;
use crate::stats::{Interval, Test};

const NORMAL_QUANTILE: f64 = 1.959_963_984_540_054;

/// The predictor's effect on one feature. It is positive where the feature is higher in cases, or
/// rises with the number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effect {
    /// How many subjects have the feature.
    pub subjects: usize,
    /// This t takes the noise as alike at all sites, which permutations within sites make up for.
    pub t: f64,
    pub df: f64,
    /// The t and the degrees of freedom that allow each site its own noise.
    welch: (f64, f64),
    /// For two classes this is Cohen's d as ENIGMA takes it, t (n₁ + n₂) / √(n₁ n₂ df). For a number
    /// it is 2 t / √df, which equals 2 r / √(1 − r²) for the partial correlation r.
    pub d: f64,
    /// The standard error of `d`, which allows each site its own noise.
    pub error: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FeatureEffects {
    /// From one regression on all sites.
    pub overall: Effect,
    /// From each site's own regression, where the site has enough subjects of both classes.
    pub by_site: Vec<Option<Effect>>,
    /// The site whose removal weakens the overall effect most, and the effect without it. That is
    /// `None` if the other sites cannot estimate it. A cohort of one site has no such entry.
    pub without_site: Option<(usize, Option<Effect>)>,
}

impl Effect {
    /// The p-value is two-sided, and allows each site its own noise.
    pub fn p_value(&self) -> f64 {
        Test::student(self.welch.0, self.welch.1).map_or(1.0, |test| test.p_value)
    }

    pub fn interval(&self) -> Interval {
        let half = self.error * student_quantile(self.welch.1.round() as usize);
        Interval { low: self.d - half, high: self.d + half }
    }

    /// The normal deviate with nearly the same p-value (Wallace 1959), which is far quicker to find.
    fn z(&self) -> f64 {
        let (t, df) = self.welch;
        ((df * (t * t / df).ln_1p()).sqrt() * (8.0 * df + 1.0) / (8.0 * df + 3.0)).copysign(t)
    }
}

/// Returns the 95 % interval of an estimate with this standard error.
pub fn normal_interval(centre: f64, error: f64) -> Interval {
    Interval { low: centre - NORMAL_QUANTILE * error, high: centre + NORMAL_QUANTILE * error }
}

/// The 97.5th percentile of t. It takes longer to find than all else, and every feature needs it.
pub(super) fn student_quantile(df: usize) -> f64 {
    static KNOWN: [OnceLock<f64>; 256] = [const { OnceLock::new() }; 256];
    let (z, df_real) = (NORMAL_QUANTILE, df as f64);
    let find = || Interval::student(0.0, 1.0, df_real).map_or(f64::INFINITY, |unit| unit.high);
    // Beyond the table, the first term of the series in 1 / df is right to four decimals.
    KNOWN.get(df).map_or(z + (z.powi(3) + z) / (4.0 * df_real), |known| *known.get_or_init(find))
}

impl FeatureEffects {
    /// The random-effects mean of the sites' own effects.
    pub fn pooled(&self) -> Option<Pooled> {
        Pooled::of(&self.by_site.iter().flatten().map(|own| (own.d, own.error)).collect_vec())
    }
}

impl LinearModel {
    /// The effects of each of the `columns`. A feature has none if it is constant within sites, if the
    /// terms explain it entirely, or if over half of the subjects lack it.
    pub fn estimate(
        &self,
        features: &dyn Source,
        columns: Range<usize>,
    ) -> Vec<Option<FeatureEffects>> {
        let mut found = vec![None; columns.len()];
        self.each_tile(features, columns.clone(), |regression, own, values| {
            for (column, effects) in own.iter().zip(of_tile(regression, values)) {
                found[column - columns.start] = effects;
            }
        });
        found
    }
}

fn of_tile(regression: &Regression, mut values: ArrayViewMut2<f64>) -> Vec<Option<FeatureEffects>> {
    let Some(whole) = regression.fit(|_| true) else { return Vec::new() };
    let squares = regression.centre(values.view_mut());
    let products = |site: &Range<usize>| {
        product(regression.terms.slice(s![.., site.clone()]), values.slice(s![site.clone(), ..]))
    };
    let products = regression.sites.iter().map(products).collect_vec();
    let all_products = products.iter().fold(Array2::zeros(products[0].dim()), |sum, own| sum + own);
    let all_squares = squares.sum_axis(Axis(0));
    let noise = regression.site_noise(&whole, &products, squares.view());
    if regression.has_groups() {
        regression.remove_covariates(&whole, values.view_mut());
    }
    let correlations = regression.group_correlations(values.view());

    let effects = |fit: Option<&Fit>, products: ArrayView2<f64>, squares: ArrayView1<f64>| {
        let Some(fit) = fit else { return vec![None; squares.len()] };
        let along = product(fit.axes.view(), products);
        let of_feature = |(feature, along): (usize, ArrayView1<f64>)| {
            let left = squares[feature] - along.iter().map(|x| x * x).sum::<f64>();
            let t = along[along.len() - 1] * (fit.df / left).sqrt();
            (left > ROUNDING * all_squares[feature])
                .then(|| effect(fit, t, correlations.row(feature), noise.row(feature)))
        };
        along.columns().into_iter().enumerate().map(of_feature).collect_vec()
    };
    let sites = 0..regression.sites.len();
    let alone = |site: usize| {
        let fit = regression.fit(|other| other == site);
        effects(fit.as_ref(), products[site].view(), squares.row(site))
    };
    let without = |site: usize| {
        let fit = regression.fit(|other| other != site);
        let (products, squares) =
            (&all_products - &products[site], &all_squares - &squares.row(site));
        effects(fit.as_ref(), products.view(), squares.view())
    };
    let (alone, without) =
        (sites.clone().map(alone).collect_vec(), sites.map(without).collect_vec());
    let of_feature = |(feature, overall): (usize, Option<Effect>)| {
        let overall = overall?;
        let strength = |own: &Option<Effect>| own.map_or(0.0, |own| own.z() * overall.t.signum());
        let rest = without.iter().map(|effects| effects[feature]).enumerate();
        let weakest = rest.min_by(|a, b| strength(&a.1).total_cmp(&strength(&b.1)));
        Some(FeatureEffects {
            overall,
            by_site: alone.iter().map(|effects| effects[feature]).collect(),
            without_site: weakest.filter(|_| without.len() > 1),
        })
    };
    let overall = effects(Some(&whole), all_products.view(), all_squares.view());
    overall.into_iter().enumerate().map(of_feature).collect()
}

/// `t` is that of least squares, which takes the subjects as independent.
fn effect(
    fit: &Fit,
    t: f64,
    correlations: ArrayView1<f64>,
    noise: ArrayView1<SiteNoise>,
) -> Effect {
    let (factor, df) = fit.allow_for_groups(correlations);
    let (for_sites, df_share) = fit.allow_for_sites(noise, correlations);
    let welch = (for_sites * factor * t, (df_share * df).max(1.0));
    let d = fit.d_per_t * t;
    // This is the error of the standard deviation by which d is divided. A number's own standard
    // deviation, by which d is multiplied, adds as much again.
    let of_scale = d * d / df * if fit.has_classes { 0.5 } else { 1.0 };
    let error = ((fit.d_per_t / (factor * for_sites)).powi(2) + of_scale).sqrt();
    Effect { subjects: fit.subjects, t: factor * t, df, welch, d, error }
}
