//! A page holds what the dashboard shows. Every string here is plain text, which the template
//! escapes.

use std::path::Path;

use askama::Template;
use orchestrator_cluster::{Identity, Overview, RunStatus, SiteStatus};
use orchestrator_study::requests::{self, Request, State};
use orchestrator_task::Failure;

use crate::running::administer::describe;
use crate::running::invitations::{INVITATION_HEADER, invitation_row};
use crate::running::listing::timestamp;
use crate::running::progress::headway;
use crate::running::requests::{asked, describe_budget, outcome, state};
use crate::running::runs::{
    RUN_HEADER, STAGE_HEADER, WORKER_HEADER, is_running, reasons_for_waiting, run_row, stage_rows,
    task_counts, worker_row,
};

/// A site's history grows without bound, and the page is sent again every moment.
const MOST_PAST_REQUESTS: usize = 100;

#[derive(Default, Template)]
#[template(path = "dashboard.html")]
pub struct Page {
    /// The byline says whose view this is.
    byline: Vec<String>,
    notices: Vec<String>,
    site: Option<Site>,
    consortium: Option<Consortium>,
}

struct Site {
    waiting: Vec<Request>,
    /// The newest comes first.
    past: Vec<Request>,
    /// There are this many more past requests.
    omitted: usize,
    budgets: Vec<String>,
}

struct Consortium {
    /// This is `None` for an identity that may see no runs.
    running: Option<Vec<RunStatus>>,
    tables: Vec<Table>,
}

#[derive(Template)]
#[template(path = "table.html")]
struct Table {
    /// A table within a run has an empty title.
    title: &'static str,
    header: Vec<&'static str>,
    rows: Vec<Vec<String>>,
    /// This is said in place of a table with no rows. If it is `None`, the title is left out too.
    if_empty: Option<&'static str>,
}

impl Page {
    pub fn add_site(&mut self, store: &Path, overview: Result<requests::Overview, Failure>) {
        self.byline.push(format!("store {}", store.display()));
        let requests::Overview { requests, budgets, .. } = match overview {
            Ok(overview) => overview,
            Err(failure) => return self.notices.push(failure.message),
        };
        let (waiting, mut past): (Vec<_>, Vec<_>) =
            requests.into_iter().partition(|request| request.state == State::Waiting);
        past.reverse();
        let omitted = past.drain(past.len().min(MOST_PAST_REQUESTS)..).count();
        let budgets = budgets.iter().map(describe_budget).collect();
        self.site = Some(Site { waiting, past, omitted, budgets });
    }

    pub fn add_consortium(&mut self, identity: &Identity, overview: &Result<Overview, String>) {
        self.byline
            .insert(0, format!("{} at {}", describe(&identity.grants), identity.coordinator));
        let overview = match overview {
            Ok(overview) => overview,
            Err(reason) => return self.notices.push(reason.clone()),
        };
        let Overview { version, runs, sites, workers, invitations, refused_workers } = overview;
        self.byline.insert(1, format!("coordinator version {version}"));
        self.notices.extend(refused_workers.iter().cloned());
        let (running, ended): (Vec<_>, Vec<_>) = runs.iter().cloned().partition(is_running);
        let tables = vec![
            Table::new(
                "Sites",
                ["site", "state", "shares", "tasks queued"],
                sites.iter().map(site_row),
            ),
            Table {
                if_empty: Some("No worker is connected."),
                ..Table::new("Workers", WORKER_HEADER, workers.iter().map(worker_row))
            },
            Table::new(
                "Open invitations",
                INVITATION_HEADER,
                invitations.iter().map(invitation_row),
            ),
            Table::new("Ended runs", RUN_HEADER, ended.iter().rev().map(ended_row)),
        ];
        let sees_runs = identity.grants.admin || identity.grants.user.is_some();
        self.consortium = Some(Consortium { running: sees_runs.then_some(running), tables });
    }

    fn waiting_requests(&self) -> usize {
        self.site.as_ref().map_or(0, |site| site.waiting.len())
    }
}

impl Table {
    fn new<const N: usize>(
        title: &'static str,
        header: [&'static str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Self {
        Self { title, header: header.into(), rows: rows.map(Vec::from).collect(), if_empty: None }
    }
}

/// Its own template has escaped its cells.
impl askama::filters::HtmlSafe for Table {}

fn stages(run: &RunStatus) -> Table {
    Table::new("", STAGE_HEADER, stage_rows(run))
}

fn site_row(site: &SiteStatus) -> [String; 4] {
    let (state, shares) = match (site.joined, site.workers) {
        (false, _) => ("invited, has not joined".to_owned(), ""),
        (true, 0) => ("no worker is connected".to_owned(), ""),
        (true, workers) => (
            orchestrator_tables::counted(workers as usize, "worker"),
            if site.aggregates { "aggregates" } else { "features" },
        ),
    };
    [site.name.clone(), state, shares.to_owned(), site.queued.to_string()]
}

fn ended_row(run: &RunStatus) -> [String; 5] {
    let mut row = run_row(run);
    if let Some(failure) = &run.failure {
        row[4] += &format!(": {}", failure.message);
    }
    row
}
