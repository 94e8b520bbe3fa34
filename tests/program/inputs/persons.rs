//! One person never counts as several.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const CHECK: [&str; 2] = ["check", "w.toml"];

/// Subjects 0 and 2 are one person, as are 1 and 3, and so on.
fn person(subject: usize) -> usize {
    subject / 4 * 2 + subject % 2
}

/// Returns the most folds that one person is tested in.
fn most_folds(sandbox: &Sandbox, ids: impl Fn(usize) -> String) -> usize {
    sandbox.succeeds(&["submit", "w.toml", "--out", "r"]);
    let mut folds = BTreeMap::<_, BTreeSet<_>>::new();
    for row in sandbox.table("r/predictions.tsv") {
        let subject = (0..SUBJECTS).find(|&at| ids(at) == row["id"]).unwrap();
        folds.entry(person(subject)).or_default().insert(row["fold"].clone());
    }
    folds.values().map(BTreeSet::len).max().unwrap()
}

#[test]
fn sessions_in_ids_stay_on_one_side_of_every_split() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let ids = |at: usize| format!("sub-{:02}_ses-{}", person(at), at / 2 % 2);
    for (file, table) in [("people.csv", people()), ("t.csv", features())] {
        sandbox.write(
            file,
            edit(&table, |row, column, _| (row > 0 && column == 0).then(|| ids(row - 1))),
        );
    }
    assert_eq!(most_folds(&sandbox, ids), 1);
    assert!(
        sandbox.succeeds(&CHECK).stdout.contains("24 subjects are sessions or runs of 12 people")
    );
    sandbox.write("w.toml", [COHORT, "group_by = []\n", TABLE, MODEL].concat());
    assert_eq!(most_folds(&sandbox, ids), 2);
}

#[test]
fn a_column_that_names_the_person_needs_a_decision() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    // One number is one person, however it is spelled.
    let number = |at: usize| format!("{}{}", 1 + person(at), ["", ".0"][at / 2 % 2]);
    sandbox.write("people.csv", with_column(&people(), "Subject", number));
    sandbox.refuses(
        &CHECK,
        &["people.csv", "`Subject` names one person in several rows", "group_by = []"],
    );
    sandbox.write("w.toml", [COHORT, "group_by = []\n", TABLE, MODEL].concat());
    sandbox.succeeds(&CHECK);
    sandbox.write("w.toml", [COHORT, "group_by = \"subject\"\n", TABLE, MODEL].concat());
    assert_eq!(most_folds(&sandbox, id), 1);
}

#[test]
fn where_chooses_a_visit_in_a_table_of_features() {
    let sandbox = study(&[COHORT, TABLE]);
    let later =
        edit(&features(), |row, column, cell| (row > 0 && column > 0).then(|| format!("1{cell}")));
    let visits = [(later, "ses-2"), (features(), "ses-1")]
        .map(|(table, visit)| with_column(&table, "session", |_| visit.to_owned()));
    sandbox.write("t.csv", visits.concat());
    sandbox.refuses(&CHECK, &["a second row for the id", "`where`"]);
    let first = "where = { session = \"ses-1\" }\n";
    sandbox.write("w.toml", [COHORT, TABLE, first].concat());
    assert_eq!(extract(&sandbox).0, all_values());
    // The cohort's own choice of a visit serves for such a table too.
    sandbox.write("people.csv", with_column(&people(), "session", |_| "ses-1".to_owned()));
    sandbox.write("w.toml", [COHORT, first, TABLE].concat());
    assert_eq!(extract(&sandbox).0, all_values());
}

#[test]
fn columns_that_number_the_rows_or_name_people_are_no_features() {
    let sandbox = study(&[COHORT, TABLE]);
    type Cell = fn(usize) -> String;
    let columns: [(&str, Cell); 6] = [
        ("X.1", |at| (at * 7 % 24).to_string()),
        ("index", |at| format!("{}.0", 30 - at)),
        ("Sub-brick", |_| "0".to_owned()),
        ("laufend", |at| (at + at / 5).to_string()),
        ("copy", id),
        ("subject_id", |at| (50_100 - at).to_string()),
    ];
    sandbox.write(
        "t.csv",
        columns.iter().fold(features(), |table, (name, cell)| with_column(&table, name, cell)),
    );
    let (values, warnings) = extract(&sandbox);
    assert_eq!(values, all_values());
    assert!(warnings.contains("`laufend`, `copy`, `subject_id`"), "{warnings}");
}
