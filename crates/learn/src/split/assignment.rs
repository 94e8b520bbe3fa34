//! This module deals groups into folds, which is the only part of a split that looks at strata.
//!
//! Groups are put in order of stratum, site and block, at random within those, and dealt in turn.
//! So folds are balanced on each, and all labellings with the same counts per fold are equally
//! likely to have produced them, which is what lets a permutation test keep them.

use rand::seq::SliceRandom;

use super::groups::Group;
use super::{Design, InnerSplitter, Splitter, UnseenSitePolicy};
use crate::random::Seed;

/// Each list here has an entry for each group.
#[derive(Clone)]
pub struct Assignment {
    /// For each repeat, this holds the outer fold in which the group is tested. It is empty where
    /// sites decide that.
    pub outer: Vec<Vec<Option<usize>>>,
    /// This is the inner partition that all outer splits share. It is empty where there is none.
    pub inner: Vec<usize>,
    /// This says whether the group calibrates its site when that is unseen.
    pub calibrates: Vec<bool>,
}

pub struct FoldAssigner<'a> {
    pub design: &'a Design,
    pub groups: &'a [Group],
    /// These are those of the [`Permutation`](super::Permutation).
    pub donors: &'a [usize],
    /// Differs between permutations.
    pub draw: Seed,
}

impl FoldAssigner<'_> {
    pub fn assign(&self) -> Assignment {
        let everyone = || 0..self.groups.len();
        let by_repeat = |repeats: usize, deal: &dyn Fn(Seed) -> Vec<Option<usize>>| {
            (0..repeats).map(|repeat| deal(self.draw.named("outer").at(repeat as u64))).collect()
        };
        let outer: Vec<Vec<Option<usize>>> = match &self.design.scheme {
            &Splitter::Folds { folds, repeats } => {
                by_repeat(repeats, &|draw| self.deal(everyone(), folds, draw))
            }
            &Splitter::MonteCarlo { fraction, repeats } => {
                by_repeat(repeats, &|draw| self.sample(everyone(), fraction, draw))
            }
            Splitter::Holdout { train, fraction } => by_repeat(1, &|draw| {
                self.sample(
                    everyone().filter(|&group| train[self.groups[group].site]),
                    *fraction,
                    draw,
                )
            }),
            Splitter::Given(repeats) => {
                let of_group = |folds: &Vec<Option<usize>>, group: &Group| {
                    group.everyone().next().and_then(|first| folds[first])
                };
                repeats
                    .iter()
                    .map(|folds| self.groups.iter().map(|group| of_group(folds, group)).collect())
                    .collect()
            }
            Splitter::LeaveOneOut
            | Splitter::LeaveSiteOut
            | Splitter::Transfer
            | Splitter::Whole => Vec::new(),
        };
        let inner = match (self.design.inner, &self.design.scheme) {
            (InnerSplitter::Folds(folds), Splitter::LeaveOneOut) => self
                .deal(everyone(), folds, self.draw.named("inner"))
                .into_iter()
                .flatten()
                .collect(),
            (InnerSplitter::Folds(folds), scheme) if scheme.crosses_sites() => self
                .deal_by_site(folds, |group| {
                    outer.first().is_none_or(|tested| tested[group].is_none())
                }),
            _ => Vec::new(),
        };
        Assignment { outer, inner, calibrates: self.calibration() }
    }

    /// Returns the fold of each of the `chosen` groups.
    pub fn deal(
        &self,
        chosen: impl Iterator<Item = usize>,
        folds: usize,
        draw: Seed,
    ) -> Vec<Option<usize>> {
        let mut fold_of = vec![None; self.groups.len()];
        for (turn, group) in self.order(chosen, draw).into_iter().enumerate() {
            fold_of[group] = Some(turn % folds);
        }
        fold_of
    }

    /// Each site is dealt alone, so that a held-out site's labels cannot move the others' folds.
    fn deal_by_site(&self, folds: usize, trains: impl Fn(usize) -> bool) -> Vec<usize> {
        let draw = self.draw.named("inner");
        let mut at_site = vec![Vec::new(); self.design.sites.names.len()];
        for group in (0..self.groups.len()).filter(|&group| trains(group)) {
            at_site[self.groups[group].site].push(group);
        }
        let mut fold_of = vec![0; self.groups.len()];
        for (name, groups) in self.design.sites.names.iter().zip(at_site) {
            // Otherwise every small site would put its controls in the first folds.
            let mut turns: Vec<usize> = (0..folds).collect();
            turns.shuffle(&mut self.design.seed.named(name).at(draw.0).rng());
            for (turn, group) in self.order(groups.into_iter(), draw).into_iter().enumerate() {
                fold_of[group] = turns[turn % folds];
            }
        }
        fold_of
    }

    /// Puts evenly spaced groups, which make up `fraction` of the `chosen`, into fold 0.
    fn sample(
        &self,
        chosen: impl Iterator<Item = usize>,
        fraction: f64,
        draw: Seed,
    ) -> Vec<Option<usize>> {
        let mut fold_of = vec![None; self.groups.len()];
        // With a fixed start, a stratum smaller than the spacing would be tested always or never.
        let start = (self.design.seed.at(draw.0).0 >> 11) as f64 / (1u64 << 53) as f64;
        let taken = |turns: usize| (turns as f64 * fraction + start).floor();
        for (turn, group) in self.order(chosen, draw).into_iter().enumerate() {
            fold_of[group] = (taken(turn + 1) > taken(turn)).then_some(0);
        }
        fold_of
    }

    fn calibration(&self) -> Vec<bool> {
        let mut calibrates = vec![false; self.groups.len()];
        if let UnseenSitePolicy::Calibrate(wanted) = self.design.new_site {
            let draw = self.draw.named("calibration");
            let is_reference =
                |&subject: &usize| self.design.reference.holds(subject, self.donors[subject]);
            let calibrating = |&group: &usize| {
                let members = &self.groups[group].members;
                !members.is_empty() && members.iter().all(is_reference)
            };
            let mut controls: Vec<usize> = (0..self.groups.len()).filter(calibrating).collect();
            controls.sort_by_key(|&group| self.groups[group].seed.at(draw.0).0);
            let mut found = vec![0; self.design.sites.names.len()];
            for group in controls {
                let found = &mut found[self.groups[group].site];
                calibrates[group] = *found < wanted;
                *found += 1;
            }
        }
        calibrates
    }

    fn order(&self, chosen: impl Iterator<Item = usize>, draw: Seed) -> Vec<usize> {
        let mut keyed: Vec<(u128, usize)> = chosen
            .map(|index| {
                let group = &self.groups[index];
                let site = if self.design.by_site { group.site } else { 0 };
                // Mixed groups come after every stratum, and those who are only scored come last.
                let after = u64::from(u16::MAX) - u64::from(group.mixed);
                let stratum =
                    group.stratum(self.design, self.donors).map_or(after, |own| own as u64);
                let cell = stratum << 48 | (site as u64) << 24 | group.block as u64;
                (u128::from(cell) << 64 | u128::from(group.seed.at(draw.0).0), index)
            })
            .collect();
        keyed.sort_unstable();
        keyed.into_iter().map(|(_, index)| index).collect()
    }
}
