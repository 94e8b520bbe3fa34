//! This module works out how far a run has come.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use orchestrator_cluster_proto::{RunStatus, Stage};
use orchestrator_task::{SiteName, Task, TaskKey};

/// Over a shorter time, the pace is that of a few tasks.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(2);
/// A run that has done all its known work may still find more, so only an ended run shows 100 %.
const MOST_FRACTION: f64 = 0.99;

#[derive(Default)]
pub struct Progress {
    /// The kinds stand in the order of their first appearance.
    kinds: Vec<KindProgress>,
    /// This says whether each key was executed. The first eight bytes stand for the key.
    keys: HashMap<u64, bool>,
    executed: u64,
    /// This says since when, and to what estimated cost, the present stage's tasks have been
    /// executed.
    pace: Option<(Instant, f64)>,
    /// This says why the driver waits for a site although it has no task queued there.
    pub waiting: BTreeMap<SiteName, String>,
}

#[derive(Default)]
struct KindProgress {
    name: String,
    expected: Tally,
    begun: Tally,
    done_cost: f64,
    /// For each site, this counts the tasks that are done and those that have begun.
    places: BTreeMap<Option<SiteName>, (u64, u64)>,
}

#[derive(Default)]
struct Tally {
    tasks: u64,
    cost: f64,
}

impl Tally {
    fn add(&mut self, tasks: u64, cost: f64) {
        self.tasks += tasks;
        self.cost += cost;
    }
}

impl Progress {
    /// Work that is announced while no task is open begins a stage. The last one's pace is no guide
    /// to it: extraction waits for disks and sites, and fitting for neither.
    pub fn expect(&mut self, kind: &str, tasks: u64, cost: f64) {
        if self.kinds.iter().flat_map(|kind| kind.places.values()).all(|(done, of)| done == of) {
            self.pace = None;
        }
        self.kind(kind).expected.add(tasks, cost);
    }

    pub fn begin(&mut self, task: &Task) {
        let kind = self.kind(&task.kind);
        kind.begun.add(1, task.cost);
        kind.places.entry(task.placement.site().cloned()).or_default().1 += 1;
    }

    pub fn finish(&mut self, task: &Task, key: Option<TaskKey>, executed: bool, now: Instant) {
        let kind = self.kind(&task.kind);
        kind.done_cost += task.cost;
        kind.places.entry(task.placement.site().cloned()).or_default().0 += 1;
        let Some(key) = key else { return };
        if executed {
            match &mut self.pace {
                Some((_, cost)) => *cost += task.cost,
                // The wait for the first result may be a wait for a worker.
                None => self.pace = Some((now, 0.0)),
            }
        }
        let prefix = u64::from_le_bytes(*key.0.0.first_chunk().expect("a digest has 32 bytes"));
        let was_executed = self.keys.entry(prefix).or_default();
        self.executed += u64::from(executed && !*was_executed);
        *was_executed |= executed;
    }

    /// Forgets the stages, before the driver starts over. What was executed still counts as
    /// executed.
    pub fn rewind(&mut self) {
        self.kinds.clear();
        self.waiting.clear();
    }

    pub fn counts(&self) -> (u64, u64) {
        (self.executed, self.keys.len() as u64 - self.executed)
    }

    pub fn describe(&self, status: &mut RunStatus, now: Instant) {
        (status.executed, status.cached) = self.counts();
        let total: f64 =
            self.kinds.iter().map(|kind| kind.expected.cost.max(kind.begun.cost)).sum();
        let done: f64 = self.kinds.iter().map(|kind| kind.done_cost).sum();
        // Until work is announced, the run has only asked its sites what they allow and hold.
        let has_plan = total > 0.0 && self.kinds.iter().any(|kind| kind.expected.tasks > 0);
        status.fraction = if has_plan { (done / total).min(MOST_FRACTION) } else { 0.0 };
        let sample = self.pace.map(|(since, cost)| (now - since, cost));
        let pace = sample
            .filter(|(time, _)| *time >= SHORTEST_SAMPLE)
            .map(|(time, cost)| time.as_secs_f64() / cost);
        status.seconds_left =
            pace.map(|pace| pace * (total - done).max(0.0)).filter(|left| left.is_finite());
        status.waiting = self.waiting.values().cloned().collect();
        status.stages = self.kinds.iter().flat_map(KindProgress::stages).collect();
    }

    fn kind(&mut self, name: &str) -> &mut KindProgress {
        let position = self.kinds.iter().position(|kind| kind.name == name).unwrap_or_else(|| {
            self.kinds.push(KindProgress { name: name.to_owned(), ..KindProgress::default() });
            self.kinds.len() - 1
        });
        &mut self.kinds[position]
    }
}

impl KindProgress {
    /// Tasks that are announced but not begun have no site yet.
    fn stages(&self) -> Vec<Stage> {
        let mut places = self.places.clone();
        if self.expected.tasks > self.begun.tasks {
            places.entry(None).or_default().1 += self.expected.tasks - self.begun.tasks;
        }
        let stage = |(site, (done, total)): (Option<SiteName>, _)| Stage {
            kind: self.name.clone(),
            site: site.map(|site| site.0),
            done,
            total,
        };
        places.into_iter().map(stage).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::toy::task;

    #[test]
    fn a_run_that_waits_before_or_between_stages_does_not_look_finished() {
        let (mut progress, now) = (Progress::default(), Instant::now());
        let fractions = [("policy", 0), ("fit", 1)].map(|(kind, announced)| {
            let (task, mut status) = (task(kind, 0, &[]), RunStatus::default());
            progress.expect(kind, announced, task.cost);
            progress.begin(&task);
            progress.finish(&task, None, true, now);
            progress.describe(&mut status, now);
            status.fraction
        });
        assert_eq!(fractions, [0.0, 0.99]);
    }

    #[test]
    fn the_time_left_follows_the_pace_of_the_present_stage() {
        let (mut progress, mut now) = (Progress::default(), Instant::now());
        for (kind, seconds) in [("extract", 60), ("fit", 3)] {
            progress.expect(kind, 4, 4.0);
            let left = [0, 1, 2, 3].map(|number| {
                let task = Task { cost: 1.0, ..task(kind, number, &[]) };
                progress.begin(&task);
                now += Duration::from_secs(seconds);
                progress.finish(&task, Some(task.key()), true, now);
                let mut status = RunStatus::default();
                progress.describe(&mut status, now);
                status.seconds_left
            });
            assert_eq!(left, [None, Some(2.0 * seconds as f64), Some(seconds as f64), Some(0.0)]);
        }
    }
}
