//! The coordinator sends a run's request to each site, and waits for the operators.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_features::TaskKind;
use orchestrator_task::kind::{Kind, encode, fetch};
use orchestrator_task::{
    Artifact, Failure, Level, Placement, Products, Runner, Share, SiteName, Submission, Task,
};
use serde::{Deserialize, Serialize};

/// This names the output that holds a site's answer.
pub const ANSWER: &str = "answer";

/// A waiting run asks again after a tenth of the time that it has waited, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A site answers this with an [`Admission`].
#[derive(Serialize, Deserialize)]
pub struct AskPolicy {
    pub run: u64,
    pub user: String,
    pub submission: Submission,
}

impl Kind for AskPolicy {
    const NAME: &'static str = "policy";
    const VERSION: u32 = 2;
}

#[derive(Serialize, Deserialize)]
pub enum Admission {
    /// The site's operator has not answered the request of this number yet.
    Waiting(u64),
    Granted(Share),
}

impl Admission {
    pub fn products(&self) -> Products {
        [(ANSWER.to_owned(), encode(self))].into()
    }
}

/// Returns what each of `sites` shares, once all have let the run in. It fails as soon as one
/// declines.
pub async fn ask_sites(
    runner: &dyn Runner,
    submission: &Submission,
    sites: &[String],
) -> Result<Vec<Share>, Failure> {
    let origin = runner.origin();
    let ask = AskPolicy { run: origin.run, user: origin.user, submission: submission.clone() };
    try_join_all(sites.iter().map(|site| ask_site(runner, &ask, site)).collect_vec()).await
}

/// Each question is a task that succeeds at once, so waiting holds no worker and costs no retry.
async fn ask_site(runner: &dyn Runner, ask: &AskPolicy, site: &str) -> Result<Share, Failure> {
    let (name, mut waited) = (SiteName::from(site), Duration::ZERO);
    loop {
        let outputs = runner.run(at_site(ask, site, "the policy", Vec::new())).await?;
        match fetch(runner, &outputs, ANSWER).await? {
            Admission::Granted(share) => {
                runner.set_waiting(&name, None);
                return Ok(share);
            }
            Admission::Waiting(id) => {
                let reason = format!(
                    "the run waits for the operator of site `{site}` to answer request {id}"
                );
                runner.set_waiting(&name, Some(reason));
            }
        }
        let pause = (waited / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        runner.pause(pause).await;
        waited += pause;
    }
}

/// A worker that shares its features answers so. An aggregate-only one has an answer of its own.
pub const KINDS: &[TaskKind] =
    &[TaskKind::of::<AskPolicy>(|_, _, _| Ok(Admission::Granted(Share::Features).products()))];

/// Makes a question to a site. It is never cached, since the site looks at its folder every time.
pub fn at_site(kind: &impl Kind, site: &str, what: &str, inputs: Vec<Artifact>) -> Task {
    let mut task =
        kind.task(format!("{what} of site `{site}`"), inputs, &BTreeSet::from([site.into()]));
    (task.placement, task.provenance.level, task.cacheable) =
        (Placement::Site(site.into()), Level::Aggregate, false);
    task
}
