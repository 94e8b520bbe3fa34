//! Powers and products are fitted from the sites' sums, and other terms only within a site.

use super::{CHECK, CLOSED, SIGNAL, Study, UNSEEN, assert_same_scores};
use crate::evaluation::cohort::Cohort;
use crate::sandbox::number;

fn model(name: &str, steps: &str) -> String {
    format!(
        "[model.{name}]\nmodality = 'x'\nlearner = {{ kind = 'ridge', alpha = 100 }}\nsteps = [{steps}]\n"
    )
}

/// With two sites, the combination that tests one is the other's own model, as it is when pooled.
#[test]
fn terms_give_at_closed_sites_what_they_give_with_every_subject_at_hand() {
    let mut cohort = Cohort::new(1, &[(70, 70), (60, 80)]);
    let mut study = Study::new(&cohort, [CLOSED; 2]);
    let mut features = cohort.features(SIGNAL);
    for (person, row) in cohort.people.iter().zip(&mut features) {
        let curve =
            ((person.age - 42.0) / 8.0).powi(2) + person.age / 5.0 * f64::from(person.female);
        row.iter_mut()
            .enumerate()
            .for_each(|(place, value)| *value += curve * (place as f64).sin());
    }
    study.add(&cohort, "x", &features);
    let curved = model(
        "curved",
        "{ kind = 'divide', column = 'age' }, { kind = 'normative', covariates = ['spline(age)*sex'] }",
    );
    let blocks = model(
        "powers",
        "{ kind = 'residualize', covariates = ['age*sex', 'age^2'] }, { kind = 'standardize' }",
    ) + &curved
        + "[evaluation]\nwithin = { scheme = 'within-site', folds = 3, permutations = 2 }
        transfer = { scheme = 'transfer', folds = 3, models = ['powers'] }
        unseen = { scheme = 'leave-one-site-out', folds = 3, models = ['powers'] }";
    let (found, expected) = (study.submit(&blocks), study.embedded());
    assert_same_scores(&found, &expected);
    let auc = [found, expected].map(|summary| number(&summary["unseen powers others all"], "auc"));
    assert!(auc[0] > 0.8 && (auc[0] - auc[1]).abs() < 1e-9, "{auc:?}");

    let covariate =
        |term| model("m", &format!("{{ kind = 'combat', covariates = ['{term}'] }}")) + UNSEEN;
    for (blocks, reason) in [
        (covariate("spline(age)"), "a knot could single out"),
        (covariate("age^1.001"), "third degree"),
        (covariate("age^3:sex"), "third degree"),
        (curved + UNSEEN, "cannot fit the step `divide`"),
        (model("m", "{ kind = 'normative' }") + UNSEEN, "cannot fit the step `normative`"),
        (covariate("age") + "learning_curve = true", "small parts of a site"),
        ("[normative.n]\nmodality = 'x'".to_owned(), "a row for each person"),
    ] {
        study.workflow(&blocks);
        let ran = study.consortium.run(CHECK);
        assert!(ran.status == Some(2) && ran.stderr.contains(reason), "{reason}: {}", ran.stderr);
    }
}
