//! A number and several classes, at sites that share only aggregates.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::leaks::releases;
use super::{CHECK, CLOSED, OPEN, SUBMIT, Study, Summary, assert_same_scores};
use crate::evaluation::cohort::{Effects, NOISE};
use crate::evaluation::cohorts;
use crate::evaluation::targets::{CLASSES, NUMBER, RIDGE, Scored, evaluation};
use crate::sandbox::{Row, number};

const GENEROUS: &str = "--share aggregates --vector-budget 2000";
const FEW: Effects = Effects { width: 10, site: 0.3, ..NOISE };

pub fn study<const SITES: usize>(people: &Scored, options: [&str; SITES]) -> Study {
    let study = Study::new(&people.cohort, options);
    study.rewrite(people);
    study
}

impl Study {
    fn rewrite(&self, people: &Scored) {
        people.write_participants(&self.consortium.sandbox);
        self.move_to_data("participants.tsv");
    }

    /// Runs the last workflow with every subject at hand, and then rounds or withholds the `mae` of
    /// every site but `s0` as the manual says.
    fn embedded_as_shared(&self) -> Summary {
        let mut summary = self.embedded();
        let predictions = self.consortium.sandbox.table("embedded/predictions.tsv");
        let alike = |a: &Row, b: &Row| ["evaluation", "model"].iter().all(|&at| a[at] == b[at]);
        let is_closed = |row: &Row| !["s0", "all"].contains(&row["test"].as_str());
        for row in summary.values_mut().filter(|row| row["mae"] != "n/a" && is_closed(row)) {
            let own = predictions.iter().filter(|own| {
                alike(own, row) && own["train"] == row["train"] && own["site"] == row["test"]
            });
            let over = own.filter(|own| number(own, "estimate") > number(own, "observed")).count();
            let [n, mae, rmse, r2] = ["n", "mae", "rmse", "r2"].map(|column| number(row, column));
            let step = (2.0 * rmse.min(rmse / (1.0 - r2).sqrt()) / n).log2().ceil().exp2();
            let shared = match over.min(n as usize - over) {
                1..5 => "n/a".to_owned(),
                _ => ((mae / step).round() * step).to_string(),
            };
            row.insert("mae".to_owned(), shared);
        }
        let sites: Vec<Row> =
            summary.values().filter(|row| row["test"] != "all").cloned().collect();
        for row in summary.values_mut().filter(|row| row["mae"] != "n/a" && row["test"] == "all") {
            let is_within = row["evaluation"].starts_with("within");
            let parts = sites
                .iter()
                .filter(|own| alike(own, row) && is_within == (own["train"] == own["test"]));
            // The sites are equally large.
            let parts: Option<Vec<f64>> = parts.map(|own| own["mae"].parse().ok()).collect();
            let mean = parts.map(|all| all.iter().sum::<f64>() / all.len() as f64);
            row.insert("mae".to_owned(), mean.map_or("n/a".to_owned(), |mean| mean.to_string()));
        }
        summary
    }
}

/// Returns the evaluations `within-score`, `transfer-score`, `within-stage` and `transfer-stage`.
fn evaluations(permutations: usize) -> String {
    let more = format!("folds = 3\npermutations = {permutations}");
    let of_target = |target: &str| {
        evaluation(&format!("within-{target}"), target, "within-site", &more)
            + &evaluation(&format!("transfer-{target}"), target, "transfer", &more)
    };
    format!("{NUMBER}{CLASSES}{}{}", of_target("score"), of_target("stage"))
}

#[test]
fn targets_score_at_closed_sites_as_at_open_ones() {
    let models = format!(
        "[statistics]\nconfounds = ['age', 'score']\n{RIDGE}
        [model.adjusted]\nmodality = 'x'\nlearner = {{ kind = 'ridge', alpha = 10 }}
        steps = [{{ kind = 'residualize', covariates = ['age', 'site'], on = 'controls' }}]
        [model.vote]\nfusion = {{ kind = 'decision-vote', models = ['m', 'adjusted'] }}\n"
    );
    let mut people = Scored::new(1, &[(40, 40); 3]);
    // Only a site that shares features may lack a class.
    people.stages[..80].iter_mut().for_each(|stage| *stage = (*stage).min(1));
    let mut study = study(&people, [OPEN, GENEROUS, GENEROUS]);
    let features = people.features(FEW, 1.5);
    study.add(&people.cohort, "x", &features);
    let found = study.submit(&format!("{models}{}", evaluations(4)));
    assert_same_scores(&found, &study.embedded_as_shared());
    assert!(number(&found["transfer-score m all all"], "r") > 0.5);

    let sandbox = &study.consortium.sandbox;
    let open = sandbox.table("embedded/statistics/metrics.tsv");
    for row in sandbox.rows("statistics/metrics", &[("model", "m"), ("test", "all")]) {
        let key = ["evaluation", "model", "test"];
        let open = open.iter().find(|own| key.iter().all(|&at| own[at] == row[at])).unwrap();
        for metric in ["balanced_accuracy", "auc", "mae", "rmse", "r"] {
            if row[metric] != "n/a" {
                let [closed, open] = [&row, open].map(|row| {
                    number(row, &format!("{metric}_high")) - number(row, &format!("{metric}_low"))
                });
                assert!((0.75..2.0).contains(&(closed / open)), "{metric}: {row:?}");
            }
        }
    }
    let of_number = [("evaluation", "within-score"), ("model", "m")];
    let beyond = sandbox.rows("statistics/beyond_confounds", &of_number).remove(0);
    assert!(beyond["confounds"] == "age" && number(&beyond, "p_value") < 0.001, "{beyond:?}");
    assert!(!sandbox.read("results/baselines.tsv").contains("median-only"));
    assert!(!sandbox.path("results/statistics/calibration.tsv").exists());
    let report = sandbox.read("results/report.html");
    assert!(report.contains("has no brain-age gap") && !report.contains("NaN"));
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(values) => values.iter().flat_map(numbers).collect(),
        Value::Object(fields) => fields.values().flat_map(numbers).collect(),
        other => other.as_f64().filter(|_| other.is_f64()).into_iter().collect(),
    }
}

#[test]
fn no_value_of_a_single_person_leaves_and_an_extreme_one_moves_nothing() {
    const EXTREME: usize = 40;
    let mut people = Scored::new(2, &[(20, 20), (30, 31)]);
    let features = people.features(Effects { width: 500, ..FEW }, 2.0);
    people.scores[EXTREME] = 400.0;
    let mut study = study(&people, [OPEN, CLOSED]);
    study.add(&people.cohort, "x", &features);
    let blocks = format!("{NUMBER}{RIDGE}{}", evaluation("e", "score", "transfer", "folds = 3"));
    let first = study.submit(&blocks);

    let private = |name: &str| {
        study.consortium.sandbox.read(&format!("s1.store/private/results/s1/study/{name}"))
    };
    let id = &people.cohort.people[EXTREME].id;
    assert!(private("excluded.tsv").contains(id) && !private("predictions.tsv").contains(id));
    assert!(["e m s0 s1", "e m s1 s1"].iter().all(|&row| number(&first[row], "rmse") < 30.0));
    let [release] = &releases(&study)[..] else { panic!("not one release") };
    assert!(!release.to_string().contains("median"));
    let left = numbers(release);
    for score in &people.scores[EXTREME..] {
        let written = (100.0 * score).round() / 100.0;
        assert!(left.iter().all(|number| (number - written).abs() > 1e-4), "{score} left");
    }
    assert!(left.len() > 10, "{left:?}");

    // A corrected value would otherwise be the difference between two means.
    let is_in =
        |place: &usize| private("predictions.tsv").contains(&people.cohort.people[*place].id);
    let corrected = (EXTREME..).find(is_in).unwrap();
    let ids = |table: String| -> BTreeSet<String> {
        table.lines().map(|line| line.split('\t').nth(6).unwrap().to_owned()).collect()
    };
    let before = ids(private("predictions.tsv"));
    people.scores[corrected] += 5.0;
    study.rewrite(&people);
    assert!(number(&study.submit(&blocks)["e m s1 s1"], "n") >= 30.0);
    assert!(before.symmetric_difference(&ids(private("predictions.tsv"))).count() >= 5);
}

#[test]
fn a_constant_model_gets_no_value_from_the_absolute_errors() {
    let mut people = Scored::new(4, &[(15, 15); 4]);
    // The model of each open site gives everyone its mean. The closed site's scores are 1 to 30.
    for (place, score) in people.scores.iter_mut().enumerate() {
        *score = [29.5, 15.4, 16.6, 15.5][place / 30] + (place % 30) as f64 - 14.5;
    }
    let mut study = study(&people, [OPEN, OPEN, OPEN, CLOSED]);
    let features = people.features(FEW, 0.0);
    study.add(&people.cohort, "x", &features);
    let model = "[model.m]\nmodality = 'x'\nlearner = { kind = 'elastic-net', alpha = 100 }\n";
    let asked = evaluation("e", "score", "transfer", "folds = 3\nmetric = 'mae'\npermutations = 3");
    let found = study.submit(&format!("{NUMBER}{model}{asked}"));

    // One person lies above 29.5, and one between 15.4 and 16.6.
    let cells = |row: &str| ["mae", "p_value"].map(|column| found[row][column].as_str());
    assert_eq!([cells("e m s0 s3"), cells("e m all all")], [["n/a"; 2]; 2]);
    assert_eq!(["e m s1 s3", "e m s2 s3"].map(|row| number(&found[row], "mae").fract()), [0.0; 2]);
    assert!(number(&found["e m all all"], "rmse") > 0.0);
    let sandbox = &study.consortium.sandbox;
    let null = sandbox.rows("null", &[("test", "s3")]);
    assert_eq!(null.len(), 12);
    for row in null {
        assert!(
            if row["train"] == "s0" {
                row["mae"] == "n/a"
            } else {
                number(&row, "mae").fract() == 0.0
            },
            "{row:?}"
        );
    }
    assert!(sandbox.read("results/warnings.txt").contains("`mae` is withheld at `s3`"));
    assert!(!sandbox.read("results/report.html").contains("NaN"));
}

#[test]
fn a_withdrawal_does_not_tell_whether_the_person_met_a_where() {
    let of_target = format!("{NUMBER}where = {{ stage = ['a', 'b'] }}\n");
    let of_contrast =
        "[contrast.early]\ncase = 'patient'\ncontrol = 'control'\nwhere = { stage = ['a', 'b'] }\n"
            .to_owned();
    // In the last case, the withdrawal comes with a new `where` for the cohort.
    for (block, asked, filter) in [
        (&of_target, "target = 'score'", ""),
        (&of_contrast, "contrast = 'early'", ""),
        (&of_contrast, "contrast = 'early'", "where = { stage = ['a', 'b', 'c'] }\n"),
    ] {
        let mut people = Scored::new(5, &[(40, 40)]);
        people.stages = (0..80).map(|place| place % 3).collect();
        people.scores = (0..80).map(f64::from).collect();
        let mut study = study(&people, ["--share aggregates --review none"]);
        let features = people.features(FEW, 1.0);
        study.add(&people.cohort, "x", &features);
        let blocks =
            format!("{block}{RIDGE}[evaluation.e]\n{asked}\nscheme = 'within-site'\nfolds = 3\n");
        let count =
            |filter: &str| number(&study.submit(&format!("{filter}{blocks}"))["e m s0 s0"], "n");
        let sandbox = &study.consortium.sandbox;
        let (table, outsider) =
            (sandbox.read("data/participants.tsv"), &people.cohort.people[2].id);
        let staying =
            table.split_inclusive('\n').filter(|line| line.split('\t').next() != Some(outsider));
        let staying: String = staying.collect();
        // The outsider enrols after a first answer, and withdraws after a second.
        for table in [&staying, &table] {
            sandbox.write("data/participants.tsv", table);
            assert_eq!(count(""), 54.0);
        }
        sandbox.write("data/participants.tsv", &staying);
        let after = count(filter);
        assert!((30.0..=44.0).contains(&after), "{asked}: {after}");
        assert_eq!(count(filter), after);
    }
}

#[test]
fn no_order_of_cohorts_and_questions_tells_that_who_withdrew_was_an_outsider() {
    const EARLY: &str = "where = { stage = ['a', 'b'] }\n";
    const LISTED: &str = "where = { stage = ['a', 'b', 'c'] }\n";
    // Each request is a cohort's `where` and a contrast's. The last follows the withdrawal.
    let histories: [&[(&str, &str)]; 4] = [
        &[(LISTED, EARLY), ("", EARLY), (LISTED, EARLY)],
        &[(LISTED, ""), ("", EARLY), (LISTED, EARLY)],
        &[(EARLY, EARLY), ("", EARLY), (EARLY, EARLY), ("", EARLY)],
        &[(EARLY, ""), ("", ""), ("", EARLY)],
    ];
    for history in histories {
        let mut people = Scored::new(5, &[(40, 40)]);
        people.stages = (0..80).map(|place| place % 3).collect();
        let mut study = study(&people, ["--share aggregates --review none"]);
        let features = people.features(FEW, 1.0);
        study.add(&people.cohort, "x", &features);
        // The folds differ, so that no request is a mere repeat.
        let count = |place: usize| {
            let ((cohort, contrast), folds) = (history[place], 3 + place);
            let blocks = format!(
                "{cohort}[contrast.c]\ncase = 'patient'\ncontrol = 'control'\n{contrast}{RIDGE}\
                 [evaluation.e]\ncontrast = 'c'\nscheme = 'within-site'\nfolds = {folds}\n"
            );
            number(&study.submit(&blocks)["e m s0 s0"], "n")
        };
        let last = history.len() - 1;
        let before: Vec<f64> = (0..last).map(count).collect();
        assert!(before.contains(&54.0), "{history:?}: {before:?}");
        let sandbox = &study.consortium.sandbox;
        let (table, outsider) =
            (sandbox.read("data/participants.tsv"), &people.cohort.people[2].id);
        let staying =
            table.split_inclusive('\n').filter(|line| line.split('\t').next() != Some(outsider));
        sandbox.write("data/participants.tsv", staying.collect::<String>());
        let after = count(last);
        assert!(after <= 44.0 && !before.contains(&after), "{history:?}: {before:?}, {after}");
        assert_eq!(count(last), after);
    }
}

#[test]
fn what_a_closed_site_cannot_give_of_a_target_is_refused() {
    let mut people = Scored::new(3, &[(20, 20); 3]);
    people.stages[40..80].iter_mut().for_each(|stage| *stage = (*stage).min(1));
    people.scores[43..80].fill(0.0);
    let mut study = study(&people, [OPEN, "--share aggregates --review none", CLOSED]);
    let features = people.features(FEW, 1.0);
    study.add(&people.cohort, "x", &features);
    let blocks = |target: &str, model: &str, scheme: &str, more: &str| {
        format!("{NUMBER}{CLASSES}{model}{}", evaluation("e", target, scheme, more))
    };
    let svr = RIDGE.replace("ridge", "svr");
    for (target, model, scheme, phrase) in [
        ("score", RIDGE, "leave-one-site-out", "use `transfer` or `within-site`"),
        ("score", RIDGE, "pooled", "cannot pool subjects"),
        ("score", &svr, "transfer", "whose intercept can be one person's value"),
        ("score", RIDGE, "transfer", "5 people whose `score` differs from the commonest"),
    ] {
        study.workflow(&blocks(target, model, scheme, ""));
        study.consortium.fails(CHECK, 2, phrase);
    }
    // The operator of `s2` has accepted the number, and must be asked about other people or classes.
    let others = "sites = ['s0', 's2']";
    study.submit(&blocks("score", RIDGE, "transfer", others));
    let younger = blocks("score", RIDGE, "transfer", others)
        .replace("column = \"score\"", "column = \"score\"\nwhere = { age = { max = 60 } }");
    study.workflow(&younger);
    assert_eq!(study.reviewed(SUBMIT, 2, "decline").status, Some(2));
    let changes = study.last_request(2)["changes"].to_string();
    assert!(changes.contains("is predicted, for those whose"), "{changes}");
    study.workflow(&blocks("stage", RIDGE, "transfer", ""));
    let refusal = study.reviewed(CHECK, 2, "approve").stderr;
    assert!(refusal.contains("fewer than 5 people in one of the classes of `stage`"), "{refusal}");
}

/// Each modality is a null cohort of its own, whose sites differ in the targets and in the features.
#[test]
fn null_targets_are_rarely_significant_at_closed_sites() {
    const DRAWS: usize = 10;
    let widths = if cohorts(0).is_empty() { &[10][..] } else { &[10, 2000] };
    for &width in widths {
        let mut found = BTreeMap::<String, Vec<bool>>::new();
        for seed in cohorts(1) {
            let mut people = Scored::new(seed, &[(30, 30); 3]);
            let mut study = study(&people, [GENEROUS; 3]);
            let mut blocks = "[statistics]\nconfounds = ['age']\n".to_owned();
            for draw in 0..DRAWS {
                let features = people.features(Effects { width, age: 0.0, ..NOISE }, 0.0);
                study.add(&people.cohort, &format!("m{draw}"), &features);
                blocks += &format!(
                    "[model.m{draw}]\nmodality = 'm{draw}'\nlearner = {{ kind = 'ridge', alpha = 30 }}\n"
                );
            }
            let summary = study.submit(&(blocks + &evaluations(19)));
            let mut note = |what: String, is_found| found.entry(what).or_default().push(is_found);
            for row in summary.values().filter(|row| row["test"] == "all") {
                note(format!("{} p", row["evaluation"]), number(row, "p_value") <= 0.05);
            }
            let rows = |table, wanted| study.consortium.sandbox.rows(table, wanted);
            for row in rows("statistics/beyond_confounds", &[]) {
                note(format!("{} beyond", row["evaluation"]), number(&row, "p_value") <= 0.05);
            }
            let headlines = rows("statistics/metrics", &[("test", "all")]);
            for row in headlines.iter().filter(|row| !row["model"].ends_with("-only")) {
                let (low, chance) =
                    if row["r"] == "n/a" { ("auc_low", 0.5) } else { ("r_low", 0.0) };
                note(format!("{} interval", row["evaluation"]), number(row, low) > chance);
            }
        }
        assert_eq!(found.len(), 12);
        for (what, all) in found {
            let (count, draws) = (all.iter().filter(|&&own| own).count() as f64, all.len() as f64);
            println!("{width} features, {what}: {count} of {draws}");
            assert!(count <= 0.05 * draws + 3.5 * (0.05 * 0.95 * draws).sqrt(), "{what}: {count}");
        }
    }
}
