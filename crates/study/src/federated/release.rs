//! This module trains the linear models that other sites will score.

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_learn::covariates::Term;
use orchestrator_learn::pipeline;
use orchestrator_learn::step::Step;
use orchestrator_learn::target::{Decisions, Responses};
use orchestrator_model::{FittedLearner, Predictor};
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::{self, Evaluation, List, Plan, Scheme};
use orchestrator_workflow::cohort::{Cell, SubjectIndex};
use serde::Serialize;

use super::ledger::short_hash;
use super::local_data::LocalData;
use super::messages::{Release, SharedWeights, SiteLearner, SiteModel};
use super::rules;
use super::terms;
use crate::evaluate::{self, CvResult, LearnerData};
use crate::export::Refitter;
use crate::plan::reference_group;

impl LocalData<'_> {
    /// Returns the release of these sites, without the within-site scores.
    pub async fn release(&self, sites: &[String]) -> Result<Release, Failure> {
        let mut release = Release { sites: sites.to_vec(), ..Release::default() };
        for (name, evaluation) in rules::crossing(self.workflow, self.closed) {
            let here = sites.iter().filter(|site| evaluation.involves(site)).cloned().collect_vec();
            let combines = evaluation.scheme == Scheme::LeaveOneSiteOut;
            let others = |site: &String| {
                (
                    here.iter().filter(|other| *other != site).cloned().collect_vec(),
                    Some(site.clone()),
                )
            };
            let trainings = match combines {
                true => here
                    .iter()
                    .map(others)
                    .chain([(here.clone(), None)])
                    .filter(|(sites, _)| !sites.is_empty())
                    .collect_vec(),
                false => here.iter().map(|site| (vec![site.clone()], None)).collect_vec(),
            };
            for plan in Plan::names(self.workflow, evaluation)
                .into_iter()
                .map(|model| Plan::of(self.workflow, model))
            {
                let first = release.models.len();
                for (sites, without) in &trainings {
                    release.models.extend(
                        self.train(name, &among(evaluation, sites), &plan, without.clone()).await?,
                    );
                }
                let trained = release.models[first..].iter().flat_map(|model| &model.sites);
                for site in trained.sorted().dedup().filter(|_| combines) {
                    release.moments.extend(
                        self.moments(name, &among(evaluation, std::slice::from_ref(site)), &plan)
                            .await?,
                    );
                }
                for modality in plan
                    .leaves()
                    .into_iter()
                    .flat_map(|(branches, _)| branches)
                    .flat_map(|branch| &branch.modalities)
                    .filter(|_| !here.is_empty())
                {
                    release.schemas.insert(modality.clone(), self.dataset.schema(modality).clone());
                }
            }
        }
        for (_, column) in
            analysis::columns(self.workflow).into_iter().filter(|(key, _)| key[0] == "model")
        {
            let cell = self
                .dataset
                .cohort
                .subjects
                .iter()
                .find_map(|subject| subject.columns.get(&column));
            release
                .numeric
                .extend(cell.map(|cell| (column.clone(), matches!(cell, Cell::Number(_)))));
        }
        self.release_effects(&mut release).await?;
        Ok(release)
    }

    async fn train(
        &self,
        name: &str,
        evaluation: &Evaluation,
        plan: &Plan,
        without: Option<String>,
    ) -> Result<Option<SiteModel>, Failure> {
        let Some(evaluated) =
            evaluate::whole(self.runner, self.workflow, self.dataset, evaluation, plan).await?
        else {
            return Ok(None);
        };
        let Some(fitted) = evaluated.found.fitted(0) else { return Ok(None) };
        let mut shared = Vec::new();
        for learner in fitted.learners() {
            let what = format!("model `{}` in evaluation `{name}`", learner.data.name);
            shared.push(self.share(&what, evaluation, plan, learner).await?);
        }
        let mut shared = shared.into_iter();
        Ok(fitted.map(&mut |_| shared.next().flatten()).map(|tree| SiteModel {
            evaluation: name.to_owned(),
            model: plan.name.clone(),
            sites: evaluated.subcohort.design.sites.names.clone(),
            without,
            subjects: evaluated.subcohort.responses.values.iter().flatten().count(),
            tree,
        }))
    }

    /// Refits a learner, and returns what other sites get of it.
    async fn share(
        &self,
        what: &str,
        evaluation: &Evaluation,
        plan: &Plan,
        learner: &FittedLearner<&CvResult>,
    ) -> Result<Option<SiteLearner>, Failure> {
        let Some(refitter) = Refitter::of(self.runner, self.dataset, learner.data) else {
            return Ok(None);
        };
        let (LearnerData { branches, cohort, labels, target, .. }, rows) =
            (refitter.data, refitter.rows(0));
        let trained_on = rows.iter().map(|&row| cohort[row]).collect_vec();
        for steps in &learner.candidate.preparation.branches {
            for (_, group) in self.groups(evaluation, steps, &trained_on) {
                self.vet(what, &terms::of_steps(steps), &group)?;
            }
        }
        let mut fits = Vec::new();
        for output in 0..target.outputs() {
            let Some(fit) = refitter.of_output(output).for_sites().await? else { return Ok(None) };
            fits.push(fit);
        }
        let keys = branches.iter().map(|branch| self.keys(&branch.modalities)).collect_vec();
        let (form, vectors) = if evaluation.scheme == Scheme::LeaveOneSiteOut {
            let mean = Decisions::new(1, vec![refitter.training_mean(&fits[0]).await?]);
            let at_mean = learner.finish(mean, &refitter.data.subjects.sites, &[]).values()[0];
            let weights = refitter.weights(&fits[0]).await?;
            (SharedWeights::Direction { weights: weights.clone(), at_mean }, vec![weights])
        } else {
            let predictors = try_join_all(fits.iter().map(|fit| refitter.predictor(fit))).await?;
            let width = keys.iter().map(Vec::len).min().unwrap_or(1);
            let tables = predictors.iter().flat_map(Predictor::tables).collect_vec();
            let vectors =
                tables.iter().flat_map(|table| table.chunks_exact(width)).map(<[f64]>::to_vec);
            (SharedWeights::Whole(predictors), vectors.collect())
        };
        let name = &learner.data.name;
        if let Some(guard) = self.guard {
            guard.responses(
                what,
                evaluation.predicted.as_ref(),
                rows.iter().map(|&row| (row, labels[row].response)),
            )?;
            let own = plan.learners().into_iter().filter(|own| own.name == *name);
            let spaces = own.flat_map(Plan::leaves).map(|(_, space)| space).collect_vec();
            let modalities = branches.iter().flat_map(|branch| &branch.modalities);
            let (seed, group_by) = (&self.workflow.seed, &self.workflow.group_by);
            let purpose =
                self.purpose(evaluation, modalities, (spaces, evaluation, seed, group_by));
            guard.note(purpose, vectors.iter().map(Vec::as_slice));
        }
        Ok(Some(SiteLearner { name: name.clone(), subjects: rows.len(), keys, form }))
    }

    /// Returns the subjects as one group or, where steps tell them apart, as the reference group and
    /// the others, who are marked `true`. No group is empty.
    pub fn groups(
        &self,
        evaluation: &Evaluation,
        steps: &[Step],
        subjects: &[SubjectIndex],
    ) -> Vec<(bool, Vec<SubjectIndex>)> {
        let people = subjects.iter().map(|&own| &self.dataset.cohort.subjects[own]).collect_vec();
        let values = people.iter().map(|person| person.response(evaluation)).collect();
        let responses = Responses { target: evaluation.target(), values };
        let reference = reference_group(self.workflow, &responses, &people).members;
        // This step reads a number, and not who the controls are.
        let splits = steps.iter().any(|step| {
            !matches!(step, Step::Correlation(_))
                && pipeline::reads_labels(std::slice::from_ref(step))
        });
        let marks = reference.into_iter().map(|is_reference| splits && !is_reference);
        marks.zip(subjects.iter().copied()).into_group_map().into_iter().sorted().collect()
    }

    /// Checks, at a closed site, that sums over `group` may leave.
    pub fn vet(
        &self,
        what: &str,
        covariates: &[Term],
        group: &[SubjectIndex],
    ) -> Result<(), Failure> {
        let Some(guard) = self.guard else { return Ok(()) };
        let cohort = &self.dataset.cohort;
        guard.classes(what, [group.len(); 2])?;
        let regressors = terms::regressors(cohort, group, covariates);
        guard.covariates(what, &regressors, terms::design(cohort, group, &regressors).view())
    }

    /// Returns a hash of all that the workflow says about some vectors of the one site of
    /// `evaluation`: whom and which `modalities` they are of, and `what` they are.
    pub fn purpose<'a>(
        &self,
        evaluation: &Evaluation,
        modalities: impl Iterator<Item = &'a String>,
        what: impl Serialize,
    ) -> u64 {
        let data = self.workflow.data_at(&self.dataset.cohort.subjects[0].site);
        let defined = |name: &String| (data.modalities.get(name), &data.bolds);
        let question = (data.contrasts.get(evaluation.question()), &evaluation.predicted);
        let required = evaluation.require.iter().map(defined).collect_vec();
        short_hash(&(&data.cohort, question, required, modalities.map(defined).collect_vec(), what))
    }
}

/// Returns the evaluation, at these sites alone.
pub fn among(evaluation: &Evaluation, sites: &[String]) -> Evaluation {
    Evaluation { sites: Some(List(sites.to_vec())), ..evaluation.clone() }
}

/// Returns where each of `some` is among `all`, which ascend.
pub fn positions(all: &[SubjectIndex], some: &[SubjectIndex]) -> Vec<usize> {
    some.iter().filter_map(|subject| all.binary_search(subject).ok()).collect()
}
