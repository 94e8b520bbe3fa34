//! This step gives `(x − mean) / standard deviation` for each feature, with divisor n. A constant
//! feature is only centred.

use ndarray::{Array1, ArrayView2, Zip};

use super::scaling::{self, Statistic};
use super::{FittedStep, On, StepError, Training, Transformer};
use crate::target::{ANY_TARGET, Targets};
use crate::tile::column_sums;
use crate::wording::Wording;

settings! {
    /// Gives each feature mean 0 and variance 1.
    Standardize {
        #[serde(default)]
        pub on: On,
    }
}

impl Default for Standardize {
    fn default() -> Self {
        Self { used: super::always(), by: None, on: On::default() }
    }
}

impl Transformer for Standardize {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        super::fitted_on(Wording::new("standardised"), self.by, self.on)
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        Ok(Some(scaling::fit(training, Statistic::Moments, self.on, self.by.is_some())))
    }

    fn seconds(&self) -> f64 {
        4e-10
    }

    fn models_sites(&self) -> bool {
        self.by.is_some()
    }

    fn reads_labels(&self) -> bool {
        self.on == On::Controls
    }
}

/// Returns the mean and the standard deviation of each column over `rows`, which is not empty.
pub(super) fn mean_and_deviation(
    tile: ArrayView2<f64>,
    rows: &[usize],
) -> (Array1<f64>, Array1<f64>) {
    // Sums of distances from one of the values lose nothing to a large mean, and need one pass.
    let origin = tile.row(rows[0]);
    let moments = |x: f64, origin: f64| [x - origin, (x - origin) * (x - origin)];
    let [mut sums, mut squares] = column_sums(tile, rows[1..].iter().copied(), origin, moments);
    let share = (rows.len() as f64).recip();
    Zip::from(&mut sums).and(&mut squares).and(origin).for_each(|sum, square, origin| {
        let mean = *sum * share;
        (*sum, *square) = (origin + mean, (*square * share - mean * mean).max(0.0).sqrt());
    });
    (sums, squares)
}
