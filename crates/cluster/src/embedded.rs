//! An embedded run has a coordinator, a worker and a client in one process. No port is opened.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use orchestrator_store::{Role, Store};
use orchestrator_task::{Driver, Executor};
use tokio_util::sync::CancellationToken;

use crate::coordinator::{self, Coordinator, Mode};
use crate::{
    Capacity, Client, Error, Files, Result, RunStatus, SubmissionFiles, Worker, link, transfer,
};

const PIPE_BYTES: usize = 1 << 20;
const CLOSING_TIME: Duration = Duration::from_secs(10);

pub struct Embedded {
    pub store: PathBuf,
    pub store_limit: u64,
    pub capacity: Capacity,
    pub driver: Arc<dyn Driver>,
    pub executor: Arc<dyn Executor>,
}

impl Embedded {
    /// Runs one submission to its end. Large results come back as memory maps of the store's files.
    pub fn run(self, submission: SubmissionFiles, show: impl FnMut(&RunStatus)) -> Result<Files> {
        let store = Arc::new(Store::open(&self.store, Role::Embedded)?);
        // All messages pass on this one thread, so a task costs few wake-ups of others.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .map_err(orchestrator_task::Failure::system)?;
        let files = runtime.block_on(self.host(store.clone(), submission, show));
        runtime.shutdown_timeout(CLOSING_TIME);
        // The store must be free on return, but after a failure a task may still be writing its
        // output.
        let deadline = Instant::now() + CLOSING_TIME;
        while Arc::strong_count(&store) > 1 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        let flushed = store.flush();
        let files = files?;
        flushed?;
        Ok(files)
    }

    async fn host(
        self,
        store: Arc<Store>,
        submission: SubmissionFiles,
        show: impl FnMut(&RunStatus),
    ) -> Result<Files> {
        let mode = Mode::Embedded { memory: self.capacity.memory };
        let coordinator = Coordinator::start(store.clone(), self.store_limit, self.driver, mode);
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let connections = futures::stream::iter([Ok(far)]).chain(futures::stream::pending());
        tokio::spawn(coordinator::serve(coordinator.clone(), connections));
        tokio::spawn(coordinator.clone().keep_within_limit());
        let channel = link::open(link::endpoint(), Box::new(near)).await?;

        let worker = Arc::new(Worker::embedded(&store, self.capacity, self.executor)?);
        let mut client = Client::embedded(channel.clone());
        let running = async {
            let run = client.submit(submission).await?;
            client.follow(run, show).await?;
            client.list_files(run).await
        };
        let listing = tokio::select! {
            listing = running => listing,
            ended = worker.attend(channel, CancellationToken::new(), Duration::ZERO) => {
                ended.and(Err(Error::Lost("the worker has stopped".to_owned())))
            }
        }?;

        let mut files = Files::new();
        for (name, artifact) in listing {
            files.insert(name, store.get(artifact)?.ok_or_else(|| transfer::lost(artifact))?);
        }
        coordinator.evict_if_due()?;
        Ok(files)
    }
}
