//! This module holds each kind of task that an evaluation asks for.

mod fit;
mod folds;
mod fuse;
mod prepare;
mod prepared;
mod score;

use bytes::Bytes;
use orchestrator_task::{Failure, Products, Task};

pub use fit::{Feed, Fit, Kept, Ready};
pub use folds::{FOLDS, FoldBlocks};
pub use fuse::Fuse;
use orchestrator_task::kind::Kind;
pub use prepare::{Origin, PREPARED, Prepare};
pub use prepared::read_prepared;
pub use score::{NullScores, SCORES, Score, SitePair};

/// Returns `None` if the task is of another module's kind.
pub fn execute(task: &Task, inputs: &[Bytes]) -> Option<Result<Products, Failure>> {
    let (name, computed) = match task.kind.as_str() {
        Prepare::NAME => (PREPARED, Prepare::of(task).and_then(|prepare| prepare.run(inputs))),
        Fit::NAME => (FOLDS, Fit::of(task).and_then(|fit| fit.run(inputs))),
        Fuse::NAME => (FOLDS, Fuse::of(task).and_then(|fuse| fuse.run(inputs))),
        Score::NAME => (SCORES, Score::of(task).and_then(|score| score.run(inputs))),
        _ => return None,
    };
    let named =
        |failure: Failure| Failure { message: format!("{}: {failure}", task.label), ..failure };
    Some(computed.map(|bytes| [(name.to_owned(), bytes)].into()).map_err(named))
}
