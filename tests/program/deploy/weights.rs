use serde_json::Value;

use super::{TABLES, four_sites, train};
use crate::sandbox::{Sandbox, number, repository};

#[test]
fn weights_and_patterns_equal_scikit_learns() {
    let text = std::fs::read_to_string(repository("tests/reference/steps.json")).unwrap();
    let reference: Value = serde_json::from_str(&text).unwrap();
    let mut people = "id\tsite\tdiagnosis\tage\tsex\n".to_owned();
    let mut features = "id,a,b,c,d,e,f,g,h,i\n".to_owned();
    for (id, row) in reference["features"].as_array().unwrap().iter().enumerate() {
        let [site, case, age, sex] =
            ["site", "case", "age", "sex"].map(|key| &reference["people"][key][id]);
        let diagnosis = if case == true { "patient" } else { "control" };
        people += &format!("p{id}\ts{site}\t{diagnosis}\t{age}\t{sex}\n");
        features += &format!("p{id},{}\n", row.to_string().trim_matches(['[', ']']));
    }
    let sandbox = Sandbox::new();
    sandbox.write("participants.tsv", people);
    sandbox.write("x.csv", features);
    let blocks = r#"[modality.x]
kind = "table"
path = "x.csv"
[model.m]
modality = "x"
steps = [
  { kind = "residualize", covariates = ["age", "sex"] },
  { kind = "standardize" },
  { kind = "rank-sum", keep = 6 },
  { kind = "pca", components = 4 },
]
learner = { kind = "svm", c = 0.3, class_weight = "none" }
[evaluation.e]
scheme = "pooled"
folds = 3
"#;
    train(&sandbox, "run", blocks);
    let found = sandbox.table("run/weights/m/x.features.tsv");
    assert_eq!(found.len(), 9);
    for (column, expected) in reference["weights"].as_object().unwrap() {
        for (row, expected) in found.iter().zip(expected.as_array().unwrap()) {
            assert!(
                (number(row, column) - expected.as_f64().unwrap()).abs() < 5e-3,
                "{row:?}: {column} {expected}"
            );
        }
    }
}

#[test]
fn harmonisation_hides_the_site_and_folds_agree() {
    let sandbox = four_sites();
    let blocks = r#"[model.m]
modality = "x"
steps = [{ kind = "combat" }]
learner = { kind = "ridge" }
[evaluation.e]
scheme = "leave-one-site-out"
"#;
    train(&sandbox, "run", &format!("{TABLES}{blocks}"));
    let row = &sandbox.table("run/weights/site_predictability.tsv")[0];
    assert!(
        number(row, "before") > 0.8 && number(row, "after") < 0.4 && number(row, "chance") == 0.25,
        "{row:?}"
    );
    let folds = sandbox.table("run/weights/m/x.stability.tsv");
    assert!(folds.len() == 4 && folds.iter().all(|fold| number(fold, "similarity") > 0.7));

    train(&sandbox, "run", &format!("{TABLES}{blocks}"));
    assert_eq!(sandbox.json("run/run.json")["tasks"]["executed"], 0);
}

#[test]
fn a_kernel_fusion_s_weights_are_set_against_concatenation_s() {
    let sandbox = four_sites();
    let blocks = r#"[model]
x = { modality = "x", steps = [{ kind = "standardize" }] }
y = { modality = "y", steps = [{ kind = "standardize" }] }
ridge = { fusion = { kind = "concatenate", models = ["x", "y"] }, learner = { kind = "ridge" } }
svm = { fusion = { kind = "concatenate", models = ["y", "x"] }, learner = { kind = "svm" } }
mkl = { fusion = { kind = "easy-mkl", models = ["x", "y"] }, learner = { kind = "svm" } }
[evaluation.e]
scheme = "pooled"
folds = 3
"#;
    train(&sandbox, "run", &format!("{TABLES}{blocks}"));
    let unit = |model: &str| -> Vec<f64> {
        let rows = ["x", "y"]
            .map(|name| sandbox.table(&format!("run/weights/{model}/{name}.features.tsv")));
        let weights = || rows.iter().flatten().map(|row| number(row, "scaled_weight"));
        let length = weights().map(|weight| weight * weight).sum::<f64>().sqrt();
        weights().map(|weight| weight / length).collect()
    };
    let (mkl, svm) = (unit("mkl"), unit("svm"));
    let rows = sandbox.table("run/weights/mkl/difference.tsv");
    assert_eq!(rows.len(), 24);
    for row in &rows {
        let place = 12 * usize::from(row["modality"] == "y")
            + row["feature"][1..].parse::<usize>().unwrap();
        let (own, other) = (mkl[place], svm[place]);
        for (column, expected) in
            [("weight", own), ("other_weight", other), ("difference", own - other)]
        {
            assert!((number(row, column) - expected).abs() < 1e-5, "{row:?}");
        }
    }
    assert!(rows[..12].is_sorted_by_key(|row| -number(row, "difference").abs()));
    let page = sandbox.read("run/report.html");
    assert!(page.contains("Weights of <i>mkl</i> minus those of <i>svm</i>"));
}

#[test]
fn names_stay_inside_their_folders() {
    let sandbox = four_sites();
    let blocks = r#"[contrast."../c"]
case = "patient"
control = "control"
[model."../=x"]
modality = "x"
learner = { kind = "ridge" }
[model."index.tsv"]
modality = "x"
learner = { kind = "ridge" }
[evaluation.e]
scheme = "pooled"
[evaluation.other]
scheme = "pooled"
contrast = "../c"
"#;
    train(&sandbox, "run", &format!("{TABLES}{blocks}"));
    let index = sandbox.table("run/weights/index.tsv");
    assert_eq!(index.len(), 2 * 2 * 3);
    for row in index {
        assert!(!row["file"].contains("..") && sandbox.path("run").join(&row["file"]).is_file());
    }
    assert_eq!(std::fs::read_dir(sandbox.path("run/models")).unwrap().count(), 3);
}
