//! Which workers may run which tasks.

use std::collections::BTreeSet;

use orchestrator_task::{Share, SiteName};

/// What running a task takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Audience {
    /// The site whose data folder it reads.
    pub site: Option<SiteName>,
    /// The sites whose subjects its worker would see.
    pub sees: BTreeSet<SiteName>,
}

/// What a worker is trusted with.
#[derive(Clone, Debug)]
pub enum Reach {
    /// The worker of an embedded run.
    Everything,
    Granted {
        sites: BTreeSet<SiteName>,
        /// `None` unless it was given those sites' data folder.
        share: Option<Share>,
        compute: bool,
    },
}

impl Reach {
    pub fn holds(&self, site: &SiteName) -> bool {
        match self {
            Self::Everything => true,
            Self::Granted { sites, share, .. } => share.is_some() && sites.contains(site),
        }
    }

    pub fn shares_only_aggregates(&self) -> bool {
        matches!(self, Self::Granted { share: Some(Share::Aggregates), .. })
    }

    pub fn covers(&self, audience: &Audience) -> bool {
        let Self::Granted { sites, compute, .. } = self else { return true };
        // Its gate would refuse a task that is not its own site's, and so fail the run.
        let takes_any = !self.shares_only_aggregates();
        audience.site.as_ref().map_or(takes_any, |site| self.holds(site))
            && (*compute || audience.sees.is_subset(sites))
    }
}
