//! A worker may run a task only if its permissions cover the task's requirements.

use std::collections::BTreeSet;

use orchestrator_task::{Share, SiteName};

/// A task requires this of the worker that runs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirements {
    /// The task reads this site's data folder.
    pub site: Option<SiteName>,
    /// The worker would see the subjects of these sites.
    pub sees: BTreeSet<SiteName>,
}

/// This says what a worker is trusted with.
#[derive(Clone, Debug)]
pub enum Permissions {
    /// Only the worker of an embedded run has this.
    Everything,
    Granted {
        sites: BTreeSet<SiteName>,
        /// This is `None` unless the worker was given those sites' data folder.
        share: Option<Share>,
        compute: bool,
    },
}

impl Permissions {
    pub fn holds(&self, site: &SiteName) -> bool {
        match self {
            Self::Everything => true,
            Self::Granted { sites, share, .. } => share.is_some() && sites.contains(site),
        }
    }

    pub fn shares_only_aggregates(&self) -> bool {
        matches!(self, Self::Granted { share: Some(Share::Aggregates), .. })
    }

    pub fn covers(&self, requirements: &Requirements) -> bool {
        let Self::Granted { sites, compute, .. } = self else { return true };
        // Its gate would refuse a task that is not its own site's, and so fail the run.
        let takes_any = !self.shares_only_aggregates();
        requirements.site.as_ref().map_or(takes_any, |site| self.holds(site))
            && (*compute || requirements.sees.is_subset(sites))
    }
}
