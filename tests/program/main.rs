//! Tests of the whole program, through its binary.

mod aggregates;
mod cluster;
mod covariates;
mod deploy;
mod evaluation;
mod images;
mod inputs;
mod kinds;
mod released;
mod report;
mod sandbox;
mod studies;
