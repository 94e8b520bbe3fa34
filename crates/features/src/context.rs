//! Holds what every stage of the driver needs to know.

use std::collections::{BTreeMap, BTreeSet};

use orchestrator_tables::casefold;
use orchestrator_task::Runner;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::Cohort;

/// This says what a cohort's features are extracted for.
pub enum Purpose {
    Study,
    /// They are scored by a saved model. Labels are optional, and no feature is dropped.
    Scoring {
        /// These are the model's covariates, and those of them that are categories.
        columns: Vec<String>,
        categorical: Vec<String>,
        /// For each modality that is a table, this holds its columns in the model's order. An
        /// absent one is refused.
        features: BTreeMap<String, Vec<String>>,
    },
}

impl Purpose {
    /// Returns the features of a modality that a saved model has, in its order.
    pub(crate) fn fixed_features(&self, modality: &str) -> Option<&[String]> {
        let Self::Scoring { features, .. } = self else { return None };
        features.get(modality).map(Vec::as_slice)
    }

    /// Returns the folded names of a table's columns that a saved model uses. A name that several
    /// tables have ends in `#2` and so on, which the tables' own headers do not.
    pub(crate) fn columns_of(&self, modality: &str) -> Option<BTreeSet<String>> {
        let stems = |name: &String| {
            [&name[..], name.rsplit_once('#').map_or(&name[..], |(stem, _)| stem)].map(casefold)
        };
        Some(self.fixed_features(modality)?.iter().flat_map(stems).collect())
    }
}

/// This says what every stage of the driver needs once the cohort is known.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub runner: &'a dyn Runner,
    pub workflow: &'a Workflow,
    pub cohort: &'a Cohort,
    pub purpose: &'a Purpose,
}

/// Tells whether one worker holds every site in one folder.
pub(crate) fn is_embedded(runner: &dyn Runner) -> bool {
    runner.sites().is_none()
}

/// Returns a message about a file, which says whose folder it is in where there are several.
pub(crate) fn at_site(runner: &dyn Runner, site: &str, message: &str) -> String {
    if is_embedded(runner) { message.to_owned() } else { format!("site {site}: {message}") }
}
