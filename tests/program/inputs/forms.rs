//! Tests that tables as people save them give the clean files' results.

use ndarray::{Axis, s};

use super::*;

fn predictions(sandbox: &Sandbox) -> String {
    sandbox.succeeds(&["submit", "w.toml", "--out", "r"]);
    sandbox.read("r/predictions.tsv")
}

fn spoiled(table: &str) -> Vec<Vec<u8>> {
    let indexed = table.lines().enumerate().map(|(row, line)| match row {
        0 => format!(",{line}\n"),
        _ => format!("{},{line}\n", row - 1),
    });
    let (header, rows) = table.split_once('\n').unwrap();
    let german = table.replace(',', ";").replace('.', ",").replace('\n', "\r\n");
    let reversed = rows.lines().rev().collect::<Vec<_>>().join("\n\n");
    vec![
        format!("\u{feff}Our study, wave 1\r\n\r\n{german};;;\r\n").into(),
        format!("\u{feff}{}", table.replace(',', "\t"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!("{}\n{reversed}", header.to_uppercase()).replace(',', "  ").into(),
        indexed.collect::<String>().into(),
    ]
}

#[test]
fn every_form_of_the_tables_gives_the_same_predictions() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let clean = predictions(&sandbox);
    for (people, features) in spoiled(&people()).into_iter().zip(spoiled(&features())) {
        sandbox.write("people.csv", people);
        sandbox.write("t.csv", features);
        assert_eq!(predictions(&sandbox), clean);
    }
    let shouted = |row, column, cell: &str| {
        (row % 5 == 1 && (1..5).contains(&column)).then(|| {
            format!(" {} ", if cell == "M" { "m".to_owned() } else { cell.to_uppercase() })
        })
    };
    sandbox.write("people.csv", edit(&people(), shouted));
    sandbox.write(
        "w.toml",
        format!("\u{feff}{}", [COHORT, TABLE, MODEL].concat().replace('\n', "\r\n")),
    );
    assert_eq!(predictions(&sandbox), clean);
}

#[test]
fn a_site_with_its_own_names_and_codes_gives_the_same_predictions() {
    let sandbox = study(&[COHORT, TABLE, MODEL]);
    let clean = predictions(&sandbox);
    let theirs = people().replace("id,site,dx,age,sex", "Nr,site,Dx,Alter,Geschlecht");
    sandbox.write(
        "b.csv",
        theirs.replace(",M,", ",1,").replace(",F,", ",2.0,").replace(",b,", ",Berlin,"),
    );
    let overrides = r#"[site.b.cohort]
table = "b.csv"
id = "Nr"
rename = { Alter = "age", Geschlecht = "sex" }
recode = { sex = { 1 = "M", 2 = "F" }, site = { Berlin = "b" } }
"#;
    sandbox.write("w.toml", [COHORT, TABLE, MODEL, overrides].concat());
    assert_eq!(predictions(&sandbox), clean);
}

#[test]
fn ids_match_across_spellings() {
    let sandbox = study(&[COHORT, TABLE]);
    let respell = |row: usize, column, id: &str| {
        (row > 0 && column == 0)
            .then(|| [format!("sub-{id}"), row.to_string(), format!("00{id}")][row % 3].clone())
    };
    sandbox.write("t.csv", edit(&features(), respell));
    assert_eq!(extract(&sandbox).0, all_values());
    assert_eq!(column(&sandbox, "x/t.subjects.tsv", "id")[6], "007");
}

#[test]
fn two_sites_may_use_one_id() {
    let sandbox = study(&[COHORT, TABLE]);
    let reuse = |table: &str| {
        edit(table, |row, column, _| (row > 0 && column == 0).then(|| id((row - 1) % 12)))
    };
    sandbox.write("people.csv", reuse(&people()));
    sandbox.write("t.csv", reuse(&features()));
    sandbox.refuses(&["check", "w.toml"], &["t.csv:2", "several sites have a subject `001`"]);
    sandbox.write("t.csv", with_column(&reuse(&features()), "site", |at| site(at).to_uppercase()));
    assert_eq!(extract(&sandbox).0, all_values());
}

#[test]
fn missing_cells_are_never_numbers() {
    let sandbox = study(&[COHORT, "missing = -9999\n", TABLE]);
    let spellings = ["n/a", "NA", "NaN", "", "-9999.0"];
    let blank = |row: usize, column, _: &str| match row {
        1..=5 if column == row => Some(spellings[row - 1].to_owned()),
        6 if (1..3).contains(&column) => Some(String::new()),
        _ => None,
    };
    sandbox.write("t.csv", edit(&features(), blank).replace(&feature_row(7), ""));
    let (values, warnings) = extract(&sandbox);
    assert!((0..5).all(|at| values[[at, at]].is_nan()));
    assert_eq!((values.nrows(), values.iter().filter(|value| value.is_nan()).count()), (22, 5));
    assert!(warnings.contains("5 missing cells"), "{warnings}");
    assert_eq!(column(&sandbox, "x/excluded.tsv", "id"), ["006", "008"]);
    let reasons = column(&sandbox, "x/excluded.tsv", "reason");
    assert_eq!(reasons, ["more features are missing than `max_missing` allows: 33 %", "no row"]);
}

#[test]
fn a_feature_that_a_whole_site_lacks_is_dropped_and_costs_no_subject() {
    let sandbox = study(&[COHORT, TABLE]);
    sandbox.write(
        "t.csv",
        edit(&features(), |row, column, _| {
            (row > 12 && [2, 5].contains(&column)).then(String::new)
        }),
    );
    let (values, warnings) = extract(&sandbox);
    assert_eq!(values, all_values().select(Axis(1), &[0, 2, 3, 5]));
    assert_eq!(column(&sandbox, "x/t.features.tsv", "feature"), ["f0", "f2", "f3", "f5"]);
    assert_eq!(column(&sandbox, "x/dropped_features.tsv", "feature"), ["f1", "f4"]);
    assert!(warnings.contains("2 of 6 features are dropped"), "{warnings}");
}

#[test]
fn sites_columns_are_matched_by_name() {
    let sandbox = study(&[COHORT, &TABLE.replace("t.csv", "{site}.csv")]);
    let backwards = |line: &str| line.rsplit(',').skip(1).collect::<Vec<_>>().join(",") + "\n";
    sandbox.write("a.csv", features());
    sandbox.write("b.csv", features().to_uppercase().lines().map(backwards).collect::<String>());
    assert_eq!(extract(&sandbox).0, all_values().slice(s![.., ..5]));
}

#[test]
fn a_list_of_tables_joins_their_columns() {
    let sandbox = study(&[
        COHORT,
        &TABLE.replace("\"t.csv\"", "[\"t.csv\", \"u.csv\"]"),
        "columns = [\"F[01]\", \"f5\"]\ndrop = \"*1\"\n",
    ]);
    let rows = (0..SUBJECTS).rev().map(|at| format!("{},{at}\n", id(at)));
    sandbox.write("u.csv", "lh.aparc,f0\n".to_owned() + &rows.collect::<String>());
    assert_eq!(extract(&sandbox).0.row(3).to_vec(), [value(3, 0), value(3, 5), 3.0]);
    assert_eq!(column(&sandbox, "x/t.features.tsv", "feature"), ["f0", "f5", "f0#2"]);
}

#[test]
fn where_chooses_among_the_rows_of_one_table_that_holds_everything() {
    let blocks = [
        COHORT,
        "where = { visit = 2, age = { max = 45 } }\n",
        &TABLE.replace("t.csv", "people.csv"),
        "columns = \"volume\"\n",
    ];
    let sandbox = study(&blocks);
    let visit = |visit: usize| {
        with_column(&people(), "visit,volume", |at| format!("{visit},{}", 100 * visit + at))
    };
    sandbox
        .write("people.csv", set(&visit(2), (1, 3), "n/a") + visit(1).split_once('\n').unwrap().1);
    let staying = (1..SUBJECTS).filter(|at| 20 + at * 7 % 30 < 45).map(|at| 200.0 + at as f64);
    assert_eq!(extract(&sandbox).0.column(0).to_vec(), staying.collect::<Vec<_>>());
    let excluded = sandbox.table("x/excluded.tsv");
    let reasons: Vec<_> = excluded.iter().map(|row| [&*row["id"], &row["reason"]]).collect();
    assert_eq!(reasons[..2], [["001", "age is missing"], ["005", "age is above 45"]]);
}

#[test]
fn contrasts_have_their_own_classes() {
    let contrast = "[contrast.young]\ncase = { values = \"sz\", where = { age = { max = 30 } } }\ncontrol = \"hc\"\nwhere = { site = \"a\" }\n";
    let sandbox = study(&[COHORT, TABLE, contrast]);
    sandbox.write("people.csv", set(&people(), (24, 2), "sibling"));
    let text = sandbox.succeeds(&["check", "w.toml"]).stdout;
    let totals: Vec<Vec<&str>> = text
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|cells| cells.first() == Some(&"all"))
        .collect();
    assert_eq!(totals, [["all", "12", "11", "1"], ["all", "1", "6", "5"]], "{text}");
    assert!(text.contains("sibling (1)"), "{text}");
}

#[test]
fn identical_data_and_constant_features_are_reported() {
    let sandbox = study(&[
        COHORT,
        TABLE,
        "[modality.fc]\nkind = \"connectivity\"\ntimeseries = \"{id}.1D\"\n",
    ]);
    (0..SUBJECTS).for_each(|at| {
        sandbox.write(&format!("{}.1D", id(at)), series(if at == 4 { 3 } else { at }))
    });
    let copied = features().replace(&feature_row(20), &feature_row(0).replace("001", "021"));
    sandbox.write(
        "t.csv",
        with_column(&copied, "zero,zero_at_a", |at| {
            format!("0,{}", if at == 20 { 0 } else { at.saturating_sub(11) })
        }),
    );
    let text = sandbox.succeeds(&["check", "w.toml"]).stdout;
    for phrase in [
        "001 (a) = 021 (b)",
        "004 (a) = 005 (a)",
        "2 of 8 features are constant within a site, 1 of them within every site",
    ] {
        assert!(text.contains(phrase), "{text}");
    }
}
