//! Artifacts cross the network in chunks, from any offset, and are checked on arrival.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use orchestrator_cluster_proto::Chunk;
use orchestrator_store::{Partial, SMALL, Store};
use orchestrator_task::{Artifact, Failure};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::error::own_fault;
use crate::unblock;

/// A chunk is small enough that heartbeats slip in between, and that 200 transfers take little
/// memory.
const CHUNK_BYTES: usize = 256 << 10;
/// A message of leases or outcomes is sent once it holds this much.
pub const BATCH_BYTES: usize = 1 << 20;

pub type Chunks = BoxStream<'static, Result<Chunk, Status>>;

pub fn lost(artifact: Artifact) -> Failure {
    Failure::system(format!(
        "the store has lost the artifact {}, or it was damaged; submitting again recomputes it",
        artifact.digest
    ))
}

pub fn split(contents: Bytes) -> impl Iterator<Item = Bytes> {
    let starts = (0..contents.len()).step_by(CHUNK_BYTES);
    starts.map(move |start| contents.slice(start..contents.len().min(start + CHUNK_BYTES)))
}

/// Streams a stored artifact from `offset` on, for as long as the caller may have it.
pub async fn send(
    store: Arc<Store>,
    artifact: Artifact,
    offset: u64,
    until: CancellationToken,
) -> Result<Chunks, Status> {
    if offset > artifact.size {
        return Err(Status::out_of_range("the offset lies past the artifact's end"));
    }
    let missing = || own_fault(lost(artifact));
    if artifact.size <= SMALL {
        let contents = store.get(artifact).map_err(own_fault)?.ok_or_else(missing)?;
        return Ok(
            futures::stream::iter([Ok(Chunk { data: contents.slice(offset as usize..) })]).boxed()
        );
    }
    let file = Arc::new(
        unblock(move || store.file(artifact)).await.map_err(own_fault)?.ok_or_else(missing)?,
    );
    let read = move |start: u64| {
        let file = file.clone();
        unblock(move || {
            let mut data = vec![0; CHUNK_BYTES.min((artifact.size - start) as usize)];
            file.read_exact_at(&mut data, start).map_err(own_fault)?;
            Ok(Chunk { data: data.into() })
        })
    };
    let starts = futures::stream::iter((offset..artifact.size).step_by(CHUNK_BYTES));
    Ok(starts.then(read).take_until(until.cancelled_owned()).boxed())
}

/// Reads as many chunks as the artifact lacks. The outer error is the connection's, and the inner
/// one the store's.
pub async fn receive(
    mut partial: Partial,
    mut chunks: impl Stream<Item = Result<Bytes, Status>> + Unpin,
) -> Result<orchestrator_store::Result<()>, Status> {
    while partial.missing() > 0 {
        let data = chunks.next().await.ok_or_else(cut_short)??;
        match unblock(move || partial.append(&data).map(|()| partial)).await {
            Ok(longer) => partial = longer,
            Err(error) => return Ok(Err(error)),
        }
    }
    Ok(unblock(move || partial.finish()).await)
}

pub fn cut_short() -> Status {
    Status::aborted("a transfer was cut short")
}
