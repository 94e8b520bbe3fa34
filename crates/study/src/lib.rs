//! The driver of a study, what each task computes, and what may leave a site.

pub mod aggregates;
pub mod deploy;
mod driver;
mod evaluate;
mod executor;
pub mod gather;
mod images;
mod kind;
mod outcome;
mod results;
mod statistics;

pub use driver::{CHECK_FILE, Goal, SUMMARY_FILE, StudyDriver};
pub use executor::StudyExecutor;
