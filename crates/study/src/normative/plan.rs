//! Who gets a row in a normative table, who is a control, and which fold each is in.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::random::Seed;
use orchestrator_learn::split::{Design, ReferenceGroup, Sampler};
use orchestrator_learn::step::On;
use orchestrator_learn::subjects::Subjects;
use orchestrator_tables::{counted, quote_some};
use orchestrator_task::{Failure, SiteName};
use orchestrator_workflow::cohort::{Exclusion, SubjectIndex};
use orchestrator_workflow::normative::NormativeTable;
use orchestrator_workflow::{Problems, Workflow};

use crate::plan::{Available, groups_of, subjects_with, undefined_term};
use crate::results::statistics::{Diagnosis, Sample};

const FEWEST_CONTROLS: usize = 20;

pub struct NormativePlan<'a> {
    pub name: &'a str,
    pub block: &'a NormativeTable,
    /// The next four fields have an entry for each of these.
    pub subjects: Vec<SubjectIndex>,
    pub diagnoses: Vec<String>,
    pub is_control: Vec<bool>,
    pub covariates: Subjects,
    pub folds: Vec<usize>,
    pub excluded: Vec<Exclusion>,
    pub warnings: Vec<String>,
}

impl<'a> NormativePlan<'a> {
    /// Plans each of the workflow's tables, or fails with every problem at once.
    pub fn all(workflow: &'a Workflow, available: &dyn Available) -> Result<Vec<Self>, Failure> {
        let mut problems = Problems::default();
        let plans = workflow
            .normative
            .iter()
            .map(|(name, block)| Self::of(workflow, available, name, block));
        let plans = plans.filter_map(|plan| problems.note(plan)).collect();
        problems.or(plans).map_err(Failure::input)
    }

    fn of(
        workflow: &Workflow,
        available: &dyn Available,
        name: &'a str,
        block: &'a NormativeTable,
    ) -> Result<Self, String> {
        let (cohort, columns) = (available.cohort(), block.covariates.columns());
        let sample = Sample::new(cohort, block.question());
        let (mut subjects, mut diagnoses, mut excluded) = (Vec::new(), Vec::new(), Vec::new());
        for (subject, person) in cohort.indexed() {
            let diagnosis =
                if block.on == On::All { Some(Diagnosis::Controls) } else { sample.group(subject) };
            let Some(diagnosis) = diagnosis.filter(|_| available.has(&block.modality, subject))
            else {
                continue;
            };
            if let Some(column) =
                columns.iter().find(|&column| !person.columns.contains_key(column))
            {
                let reason =
                    format!("`{column}` is missing, which the normative table `{name}` needs");
                excluded.push(person.exclusion(Some(&block.modality), reason));
            } else {
                subjects.push(subject);
                diagnoses.push(diagnosis);
            }
        }
        let is_control = diagnoses.iter().map(|&own| own == Diagnosis::Controls).collect_vec();
        let controls = is_control.iter().filter(|&&is_control| is_control).count();
        if controls < FEWEST_CONTROLS {
            return Err(format!(
                "{}: the normative table `{name}` has {}, and needs {FEWEST_CONTROLS} to estimate a spread; check `control` and the exclusions",
                workflow.locate(&["normative", name]),
                counted(controls, "control"),
            ));
        }
        let covariates = subjects_with(cohort, &subjects, columns.iter());
        if let Some(undefined) = block.covariates.undefined(&covariates) {
            let place = workflow.locate(&["normative", name, "covariates"]);
            return Err(undefined_term(&place, undefined, cohort, &subjects));
        }

        let strata = is_control.iter().map(|&is_control| Some(usize::from(is_control))).collect();
        let reference = ReferenceGroup { members: is_control.clone(), follows_target: true };
        let design = Design {
            groups: groups_of(available, &workflow.group_by, true, &subjects),
            seed: Seed(workflow.seed).named("normative"),
            ..Design::k_fold(covariates.sites.clone(), strata, reference, block.folds)
        };
        let folds =
            Sampler::new(&design).folds().into_iter().map(Option::unwrap_or_default).collect();
        let diagnoses = diagnoses.into_iter().map(|own| own.name().to_owned()).collect();
        let mut plan = Self {
            name,
            block,
            subjects,
            diagnoses,
            is_control,
            covariates,
            folds,
            excluded,
            warnings: Vec::new(),
        };
        plan.warnings.extend(plan.sites_without_controls());
        Ok(plan)
    }

    /// A site needs controls in two folds for all its subjects to be scored.
    fn sites_without_controls(&self) -> Option<String> {
        let sites = &self.covariates.sites;
        let mut folds = vec![BTreeSet::new(); sites.names.len()];
        for row in self.is_control.iter().positions(|&is_control| is_control) {
            folds[sites.codes[row]].insert(self.folds[row]);
        }
        let lacking = sites.names.iter().zip(folds).filter(|(_, folds)| folds.len() < 2);
        let lacking = lacking.map(|(name, _)| name).collect_vec();
        (!lacking.is_empty()).then(|| {
            format!(
                "In the normative table `{}`, some z-scores at {} are n/a, because too few controls there show the site's effect.",
                self.name,
                quote_some(&lacking)
            )
        })
    }

    pub fn sites(&self) -> BTreeSet<SiteName> {
        self.covariates.sites.names.iter().map(|name| name.as_str().into()).collect()
    }

    /// Returns the lines that `check` prints.
    pub fn describe(&self) -> String {
        let controls = self.is_control.iter().filter(|&&is_control| is_control).count();
        let (name, subjects) = (self.name, counted(self.subjects.len(), "subject"));
        format!("Normative table `{name}`: {subjects}, of whom {controls} are controls\n")
    }
}
