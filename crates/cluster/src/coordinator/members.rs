//! These services admit and expel members.

use std::sync::Arc;
use std::time::Duration;

use orchestrator_cluster_proto::{
    self as proto, enrolment_server::Enrolment, members_server::Members,
};
use tonic::{Request, Response, Status};

use super::access::caller;
use super::{Reply, Services};
use crate::error::own_fault;
use crate::identity::Authority;
use crate::wire::required;
use crate::{lock, unblock};

impl Services {
    /// The authority writes its register before it answers, which may take a while.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Authority) -> Result<T, Status> + Send + 'static,
    ) -> Reply<T> {
        let authority = self.0.authority().map(Arc::clone);
        let authority =
            authority.ok_or_else(|| Status::unimplemented("an embedded run has no members"))?;
        unblock(move || question(&authority)).await.map(Response::new)
    }
}

#[tonic::async_trait]
impl Enrolment for Services {
    async fn join(&self, request: Request<proto::JoinRequest>) -> Reply<proto::Admission> {
        let proto::JoinRequest { secret, request } = request.into_inner();
        self.ask(move |authority| authority.enrol(&secret, &required(request)?.der)).await
    }
}

#[tonic::async_trait]
impl Members for Services {
    async fn renew(&self, request: Request<proto::SigningRequest>) -> Reply<proto::Admission> {
        let caller = caller(&request)?;
        self.ask(move |authority| authority.renew(&caller, &request.get_ref().der)).await
    }

    async fn get_overview(&self, request: Request<proto::Nothing>) -> Reply<proto::Overview> {
        Ok(Response::new(self.0.overview(&caller(&request)?)))
    }

    async fn invite(&self, request: Request<proto::InviteRequest>) -> Reply<proto::Token> {
        let proto::InviteRequest { grants, valid_seconds } = request.into_inner();
        self.ask(move |authority| {
            authority.invite(required(grants)?, Duration::from_secs(valid_seconds))
        })
        .await
    }

    async fn list_invitations(&self, _: Request<proto::Nothing>) -> Reply<proto::InvitationList> {
        self.ask(|authority| Ok(proto::InvitationList { invitations: authority.invitations() }))
            .await
    }

    async fn withdraw(&self, request: Request<proto::WithdrawRequest>) -> Reply<proto::Nothing> {
        let id = request.into_inner().id;
        self.ask(move |authority| authority.withdraw(&id).map(|()| proto::Nothing {})).await
    }

    async fn list(&self, _: Request<proto::Nothing>) -> Reply<proto::MemberList> {
        self.ask(|authority| Ok(proto::MemberList { members: authority.members() })).await
    }

    async fn revoke(&self, request: Request<proto::RevokeRequest>) -> Reply<proto::Revocation> {
        let proto::RevokeRequest { id, discard } = request.into_inner();
        let revoked = id.clone();
        self.ask(move |authority| authority.revoke(&revoked)).await?;
        // A session that is still ending could commit one more output.
        loop {
            let session = lock(&self.0.scheduling)
                .sessions
                .values()
                .find_map(|session| (session.caller.id == id).then(|| session.ended.clone()));
            let Some(ended) = session else { break };
            ended.cancelled().await;
        }
        let mut discarded_tasks = 0;
        if discard {
            let coordinator = self.0.clone();
            let discard = move || {
                let discarded = coordinator.store.discard(&id)?;
                lock(&coordinator.runs).values().for_each(|run| run.tainted.notify_one());
                coordinator.evict(coordinator.store_limit).map(|()| discarded)
            };
            discarded_tasks = unblock(discard).await.map_err(own_fault)?;
        }
        Ok(Response::new(proto::Revocation { discarded_tasks }))
    }

    async fn maintain_cache(
        &self,
        request: Request<proto::CacheRequest>,
    ) -> Reply<proto::CacheReport> {
        let coordinator = self.0.clone();
        let report = unblock(move || coordinator.maintain(request.into_inner())).await;
        report.map(Response::new).map_err(own_fault)
    }
}
