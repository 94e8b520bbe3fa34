//! A saved model gives a site the values that an evaluation which left the site out gave it.

use super::{EFFECTS, LABELS, TABLES, four_sites, score, train};
use crate::evaluation::cohort::Cohort;
use crate::evaluation::contract::{NESTED_FUSIONS, every_model, model_names};
use crate::sandbox::{Row, number};

pub const ACROSS: &str = "[evaluation.e]\nscheme = \"leave-one-site-out\"\ninner_folds = 3\n";
pub const FIRST_THREE: &str = "sites = [\"s0\", \"s1\", \"s2\"]\n";
pub const LAST: &str = "where = { site = \"s3\" }\n";
pub const ADAPT: [&str; 2] = ["--new-site", "adapt"];

#[track_caller]
pub fn assert_reproduced(evaluated: &[Row], model: &str, scored: &[Row]) {
    let is_tested =
        |row: &&Row| row["model"] == model && row["site"] == "s3" && row["role"] == "test";
    let expected: Vec<_> = evaluated.iter().filter(is_tested).collect();
    assert!(expected.len() > 12, "{model}");
    for expected in expected {
        let found = scored.iter().find(|row| row["id"] == expected["id"]).unwrap();
        assert_eq!(found["probability"] == "n/a", expected["probability"] == "n/a", "{model}");
        for column in
            ["decision", "probability"].into_iter().filter(|&column| found[column] != "n/a")
        {
            // The solver's tolerance is 1e-3, and a search reaches its C from a smaller one.
            let error = (number(found, column) - number(expected, column)).abs();
            assert!(error < 5e-3, "{model}: {found:?} is not {expected:?}");
        }
        assert_eq!(found["predicted"] == "1", number(found, "decision") > 0.0);
    }
}

#[test]
fn every_step_learner_and_fusion_agrees_where_subjects_lack_members() {
    let (sandbox, models) = (four_sites(), every_model() + NESTED_FUSIONS);
    let outputs = "[outputs]\nweights = false\n";
    train(
        &sandbox,
        "all",
        &format!("{TABLES}{models}{ACROSS}case_share = {{ s3 = 0.7 }}\n{outputs}models = false\n"),
    );
    train(&sandbox, "three", &format!("{FIRST_THREE}{TABLES}{models}{ACROSS}{outputs}"));
    let evaluated = sandbox.table("all/predictions.tsv");
    for model in model_names(&models) {
        let flags = ["--new-site", "adapt", "--case-share", "0.7"];
        let scored = score(&sandbox, &format!("three/models/{model}.model"), LAST, &flags);
        assert_reproduced(&evaluated, model, &scored);
        assert!(
            !model.contains("vote") || scored.iter().all(|row| row["decision"] != "n/a"),
            "{model}"
        );
    }
}

#[test]
fn the_same_calibration_controls_give_the_same_values() {
    let mut cohort = Cohort::new(2, &[(12, 14), (12, 12), (10, 15), (18, 12)]);
    let sandbox = cohort.sandbox(EFFECTS);
    let blocks = "[modality.x]\nkind = 'table'\npath = 'x.csv'\n\
                  [model.m]\nmodality = 'x'\nsteps = [{ kind = 'combat', covariates = ['age'] }]\nlearner = { kind = 'svm' }\n";
    train(
        &sandbox,
        "all",
        &format!("{blocks}{ACROSS}new_site = 'calibrate'\ncalibration_controls = 6\n"),
    );
    train(&sandbox, "three", &format!("{FIRST_THREE}{blocks}{ACROSS}"));
    let evaluated = sandbox.table("all/predictions.tsv");
    let calibrates =
        |id: &String| evaluated.iter().any(|row| row["id"] == *id && row["role"] == "calibration");
    cohort
        .people
        .iter_mut()
        .filter(|person| !calibrates(&person.id))
        .for_each(|person| person.diagnosis = "");
    cohort.write_participants(&sandbox);
    let new = format!("{LABELS}{LAST}{}", &blocks[..blocks.find("[model").unwrap()]);
    let scored = score(&sandbox, "three/models/m.model", &new, &["--new-site", "calibrate"]);
    assert_eq!(scored.iter().filter(|row| row["note"] == "calibrates its site").count(), 6);
    assert_reproduced(&evaluated, "m", &scored);
}
