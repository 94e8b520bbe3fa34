//! Turns a workflow and the sites' folders into a cohort and its features, which is a [`Dataset`].
//!
//! Start at [`take_inventory`], which asks each site who is there and reads its tables, and go on to
//! [`extract`], which computes the other features. Both run in the driver, which reads only small
//! summaries, while the matrices stay in the store. `site/` holds the tasks that a site's worker
//! runs, and `images/` what one of them does with one subject's files.

mod column_map;
mod context;
mod dataset;
mod describe;
mod describe_targets;
mod export;
mod extraction;
mod freesurfer;
mod images;
mod inspection;
mod inventory;
mod listings;
mod modality;
mod notes;
mod part;
mod quality;
mod schema;
mod screening;
mod selection;
mod site;
mod site_matrix;
mod surveyed;
mod tabular;
mod unmatched;

pub use context::Purpose;
pub use dataset::{Dataset, extract, extract_only};
pub use export::{WARNINGS_FILE, export, features_table};
pub use inventory::{CohortInventory, take_inventory, take_inventory_for};
pub use listings::excluded_table;
pub use schema::FeatureSchema;
pub use screening::KINDS as SCREENING_KINDS;
pub use selection::Selection;
pub use site::{DataFolder, KINDS as SITE_KINDS, Policy, TaskKind};
