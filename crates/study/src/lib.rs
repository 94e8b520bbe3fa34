//! This crate holds the driver of a study, what each of its tasks computes, and what may leave a
//! site.
//!
//! Start reading at `stages::study`, which calls the modules in the order in which data flows:
//!
//! | module | its job |
//! |---|---|
//! | `plan` | It decides which models are evaluated on which subjects, and how those are split. |
//! | `evaluate` | It cuts nested cross-validation into tasks, and collects what they find. |
//! | `results` | It turns that into predictions, scores, statistics and their tables. |
//! | `effects` | It tests where the groups differ, feature by feature. |
//! | `anatomy` | It says where features lie in the brain, for tested maps and for figures. |
//! | `normative` | It scores everyone against the controls, for the tables of normative deviations. |
//! | [`export`] | It refits, saves and describes the models, and scores new cohorts with them. |
//! | `estimate` | It tells `check` what time, memory and disk all that will take. |
//! | [`federated`] | It runs a study in which some sites share only aggregates. |
//! | [`requests`] | It lets a site's operator see and answer what is asked of the site. |
//!
//! [`StudyDriver`] runs on the coordinator, and [`StudyExecutor`] on each worker.

mod anatomy;
mod driver;
mod effects;
mod estimate;
mod evaluate;
mod executor;
pub mod export;
pub mod federated;
mod files;
mod normative;
mod plan;
mod records;
pub mod requests;
mod results;
mod stages;
mod submission;

pub use driver::{CHECK_FILE, SPLITS_FILE, SUMMARY_FILE, StudyDriver};
pub use executor::StudyExecutor;
pub use submission::{Goal, Package, package};
