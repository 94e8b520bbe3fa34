//! Tests that evaluations agree with scikit-learn, score at chance when there is no signal, reuse
//! cached work, and refuse bad input clearly.

mod abide;
mod caching;
mod calibration;
pub mod cohort;
pub mod contract;
mod fusion;
mod permuted;
mod pitfalls;
mod probabilities;
mod reference;
mod refusals;
mod resources;
mod schemes;
pub mod targets;
mod unseen_sites;

use self::cohort::COHORT_BLOCK;
use crate::sandbox::{Row, Sandbox, number};

/// A model block with a default SVM on the modality `x`. A test may append more keys to it.
const MODEL: &str = "[model.m]\nmodality = \"x\"\nlearner = { kind = \"svm\" }\n";

impl Sandbox {
    /// Writes `blocks` below the usual cohort block, runs the workflow and returns its warnings.
    #[track_caller]
    pub fn submit(&self, blocks: &str) -> String {
        self.workflow(blocks);
        self.succeeds(&["submit", "workflow.toml"]);
        self.read("results/warnings.txt")
    }

    /// Writes `workflow.toml`, with a modality for every `NAME.csv` in the folder. `blocks` may
    /// begin with more keys of `[cohort]`.
    fn workflow(&self, blocks: &str) {
        let mut text = format!(
            "name = \"test\"\nseed = 1\n{COHORT_BLOCK}{blocks}\n[outputs]\nmodels = false\nweights = false\nsite_predictability = false\n"
        );
        let files = std::fs::read_dir(self.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        for name in files
            .filter_map(|file| file.strip_suffix(".csv").map(str::to_owned))
            .collect::<std::collections::BTreeSet<_>>()
        {
            text += &format!("[modality.{name}]\nkind = \"table\"\npath = \"{name}.csv\"\n");
        }
        self.write("workflow.toml", text);
    }

    /// The rows of a result table that have all these values.
    pub fn rows(&self, table: &str, wanted: &[(&str, &str)]) -> Vec<Row> {
        let mut rows = self.table(&format!("results/{table}.tsv"));
        rows.retain(|row| wanted.iter().all(|(column, value)| row[*column] == *value));
        rows
    }

    #[track_caller]
    pub fn headline(&self, evaluation: &str, model: &str) -> Row {
        let table = if model.ends_with("-only") { "baselines" } else { "summary" };
        let mut rows =
            self.rows(table, &[("evaluation", evaluation), ("model", model), ("test", "all")]);
        assert_eq!(rows.len(), 1, "{evaluation} {model}");
        rows.remove(0)
    }

    #[track_caller]
    pub fn accuracy(&self, evaluation: &str, model: &str) -> f64 {
        number(&self.headline(evaluation, model), "balanced_accuracy")
    }
}

/// Returns the seeds of a simulation's cohorts. There are `quick` of them, unless
/// `ORCHESTRATOR_SIMULATED_COHORTS` gives another number.
pub fn cohorts(quick: u64) -> std::ops::Range<u64> {
    0..std::env::var("ORCHESTRATOR_SIMULATED_COHORTS").map_or(quick, |count| count.parse().unwrap())
}

/// A mean over simulated cohorts, with its Monte Carlo standard error.
pub struct Estimate {
    pub mean: f64,
    pub error: f64,
}

impl Estimate {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.collect();
        let variance = orchestrator_learn::stats::describe::variance(&values).unwrap();
        Self { error: (variance / values.len() as f64).sqrt(), mean: mean(values) }
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.3} ± {:.3}", self.mean, self.error)
    }
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}
