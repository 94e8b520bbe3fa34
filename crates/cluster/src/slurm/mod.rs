//! The launcher keeps worker jobs in Slurm's queue while work waits. Slurm does all the placing.
//!
//! The launcher has no state of its own: it knows its jobs by their name, so it can be restarted.

mod options;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use orchestrator_cluster_proto::Demand;
use orchestrator_cluster_proto::work_client::WorkClient;
use orchestrator_task::{KindVersions, Share};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub use options::SbatchOptions;

use crate::link::Backoff;
use crate::{Capacity, Error, Identity, Result};

/// Each job may be submitted this many times without any worker ever connecting.
const MOST_FALSE_STARTS: u64 = 5;
/// Slurm may refuse this many times in a row, as it does while its controller restarts.
const MOST_REFUSALS: u32 = 10;
/// `sbatch` says one of these when only the number of queued jobs stands in the way. The first is
/// part of the name of every such limit of a user, account or QOS. The others answer a full
/// cluster.
const QUEUE_IS_FULL: [&str; 3] =
    ["SubmitJob", "Resource temporarily unavailable", "Unable to create job record"];

pub struct Launcher {
    pub identity: Identity,
    pub most_jobs: u64,
    /// Each job has this capacity.
    pub capacity: Capacity,
    pub share: Option<Share>,
    /// The workers know these kinds of task, so no job is submitted for any other.
    pub kinds: KindVersions,
    pub wall_time: Duration,
    /// A job is told to drain this long before its wall time.
    pub notice: Duration,
    pub interval: Duration,
    /// This is the workers' store, as an absolute path. The jobs' logs go there too.
    pub store: PathBuf,
    /// This is the worker's whole command line.
    pub command: Vec<OsString>,
    /// This is false for a cluster that forbids jobs to ask for memory.
    pub requests_memory: bool,
    /// These options, such as `--partition`, override the launcher's own, except for the jobs'
    /// name.
    pub sbatch_options: SbatchOptions,
}

#[derive(Default)]
struct History {
    sessions: u64,
    /// This many jobs were submitted since a worker last connected.
    unanswered: u64,
    refusals: u32,
    has_submitted: bool,
    /// This says whether the last submission met a limit on the number of jobs.
    is_at_limit: bool,
}

impl Launcher {
    /// Returns only with an error that waiting cannot cure.
    pub async fn run(mut self) -> Result<()> {
        orchestrator_store::Objects::open(&self.store)?;
        std::fs::create_dir_all(self.logs()).map_err(orchestrator_store::Error::at(&self.store))?;
        // Where there is no Slurm, say so now and not when the first run comes.
        self.jobs().await?;
        let mut history = History::default();
        let mut backoff = Backoff::new();
        loop {
            let Err(error) = self.serve(&mut history, &mut backoff).await;
            backoff.outwait(error).await?;
        }
    }

    async fn serve(
        &mut self,
        history: &mut History,
        backoff: &mut Backoff,
    ) -> Result<std::convert::Infallible> {
        let channel = self.identity.connect().await?;
        loop {
            self.identity.renew_if_due(&channel).await?;
            let demand = WorkClient::new(channel.clone())
                .get_demand(self.capacity.offer(self.share, self.kinds.clone()))
                .await?;
            *backoff = Backoff::new();
            match self.top_up(demand.into_inner(), history).await {
                Ok(()) => history.refusals = 0,
                Err(error @ Error::Slurm { .. })
                    if (history.has_submitted || history.is_at_limit)
                        && history.refusals < MOST_REFUSALS =>
                {
                    tracing::warn!("{error}");
                    history.refusals += 1;
                }
                Err(error) => return Err(error),
            }
            tokio::time::sleep(self.interval).await;
        }
    }

    async fn top_up(&self, demand: Demand, history: &mut History) -> Result<()> {
        if demand.sessions != history.sessions {
            (history.sessions, history.unanswered) = (demand.sessions, 0);
        }
        let wanted = demand.tasks.div_ceil(self.capacity.threads.into()).min(self.most_jobs);
        if wanted == 0 {
            return Ok(());
        }
        for queued in self.jobs().await?..wanted {
            if history.unanswered >= MOST_FALSE_STARTS * self.most_jobs {
                return Err(orchestrator_task::Failure::system(format!(
                    "{} jobs in a row never reached the coordinator; their logs are in {}",
                    history.unanswered,
                    self.logs().display()
                ))
                .into());
            }
            let job = match slurm("sbatch", &self.options(), &script(&self.command)).await {
                // Slurm has accepted the same job before, so a refusal of one more can be outwaited.
                Err(Error::Slurm { cause, .. })
                    if queued > 0 || QUEUE_IS_FULL.iter().any(|words| cause.contains(words)) =>
                {
                    if !std::mem::replace(&mut history.is_at_limit, true) {
                        tracing::warn!(
                            "Slurm takes no more jobs for now, so the launcher waits: {cause}"
                        );
                    }
                    return Ok(());
                }
                submitted => submitted?,
            };
            tracing::info!(tasks = demand.tasks, "submitted job {}", job.trim());
            history.unanswered += 1;
            (history.has_submitted, history.is_at_limit) = (true, false);
        }
        Ok(())
    }

    fn logs(&self) -> PathBuf {
        self.store.join("slurm")
    }

    fn name(&self) -> String {
        format!("orchestrator-{}", self.identity.id)
    }

    /// Returns how many of our jobs wait or run.
    async fn jobs(&self) -> Result<u64> {
        let name = self.name();
        let own = [
            "--me",
            // This includes hidden partitions.
            "--all",
            "--noheader",
            "--format=%j",
            "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED",
            &format!("--name={name}"),
        ];
        let clusters =
            self.sbatch_options.clusters().map(|list| format!("--clusters={list}").into());
        let options: Vec<_> = own.into_iter().map(OsString::from).chain(clusters).collect();
        // With several clusters, a line names each before its jobs.
        let listing = slurm("squeue", &options, b"").await?;
        Ok(listing.lines().filter(|line| line.trim() == name).count() as u64)
    }

    fn options(&self) -> Vec<OsString> {
        let mut own = vec![
            "--parsable".to_owned(),
            "--ntasks=1".to_owned(),
            format!("--cpus-per-task={}", self.capacity.threads),
            format!("--time={}", self.wall_time.as_secs().div_ceil(60)),
            // `B:` sends it to the batch shell, which the worker has replaced.
            format!("--signal=B:TERM@{}", self.notice.as_secs()),
            "--no-requeue".to_owned(),
        ];
        if self.requests_memory && !self.sbatch_options.request_memory() {
            // The budget bounds the tasks' estimates; the rest is for the process and their errors.
            let bytes = self.capacity.memory + self.capacity.memory / 4;
            own.push(format!("--mem={}M", bytes.div_ceil(1 << 20) + 256));
        }
        // Slurm expands a `%` anywhere in the path, unless it is doubled.
        let logs = replace(self.logs().as_os_str(), b'%', b"%%");
        let output = OsString::from_vec([b"--output=", &logs[..], b"/%j.log"].concat());
        // The name comes last so that nothing overrides it, since the jobs are counted by it.
        let name = format!("--job-name={}", self.name()).into();
        let own = own.into_iter().map(OsString::from).chain([output]);
        own.chain(self.sbatch_options.words.iter().cloned()).chain([name]).collect()
    }
}

/// Within single quotes the shell expands nothing, and `sbatch` reads no directive after a command.
fn script(command: &[OsString]) -> Vec<u8> {
    let quoted =
        command.iter().map(|word| [b" '", &replace(word, b'\'', br"'\''")[..], b"'"].concat());
    b"#!/bin/sh\nexec".iter().copied().chain(quoted.flatten()).chain([b'\n']).collect()
}

fn replace(text: &OsStr, byte: u8, replacement: &[u8]) -> Vec<u8> {
    text.as_bytes().split(|other| *other == byte).collect::<Vec<_>>().join(replacement)
}

async fn slurm(command: &'static str, options: &[OsString], input: &[u8]) -> Result<String> {
    let failed = |cause: String| Error::Slurm { command, cause };
    let mut invocation = Command::new(command);
    // A user's defaults for squeue, such as a partition, could hide our jobs.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SQUEUE_"))
    {
        invocation.env_remove(name);
    }
    let mut child = invocation
        .args(options)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|cause| {
            failed(format!("{cause}; run this where Slurm's commands are on the PATH"))
        })?;
    if let Some(mut stdin) = child.stdin.take() {
        // A command that stops reading has its own complaint.
        let _ = stdin.write_all(input).await;
    }
    let output = child.wait_with_output().await.map_err(|cause| failed(cause.to_string()))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_reaches_the_worker_as_it_was_given() {
        let words = ["it's", "$(false) `false` $HOME", "a b\n#SBATCH --x", "*", "\\", ""];
        let command: Vec<OsString> =
            ["printf", "[%s]"].iter().chain(&words).map(Into::into).collect();
        let script = String::from_utf8(script(&command)).unwrap();
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("[{}]", words.join("][")));
    }
}
