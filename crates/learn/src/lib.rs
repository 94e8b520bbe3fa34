//! Steps, kernels, learners, fusion, splits, metrics and statistics.
//!
//! Everything here is synchronous and single-threaded, and depends only on its arguments.

pub mod design;
pub mod fusion;
pub mod gram;
pub mod hyper;
pub mod isolation;
pub mod learner;
pub mod linalg;
pub mod metrics;
pub mod moments;
pub mod nested;
pub mod pipeline;
pub mod random;
pub mod search;
pub mod source;
pub mod stats;
pub mod step;
pub mod subjects;
