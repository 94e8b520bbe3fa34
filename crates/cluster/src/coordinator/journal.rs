//! This module takes a run from its submission to its record in the journal.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use futures::FutureExt;
use orchestrator_cluster_proto::{RunState, RunStatus};
use orchestrator_task::{Failure, Outputs, Provenance, Submission};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::Coordinator;
use super::artifacts::RunArtifacts;
use super::progress::Progress;
use super::runner::CoordinatorRunner;
use crate::error::{own_fault, panicked};
use crate::scheduler::RunId;
use crate::wire::Wire;
use crate::{Result, limits, lock, spawn_thread, transfer};

/// A run starts over at most this often because the store lost something under it.
const MOST_RECOVERIES: u32 = 3;

pub struct Run {
    pub id: RunId,
    pub record: Mutex<Record>,
    pub artifacts: Mutex<RunArtifacts>,
    pub progress: Mutex<Progress>,
    pub cancelled: CancellationToken,
    /// This makes the driver start over, because outputs that it may have used were discarded.
    pub tainted: Notify,
    pub ended: CancellationToken,
}

/// A restart needs only this, since the cache remembers the rest. Records migrated from a store of
/// format 1 are arrays, so a field that is added here or further in must come last and have a
/// default.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub status: RunStatus,
    /// This is kept until the run has ended.
    submission: Option<Submission>,
    /// These are the assets while it runs, and the results once it is done.
    pub files: Outputs,
}

impl Record {
    /// Stands in for a record that cannot be read, so that the loss shows and the number stays taken.
    fn damaged(id: u64) -> Self {
        let failure = Failure::system(format!(
            "the record of run {id} in the coordinator's store is damaged; have it restored from a \
             backup, or submit the workflow again"
        ));
        let mut status = RunStatus {
            id,
            name: "(damaged record)".to_owned(),
            failure: Some(failure.to_wire()),
            ..RunStatus::default()
        };
        status.set_state(RunState::Failed);
        Self { status, submission: None, files: Outputs::new() }
    }
}

impl Coordinator {
    /// Takes up the journal's runs where the cache left them.
    pub(super) fn resume(self: &Arc<Self>) -> Result<()> {
        for (id, record) in self.store.journal::<Record>()? {
            let run = Run::new(record.unwrap_or_else(|| Record::damaged(id)));
            lock(&self.runs).insert(run.id, run.clone());
            self.launch(run)?;
        }
        Ok(())
    }

    /// On return the run would outlast a restart.
    pub(super) fn accept(
        self: &Arc<Self>,
        owner: String,
        submission: Submission,
    ) -> Result<RunId, Status> {
        let run = {
            let mut runs = lock(&self.runs);
            if runs.values().filter(|run| !run.ended.is_cancelled()).count() >= limits::ACTIVE_RUNS
            {
                return Err(Status::resource_exhausted(format!(
                    "the coordinator has its limit of {} runs in progress; wait, or cancel one",
                    limits::ACTIVE_RUNS
                )));
            }
            let status = RunStatus {
                id: runs.last_key_value().map_or(1, |(last, _)| last.0 + 1),
                name: submission.name.clone(),
                owner,
                submitted: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
                ..RunStatus::default()
            };
            let run = Run::new(Record {
                status,
                files: submission.assets.clone(),
                submission: Some(submission),
            });
            runs.insert(run.id, run.clone());
            run
        };
        let record = lock(&run.record).clone();
        if let Err(error) =
            self.write(&record).map_err(Failure::from).and_then(|()| self.launch(run.clone()))
        {
            lock(&self.runs).remove(&run.id);
            return Err(own_fault(error));
        }
        Ok(run.id)
    }

    pub(super) fn status(&self, run: &Run) -> RunStatus {
        let record = lock(&run.record);
        let mut status = record.status.clone();
        if record.submission.is_some() {
            lock(&run.progress).describe(&mut status, Instant::now());
            let sites = self.sites();
            let scheduling = lock(&self.scheduling);
            let load = scheduling.scheduler.load(Some(run.id));
            (status.running, status.queued) = (load.running, load.queued);
            let obstacles =
                scheduling.scheduler.obstacles(run.id, |site| self.explain_absence(&sites, site));
            status.waiting.extend(obstacles);
        }
        status
    }

    /// A driver computes between its awaits, so it gets a thread apart from the heartbeats.
    fn launch(self: &Arc<Self>, run: Arc<Run>) -> Result<(), Failure> {
        let Some(submission) = lock(&run.record).submission.clone() else {
            run.ended.cancel();
            return Ok(());
        };
        let (coordinator, runtime) = (self.clone(), Handle::current());
        spawn_thread("driver", move || {
            let _span = tracing::info_span!("run", run = run.id.0).entered();
            tracing::info!("driving {:?}", submission.name);
            let outcome = runtime
                .block_on(run.cancelled.run_until_cancelled(coordinator.drive(&run, submission)));
            lock(&coordinator.scheduling).scheduler.cancel(run.id);
            coordinator.close(&run, outcome);
            // An embedded run's store is free once its last status is out.
            drop(coordinator);
            run.ended.cancel();
        })
    }

    async fn drive(
        self: &Arc<Self>,
        run: &Arc<Run>,
        submission: Submission,
    ) -> Result<Outputs, Failure> {
        let mut recoveries = 0;
        loop {
            let mut artifacts = RunArtifacts::default();
            artifacts.add(submission.assets.values(), &Provenance::public());
            *lock(&run.artifacts) = artifacts;
            let losses = self.store.losses();
            let pass = Arc::new(CoordinatorRunner {
                coordinator: self.clone(),
                run: run.clone(),
                sites: self.sites(),
                verifies_cache: recoveries > 0,
                room: Semaphore::new(limits::OPEN_TASKS),
            });
            let driving =
                AssertUnwindSafe(self.driver.drive(submission.clone(), pass)).catch_unwind();
            let outcome = tokio::select! {
                biased;
                () = run.tainted.notified() => None,
                outcome = driving => Some(outcome.unwrap_or_else(|panic| Err(panicked("planning", panic)))),
            };
            match outcome.map(|outcome| self.check_results(run, outcome?)) {
                Some(Err(failure))
                    if self.store.losses() > losses && recoveries < MOST_RECOVERIES =>
                {
                    tracing::info!("recomputing what the store has lost: {failure}");
                    recoveries += 1;
                }
                Some(outcome) => return outcome,
                None => tracing::info!("starting over without the discarded outputs"),
            }
            lock(&self.scheduling).scheduler.cancel(run.id);
            lock(&run.progress).rewind();
        }
    }

    /// A result may be a task's output that nobody has read yet.
    fn check_results(&self, run: &Run, files: Outputs) -> Result<Outputs, Failure> {
        for &artifact in files.values() {
            lock(&run.artifacts).check(artifact)?;
            self.store.get(artifact)?.ok_or_else(|| transfer::lost(artifact))?;
        }
        Ok(files)
    }

    /// An `outcome` of `None` means that the run was cancelled.
    fn close(&self, run: &Run, outcome: Option<Result<Outputs, Failure>>) {
        let mut status =
            RunStatus { seconds_left: None, running: 0, queued: 0, ..self.status(run) };
        status.waiting.clear();
        let mut files = Outputs::new();
        match outcome {
            Some(Ok(results)) => {
                status.set_state(RunState::Done);
                status.fraction = 1.0;
                files = results;
            }
            Some(Err(failure)) => {
                status.set_state(RunState::Failed);
                status.failure = Some(failure.to_wire());
            }
            None => status.set_state(RunState::Cancelled),
        }
        tracing::info!(state = ?status.state(), executed = status.executed, cached = status.cached, "ended");
        let record = Record { status, submission: None, files };
        if let Err(error) = self.write(&record).and_then(|()| self.forget_old_runs()) {
            tracing::error!("a restart will drive this run again: {error}");
        }
        *lock(&run.record) = record;
        *lock(&run.artifacts) = RunArtifacts::default();
        *lock(&run.progress) = Progress::default();
    }

    fn write(&self, record: &Record) -> orchestrator_store::Result<()> {
        if self.is_embedded() {
            return Ok(());
        }
        self.store.record(record.status.id, record, &record.files)
    }

    fn forget_old_runs(&self) -> orchestrator_store::Result<()> {
        let mut runs = lock(&self.runs);
        let ended = runs.values().rev().filter(|run| run.ended.is_cancelled());
        let old: Vec<RunId> = ended.skip(limits::ENDED_RUNS - 1).map(|run| run.id).collect();
        for id in old {
            self.store.erase_record(id.0)?;
            runs.remove(&id);
        }
        Ok(())
    }
}

impl Run {
    fn new(record: Record) -> Arc<Self> {
        Arc::new(Self {
            id: RunId(record.status.id),
            record: Mutex::new(record),
            artifacts: Mutex::default(),
            progress: Mutex::default(),
            cancelled: CancellationToken::new(),
            tainted: Notify::new(),
            ended: CancellationToken::new(),
        })
    }
}
