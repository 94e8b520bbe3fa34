//! Studies in which some sites let no subject's record leave.
//!
//! Such a site is closed: its worker is an [`Enclave`], which runs the workflow on its own data and
//! answers two questions. The first returns its within-site scores and its linear models; the second
//! returns how the other sites' models score on its subjects. The open sites answer the same
//! questions through the coordinator's own tasks.

mod assembly;
mod combination;
mod consistency;
mod disclosure;
mod enclave;
mod holding;
mod inside;
mod ledger;
mod messages;
mod narrowing;
mod release;
mod rules;
mod scoring;
mod sufficient;

use std::collections::BTreeSet;

use futures::future::join_all;
use itertools::Itertools;
use orchestrator_task::{
    Artifact, Failure, Level, Placement, Products, Provenance, Runner, Share, Submission, Task,
};
use orchestrator_workflow::Workflow;

use crate::driver::{self, Findings, Stopwatch};
use crate::kind::{Kind, decode, encode, fetch, output};
pub use enclave::{Enclave, Engine, Limits};
use holding::Holding;
use messages::{ANSWER, Ask, AskPolicy, Question, Release, Scored};
use narrowing::Narrowed;

/// The sites of a workflow, by what they let leave.
pub(crate) struct Parties {
    open: Vec<String>,
    closed: Vec<String>,
}

impl Parties {
    /// `None` unless a site is closed. The workers are asked, as an operator may change the policy.
    pub async fn find(runner: &dyn Runner, workflow: &Workflow) -> Result<Option<Self>, Failure> {
        let sites =
            driver::consortium_sites(runner, workflow).into_iter().map(|site| site.0).collect_vec();
        // Gathering explains a site that the consortium lacks.
        if sites.len() < workflow.data.cohort.sites.len() {
            return Ok(None);
        }
        let ask = async |site: &String| {
            let outputs =
                runner.run(at_site(&AskPolicy {}, site, "the policy", Vec::new())).await?;
            fetch::<Share>(runner, &outputs, ANSWER).await
        };
        let shares = all(join_all(sites.iter().map(ask).collect_vec()).await)?;
        let with = |share: Share| {
            sites
                .iter()
                .zip(&shares)
                .filter(|(_, own)| **own == share)
                .map(|(site, _)| site.clone())
                .collect_vec()
        };
        Ok(Some(Self { open: with(Share::Features), closed: with(Share::Aggregates) })
            .filter(|parties| !parties.closed.is_empty()))
    }

    /// For what needs each subject's features.
    pub fn refuse(&self, command: &str) -> Failure {
        let sites = orchestrator_tables::quote_some(&self.closed);
        Failure::input(format!(
            "`{command}` returns a row for each subject, and {sites} share only aggregates; leave them out of `sites`, or run it at the site"
        ))
    }

    /// What `check` prints.
    pub async fn check(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        submission: &Submission,
    ) -> Result<String, Failure> {
        self.admit(workflow)?;
        let mut text = String::new();
        if !self.open.is_empty() {
            let (runner, workflow) = (
                Narrowed { runner, sites: &self.open },
                narrowing::local(workflow, &self.open, &self.closed),
            );
            text = driver::check(&runner, &workflow, &submission.assets).await?;
        }
        text += "Sites that share only aggregates\n";
        for answer in self.ask(runner, submission, Question::Survey, &[]).await? {
            text += &decode::<String>(&runner.read(answer).await?)?;
        }
        Ok(text)
    }

    pub async fn study(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        submission: &Submission,
        stopwatch: &mut Stopwatch,
    ) -> Result<Findings, Failure> {
        self.admit(workflow)?;
        let among_open = Narrowed { runner, sites: &self.open };
        let locally = async {
            if self.open.is_empty() {
                return Ok(Findings::default());
            }
            driver::study(
                &among_open,
                &narrowing::local(workflow, &self.open, &self.closed),
                &submission.assets,
                &mut Stopwatch::start(),
            )
            .await
        };
        let (mut findings, mut released) =
            futures::try_join!(locally, self.ask(runner, submission, Question::Release, &[]))?;
        holding::fold_categories(&mut findings.gathered.cohort);
        let holding = Holding {
            runner: &among_open,
            workflow,
            gathered: &findings.gathered,
            closed: &self.closed,
            guard: None,
        };
        if !self.open.is_empty() {
            let provenance = Provenance {
                sites: self.open.iter().map(|site| site.as_str().into()).collect(),
                level: Level::Aggregate,
            };
            released
                .push(runner.write(encode(&holding.release(&self.open).await?), provenance).await?);
        }
        let releases: Vec<Release> = read_all(runner, &released).await?;
        consistency::agree(&releases)?;
        stopwatch.lap("training");

        let mut scored: Vec<Scored> = Vec::new();
        if rules::crossing(workflow, &self.closed).next().is_some() {
            let answers = self.ask(runner, submission, Question::Score, &released).await?;
            scored = read_all::<Vec<Scored>>(runner, &answers).await?.concat();
            for site in &self.open {
                scored.extend(
                    holding
                        .score(site, &releases, workflow.seed)
                        .await?
                        .into_iter()
                        .map(|(scored, _)| scored),
                );
            }
        }
        stopwatch.lap("scoring");
        scored.extend(releases.into_iter().flat_map(|release| release.within));
        assembly::complete(&mut findings.results, workflow, &self.closed, scored);
        Ok(findings)
    }

    fn admit(&self, workflow: &Workflow) -> Result<(), Failure> {
        let everyone = [&self.open[..], &self.closed].concat();
        let mut problems = consistency::site_problems(workflow, &everyone);
        problems.0.extend(rules::problems(workflow, &self.closed).0);
        problems.or(()).map_err(Failure::input)
    }

    /// The closed sites' answers, or all their refusals.
    async fn ask(
        &self,
        runner: &dyn Runner,
        submission: &Submission,
        question: Question,
        released: &[Artifact],
    ) -> Result<Vec<Artifact>, Failure> {
        let inputs: Vec<Artifact> = submission.assets.values().chain(released).copied().collect();
        runner.expect(Ask::NAME, self.closed.len() as u64, self.closed.len() as f64);
        let asking = self.closed.iter().map(|site| {
            let assets = submission.assets.keys().cloned().collect();
            let ask = Ask {
                site: site.clone(),
                closed: self.closed.clone(),
                request: submission.request.clone(),
                assets,
                question,
            };
            runner.run(Task { cost: 1.0, ..at_site(&ask, site, "the analysis", inputs.clone()) })
        });
        all(join_all(asking.collect_vec()).await)?
            .iter()
            .map(|outputs| output(outputs, ANSWER))
            .collect()
    }
}

/// Answers for a site whose worker is no [`Enclave`].
pub(crate) fn execute(task: &Task) -> Option<Result<Products, Failure>> {
    (task.kind == AskPolicy::NAME).then(|| Ok(messages::answer(encode(&Share::Features))))
}

/// A site looks at its folder every time, and keeps its own cache.
fn at_site(kind: &impl Kind, site: &str, what: &str, inputs: Vec<Artifact>) -> Task {
    let mut task =
        kind.task(format!("{what} of site `{site}`"), inputs, &BTreeSet::from([site.into()]));
    (task.placement, task.provenance.level, task.cacheable) =
        (Placement::Site(site.into()), Level::Aggregate, false);
    task
}

/// Fails with every failure's message.
fn all<T>(results: Vec<Result<T, Failure>>) -> Result<Vec<T>, Failure> {
    let (values, failures): (Vec<T>, Vec<Failure>) = results.into_iter().partition_result();
    failures.first().map_or(Ok(values), |first| {
        Err(Failure { fault: first.fault, message: failures.iter().join("\n") })
    })
}

async fn read_all<T: serde::de::DeserializeOwned>(
    runner: &dyn Runner,
    artifacts: &[Artifact],
) -> Result<Vec<T>, Failure> {
    let mut values = Vec::new();
    for &artifact in artifacts {
        values.push(decode(&runner.read(artifact).await?)?);
    }
    Ok(values)
}
