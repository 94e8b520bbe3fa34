//! The tests start a coordinator on loopback, and members of it: real workers, and ones that a test
//! steers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orchestrator_cluster_proto::work_client::WorkClient;
use orchestrator_cluster_proto::{self as proto};
use orchestrator_task::{Executor, Share};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

use super::toy::{Plan, Toy, submission};
use crate::{
    Capacity, Client, Files, Grants, Identity, Result, RunStatus, Server, ServerSettings,
    ShutdownPolicy, Worker,
};

const CAPACITY: Capacity = Capacity { threads: 1, memory: 1 << 30 };
pub const HOUR: Duration = Duration::from_secs(3600);

pub struct Consortium {
    folder: TempDir,
    pub admin: Client,
}

pub struct StartedWorker {
    pub toy: Arc<Toy>,
    pub store: PathBuf,
    pub stop: CancellationToken,
    pub ended: JoinHandle<Result<()>>,
}

/// The test writes every message of this session.
pub struct Puppet {
    pub service: WorkClient<Channel>,
    reports: mpsc::UnboundedSender<proto::Report>,
    orders: Streaming<proto::Orders>,
}

pub fn site(name: &str) -> Grants {
    Grants { sites: vec![name.to_owned()], ..Grants::default() }
}

pub fn compute() -> Grants {
    Grants { compute: true, ..Grants::default() }
}

pub fn user(name: &str) -> Grants {
    Grants { user: Some(name.to_owned()), ..Grants::default() }
}

/// Polls until `probe` gives something. The bound is only there to end a test that has failed.
pub async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        if let Some(value) = probe().await {
            return value;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

impl Consortium {
    pub async fn start(driver: Arc<Plan>) -> Self {
        Self::with(driver, |_| {}).await
    }

    pub async fn with(driver: Arc<Plan>, adjust: impl FnOnce(&mut ServerSettings)) -> Self {
        let folder = TempDir::new().unwrap();
        let mut settings = ServerSettings {
            store: folder.path().join("coordinator"),
            store_limit: u64::MAX,
            listen: "127.0.0.1:0".parse().unwrap(),
            advertise: None,
            metrics: None,
            lease: HOUR,
            certificate_lifetime: HOUR,
        };
        adjust(&mut settings);
        tokio::spawn(Server::bind(settings, driver).await.unwrap().serve(std::future::pending()));
        let admin =
            Client::connect(&folder.path().join("coordinator/admin.identity")).await.unwrap();
        Self { folder, admin }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn fresh_path(&self) -> PathBuf {
        self.path(&rand::random::<u64>().to_string())
    }

    pub async fn enrol(&self, grants: Grants) -> Identity {
        Identity::join(&self.admin.invite(grants, HOUR).await.unwrap(), &self.fresh_path())
            .await
            .unwrap()
    }

    pub async fn client(&self, grants: Grants) -> Client {
        Client::connect(self.enrol(grants).await.path()).await.unwrap()
    }

    /// Starts a worker that shares features if it holds a site.
    pub async fn start_worker(&self, grants: Grants) -> StartedWorker {
        let share = (!grants.sites.is_empty()).then_some(Share::Features);
        self.start_worker_as(self.enrol(grants).await, share)
    }

    pub fn start_worker_as(&self, identity: Identity, share: Option<Share>) -> StartedWorker {
        let (toy, store, stop) =
            (Arc::new(Toy::default()), self.fresh_path(), CancellationToken::new());
        let worker =
            Worker::new(&identity, &store, u64::MAX, CAPACITY, share, toy.clone()).unwrap();
        let shutdown = ShutdownPolicy { grace: Duration::from_millis(20), idle: None };
        let ended = tokio::spawn(worker.run(identity, shutdown, stop.clone().cancelled_owned()));
        StartedWorker { toy, store, stop, ended }
    }

    pub async fn submit(&self) -> u64 {
        self.admin.submit(submission()).await.unwrap()
    }

    pub async fn finish(&mut self, run: u64) -> Result<Files> {
        self.admin.follow(run, |_| {}).await?;
        self.admin.results(run).await
    }

    pub async fn run(&mut self) -> Result<Files> {
        let run = self.submit().await;
        self.finish(run).await
    }

    pub async fn status(&self, run: u64) -> RunStatus {
        self.admin.runs().await.unwrap().into_iter().find(|status| status.id == run).unwrap()
    }

    /// Returns once the run's status gives a reason for waiting that holds `phrase`.
    pub async fn waits_for(&self, run: u64, phrase: &str) {
        eventually(async || {
            self.status(run).await.waiting.into_iter().find(|why| why.contains(phrase))
        })
        .await;
    }
}

impl StartedWorker {
    pub async fn has_begun(&self, tasks: usize) {
        eventually(async || (self.begun() >= tasks).then_some(())).await;
    }

    pub fn begun(&self) -> usize {
        self.toy.begun.load(std::sync::atomic::Ordering::SeqCst)
    }

    pub fn release(&self) {
        self.toy.released.store(true, std::sync::atomic::Ordering::SeqCst);
    }
}

impl Puppet {
    pub async fn attend(identity: &Identity) -> Result<Self, Status> {
        let mut service = WorkClient::new(identity.clone().connect().await.unwrap());
        let (reports, outgoing) = mpsc::unbounded_channel();
        let hello = proto::Hello {
            capacity: Some(CAPACITY.offer(Some(Share::Features), Toy::default().kinds())),
            ..Default::default()
        };
        reports.send(proto::Report { hello: Some(hello), ..Default::default() }).unwrap();
        let orders = service.attend(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
        Ok(Self { service, reports, orders })
    }

    /// Returns the first lease of the next orders that have one, or how the session ended.
    pub async fn lease(&mut self) -> Result<proto::Lease, Status> {
        loop {
            if let Some(lease) = self.orders.message().await?.unwrap().leases.into_iter().next() {
                return Ok(lease);
            }
        }
    }

    pub fn answer(&self, lease: u64, form: proto::output::Form) {
        let outputs = [("out".to_owned(), proto::Output { form: Some(form) })].into();
        let outcomes = vec![proto::Outcome { lease, outputs, ..Default::default() }];
        // The session may be over, which is what some tests are about.
        let _ = self.reports.send(proto::Report { outcomes, ..Default::default() });
    }
}
