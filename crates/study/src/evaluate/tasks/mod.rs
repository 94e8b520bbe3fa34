//! This module holds each kind of task that an evaluation asks for.

mod fit;
mod folds;
mod fuse;
mod joint_fit;
mod prepare;
mod prepared;
mod score;

use bytes::Bytes;
use orchestrator_features::TaskKind;
use orchestrator_task::{Failure, Products};

pub use fit::{Feed, Fit, Kept, Ready};
pub use folds::{FOLDS, FoldBlocks};
pub use fuse::Fuse;
pub use joint_fit::JointFit;
use orchestrator_task::kind::Kind;
pub use prepare::{Origin, PREPARED, Prepare};
pub use prepared::read_prepared;
pub use score::{NullScores, SCORES, Score, SitePair};

pub const KINDS: &[TaskKind] = &[
    TaskKind::of::<Prepare>(|task, inputs, _| named(PREPARED, Prepare::of(task)?.run(inputs))),
    TaskKind::of::<Fit>(|task, inputs, _| named(FOLDS, Fit::of(task)?.run(inputs))),
    TaskKind::of::<JointFit>(|task, inputs, _| JointFit::of(task)?.run(inputs)),
    TaskKind::of::<Fuse>(|task, inputs, _| named(FOLDS, Fuse::of(task)?.run(inputs))),
    TaskKind::of::<Score>(|task, inputs, _| named(SCORES, Score::of(task)?.run(inputs))),
];

fn named(name: &str, output: Result<Bytes, Failure>) -> Result<Products, Failure> {
    Ok([(name.to_owned(), output?)].into())
}
