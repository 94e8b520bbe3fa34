//! Users call this service.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use futures::StreamExt;
use futures::stream::BoxStream;
use orchestrator_cluster_proto::{self as proto, RunState, runs_server::Runs};
use orchestrator_store::{Partial, SMALL};
use orchestrator_task::{Artifact, Outputs, Submission};
use tonic::{Request, Response, Status, Streaming};

use super::access::caller;
use super::journal::Run;
use super::{Coordinator, Reply, Services};
use crate::error::own_fault;
use crate::identity::Caller;
use crate::scheduler::RunId;
use crate::wire::{Wire, required};
use crate::{limits, lock, transfer, unblock};

const WATCH_INTERVAL: Duration = Duration::from_millis(250);

#[tonic::async_trait]
impl Runs for Services {
    type WatchStream = BoxStream<'static, Result<proto::RunStatus, Status>>;
    type DownloadStream = transfer::Chunks;

    async fn submit(&self, request: Request<Streaming<proto::SubmitPart>>) -> Reply<proto::RunId> {
        let caller = caller(&request)?;
        let mut parts = request.into_inner();
        let header = required(required(parts.message().await?)?.header)?;
        let assets = Outputs::from_wire(header.assets)?;
        let name = header.name.chars().filter(|letter| !letter.is_control()).take(200).collect();
        let submission = Submission { name, request: header.request, assets };
        check_size(&submission)?;
        // Even what the store has must be sent: else naming a hash would make any artifact one's own.
        for &asset in submission.assets.values() {
            caller.unless_revoked(self.0.receive_asset(&caller, asset, &mut parts)).await?;
        }
        let coordinator = self.0.clone();
        let run = unblock(move || coordinator.accept(caller.name(), submission)).await?;
        Ok(Response::new(proto::RunId { id: run.0 }))
    }

    async fn watch(&self, request: Request<proto::RunId>) -> Reply<Self::WatchStream> {
        let caller = caller(&request)?;
        let watch = (self.0.clone(), self.0.run(request.get_ref().id)?, caller);
        let statuses = futures::stream::try_unfold(Some((watch, Duration::ZERO)), |state| async {
            let Some(((coordinator, run, caller), pause)) = state else { return Ok(None) };
            let waiting =
                async { Ok(tokio::time::timeout(pause, run.ended.cancelled()).await.is_ok()) };
            let has_ended = caller.unless_revoked(waiting).await?;
            let mut status = coordinator.status_for(&caller, &run);
            if !has_ended {
                status.set_state(RunState::Running);
            }
            Ok(Some((status, (!has_ended).then_some(((coordinator, run, caller), WATCH_INTERVAL)))))
        });
        Ok(Response::new(statuses.boxed()))
    }

    async fn list(&self, request: Request<proto::Nothing>) -> Reply<proto::RunList> {
        Ok(Response::new(proto::RunList { runs: self.0.runs_for(&caller(&request)?) }))
    }

    async fn cancel(&self, request: Request<proto::RunId>) -> Reply<proto::Nothing> {
        let run = self.0.own_run(&caller(&request)?, request.get_ref().id)?;
        if run.ended.is_cancelled() {
            return Err(Status::failed_precondition(format!("run {} has already ended", run.id.0)));
        }
        run.cancelled.cancel();
        run.ended.cancelled().await;
        Ok(Response::new(proto::Nothing {}))
    }

    async fn list_files(&self, request: Request<proto::RunId>) -> Reply<proto::FileList> {
        let run = self.0.own_run(&caller(&request)?, request.get_ref().id)?;
        Ok(Response::new(proto::FileList { files: results(&run, Wire::to_wire)? }))
    }

    async fn download(
        &self,
        request: Request<proto::DownloadRequest>,
    ) -> Reply<Self::DownloadStream> {
        let caller = caller(&request)?;
        let request = request.into_inner();
        let run = self.0.own_run(&caller, request.run)?;
        let artifact = results(&run, |files| files.get(&request.file).copied())?;
        let artifact = artifact.ok_or_else(|| Status::not_found("the run has no such file"))?;
        transfer::send(self.0.store.clone(), artifact, request.offset, caller.revoked)
            .await
            .map(Response::new)
    }
}

impl Coordinator {
    pub(super) fn runs_for(&self, caller: &Caller) -> Vec<proto::RunStatus> {
        let runs: Vec<_> = lock(&self.runs).values().cloned().collect();
        runs.iter().map(|run| self.status_for(caller, run)).collect()
    }

    fn run(&self, id: u64) -> Result<Arc<Run>, Status> {
        let unknown =
            || Status::not_found(format!("there is no run {id}; `orchestrator status` lists them"));
        lock(&self.runs).get(&RunId(id)).cloned().ok_or_else(unknown)
    }

    fn own_run(&self, caller: &Caller, id: u64) -> Result<Arc<Run>, Status> {
        let run = self.run(id)?;
        let owner = lock(&run.record).status.owner.clone();
        if !caller.speaks_for(&owner) {
            return Err(Status::permission_denied(format!("run {id} belongs to {owner}")));
        }
        Ok(run)
    }

    /// Everyone sees what occupies the workers, but a failure may quote the owner's data.
    fn status_for(&self, caller: &Caller, run: &Run) -> proto::RunStatus {
        let mut status = self.status(run);
        // A run whose record is damaged has no owner.
        if !status.owner.is_empty() && !caller.speaks_for(&status.owner) {
            status.failure = None;
        }
        status
    }

    async fn receive_asset(
        &self,
        caller: &Caller,
        asset: Artifact,
        parts: &mut Streaming<proto::SubmitPart>,
    ) -> Result<(), Status> {
        let mut data = parts.map(|part| part.map(|part| part.data));
        if asset.size > SMALL {
            // Each submission counts as a sender of its own, since a submission always starts from
            // its first byte.
            let sender = format!("{} {}", caller.id, rand::random::<u64>());
            let partial =
                Partial::resume(self.store.objects().clone(), asset, &sender).map_err(own_fault)?;
            return transfer::receive(partial, data).await?.map_err(own_fault);
        }
        let contents =
            if asset.size == 0 { Default::default() } else { required(data.next().await)?? };
        if Artifact::of(&contents) != asset {
            return Err(Status::invalid_argument(
                "a file does not have the hash that was given for it",
            ));
        }
        self.store.put(&contents).map(drop).map_err(own_fault)
    }
}

fn results<T>(run: &Run, read: impl FnOnce(&Outputs) -> T) -> Result<T, Status> {
    let record = lock(&run.record);
    if record.status.state() != RunState::Done {
        return Err(Status::failed_precondition(format!("run {} has no results", run.id.0)));
    }
    Ok(read(&record.files))
}

fn check_size(submission: &Submission) -> Result<(), Status> {
    let assets =
        submission.assets.values().fold(0, |sum: u64, asset| sum.saturating_add(asset.size));
    let sizes = [
        ("the workflow takes", submission.request.len() as u64, limits::WORKFLOW as u64),
        ("the files that the workflow names take", assets, limits::ASSETS),
    ];
    match sizes.into_iter().find(|(_, size, limit)| size > limit) {
        Some((what, size, limit)) => Err(Status::invalid_argument(format!(
            "{what} {}, and the limit is {}; split the workflow",
            ByteSize(size),
            ByteSize(limit)
        ))),
        None => Ok(()),
    }
}
