//! Permuted labellings that are exchangeable with the observed one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rand::seq::SliceRandom;
use statrs::function::factorial::ln_binomial;

use super::assignment::{Assignment, FoldAssigner};
use super::groups::{Group, units};
use super::{Design, Inner, Scheme, Splits, splits};
use crate::random::Seed;

/// Cells that allow fewer labellings than this leave a test too coarse.
const FEWEST_LABELLINGS: f64 = 1000.0;
/// Cells that hold less of the labels' variance than this leave a test too weak.
const LEAST_VARIANCE: f64 = 0.8;

/// Draws the labellings and splits of a design.
///
/// Labels always stay within their site, stratum and pattern. Where it costs no power they also
/// stay within their fold, so that one set of splits serves every permutation. Otherwise the
/// splits are drawn again from the permuted labels, by the same rule.
pub struct Sampler<'a> {
    design: &'a Design,
    units: Vec<Group>,
    labels: Vec<bool>,
    observed: Assignment,
    /// Sets of single-class units that exchange labels.
    cells: Vec<Vec<usize>>,
    within_folds: bool,
}

/// Number 0 is the observed labelling.
pub struct Labelling {
    number: usize,
    /// `true` for a case; `false` also for a subject in neither class.
    pub labels: Vec<bool>,
    /// For each unit, the one whose label it took.
    donors: Vec<usize>,
}

impl<'a> Sampler<'a> {
    pub fn new(design: &'a Design) -> Self {
        let units = units(design);
        let labels: Vec<bool> = design.classes.iter().map(|class| *class == Some(true)).collect();
        let observed =
            FoldAssigner { design, units: &units, labels: &labels, draw: Seed(0) }.assign();
        let mut sampler =
            Self { design, units, labels, observed, cells: Vec::new(), within_folds: false };
        sampler.cells = sampler.cells(false);
        let shares_folds = match design.scheme {
            Scheme::Folds { repeats, .. } => {
                repeats == 1 && !matches!(design.inner, Inner::Folds(_))
            }
            Scheme::MonteCarlo { .. } => false,
            _ => true,
        };
        if shares_folds {
            let narrow = sampler.cells(true);
            let (count, variance) = sampler.freedom(&narrow);
            if count >= FEWEST_LABELLINGS
                && variance >= LEAST_VARIANCE * sampler.freedom(&sampler.cells).1
            {
                (sampler.cells, sampler.within_folds) = (narrow, true);
            }
        }
        sampler
    }

    /// Whether every labelling has the splits of the observed one.
    pub fn keeps_splits(&self) -> bool {
        let by_site = matches!(self.design.scheme, Scheme::LeaveSiteOut | Scheme::Transfer)
            && self.design.inner == Inner::Sites;
        let inner_is_dealt =
            matches!((&self.design.scheme, self.design.inner), (Scheme::Given(_), Inner::Folds(_)));
        (self.within_folds && !inner_is_dealt)
            || (by_site && !self.observed.calibrates.contains(&true))
    }

    /// How many distinct labellings permutations can reach.
    pub fn labellings(&self) -> f64 {
        self.freedom(&self.cells).0
    }

    /// How many independent units hold a control and a case, at one site or at all.
    pub fn class_sizes(&self, site: Option<usize>) -> [usize; 2] {
        let here = || self.units.iter().filter(|unit| site.is_none_or(|site| unit.site == site));
        [0, 1].map(|class| {
            here().filter(|unit| [class, 2].contains(&unit.kind(&self.labels))).count()
        })
    }

    pub fn labelling(&self, number: usize) -> Labelling {
        let mut labels = self.labels.clone();
        let mut donors: Vec<usize> = (0..self.units.len()).collect();
        if number == 0 {
            return Labelling { number, labels, donors };
        }
        let draw = Seed(number as u64).named("labels");
        let mut shuffled = Vec::new();
        for cell in &self.cells {
            shuffled.clear();
            shuffled.extend(cell.iter().map(|&unit| (self.units[unit].seed.at(draw.0).0, unit)));
            shuffled.sort_unstable();
            for (&donor, &(_, unit)) in cell.iter().zip(&shuffled) {
                donors[unit] = donor;
                for &member in &self.units[unit].members {
                    labels[member] = self.labels[self.units[donor].members[0]];
                }
            }
        }
        // A group of both classes has no one label to trade, so its members trade among themselves.
        for unit in self.units.iter().filter(|unit| unit.mixed) {
            let mut rng = unit.seed.at(draw.0).rng();
            for members in unit
                .members
                .chunk_by(|&a, &b| self.design.sites.codes[a] == self.design.sites.codes[b])
            {
                let mut own: Vec<bool> =
                    members.iter().map(|&member| self.labels[member]).collect();
                own.shuffle(&mut rng);
                members.iter().zip(own).for_each(|(&member, label)| labels[member] = label);
            }
        }
        Labelling { number, labels, donors }
    }

    /// With `inner` false the inner fits are left out, which changes only the numbering of fits.
    pub fn splits(&self, labelling: &Labelling, inner: bool) -> Splits {
        self.splits_tuning(labelling, if inner { 0..usize::MAX } else { 0..0 })
    }

    /// As [`Self::splits`], for one who needs the inner fits of only these `outer` splits.
    pub fn splits_tuning(&self, labelling: &Labelling, outer: Range<usize>) -> Splits {
        let draw = Seed(labelling.number as u64);
        let dealer = FoldAssigner {
            design: self.design,
            units: &self.units,
            labels: &labelling.labels,
            draw,
        };
        if self.within_folds || labelling.number == 0 {
            return splits::build(&dealer, &self.observed, outer);
        }
        let mut assignment = dealer.assign();
        // The rule behind a user's folds is unknown, so each fold travels with its label.
        if let Scheme::Given(_) = self.design.scheme {
            for folds in &mut assignment.outer {
                *folds = labelling.donors.iter().map(|&donor| folds[donor]).collect();
            }
        }
        splits::build(&dealer, &assignment, outer)
    }

    /// Visits each labelling's number, labels and splits.
    pub fn each<E>(
        &self,
        numbers: Range<usize>,
        inner: bool,
        mut visit: impl FnMut(usize, &[bool], &Splits) -> Result<(), E>,
    ) -> Result<(), E> {
        let kept = self.keeps_splits().then(|| self.observed_splits(inner));
        numbers.map(|number| self.labelling(number)).try_for_each(|labelling| match &kept {
            Some(splits) => visit(labelling.number, &labelling.labels, splits),
            None => visit(labelling.number, &labelling.labels, &self.splits(&labelling, inner)),
        })
    }

    pub fn observed_splits(&self, inner: bool) -> Splits {
        self.splits(&self.labelling(0), inner)
    }

    fn cells(&self, within_folds: bool) -> Vec<Vec<usize>> {
        let mut cells: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, unit) in
            self.units.iter().enumerate().filter(|(_, unit)| unit.kind(&self.labels) < 2)
        {
            let places: BTreeSet<_> = unit
                .members
                .iter()
                .map(|&s| (self.design.sites.codes[s], self.design.patterns[s]))
                .collect();
            let folds = within_folds.then(|| {
                let outer: Vec<_> = self.observed.outer.iter().map(|folds| folds[index]).collect();
                (outer, self.observed.inner.get(index), self.observed.calibrates[index])
            });
            cells.entry((places, unit.stratum, folds)).or_default().push(index);
        }
        cells.into_values().collect()
    }

    /// The number of labellings that the cells allow, and Σ n p (1 − p) over them.
    fn freedom(&self, cells: &[Vec<usize>]) -> (f64, f64) {
        let counts = cells.iter().map(|cell| {
            (
                cell.len(),
                cell.iter().filter(|&&unit| self.units[unit].kind(&self.labels) == 1).count(),
            )
        });
        let families = self.units.iter().filter(|unit| unit.mixed).map(|unit| &unit.members);
        let counts =
            counts.chain(families.map(|members| {
                (members.len(), members.iter().filter(|&&s| self.labels[s]).count())
            }));
        let (log_count, variance) = counts.fold((0.0, 0.0), |(log_count, variance), (n, cases)| {
            (
                log_count + ln_binomial(n as u64, cases as u64),
                variance + (cases * (n - cases)) as f64 / n as f64,
            )
        });
        (log_count.exp().round(), variance)
    }
}
