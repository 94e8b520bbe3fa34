//! This step gives `(x − median) / (q₉₉ − q₁)` for each feature, with linearly interpolated
//! percentiles. A feature with no range is only centred.

use ndarray::{Array1, ArrayView2};

use super::scaling::{self, Statistic};
use super::sorting::{LANES, Lanes, sorted_strips};
use super::{FittedStep, On, Problems, StepError, Training, Transformer, outside};
use crate::hyper::{Axis, Hyper};
use crate::target::{ANY_TARGET, Targets};
use crate::wording::{self, Wording};

settings! {
    /// Centres each feature on its median, and divides it by the range between two percentiles.
    RobustScale {
        /// The range runs from this percentile to 100 minus it. 25 gives the interquartile range.
        #[serde(default = "first_percentile")]
        pub percentile: Hyper<f64>,
        #[serde(default)]
        pub on: On,
    }
}

fn first_percentile() -> Hyper<f64> {
    Hyper::Fixed(1.0)
}

impl Transformer for RobustScale {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        let low = wording::values(&self.percentile);
        let text = format!(
            "centred on their median and divided by their range without the lowest and highest {low} %"
        );
        super::fitted_on(Wording::new(text), self.by, self.on)
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        let statistic = Statistic::Percentile(*self.percentile.get());
        Ok(Some(scaling::fit(training, statistic, self.on, self.by.is_some())))
    }

    fn seconds(&self) -> f64 {
        2.5e-9
    }

    fn models_sites(&self) -> bool {
        self.by.is_some()
    }

    fn reads_labels(&self) -> bool {
        self.on == On::Controls
    }

    fn problems(&self) -> Problems {
        let remedy = "give the lower end of the range, from 0 to below 50";
        Vec::from_iter(outside("percentile", &self.percentile, |p| (0.0..50.0).contains(p), remedy))
    }

    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("percentile", &mut self.percentile);
    }
}

/// Returns the median and the range of each column over `rows`, which is not empty.
pub(super) fn median_and_range(
    tile: ArrayView2<f64>,
    rows: &[usize],
    percentile: f64,
) -> (Array1<f64>, Array1<f64>) {
    let mut medians = Array1::zeros(tile.ncols());
    let mut ranges = medians.clone();
    let measure = |first: usize, sorted: &[Lanes]| {
        let [low, median, high] = [percentile, 50.0, 100.0 - percentile].map(|percentile| {
            let place = percentile / 100.0 * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
            std::array::from_fn::<_, LANES, _>(|i| below[i] + place.fract() * (above[i] - below[i]))
        });
        for lane in 0..LANES.min(tile.ncols() - first) {
            medians[first + lane] = median[lane];
            ranges[first + lane] = high[lane] - low[lane];
        }
    };
    sorted_strips(tile, rows, |_, x| x, measure);
    (medians, ranges)
}
