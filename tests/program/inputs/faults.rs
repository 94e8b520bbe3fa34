//! Tests that bad input exits 2 with its file, its line and a remedy.

use super::*;

const CHECK: [&str; 2] = ["check", "w.toml"];

#[test]
fn bad_input_leaves_earlier_results_untouched() {
    let workflow = [COHORT, TABLE, MODEL].concat();
    let sandbox = study(&[&workflow]);
    let submit = ["submit", "w.toml", "--out", "r"];
    sandbox.succeeds(&submit);
    let results = || ["r/summary.tsv", "r/run.json"].map(|name| sandbox.read(name));
    let before = results();
    let faults: [(&str, String, &[&str]); 11] = [
        ("w.toml", workflow.replace("folds", "fodls"), &["w.toml:17", "did you mean `folds`?"]),
        (
            "w.toml",
            workflow.replace("\"age\"", "\"agee\""),
            &["w.toml:13", "people.csv:1", "did you mean `age`?"],
        ),
        ("w.toml", workflow.replace("folds = 3", "folds = 13"), &["w.toml:17", "13", "12"]),
        (
            "w.toml",
            workflow.replace("\"sz\"", "\"scz\""),
            &["w.toml:6", "no subject is a case", "`hc`, `sz`"],
        ),
        (
            "w.toml",
            workflow.replace("t.csv", "u.csv"),
            &["w.toml:8", "nobody has the modality `t`", "u.csv"],
        ),
        (
            "people.csv",
            set(&people(), (5, 0), "002"),
            &["people.csv:6", "`002` is already on line 3", "group_by"],
        ),
        (
            "people.csv",
            set(&people(), (5, 3), "old"),
            &["people.csv:6", "`age`", "`old`", "`missing`"],
        ),
        ("people.csv", people().replace(",b,", ",All,"), &["w.toml:4", "may not be called `All`"]),
        ("t.csv", set(&features(), (7, 2), "failed"), &["t.csv:8", "`f1`", "`failed`", "`drop`"]),
        ("t.csv", set(&features(), (7, 0), "003"), &["t.csv:8", "already on line 4"]),
        (
            "t.csv",
            features().replace("\n0", "\nX0"),
            &["the cohort has `001`", "the file has `X001`"],
        ),
    ];
    for (file, contents, phrases) in faults {
        let clean = sandbox.read(file);
        sandbox.write(file, contents);
        sandbox.refuses(&submit, phrases);
        sandbox.write(file, clean);
    }
    assert_eq!(results(), before);
}

#[test]
fn faults_in_several_files_are_reported_at_once() {
    let sandbox = study(&[COHORT, TABLE, &MODEL.replace("\"sex\"", "\"gender\", \"iq\"")]);
    sandbox.refuses(&CHECK, &["2 problems", "`gender`", "`iq`"]);
    sandbox.write("w.toml", [COHORT, TABLE, MODEL].concat());
    sandbox.write("people.csv", set(&people(), (5, 3), "old"));
    sandbox.write("t.csv", set(&set(&features(), (7, 2), "?"), (9, 4), "-"));
    sandbox.refuses(&CHECK, &["3 problems", "people.csv:6", "t.csv:8", "t.csv:10"]);
}

#[test]
fn the_label_is_refused_as_a_covariate_or_a_feature() {
    let coded = |at: usize| (1 + at % 2).to_string();
    let sandbox = study(&[COHORT, TABLE, &MODEL.replace("\"sex\"", "\"DX\"")]);
    sandbox.refuses(&CHECK, &["w.toml:13", "`DX` is the label"]);

    sandbox.write("w.toml", [COHORT, TABLE, &MODEL.replace("\"sex\"", "\"ward\"")].concat());
    sandbox.write("people.csv", with_column(&people(), "ward", coded));
    sandbox.refuses(&CHECK, &["w.toml:13", "`ward` is the label in other codes"]);

    sandbox.write("w.toml", [COHORT, TABLE, MODEL].concat());
    sandbox.write("t.csv", with_column(&features(), "Dx", coded));
    sandbox.refuses(&CHECK, &["t.csv:1", "`Dx` is the label", "`drop`"]);
    sandbox.write(
        "t.csv",
        with_column(&features(), "subtype", |at| {
            (if at % 2 == 0 { 1 + at % 3 } else { 0 }).to_string()
        }),
    );
    sandbox.refuses(&CHECK, &["w.toml:8", "`subtype` is the label in other codes"]);

    sandbox.write("w.toml", [COHORT, TABLE, "drop = \"subtype\"\n", MODEL].concat());
    sandbox.succeeds(&CHECK);
}

#[test]
fn sites_that_code_a_column_differently_do_not_pass_in_silence() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let at_b = |codes: [&str; 2]| {
        edit(&people(), |row, column, sex| {
            (row > 12 && column == 4).then(|| codes[usize::from(sex == "F")].to_owned())
        })
    };
    sandbox.write("people.csv", at_b(["1", "2"]));
    sandbox.refuses(&CHECK, &["`sex` mixes text and numbers", "`recode`"]);
    sandbox.write("people.csv", at_b(["male", "female"]));
    let text = sandbox.succeeds(&CHECK).stdout;
    assert!(text.contains("`F`, `M` at site a but `female`, `male` at site b"), "{text}");
}

#[test]
fn cells_that_look_like_slips_do_not_pass_in_silence() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    sandbox.write("people.csv", set(&set(&people(), (1, 4), "male"), (2, 3), "-9999"));
    let text = sandbox.succeeds(&CHECK).stdout;
    assert!(
        text.contains("both `M` and `male`") && text.contains("people.csv:3: `age` holds -9999"),
        "{text}"
    );
}

#[test]
fn unreadable_files_are_reported_together_or_excluded() {
    let modality = "[modality.t]\nkind = \"connectivity\"\ntimeseries = \"{id}.1D\"\n";
    let sandbox = study(&[COHORT, modality]);
    (1..SUBJECTS).for_each(|at| sandbox.write(&format!("{}.1D", id(at)), series(at)));
    sandbox.write("003.1D", series(2) + "1 x 3\n");
    sandbox.write("020.1D", series(19) + "1 2\n");
    sandbox.refuses(
        &["extract", "w.toml", "--out", "x"],
        &["003.1D:9", "020.1D:9", "unreadable = \"exclude\""],
    );
    sandbox.write("w.toml", [COHORT, "unreadable = \"exclude\"\n", modality].concat());
    assert_eq!(extract(&sandbox).0.dim(), (21, 3));
    assert_eq!(column(&sandbox, "x/excluded.tsv", "id"), ["001", "003", "020"]);
}

#[test]
fn one_table_cannot_be_two_sites() {
    let sandbox = study(&[&COHORT.replace("site = \"site\"", "sites = [\"a\", \"b\"]"), TABLE]);
    sandbox.refuses(&CHECK, &["people.csv:2", "both `a` and `b`"]);
    sandbox.write("w.toml", [COHORT, "sites = [\"a\", \"bb\"]\n", TABLE].concat());
    sandbox.refuses(&CHECK, &["w.toml:8", "no row of site `bb`", "did you mean `b`?"]);
}

#[test]
fn a_saved_model_is_not_applied_to_a_table_without_its_columns() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    sandbox.succeeds(&["submit", "w.toml", "--out", "r"]);
    let predict = ["predict", "r/models/m.model", "w.toml", "--out", "scores.tsv"];
    sandbox.write("t.csv", set(&features(), (0, 6), "other"));
    sandbox.refuses(&predict, &["has no column `f5`", "`rename`"]);
    let emptied = edit(&features(), |row, column, _| (row > 0 && column == 6).then(String::new));
    sandbox.write("t.csv", emptied);
    sandbox.succeeds(&predict);
    assert_eq!(sandbox.table("scores.tsv").len(), SUBJECTS);
}
