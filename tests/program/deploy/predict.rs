use std::fs;

use super::agreement::{ACROSS, ADAPT, FIRST_THREE, LAST, assert_reproduced};
use super::{LABELS, TABLES, four_sites, score, scoring, train};
use crate::evaluation::contract::model_names;
use crate::sandbox::{Sandbox, number};

const MODELS: &str = r#"
[model.combat]
modality = "x"
steps = [{ kind = "combat", covariates = ["age", "sex"] }, { kind = "standardize", use = [true, false] }]
learner = { kind = "svm", probability = true }
[model.rbf]
modality = "y"
steps = [
  { kind = "gaussian-process", covariates = ["age", "sex"], on = "controls", by = "site" },
  { kind = "pca", components = [4, 8] },
  { kind = "downsample", repeats = 3 },
]
learner = { kind = "svm", kernel = "rbf", c = 1 }
[model.logistic]
modality = ["x", "y"]
steps = [
  { kind = "residualize", covariates = ["age", "site"] },
  { kind = "rank-sum", keep = 15 },
  { kind = "robust-scale" },
  { kind = "pca", components = 9 },
  { kind = "downsample", repeats = 3, by = "site" },
]
learner = { kind = "logistic", c = 1 }
[model.sparse]
modality = "x"
steps = [{ kind = "standardize", by = "site" }]
learner = { kind = "sparse-logistic", rounds = 20 }
[model.trees]
modality = "x"
steps = [{ kind = "residualize", by = "site" }, { kind = "downsample", repeats = 2 }]
learner = { kind = "bagging", cycles = 10 }
[model.weird]
modality = "y"
learner = { kind = "weird" }
[model.mkl]
fusion = { kind = "easy-mkl", models = ["combat", "weird"] }
learner = { kind = "ridge" }
[model.vote]
fusion = { kind = "soft-vote", models = ["combat", "rbf", "weird"], weight_grid = [0, 1, 2] }
[model.stack]
fusion = { kind = "stacking", models = ["sparse", "rbf"] }
[model.best]
fusion = { kind = "best", models = ["combat", "sparse"] }
"#;

/// The first of [`MODELS`].
fn combat() -> &'static str {
    MODELS.split("[model.rbf]").next().unwrap()
}

/// Only [`combat`], trained on three sites.
fn with_combat() -> (Sandbox, &'static str) {
    let (sandbox, combat) = (four_sites(), combat());
    train(&sandbox, "three", &format!("{FIRST_THREE}{TABLES}{combat}{ACROSS}"));
    (sandbox, "three/models/combat.model")
}

#[test]
fn every_model_reproduces_the_site_that_it_left_out() {
    let sandbox = four_sites();
    train(&sandbox, "all", &format!("{TABLES}{MODELS}{ACROSS}"));
    let warnings = train(&sandbox, "three", &format!("{FIRST_THREE}{TABLES}{MODELS}{ACROSS}"));
    let warning = warnings.lines().find(|line| line.contains("holds the features")).unwrap();
    let evaluated = sandbox.table("all/predictions.tsv");
    for model in model_names(MODELS) {
        let scored = score(&sandbox, &format!("three/models/{model}.model"), LAST, &ADAPT);
        assert_reproduced(&evaluated, model, &scored);
        let says_so = warning.contains(&format!("`models/{model}.model`"));
        assert!(model == "vote" || says_so == ["rbf", "stack"].contains(&model), "{model}");
    }
    let lacking = score(&sandbox, "three/models/weird.model", LAST, &[]);
    let lacking: Vec<_> = lacking.iter().filter(|row| row["decision"] == "n/a").collect();
    assert!(lacking.len() == 3 && lacking.iter().all(|row| row["note"].starts_with("lacks `y`")));

    let index = sandbox.table("three/weights/index.tsv");
    let of = |model: &str| index.iter().find(|row| row["model"] == model).unwrap();
    assert!(of("rbf")["kind"] == "none" && of("rbf")["note"].contains("not linear"));
    assert_eq!([&of("weird")["quantity"], &of("trees")["quantity"]], ["vote", "importance"]);
    let mix = sandbox.table("three/weights/mkl/modalities.tsv");
    assert!((mix.iter().map(|row| number(row, "weight")).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn a_vote_does_without_a_modality_only_when_told_to() {
    let sandbox = four_sites();
    let members = ["x", "y"].map(|name| {
        format!("[model.{name}]\nmodality = \"{name}\"\nlearner = {{ kind = \"ridge\" }}\n")
    });
    let vote = "[model.vote]\nfusion = { kind = \"decision-vote\", models = [\"x\", \"y\"] }\n";
    train(&sandbox, "all", &format!("{TABLES}{}{vote}{ACROSS}", members.concat()));
    let (model, flags) = ("all/models/vote.model", ["--without", "y"]);
    let with_both = score(&sandbox, model, "", &[]);
    fs::remove_file(sandbox.path("y.csv")).unwrap();
    sandbox.refuses(&scoring(&sandbox, model, "", &[]), &["y.csv"]);
    for (place, (alone, both)) in
        score(&sandbox, model, "", &flags).iter().zip(with_both).enumerate()
    {
        assert_eq!(alone["decision"] == both["decision"], place % 9 == 0);
    }
    sandbox.refuses(&scoring(&sandbox, "all/models/y.model", "", &flags), &["lacks `y`"]);
}

#[test]
fn the_other_policies_match_the_evaluations() {
    let (sandbox, model) = with_combat();
    let combat = combat();
    for (key, flags) in [
        ("new_site = \"none\"", &["--new-site", "none"][..]),
        ("case_share = { s3 = 0.9 }", &["--new-site", "adapt", "--case-share", "s3=0.9"]),
    ] {
        train(&sandbox, "all", &format!("{TABLES}{combat}{ACROSS}{key}"));
        assert_reproduced(
            &sandbox.table("all/predictions.tsv"),
            "combat",
            &score(&sandbox, model, LAST, flags),
        );
    }

    let flags = ["--new-site", "calibrate", "--calibration-controls", "7"];
    let scored = score(&sandbox, model, &format!("{LABELS}{LAST}"), &flags);
    let (calibrating, rest): (Vec<_>, Vec<_>) =
        scored.iter().partition(|row| row["decision"] == "n/a");
    assert!(calibrating.len() == 7 && calibrating.iter().all(|row| row["id"].as_str() >= "p0083"));
    let right =
        rest.iter().filter(|row| (row["predicted"] == "1") == (row["id"].as_str() < "p0083"));
    assert!(right.count() >= 12);
}

#[test]
fn those_outside_a_contrast_do_not_adapt_its_site() {
    let sandbox = four_sites();
    let contrast =
        "[contrast.young]\ncase = 'patient'\ncontrol = 'control'\nwhere = { age = { max = 55 } }\n";
    let blocks = format!("{contrast}{TABLES}{}{ACROSS}contrast = 'young'", combat());
    train(&sandbox, "all", &blocks);
    train(&sandbox, "three", &format!("{FIRST_THREE}{blocks}"));
    let model = "three/models/young/combat.model";
    let scored = score(&sandbox, model, &format!("{LABELS}{LAST}{contrast}"), &ADAPT);
    assert_reproduced(&sandbox.table("all/predictions.tsv"), "combat", &scored);
}

#[test]
fn a_subject_of_a_known_site_scores_the_same_alone_and_however_spelled() {
    let (sandbox, model) = with_combat();
    let together = score(&sandbox, model, FIRST_THREE, &[]);
    let person = sandbox.table("participants.tsv").swap_remove(30);
    let (id, age, sex) = (&person["id"], &person["age"], person["sex"].to_lowercase());
    sandbox.write("participants.tsv", format!("id\tsite\tage\tsex\n{id}\tS1\t{age}\t{sex}\n"));
    let reversed = |line: &str| line.split(',').rev().collect::<Vec<_>>().join(",") + "\n";
    sandbox.write("other.csv", sandbox.read("x.csv").lines().map(reversed).collect::<String>());
    let alone =
        score(&sandbox, model, "[modality.x]\nkind = \"table\"\npath = \"other.csv\"\n", &[]);
    assert!((number(&alone[0], "decision") - number(&together[30], "decision")).abs() < 1e-9);
}

#[test]
fn what_cannot_be_scored_is_refused() {
    let (sandbox, model) = with_combat();
    let refuses = |model: &str, blocks: &str, more: &[&str], phrases: &[&str]| {
        sandbox.refuses(&scoring(&sandbox, model, blocks, more), phrases);
        assert!(!sandbox.path("scores.tsv").exists());
    };
    refuses(model, LAST, &[], &["`s3`", "--new-site adapt"]);
    refuses(model, "where = { id = [\"p0080\", \"p0081\"] }", &ADAPT, &["at least 10", "has 2"]);
    refuses(model, LAST, &["--new-site", "calibrate"], &["labelled controls"]);
    refuses(model, LAST, &["--new-site", "adapt", "--case-share", "s9=0.5"], &["`s9`"]);
    refuses(model, "recode = { sex = { F = \"female\" } }", &ADAPT, &["`female`", "`F`", "recode"]);
    refuses(
        model,
        "[modality.x]\nkind = \"voxels\"\npath = \"{id}.nii\"",
        &ADAPT,
        &["new.toml:", "`table`"],
    );
    let narrower = "[modality.x]\nkind = \"table\"\npath = \"x.csv\"\ndrop = [\"f7\"]";
    refuses(model, narrower, &ADAPT, &["`f7`"]);
    refuses("x.csv", LAST, &ADAPT, &["x.csv", "not a saved model"]);

    let mut bytes = fs::read(sandbox.path(model)).unwrap();
    sandbox.write("short.model", &bytes[..bytes.len() / 2]);
    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write("flipped.model", &bytes);
    sandbox.write("later.model", "orchestrator model 99\n");
    for (file, phrase) in
        [("short.model", "damaged"), ("flipped.model", "damaged"), ("later.model", "format 99")]
    {
        refuses(file, LAST, &ADAPT, &[file, phrase]);
    }
}

#[test]
fn a_linear_models_file_does_not_grow_with_its_subjects() {
    let sandbox = four_sites();
    let model = r#"[model.m]
modality = "x"
steps = [{ kind = "residualize", covariates = ["age"] }, { kind = "standardize" }, { kind = "pca" }]
learner = { kind = "svm", c = 1 }
[evaluation.e]
scheme = "pooled"
"#;
    train(&sandbox, "all", &format!("{TABLES}{model}"));
    train(&sandbox, "young", &format!("where = {{ age = {{ max = 45 }} }}\n{TABLES}{model}"));
    let [all, young] = ["all", "young"]
        .map(|run| fs::read(sandbox.path(&format!("{run}/models/m.model"))).unwrap());
    assert!(all != young && all.len() == young.len());

    let warnings =
        train(&sandbox, "all", &format!("{TABLES}{model}[outputs]\nmax_model_megabytes = 0.0001"));
    assert!(
        warnings.contains("max_model_megabytes") && !sandbox.path("all/models/m.model").exists()
    );
}
