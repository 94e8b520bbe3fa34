//! Splines, powers, products and divisions, against what `tests/reference/covariates.py` wrote.

use ndarray::{Array2, Axis, s};
use serde_json::Value;

use super::{EXTRACT, TABLE, after_step, array, one_step, workflow};
use crate::evaluation::cohort::COHORT_BLOCK;
use crate::sandbox::{Sandbox, number, real_data, repository};

fn matrix(value: &Value) -> Array2<f64> {
    let rows: Vec<Vec<f64>> = serde_json::from_value(value.clone()).unwrap();
    Array2::from_shape_vec((rows.len(), rows[0].len()), rows.concat()).unwrap()
}

/// The reference values, and a folder with their cohort.
fn reference() -> (Value, Sandbox) {
    let text = std::fs::read_to_string(repository("tests/reference/covariates.json")).unwrap();
    let (reference, sandbox): (Value, _) = (serde_json::from_str(&text).unwrap(), Sandbox::new());
    let mut people = "id\tsite\tdiagnosis\tage\tsex\ticv\n".to_owned();
    let mut features = "id,a,b,c,d\n".to_owned();
    for (row, person) in reference["people"].as_array().unwrap().iter().enumerate() {
        let cells = ["site", "diagnosis", "age", "sex", "icv"].map(|name| person[name].to_string());
        people += &format!("p{row:03}\ts{}\n", cells.join("\t").replace('"', ""));
        let values = reference["features"][row].to_string();
        features += &format!("p{row:03},{}\n", values.trim_matches(['[', ']']));
    }
    sandbox.write("participants.tsv", people);
    sandbox.write("x.csv", features);
    (reference, sandbox)
}

/// The last subjects train nothing, so this also holds the knots to the training subjects' ages.
#[test]
fn terms_agree_with_patsy_and_neuroharmonize() {
    let (reference, sandbox) = reference();
    for (keys, expected) in reference["steps"].as_object().unwrap() {
        let error = (after_step(&sandbox, keys) - matrix(expected)).abs();
        assert!(error.iter().all(|&error| error < 1e-6), "{keys}: {error}");
    }
}

/// neuroHarmonize penalises a spline with more knots, so the two are close but not the same.
#[test]
fn spline_combat_is_close_to_combat_gam() {
    let (reference, sandbox) = reference();
    let expected = matrix(&reference["combat_gam"]);
    let distance = |age: &str| {
        let found =
            after_step(&sandbox, &format!("kind = 'combat', covariates = ['{age}', 'sex']"));
        let error = (&found.slice(s![..expected.nrows(), ..]) - &expected)
            / expected.std_axis(Axis(0), 0.0);
        error.pow2().mean().unwrap().sqrt()
    };
    let (curved, straight) = (distance("spline(age)"), distance("age"));
    assert!(curved < 0.04 && straight > 2.0 * curved, "{curved} {straight}");
}

#[test]
fn what_a_term_cannot_take_is_refused_before_any_fit() {
    let (_, sandbox) = reference();
    let people = sandbox.read("participants.tsv");
    let with_more = people.lines().enumerate().map(|(row, line)| match row {
        0 => format!("{line}\tdose\till\n"),
        _ => format!("{line}\t{}\t{}\n", (row + 1) % 9, u8::from(line.contains("patient"))),
    });
    sandbox.write("participants.tsv", with_more.collect::<String>());
    let covariate = |term: &str| format!("kind = 'residualize', covariates = ['{term}']");
    for (keys, phrases) in [
        (covariate("age:diagnosis"), &["w.toml:13", "`diagnosis` is the label"][..]),
        (covariate("spline(age)*ill"), &["`ill` is the label in other codes"]),
        ("kind = 'divide', column = 'diagnosis'".to_owned(), &["`diagnosis` is the label"]),
        (covariate("s(age)"), &["w.toml:13", "write `spline(age)`"]),
        (covariate("spline(agee)"), &["`agee`", "`age`"]),
        (covariate("spline(sex)"), &["w.toml:13", "`sex` holds categories"]),
        (covariate("log(dose)"), &["w.toml:13", "`dose` is 0", "p0"]),
        ("kind = 'divide', column = 'dose'".to_owned(), &["divided by `dose` where it is 0", "p0"]),
        ("kind = 'combat', covariates = ['age:site']".to_owned(), &["take `site` off"]),
    ] {
        let rest = "learner = { kind = 'ridge' }\n[evaluation.e]\nscheme = 'pooled'";
        workflow(&sandbox, &(one_step(&keys) + rest));
        sandbox.refuses(&["check", "w.toml"], phrases);
    }
}

#[test]
fn effects_take_terms_too() {
    let (_, sandbox) = reference();
    let block = |name, covariates| {
        format!("[effects.{name}]\nmodality = 'x'\npermutations = 0\ncovariates = [{covariates}]\n")
    };
    // The first two span the same curves, and the third does not.
    let blocks = [
        block("a", "'spline(age, knots = [0, 30, 99])'"),
        block("b", "'age', 'spline(age, knots = [0, 30, 99])'"),
        block("c", "'age'"),
    ];
    workflow(&sandbox, &blocks.concat());
    sandbox.succeeds(&["submit", "w.toml"]);
    let [a, b, c] = ["a", "b", "c"]
        .map(|name| number(&sandbox.rows(&format!("effects/{name}/features"), &[])[0], "t"));
    assert!((a - b).abs() < 1e-4 && (a - c).abs() > 0.01, "{a} {b} {c}");
    workflow(&sandbox, &block("a", "'age:diagnosis'"));
    sandbox.refuses(&["check", "w.toml"], &["`diagnosis` is the label"]);
}

/// The saved model is asked for head size from a second table, and for a subject alone.
#[test]
fn a_saved_model_keeps_its_knots_and_reads_a_second_table() {
    let (_, sandbox) = reference();
    let people = sandbox.read("participants.tsv");
    let split = people.lines().map(|line| line.rsplit_once('\t').unwrap());
    let (first, sizes): (String, String) = split
        .map(|(rest, icv)| {
            (format!("{rest}\n"), format!("{}\t{icv}\n", &rest[..rest.find('\t').unwrap()]))
        })
        .unzip();
    sandbox.write("participants.tsv", first);
    sandbox.write("aseg.tsv", sizes.replacen("id", "Measure:volume", 1));
    let tables = "[\"participants.tsv\", \"aseg.tsv\"]\nrename = { 'Measure:volume' = 'id' }";
    let cohort = COHORT_BLOCK.replace("\"participants.tsv\"", tables);
    let blocks = "[model.m]\nmodality = 'x'\nlearner = { kind = 'ridge', alpha = 10 }\nthreshold = 'none'\nsteps = [
        { kind = 'divide', column = 'icv' },
        { kind = 'combat', covariates = ['spline(age)', 'sex'] },
        { kind = 'residualize', covariates = ['age^2:sex', 'log(icv)'] },
        { kind = 'normative', covariates = ['spline(age)'] }]
        [evaluation.e]\nscheme = 'holdout'\ntrain = ['s0', 's1']\nnew_site = 'none'";
    sandbox.write("w.toml", format!("{cohort}{TABLE}{blocks}"));
    sandbox.succeeds(&["submit", "w.toml", "--out", "all"]);
    sandbox.write(
        "w.toml",
        format!(
            "{cohort}sites = ['s0', 's1']\n{TABLE}{}",
            blocks.replace("train = ['s0', 's1']", "test_fraction = 0.3")
        ),
    );
    sandbox.succeeds(&["submit", "w.toml", "--out", "two"]);
    let evaluated = sandbox.table("all/predictions.tsv");
    for id in ["p002", "p120", "p127"] {
        sandbox.write("new.toml", format!("{cohort}where = {{ id = '{id}' }}\n{TABLE}"));
        sandbox.succeeds(&[
            "predict",
            "two/models/m.model",
            "new.toml",
            "--out",
            "new.tsv",
            "--new-site",
            "none",
        ]);
        let expected = evaluated.iter().find(|row| row["id"] == id).unwrap();
        let error = number(&sandbox.table("new.tsv")[0], "decision") - number(expected, "decision");
        assert!(error.abs() < 1e-4, "{id}: {error}");
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn abide_volumes_are_divided_by_the_head_size_in_aseg() {
    let sandbox = Sandbox::new();
    let aseg = "freesurfer/aseg_table.tsv";
    sandbox.write("w.toml", format!(
        "[cohort]\ntable = ['Phenotypic_V1_0b_preprocessed1.csv', '{aseg}']\nid = 'FILE_ID'\nsite = 'SITE_ID'
        label = 'DX_GROUP'\ncase = 1\ncontrol = 2\nmissing = [-9999, 'no_filename']\nsites = ['YALE', 'PITT']
        rename = {{ 'Measure:volume' = 'FILE_ID', IntraCranialVol = 'etiv' }}
        [modality.x]\nkind = 'table'\npath = '{aseg}'\ncolumns = ['Left-Hippocampus', 'CortexVol']\n{}",
        one_step("kind = 'divide', column = 'etiv'")
    ));
    let data = real_data("abide1");
    sandbox.succeeds(&[&EXTRACT[..], &["--data", data.to_str().unwrap()]].concat());
    sandbox.write("aseg.tsv", std::fs::read(data.join(aseg)).unwrap());
    let mut expected = sandbox.table("aseg.tsv");
    expected
        .retain(|row| ["Yale", "Pitt"].iter().any(|site| row["Measure:volume"].starts_with(site)));
    expected.sort_by_key(|row| row["Measure:volume"].clone());
    let found = array(&sandbox, "out/m");
    assert_eq!(found.dim(), (112, 2));

    for (row, found) in expected.iter().zip(found.column(1)) {
        let ratio = number(row, "CortexVol") / number(row, "IntraCranialVol");
        assert!((found / ratio - 1.0).abs() < 1e-9, "{row:?}");
    }
}
