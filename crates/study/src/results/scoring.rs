//! This module turns folds into predictions, and predictions into scores by site and over sites.

use std::collections::BTreeMap;

use orchestrator_learn::metrics::{ByRepeat, Metric, SampleSize, Scores};
use orchestrator_learn::objective::{Calibration, Estimate};
use orchestrator_learn::split::{self, Design, Split};
use orchestrator_learn::target::{Target, is_scored};
use orchestrator_tables::casefold;
use orchestrator_workflow::analysis::{Body, MEDIAN_ONLY, Plan, Scheme, Sets, baseline_name};

use crate::evaluate::{CvWithNull, SitePair};
use crate::plan::Experiment;
use crate::results::outcome::{Outcome, Prediction, Role, SummaryRow};

/// This is the set of the training sites' subjects whom a holdout's `test_fraction` keeps back.
const HELD_OUT: &str = "held-out";

pub fn outcome(experiment: &Experiment, evaluated: &[CvWithNull]) -> Outcome {
    let mut predictions: Vec<Prediction> =
        evaluated.iter().flat_map(|evaluated| predictions(experiment, evaluated)).collect();
    predictions.sort_by(|a, b| {
        (&a.train, a.repeat, a.fold, a.subject).cmp(&(&b.train, b.repeat, b.fold, b.subject))
    });
    let mut tested: BTreeMap<(&str, &str), Vec<&Prediction>> = BTreeMap::new();
    for prediction in predictions.iter().filter(|prediction| prediction.role == Role::Test) {
        tested.entry((&prediction.train, &prediction.test)).or_default().push(prediction);
    }
    let mut null = BTreeMap::new();
    for CvWithNull { subcohort, null: places, .. } in evaluated {
        null.extend(places.iter().map(|(&place, scores)| {
            (
                (
                    train_name(experiment, &subcohort.design, place.0),
                    &subcohort.design.sites.names[place.1],
                ),
                scores,
            )
        }));
    }
    let (scheme, target) = (experiment.evaluation.scheme, experiment.evaluation.target());
    let common = evaluated.first().map_or_else(
        || "all".to_owned(),
        |evaluated| train_name(experiment, &evaluated.subcohort.design, None),
    );
    let pairs: Vec<(&String, &String)> = match scheme {
        Scheme::WithinSite => experiment.sites.iter().map(|site| (site, site)).collect(),
        Scheme::Transfer => itertools::iproduct!(&experiment.sites, &experiment.sites).collect(),
        _ => experiment.sites.iter().map(|site| (&common, site)).collect(),
    };
    let of_pair = |(train, site): (&String, &String)| {
        let own = tested.get(&(train.as_str(), site.as_str())).map_or(&[][..], Vec::as_slice);
        let null = null.get(&(train.clone(), site)).map(|&null| null.clone()).unwrap_or_default();
        SummaryRow { null, ..site_row(target, train, site, own) }
    };
    let mut cells: Vec<SummaryRow> = pairs
        .into_iter()
        .map(of_pair)
        .filter(|cell| scheme != Scheme::Holdout || cell.size.total() > 0)
        .collect();
    let over = |test: &str, train: &str, counts: &dyn Fn(&SummaryRow) -> bool| {
        let parts: Vec<&SummaryRow> = cells.iter().filter(|cell| counts(cell)).collect();
        let rows =
            parts.iter().filter_map(|cell| tested.get(&(cell.train.as_str(), cell.test.as_str())));
        let (_, pooled) = score(target, rows.flatten().copied());
        SummaryRow {
            pooled,
            ..SummaryRow::over(train, test, &parts, target, experiment.evaluation.site_weights)
        }
    };
    let mut sets = Vec::new();
    if let Some(Design { scheme: split::Splitter::Holdout { train, fraction }, sites, .. }) =
        evaluated.first().map(|evaluated| &evaluated.subcohort.design)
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
    if experiment.plan.name == MEDIAN_ONLY {
        // The median orders nobody. It only varies between folds, against the responses left out.
        for scores in cells.iter_mut().flat_map(|cell| [&mut cell.observed, &mut cell.pooled]) {
            *scores = scores.with(Metric::R, None);
        }
    }
    Outcome {
        evaluation: experiment.name.to_owned(),
        model: match experiment.beside.first() {
            Some(model) => baseline_name(&experiment.plan.name, model),
            None => experiment.plan.name.clone(),
        },
        predictions,
        cells,
        members: if experiment.is_baseline() { Vec::new() } else { members(&experiment.plan) },
        ablates: experiment.ablates.clone(),
        choices: super::choices::selected(experiment, evaluated),
        new_site: super::policy(experiment.evaluation, &experiment.plan),
        beside: experiment.beside.clone(),
        covariates: if experiment.is_baseline() {
            branch_names(&experiment.plan)
        } else {
            Vec::new()
        },
        ..Outcome::asking(experiment.evaluation)
    }
}

/// Returns the scores that `whole` would have with only these `predictions`, by site and then over
/// the sites. The result has no predictions of its own.
pub fn of_predictions(whole: &Outcome, predictions: &[&Prediction]) -> Outcome {
    let &Outcome { target, metric, site_weights, transfer, .. } = whole;
    let mut tested = BTreeMap::<_, Vec<_>>::new();
    for &row in predictions.iter().filter(|row| row.role == Role::Test) {
        tested.entry((&row.train, &row.test)).or_default().push(row);
    }
    let mut cells: Vec<_> =
        tested.iter().map(|((train, site), own)| site_row(target, train, site, own)).collect();
    cells.push(SummaryRow::over(
        "all",
        "all",
        &cells.iter().collect::<Vec<_>>(),
        target,
        site_weights,
    ));
    Outcome { target, metric, site_weights, transfer, cells, ..Outcome::default() }
}

fn site_row(target: Target, train: &str, site: &str, tested: &[&Prediction]) -> SummaryRow {
    let (size, observed) = score(target, tested.iter().copied());
    SummaryRow {
        train: train.to_owned(),
        test: site.to_owned(),
        sites: vec![site.to_owned()],
        size,
        observed,
        pooled: observed,
        null: Default::default(),
        combined_p_value: None,
        beyond_confounds: None,
    }
}

/// Returns the models that a fusion combines.
pub fn members(plan: &Plan) -> Vec<String> {
    match &plan.body {
        Body::Learner { branches, .. } if branches.len() < 2 => Vec::new(),
        _ => plan.parts().into_iter().map(str::to_owned).collect(),
    }
}

fn branch_names(plan: &Plan) -> Vec<String> {
    let branches = plan.leaves().into_iter().flat_map(|(branches, _)| branches);
    branches.map(|branch| branch.name.clone()).collect()
}

/// Counts the people who were tested, and scores them together.
fn score<'a>(target: Target, tested: impl Iterator<Item = &'a Prediction>) -> (SampleSize, Scores) {
    let (mut people, mut repeats) = (BTreeMap::new(), ByRepeat::new());
    for Prediction { subject, repeat, response, estimate, .. } in tested {
        people.insert(subject, *response);
        let values = estimate.as_ref().map(Estimate::values);
        repeats.entry(*repeat).or_default().extend(response.zip(values));
    }
    (SampleSize::of(target, people.into_values().flatten()), Scores::of(target, &repeats))
}

fn predictions(experiment: &Experiment, evaluated: &CvWithNull) -> Vec<Prediction> {
    let (design, responses) = (&evaluated.subcohort.design, &evaluated.subcohort.responses);
    let uncalibrated = Calibration::none(responses.target);
    let mut predictions = Vec::new();
    for (split, fold) in evaluated.splits.outer.iter().zip(&evaluated.found.folds) {
        let rows = &evaluated.splits.fits[split.fit];
        let (train, repeat, number) = split_name(experiment, design, split);
        let calibration = fold.tuning.as_ref().map_or(&uncalibrated, |tuning| &tuning.calibration);
        // The subjects who calibrate their sites come last, and have no values.
        let mut decisions = fold.held.by_subject();
        for &subject in &rows.held {
            let (response, values) = (responses.values[subject], decisions.next());
            if values.is_some_and(|values| !is_scored(values)) {
                continue;
            }
            let site = &design.sites.names[design.sites.codes[subject]];
            let case_share = rows.case_share(design.sites.codes[subject]);
            predictions.push(Prediction {
                train: train.clone(),
                test: site.clone(),
                repeat,
                fold: number,
                trained_on: rows.train.len(),
                subject: evaluated.subcohort.subjects[subject],
                cluster: evaluated.subcohort.subjects[design.groups[subject]].0,
                role: match (values, response) {
                    (None, _) => Role::Calibration,
                    (_, None) => Role::Scored,
                    _ => Role::Test,
                },
                response,
                estimate: values.map(|values| calibration.estimate(values, site, case_share)),
            });
        }
    }
    predictions
}

/// Returns the `train`, `repeat` and `fold` under which results list a split.
pub fn split_name(
    experiment: &Experiment,
    design: &Design,
    split: &Split,
) -> (String, usize, usize) {
    let fold = match design.scheme {
        split::Splitter::Given(_) => split.fold,
        split::Splitter::Transfer => 0,
        _ => split.fold + 1,
    };
    (train_name(experiment, design, SitePair::of(design, split, 0).0), split.repeat + 1, fold)
}

fn train_name(experiment: &Experiment, design: &Design, origin: Option<usize>) -> String {
    let names = &design.sites.names;
    let name = match (&design.scheme, experiment.evaluation.scheme) {
        (_, Scheme::WithinSite | Scheme::Transfer) => &names[origin.unwrap_or(0)],
        (_, Scheme::LeaveOneSiteOut) => "others",
        (split::Splitter::Holdout { train, .. }, _) => {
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
