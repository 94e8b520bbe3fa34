//! From folds to predictions, and from predictions to scores by site and over sites.

use std::collections::{BTreeMap, BTreeSet};

use orchestrator_learn::split::{self, Design, Split};
use orchestrator_tables::casefold;
use orchestrator_workflow::analysis::{Body, Plan, Scheme, Sets, baseline_name};

use crate::evaluate::{CvWithNull, Place};
use crate::plan::Experiment;
use crate::results::outcome::{ByRepeat, Cell, Outcome, Prediction, Role, Scores};

/// The set of the training sites' subjects whom a holdout's `test_fraction` keeps back.
const HELD_OUT: &str = "held-out";

pub fn outcome(experiment: &Experiment, tuned: &[CvWithNull]) -> Outcome {
    let mut predictions: Vec<Prediction> =
        tuned.iter().flat_map(|tuned| predictions(experiment, tuned)).collect();
    predictions.sort_by(|a, b| {
        (&a.train, a.repeat, a.fold, a.subject).cmp(&(&b.train, b.repeat, b.fold, b.subject))
    });
    let mut tested: BTreeMap<(&str, &str), Vec<&Prediction>> = BTreeMap::new();
    for prediction in predictions.iter().filter(|prediction| prediction.role == Role::Test) {
        tested.entry((&prediction.train, &prediction.test)).or_default().push(prediction);
    }
    let mut null = BTreeMap::new();
    for CvWithNull { unit, null: places, .. } in tuned {
        null.extend(places.iter().map(|(&place, scores)| {
            (
                (train_name(experiment, &unit.design, place.0), &unit.design.sites.names[place.1]),
                scores,
            )
        }));
    }
    let scheme = experiment.evaluation.scheme;
    let common = tuned
        .first()
        .map_or_else(|| "all".to_owned(), |tuned| train_name(experiment, &tuned.unit.design, None));
    let pairs: Vec<(&String, &String)> = match scheme {
        Scheme::WithinSite => experiment.sites.iter().map(|site| (site, site)).collect(),
        Scheme::Transfer => itertools::iproduct!(&experiment.sites, &experiment.sites).collect(),
        _ => experiment.sites.iter().map(|site| (&common, site)).collect(),
    };
    let of_pair = |(train, site): (&String, &String)| {
        let own = tested.get(&(train.as_str(), site.as_str())).map_or(&[][..], Vec::as_slice);
        let ((n, cases), observed) = score(own.iter().copied());
        let null = null.get(&(train.clone(), site)).map_or_else(Vec::new, |scores| scores.to_vec());
        Cell {
            train: train.clone(),
            test: site.clone(),
            sites: vec![site.clone()],
            n,
            cases,
            observed,
            null,
            combined_p_value: None,
            beyond_confounds: None,
        }
    };
    let mut cells: Vec<Cell> = pairs
        .into_iter()
        .map(of_pair)
        .filter(|cell| scheme != Scheme::Holdout || cell.n > 0)
        .collect();
    let over = |test: &str, train: &str, counts: &dyn Fn(&Cell) -> bool| {
        let parts: Vec<&Cell> = cells.iter().filter(|cell| counts(cell)).collect();
        let rows =
            parts.iter().filter_map(|cell| tested.get(&(cell.train.as_str(), cell.test.as_str())));
        let (_, pooled) = score(rows.flatten().copied());
        let mut cell = Cell::over(train, test, &parts, experiment.evaluation.site_weights);
        (cell.observed.pooled_balanced_accuracy, cell.observed.pooled_auc) =
            (pooled.balanced_accuracy, pooled.auc);
        cell
    };
    let mut sets = Vec::new();
    if let Some(Design { scheme: split::Scheme::Holdout { train, fraction }, sites, .. }) =
        tuned.first().map(|tuned| &tuned.unit.design)
        && *fraction > 0.0
    {
        sets.push(over(HELD_OUT, &common, &|cell| {
            sites.names.binary_search(&cell.test).is_ok_and(|site| train[site])
        }));
    }
    // A set that is named after its one site has its row already.
    for (name, sites) in experiment
        .evaluation
        .test
        .iter()
        .flat_map(Sets::named)
        .filter(|(name, _)| !experiment.sites.contains(name))
    {
        sets.push(over(name, &common, &|cell| {
            sites.iter().any(|site| casefold(site) == casefold(&cell.test))
        }));
    }
    let train =
        if matches!(scheme, Scheme::WithinSite | Scheme::Transfer) { "all" } else { &common };
    sets.push(over("all", train, &|cell| scheme != Scheme::Transfer || cell.train != cell.test));
    cells.extend(sets);
    Outcome {
        evaluation: experiment.name.to_owned(),
        contrast: experiment.evaluation.question().to_owned(),
        model: match experiment.beside.first() {
            Some(model) => baseline_name(&experiment.plan.name, model),
            None => experiment.plan.name.clone(),
        },
        metric: experiment.evaluation.metric,
        site_weights: experiment.evaluation.site_weights,
        transfer: scheme == Scheme::Transfer,
        predictions,
        cells,
        members: if experiment.is_baseline() { Vec::new() } else { members(&experiment.plan) },
        ablates: experiment.ablates.clone(),
        choices: super::choices::selected(experiment, tuned),
        new_site: super::policy(experiment.evaluation, &experiment.plan),
        unadapted: None,
        beside: experiment.beside.clone(),
        covariates: match &experiment.plan.body {
            Body::Learner { branches, .. } if experiment.is_baseline() => {
                branches.iter().map(|branch| branch.name.clone()).collect()
            }
            _ => Vec::new(),
        },
        from_aggregates: false,
    }
}

/// The models that a fusion combines.
pub fn members(plan: &Plan) -> Vec<String> {
    match &plan.body {
        Body::Learner { branches, .. } if branches.len() < 2 => Vec::new(),
        _ => plan.parts().into_iter().map(str::to_owned).collect(),
    }
}

/// How many people and how many cases, and their scores taken together.
fn score<'a>(tested: impl Iterator<Item = &'a Prediction>) -> ((usize, usize), Scores) {
    let (mut people, mut repeats) = (BTreeSet::new(), ByRepeat::new());
    for prediction in tested {
        people.insert((prediction.subject, prediction.label));
        repeats
            .entry(prediction.repeat)
            .or_default()
            .extend(prediction.label.zip(prediction.decision));
    }
    let cases = people.iter().filter(|(_, label)| *label == Some(true)).count();
    ((people.len(), cases), Scores::of(&repeats))
}

fn predictions(experiment: &Experiment, tuned: &CvWithNull) -> Vec<Prediction> {
    let design = &tuned.unit.design;
    let mut predictions = Vec::new();
    for (split, fold) in tuned.splits.outer.iter().zip(&tuned.found.folds) {
        let rows = &tuned.splits.fits[split.fit];
        let (train, repeat, number) = split_name(experiment, design, split);
        for (place, &subject) in rows.held.iter().enumerate() {
            let (label, decision) = (design.classes[subject], fold.held.get(place).copied());
            if decision.is_some_and(f64::is_nan) {
                continue;
            }
            predictions.push(Prediction {
                train: train.clone(),
                test: design.sites.names[design.sites.codes[subject]].clone(),
                repeat,
                fold: number,
                trained_on: rows.train.len(),
                subject: tuned.unit.subjects[subject],
                cluster: tuned.unit.subjects[design.groups[subject]],
                role: match (decision, label) {
                    (None, _) => Role::Calibration,
                    (_, None) => Role::Scored,
                    _ => Role::Test,
                },
                label,
                decision,
                probability: fold.detail.as_ref().zip(decision).and_then(|(detail, decision)| {
                    detail.probability(decision, rows.case_share(design.sites.codes[subject]))
                }),
            });
        }
    }
    predictions
}

/// The `train`, `repeat` and `fold` under which results list a split.
pub fn split_name(
    experiment: &Experiment,
    design: &Design,
    split: &Split,
) -> (String, usize, usize) {
    let fold = match design.scheme {
        split::Scheme::Given(_) => split.fold,
        split::Scheme::Transfer => 0,
        _ => split.fold + 1,
    };
    (train_name(experiment, design, Place::of(design, split, 0).0), split.repeat + 1, fold)
}

fn train_name(experiment: &Experiment, design: &Design, origin: Option<usize>) -> String {
    let names = &design.sites.names;
    let name = match (&design.scheme, experiment.evaluation.scheme) {
        (_, Scheme::WithinSite | Scheme::Transfer) => &names[origin.unwrap_or(0)],
        (_, Scheme::LeaveOneSiteOut) => "others",
        (split::Scheme::Holdout { train, .. }, _) => {
            let sites: Vec<&String> = names
                .iter()
                .zip(train)
                .filter_map(|(name, &trains)| trains.then_some(name))
                .collect();
            match (experiment.evaluation.train.iter().flat_map(Sets::named).next(), &sites[..]) {
                (Some((name, _)), _) => name,
                _ if sites.len() == names.len() => "all",
                (_, [site]) => site,
                _ => "others",
            }
        }
        _ => "all",
    };
    name.to_owned()
}
