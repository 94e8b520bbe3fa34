//! This module holds the fits of a nested evaluation, as rows to train on and rows to score.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;

use super::assignment::{Assignment, FoldAssigner};
use super::{InnerSplitter, Splitter, UnseenSitePolicy};
use crate::subjects::{Rows, UnseenSite};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Splits {
    /// Inner splits that train on the same subjects, such as (i, j) and (j, i), share one fit.
    pub fits: Vec<Rows>,
    /// A split whose training subjects are all in one stratum is left out.
    pub outer: Vec<Split>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub repeat: usize,
    /// Folds count from 0, or as the user's file numbers them. Where sites are left out or
    /// transferred from, this is the site.
    pub fold: usize,
    pub fit: usize,
    /// So many of the fit's held-out rows get a prediction. The rest calibrate their sites.
    pub tested: usize,
    pub inner: Vec<Validation>,
}

/// An inner split is a fit, and the part of its held-out rows on which this outer split is tuned.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Validation {
    pub fit: usize,
    pub held: Range<usize>,
}

impl Splits {
    /// Returns the subjects who get a prediction from `split`.
    pub fn tested(&self, split: &Split) -> &[usize] {
        &self.fits[split.fit].held[..split.tested]
    }

    /// Returns the subjects who get an out-of-fold value in `split`, in the order of those values.
    pub fn validated<'a>(&'a self, split: &'a Split) -> impl Iterator<Item = usize> + 'a {
        split
            .inner
            .iter()
            .flat_map(|inner| self.fits[inner.fit].held[inner.held.clone()].iter().copied())
    }

    /// Returns whether any inner fit serves more than one outer split.
    pub fn shares_fits(&self) -> bool {
        self.outer.iter().map(|split| 1 + split.inner.len()).sum::<usize>() > self.fits.len()
    }

    /// Frees the inner fits' lists of subjects, which are most of a large design. The fits keep
    /// their numbers.
    pub fn forget_inner_rows(&mut self) {
        for inner in self.outer.iter().flat_map(|split| &split.inner) {
            self.fits[inner.fit] = Rows::default();
        }
    }

    /// Returns the same splits of only the subjects who are `present`, in ascending order, numbered
    /// anew from 0.
    pub fn restricted(&self, present: &[usize]) -> Self {
        let mut kept = vec![None; present.last().map_or(0, |last| last + 1)];
        present.iter().enumerate().for_each(|(place, &subject)| kept[subject] = Some(place));
        let kept = |subject: usize| kept.get(subject).copied().flatten();
        let keep =
            |rows: &[usize]| -> Vec<usize> { rows.iter().filter_map(|&row| kept(row)).collect() };
        let before = |fit: usize, end: usize| {
            self.fits[fit].held[..end].iter().filter(|&&row| kept(row).is_some()).count()
        };
        let fits = self.fits.iter().map(|rows| {
            let unseen = rows.unseen.iter().map(|unseen_site| UnseenSite {
                from: keep(&unseen_site.from),
                controls: keep(&unseen_site.controls),
                ..*unseen_site
            });
            let unseen = unseen.filter(|unseen_site| !unseen_site.from.is_empty()).collect();
            Rows { train: keep(&rows.train), held: keep(&rows.held), unseen }
        });
        let outer = self.outer.iter().map(|split| {
            let inner = split.inner.iter().map(|&Validation { fit, ref held }| Validation {
                fit,
                held: before(fit, held.start)..before(fit, held.end),
            });
            Split { tested: before(split.fit, split.tested), inner: inner.collect(), ..*split }
        });
        Self { fits: fits.collect(), outer: outer.collect() }
    }
}

/// The outer splits `tuned` get inner ones, and so may those that share inner fits with them.
pub fn build(assigner: &FoldAssigner, assignment: &Assignment, tuned: Range<usize>) -> Splits {
    let design = assigner.design;
    let mut group_of = vec![0; design.subjects()];
    for (index, group) in assigner.groups.iter().enumerate() {
        group.everyone().for_each(|subject| group_of[subject] = index);
    }
    let mut builder = Builder {
        assigner,
        assignment,
        group_of: &group_of,
        inner: !tuned.is_empty(),
        splits: Splits::default(),
        shared: BTreeMap::new(),
    };
    let site_of = &design.sites.codes;
    let labelled = |subject: usize| design.is_labelled(subject);
    match &design.scheme {
        Splitter::Folds { .. } | Splitter::MonteCarlo { .. } | Splitter::Given(_) => {
            for (repeat, fold_of) in assignment.outer.iter().enumerate() {
                builder.shared.clear();
                let folds: BTreeSet<usize> = fold_of.iter().flatten().copied().collect();
                let first = builder.splits.outer.len();
                builder.inner = first.max(tuned.start) < tuned.end.min(first + folds.len());
                for fold in folds {
                    builder.split(repeat, fold, |subject| fold_of[group_of[subject]] == Some(fold));
                }
            }
        }
        Splitter::LeaveOneOut => {
            let tested =
                assigner.groups.iter().take_while(|group| !group.members.is_empty()).count();
            // Splits that are tuned alike stand together, so that tasks can take them by stretches.
            let folds = (0..tested).sorted_by_key(|&group| assignment.inner.get(group));
            // The last split trains on everyone, and scores those in neither class.
            folds.chain([tested]).for_each(|fold| {
                builder.split(0, fold, |subject| group_of[subject].min(tested) == fold)
            });
        }
        Splitter::LeaveSiteOut | Splitter::Transfer => {
            let tests_the_site = design.scheme == Splitter::LeaveSiteOut;
            for site in 0..design.sites.names.len() {
                // Inner folds of subjects serve one outer split each, and inner sites serve two.
                if matches!(design.inner, InnerSplitter::Folds(_)) {
                    builder.inner = tuned.contains(&builder.splits.outer.len());
                }
                builder.split(0, site, |subject| (site_of[subject] == site) == tests_the_site);
            }
        }
        Splitter::Holdout { train, .. } => builder.split(0, 0, |subject| {
            !train[site_of[subject]]
                || !labelled(subject)
                || assignment.outer[0][group_of[subject]].is_some()
        }),
        Splitter::Whole => builder.split(0, 0, |_| false),
    }
    let mut splits = std::mem::take(&mut builder.splits);
    if design.new_site != UnseenSitePolicy::Leave && design.sites.names.len() > 1 {
        splits.fits.iter_mut().for_each(|rows| rows.unseen = builder.unseen(rows));
        for split in &splits.outer {
            let Rows { held, unseen, .. } = &mut splits.fits[split.fit];
            for unseen_site in unseen {
                let calibrating = held[split.tested..].iter().copied();
                unseen_site.controls =
                    calibrating.filter(|&s| site_of[s] == unseen_site.site).collect();
            }
        }
    }
    splits
}

struct Builder<'a> {
    assigner: &'a FoldAssigner<'a>,
    assignment: &'a Assignment,
    group_of: &'a [usize],
    inner: bool,
    splits: Splits,
    /// This finds an inner fit by its training subjects.
    shared: BTreeMap<Vec<usize>, usize>,
}

impl Builder<'_> {
    fn split(&mut self, repeat: usize, fold: usize, is_held: impl Fn(usize) -> bool) {
        let design = self.assigner.design;
        let (held, mut train): (Vec<usize>, Vec<usize>) =
            (0..design.subjects()).partition(|&subject| is_held(subject));
        train.retain(|&subject| design.is_labelled(subject));
        let (mut train, mut held) = self.apart(train, held);
        if let Some(subsample) = design.subsample {
            subsample.thin(design, [repeat, fold], &mut train);
        }
        let mut strata = train.iter().map(|&subject| design.strata[self.assigner.donors[subject]]);
        if strata.all_equal() || (held.is_empty() && design.scheme != Splitter::Whole) {
            return;
        }
        let inner = if self.inner { self.tuning(repeat, fold, &train) } else { Vec::new() };
        let fit = self.splits.fits.len();
        let tested = self.set_controls_aside(&train, &mut held);
        self.splits.fits.push(Rows { train, held, ..Rows::default() });
        self.splits.outer.push(Split { repeat, fold, fit, tested, inner });
    }

    /// Where a group spans both sides, its tested members win over its training members, and
    /// those over its members who are only scored.
    fn apart(&self, mut train: Vec<usize>, mut held: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
        if self.assigner.groups.len() < self.group_of.len() {
            let labelled = |subject: usize| self.assigner.design.is_labelled(subject);
            let tested: BTreeSet<usize> =
                held.iter().filter(|&&s| labelled(s)).map(|&s| self.group_of[s]).collect();
            train.retain(|&subject| !tested.contains(&self.group_of[subject]));
            let trained: BTreeSet<usize> =
                train.iter().map(|&subject| self.group_of[subject]).collect();
            held.retain(|&subject| !trained.contains(&self.group_of[subject]));
        }
        (train, held)
    }

    fn tuning(&mut self, repeat: usize, fold: usize, train: &[usize]) -> Vec<Validation> {
        let (design, assignment, group_of) = (self.assigner.design, self.assignment, self.group_of);
        let with = |part_of: &dyn Fn(usize) -> Option<usize>| {
            train.iter().map(|&subject| (subject, part_of(subject))).collect::<Vec<_>>()
        };
        let mut parts = match design.inner {
            InnerSplitter::Sites => with(&|subject| Some(design.sites.codes[subject])),
            InnerSplitter::OtherFolds => {
                with(&|subject| assignment.outer[repeat][group_of[subject]])
            }
            InnerSplitter::Folds(_) if !assignment.inner.is_empty() => {
                with(&|subject| Some(assignment.inner[group_of[subject]]))
            }
            InnerSplitter::Folds(folds) => {
                let mut groups: Vec<usize> =
                    train.iter().map(|&subject| group_of[subject]).collect();
                groups.sort_unstable();
                groups.dedup();
                let draw = self.assigner.draw.named("inner").at(repeat as u64).at(fold as u64);
                let fold_of = self.assigner.deal(groups.into_iter(), folds, draw);
                with(&|subject| fold_of[group_of[subject]])
            }
        };
        let one_out = design.scheme == Splitter::LeaveOneOut;
        let tests_someone = |group: usize| {
            self.assigner.groups.get(group).is_some_and(|group| !group.members.is_empty())
        };
        if one_out && design.inner != InnerSplitter::Sites && tests_someone(fold) {
            parts.retain(|&(_, part)| part != Some(assignment.inner[fold]));
        }
        let may_share = one_out || !matches!(design.inner, InnerSplitter::Folds(_));
        let mut names: Vec<usize> = parts.iter().filter_map(|&(_, part)| part).collect();
        names.sort_unstable();
        names.dedup();
        let mut validations = Vec::new();
        for name in names {
            let (mut train, mut held) = (Vec::with_capacity(parts.len()), Vec::new());
            for &(subject, part) in &parts {
                if part == Some(name) { held.push(subject) } else { train.push(subject) }
            }
            let (train, held) = if design.inner == InnerSplitter::Sites {
                self.apart(train, held)
            } else {
                (train, held)
            };
            if train.is_empty() {
                continue;
            }
            let next = self.splits.fits.len();
            let fit =
                if may_share { *self.shared.entry(train.clone()).or_insert(next) } else { next };
            if fit == next {
                self.splits.fits.push(Rows { train, ..Rows::default() });
            }
            validations.push(Validation { fit, held: self.hold(fit, held) });
        }
        validations
    }

    /// Moves the calibration controls of unseen sites to the end of `held`, and returns how many
    /// subjects come before them.
    fn set_controls_aside(&self, train: &[usize], held: &mut [usize]) -> usize {
        let design = self.assigner.design;
        if !matches!(design.new_site, UnseenSitePolicy::Calibrate(_)) {
            return held.len();
        }
        let seen = self.seen(train);
        let calibrates = |subject: usize| {
            self.assignment.calibrates[self.group_of[subject]]
                && design.is_labelled(subject)
                && !seen[design.sites.codes[subject]]
        };
        held.sort_by_key(|&subject| calibrates(subject));
        held.partition_point(|&subject| !calibrates(subject))
    }

    /// Adds `subjects` to an inner fit's held-out rows, unless they are there, and returns their places.
    fn hold(&mut self, fit: usize, subjects: Vec<usize>) -> Range<usize> {
        let held = &mut self.splits.fits[fit].held;
        let found = held.windows(subjects.len().max(1)).position(|window| window == subjects);
        let start = found.unwrap_or_else(|| {
            held.extend(&subjects);
            held.len() - subjects.len()
        });
        start..start + subjects.len()
    }

    fn unseen(&self, rows: &Rows) -> Vec<UnseenSite> {
        let design = self.assigner.design;
        let seen = self.seen(&rows.train);
        let mut unseen: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for &subject in rows.held.iter().filter(|&&subject| !seen[design.sites.codes[subject]]) {
            unseen.entry(design.sites.codes[subject]).or_default().push(subject);
        }
        let unseen_site = |(site, subjects): (usize, Vec<usize>)| {
            let mut from = subjects.clone();
            from.retain(|&subject| design.is_labelled(subject));
            match &design.new_site {
                _ if from.is_empty() => UnseenSite::unlabelled(site, subjects),
                UnseenSitePolicy::Adapt(shares) => {
                    UnseenSite { case_share: shares[site], ..UnseenSite::unlabelled(site, from) }
                }
                _ => UnseenSite::unlabelled(site, from),
            }
        };
        unseen.into_iter().map(unseen_site).collect()
    }

    /// Returns, by site, whether any of `train` is from it.
    fn seen(&self, train: &[usize]) -> Vec<bool> {
        let sites = &self.assigner.design.sites;
        let mut seen = vec![false; sites.names.len()];
        train.iter().for_each(|&subject| seen[sites.codes[subject]] = true);
        seen
    }
}
