use serde_json::Value;

use super::{TABLES, four_sites, train};
use crate::evaluation::cohort::{Cohort, Effects};
use crate::evaluation::{Estimate, cohorts};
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
    assert!(folds.len() == 4 && folds.iter().all(|fold| number(fold, "similarity") > 0.3));

    train(&sandbox, "run", &format!("{TABLES}{blocks}"));
    assert_eq!(sandbox.json("run/run.json")["tasks"]["executed"], 0);
}

#[test]
fn weights_are_alike_in_disjoint_halves_only_where_there_is_signal() {
    let learners = ["svm", "weird", "bagging"];
    let mut blocks = "[modality.x]\nkind = 'table'\npath = 'x.csv'\n".to_owned();
    for kind in learners {
        let more = if kind == "bagging" { ", cycles = 20" } else { "" };
        blocks +=
            &format!("[model.{kind}]\nmodality = 'x'\nlearner = {{ kind = '{kind}'{more} }}\n");
    }
    blocks += "[evaluation.e]\nscheme = 'pooled'\nfolds = 3\n[outputs]\nmodels = false\n";
    for (width, disease, count) in [(20, 0.0, 10), (20, 1.5, 4), (2000, 0.0, 2), (2000, 4.0, 2)] {
        let similarities = |seed: u64| {
            let sandbox = Cohort::new(seed, &[(50, 50); 2]).sandbox(Effects {
                width,
                disease,
                site: 0.0,
                age: 0.0,
            });
            train(&sandbox, "run", &blocks);
            learners.map(|kind| {
                number(
                    &sandbox.table(&format!("run/weights/{kind}/x.stability.tsv"))[0],
                    "similarity",
                )
            })
        };
        let found: Vec<[f64; 3]> = cohorts(count).map(similarities).collect();
        for (place, kind) in learners.into_iter().enumerate() {
            let similarity = Estimate::of(found.iter().map(|found| found[place]));
            println!("{width} features, disease {disease}, {kind}: similarity {similarity}");
            // The effect is the same in every feature, so trees have none to prefer.
            match disease > 0.0 {
                true if kind == "bagging" => {}
                true => assert!(similarity.mean > 0.1, "{kind}: {similarity}"),
                false => assert!(
                    similarity.mean.abs() < 0.03 + 3.0 * similarity.error,
                    "{kind}: {similarity}"
                ),
            }
        }
    }
}

#[test]
fn leading_features_are_the_whole_cohort_s_whatever_else_is_evaluated() {
    let mut cohort = Cohort::new(1, &[(40, 40); 3]);
    let effects = Effects { width: 12, disease: 0.0, site: 0.0, age: 0.0 };
    let sandbox = cohort.sandbox(effects);
    let mut features = cohort.features(effects);
    for (row, person) in features.iter_mut().zip(&cohort.people) {
        // Feature 0 has the effect. Feature 1 only shares its noise, and feature 2 only has large units.
        row[0] = row[1] + 0.3 * row[0] + f64::from(person.is_case());
        row[2] *= 1000.0;
    }
    cohort.write_features(&sandbox, "x", &features);
    let blocks = "[modality.x]\nkind = 'table'\npath = 'x.csv'\n\
                  [model.m]\nmodality = 'x'\nsteps = [{ kind = 'standardize' }]\nlearner = { kind = 'ridge', alpha = 1 }\n\
                  [evaluation.e]\nscheme = 'leave-one-site-out'\n";
    train(&sandbox, "alone", blocks);
    train(&sandbox, "both", &format!("{blocks}[evaluation.t]\nscheme = 'transfer'\n"));
    assert_eq!(
        sandbox.read("alone/weights/m/x.regions.tsv"),
        sandbox.read("both/weights/m/x.regions.tsv")
    );
    let [leading, lei] = ["regions", "lei-regions"]
        .map(|kind| sandbox.table(&format!("both/weights/m/x.{kind}.tsv")));
    assert!(
        leading.len() == 12
            && leading[0]["region"] == "f0"
            && number(&leading[1], "importance") < 0.25,
        "{leading:?}"
    );
    assert!(lei.len() == 4 * 12 && lei[1]["region"] == "f1", "{lei:?}");
    assert!(sandbox.read("both/report.html").contains("each trained at one site"));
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
    assert_eq!(index.len(), 2 * 2 * 4);
    for row in index {
        assert!(!row["file"].contains("..") && sandbox.path("run").join(&row["file"]).is_file());
    }
    assert_eq!(std::fs::read_dir(sandbox.path("run/models")).unwrap().count(), 3);
}
