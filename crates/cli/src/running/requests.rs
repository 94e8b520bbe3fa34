//! A site's operator runs `orchestrator requests`, `approve` and `decline` on the worker's store.

use std::io::{Write, stdout};
use std::path::PathBuf;

use orchestrator_study::requests::{self, Budget, Decision, Description, Overview, Request, State};
use orchestrator_task::Failure;

use super::listing::{Listing, columns};

/// At a site, list who asked for what, what left, what waits, and the budget.
#[derive(clap::Args)]
pub struct Requests {
    /// Show this request in full [default: those that wait].
    id: Option<u64>,
    #[command(flatten)]
    site: SiteStore,
    #[command(flatten)]
    listing: Listing,
}

/// At a site, let a waiting request run.
#[derive(clap::Args)]
pub struct Approve {
    /// The request's number, from `orchestrator requests`.
    id: u64,
    #[command(flatten)]
    site: SiteStore,
}

/// At a site, turn a waiting request down. Its run fails.
#[derive(clap::Args)]
pub struct Decline {
    /// The request's number, from `orchestrator requests`.
    id: u64,
    /// What to tell the researcher.
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    site: SiteStore,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct SiteStore {
    /// The store of the site's worker.
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
}

impl Requests {
    pub fn run(self) -> anyhow::Result<()> {
        let overview = orchestrator_study::federated::overview(&self.site.store)?;
        let Some(id) = self.id else { return self.listing.print(&overview, || summary(&overview)) };
        let request = overview.requests.iter().find(|request| request.id == id);
        let request = request.ok_or_else(|| Failure::input(format!("there is no request {id}")))?;
        self.listing.print(request, || in_full(request))
    }
}

impl Approve {
    pub fn run(self) -> anyhow::Result<()> {
        self.site.decide(self.id, Decision::Approve, None)
    }
}

impl Decline {
    pub fn run(self) -> anyhow::Result<()> {
        self.site.decide(self.id, Decision::Decline, self.reason)
    }
}

impl SiteStore {
    fn decide(&self, id: u64, decision: Decision, reason: Option<String>) -> anyhow::Result<()> {
        let request = requests::decide(&self.store, id, decision, reason)?;
        Ok(writeln!(stdout(), "{}", heading(&request))?)
    }
}

fn summary(Overview { requests, budgets }: &Overview) -> String {
    let row = |request: &Request| {
        let Description { site, run, user, workflow, command, received, .. } = &request.description;
        [
            request.id.to_string(),
            received.clone(),
            site.clone(),
            run.to_string(),
            user.escape_debug().to_string(),
            command.clone(),
            workflow.escape_debug().to_string(),
            state(request).to_owned(),
            request.held_back.map(|count| count.to_string()).unwrap_or_default(),
            request.left.join(" "),
        ]
    };
    let header = [
        "id",
        "received",
        "site",
        "run",
        "user",
        "command",
        "workflow",
        "state",
        "held back",
        "left the site",
    ];
    let mut text = columns(header, requests.iter().map(row));
    for budget in budgets {
        text += &format!("\n{}\n", describe_budget(budget));
    }
    for request in requests.iter().filter(|request| request.state == State::Waiting) {
        text += &format!("\n{}", in_full(request));
    }
    text
}

pub(super) fn describe_budget(budget: &Budget) -> String {
    match budget.renewed {
        0 => format!("Site {budget}."),
        renewed => format!(
            "Site {budget}. Another {renewed} have replaced earlier ones after its data changed."
        ),
    }
}

/// Each section has a title and its sentences.
type Sections = Vec<(&'static str, Vec<String>)>;

/// Returns what a request asks of the site.
pub(super) fn asked(Request { description, left, .. }: &Request) -> Sections {
    filled([
        ("How its people differ from earlier requests", &description.changes),
        ("People", &description.people),
        ("Analysis", &description.analysis),
        ("What would leave", if left.is_empty() { &description.would_leave } else { &[] }),
    ])
}

/// Returns what has come of a request.
pub(super) fn outcome(Request { reason, left, refusal, held_back, .. }: &Request) -> Sections {
    filled([
        ("What has left", left),
        ("Held back", held_back.map(|count| format!("{count} people")).as_slice()),
        ("Why the site's policy refused", refusal.as_slice()),
        ("Why it was declined", reason.as_slice()),
    ])
}

fn filled<const N: usize>(sections: [(&'static str, &[String]); N]) -> Sections {
    let filled = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
    filled.map(|(title, lines)| (title, lines.to_vec())).collect()
}

fn in_full(request: &Request) -> String {
    let id = request.id;
    let mut text = heading(request) + "\n";
    for (title, lines) in asked(request).into_iter().chain(outcome(request)) {
        text += &format!("  {title}\n");
        text.extend(
            lines.iter().map(|line| format!("    {}\n", line.replace(char::is_control, " "))),
        );
    }
    if request.state == State::Waiting {
        text += &format!(
            "  Answer with `orchestrator approve {id}` or `orchestrator decline {id}`, and the same --store.\n"
        );
    }
    text
}

fn heading(request: &Request) -> String {
    let Description { site, run, user, workflow, command, .. } = &request.description;
    let (id, state) = (request.id, state(request));
    format!(
        "Request {id} is {state}: {user:?} asks site {site} to `{command}` the workflow {workflow:?}, as run {run}."
    )
}

pub(super) fn state(request: &Request) -> &'static str {
    match request.state {
        _ if request.refusal.is_some() => "refused",
        State::Waiting => "waiting",
        State::Accepted => "accepted",
        State::Approved => "approved",
        State::Declined => "declined",
    }
}
