//! How far a run has come.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use orchestrator_cluster_proto::{RunStatus, Stage};
use orchestrator_task::{SiteName, Task, TaskKey};

#[derive(Default)]
pub struct Progress {
    /// In order of first appearance.
    kinds: Vec<Kind>,
    /// Whether each key was executed, by its first eight bytes.
    keys: HashMap<u64, bool>,
    executed: u64,
    /// Since when, and to what estimated cost, tasks have been executed.
    pace: Option<(Instant, f64)>,
}

#[derive(Default)]
struct Kind {
    name: String,
    expected: Tally,
    begun: Tally,
    done_cost: f64,
    /// `(done, begun)` by site.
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
    pub fn expect(&mut self, kind: &str, tasks: u64, cost: f64) {
        self.kind(kind).expected.add(tasks, cost);
    }

    pub fn begin(&mut self, task: &Task) {
        let kind = self.kind(&task.kind);
        kind.begun.add(1, task.cost);
        kind.places.entry(task.placement.site().cloned()).or_default().1 += 1;
    }

    pub fn finish(&mut self, task: &Task, key: Option<TaskKey>, executed: bool) {
        let kind = self.kind(&task.kind);
        kind.done_cost += task.cost;
        kind.places.entry(task.placement.site().cloned()).or_default().0 += 1;
        let Some(key) = key else { return };
        if executed {
            match &mut self.pace {
                Some((_, cost)) => *cost += task.cost,
                // The wait for the first result may be a wait for a worker.
                None => self.pace = Some((Instant::now(), 0.0)),
            }
        }
        let prefix = u64::from_le_bytes(*key.0.0.first_chunk().expect("a digest has 32 bytes"));
        let was_executed = self.keys.entry(prefix).or_default();
        self.executed += u64::from(executed && !*was_executed);
        *was_executed |= executed;
    }

    /// Before the driver starts over. What was executed still counts as executed.
    pub fn rewind(&mut self) {
        self.kinds.clear();
    }

    pub fn counts(&self) -> (u64, u64) {
        (self.executed, self.keys.len() as u64 - self.executed)
    }

    pub fn describe(&self, status: &mut RunStatus) {
        (status.executed, status.cached) = self.counts();
        let total: f64 =
            self.kinds.iter().map(|kind| kind.expected.cost.max(kind.begun.cost)).sum();
        let done: f64 = self.kinds.iter().map(|kind| kind.done_cost).sum();
        status.fraction = if total > 0.0 { (done / total).min(1.0) } else { 0.0 };
        let pace = self.pace.map(|(since, cost)| since.elapsed().as_secs_f64() / cost);
        status.seconds_left =
            pace.map(|pace| pace * (total - done).max(0.0)).filter(|left| left.is_finite());
        status.stages = self.kinds.iter().flat_map(Kind::stages).collect();
    }

    fn kind(&mut self, name: &str) -> &mut Kind {
        let position = self.kinds.iter().position(|kind| kind.name == name).unwrap_or_else(|| {
            self.kinds.push(Kind { name: name.to_owned(), ..Kind::default() });
            self.kinds.len() - 1
        });
        &mut self.kinds[position]
    }
}

impl Kind {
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
