//! The tasks that run at a site. They reach its files only through [`access::Access`].

mod access;
pub mod array;
pub mod blank;
mod folder;
mod hashes;
pub mod inventory;
pub mod join;
pub mod profile;
pub mod subject;
mod survey;
pub mod table;

use bytes::Bytes;
use orchestrator_task::{Artifact, Failure, Placement, Products, SiteName, Task};

use access::Access;
pub use access::{DataFolder, Policy, globs};
pub use hashes::HashedFile;

use orchestrator_task::kind::Kind;

/// `None` if the task is of another module's kind.
pub fn execute(
    task: &Task,
    inputs: &[Bytes],
    data: Option<&DataFolder>,
) -> Option<Result<Products, Failure>> {
    let run: fn(&Task, &[Bytes], &Access) -> Result<Products, Failure> = match task.kind.as_str() {
        inventory::Inventory::NAME => survey::execute,
        table::ReadTable::NAME => table::execute,
        array::ReadArray::NAME => array::execute,
        blank::Blank::NAME => blank::execute,
        subject::Extract::NAME => subject::extract,
        subject::Stack::NAME => subject::stack,
        profile::Profile::NAME => profile::execute,
        _ => return None,
    };
    let data = data.ok_or_else(|| {
        Failure::input("this worker has no data folder; start it with `--data` and `--share`")
    });
    Some(data.and_then(Access::to).and_then(|access| run(task, inputs, &access)))
}

/// A task for the worker that holds `sites`: one site, or when embedded any number.
pub fn task_at<K: Kind>(kind: &K, label: String, inputs: Vec<Artifact>, sites: &[&str]) -> Task {
    let mut task = kind.task(label, inputs, &sites.iter().map(|&site| site.into()).collect());
    task.placement = Placement::Site(SiteName::from(sites.first().copied().unwrap_or("all")));
    task
}
