//! The course of one lease: the gate, the inputs, the computation, the outputs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::Shared;
use futures::{FutureExt, StreamExt, TryStreamExt};
use orchestrator_proto::{self as proto, output::Form};
use orchestrator_store::{Objects, Partial, SMALL};
use orchestrator_task::{Artifact, Failure, Task};
use tokio::sync::oneshot;

use super::session::Session;
use super::{Shelf, Worker, check_memory, kibibytes};
use crate::error::panicked;
use crate::wire::{Wire, required};
use crate::{Error, Result, lock, transfer, unblock};

/// Gives `None` if the session closed before the task began.
pub type Computation = Shared<oneshot::Receiver<Option<Result<Arc<[Product]>, Failure>>>>;

pub struct Product {
    name: String,
    artifact: Artifact,
    /// `None` once it is in the coordinator's store.
    contents: Option<Bytes>,
}

impl Session {
    /// An error is the connection's, and ends the session; a task's failure is an outcome.
    pub async fn serve(self: Arc<Self>, lease: proto::Lease) -> Result<proto::Outcome> {
        let task = Arc::new(Task::from_wire(required(lease.task)?)?);
        let is_remote = matches!(self.worker.shelf, Shelf::Own { .. });
        let name = (is_remote && task.cacheable).then(|| (task.key(), task.placement.clone()));
        let gate = self.worker.gate.as_ref();

        let attempt = async {
            gate.map_or(Ok(()), |gate| gate.admit(&task, self.worker.executor.level(&task)))?;
            let earlier =
                name.as_ref().and_then(|name| lock(&self.worker.undelivered).get(name).cloned());
            let products = match futures::future::OptionFuture::from(earlier).await {
                Some(Ok(Some(Ok(products)))) => Some(products),
                _ => {
                    let starting = self.closing.run_until_cancelled(self.start(lease.id, &task));
                    let Some(computation) = starting.await.transpose()? else { return Ok(None) };
                    if let Some(name) = &name {
                        lock(&self.worker.undelivered).insert(name.clone(), computation.clone());
                    }
                    computation.await.map_err(Failure::system)?.transpose()?
                }
            };
            let Some(products) = products else { return Ok(None) };
            if let Some(gate) = gate {
                let leaving =
                    products.iter().map(|product| (product.name.as_str(), product.artifact));
                gate.record(lease.run, &task, Ok(leaving.collect()))?;
            }
            let mut outputs = std::collections::BTreeMap::new();
            for product in products.iter() {
                let form = Some(self.deliver(lease.id, product).await?);
                outputs.insert(product.name.clone(), proto::Output { form });
            }
            Ok::<_, Error>(Some(outputs))
        };

        let mut outcome = proto::Outcome { lease: lease.id, ..Default::default() };
        match attempt.await {
            Ok(Some(outputs)) => outcome.outputs = outputs,
            Ok(None) => outcome.returned = true,
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                let failure = Failure::from(error);
                if is_remote {
                    tracing::warn!(run = lease.run, task = %task.key(), "{} failed: {failure}", task.label);
                }
                let logged =
                    gate.map_or(Ok(()), |gate| gate.record(lease.run, &task, Err(&failure)));
                outcome.failure = Some(logged.err().unwrap_or(failure).to_wire());
            }
        }
        tracing::debug!(run = lease.run, task = %task.key(), "finished {}", task.label);
        if let Some(name) = &name {
            lock(&self.worker.undelivered).remove(name);
        }
        Ok(outcome)
    }

    /// Gathers the inputs, waits for memory, and queues the task for a thread.
    async fn start(&self, lease: u64, task: &Arc<Task>) -> Result<Computation> {
        let worker = self.worker.clone();
        check_memory(task, worker.capacity.memory)?;
        // Holding the contents keeps them safe from another job's eviction.
        let fetched = match &worker.shelf {
            Shelf::Own { objects, .. } => {
                let fetches = futures::stream::iter(task.inputs.clone())
                    .map(|input| self.fetch(lease, objects, input));
                fetches.buffered(2 * self.fetching.len()).try_collect().await?
            }
            Shelf::Shared(_) => Vec::new(),
        };
        let memory = worker.memory.clone().acquire_many_owned(kibibytes(task.memory)).await;
        let (task, closing) = (task.clone(), self.closing.clone());
        let work = move || {
            let _memory = memory;
            (!closing.is_cancelled()).then(|| worker.compute(&task, fetched))
        };
        Ok(self.worker.pool.spawn(work).shared())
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
        if let Some(contents) = read().await? {
            return Ok(contents);
        }
        let target = objects.clone();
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
        Ok(read().await?.ok_or_else(|| transfer::lost(artifact))?)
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
    /// On a thread of the pool, which also does the hashing and the writing.
    fn compute(&self, task: &Task, mut inputs: Vec<Bytes>) -> Result<Arc<[Product]>, Failure> {
        if let Shelf::Shared(store) = &self.shelf {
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
        let (artifact, contents) = match &self.shelf {
            _ if contents.len() as u64 <= SMALL => (Artifact::of(&contents), Some(contents)),
            Shelf::Shared(store) => (store.put(&contents)?, None),
            // The file's pages can be dropped while the upload waits; the task's own cannot.
            Shelf::Own { objects, .. } => {
                let artifact = objects.put(&contents)?;
                (artifact, Some(objects.get(artifact)?.unwrap_or(contents)))
            }
        };
        Ok(Product { name, artifact, contents })
    }
}
