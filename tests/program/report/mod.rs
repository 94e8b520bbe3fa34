//! The statistics of a run, and its report.

mod page;
mod simulation;
mod statistics;
