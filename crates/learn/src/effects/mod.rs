//! Where features differ between two classes, or vary with a number.
//!
//! Each feature is regressed on site, the covariates and the predictor. A [`Design`] names those,
//! and becomes a [`LinearModel`]. [`LinearModel::estimate`] gives each feature's effect in the whole
//! cohort and at each site, and [`LinearModel::null_maxima`] gives the permutations from which
//! [`NullDistribution`] takes family-wise p-values.

mod correction;
mod estimate;
mod exchange;
mod freedman_lane;
mod neighbours;
mod network;
mod pooling;
mod regression;
#[cfg(test)]
mod tests;
mod tfce;

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array2, ArrayViewMut2, Axis};
use serde::{Deserialize, Serialize};

use crate::random::Seed;
use crate::source::Source;
use crate::step::StepError;
use crate::step::basis::CovariateBasis;
use crate::subjects::Subjects;
pub use correction::{NullDistribution, false_discovery_rates, holm};
pub use estimate::{Effect, FeatureEffects, normal_interval};
use exchange::Exchange;
pub use freedman_lane::{ClusterStatistic, Maxima};
pub use neighbours::Neighbours;
pub use network::Network;
pub use pooling::Pooled;
use regression::Regression;
pub use tfce::Tfce;

/// The subjects of an analysis, and the terms of its regression. Site is always a term.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub subjects: Subjects,
    /// These name columns of `subjects`.
    pub covariates: Vec<String>,
    pub predictor: Predictor,
    /// Subjects with one code, such as a family or one person's scans, are not independent.
    pub groups: Vec<usize>,
    pub seed: Seed,
}

/// The term whose effect is asked for. It has a value for each subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Predictor {
    /// A case is `true`.
    TwoClasses(Vec<bool>),
    Number(Vec<f64>),
}

/// A design that is ready to be fitted. It lists the subjects site by site, and a *row* is a place
/// in that list.
pub struct LinearModel {
    /// The subject of each row.
    subjects: Vec<usize>,
    /// The site of each row.
    sites: Vec<usize>,
    site_count: usize,
    /// The group of each row.
    groups: Vec<usize>,
    /// Terms × rows. The predictor is the last term, and is 0 or 1 for two classes.
    terms: Array2<f64>,
    has_classes: bool,
    exchange: Exchange,
}

impl LinearModel {
    /// The design must have a subject.
    pub fn new(design: &Design) -> Result<Self, StepError> {
        let codes = &design.subjects.sites.codes;
        let subjects = (0..codes.len()).sorted_by_key(|&subject| codes[subject]).collect_vec();
        let basis =
            CovariateBasis::fit(&design.covariates.clone().into(), &design.subjects, &subjects)?;
        let mut terms = basis.terms(&design.subjects, &subjects)?;
        let predictor: ndarray::Array1<f64> = match &design.predictor {
            Predictor::TwoClasses(cases) => subjects.iter().map(|&s| f64::from(cases[s])).collect(),
            Predictor::Number(values) => {
                let (low, high) = values.iter().minmax().into_option().unwrap_or((&0.0, &0.0));
                let span = (high - low).max(f64::MIN_POSITIVE);
                subjects.iter().map(|&subject| (values[subject] - low) / span).collect()
            }
        };
        terms.push_row(predictor.view()).expect("every term has a value for each subject");
        let sites = subjects.iter().map(|&subject| codes[subject]).collect_vec();
        let groups = subjects.iter().map(|&subject| design.groups[subject]).collect_vec();
        Ok(Self {
            exchange: Exchange::new(&sites, &groups, design.seed),
            site_count: design.subjects.sites.names.len(),
            has_classes: matches!(design.predictor, Predictor::TwoClasses(_)),
            subjects,
            sites,
            groups,
            terms,
        })
    }

    /// How many independent terms there are besides site, or `None` if site and the covariates leave
    /// nothing of the predictor, or too few degrees of freedom.
    pub fn rank(&self) -> Option<usize> {
        Some(self.regression_of_all().fit(|_| true)?.axes.nrows())
    }

    /// The share of the predictor's variance within sites that permutations can move. It is below 1
    /// where groups can trade places only with groups that have the same predictor.
    pub fn movable_share(&self) -> f64 {
        let regression = self.regression_of_all();
        let predictor = regression.terms.row(self.terms.nrows() - 1).to_vec();
        self.exchange.movable_share(&predictor)
    }

    fn regression_of_all(&self) -> Regression {
        Regression::new(self, (0..self.subjects.len()).collect())
    }

    /// Visits the `columns` of the features in sets that the same subjects have. Each visit gets the
    /// regression on those subjects, the set's columns, and its values as rows × columns. A feature
    /// that over half of the subjects lack is left out.
    fn each_tile(
        &self,
        features: &dyn Source,
        columns: Range<usize>,
        mut visit: impl FnMut(&Regression, &[usize], ArrayViewMut2<f64>),
    ) {
        /// A tile of this many cells stays in the processor's cache.
        const TILE_CELLS: usize = 64 << 10;
        let (all, count) = (self.regression_of_all(), self.subjects.len());
        let width = (TILE_CELLS / count).clamp(128, 1024).next_multiple_of(64);
        let mut cells = vec![0.0; count * width];
        for first in columns.clone().step_by(width) {
            let own = first..columns.end.min(first + width);
            let mut tile = ArrayViewMut2::from_shape((count, own.len()), &mut cells[..])
                .expect("the buffer holds the widest tile");
            features.read(&self.subjects, own.clone(), tile.view_mut());
            let sums = features.has_gaps().then(|| tile.sum_axis(Axis(0)));
            let Some(sums) = sums.filter(|sums| sums.iter().any(|sum| sum.is_nan())) else {
                visit(&all, &own.collect_vec(), tile);
                continue;
            };
            let mut by_absent = BTreeMap::<Vec<usize>, Vec<usize>>::new();
            for (place, (column, sum)) in tile.columns().into_iter().zip(sums).enumerate() {
                let absent =
                    sum.is_nan().then(|| column.iter().positions(|x| x.is_nan()).collect());
                by_absent.entry(absent.unwrap_or_default()).or_default().push(place);
            }
            for (absent, places) in by_absent.into_iter().filter(|set| 2 * set.0.len() <= count) {
                let rows =
                    (0..count).filter(|row| absent.binary_search(row).is_err()).collect_vec();
                let cell = |(row, column): (usize, usize)| tile[[rows[row], places[column]]];
                let mut values = Array2::from_shape_fn((rows.len(), places.len()), cell);
                let some = (!absent.is_empty()).then(|| Regression::new(self, rows));
                let columns = places.iter().map(|place| first + place).collect_vec();
                visit(some.as_ref().unwrap_or(&all), &columns, values.view_mut());
            }
        }
    }
}
