//! Scaling gives `(x − centre) / spread` for each feature, over all sites or within each.

use std::ops::{MulAssign, Range};

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Zip};

use super::{
    Batch, FittedStep, On, Parameters, RESIDUE, StepRule, Training, Transform, robust_scale,
    standardize,
};
use crate::tile::update;

/// A site with fewer subjects has no spread of its own, and takes the sites' mean.
const FEWEST: usize = 3;

/// The parameters are a centre and an inverse spread for any site, then for each of `sites`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    pub statistic: Statistic,
    pub sites: Vec<String>,
    /// This says whether some centre is one subject's features.
    pub discloses: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Moments,
    /// This is the median, and the range from this percentile to the one opposite.
    Percentile(f64),
}

impl Statistic {
    /// Returns the centre and the spread of `rows`. A spread that is mere rounding error is zero.
    fn of(self, tile: ArrayView2<f64>, rows: &[usize]) -> (Array1<f64>, Array1<f64>) {
        let (centre, mut spread) = match self {
            Self::Moments => standardize::mean_and_deviation(tile, rows),
            Self::Percentile(low) => robust_scale::median_and_range(tile, rows, low),
        };
        spread.zip_mut_with(&centre, |spread, centre| {
            *spread = if *spread > RESIDUE * centre.abs() { *spread } else { 0.0 };
        });
        (centre, spread)
    }
}

pub(super) fn fit(training: &Training, statistic: Statistic, on: On, by_site: bool) -> FittedStep {
    let fitting = training.fitting(on);
    let (sites, groups): (Vec<String>, Vec<Vec<usize>>) = if by_site {
        training.by_site(&fitting).into_iter().map(|(site, rows)| (site.to_owned(), rows)).unzip()
    } else {
        (Vec::new(), vec![fitting])
    };
    let (own, discloses) = (sites.len(), groups.iter().any(|rows| rows.len() == 1));
    let parameters = Parameters::estimated(move |train| estimate(statistic, &groups, own, train));
    FittedStep { rule: StepRule::Scaling(Scaling { statistic, sites, discloses }), parameters }
}

/// The first `own` groups get parameters of their own.
fn estimate(
    statistic: Statistic,
    groups: &[Vec<usize>],
    own: usize,
    train: ArrayView2<f64>,
) -> Array2<f64> {
    let found: Vec<_> = groups.iter().map(|rows| statistic.of(train, rows)).collect();
    let mut parameters = Array2::zeros((2 + 2 * own, train.ncols()));
    let everyone: usize = groups.iter().map(Vec::len).sum();
    let measured: usize = groups.iter().map(Vec::len).filter(|&count| count > 1).sum();
    for (rows, (centre, spread)) in groups.iter().zip(&found) {
        parameters.row_mut(0).scaled_add(rows.len() as f64 / everyone as f64, centre);
        parameters.row_mut(1).scaled_add(rows.len() as f64 / measured.max(1) as f64, spread);
    }
    parameters.row_mut(1).mapv_inplace(|spread| if spread > 0.0 { spread.recip() } else { 1.0 });
    for (site, (centre, spread)) in found.iter().enumerate().take(own) {
        let factors = factors(spread, groups[site].len(), parameters.row(1));
        parameters.row_mut(2 + 2 * site).assign(centre);
        parameters.row_mut(3 + 2 * site).assign(&factors);
    }
    parameters
}

/// Returns the inverse spreads of a site of `count` subjects, or the `shared` ones where it has
/// none.
fn factors(spread: &Array1<f64>, count: usize, shared: ArrayView1<f64>) -> Array1<f64> {
    Zip::from(spread).and(shared).map_collect(|&spread, &shared| {
        if count >= FEWEST && spread * shared > RESIDUE { spread.recip() } else { shared }
    })
}

pub(super) struct Scaler {
    statistic: Statistic,
    /// For each subject, this holds the row of the centre.
    centres: Vec<usize>,
    /// For each unseen site that is scaled by its own spread, this holds who gives the spread and
    /// who gets it.
    unseen: Vec<(Vec<usize>, Vec<usize>)>,
}

impl Scaling {
    pub(super) fn shift(centre: Array1<f64>) -> (Self, Array2<f64>) {
        let mut parameters = Array2::ones((2, centre.len()));
        parameters.row_mut(0).assign(&centre);
        (Self { statistic: Statistic::Moments, sites: Vec::new(), discloses: false }, parameters)
    }

    pub(super) fn size(&self) -> usize {
        2 + 2 * self.sites.len()
    }

    /// Returns whether all sites are scaled alike.
    pub(super) fn is_shared(&self) -> bool {
        self.sites.is_empty()
    }

    pub(super) fn adapt(&self, batch: &Batch) -> Scaler {
        let own = batch.find_sites(self.sites.iter().map(String::as_str));
        let unseen = batch.unseen.iter().filter(|_| !self.is_shared());
        Scaler {
            statistic: self.statistic,
            centres: own.iter().map(|site| site.map_or(0, |site| 2 + 2 * site)).collect(),
            unseen: unseen.map(|site| (site.from.clone(), site.members.clone())).collect(),
        }
    }
}

impl Transform for Scaler {
    fn apply(
        &self,
        parameters: ArrayView2<f64>,
        _: Range<usize>,
        mut tile: ArrayViewMut2<f64>,
    ) -> usize {
        for (row, &at) in tile.rows_mut().into_iter().zip(&self.centres) {
            update(row, parameters.row(at), parameters.row(at + 1), |x, centre, factor| {
                if (x - centre).abs() > RESIDUE * centre.abs() {
                    (x - centre) * factor
                } else {
                    0.0
                }
            });
        }
        for (from, members) in &self.unseen {
            let (_, spread) = self.statistic.of(tile.view(), from);
            let factors = factors(&spread, from.len(), Array1::ones(spread.len()).view());
            members.iter().for_each(|&row| tile.row_mut(row).mul_assign(&factors));
        }
        tile.ncols()
    }
}
