//! This module works out which subjects a model can use.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_features::{CohortInventory, Dataset, Selection};
use orchestrator_learn::covariates::Undefined;
use orchestrator_learn::pipeline::SourceShape;
use orchestrator_learn::step::{SITE, Step};
use orchestrator_learn::subjects::{Categories, Covariate, Subjects};
use orchestrator_task::Artifact;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Body, Evaluation, Plan};
use orchestrator_workflow::cohort::{Cell, Class, Cohort, Exclusion, Subject, SubjectIndex};

/// This says what keeps a subject out of an evaluation.
pub enum Absence<'a> {
    Contrast,
    Site,
    /// This is a modality that the subject lacks.
    Required(&'a str),
}

/// This is a cohort and the modalities that each subject has, before extraction or after it.
pub trait Available: Sync {
    fn cohort(&self) -> &Cohort;
    fn has(&self, modality: &str, subject: SubjectIndex) -> bool;

    /// Describes the features that `subjects` have of these modalities, side by side. Before
    /// extraction, it is not known whether any cell is missing.
    fn shape(&self, modalities: &[String], subjects: &[SubjectIndex]) -> SourceShape;

    /// Returns sets of subjects whose features are identical.
    fn duplicates(&self) -> &[Vec<usize>] {
        &[]
    }

    /// Returns the subjects whom a site that shares only aggregates holds back.
    fn held_back(&self) -> &[usize] {
        &[]
    }

    /// Returns the subjects whom an evaluation concerns, whatever the model.
    fn taking_part(&self, evaluation: &Evaluation) -> Vec<SubjectIndex> {
        let everyone = self.cohort().indices();
        everyone.filter(|&subject| self.absence(evaluation, subject).is_none()).collect()
    }

    /// Returns the first reason why the subject is not among those [`Self::taking_part`].
    fn absence<'a>(
        &self,
        evaluation: &'a Evaluation,
        subject: SubjectIndex,
    ) -> Option<Absence<'a>> {
        let Subject { classes, site, .. } = &self.cohort().subjects[subject];
        let is_asked = evaluation.target.is_some()
            || Class::in_question(classes, evaluation.question()).is_some();
        if !is_asked || self.held_back().contains(&subject.0) {
            return Some(Absence::Contrast);
        }
        if !evaluation.involves(site) {
            return Some(Absence::Site);
        }
        let lacking = evaluation.require.iter().find(|modality| !self.has(modality, subject))?;
        Some(Absence::Required(lacking))
    }

    /// Returns whether the model can score the subject.
    fn admits(&self, plan: &Plan, subject: SubjectIndex) -> bool {
        match &plan.body {
            Body::Late { members, rule, .. } if rule.is_vote() => {
                members.iter().any(|member| self.admits(member, subject))
            }
            Body::Late { members, .. } => members.iter().all(|member| self.admits(member, subject)),
            Body::Outside { splits_of, .. } => self.admits(splits_of, subject),
            Body::Learner { .. } => {
                self.has_features(plan, subject)
                    && lacking(plan, &self.cohort().subjects[subject]).is_none()
            }
        }
    }

    fn has_features(&self, plan: &Plan, subject: SubjectIndex) -> bool {
        let Body::Learner { branches, .. } = &plan.body else { return false };
        branches
            .iter()
            .flat_map(|branch| &branch.modalities)
            .all(|modality| self.has(modality, subject))
    }

    /// Returns those of `subjects` whom only a missing covariate keeps from one of the model's
    /// learners.
    fn without_covariates(&self, plan: &Plan, subjects: &[SubjectIndex]) -> Vec<Exclusion> {
        let branches = match &plan.body {
            Body::Late { members, .. } => {
                return members
                    .iter()
                    .flat_map(|member| self.without_covariates(member, subjects))
                    .collect();
            }
            Body::Outside { splits_of, .. } => return self.without_covariates(splits_of, subjects),
            Body::Learner { branches, .. } => branches,
        };
        let modalities: Vec<&str> =
            branches.iter().flat_map(|branch| &branch.modalities).map(String::as_str).collect();
        let excluded = |&index: &SubjectIndex| {
            let subject = &self.cohort().subjects[index];
            let column = lacking(plan, subject).filter(|_| self.has_features(plan, index))?;
            let reason = format!("`{column}` is missing, which model `{}` needs", plan.name);
            Some(subject.exclusion(Some(&modalities.join("+")), reason))
        };
        subjects.iter().filter_map(excluded).collect()
    }
}

impl Available for CohortInventory {
    fn shape(&self, modalities: &[String], _: &[SubjectIndex]) -> SourceShape {
        let width = modalities.iter().filter_map(|name| self.width(name)).sum();
        let has_covariances = modalities.iter().any(|name| self.has_covariances(name));
        SourceShape { width, has_covariances, has_gaps: false }
    }

    fn cohort(&self) -> &Cohort {
        &self.cohort
    }

    fn has(&self, modality: &str, subject: SubjectIndex) -> bool {
        self.has(modality, subject.0)
    }
}

impl Available for Dataset {
    fn shape(&self, modalities: &[String], subjects: &[SubjectIndex]) -> SourceShape {
        select(self, modalities, subjects).0.shape()
    }

    fn duplicates(&self) -> &[Vec<usize>] {
        &self.duplicates
    }

    fn held_back(&self) -> &[usize] {
        &self.held_back
    }

    fn cohort(&self) -> &Cohort {
        &self.cohort
    }

    fn has(&self, modality: &str, subject: SubjectIndex) -> bool {
        self.has(modality, subject.0)
    }
}

fn lacking<'a>(plan: &'a Plan, subject: &Subject) -> Option<&'a String> {
    plan.steps()
        .flat_map(Step::covariates)
        .find(|column| *column != SITE && !subject.columns.contains_key(*column))
}

/// Returns the sites of `subjects`, and the covariates that `steps` read, which they all have.
pub fn subjects_of<'a>(
    cohort: &Cohort,
    subjects: &[SubjectIndex],
    steps: impl Iterator<Item = &'a Step>,
) -> Subjects {
    subjects_with(cohort, subjects, steps.flat_map(Step::covariates))
}

/// Returns the sites of `subjects`, and these columns, which they all have.
pub fn subjects_with<'a>(
    cohort: &Cohort,
    subjects: &[SubjectIndex],
    columns: impl Iterator<Item = &'a String>,
) -> Subjects {
    let columns: BTreeSet<&String> = columns.filter(|column| *column != SITE).collect();
    let covariate = |column: &String| {
        let cells = || subjects.iter().map(|&subject| &cohort.subjects[subject].columns[column]);
        let numbers: Option<Vec<f64>> = cells().map(Cell::number).collect();
        numbers.map_or_else(
            || Covariate::Categorical(Categories::of(cells().map(Cell::text))),
            Covariate::Numeric,
        )
    };
    Subjects {
        sites: Categories::of(subjects.iter().map(|&subject| &cohort.subjects[subject].site)),
        covariates: columns.into_iter().map(|column| (column.clone(), covariate(column))).collect(),
    }
}

/// Returns where the features of `subjects` are, with the modalities side by side.
pub fn select(
    dataset: &Dataset,
    modalities: &[String],
    subjects: &[SubjectIndex],
) -> (Selection, Vec<Artifact>) {
    dataset.select(modalities, &subjects.iter().map(|subject| subject.0).collect::<Vec<_>>())
}

/// Lists the steps of one learner that cannot take some value among the covariates of its
/// `subjects`, each with its place, cause and remedy.
pub fn undefined_terms<'a>(
    workflow: &'a Workflow,
    cohort: &'a Cohort,
    learner: &'a Plan,
    subjects: &'a [SubjectIndex],
) -> impl Iterator<Item = String> {
    let values = subjects_of(cohort, subjects, learner.steps());
    let branches = learner.leaves().into_iter().flat_map(|(branches, _)| branches);
    let models = branches.map(|branch| &branch.name).chain([&learner.name]).unique();
    let steps = models.flat_map(|name| {
        let steps = workflow.models.get(name).into_iter().flat_map(|model| &model.steps);
        steps.enumerate().map(move |(place, step)| (name, place, step))
    });
    steps.filter_map(move |(name, place, step)| {
        let undefined = step.undefined(&values).filter(|_| !subjects.is_empty())?;
        let place =
            workflow.locate(&["model", name, "steps", &place.to_string(), step.covariates_key()]);
        Some(undefined_term(&place, undefined, cohort, subjects))
    })
}

/// Words the problem of a term that was tried on `subjects`, for the key at this `place`.
pub fn undefined_term(
    place: &str,
    undefined: Undefined,
    cohort: &Cohort,
    subjects: &[SubjectIndex],
) -> String {
    let Some(row) = undefined.row else { return format!("{place}: {}", undefined.cause) };
    let Subject { site, id, .. } = &cohort.subjects[subjects[row]];
    format!("{place}: for subject `{id}` at site `{site}`, {}", undefined.cause)
}
