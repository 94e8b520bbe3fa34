//! These are the commands `orchestrator status`, `results`, `cancel` and `workers`.

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use orchestrator_cluster::{RunState, RunStatus, WorkerStatus};
use orchestrator_task::Failure;

use super::listing::{Listing, columns, timestamp, yes_or_no};
use super::progress::{Progress, headway};
use super::runtime::{IdentityArgs, call};
use super::submit::present;
use super::{check_writable, note};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show a coordinator's runs: their progress by stage and site, and why anything waits.
#[derive(clap::Args)]
pub struct Status {
    /// A run's number [default: all].
    run: Option<u64>,
    #[command(flatten)]
    caller: IdentityArgs,
    /// Keep showing it until nothing shown is running.
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    listing: Listing,
}

impl Status {
    pub fn run(self) -> anyhow::Result<()> {
        call(&self.caller.identity, async |client| {
            let mut shown = None;
            loop {
                let mut runs = match client.runs().await {
                    Ok(runs) => runs,
                    Err(error) if self.watch => {
                        client.redial(error).await?;
                        continue;
                    }
                    Err(error) => return Err(error),
                };
                runs.retain(|status| self.run.is_none_or(|run| run == status.id));
                let printed =
                    if shown.as_ref() == Some(&runs) { Ok(()) } else { self.print(&runs) };
                if printed.is_err() || !self.watch || !runs.iter().any(is_running) {
                    return Ok(printed);
                }
                shown = Some(runs);
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
        })?
    }

    fn print(&self, runs: &[RunStatus]) -> anyhow::Result<()> {
        if let (Some(run), []) = (self.run, runs) {
            return Err(Failure::input(format!(
                "there is no run {run}; `orchestrator status` lists them"
            ))
            .into());
        }
        if self.watch && !self.listing.json && stdout().is_terminal() {
            write!(stdout(), "{CLEAR_SCREEN}")?;
        }
        self.listing.print(&runs, || {
            let table = columns(RUN_HEADER, runs.iter().map(run_row));
            let detailed = runs.iter().filter(|status| self.run.is_some() || is_running(status));
            table + &detailed.map(details).collect::<String>()
        })
    }
}

pub(super) fn is_running(status: &RunStatus) -> bool {
    status.state() == RunState::Running
}

pub(super) const RUN_HEADER: [&str; 5] = ["run", "name", "owner", "submitted", "state"];

pub(super) fn run_row(status: &RunStatus) -> [String; 5] {
    let state = match status.state() {
        RunState::Running => format!("running, {}", headway(status)),
        RunState::Done => "done".to_owned(),
        RunState::Failed => "failed".to_owned(),
        RunState::Cancelled => "cancelled".to_owned(),
    };
    let submitted = timestamp(status.submitted);
    [status.id.to_string(), status.name.clone(), status.owner.clone(), submitted, state]
}

fn details(status: &RunStatus) -> String {
    let mut text = format!("\nrun {}: {}\n", status.id, task_counts(status));
    text += &columns(STAGE_HEADER, stage_rows(status));
    let mut notes = reasons_for_waiting(status);
    notes.extend(status.failure.iter().map(|failure| format!("failed: {}", failure.message)));
    notes.iter().fold(text, |text, note| text + note + "\n")
}

pub(super) fn task_counts(status: &RunStatus) -> String {
    let RunStatus { running, queued, executed, cached, .. } = status;
    format!("{running} tasks with workers, {queued} queued, {executed} executed, {cached} cached")
}

pub(super) const STAGE_HEADER: [&str; 4] = ["stage", "site", "done", "of"];

pub(super) fn stage_rows(status: &RunStatus) -> impl Iterator<Item = [String; 4]> {
    status.stages.iter().map(|stage| {
        let site = stage.site.clone().unwrap_or_else(|| "any".to_owned());
        [stage.kind.clone(), site, stage.done.to_string(), stage.total.to_string()]
    })
}

pub(super) fn reasons_for_waiting(status: &RunStatus) -> Vec<String> {
    if status.queued > 0 && status.waiting.is_empty() {
        return vec!["the queued tasks wait for a free thread, or for memory".to_owned()];
    }
    status.waiting.clone()
}

/// Fetch a run's results from a coordinator, once it has ended.
#[derive(clap::Args)]
pub struct Results {
    /// The run's number.
    run: u64,
    #[command(flatten)]
    caller: IdentityArgs,
    /// Where the results go.
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
}

impl Results {
    pub fn run(self) -> anyhow::Result<()> {
        check_writable(&self.out)?;
        let mut progress = Progress::new();
        let files = call(&self.caller.identity, async |client| {
            client.follow(self.run, |status| progress.show(status)).await?;
            client.results(self.run).await
        })?;
        present(files, &self.out)
    }
}

/// Stop a run. What it has finished stays in the cache.
#[derive(clap::Args)]
pub struct Cancel {
    /// The run's number.
    run: u64,
    #[command(flatten)]
    caller: IdentityArgs,
}

impl Cancel {
    pub fn run(self) -> anyhow::Result<()> {
        call(&self.caller.identity, async |client| client.cancel(self.run).await)?;
        Ok(writeln!(stdout(), "cancelled run {}", self.run)?)
    }
}

/// List the connected workers, with their versions.
#[derive(clap::Args)]
pub struct Workers {
    #[command(flatten)]
    caller: IdentityArgs,
    #[command(flatten)]
    listing: Listing,
}

impl Workers {
    pub fn run(self) -> anyhow::Result<()> {
        let overview = call(&self.caller.identity, async |client| client.overview().await)?;
        overview
            .refused_workers
            .iter()
            .for_each(|sentence| note(format_args!("warning: {sentence}")));
        if !self.listing.json {
            note(format_args!("the coordinator runs version {}", overview.version));
        }
        let workers = &overview.workers;
        self.listing.print(workers, || columns(WORKER_HEADER, workers.iter().map(worker_row)))
    }
}

pub(super) const WORKER_HEADER: [&str; 10] = [
    "worker", "identity", "sites", "compute", "threads", "memory", "leases", "finished",
    "draining", "version",
];

pub(super) fn worker_row(worker: &WorkerStatus) -> [String; 10] {
    [
        worker.name.clone(),
        worker.identity.clone(),
        worker.sites.join(","),
        yes_or_no(worker.compute),
        worker.threads.to_string(),
        ByteSize(worker.memory).to_string(),
        worker.leases.to_string(),
        worker.finished.to_string(),
        yes_or_no(worker.draining),
        worker.version.clone(),
    ]
}
