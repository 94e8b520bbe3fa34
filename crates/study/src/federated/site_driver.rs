//! This module holds a closed site's own run, which makes the answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use itertools::Itertools;
use orchestrator_features::{self as features, Dataset};
use orchestrator_learn::metrics::{SampleSize, SiteWeights};
use orchestrator_tables::file_name;
use orchestrator_task::kind::encode;
use orchestrator_task::{Driver, Failure, Outputs, Runner, Submission};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Evaluation, MEDIAN_ONLY, Plan};

use super::disclosure::Guard;
use super::local_data::{self, LocalData};
use super::messages::{ANSWER, Ask, Question, Release, SharedRow};
use super::narrowing::{self, Narrowed};
use super::{absolute_errors, effects, proposal, rules, scoring};
use crate::evaluate;
use crate::plan::{Available, EvaluationPlan, SplitFiles, Subcohort};
use crate::results::outcome::{Outcome, SummaryRow};
use crate::results::statistics::SiteTest;
use crate::results::{self, Results};

/// A number with more characters than this followed the data, and a shorter one is an entry of a
/// grid.
const LONGEST_LISTED_VALUE: usize = 12;

/// Drives the site's own run. Of its files only the answer leaves.
pub struct SiteDriver {
    pub ask: Ask,
    pub releases: Vec<Release>,
    /// This says whether the site has answered this very submission before.
    pub is_repeat: bool,
    pub guard: Arc<Guard>,
}

#[async_trait]
impl Driver for SiteDriver {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        let Ask { site, closed, .. } = &self.ask;
        let sites = std::slice::from_ref(site);
        let runner = &Narrowed { runner: runner.as_ref(), sites };
        let (workflow, _) = crate::submission::open(&submission)?;
        rules::problems(&workflow, closed)
            .or(())
            .map_err(|all| self.guard.refuse(all.to_string()))?;
        let local = narrowing::local(&workflow, sites, closed);
        let files = self.files(runner, &workflow, &local, &submission.assets).await?;
        crate::files::store(runner, files, &local).await
    }
}

impl SiteDriver {
    /// Returns the answer, and the tables that stay at the site.
    async fn files(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        local: &Workflow,
        assets: &Outputs,
    ) -> Result<BTreeMap<String, Bytes>, Failure> {
        let Ask { site, question, .. } = &self.ask;
        let mut inventory = features::take_inventory(runner, local, assets).await?;
        // What is wrong with the plan is told before extraction, which may take hours.
        self.check_sizes(workflow, &inventory)?;
        let splits = SplitFiles::read(runner, local, assets, &inventory.cohort).await?;
        EvaluationPlan::verify(local, &inventory, &splits)?;
        let used = workflow.used_modalities();
        let extracts =
            workflow.data_at(site).images().any(|(name, _)| used.iter().any(|own| own == name));
        if *question == Question::Survey && extracts {
            inventory.inspect(runner, local).await?;
            inventory.verify()?;
            // Counts from before and after quality control would give away whom it left out.
            let line = format!(
                "  {site}: ready; it counts its subjects once their images have been read\n"
            );
            return Ok([(ANSWER.to_owned(), encode(&line))].into());
        }
        let mut dataset = features::extract(runner, local, inventory).await?;
        local_data::fold_categories(&mut dataset.cohort);
        self.check_sizes(workflow, &dataset)?;
        self.choose_people(runner, workflow, &mut dataset, &splits).await?;

        let (answer, table, outcomes) = match question {
            Question::Survey => {
                return Ok([(ANSWER.to_owned(), encode(&self.counts(workflow, &dataset)))].into());
            }
            Question::Score => {
                let (scored, outcomes) =
                    self.score(self.local_data(runner, workflow, &dataset)).await?;
                (encode(&scored), "predictions-across-sites.tsv", outcomes)
            }
            _ => {
                let EvaluationPlan { mut experiments, excluded, .. } =
                    EvaluationPlan::of(local, &dataset, &splits)?;
                self.local_data(runner, workflow, &dataset)
                    .enter_random_test_sets(&self.guard, &mut experiments);
                dataset.excluded.extend(excluded);
                // A median is one person's value, and its error would tell it.
                experiments.retain(|experiment| experiment.plan.name != MEDIAN_ONLY);
                let evaluated = evaluate::run(runner, &dataset, &experiments).await?;
                let outcomes = Results::of(local, &experiments, &evaluated).outcomes;
                let release = self.release(runner, workflow, &mut dataset, &outcomes).await?;
                (encode(&release), "predictions.tsv", outcomes)
            }
        };
        dataset.excluded.sort();
        let mut private =
            vec![(table.to_owned(), results::predictions(&outcomes, &dataset.cohort).into())];
        if *question != Question::Score {
            private.push((
                "excluded.tsv".to_owned(),
                features::excluded_table(&dataset.excluded).into(),
            ));
            private.push((features::WARNINGS_FILE.to_owned(), dataset.warnings.join("\n").into()));
            private.extend(dataset.files);
        }
        let folder = format!("results/{}/{}", file_name(site), file_name(&workflow.name));
        let private = private.into_iter().map(|(name, bytes)| (format!("{folder}/{name}"), bytes));
        Ok(private.chain([(ANSWER.to_owned(), answer)]).collect())
    }

    pub(super) fn local_data<'a>(
        &'a self,
        runner: &'a dyn Runner,
        workflow: &'a Workflow,
        dataset: &'a Dataset,
    ) -> LocalData<'a> {
        LocalData { runner, workflow, dataset, closed: &self.ask.closed, guard: Some(&self.guard) }
    }

    /// Returns each model under each evaluation that involves the site, with its subjects.
    fn subcohorts<'a>(
        &'a self,
        workflow: &'a Workflow,
        available: &'a dyn Available,
    ) -> impl Iterator<Item = (&'a String, &'a Evaluation, &'a str, Subcohort)> {
        let here = workflow
            .evaluations
            .iter()
            .filter(|(_, evaluation)| evaluation.involves(&self.ask.site));
        here.flat_map(move |(name, evaluation)| {
            Plan::names(workflow, evaluation).into_iter().map(move |model| {
                (
                    name,
                    evaluation,
                    model,
                    Subcohort::whole(workflow, available, evaluation, &Plan::of(workflow, model)),
                )
            })
        })
    }

    /// Refuses what has too few subjects, without saying how many it has.
    fn check_sizes(&self, workflow: &Workflow, available: &dyn Available) -> Result<(), Failure> {
        for (name, evaluation, model, subcohort) in self.subcohorts(workflow, available) {
            let what = format!("model `{model}` in evaluation `{name}`");
            let people = subcohort.design.groups.iter().zip(&subcohort.responses.values);
            let people = people.filter_map(|(&group, &response)| Some((group, response?)));
            self.guard.responses(&what, evaluation.predicted.as_ref(), people)?;
            let folds = proposal::folds(evaluation);
            let (fewest, counted) = subcohort.size().smallest();
            if fewest < folds {
                // Which of two classes is the smaller is not told.
                let counted =
                    if evaluation.target.is_some() { counted } else { "cases or controls" };
                return Err(self.guard.refuse(format!(
                    "{what} has fewer {counted} than its {folds} folds; lower or remove `folds` and `inner_folds`"
                )));
            }
        }
        for (name, block) in effects::involving(workflow, std::slice::from_ref(&self.ask.site)) {
            if let Some(column) = &block.target {
                let mut cells =
                    available.cohort().subjects.iter().filter_map(|own| own.cell(column));
                if cells.any(|cell| cell.number().is_none()) {
                    return Err(self.guard.refuse(crate::effects::holds_categories(column)));
                }
            }
            let members = effects::members(workflow, available, block);
            self.guard.responses(
                &format!("effects `{name}`"),
                block.number().as_ref(),
                members.iter().map(|own| (own.family, own.response)),
            )?;
        }
        Ok(())
    }

    fn counts(&self, workflow: &Workflow, dataset: &Dataset) -> String {
        let line = |(name, _, model, Subcohort { responses, .. })| {
            let size = SampleSize::of(responses.target, responses.values.into_iter().flatten());
            format!("  {}, {name}, {model}: {size}\n", self.ask.site)
        };
        let site = &self.ask.site;
        let of_effects =
            effects::involving(workflow, std::slice::from_ref(site)).map(|(name, block)| {
                format!("  {site}, effects {name}: {}\n", effects::size(workflow, dataset, block))
            });
        self.subcohorts(workflow, dataset).map(line).chain(of_effects).join("")
    }

    async fn release(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        dataset: &mut Dataset,
        outcomes: &[Outcome],
    ) -> Result<Release, Failure> {
        let beyond_confounds = SiteTest::new(workflow, &dataset.cohort);
        let within =
            outcomes.iter().map(|outcome| self.within(workflow, &beyond_confounds, outcome));
        let mut within = within.collect::<Result<Vec<_>, _>>()?;
        let local_data = self.local_data(runner, workflow, dataset);
        for (row, outcome) in within.iter_mut().zip(outcomes) {
            local_data.enter_confound_test(&self.guard, row, &outcome.predictions);
        }
        let sites = std::slice::from_ref(&self.ask.site);
        if self.guard.state().sends_no_model {
            let sites = sites.to_vec();
            return Ok(Release { sites, within, sends_no_model: true, ..Release::default() });
        }
        let mut withheld = BTreeMap::new();
        for (modality, stays) in
            self.local_data(runner, workflow, dataset).releasable_features(&self.guard).await?
        {
            dataset.keep_features(&modality, &stays);
            withheld.insert(modality, stays.iter().filter(|&&stays| !stays).count());
        }
        Ok(Release {
            within,
            withheld,
            ..self.local_data(runner, workflow, dataset).release(sites).await?
        })
    }

    async fn score(
        &self,
        local_data: LocalData<'_>,
    ) -> Result<(Vec<SharedRow>, Vec<Outcome>), Failure> {
        let secret = self.guard.state().ledger.secret;
        let with_outcome = |(mut scored, predictions): (SharedRow, Vec<_>)| {
            local_data.enter_confound_test(&self.guard, &mut scored, &predictions);
            let (evaluation, model) = (scored.evaluation.clone(), scored.model.clone());
            let asked = &local_data.workflow.evaluations[&evaluation];
            (scored, Outcome { evaluation, model, predictions, ..Outcome::asking(asked) })
        };
        Ok(local_data
            .score(&self.ask.site, &self.releases, secret)
            .await?
            .into_iter()
            .map(with_outcome)
            .unzip())
    }

    fn within(
        &self,
        workflow: &Workflow,
        beyond_confounds: &SiteTest,
        outcome: &Outcome,
    ) -> Result<SharedRow, Failure> {
        let Outcome { evaluation, model, ablates, predictions, .. } = outcome;
        let asked = &workflow.evaluations[evaluation];
        // A repeat that tests one class only is not in the score.
        let repeats = predictions.chunk_by(|a, b| a.repeat == b.repeat).filter(|repeat| {
            let size = SampleSize::of(asked.target(), scoring::tested(repeat).map(|own| own.1));
            size.weight(SiteWeights::Equal) > 0.0
        });
        self.guard.responses(
            &format!("model `{model}` in evaluation `{evaluation}`"),
            asked.predicted.as_ref(),
            repeats.flat_map(scoring::tested),
        )?;
        // Two folds' choices differ by the subjects that they held out.
        let folds = predictions.chunk_by(|a, b| (a.repeat, a.fold) == (b.repeat, b.fold));
        let fewest = folds
            .map(|fold| scoring::tested(fold).unique_by(|own| own.0).count())
            .filter(|&people| people > 0)
            .min()
            .unwrap_or(0);
        let mut choices = if fewest > 1 { outcome.choices.clone() } else { Vec::new() };
        // A value that follows the data is a sum over a fold, and the ledger does not know the folds.
        for choice in choices.iter_mut().filter(|choice| choice.value.len() > LONGEST_LISTED_VALUE)
        {
            if let Ok(number) = choice.value.parse::<f64>() {
                choice.value = format!("{number:.1e}");
            }
        }
        let beyond_confounds =
            outcome.is_declared().then(|| beyond_confounds.of(asked, predictions));
        let mut cell =
            SummaryRow { beyond_confounds: beyond_confounds.flatten(), ..outcome.cells[0].clone() };
        absolute_errors::protect(&mut cell, predictions, self.guard.minimum);
        Ok(SharedRow {
            evaluation: evaluation.clone(),
            model: model.clone(),
            ablates: ablates.clone(),
            cell,
            choices,
        })
    }
}
