//! The driver of a study, what each task computes, and what may leave a site.

pub mod aggregates;
mod columns;
pub mod deploy;
mod driver;
mod evaluate;
mod executor;
pub mod gather;
mod images;
mod kind;
mod outcome;
mod records;
pub mod requests;
mod results;
mod statistics;
mod unadapted;

pub use driver::{CHECK_FILE, Goal, SUMMARY_FILE, StudyDriver};
pub use executor::StudyExecutor;
