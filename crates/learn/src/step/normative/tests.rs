use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::json;

use super::deviations;
use crate::covariates::Covariates;
use crate::pipeline;
use crate::random::Seed;
use crate::step::Step;
use crate::subjects::{Categories, Covariate, Rows, Subjects, UnseenSite};
use crate::target::Label;

/// Each site's number of people, and its youngest and oldest age.
const SITES: [(usize, f64, f64); 7] = [
    (5, 20.0, 30.0),
    (10, 50.0, 80.0),
    (20, 6.0, 20.0),
    (60, 40.0, 85.0),
    (200, 6.0, 40.0),
    (300, 18.0, 70.0),
    (400, 30.0, 88.0),
];
const AGE_BANDS: [f64; 7] = [8.0, 12.0, 20.0, 30.0, 45.0, 60.0, 75.0];

/// Healthy people. The mean falls by six standard deviations in youth and by three in old age, the
/// spread trebles between 40 and 85, and every site has its own shift and scale for each feature.
struct Lifespan {
    subjects: Subjects,
    ages: Vec<f64>,
    features: Array2<f64>,
}

impl Lifespan {
    fn new(seed: u64, width: usize) -> Self {
        let mut rng = Seed(seed).rng();
        let sites = (0..SITES.len()).flat_map(|site| vec![site; SITES[site].0]).collect_vec();
        let ages =
            sites.iter().map(|&site| rng.random_range(SITES[site].1..SITES[site].2)).collect_vec();
        let sexes = sites.iter().map(|_| f64::from(rng.random::<bool>())).collect_vec();
        let mut normal = |rows| {
            Array2::<f64>::from_shape_simple_fn((rows, width), || rng.sample(StandardNormal))
        };
        let (shifts, scales, mut features) =
            (normal(SITES.len()), normal(SITES.len()), normal(sites.len()));
        for ((row, column), x) in features.indexed_iter_mut() {
            let (age, sex, at) = (ages[row], sexes[row], [sites[row], column]);
            let mean = 6.0 * ((6.0 - age) / 8.0).exp() - ((age - 40.0).max(0.0) / 25.0).powi(2);
            let log_spread = 0.9 * ((age - 40.0) / 40.0).powi(2) + 0.1 * sex + 0.25 * scales[at];
            *x = 100.0 + mean + 0.5 * sex + shifts[at] + *x * log_spread.exp();
        }
        let covariates = [("age", ages.clone()), ("sex", sexes)];
        let subjects = Subjects {
            sites: Categories::of(sites.iter().map(usize::to_string)),
            covariates: covariates
                .map(|(name, own)| (name.to_owned(), Covariate::Numeric(own)))
                .into(),
        };
        Self { subjects, ages, features }
    }

    fn step(&self, rows: &Rows, is_case: impl Fn(usize) -> bool) -> Array2<f64> {
        let step: Step =
            serde_json::from_value(json!({ "kind": "normative", "covariates": covariates() }))
                .unwrap();
        let labels = rows.train.iter().map(|&row| Label::of_class(is_case(row))).collect_vec();
        pipeline::features(&[step], &self.features, &self.subjects, rows, &labels).unwrap()
    }
}

fn covariates() -> Covariates {
    vec!["spline(age)".to_owned(), "sex".to_owned()].into()
}

/// The mean and the standard deviation of all the scores in these rows.
fn moments(scores: ArrayView2<f64>, rows: impl IntoIterator<Item = usize>) -> (f64, f64) {
    let own = scores.select(Axis(0), &rows.into_iter().collect_vec());
    (own.mean().unwrap(), own.std(0.0))
}

#[test]
fn controls_have_mean_0_and_sd_1_at_every_age_and_site() {
    let cohorts =
        std::env::var("ORCHESTRATOR_SIMULATED_COHORTS").map_or(1, |count| count.parse().unwrap());
    for seed in 0..cohorts {
        let Lifespan { subjects, ages, features } = Lifespan::new(seed, 400);
        let (everyone, folds) =
            (vec![true; ages.len()], (0..ages.len()).map(|row| row % 10).collect_vec());
        let scores =
            deviations(&covariates(), &features, 0..400, &subjects, &everyone, &folds).unwrap();
        let scores = scores.mapv(f64::from);
        let bands =
            ages.iter().map(|age| AGE_BANDS.partition_point(|edge| edge < age)).collect_vec();
        for (what, levels) in [("age", &bands), ("site", &subjects.sites.codes)] {
            for level in levels.iter().unique().sorted() {
                let (mean, sd) =
                    moments(scores.view(), levels.iter().positions(|own| own == level));
                println!("{what} {level}: mean {mean:.3}, SD {sd:.3}");
                assert!(mean.abs() < 0.1 && (sd - 1.0).abs() < 0.1, "{what} {level}: {mean} {sd}");
            }
        }
        let beyond = scores.mapv(|z| f64::from(z.abs() > 1.96)).mean().unwrap();
        println!("beyond 1.96: {beyond:.4}");
        assert!((beyond - 0.05).abs() < 0.005, "{beyond}");
    }
}

#[test]
fn training_controls_cases_and_new_people_are_scored_alike() {
    let cohort = Lifespan::new(1, 600);
    // With few controls, their scores would be far smaller if their own fit gave them.
    let (train, held): (Vec<_>, Vec<_>) = (95..695).partition(|row| row % 12 < 2);
    let rows = Rows { train, held, unseen: Vec::new() };
    let scores = cohort.step(&rows, |row| row % 2 == 1);
    for (who, rows) in [(0, 0..100), (1, 0..100), (0, 100..600)] {
        let (mean, sd) = moments(scores.view(), rows.skip(who).step_by(2));
        assert!(mean.abs() < 0.15 && (sd - 1.0).abs() < 0.07, "{who}: {mean} {sd}");
    }
}

#[test]
fn a_training_controls_score_is_linear_in_their_own_value() {
    let mut cohort = Lifespan::new(2, 1);
    let rows = Rows { train: (0..200).collect(), ..Rows::default() };
    let [first, second, third] = [0.0, 30.0, 30.0].map(|change| {
        cohort.features[[40, 0]] += change;
        cohort.step(&rows, |row| row % 2 == 1)[[40, 0]]
    });
    assert!(second > first + 5.0 && (third - 2.0 * second + first).abs() < 1e-9);
}

#[test]
fn an_unseen_site_loses_its_shift_and_scale_at_every_age() {
    let mut cohort = Lifespan::new(3, 300);
    let (held, train): (Vec<_>, Vec<_>) = (0..995).partition(|row| (295..595).contains(row));
    held.iter().for_each(|&row| cohort.features.row_mut(row).mapv_inplace(|x| x + 20.0));
    let rows = Rows { train, unseen: vec![UnseenSite::unlabelled(5, held.clone())], held };
    let scores = cohort.step(&rows, |_| false);
    for ages in [18.0..30.0, 30.0..55.0, 55.0..70.0] {
        let alike = (695..995).filter(|&at| ages.contains(&cohort.ages[at - 400]));
        let (mean, sd) = moments(scores.view(), alike);
        assert!(mean.abs() < 0.1 && (sd - 1.0).abs() < 0.07, "{ages:?}: {mean} {sd}");
    }
}
