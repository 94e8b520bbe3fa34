//! Which workers may run which tasks.

use std::collections::BTreeSet;

use orchestrator_task::SiteName;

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
        /// Whether it was given those sites' data folder.
        has_data: bool,
        compute: bool,
    },
}

impl Reach {
    pub fn holds(&self, site: &SiteName) -> bool {
        match self {
            Self::Everything => true,
            Self::Granted { sites, has_data, .. } => *has_data && sites.contains(site),
        }
    }

    pub fn covers(&self, audience: &Audience) -> bool {
        let Self::Granted { sites, compute, .. } = self else { return true };
        audience.site.as_ref().is_none_or(|site| self.holds(site))
            && (*compute || audience.sees.is_subset(sites))
    }
}
