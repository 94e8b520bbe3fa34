//! A leased task passes the gate, gets its inputs, is computed, and has its outputs delivered.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{OptionFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt};
use orchestrator_cluster_proto::{self as proto, output::Form};
use orchestrator_store::{Objects, Partial, SMALL};
use orchestrator_task::{Artifact, Failure, Placement, Task, TaskKey};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::session::Session;
use super::{Worker, WorkerStore, check_memory, kibibytes};
use crate::error::panicked;
use crate::wire::{Wire, required};
use crate::{Result, lock, transfer, unblock};

/// A task that has waited this long for a thread goes back, since another worker may be idle. So a
/// wrong estimate of the tasks ahead of it costs little.
const PATIENCE: Duration = Duration::from_secs(1);
/// One lease fetches one input at most this often.
const MOST_DOWNLOADS: u32 = 3;

/// A computation gives `None` if the task was withdrawn before it began.
pub type Computation = Shared<oneshot::Receiver<Option<Result<Arc<[Product]>, Failure>>>>;

/// A computation can be found again under this key.
pub type ComputationKey = (TaskKey, Placement);

struct ActiveLease {
    id: u64,
    run: u64,
    task: Arc<Task>,
    name: Option<ComputationKey>,
}

pub struct Product {
    name: String,
    artifact: Artifact,
    /// This is `None` once the product is in the coordinator's store.
    contents: Option<Bytes>,
}

impl Session {
    /// An error is the connection's, and ends the session; a task's failure is an outcome.
    pub async fn serve(self: Arc<Self>, lease: proto::Lease) -> Result<proto::Outcome> {
        let task = Arc::new(Task::from_wire(required(lease.task)?)?);
        let name =
            (self.is_remote() && task.cacheable).then(|| (task.key(), task.placement.clone()));
        let (id, run) = (lease.id, lease.run);
        let held = ActiveLease { id, run, task: task.clone(), name };

        let mut outcome = proto::Outcome { lease: id, ..Default::default() };
        match self.attempt(&held).await {
            Ok(Some(outputs)) => {
                tracing::debug!(run, task = %task.key(), "finished {}", task.label);
                outcome.outputs = outputs;
            }
            Ok(None) => outcome.returned = true,
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                let failure = Failure::from(error);
                if self.is_remote() {
                    tracing::warn!(run, task = %task.key(), "{} failed: {failure}", task.label);
                }
                let (gate, executor) = (self.worker.gate.as_ref(), &*self.worker.executor);
                let logged =
                    gate.map_or(Ok(()), |gate| gate.record(run, &task, executor, Err(&failure)));
                outcome.failure = Some(logged.err().unwrap_or(failure).to_wire());
            }
        }
        if let Some(name) = &held.name {
            lock(&self.worker.undelivered).remove(name);
        }
        Ok(outcome)
    }

    fn is_remote(&self) -> bool {
        matches!(self.worker.storage, WorkerStore::Own { .. })
    }

    /// Returns `None` if the task is handed back.
    async fn attempt(&self, held: &ActiveLease) -> Result<Option<BTreeMap<String, proto::Output>>> {
        let Worker { gate, executor, undelivered, .. } = &*self.worker;
        if let Some(gate) = gate {
            gate.admit(&held.task, executor.level(&held.task))?;
            executor.admit(held.run, &held.task)?;
        }
        let earlier = held.name.as_ref().and_then(|name| lock(undelivered).get(name).cloned());
        let products = match OptionFuture::from(earlier).await {
            Some(Ok(Some(Ok(products)))) => Some(products),
            _ => self.produce(held).await?,
        };
        let Some(products) = products else { return Ok(None) };
        if let Some(gate) = gate {
            let leaving = products.iter().map(|product| (product.name.as_str(), product.artifact));
            gate.record(held.run, &held.task, &**executor, Ok(leaving.collect()))?;
        }
        let mut outputs = BTreeMap::new();
        for product in products.iter() {
            let form = Some(self.deliver(held.id, product).await?);
            outputs.insert(product.name.clone(), proto::Output { form });
        }
        Ok(Some(outputs))
    }

    /// Queues the task for a thread, and withdraws it if none takes it soon.
    async fn produce(&self, held: &ActiveLease) -> Result<Option<Arc<[Product]>>> {
        let gathering = self.closing.run_until_cancelled(self.gather(held));
        let Some((inputs, memory)) = gathering.await.transpose()? else { return Ok(None) };
        let (worker, closing) = (self.worker.clone(), self.closing.clone());
        // Whoever takes it first, a thread or the withdrawal, decides.
        let claim = Arc::new(Mutex::new(Some((held.task.clone(), inputs, memory))));
        let queued = claim.clone();
        let work = move || {
            let (task, inputs, _memory) =
                lock(&queued).take().filter(|_| !closing.is_cancelled())?;
            Some(worker.compute(&task, inputs))
        };
        let computation = self.worker.pool.spawn(work).shared();
        if let Some(name) = &held.name {
            lock(&self.worker.undelivered).insert(name.clone(), computation.clone());
        }
        if self.is_remote() {
            let waiting = tokio::time::timeout(PATIENCE, computation.clone());
            self.closing.run_until_cancelled(waiting).await;
            if lock(&claim).take().is_some() {
                return Ok(None);
            }
        }
        Ok(computation.await.map_err(Failure::system)?.transpose()?)
    }

    /// Returns the inputs that had to be fetched, and the task's share of the memory.
    async fn gather(&self, held: &ActiveLease) -> Result<(Vec<Bytes>, OwnedSemaphorePermit)> {
        let ActiveLease { id, task, .. } = held;
        check_memory(task, self.worker.capacity.memory)?;
        // Holding the contents keeps them safe from another job's eviction.
        let fetched = match &self.worker.storage {
            WorkerStore::Own { objects, .. } => {
                let fetches = futures::stream::iter(task.inputs.clone())
                    .map(|input| self.fetch(*id, objects, input));
                fetches.buffered(2 * self.fetching.len()).try_collect().await?
            }
            WorkerStore::Shared(_) => Vec::new(),
        };
        let memory = self.worker.memory.clone().acquire_many_owned(kibibytes(task.memory)).await;
        Ok((fetched, memory.map_err(Failure::system)?))
    }

    async fn fetch(&self, lease: u64, objects: &Arc<Objects>, artifact: Artifact) -> Result<Bytes> {
        let read = || {
            let objects = objects.clone();
            unblock(move || objects.get(artifact))
        };
        if let Some(contents) = read().await? {
            return Ok(contents);
        }
        let _turn =
            self.fetching[usize::from(artifact.digest.0[0]) % self.fetching.len()].lock().await;
        // Another job that shares the store may evict the file before it has been read.
        for _ in 0..MOST_DOWNLOADS {
            if let Some(contents) = read().await? {
                return Ok(contents);
            }
            self.download(lease, objects.clone(), artifact).await?;
        }
        Ok(read().await?.ok_or_else(|| transfer::lost(artifact))?)
    }

    async fn download(&self, lease: u64, target: Arc<Objects>, artifact: Artifact) -> Result<()> {
        let partial = unblock(move || Partial::resume(target, artifact, "coordinator")).await?;
        let request = proto::FetchRequest {
            lease,
            artifact: Some(artifact.to_wire()),
            offset: partial.offset(),
        };
        let mut chunks = self.service.clone().fetch(request).await?.into_inner();
        transfer::receive(partial, (&mut chunks).map_ok(|chunk| chunk.data)).await??;
        // Reading to the end closes the stream in good order.
        chunks.message().await?;
        Ok(())
    }

    async fn deliver(&self, lease: u64, product: &Product) -> Result<Form> {
        let artifact = product.artifact.to_wire();
        let Some(contents) = &product.contents else { return Ok(Form::Uploaded(artifact)) };
        if product.artifact.size <= SMALL {
            return Ok(Form::Inline(contents.clone()));
        }
        let (tell, told) = oneshot::channel::<Bytes>();
        let first =
            proto::UploadPart { lease, artifact: Some(artifact.clone()), data: Bytes::new() };
        let rest =
            told.map(|rest| futures::stream::iter(transfer::split(rest.unwrap_or_default())));
        let rest =
            rest.flatten_stream().map(|data| proto::UploadPart { data, ..Default::default() });
        let parts = futures::stream::iter([first]).chain(rest);
        let mut offsets = self.service.clone().upload(parts).await?.into_inner();
        let start = offsets.message().await?.ok_or_else(transfer::cut_short)?.offset;
        let _ = tell.send(contents.slice(start.min(product.artifact.size) as usize..));
        while offsets.message().await?.is_some() {}
        Ok(Form::Uploaded(artifact))
    }
}

impl Worker {
    /// This runs on a thread of the pool, which also does the hashing and the writing.
    fn compute(&self, task: &Task, mut inputs: Vec<Bytes>) -> Result<Arc<[Product]>, Failure> {
        if let WorkerStore::Shared(store) = &self.storage {
            let store = store.upgrade().ok_or_else(closed)?;
            for &input in &task.inputs {
                inputs.push(store.get(input)?.ok_or_else(|| transfer::lost(input))?);
            }
        }
        let products = catch_unwind(AssertUnwindSafe(|| self.executor.execute(task, &inputs)));
        drop(inputs);
        let products = products.map_err(|panic| panicked(&task.label, panic))??;
        products.into_iter().map(|(name, contents)| self.keep(name, contents)).collect()
    }

    fn keep(&self, name: String, contents: Bytes) -> Result<Product, Failure> {
        let (artifact, contents) = match &self.storage {
            _ if contents.len() as u64 <= SMALL => (Artifact::of(&contents), Some(contents)),
            WorkerStore::Shared(store) => {
                (store.upgrade().ok_or_else(closed)?.put(&contents)?, None)
            }
            // The file's pages can be dropped while the upload waits; the task's own cannot.
            WorkerStore::Own { objects, .. } => {
                let artifact = objects.put(&contents)?;
                (artifact, Some(objects.get(artifact)?.unwrap_or(contents)))
            }
        };
        Ok(Product { name, artifact, contents })
    }
}

fn closed() -> Failure {
    Failure::system("the run has ended")
}
