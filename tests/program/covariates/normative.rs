//! The table of normative deviations.

use super::workflow;
use crate::evaluation::cohort::{COHORT_BLOCK, Cohort, Effects, NOISE};
use crate::sandbox::{Row, Sandbox, number, real_data};

const BLOCK: &str = "[normative.n]\nmodality = 'x'\ncovariates = ['spline(age)', 'sex']\n";
const SUBMIT: [&str; 2] = ["submit", "w.toml"];

fn scores(sandbox: &Sandbox) -> Vec<Row> {
    sandbox.succeeds(&SUBMIT);
    sandbox.table("results/normative/n/z.tsv")
}

#[test]
fn cases_deviate_where_an_effect_was_planted_and_controls_nowhere() {
    let mut cohort = Cohort::new(1, &[(40, 90), (40, 25), (40, 120), (5, 0)]);
    let sandbox = Sandbox::new();
    let mut features = cohort.features(Effects { width: 60, ..NOISE });
    for (person, row) in cohort.people.iter().zip(&mut features) {
        row[0] -= 2.0 * f64::from(person.is_case());
        row[1] = 7.0;
        row[1 + usize::from(person.is_case())] += f64::from(person.is_case());
    }
    features.iter_mut().step_by(7).for_each(|row| row[3] = f64::NAN);
    cohort.write_participants(&sandbox);
    cohort.write_features(&sandbox, "x", &features);
    workflow(&sandbox, BLOCK);
    for (place, row) in scores(&sandbox).iter().enumerate() {
        let has_controls = row["site"] != "s3";
        assert_eq!(row["f0"] != "n/a", has_controls, "{row:?}");
        assert_eq!(row["f3"] != "n/a", has_controls && place % 7 > 0, "{row:?}");
    }
    assert!(sandbox.read("results/warnings.txt").contains("`s3`"));
    let of_feature = |feature, group| {
        sandbox.rows("normative/n/features", &[("feature", feature), ("group", group)]).remove(0)
    };
    assert!((number(&of_feature("f0", "cases"), "mean") + 2.0).abs() < 0.4);
    assert!(number(&of_feature("f0", "cases"), "below") > 0.35);
    assert!((number(&of_feature("f3", "controls"), "sd") - 1.0).abs() < 0.1);
    let levels = sandbox.rows("normative/n/summary", &[("group", "controls")]);
    assert_eq!(levels.len(), 1 + 3 + 5 + 2);
    for row in levels {
        assert!(
            number(&row, "mean").abs() < 0.08 && (number(&row, "sd") - 1.0).abs() < 0.08,
            "{row:?}"
        );
    }
    assert!(sandbox.read("results/report.html").contains("among cases"));
}

/// If no fit has seen a control or their relative, their z-scores are linear in their own values.
#[test]
fn nobody_is_scored_by_a_fit_that_saw_them_or_their_family() {
    let mut cohort = Cohort::new(2, &[(10, 30), (10, 30)]);
    let (control, relative) = (20, 3);
    cohort.people[relative].family = cohort.people[control].family.clone();
    let (sandbox, mut features) = (Sandbox::new(), cohort.features(Effects { width: 3, ..NOISE }));
    cohort.write_participants(&sandbox);
    sandbox.write("w.toml", format!("{COHORT_BLOCK}group_by = 'family'\n{}{BLOCK}", super::TABLE));
    let [first, second, third] = [0.0, 1.0, 1.0].map(|change| {
        features[control][0] += change;
        cohort.write_features(&sandbox, "x", &features);
        scores(&sandbox).iter().map(|row| number(row, "f0")).collect::<Vec<_>>()
    });
    let steps = [second[control] - first[control], third[control] - second[control]];
    assert!(steps[0] > 0.5 && (steps[0] - steps[1]).abs() < 1e-3, "{steps:?}");
    assert_eq!(first[relative], third[relative]);
    assert_ne!(first[..10], third[..10], "the control counts in the other folds");
}

#[test]
fn a_table_needs_controls_and_no_label_among_its_covariates() {
    let sandbox = Cohort::new(3, &[(20, 6)]).sandbox(NOISE);
    for (blocks, phrases) in [
        (BLOCK.to_owned(), &["w.toml:11", "6 controls"][..]),
        (BLOCK.replace("'sex'", "'age:diagnosis'"), &["`diagnosis` is the label"]),
        (BLOCK.replace("'sex'", "'site'"), &["take `site` off"]),
        (BLOCK.replace("'x'", "'z'"), &["no [modality.z]"]),
    ] {
        workflow(&sandbox, &blocks);
        sandbox.refuses(&["check", "w.toml"], phrases);
    }
    sandbox.write(
        "w.toml",
        format!("[cohort]\ntable = 'participants.tsv'\nid = 'id'\n{}{BLOCK}", super::TABLE),
    );
    sandbox.refuses(&SUBMIT, &["on = \"all\""]);
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn fcon1000_has_mean_0_and_sd_1_at_every_age_and_site() {
    let sandbox = Sandbox::new();
    sandbox.write("w.toml", format!(
        "[cohort]\ntable = 'fcon1000.csv'\nid = 'sub_id'\nsite = 'site'
        [modality.x]\nkind = 'table'\npath = 'fcon1000.csv'\ncolumns = ['*_thickness']\n{BLOCK}on = 'all'"
    ));
    sandbox.succeeds(&[&SUBMIT[..], &["--data", real_data("fcon1000").to_str().unwrap()]].concat());
    let levels = sandbox.rows("normative/n/summary", &[]);
    assert_eq!(levels.len(), 1 + 23 + 5 + 2);
    for row in levels {
        assert!(
            number(&row, "mean").abs() < 0.1 && (number(&row, "sd") - 1.0).abs() < 0.1,
            "{row:?}"
        );
    }
}
