//! Tests of the whole program, through its binary.

mod cluster;
mod deploy;
mod evaluation;
mod images;
mod inputs;
mod report;
mod sandbox;
mod studies;
