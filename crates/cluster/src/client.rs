//! A client calls the coordinator's services for a user or an administrator.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use orchestrator_cluster_proto::members_client::MembersClient;
use orchestrator_cluster_proto::runs_client::RunsClient;
use orchestrator_cluster_proto::{self as proto, Nothing, RunId};
use orchestrator_task::{Artifact, Failure, Outputs};
use tonic::transport::Channel;

use crate::link::Backoff;
use crate::wire::Wire;
use crate::{
    CacheReport, Error, Grants, Identity, Invitation, Member, Overview, Result, RunState,
    RunStatus, identity, limits, transfer,
};

/// These are the contents of files, by relative path.
pub type Files = BTreeMap<String, Bytes>;

/// This is a submission together with the contents of its assets.
pub struct SubmissionFiles {
    pub name: String,
    pub request: Bytes,
    pub assets: Files,
}

pub struct Client {
    channel: Channel,
    /// This is `None` when embedded, where there is nobody to redial.
    identity: Option<Identity>,
}

impl Client {
    pub async fn connect(identity: &Path) -> Result<Self> {
        let mut identity = Identity::load(identity)?;
        Ok(Self { channel: identity.connect().await?, identity: Some(identity) })
    }

    pub(crate) fn embedded(channel: Channel) -> Self {
        Self { channel, identity: None }
    }

    /// Starts a run, and returns its number.
    pub async fn submit(&self, submission: SubmissionFiles) -> Result<u64> {
        let named =
            |(name, contents): (&String, &Bytes)| (name.clone(), Artifact::of(contents).to_wire());
        let assets = submission.assets.iter().map(named).collect();
        let header = proto::Header { name: submission.name, request: submission.request, assets };
        let mut parts = vec![proto::SubmitPart { header: Some(header), data: Bytes::new() }];
        let chunks = submission.assets.into_values().flat_map(transfer::split);
        parts.extend(chunks.map(|data| proto::SubmitPart { header: None, data }));
        Ok(self.runs_service().submit(futures::stream::iter(parts)).await?.get_ref().id)
    }

    /// Shows each status until the run has ended, through any restart of the coordinator, and
    /// fails if the run did.
    pub async fn follow(&mut self, run: u64, mut show: impl FnMut(&RunStatus)) -> Result<()> {
        let last = loop {
            match self.watch(run, &mut show).await {
                Ok(last) => break last,
                Err(error) => self.redial(error).await?,
            }
        };
        match (last.state(), last.failure) {
            (RunState::Done, _) => Ok(()),
            (_, Some(failure)) => Err(Failure::from_wire(failure)?.into()),
            (RunState::Cancelled, _) => {
                Err(Failure::system(format!("run {run} was cancelled")).into())
            }
            _ => Err(Failure::system(format!("run {run} failed; its owner can see why")).into()),
        }
    }

    /// Downloads a finished run's files.
    pub async fn results(&mut self, run: u64) -> Result<Files> {
        let listing = loop {
            match self.list_files(run).await {
                Ok(listing) => break listing,
                Err(error) => self.redial(error).await?,
            }
        };
        let mut files = Files::new();
        for (name, artifact) in listing {
            let mut contents = Vec::new();
            while let Err(error) = self.download(run, &name, artifact, &mut contents).await {
                self.redial(error).await?;
            }
            if Artifact::of(&contents) != artifact {
                return Err(orchestrator_store::Error::Mismatch(artifact.digest).into());
            }
            files.insert(name, contents.into());
        }
        Ok(files)
    }

    pub async fn runs(&self) -> Result<Vec<RunStatus>> {
        Ok(self.runs_service().list(Nothing {}).await?.into_inner().runs)
    }

    pub async fn cancel(&self, run: u64) -> Result<()> {
        self.runs_service().cancel(RunId { id: run }).await?;
        Ok(())
    }

    /// Returns as much of the consortium as this identity may see.
    pub async fn overview(&self) -> Result<Overview> {
        Ok(self.members_service().get_overview(Nothing {}).await?.into_inner())
    }

    /// Renews the certificate if it is due, as a client that stays connected for weeks must.
    pub async fn renew_if_due(&mut self) -> Result<()> {
        let Some(identity) = &mut self.identity else { return Ok(()) };
        identity.renew_if_due(&self.channel).await
    }

    /// Returns a token that works once.
    pub async fn invite(&self, grants: Grants, valid: Duration) -> Result<String> {
        let request = proto::InviteRequest { grants: Some(grants), valid_seconds: valid.as_secs() };
        Ok(identity::write_token(self.members_service().invite(request).await?.get_ref()))
    }

    /// Returns the invitations that can still be used.
    pub async fn invitations(&self) -> Result<Vec<Invitation>> {
        Ok(self.members_service().list_invitations(Nothing {}).await?.into_inner().invitations)
    }

    pub async fn withdraw(&self, id: String) -> Result<()> {
        self.members_service().withdraw(proto::WithdrawRequest { id }).await?;
        Ok(())
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(self.members_service().list(Nothing {}).await?.into_inner().members)
    }

    /// Returns how many cached tasks were discarded.
    pub async fn revoke(&self, id: String, discard: bool) -> Result<u64> {
        let request = proto::RevokeRequest { id, discard };
        Ok(self.members_service().revoke(request).await?.get_ref().discarded_tasks)
    }

    pub async fn maintain_cache(&self, verify: bool, evict_to: Option<u64>) -> Result<CacheReport> {
        let request = proto::CacheRequest { verify, evict_to };
        Ok(self.members_service().maintain_cache(request).await?.into_inner())
    }

    /// Gets a new connection if `error` is one that passes, and gives it back if not.
    pub async fn redial(&mut self, mut error: Error) -> Result<()> {
        let Some(identity) = &mut self.identity else { return Err(error) };
        let mut backoff = Backoff::new();
        self.channel = loop {
            backoff.outwait(error).await?;
            match identity.connect().await {
                Ok(channel) => break channel,
                Err(next) => error = next,
            }
        };
        Ok(())
    }

    pub(crate) async fn list_files(&self, run: u64) -> Result<Outputs> {
        let listing = self.runs_service().list_files(RunId { id: run }).await?;
        Ok(Outputs::from_wire(listing.into_inner().files)?)
    }

    async fn watch(&self, run: u64, show: &mut impl FnMut(&RunStatus)) -> Result<RunStatus> {
        let mut statuses = self.runs_service().watch(RunId { id: run }).await?.into_inner();
        loop {
            let status = statuses.message().await?.ok_or_else(transfer::cut_short)?;
            show(&status);
            if status.state() != RunState::Running {
                return Ok(status);
            }
        }
    }

    /// Goes on from what `contents` holds.
    async fn download(
        &self,
        run: u64,
        file: &str,
        artifact: Artifact,
        contents: &mut Vec<u8>,
    ) -> Result<()> {
        let request =
            proto::DownloadRequest { run, file: file.to_owned(), offset: contents.len() as u64 };
        let mut chunks = self.runs_service().download(request).await?.into_inner();
        while (contents.len() as u64) < artifact.size {
            contents
                .extend_from_slice(&chunks.message().await?.ok_or_else(transfer::cut_short)?.data);
        }
        // Reading to the end closes the stream in good order.
        chunks.message().await?;
        Ok(())
    }

    fn runs_service(&self) -> RunsClient<Channel> {
        RunsClient::new(self.channel.clone()).max_decoding_message_size(limits::MESSAGE)
    }

    fn members_service(&self) -> MembersClient<Channel> {
        MembersClient::new(self.channel.clone()).max_decoding_message_size(limits::MESSAGE)
    }
}
