//! Everyone's z-scores, each from a fit on the controls of the other folds.

use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis, s};

use super::estimate::Estimator;
use super::norms::Scorer;
use crate::covariates::Covariates;
use crate::source::Source;
use crate::step::{Batch, StepError};
use crate::subjects::Subjects;
use crate::tile::TILE;

/// With fewer degrees of freedom than this, the controls give no usable spread.
const LEAST_FREEDOM: f64 = 8.0;

/// Subjects × these `columns` of the source. `is_control` and `folds` have an entry for each subject.
///
/// A score is NaN where the cell is missing, where the other folds have no control of the subject's
/// site or too few in all, and where the feature does not vary among them. A control who lacks a
/// feature takes no part in its fit.
pub fn deviations(
    covariates: &Covariates,
    source: &dyn Source,
    columns: Range<usize>,
    subjects: &Subjects,
    is_control: &[bool],
    folds: &[usize],
) -> Result<Array2<f32>, StepError> {
    let everyone = (0..folds.len()).collect_vec();
    let fits_without = |lacking: &[usize]| -> Result<Vec<FoldFit>, StepError> {
        let takes_part = |row: &usize| is_control[*row] && lacking.binary_search(row).is_err();
        let of_fold = |&fold: &usize| {
            let (held, rest): (Vec<_>, Vec<_>) =
                everyone.iter().partition(|&&row| folds[row] == fold);
            FoldFit::new(covariates, subjects, held, rest.into_iter().filter(takes_part).collect())
        };
        folds.iter().unique().map(of_fold).flatten_ok().collect()
    };
    let complete = fits_without(&[])?;
    let mut scores = Array2::from_elem((folds.len(), columns.len()), f32::NAN);
    for first in (0..columns.len()).step_by(TILE) {
        let mut tile = Array2::zeros((folds.len(), TILE.min(columns.len() - first)));
        let start = columns.start + first;
        source.read(&everyone, start..start + tile.ncols(), tile.view_mut());
        let mut gaps = vec![Vec::new(); tile.ncols()];
        for (row, values) in tile.rows().into_iter().enumerate().filter(|&(row, _)| is_control[row])
        {
            values
                .iter()
                .positions(|value| value.is_nan())
                .for_each(|column| gaps[column].push(row));
        }
        let by_gaps = gaps.into_iter().zip(0..).into_group_map();
        for (lacking, alike) in by_gaps {
            let own = if lacking.is_empty() { None } else { Some(fits_without(&lacking)?) };
            let values = tile.select(Axis(1), &alike);
            let values = values.as_standard_layout();
            for fit in own.as_ref().unwrap_or(&complete) {
                for (&row, found) in fit.held.iter().zip(fit.scores(values.view()).rows()) {
                    let mut out = scores.slice_mut(s![row, first..]);
                    alike.iter().zip(found).for_each(|(&column, &z)| out[column] = z as f32);
                }
            }
        }
    }
    Ok(scores)
}

struct FoldFit {
    estimator: Estimator,
    /// The fold's subjects whose site has controls in the fit.
    held: Vec<usize>,
    scorer: Scorer,
}

impl FoldFit {
    fn new(
        covariates: &Covariates,
        subjects: &Subjects,
        held: Vec<usize>,
        controls: Vec<usize>,
    ) -> Result<Option<Self>, StepError> {
        if controls.is_empty() {
            return Ok(None);
        }
        let everyone = (0..subjects.sites.codes.len()).collect_vec();
        let estimator = Estimator::new(covariates, subjects, &everyone, controls)?;
        let sites = estimator.norms.find_sites(&Batch::new(subjects, held.clone(), &[]));
        let held =
            held.into_iter().zip(sites).filter_map(|(row, site)| site.and(Some(row))).collect_vec();
        let scorer = estimator.norms.scorer(&Batch::new(subjects, held.clone(), &[]))?;
        Ok((estimator.freedom() >= LEAST_FREEDOM).then_some(Self { estimator, held, scorer }))
    }

    /// The z-scores of the held subjects, from everyone's `values`.
    fn scores(&self, values: ArrayView2<f64>) -> Array2<f64> {
        let parameters = self.estimator.estimate(values);
        let mut scores = values.select(Axis(0), &self.held);
        self.scorer.score(parameters.view(), scores.view_mut());
        let spreads = parameters.row(self.estimator.norms.slopes() + 1);
        spreads
            .iter()
            .positions(|&spread| spread == 0.0)
            .for_each(|at| scores.column_mut(at).fill(f64::NAN));
        scores
    }
}
