//! Dispatching pairs queued jobs with workers.
//!
//! The run that has received least goes first. Within it, jobs tied to a site go first, since few
//! workers can take them, and then the oldest.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{
    Job, JobId, Lease, LeaseId, NOTABLE_BYTES, Pending, RunId, Scheduler, WorkerId, WorkerState,
};

/// A thread may hold this many seconds of work, so that short tasks need no round trip each.
const HORIZON: f64 = 0.05;
const MOST_LEASES_PER_THREAD: usize = 256;
/// This many jobs at the head of a queue are searched for one whose inputs a worker has already.
const WINDOW: usize = 8;
/// Such jobs may overtake the oldest one this often.
const MOST_OVERTAKINGS: u32 = 32;

/// This lasts through one call of [`Scheduler::dispatch`].
struct Round {
    /// These workers take nothing more, because a large job waits for their memory.
    reserved: Vec<WorkerId>,
    threads: usize,
}

impl<W> Scheduler<W> {
    /// Grants every lease that can be granted now.
    pub fn dispatch(&mut self) -> Vec<Lease> {
        let threads =
            self.workers.values().map(|worker_state| worker_state.offer.threads as usize).sum();
        let mut round = Round { reserved: Vec::new(), threads };
        let mut open: Vec<RunId> = self.runs.keys().copied().collect();
        let mut leases = Vec::new();
        while let Some(&run) =
            open.iter().min_by(|a, b| self.runs[a].served.total_cmp(&self.runs[b].served))
        {
            match self.pair(run, &mut round) {
                Some((head, id, worker)) => {
                    self.pending_mut(head).passed_over += u32::from(head != id);
                    leases.push(self.grant(run, id, worker));
                }
                None => open.retain(|other| *other != run),
            }
        }
        leases
    }

    /// Returns the head of a queue, the job to run from that queue, and where.
    fn pair(&self, run: RunId, round: &mut Round) -> Option<(JobId, JobId, WorkerId)> {
        let mut queues: Vec<_> = self.runs[&run].queues.iter().collect();
        queues.sort_by_key(|(queue_key, queue)| {
            (queue_key.requirements.site.is_none(), queue.first())
        });
        queues.into_iter().find_map(|(_, queue)| {
            let head = *queue.first()?;
            let worker = self.worker_for(&self.jobs[&head], queue.len(), round)?;
            Some((head, self.job_for(&self.workers[&worker], head, queue), worker))
        })
    }

    fn worker_for(
        &self,
        pending: &Pending<W>,
        queued: usize,
        round: &mut Round,
    ) -> Option<WorkerId> {
        let job = &*pending.job;
        let able = || self.worker_states().filter(|(_, worker_state)| worker_state.could_run(job));
        // The fault may be the machine's, so another worker gets its turn if there is one.
        let is_fresh = |worker: &WorkerId| !pending.failed_on.contains(worker);
        let must_be_fresh = !pending.failed_on.is_empty() && able().any(|(id, _)| is_fresh(&id));
        // A job that waits at a busy worker delays nothing while the others have plenty too.
        let plenty = queued > round.threads || self.workers.len() == 1;

        let with_room = self.worker_states().filter(|(id, worker_state)| {
            worker_state.has_room(plenty)
                && !round.reserved.contains(id)
                && (!must_be_fresh || is_fresh(id))
                && worker_state.could_run(job)
        });
        let best = with_room.max_by_key(|(id, worker_state)| {
            let load = (worker_state.leases.len() << 10) / worker_state.offer.threads as usize;
            (
                worker_state.has_memory_for(job),
                worker_state.is_idle(),
                worker_state.stored_bytes(job),
                Reverse((load, *id)),
            )
        });
        let (id, worker_state) = best?;
        if !worker_state.has_memory_for(job) {
            round.reserved.push(id);
            return None;
        }
        Some(id)
    }

    fn job_for(&self, worker_state: &WorkerState, head: JobId, queue: &BTreeSet<JobId>) -> JobId {
        if self.workers.len() == 1 || self.jobs[&head].passed_over >= MOST_OVERTAKINGS {
            return head;
        }
        let candidates = queue.iter().take(WINDOW).map(|id| (*id, &self.jobs[id]));
        candidates
            .filter(|(id, other)| {
                *id == head
                    || (other.failed_on.is_empty() && worker_state.has_memory_for(&other.job))
            })
            .min_by_key(|(id, other)| (worker_state.bytes_to_fetch(&other.job), *id))
            .map_or(head, |(id, _)| id)
    }

    fn grant(&mut self, run: RunId, id: JobId, worker: WorkerId) -> Lease {
        let lease = LeaseId(self.fresh_id());
        let pending = self.pending_mut(id);
        pending.leased = true;
        let job = pending.job.clone();

        let backlog = self.runs.get_mut(&run).expect("the job was queued");
        backlog.queues.retain(|_, queue| !(queue.remove(&id) && queue.is_empty()));
        self.served = backlog.served;
        backlog.served += job.cost();

        let worker_state = self.workers.get_mut(&worker).expect("the worker was chosen");
        worker_state.leases.insert(lease, id);
        worker_state.leased_memory += job.task.memory;
        worker_state.leased_cost += job.cost();
        worker_state.remember(&job.task.inputs);
        self.holders.insert(lease, worker);
        Lease { id: lease, worker, run, job }
    }
}

impl WorkerState {
    /// Returns whether it could run the job now, or once it has finished what it holds.
    pub(super) fn could_run(&self, job: &Job) -> bool {
        !self.draining && self.offer.suits(job)
    }

    fn is_idle(&self) -> bool {
        self.leases.len() < self.offer.threads as usize
    }

    fn has_room(&self, plenty: bool) -> bool {
        let (held, threads) = (self.leases.len(), self.offer.threads as usize);
        held < threads * if plenty { 2 } else { 1 }
            || (self.leased_cost < HORIZON * threads as f64
                && held < MOST_LEASES_PER_THREAD * threads)
    }

    fn has_memory_for(&self, job: &Job) -> bool {
        job.task.memory <= self.offer.memory - self.leased_memory
    }

    fn stored_bytes(&self, job: &Job) -> u64 {
        notable_bytes(job, |digest| self.stored.contains(digest))
    }

    fn bytes_to_fetch(&self, job: &Job) -> u64 {
        notable_bytes(job, |digest| !self.stored.contains(digest))
    }
}

/// Judges by the first few inputs, as a job may have thousands.
fn notable_bytes(job: &Job, counts: impl Fn(&orchestrator_task::Digest) -> bool) -> u64 {
    let inputs = job.task.inputs.iter().take(32).filter(|input| input.size >= NOTABLE_BYTES);
    inputs.filter(|input| counts(&input.digest)).map(|input| input.size).sum()
}
