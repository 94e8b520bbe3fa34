//! Coordinators, workers and users as real processes on loopback.

mod cohort;
mod commands;
mod consortium;
mod embedded;
mod faults;
mod relay;
