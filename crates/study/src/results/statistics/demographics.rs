//! This module describes who was analysed, by site and group, and whether cases and controls
//! differ.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_learn::stats::Test;
use orchestrator_learn::stats::anova::Anova;
use orchestrator_learn::stats::chi_squared::association;
use orchestrator_learn::stats::describe::{mean, standard_deviation};
use orchestrator_workflow::cohort::SubjectIndex;

use super::groups::side;
use super::sample::{Diagnosis, Sample, SiteCounts, class_totals, named};
use super::sheet::{Cells, Sheet, Sheets};
use crate::plan::columns::CohortColumn;

const DEMOGRAPHICS: Sheet = Sheet(
    "statistics/demographics.tsv",
    "contrast site group column level n share mean sd statistic df p_value",
);

pub fn write(
    sheets: &mut Sheets,
    sample: &Sample,
    analysed: &BTreeSet<SubjectIndex>,
    columns: &[CohortColumn],
) {
    let members: Vec<(SubjectIndex, Diagnosis)> =
        analysed.iter().filter_map(|&i| Some((i, sample.group(i)?))).collect();
    for site in members.chunk_by(|a, b| sample.site(a.0) == sample.site(b.0)) {
        describe(sheets, sample, &sample.sites.names[sample.site(site[0].0)], site, columns);
    }
    describe(sheets, sample, "all", &members, columns);
}

/// Writes the counts alone, where nothing else is known of the participants.
pub fn write_counts(sheets: &mut Sheets, contrast: &str, sites: &[SiteCounts]) {
    for (site, counts) in sites.iter().chain([&("all".to_owned(), class_totals(sites))]) {
        for (group, &n) in [Diagnosis::Controls, Diagnosis::Cases].into_iter().zip(counts) {
            let row =
                sheets.open(&DEMOGRAPHICS).cell(named(contrast)).cell(site).cell(group.name());
            row.numbers([None; 2]).cell(n).cell(n as f64 / (counts[0] + counts[1]) as f64);
            row.numbers([None; 2]).test(None).end_row();
        }
    }
}

fn describe(
    sheets: &mut Sheets,
    sample: &Sample,
    site: &str,
    members: &[(SubjectIndex, Diagnosis)],
    columns: &[CohortColumn],
) {
    let tests: Vec<_> = columns.iter().map(|column| difference(sample, members, column)).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &(subject, group) in members {
        groups.entry(group).or_default().push(subject);
    }
    for (group, subjects) in groups {
        let mut write =
            |column: Option<&String>, level: Option<&String>, n: usize, numbers: [_; 3], test| {
                let row = sheets.open(&DEMOGRAPHICS).cell(named(sample.contrast)).cell(site);
                row.cell(group.name()).cell(column).cell(level).cell(n);
                row.numbers(numbers).test(test).end_row();
            };
        let share = subjects.len() as f64 / members.len() as f64;
        write(None, None, subjects.len(), [Some(share), None, None], None);
        for (column, test) in columns.iter().zip(&tests) {
            let test = test.filter(|_| group.is_trained_on());
            let values: Vec<f64> = subjects.iter().filter_map(|&i| column.value(i)).collect();
            if column.levels.is_empty() {
                let numbers = [None, mean(&values), standard_deviation(&values)];
                write(Some(&column.name), None, values.len(), numbers, test);
            }
            for (code, level) in column.levels.iter().enumerate() {
                let n = values.iter().filter(|&&value| value as usize == code).count();
                let share = (!values.is_empty()).then(|| n as f64 / values.len() as f64);
                write(Some(&column.name), Some(level), n, [share, None, None], test);
            }
        }
    }
}

/// Tests cases against controls within sites, by t for a quantity and by chi-squared for
/// categories.
fn difference(
    sample: &Sample,
    members: &[(SubjectIndex, Diagnosis)],
    column: &CohortColumn,
) -> Option<Test> {
    let (values, classes, sites): (Vec<_>, Vec<_>, Vec<_>) = members
        .iter()
        .filter_map(|&(subject, group)| {
            let case = side(group, [Diagnosis::Cases, Diagnosis::Controls])?;
            Some((column.value(subject)?, usize::from(!case), sample.site(subject)))
        })
        .multiunzip();
    if column.levels.is_empty() {
        return Anova::of(&values, &classes, &sites)?.t_test(1.0);
    }
    let levels: Vec<usize> = values.iter().map(|&level| level as usize).collect();
    Some(association(&classes, &levels, &sites)?.test)
}
