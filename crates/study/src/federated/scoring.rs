//! Scoring other sites' models on one site's subjects.

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_learn::cv::ClassValues;
use orchestrator_learn::random::Seed;
use orchestrator_learn::source::Source;
use orchestrator_learn::split::{self, NewSite, Sampler};
use orchestrator_learn::subjects::UnseenSite;
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::{Body, Evaluation, Plan, Scheme};

use super::combination::{self, CommonSpace};
use super::local_data::{Loaded, LocalData};
use super::messages::{Form, Release, Scored, SiteModel};
use super::release::among;
use super::rules;
use super::sufficient::pooled_steps;
use crate::plan::{Available, Subcohort};
use crate::results::outcome::{Cell, Prediction, Role, Scores};
use crate::results::statistics::site_beyond_confounds;

/// One learner's subjects at the test site.
struct Batch<'a> {
    leaf: &'a Plan,
    /// In the cohort.
    subjects: Vec<usize>,
    branches: Vec<Loaded>,
    arrivals: Vec<UnseenSite>,
}

impl Batch<'_> {
    /// The learner's `values` by subject in the cohort, corrected for a declared share of cases.
    fn centred(&self, mut values: Vec<f64>, classes: Option<ClassValues>) -> BTreeMap<usize, f64> {
        if let Some(classes) = classes {
            let (rows, sites) = ((0..values.len()).collect_vec(), vec![0; values.len()]);
            classes.centre(&mut values, &rows, &sites, &self.arrivals);
        }
        self.subjects.iter().copied().zip(values).collect()
    }
}

/// By the name of a leaf, then by subject in the cohort.
type Values<'a> = BTreeMap<&'a str, BTreeMap<usize, f64>>;

impl LocalData<'_> {
    /// Each score, with the predictions behind it. `secret` seeds the permutations.
    pub async fn score(
        &self,
        site: &String,
        releases: &[Release],
        secret: u64,
    ) -> Result<Vec<(Scored, Vec<Prediction>)>, Failure> {
        let mut all = Vec::new();
        for (name, evaluation) in rules::crossing(self.workflow, self.closed)
            .filter(|(_, evaluation)| evaluation.involves(site))
        {
            let evaluation = &among(evaluation, std::slice::from_ref(site));
            for plan in Plan::names(self.workflow, evaluation)
                .into_iter()
                .map(|model| Plan::of(self.workflow, model))
            {
                let unit = Subcohort::whole(self.workflow, self.dataset, evaluation, &plan);
                let batches = self.batches(&unit, &plan).await?;
                let mut models = Vec::new();
                for release in releases {
                    // The open sites have a model for each of them to be left out of, and one for the rest.
                    let without = Some(site).filter(|_| {
                        evaluation.scheme != Scheme::Transfer && release.sites.contains(site)
                    });
                    let fits = |model: &&SiteModel| {
                        model.evaluation == *name
                            && model.tree.name == plan.name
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
                    let (cell, predictions) = self.cell(
                        evaluation,
                        &unit,
                        (train, site),
                        &decisions(&unit, models, &values),
                        secret,
                    );
                    if let Some(guard) = self.guard {
                        guard.classes(
                            &format!("model `{}` in evaluation `{name}`", plan.name),
                            people(&predictions),
                        )?;
                    }
                    all.push((
                        Scored {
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
                } else {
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
        unit: &Subcohort,
        plan: &'a Plan,
    ) -> Result<Vec<Batch<'a>>, Failure> {
        let mut batches = Vec::new();
        for leaf in plan.learners() {
            let places = (0..unit.subjects.len())
                .filter(|&place| self.dataset.admits(leaf, unit.subjects[place]))
                .collect_vec();
            let (Body::Learner { branches: own, .. }, false) = (&leaf.body, places.is_empty())
            else {
                continue;
            };
            let subjects = places.iter().map(|&place| unit.subjects[place]).collect_vec();
            let mut branches = Vec::new();
            for branch in own {
                branches.push(self.load(&branch.modalities, &subjects).await?);
            }
            let from = places
                .iter()
                .positions(|&place| unit.design.classes[place].is_some())
                .collect_vec();
            let arrivals = match &unit.design.new_site {
                NewSite::Adapt(shares) if !from.is_empty() => {
                    vec![UnseenSite { case_share: shares[0], ..UnseenSite::unlabelled(0, from) }]
                }
                _ => Vec::new(),
            };
            batches.push(Batch { leaf, subjects, branches, arrivals });
        }
        Ok(batches)
    }

    fn transferred<'a>(
        &self,
        model: &SiteModel,
        batches: &[Batch<'a>],
    ) -> Result<Values<'a>, Failure> {
        let mut values = Values::new();
        for batch in batches {
            let Some(learner) = model.learners.get(&batch.leaf.name) else { continue };
            let Form::Whole { classifier, threshold } = &learner.form else { continue };
            let sources = batch
                .branches
                .iter()
                .zip(&learner.keys)
                .map(|(loaded, keys)| loaded.aligned(keys))
                .collect::<Result<Vec<_>, _>>()?;
            let sources: Vec<&dyn Source> = sources.iter().map(AsRef::as_ref).collect();
            let subjects =
                crate::plan::subjects_of(&self.dataset.cohort, &batch.subjects, batch.leaf.steps());
            let decided =
                classifier.decide(&sources, &subjects, &batch.arrivals).map_err(Failure::input)?;
            let decided = decided.iter().map(|value| value - threshold).collect();
            values.insert(&batch.leaf.name, batch.centred(decided, learner.centring));
        }
        Ok(values)
    }

    fn combined<'a>(
        &self,
        [evaluation, model]: [&String; 2],
        models: &[&SiteModel],
        releases: &[Release],
        batches: &[Batch<'a>],
    ) -> Result<Values<'a>, Failure> {
        let mut values = Values::new();
        for batch @ Batch { leaf, subjects, branches, arrivals } in batches {
            let learners = models
                .iter()
                .filter_map(|model| Some((&model.sites[..], model.learners.get(&leaf.name)?)))
                .collect_vec();
            let (Body::Learner { recipe, .. }, false) = (&leaf.body, learners.is_empty()) else {
                continue;
            };
            let (mut spaces, mut placed) = (Vec::new(), Vec::new());
            for (branch, (steps, loaded)) in pooled_steps(recipe).iter().zip(branches).enumerate() {
                let moments = releases.iter().flat_map(|release| &release.moments);
                let moments = moments.filter(|site| {
                    site.of.each_ref() == [evaluation, model, &leaf.name] && site.branch == branch
                });
                let trained = moments
                    .filter(|site| learners.iter().any(|(sites, _)| sites.contains(&site.site)));
                let space = CommonSpace::fit(
                    steps,
                    trained.sorted_by_key(|site| &site.site).collect(),
                    &loaded.keys,
                )?;
                placed.push(space.place(loaded, &self.dataset.cohort, subjects, arrivals)?);
                spaces.push(space);
            }
            let (decided, centring) = combination::decide(&spaces, &placed, &learners)?;
            values.insert(&leaf.name, batch.centred(decided, centring));
        }
        Ok(values)
    }

    /// The null scores keep the decision values and permute the site's labels.
    fn cell(
        &self,
        evaluation: &Evaluation,
        unit: &Subcohort,
        (train, site): (&str, &str),
        decisions: &[f64],
        secret: u64,
    ) -> (Cell, Vec<Prediction>) {
        // A scheme that keeps no folds lets labels move through the whole site.
        let scheme = split::Scheme::MonteCarlo { fraction: 0.5, repeats: 1 };
        let design = split::Design { scheme, seed: Seed(secret), ..unit.design.clone() };
        let sampler = Sampler::new(&design);
        let decided =
            (0..decisions.len()).filter(|&place| !decisions[place].is_nan()).collect_vec();
        let tested =
            decided.iter().copied().filter(|&place| design.classes[place].is_some()).collect_vec();
        let scores = |number: usize| {
            let labels = sampler.labelling(number).labels;
            Scores::of(
                &[(0, tested.iter().map(|&place| (labels[place], decisions[place])).collect())]
                    .into(),
            )
        };
        let predictions = decided.iter().map(|&place| Prediction {
            train: train.to_owned(),
            test: site.to_owned(),
            repeat: 1,
            fold: 0,
            trained_on: 0,
            subject: unit.subjects[place],
            cluster: design.groups[place],
            role: if design.classes[place].is_some() { Role::Test } else { Role::Scored },
            label: design.classes[place],
            decision: Some(decisions[place]),
            probability: None,
        });
        let predictions = predictions.collect_vec();
        let cohort = &self.dataset.cohort;
        let cell = Cell {
            train: train.to_owned(),
            test: site.to_owned(),
            sites: vec![site.to_owned()],
            n: tested.len(),
            cases: tested.iter().filter(|&&place| design.classes[place] == Some(true)).count(),
            observed: scores(0),
            null: (1..=evaluation.permutations).map(scores).collect(),
            combined_p_value: None,
            beyond_confounds: site_beyond_confounds(
                self.workflow,
                cohort,
                evaluation,
                &predictions,
            ),
        };
        (cell, predictions)
    }
}

/// For each subject of the unit, the mean over `models`, by their sizes, of what each one's own
/// fusion makes of the learners' values.
fn decisions(unit: &Subcohort, models: &[&SiteModel], values: &Values) -> Vec<f64> {
    let of_subject = |subject: &usize| {
        let leaf = |name: &str| {
            values.get(name).and_then(|values| values.get(subject)).copied().unwrap_or(f64::NAN)
        };
        let decided = models
            .iter()
            .map(|model| (model.tree.decide(&leaf), model.subjects as f64))
            .filter(|(value, _)| !value.is_nan());
        let (sum, total) = decided
            .fold((0.0, 0.0), |(sum, total), (value, share)| (sum + value * share, total + share));
        sum / total
    };
    unit.subjects.iter().map(of_subject).collect()
}

/// How many independent controls and cases were tested.
pub fn people(predictions: &[Prediction]) -> [usize; 2] {
    let tested = |class: bool| {
        predictions.iter().filter(move |row| row.role == Role::Test && row.label == Some(class))
    };
    [false, true].map(|class| tested(class).map(|row| row.cluster).unique().count())
}
