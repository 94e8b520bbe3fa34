//! Pairing queued jobs with workers.
//!
//! The run that has received least goes first. Within it, jobs tied to a site go first, since few
//! workers can take them, and then the oldest.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{
    Job, JobId, Lease, LeaseId, NOTABLE_BYTES, Pending, RunId, Scheduler, WorkerId, WorkerState,
};

/// Seconds of work that a thread may hold, so that short tasks need no round trip each.
const HORIZON: f64 = 0.05;
const MOST_LEASES_PER_THREAD: usize = 256;
/// How far down a queue to look for a job whose inputs a worker has already.
const WINDOW: usize = 8;
/// How often such jobs may overtake the oldest.
const MOST_OVERTAKINGS: u32 = 32;

/// What holds through one call of [`Scheduler::dispatch`].
struct Round {
    /// Workers that take nothing more, because a large job waits for their memory.
    reserved: Vec<WorkerId>,
    threads: usize,
}

impl<W> Scheduler<W> {
    /// Grants every lease that can be granted now.
    pub fn dispatch(&mut self) -> Vec<Lease> {
        let threads = self.workers.values().map(|seat| seat.offer.threads as usize).sum();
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

    /// The head of a queue, the job to run from that queue, and where.
    fn pair(&self, run: RunId, round: &mut Round) -> Option<(JobId, JobId, WorkerId)> {
        let mut classes: Vec<_> = self.runs[&run].classes.iter().collect();
        classes.sort_by_key(|(class, queue)| (class.audience.site.is_none(), queue.first()));
        classes.into_iter().find_map(|(_, queue)| {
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
        let able = || self.seats().filter(|(_, seat)| seat.could_run(job));
        // The fault may be the machine's, so another worker gets its turn if there is one.
        let is_fresh = |worker: &WorkerId| !pending.failed_on.contains(worker);
        let must_be_fresh = !pending.failed_on.is_empty() && able().any(|(id, _)| is_fresh(&id));
        // A job that waits at a busy worker delays nothing while the others have plenty too.
        let plenty = queued > round.threads || self.workers.len() == 1;

        let with_room = self.seats().filter(|(id, seat)| {
            seat.has_room(plenty)
                && !round.reserved.contains(id)
                && (!must_be_fresh || is_fresh(id))
                && seat.could_run(job)
        });
        let best = with_room.max_by_key(|(id, seat)| {
            let load = (seat.leases.len() << 10) / seat.offer.threads as usize;
            (seat.has_memory_for(job), seat.is_idle(), seat.stored_bytes(job), Reverse((load, *id)))
        });
        let (id, seat) = best?;
        if !seat.has_memory_for(job) {
            round.reserved.push(id);
            return None;
        }
        Some(id)
    }

    fn job_for(&self, seat: &WorkerState, head: JobId, queue: &BTreeSet<JobId>) -> JobId {
        if self.workers.len() == 1 || self.jobs[&head].passed_over >= MOST_OVERTAKINGS {
            return head;
        }
        let candidates = queue.iter().take(WINDOW).map(|id| (*id, &self.jobs[id]));
        candidates
            .filter(|(id, other)| {
                *id == head || (other.failed_on.is_empty() && seat.has_memory_for(&other.job))
            })
            .min_by_key(|(id, other)| (seat.bytes_to_fetch(&other.job), *id))
            .map_or(head, |(id, _)| id)
    }

    fn grant(&mut self, run: RunId, id: JobId, worker: WorkerId) -> Lease {
        let lease = LeaseId(self.fresh_id());
        let pending = self.pending_mut(id);
        pending.leased = true;
        let job = pending.job.clone();

        let backlog = self.runs.get_mut(&run).expect("the job was queued");
        backlog.classes.retain(|_, queue| !(queue.remove(&id) && queue.is_empty()));
        self.served = backlog.served;
        backlog.served += job.cost();

        let seat = self.workers.get_mut(&worker).expect("the worker was chosen");
        seat.leases.insert(lease, id);
        seat.leased_memory += job.task.memory;
        seat.leased_cost += job.cost();
        seat.remember(&job.task.inputs);
        self.holders.insert(lease, worker);
        Lease { id: lease, worker, run, job }
    }
}

impl WorkerState {
    /// Now, or once it has finished what it holds.
    pub(super) fn could_run(&self, job: &Job) -> bool {
        !self.draining
            && job.task.memory <= self.offer.memory
            && self.offer.reach.covers(&job.audience)
            && !self.unsupported.contains(&job.task.kind)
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
