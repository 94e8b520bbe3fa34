//! Counts how often each statistic makes an error, and how often it finds a real effect.

use std::collections::BTreeMap;

use crate::sandbox::{Row, number};

const LEVEL: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rate {
    /// A true null is rejected, or an interval misses the truth.
    Error,
    /// A false null is rejected, or an interval excludes it.
    Power,
}

/// The name of a statistic, the rate that is counted for it, and the name of the evaluation.
type Key = (String, Rate, String);

#[derive(Default)]
pub struct Tally {
    hits: BTreeMap<Key, Vec<bool>>,
    /// Each cohort's estimate and the bounds of its interval. The mean estimate over all cohorts
    /// stands for the true value.
    estimates: BTreeMap<Key, Vec<[f64; 3]>>,
    /// Scores whose means are printed, by name and evaluation.
    scores: BTreeMap<(String, String), Vec<f64>>,
}

impl Tally {
    pub fn count(&mut self, statistic: &str, rate: Rate, row: &Row, hit: bool) {
        self.hits.entry(key(statistic, rate, row)).or_default().push(hit);
    }

    /// Counts whether the p-value in `column` is significant. An undefined p-value is not counted.
    pub fn test(&mut self, statistic: &str, rate: Rate, row: &Row, column: &str) {
        if let Ok(p) = row[column].parse::<f64>() {
            self.count(statistic, rate, row, p <= LEVEL);
        }
    }

    /// Counts whether the interval in `<name>_low` and `<name>_high` excludes `value`.
    pub fn interval(&mut self, statistic: &str, rate: Rate, row: &Row, name: &str, value: f64) {
        let [low, high] = bounds(row, name);
        self.count(statistic, rate, row, !(low..=high).contains(&value));
    }

    /// Counts whether the interval in `<name>_low` and `<name>_high` misses the mean of the column
    /// `estimate` over all cohorts.
    pub fn estimate(&mut self, statistic: &str, row: &Row, name: &str, estimate: &str) {
        let [low, high] = bounds(row, name);
        let own = self.estimates.entry(key(statistic, Rate::Error, row)).or_default();
        own.push([number(row, estimate), low, high]);
    }

    pub fn mean(&mut self, name: &str, row: &Row, score: f64) {
        self.scores.entry((name.to_owned(), row["evaluation"].clone())).or_default().push(score);
    }

    /// Prints every rate and mean, and returns the lines of the rates that fail. An error rate
    /// fails if it is above 5 % by more than 3.5 Monte Carlo errors plus one cohort. In the
    /// evaluation `unseen`, a power fails if it is more than 3.5 such errors below `least_power`.
    pub fn failures(mut self, title: &str, least_power: f64) -> Vec<String> {
        for (key, estimates) in self.estimates {
            let truth = estimates.iter().map(|own| own[0]).sum::<f64>() / estimates.len() as f64;
            let misses = estimates.iter().map(|&[_, low, high]| !(low..=high).contains(&truth));
            self.hits.insert(key, misses.collect());
        }
        for ((name, evaluation), scores) in &self.scores {
            let mean = scores.iter().sum::<f64>() / scores.len() as f64;
            println!("{title}\t{name}\tMean\t{evaluation}\t{mean:.3}");
        }
        assert!(!self.hits.is_empty());
        let mut failed = Vec::new();
        for ((statistic, rate, evaluation), hits) in &self.hits {
            let cohorts = hits.len() as f64;
            let share = hits.iter().filter(|&&hit| hit).count() as f64 / cohorts;
            let error = |share: f64| (share * (1.0 - share) / cohorts).sqrt();
            let line = format!(
                "{title}\t{statistic}\t{rate:?}\t{evaluation}\t{:.1} % ± {:.1} of {cohorts}",
                100.0 * share,
                100.0 * error(share)
            );
            println!("{line}");
            let holds = match rate {
                Rate::Error => share <= LEVEL + 3.5 * error(LEVEL) + 1.0 / cohorts,
                Rate::Power => {
                    evaluation != "unseen" || share >= least_power - 3.5 * error(least_power)
                }
            };
            failed.extend((!holds).then_some(line));
        }
        failed
    }
}

fn key(statistic: &str, rate: Rate, row: &Row) -> Key {
    (statistic.to_owned(), rate, row.get("evaluation").map_or("unseen", String::as_str).to_owned())
}

fn bounds(row: &Row, name: &str) -> [f64; 2] {
    ["low", "high"].map(|end| number(row, &format!("{name}_{end}")))
}
