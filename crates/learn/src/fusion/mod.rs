//! This module combines modalities, either by weighing their kernels or by weighing their models'
//! values.

mod combiner;
mod late;
pub mod mkl;
mod non_negative;
mod vote;

pub use combiner::{Combiner, MemberScaling, Squash};
pub use late::{FusionRule, LateFusion, VoteWeights};
