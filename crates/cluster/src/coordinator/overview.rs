//! This module tells a member what it may see of the consortium, and why a site or a worker is
//! absent.

use orchestrator_cluster_proto::{Overview, SiteStatus, WorkerStatus};
use orchestrator_task::SiteName;

use super::Coordinator;
use super::leasing::SchedulerState;
use crate::identity::{Caller, Sites};
use crate::{VERSION, lock};

/// This worker was refused because it speaks another protocol. It has exited since.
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
        let scheduling = lock(&self.scheduling);
        overview.workers = workers(&scheduling, sees_worker);
        let sites = joined.iter().chain(&invited).filter(|site| sees_site(site.as_str()));
        overview.sites =
            sites.map(|site| site_status(&scheduling, site, joined.contains(site))).collect();
        overview
    }

    /// Returns why no worker is connected for `site`, or for `None` no compute worker, if more is
    /// known than that none has come.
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

fn workers(scheduling: &SchedulerState, is_shown: impl Fn(&Caller) -> bool) -> Vec<WorkerStatus> {
    let worker_states = scheduling
        .scheduler
        .worker_states()
        .map(|(id, worker_state)| (&scheduling.sessions[&id].caller, worker_state));
    worker_states
        .filter(|(owner, _)| is_shown(owner))
        .map(|(Caller { id, grants, .. }, worker_state)| {
            let held = grants
                .sites
                .iter()
                .filter(|site| worker_state.offer.permissions.holds(&site.as_str().into()));
            WorkerStatus {
                name: worker_state.offer.name.clone(),
                identity: id.clone(),
                sites: held.cloned().collect(),
                compute: grants.compute,
                threads: worker_state.offer.threads,
                memory: worker_state.offer.memory,
                leases: worker_state.leases() as u64,
                finished: worker_state.finished,
                draining: worker_state.draining,
                version: worker_state.offer.version.clone(),
            }
        })
        .collect()
}

fn site_status(scheduling: &SchedulerState, site: &SiteName, joined: bool) -> SiteStatus {
    let permitted = scheduling
        .scheduler
        .worker_states()
        .map(|(_, worker_state)| &worker_state.offer.permissions);
    let holders: Vec<_> = permitted.filter(|permissions| permissions.holds(site)).collect();
    SiteStatus {
        name: site.to_string(),
        joined,
        workers: holders.len() as u64,
        aggregates: holders.iter().any(|permissions| permissions.shares_only_aggregates()),
        queued: scheduling.scheduler.queued_for(site),
    }
}
