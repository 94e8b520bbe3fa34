//! This crate defines content-addressed tasks, and the traits that plan and execute them.
//!
//! It is all that the cluster knows of a study: a [`Driver`] asks a [`Runner`] for [`Task`]s, and
//! an [`Executor`] computes them. None of them looks inside another's bytes. Start reading at
//! [`Task`] in `envelope.rs`. To add a kind of task, see [`kind`].

mod artifact;
mod driver;
mod envelope;
mod executor;
mod failure;
pub mod kind;
pub mod mapped;
mod site;

pub use artifact::{Artifact, Digest, Level, Outputs, PIECE_MARK, Provenance};
pub use driver::{Driver, Origin, Runner, Submission};
pub use envelope::{KindVersions, Placement, Task, TaskKey};
pub use executor::{Executor, Products};
pub use failure::{Failure, Fault};
pub use site::{Share, SiteName};
