//! The coordinator hosts drivers, and leases their tasks to workers.

mod access;
mod artifacts;
mod cache;
mod journal;
mod leasing;
mod ledgers;
mod members;
mod metrics;
mod overview;
mod progress;
mod runner;
mod runs;
mod server;
mod work;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orchestrator_store::Store;
use orchestrator_task::Driver;
use tokio::sync::Notify;

pub use access::serve;
pub use cache::maintain_store;
pub use server::{Server, ServerSettings, accept};

use crate::identity::{Authority, Sites};
use crate::scheduler::{RunId, Scheduler};

pub struct Coordinator {
    pub store: Arc<Store>,
    store_limit: u64,
    driver: Arc<dyn Driver>,
    mode: Mode,
    scheduling: Mutex<leasing::SchedulerState>,
    /// This wakes the dispatcher, which serves all the events since its last turn with one message.
    changed: Notify,
    runs: Mutex<BTreeMap<RunId, Arc<journal::Run>>>,
    /// Each is kept under its identity, until a worker or launcher of that identity is accepted.
    refused_workers: Mutex<BTreeMap<String, overview::RefusedWorker>>,
    metrics: metrics::Counters,
}

pub enum Mode {
    /// There is one trusted worker, which shares the store. No other will come, and no run is
    /// journalled.
    Embedded {
        memory: u64,
    },
    Consortium {
        authority: Arc<Authority>,
        lease: Duration,
        ledgers: ledgers::Ledgers,
    },
}

/// This handle implements the gRPC services.
#[derive(Clone)]
struct Services(Arc<Coordinator>);

type Reply<T> = Result<tonic::Response<T>, tonic::Status>;

impl Coordinator {
    /// Starts dispatching on the current runtime.
    pub fn start(
        store: Arc<Store>,
        store_limit: u64,
        driver: Arc<dyn Driver>,
        mode: Mode,
    ) -> Arc<Self> {
        // On one machine, a pure function that failed once would fail again.
        let attempts = if matches!(mode, Mode::Embedded { .. }) { 1 } else { 3 };
        let scheduling = leasing::SchedulerState {
            scheduler: Scheduler::new(attempts),
            sessions: HashMap::new(),
            arrivals: HashMap::new(),
        };
        let coordinator = Arc::new(Self {
            store,
            store_limit,
            driver,
            mode,
            scheduling: Mutex::new(scheduling),
            changed: Notify::new(),
            runs: Mutex::default(),
            refused_workers: Mutex::default(),
            metrics: metrics::Counters::default(),
        });
        tokio::spawn(coordinator.clone().keep_dispatching());
        coordinator
    }

    fn authority(&self) -> Option<&Arc<Authority>> {
        match &self.mode {
            Mode::Embedded { .. } => None,
            Mode::Consortium { authority, .. } => Some(authority),
        }
    }

    /// An embedded run has none.
    fn sites(&self) -> Sites {
        self.authority().map(|authority| authority.sites()).unwrap_or_default()
    }

    fn is_embedded(&self) -> bool {
        self.authority().is_none()
    }
}
