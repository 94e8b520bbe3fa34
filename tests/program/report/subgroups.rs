//! Scores by subgroup, and learning curves.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::evaluation::{Estimate, cohorts};
use crate::sandbox::{Row, Sandbox, number};

const BY_SEX: &str = "[statistics]\nsubgroups = ['sex']\n";
const RIDGE: &str = "[model.m]\nmodality = 'x'\nsteps = [{ kind = 'standardize', by = 'site' }]\nlearner = { kind = 'ridge', alpha = 300 }\n";

/// The disease moves men's features twice as far as women's.
fn unequal_sexes(seed: u64, sites: &[(usize, usize)], width: usize) -> Sandbox {
    let (mut cohort, sandbox) = (Cohort::new(seed, sites), Sandbox::new());
    let mut features = cohort.features(Effects { width, age: 0.0, ..NOISE });
    let distance = 1.1 * (width as f64 / 30.0).max(1.0).powf(0.25);
    for (person, row) in
        cohort.people.iter().zip(&mut features).filter(|(person, _)| person.is_case())
    {
        let shift = distance * if person.female { 1.0 } else { 2.0 } / (width as f64).sqrt();
        row.iter_mut().for_each(|value| *value += shift);
    }
    cohort.write_participants(&sandbox);
    cohort.write_features(&sandbox, "x", &features);
    sandbox
}

#[test]
fn a_subgroups_scores_are_those_of_its_predictions() {
    let sandbox = unequal_sexes(1, &[(90, 110)], 30);
    sandbox.submit(&format!("{RIDGE}{BY_SEX}[evaluation.e]\nscheme = 'pooled'"));
    let sexes: BTreeMap<_, _> = sandbox
        .table("participants.tsv")
        .into_iter()
        .map(|row| (row["id"].clone(), row["sex"].clone()))
        .collect();
    let recall = |sex: &str, label: &str| {
        let mut rows = sandbox.rows("predictions", &[("label", label)]);
        rows.retain(|row| sexes[&row["id"]] == sex);
        rows.iter().filter(|row| row["predicted"] == label).count() as f64 / rows.len() as f64
    };
    for (metric, label) in [("sensitivity", "1"), ("specificity", "0")] {
        let row = sandbox
            .rows("statistics/subgroup_scores", &[("level", "F"), ("metric", metric)])
            .remove(0);
        assert!((number(&row, "score") - recall("F", label)).abs() < 1e-6, "{row:?}");
        assert!(
            (number(&row, "difference") - recall("F", label) + recall("M", label)).abs() < 1e-6
        );
        assert_eq!(number(&row, "n") as usize, sexes.values().filter(|&sex| sex == "F").count());
    }
    // The pairs that widen a subgroup's own interval cancel in the difference.
    let rows = sandbox.rows("statistics/subgroup_scores", &[("metric", "balanced_accuracy")]);
    let width =
        |row: &Row, of: &str| number(row, &format!("{of}high")) - number(row, &format!("{of}low"));
    let ratio = width(&rows[0], "difference_") / width(&rows[0], "").hypot(width(&rows[1], ""));
    assert!((ratio - 1.5f64.sqrt().recip()).abs() < 0.05, "{ratio}");
    assert!(sandbox.read("results/report.html").contains("by subgroup"));
}

/// The truth is the mean over all cohorts, which is what the method achieves on samples of this size.
#[test]
fn intervals_of_subgroups_and_of_learning_curves_cover_the_truth() {
    let evaluations =
        "[evaluation]\npooled = { scheme = 'pooled', folds = 5, learning_curve = true }
        unseen = { scheme = 'leave-one-site-out', inner_folds = 3, learning_curve = true }";
    let is_long = cohorts(0).end > 0;
    let (three, eight) = (&[(30, 40), (40, 25), (25, 30)][..], &[(9, 12); 8][..]);
    for (sites, width) in
        [(three, 10), (eight, 10), (three, 2000)].into_iter().take(if is_long { 3 } else { 1 })
    {
        let mut found = BTreeMap::<String, Vec<[f64; 3]>>::new();
        for seed in cohorts(12) {
            let sandbox = unequal_sexes(seed, sites, width);
            sandbox.submit(&format!("{RIDGE}{BY_SEX}{evaluations}"));
            let mut note = |row: &Row, what: String, columns: [&str; 3]| {
                let key = format!("{} {} {what}", row["evaluation"], row["metric"]);
                found.entry(key).or_default().push(columns.map(|column| number(row, column)));
            };
            for row in sandbox.rows("statistics/subgroup_scores", &[]) {
                note(&row, format!("subgroup {}", row["level"]), ["low", "score", "high"]);
                note(
                    &row,
                    format!("difference {}", row["level"]),
                    ["difference_low", "difference", "difference_high"],
                );
            }
            for (place, row) in sandbox.rows("statistics/learning_curve", &[]).iter().enumerate() {
                note(row, format!("curve {} {}", row["by"], place / 4), ["low", "score", "high"]);
            }
        }
        let mut covered = BTreeMap::<String, Vec<f64>>::new();
        for (key, rows) in &found {
            let truth = Estimate::of(rows.iter().map(|row| row[1])).mean;
            let own = rows.iter().map(|row| f64::from((row[0]..=row[2]).contains(&truth)));
            covered.entry(key.split(' ').take(3).join(" ")).or_default().extend(own);
        }
        for (key, covered) in covered {
            let share = Estimate::of(covered.into_iter()).mean;
            println!("{} sites, {width} features, {key}: {share:.3}", sites.len());
            assert!(share >= if is_long { 0.9 } else { 0.8 }, "{key}: {share}");
        }
    }
}

#[test]
fn a_learning_curve_rises_to_the_headline_and_stays_flat_on_noise() {
    let mut cohort = Cohort::new(1, &[(30, 30), (25, 35), (35, 25), (30, 30)]);
    let sandbox = cohort.sandbox(Effects { width: 200, disease: 2.2, age: 0.0, ..NOISE });
    let noise = cohort.features(Effects { width: 200, age: 0.0, ..NOISE });
    cohort.write_features(&sandbox, "noise", &noise);
    sandbox.submit(&format!(
        "{RIDGE}[model.noise]\nmodality = 'noise'\nlearner = {{ kind = 'ridge' }}\nsteps = [{{ kind = 'rank-sum' }}]
        [evaluation]\nunseen = {{ scheme = 'leave-one-site-out', inner_folds = 3, learning_curve = ['m', 'noise'] }}
        within = {{ scheme = 'within-site', folds = 3, learning_curve = true }}"
    ));
    let curve = |evaluation, model, by, column| {
        let wanted = [("evaluation", evaluation), ("model", model), ("by", by), ("metric", "auc")];
        sandbox
            .rows("statistics/learning_curve", &wanted)
            .iter()
            .map(|row| number(row, column))
            .collect_vec()
    };
    let sizes = curve("unseen", "m", "subjects", "subjects");
    assert!(
        sizes
            .iter()
            .zip([22.5, 45.0, 90.0, 135.0, 180.0])
            .all(|(found, wanted)| (found - wanted).abs() <= 0.5),
        "{sizes:?}"
    );
    assert_eq!(curve("unseen", "m", "sites", "subjects"), [60.0, 120.0, 180.0]);
    for (evaluation, by) in [("unseen", "subjects"), ("unseen", "sites"), ("within", "subjects")] {
        let scores = curve(evaluation, "m", by, "score");
        assert!(scores.is_sorted() && scores[0] + 0.05 < scores[scores.len() - 1], "{scores:?}");
        assert_eq!(scores.last(), Some(&number(&sandbox.headline(evaluation, "m"), "auc")));
    }
    assert!(curve("within", "noise", "subjects", "score").is_empty());
    assert!(
        curve("unseen", "noise", "subjects", "score").iter().all(|auc| (auc - 0.5).abs() < 0.1)
    );
    assert!(sandbox.path("results/figures/unseen.learning-curve.svg").exists());
}
