//! The registry lists every kind of task, and the executor runs what it lists.

use bytes::Bytes;
use orchestrator_features::{self as features, DataFolder, TaskKind};
use orchestrator_task::{Executor, Failure, KindVersions, Placement, Products, Task};

use crate::{anatomy, effects, evaluate, export, normative, requests};

/// No worker runs a kind that is not here, but for the one question that an aggregate-only site
/// answers by running these inside itself.
const REGISTRY: &[&[TaskKind]] = &[
    features::SITE_KINDS,
    features::SCREENING_KINDS,
    evaluate::KINDS,
    effects::KINDS,
    anatomy::KINDS,
    export::KINDS,
    normative::KINDS,
    requests::KINDS,
];

pub struct StudyExecutor {
    /// This is `None` on a worker that only computes.
    pub data: Option<DataFolder>,
}

fn registered() -> impl Iterator<Item = &'static TaskKind> {
    REGISTRY.iter().copied().flatten()
}

pub(crate) fn registered_versions() -> KindVersions {
    registered().map(|kind| (kind.name.to_owned(), kind.version)).collect()
}

impl Executor for StudyExecutor {
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure> {
        let kind = registered().find(|kind| kind.name == task.kind).ok_or_else(|| {
            Failure::system(format!("no kind of task is registered as `{}`", task.kind))
        })?;
        (kind.run)(task, inputs, &self.data).map_err(|failure| match task.placement {
            // A site's messages name the file at fault, where the others need the model's name.
            Placement::Site(_) => failure,
            Placement::Anywhere => {
                Failure { message: format!("{}: {failure}", task.label), ..failure }
            }
        })
    }

    fn kinds(&self) -> KindVersions {
        registered_versions()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_kinds_share_a_name() {
        assert_eq!(super::registered().count(), super::registered_versions().len());
    }
}
