//! The statistics of a run, and its report.

mod effects;
mod page;
mod simulation;
mod statistics;
mod subgroups;
