//! The scheduler decides which worker runs which task. It is a state machine with no I/O and no
//! clock.
//!
//! Each method is an event, and returns what must follow from it. A lease lasts as long as its
//! worker's session, so its expiry is the event [`Scheduler::disconnect`].

mod dispatch;
mod permissions;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use orchestrator_task::{Artifact, Digest, Failure, Fault, KindVersions, Task, TaskKey};

pub use permissions::{Permissions, Requirements};

/// A task that was running on this many workers when they vanished is taken for the cause.
pub const MOST_LOSSES: u32 = 20;
/// Smaller inputs are fetched too quickly to steer a task by.
const NOTABLE_BYTES: u64 = 64 << 10;
/// This many of a worker's artifacts are remembered.
pub const REMEMBERED: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId(pub u64);

/// This names one session of a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(u64);

/// An id is never reused, so that a late answer cannot pass for a later lease's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeaseId(pub u64);

/// The ids rise in the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct JobId(u64);

/// `W` stands for whoever waits for a task's outputs.
pub struct Scheduler<W> {
    /// A task may fail this often through a machine's fault.
    attempts: u32,
    jobs: HashMap<JobId, Pending<W>>,
    keys: HashMap<TaskKey, JobId>,
    runs: BTreeMap<RunId, Backlog>,
    workers: BTreeMap<WorkerId, WorkerState>,
    holders: HashMap<LeaseId, WorkerId>,
    /// The run that was last served had received this many estimated seconds of work. No run is
    /// owed time from before it.
    served: f64,
    last_id: u64,
}

/// A job is a task, with what the coordinator has worked out about it.
#[derive(Debug)]
pub struct Job {
    pub task: Task,
    /// This is `None` if the task must run however many like it there are.
    pub key: Option<TaskKey>,
    pub requirements: Requirements,
}

struct Pending<W> {
    job: Arc<Job>,
    /// The job counts against the share of the first waiter's run.
    waiters: Vec<(RunId, W)>,
    leased: bool,
    failed_on: Vec<WorkerId>,
    losses: u32,
    passed_over: u32,
}

/// A run's queued jobs are grouped, so that those no worker can take hold up no others.
#[derive(Default)]
struct Backlog {
    /// The run has received this many estimated seconds of work.
    served: f64,
    queues: BTreeMap<QueueKey, BTreeSet<JobId>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct QueueKey {
    requirements: Requirements,
    /// This is the binary logarithm of the bytes of memory that the jobs need.
    memory_magnitude: u32,
    kind: (String, u32),
}

/// A worker makes this offer when it connects.
#[derive(Clone, Debug)]
pub struct Offer {
    pub name: String,
    /// This is the version of its binary.
    pub version: String,
    pub permissions: Permissions,
    pub threads: u32,
    pub memory: u64,
    /// These are the kinds of task that its release knows. An embedded worker has `None` and is
    /// given every task, since no other worker will come.
    pub kinds: Option<KindVersions>,
}

pub struct WorkerState {
    pub offer: Offer,
    pub draining: bool,
    pub finished: u64,
    leases: BTreeMap<LeaseId, JobId>,
    leased_memory: u64,
    leased_cost: f64,
    stored: HashSet<Digest>,
}

pub struct Lease {
    pub id: LeaseId,
    pub worker: WorkerId,
    pub run: RunId,
    pub job: Arc<Job>,
}

/// This says how a lease ended.
pub enum LeaseOutcome {
    Done(Vec<Artifact>),
    Failed(Failure),
    /// The task was not started, so this does not count as an attempt.
    Returned,
}

/// A settled job will not run again.
pub struct Settled<W> {
    pub waiters: Vec<(RunId, W)>,
    pub failure: Option<Failure>,
}

impl Job {
    fn queue_key(&self) -> QueueKey {
        QueueKey {
            requirements: self.requirements.clone(),
            memory_magnitude: self.task.memory.max(64 << 20).ilog2(),
            kind: (self.task.kind.clone(), self.task.version),
        }
    }

    /// Returns the estimated seconds, but never so few that a run's tasks would be free.
    fn cost(&self) -> f64 {
        if self.task.cost.is_finite() { self.task.cost.max(1e-4) } else { 1.0 }
    }
}

impl Offer {
    /// Returns whether the worker has the very version of the task's kind that the task asks for.
    fn knows(&self, task: &Task) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.get(&task.kind) == Some(&task.version))
    }

    fn suits(&self, job: &Job) -> bool {
        job.task.memory <= self.memory
            && self.permissions.covers(&job.requirements)
            && self.knows(&job.task)
    }
}

impl WorkerState {
    pub fn leases(&self) -> usize {
        self.leases.len()
    }

    fn remember<'a>(&mut self, artifacts: impl IntoIterator<Item = &'a Artifact>) {
        if self.stored.len() > 2 * REMEMBERED {
            self.stored.clear();
        }
        let notable = artifacts.into_iter().filter(|artifact| artifact.size >= NOTABLE_BYTES);
        self.stored.extend(notable.take(REMEMBERED).map(|artifact| artifact.digest));
    }
}

impl<W> Scheduler<W> {
    pub fn new(attempts: u32) -> Self {
        Self {
            attempts,
            jobs: HashMap::new(),
            keys: HashMap::new(),
            runs: BTreeMap::new(),
            workers: BTreeMap::new(),
            holders: HashMap::new(),
            served: 0.0,
            last_id: 0,
        }
    }

    pub fn is_pending(&self, key: TaskKey) -> bool {
        self.keys.contains_key(&key)
    }

    /// Queues the job, or joins the pending one that has its key.
    pub fn submit(&mut self, run: RunId, job: Arc<Job>, waiter: W) {
        let id = match job.key.and_then(|key| self.keys.get(&key)) {
            Some(&id) => id,
            None => {
                let id = JobId(self.fresh_id());
                self.keys.extend(job.key.map(|key| (key, id)));
                let (waiters, failed_on) = (Vec::with_capacity(1), Vec::new());
                let pending =
                    Pending { job, waiters, leased: false, failed_on, losses: 0, passed_over: 0 };
                self.jobs.insert(id, pending);
                id
            }
        };
        let pending = self.pending_mut(id);
        pending.waiters.push((run, waiter));
        if pending.waiters.len() == 1 && !pending.leased {
            self.enqueue(id);
        }
    }

    /// Withdraws a run's jobs, except those that another run waits for or a worker has begun.
    pub fn cancel(&mut self, run: RunId) {
        for pending in self.jobs.values_mut() {
            pending.waiters.retain(|(waiting, _)| *waiting != run);
        }
        let backlog = self.runs.remove(&run).unwrap_or_default();
        backlog.queues.into_values().flatten().for_each(|id| self.enqueue(id));
    }

    pub fn connect(&mut self, offer: Offer, stored: impl Iterator<Item = Digest>) -> WorkerId {
        let id = WorkerId(self.fresh_id());
        let worker_state = WorkerState {
            offer,
            draining: false,
            finished: 0,
            leases: BTreeMap::new(),
            leased_memory: 0,
            leased_cost: 0.0,
            stored: stored.take(REMEMBERED).collect(),
        };
        self.workers.insert(id, worker_state);
        id
    }

    pub fn drain(&mut self, worker: WorkerId) {
        if let Some(worker_state) = self.workers.get_mut(&worker) {
            worker_state.draining = true;
        }
    }

    /// Ends a session and its leases.
    pub fn disconnect(&mut self, worker: WorkerId) -> Vec<Settled<W>> {
        let Some(worker_state) = self.workers.remove(&worker) else { return Vec::new() };
        // A worker begins its leases in order, and those it had not begun did it no harm.
        let suspects = if worker_state.draining { 0 } else { worker_state.offer.threads as usize };
        let mut settled = Vec::new();
        for (position, (lease, id)) in worker_state.leases.into_iter().enumerate() {
            self.holders.remove(&lease);
            let pending = self.pending_mut(id);
            pending.losses += u32::from(position < suspects);
            if pending.losses < MOST_LOSSES {
                self.enqueue(id);
                continue;
            }
            let failure = Failure::system(format!(
                "{MOST_LOSSES} workers vanished while they ran {}, the last of them {}; see their \
                 logs, and if they ran out of memory, lower their --memory",
                pending.job.task.label, worker_state.offer.name
            ));
            settled.push(self.settle(id, Some(failure)));
        }
        settled
    }

    /// Returns who holds a lease that is still in force, and on what.
    pub fn lease(&self, lease: LeaseId) -> Option<(WorkerId, &Arc<Job>)> {
        let worker = *self.holders.get(&lease)?;
        Some((worker, &self.jobs[&self.workers[&worker].leases[&lease]].job))
    }

    /// Ends a lease. Nothing happens unless `worker` holds it.
    pub fn finish(
        &mut self,
        worker: WorkerId,
        lease: LeaseId,
        outcome: LeaseOutcome,
    ) -> Option<Settled<W>> {
        let worker_state = self.workers.get_mut(&worker)?;
        let id = worker_state.leases.remove(&lease)?;
        self.holders.remove(&lease);
        let pending = self.jobs.get_mut(&id).expect("a leased job is pending");
        worker_state.leased_memory -= pending.job.task.memory;
        worker_state.leased_cost -= pending.job.cost();
        match outcome {
            LeaseOutcome::Done(outputs) => {
                worker_state.finished += 1;
                worker_state.remember(&outputs);
                return Some(self.settle(id, None));
            }
            LeaseOutcome::Failed(failure)
                if failure.fault == Fault::Input || self.attempts == 1 =>
            {
                return Some(self.settle(id, Some(failure)));
            }
            LeaseOutcome::Failed(cause) => {
                pending.failed_on.push(worker);
                if pending.failed_on.len() >= self.attempts as usize {
                    let failure = Failure::system(format!(
                        "{} failed {} times, last on {}: {cause}",
                        pending.job.task.label, self.attempts, worker_state.offer.name
                    ));
                    return Some(self.settle(id, Some(failure)));
                }
            }
            LeaseOutcome::Returned => {}
        }
        self.enqueue(id);
        None
    }

    pub fn worker_states(&self) -> impl Iterator<Item = (WorkerId, &WorkerState)> {
        self.workers.iter().map(|(id, worker_state)| (*id, worker_state))
    }

    /// Queues a job that no worker holds, or drops it if nobody waits for it any more.
    fn enqueue(&mut self, id: JobId) {
        let pending = self.pending_mut(id);
        pending.leased = false;
        let Some(&(run, _)) = pending.waiters.first() else {
            self.settle(id, None);
            return;
        };
        let queue_key = pending.job.queue_key();
        let backlog = self.runs.entry(run).or_default();
        if backlog.queues.is_empty() {
            backlog.served = backlog.served.max(self.served);
        }
        backlog.queues.entry(queue_key).or_default().insert(id);
    }

    fn settle(&mut self, id: JobId, failure: Option<Failure>) -> Settled<W> {
        let pending = self.jobs.remove(&id).expect("a job is settled once");
        if let Some(key) = pending.job.key {
            self.keys.remove(&key);
        }
        Settled { waiters: pending.waiters, failure }
    }

    fn pending_mut(&mut self, id: JobId) -> &mut Pending<W> {
        self.jobs.get_mut(&id).expect("queues and leases name only pending jobs")
    }

    fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
