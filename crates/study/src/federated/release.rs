//! Training the linear models that other sites will score.

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_learn::cv::Chosen;
use orchestrator_learn::pipeline;
use orchestrator_learn::random::Seed;
use orchestrator_learn::source::Source;
use orchestrator_learn::step::Step;
use orchestrator_model::{Solution, Training};
use orchestrator_task::Failure;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{self, Evaluation, List, Plan, Scheme};
use orchestrator_workflow::cohort::Cell;
use serde::Serialize;
use serde_json::Value;

use super::ledger::short_hash;
use super::local_data::{self, Loaded, LocalData};
use super::messages::{Form, Release, SiteLearner, SiteModel, Tree};
use super::rules;
use crate::evaluate::{self, CvResult, LearnerData};

impl LocalData<'_> {
    /// Without the within-site scores.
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
                    release
                        .meanings
                        .insert(modality.clone(), self.dataset.schema(modality).clone());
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
        Ok(release)
    }

    async fn train(
        &self,
        name: &str,
        evaluation: &Evaluation,
        plan: &Plan,
        without: Option<String>,
    ) -> Result<Option<SiteModel>, Failure> {
        let Some(tuned) =
            evaluate::whole(self.runner, self.workflow, self.dataset, evaluation, plan).await?
        else {
            return Ok(None);
        };
        let mut learners = BTreeMap::new();
        for found in leaves(&tuned.found) {
            let what = format!("model `{}` in evaluation `{name}`", found.name);
            if let Some(learner) = self.fit(&what, evaluation, plan, found).await? {
                learners.insert(found.name.clone(), learner);
            }
        }
        let sites = tuned.unit.design.sites.names.clone();
        let subjects = tuned.unit.design.classes.iter().flatten().count();
        Ok(tree(&tuned.found).map(|tree| SiteModel {
            evaluation: name.to_owned(),
            sites,
            without,
            subjects,
            tree,
            learners,
        }))
    }

    async fn fit(
        &self,
        what: &str,
        evaluation: &Evaluation,
        plan: &Plan,
        found: &CvResult,
    ) -> Result<Option<SiteLearner>, Failure> {
        let (Some(learned), Some(detail)) =
            (&found.learned, found.folds.first().and_then(|fold| fold.detail.as_ref()))
        else {
            return Ok(None);
        };
        let Chosen::Candidate { candidate, mix } = &detail.chosen else { return Ok(None) };
        let LearnerData { branches, cohort, subjects, labels, splits, .. } = learned;
        let rows = &splits.fits[splits.outer[0].fit].train;
        let trained_on = rows.iter().map(|&row| cohort[row]).collect_vec();
        let mut loaded = Vec::new();
        for (branch, steps) in branches.iter().zip(&candidate.preparation.branches) {
            loaded.push(self.load(&branch.modalities, cohort).await?);
            for group in self.groups(evaluation, steps, &trained_on) {
                self.vet(what, steps, &group)?;
            }
        }
        let sources = loaded.iter().map(Loaded::source).collect::<Result<Vec<_>, _>>()?;
        let sources: Vec<&dyn Source> = sources.iter().map(AsRef::as_ref).collect();
        let labels = rows.iter().map(|&row| labels[row]).collect_vec();
        let training = Training {
            sources: &sources,
            subjects,
            rows,
            labels: &labels,
            seed: Seed(self.workflow.seed),
            heads: vec![None; mix.len()],
        };
        let solution = Solution::fit(candidate, mix, training, true).map_err(Failure::input)?;
        let weights: Vec<f64> = solution
            .attribution(false)
            .map_err(Failure::system)?
            .weights
            .into_iter()
            .map(f64::from)
            .collect();
        let classifier = solution.classifier();
        let width = loaded.iter().map(|branch| branch.keys.len()).min().unwrap_or(1);
        let (form, vectors) = if evaluation.scheme == Scheme::LeaveOneSiteOut {
            let values = classifier.decide(&sources, subjects, &[]).map_err(Failure::input)?;
            let at_mean = rows.iter().map(|&row| values[row]).sum::<f64>() / rows.len() as f64
                - detail.threshold;
            (Form::Direction { weights: weights.clone(), at_mean }, vec![weights])
        } else {
            let vectors =
                long_rows(&serde_json::to_value(&classifier).map_err(Failure::system)?, width);
            (Form::Whole { classifier, threshold: detail.threshold }, vectors)
        };
        if let Some(guard) = self.guard {
            guard.classes(
                what,
                [false, true].map(|class| labels.iter().filter(|&&label| label == class).count()),
            )?;
            let leaf = plan.learners().into_iter().filter(|leaf| leaf.name == found.name);
            let recipes = leaf.flat_map(Plan::leaves).map(|(_, recipe)| recipe).collect_vec();
            let modalities = branches.iter().flat_map(|branch| &branch.modalities);
            let Workflow { seed, group_by, .. } = self.workflow;
            let purpose =
                self.purpose(evaluation, modalities, (recipes, evaluation, seed, group_by));
            guard.note(purpose, vectors.iter().map(Vec::as_slice));
        }
        Ok(Some(SiteLearner {
            subjects: rows.len(),
            keys: loaded.iter().map(|branch| branch.keys.clone()).collect(),
            form,
            centring: detail.centring(),
        }))
    }

    /// Everyone; or the controls and the cases, where steps tell them apart.
    pub fn groups(
        &self,
        evaluation: &Evaluation,
        steps: &[Step],
        subjects: &[usize],
    ) -> Vec<Vec<usize>> {
        if !pipeline::reads_labels(steps) {
            return vec![subjects.to_vec()];
        }
        let label =
            |subject: usize| self.dataset.cohort.subjects[subject].label(evaluation.question());
        [false, true]
            .map(|class| {
                subjects.iter().copied().filter(|&subject| label(subject) == Some(class)).collect()
            })
            .into()
    }

    /// At a closed site, whether sums over `group` may leave.
    pub fn vet(&self, what: &str, steps: &[Step], group: &[usize]) -> Result<(), Failure> {
        let Some(guard) = self.guard else { return Ok(()) };
        let cohort = &self.dataset.cohort;
        guard.classes(what, [group.len(); 2])?;
        let regressors =
            local_data::regressors(cohort, group, steps.iter().flat_map(Step::covariates));
        guard.covariates(what, &regressors, local_data::design(cohort, group, &regressors).view())
    }

    /// A hash of all that the workflow says about some vectors of the one site of `evaluation`:
    /// whom and which `modalities` they are of, and `what` they are.
    pub fn purpose<'a>(
        &self,
        evaluation: &Evaluation,
        modalities: impl Iterator<Item = &'a String>,
        what: impl Serialize,
    ) -> u64 {
        let data = self.workflow.data_at(&self.dataset.cohort.subjects[0].site);
        let defined = |name: &String| (data.modalities.get(name), &data.bolds);
        let contrast = data.contrasts.get(evaluation.question());
        let required = evaluation.require.iter().map(defined).collect_vec();
        short_hash(&(&data.cohort, contrast, required, modalities.map(defined).collect_vec(), what))
    }
}

/// The evaluation, at these sites alone.
pub fn among(evaluation: &Evaluation, sites: &[String]) -> Evaluation {
    Evaluation { sites: Some(List(sites.to_vec())), ..evaluation.clone() }
}

/// Where each of `some` is among `all`, which ascend.
pub fn positions(all: &[usize], some: &[usize]) -> Vec<usize> {
    some.iter().filter_map(|subject| all.binary_search(subject).ok()).collect()
}

fn leaves(found: &CvResult) -> Vec<&CvResult> {
    if found.members.is_empty() {
        vec![found]
    } else {
        found.members.iter().flat_map(leaves).collect()
    }
}

fn tree(found: &CvResult) -> Option<Tree> {
    let detail = found.folds.first()?.detail.as_deref()?.clone();
    Some(Tree {
        name: found.name.clone(),
        detail,
        members: found.members.iter().map(tree).collect::<Option<_>>()?,
    })
}

/// Every `width` numbers of the lists in a serialised value. Counting what is really sent keeps the
/// budget true whatever a step stores.
fn long_rows(value: &Value, width: usize) -> Vec<Vec<f64>> {
    match value {
        Value::Array(entries) if entries.iter().all(Value::is_f64) => entries
            .chunks_exact(width)
            .map(|row| row.iter().filter_map(Value::as_f64).collect())
            .collect(),
        Value::Array(entries) => entries.iter().flat_map(|entry| long_rows(entry, width)).collect(),
        Value::Object(fields) => {
            fields.values().flat_map(|field| long_rows(field, width)).collect()
        }
        _ => Vec::new(),
    }
}
