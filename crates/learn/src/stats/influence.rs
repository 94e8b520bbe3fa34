//! The sampling error of the scores of a number or of several classes.
//!
//! Each person gets an influence on their site's score, scaled so that the squares add up to that
//! score's variance. A number's come from the jackknife (Efron and Stein 1981), and those of classes
//! from each class's recall and placement values. Influences are weighted as the sites are, and
//! summed within a cluster before they are squared.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::describe::{mean, variance};
use super::ranking::Ranking;
use super::{Interval, Test, sum_by_cluster};
use crate::metrics::Metric;
use crate::metrics::number::Moments;
use crate::target::{Target, highest};

/// Returns the influence of each of the people who were scored together at one site. `tested` holds
/// their responses and decision values, and must have a score in `metric`.
pub fn influences(target: Target, metric: Metric, tested: &[(f64, &[f64])]) -> Vec<f64> {
    match target {
        Target::Number => jackknife(metric, tested),
        Target::TwoClasses | Target::Classes(_) => of_classes(target.outputs(), metric, tested),
    }
}

fn jackknife(metric: Metric, tested: &[(f64, &[f64])]) -> Vec<f64> {
    let pairs = || tested.iter().map(|&(response, values)| (response, values[0]));
    let (whole, count) = (Moments::of(pairs()), tested.len() as f64);
    let without: Option<Vec<f64>> = pairs()
        .map(|(response, estimate)| whole.without(response, estimate).score(metric))
        .collect();
    let Some((centre, without)) = without.and_then(|all| Some((mean(&all)?, all))) else {
        // So few people have no score without one of them. It is then as uncertain as it is large.
        let size = if metric == Metric::R {
            0.5f64.sqrt()
        } else {
            whole.score(metric).unwrap_or(0.0).abs()
        };
        let size = size * f64::from(metric != Metric::R || whole.deviations()[1] > 0.0);
        return vec![size / count.sqrt(); tested.len()];
    };
    without.iter().map(|score| (centre - score) * ((count - 1.0) / count).sqrt()).collect()
}

fn of_classes(classes: usize, metric: Metric, tested: &[(f64, &[f64])]) -> Vec<f64> {
    let (mut influences, mut present) = (vec![0.0; tested.len()], 0.0);
    let mut add = |members: &[usize], value: &dyn Fn(usize) -> f64| {
        let count = members.len() as f64;
        let centre = members.iter().map(|&person| value(person)).sum::<f64>() / count;
        for &person in members {
            // One person shows no spread, so they are given a coin toss's.
            influences[person] += if count > 1.0 {
                (value(person) - centre) / (count * (count - 1.0)).sqrt()
            } else {
                0.5
            };
        }
    };
    for class in 0..classes {
        let (members, rest): (Vec<usize>, Vec<usize>) =
            (0..tested.len()).partition(|&person| tested[person].0 as usize == class);
        if members.is_empty() {
            continue;
        }
        present += 1.0;
        if metric != Metric::Auc {
            add(&members, &|person| f64::from(highest(tested[person].1) == class));
            continue;
        }
        let scored = tested.iter().map(|&(own, values)| (own as usize == class, values[class]));
        if let Some(ranking) = Ranking::of(&scored.collect_vec()) {
            add(&members, &|person| ranking.placements[person]);
            add(&rest, &|person| ranking.placements[person]);
        }
    }
    influences.into_iter().map(|influence| influence / present).collect()
}

/// The sampling error of a mean over sites, or of a difference between two.
#[derive(Clone, Debug)]
pub struct ScoreError {
    variance: f64,
    design_effect: f64,
    clusters: f64,
    site_scores: Vec<f64>,
}

impl ScoreError {
    /// `influences` holds each person's cluster, and their influence on the mean of `site_scores`.
    pub fn new(influences: Vec<(usize, f64)>, site_scores: Vec<f64>, design_effect: f64) -> Self {
        let clusters = sum_by_cluster(influences);
        let variance = design_effect * clusters.iter().map(|sum| sum * sum).sum::<f64>();
        Self { variance, design_effect, clusters: clusters.len() as f64, site_scores }
    }

    /// Works like [`SiteMean::with_training_variance`](super::site_mean::SiteMean::with_training_variance).
    pub fn with_training_variance(self, variance: f64) -> Self {
        Self { variance: self.variance.max(self.variance / self.design_effect + variance), ..self }
    }

    fn df(&self) -> f64 {
        (self.clusters - self.site_scores.len() as f64).max(1.0)
    }

    /// Returns the interval around `score` at Šidák's level for so many `models`. It is symmetric on
    /// a scale on which the score has no bounds, and so stays within the score's own.
    pub fn interval(&self, metric: Metric, score: f64, models: usize) -> Option<Interval> {
        let level = (1.0 + 0.95f64.powf(1.0 / models as f64)) / 2.0;
        let quantile = StudentsT::new(0.0, 1.0, self.df()).ok()?.inverse_cdf(level);
        let half = quantile * self.variance.sqrt();
        let scaled =
            |size: f64, sign: f64| if size > 0.0 { size * (sign * half / size).exp() } else { 0.0 };
        let bound = |sign: f64| match metric {
            Metric::Mae | Metric::Rmse => scaled(score, sign),
            Metric::R2 => 1.0 - scaled(1.0 - score, -sign),
            Metric::R => {
                let r = score.clamp(-1.0 + 1e-12, 1.0 - 1e-12);
                (r.atanh() + sign * half / (1.0 - r * r)).tanh()
            }
            Metric::BalancedAccuracy | Metric::Sensitivity | Metric::Specificity | Metric::Auc => {
                // Wilson's interval, at the number of coin tosses that are as uncertain.
                let (spread, people) = (score * (1.0 - score), self.clusters / self.design_effect);
                let tosses = if spread > 0.0 && self.variance > 0.0 {
                    spread / self.variance
                } else {
                    people
                };
                super::site_mean::wilson(score, tosses, sign * quantile)
            }
        };
        Some(Interval { low: bound(-1.0), high: bound(1.0) })
            .filter(|own| (own.high - own.low).is_finite())
    }

    /// Works like [`SiteMean::new_site_interval`](super::site_mean::SiteMean::new_site_interval).
    pub fn new_site_interval(&self, metric: Metric, score: f64) -> Option<Interval> {
        let sites = self.site_scores.len() as f64;
        let spread = variance(&self.site_scores).filter(|_| sites > 2.0)?;
        let further = Interval::student(score, spread * (1.0 + 2.0 / sites), sites - 1.0)?;
        let (of_mean, [least, most]) = (self.interval(metric, score, 1)?, range(metric));
        Some(Interval {
            low: further.low.min(of_mean.low).max(least),
            high: further.high.max(of_mean.high).min(most),
        })
    }

    /// Returns the interval of a `difference` between paired scores, and the test that it is 0.
    pub fn difference(&self, difference: f64) -> Option<(Interval, Test)> {
        let variance = Some(self.variance).filter(|&variance| variance > 1e-24)?;
        let test = Test::student(difference / variance.sqrt(), self.df())?;
        Some((Interval::student(difference, variance, self.df())?, test))
    }
}

/// Returns the least and the greatest value that a score can have.
fn range(metric: Metric) -> [f64; 2] {
    match metric {
        Metric::Mae | Metric::Rmse => [0.0, f64::INFINITY],
        Metric::R2 => [f64::NEG_INFINITY, 1.0],
        Metric::R => [-1.0, 1.0],
        Metric::BalancedAccuracy | Metric::Sensitivity | Metric::Specificity | Metric::Auc => {
            [0.0, 1.0]
        }
    }
}
