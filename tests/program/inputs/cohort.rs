//! Tests who is in the cohort, at which site and in which group.

use super::*;

const CHECK: [&str; 2] = ["check", "w.toml"];

/// Returns the predictions of a run of `w.toml`.
fn predictions(sandbox: &Sandbox) -> String {
    sandbox.succeeds(&["submit", "w.toml", "--out", "r"]);
    sandbox.read("r/predictions.tsv")
}

/// Returns the header and some of the subjects, in some of the columns.
pub(super) fn part(table: &str, has: impl Fn(usize) -> bool, columns: &[usize]) -> String {
    let lines = table.lines().enumerate().filter(|&(row, _)| row == 0 || has(row - 1));
    let cells = lines.map(|(_, line)| line.split(',').collect::<Vec<_>>());
    cells
        .map(|cells| columns.iter().map(|&at| cells[at]).collect::<Vec<_>>().join(",") + "\n")
        .collect()
}

#[test]
fn a_cohort_in_several_files_is_the_cohort_of_one() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let whole = predictions(&sandbox);
    let files = "[\"ages.csv\", \"patients.csv\", \"controls.csv\"]";
    sandbox.write("w.toml", [&COHORT.replace("\"people.csv\"", files), TABLE, MODEL].concat());
    sandbox.write("patients.csv", part(&people(), |at| at % 2 == 0, &[0, 1, 2, 4]));
    sandbox.write("controls.csv", part(&people(), |at| at % 2 == 1, &[2, 0, 4, 1]));
    let ages = part(&people(), |_| true, &[0, 3, 4]).replace("\n0", "\nsub-") + "stranger,40,M\n";
    sandbox.write("ages.csv", ages.replace(',', ";").replace('.', ","));
    assert_eq!(predictions(&sandbox), whole);

    sandbox.write("ages.csv", set(&ages, (3, 2), "M"));
    sandbox.refuses(&CHECK, &["ages.csv:4", "`sex` differs", "patients.csv:3"]);
    sandbox.write("ages.csv", &ages);
    sandbox.write("controls.csv", part(&people(), |at| at != 2, &[0, 1, 2, 4]));
    sandbox.refuses(&CHECK, &["controls.csv:2", "`001` is already at patients.csv:2"]);
}

#[test]
fn a_site_may_be_called_na() {
    let sandbox = study(&[COHORT, TABLE]);
    let renamed = people().replace(",b,", ",NA,");
    sandbox.write("people.csv", &renamed);
    sandbox.write("t.csv", with_column(&features(), "site", |at| site(at).replace('b', "NA")));
    let (values, warnings) = extract(&sandbox);
    assert!(
        values.nrows() == SUBJECTS && warnings.contains("`NA` is taken for the name of a site")
    );

    // In a table that also writes it for a missing age, only the workflow can say so.
    sandbox.write("people.csv", set(&renamed, (1, 3), "NA"));
    assert_eq!(extract(&sandbox).0.nrows(), SUBJECTS / 2);
    assert!(column(&sandbox, "x/excluded.tsv", "reason")[0].contains("site is `NA`"));
    for key in ["sites = [\"a\", \"NA\"]\n", "recode = { site = { NA = \"naples\" } }\n"] {
        sandbox.write("w.toml", [COHORT, key, TABLE].concat());
        assert_eq!(extract(&sandbox).0.nrows(), SUBJECTS, "{key}");
    }
}

#[test]
fn a_code_is_one_value_however_it_is_spelled() {
    let cohort = COHORT.replace("\"sz\"", "1").replace("\"hc\"", "2");
    let sandbox = study(&[&cohort, TABLE, MODEL]);
    let coded =
        people().replace(",a,", ",7,").replace(",b,", ",8,").replace("sz", "1").replace("hc", "2");
    sandbox.write("people.csv", &coded);
    let plain = predictions(&sandbox);
    let respelled = |row: usize, column, cell: &str| match (row % 5, column) {
        (1, 1 | 2) => Some(format!("{cell}.0")),
        (2, 1 | 2) => Some(format!("0{cell}")),
        _ => None,
    };
    sandbox.write("people.csv", edit(&coded, respelled));
    sandbox.write("t.csv", with_column(&features(), "site", |at| format!("{}.00", 7 + at / 12)));
    assert_eq!(predictions(&sandbox), plain);
}

#[test]
fn only_a_damaged_cell_that_is_used_is_refused() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let latin = |table: String| table.chars().map(|c| c as u8).collect::<Vec<_>>();
    sandbox.write("people.csv", latin(set(&people(), (3, 5), "5 µg")));
    sandbox.succeeds(&CHECK);
    for column in 0..5 {
        sandbox.write("people.csv", latin(set(&people(), (3, column), "é")));
        sandbox.refuses(&CHECK, &["people.csv:4", "UTF-8"]);
        sandbox.write("people.csv", set(&people(), (3, column), "#REF!"));
        sandbox.refuses(&CHECK, &["people.csv:4", "`#REF!`", "formula"]);
    }
    sandbox.write("people.csv", people());
    sandbox.write("t.csv", latin(features().replace("f3", "mm³")));
    sandbox.refuses(&CHECK, &["t.csv:1", "UTF-8"]);
}

#[test]
fn an_error_or_a_code_is_no_fold() {
    let model = MODEL.replace("folds = 3", "splits = \"folds.csv\"");
    let sandbox = study(&[COHORT, TABLE, &model]);
    let folds =
        with_column(&part(&people(), |_| true, &[0]), "fold", |at| (at / 2 % 3).to_string());
    sandbox.write("folds.csv", set(&folds, (5, 1), "2.0"));
    sandbox.succeeds(&CHECK);
    for cell in ["#DIV/0!", "-1", "?"] {
        sandbox.write("folds.csv", set(&folds, (5, 1), cell));
        sandbox.refuses(&CHECK, &["folds.csv:6", cell, "`n/a`"]);
    }
}

#[test]
fn a_contrast_names_the_other_groups_by_its_own_label() {
    let contrast = "[contrast.kind]\nlabel = \"kind\"\ncase = \"x\"\ncontrol = \"y\"\n";
    let sandbox = study(&[COHORT, TABLE, contrast, MODEL, "contrast = \"kind\"\n"]);
    let kind = |at: usize| ["x", "y", "z"][at % 3].to_owned();
    sandbox.write("people.csv", with_column(&people(), "kind", kind));
    assert!(sandbox.succeeds(&CHECK).stdout.contains("never trained on: z (8)"));
    predictions(&sandbox);
    assert_eq!(column(&sandbox, "r/statistics/groups.tsv", "group"), ["controls", "z", "cases"]);
    for row in sandbox.table("r/predictions.tsv") {
        assert_eq!(row["group"], kind(row["id"].parse::<usize>().unwrap() - 1));
    }
}

#[test]
fn sites_that_the_user_leaves_out_get_no_warning() {
    let sandbox = study(&[COHORT, "where = { site = [\"a\", \"b\"] }\n", TABLE, MODEL]);
    let clean = sandbox.succeeds(&CHECK).stdout;
    let others =
        (0..40).map(|at| format!("x{at},s{},{},30,M,x\n", at % 8, ["sz", "sz", "bipolar"][at % 3]));
    sandbox.write("people.csv", people() + &others.collect::<String>());
    let warnings =
        |text: &str| text.lines().filter(|line| line.starts_with("warning")).collect::<String>();
    assert_eq!(warnings(&sandbox.succeeds(&CHECK).stdout), warnings(&clean));
}
