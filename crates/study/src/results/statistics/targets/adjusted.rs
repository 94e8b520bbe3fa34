//! The test that a model predicts a number or several classes beyond the confounds.
//!
//! Responses and decision values are both regressed on site and the confounds, as for two classes.
//! Several classes sum the products of residuals over the classes. The score that is left is the
//! correlation of the two residuals, or the AUC of the residual decision values.

use itertools::Itertools;
use orchestrator_learn::metrics::{Metric, SampleSize, Scores, weighted_mean};
use orchestrator_learn::stats::adjustment::Adjustment;
use orchestrator_learn::stats::beyond_confounds::covariance_test;
use orchestrator_learn::stats::describe::standard_deviation;
use orchestrator_learn::target::{Decisions, Target};

use super::{Row, design_effect, site_codes, tested};
use crate::plan::columns::CohortColumn;
use crate::results::outcome::Outcome;
use crate::results::statistics::beyond_confounds::Inference;
use crate::results::statistics::columns::complete_cases;
use crate::results::statistics::tested::headline_predictions;

pub fn beyond_confounds(outcome: &Outcome, confounds: &[CohortColumn]) -> Option<Inference> {
    let (target, mut rows) = (outcome.target, tested(headline_predictions(outcome)));
    let design_effect = design_effect(&rows);
    let confounds = complete_cases(&mut rows, |row| row.prediction.subject, confounds);
    if confounds.is_empty() {
        return None;
    }
    rows.sort_by_key(|row| row.prediction.subject);
    let by_person =
        rows.chunk_by(|a, b| a.prediction.subject == b.prediction.subject).collect_vec();
    let people: Vec<Row> = by_person.iter().map(|own| own[0]).collect();
    let covariate =
        |column: &&CohortColumn| column.covariate(people.iter().map(|row| row.prediction.subject));
    let sites = site_codes(&people);
    let adjustment = Adjustment::new(&sites, &confounds.iter().map(covariate).collect_vec());

    let mean_value = |output: usize| {
        let mean =
            |own: &&[Row]| own.iter().map(|row| row.values[output]).sum::<f64>() / own.len() as f64;
        by_person.iter().map(mean).collect_vec()
    };
    let response = |output: usize| {
        let own = |row: &Row| {
            if target == Target::Number {
                row.response
            } else {
                f64::from(row.response as usize == output)
            }
        };
        people.iter().map(own).collect_vec()
    };
    let (values, responses): (Vec<_>, Vec<_>) =
        (0..target.outputs()).map(|output| (mean_value(output), response(output))).unzip();
    let residuals =
        |all: &[Vec<f64>]| all.iter().map(|own| adjustment.residuals(own)).collect_vec();
    let (left_values, left_responses) = (residuals(&values), residuals(&responses));
    let left = Decisions::interleave(
        &left_values.iter().map(|own| Decisions::new(1, own.clone())).collect_vec(),
    );
    let left = left.by_subject().collect_vec();

    let (mut products, mut scores) = (Vec::new(), Vec::new());
    for site in (0..people.len()).collect_vec().chunk_by(|&a, &b| sites[a] == sites[b]) {
        // Different sites are scored by different fits, and differ in the spread of their responses.
        let spread = |all: &[Vec<f64>]| {
            let variance =
                |own: &Vec<f64>| Some(standard_deviation(&own[site[0]..][..site.len()])?.powi(2));
            all.iter().filter_map(variance).sum::<f64>().sqrt()
        };
        let weight = SampleSize::of(target, site.iter().map(|&person| people[person].response))
            .weight(outcome.site_weights);
        let largest = site.iter().map(|&person| values[0][person].abs()).fold(0.0, f64::max);
        let varies = spread(&values) > 1e-9 * largest && spread(&responses) > 0.0;
        let factor = if varies {
            weight / (site.len() as f64 * spread(&values) * spread(&responses))
        } else {
            0.0
        };
        products.extend(site.iter().map(|&person| {
            factor
                * left_values
                    .iter()
                    .zip(&left_responses)
                    .map(|(a, b)| a[person] * b[person])
                    .sum::<f64>()
        }));
        let response = |person: usize| {
            if target == Target::Number {
                left_responses[0][person]
            } else {
                people[person].response
            }
        };
        let pairs = site.iter().map(|&person| (response(person), left[person])).collect();
        scores.push((
            Scores::of(target, &[(0, pairs)].into()).get(Metric::of_residuals(target)),
            weight,
        ));
    }
    let clusters = people.iter().map(|row| row.prediction.cluster);
    let test = covariance_test(
        &products,
        clusters,
        &adjustment.leverages(),
        adjustment.residual_df(),
        design_effect,
    );
    Some(Inference {
        confounds: confounds.iter().map(|column| column.name.clone()).collect(),
        score: weighted_mean(scores).filter(|_| test.is_some()),
        p_value: test.map(|test| test.p_value),
        people: people.len(),
        effective_people: None,
        test,
        design_effect,
    })
}
