//! This step keeps the features that correlate with a number, by the two-sided test of Pearson's r.
//!
//! By site, the features and the responses first lose their sites' means, so that no feature is kept
//! for telling an older site from a younger one.

use ndarray::{Array1, ArrayView2, Zip};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::rank_sum::{KeptFeatures, level, limits, problems};
use super::standardize::mean_and_deviation;
use super::{FittedStep, On, Problems, RESIDUE, StepError, Training, Transformer};
use crate::hyper::{Axis, Hyper};
use crate::target::{Label, NUMBER, Targets};
use crate::wording::Wording;

settings! {
    /// Keeps the features that correlate with the target in training, and at least one.
    Correlation {
        /// Keeps the features whose p-value is below this. Default: 0.05, unless `keep` is given.
        #[serde(default)]
        pub p: Option<Hyper<f64>>,
        /// Keeps at most this many features, those with the smallest p-values.
        #[serde(default)]
        pub keep: Option<Hyper<usize>>,
    }
}

impl Transformer for Correlation {
    fn targets(&self) -> Targets {
        NUMBER
    }

    fn wording(&self) -> Wording {
        Wording::new("selected by their correlation with the target")
            .then_if(self.by.is_some(), " within sites")
            .with(limits(&self.p, &self.keep))
    }

    fn numbers_per_feature(&self, _: usize) -> usize {
        3
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        let everyone = training.fitting(On::All);
        let count = everyone.len();
        let strata =
            if self.by.is_some() { training.site_groups(&everyone) } else { vec![everyone] };
        let mut scores = Vec::with_capacity(training.width());
        training.sweep(&mut |_, tile| {
            scores.extend(correlations(tile.view(), &strata, training.labels()))
        });

        let df = count as f64 - strata.len() as f64 - 1.0;
        let critical = level(&self.p, &self.keep).map_or(f64::NEG_INFINITY, |p| {
            let t = StudentsT::new(0.0, 1.0, df).map(|student| -student.inverse_cdf(p / 2.0));
            t.map_or(1.0, |t| t / (df + t * t).sqrt())
        });
        let passing = scores.iter().filter(|&&r| r > critical).count();
        Ok(Some(KeptFeatures::highest(&scores, passing, &self.keep)))
    }

    fn seconds(&self) -> f64 {
        1e-9
    }

    fn models_sites(&self) -> bool {
        false
    }

    fn reads_labels(&self) -> bool {
        true
    }

    fn problems(&self) -> Problems {
        problems(&self.p, &self.keep)
    }

    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        self.p.iter_mut().for_each(|p| visit("p", p));
        self.keep.iter_mut().for_each(|keep| visit("keep", keep));
    }
}

/// Returns the magnitude of each column's correlation, which is minus infinity for one with no
/// variance.
fn correlations(tile: ArrayView2<f64>, strata: &[Vec<usize>], labels: &[Label]) -> Array1<f64> {
    let [mut products, mut squares, mut sizes] =
        [(); 3].map(|()| Array1::<f64>::zeros(tile.ncols()));
    let mut spread = 0.0;
    for rows in strata {
        let (count, (means, deviations)) = (rows.len() as f64, mean_and_deviation(tile, rows));
        let centre = rows.iter().map(|&row| labels[row].response).sum::<f64>() / count;
        for &row in rows {
            let response = labels[row].response - centre;
            spread += response * response;
            Zip::from(&mut products)
                .and(tile.row(row))
                .and(&means)
                .for_each(|sum, x, mean| *sum += response * (x - mean));
        }
        squares.scaled_add(count, &deviations.pow2());
        sizes.scaled_add(count, &means.pow2());
    }
    Zip::from(&products).and(&squares).and(&sizes).map_collect(|product, &square, size| {
        let varies = square > RESIDUE * RESIDUE * size && spread > 0.0;
        if varies { product.abs() / (square * spread).sqrt() } else { f64::NEG_INFINITY }
    })
}
