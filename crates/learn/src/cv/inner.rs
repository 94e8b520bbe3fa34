//! This module computes the out-of-fold values of every candidate on a grid.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array3, s};

use super::fold_fitter::FoldFitter;
use super::search_space::{Grid, Mix, Preparation};
use super::{Labellings, NestedCv};
use crate::learner::{DecisionBlock, Learner, Solving, Subset};
use crate::split::{Split, Splits, Validation};
use crate::step::StepError;
use crate::subjects::Rows;

/// This makes the inner fits of one outer split after another. It keeps the values of a shared fit
/// only until the last split that needs them has been searched, so that a block of labellings can
/// be large.
pub(super) struct InnerValues<'a> {
    cv: &'a NestedCv<'a>,
    splits: &'a Splits,
    labellings: &'a Labellings,
    runs: Vec<Neighbours<'a>>,
    candidates: usize,
    /// This says whether an inner fit is solved within the kernel of its outer split.
    in_place: bool,
    /// For each fit that is yet to be made, these are the inner splits that it serves.
    awaited: BTreeMap<usize, Vec<&'a Validation>>,
    /// So many searches are yet to read each inner split.
    readers: HashMap<&'a Validation, usize>,
    /// The points of each block are the candidates.
    kept: HashMap<&'a Validation, DecisionBlock>,
}

/// These are neighbouring candidates with one preparation and one kind of learner.
struct Neighbours<'a> {
    /// This is the place of the first among the candidates that are searched.
    first: usize,
    preparation: &'a Preparation,
    points: &'a [Learner],
}

impl<'a> InnerValues<'a> {
    /// `searched` are the outer splits that will be asked for, each once.
    pub fn new(
        cv: &'a NestedCv<'a>,
        (grid, candidates): (&'a Grid, &Range<usize>),
        splits: &'a Splits,
        searched: impl Iterator<Item = &'a Split>,
        labellings: &'a Labellings,
    ) -> Self {
        let runs = runs(grid, candidates);
        // A block of labellings repays a copy of each fit's kernel. A fit that several splits share must
        // not depend on any one's subjects, even by rounding.
        let in_place = labellings.all.len() == 1
            && (labellings.is_observed || cv.strategy.permuted == Solving::Alone)
            && runs.iter().all(|run| cv.learns_nothing_ahead(run))
            && !splits.shares_fits();
        let readers = searched.flat_map(|split| &split.inner).counts();
        let mut awaited = BTreeMap::<_, Vec<_>>::new();
        readers.keys().for_each(|&inner| awaited.entry(inner.fit).or_default().push(inner));
        let (candidates, kept) = (candidates.len(), HashMap::new());
        Self { cv, splits, labellings, runs, candidates, in_place, awaited, readers, kept }
    }

    /// Gives `search` the values of each of the inner splits of `split`.
    pub fn read<T>(
        &mut self,
        split: &Split,
        search: impl FnOnce(&[&DecisionBlock]) -> T,
    ) -> Result<T, StepError> {
        self.fit(split)?;
        let found = search(&split.inner.iter().map(|inner| &self.kept[inner]).collect_vec());
        for inner in &split.inner {
            let readers = self.readers.get_mut(inner).expect("the split was announced");
            *readers -= 1;
            if *readers == 0 {
                self.kept.remove(inner);
            }
        }
        Ok(found)
    }

    /// Makes those inner fits of `split` that no earlier split has made.
    fn fit(&mut self, split: &Split) -> Result<(), StepError> {
        let Self { cv, splits, labellings, candidates, .. } = *self;
        let awaited = |inner: &Validation| self.awaited.remove_entry(&inner.fit);
        let fits = split.inner.iter().filter_map(awaited).collect_vec();
        let every: Vec<usize> = (0..labellings.all.len()).collect();
        let outputs = cv.objective.target.outputs();
        let mut record = |place: usize, first: usize, found: DecisionBlock| {
            for &inner in &fits[place].1 {
                let held = inner.held.start * outputs..inner.held.end * outputs;
                let kept = self.kept.entry(inner).or_insert_with(|| DecisionBlock {
                    values: Array3::zeros((every.len(), candidates, held.len())),
                    unconverged: vec![0; every.len()],
                });
                let points = first..first + found.values.dim().1;
                let mut own = kept.values.slice_mut(s![.., points, ..]);
                own.assign(&found.values.slice(s![.., .., held]));
                let counts = kept.unconverged.iter_mut().zip(&found.unconverged);
                counts.for_each(|(sum, more)| *sum += more);
            }
        };
        let train = &splits.fits[split.fit].train;
        let inner = fits.iter().map(|(fit, _)| &splits.fits[*fit]);
        if let Some(places) = self.in_place.then(|| places_among(train, inner)).flatten() {
            let subsets = places.iter().map(|[train, held]| Subset { train, held }).collect_vec();
            let rows = Rows { train: train.clone(), ..Rows::default() };
            let mut fitter = FoldFitter::new(cv, split.fit, &rows, labellings);
            for &Neighbours { first, preparation, points } in &self.runs {
                let record = &mut |place, point, found| record(place, first + point, found);
                fitter.decide_subsets(preparation, points, 0, &subsets, record)?;
            }
            return Ok(());
        }
        for (place, &(fit, _)) in fits.iter().enumerate() {
            let mut fitter = FoldFitter::new(cv, fit, &splits.fits[fit], labellings);
            for &Neighbours { first, preparation, points } in &self.runs {
                record(place, first, fitter.decide(preparation, points, &every)?);
            }
        }
        Ok(())
    }
}

impl NestedCv<'_> {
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
