//! The uncertainty of a score is judged from its people, or from the counts that sites sent.

use std::collections::BTreeMap;

use orchestrator_learn::metrics::{Confusion, Metric};
use orchestrator_learn::stats::site_mean::{CROSS_VALIDATION_DESIGN_EFFECT, Sampling, SiteMean};

use super::tested::{Person, Tested};
use super::transfer::training_variance;
use crate::results::outcome::{Outcome, SummaryRow};

pub struct Evidence {
    /// There is one for each site.
    pub counts: Vec<Confusion>,
    /// These are in the order of [`Metric::ALL`].
    means: [Option<SiteMean>; Metric::ALL.len()],
    pub sampling: Sampling,
}

pub const METRICS: [Metric; 2] = [Metric::BalancedAccuracy, Metric::Auc];

impl Evidence {
    pub fn of_people(tested: &Tested) -> Self {
        let counts =
            |site: &[Person]| Confusion::of(site.iter().filter_map(|p| Some((p.label?, p.right))));
        Self {
            counts: tested.people.chunk_by(|a, b| a.site == b.site).map(counts).collect(),
            means: Metric::ALL.map(|metric| tested.site_mean(metric)),
            sampling: tested.sampling,
        }
    }

    /// Returns the evidence for a row of an outcome that has no predictions.
    pub fn of_cell(outcome: &Outcome, cell: &SummaryRow) -> Self {
        let (parts, design_effect) = parts_of(outcome, cell);
        let counted = |part: &SummaryRow| {
            let [controls, cases] = part.size.controls_and_cases().map(|count| count as f64);
            let right =
                |rate: Option<f64>, n: f64| if n > 0.0 { Some(rate? * n) } else { Some(0.0) };
            let true_positives = right(part.observed.get(Metric::Sensitivity), cases)?;
            let true_negatives = right(part.observed.get(Metric::Specificity), controls)?;
            let (false_negatives, false_positives) =
                (cases - true_positives, controls - true_negatives);
            Some((
                Confusion { true_positives, false_negatives, true_negatives, false_positives },
                part.observed.get(Metric::Auc),
            ))
        };
        let sites: Vec<_> = parts.iter().filter_map(counted).collect();
        let sampling = Sampling {
            site_weights: outcome.site_weights,
            design_effect,
            predictions_per_person: 1.0,
        };
        Self {
            counts: sites.iter().map(|(counts, _)| *counts).collect(),
            means: Metric::ALL.map(|metric| SiteMean::of_counts(&sites, metric, sampling)),
            sampling,
        }
    }

    /// Adds to a headline the error that comes from the training sites of a transfer.
    pub fn with_training_sites(mut self, outcome: &Outcome) -> Self {
        for (metric, mean) in Metric::ALL.into_iter().zip(&mut self.means) {
            let variance = training_variance(outcome, None, metric);
            *mean = mean.take().map(|mean| mean.with_training_variance(variance));
        }
        self
    }

    /// Returns the sampling error of the cell's score in `metric`, and that score.
    pub fn estimate(&self, metric: Metric, cell: &SummaryRow) -> Option<(&SiteMean, f64)> {
        self.means[metric as usize].as_ref().zip(cell.observed.get(metric))
    }

    pub fn pooled(&self) -> Confusion {
        let sum = |count: fn(&Confusion) -> f64| self.counts.iter().map(count).sum();
        Confusion {
            true_positives: sum(|site| site.true_positives),
            false_negatives: sum(|site| site.false_negatives),
            true_negatives: sum(|site| site.true_negatives),
            false_positives: sum(|site| site.false_positives),
        }
    }
}

/// Returns the sites' rows behind a row of an outcome that has no predictions, and their design effect.
pub fn parts_of(outcome: &Outcome, cell: &SummaryRow) -> (Vec<SummaryRow>, f64) {
    let is_headline = cell.test == "all";
    let is_crossed = is_headline || cell.train == cell.test;
    (
        if is_headline { by_site(outcome) } else { vec![cell.clone()] },
        if is_crossed { CROSS_VALIDATION_DESIGN_EFFECT } else { 1.0 },
    )
}

/// Returns each site's part in the headline.
pub fn by_site(outcome: &Outcome) -> Vec<SummaryRow> {
    let mut sites = BTreeMap::<_, Vec<_>>::new();
    for cell in outcome.headline_parts() {
        sites.entry(&cell.test).or_default().push(cell);
    }
    sites
        .into_iter()
        .map(|(site, cells)| {
            SummaryRow::over("all", site, &cells, outcome.target, outcome.site_weights)
        })
        .collect()
}
