//! A driver sees the coordinator only as this runner.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use bytesize::ByteSize;
use orchestrator_task::{
    Artifact, Digest, Failure, Origin, Outputs, Provenance, Runner, SiteName, Task, TaskKey,
};
use tokio::sync::{Semaphore, oneshot};

use super::journal::Run;
use super::leasing::Answer;
use super::{Coordinator, Mode};
use crate::identity::Sites;
use crate::scheduler::Job;
use crate::{limits, lock};

/// A runner serves one pass of a driver over a run. It is called on the driver's own thread, so it
/// may block.
pub struct CoordinatorRunner {
    pub coordinator: Arc<Coordinator>,
    pub run: Arc<Run>,
    /// These are the sites as they were when the pass began, so that a site that joins meanwhile is
    /// in all of it or none.
    pub sites: Sites,
    /// If this is set, cached outputs are hashed before they are trusted. Otherwise that waits
    /// until they are read, which in a cached run most never are.
    pub verifies_cache: bool,
    pub room: Semaphore,
}

#[async_trait]
impl Runner for CoordinatorRunner {
    async fn run(&self, task: Task) -> Result<Outputs, Failure> {
        let _room = self.room.acquire().await;
        check_size(&task)?;
        let requirements = lock(&self.run.artifacts).requirements(&task)?;
        let key = task.cacheable.then(|| self.key(&task));
        lock(&self.run.progress).begin(&task);
        let job = Arc::new(Job { task, key, requirements });
        let Answer { outputs, executed } = self.answer(&job).await?;
        lock(&self.run.artifacts).add(outputs.values(), &job.task.provenance);
        lock(&self.run.progress).finish(&job.task, key, executed, Instant::now());
        Ok(outputs)
    }

    async fn read(&self, artifact: Artifact) -> Result<Bytes, Failure> {
        lock(&self.run.artifacts).check(artifact)?;
        self.coordinator.store.get(artifact)?.ok_or_else(|| crate::transfer::lost(artifact))
    }

    async fn write(&self, bytes: Bytes, provenance: Provenance) -> Result<Artifact, Failure> {
        let artifact = self.coordinator.store.put(&bytes)?;
        lock(&self.run.artifacts).add([&artifact], &provenance);
        Ok(artifact)
    }

    fn expect(&self, kind: &str, tasks: u64, cost: f64) {
        lock(&self.run.progress).expect(kind, tasks, cost);
    }

    fn counts(&self) -> (u64, u64) {
        lock(&self.run.progress).counts()
    }

    fn largest_memory(&self) -> Option<u64> {
        if let Mode::Embedded { memory } = self.coordinator.mode {
            return Some(memory);
        }
        lock(&self.coordinator.scheduling)
            .scheduler
            .worker_states()
            .map(|(_, worker)| worker.offer.memory)
            .max()
    }

    fn origin(&self) -> Origin {
        let user = lock(&self.run.record).status.owner.clone();
        let runs = lock(&self.coordinator.runs);
        let in_progress = runs.values().filter(|run| !run.ended.is_cancelled());
        Origin {
            run: self.run.id.0,
            user,
            runs_in_progress: in_progress.map(|run| run.id.0).collect(),
        }
    }

    fn set_waiting(&self, site: &SiteName, reason: Option<String>) {
        let waiting = &mut lock(&self.run.progress).waiting;
        match reason {
            Some(reason) => waiting.insert(site.clone(), reason),
            None => waiting.remove(site),
        };
    }

    async fn pause(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }

    fn ledger_of(&self, site: &SiteName) -> Result<Option<String>, Failure> {
        match &self.coordinator.mode {
            Mode::Embedded { .. } => Ok(None),
            Mode::Consortium { ledgers, .. } => Ok(ledgers.mark(site)?),
        }
    }

    fn remember_ledger(&self, site: &SiteName, mark: &str) -> Result<(), Failure> {
        match &self.coordinator.mode {
            Mode::Embedded { .. } => Ok(()),
            Mode::Consortium { ledgers, .. } => Ok(ledgers.remember(site, mark)?),
        }
    }

    fn sites(&self) -> Option<Vec<SiteName>> {
        (!self.coordinator.is_embedded()).then(|| self.sites.joined.clone())
    }

    fn invited_sites(&self) -> Vec<SiteName> {
        self.sites.invited.clone()
    }
}

impl CoordinatorRunner {
    /// In a consortium no site answers for another, even where their files are the same.
    fn key(&self, task: &Task) -> TaskKey {
        let key = task.key();
        match task.placement.site().filter(|_| !self.coordinator.is_embedded()) {
            Some(site) => TaskKey(Digest::of(&[&key.0.0, site.as_str().as_bytes()].concat())),
            None => key,
        }
    }

    async fn answer(&self, job: &Arc<Job>) -> Result<Answer, Failure> {
        let Coordinator { store, scheduling, changed, metrics, .. } = &*self.coordinator;
        let (waiter, answer) = oneshot::channel();
        loop {
            let (key, entry) = {
                let mut scheduling = lock(scheduling);
                let key = job.key.filter(|key| !scheduling.scheduler.is_pending(*key));
                match key.zip(key.map(|key| store.lookup(key)).transpose()?.flatten()) {
                    Some(found) => found,
                    None => {
                        self.check_memory(&job.task)?;
                        scheduling.scheduler.submit(self.run.id, job.clone(), waiter);
                        break;
                    }
                }
            };
            if self.are_stored(&entry.outputs)? {
                metrics.cached.inc();
                return Ok(Answer { outputs: entry.outputs, executed: false });
            }
            store.forget(key)?;
        }
        changed.notify_one();
        answer.await.map_err(|_| Failure::system("the run has ended"))?
    }

    fn are_stored(&self, outputs: &Outputs) -> Result<bool, Failure> {
        let store = &self.coordinator.store;
        for &artifact in outputs.values() {
            if !if self.verifies_cache {
                store.is_intact(artifact)?
            } else {
                store.has(artifact)?
            } {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// In a consortium the task waits instead, since a larger worker may yet connect.
    fn check_memory(&self, task: &Task) -> Result<(), Failure> {
        match self.coordinator.mode {
            Mode::Embedded { memory } => crate::worker::check_memory(task, memory),
            Mode::Consortium { .. } => Ok(()),
        }
    }
}

fn check_size(task: &Task) -> Result<(), Failure> {
    const BYTES_PER_INPUT: usize = 48;
    let size = task.params.len() + task.hints.len() + task.inputs.len() * BYTES_PER_INPUT;
    if size <= limits::MESSAGE / 2 {
        return Ok(());
    }
    Err(Failure::input(format!(
        "describing {} takes {}, and the limit is {}; split the workflow",
        task.label,
        ByteSize(size as u64),
        ByteSize(limits::MESSAGE as u64 / 2)
    )))
}
