//! Every p-value and interval that a run prints, on simulated cohorts whose truth is known.
//!
//! These are the quick versions. `ORCHESTRATOR_SIMULATED_COHORTS` sets the number of cohorts, and
//! with `--nocapture` the rates are printed: the table in `docs/statistics.md` is made that way.

mod cohort;
mod tally;

use self::cohort::{Person, SITES, Simulated};
use self::tally::Rate::{Error, Power};
use self::tally::{Rate, Tally};
use crate::evaluation::cohorts;
use crate::sandbox::{Row, Sandbox, number};

/// The numbers of features, each with the number of cohorts of a quick run.
const WIDTHS: [(usize, u64); 2] = [(20, 24), (2000, 6)];

const EVALUATIONS: &str = "[evaluation]
    unseen = { scheme = 'leave-one-site-out', inner_folds = 3, permutations = 19 }
    pooled = { scheme = 'pooled', folds = 5 }
    within = { scheme = 'within-site', folds = 4 }
    transfer = { scheme = 'transfer', folds = 4 }
    holdout = { scheme = 'holdout', test = ['s01', 's04'], inner_folds = 3 }
    monte-carlo = { scheme = 'pooled', test_fraction = 0.3, repeats = 8, inner_folds = 3 }\n";

/// A tuned SVM for each modality. It removes each site's mean, unless it is called `plain`.
fn models(names: &[&str]) -> String {
    let model = |name: &&str| {
        let steps =
            if *name == "plain" { "" } else { "{ kind = 'residualize', covariates = ['site'] }" };
        format!(
            "{name} = {{ modality = '{name}', steps = [{steps}], learner = {{ kind = 'svm' }} }}\n"
        )
    };
    format!("[model]\n{}", names.iter().map(model).collect::<String>())
}

/// Calls `simulate` with a tally, a seed and a number of features, for each cohort.
fn each_cohort(title: &str, least_power: f64, simulate: impl Fn(&mut Tally, u64, usize)) {
    let mut failures = Vec::new();
    for (width, quick) in WIDTHS {
        let mut tally = Tally::default();
        cohorts(quick).for_each(|seed| simulate(&mut tally, seed, width));
        failures.extend(tally.failures(&format!("{title}\t{width}"), least_power));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

fn rows(sandbox: &Sandbox, table: &str, wanted: &[(&str, &str)]) -> Vec<Row> {
    let rows = sandbox.rows(&format!("statistics/{table}"), wanted);
    assert!(!rows.is_empty(), "{table} {wanted:?}");
    rows
}

fn disease(person: &Person) -> f64 {
    1.5 * f64::from(person.case)
}

/// The tests and intervals of the model `x` against chance.
fn against_chance(tally: &mut Tally, rate: Rate, sandbox: &Sandbox) {
    let headline = [("model", "x"), ("test", "all")];
    for row in sandbox.rows("summary", &headline) {
        tally.test("permutation", rate, &row, "p_value");
    }
    for row in rows(sandbox, "metrics", &headline) {
        for interval in ["balanced_accuracy", "auc", "posterior"] {
            tally.interval(&format!("{interval} against chance"), rate, &row, interval, 0.5);
        }
        tally.test("posterior_p", rate, &row, "posterior_p");
    }
    for row in rows(sandbox, "group_tests", &headline) {
        tally.test(&format!("groups, {}", row["method"]), rate, &row, "p_value");
    }
    for row in rows(sandbox, "beyond_confounds", &[("model", "x")]) {
        tally.test("beyond confounds", rate, &row, "p_value");
    }
    for baseline in ["site-only", "covariates-only"] {
        compared(tally, rate, sandbox, ["x", baseline], baseline);
    }
}

fn compared(
    tally: &mut Tally,
    rate: Rate,
    sandbox: &Sandbox,
    [model, other]: [&str; 2],
    what: &str,
) {
    for row in rows(sandbox, "comparisons", &[("model", model), ("other", other)]) {
        for column in ["p_value", "corrected_t_p", "mcnemar_p"] {
            tally.test(&format!("comparison {column}, {what}"), rate, &row, column);
        }
    }
}

/// The tests of the cases' scores against a number and against a category.
fn among_cases(tally: &mut Tally, rate: Rate, sandbox: &Sandbox, model: &str, columns: [&str; 2]) {
    let wanted = |column| [("model", model), ("group", "cases"), ("column", column)];
    for row in rows(sandbox, "clinical", &wanted(columns[0])) {
        tally.test(&format!("clinical, {}", row["method"]), rate, &row, "p_value");
    }
    for row in rows(sandbox, "subgroups", &wanted(columns[1])) {
        tally.test("subgroups", rate, &row, "p_value");
    }
}

fn demographics(tally: &mut Tally, rate: Rate, sandbox: &Sandbox, column: &str) {
    let wanted = [("site", "all"), ("group", "cases"), ("column", column)];
    let row = &rows(sandbox, "demographics", &wanted)[0];
    tally.test(&format!("demographics, {column}"), rate, row, "p_value");
}

#[test]
fn without_a_disease_signal_no_test_rejects_too_often() {
    each_cohort("noise", 0.0, |tally, seed, width| {
        let mut cohort = Simulated::new(seed, width, &SITES);
        cohort.modality("x", 0.5, &[&|person| person.age]);
        cohort.modality("y", 0.5, &[]);
        cohort.modality("plain", 0.0, &[]);
        let statistics = "[statistics]\nconfounds = ['age', 'sex', 'noise']";
        let sandbox = cohort.submit(&(models(&["x", "y", "plain"]) + EVALUATIONS + statistics));
        against_chance(tally, Error, &sandbox);
        compared(tally, Error, &sandbox, ["x", "y"], "another model");
        let unseen = rows(&sandbox, "metrics", &[("evaluation", "unseen"), ("test", "all")]);
        let any = unseen.iter().any(|row| row["p_corrected"].parse().is_ok_and(|p: f64| p <= 0.05));
        tally.count("p_corrected, any model", Error, &unseen[0], any);
        for row in
            rows(&sandbox, "metrics", &[("model", "x"), ("train", "others"), ("test", "s01")])
        {
            tally.interval(
                "balanced_accuracy at a site of 30",
                Error,
                &row,
                "balanced_accuracy",
                0.5,
            );
            tally.interval("auc at a site of 30", Error, &row, "auc", 0.5);
        }
        for (model, confound) in [("x", "noise"), ("x", "sex"), ("plain", "site")] {
            for row in rows(&sandbox, "confounds", &[("model", model), ("confound", confound)]) {
                tally.test(&format!("dependence on {confound}"), Error, &row, "p_value");
            }
        }
        ["noise", "sex"]
            .into_iter()
            .for_each(|column| demographics(tally, Error, &sandbox, column));
    });
}

#[test]
fn with_a_disease_signal_intervals_cover_and_tests_have_power() {
    each_cohort("signal", 0.5, |tally, seed, width| {
        let mut cohort = Simulated::new(seed, width, &SITES);
        let graded = |person: &Person| disease(person) * (1.0 + 0.5 * person.severity);
        cohort.modality("x", 0.5, &[&graded]);
        cohort.modality("twin", 0.5, &[&graded]);
        cohort.modality("y", 0.5, &[]);
        let statistics =
            "[statistics]\nconfounds = ['age', 'sex']\nclinical = 'illness'\nsubgroups = 'treated'";
        let sandbox = cohort.submit(&(models(&["x", "twin", "y"]) + EVALUATIONS + statistics));
        against_chance(tally, Power, &sandbox);
        compared(tally, Power, &sandbox, ["x", "y"], "another model");
        compared(tally, Error, &sandbox, ["x", "twin"], "an equally good model");
        among_cases(tally, Power, &sandbox, "x", ["illness", "treated"]);
        for row in rows(&sandbox, "metrics", &[("model", "x"), ("test", "all")]) {
            // A hold-out's interval is about its one model, whose truth differs between cohorts.
            if row["evaluation"] != "holdout" {
                tally.estimate("balanced_accuracy", &row, "balanced_accuracy", "balanced_accuracy");
                tally.estimate("posterior", &row, "posterior", "balanced_accuracy");
                tally.estimate("auc", &row, "auc", "auc");
            }
            tally.test("p_corrected", Power, &row, "p_corrected");
            tally.interval("simultaneous", Power, &row, "simultaneous", 0.5);
        }
        for row in rows(&sandbox, "comparisons", &[("model", "x"), ("other", "y")]) {
            tally.estimate("difference", &row, "difference", "difference");
        }
    });
}

/// Cases move more, are more often young or old, and have more schooling at some sites and less at
/// others. The modalities `linear`, `curved` and `by-site` each follow one of these and no disease.
#[test]
fn confounds_do_not_pass_for_disease() {
    each_cohort("confounded", 0.8, |tally, seed, width| {
        let mut cohort = Simulated::new(seed, width, &SITES.map(|(m, n)| (m * 3 / 2, n * 3 / 2)));
        let direction = |person: &Person| if person.site.is_multiple_of(2) { 1.0 } else { -1.0 };
        cohort.relabel(|p| p.motion + p.age_curve() + direction(p) * p.schooling);
        cohort.modality("linear", 0.5, &[&|person| 2.0 * person.motion]);
        cohort.modality("curved", 0.5, &[&|person| 2.0 * person.age_curve() + person.age]);
        cohort.modality("by-site", 0.5, &[&|person| 2.0 * person.schooling]);
        cohort.modality("real", 0.5, &[&disease, &|person| person.motion, &Person::age_curve]);
        let statistics = "[statistics]\nconfounds = ['age', 'sex', 'motion', 'schooling']
            clinical = 'frailty'\nsubgroups = 'retired'";
        let models = models(&["linear", "curved", "by-site", "real"]);
        let sandbox = cohort.submit(&(models + EVALUATIONS + statistics));
        for row in rows(&sandbox, "beyond_confounds", &[]) {
            let (model, evaluation) = (&row["model"], &row["evaluation"]);
            let rate = if model == "real" { Power } else { Error };
            tally.test(&format!("beyond confounds, {model}"), rate, &row, "p_value");
            tally.mean(&format!("score left, {model}"), &row, number(&row, "score"));
            tally.mean(&format!("plain score, {model}"), &row, sandbox.accuracy(evaluation, model));
        }
        // The plain test cannot tell a confound from the disease.
        for model in ["linear", "curved", "real"] {
            let row = sandbox.headline("unseen", model);
            let rejects = f64::from(number(&row, "p_value") <= 0.05);
            tally.mean(&format!("permutation test rejects, {model}"), &row, rejects);
        }
        among_cases(tally, Error, &sandbox, "curved", ["frailty", "retired"]);
        for row in rows(&sandbox, "confounds", &[("model", "linear"), ("confound", "motion")]) {
            tally.test("dependence on motion", Power, &row, "p_value");
        }
        demographics(tally, Power, &sandbox, "motion");
    });
}

#[test]
fn the_interval_of_the_best_model_allows_for_the_choice() {
    each_cohort("campaign", 0.0, |tally, seed, width| {
        let mut cohort = Simulated::new(seed, width, &SITES);
        let names: Vec<String> = (0..20).map(|number| format!("m{number}")).collect();
        names.iter().for_each(|name| cohort.modality(name, 0.0, &[]));
        let sandbox = cohort.submit(&format!(
            "[model.m]\nmodality = {{ each = {names:?} }}\nlearner = {{ kind = 'ridge', alpha = 100 }}
            [evaluation.unseen]\nscheme = 'leave-one-site-out'\ninner_folds = 3"
        ));
        let board = sandbox.rows("leaderboard", &[]);
        let best = &rows(&sandbox, "metrics", &[("model", &board[0]["model"]), ("test", "all")])[0];
        tally.interval("simultaneous, the best of 20", Error, best, "simultaneous", 0.5);
        // The first model of the workflow is as good as any, and so should rarely be ruled out.
        let first = board.iter().find(|row| row["model"].ends_with("m0")).unwrap();
        let is_ruled_out = first["p_bonferroni"].parse().is_ok_and(|p: f64| p <= 0.05);
        tally.count("leaderboard p_bonferroni", Error, first, is_ruled_out);
    });
}

/// The disease is more marked at some sites than at others. An eleventh, large site gives the truth,
/// both for a further site and for the model that is tested at a twelfth site of the same kind.
#[test]
fn the_interval_of_a_further_site_covers_it() {
    each_cohort("further site", 0.0, |tally, seed, width| {
        let sites =
            [SITES, SITES].concat().into_iter().chain([(500, 500), (30, 30)]).collect::<Vec<_>>();
        let mut cohort = Simulated::new(seed, width, &sites);
        let strengths: Vec<f64> = (0..11).map(|_| 1.0 + 0.4 * cohort.normal()).collect();
        cohort.modality("x", 0.5, &[&|person| strengths[person.site.min(10)] * disease(person)]);
        let ten: Vec<String> = (0..10).map(|site| format!("s{site:02}")).collect();
        let sandbox = cohort.submit(&format!(
            "{}[evaluation]
            unseen = {{ scheme = 'leave-one-site-out', inner_folds = 3, sites = {ten:?} }}
            further = {{ scheme = 'holdout', inner_folds = 3, test = ['s10', 's11'] }}",
            models(&["x"])
        ));
        let row = &rows(
            &sandbox,
            "metrics",
            &[("evaluation", "unseen"), ("model", "x"), ("test", "all")],
        )[0];
        let [truth, small] = ["s10", "s11"].map(|site| {
            rows(&sandbox, "metrics", &[("evaluation", "further"), ("model", "x"), ("test", site)])
                .remove(0)
        });
        tally.interval("new_site", Error, row, "new_site", number(&truth, "balanced_accuracy"));
        for metric in ["balanced_accuracy", "auc"] {
            tally.interval(
                &format!("{metric} of a hold-out"),
                Error,
                &small,
                metric,
                number(&truth, metric),
            );
        }
    });
}
