//! For every step, learner and fusion of a target, held-out values change no prediction.

use std::collections::BTreeMap;

use super::{CLASSES, NUMBER, Scored, evaluation};
use crate::evaluation::cohort::NOISE;
use crate::evaluation::contract::{FUSIONS, LEARNERS, NUMBER_LEARNERS, NUMBER_STEPS, STEPS};
use crate::evaluation::contract::{model_names, models};
use crate::sandbox::Row;

/// Keeps the entries that name none of these kinds.
fn without<T: Copy>(list: &[T], text: impl Fn(T) -> &'static str, kinds: &[&str]) -> Vec<T> {
    let is_kept = |entry: &T| kinds.iter().all(|kind| !text(*entry).contains(kind));
    list.iter().copied().filter(is_kept).collect()
}

fn number_models() -> String {
    let mut steps = without(&STEPS, |step| step, &["rank-sum", "downsample"]);
    steps.extend(NUMBER_STEPS);
    let fusions = without(&FUSIONS, |(kind, _)| kind, &["easy-mkl", "soft-vote", "binary-vote"]);
    models("ridge", &steps, &NUMBER_LEARNERS, &fusions)
}

fn class_models() -> String {
    let steps = without(&STEPS, |step| step, &["rank-sum"]);
    let fusions = without(&FUSIONS, |(kind, _)| kind, &["easy-mkl", "binary-vote"]);
    models("ridge", &steps, &LEARNERS, &fusions)
}

fn held_out_values_change_nothing(target: &str, blocks: &str, table: &str, columns: &[&str]) {
    let in_fold_one: &dyn Fn(usize, usize) -> bool = &|place, _| place % 4 == 0;
    let at_site_one: &dyn Fn(usize, usize) -> bool = &|_, site| site == 0;
    for (scheme, more, held_out) in [
        ("pooled", "splits = \"folds.tsv\"", in_fold_one),
        ("leave-one-site-out", "inner_folds = 3", at_site_one),
        ("leave-one-site-out", "inner = \"sites\"\nnew_site = \"adapt\"", at_site_one),
    ] {
        let mut study = Scored::new(1, &[(12, 16), (14, 14), (16, 12)]);
        let sandbox = study.sandbox(NOISE, 2.0);
        study.cohort.write_folds(&sandbox, 4);
        let predictions = |study: &Scored| {
            study.write_participants(&sandbox);
            sandbox.submit(&format!("{blocks}{}", evaluation("e", target, scheme, more)));
            let entry = |row: Row| {
                let key = ["model", "id", "class"].map(|column| row.get(column).cloned());
                (key, columns.iter().map(|column| row[*column].clone()).collect::<Vec<_>>())
            };
            let (first, rest): (Vec<Row>, Vec<Row>) =
                sandbox.rows(table, &[]).into_iter().partition(|row| row["fold"] == "1");
            [first, rest].map(|rows| rows.into_iter().map(entry).collect::<BTreeMap<_, _>>())
        };
        let [first, rest] = predictions(&study);
        for (place, person) in study.cohort.people.iter().enumerate() {
            if held_out(place, person.site) {
                study.scores[place] = 300.0 - 2.0 * study.scores[place];
                study.stages[place] = (study.stages[place] + 1) % 3;
            }
        }
        let [changed_first, changed_rest] = predictions(&study);
        assert!(first.len() >= 21 * model_names(blocks).count());
        for (subject, values) in &first {
            assert_ne!(values[0], "n/a", "{subject:?}");
            assert_eq!(values, &changed_first[subject], "{subject:?} under {scheme} {more}");
        }
        assert_ne!(rest, changed_rest, "the changed values train the other folds");
    }
}

#[test]
fn held_out_numbers_change_no_estimate() {
    let blocks = NUMBER.to_owned() + &number_models();
    held_out_values_change_nothing("score", &blocks, "predictions", &["estimate"]);
}

#[test]
fn held_out_classes_change_no_probability() {
    let blocks = CLASSES.to_owned() + &class_models();
    let columns = ["decision", "probability"];
    held_out_values_change_nothing("stage", &blocks, "class_probabilities", &columns);
}
