//! The coordinator puts the same questions to all aggregate-only sites of a run.

use futures::future::join_all;
use itertools::Itertools;
use orchestrator_task::kind::{Kind, fetch, output};
use orchestrator_task::{Artifact, Failure, Runner, SiteName, Submission, Task};

use super::messages::{ABSENT, ANSWER, Ask, LEDGER, Question};
use crate::requests::at_site;

pub struct Questioning<'a> {
    runner: &'a dyn Runner,
    submission: &'a Submission,
    closed: &'a [String],
    /// These sites have answered every question so far.
    pub present: Vec<String>,
    /// Each site that has dropped out has a sentence here that says why.
    pub absences: Vec<String>,
}

impl<'a> Questioning<'a> {
    pub fn new(runner: &'a dyn Runner, submission: &'a Submission, closed: &'a [String]) -> Self {
        Self { runner, submission, closed, present: closed.to_vec(), absences: Vec::new() }
    }

    /// Returns the answers of the sites that are still present. It fails with every site's refusal.
    pub async fn ask(
        &mut self,
        question: Question,
        released: &[Artifact],
    ) -> Result<Vec<Artifact>, Failure> {
        let sites = std::mem::take(&mut self.present);
        self.runner.expect(Ask::NAME, sites.len() as u64, sites.len() as f64);
        let asking = sites.iter().map(|site| self.ask_site(site, question, released));
        let replies = join_all(asking.collect_vec()).await;
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        for (site, reply) in sites.into_iter().zip(replies) {
            match reply {
                Ok(Ok(answer)) => {
                    answers.push(answer);
                    self.present.push(site);
                }
                Ok(Err(reason)) => {
                    self.absences.push(format!("Site `{site}` is left out: {reason}."))
                }
                Err(failure) => failures.push(failure),
            }
        }
        failures.first().map_or(Ok(answers), |first| {
            Err(Failure { fault: first.fault, message: failures.iter().join("\n") })
        })
    }

    /// Returns the site's answer, or why it takes no part.
    async fn ask_site(
        &self,
        site: &str,
        question: Question,
        released: &[Artifact],
    ) -> Result<Result<Artifact, String>, Failure> {
        let (runner, name, origin) = (self.runner, SiteName::from(site), self.runner.origin());
        let ask = Ask {
            site: site.to_owned(),
            closed: self.closed.to_vec(),
            run: origin.run,
            runs_in_progress: origin.runs_in_progress,
            submission: self.submission.clone(),
            ledger: runner.ledger_of(&name)?,
            question,
        };
        let inputs = self.submission.assets.values().chain(released).copied().collect();
        let task = Task { cost: 1.0, ..at_site(&ask, site, "the analysis", inputs) };
        let outputs = runner.run(task).await?;
        if outputs.contains_key(ABSENT) {
            return Ok(Err(fetch(runner, &outputs, ABSENT).await?));
        }
        if let Some(mark) = fetch::<Option<String>>(runner, &outputs, LEDGER).await? {
            runner.remember_ledger(&name, &mark)?;
        }
        output(&outputs, ANSWER).map(Ok)
    }
}
