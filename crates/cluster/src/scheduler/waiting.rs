//! These methods tell what waits, and why.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use orchestrator_task::SiteName;

use super::{Job, Offer, RunId, Scheduler};
use crate::VERSION;

#[derive(Debug, Default, PartialEq)]
pub struct Load {
    pub running: u64,
    pub queued: u64,
}

impl<W> Scheduler<W> {
    /// Returns the load of one run, or of all.
    pub fn load(&self, run: Option<RunId>) -> Load {
        let wanted = |other: &RunId| run.is_none_or(|run| run == *other);
        let leased = self.workers.values().flat_map(|worker_state| worker_state.leases.values());
        let running = leased.filter(|id| self.jobs[id].waiters.iter().any(|(run, _)| wanted(run)));
        let backlogs = self.runs.iter().filter(|(run, _)| wanted(run));
        let queues = backlogs.flat_map(|(_, backlog)| backlog.queues.values());
        Load {
            running: running.count() as u64,
            queued: queues.map(|queue| queue.len() as u64).sum(),
        }
    }

    /// Returns how many queued or running jobs such a worker could take.
    pub fn demand(&self, offer: &Offer) -> u64 {
        let jobs = self.jobs.values().map(|pending| &pending.job);
        jobs.filter(|job| offer.suits(job)).count() as u64
    }

    /// Returns how many queued jobs, of all runs, need a site's data.
    pub fn queued_for(&self, site: &SiteName) -> u64 {
        let queues = self.runs.values().flat_map(|backlog| &backlog.queues);
        let at_site =
            queues.filter(|(queue_key, _)| queue_key.requirements.site.as_ref() == Some(site));
        at_site.map(|(_, queue)| queue.len() as u64).sum()
    }

    /// Returns why no connected worker can take some of a run's jobs. `absence` may know why a site
    /// has no worker, or for `None` why there is no compute worker.
    pub fn obstacles(
        &self,
        run: RunId,
        absence: impl Fn(Option<&SiteName>) -> Option<String>,
    ) -> Vec<String> {
        // A job that this run shares with another stands in the other's queue.
        let queues = self.runs.values().flat_map(|backlog| backlog.queues.values());
        let mut obstacles: BTreeMap<String, usize> = BTreeMap::new();
        for queue in queues {
            let head = queue.first().and_then(|head| self.obstacle(&self.jobs[head].job, &absence));
            let Some(obstacle) = head else { continue };
            let is_awaited =
                |id: &&_| self.jobs[*id].waiters.iter().any(|(other, _)| *other == run);
            *obstacles.entry(obstacle).or_default() += queue.iter().filter(is_awaited).count();
        }
        let sentence = |(obstacle, count)| match count {
            0 => None,
            1 => Some(format!("1 task waits for {obstacle}")),
            _ => Some(format!("{count} tasks wait for {obstacle}")),
        };
        obstacles.into_iter().filter_map(sentence).collect()
    }

    fn obstacle(
        &self,
        job: &Job,
        absence: impl Fn(Option<&SiteName>) -> Option<String>,
    ) -> Option<String> {
        if self.workers.values().any(|worker_state| worker_state.could_run(job)) {
            return None;
        }
        let worker_states = || self.workers.values().filter(|worker_state| !worker_state.draining);
        let requirements = &job.requirements;
        let place = requirements.site.as_ref().map(|site| format!(" at site `{site}`"));
        let place = place.unwrap_or_default();
        let (unable, able): (Vec<_>, Vec<_>) = worker_states()
            .filter(|worker_state| worker_state.offer.permissions.covers(requirements))
            .partition(|worker_state| !worker_state.offer.knows(&job.task));
        if let Some(most) = able.iter().map(|worker_state| worker_state.offer.memory).max() {
            return Some(format!(
                "a worker{place} with {} of memory: the largest has {}; start one with more --memory",
                ByteSize(job.task.memory),
                ByteSize(most)
            ));
        }
        if let Some(Offer { name, version, .. }) =
            unable.first().map(|worker_state| &worker_state.offer)
        {
            return Some(format!(
                "a worker{place} that can run this coordinator's `{}` tasks: {name} runs version \
                 {version}, which cannot; install version {VERSION} there",
                job.task.kind
            ));
        }
        let absent = requirements.site.as_ref().filter(|site| {
            !worker_states().any(|worker_state| worker_state.offer.permissions.holds(site))
        });
        if let Some(site) = absent {
            let why = absence(Some(site));
            let why = why.as_deref().unwrap_or("none of its workers is connected with --data");
            return Some(format!("site `{site}`: {why}"));
        }
        if let Some(why) = absence(None) {
            return Some(format!("a compute worker: {why}"));
        }
        if requirements.sees.is_empty() {
            return Some("any worker: none is connected".to_owned());
        }
        let sites: Vec<_> = requirements.sees.iter().map(|site| format!("`{site}`")).collect();
        Some(format!(
            "a worker that may see the features of {}: start one that was invited with --compute",
            sites.join(", ")
        ))
    }
}
