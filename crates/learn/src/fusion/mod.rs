//! Combining modalities.

pub mod mkl;
pub mod vote;
