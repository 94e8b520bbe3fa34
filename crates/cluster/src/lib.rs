//! This crate gets tasks done on one machine or on many. It holds the scheduler, the coordinator,
//! the worker, the members' identities and the Slurm launcher.
//!
//! It reads only a task's envelope. A [`Server`] hosts a `Driver` and leases its tasks to each
//! [`Worker`], which hosts an `Executor`; a [`Client`] submits and follows runs. [`Embedded`] is
//! all three in one process, joined by an in-memory channel in place of TLS. Start reading at
//! `embedded.rs`, which wires them together, and go on to `coordinator/runner.rs`,
//! `scheduler/mod.rs` and `worker/lease.rs`, which a task passes in turn.

mod address;
mod client;
mod coordinator;
mod embedded;
mod error;
mod identity;
mod link;
mod proxy;
mod scheduler;
mod slurm;
mod transfer;
mod wire;
mod worker;

use orchestrator_task::Failure;

pub use address::Address;
pub use client::{Client, Files, SubmissionFiles};
pub use coordinator::{Server, ServerSettings, accept, maintain_store};
pub use embedded::Embedded;
pub use error::Error;
pub use identity::Identity;
pub use orchestrator_cluster_proto::{
    CacheReport, Grants, Invitation, Member, Overview, RunState, RunStatus, SiteStatus,
    WorkerStatus,
};
pub use slurm::{Launcher, SbatchOptions};
pub use worker::{Capacity, ShutdownPolicy, Worker};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// This is the version of the running binary.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// These are the stated limits, each well above real use.
pub mod limits {
    /// A workflow may have this many bytes.
    pub const WORKFLOW: usize = 16 << 20;
    /// The files that come with a workflow may have this many bytes together.
    pub const ASSETS: u64 = 4 << 30;
    /// A message may have this many bytes, and a task's envelope half as many.
    pub const MESSAGE: usize = 64 << 20;
    /// One output of a remote worker may have this many bytes.
    pub const ARTIFACT: u64 = 64 << 30;
    /// A coordinator has at most this many runs in progress.
    pub const ACTIVE_RUNS: usize = 64;
    /// A coordinator keeps the results of this many ended runs.
    pub const ENDED_RUNS: usize = 200;
    /// At most this many tasks of one run are queued or running. The driver waits for room.
    pub const OPEN_TASKS: usize = 16_384;
}

/// Every critical section leaves its state whole, so a panic elsewhere is no reason to stop.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Keeps disk work off the threads that carry heartbeats.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Starts a thread for a study's own code, with as much stack as a main thread has and more.
fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(16 << 20).spawn(work);
    thread.map(drop).map_err(|cause| Failure::system(format!("cannot start a thread: {cause}")))
}

#[cfg(test)]
mod tests;
