//! Tests each of the five published protocols on its synthetic cohort.
//!
//! Every threshold in these tests leaves room for chance. To run them on another cohort, set
//! `ORCHESTRATOR_DEMO_SEED`.

mod command;
mod findings;
mod planted;

use std::collections::BTreeSet;

use crate::sandbox::{Row, Sandbox, number};

/// A demo that has been run in the folder `trial`.
struct Trial {
    sandbox: Sandbox,
    summary: Vec<Row>,
}

impl Trial {
    fn of(study: &str) -> Self {
        let (sandbox, seed) = (Sandbox::new(), std::env::var("ORCHESTRATOR_DEMO_SEED"));
        let seed = seed.as_deref().unwrap_or("1");
        let ran = sandbox.succeeds(&["demo", study, "--dir", "trial", "--seed", seed]);
        assert!(ran.stdout.contains("Synthetic data"), "{}", ran.stdout);
        assert!(sandbox.read("trial/results/report.html").contains("Synthetic data"));
        Self { summary: sandbox.table("trial/results/summary.tsv"), sandbox }
    }

    /// Returns the rows of a result table that have these cells.
    fn rows(&self, file: &str, cells: &[(&str, &str)]) -> Vec<Row> {
        let mut rows = self.sandbox.table(&format!("trial/results/{file}"));
        rows.retain(|row| cells.iter().all(|&(column, value)| row[column] == value));
        rows
    }

    #[track_caller]
    fn headline(&self, evaluation: &str, model: &str, column: &str) -> f64 {
        let is_it = |row: &&Row| {
            row["evaluation"] == evaluation && row["model"] == model && row["test"] == "all"
        };
        number(self.summary.iter().find(is_it).expect("the model was evaluated"), column)
    }

    #[track_caller]
    fn accuracy(&self, evaluation: &str, model: &str) -> f64 {
        self.headline(evaluation, model, "balanced_accuracy")
    }

    fn planted(&self, modality: &str) -> BTreeSet<String> {
        let rows = self.sandbox.table("trial/planted.tsv").into_iter();
        rows.filter(|row| row["modality"] == modality).map(|row| row["region"].clone()).collect()
    }
}
