//! Computes region-to-region connectivity.
//!
//! For centred rows xₜ, S = XᵀX/T and μ = tr S/R. Shrinkage gives Σ = (1 − ρ)S + ρμI, and Ledoit and
//! Wolf (2004) choose ρ = min(1, (Σ‖xₜ‖⁴/T − ‖S‖²) / (T‖S − μI‖²)). Partial correlations are
//! −Θᵢⱼ/√(ΘᵢᵢΘⱼⱼ), with Θ = Σ⁻¹.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use ndarray::Array2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{KeyProblems, Measure, Output, SeriesMeasure, Wording};
use crate::bold::Unfit;

/// Keeps a covariance positive definite after rounding to single precision.
const MIN_SHRINKAGE: f64 = 1e-5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Association {
    /// Gives Pearson's correlation.
    #[default]
    Correlation,
    Partial,
    /// Gives the covariance, which is taken to the tangent space of the training subjects' mean
    /// later.
    Tangent,
}

/// Gives the connectivity between each pair of regions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Connectivity {
    #[serde(default)]
    measure: Association,
    /// Applies Fisher's z to correlations and partial correlations. It is on by default.
    fisher: Option<bool>,
    /// Scales each series to unit variance first, which matters for `partial` and `tangent`.
    #[serde(default)]
    standardize: bool,
    /// Shrinks the covariance by this share. The default is 0 for `correlation`, and otherwise
    /// Ledoit and Wolf's.
    shrinkage: Option<f64>,
}

impl Measure for Connectivity {
    fn wording(&self) -> Wording {
        let fisher = if self.fisher == Some(false) { "" } else { "Fisher-transformed " };
        let shrinkage = match (self.shrinkage, self.measure) {
            (Some(share), _) => format!(", with the covariance shrunk by {share}"),
            (None, Association::Correlation) => String::new(),
            (None, _) => ", with Ledoit–Wolf shrinkage".to_owned(),
        };
        let between = format!("between each pair of regions{shrinkage}");
        match self.measure {
            Association::Correlation => {
                Wording::uncited(format!("the {fisher}Pearson correlation {between}"))
            }
            Association::Partial => {
                Wording::uncited(format!("the {fisher}partial correlation {between}"))
            }
            Association::Tangent => Wording::cited(
                format!("the tangent-space connectivity [ref] {between}"),
                "Varoquaux G, Baronnet F, Kleinschmidt A, Fillard P, Thirion B (2010). Detection of \
                 brain functional-connectivity difference in post-stroke patients using group-level \
                 covariance modeling. Medical Image Computing and Computer-Assisted Intervention, \
                 200–208.",
            ),
        }
    }

    fn check(&self, problems: &mut KeyProblems) {
        problems.unless(
            self.measure != Association::Tangent || self.fisher != Some(true),
            "fisher",
            "tangent vectors are not correlations; remove `fisher`",
        );
        problems.unless(
            self.shrinkage.is_none_or(|share| share > 0.0 && share < 1.0),
            "shrinkage",
            "`shrinkage` must be above 0 and below 1",
        );
    }
}

/// Returns atanh r, which is finite here even where |r| is 1.
pub(crate) fn fisher_z(r: f64) -> f64 {
    let r = r.clamp(-1.0 + 1e-7, 1.0 - 1e-7);
    0.5 * ((1.0 + r) / (1.0 - r)).ln()
}

/// Makes each column that is constant, or has a gap, missing throughout. Returns how many are left.
///
/// Do this before cleaning, which would turn a constant's rounding errors into a signal.
pub fn blank_flat_series(series: &mut Array2<f64>) -> usize {
    let mut left = 0;
    for mut column in series.columns_mut() {
        let first = column.first().copied().unwrap_or(0.0);
        let varies = column.iter().any(|value| (value - first).abs() > 1e-12 * first.abs());
        if varies && column.iter().all(|value| value.abs() < 1e100) {
            left += 1;
        } else {
            column.fill(f64::NAN);
        }
    }
    left
}

impl SeriesMeasure for Connectivity {
    fn output(&self) -> Output {
        if self.measure == Association::Tangent { Output::Covariances } else { Output::Edges }
    }

    /// A region that is constant or missing has missing correlations. In a covariance it is a
    /// series of zeros, to which shrinkage gives a small variance, as in scikit-learn.
    fn compute(&self, mut series: Array2<f64>, _: &[usize]) -> Result<Vec<f32>, Unfit> {
        blank_flat_series(&mut series);
        let (volumes, regions) = series.dim();
        let is_plain = self.measure == Association::Correlation;
        let mut present = vec![false; regions];
        let mut centred = Mat::<f64>::zeros(volumes, regions);
        for (region, column) in series.columns().into_iter().enumerate() {
            let mean = column.sum() / volumes as f64;
            present[region] = mean.is_finite();
            if present[region] {
                let squares =
                    || column.fold(0.0, |sum, value| sum + (value - mean) * (value - mean));
                let deviation = || (squares() / volumes as f64).sqrt();
                let scale = if self.standardize || is_plain { deviation().recip() } else { 1.0 };
                (0..volumes).for_each(|t| centred[(t, region)] = (column[t] - mean) * scale);
            }
        }
        let mut matrix = centred.transpose() * &centred / volumes as f64;
        match self.shrinkage {
            None if is_plain => {}
            Some(share) => shrink(&mut matrix, share),
            None => {
                let share = ledoit_wolf(&centred, &matrix);
                shrink(&mut matrix, share);
            }
        }
        let (matrix, sign) = match self.measure {
            Association::Tangent => {
                let triangle = (0..regions).flat_map(|i| (0..=i).map(move |j| (i, j)));
                return Ok(triangle.map(|at| matrix[at] as f32).collect());
            }
            Association::Correlation => (matrix, 1.0),
            Association::Partial => match matrix.llt(Side::Lower) {
                Ok(factor) => (factor.inverse(), -1.0),
                Err(_) => (Mat::full(regions, regions, f64::NAN), -1.0),
            },
        };
        let scales: Vec<f64> = (0..regions)
            .map(|i| if present[i] { matrix[(i, i)].sqrt().recip() } else { f64::NAN })
            .collect();
        let edge = |i: usize, j: usize| {
            let r = (sign * matrix[(j, i)] * scales[i] * scales[j]).clamp(-1.0, 1.0);
            (if self.fisher != Some(false) { fisher_z(r) } else { r }) as f32
        };
        Ok((0..regions).flat_map(|i| (0..i).map(move |j| edge(i, j))).collect())
    }
}

fn mean_variance(covariance: &Mat<f64>) -> f64 {
    covariance.diagonal().column_vector().sum() / covariance.nrows() as f64
}

fn ledoit_wolf(centred: &Mat<f64>, covariance: &Mat<f64>) -> f64 {
    let (volumes, regions) = (centred.nrows() as f64, centred.ncols() as f64);
    let fourth: f64 = centred.row_iter().map(|row| row.squared_norm_l2().powi(2)).sum();
    let squares = covariance.squared_norm_l2();
    let distance = squares - regions * mean_variance(covariance).powi(2);
    if distance > 0.0 {
        ((fourth / volumes - squares) / (volumes * distance)).min(1.0)
    } else {
        1.0
    }
}

fn shrink(covariance: &mut Mat<f64>, share: f64) {
    let share = share.max(MIN_SHRINKAGE);
    let ridge = share * mean_variance(covariance);
    *covariance *= 1.0 - share;
    (0..covariance.nrows()).for_each(|i| covariance[(i, i)] += ridge);
}
