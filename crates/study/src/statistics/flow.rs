//! The flow of participants: who was listed, who was left out and why, and who lacks a modality.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use orchestrator_tables::is_missing;
use orchestrator_workflow::cohort::{Class, Exclusion};

use super::sample::{Sample, named};
use super::sheet::{Sheet, Sheets};

const FLOW: Sheet =
    Sheet("statistics/flow.tsv", "contrast stage modality reason controls cases others");

/// Controls, cases, and those of another or an unknown class.
pub type Tally = [usize; 3];

pub struct Flow<'a> {
    pub included: Tally,
    /// Those who are not in the cohort, by their first reason.
    pub excluded: BTreeMap<&'a str, Tally>,
    /// Those in the cohort who lack a modality or, under `None`, a covariate; by their first reason.
    pub lacking: BTreeMap<Option<&'a str>, BTreeMap<&'a str, Tally>>,
}

impl<'a> Flow<'a> {
    pub fn of(sample: &Sample, exclusions: &'a [Exclusion]) -> Self {
        let place = |classes: &BTreeMap<String, Class>| match classes.get(sample.contrast) {
            Some(Class::Control) => 0,
            Some(Class::Case) => 1,
            _ => 2,
        };
        let mut flow =
            Self { included: [0; 3], excluded: BTreeMap::new(), lacking: BTreeMap::new() };
        let mut members = HashMap::new();
        for subject in sample.subjects {
            flow.included[place(&subject.classes)] += 1;
            members.insert((&subject.site, &subject.id), place(&subject.classes));
        }
        // Rows without an id cannot be told apart, so each counts.
        let distinct = exclusions.iter().enumerate().unique_by(|&(index, row)| {
            let is_member = members.contains_key(&(&row.site, &row.id));
            let modality = row.modality.as_ref().filter(|_| is_member);
            (&row.site, &row.id, modality, is_missing(&row.id).then_some(index))
        });
        for (_, row) in distinct {
            let (reasons, class) = match members.get(&(&row.site, &row.id)) {
                Some(&class) => (flow.lacking.entry(row.modality.as_deref()).or_default(), class),
                None => (&mut flow.excluded, place(&row.classes)),
            };
            // What follows the colon concerns one subject.
            let reason = row.reason.split_once(": ").map_or(row.reason.as_str(), |(kind, _)| kind);
            reasons.entry(reason).or_default()[class] += 1;
        }
        flow
    }

    pub fn listed(&self) -> Tally {
        total(self.excluded.values().chain([&self.included]))
    }

    pub fn write(&self, sheets: &mut Sheets, contrast: &str) {
        let mut write = |stage: &str, modality: Option<&str>, reason: Option<&str>, n: Tally| {
            let row = sheets.open(&FLOW).cell(named(contrast));
            row.row(&[&stage, &modality, &reason, &n[0], &n[1], &n[2]]);
        };
        write("listed", None, None, self.listed());
        for (reason, &tally) in &self.excluded {
            write("excluded", None, Some(reason), tally);
        }
        write("included", None, None, self.included);
        for (&modality, reasons) in &self.lacking {
            for (reason, &tally) in reasons {
                write("lacking", modality, Some(reason), tally);
            }
        }
    }
}

pub fn total<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> Tally {
    tallies.into_iter().fold([0; 3], |sum, tally| std::array::from_fn(|at| sum[at] + tally[at]))
}
