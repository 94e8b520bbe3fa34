//! This module draws permutations whose labellings are exchangeable with the observed one.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use rand::seq::SliceRandom;
use statrs::function::factorial::ln_binomial;

use super::assignment::{Assignment, FoldAssigner};
use super::groups::{Group, groups};
use super::{Design, InnerSplitter, Splits, Splitter, splits};
use crate::random::Seed;

/// Cells that allow fewer labellings than this leave a test too coarse.
const FEWEST_LABELLINGS: f64 = 1000.0;
/// Cells that hold less of the labels' variance than this leave a test too weak.
const LEAST_VARIANCE: f64 = 0.8;

/// Draws the labellings and splits of a design.
///
/// Responses always stay within their site, block and pattern. Where it costs no power they also
/// stay within their fold, so that one set of splits serves every permutation. Otherwise the
/// splits are drawn again from the permuted labels, by the same rule.
pub struct Sampler<'a> {
    design: &'a Design,
    groups: Vec<Group>,
    /// Under the observed labelling, each subject is its own donor.
    identity: Vec<usize>,
    observed: Assignment,
    /// This is worked out when first needed, which for the observed labelling is never.
    exchange: OnceCell<Exchange>,
}

/// This says who exchanges responses with whom.
struct Exchange {
    /// Each cell is a set of groups, none of them mixed, that exchange responses.
    cells: Vec<Vec<usize>>,
    within_folds: bool,
}

/// This says whose response each subject takes. Number 0 leaves everyone their own.
pub struct Permutation {
    pub number: usize,
    pub donors: Vec<usize>,
    /// This says the same of whole groups.
    group_donors: Vec<usize>,
}

impl<'a> Sampler<'a> {
    pub fn new(design: &'a Design) -> Self {
        let groups = groups(design);
        let identity: Vec<usize> = (0..design.subjects()).collect();
        let observed =
            FoldAssigner { design, groups: &groups, donors: &identity, draw: Seed(0) }.assign();
        Self { design, groups, identity, observed, exchange: OnceCell::new() }
    }

    fn exchange(&self) -> &Exchange {
        self.exchange.get_or_init(|| {
            let wide = self.cells(false);
            let shares_folds = match self.design.scheme {
                Splitter::Folds { repeats, .. } => {
                    repeats == 1 && !matches!(self.design.inner, InnerSplitter::Folds(_))
                }
                Splitter::MonteCarlo { .. } => false,
                _ => true,
            };
            let narrow = shares_folds.then(|| self.cells(true)).filter(|narrow| {
                let (count, variance) = self.freedom(narrow);
                count >= FEWEST_LABELLINGS && variance >= LEAST_VARIANCE * self.freedom(&wide).1
            });
            Exchange { within_folds: narrow.is_some(), cells: narrow.unwrap_or(wide) }
        })
    }

    /// Returns whether every labelling has the splits of the observed one.
    pub fn keeps_splits(&self) -> bool {
        let by_site = matches!(self.design.scheme, Splitter::LeaveSiteOut | Splitter::Transfer)
            && self.design.inner == InnerSplitter::Sites;
        let inner_is_dealt = matches!(
            (&self.design.scheme, self.design.inner),
            (Splitter::Given(_), InnerSplitter::Folds(_))
        );
        (self.exchange().within_folds && !inner_is_dealt)
            || (by_site && !self.observed.calibrates.contains(&true))
    }

    /// Returns how many distinct labellings permutations can reach.
    pub fn labellings(&self) -> f64 {
        self.freedom(&self.exchange().cells).0
    }

    /// Counts the groups that have a member in this stratum.
    pub fn stratum_size(&self, stratum: usize) -> usize {
        let is_in = |&subject: &usize| self.design.strata[subject] == Some(stratum);
        self.groups.iter().filter(|group| group.members.iter().any(is_in)).count()
    }

    /// Counts the groups that have a member with a response.
    pub fn labelled_groups(&self) -> usize {
        self.groups.iter().filter(|group| !group.members.is_empty()).count()
    }

    /// Counts the groups of a site that have a member in the reference group.
    pub fn reference_size(&self, site: usize) -> usize {
        let is_in = |&subject: &usize| self.design.reference.members[subject];
        self.groups
            .iter()
            .filter(|group| group.site == site && group.members.iter().any(is_in))
            .count()
    }

    pub fn permutation(&self, number: usize) -> Permutation {
        let mut donors = self.identity.clone();
        let mut group_donors: Vec<usize> = (0..self.groups.len()).collect();
        if number == 0 {
            return Permutation { number, donors, group_donors };
        }
        let draw = Seed(number as u64).named("labels");
        let mut shuffled = Vec::new();
        for cell in &self.exchange().cells {
            shuffled.clear();
            shuffled
                .extend(cell.iter().map(|&group| (self.groups[group].seed.at(draw.0).0, group)));
            shuffled.sort_unstable();
            for (&donor, &(_, group)) in cell.iter().zip(&shuffled) {
                group_donors[group] = donor;
                let giving = self.groups[donor].members.iter().cycle();
                self.groups[group]
                    .members
                    .iter()
                    .zip(giving)
                    .for_each(|(&member, &giver)| donors[member] = giver);
            }
        }
        // A mixed group has no one stratum to trade, so its members trade among themselves.
        let site_of = &self.design.sites.codes;
        for group in self.groups.iter().filter(|group| group.mixed) {
            let mut rng = group.seed.at(draw.0).rng();
            for members in group.members.chunk_by(|&a, &b| site_of[a] == site_of[b]) {
                let mut giving = members.to_vec();
                giving.shuffle(&mut rng);
                members.iter().zip(giving).for_each(|(&member, giver)| donors[member] = giver);
            }
        }
        Permutation { number, donors, group_donors }
    }

    /// With `inner` false the inner fits are left out, which changes only the numbering of fits.
    pub fn splits(&self, permutation: &Permutation, inner: bool) -> Splits {
        self.splits_tuning(permutation, if inner { 0..usize::MAX } else { 0..0 })
    }

    /// Works like [`Self::splits`], but builds the inner fits of only these `outer` splits.
    pub fn splits_tuning(&self, permutation: &Permutation, outer: Range<usize>) -> Splits {
        let draw = Seed(permutation.number as u64);
        let assigner = FoldAssigner {
            design: self.design,
            groups: &self.groups,
            donors: &permutation.donors,
            draw,
        };
        if permutation.number == 0 || self.exchange().within_folds {
            return splits::build(&assigner, &self.observed, outer);
        }
        let mut assignment = assigner.assign();
        // The rule behind a user's folds is unknown, so each fold travels with its label.
        if let Splitter::Given(_) = self.design.scheme {
            for folds in &mut assignment.outer {
                *folds = permutation.group_donors.iter().map(|&donor| folds[donor]).collect();
            }
        }
        splits::build(&assigner, &assignment, outer)
    }

    /// Visits each of these permutations with its splits.
    pub fn each<E>(
        &self,
        numbers: Range<usize>,
        inner: bool,
        mut visit: impl FnMut(&Permutation, &Splits) -> Result<(), E>,
    ) -> Result<(), E> {
        let kept = (numbers.len() > 1 && self.keeps_splits()).then(|| self.observed_splits(inner));
        numbers.map(|number| self.permutation(number)).try_for_each(|permutation| match &kept {
            Some(splits) => visit(&permutation, splits),
            None => visit(&permutation, &self.splits(&permutation, inner)),
        })
    }

    /// Returns each subject's outer fold in the first repeat, for a splitter that deals folds.
    pub fn folds(&self) -> Vec<Option<usize>> {
        let mut folds = vec![None; self.design.subjects()];
        for (group, &fold) in
            self.groups.iter().zip(self.observed.outer.first().into_iter().flatten())
        {
            group.everyone().for_each(|subject| folds[subject] = fold);
        }
        folds
    }

    pub fn observed_splits(&self, inner: bool) -> Splits {
        self.splits(&self.permutation(0), inner)
    }

    fn cells(&self, within_folds: bool) -> Vec<Vec<usize>> {
        let (mut cells, sites) = (BTreeMap::<_, Vec<usize>>::new(), &self.design.sites.codes);
        for (index, group) in self
            .groups
            .iter()
            .enumerate()
            .filter(|(_, group)| group.stratum(self.design, &self.identity).is_some())
        {
            // Most groups have one place and one fold, and their keys then need no allocation.
            let place = |&member: &usize| (sites[member], self.design.patterns[member]);
            let first = group.members.iter().map(place).min();
            let others = group.members.iter().map(place).filter(|&own| Some(own) != first);
            let places = (first, others.sorted().dedup().collect_vec());
            let folds = within_folds.then(|| {
                let mut outer = self.observed.outer.iter().map(|folds| folds[index]);
                let outer = (outer.next(), outer.collect_vec());
                (outer, self.observed.inner.get(index), self.observed.calibrates[index])
            });
            cells.entry((places, group.block, folds)).or_default().push(index);
        }
        cells.into_values().collect()
    }

    /// Returns how many arrangements of the strata the cells allow, and the variance that moves in
    /// them. For two strata that is Σ n p (1 − p) over the cells.
    fn freedom(&self, cells: &[Vec<usize>]) -> (f64, f64) {
        let firsts = |cell: &Vec<usize>| {
            cell.iter().map(|&group| self.groups[group].members[0]).collect_vec()
        };
        let mixed =
            self.groups.iter().filter(|group| group.mixed).map(|group| group.members.clone());
        let (mut log_count, mut variance) = (0.0, 0.0);
        for subjects in cells.iter().map(firsts).chain(mixed) {
            let strata =
                subjects.iter().map(|&subject| self.design.strata[subject]).sorted_unstable();
            let mut left = subjects.len();
            for (size, _) in strata.rev().dedup_with_count() {
                log_count += ln_binomial(left as u64, size as u64);
                left -= size;
                variance += (size * left) as f64 / subjects.len() as f64;
            }
        }
        (log_count.exp().round(), variance)
    }
}
