//! The sampling error of the scores of a number or of several classes.
//!
//! Each person gets an influence on their site's score, scaled so that the squares add up to that
//! score's variance. A number's come from the jackknife (Efron and Stein 1981), and those of classes
//! from each class's recall and placement values. Influences are weighted as the sites are, and
//! summed within a cluster before they are squared.

use itertools::{Itertools, izip};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::describe::{mean, variance};
use super::ranking::Ranking;
use super::site_mean::{auc_variance, wilson};
use super::{Interval, Test, sum_by_cluster};
use crate::metrics::number::Moments;
use crate::metrics::{Metric, SampleSize, Scores, SiteWeights, ratio};
use crate::target::{Target, highest};

/// These people were scored together at one site, and have a score.
pub struct TestSet<'a> {
    /// Each person has a response and decision values.
    pub tested: Vec<(f64, &'a [f64])>,
    /// The set counts so much in the mean over all sets.
    pub weight: f64,
}

impl TestSet<'_> {
    fn pairs(&self) -> impl Iterator<Item = (f64, f64)> {
        self.tested.iter().map(|&(response, values)| (response, values[0]))
    }
}

/// Returns each person's influence on the mean score of the `sets`, one set after another.
pub fn influences(target: Target, metric: Metric, sets: &[TestSet]) -> Vec<f64> {
    if metric == Metric::R2 {
        return of_pooled_r2(sets);
    }
    let total: f64 = sets.iter().map(|set| set.weight).sum();
    let of_set = |set: &TestSet| {
        let own = match target {
            Target::Number => of_number(metric, set),
            Target::TwoClasses | Target::Classes(_) => {
                of_classes(target.outputs(), metric, &set.tested)
            }
        };
        let share = set.weight / total;
        own.into_iter().map(move |influence| share * influence)
    };
    sets.iter().flat_map(of_set).collect()
}

/// R² is a ratio of sums over all sets, so each person is left out of that whole ratio.
fn of_pooled_r2(sets: &[TestSet]) -> Vec<f64> {
    let squares = |set: &TestSet, moments: &Moments| {
        moments.sums_of_squares().map(|sum| sum * set.weight / set.tested.len() as f64)
    };
    let wholes = sets.iter().map(|set| Moments::of(set.pairs())).collect_vec();
    let each = sets.iter().zip(&wholes).map(|(set, whole)| squares(set, whole)).collect_vec();
    let [errors, spread] = [0, 1].map(|side| each.iter().map(|own| own[side]).sum::<f64>());
    let of_set = |(set, whole, own): (&TestSet, &Moments, &[f64; 2])| {
        let without = |(response, estimate)| {
            let left = squares(set, &whole.without(response, estimate));
            Some(1.0 - ratio(errors - own[0] + left[0], spread - own[1] + left[1])?)
        };
        jackknife(set.pairs().map(without).collect(), (errors / spread).max(1.0))
    };
    izip!(sets, &wholes, &each).flat_map(of_set).collect()
}

fn of_number(metric: Metric, set: &TestSet) -> Vec<f64> {
    let whole = Moments::of(set.pairs());
    let without =
        set.pairs().map(|(response, estimate)| whole.without(response, estimate).score(metric));
    let size = match metric {
        Metric::R => 0.5f64.sqrt() * f64::from(whole.deviations()[1] > 0.0),
        _ => whole.score(metric).unwrap_or(0.0).abs(),
    };
    jackknife(without.collect(), size)
}

/// Takes the scores `without` each person in turn. If so few people have no score without one of
/// them, it is as uncertain as its `size`.
fn jackknife(without: Vec<Option<f64>>, size: f64) -> Vec<f64> {
    let count = without.len() as f64;
    let known: Option<Vec<f64>> = without.iter().copied().collect();
    let Some((centre, known)) = known.and_then(|all| Some((mean(&all)?, all))) else {
        return vec![size / count.sqrt(); without.len()];
    };
    known.iter().map(|score| (centre - score) * ((count - 1.0) / count).sqrt()).collect()
}

/// Returns the variance of one site's score from its scores and its size alone. It takes a number's
/// errors to be normal, and several classes to be equally hard. R² has no such formula.
fn variance_of(target: Target, metric: Metric, size: SampleSize, scores: &Scores) -> Option<f64> {
    let (score, people) = (scores.get(metric)?, size.total() as f64);
    // So many people in each class would give a mean recall the same precision.
    let classes = target.classes().unwrap_or(1) as f64;
    let each = 4.0 * size.weight(SiteWeights::Size) / classes;
    match metric {
        Metric::Mae => {
            ratio((scores.get(Metric::Rmse)?.powi(2) - score * score).max(0.0), people - 1.0)
        }
        Metric::Rmse => ratio(score * score, 2.0 * people),
        Metric::R => Some((1.0 - score * score).powi(2) / (people - 3.0).max(1.0)),
        Metric::BalancedAccuracy => ratio(score * (1.0 - score), classes * (each - 1.0).max(1.0)),
        // By chance alone, the AUCs of two of k classes correlate by 1 / (k − 1)².
        Metric::Auc => ratio(auc_variance(score, each, (classes - 1.0) * each), classes - 1.0),
        Metric::R2 | Metric::Sensitivity | Metric::Specificity => None,
    }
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
    pub design_effect: f64,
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

    /// Works like [`Self::new`], from each site's size and scores alone. Relatives count as strangers.
    pub fn of_scores(
        target: Target,
        metric: Metric,
        sites: &[(SampleSize, Scores)],
        weights: SiteWeights,
        design_effect: f64,
    ) -> Option<Self> {
        let (mut variance, mut total, mut clusters, mut site_scores) = (0.0, 0.0, 0.0, Vec::new());
        for (size, scores) in sites {
            let Some(score) = scores.get(metric) else { continue };
            let weight = size.weight(weights);
            variance += weight * weight * variance_of(target, metric, *size, scores)?;
            total += weight;
            clusters += size.total() as f64;
            site_scores.push(score);
        }
        let variance = ratio(design_effect * variance, total * total)?;
        Some(Self { variance, design_effect, clusters, site_scores })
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
                wilson(score, tosses, sign * quantile)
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

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::random::Seed;

    const COHORTS: u64 = 400;

    /// Three sites of 40 are scored by a fixed model. The responses of a number barely differ at the
    /// last. Returns each site's responses and decision values.
    fn cohort(target: Target, seed: u64) -> [Vec<(f64, Vec<f64>)>; 3] {
        let mut rng = Seed(seed).rng();
        let mut draw = || rng.sample::<f64, _>(StandardNormal);
        [2.0, 1.0, 0.1].map(|spread| {
            let person = |place: usize| match target.classes() {
                None => {
                    let response = spread * draw();
                    (response, vec![0.6 * response + 0.5 * draw()])
                }
                Some(classes) => {
                    let class = (place % (classes + 1)).min(classes - 1);
                    let values = (0..classes).map(|own| f64::from(own == class) + draw());
                    (class as f64, values.collect())
                }
            };
            (0..40).map(person).collect()
        })
    }

    /// Returns a cohort's score, and its errors from the people and from the sites' scores alone.
    fn errors(target: Target, metric: Metric, seed: u64) -> (f64, [Option<ScoreError>; 2]) {
        let cohort = cohort(target, seed);
        let sets = cohort.each_ref().map(|site| TestSet {
            tested: site.iter().map(|(response, values)| (*response, &values[..])).collect(),
            weight: 1.0,
        });
        let sites = sets.each_ref().map(|set| {
            let size = SampleSize::of(target, set.tested.iter().map(|own| own.0));
            (size, Scores::of(target, &[(0, set.tested.clone())].into()))
        });
        let people = influences(target, metric, &sets).into_iter().enumerate().collect();
        let errors = [
            Some(ScoreError::new(people, vec![0.0; 3], 1.0)),
            ScoreError::of_scores(target, metric, &sites, SiteWeights::Size, 1.0),
        ];
        (Scores::mean(sites.iter().map(|site| (&site.1, 1.0))).get(metric).unwrap(), errors)
    }

    #[test]
    fn intervals_from_people_and_from_scores_alone_cover_the_truth() {
        for target in [Target::Number, Target::Classes(3)] {
            for metric in Metric::of(target) {
                let found = (0..COHORTS).map(|seed| errors(target, metric, seed)).collect_vec();
                let truth = mean(&found.iter().map(|own| own.0).collect_vec()).unwrap();
                for source in 0..if metric == Metric::R2 { 1 } else { 2 } {
                    let covers = |(score, errors): &&(f64, [Option<ScoreError>; 2])| {
                        let interval = errors[source].as_ref().unwrap().interval(metric, *score, 1);
                        interval.is_some_and(|own| (own.low..=own.high).contains(&truth))
                    };
                    let share = found.iter().filter(covers).count() as f64 / COHORTS as f64;
                    println!("{target:?}, {metric:?}, source {source}: {share}");
                    assert!((0.91..0.995).contains(&share), "{metric:?} from {source}: {share}");
                }
            }
        }
    }
}
