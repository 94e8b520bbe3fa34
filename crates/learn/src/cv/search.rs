//! Choosing a candidate in the inner loop, then fitting it on the outer training set.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::s;
use serde::{Deserialize, Serialize};

use super::fold_fitter::{FoldFitter, Supply};
use super::inner::InnerValues;
use super::objective::{Judge, Objective};
use super::search_space::{Candidate, Grid, Preparation, Search, SearchSpace};
use super::{Chosen, Detail, Fold, TIE, Threshold, bayes, choices};
use crate::hyper::Extent;
use crate::random::Seed;
use crate::split::{Split, Splits};
use crate::step::StepError;
use crate::subjects::{Rows, Subjects, UnseenSite};

/// The nested evaluation of one recipe.
pub struct NestedCv<'a> {
    pub recipe: &'a SearchSpace,
    pub subjects: &'a Subjects,
    pub supply: &'a dyn Supply,
    pub objective: Objective,
    /// The same for every fit, so that a fit depends on its training set and not on its number.
    pub seed: Seed,
    /// As [`crate::split::Design::centres_sites`].
    pub centres_sites: bool,
    /// Whether the one labelling is the observed one, whose folds carry their details.
    pub observed: bool,
    /// Whether folds carry their out-of-fold values, for a fusion.
    pub fused: bool,
}

/// A part of the work on one labelling, to be merged by [`Fold::best`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub outer: Range<usize>,
    /// Of the grid. A Bayesian search is never parted.
    pub candidates: Range<usize>,
}

/// The best candidate so far for one outer split and labelling.
#[derive(Clone, Default)]
struct Leader {
    /// On the grid, or in `found` for a Bayesian search.
    candidate: usize,
    found: Option<Candidate>,
    threshold: f64,
    score: Option<f64>,
    tied: bool,
    unconverged: u32,
    /// Out-of-fold values, with the threshold taken off. Empty until a candidate is entered.
    values: Vec<f64>,
}

impl NestedCv<'_> {
    pub fn needs_inner_loop(&self) -> bool {
        self.fused || self.recipe.needs_inner_loop(self.centres_sites)
    }

    /// The folds of `share`, by labelling and then by outer split. All `labellings` have these `splits`.
    pub fn run(
        &self,
        splits: &Splits,
        labellings: &[Vec<bool>],
        share: &Shard,
    ) -> Result<Vec<Vec<Fold>>, StepError> {
        let outer = &splits.outer[share.outer.clone()];
        let grid = self.recipe.grid(0.5);
        let values = match self.recipe.search {
            Search::Grid => {
                self.inner_values(&grid, splits, outer, labellings, &share.candidates)?
            }
            Search::Bayes { .. } => BTreeMap::new(),
        };
        let mut folds = vec![Vec::with_capacity(outer.len()); labellings.len()];
        // Under leave-one-out, many outer splits are tuned on the same inner ones.
        let mut tuned: Vec<(&Split, Vec<Leader>)> = Vec::new();
        for split in outer {
            let known = tuned.iter().position(|(other, _)| other.inner == split.inner);
            let fresh = |(labelling, labels): (usize, &Vec<bool>)| match self.recipe.search {
                Search::Grid => Ok(self.best_on_grid(
                    &grid,
                    splits,
                    split,
                    (labelling, labels),
                    &values,
                    &share.candidates,
                )),
                Search::Bayes { evaluations } => {
                    self.best_by_bayes(splits, split, labels, evaluations)
                }
            };
            if known.is_none() {
                tuned.push((
                    split,
                    labellings.iter().enumerate().map(fresh).collect::<Result<_, _>>()?,
                ));
            }
            let leaders = &tuned[known.unwrap_or(tuned.len() - 1)].1;
            for (folds, fold) in
                folds.iter_mut().zip(self.refit(&grid, splits, split, labellings, leaders)?)
            {
                folds.push(fold);
            }
        }
        Ok(folds)
    }

    fn best_on_grid(
        &self,
        grid: &Grid,
        splits: &Splits,
        split: &Split,
        (labelling, labels): (usize, &[bool]),
        inner: &InnerValues,
        candidates: &Range<usize>,
    ) -> Leader {
        let judge = self.judge(splits, split, labels);
        let mut leader = Leader { candidate: candidates.start, ..Leader::default() };
        let fits: Vec<_> = split
            .inner
            .iter()
            .map(|validation| (&inner[&validation.fit], &validation.held))
            .collect();
        leader.unconverged = fits.iter().map(|((_, unconverged), _)| unconverged[labelling]).sum();
        let mut values = Vec::with_capacity(judge.labels.len());
        for (place, candidate) in candidates.clone().enumerate() {
            values.clear();
            for ((all, _), held) in &fits {
                let start = (labelling * candidates.len() + place) * all.dim().2;
                values.extend_from_slice(
                    &all.as_slice().expect("in row order")[start + held.start..start + held.end],
                );
            }
            let preparation = &grid.preparations[candidate / grid.learners.len()];
            self.centre_inner(preparation, splits, split, &judge, &mut values);
            if self.enter(&mut leader, &judge, &values).1 {
                leader.candidate = candidate;
            }
        }
        leader
    }

    fn best_by_bayes(
        &self,
        splits: &Splits,
        split: &Split,
        labels: &[bool],
        evaluations: usize,
    ) -> Result<Leader, StepError> {
        let judge = self.judge(splits, split, labels);
        let labelling = [labels.to_vec()];
        let mut benches: Vec<_> = split
            .inner
            .iter()
            .map(|inner| FoldFitter::new(self, inner.fit, &splits.fits[inner.fit], &labelling))
            .collect();
        let (axes, learners) = (self.recipe.open_axes(), self.recipe.learners.len());
        let mut leader = Leader::default();
        let mut failure = None;
        // A choice among learners is the last dimension.
        bayes::maximise(
            axes.len() + usize::from(learners > 1),
            evaluations,
            self.seed,
            &mut |position| {
                let learner = position
                    .get(axes.len())
                    .map_or(0, |at| ((at * learners as f64) as usize).min(learners - 1));
                let mut candidate = self.recipe.with_learner(learner);
                candidate.visit(&mut |address, axis| {
                    if axis.extent() != Extent::Fixed {
                        let dimension =
                            axes.iter().position(|open| *open == (address, axis.extent()));
                        axis.place(dimension.map_or(0.5, |dimension| position[dimension]));
                    }
                });
                let mut values = Vec::with_capacity(judge.labels.len());
                for (bench, inner) in benches.iter_mut().zip(&split.inner) {
                    match bench.decide(
                        &candidate.preparation,
                        std::slice::from_ref(&candidate.learner),
                        &[0],
                    ) {
                        Ok(found) => {
                            values.extend(found.values.slice(s![0, 0, inner.held.clone()]));
                            leader.unconverged += found.unconverged[0];
                        }
                        Err(cause) => failure = Some(cause),
                    }
                }
                if failure.is_none() {
                    self.centre_inner(&candidate.preparation, splits, split, &judge, &mut values);
                }
                let (score, leads) = self.enter(&mut leader, &judge, &values);
                if leads || leader.found.is_none() {
                    leader.found = Some(candidate);
                }
                score
            },
        );
        failure.map_or(Ok(leader), Err)
    }

    /// Where the inner loop leaves out a site with a declared share of cases, it is centred as it
    /// would be in a test.
    fn centre_inner(
        &self,
        preparation: &Preparation,
        splits: &Splits,
        split: &Split,
        judge: &Judge,
        mut values: &mut [f64],
    ) {
        let mut arrivals = split.inner.iter().flat_map(|inner| &splits.fits[inner.fit].arrivals);
        if !(self.centres_sites
            && preparation.models_sites()
            && arrivals.any(UnseenSite::is_centred))
        {
            return;
        }
        let Some(classes) = judge.classes(values) else { return };
        for inner in &split.inner {
            let Rows { held, arrivals, .. } = &splits.fits[inner.fit];
            let own = values.split_off_mut(..inner.held.len()).expect("a value for each subject");
            classes.centre(own, &held[inner.held.clone()], &self.subjects.sites.codes, arrivals);
        }
    }

    /// Scores a candidate's out-of-fold values at its own threshold, and tells if it now leads.
    fn enter(&self, leader: &mut Leader, judge: &Judge, values: &[f64]) -> (f64, bool) {
        let threshold =
            if self.recipe.threshold == Threshold::Midpoint { judge.midpoint(values) } else { 0.0 };
        let score = judge.score(values, threshold);
        let gain = score.unwrap_or(0.0) - leader.score.unwrap_or(0.0);
        let leads = gain > TIE || (leader.values.is_empty() && !values.is_empty());
        leader.tied = !leads && (leader.tied || gain.abs() <= TIE);
        if leads {
            (leader.threshold, leader.score) = (threshold, score);
            leader.values.clear();
            leader.values.extend(values.iter().map(|value| value - threshold));
        }
        (score.unwrap_or(0.5), leads)
    }

    /// One fold per labelling, each fitted with its leader.
    fn refit(
        &self,
        grid: &Grid,
        splits: &Splits,
        split: &Split,
        labellings: &[Vec<bool>],
        leaders: &[Leader],
    ) -> Result<Vec<Fold>, StepError> {
        let rows = &splits.fits[split.fit];
        let mut bench = FoldFitter::new(self, split.fit, rows, labellings);
        let unscored = |leader: &Leader| Fold {
            held: vec![f64::NAN; split.judged],
            validation: if self.fused {
                leader.values.iter().map(|&value| value as f32).collect()
            } else {
                Vec::new()
            },
            score: leader.score,
            tied: leader.tied,
            unconverged: leader.unconverged,
            detail: None,
        };
        let mut folds: Vec<Fold> = leaders.iter().map(unscored).collect();
        let mut alike: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (labelling, leader) in
            leaders.iter().enumerate().filter(|&(labelling, _)| bench.has_both_classes(labelling))
        {
            alike
                .entry(if leader.found.is_some() { labelling } else { leader.candidate })
                .or_default()
                .push(labelling);
        }
        for which in alike.into_values() {
            let first = &leaders[which[0]];
            let candidate = first.found.clone().unwrap_or_else(|| grid.candidate(first.candidate));
            let found = bench.decide(
                &candidate.preparation,
                std::slice::from_ref(&candidate.learner),
                &which,
            )?;
            let centres = candidate.preparation.models_sites()
                && rows.arrivals.iter().any(UnseenSite::is_centred);
            for (place, &labelling) in which.iter().enumerate() {
                let (fold, leader) = (&mut folds[labelling], &leaders[labelling]);
                let judge = || self.judge(splits, split, &labellings[labelling]);
                let values = found.values.slice(s![place, 0, ..]);
                fold.held = values.iter().map(|value| value - leader.threshold).collect();
                if centres && let Some(classes) = judge().classes(&leader.values) {
                    let site_of = &self.subjects.sites.codes;
                    classes.centre(&mut fold.held, &rows.held, site_of, &rows.arrivals);
                }
                fold.held.truncate(split.judged);
                fold.unconverged += found.unconverged[place];
                if fold.held.iter().any(|value| !value.is_finite()) {
                    return Err(StepError(format!(
                        "`{}` gave a value that is not finite; check the features for extreme values",
                        candidate.learner.kind()
                    )));
                }
                if self.observed {
                    let (settings, mix) = bench.inspect(&candidate, labelling)?;
                    let judge = judge();
                    fold.detail = Some(Box::new(Detail {
                        threshold: leader.threshold,
                        choices: choices::describe(self.recipe, &candidate, &settings, &mix),
                        calibration: (self.recipe.tunes() && leader.score.is_some())
                            .then(|| judge.sigmoid(&leader.values)),
                        classes: judge.classes(&leader.values),
                        chosen: Chosen::Candidate { candidate: candidate.clone(), mix },
                    }));
                }
            }
        }
        Ok(folds)
    }

    fn judge(&self, splits: &Splits, split: &Split, labels: &[bool]) -> Judge {
        Judge::new(self.objective, splits.validated(split), labels, &self.subjects.sites.codes)
    }
}
