//! This module lists every model under every evaluation, and checks each against the cohort before
//! anything is fitted.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_learn::split::{Sampler, UnseenSitePolicy};
use orchestrator_tables::counted;
use orchestrator_task::Failure;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Evaluation, Plan, Scheme, most_draws};
use orchestrator_workflow::cohort::{Exclusion, SubjectIndex};

use super::baseline;
use super::columns::CohortColumn;
use super::eligibility::{Available, undefined_terms};
use super::split_file::SplitFiles;
use super::subcohort::{Drafter, Obstacle, Subcohort};

#[derive(Default)]
pub struct EvaluationPlan<'a> {
    pub experiments: Vec<Experiment<'a>>,
    pub excluded: Vec<Exclusion>,
    pub warnings: Vec<String>,
    pub(super) problems: Vec<String>,
}

/// This is one model, ablation or baseline under one evaluation.
#[derive(Clone)]
pub struct Experiment<'a> {
    /// This is the evaluation's name.
    pub name: &'a str,
    pub evaluation: &'a Evaluation,
    pub plan: Plan,
    /// An ablation has the name of the whole model, and of the part that it lacks.
    pub ablates: Option<(String, String)>,
    /// A baseline has the same subjects as these models.
    pub beside: Vec<String>,
    /// A baseline of covariates is fitted on these columns.
    pub confounds: Arc<[CohortColumn]>,
    pub subcohorts: Vec<Subcohort>,
    /// The model has subjects at these sites.
    pub sites: Vec<String>,
    pub permutations: usize,
    /// These are the evaluation's models whose out-of-fold values some fusion reads.
    pub fused: BTreeSet<String>,
    /// If this is true, another experiment has tuned the model on the same training sets.
    pub is_tuned: bool,
}

impl<'a> EvaluationPlan<'a> {
    /// Fails with every problem at once.
    pub fn of(
        workflow: &'a Workflow,
        available: &dyn Available,
        files: &SplitFiles,
    ) -> Result<Self, Failure> {
        let mut evaluation_plan = Self::draft(workflow, available, files)?;
        evaluation_plan.review_tuning();
        evaluation_plan.warnings = evaluation_plan.warnings.into_iter().unique().collect();
        evaluation_plan.excluded.sort();
        evaluation_plan.excluded.dedup();
        Ok(evaluation_plan)
    }

    /// Fails where [`Self::of`] would, and builds no inner split.
    pub fn verify(
        workflow: &'a Workflow,
        available: &dyn Available,
        files: &SplitFiles,
    ) -> Result<(), Failure> {
        Self::draft(workflow, available, files).map(drop)
    }

    /// Returns the experiments of [`Self::of`], without its review of their inner splits.
    pub fn draft(
        workflow: &'a Workflow,
        available: &dyn Available,
        files: &SplitFiles,
    ) -> Result<Self, Failure> {
        let mut evaluation_plan = Self::default();
        // A site's own part of a study may have evaluations in which it has nothing to do alone.
        let has_sites = |evaluation: &Evaluation| {
            evaluation.sites.as_ref().is_none_or(|sites| !sites.is_empty())
        };
        for (name, evaluation) in
            workflow.evaluations.iter().filter(|(_, evaluation)| has_sites(evaluation))
        {
            let before = evaluation_plan.problems.len();
            evaluation_plan.check_names(workflow, available, name, evaluation);
            if evaluation_plan.problems.len() == before {
                evaluation_plan.add(workflow, available, files, name, evaluation);
            }
        }
        if !evaluation_plan.problems.is_empty() {
            return Err(Failure::input(evaluation_plan.problems.iter().unique().join("\n")));
        }
        Ok(evaluation_plan)
    }

    fn add(
        &mut self,
        workflow: &'a Workflow,
        available: &dyn Available,
        files: &SplitFiles,
        name: &'a str,
        evaluation: &'a Evaluation,
    ) {
        let candidates = available.taking_part(evaluation);
        let plans: Vec<Plan> = Plan::names(workflow, evaluation)
            .into_iter()
            .map(|model| Plan::of(workflow, model))
            .collect();
        let fused: BTreeSet<String> = plans.iter().flat_map(members).collect();
        let experiment = |plan: Plan, subjects: &[SubjectIndex], permutations: usize| Experiment {
            name,
            evaluation,
            plan,
            ablates: None,
            beside: Vec::new(),
            confounds: Arc::default(),
            subcohorts: Vec::new(),
            sites: subjects
                .iter()
                .map(|&subject| &available.cohort().subjects[subject].site)
                .dedup()
                .cloned()
                .collect(),
            permutations,
            fused: fused.clone(),
            is_tuned: false,
        };
        let mut models_by_subjects = IndexMap::<Vec<SubjectIndex>, Vec<String>>::new();
        for plan in &plans {
            let subjects: Vec<SubjectIndex> = candidates
                .iter()
                .copied()
                .filter(|&subject| available.admits(plan, subject))
                .collect();
            for learner in plan.learners() {
                let own = subjects
                    .iter()
                    .copied()
                    .filter(|&subject| available.admits(learner, subject))
                    .collect_vec();
                self.problems.extend(undefined_terms(workflow, available.cohort(), learner, &own));
            }
            self.excluded.extend(available.without_covariates(plan, &candidates));
            models_by_subjects.entry(subjects.clone()).or_default().push(plan.name.clone());
            let (subcohorts, obstacles) = draft_subcohorts(
                &Drafter { workflow, available, evaluation, plan },
                &subjects,
                files,
            );
            // A permutation test trains the model again, which only its author could do.
            let permutations = if plan.is_outside() { 0 } else { evaluation.permutations };
            let whole =
                Experiment { subcohorts, ..experiment(plan.clone(), &subjects, permutations) };
            self.review(workflow, &whole, obstacles);
            let parts = if workflow.models.get(&plan.name).is_some_and(|model| model.ablate) {
                plan.parts()
            } else {
                Vec::new()
            };
            // An ablation keeps the whole model's subjects and splits, so that the two compare.
            let ablations = parts.iter().enumerate().map(|(part, dropped)| Experiment {
                ablates: Some((plan.name.clone(), (*dropped).to_owned())),
                subcohorts: whole.subcohorts.clone(),
                ..experiment(plan.without(part), &subjects, 0)
            });
            let ablations: Vec<Experiment> = ablations.collect();
            self.experiments.extend([whole].into_iter().chain(ablations));
        }
        let confounds: Arc<[CohortColumn]> =
            baseline::confounds(workflow, available.cohort(), evaluation).into();
        for plan in &baseline::plans(evaluation.target(), &confounds) {
            for (subjects, models) in &models_by_subjects {
                let (subcohorts, _) = draft_subcohorts(
                    &Drafter { workflow, available, evaluation, plan },
                    subjects,
                    files,
                );
                let beside = models.clone();
                self.experiments.push(Experiment {
                    subcohorts,
                    beside,
                    confounds: confounds.clone(),
                    ..experiment(plan.clone(), subjects, 0)
                });
            }
        }
    }

    /// Describes for `check` the size of each evaluation's work.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for (name, experiments) in &self
            .experiments
            .iter()
            .filter(|experiment| !experiment.is_baseline())
            .chunk_by(|experiment| experiment.name)
        {
            let experiments: Vec<&Experiment> = experiments.collect();
            let fits: f64 = experiments.iter().map(|experiment| experiment.fits()).sum();
            text += &format!(
                "  {name}: {}, {}, up to {fits} fits\n",
                counted(experiments.len(), "model"),
                counted(experiments[0].evaluation.permutations, "permutation")
            );
            for experiment in experiments {
                let subjects = experiment
                    .subcohorts
                    .iter()
                    .flat_map(|subcohort| {
                        subcohort.subjects.iter().zip(&subcohort.responses.values)
                    })
                    .filter(|(_, response)| response.is_some());
                text += &format!(
                    "    {}: {} subjects at {}\n",
                    experiment.plan.name,
                    subjects.map(|(subject, _)| subject).unique().count(),
                    counted(experiment.sites.len(), "site")
                );
            }
        }
        if text.is_empty() { text } else { format!("Work\n{text}") }
    }
}

impl<'a> Experiment<'a> {
    pub fn is_baseline(&self) -> bool {
        baseline::is_one(&self.plan)
    }

    pub fn whole(
        workflow: &Workflow,
        available: &dyn Available,
        evaluation: &'a Evaluation,
        plan: &Plan,
    ) -> Self {
        let subcohort = Subcohort::whole(workflow, available, evaluation, plan);
        let sites = subcohort.design.sites.names.clone();
        let subcohorts = if Sampler::new(&subcohort.design).observed_splits(false).outer.is_empty()
        {
            Vec::new()
        } else {
            vec![subcohort]
        };
        Self {
            name: "whole cohort",
            evaluation,
            plan: plan.clone(),
            ablates: None,
            beside: Vec::new(),
            confounds: Arc::default(),
            subcohorts,
            sites,
            permutations: 0,
            fused: members(plan).into_iter().collect(),
            is_tuned: false,
        }
    }

    /// Returns the experiment that tests the same tuned models on unseen sites as they are.
    pub fn unadapted(&self) -> Self {
        let mut again = Self { permutations: 0, is_tuned: true, ..self.clone() };
        again.subcohorts.iter_mut().for_each(|own| own.design.new_site = UnseenSitePolicy::Leave);
        again
    }

    /// Counts the fits, with those of a fusion's members, which it may share with other
    /// experiments.
    fn fits(&self) -> f64 {
        let of_subcohort = |subcohort: &Subcohort| {
            let splits = Sampler::new(&subcohort.design).observed_splits(true);
            let inner = (splits.fits.len() - splits.outer.len()) as f64;
            let of_learner = |(_, space): (_, &orchestrator_learn::cv::SearchSpace)| {
                let tuning = if space.tunes() { inner * space.tries() } else { 0.0 };
                (splits.outer.len() as f64 + tuning) * most_draws(space) as f64
            };
            self.plan.leaves().into_iter().map(of_learner).sum::<f64>()
        };
        self.subcohorts.iter().map(of_subcohort).sum::<f64>() * (self.permutations + 1) as f64
    }
}

/// Returns the subcohorts that could be drafted, and for the others whose they were and why they
/// could not.
fn draft_subcohorts(
    drafter: &Drafter,
    subjects: &[SubjectIndex],
    files: &SplitFiles,
) -> (Vec<Subcohort>, Vec<(String, Obstacle)>) {
    let scheme = drafter.evaluation.scheme;
    let site_of = |subject: SubjectIndex| &drafter.available.cohort().subjects[subject].site;
    let mut drafts = Vec::new();
    let everyone = || "the cohort".to_owned();
    match scheme {
        _ if subjects.is_empty() => {}
        Scheme::WithinSite => {}
        Scheme::Pooled => drafts
            .push((everyone(), drafter.cross_validation(subjects.to_vec(), &everyone(), files))),
        _ => drafts.push((everyone(), drafter.across_sites(subjects.to_vec()))),
    }
    if let Scheme::WithinSite | Scheme::Transfer = scheme {
        for site in subjects.chunk_by(|&a, &b| site_of(a) == site_of(b)) {
            let whose = format!("site `{}`", site_of(site[0]));
            drafts.push((whose.clone(), drafter.cross_validation(site.to_vec(), &whose, files)));
        }
    }
    drafts
        .into_iter()
        .map(|(whose, draft)| draft.map_err(|obstacle| (whose, obstacle)))
        .partition_result()
}

/// Returns the names of all models below a late fusion.
fn members(plan: &Plan) -> Vec<String> {
    plan.descendants().into_iter().map(|member| member.name.clone()).collect()
}
