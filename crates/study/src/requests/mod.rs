//! Researchers send requests to a site, and the site's operator may approve or decline them.
//!
//! Every run begins by sending its workflow to each of its sites. The site's worker files it as a
//! [`Request`], and runs none of the run's tasks until the request is accepted or approved.

mod asking;
mod folder;
mod reviewer;
mod wording;

use std::path::Path;

use orchestrator_task::Failure;
use serde::{Deserialize, Serialize};

pub(crate) use asking::{ANSWER, Admission, AskPolicy, KINDS, ask_sites, at_site};
pub(crate) use folder::{Note, RequestFolder, fingerprint};
pub use reviewer::{Review, Reviewer};
pub(crate) use wording::COUNTS;

/// This is all that a site's operator can see of the requests to the site.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// The oldest comes first.
    pub requests: Vec<Request>,
    /// There is one for each site that has a ledger in the store.
    pub budgets: Vec<Budget>,
}

/// Each run makes one request to each of its sites. The lists hold plain sentences, which quote the
/// user's text.
#[derive(Clone, Debug, Serialize)]
pub struct Request {
    pub id: u64,
    #[serde(flatten)]
    pub description: Description,
    pub state: State,
    /// The operator gave this reason for the decision.
    pub reason: Option<String>,
    /// These sentences say what has left the site for this request.
    pub left: Vec<String>,
    /// This says why the site's policy gave no answer, although the request was let in.
    pub refusal: Option<String>,
    /// A site that shares aggregates left this many subjects out of its answer.
    pub held_back: Option<usize>,
}

/// This much is known of a request when it arrives. None of it depends on the site's data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub site: String,
    /// The coordinator gave the run this number.
    pub run: u64,
    pub user: String,
    /// This is the workflow's name.
    pub workflow: String,
    /// The command is `check`, `submit`, `extract` or `predict`.
    pub command: String,
    /// The time is in the format of RFC 3339.
    pub received: String,
    /// These sentences say how the workflow chooses and labels its people.
    pub people: Vec<String>,
    /// These sentences say how `people` differs from the requests that the site had answered
    /// before.
    pub changes: Vec<String>,
    /// These sentences describe the features, models and evaluations.
    pub analysis: Vec<String>,
    pub would_leave: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Waiting,
    /// It needed no answer from the operator.
    Accepted,
    Approved,
    Declined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Approve,
    Decline,
}

/// A site's budget is counted in feature-length vectors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Budget {
    pub site: String,
    pub spent: usize,
    /// These are set aside for runs that wait for other sites.
    pub reserved: usize,
    pub limit: usize,
    /// These vectors left in place of earlier ones because the site's data had changed. They are
    /// not among `spent`.
    pub renewed: usize,
}

impl State {
    fn lets_in(self) -> bool {
        matches!(self, Self::Accepted | Self::Approved)
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { site, spent, reserved, limit, .. } = self;
        if spent + limit == 0 {
            return write!(f, "{site} has spent none of its budget of feature-length vectors");
        }
        write!(f, "{site} has spent {spent} of its budget of {limit} feature-length vectors")?;
        if *reserved > 0 {
            write!(f, ", and has reserved {reserved} for runs in progress")?;
        }
        Ok(())
    }
}

/// Answers a waiting request. The researcher is told the `reason` for declining.
pub fn decide(
    store: &Path,
    id: u64,
    decision: Decision,
    reason: Option<String>,
) -> Result<Request, Failure> {
    let folder = RequestFolder::existing(store)?;
    let state = match decision {
        Decision::Approve => State::Approved,
        Decision::Decline => State::Declined,
    };
    // This fails for an unknown number.
    folder.get(id)?;
    if !folder.decide(id, state, reason)? {
        return Err(Failure::input(format!(
            "request {id} does not wait for an answer; `orchestrator requests` lists those that do"
        )));
    }
    folder.get(id)
}
