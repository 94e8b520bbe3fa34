//! This is the command `orchestrator worker`.

use std::time::Duration;

use orchestrator_cluster::ShutdownPolicy;

use super::runtime::{block_on, stop_signal};
use super::span::span;
use super::worker_args::WorkerArgs;
use super::{Machine, logging};

/// Work for a coordinator. The worker dials out, and opens no port.
#[derive(clap::Args)]
pub struct Worker {
    #[command(flatten)]
    machine: Machine,
    /// Leave after this long without a task [default: never].
    #[arg(long, value_name = "TIME", value_parser = span)]
    idle_exit: Option<Duration>,
    /// How long running tasks may go on after SIGTERM.
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = span)]
    drain: Duration,
    #[command(flatten)]
    worker_args: WorkerArgs,
}

impl Worker {
    pub fn run(self) -> anyhow::Result<()> {
        logging::speak_as_service();
        let WorkerArgs { store, store_limit, .. } = &self.worker_args;
        let (identity, data) = self.worker_args.open()?;

        let (capacity, share) = (self.machine.capacity(), self.worker_args.share());
        let executor = self.worker_args.executor(data, capacity);
        block_on(async {
            let stop = stop_signal()?;
            let worker = orchestrator_cluster::Worker::new(
                &identity,
                store,
                store_limit.0,
                capacity,
                share,
                executor,
            )?;
            worker
                .run(identity, ShutdownPolicy { grace: self.drain, idle: self.idle_exit }, stop)
                .await
        })
    }
}
