//! This module runs studies in which some sites let no subject's record leave.
//!
//! Such a site is closed: its worker is an [`AggregateOnlyExecutor`], which runs the workflow on its own data.
//! Once every closed site has reserved its budget, each returns its within-site scores, its
//! linear models and its effect sizes. Then each returns how the other sites' models score on its subjects. The open
//! sites answer the same questions through the coordinator's own tasks.

mod absolute_errors;
mod assembly;
mod combination;
mod consistency;
mod disclosure;
mod effects;
mod executor;
mod ledger;
mod local_data;
mod messages;
mod narrowing;
mod people;
mod proposal;
mod questioning;
mod release;
mod rules;
mod scoring;
mod site_driver;
mod sparse;
mod subsets;
mod sufficient;
mod terms;

use std::path::Path;

use itertools::Itertools;
use orchestrator_tables::counted;
use orchestrator_task::kind::{decode, encode};
use orchestrator_task::{Artifact, Failure, Level, Provenance, Runner, Share, Submission};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::Evaluation;

use crate::requests::{self, Overview, RequestFolder};
use crate::results::Results;
use crate::results::outcome::Outcome;
use crate::results::ranking::{Concern, concerning};
use crate::stages::{self, Findings, Stopwatch};
pub use executor::{AggregateOnlyExecutor, Engine, Limits};
use local_data::LocalData;
use messages::{Question, Release, SharedRow};
use narrowing::Narrowed;
use questioning::Questioning;

/// These are the sites of a workflow, by what they let leave.
pub(crate) struct Participants {
    open: Vec<String>,
    closed: Vec<String>,
}

impl Participants {
    /// Waits until every site has let the run in. `None` unless a site is closed.
    pub async fn find(
        runner: &dyn Runner,
        workflow: &Workflow,
        submission: &Submission,
    ) -> Result<Option<Self>, Failure> {
        let sites = crate::files::consortium_sites(runner, workflow)
            .into_iter()
            .map(|site| site.0)
            .collect_vec();
        // Gathering explains a site that the consortium lacks.
        if sites.len() < workflow.data.cohort.sites.len() {
            return Ok(None);
        }
        let shares = requests::ask_sites(runner, submission, &sites).await?;
        let with = |share: Share| {
            sites
                .iter()
                .zip(&shares)
                .filter(|(_, own)| **own == share)
                .map(|(site, _)| site.clone())
                .collect_vec()
        };
        Ok(Some(Self { open: with(Share::Features), closed: with(Share::Aggregates) })
            .filter(|participants| !participants.closed.is_empty()))
    }

    /// Refuses a command that needs each subject's features.
    pub fn refuse(&self, command: &str) -> Failure {
        let sites = orchestrator_tables::quote_some(&self.closed);
        Failure::input(format!(
            "`{command}` returns a row for each subject, and {sites} share only aggregates; leave them out of `sites`, or run it at the site"
        ))
    }

    /// Returns what `check` prints.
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
            text = stages::check(&runner, &workflow, &submission.assets).await?;
        }
        text += "Sites that share only aggregates\n";
        let mut sites = Questioning::new(runner, submission, &self.closed);
        text +=
            &read_all::<String>(runner, &sites.ask(Question::Survey, &[]).await?).await?.concat();
        Ok(text + &sites.absences.iter().map(|absence| format!("warning: {absence}\n")).join(""))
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
        let mut sites = Questioning::new(runner, submission, &self.closed);
        let ((mut findings, of_open), outlines) = futures::try_join!(
            self.study_open(&among_open, workflow, submission),
            self.reserve(runner, &mut sites)
        )?;
        if let Err(failure) = self.agree(workflow, &sites, outlines.iter().chain(&of_open)) {
            sites.ask(Question::Abandon, &[]).await?;
            return Err(failure);
        }
        let mut released = sites.ask(Question::Release, &[]).await?;
        if let Some(release) = of_open {
            let provenance = Provenance {
                sites: self.open.iter().map(|site| site.as_str().into()).collect(),
                level: Level::Aggregate,
            };
            released.push(runner.write(encode(&release), provenance).await?);
        }
        let releases: Vec<Release> = read_all(runner, &released).await?;
        stopwatch.lap("training");

        let mut scored: Vec<SharedRow> = Vec::new();
        if rules::crossing(workflow, &self.closed).next().is_some() {
            let answers = sites.ask(Question::Score, &released).await?;
            scored = read_all::<Vec<SharedRow>>(runner, &answers).await?.concat();
            let local_data = self.local_data(&among_open, workflow, &findings);
            for site in &self.open {
                let at_site = local_data.score(site, &releases, workflow.seed).await?;
                scored.extend(at_site.into_iter().map(|(scored, _)| scored));
            }
        }
        stopwatch.lap("scoring");
        let mut shortfalls = sites.absences;
        let pooled = effects::pool(
            runner,
            workflow,
            &submission.assets,
            &self.closed,
            &releases,
            &mut shortfalls,
        );
        findings.effects.extend(pooled.await?);
        for Release { sites, withheld, within, sends_no_model, .. } in releases {
            shortfalls.extend(sends_no_model.then(|| {
                format!("Site `{}` sent no model, since its sums of features and earlier ones would differ by too few people. It can send one again when it has more people, or with fewer covariates.", sites.join(", "))
            }));
            findings.results.warnings.extend(withheld.iter().map(|(modality, &count)| {
                let (site, features) = (sites.join(", "), counted(count, "feature"));
                format!("Site `{site}` withheld {features} of {modality} from what it sent, since too few of its people have them or differ in them.")
            }));
            scored.extend(within);
        }
        assembly::complete(&mut findings.results, workflow, &self.closed, scored);
        if !shortfalls.is_empty() {
            drop_empty_evaluations(&mut findings.results, workflow, &mut shortfalls);
            if findings.results.outcomes.is_empty() && findings.effects.record.is_empty() {
                return Err(no_evaluation_left(&shortfalls));
            }
        }
        findings.warnings.extend(concerning(Concern::AbsentSite, shortfalls));
        Ok(findings)
    }

    /// Returns what the open sites find among themselves, and their release.
    async fn study_open(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        submission: &Submission,
    ) -> Result<(Findings, Option<Release>), Failure> {
        if self.open.is_empty() {
            return Ok((Findings::default(), None));
        }
        let local = narrowing::local(workflow, &self.open, &self.closed);
        let mut findings =
            stages::study(runner, &local, &submission.assets, &mut Stopwatch::start()).await?;
        local_data::fold_categories(&mut findings.dataset.cohort);
        let release = self.local_data(runner, workflow, &findings).release(&self.open).await?;
        Ok((findings, Some(release)))
    }

    fn local_data<'a>(
        &'a self,
        runner: &'a dyn Runner,
        workflow: &'a Workflow,
        findings: &'a Findings,
    ) -> LocalData<'a> {
        LocalData {
            runner,
            workflow,
            dataset: &findings.dataset,
            closed: &self.closed,
            guard: None,
        }
    }

    /// Returns the outlines of the closed sites' releases. If one site refuses, the others spend
    /// nothing.
    async fn reserve(
        &self,
        runner: &dyn Runner,
        sites: &mut Questioning<'_>,
    ) -> Result<Vec<Release>, Failure> {
        match sites.ask(Question::Reserve, &[]).await {
            Ok(outlines) => read_all(runner, &outlines).await,
            Err(failure) => sites.ask(Question::Abandon, &[]).await.and(Err(failure)),
        }
    }

    /// Checks that the sites that are ready are enough, and mean the same by their features.
    fn agree<'a>(
        &self,
        workflow: &Workflow,
        sites: &Questioning,
        outlines: impl Iterator<Item = &'a Release>,
    ) -> Result<(), Failure> {
        let has_enough = |evaluation: &Evaluation| {
            let present =
                self.open.iter().chain(&sites.present).filter(|site| evaluation.involves(site));
            present.count() > usize::from(evaluation.crosses_sites())
        };
        let has_effects = [&self.open, &sites.present]
            .iter()
            .any(|own| effects::involving(workflow, own).next().is_some());
        if !sites.absences.is_empty()
            && !has_effects
            && !workflow.evaluations.values().any(has_enough)
        {
            return Err(no_evaluation_left(&sites.absences));
        }
        consistency::agree(&outlines.collect_vec())
    }

    fn admit(&self, workflow: &Workflow) -> Result<(), Failure> {
        let everyone = [&self.open[..], &self.closed].concat();
        let mut problems = consistency::site_problems(workflow, &everyone);
        problems.0.extend(rules::problems(workflow, &self.closed).0);
        problems.or(()).map_err(Failure::input)
    }
}

/// Reads a worker's store. It takes no lock, so it does not wait for a running analysis.
pub fn overview(store: &Path) -> Result<Overview, Failure> {
    let requests = RequestFolder::existing(store)?.all()?;
    Ok(Overview { requests, budgets: executor::budgets(store)? })
}

/// Takes out what has no headline because sites stayed out or sent no model, and adds a sentence to
/// `shortfalls` for each evaluation that is left with nothing.
fn drop_empty_evaluations(
    results: &mut Results,
    workflow: &Workflow,
    shortfalls: &mut Vec<String>,
) {
    results.outcomes.retain(|outcome| outcome.headline_parts().next().is_some());
    for name in workflow.evaluations.keys() {
        if !results.outcomes.iter().any(|outcome: &Outcome| outcome.evaluation == *name) {
            results.evaluations.shift_remove(name);
            shortfalls
                .push(format!("Evaluation `{name}` has no result, since too few sites are left."));
        }
    }
}

fn no_evaluation_left(shortfalls: &[String]) -> Failure {
    Failure::input(format!("too few sites are left for any evaluation.\n{}", shortfalls.join("\n")))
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
