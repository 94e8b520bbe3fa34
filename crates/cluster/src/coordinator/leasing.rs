//! This module connects the scheduler to drivers, sessions and the cache.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use orchestrator_cluster_proto::{self as proto, output::Form};
use orchestrator_store::{Entry, SMALL};
use orchestrator_task::{Artifact, Failure, Outputs};
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::Coordinator;
use crate::error::own_fault;
use crate::identity::Caller;
use crate::lock;
use crate::scheduler::{Job, LeaseId, LeaseOutcome, Scheduler, Settled, WorkerId};
use crate::transfer::BATCH_BYTES;
use crate::wire::{Wire, required};

/// The scheduler and the sessions that it knows change together, under one lock.
pub struct SchedulerState {
    pub scheduler: Scheduler<oneshot::Sender<Result<Answer, Failure>>>,
    pub sessions: HashMap<WorkerId, Session>,
    /// This counts the sessions that each identity has begun.
    pub arrivals: HashMap<String, u64>,
}

pub struct Session {
    pub caller: Caller,
    pub orders: mpsc::UnboundedSender<Result<proto::Orders, Status>>,
    /// The worker has uploaded these in full. Naming any other artifact as an output would steal
    /// it.
    pub delivered: HashMap<LeaseId, Vec<Artifact>>,
    pub ended: CancellationToken,
}

pub struct Answer {
    pub outputs: Outputs,
    /// If this is false, another call had it executed, now or earlier.
    pub executed: bool,
}

impl Coordinator {
    pub(super) async fn keep_dispatching(self: Arc<Self>) {
        loop {
            self.changed.notified().await;
            self.dispatch();
        }
    }

    fn dispatch(&self) {
        let mut scheduling = lock(&self.scheduling);
        let mut batches: BTreeMap<WorkerId, (proto::Orders, usize)> = BTreeMap::new();
        let leases = scheduling.scheduler.dispatch();
        // A send fails only when the session is ending, which takes back its leases.
        let send = |worker, orders| drop(scheduling.sessions[&worker].orders.send(Ok(orders)));
        for lease in leases {
            let task = &lease.job.task;
            tracing::debug!(run = lease.run.0, task = %task.key(), lease = lease.id.0, "leased {}", task.label);
            let message =
                proto::Lease { id: lease.id.0, run: lease.run.0, task: Some(task.to_wire()) };
            let batch = batches.entry(lease.worker).or_default();
            batch.1 += message.encoded_len();
            batch.0.leases.push(message);
            if batch.1 > BATCH_BYTES {
                send(lease.worker, std::mem::take(batch).0);
            }
        }
        batches.into_iter().for_each(|(worker, (orders, _))| send(worker, orders));
    }

    /// Takes a worker's word on one of its leases. An error ends its session.
    pub(super) fn conclude(
        &self,
        worker: WorkerId,
        caller: &Caller,
        outcome: proto::Outcome,
    ) -> Result<(), Status> {
        let lease = LeaseId(outcome.lease);
        let (job, delivered) = {
            let mut scheduling = lock(&self.scheduling);
            let held = scheduling.scheduler.lease(lease).filter(|(holder, _)| *holder == worker);
            let job = held.ok_or_else(not_held)?.1.clone();
            let session = scheduling.sessions.get_mut(&worker);
            (job, session.and_then(|session| session.delivered.remove(&lease)).unwrap_or_default())
        };

        let mut outputs = Outputs::new();
        let verdict = if outcome.returned {
            LeaseOutcome::Returned
        } else if let Some(failure) = outcome.failure {
            LeaseOutcome::Failed(Failure::from_wire(failure)?)
        } else {
            let forms = outcome.outputs.into_iter().map(|(name, output)| {
                let form = required(output.form)?;
                self.check_claim(&form, &delivered)?;
                Ok((name, form))
            });
            match self.commit(&job, caller, forms.collect::<Result<_, Status>>()?) {
                Ok(stored) => {
                    outputs = stored;
                    LeaseOutcome::Done(outputs.values().copied().collect())
                }
                Err(failure) if self.is_embedded() => LeaseOutcome::Failed(failure),
                Err(failure) => LeaseOutcome::Failed(Failure::system(own_fault(failure).message())),
            }
        };
        match &verdict {
            LeaseOutcome::Done(_) => drop(self.metrics.executed.inc()),
            LeaseOutcome::Failed(failure) if !self.is_embedded() => {
                self.metrics.failed.inc();
                tracing::warn!(task = %job.task.key(), identity = caller.id, "{} failed: {failure}", job.task.label);
            }
            _ => {}
        }
        let settled = lock(&self.scheduling).scheduler.finish(worker, lease, verdict);
        settled.into_iter().for_each(|settled| answer(settled, &outputs));
        Ok(())
    }

    pub(super) fn end_session(&self, worker: WorkerId) {
        let mut scheduling = lock(&self.scheduling);
        scheduling
            .scheduler
            .disconnect(worker)
            .into_iter()
            .for_each(|settled| answer(settled, &Outputs::new()));
        if let Some(session) = scheduling.sessions.remove(&worker) {
            session.ended.cancel();
        }
        self.changed.notify_one();
    }

    fn check_claim(&self, form: &Form, delivered: &[Artifact]) -> Result<(), Status> {
        let is_proven = match form {
            Form::Inline(contents) => contents.len() as u64 <= SMALL,
            Form::Uploaded(artifact) => {
                self.is_embedded() || delivered.contains(&Artifact::from_wire(artifact.clone())?)
            }
        };
        is_proven
            .then_some(())
            .ok_or_else(|| Status::permission_denied("an output was not uploaded"))
    }

    /// The cache has the task before the scheduler forgets it, so that no call falls in between.
    fn commit(
        &self,
        job: &Job,
        caller: &Caller,
        forms: Vec<(String, Form)>,
    ) -> Result<Outputs, Failure> {
        let mut outputs = Outputs::new();
        for (name, form) in forms {
            let artifact = match form {
                Form::Inline(contents) => self.store.put(&contents)?,
                Form::Uploaded(artifact) => {
                    Artifact::from_wire(artifact).map_err(Failure::system)?
                }
            };
            outputs.insert(name, artifact);
        }
        let entry =
            Entry { outputs, provenance: job.task.provenance.clone(), producer: caller.id.clone() };
        if let Some(key) = job.key {
            self.store.commit(key, &entry)?;
        }
        Ok(entry.outputs)
    }
}

pub fn not_held() -> Status {
    Status::permission_denied("the caller does not hold this lease")
}

fn answer(settled: Settled<oneshot::Sender<Result<Answer, Failure>>>, outputs: &Outputs) {
    for (position, (_, waiter)) in settled.waiters.into_iter().enumerate() {
        let answer = || Answer { outputs: outputs.clone(), executed: position == 0 };
        // A driver that has met another failure no longer listens.
        let _ = waiter.send(settled.failure.clone().map_or_else(|| Ok(answer()), Err));
    }
}
