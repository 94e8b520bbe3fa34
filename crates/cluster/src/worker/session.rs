//! A session lasts for one connection, on which leases come in, and outcomes and heartbeats go out.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use orchestrator_cluster_proto::work_client::WorkClient;
use orchestrator_cluster_proto::{self as proto, Report};
use orchestrator_task::Failure;
use prost::Message;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use super::{Worker, WorkerStore};
use crate::scheduler::REMEMBERED;
use crate::transfer::BATCH_BYTES;
use crate::wire::Wire;
use crate::{Error, Result, limits, lock, unblock};

const HEARTBEATS_PER_LEASE: u32 = 6;
/// An outcome may wait this long to be sent with others, while the threads have enough to do.
const LINGER: Duration = Duration::from_millis(4);
/// The coordinator may take this long to acknowledge a worker's leaving.
const FAREWELL: Duration = Duration::from_secs(2);
const CONCURRENT_FETCHES: usize = 8;
const MOST_UNDELIVERED: usize = 1024;

/// The leases of a session share this.
pub struct Session {
    pub worker: Arc<Worker>,
    pub service: WorkClient<Channel>,
    /// Once this is cancelled, no more tasks start.
    pub closing: CancellationToken,
    /// An input's digest chooses its lock, so that an input that several tasks need is fetched
    /// once.
    pub fetching: [tokio::sync::Mutex<()>; CONCURRENT_FETCHES],
}

/// Outcomes wait here until they are sent.
struct Outbox {
    reports: mpsc::UnboundedSender<Report>,
    next: Report,
    bytes: usize,
    due: Option<Instant>,
}

impl Outbox {
    fn push(&mut self, outcome: proto::Outcome) {
        self.bytes += outcome.encoded_len();
        self.next.outcomes.push(outcome);
        self.due.get_or_insert_with(|| Instant::now() + LINGER);
        if self.bytes > BATCH_BYTES {
            self.send();
        }
    }

    /// If the stream is gone, the incoming side says why.
    fn send(&mut self) {
        let _ = self.reports.send(std::mem::take(&mut self.next));
        (self.bytes, self.due) = (0, None);
    }
}

impl Worker {
    /// Ends well only after `stop`, once the running tasks are done or `grace` has passed.
    pub(crate) async fn attend(
        self: &Arc<Self>,
        channel: Channel,
        stop: CancellationToken,
        grace: Duration,
    ) -> Result<()> {
        let session = Arc::new(Session {
            worker: self.clone(),
            service: WorkClient::new(channel).max_decoding_message_size(limits::MESSAGE),
            closing: stop.child_token(),
            fetching: Default::default(),
        });
        let _closes = session.closing.clone().drop_guard();
        let (reports, outgoing) = mpsc::unbounded_channel();
        let mut outbox = Outbox { reports, next: Report::default(), bytes: 0, due: None };
        let greeting = async {
            let hello = Report { hello: Some(self.hello().await?), ..Report::default() };
            let outgoing =
                futures::stream::iter([hello]).chain(UnboundedReceiverStream::new(outgoing));
            let mut orders = session.service.clone().attend(outgoing).await?.into_inner();
            let welcome = orders.message().await?.ok_or_else(dismissed)?;
            Ok::<_, Error>((orders, Duration::from_millis(welcome.lease_milliseconds)))
        };
        let Some((mut orders, lease)) = stop.run_until_cancelled(greeting).await.transpose()?
        else {
            return Ok(());
        };
        tracing::info!("connected to the coordinator");

        let mut heartbeat =
            tokio::time::interval((lease / HEARTBEATS_PER_LEASE).max(Duration::from_millis(1)));
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut leases = JoinSet::new();
        let (mut deadline, mut unanswered) = (None, 0);
        while deadline.is_none() || !leases.is_empty() {
            tokio::select! {
                biased;
                () = stop.cancelled(), if deadline.is_none() => {
                    deadline = Some(Instant::now() + grace);
                    outbox.next.draining = true;
                    outbox.send();
                }
                message = orders.message() => {
                    unanswered = 0;
                    for lease in message?.ok_or_else(dismissed)?.leases {
                        leases.spawn(session.clone().serve(lease));
                    }
                }
                _ = heartbeat.tick(), if !lease.is_zero() => {
                    if unanswered > HEARTBEATS_PER_LEASE {
                        return Err(Error::Lost(format!("it has been silent for {lease:?}")));
                    }
                    unanswered += 1;
                    let _ = outbox.reports.send(Report { heartbeat: true, ..Report::default() });
                }
                Some(first) = leases.join_next() => {
                    for outcome in std::iter::once(first).chain(std::iter::from_fn(|| leases.try_join_next())) {
                        outbox.push(outcome.map_err(Failure::system)??);
                    }
                    // The scheduler leases this far ahead only while tasks are short.
                    if leases.len() < 3 * self.capacity.threads as usize {
                        outbox.send();
                    }
                }
                () = until(outbox.due) => outbox.send(),
                () = until(deadline) => break,
            }
            let mut idle_since = lock(&self.idle_since);
            *idle_since = leases.is_empty().then(|| idle_since.unwrap_or_else(Instant::now));
        }
        outbox.send();
        drop(outbox);
        let acknowledged = async { while let Ok(Some(_)) = orders.message().await {} };
        let _ = tokio::time::timeout(FAREWELL, acknowledged).await;
        Ok(())
    }

    async fn hello(&self) -> Result<proto::Hello> {
        {
            let mut undelivered = lock(&self.undelivered);
            if undelivered.len() > MOST_UNDELIVERED {
                undelivered.clear();
            }
        }
        // A site does not tell what its store holds: a hash is enough to name an input.
        let stored = match (&self.storage, &self.gate) {
            (WorkerStore::Own { objects, .. }, None) => {
                let objects = objects.clone();
                unblock(move || objects.list()).await?
            }
            _ => Vec::new(),
        };
        let share = self.gate.as_ref().map(|gate| gate.share);
        Ok(proto::Hello {
            name: process_name(),
            capacity: Some(self.capacity.offer(share, self.executor.kinds())),
            stored: stored
                .iter()
                .take(REMEMBERED)
                .map(|artifact| artifact.digest.to_wire())
                .collect(),
        })
    }
}

pub fn process_name() -> String {
    format!("{}/{}", orchestrator_store::host_name(), std::process::id())
}

async fn until(instant: Option<Instant>) {
    match instant {
        Some(instant) => tokio::time::sleep_until(instant).await,
        None => std::future::pending().await,
    }
}

fn dismissed() -> Error {
    Error::Lost("it ended the session".to_owned())
}
