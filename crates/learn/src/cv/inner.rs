//! This module computes the out-of-fold values of every candidate on a grid.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array3, s};

use super::fold_fitter::FoldFitter;
use super::search_space::{Grid, Mix, Preparation};
use super::{Labellings, NestedCv};
use crate::learner::{DecisionBlock, Learner, Solving, Subset};
use crate::split::{Split, Splits};
use crate::step::StepError;
use crate::subjects::Rows;

/// For each inner fit, this holds labellings × candidates × held-out values, and the count of
/// unconverged fits under each labelling.
pub(super) type InnerValues = BTreeMap<usize, (Array3<f64>, Vec<u32>)>;

/// These are neighbouring candidates with one preparation and one kind of learner.
struct Neighbours<'a> {
    /// This is the place of the first among the candidates that are searched.
    first: usize,
    preparation: &'a Preparation,
    points: &'a [Learner],
}

impl NestedCv<'_> {
    pub(super) fn inner_values(
        &self,
        grid: &Grid,
        splits: &Splits,
        outer: &[Split],
        labellings: Labellings,
        candidates: &Range<usize>,
    ) -> Result<InnerValues, StepError> {
        let runs = runs(grid, candidates);
        let every: Vec<usize> = (0..labellings.all().len()).collect();
        // A block of labellings repays a copy of each fit's kernel. A fit that several splits share must
        // not depend on any one's subjects, even by rounding.
        let in_place = labellings.all().len() == 1
            && (labellings.is_observed() || self.strategy.permuted == Solving::Alone)
            && runs.iter().all(|run| self.learns_nothing_ahead(run))
            && !splits.shares_fits();
        let mut all = InnerValues::new();
        for split in outer {
            let fits = split.inner.iter().map(|inner| inner.fit);
            let fits: Vec<usize> = fits.filter(|fit| !all.contains_key(fit)).unique().collect();
            let mut record = |fit: usize, first: usize, found: DecisionBlock| {
                let held = splits.fits[fit].held.len() * self.objective.target.outputs();
                let shape = (every.len(), candidates.len(), held);
                if found.values.dim() == shape {
                    all.insert(fit, (found.values, found.unconverged));
                    return;
                }
                let (values, unconverged) =
                    all.entry(fit).or_insert_with(|| (Array3::zeros(shape), vec![0; shape.0]));
                let points = first..first + found.values.dim().1;
                values.slice_mut(s![.., points, ..]).assign(&found.values);
                unconverged.iter_mut().zip(found.unconverged).for_each(|(sum, more)| *sum += more);
            };
            let train = &splits.fits[split.fit].train;
            let inner = fits.iter().map(|&fit| &splits.fits[fit]);
            if let Some(places) = in_place.then(|| places_among(train, inner)).flatten() {
                let subsets: Vec<_> =
                    places.iter().map(|[train, held]| Subset { train, held }).collect();
                let rows = Rows { train: train.clone(), ..Rows::default() };
                let mut fitter = FoldFitter::new(self, split.fit, &rows, labellings);
                for &Neighbours { first, preparation, points } in &runs {
                    let record = &mut |at, point, found| record(fits[at], first + point, found);
                    fitter.decide_subsets(preparation, points, 0, &subsets, record)?;
                }
                continue;
            }
            for &fit in &fits {
                let mut fitter = FoldFitter::new(self, fit, &splits.fits[fit], labellings);
                for &Neighbours { first, preparation, points } in &runs {
                    record(fit, first, fitter.decide(preparation, points, &every)?);
                }
            }
        }
        Ok(all)
    }

    /// Returns whether an inner fit's input is a part of the outer fit's, as nothing is fitted
    /// before the learner.
    fn learns_nothing_ahead(&self, run: &Neighbours) -> bool {
        let Preparation { branches, mix } = run.preparation;
        *mix == Mix::Concatenate
            && !run.points[0].needs_features()
            && !branches.iter().flatten().any(|step| step.is_used())
            && (0..branches.len()).all(|branch| self.supply.has_whole_kernel(branch))
    }
}

fn runs<'a>(grid: &'a Grid, candidates: &Range<usize>) -> Vec<Neighbours<'a>> {
    let (mut runs, mut first) = (Vec::new(), 0);
    while first < candidates.len() {
        let next = candidates.start + first;
        let points = &grid.learners[next % grid.learners.len()..];
        let alike = points.iter().take_while(|point| point.kind() == points[0].kind()).count();
        let points = &points[..alike.min(candidates.len() - first)];
        runs.push(Neighbours {
            first,
            preparation: &grid.preparations[next / grid.learners.len()],
            points,
        });
        first += points.len();
    }
    runs
}

/// Returns, for each fit, where its training and held-out subjects stand in `train`. That is `None`
/// if one of them is not there, or if a fit has nobody to train on.
fn places_among<'a>(
    train: &[usize],
    fits: impl Iterator<Item = &'a Rows>,
) -> Option<Vec<[Vec<usize>; 2]>> {
    let mut place_of = vec![None; train.iter().max()? + 1];
    train.iter().enumerate().for_each(|(place, &subject)| place_of[subject] = Some(place));
    let places = |subjects: &[usize]| {
        let mut places = Vec::with_capacity(subjects.len());
        for &subject in subjects {
            places.push((*place_of.get(subject)?)?);
        }
        Some(places)
    };
    fits.map(|rows| (!rows.train.is_empty()).then_some([places(&rows.train)?, places(&rows.held)?]))
        .collect()
}
