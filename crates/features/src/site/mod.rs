//! Holds the tasks that run at a site. They reach its files only through [`access::Access`].

mod access;
pub mod array;
pub mod blank;
mod column_choice;
mod folder;
pub mod freesurfer;
mod hashes;
pub mod inventory;
pub mod join;
pub mod profile;
pub mod subject;
mod survey;
pub mod table;

use orchestrator_task::{Artifact, Failure, Placement, SiteName, Task};

use access::Access;
pub use access::{DataFolder, Policy, globs};
pub use hashes::HashedFile;

use orchestrator_task::kind::{Kind, Registration};

/// Each kind of task is computed with the worker's data folder at hand, if it has one.
pub type TaskKind = Registration<Option<DataFolder>>;

/// Lists kinds of task whose functions take the [`Access`] to a site's files.
macro_rules! site_kinds {
    ($($kind:ty => $run:path,)*) => {
        &[$(TaskKind::of::<$kind>(|task, inputs, data| $run(task, inputs, &access_to(data)?)),)*]
    };
}

pub const KINDS: &[TaskKind] = site_kinds![
    inventory::TakeInventory => survey::execute,
    table::ReadTable => table::execute,
    array::ReadArray => array::execute,
    freesurfer::ReadStatistics => freesurfer::execute,
    blank::Blank => blank::execute,
    subject::Extract => subject::extract,
    subject::Stack => subject::stack,
    profile::Profile => profile::execute,
];

fn access_to(data: &Option<DataFolder>) -> Result<Access<'_>, Failure> {
    Access::to(data.as_ref().ok_or_else(|| {
        Failure::input("this worker has no data folder; start it with `--data` and `--share`")
    })?)
}

/// Returns a task for the worker that holds `sites`: one site, or when embedded any number.
pub fn task_at<K: Kind>(kind: &K, label: String, inputs: Vec<Artifact>, sites: &[&str]) -> Task {
    let mut task = kind.task(label, inputs, &sites.iter().map(|&site| site.into()).collect());
    task.placement = Placement::Site(SiteName::from(sites.first().copied().unwrap_or("all")));
    task
}
