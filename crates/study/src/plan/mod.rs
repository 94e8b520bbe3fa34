//! This module decides which models are evaluated on which subjects, and how those subjects are
//! split.
//!
//! Nothing here computes a fit. Start at [`EvaluationPlan::of`].

pub mod baseline;
pub mod columns;
mod eligibility;
mod experiments;
mod responses;
mod review;
mod split_file;
mod subcohort;
mod subject_finder;
#[cfg(test)]
pub mod tests;

pub use eligibility::{
    Absence, Available, select, subjects_of, subjects_with, undefined_term, undefined_terms,
};
pub use experiments::{EvaluationPlan, Experiment};
pub use responses::reference_group;
pub use split_file::SplitFiles;
pub use subcohort::{Subcohort, groups_of};
pub use subject_finder::SubjectFinder;
