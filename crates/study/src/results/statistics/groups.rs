//! This module compares the scores of diagnostic groups within sites, those outside the two classes
//! included.

use itertools::Itertools;
use orchestrator_learn::stats::anova::Anova;
use orchestrator_learn::stats::chi_squared::association;
use orchestrator_learn::stats::describe::{mean, quantiles, standard_deviation};
use orchestrator_learn::stats::{Test, bonferroni};
use orchestrator_learn::target::{TWO_CLASSES, Targets};
use orchestrator_tables::Writer;

use super::sample::{Diagnosis, Sample};
use super::sheet::{Cells, Sheet, Sheets};
use super::tested::{Evaluated, Person, Tested, is_set, set_predictions};

pub const TARGETS: Targets = TWO_CLASSES;

const GROUPS: Sheet = Sheet(
    "statistics/groups.tsv",
    "evaluation model test group n called_case share_called_case adjusted_residual
     mean sd p5 p25 median p75 p95",
);

const TESTS: Sheet = Sheet(
    "statistics/group_tests.tsv",
    "evaluation model test method group other design_effect
     statistic df p_value error_df p_bonferroni",
);

/// With more groups than this, as when a label is free text, they are described but not tested.
pub const MOST_GROUPS: usize = 20;

/// Writes the rows of everyone, and of each named test set.
pub fn write(sheets: &mut Sheets, sample: &Sample, model: &Evaluated) {
    let outcome = model.outcome;
    let mut of_set = |test: &str, tested: &Tested| {
        let key = [outcome.evaluation.as_str(), &outcome.model, test];
        compare(sheets, key, &tested.unrelated(sample), tested.sampling.design_effect);
    };
    of_set("all", &model.headline);
    for set in outcome.cells.iter().filter(|cell| is_set(cell)) {
        of_set(&set.test, &Tested::of(set_predictions(outcome, set), sample, outcome.site_weights));
    }
}

/// Tests the decision values of two kinds of people against each other within sites, with
/// `Some(true)` first.
fn two_sample<'a>(
    people: impl IntoIterator<Item = (Option<bool>, &'a Person)>,
    design_effect: f64,
) -> Option<Test> {
    let (values, sides, sites): (Vec<_>, Vec<_>, Vec<_>) = people
        .into_iter()
        .filter_map(|(first, person)| Some((person.decision, usize::from(!first?), person.site)))
        .multiunzip();
    Anova::of(&values, &sides, &sites)?.t_test(design_effect)
}

/// Returns whether `value` is the first of two, the second, or neither.
pub fn side<T: PartialEq>(value: T, pair: [T; 2]) -> Option<bool> {
    pair.iter().position(|member| *member == value).map(|position| position == 0)
}

fn begin<'a>(table: &'a mut Writer, key: [&str; 3]) -> &'a mut Writer {
    key.into_iter().fold(table, |row, name| row.cell(name))
}

fn compare(
    sheets: &mut Sheets,
    key: [&str; 3],
    people: &[(Diagnosis, Person)],
    design_effect: f64,
) {
    let groups: Vec<Diagnosis> = people.iter().map(|(group, _)| *group).sorted().dedup().collect();
    let (codes, values, called, sites): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = people
        .iter()
        .map(|(group, person)| {
            let code = groups.partition_point(|lower| lower < group);
            (code, person.decision, usize::from(person.decision > 0.0), person.site)
        })
        .multiunzip();
    let testable = (2..=MOST_GROUPS).contains(&groups.len());
    let rates = testable.then(|| association(&codes, &called, &sites)).flatten();
    let by_group = codes.iter().copied().zip(values.iter().copied()).into_group_map();
    for (code, group) in groups.iter().enumerate() {
        let own = &by_group[&code];
        let called = own.iter().filter(|&&value| value > 0.0).count();
        let residual = rates.as_ref().and_then(|rates| rates.residuals[[code, 1]]);
        let row = begin(sheets.open(&GROUPS), key).cell(group.name()).cell(own.len()).cell(called);
        row.cell(called as f64 / own.len() as f64).cell(residual);
        row.cell(mean(own)).cell(standard_deviation(own));
        row.numbers(quantiles(own, [0.05, 0.25, 0.5, 0.75, 0.95])).end_row();
    }
    if !testable {
        return;
    }

    let mut write =
        |method: &str, pair: Option<[Diagnosis; 2]>, effect: f64, test, error_df, family| {
            let row = begin(sheets.open(&TESTS), key).cell(method);
            row.cell(pair.map(|pair| pair[0].name())).cell(pair.map(|pair| pair[1].name()));
            let adjusted = Option::map(test, |test: Test| bonferroni(test.p_value, family));
            row.cell(effect).test(test).numbers([error_df, adjusted]).end_row();
        };
    let chi_squared = rates.and_then(|rates| {
        let Test { statistic, df, .. } = rates.test;
        Some(Test { statistic, ..Test::chi_squared(statistic / design_effect, df)? })
    });
    write("chi-squared", None, design_effect, chi_squared, None, 1);
    let anova = Anova::of(&values, &codes, &sites);
    let f = anova.and_then(|anova| anova.f_test(design_effect));
    write("anova", None, design_effect, f, anova.map(|anova| anova.error_df), 1);
    let family = groups.len() * (groups.len() - 1) / 2;
    for (index, &lower) in groups.iter().enumerate() {
        for &higher in &groups[index + 1..] {
            let pair = [higher, lower];
            let effect = if pair.iter().any(|g| g.is_trained_on()) { design_effect } else { 1.0 };
            let sides = people.iter().map(|(group, person)| (side(*group, pair), person));
            write("t", Some(pair), effect, two_sample(sides, effect), None, family);
        }
    }
}
