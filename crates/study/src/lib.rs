//! The driver of a study, what each task computes, and what may leave a site.

mod driver;
mod evaluate;
mod executor;
pub mod export;
pub mod federated;
mod plan;
mod records;
pub mod requests;
mod results;
mod stages;
mod submission;

pub use driver::{CHECK_FILE, SUMMARY_FILE, StudyDriver};
pub use executor::StudyExecutor;
pub use submission::{Goal, Package, package};
