//! This module describes the flow of participants: who was listed, who was left out and why, who
//! lacks a modality, and whom each evaluation analysed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use orchestrator_tables::is_missing;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::Plan;
use orchestrator_workflow::cohort::{Class, Exclusion, OUTSIDE_CONTRAST, SubjectIndex};

use super::sample::{Sample, named};
use super::sheet::{Sheet, Sheets};
use crate::plan::{Absence, Available};

const FLOW: Sheet =
    Sheet("statistics/flow.tsv", "contrast stage modality reason controls cases others evaluation");

/// This counts the controls, the cases, and those of another or an unknown class.
pub type Tally = [usize; 3];

#[derive(Default)]
pub struct Flow<'a> {
    pub included: Tally,
    /// These are those who are not in the cohort, by their first reason.
    pub excluded: BTreeMap<&'a str, Tally>,
    /// These are those of them whose site has people in the cohort. Leaving out a whole site is a
    /// choice of sites, and selects nobody within those that stay.
    pub excluded_within_sites: Tally,
    /// These are those in the cohort who lack a modality, or a covariate that its model needs; by
    /// their first reason.
    pub lacking: BTreeMap<Option<&'a str>, BTreeMap<&'a str, Tally>>,
}

impl<'a> Flow<'a> {
    pub fn of(sample: &Sample, exclusions: &'a [Exclusion]) -> Self {
        let place = |classes| place(classes, sample.contrast);
        let mut flow = Self::default();
        let sites: HashSet<&String> = sample.sites.names.iter().collect();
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
                None => {
                    let class = place(&row.classes);
                    flow.excluded_within_sites[class] += usize::from(sites.contains(&row.site));
                    (&mut flow.excluded, class)
                }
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
        let mut write = |stage, modality, reason, tally| {
            write_row(sheets, (contrast, None), stage, (modality, reason), tally);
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

/// Writes how many of the cohort the evaluation `name` left out, by their first reason, and how
/// many it analysed.
pub fn write_evaluation(
    sheets: &mut Sheets,
    workflow: &Workflow,
    available: &dyn Available,
    name: &str,
    analysed: &BTreeSet<SubjectIndex>,
) {
    let evaluation = &workflow.evaluations[name];
    let (contrast, models) = (evaluation.question(), Plan::names(workflow, evaluation));
    let plans = models.into_iter().map(|model| Plan::of(workflow, model)).collect_vec();
    let (mut kept, mut left_out) = ([0; 3], BTreeMap::<_, Tally>::new());
    for (index, subject) in available.cohort().indexed() {
        let class = place(&subject.classes, contrast);
        if analysed.contains(&index) {
            kept[class] += 1;
            continue;
        }
        let cause = match available.absence(evaluation, index) {
            Some(Absence::Contrast) => (None, OUTSIDE_CONTRAST),
            Some(Absence::Site) => (None, "at a site that it does not use"),
            Some(Absence::Required(modality)) => (Some(modality), "required, but missing"),
            None if plans.iter().any(|plan| available.admits(plan, index)) => {
                match evaluation.target {
                    Some(_) => (None, "at a site with too few people to train on"),
                    None => (None, "at a site with too few cases or controls"),
                }
            }
            None => (None, "without the data of any model"),
        };
        left_out.entry(cause).or_default()[class] += 1;
    }
    for ((modality, reason), tally) in left_out {
        write_row(sheets, (contrast, Some(name)), "left-out", (modality, Some(reason)), tally);
    }
    write_row(sheets, (contrast, Some(name)), "analysed", (None, None), kept);
}

fn write_row(
    sheets: &mut Sheets,
    (contrast, evaluation): (&str, Option<&str>),
    stage: &str,
    (modality, reason): (Option<&str>, Option<&str>),
    [controls, cases, others]: Tally,
) {
    let row = sheets.open(&FLOW).cell(named(contrast));
    row.row(&[&stage, &modality, &reason, &controls, &cases, &others, &evaluation]);
}

/// Returns a subject's place in a [`Tally`].
fn place(classes: &BTreeMap<String, Class>, contrast: &str) -> usize {
    match Class::in_question(classes, contrast) {
        Some(Class::Control) => 0,
        Some(Class::Case) => 1,
        _ => 2,
    }
}

pub fn total<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> Tally {
    tallies.into_iter().fold([0; 3], |sum, tally| std::array::from_fn(|at| sum[at] + tally[at]))
}
