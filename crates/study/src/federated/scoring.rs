//! This module scores other sites' models on one site's subjects.

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_learn::metrics;
use orchestrator_learn::metrics::{SampleSize, Scores};
use orchestrator_learn::objective::Calibration;
use orchestrator_learn::random::Seed;
use orchestrator_learn::source::Source;
use orchestrator_learn::split::{self, Sampler, UnseenSitePolicy};
use orchestrator_learn::subjects::Categories;
use orchestrator_learn::subjects::UnseenSite;
use orchestrator_learn::target::{Decisions, Responses, is_scored};
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::{Body, Evaluation, Plan, Scheme};
use orchestrator_workflow::cohort::SubjectIndex;

use super::absolute_errors;
use super::combination::{self, CommonSpace};
use super::local_data::{Loaded, LocalData};
use super::messages::{Release, SharedRow, SharedWeights, SiteModel};
use super::release::among;
use super::rules;
use super::sufficient::pooled_steps;
use crate::plan::{Available, Subcohort};
use crate::results::outcome::{Prediction, Role, SummaryRow};
use crate::results::statistics::SiteTest;

/// These are one learner's subjects at the test site.
struct TestedLearner<'a> {
    member: &'a Plan,
    /// These are indices into the cohort.
    subjects: Vec<SubjectIndex>,
    /// This says which of the subcohort's subjects those are.
    is_own: Vec<bool>,
    branches: Vec<Loaded>,
    unseen: Vec<UnseenSite>,
}

/// This holds each learner's decisions for the whole subcohort, by the learner's name.
type Values<'a> = BTreeMap<&'a str, Decisions>;

impl LocalData<'_> {
    /// Returns each score, with the predictions behind it. `secret` seeds the permutations.
    pub async fn score(
        &self,
        site: &String,
        releases: &[Release],
        secret: u64,
    ) -> Result<Vec<(SharedRow, Vec<Prediction>)>, Failure> {
        let mut all = Vec::new();
        let beyond_confounds = SiteTest::new(self.workflow, &self.dataset.cohort);
        for (name, evaluation) in rules::crossing(self.workflow, self.closed)
            .filter(|(_, evaluation)| evaluation.involves(site))
        {
            let evaluation = &among(evaluation, std::slice::from_ref(site));
            for plan in Plan::names(self.workflow, evaluation)
                .into_iter()
                .map(|model| Plan::of(self.workflow, model))
            {
                let subcohort = Subcohort::whole(self.workflow, self.dataset, evaluation, &plan);
                let batches = self.batches(&subcohort, &plan).await?;
                let mut models = Vec::new();
                for release in releases {
                    // The open sites have a model for each of them to be left out of, and one for the rest.
                    let without = Some(site).filter(|_| {
                        evaluation.scheme != Scheme::Transfer && release.sites.contains(site)
                    });
                    let fits = |model: &&SiteModel| {
                        model.evaluation == *name
                            && model.model == plan.name
                            && model.without.as_ref() == without
                    };
                    models.extend(
                        release
                            .models
                            .iter()
                            .filter(fits)
                            .filter(|model| !model.sites.contains(site)),
                    );
                }
                let mut scored = |train: &str, models: &[&SiteModel], values: Values| {
                    let decisions = decisions(&subcohort, models, &values);
                    let (mut cell, predictions) =
                        summarise(evaluation, &subcohort, (train, site), &decisions, secret);
                    cell.beyond_confounds = beyond_confounds.of(evaluation, &predictions);
                    if let Some(guard) = self.guard {
                        guard.responses(
                            &format!("model `{}` in evaluation `{name}`", plan.name),
                            evaluation.predicted.as_ref(),
                            tested(&predictions),
                        )?;
                        absolute_errors::protect(&mut cell, &predictions, guard.minimum);
                    }
                    all.push((
                        SharedRow {
                            evaluation: name.clone(),
                            model: plan.name.clone(),
                            ablates: None,
                            cell,
                            choices: Vec::new(),
                        },
                        predictions,
                    ));
                    Ok::<_, Failure>(())
                };
                if evaluation.scheme == Scheme::Transfer {
                    for model in models {
                        scored(&model.sites[0], &[model], self.transferred(model, &batches)?)?;
                    }
                } else if !models.is_empty() {
                    scored(
                        "others",
                        &models,
                        self.combined([name, &plan.name], &models, releases, &batches)?,
                    )?;
                }
            }
        }
        Ok(all)
    }

    async fn batches<'a>(
        &self,
        subcohort: &Subcohort,
        plan: &'a Plan,
    ) -> Result<Vec<TestedLearner<'a>>, Failure> {
        let mut batches = Vec::new();
        for member in plan.learners() {
            let is_own = subcohort
                .subjects
                .iter()
                .map(|&subject| self.dataset.admits(member, subject))
                .collect_vec();
            let places = is_own.iter().positions(|&is_own| is_own).collect_vec();
            let (Body::Learner { branches: own, .. }, false) = (&member.body, places.is_empty())
            else {
                continue;
            };
            let subjects = places.iter().map(|&place| subcohort.subjects[place]).collect_vec();
            let mut branches = Vec::new();
            for branch in own {
                branches.push(self.load(&branch.modalities, &subjects).await?);
            }
            let from =
                places.iter().positions(|&place| subcohort.design.is_labelled(place)).collect_vec();
            let unseen = match &subcohort.design.new_site {
                UnseenSitePolicy::Adapt(shares) if !from.is_empty() => {
                    vec![UnseenSite { case_share: shares[0], ..UnseenSite::unlabelled(0, from) }]
                }
                _ => Vec::new(),
            };
            batches.push(TestedLearner { member, subjects, is_own, branches, unseen });
        }
        Ok(batches)
    }

    fn transferred<'a>(
        &self,
        model: &SiteModel,
        batches: &[TestedLearner<'a>],
    ) -> Result<Values<'a>, Failure> {
        let mut values = Values::new();
        for batch in batches {
            let Some(learner) = model.learner(&batch.member.name) else { continue };
            let SharedWeights::Whole(predictors) = &learner.data.form else { continue };
            let sources = batch
                .branches
                .iter()
                .zip(&learner.data.keys)
                .map(|(loaded, keys)| loaded.aligned(keys))
                .collect::<Result<Vec<_>, _>>()?;
            let sources: Vec<&dyn Source> = sources.iter().map(AsRef::as_ref).collect();
            let subjects = crate::plan::subjects_of(
                &self.dataset.cohort,
                &batch.subjects,
                batch.member.steps(),
            );
            let outputs =
                predictors.iter().map(|own| own.decide(&sources, &subjects, &batch.unseen));
            let outputs: Vec<Decisions> = outputs.try_collect().map_err(Failure::input)?;
            let decided =
                learner.finish(Decisions::interleave(&outputs), &subjects.sites, &batch.unseen);
            values.insert(&batch.member.name, decided.spread(batch.is_own.iter().copied()));
        }
        Ok(values)
    }

    fn combined<'a>(
        &self,
        [evaluation, model]: [&String; 2],
        models: &[&SiteModel],
        releases: &[Release],
        batches: &[TestedLearner<'a>],
    ) -> Result<Values<'a>, Failure> {
        let mut values = Values::new();
        for TestedLearner { member, subjects, is_own, branches, unseen } in batches {
            let learners = models
                .iter()
                .filter_map(|model| Some((&model.sites[..], model.learner(&member.name)?)))
                .collect_vec();
            let (Body::Learner { space, .. }, false) = (&member.body, learners.is_empty()) else {
                continue;
            };
            let (mut spaces, mut placed) = (Vec::new(), Vec::new());
            for (branch, (steps, loaded)) in pooled_steps(space).iter().zip(branches).enumerate() {
                let moments = releases.iter().flat_map(|release| &release.moments);
                let moments = moments.filter(|site| {
                    site.of.each_ref() == [evaluation, model, &member.name] && site.branch == branch
                });
                let trained = moments
                    .filter(|site| learners.iter().any(|(sites, _)| sites.contains(&site.site)));
                let space = CommonSpace::fit(
                    steps,
                    trained.sorted_by_key(|site| &site.site).collect(),
                    &loaded.keys,
                )?;
                placed.push(space.place(loaded, &self.dataset.cohort, subjects, unseen)?);
                spaces.push(space);
            }
            let (mut decided, calibration) = combination::decide(&spaces, &placed, &learners)?;
            let rows = (0..subjects.len()).collect_vec();
            let sites =
                Categories::of(subjects.iter().map(|&own| &self.dataset.cohort.subjects[own].site));
            calibration.apply(decided.values_mut(), &rows, &sites, unseen);
            values.insert(&member.name, decided.spread(is_own.iter().copied()));
        }
        Ok(values)
    }
}

/// Returns the site's row of the summary, and the predictions behind it. The null scores keep the
/// decision values and permute the site's responses.
fn summarise(
    evaluation: &Evaluation,
    subcohort: &Subcohort,
    (train, site): (&str, &str),
    decisions: &Decisions,
    secret: u64,
) -> (SummaryRow, Vec<Prediction>) {
    // A splitter that keeps no folds lets responses move through the whole site.
    let scheme = split::Splitter::MonteCarlo { fraction: 0.5, repeats: 1 };
    let design = split::Design { scheme, seed: Seed(secret), ..subcohort.design.clone() };
    let (sampler, Responses { target, values: responses }) =
        (Sampler::new(&design), &subcohort.responses);
    let decided =
        decisions.by_subject().enumerate().filter(|(_, values)| is_scored(values)).collect_vec();
    let scores = |number: usize| {
        let donors = sampler.permutation(number).donors;
        let tested =
            decided.iter().filter_map(|&(row, values)| Some((responses[donors[row]]?, values)));
        Scores::of(*target, &[(0, tested.collect())].into())
    };
    let predictions = decided.iter().map(|&(row, values)| Prediction {
        train: train.to_owned(),
        test: site.to_owned(),
        repeat: 1,
        fold: 0,
        trained_on: 0,
        subject: subcohort.subjects[row],
        cluster: design.groups[row],
        role: if design.is_labelled(row) { Role::Test } else { Role::Scored },
        response: responses[row],
        estimate: Some(Calibration::none(*target).estimate(values, site, None)),
    });
    let observed = scores(0);
    let cell = SummaryRow {
        train: train.to_owned(),
        test: site.to_owned(),
        sites: vec![site.to_owned()],
        size: SampleSize::of(*target, decided.iter().filter_map(|&(row, _)| responses[row])),
        observed,
        pooled: observed,
        null: (1..=evaluation.permutations).map(|number| scores(number).leading()).collect(),
        combined_p_value: None,
        beyond_confounds: None,
    };
    (cell, predictions.collect())
}

/// Returns the mean over `models`, by their sizes, of what each one's own fusion makes of the
/// learners' values.
fn decisions(subcohort: &Subcohort, models: &[&SiteModel], values: &Values) -> Decisions {
    let mut mean =
        Decisions::missing(subcohort.responses.target.outputs(), subcohort.subjects.len());
    let decide = |model: &&SiteModel| {
        let decided = model.tree.decide(subcohort.subjects.len(), &mut |learner| {
            values.get(learner.data.name.as_str()).unwrap_or(&mean).clone()
        });
        (decided, model.subjects as f64)
    };
    let decided = models.iter().map(decide).collect_vec();
    for (place, mean) in mean.values_mut().iter_mut().enumerate() {
        let each = decided.iter().map(|(own, share)| {
            (Some(own.values()[place]).filter(|value| !value.is_nan()), *share)
        });
        *mean = metrics::weighted_mean(each).unwrap_or(f64::NAN);
    }
    mean
}

/// Yields the cluster and the response of each prediction that is in a score.
pub fn tested(predictions: &[Prediction]) -> impl Iterator<Item = (usize, f64)> {
    let rows = predictions.iter().filter(|row| row.role == Role::Test);
    rows.filter_map(|row| Some((row.cluster, row.response?)))
}
