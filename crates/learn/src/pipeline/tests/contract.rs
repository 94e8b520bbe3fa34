//! These tests check what every step promises.

use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::{Value, json};

use super::{TestFold, assert_close, steps, subjects};
use crate::gram::Gram;
use crate::hyper;
use crate::pipeline::{self, FrozenSteps, TrainedSteps, Wanted};
use crate::random::Seed;
use crate::step::Step;
use crate::subjects::{Covariate, Rows, UnseenSite};
use crate::tile::TILE;

const UNSEEN: usize = 3;

/// Returns every kind of step in its variants, over all sites and by site, and some longer lists.
fn pipelines() -> Vec<Vec<Step>> {
    let both = json!(["age", "sex"]);
    let singles = [
        json!({ "kind": "residualize", "covariates": both }),
        json!({ "kind": "residualize", "covariates": ["age", "site", "sex", "age"], "on": "controls" }),
        json!({ "kind": "gaussian-process", "covariates": both, "on": "controls" }),
        json!({ "kind": "combat", "covariates": both }),
        json!({ "kind": "combat", "on": "controls", "reference": "1" }),
        json!({ "kind": "combat", "empirical_bayes": false }),
        json!({ "kind": "standardize" }),
        json!({ "kind": "robust-scale", "on": "controls" }),
        json!({ "kind": "pca", "components": 6 }),
        json!({ "kind": "rank-sum" }),
        json!({ "kind": "normalize-kernel" }),
        json!({ "kind": "normalize-kernel", "method": "mean-diagonal" }),
        json!({ "kind": "downsample" }),
        json!({ "kind": "combat", "covariates": ["spline(age)", "sex"] }),
        json!({ "kind": "residualize", "covariates": ["spline(age)*sex", "age^2:site", "log(age)"] }),
        json!({ "kind": "divide", "column": "age" }),
        json!({ "kind": "normative", "covariates": ["spline(age)", "sex"] }),
        json!({ "kind": "normative", "on": "all" }),
        json!({ "kind": "correlation" }),
    ];
    let by_site = |step: &Value| {
        let mut step = step.clone();
        step["by"] = json!("site");
        step
    };
    let mut lists: Vec<Value> =
        singles.iter().flat_map(|s| [json!([s]), json!([by_site(s)])]).collect();
    // These chains name the steps above by their places, so a new step goes last.
    for list in [&[3, 6, 8][..], &[2, 6, 9], &[9, 3, 1, 10], &[11, 8, 7, 0, 8], &[10, 1, 12]] {
        lists.push(list.iter().map(|&step| singles[step].clone()).collect());
    }
    lists.into_iter().map(steps).collect()
}

/// Returns three training sites of 20, of whom 4 are held out, and an unseen one.
fn fold(width: usize) -> TestFold {
    let mut rng = Seed(width as u64).rng();
    let sites: Vec<usize> = (0..80).map(|row| row / 20).collect();
    let sexes: Vec<usize> = sites.iter().map(|_| rng.random_range(0..2)).collect();
    let ages: Vec<f64> = sites.iter().map(|_| rng.random_range(20.0..60.0)).collect();
    let labels: Vec<bool> = (0..80).map(|row| row % 2 == 0).collect();
    let mut normal =
        |shape| Array2::<f64>::from_shape_simple_fn(shape, || rng.sample(StandardNormal));
    let (effects, mut features) = (normal((7, width)), normal((80, width)));
    for (row, mut subject) in features.rows_mut().into_iter().enumerate() {
        subject *= 1.0 + sites[row] as f64 / 2.0;
        subject += &(&effects.row(sites[row]) + 50.0);
        let terms = [(ages[row] / 8.0).sin(), sexes[row] as f64, f64::from(labels[row])];
        terms
            .iter()
            .zip(4..)
            .for_each(|(&term, effect)| subject.scaled_add(term, &effects.row(effect)));
    }
    let (train, held) = (0..80).partition(|row| row % 20 < 16 && sites[*row] != UNSEEN);
    let unseen = vec![UnseenSite::unlabelled(UNSEEN, (60..80).collect())];
    let rows = Rows { train, held, unseen };
    TestFold { features, subjects: subjects(&sites, ages, &sexes), labels, rows }
}

fn uncentred(gram: &Gram) -> Array2<f64> {
    let rows = gram.rows();
    let entry =
        |(i, j)| if j < rows { gram.uncentred(i, j) } else { gram.sums[i] + gram.offset_sum };
    Array2::from_shape_fn((rows, rows + 1), entry)
}

fn largest(matrix: &Array2<f64>) -> f64 {
    matrix.fold(1.0, |largest, x| x.abs().max(largest))
}

impl TestFold {
    fn gram(&self, steps: &[Step]) -> Gram {
        let labels = self.training_labels();
        pipeline::gram(steps, &self.features, &self.subjects, &self.rows, &labels).unwrap()
    }

    fn trained(&self, steps: &[Step], gram: bool) -> TrainedSteps<'_> {
        let (labels, wanted) = (self.training_labels(), Wanted { gram, head: None, frozen: true });
        TrainedSteps::fit(steps, &self.features, &self.subjects, &self.rows.train, &labels, wanted)
            .unwrap()
    }

    fn apply(&self, frozen: &FrozenSteps) -> Array2<f64> {
        frozen.apply(&self.features, &self.subjects, &self.rows.all(), &self.rows.unseen).unwrap()
    }
}

#[test]
fn the_gram_route_equals_the_feature_route() {
    // With few features, no step of the feature route forms a Gram matrix.
    for (width, steps) in itertools::iproduct!([14, 2 * TILE + 7], pipelines()) {
        let mut fold = fold(width);
        fold.features[[3, 5]] = f64::NAN;
        let features = fold.run(&steps);
        let mut expected = features.dot(&features.t());
        expected.push_column(features.sum_axis(Axis(1)).view()).unwrap();
        let (head, tail) = pipeline::split(&steps);
        let labels = fold.training_labels();
        let staged = pipeline::on_gram(tail, fold.gram(head), &fold.subjects, &fold.rows, &labels);
        let gram = fold.gram(&steps);
        assert_eq!(staged.unwrap(), gram);
        assert_eq!(gram.width, features.ncols());
        assert_close(uncentred(&gram).view(), expected.view(), 1e-9 * largest(&expected), &steps);
    }
}

#[test]
fn a_held_out_subject_changes_nobody_else() {
    let fold = fold(30);
    let (train, known) = (fold.rows.train.len(), 12);
    let mut alone = fold.clone();
    alone.rows.held = vec![fold.rows.held[known - 1]];
    alone.rows.unseen.clear();
    let kept: Vec<usize> = (0..train).chain([train + known - 1]).collect();
    for steps in pipelines() {
        let in_batch = fold.run(&steps).select(Axis(0), &kept);
        assert_close(alone.run(&steps).view(), in_batch.view(), 1e-9, &steps);
    }
}

#[test]
fn labels_matter_only_where_that_is_declared() {
    let fold = fold(30);
    let mut relabelled = fold.clone();
    relabelled.labels.iter_mut().step_by(3).for_each(|label| *label = !*label);
    for steps in pipelines() {
        let differs = fold.run(&steps) != relabelled.run(&steps);
        assert_eq!(differs, pipeline::reads_labels(&steps), "{steps:?}");
    }
}

#[test]
fn saved_steps_give_what_the_fold_gave() {
    let mut fold = fold(TILE + 9);
    fold.features[[79, 2]] = f64::NAN;
    for (index, steps) in pipelines().into_iter().enumerate() {
        let (expected, trained) = (fold.run(&steps), fold.trained(&steps, index % 4 < 2));
        // In the fold, a normative step scores its own training subjects by other fits than the saved one.
        let is_cross_fitted = steps.iter().any(|step| step.kind() == "normative");
        let compared = s![if is_cross_fitted { fold.rows.train.len() } else { 0 }.., ..];
        let (found, expected) = (fold.apply(&trained.freeze(None)), expected.slice(compared));
        assert_close(found.slice(compared), expected, 1e-7, &steps);

        let weights = Array1::from_shape_fn(expected.ncols(), |feature| (feature as f64).cos());
        let sums = fold.apply(&trained.freeze(Some(weights.view())));
        assert_close(
            sums.slice(compared),
            expected.dot(&weights).insert_axis(Axis(1)).view(),
            1e-7,
            &steps,
        );
    }
}

#[test]
fn saved_steps_tell_when_they_give_a_subject_away() {
    let mut fold = fold(5);
    let weights = Array1::ones(5);
    for (train, lone) in [(60, false), (41, true)] {
        fold.rows.train = (0..train).collect();
        for (step, folds) in [
            (json!({ "kind": "residualize", "covariates": ["age", "site"] }), true),
            (json!({ "kind": "standardize", "by": "site" }), false),
            (json!({ "kind": "combat" }), false),
        ] {
            let trained = fold.trained(&steps(json!([step])), false);
            assert_eq!(trained.freeze(None).discloses(), lone, "{step}");
            assert_eq!(trained.freeze(Some(weights.view())).discloses(), lone && !folds, "{step}");
        }
    }
}

#[test]
fn weights_are_the_slopes_of_the_score() {
    let fold = fold(12);
    let scales_sites = |step: &Step| step.kind() != "residualize" && step.models_sites();
    let plain = |steps: &Vec<Step>| {
        !steps.iter().any(|s| scales_sites(s) || ["normalize-kernel", "divide"].contains(&s.kind()))
    };
    for steps in pipelines().into_iter().filter(plain) {
        let (before, trained) = (fold.run(&steps), fold.trained(&steps, true));
        let mut coefficients =
            Array1::from_shape_fn(fold.rows.train.len(), |row| (row as f64).sin());
        coefficients -= coefficients.mean().unwrap();
        let weights = trained.features().t().dot(&coefficients);
        let slope = |feature| {
            let mut nudged = fold.clone();
            nudged.features[[fold.rows.held[0], feature]] += 1.0;
            (nudged.run(&steps) - &before).row(fold.rows.train.len()).dot(&weights)
        };
        let slopes = Array2::from_shape_fn((1, 12), |(_, feature)| slope(feature));
        for found in
            [trained.carry_back(weights.view()), trained.carry_back_sum(coefficients.view())]
        {
            assert_close(found.weights.insert_axis(Axis(0)).view(), slopes.view(), 1e-7, &steps);
        }
    }
}

#[test]
fn an_unseen_site_lands_on_the_training_mean() {
    // ComBat puts the effects of its covariates back, so there the mean is met before they return.
    let keeps_effects = |step: &Step| step.kind() == "combat" && !step.covariates().is_empty();
    let aligned = |steps: &Vec<Step>| {
        steps.len() == 1 && steps[0].models_sites() && !keeps_effects(&steps[0])
    };
    for steps in pipelines().into_iter().filter(aligned) {
        for from in [60..80, 70..75] {
            let mut fold = fold(20);
            fold.rows.unseen[0].from = from.clone().collect();
            let (found, all) = (fold.run(&steps), fold.rows.all());
            let mean = |wanted: &dyn Fn(usize) -> bool| {
                let rows: Vec<usize> = (0..all.len()).filter(|&at| wanted(all[at])).collect();
                found.select(Axis(0), &rows).mean_axis(Axis(0)).unwrap().insert_axis(Axis(0))
            };
            let target = mean(&|row| fold.rows.train.contains(&row));
            assert_close(mean(&|row| from.contains(&row)).view(), target.view(), 1e-9, &steps);
        }
    }
}

#[test]
fn combat_removes_an_unseen_sites_scale_and_keeps_its_age() {
    let mut fold = fold(400);
    let Some(Covariate::Numeric(ages)) = fold.subjects.covariates.get_mut("age") else { panic!() };
    ages[60..].iter_mut().for_each(|age| *age += 30.0);
    fold.features += &Array1::from(ages.clone()).insert_axis(Axis(1));
    let found = fold.run(&steps(json!([{ "kind": "combat", "covariates": ["age"] }])));
    let ages = Array1::from_iter(fold.rows.all().iter().map(|&row| ages_of(&fold)[row]));
    let left = found - ages.insert_axis(Axis(1));
    let (train, unseen) = (left.slice(s![..48, ..]), left.slice(s![60.., ..]));
    assert!((train.mean().unwrap() - unseen.mean().unwrap()).abs() < 0.3);
    let ratio = unseen.var_axis(Axis(0), 1.0).sum() / train.var_axis(Axis(0), 1.0).sum();
    assert!((0.85..1.15).contains(&ratio), "{ratio}");
}

fn ages_of(fold: &TestFold) -> &[f64] {
    let Covariate::Numeric(ages) = &fold.subjects.covariates["age"] else { panic!() };
    ages
}

#[test]
fn awkward_folds_give_finite_features() {
    let trainings: [Vec<usize>; 6] = [
        (0..41).collect(),
        (0..20).collect(),
        (0..40).chain((40..60).step_by(2)).collect(),
        (0..60).step_by(2).collect(),
        vec![0, 21],
        vec![5],
    ];
    for (width, train) in [1, 2, 10].into_iter().flat_map(|w| trainings.iter().map(move |t| (w, t)))
    {
        let mut fold = fold(width);
        fold.rows.held = (0..80).filter(|row| !train.contains(row)).collect();
        fold.rows.train.clone_from(train);
        fold.rows.unseen[0].from.truncate(width);
        fold.features.slice_mut(s![.., width * 2 / 5 + 1..]).fill(0.0);
        fold.features.slice_mut(s![..20, 0]).fill(0.1);
        fold.features.slice_mut(s![..60, width.min(3)..width.min(4)]).fill(f64::NAN);
        let leaves_only_rounding = steps(json!([
            { "kind": "correlation", "keep": 1 },
            { "kind": "residualize", "covariates": ["age"], "on": "controls" },
            { "kind": "normalize-kernel", "method": "mean-diagonal" },
        ]));
        for steps in pipelines().into_iter().chain([leaves_only_rounding]) {
            let features = fold.run(&steps);
            assert!(
                features.ncols() > 0 && features.iter().all(|x| x.abs() < 1e6),
                "{steps:?} {train:?}"
            );
            assert!(
                uncentred(&fold.gram(&steps)).iter().all(|x| x.abs() < 1e12),
                "{steps:?} {train:?}"
            );
        }
    }
}

#[test]
fn rounding_in_a_constant_column_is_never_scaled_up() {
    let mut fold = fold(4);
    fold.features.column_mut(0).fill(0.1);
    fold.features.column_mut(1).fill(1234.567);
    fold.features[[7, 1]] = f64::NAN;
    let keeps_columns = |step: &Step| {
        !["pca", "rank-sum", "correlation", "normalize-kernel", "divide"].contains(&step.kind())
    };
    for mut list in pipelines().into_iter().filter(|steps| steps.iter().all(keeps_columns)) {
        list.extend(steps(json!([{ "kind": "standardize" }])));
        assert!(fold.run(&list).slice(s![.., ..2]).iter().all(|&x| x == 0.0), "{list:?}");
    }
    let ages = Array1::from(ages_of(&fold).to_vec());
    fold.features.column_mut(2).assign(&(ages * 0.3 + 7.0));
    let list = json!([{ "kind": "residualize", "covariates": ["age"] }, { "kind": "standardize" }]);
    let list = steps(list);
    assert!(fold.run(&list).column(2).iter().all(|&x| x == 0.0));
    fold.features.column_mut(3).fill(0.0);
    let products = fold.gram(&list[..1]).products;
    assert!(products.slice(s![.., ..fold.rows.train.len()]).iter().all(|&x| x == 0.0));
}

#[test]
fn a_gap_takes_the_training_mean() {
    let mut fold = fold(2);
    fold.features[[0, 1]] = f64::NAN;
    fold.features[[79, 1]] = f64::NAN;
    let found = fold.run(&[]);
    let mean = found.slice(s![1..48, 1]).mean().unwrap();
    assert!((found[[0, 1]] - mean).abs() < 1e-12 && found[[79, 1]] == found[[0, 1]]);
}

#[test]
fn a_filter_by_site_ignores_differences_between_sites() {
    let mut fold = fold(2);
    fold.labels = (0..80).map(|row| (row < 20) != (row % 8 == 0)).collect();
    for (row, mut subject) in fold.features.rows_mut().into_iter().enumerate() {
        subject[0] = f64::from(row < 20) * 100.0 + (row % 5) as f64;
        subject[1] =
            f64::from(fold.labels[row]) + (row / 20 % 2) as f64 * 5.0 - (row / 40) as f64 * 9.0;
    }
    for (by, kept) in [(json!(null), 0), (json!("site"), 1)] {
        let found = fold.run(&steps(json!([{ "kind": "rank-sum", "keep": 1, "by": by }])));
        assert_eq!(found[[1, 0]], fold.features[[1, kept]]);
    }
}

#[test]
fn downsampling_balances_the_classes() {
    let mut fold = fold(1);
    fold.labels = (0..80).map(|row| row % 20 < 2 + 6 * (row / 20)).collect();
    fold.labels[0] = false;
    let labels = fold.training_labels();
    for (by, size) in [(json!(null), 2 * 23), (json!("site"), 2 * (1 + 8 + 2))] {
        let steps = steps(json!([{ "kind": "downsample", "repeats": 5, "by": by }]));
        let samples =
            pipeline::samples(&steps, &fold.subjects, &fold.rows, &labels, Seed(1)).unwrap();
        assert!(samples.len() == 5 && samples[0] != samples[1]);
        for sample in samples {
            assert!(sample.len() == size && sample.is_sorted_by(|a, b| a < b));
            assert_eq!(
                sample.iter().filter(|&&position| labels[position].is_case()).count(),
                size / 2
            );
        }
    }
}

#[test]
fn use_is_searched_first_and_wrong_settings_are_named() {
    let open = steps(json!([{ "kind": "pca", "use": [false, true], "components": [2, 3] }]));
    let fold = fold(9);
    let width = |step: Step| fold.run(&[step]).ncols();
    assert_eq!(hyper::grid(&open[0]).into_iter().map(width).collect::<Vec<_>>(), [9, 2, 3]);

    let unknown = serde_json::from_value::<Step>(json!({ "kind": "pca", "component": 2 }));
    assert!(unknown.unwrap_err().to_string().contains("`component`"));
    let wrong = steps(json!([
        { "kind": "pca", "variance": [0.5, 95] },
        { "kind": "rank-sum", "p": { "min": 0.01, "max": 5 } },
        { "kind": "combat", "covariates": ["site"] },
        { "kind": "residualize" },
    ]));
    let keys: Vec<_> = wrong.iter().flat_map(Step::problems).map(|problem| problem.0).collect();
    assert_eq!(keys, ["variance", "p", "covariates", "covariates"]);
    assert!(pipelines().iter().flatten().all(|step| step.problems().is_empty()));
}

#[test]
fn every_kind_of_step_is_under_this_contract_and_can_be_worded() {
    let schema = json!(schemars::schema_for!(Step));
    let steps = pipelines().concat();
    for variant in schema["oneOf"].as_array().unwrap() {
        let kind = &variant["properties"]["kind"]["const"];
        assert!(steps.iter().any(|step| kind == step.kind()), "add {kind} to `pipelines`");
    }
    for wording in steps.iter().map(Step::wording) {
        assert_eq!(wording.text.matches("[ref]").count(), wording.references.len());
    }
}
