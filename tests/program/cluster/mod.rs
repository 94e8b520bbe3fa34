//! These tests run coordinators, workers and users as real processes on loopback.

mod cohort;
mod commands;
pub mod consortium;
mod dashboard;
mod embedded;
mod faults;
mod relay;
mod slurm;
