//! A closed site's own run, which makes the answers.

use std::sync::Arc;

use async_trait::async_trait;
use orchestrator_tables::file_name;
use orchestrator_task::{Driver, Failure, Outputs, Runner, Submission};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::Plan;

use super::disclosure::Guard;
use super::holding::{self, Holding};
use super::messages::{ANSWER, Ask, Question, Release, Scored};
use super::narrowing::{self, Narrowed};
use super::{rules, scoring};
use crate::driver::{self, Findings, Stopwatch};
use crate::evaluate::{Agenda, SplitFiles, Unit};
use crate::gather;
use crate::kind::encode;
use crate::outcome::Outcome;
use crate::results;

/// A longer number followed the data, where a shorter one is an entry of a grid.
const LONGEST_LISTED_VALUE: usize = 12;

/// Drives the site's own run. Of its files only the answer leaves.
pub struct Inside {
    pub ask: Ask,
    pub releases: Vec<Release>,
    pub secret: u64,
    pub guard: Arc<Guard>,
}

#[async_trait]
impl Driver for Inside {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        let Ask { site, closed, question, .. } = &self.ask;
        let (sites, assets, guard) = (std::slice::from_ref(site), &submission.assets, &*self.guard);
        let runner = &Narrowed { runner: runner.as_ref(), sites };
        let (workflow, _) = gather::open(&submission)?;
        rules::problems(&workflow, closed).or(()).map_err(|all| guard.refuse(all.to_string()))?;
        let local = narrowing::local(&workflow, sites, closed);
        if *question == Question::Survey {
            let answer = encode(&self.survey(runner, &workflow, &local, assets).await?);
            return driver::store(runner, [(ANSWER.to_owned(), answer)].into(), &local).await;
        }
        let mut findings = Findings::default();
        if *question == Question::Release {
            self.survey(runner, &workflow, &local, assets).await?;
            findings = driver::study(runner, &local, assets, &mut Stopwatch::start()).await?;
        } else {
            findings.gathered =
                gather::features(runner, &local, gather::roster(runner, &local, assets).await?)
                    .await?;
        }
        let Findings { mut gathered, results, .. } = findings;
        holding::fold_categories(&mut gathered.cohort);
        let holding = Holding {
            runner,
            workflow: &workflow,
            gathered: &gathered,
            closed,
            guard: Some(guard),
        };
        let mut outcomes = results.outcomes;
        let (answer, table) = if *question == Question::Release {
            let within =
                outcomes.iter().map(|outcome| self.within(outcome)).collect::<Result<_, _>>()?;
            (encode(&Release { within, ..holding.release(sites).await? }), "predictions.tsv")
        } else {
            let (scored, predictions): (Vec<Scored>, Vec<_>) =
                holding.score(site, &self.releases, self.secret).await?.into_iter().unzip();
            let outcome = |(scored, predictions): (&Scored, _)| Outcome {
                evaluation: scored.evaluation.clone(),
                model: scored.model.clone(),
                predictions,
                ..Outcome::default()
            };
            outcomes = scored.iter().zip(predictions).map(outcome).collect();
            (encode(&scored), "predictions-across-sites.tsv")
        };
        let private = [
            (table, results::predictions(&outcomes, &gathered.cohort)),
            ("excluded.tsv", gather::excluded_table(&gathered.excluded)),
        ];
        let private = private
            .map(|(name, bytes)| (name.to_owned(), bytes.into()))
            .into_iter()
            .chain(gathered.files.iter().cloned());
        let folder = format!("results/{}/{}", file_name(site), file_name(&workflow.name));
        let files = private
            .map(|(name, bytes)| (format!("{folder}/{name}"), bytes))
            .chain([(ANSWER.to_owned(), answer)]);
        driver::store(runner, files.collect(), &local).await
    }
}

impl Inside {
    /// Refuses what has too few subjects before anything is extracted, and describes the rest.
    async fn survey(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        local: &Workflow,
        assets: &Outputs,
    ) -> Result<String, Failure> {
        let (site, roster) = (&self.ask.site, gather::roster(runner, local, assets).await?);
        let mut text = String::new();
        for (name, evaluation) in
            workflow.evaluations.iter().filter(|(_, evaluation)| evaluation.involves(site))
        {
            for model in Plan::names(workflow, evaluation) {
                let plan = Plan::of(workflow, model);
                let design = Unit::whole(workflow, &roster, evaluation, &plan).design;
                self.guard.design(&format!("model `{model}` in evaluation `{name}`"), &design)?;
                let [controls, cases] = [false, true]
                    .map(|class| design.classes.iter().filter(|&&own| own == Some(class)).count());
                text +=
                    &format!("  {site}, {name}, {model}: {cases} cases and {controls} controls\n");
            }
        }
        let files = SplitFiles::read(runner, local, assets, &roster.cohort).await?;
        match Agenda::of(local, &roster, &files) {
            // Without a file of splits, these messages hold only the workflow's words and class sizes.
            Err(failure)
                if workflow.evaluations.values().all(|evaluation| evaluation.splits.is_none()) =>
            {
                Err(self.guard.refuse(failure.message))
            }
            checked => checked.map(|_| text),
        }
    }

    fn within(&self, outcome: &Outcome) -> Result<Scored, Failure> {
        let Outcome { evaluation, model, ablates, predictions, .. } = outcome;
        // A repeat that tests one class only is not in the score.
        let repeats = predictions
            .chunk_by(|a, b| a.repeat == b.repeat)
            .filter(|repeat| !scoring::people(repeat).contains(&0));
        self.guard.classes(
            &format!("model `{model}` in evaluation `{evaluation}`"),
            scoring::people(&repeats.collect::<Vec<_>>().concat()),
        )?;
        // Two folds' choices differ by the subjects that they held out.
        let folds = predictions.chunk_by(|a, b| (a.repeat, a.fold) == (b.repeat, b.fold));
        let fewest = folds
            .map(|fold| scoring::people(fold).iter().sum())
            .filter(|&people: &usize| people > 0)
            .min()
            .unwrap_or(0);
        let mut choices = if fewest > 1 { outcome.choices.clone() } else { Vec::new() };
        for choice in choices.iter_mut().filter(|choice| {
            fewest < self.guard.minimum && choice.value.len() > LONGEST_LISTED_VALUE
        }) {
            if let Ok(number) = choice.value.parse::<f64>() {
                choice.value = format!("{number:.1e}");
            }
        }
        Ok(Scored {
            evaluation: evaluation.clone(),
            model: model.clone(),
            ablates: ablates.clone(),
            cell: outcome.cells[0].clone(),
            choices,
        })
    }
}
