//! This module keeps a store within its limit, and serves `orchestrator cache`.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orchestrator_cluster_proto::{CacheReport, CacheRequest};
use orchestrator_store::{Objects, Result, Role, Store, Usage, role_of};
use orchestrator_task::{Digest, Failure};

use super::Coordinator;
use super::journal::Record;
use crate::{lock, unblock};

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

impl Coordinator {
    pub async fn keep_within_limit(self: Arc<Self>) {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let coordinator = self.clone();
            if let Err(error) = unblock(move || coordinator.evict_if_due()).await {
                tracing::error!("cannot evict: {error}");
            }
        }
    }

    pub fn evict_if_due(&self) -> Result<()> {
        if self.store.is_due(self.store_limit)? { self.evict(self.store_limit) } else { Ok(()) }
    }

    /// Should eviction catch an output on its way to a run, that run finds the loss and recomputes
    /// it.
    pub(super) fn evict(&self, limit: u64) -> Result<()> {
        self.store.evict(limit, || {
            let runs: Vec<_> = lock(&self.runs).values().cloned().collect();
            let mut pinned = HashSet::new();
            for run in runs {
                pinned.extend(lock(&run.artifacts).digests());
                pinned.extend(files(&lock(&run.record)));
            }
            pinned
        })
    }

    pub(super) fn maintain(&self, request: CacheRequest) -> Result<CacheReport> {
        maintain(request, || self.store.usage(), || self.store.verify(), |limit| self.evict(limit))
    }
}

/// Measures, verifies or shrinks a store of any role that no coordinator or embedded run holds.
pub fn maintain_store(
    folder: &Path,
    verify: bool,
    evict_to: Option<u64>,
) -> crate::Result<CacheReport> {
    let request = CacheRequest { verify, evict_to };
    let absent =
        || Failure::input(format!("{} is not a store; name one with --store", folder.display()));
    Ok(match role_of(folder)?.ok_or_else(absent)? {
        Role::Worker => {
            let objects = Objects::open(folder)?;
            maintain(
                request,
                || objects.usage(),
                || objects.verify(),
                |limit| objects.evict(limit),
            )?
        }
        role => {
            let store = Store::open(folder, role)?;
            let journal = store.journal::<Record>()?;
            let evict =
                |limit| store.evict(limit, || journal.values().flatten().flat_map(files).collect());
            maintain(request, || store.usage(), || store.verify(), evict)?
        }
    })
}

fn files(record: &Record) -> impl Iterator<Item = Digest> {
    record.files.values().map(|artifact| artifact.digest)
}

fn maintain(
    request: CacheRequest,
    usage: impl Fn() -> Result<Usage>,
    verify: impl FnOnce() -> Result<u64>,
    evict: impl FnOnce(u64) -> Result<()>,
) -> Result<CacheReport> {
    let damaged = if request.verify { verify()? } else { 0 };
    let before = usage()?;
    let after = request.evict_to.map_or(Ok(before), |limit| evict(limit).and_then(|()| usage()))?;
    let evicted_bytes = before.bytes.saturating_sub(after.bytes);
    Ok(CacheReport { bytes: after.bytes, artifacts: after.artifacts, damaged, evicted_bytes })
}
