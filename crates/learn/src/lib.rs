//! Steps, kernels, learners, fusion, splits, metrics and statistics.
//!
//! Everything here is synchronous and single-threaded, and depends only on its arguments.

pub mod cv;
pub mod effects;
pub mod fusion;
pub mod gram;
pub mod hyper;
pub mod isolation;
pub mod learner;
pub mod linalg;
pub mod metrics;
pub mod moments;
pub mod pipeline;
pub mod random;
mod simd;
pub mod source;
pub mod split;
pub mod stats;
pub mod step;
pub mod subjects;

mod tile;
