//! From a workflow and the sites' folders to a cohort and its features.
//!
//! [`take_inventory`] takes each site's inventory and reads its tables; [`extract`] extracts the rest and
//! stacks it into matrices, which stay in the store. `site/` holds what the workers run, and the
//! other files are the driver's, which reads only small summaries.

mod dataset;
mod describe;
mod export;
mod extraction;
mod images;
mod inspection;
mod inventory;
mod modality;
mod notes;
mod part;
mod quality;
mod schema;
mod screening;
mod selection;
mod site;
mod tabular;

use std::collections::{BTreeMap, BTreeSet};

use orchestrator_tables::casefold;
use orchestrator_task::Runner;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::Cohort;

pub use dataset::{Dataset, extract, extract_only};
pub use export::WARNINGS_FILE;
pub use export::{excluded_table, export, features_table};
pub use inventory::{CohortInventory, take_inventory, take_inventory_for};
use notes::Notes;
pub use part::count_missing;
pub use schema::FeatureSchema;
pub use screening::KINDS as SCREENING_KINDS;
pub use selection::Selection;
pub use site::{DataFolder, KINDS as SITE_KINDS, Policy, TaskKind};

/// What a cohort is gathered for.
pub enum Purpose {
    Study,
    /// For a saved model. Labels are optional, and no feature is dropped.
    Scoring {
        /// The model's covariates, and those of them that are categories.
        columns: Vec<String>,
        categorical: Vec<String>,
        /// By modality, the columns of a table in the model's order. An absent one is refused.
        features: BTreeMap<String, Vec<String>>,
    },
}

impl Purpose {
    /// The folded names of a table's columns that a saved model uses. A name that several tables
    /// have ends in `#2` and so on, which the tables' own headers do not.
    fn columns_of(&self, modality: &str) -> Option<BTreeSet<String>> {
        let Self::Scoring { features, .. } = self else { return None };
        let stems = |name: &String| {
            [&name[..], name.rsplit_once('#').map_or(&name[..], |(stem, _)| stem)].map(casefold)
        };
        Some(features.get(modality)?.iter().flat_map(stems).collect())
    }
}

/// What every stage of the driver needs once the cohort is known.
#[derive(Clone, Copy)]
struct Context<'a> {
    runner: &'a dyn Runner,
    workflow: &'a Workflow,
    cohort: &'a Cohort,
    purpose: &'a Purpose,
}

/// Whether one worker holds every site in one folder.
fn is_embedded(runner: &dyn Runner) -> bool {
    runner.sites().is_none()
}

/// A message about a file, which says whose folder it is in where there are several.
fn at_site(runner: &dyn Runner, site: &str, message: &str) -> String {
    if is_embedded(runner) { message.to_owned() } else { format!("site {site}: {message}") }
}
