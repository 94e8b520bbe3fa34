//! This module chooses a candidate in the inner loop, and then fits it on the outer training set.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::s;
use serde::{Deserialize, Serialize};

use super::fold_fitter::FoldFitter;
use super::inner::InnerValues;
use super::search_space::{Candidate, Grid, Preparation, SearchMethod, SearchSpace};
use super::{Chosen, FeatureSupply, FoldResult, Labellings, Strategy, Tuning, bayes, choices};
use crate::hyper::Extent;
use crate::learner::DecisionBlock;
use crate::objective::number::level_by_controls;
use crate::objective::{Calibration, CalibrationParts, Objective, Scorer, TIE, Threshold, gain};
use crate::random::Seed;
use crate::split::{Split, Splits, Validation};
use crate::step::StepError;
use crate::subjects::{Rows, Subjects, UnseenSite};
use crate::target::{Decisions, Label, Target};

/// This is the nested cross-validation of one search space.
pub struct NestedCv<'a> {
    pub space: &'a SearchSpace,
    pub subjects: &'a Subjects,
    pub supply: &'a dyn FeatureSupply,
    pub objective: Objective,
    /// Every fit gets this seed, so that it depends on its training set and not on its number.
    pub seed: Seed,
    /// This is the design's [`centres_sites`](crate::split::Design::centres_sites).
    pub centres_sites: bool,
    /// If this is true, the results carry their out-of-fold values, for a fusion to read.
    pub fused: bool,
    pub strategy: Strategy,
}

/// This is a part of the work on one labelling. [`FoldResult::best`] merges the parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub outer: Range<usize>,
    /// These are places on the grid. A Bayesian search is never parted.
    pub candidates: Range<usize>,
}

/// This is the best candidate so far for one outer split and labelling.
#[derive(Default)]
struct Leader {
    /// A grid search names the candidate by its place, and a Bayesian search holds it in `found`.
    candidate: usize,
    found: Option<Candidate>,
    threshold: Threshold,
    merit: Option<f64>,
    tied: bool,
    unconverged: u32,
    /// These are its out-of-fold values, which are empty until a candidate is entered.
    values: Decisions,
}

impl NestedCv<'_> {
    pub fn needs_inner_loop(&self) -> bool {
        self.fused || self.space.needs_inner_loop(self.centres_sites)
    }

    /// Returns the results of `shard`, by labelling and then by outer split. All `labellings` have
    /// these `splits`.
    pub fn run(
        &self,
        splits: &Splits,
        labellings: &Labellings,
        shard: &Shard,
    ) -> Result<Vec<Vec<FoldResult>>, StepError> {
        let outer = &splits.outer[shard.outer.clone()];
        let grid = self.space.grid(0.5);
        // Under leave-one-out, neighbouring outer splits are tuned on the same inner ones.
        let tuned_alike = || outer.chunk_by(|a, b| a.inner == b.inner);
        let (searched, candidates) = (tuned_alike().map(|alike| &alike[0]), &shard.candidates);
        let mut inner = InnerValues::new(self, (&grid, candidates), splits, searched, labellings);
        let mut folds = vec![Vec::with_capacity(outer.len()); labellings.all.len()];
        for alike in tuned_alike() {
            let split = &alike[0];
            let leaders = match self.space.search {
                SearchMethod::Grid => inner.read(split, |values| {
                    self.tune(splits, split, labellings, &|search, labelling| {
                        Ok(search.on_grid(&grid, candidates, values, labelling))
                    })
                })?,
                SearchMethod::Bayes { evaluations } => {
                    self.tune(splits, split, labellings, &|search, labelling| {
                        search.by_bayes(&labellings.only(labelling), evaluations)
                    })
                }
            }?;
            for split in alike {
                let found = self.test(&grid, splits, split, labellings, &leaders)?;
                folds.iter_mut().zip(found).for_each(|(folds, fold)| folds.push(fold));
            }
        }
        Ok(folds)
    }

    /// Returns the observed results of the `outer` splits, given what an earlier search chose for
    /// the same training sets. No inner fit is made.
    pub fn run_tuned(
        &self,
        splits: &Splits,
        labellings: &Labellings,
        outer: Range<usize>,
        tunings: &[Option<Box<Tuning>>],
    ) -> Result<Vec<FoldResult>, StepError> {
        let (grid, mut folds) = (self.space.grid(0.5), Vec::new());
        for (split, tuning) in splits.outer[outer].iter().zip(tunings) {
            let leader = match tuning.as_deref() {
                Some(Tuning {
                    chosen: Chosen::Candidate { candidate, .. }, calibration, ..
                }) => {
                    let found = Some(candidate.clone());
                    (Leader { found, ..Leader::default() }, calibration.clone())
                }
                // Nothing could be learned from this training set.
                _ => (Leader::default(), Calibration::none(self.objective.target)),
            };
            folds.extend(self.test(&grid, splits, split, labellings, &[leader])?);
        }
        Ok(folds)
    }

    /// Has `search` find the leader of each labelling, and learns its calibration.
    fn tune(
        &self,
        splits: &Splits,
        split: &Split,
        labellings: &Labellings,
        search: &dyn Fn(&InnerSearch, usize) -> Result<Leader, StepError>,
    ) -> Result<Vec<(Leader, Calibration)>, StepError> {
        let observed = labellings.is_observed;
        let (tunes, centres) =
            (self.space.tunes(), self.centres_sites && self.space.preparation.models_sites());
        let validated: Vec<usize> = splits.validated(split).collect();
        let of_labelling = |(labelling, labels): (usize, &Vec<Label>)| {
            let scorer =
                self.objective.scorer(validated.iter().copied(), labels, &self.subjects.sites);
            let mut leader =
                search(&InnerSearch { cv: self, splits, split, scorer: &scorer }, labelling)?;
            let parts = CalibrationParts {
                probabilities: observed && tunes && leader.merit.is_some(),
                centring: observed || centres,
            };
            let calibration = scorer.calibrate(&mut leader.values, leader.threshold, parts);
            if !self.fused {
                leader.values = Decisions::default();
            }
            Ok((leader, calibration))
        };
        labellings.all.iter().enumerate().map(of_labelling).collect()
    }

    /// Fits each labelling's leader on the split's training subjects, and scores its test subjects.
    fn test(
        &self,
        grid: &Grid,
        splits: &Splits,
        split: &Split,
        labellings: &Labellings,
        leaders: &[(Leader, Calibration)],
    ) -> Result<Vec<FoldResult>, StepError> {
        let (rows, outputs) = (&splits.fits[split.fit], self.objective.target.outputs());
        let mut fitter = FoldFitter::new(self, split.fit, rows, labellings);
        let unscored = |(leader, _): &(Leader, _)| FoldResult {
            held: Decisions::missing(outputs, split.tested),
            validation: if self.fused {
                leader.values.map(|value| value as f32)
            } else {
                Decisions::default()
            },
            merit: leader.merit,
            tied: leader.tied,
            unconverged: leader.unconverged,
            tuning: None,
        };
        let mut folds: Vec<FoldResult> = leaders.iter().map(unscored).collect();
        // The labellings that chose one candidate are fitted together.
        let mut alike: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (labelling, (leader, _)) in
            leaders.iter().enumerate().filter(|&(labelling, _)| fitter.can_learn(labelling))
        {
            let key = if leader.found.is_some() { labelling } else { leader.candidate };
            alike.entry(key).or_default().push(labelling);
        }
        for which in alike.into_values() {
            let (first, _) = &leaders[which[0]];
            let candidate = first.found.clone().unwrap_or_else(|| grid.candidate(first.candidate));
            let Candidate { preparation, learner } = &candidate;
            let found = fitter.decide(preparation, std::slice::from_ref(learner), &which)?;
            let (sites, unseen) = (&self.subjects.sites, preparation.centred(&rows.unseen));
            for (place, &labelling) in which.iter().enumerate() {
                let (fold, (_, calibration)) = (&mut folds[labelling], &leaders[labelling]);
                fold.held = Decisions::new(outputs, found.values.slice(s![place, 0, ..]).to_vec());
                calibration.apply(fold.held.values_mut(), &rows.held, sites, unseen);
                if self.objective.target == Target::Number {
                    let response = |subject: usize| labellings.all[labelling][subject].response;
                    level_by_controls(
                        fold.held.values_mut(),
                        &rows.held,
                        &sites.codes,
                        &rows.unseen,
                        response,
                    );
                }
                fold.held.truncate(split.tested);
                fold.unconverged += found.unconverged[place];
                if fold.held.values().iter().any(|value| !value.is_finite()) {
                    let (kind, remedy) = (learner.kind(), "check the features for extreme values");
                    return Err(StepError(format!(
                        "`{kind}` gave a value that is not finite; {remedy}"
                    )));
                }
                if labellings.is_observed {
                    let (settings, mix) = fitter.inspect(&candidate, labelling)?;
                    fold.tuning = Some(Box::new(Tuning {
                        choices: choices::describe(self.space, &candidate, &settings, &mix),
                        calibration: calibration.clone(),
                        chosen: Chosen::Candidate { candidate: candidate.clone(), mix },
                    }));
                }
            }
        }
        Ok(folds)
    }
}

/// This is the inner loop of one outer split under one labelling.
struct InnerSearch<'a> {
    cv: &'a NestedCv<'a>,
    splits: &'a Splits,
    split: &'a Split,
    scorer: &'a Scorer<'a>,
}

impl InnerSearch<'_> {
    fn on_grid(
        &self,
        grid: &Grid,
        candidates: &Range<usize>,
        inner: &[&DecisionBlock],
        labelling: usize,
    ) -> Leader {
        let mut leader = Leader { candidate: candidates.start, ..Leader::default() };
        leader.unconverged = inner.iter().map(|own| own.unconverged[labelling]).sum();
        let mut values = self.no_values();
        for (place, candidate) in candidates.clone().enumerate() {
            values.truncate(0);
            for DecisionBlock { values: all, .. } in inner {
                let start = (labelling * candidates.len() + place) * all.dim().2;
                values.extend(&all.as_slice().expect("in row order")[start..][..all.dim().2]);
            }
            let preparation = &grid.preparations[candidate / grid.learners.len()];
            if self.enter(&mut leader, preparation, &mut values).1 {
                leader.candidate = candidate;
            }
        }
        leader
    }

    fn by_bayes(&self, labelling: &Labellings, evaluations: usize) -> Result<Leader, StepError> {
        let Self { cv, splits, split, scorer } = *self;
        let fitter = |fit: usize| FoldFitter::new(cv, fit, &splits.fits[fit], labelling);
        let mut fitters: Vec<_> = split.inner.iter().map(|inner| fitter(inner.fit)).collect();
        let (axes, learners) = (cv.space.open_axes(), cv.space.learners.len());
        let mut leader = Leader::default();
        let mut enter = |position: &[f64]| {
            // A choice among learners is the last dimension.
            let place = |at: &f64| ((at * learners as f64) as usize).min(learners - 1);
            let mut candidate = cv.space.with_learner(position.get(axes.len()).map_or(0, place));
            candidate.visit(&mut |address, axis| {
                if axis.extent() != Extent::Fixed {
                    let dimension = axes.iter().position(|open| *open == (address, axis.extent()));
                    axis.place(dimension.map_or(0.5, |dimension| position[dimension]));
                }
            });
            let (point, mut values) = (std::slice::from_ref(&candidate.learner), self.no_values());
            for (fitter, inner) in fitters.iter_mut().zip(&split.inner) {
                let found = fitter.decide(&candidate.preparation, point, &[0])?;
                values.extend(
                    &found.values.as_slice().expect("in row order")[self.places(&inner.held)],
                );
                leader.unconverged += found.unconverged[0];
            }
            let (merit, leads) = self.enter(&mut leader, &candidate.preparation, &mut values);
            if leads || leader.found.is_none() {
                leader.found = Some(candidate);
            }
            Ok(merit)
        };
        let (dimensions, mut failure) = (axes.len() + usize::from(learners > 1), None);
        bayes::maximise(dimensions, evaluations, cv.seed, &mut |position| {
            let merit = enter(position).map_err(|cause| failure = Some(cause));
            merit.ok().flatten().unwrap_or(scorer.chance())
        });
        failure.map_or(Ok(leader), Err)
    }

    /// Scores a candidate's out-of-fold values, and returns their merit and whether they now lead.
    fn enter(
        &self,
        leader: &mut Leader,
        preparation: &Preparation,
        values: &mut Decisions,
    ) -> (Option<f64>, bool) {
        self.centre(preparation, values);
        let threshold = self.threshold(preparation);
        let merit = self.scorer.merit(values, threshold);
        let gain = gain(merit, leader.merit);
        let leads = gain > TIE || (leader.values.subjects() == 0 && values.subjects() > 0);
        leader.tied = !leads && (leader.tied || gain.abs() <= TIE);
        if leads {
            (leader.merit, leader.threshold) = (merit, threshold);
            leader.values = std::mem::replace(values, self.no_values());
        }
        (merit, leads)
    }

    /// Returns the rule for a candidate's threshold. The sites of a number get their levels back
    /// only if steps have taken them, and only from values of inner fits that knew those sites.
    fn threshold(&self, preparation: &Preparation) -> Threshold {
        let Self { cv, splits, split, .. } = *self;
        let site_of = &cv.subjects.sites.codes;
        let knows_its_site = |inner: &Validation| {
            let Rows { train, held, .. } = &splits.fits[inner.fit];
            let first = held[inner.held.clone()].first();
            first.is_some_and(|&first| train.iter().any(|&own| site_of[own] == site_of[first]))
        };
        let has_levels = || preparation.models_sites() && split.inner.iter().any(knows_its_site);
        match cv.objective.target {
            Target::Number if !has_levels() => Threshold::None,
            Target::TwoClasses | Target::Classes(_) | Target::Number => cv.space.threshold,
        }
    }

    /// Where the inner loop leaves out a site with a declared share of cases, this centres the site
    /// as a test would.
    fn centre(&self, preparation: &Preparation, values: &mut Decisions) {
        let Self { cv, splits, split, scorer } = *self;
        let mut unseen = split.inner.iter().flat_map(|inner| &splits.fits[inner.fit].unseen);
        if !(cv.centres_sites && preparation.models_sites() && unseen.any(UnseenSite::is_centred)) {
            return;
        }
        let parts = CalibrationParts { probabilities: false, centring: true };
        let calibration = scorer.calibrate(values, Threshold::None, parts);
        let mut rest = values.values_mut();
        for inner in &split.inner {
            let Rows { held, unseen, .. } = &splits.fits[inner.fit];
            let own = rest
                .split_off_mut(..self.places(&inner.held).len())
                .expect("a value for each subject");
            calibration.apply(own, &held[inner.held.clone()], &cv.subjects.sites, unseen);
        }
    }

    /// Returns where the values of some held-out subjects lie among those of their fit.
    fn places(&self, held: &Range<usize>) -> Range<usize> {
        let outputs = self.cv.objective.target.outputs();
        held.start * outputs..held.end * outputs
    }

    fn no_values(&self) -> Decisions {
        let outputs = self.cv.objective.target.outputs();
        Decisions::new(outputs, Vec::with_capacity(self.scorer.subjects() * outputs))
    }
}
