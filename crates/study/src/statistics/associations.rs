//! Scores against the cohort's other columns, always within a diagnostic group and a site.

use itertools::Itertools;
use orchestrator_learn::stats::anova::Anova;
use orchestrator_learn::stats::correlation::{pearson, spearman};
use orchestrator_learn::stats::describe::mean;
use orchestrator_learn::stats::{Test, bonferroni};

use super::columns::{Column, Columns};
use super::groups::{side, two_sample};
use super::sample::{Group, Sample};
use super::sheet::{Cells, Sheet, Sheets};
use super::tested::{Evaluated, Person};
use crate::outcome::Outcome;

const CONFOUNDS: Sheet = Sheet(
    "statistics/confounds.tsv",
    "evaluation model confound method n statistic df p_value p_bonferroni variance_explained",
);

const CLINICAL: Sheet = Sheet(
    "statistics/clinical.tsv",
    "evaluation model group column method n r df p_value p_bonferroni",
);

const SUBGROUPS: Sheet = Sheet(
    "statistics/subgroups.tsv",
    "evaluation model group column level n mean other other_n other_mean t df p_value p_bonferroni",
);

/// A confound earns a warning when it is significant and explains this share of the variance.
const NOTABLE: f64 = 0.05;

/// Returns the confounds that the model's scores notably depend on.
pub fn write<'a>(
    sheets: &mut Sheets,
    sample: &Sample,
    model: &Evaluated,
    columns: &'a Columns,
) -> Vec<&'a str> {
    let people = model.headline.unrelated(sample);
    let notable = confounds(sheets, model.outcome, &people, &columns.confounds);
    for (group, members) in people.into_iter().into_group_map().iter().sorted_by_key(|g| g.0) {
        clinical(sheets, model.outcome, *group, members, &columns.clinical);
        for column in &columns.subgroups {
            subgroups(sheets, model.outcome, *group, members, column);
        }
    }
    notable
}

/// Returns the columns that scores notably depend on.
fn confounds<'a>(
    sheets: &mut Sheets,
    outcome: &Outcome,
    people: &[(Group, Person)],
    columns: &'a [Column],
) -> Vec<&'a str> {
    let people: Vec<(usize, &Person)> = people
        .iter()
        .filter_map(|(_, person)| Some((usize::from(person.label?), person)))
        .collect();
    let several_sites = !people.iter().map(|(_, person)| person.site).all_equal();
    let family = columns.len() + usize::from(several_sites);
    let mut write = |name: &str, method: &str, n: usize, found: Option<(Test, f64)>| {
        let (test, explained) = found.unzip();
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
                Some((person.decision, column.values[person.subject]?, 2 * person.site + class))
            })
            .multiunzip();
        let (method, found) = if column.levels.is_empty() {
            ("pearson", pearson(&scores, &values, &blocks).map(|r| (r, r.statistic.powi(2))))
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

fn clinical(
    sheets: &mut Sheets,
    outcome: &Outcome,
    group: Group,
    people: &[Person],
    columns: &[Column],
) {
    let measured: Vec<_> = (columns.iter())
        .map(|column| {
            let row = |p: &Person| Some((p.decision, column.values[p.subject]?, p.site));
            (column, people.iter().filter_map(row).collect::<(Vec<_>, Vec<_>, Vec<_>)>())
        })
        .filter(|(_, (scores, ..))| !scores.is_empty())
        .collect();
    for (column, (scores, values, sites)) in &measured {
        let tests = [pearson(scores, values, sites), spearman(scores, values, sites)];
        for (method, test) in ["pearson", "spearman"].into_iter().zip(tests) {
            let row = sheets.open(&CLINICAL).cell(&outcome.evaluation).cell(&outcome.model);
            row.cell(group.name()).cell(&column.name).cell(method).cell(scores.len()).test(test);
            row.cell(test.map(|test| bonferroni(test.p_value, measured.len()))).end_row();
        }
    }
}

fn subgroups(
    sheets: &mut Sheets,
    outcome: &Outcome,
    group: Group,
    people: &[Person],
    column: &Column,
) {
    let level = |person: &Person| column.values[person.subject].map(|level| level as usize);
    let scores = people.iter().filter_map(|p| Some((level(p)?, p.decision))).into_group_map();
    let levels: Vec<usize> = scores.keys().copied().sorted().collect();
    for (index, &first) in levels.iter().enumerate() {
        for &second in &levels[index + 1..] {
            let row = sheets.open(&SUBGROUPS).cell(&outcome.evaluation).cell(&outcome.model);
            row.cell(group.name()).cell(&column.name);
            for level in [first, second] {
                row.cell(&column.levels[level])
                    .cell(scores[&level].len())
                    .cell(mean(&scores[&level]));
            }
            let pair = [Some(first), Some(second)];
            let test = two_sample(people.iter().map(|p| (side(level(p), pair), p)), 1.0);
            let family = levels.len() * (levels.len() - 1) / 2;
            row.test(test).cell(test.map(|test| bonferroni(test.p_value, family))).end_row();
        }
    }
}
