//! Coordinators, workers and users as real processes on loopback.

mod cohort;
mod commands;
pub mod consortium;
mod embedded;
mod faults;
mod relay;
mod slurm;
