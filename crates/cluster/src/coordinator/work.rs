//! Workers call this service.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use orchestrator_cluster_proto::{self as proto, work_server::Work};
use orchestrator_store::{Partial, SMALL};
use orchestrator_task::{Artifact, Digest, Share, SiteName};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::access::caller;
use super::leasing::{Session, not_held};
use super::{Coordinator, Mode, Reply, Services};
use crate::error::own_fault;
use crate::identity::Caller;
use crate::link::version_of;
use crate::scheduler::{Job, LeaseId, Offer, Permissions, WorkerId};
use crate::wire::{Wire, required};
use crate::{limits, lock, transfer, unblock};

#[tonic::async_trait]
impl Work for Services {
    type AttendStream = UnboundedReceiverStream<Result<proto::Orders, Status>>;
    type FetchStream = transfer::Chunks;
    type UploadStream = BoxStream<'static, Result<proto::UploadOffset, Status>>;

    async fn attend(
        &self,
        request: Request<Streaming<proto::Report>>,
    ) -> Reply<Self::AttendStream> {
        let caller = caller(&request)?;
        let version = version_of(request.metadata().as_ref());
        let mut reports = request.into_inner();
        let hello = required(required(reports.message().await?)?.hello)?;
        let offer = self.0.offer(&caller, &hello.name, version, required(hello.capacity)?)?;
        lock(&self.0.refused_workers).remove(&caller.id);

        let (orders, stream) = mpsc::unbounded_channel();
        let lease_milliseconds = self.0.lease().map_or(0, |lease| lease.as_millis() as u64);
        let _ = orders.send(Ok(proto::Orders { lease_milliseconds, leases: Vec::new() }));
        let name = offer.name.clone();
        tracing::info!(identity = caller.id, version = offer.version, "worker {name} connected");
        let worker = {
            let mut scheduling = lock(&self.0.scheduling);
            let stored =
                hello.stored.into_iter().filter_map(|digest| Digest::from_wire(digest).ok());
            let worker = scheduling.scheduler.connect(offer, stored);
            let session = Session {
                caller: caller.clone(),
                orders: orders.clone(),
                delivered: Default::default(),
                ended: CancellationToken::new(),
            };
            scheduling.sessions.insert(worker, session);
            *scheduling.arrivals.entry(caller.id.clone()).or_default() += 1;
            worker
        };
        self.0.changed.notify_one();

        let coordinator = self.0.clone();
        tokio::spawn(async move {
            let ending = caller.unless_revoked(coordinator.listen(worker, &caller, reports)).await;
            coordinator.end_session(worker);
            match ending {
                Ok(()) => tracing::info!(identity = caller.id, "worker {name} left"),
                Err(status) => {
                    coordinator.metrics.lost_workers.inc();
                    tracing::warn!(
                        identity = caller.id,
                        "lost worker {name}: {}",
                        status.message()
                    );
                    let _ = orders.send(Err(status));
                }
            }
        });
        Ok(Response::new(UnboundedReceiverStream::new(stream)))
    }

    async fn fetch(&self, request: Request<proto::FetchRequest>) -> Reply<Self::FetchStream> {
        let caller = caller(&request)?;
        let request = request.into_inner();
        let artifact = Artifact::from_wire(required(request.artifact)?)?;
        let (_, job, ended) = self.0.held(&caller, LeaseId(request.lease))?;
        if !job.task.inputs.contains(&artifact) {
            return Err(Status::permission_denied("the lease does not name this artifact"));
        }
        self.0.metrics.sent_bytes.inc_by(artifact.size.saturating_sub(request.offset));
        transfer::send(self.0.store.clone(), artifact, request.offset, ended)
            .await
            .map(Response::new)
    }

    async fn upload(
        &self,
        request: Request<Streaming<proto::UploadPart>>,
    ) -> Reply<Self::UploadStream> {
        let caller = caller(&request)?;
        let mut parts = request.into_inner();
        let first = required(parts.message().await?)?;
        let (lease, artifact) =
            (LeaseId(first.lease), Artifact::from_wire(required(first.artifact)?)?);
        let (worker, _, ended) = self.0.held(&caller, lease)?;
        if artifact.size <= SMALL || artifact.size > limits::ARTIFACT {
            let message = format!("an upload has between {SMALL} and {} bytes", limits::ARTIFACT);
            return Err(Status::out_of_range(message));
        }
        let objects = self.0.store.objects().clone();
        let partial = unblock(move || Partial::resume(objects, artifact, &caller.id)).await;
        let partial = partial.map_err(own_fault)?;
        let offset = partial.offset();

        let coordinator = self.0.clone();
        let receive = async move {
            let data = parts.map(|part| part.map(|part| part.data));
            let received = ended.run_until_cancelled(transfer::receive(partial, data)).await;
            received.ok_or_else(not_held)??.map_err(own_fault)?;
            coordinator.metrics.received_bytes.inc_by(artifact.size - offset);
            let mut scheduling = lock(&coordinator.scheduling);
            let session = scheduling.sessions.get_mut(&worker).ok_or_else(not_held)?;
            session.delivered.entry(lease).or_default().push(artifact);
            Ok(proto::UploadOffset { offset: artifact.size })
        };
        // Receiving runs apart from the reply, so that the end of the session frees a stalled
        // transfer's file.
        let receiving = tokio::spawn(receive);
        let start = futures::stream::iter([Ok(proto::UploadOffset { offset })]);
        let end = futures::stream::once(async { receiving.await.map_err(own_fault)? });
        Ok(Response::new(start.chain(end).boxed()))
    }

    async fn get_demand(&self, request: Request<proto::Capacity>) -> Reply<proto::Demand> {
        let caller = caller(&request)?;
        let offer = self.0.offer(&caller, "", String::new(), request.into_inner())?;
        lock(&self.0.refused_workers).remove(&caller.id);
        let scheduling = lock(&self.0.scheduling);
        let sessions = scheduling.arrivals.get(&caller.id).copied().unwrap_or(0);
        Ok(Response::new(proto::Demand { tasks: scheduling.scheduler.demand(&offer), sessions }))
    }
}

impl Coordinator {
    /// An embedded worker cannot vanish alone, and may be suspended with its laptop.
    fn lease(&self) -> Option<Duration> {
        match self.mode {
            Mode::Embedded { .. } => None,
            Mode::Consortium { lease, .. } => Some(lease),
        }
    }

    /// What a worker may run follows from its grants; only its size and the kinds that it knows are
    /// taken on its word.
    fn offer(
        &self,
        caller: &Caller,
        name: &str,
        version: String,
        capacity: proto::Capacity,
    ) -> Result<Offer, Status> {
        let share = Option::<Share>::from_wire(capacity.share)?;
        let permissions = if self.is_embedded() {
            Permissions::Everything
        } else {
            let sites = caller.grants.sites.iter().cloned().map(SiteName).collect();
            Permissions::Granted { sites, share, compute: caller.grants.compute }
        };
        let name = name.chars().filter(|letter| !letter.is_control()).take(100).collect();
        let threads = capacity.threads.clamp(1, 4096);
        let kinds = (!self.is_embedded()).then_some(capacity.kinds);
        Ok(Offer { name, version, permissions, threads, memory: capacity.memory, kinds })
    }

    /// Takes a worker's reports until it leaves or falls silent.
    async fn listen(
        &self,
        worker: WorkerId,
        caller: &Caller,
        mut reports: Streaming<proto::Report>,
    ) -> Result<(), Status> {
        loop {
            let report = match self.lease() {
                Some(lease) => {
                    tokio::time::timeout(lease, reports.message()).await.map_err(|_| {
                        Status::deadline_exceeded(format!(
                            "no heartbeat for {lease:?}, so its leases expired"
                        ))
                    })?
                }
                None => reports.message().await,
            };
            let report = report.map_err(|status| Status::unavailable(status.message()))?;
            let Some(report) = report else { return Ok(()) };
            if report.draining {
                lock(&self.scheduling).scheduler.drain(worker);
            }
            if report.heartbeat {
                let _ =
                    lock(&self.scheduling).sessions[&worker].orders.send(Ok(Default::default()));
                continue;
            }
            for outcome in report.outcomes {
                self.conclude(worker, caller, outcome)?;
            }
            self.changed.notify_one();
        }
    }

    /// Returns the holder, the job and the end of the session, of a lease that the caller holds.
    fn held(
        &self,
        caller: &Caller,
        lease: LeaseId,
    ) -> Result<(WorkerId, Arc<Job>, CancellationToken), Status> {
        let scheduling = lock(&self.scheduling);
        let (worker, job) = scheduling.scheduler.lease(lease).ok_or_else(not_held)?;
        let session =
            scheduling.sessions.get(&worker).filter(|session| session.caller.id == caller.id);
        Ok((worker, job.clone(), session.ok_or_else(not_held)?.ended.clone()))
    }
}
