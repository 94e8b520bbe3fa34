//! What a member may see of the consortium, and why a site or a worker is absent.

use orchestrator_cluster_proto::{Overview, SiteStatus, WorkerStatus};
use orchestrator_task::SiteName;

use super::Coordinator;
use super::leasing::SchedulerState;
use crate::identity::{Caller, Sites};
use crate::{VERSION, lock};

/// A worker that was refused because it speaks another protocol. It has exited since.
pub struct RefusedWorker {
    pub caller: Caller,
    pub version: String,
}

impl RefusedWorker {
    fn reason(&self) -> String {
        format!(
            "was refused because it runs version {}, which cannot work with this coordinator; \
             install version {VERSION} there",
            self.version
        )
    }

    fn sentence(&self) -> String {
        let Caller { id, grants, .. } = &self.caller;
        let role = match &grants.sites[..] {
            [] => "compute".to_owned(),
            sites => format!("site {}", sites.join(", ")),
        };
        format!("a worker of the identity {id} ({role}) {}", self.reason())
    }
}

impl Coordinator {
    pub(super) fn overview(&self, caller: &Caller) -> Overview {
        let sees_site =
            |site: &str| caller.is_user() || caller.grants.sites.iter().any(|own| own == site);
        let sees_worker = |owner: &Caller| {
            caller.is_user()
                || owner.id == caller.id
                || (!owner.grants.sites.is_empty()
                    && owner.grants.sites.iter().all(|site| sees_site(site)))
        };
        let mut overview = Overview { version: VERSION.to_owned(), ..Overview::default() };
        if caller.is_user() {
            overview.runs = self.runs_for(caller);
        }
        if let Some(authority) = self.authority().filter(|_| caller.grants.admin) {
            overview.invitations = authority.invitations();
        }
        overview.refused_workers = lock(&self.refused_workers)
            .values()
            .filter(|worker| !worker.caller.revoked.is_cancelled() && sees_worker(&worker.caller))
            .map(RefusedWorker::sentence)
            .collect();

        let Sites { joined, invited } = self.sites();
        let floor = lock(&self.floor);
        overview.workers = workers(&floor, sees_worker);
        let sites = joined.iter().chain(&invited).filter(|site| sees_site(site.as_str()));
        overview.sites =
            sites.map(|site| site_status(&floor, site, joined.contains(site))).collect();
        overview
    }

    /// Why no worker is connected for `site`, or for `None` no compute worker, if more is known
    /// than that none has come.
    pub(super) fn explain_absence(&self, sites: &Sites, site: Option<&SiteName>) -> Option<String> {
        match site {
            Some(site) if sites.invited.contains(site) => {
                return Some("it has been invited, and has not joined yet".to_owned());
            }
            Some(site) if !sites.joined.contains(site) => {
                return Some(
                    "it is no longer in the consortium; invite it again, or cancel the run"
                        .to_owned(),
                );
            }
            _ => {}
        }
        let would_serve = |worker: &&RefusedWorker| {
            let Caller { grants, revoked, .. } = &worker.caller;
            !revoked.is_cancelled()
                && site.map_or(grants.compute, |site| grants.sites.contains(&site.0))
        };
        let refused = lock(&self.refused_workers);
        refused
            .values()
            .find(would_serve)
            .map(|worker| format!("the latest worker to connect {}", worker.reason()))
    }
}

fn workers(floor: &SchedulerState, is_shown: impl Fn(&Caller) -> bool) -> Vec<WorkerStatus> {
    let seats = floor.scheduler.seats().map(|(id, seat)| (&floor.sessions[&id].caller, seat));
    seats
        .filter(|(owner, _)| is_shown(owner))
        .map(|(Caller { id, grants, .. }, seat)| {
            let held =
                grants.sites.iter().filter(|site| seat.offer.reach.holds(&site.as_str().into()));
            WorkerStatus {
                name: seat.offer.name.clone(),
                identity: id.clone(),
                sites: held.cloned().collect(),
                compute: grants.compute,
                threads: seat.offer.threads,
                memory: seat.offer.memory,
                leases: seat.leases() as u64,
                finished: seat.finished,
                draining: seat.draining,
                version: seat.offer.version.clone(),
            }
        })
        .collect()
}

fn site_status(floor: &SchedulerState, site: &SiteName, joined: bool) -> SiteStatus {
    let reaches = floor.scheduler.seats().map(|(_, seat)| &seat.offer.reach);
    let holders: Vec<_> = reaches.filter(|reach| reach.holds(site)).collect();
    SiteStatus {
        name: site.to_string(),
        joined,
        workers: holders.len() as u64,
        aggregates: holders.iter().any(|reach| reach.shares_only_aggregates()),
        queued: floor.scheduler.queued_for(site),
    }
}
