//! This module computes the sufficient statistics from which other sites fit the steps that all
//! share.

use itertools::Itertools;
use ndarray::Axis;
use orchestrator_learn::cv::SearchSpace;
use orchestrator_learn::moments::Moments;
use orchestrator_learn::pipeline;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::Rows;
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::{Body, Evaluation, Plan};

use super::local_data::LocalData;
use super::messages::SiteMoments;
use super::release::positions;
use super::rules;
use super::terms;
use crate::plan::Subcohort;

impl LocalData<'_> {
    /// Returns the moments of the one site of `evaluation`, for each branch of each learner.
    pub async fn moments(
        &self,
        name: &str,
        evaluation: &Evaluation,
        plan: &Plan,
    ) -> Result<Vec<SiteMoments>, Failure> {
        let cohort = &self.dataset.cohort;
        let subcohort = Subcohort::whole(self.workflow, self.dataset, evaluation, plan);
        let mut all = Vec::new();
        for member in plan.learners() {
            let Body::Learner { branches, space } = &member.body else { continue };
            let subjects = self.labelled(evaluation, member, &subcohort);
            for (branch, steps) in
                pooled_steps(space).iter().enumerate().filter(|_| !subjects.is_empty())
            {
                let what = format!("model `{}` in evaluation `{name}`", member.name);
                let loaded = self.load(&branches[branch].modalities, &subjects).await?;
                let (matrix, everyone) = (
                    loaded.matrix()?,
                    Rows { train: (0..subjects.len()).collect(), ..Rows::default() },
                );
                let filled = pipeline::features(
                    &[],
                    &matrix,
                    &crate::plan::subjects_of(cohort, &subjects, [].iter()),
                    &everyone,
                    &[],
                )
                .map_err(Failure::input)?;
                let covariates = terms::regressors(cohort, &subjects, &terms::of_steps(steps));
                let spreads = steps.iter().any(|step| !matches!(step, Step::Residualize(_)));
                let mut groups = Vec::new();
                // An open site of one class is trained on together with the other open sites.
                for (is_case, group) in self.groups(evaluation, steps, &subjects) {
                    self.vet(&what, &terms::of_steps(steps), &group)?;
                    let design = terms::design(cohort, &group, &covariates);
                    if group.len() < covariates.len() + 2 {
                        return Err(Failure::input(format!(
                            "site `{}` has too few subjects to fit the steps of {what}; leave it out with `sites`",
                            subcohort.design.sites.names[0]
                        )));
                    }
                    let moments = Moments::of(
                        design.view(),
                        filled.select(Axis(0), &positions(&subjects, &group)).view(),
                        spreads,
                    );
                    // One category of a column follows from the others, and tells nothing more.
                    let is_first = |place: usize| {
                        covariates[place].is_indicator()
                            && (place == 0
                                || covariates[place - 1].column != covariates[place].column)
                    };
                    if let Some(guard) = self.guard {
                        let counted = moments.vectors().enumerate().filter(|&(row, _)| {
                            !(1..=covariates.len()).contains(&row) || !is_first(row - 1)
                        });
                        let modalities = branches[branch].modalities.iter();
                        // A subject who lacks any of the learner's covariates is in none of its sums.
                        let needed = member.steps().flat_map(Step::covariates).collect_vec();
                        let class = (group.len() < subjects.len()).then_some(is_case);
                        let what = (needed, &covariates, class, spreads);
                        let purpose = self.purpose(evaluation, modalities, what);
                        guard.note(purpose, counted.map(|(_, vector)| vector));
                    }
                    groups.push((is_case, moments));
                }
                let of = [name, &plan.name, &member.name].map(str::to_owned);
                all.push(SiteMoments {
                    of,
                    branch,
                    site: subcohort.design.sites.names[0].clone(),
                    keys: loaded.keys,
                    covariates,
                    groups,
                });
            }
        }
        Ok(all)
    }
}

/// Returns, by branch, the steps that are fitted on all training sites together.
pub fn pooled_steps(space: &SearchSpace) -> Vec<Vec<Step>> {
    let branches = space.grid(0.5).preparations.swap_remove(0).branches;
    branches.into_iter().map(|steps| steps.into_iter().filter(rules::is_pooled).collect()).collect()
}
