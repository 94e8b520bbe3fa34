//! Dealing units into folds: the only part of a split that looks at labels.
//!
//! Units are put in order of class, site and stratum, at random within those, and dealt in turn.
//! So folds are balanced on each, and all labellings with the same counts per fold are equally
//! likely to have produced them, which is what lets a permutation test keep them.

use rand::seq::SliceRandom;

use super::groups::Group;
use super::{Design, Inner, NewSite, Scheme};
use crate::random::Seed;

/// By unit.
#[derive(Clone)]
pub struct Assignment {
    /// For each repeat, the outer fold in which the unit is tested. Empty where sites decide that.
    pub outer: Vec<Vec<Option<usize>>>,
    /// The inner partition that all outer splits share. Empty where there is none.
    pub inner: Vec<usize>,
    /// Whether the unit calibrates its site when that is unseen.
    pub calibrates: Vec<bool>,
}

pub struct FoldAssigner<'a> {
    pub design: &'a Design,
    pub units: &'a [Group],
    pub labels: &'a [bool],
    /// Differs between permutations.
    pub draw: Seed,
}

impl FoldAssigner<'_> {
    pub fn assign(&self) -> Assignment {
        let everyone = || 0..self.units.len();
        let by_repeat = |repeats: usize, deal: &dyn Fn(Seed) -> Vec<Option<usize>>| {
            (0..repeats).map(|repeat| deal(self.draw.named("outer").at(repeat as u64))).collect()
        };
        let outer: Vec<Vec<Option<usize>>> = match &self.design.scheme {
            &Scheme::Folds { folds, repeats } => {
                by_repeat(repeats, &|draw| self.deal(everyone(), folds, draw))
            }
            &Scheme::MonteCarlo { fraction, repeats } => {
                by_repeat(repeats, &|draw| self.sample(everyone(), fraction, draw))
            }
            Scheme::Holdout { train, fraction } => by_repeat(1, &|draw| {
                self.sample(
                    everyone().filter(|&unit| train[self.units[unit].site]),
                    *fraction,
                    draw,
                )
            }),
            Scheme::Given(repeats) => {
                let of_unit = |folds: &Vec<Option<usize>>, unit: &Group| {
                    unit.everyone().next().and_then(|first| folds[first])
                };
                repeats
                    .iter()
                    .map(|folds| self.units.iter().map(|unit| of_unit(folds, unit)).collect())
                    .collect()
            }
            Scheme::LeaveOneOut | Scheme::LeaveSiteOut | Scheme::Transfer | Scheme::Whole => {
                Vec::new()
            }
        };
        let inner = match (self.design.inner, &self.design.scheme) {
            (Inner::Folds(folds), Scheme::LeaveOneOut) => self
                .deal(everyone(), folds, self.draw.named("inner"))
                .into_iter()
                .flatten()
                .collect(),
            (Inner::Folds(folds), scheme) if scheme.crosses_sites() => self
                .deal_by_site(folds, |unit| {
                    outer.first().is_none_or(|tested| tested[unit].is_none())
                }),
            _ => Vec::new(),
        };
        Assignment { outer, inner, calibrates: self.calibration() }
    }

    /// The fold of each of the `chosen` units.
    pub fn deal(
        &self,
        chosen: impl Iterator<Item = usize>,
        folds: usize,
        draw: Seed,
    ) -> Vec<Option<usize>> {
        let mut fold_of = vec![None; self.units.len()];
        for (turn, unit) in self.order(chosen, draw).into_iter().enumerate() {
            fold_of[unit] = Some(turn % folds);
        }
        fold_of
    }

    /// Each site is dealt alone, so that a held-out site's labels cannot move the others' folds.
    fn deal_by_site(&self, folds: usize, trains: impl Fn(usize) -> bool) -> Vec<usize> {
        let draw = self.draw.named("inner");
        let mut at_site = vec![Vec::new(); self.design.sites.names.len()];
        for unit in (0..self.units.len()).filter(|&unit| trains(unit)) {
            at_site[self.units[unit].site].push(unit);
        }
        let mut fold_of = vec![0; self.units.len()];
        for (name, units) in self.design.sites.names.iter().zip(at_site) {
            // Otherwise every small site would put its controls in the first folds.
            let mut turns: Vec<usize> = (0..folds).collect();
            turns.shuffle(&mut self.design.seed.named(name).at(draw.0).rng());
            for (turn, unit) in self.order(units.into_iter(), draw).into_iter().enumerate() {
                fold_of[unit] = turns[turn % folds];
            }
        }
        fold_of
    }

    /// Fold 0 for evenly spaced units that make up `fraction` of the `chosen`.
    fn sample(
        &self,
        chosen: impl Iterator<Item = usize>,
        fraction: f64,
        draw: Seed,
    ) -> Vec<Option<usize>> {
        let mut fold_of = vec![None; self.units.len()];
        // With a fixed start, a stratum smaller than the spacing would be tested always or never.
        let start = (self.design.seed.at(draw.0).0 >> 11) as f64 / (1u64 << 53) as f64;
        let taken = |turns: usize| (turns as f64 * fraction + start).floor();
        for (turn, unit) in self.order(chosen, draw).into_iter().enumerate() {
            fold_of[unit] = (taken(turn + 1) > taken(turn)).then_some(0);
        }
        fold_of
    }

    fn calibration(&self) -> Vec<bool> {
        let mut calibrates = vec![false; self.units.len()];
        if let NewSite::Calibrate(wanted) = self.design.new_site {
            let draw = self.draw.named("calibration");
            let mut controls: Vec<usize> = (0..self.units.len())
                .filter(|&unit| self.units[unit].kind(self.labels) == 0)
                .collect();
            controls.sort_by_key(|&unit| self.units[unit].seed.at(draw.0).0);
            let mut found = vec![0; self.design.sites.names.len()];
            for unit in controls {
                let found = &mut found[self.units[unit].site];
                calibrates[unit] = *found < wanted;
                *found += 1;
            }
        }
        calibrates
    }

    fn order(&self, chosen: impl Iterator<Item = usize>, draw: Seed) -> Vec<usize> {
        let mut keyed: Vec<(u128, usize)> = chosen
            .map(|index| {
                let unit = &self.units[index];
                let site = if self.design.by_site { unit.site } else { 0 };
                let cell = u64::from(unit.kind(self.labels)) << 60
                    | (site as u64) << 30
                    | unit.stratum as u64;
                (u128::from(cell) << 64 | u128::from(unit.seed.at(draw.0).0), index)
            })
            .collect();
        keyed.sort_unstable();
        keyed.into_iter().map(|(_, index)| index).collect()
    }
}
