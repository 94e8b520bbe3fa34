//! This is the command `orchestrator slurm`.

use std::ffi::OsString;
use std::time::Duration;

use bytesize::ByteSize;
use orchestrator_cluster::{Capacity, Launcher, SbatchOptions};

use super::logging;
use super::runtime::{block_on, stop_signal};
use super::span::span;
use super::worker_args::WorkerArgs;

/// A job gives up at most this much time at its end, for running tasks to finish in.
const NOTICE: Duration = Duration::from_secs(300);

/// Keep workers running as Slurm jobs while work waits.
#[derive(clap::Args)]
pub struct Slurm {
    /// The most jobs to have in the queue.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    jobs: u64,
    /// Tasks that each job runs at once.
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=4096))]
    threads: u32,
    /// For each job's tasks; Slurm is asked for a quarter more, and 256 MiB.
    #[arg(long, value_name = "SIZE", default_value = "8GiB")]
    memory: ByteSize,
    /// Do not pass --mem to sbatch, for a cluster that forbids it.
    #[arg(long)]
    no_memory_request: bool,
    /// Each job's wall time. It drains before that, and is replaced.
    #[arg(long, value_name = "TIME", default_value = "4h", value_parser = span)]
    time: Duration,
    /// A job ends after this long without a task.
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = span)]
    idle_exit: Duration,
    /// How often to ask the coordinator and Slurm.
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = span)]
    poll: Duration,
    /// More options for sbatch, such as --partition=short.
    #[arg(last = true, value_name = "SBATCH_OPTION")]
    sbatch_options: Vec<OsString>,
    #[command(flatten)]
    worker_args: WorkerArgs,
}

impl Slurm {
    pub fn run(self) -> anyhow::Result<()> {
        logging::speak_as_service();
        let (identity, data) = self.worker_args.open()?;
        let capacity = Capacity { threads: self.threads, memory: self.memory.0 };
        let notice = NOTICE.min(self.time / 10).max(Duration::from_secs(1));
        let mut command = vec![std::env::current_exe()?.into_os_string(), "worker".into()];
        command.extend(self.worker_args.arguments()?);
        let options = [
            format!("--threads={}", self.threads),
            format!("--memory={}", self.memory.0),
            format!("--idle-exit={}ms", self.idle_exit.as_millis()),
            format!("--drain={}ms", (notice * 3 / 4).as_millis()),
        ];
        command.extend(options.map(OsString::from));
        let launcher = Launcher {
            identity,
            most_jobs: self.jobs,
            capacity,
            share: self.worker_args.share(),
            kinds: self.worker_args.executor(data, capacity).kinds(),
            wall_time: self.time,
            notice,
            interval: self.poll,
            store: std::path::absolute(&self.worker_args.store)?,
            command,
            requests_memory: !self.no_memory_request,
            sbatch_options: SbatchOptions::new(self.sbatch_options, std::env::vars_os()),
        };
        block_on(async {
            let stop = stop_signal()?;
            tokio::select! {
                outcome = launcher.run() => outcome,
                () = stop => Ok(()),
            }
        })
    }
}
