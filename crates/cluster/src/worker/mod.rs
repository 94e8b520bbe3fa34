//! A worker dials the coordinator, and runs the tasks that it leases.

mod gate;
mod lease;
mod pool;
mod session;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytesize::ByteSize;
use orchestrator_cluster_proto as proto;
use orchestrator_store::{Objects, Store};
use orchestrator_task::{Executor, Failure, KindVersions, Share, Task};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use crate::link::Backoff;
use crate::wire::Wire;
use crate::{Identity, Result, lock, unblock};

const UPKEEP_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub threads: u32,
    /// The running tasks' estimates together stay within this many bytes.
    pub memory: u64,
}

/// This says when a worker stops.
#[derive(Clone, Copy, Debug)]
pub struct ShutdownPolicy {
    /// Running tasks may go on for this long once the worker is told to stop.
    pub grace: Duration,
    /// The worker stops by itself after this long without a task.
    pub idle: Option<Duration>,
}

pub struct Worker {
    capacity: Capacity,
    executor: Arc<dyn Executor>,
    storage: WorkerStore,
    /// Only a worker with a site's data has a gate.
    gate: Option<gate::Gate>,
    pool: pool::Pool,
    /// Each permit stands for 1 KiB.
    memory: Arc<Semaphore>,
    /// The outputs of these computations are not delivered yet. They outlast a broken connection,
    /// so that when the task is leased again it need not start over.
    undelivered: Mutex<HashMap<lease::ComputationKey, lease::Computation>>,
    /// This is `None` while the worker holds a lease.
    idle_since: Mutex<Option<Instant>>,
}

/// A worker keeps its inputs and outputs here.
enum WorkerStore {
    /// An embedded worker uses the coordinator's own store, so that nothing is copied. A task that
    /// is still computing when its run has failed does not keep it open.
    Shared(Weak<Store>),
    Own {
        objects: Arc<Objects>,
        limit: u64,
    },
}

impl Worker {
    /// `share` is `None` for a worker that has no data.
    pub fn new(
        identity: &Identity,
        store: &Path,
        store_limit: u64,
        capacity: Capacity,
        share: Option<Share>,
        executor: Arc<dyn Executor>,
    ) -> Result<Self> {
        let storage =
            WorkerStore::Own { objects: Arc::new(Objects::open(store)?), limit: store_limit };
        let gate = share.map(|share| gate::Gate::open(identity, share, store)).transpose()?;
        Self::assemble(storage, gate, capacity, executor)
    }

    pub(crate) fn embedded(
        store: &Arc<Store>,
        capacity: Capacity,
        executor: Arc<dyn Executor>,
    ) -> Result<Self> {
        Self::assemble(WorkerStore::Shared(Arc::downgrade(store)), None, capacity, executor)
    }

    fn assemble(
        storage: WorkerStore,
        gate: Option<gate::Gate>,
        capacity: Capacity,
        executor: Arc<dyn Executor>,
    ) -> Result<Self> {
        Ok(Self {
            capacity,
            executor,
            storage,
            gate,
            pool: pool::Pool::start(capacity.threads)?,
            memory: Arc::new(Semaphore::new(kibibytes(capacity.memory) as usize)),
            undelivered: Mutex::default(),
            idle_since: Mutex::new(Some(Instant::now())),
        })
    }

    /// Works, and redials whenever that can help, until `stop` resolves and it has drained.
    pub async fn run(
        self,
        identity: Identity,
        shutdown: ShutdownPolicy,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let worker = Arc::new(self);
        let stopping = CancellationToken::new();
        let watch = async {
            tokio::select! {
                () = stop => tracing::info!("draining, as asked"),
                () = worker.upkeep(shutdown.idle) => tracing::info!("leaving, as there is no work"),
            }
            stopping.cancel();
            std::future::pending().await
        };
        tokio::select! {
            outcome = worker.keep_attending(identity, &stopping, shutdown.grace) => outcome,
            never = watch => never,
        }
    }

    async fn keep_attending(
        self: &Arc<Self>,
        mut identity: Identity,
        stop: &CancellationToken,
        grace: Duration,
    ) -> Result<()> {
        let mut backoff = Backoff::new();
        while let Some(dialled) = stop.run_until_cancelled(identity.connect()).await {
            let outcome = match dialled {
                Ok(channel) => {
                    backoff = Backoff::new();
                    tokio::select! {
                        outcome = self.attend(channel.clone(), stop.clone(), grace) => outcome,
                        outcome = keep_renewing(&mut identity, &channel) => outcome,
                    }
                }
                Err(error) => Err(error),
            };
            lock(&self.idle_since).get_or_insert_with(Instant::now);
            if let Err(error) = outcome {
                stop.run_until_cancelled(backoff.outwait(error)).await.transpose()?;
            }
        }
        Ok(())
    }

    /// Keeps the store within its limit. Returns once the worker has been idle for too long.
    async fn upkeep(&self, most_idle: Option<Duration>) {
        let mut is_first = true;
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            let idle = lock(&self.idle_since).map(|since| since.elapsed());
            if idle.zip(most_idle).is_some_and(|(idle, most)| idle > most) {
                return;
            }
            // Short-lived jobs would never add enough to be due, so each looks once.
            if let WorkerStore::Own { objects, limit } = &self.storage
                && (std::mem::take(&mut is_first) || objects.is_due(*limit))
            {
                let (objects, limit) = (objects.clone(), *limit);
                if let Err(error) = unblock(move || objects.evict(limit)).await {
                    tracing::warn!("cannot evict: {error}");
                }
            }
        }
    }
}

impl Capacity {
    pub(crate) fn offer(self, share: Option<Share>, kinds: KindVersions) -> proto::Capacity {
        proto::Capacity {
            threads: self.threads,
            memory: self.memory,
            share: share.to_wire(),
            kinds,
        }
    }
}

async fn keep_renewing(identity: &mut Identity, channel: &Channel) -> Result<()> {
    loop {
        // Waiting at least a second keeps a clock that is far ahead from renewing without pause.
        tokio::time::sleep(identity.until_renewal()?.max(Duration::from_secs(1))).await;
        identity.renew_if_due(channel).await?;
    }
}

pub(crate) fn check_memory(task: &Task, budget: u64) -> Result<(), Failure> {
    if task.memory <= budget {
        return Ok(());
    }
    Err(Failure::input(format!(
        "{} needs an estimated {} of memory, and the budget is {}; raise --memory",
        task.label,
        ByteSize(task.memory),
        ByteSize(budget)
    )))
}

fn kibibytes(bytes: u64) -> u32 {
    (bytes >> 10).try_into().unwrap_or(u32::MAX)
}
