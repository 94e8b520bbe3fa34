//! What waits, and why.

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
    /// Of one run, or of all.
    pub fn load(&self, run: Option<RunId>) -> Load {
        let wanted = |other: &RunId| run.is_none_or(|run| run == *other);
        let leased = self.workers.values().flat_map(|seat| seat.leases.values());
        let running = leased.filter(|id| self.jobs[id].waiters.iter().any(|(run, _)| wanted(run)));
        let backlogs = self.runs.iter().filter(|(run, _)| wanted(run));
        let queues = backlogs.flat_map(|(_, backlog)| backlog.classes.values());
        Load {
            running: running.count() as u64,
            queued: queues.map(|queue| queue.len() as u64).sum(),
        }
    }

    /// How many queued or running jobs such a worker could take.
    pub fn demand(&self, offer: &Offer) -> u64 {
        let jobs = self.jobs.values().map(|pending| &pending.job);
        jobs.filter(|job| job.task.memory <= offer.memory && offer.reach.covers(&job.audience))
            .count() as u64
    }

    /// How many queued jobs, of all runs, need a site's data.
    pub fn queued_for(&self, site: &SiteName) -> u64 {
        let classes = self.runs.values().flat_map(|backlog| &backlog.classes);
        let at_site = classes.filter(|(class, _)| class.audience.site.as_ref() == Some(site));
        at_site.map(|(_, queue)| queue.len() as u64).sum()
    }

    /// Why no connected worker can take some of a run's jobs. `absence` may know why a site has no
    /// worker, or for `None` why there is no compute worker.
    pub fn obstacles(
        &self,
        run: RunId,
        absence: impl Fn(Option<&SiteName>) -> Option<String>,
    ) -> Vec<String> {
        // A job that this run shares with another stands in the other's queue.
        let queues = self.runs.values().flat_map(|backlog| backlog.classes.values());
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
        if self.workers.values().any(|seat| seat.could_run(job)) {
            return None;
        }
        let seats = || self.workers.values().filter(|seat| !seat.draining);
        let audience = &job.audience;
        let place = audience.site.as_ref().map(|site| format!(" at site `{site}`"));
        let place = place.unwrap_or_default();
        let (unable, able): (Vec<_>, Vec<_>) = seats()
            .filter(|seat| seat.offer.reach.covers(audience))
            .partition(|seat| seat.unsupported.contains(&job.task.kind));
        if let Some(most) = able.iter().map(|seat| seat.offer.memory).max() {
            return Some(format!(
                "a worker{place} with {} of memory: the largest has {}; start one with more --memory",
                ByteSize(job.task.memory),
                ByteSize(most)
            ));
        }
        if let Some(Offer { name, version, .. }) = unable.first().map(|seat| &seat.offer) {
            return Some(format!(
                "a worker{place} that can run this coordinator's `{}` tasks: {name} runs version \
                 {version}, which cannot; install version {VERSION} there",
                job.task.kind
            ));
        }
        let absent =
            audience.site.as_ref().filter(|site| !seats().any(|seat| seat.offer.reach.holds(site)));
        if let Some(site) = absent {
            let why = absence(Some(site));
            let why = why.as_deref().unwrap_or("none of its workers is connected with --data");
            return Some(format!("site `{site}`: {why}"));
        }
        if let Some(why) = absence(None) {
            return Some(format!("a compute worker: {why}"));
        }
        if audience.sees.is_empty() {
            return Some("any worker: none is connected".to_owned());
        }
        let sites: Vec<_> = audience.sees.iter().map(|site| format!("`{site}`")).collect();
        Some(format!(
            "a worker that may see the features of {}: start one that was invited with --compute",
            sites.join(", ")
        ))
    }
}
