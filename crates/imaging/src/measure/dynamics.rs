//! Measures how strongly, and how slowly, each region's own series moves.
//!
//! For a centred series with variance s², the amplitude is ln s, and the autocorrelation is the mean
//! of xₜxₜ₊₁/s² over neighbouring volumes that are both kept. A scanner's units, its TR and the filter
//! move all regions together, so the values are z-scored across the subject's regions.

use ndarray::Array2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Measure, Normalization, Output, SeriesMeasure, Wording};
use crate::bold::Unfit;

/// Amplitudes that differ by less were made equal, and z-scoring would blow up their rounding.
const LEAST_RANGE: f32 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Statistic {
    /// Gives the logarithm of the standard deviation.
    Amplitude,
    /// Gives the correlation of each volume with the next.
    Autocorrelation,
}

/// Gives the amplitude or the autocorrelation of each region's series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dynamics {
    measure: Statistic,
}

impl Measure for Dynamics {
    fn wording(&self) -> Wording {
        Wording::uncited(match self.measure {
            Statistic::Amplitude => "the relative amplitude of each region's signal",
            Statistic::Autocorrelation => {
                "the relative lag-1 autocorrelation of each region's signal"
            }
        })
    }
}

impl SeriesMeasure for Dynamics {
    fn output(&self) -> Output {
        Output::Regions
    }

    fn compute(&self, series: Array2<f64>, times: &[usize]) -> Result<Vec<f32>, Unfit> {
        let followed: Vec<usize> =
            (0..times.len().saturating_sub(1)).filter(|&t| times[t] + 1 == times[t + 1]).collect();
        let mut values: Vec<f32> = (series.columns().into_iter())
            .map(|column| {
                let centred = &column - column.sum() / column.len() as f64;
                let variance = centred.dot(&centred) / column.len() as f64;
                let lagged = || followed.iter().map(|&t| centred[t] * centred[t + 1]).sum::<f64>();
                (match self.measure {
                    Statistic::Amplitude => 0.5 * variance.ln(),
                    Statistic::Autocorrelation => lagged() / (followed.len() as f64 * variance),
                }) as f32
            })
            .collect();
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let range = finite().fold(f32::MIN, f32::max) - finite().fold(f32::MAX, f32::min);
        if self.measure == Statistic::Amplitude && (0.0..LEAST_RANGE).contains(&range) {
            return Err(Unfit::EqualAmplitudes);
        }
        Normalization::Z.apply(&mut values);
        Ok(values)
    }
}

#[test]
fn standardised_series_are_refused_an_amplitude() {
    let series = ndarray::array![[1.0, 0.0, 1.0001], [-1.0, 2.0, -1.0], [1.0, 2.0, -1.0]];
    let amplitude = Dynamics { measure: Statistic::Amplitude };
    assert_eq!(amplitude.compute(series, &[0, 1, 2]), Err(Unfit::EqualAmplitudes));
}
