//! Writes the `[target.NAME]` blocks that a cohort's table suggests.

use super::cohort::Cohort;
use super::columns::{holds_numbers, named, values};
use super::draft::{Draft, list, text};
use super::words;

/// A column with fewer values than this holds age groups.
const MIN_AGES: usize = 5;

fn age(cohort: &Cohort) -> Option<usize> {
    let table = cohort.table;
    named(table, words::AGE, |at| holds_numbers(table, at) && values(table, at).len() >= MIN_AGES)
}

/// Returns the column of ages if the draft predicts it, which it does where there is no diagnosis.
pub fn predicted_age(cohort: &Cohort) -> Option<usize> {
    age(cohort).filter(|_| cohort.label.is_none())
}

pub fn write(draft: &mut Draft, cohort: &Cohort) {
    if let Some(column) = predicted_age(cohort) {
        draft.block("target.age");
        draft.key("column", text(cohort.name(column)), "or any other column of numbers");
        return draft.note(format!(
            "no column of diagnoses was found, so the models predict {}; to tell cases from \
             controls instead, give [cohort] a `label`, a `case` and a `control`",
            text(cohort.name(column))
        ));
    }
    let Some(label) = cohort.label else { return };
    let mut groups: Vec<&str> = values(cohort.table, label).values().map(|own| own.0).collect();
    groups.sort_by_key(|group| words::rank(group, words::CONTROL).is_none());
    if groups.len() > 2 {
        draft.comment("\nTo tell all the groups apart, give an evaluation `target = \"group\"`:");
        draft.comment("[target.group]");
        draft.option("column", text(cohort.name(label)), "");
        draft.option("classes", list(&groups), "the controls come first");
    }
    if let Some(column) = age(cohort) {
        draft
            .comment("\nTo predict age, give an evaluation `target = \"age\"`, and models that do");
        draft.comment("not have age as a covariate:\n[target.age]");
        draft.option("column", text(cohort.name(column)), "");
        if words::rank(groups[0], words::CONTROL).is_some() {
            let controls = format!("{{ {} = {} }}", text(cohort.name(label)), text(groups[0]));
            draft.option("where", controls, "the others are scored, and their gaps compared");
        }
    }
}
