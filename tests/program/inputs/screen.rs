//! Tests that values that cannot be measurements are missing and listed, or refused.

use super::*;
use crate::cluster::consortium::Consortium;
use crate::sandbox::{contents, holds, real_data};

const CHECK: [&str; 2] = ["check", "w.toml"];

/// Returns the file, row, column and value of each screened cell.
fn listed(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let rows = sandbox.table(&format!("{folder}/screened.tsv"));
    rows.iter()
        .map(|row| ["file", "row", "column", "value"].map(|name| &*row[name]).join(" "))
        .collect()
}

fn gaps(values: &Array2<f64>) -> Vec<(usize, usize)> {
    values.indexed_iter().filter(|(_, value)| value.is_nan()).map(|(place, _)| place).collect()
}

#[test]
fn codes_and_failed_regions_give_the_result_of_empty_cells() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let damage = [
        (2, 1, "-9999"),
        (5, 2, "0"),
        (9, 3, "999"),
        (14, 4, "3.4e38"),
        (20, 5, "-1"),
        (22, 6, "1612"),
    ];
    let table = |is_empty: bool| {
        let put = |table: String, &(row, column, cell): &(_, _, &str)| {
            set(&table, (row, column), if is_empty { "" } else { cell })
        };
        damage.iter().fold(features(), put)
    };
    sandbox.write("t.csv", table(true));
    sandbox.succeeds(&["submit", "w.toml", "--out", "clean"]);
    assert!(!sandbox.path("clean/screened.tsv").exists());
    sandbox.write("t.csv", table(false));
    sandbox.succeeds(&["submit", "w.toml", "--out", "r"]);
    assert_eq!(sandbox.read("r/predictions.tsv"), sandbox.read("clean/predictions.tsv"));
    assert_eq!(
        listed(&sandbox, "r"),
        [
            "t.csv 3 f0 -9999",
            "t.csv 6 f1 0",
            "t.csv 10 f2 999",
            "t.csv 15 f3 3.4e38",
            "t.csv 21 f4 -1",
            "t.csv 23 f5 1612"
        ]
    );
    assert!(sandbox.succeeds(&CHECK).stdout.contains("t.csv:3: `f0` holds -9999 for 002"));

    // A saved model is given the same missing cells.
    let predict = |table: String| {
        sandbox.write("t.csv", table);
        let ran =
            sandbox.succeeds(&["predict", "clean/models/m.model", "w.toml", "--out", "p.tsv"]);
        (sandbox.read("p.tsv"), ran.stderr)
    };
    let (clean, damaged) = (predict(table(true)), predict(table(false)));
    assert_eq!(clean.0, damaged.0);
    assert!(damaged.1.contains("t.csv:3: `f0` holds -9999"), "{}", damaged.1);

    sandbox.write("w.toml", [COHORT, TABLE, "trusted = [\"f1\", \"F[45]\"]\n"].concat());
    assert_eq!(gaps(&extract(&sandbox).0), [(1, 0), (8, 2), (13, 3)]);
}

#[test]
fn a_code_for_a_whole_site_is_found_by_the_other_sites() {
    let sandbox = study(&[COHORT, TABLE]);
    for code in ["0", "99", "-9999"] {
        sandbox.write(
            "t.csv",
            edit(&features(), |row, column, _| (row > 12 && column == 2).then(|| code.into())),
        );
        assert_eq!(extract(&sandbox).0.dim(), (SUBJECTS, 5), "{code}");
    }
}

#[test]
fn the_zeros_of_a_thresholded_matrix_are_data() {
    let sandbox = study(&[COHORT, TABLE]);
    let is_absent =
        |row: usize, column: usize| row > 0 && column > 0 && (row + column).is_multiple_of(3);
    sandbox.write(
        "t.csv",
        edit(&features(), |row, column, _| is_absent(row, column).then(|| "0".into())),
    );
    let (values, _) = extract(&sandbox);
    assert_eq!((values.nrows(), gaps(&values)), (SUBJECTS, Vec::new()));
}

#[test]
fn arrays_are_screened_too() {
    let array = "[modality.t]\nkind = \"array\"\npath = \"t.npy\"\nsubjects = \"people.csv\"\n";
    let sandbox = study(&[COHORT, array, "missing = 12.5\n"]);
    let mut values = all_values().mapv(|value| value as f32);
    (values[[3, 1]], values[[17, 4]], values[[20, 0]]) = (f32::MIN, -999.9, 12.5);
    ndarray_npy::write_npy(sandbox.path("t.npy"), &values).unwrap();
    assert!(gaps(&extract(&sandbox).0).ends_with(&[(3, 1), (17, 4), (20, 0)]));
    assert!(sandbox.succeeds(&CHECK).stdout.contains("t.npy:17: `4` holds -999.9"));
    let places = sandbox
        .table("x/screened.tsv")
        .into_iter()
        .map(|row| format!("{} {}", row["row"], row["column"]));
    assert_eq!(places.collect::<Vec<_>>(), ["3 1", "17 4"]);
}

#[test]
fn other_units_at_one_site_are_refused_unless_trusted() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let scaled = |table: &str, at: usize, factor: f64| {
        edit(table, |row, column, cell| {
            (row > 12 && column == at).then(|| (cell.parse::<f64>().unwrap() * factor).to_string())
        })
    };
    for factor in [12.0, 52.0, 365.25] {
        sandbox.write("people.csv", scaled(&people(), 3, factor));
        sandbox.refuses(&CHECK, &["people.csv:14", "`age`", "at site b", "units", "`trusted`"]);
    }
    let coded =
        |row: usize, sex: &str| (usize::from(row > 12) + usize::from(sex == "F")).to_string();
    let recoded =
        edit(&people(), |row, column, sex| (row > 0 && column == 4).then(|| coded(row, sex)));
    sandbox.write("people.csv", recoded);
    sandbox.refuses(&CHECK, &["`sex` is coded `1`, `2` at site b but `0`, `1` at site a"]);
    sandbox.write("people.csv", scaled(&people(), 3, 12.0));
    sandbox.write("w.toml", [COHORT, "trusted = \"age\"\n", TABLE, MODEL].concat());
    sandbox.succeeds(&CHECK);
    for factor in [0.001, 0.1, 100.0] {
        sandbox.write("t.csv", scaled(&features(), 2, factor));
        sandbox.refuses(&CHECK, &["t.csv:", "`f1`", "at site b", "units", "[modality.t]"]);
    }
    sandbox.write("w.toml", [COHORT, TABLE, "trusted = \"*\"\n"].concat());
    assert_eq!(extract(&sandbox).0[[20, 1]], 100.0 * value(20, 1));
}

#[test]
fn a_code_is_no_covariate_and_passes_no_bound() {
    let sandbox = study(&[COHORT, "where = { fd = { max = 0.5 } }\n", TABLE, MODEL]);
    let fd = |at: usize| if at == 6 { "-9999".to_owned() } else { format!("0.{}", 100 + at) };
    sandbox.write("people.csv", set(&with_column(&people(), "fd", fd), (2, 3), "999"));
    sandbox.succeeds(&["submit", "w.toml", "--out", "r"]);
    assert_eq!(listed(&sandbox, "r"), ["people.csv 8 fd -9999", "people.csv 3 age 999"]);
    assert_eq!(column(&sandbox, "r/excluded.tsv", "id"), ["002", "007"]);
}

#[test]
fn a_site_that_shares_only_aggregates_keeps_its_screened_cells() {
    let consortium = Consortium::start("");
    let sandbox = &consortium.sandbox;
    let model = MODEL.replace("pooled", "within-site");
    sandbox.write("w.toml", [COHORT, "sites = \"a\"\n", TABLE, &model].concat());
    let named = |table: String| table.replace("\n0", "\nhidden0");
    sandbox.write("a/people.csv", named(people().replace(",b,", ",a,")));
    sandbox.write("a/t.csv", named(set(&features(), (2, 1), "-9999")));
    let worker =
        "worker --identity a.identity --store a.store --data a --share aggregates --review none";
    let _worker = consortium.spawn("a", &mut consortium.command(worker));
    consortium.succeeds("submit w.toml --identity ana.identity --out r");
    let listing = b"hidden002\tt\tt.csv\t3\tf0\t-9999";
    assert!(holds(&contents(&sandbox.path("a.store")), listing));
    for folder in ["coordinator", "r"] {
        let stored = contents(&sandbox.path(folder));
        assert!(!holds(&stored, b"hidden0") && !holds(&stored, b"be a measurement"), "{folder}");
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn abide_loses_its_failed_regions_and_nothing_else() {
    let sandbox = study(&[r#"
        [cohort]
        table = "Phenotypic_V1_0b_preprocessed1.csv"
        id = "FILE_ID"
        site = "SITE_ID"
        missing = "no_filename"
        [modality.t]
        kind = "table"
        path = ["freesurfer/lh.aparc_table_thickness.tsv", "freesurfer/rh.aparc_table_thickness.tsv", "freesurfer/aseg_table.tsv"]
    "#]);
    sandbox.succeeds(&[
        "extract",
        "w.toml",
        "--out",
        "x",
        "--data",
        real_data("abide1").to_str().unwrap(),
    ]);
    assert_eq!(column(&sandbox, "x/screened.tsv", "value"), ["0"; 16]);
    assert!(
        column(&sandbox, "x/screened.tsv", "column")
            .iter()
            .all(|name| name.ends_with("_thickness"))
    );
}
