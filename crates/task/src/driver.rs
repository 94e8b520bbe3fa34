//! A driver plans a study on the coordinator, and a runner gets its tasks done.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Artifact, Failure, Outputs, Provenance, SiteName, Task};

/// Turns a submission into tasks, and their outputs into result files.
///
/// A driver is deterministic: a restarted coordinator calls it again, and the cache answers every
/// task that had finished. It keeps a bounded number of calls to [`Runner::run`] open, so a plan
/// of any size unfolds only as fast as it is worked off. Dropping the future cancels the run.
#[async_trait]
pub trait Driver: Send + Sync {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure>;
}

/// A user hands this to the coordinator to start a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    /// The name only appears in listings.
    pub name: String,
    /// Only the driver reads this.
    pub request: Bytes,
    /// These files came with the workflow, which gives them these paths.
    pub assets: Outputs,
}

/// This tells a run's sites which run it is, and who submitted it.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub run: u64,
    pub user: String,
    /// The run itself is among these.
    pub runs_in_progress: Vec<u64>,
}

/// The coordinator offers these services to the driver of one run. Whatever it returns stays stored
/// until the run ends.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Returns the task's outputs, from the cache or from a worker. Equal keys are executed once.
    async fn run(&self, task: Task) -> Result<Outputs, Failure>;

    async fn read(&self, artifact: Artifact) -> Result<Bytes, Failure>;

    async fn write(&self, bytes: Bytes, provenance: Provenance) -> Result<Artifact, Failure>;

    /// Announces `tasks` coming calls to [`Runner::run`] of one kind, whose costs sum to `cost`,
    /// so that progress has a total.
    fn expect(&self, kind: &str, tasks: u64, cost: f64);

    /// Returns how many distinct cacheable tasks of this run were `(executed, found in the cache)`
    /// so far.
    fn counts(&self) -> (u64, u64);

    /// Returns the most memory that any worker offers to a task at present, if there is a worker.
    fn largest_memory(&self) -> Option<u64> {
        None
    }

    fn origin(&self) -> Origin {
        Origin::default()
    }

    /// Shows in the run's status why it waits for a site, or with `None` that it no longer does.
    fn set_waiting(&self, _site: &SiteName, _reason: Option<String>) {}

    async fn pause(&self, _time: Duration) {}

    /// Returns the last mark that [`Runner::remember_ledger`] was given for the site, by any run.
    fn ledger_of(&self, _site: &SiteName) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// Keeps a site's own mark of its ledger for good.
    fn remember_ledger(&self, _site: &SiteName, _mark: &str) -> Result<(), Failure> {
        Ok(())
    }

    /// Returns the sites that have joined the consortium, in order. An embedded run has `None`,
    /// since its one worker holds every site.
    fn sites(&self) -> Option<Vec<SiteName>>;

    /// Returns the sites that have an open invitation and have not joined yet. Only a workflow that
    /// lists such a site waits for it.
    fn invited_sites(&self) -> Vec<SiteName> {
        Vec::new()
    }
}
