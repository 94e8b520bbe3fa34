//! Cleans time series in the following order.
//!
//! 1. Censored volumes at either end are cut, and the others bridged by a spline.
//! 2. The mean is removed, and the linear trend if asked.
//! 3. The series is filtered.
//! 4. Censored volumes are removed.
//! 5. The confounds, which went through the same steps so that regression restores nothing that
//!    they removed (Lindquist et al. 2019), are projected out.
//!
//! Every step is linear and the same for all voxels. So a region's mean can be cleaned in place of
//! its voxels, and for voxels all steps are multiplied into one matrix.

use ndarray::{Array2, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::filter::{Butterworth, centre};
use super::{Band, FilterKind, Operator, Spectrum, detrend, spline};

/// The spline needs four volumes, and nothing can be measured on so few.
pub const MIN_VOLUMES: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cleaning {
    pub detrend: bool,
    pub band: Option<Band>,
    pub filter: FilterKind,
}

/// This says why a run that could be read gives no measure.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unfit {
    #[error("too few volumes: {kept} are left, and {needed} are needed")]
    TooFewVolumes { kept: usize, needed: usize },
    #[error("the band holds no frequency of {volumes} volumes at a TR of {tr} s")]
    EmptyBand { volumes: usize, tr: f64 },
    #[error("seed {0} has no signal inside the mask")]
    SilentSeed(usize),
    #[error("all regions have one amplitude; use series that were not standardised")]
    EqualAmplitudes,
    #[error("the measure needs `{0}` in the [bold.*] block")]
    Lacks(&'static str),
}

enum Filter {
    None,
    Ideal { analysis: Array2<f64>, synthesis: Array2<f64> },
    Butterworth(Butterworth),
}

/// This is the cleaning of one run. Its inputs have a row for each volume, censored or not.
pub struct Cleaner {
    volumes: usize,
    /// This is the first kept volume.
    start: usize,
    /// The volumes are counted from `start`.
    kept: Vec<usize>,
    detrend: bool,
    filter: Filter,
    tr: f64,
    /// This is the share of all frequencies that the filter passes.
    passed: f64,
    confounds: Array2<f64>,
    /// These are orthonormal columns that span the confounds after step 4.
    nuisance: Array2<f64>,
}

impl Cleaner {
    /// `tr` is in seconds, and is used only with a band. `confounds` may have no column.
    pub fn new(
        cleaning: Cleaning,
        tr: f64,
        kept: &[bool],
        confounds: Array2<f64>,
    ) -> Result<Self, Unfit> {
        let volumes = kept.len();
        let kept: Vec<usize> = (0..volumes).filter(|&t| kept[t]).collect();
        let count = kept.len();
        let too_few = |needed| Unfit::TooFewVolumes { kept: count, needed };
        if count < MIN_VOLUMES {
            return Err(too_few(MIN_VOLUMES));
        }
        let (start, span) = (kept[0], kept[count - 1] - kept[0] + 1);
        let (low, high) = cleaning.band.map_or((0.0, 0.5), |band| band.per_volume(tr));
        let empty = Unfit::EmptyBand { volumes: span, tr };
        let filter = match (cleaning.band, cleaning.filter) {
            (Some(_), _) if low >= high => return Err(empty),
            (Some(band), FilterKind::Ideal) if high - low < 0.5 => {
                let spectrum = Spectrum::of_band(span, band, tr).ok_or(empty)?;
                Filter::Ideal { analysis: spectrum.analysis(), synthesis: spectrum.synthesis() }
            }
            (Some(_), FilterKind::Butterworth) if high - low < 0.5 => {
                match Butterworth::new(low, high) {
                    filter if span > filter.padding => Filter::Butterworth(filter),
                    filter => return Err(too_few(filter.padding + 1)),
                }
            }
            _ => Filter::None,
        };
        let mut cleaner = Self {
            volumes,
            start,
            kept: kept.iter().map(|t| t - start).collect(),
            detrend: cleaning.detrend,
            filter,
            tr,
            passed: 2.0 * (high - low),
            confounds: unit_columns(confounds),
            nuisance: Array2::zeros((count, 0)),
        };
        let filtered = cleaner.filtered(cleaner.bridged(cleaner.confounds.view()));
        cleaner.nuisance = orthonormalise(cleaner.censored(&filtered), count);
        match cleaner.nuisance.ncols() + MIN_VOLUMES {
            needed if count < needed => Err(too_few(cleaner.confounds.ncols() + MIN_VOLUMES)),
            _ => Ok(cleaner),
        }
    }

    pub fn kept(&self) -> usize {
        self.kept.len()
    }

    /// Returns when each row of a cleaned series was taken, in volumes from the first.
    pub fn times(&self) -> &[usize] {
        &self.kept
    }

    /// Returns roughly how many independent values a cleaned series has.
    pub fn degrees_of_freedom(&self) -> f64 {
        (self.passed * self.span() as f64).min(self.kept() as f64) - self.nuisance.ncols() as f64
    }

    /// Cleans each column, leaving a row for each kept volume and a mean of 0.
    pub fn clean(&self, series: ArrayView2<f64>) -> Array2<f64> {
        self.finished(&self.filtered(self.bridged(series)))
    }

    /// Returns [`Self::clean`] as one operator, for use on many voxels.
    pub(crate) fn operator(&self) -> Operator {
        match &self.filter {
            // Arithmetic would break the ties among raw values, which ranks must see.
            Filter::None if !self.detrend && self.nuisance.is_empty() => {
                Operator::Rows(self.kept.iter().map(|t| self.start + t).collect())
            }
            // Two thin products are cheaper than one square one when the band is narrow.
            Filter::Ideal { analysis, synthesis } if 2 * analysis.nrows() < self.kept() => {
                let coefficients = analysis.dot(&self.bridged(self.identity().view()));
                Operator::product(&[coefficients, self.finished(synthesis)])
            }
            _ => Operator::product(&[self.clean(self.identity().view())]),
        }
    }

    pub(crate) fn identity(&self) -> Array2<f64> {
        Array2::eye(self.volumes)
    }

    pub(crate) fn tr(&self) -> f64 {
        self.tr
    }

    /// Returns the cleaning without steps 3 and 4, for spectra, which need even sampling. The
    /// regression is still fitted on the kept volumes alone.
    pub(crate) fn unfiltered(&self, series: ArrayView2<f64>) -> Array2<f64> {
        let confounds = self.bridged(self.confounds.view());
        // The rows below the kept ones ride along, and become the basis at every volume.
        let stacked = ndarray::concatenate![Axis(0), self.censored(&confounds), confounds];
        let basis = orthonormalise(stacked, self.kept());
        let (fitted, everywhere) = basis.view().split_at(Axis(0), self.kept());
        let series = self.bridged(series);
        let explained = everywhere.dot(&fitted.t().dot(&self.censored(&series)));
        series - explained
    }

    fn span(&self) -> usize {
        self.kept[self.kept.len() - 1] + 1
    }

    /// Steps 1 and 2.
    fn bridged(&self, series: ArrayView2<f64>) -> Array2<f64> {
        let span = series.slice(s![self.start..self.start + self.span(), ..]);
        let mut series = span.as_standard_layout().into_owned();
        spline::bridge(&mut series, &self.kept);
        if self.detrend {
            detrend(&mut series);
        } else {
            centre(&mut series);
        }
        series
    }

    fn filtered(&self, series: Array2<f64>) -> Array2<f64> {
        match &self.filter {
            Filter::None => series,
            Filter::Ideal { analysis, synthesis } => synthesis.dot(&analysis.dot(&series)),
            Filter::Butterworth(filter) => filter.apply(&series),
        }
    }

    fn censored(&self, series: &Array2<f64>) -> Array2<f64> {
        let mut kept = series.select(Axis(0), &self.kept);
        centre(&mut kept);
        kept
    }

    /// Steps 4 and 5.
    fn finished(&self, filtered: &Array2<f64>) -> Array2<f64> {
        let kept = self.censored(filtered);
        let explained = self.nuisance.dot(&self.nuisance.t().dot(&kept));
        kept - explained
    }
}

/// Centres and scales each column, and zeroes those that are constant up to rounding.
fn unit_columns(mut confounds: Array2<f64>) -> Array2<f64> {
    for mut column in confounds.columns_mut() {
        let size = column.dot(&column).sqrt();
        column -= column.sum() / column.len() as f64;
        let spread = column.dot(&column).sqrt();
        column *= if spread > 1e-12 * size { spread.recip() } else { 0.0 };
    }
    confounds
}

/// Applies Gram–Schmidt, with inner products over the first `rows` rows. The columns had length 1
/// before cleaning; one of which only rounding is left is dropped.
fn orthonormalise(columns: Array2<f64>, rows: usize) -> Array2<f64> {
    let mut basis = Array2::zeros((0, columns.nrows()));
    for column in columns.columns() {
        let mut column = column.to_owned();
        // The second pass removes what rounding left of the first.
        for _ in 0..2 {
            for unit in basis.outer_iter() {
                let share = unit.slice(s![..rows]).dot(&column.slice(s![..rows]));
                column.scaled_add(-share, &unit);
            }
        }
        let length = column.slice(s![..rows]).pow2().sum().sqrt();
        if length > 1e-10 {
            basis.push_row((column / length).view()).expect("the lengths agree");
        }
    }
    basis.reversed_axes()
}
