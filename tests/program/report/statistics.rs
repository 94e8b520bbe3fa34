//! The tables under `statistics/`, and the warnings.

use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::{Row, Sandbox, number};

const SIGNAL: Effects = Effects { disease: 2.0, site: 0.3, age: 0.2, ..NOISE };
const MODEL: &str = "[model.x]\nmodality = 'x'\nlearner = { kind = 'svm' }\n";

#[track_caller]
fn only(sandbox: &Sandbox, table: &str, wanted: &[(&str, &str)]) -> Row {
    let mut rows = sandbox.rows(&format!("statistics/{table}"), wanted);
    assert_eq!(rows.len(), 1, "{table} {wanted:?}");
    rows.remove(0)
}

fn headline(sandbox: &Sandbox, table: &str, evaluation: &str) -> Row {
    only(sandbox, table, &[("evaluation", evaluation), ("model", "x"), ("test", "all")])
}

fn width(row: &Row) -> f64 {
    number(row, "balanced_accuracy_high") - number(row, "balanced_accuracy_low")
}

#[test]
fn testing_a_person_again_does_not_make_another_person() {
    let sandbox = Cohort::new(1, &[(25, 25); 4]).sandbox(SIGNAL);
    sandbox.submit(&format!(
        "{MODEL}
        [evaluation]
        once = {{ scheme = 'pooled', folds = 5 }}
        repeated = {{ scheme = 'pooled', folds = 5, repeats = 10 }}
        monte-carlo = {{ scheme = 'pooled', test_fraction = 0.5, repeats = 30 }}
        transfer = {{ scheme = 'transfer' }}"
    ));
    let once = width(&headline(&sandbox, "metrics", "once"));
    for evaluation in ["repeated", "monte-carlo", "transfer"] {
        let metrics = headline(&sandbox, "metrics", evaluation);
        // A mean over a person's predictions is steadier than one, but 10 new people would give 0.32.
        assert!((0.6..1.3).contains(&(width(&metrics) / once)), "{metrics:?}");
        let confusion = headline(&sandbox, "confusion", evaluation);
        let cases = number(&confusion, "true_positives") + number(&confusion, "false_negatives");
        assert!((cases - 100.0).abs() < 1e-9);
        let anova =
            only(&sandbox, "group_tests", &[("evaluation", evaluation), ("method", "anova")]);
        assert_eq!(anova["error_df"], "195");
    }
    // The difference from site alone is the score again, and has its interval.
    let transfer = headline(&sandbox, "metrics", "transfer");
    let gain = only(&sandbox, "comparisons", &[("evaluation", "transfer"), ("other", "site-only")]);
    for end in ["low", "high"] {
        let own = number(&transfer, &format!("balanced_accuracy_{end}"));
        assert!((number(&gain, &format!("difference_{end}")) + 0.5 - own).abs() < 1e-12);
        assert!((number(&transfer, &format!("posterior_{end}")) - own).abs() < 0.01);
    }
    let effect = |train, test| {
        let cell = [("evaluation", "transfer"), ("model", "x"), ("train", train), ("test", test)];
        number(&only(&sandbox, "metrics", &cell), "design_effect")
    };
    assert_eq!([effect("s0", "s1"), effect("s0", "s0"), effect("all", "all")], [1.0, 2.0, 2.0]);
}

#[test]
fn a_second_scan_does_not_make_another_person() {
    let mut cohort = Cohort::new(2, &[(40, 40); 2]);
    let mut features = cohort.features(SIGNAL);
    for first in (0..160).step_by(2) {
        cohort.people[first + 1].family = cohort.people[first].family.clone();
        features[first + 1] = features[first].iter().map(|value| value + 0.001).collect();
    }
    let sandbox = Sandbox::new();
    cohort.write_participants(&sandbox);
    cohort.write_features(&sandbox, "x", &features);
    sandbox.submit(&format!(
        "{MODEL}
        [evaluation]
        scans = {{ scheme = 'leave-one-site-out' }}
        people = {{ scheme = 'leave-one-site-out', group_by = 'family' }}"
    ));
    let [scans, people] =
        ["scans", "people"].map(|name| width(&headline(&sandbox, "metrics", name)));
    assert!(people > 1.25 * scans, "{people} {scans}");
    assert_eq!(
        only(&sandbox, "groups", &[("evaluation", "people"), ("group", "cases")])["n"],
        "40"
    );
}

#[test]
fn site_does_not_pass_for_diagnosis() {
    let sandbox = Cohort::new(3, &[(6, 54), (18, 42), (30, 30), (42, 18), (54, 6)]).sandbox(NOISE);
    let warnings = sandbox.submit(&format!("{MODEL}[evaluation.pooled]\nscheme = 'pooled'"));
    assert!(number(&sandbox.headline("pooled", "x"), "pooled_auc") > 0.7);
    let metrics = headline(&sandbox, "metrics", "pooled");
    assert!(number(&metrics, "auc_low") < 0.5 && number(&metrics, "auc_high") > 0.5);
    let credit = number(&metrics, "posterior_mean") - number(&metrics, "balanced_accuracy");
    assert!(credit.abs() < 0.01 && number(&metrics, "posterior_low") < 0.5, "{metrics:?}");
    for test in sandbox.rows("statistics/group_tests", &[]) {
        assert!(number(&test, "p_value") > 0.01, "{test:?}");
    }
    let middle = only(&sandbox, "curves", &[("curve", "roc"), ("x", "0.5")]);
    assert!(number(&middle, "y") < 0.65);
    assert!(number(&only(&sandbox, "confounds", &[("confound", "site")]), "p_value") < 1e-6);
    for phrase in ["confounded with diagnosis", "from 10 to 90 %", "30 to 70 % at `s0`, `s4`."] {
        assert!(warnings.contains(phrase), "{phrase}: {warnings}");
    }
}

#[test]
fn a_sound_study_has_no_warning_of_its_cohort() {
    let sandbox = Cohort::new(4, &[(30, 30); 2]).sandbox(SIGNAL);
    let warnings = sandbox.submit(&format!("{MODEL}[evaluation.e]\nscheme = 'pooled'"));
    for word in ["small", "diagnosis", "share"] {
        assert!(!warnings.contains(word), "{warnings}");
    }
}

#[test]
fn losses_are_counted_by_class_and_warned_of() {
    let mut cohort = Cohort::new(5, &[(100, 100)]);
    let mut features = cohort.features(SIGNAL);
    for place in (0..24).chain(100..111) {
        cohort.people[place].age = 70.0 + place as f64;
    }
    features[30..60].fill(Vec::new());
    let sandbox = Sandbox::new();
    cohort.write_participants(&sandbox);
    cohort.write_features(&sandbox, "x", &features);
    let warnings = sandbox.submit(&format!(
        "where = {{ age = {{ max = 66 }} }}\n{MODEL}[evaluation.e]\nscheme = 'pooled'"
    ));
    let counts = ["listed", "excluded", "included", "lacking"].map(|stage| {
        let row = only(&sandbox, "flow", &[("stage", stage)]);
        [number(&row, "cases"), number(&row, "controls")]
    });
    assert_eq!(counts, [[100.0, 100.0], [24.0, 11.0], [76.0, 89.0], [30.0, 0.0]]);
    for phrase in
        ["24 % of cases (24) and 11 % of controls (11)", "(0) lack `x`", "46 cases and 89"]
    {
        assert!(warnings.contains(phrase), "{phrase}: {warnings}");
    }
}

#[test]
fn the_flow_and_the_demographics_end_with_those_who_were_analysed() {
    let mut cohort = Cohort::new(9, &[(10, 10), (10, 10), (6, 7), (1, 4)]);
    let sandbox = cohort.sandbox(SIGNAL);
    let mut y = cohort.features(SIGNAL);
    y[..3].fill(Vec::new());
    cohort.write_features(&sandbox, "y", &y);
    sandbox.submit(&format!(
        "{MODEL}[evaluation]
        two = {{ scheme = 'pooled', sites = ['s0', 's1'], require = ['y'] }}
        within = {{ scheme = 'within-site' }}"
    ));
    let flow = |evaluation| -> Vec<String> {
        let rows = sandbox.rows("statistics/flow", &[("evaluation", evaluation)]);
        let cells =
            |row: &Row| ["stage", "reason", "cases", "controls"].map(|c| &row[c][..]).join("|");
        rows.iter().map(cells).collect()
    };
    let two = [
        "left-out|at a site that it does not use|7|11",
        "left-out|required, but missing|3|0",
        "analysed|n/a|17|20",
    ];
    assert_eq!(flow("two"), two);
    let within = ["left-out|at a site with too few cases or controls|1|4", "analysed|n/a|26|27"];
    assert_eq!(flow("within"), within);
    let cases = [("site", "all"), ("group", "cases"), ("column", "n/a")];
    assert_eq!(only(&sandbox, "demographics", &cases)["n"], "26");
    let figure = sandbox.read("results/figures/flow.svg");
    for phrase in ["37 analysed", "53 analysed", "y: required, but missing (3 patient)"] {
        assert!(figure.contains(phrase), "{phrase}");
    }
}

#[test]
fn scores_that_follow_age_are_found_out() {
    let mut cohort = Cohort::new(6, &[(40, 40); 2]);
    cohort.people.iter_mut().filter(|person| person.is_case()).for_each(|case| case.age += 25.0);
    let sandbox = cohort.sandbox(Effects { site: 0.0, ..NOISE });
    let warnings = sandbox.submit(&format!(
        "{MODEL}[evaluation.e]\nscheme = 'leave-one-site-out'
        [statistics]\nconfounds = 'age'\nclinical = ['age', 'sex']\nsubgroups = 'sex'"
    ));
    assert!(warnings.contains("the scores of `x` depend on `age`"), "{warnings}");
    assert!(warnings.contains("`sex` holds text"), "{warnings}");
    let clinical = only(&sandbox, "clinical", &[("group", "cases"), ("method", "spearman")]);
    assert!(number(&clinical, "r") > 0.5);
    let subgroups = only(&sandbox, "subgroups", &[("group", "cases")]);
    assert_eq!(number(&subgroups, "n") + number(&subgroups, "other_n"), 80.0);

    let ages =
        only(&sandbox, "demographics", &[("site", "s0"), ("group", "cases"), ("column", "age")]);
    let mean = cohort.people[..40].iter().map(|person| person.age).sum::<f64>() / 40.0;
    assert!((number(&ages, "mean") - mean).abs() < 1e-9 && number(&ages, "p_value") < 1e-6);
}

#[test]
fn the_baseline_of_covariates_follows_a_curve() {
    let mut cohort = Cohort::new(10, &[(50, 50); 2]);
    for person in &mut cohort.people {
        person.diagnosis = if (30.0..54.0).contains(&person.age) { "control" } else { "patient" };
    }
    let sandbox = cohort.sandbox(NOISE);
    sandbox.submit(&format!(
        "{MODEL}[evaluation.e]\nscheme = 'pooled'\n[statistics]\nconfounds = 'age'"
    ));
    assert!(sandbox.accuracy("e", "covariates-only") > 0.9);
    // Age alone separates the classes, so no case has a control to compare with.
    assert_eq!(only(&sandbox, "beyond_confounds", &[])["score"], "n/a");
}

#[test]
fn a_small_site_counts_by_its_size_unless_sites_are_equal() {
    let sandbox = Cohort::new(11, &[(4, 20), (60, 40), (30, 30)]).sandbox(SIGNAL);
    sandbox.submit(&format!(
        "{MODEL}[evaluation]
        size = {{ scheme = 'leave-one-site-out', permutations = 1 }}
        equal = {{ scheme = 'leave-one-site-out', permutations = 1, site_weights = 'equal' }}"
    ));
    for (evaluation, weights) in [("size", [80.0 / 24.0, 24.0, 15.0]), ("equal", [1.0; 3])] {
        for table in ["summary", "null"] {
            let rows = sandbox.rows(table, &[("evaluation", evaluation)]);
            let sum: f64 =
                rows.iter().zip(weights).map(|(row, weight)| weight * number(row, "auc")).sum();
            assert!((sum / weights.iter().sum::<f64>() - number(&rows[3], "auc")).abs() < 1e-12);
        }
    }
    let [size, equal] = ["size", "equal"].map(|name| width(&headline(&sandbox, "metrics", name)));
    assert!(equal > 1.15 * size, "{equal} {size}");
}

#[test]
fn models_are_compared_on_the_people_whom_they_share() {
    let mut cohort = Cohort::new(7, &[(30, 30); 3]);
    let sandbox = cohort.sandbox(Effects { disease: 3.0, ..SIGNAL });
    let noise = cohort.features(NOISE);
    cohort.write_features(&sandbox, "noise", &noise);
    let mut partial = cohort.features(NOISE);
    partial[20..40].fill(Vec::new());
    cohort.write_features(&sandbox, "partial", &partial);
    sandbox.submit(&format!(
        "{MODEL}
        [model.noise]\nmodality = 'noise'\nlearner = {{ kind = 'svm' }}
        [model.sweep]\nmodality = {{ each = ['partial', 'x'] }}\nlearner = {{ kind = 'svm' }}
        [model.vote]\nfusion = {{ kind = 'soft-vote', models = ['x', 'noise'] }}\nablate = true
        [evaluation.e]\nscheme = 'leave-one-site-out'\npermutations = 19"
    ));
    let pair = only(&sandbox, "comparisons", &[("model", "x"), ("other", "noise")]);
    let gap = sandbox.accuracy("e", "x") - sandbox.accuracy("e", "noise");
    assert!((number(&pair, "difference") - gap).abs() < 1e-12);
    assert!(number(&pair, "difference_low") > 0.0 && number(&pair, "mcnemar_p") < 0.001);
    let kappa = only(&sandbox, "agreement", &[("model", "x"), ("other", "noise")]);
    assert!(number(&kappa, "kappa").abs() < 0.25);

    let board = sandbox.rows("leaderboard", &[]);
    let column = |name: &str| board.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(column("rank"), ["1", "2", "n/a"]);
    assert_eq!(column("shared")[..2], ["180", "160"]);
    assert!(number(&board[1], "difference_high") < 0.0);
    let twin = only(&sandbox, "comparisons", &[("model", "x"), ("other", &board[0]["model"])]);
    assert_eq!([&twin["difference"], &twin["p_value"]], ["0", "n/a"]);

    assert!(number(&only(&sandbox, "ablation", &[("dropped", "x")]), "difference_high") < 0.0);
    for model in ["x", "noise"] {
        let corrected = only(&sandbox, "metrics", &[("model", model), ("test", "all")]);
        assert!(
            number(&corrected, "p_corrected") >= number(&sandbox.headline("e", model), "p_value")
        );
    }
}

#[test]
fn named_sets_and_other_groups_are_tested_and_a_site_of_one_class_is_undefined() {
    let mut cohort = Cohort::new(8, &[(40, 40), (20, 20), (20, 20), (0, 12)]);
    cohort.people[80..88].iter_mut().for_each(|person| person.diagnosis = "at risk");
    let sandbox = cohort.sandbox(SIGNAL);
    let warnings = sandbox.submit(&format!(
        "{MODEL}[evaluation.e]\nscheme = 'holdout'\ntrain = ['s0']\ntest = {{ near = ['s1', 's2'], far = ['s3'] }}"
    ));
    assert!(warnings.contains("Only one class is present at `s3`"), "{warnings}");
    let set = |test| only(&sandbox, "metrics", &[("model", "x"), ("test", test)]);
    assert_eq!([&set("near")["cases"], &set("near")["design_effect"]], ["32", "1"]);
    for column in ["auc_low", "balanced_accuracy_high", "posterior_p", "pr_auc", "fold_mean_auc"] {
        assert_eq!(set("far")[column], "n/a");
    }
    assert_eq!(only(&sandbox, "groups", &[("test", "near"), ("group", "at risk")])["n"], "8");
    assert_eq!(
        sandbox.rows("statistics/group_tests", &[("test", "near"), ("method", "t")]).len(),
        3
    );
}
