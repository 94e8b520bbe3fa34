//! Holds each subject's quality figures, and works out what they say about a site.

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_imaging::regional::FirstRow;
use serde::{Deserialize, Serialize};

use super::screen::ScreenedCell;

/// These are the columns of `qc.tsv` after `site id modality`. The last needs all of a site's
/// subjects.
pub const QUALITY_COLUMNS: [&str; 10] = [
    "runs",
    "tr",
    "volumes",
    "kept_volumes",
    "mean_fd",
    "max_fd",
    "max_translation",
    "max_rotation",
    "coverage",
    "likeness",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quality {
    /// The figures go by their names in [`QUALITY_COLUMNS`].
    pub figures: BTreeMap<String, f64>,
    /// These are worded alike for all subjects, so that they can be counted.
    pub warnings: Vec<String>,
    pub screened: Vec<ScreenedCell>,
    /// These first rows may be headers, and each comes with its file.
    pub first_rows: Vec<(usize, FirstRow)>,
}

impl Quality {
    pub(super) fn set(&mut self, figure: &str, value: f64) {
        self.figures.insert(figure.to_owned(), value);
    }

    pub(super) fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// Volumes add up, maxima stay maxima, and the rest is averaged over volumes.
    pub(super) fn of_runs(runs: &[&Self]) -> Self {
        let warnings = runs.iter().flat_map(|run| &run.warnings).unique().cloned().collect();
        let mut combined = Self { warnings, ..Self::default() };
        for figure in QUALITY_COLUMNS {
            let weighted = |run: &&Self| {
                Some((
                    *run.figures.get(figure)?,
                    run.figures.get("volumes").copied().unwrap_or(1.0),
                ))
            };
            let (values, weights): (Vec<f64>, Vec<f64>) = runs.iter().filter_map(weighted).unzip();
            let value = match figure {
                _ if values.is_empty() => continue,
                "volumes" | "kept_volumes" => values.iter().sum(),
                _ if figure.starts_with("max_") || values.iter().all_equal() => {
                    values.iter().copied().fold(f64::MIN, f64::max)
                }
                _ => {
                    let sum: f64 = values.iter().zip(&weights).map(|(v, weight)| v * weight).sum();
                    sum / weights.iter().sum::<f64>()
                }
            };
            combined.set(figure, value);
        }
        combined
    }
}

/// Returns what to tell the user about one site's subjects in one modality.
pub fn site_warnings(subjects: &[&Quality]) -> Vec<String> {
    let total = subjects.len();
    let warnings = subjects.iter().flat_map(|quality| &quality.warnings).sorted();
    let mut told: Vec<String> = (warnings.dedup_with_count())
        .map(|(count, warning)| format!("in {count} of {total} subjects, {warning}"))
        .collect();
    let ascending = |figure: &str| -> Vec<f64> {
        let values = subjects.iter().filter_map(|quality| quality.figures.get(figure));
        values.copied().filter(|value| !value.is_nan()).sorted_by(f64::total_cmp).collect()
    };

    let coverage = ascending("coverage");
    let partial = coverage.partition_point(|&share| share < 0.995);
    if partial > 0 {
        told.push(format!(
            "{partial} of {total} subjects have voxels or regions without a signal; coverage is \
             {:.1} % on average and {:.1} % at worst, so results there rest on fewer people; see `coverage` in qc.tsv",
            100.0 * coverage.iter().sum::<f64>() / coverage.len() as f64,
            100.0 * coverage[0]
        ));
    }

    if let Some((unlike, fence)) = far_below(&ascending("likeness"), 0.1) {
        told.push(format!(
            "{unlike} of {total} subjects look unlike the others, as a failed registration would, which \
             adds noise to every result; inspect those whose `likeness` in qc.tsv is below {fence:.2}"
        ));
    }
    if let Some((flawed, fence)) = far_below(&ascending("euler"), 50.0) {
        told.push(format!(
            "{flawed} of {total} subjects have far more surface defects than the others; inspect \
             those whose `euler` in qc.tsv is below {fence:.0}"
        ));
    }
    told
}

/// Returns how many of the `ascending` values lie below Tukey's far fence, and that fence, if any
/// do. The fence keeps a `margin`, so that a site of near twins has no outliers.
fn far_below(ascending: &[f64], margin: f64) -> Option<(usize, f64)> {
    let count = Some(ascending.len()).filter(|&count| count >= 8)?;
    let (lower, upper) = (ascending[count / 4], ascending[3 * count / 4]);
    let fence = lower - (3.0 * (upper - lower)).max(margin);
    Some((ascending.partition_point(|&value| value < fence), fence)).filter(|&(below, _)| below > 0)
}
