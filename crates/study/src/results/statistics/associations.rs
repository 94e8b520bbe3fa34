//! This module sets scores against the cohort's other columns, always within a diagnostic group and
//! a site. Clinical measures and subgroups are also compared given the confounds.

use itertools::Itertools;
use orchestrator_learn::stats::adjustment::Adjustment;
use orchestrator_learn::stats::anova::Anova;
use orchestrator_learn::stats::correlation::{pearson, slope, spearman};
use orchestrator_learn::stats::describe::mean;
use orchestrator_learn::stats::{Test, bonferroni};
use orchestrator_learn::target::{TWO_CLASSES, Targets};
use orchestrator_workflow::analysis::Scheme;

use super::columns::{StatisticsColumns, complete_cases};
use super::sample::{Diagnosis, Sample};
use super::sheet::{Cells, Sheet, Sheets};
use super::tested::{Evaluated, Person};
use crate::plan::columns::CohortColumn;
use crate::results::outcome::Outcome;

pub const TARGETS: Targets = TWO_CLASSES;

const CONFOUNDS: Sheet = Sheet(
    "statistics/confounds.tsv",
    "evaluation model confound method n statistic df p_value p_bonferroni variance_explained",
);

const CLINICAL: Sheet = Sheet(
    "statistics/clinical.tsv",
    "evaluation model group column method n r df p_value p_bonferroni confounds",
);

const SUBGROUPS: Sheet = Sheet(
    "statistics/subgroups.tsv",
    "evaluation model group column level n mean other other_n other_mean t df p_value p_bonferroni confounds",
);

/// A confound earns a warning when it is significant and explains this share of the variance.
const NOTABLE: f64 = 0.05;

/// Returns the confounds that the model's scores notably depend on.
pub fn write<'a>(
    sheets: &mut Sheets,
    sample: &Sample,
    model: &Evaluated,
    scheme: Scheme,
    columns: &'a StatisticsColumns,
) -> Vec<&'a str> {
    let people = model.headline.unrelated(sample);
    let notable = confounds(sheets, model.outcome, scheme, &people, &columns.confounds);
    within_groups(sheets, model.outcome, people, columns);
    notable
}

/// Sets the decision values of unrelated `people` against the clinical measures and the subgroups.
pub fn within_groups(
    sheets: &mut Sheets,
    outcome: &Outcome,
    people: Vec<(Diagnosis, Person)>,
    columns: &StatisticsColumns,
) {
    for (group, members) in people.into_iter().into_group_map().iter().sorted_by_key(|g| g.0) {
        clinical(sheets, outcome, *group, members, columns);
        for column in &columns.subgroups {
            subgroups(sheets, outcome, *group, members, column, &columns.confounds);
        }
    }
}

/// Returns the columns that scores notably depend on.
fn confounds<'a>(
    sheets: &mut Sheets,
    outcome: &Outcome,
    scheme: Scheme,
    people: &[(Diagnosis, Person)],
    columns: &'a [CohortColumn],
) -> Vec<&'a str> {
    let people: Vec<(usize, &Person)> = people
        .iter()
        .filter_map(|(_, person)| Some((usize::from(person.label?), person)))
        .collect();
    let several_sites = !people.iter().map(|(_, person)| person.site).all_equal();
    // Where each site is scored by a fit of its own, the sites' values differ even in pure noise.
    let tests_site = several_sites && matches!(scheme, Scheme::Pooled | Scheme::Holdout);
    let family = columns.len() + usize::from(tests_site);
    let mut write = |name: &str, method: &str, n: usize, found: Option<(Test, f64)>| {
        let (test, explained) = found.unzip();
        let test = test.filter(|_| name != "site" || tests_site);
        let adjusted = test.map(|test| bonferroni(test.p_value, family));
        let row = sheets.open(&CONFOUNDS).cell(&outcome.evaluation).cell(&outcome.model).cell(name);
        row.cell(method).cell(n).test(test).numbers([adjusted, explained]).end_row();
        adjusted.is_some_and(|p| p < 0.05) && explained >= Some(NOTABLE)
    };
    let anova = |scores: &[f64], levels: &[usize], blocks: &[usize]| {
        let found = Anova::of(scores, levels, blocks)?;
        Some((found.f_test(1.0)?, found.explained))
    };
    if several_sites {
        let (scores, sites, classes): (Vec<_>, Vec<_>, Vec<_>) = people
            .iter()
            .map(|&(class, person)| (person.decision, person.site, class))
            .multiunzip();
        write("site", "anova", scores.len(), anova(&scores, &sites, &classes));
    }
    let mut notable = Vec::new();
    for column in columns {
        let (scores, values, blocks): (Vec<_>, Vec<_>, Vec<_>) = (people.iter())
            .filter_map(|&(class, person)| {
                Some((person.decision, column.value(person.subject)?, 2 * person.site + class))
            })
            .multiunzip();
        let (method, found) = if column.levels.is_empty() {
            let r = pearson(&scores, &values, &Adjustment::new(&blocks, &[]));
            ("pearson", r.map(|r| (r, r.statistic.powi(2))))
        } else {
            let levels: Vec<usize> = values.iter().map(|&level| level as usize).collect();
            ("anova", anova(&scores, &levels, &blocks))
        };
        if write(&column.name, method, scores.len(), found) {
            notable.push(column.name.as_str());
        }
    }
    notable
}

/// These are some people's decision values, their values in one column, and what both are adjusted
/// for.
struct Adjusted {
    scores: Vec<f64>,
    values: Vec<f64>,
    given: Adjustment,
    confounds: Option<String>,
}

impl Adjusted {
    /// Takes those of `people` who have the column and the confounds. A column is no confound of
    /// itself.
    fn of<'a>(
        people: impl Iterator<Item = &'a Person>,
        column: &CohortColumn,
        confounds: &[CohortColumn],
    ) -> Self {
        let mut people = people.filter(|person| column.has(person.subject)).collect_vec();
        let others = confounds.iter().filter(|confound| confound.name != column.name);
        let confounds = complete_cases(&mut people, |person| person.subject, others);
        let subjects = || people.iter().map(|person| person.subject);
        let covariates = confounds.iter().map(|own| own.covariate(subjects())).collect_vec();
        let names = confounds.iter().map(|confound| &confound.name).join(", ");
        Self {
            scores: people.iter().map(|person| person.decision).collect(),
            values: subjects().filter_map(|subject| column.value(subject)).collect(),
            given: Adjustment::new(&people.iter().map(|p| p.site).collect_vec(), &covariates),
            confounds: (!confounds.is_empty()).then_some(names),
        }
    }
}

fn clinical(
    sheets: &mut Sheets,
    outcome: &Outcome,
    group: Diagnosis,
    people: &[Person],
    columns: &StatisticsColumns,
) {
    let measured: Vec<_> = (columns.clinical.iter())
        .map(|column| (column, Adjusted::of(people.iter(), column, &columns.confounds)))
        .filter(|(_, adjusted)| !adjusted.scores.is_empty())
        .collect();
    for (column, Adjusted { scores, values, given, confounds }) in &measured {
        let tests = [pearson(scores, values, given), spearman(scores, values, given)];
        for (method, test) in ["pearson", "spearman"].into_iter().zip(tests) {
            let row = sheets.open(&CLINICAL).cell(&outcome.evaluation).cell(&outcome.model);
            row.cell(group.name()).cell(&column.name).cell(method).cell(scores.len()).test(test);
            row.cell(test.map(|test| bonferroni(test.p_value, measured.len())));
            row.cell(confounds).end_row();
        }
    }
}

fn subgroups(
    sheets: &mut Sheets,
    outcome: &Outcome,
    group: Diagnosis,
    people: &[Person],
    column: &CohortColumn,
    confounds: &[CohortColumn],
) {
    let level = |person: &Person| column.value(person.subject).map(|level| level as usize);
    let scores = people.iter().filter_map(|p| Some((level(p)?, p.decision))).into_group_map();
    let levels: Vec<usize> = scores.keys().copied().sorted().collect();
    for pair @ [first, _] in levels.iter().copied().array_combinations() {
        let row = sheets.open(&SUBGROUPS).cell(&outcome.evaluation).cell(&outcome.model);
        row.cell(group.name()).cell(&column.name);
        for level in pair {
            row.cell(&column.levels[level]).cell(scores[&level].len()).cell(mean(&scores[&level]));
        }
        let members = people.iter().filter(|p| level(p).is_some_and(|own| pair.contains(&own)));
        let Adjusted { scores, values, given, confounds } =
            Adjusted::of(members, column, confounds);
        let is_first = values.iter().map(|&own| f64::from(own as usize == first)).collect_vec();
        let test = slope(&is_first, &scores, &given);
        let family = levels.len() * (levels.len() - 1) / 2;
        row.test(test).cell(test.map(|test| bonferroni(test.p_value, family)));
        row.cell(confounds).end_row();
    }
}
