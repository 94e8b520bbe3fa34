//! This module compares a cohort's features and covariates with those that the model was trained
//! on.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_learn::step::Step;
use orchestrator_model::{
    Comparison, Correction, FarFeature, FittedLearner, Numbers, SavedModel, ValueRange,
};
use orchestrator_tables::{casefold, counted, format_number, quote_some};
use orchestrator_task::kind::{Kind, fetch};
use orchestrator_task::{Artifact, Failure, Provenance, Task};
use orchestrator_workflow::cohort::{Cell, Cohort, SubjectIndex};
use orchestrator_workflow::{Problems, suggest};

use super::scoring::Scoring;
use super::used_names;
use crate::export::sites;
use crate::export::tasks::{Compare, LearnerInputs, RESULT};

/// Single voxels and edges at a mask's rim can be far by chance, so an image needs this share.
const FAR_SHARE_OF_AN_IMAGE: f64 = 0.1;
/// A message gives the values of so many columns. The others are only named.
const MOST_DETAILED: usize = 3;
const REMEDY: &str = "Check the units and the codes for missing values. If the values are right, vouch for them with";

#[derive(Default)]
pub struct Screening {
    problems: Problems,
    /// By modality, this holds the subjects whose features are a training subject's, where that can
    /// be told.
    trained_on: BTreeMap<String, Vec<SubjectIndex>>,
}

/// Refuses a name given to `--accept-far` that the model does not use.
pub fn check_names(model: &SavedModel, accepted: &[String]) -> Result<(), Failure> {
    let covariates = model.root.data().into_iter().flat_map(|needs| needs.covariates.keys());
    let features = model.columns.values().filter_map(used_names).flatten();
    let known = model.columns.keys().chain(covariates).chain(features).collect_vec();
    let folded: BTreeSet<String> = known.iter().map(|name| casefold(name)).collect();
    let Some(name) = accepted.iter().find(|name| !folded.contains(&casefold(name))) else {
        return Ok(());
    };
    Err(Failure::input(format!(
        "--accept-far names `{name}`, which is no modality or column of the model; {}",
        suggest(name, known.iter().map(|name| name.as_str()))
    )))
}

impl Screening {
    pub async fn of(
        scoring: &Scoring<'_>,
        accepted: &[String],
        provenance: &Provenance,
    ) -> Result<Self, Failure> {
        let model = scoring.model;
        let accepted: BTreeSet<String> = accepted.iter().map(|name| casefold(name)).collect();
        let mut working = Vec::new();
        for (name, reference) in
            model.references.iter().filter(|(name, _)| model.columns.contains_key(*name))
        {
            let reference =
                scoring.runner.write(reference.to_vec().into(), provenance.clone()).await?;
            working.push(Self::of_modality(scoring, name, reference, &accepted));
        }
        let mut all = Self::default();
        for own in try_join_all(working).await? {
            all.problems.0.extend(own.problems.0);
            all.trained_on.extend(own.trained_on);
        }
        let covariates = model.training.iter().flat_map(|training| &training.covariates);
        for (name, numbers) in covariates.filter(|(name, _)| !accepted.contains(&casefold(name))) {
            all.problems.0.extend(far_covariate(&scoring.dataset.cohort, name, numbers));
        }
        Ok(all)
    }

    /// Refuses input that is far from the training data.
    pub fn verify(&self) -> Result<(), Failure> {
        self.problems.clone().or(()).map_err(Failure::input)
    }

    /// Returns whether some subject has a training subject's features in this modality.
    pub fn recognises(&self, modality: &str) -> bool {
        self.trained_on.get(modality).is_some_and(|subjects| !subjects.is_empty())
    }

    /// Returns whether [`Self::training_subjects`] could find any.
    pub fn knows_training_subjects(&self) -> bool {
        !self.trained_on.is_empty()
    }

    pub fn training_subjects(&self) -> BTreeSet<SubjectIndex> {
        self.trained_on.values().flatten().copied().collect()
    }

    async fn of_modality(
        scoring: &Scoring<'_>,
        name: &String,
        reference: Artifact,
        accepted: &BTreeSet<String>,
    ) -> Result<Self, Failure> {
        let Scoring { runner, dataset, .. } = *scoring;
        let people = &dataset.cohort.subjects;
        let members =
            dataset.cohort.indices().filter(|subject| dataset.has(name, subject.0)).collect_vec();
        let (supply, mut inputs) = LearnerInputs::of_modality(dataset, name, &members);
        inputs.push(reference);
        let site_names = supply.subjects.sites.names.clone();
        let names = used_names(&scoring.model.columns[name]);
        let correction = |site: &String| match accepted.contains(&casefold(name)) {
            true => Correction::ShiftAndScale,
            false => correction(scoring, name, site),
        };
        let compare = Compare {
            columns: scoring.trained_columns(std::slice::from_ref(name))?,
            corrections: site_names.iter().map(correction).collect(),
            accepted: names
                .iter()
                .flatten()
                .positions(|name| accepted.contains(&casefold(name)))
                .collect(),
            supply,
        };
        let (width, cost) = (compare.columns.len(), compare.supply.scanning_cost());
        let label = format!("comparing `{name}` with the training data");
        let task = compare.task(label, inputs, &sites(dataset, members.iter().copied()));
        let Comparison { far_features, far_subjects, trained_on } =
            fetch(runner, &runner.run(Task { cost, ..task }).await?, RESULT).await?;

        let column = |feature: usize| match &names {
            Some(names) => names[feature].clone(),
            None => format!("feature {}", feature + 1),
        };
        let remedy = match names {
            Some(_) => format!("{REMEDY} `--accept-far {name}`, or with the name of each column"),
            None => format!("{REMEDY} `--accept-far {name}`"),
        };
        let mut problems = Problems::default();
        let tolerated = if names.is_some() { 0.0 } else { FAR_SHARE_OF_AN_IMAGE * width as f64 };
        if far_features.len() as f64 > tolerated {
            let detail = |far: &FarFeature| {
                detail(&column(far.feature), far.value, &site_names[far.site], far.range)
            };
            let (first, rest) = far_features.split_at(far_features.len().min(MOST_DETAILED));
            let others = quote_some(rest.iter().map(|far| column(far.feature)));
            let others =
                if rest.is_empty() { String::new() } else { format!(" The others are {others}.") };
            problems.push(format!(
                "`{name}` is far from the training data in {} of its {}: {}.{others} {remedy}",
                far_features.len(),
                counted(width, "feature"),
                first.iter().map(detail).join("; "),
            ));
        } else if let Some((_, features)) = far_subjects.first() {
            problems.push(format!(
                "`{name}` is far from the training data for {}, in a third of its features or more, such as {}. {remedy}",
                quote_some(far_subjects.iter().map(|&(row, _)| &people[members[row]].id)),
                quote_some(features.iter().map(|&feature| column(feature))),
            ));
        }
        let subjects =
            |rows: Vec<usize>| (name.clone(), rows.iter().map(|&row| members[row]).collect());
        Ok(Self { problems, trained_on: trained_on.map(subjects).into_iter().collect() })
    }
}

/// Returns what every learner that uses the modality takes out of this site's features.
fn correction(scoring: &Scoring, modality: &String, site: &str) -> Correction {
    let mut corrections = Vec::new();
    for FittedLearner { candidate, data: needs, .. } in scoring.model.root.learners() {
        let branches = needs.branches.iter().zip(&candidate.preparation.branches);
        for (_, steps) in branches.filter(|(modalities, _)| modalities.contains(modality)) {
            corrections.push(match steps.iter().find(|step| step.is_used()) {
                _ if !scoring.adaptation.estimates(needs, site) => Correction::Nothing,
                Some(first @ (Step::Standardize(_) | Step::RobustScale(_)))
                    if first.models_sites() =>
                {
                    Correction::ShiftAndScale
                }
                _ if steps.iter().any(Step::models_sites) => Correction::Shift,
                _ => Correction::Nothing,
            });
        }
    }
    corrections.into_iter().min().unwrap_or(Correction::Nothing)
}

fn far_covariate(cohort: &Cohort, name: &str, numbers: &Numbers) -> Option<String> {
    cohort.subjects.chunk_by(|a, b| a.site == b.site).find_map(|people| {
        let cells = people.iter().filter_map(|person| person.columns.get(name));
        let mut values = cells.filter_map(Cell::number).collect_vec();
        let site = &people[0].site;
        let cause = match numbers.codes {
            Some(codes) => {
                let other = format_number(values.into_iter().find(|value| !codes.contains(value))?);
                let [first, second] = codes.map(format_number);
                format!("`{name}` holds {other} at site {site}, but only {first} and {second} in training")
            }
            None => detail(name, numbers.range.far_value(&mut values)?, site, numbers.range),
        };
        Some(format!("a covariate is far from the training data: {cause}. {REMEDY} `--accept-far {name}`"))
    })
}

fn detail(
    column: &str,
    value: f64,
    site: &str,
    ValueRange { mean, deviation }: ValueRange,
) -> String {
    let short = |value: f64| format_number(format!("{value:.3e}").parse().unwrap_or(value));
    let [value, mean, deviation] = [value, mean.into(), deviation.into()].map(short);
    format!(
        "`{column}` has values like {value} at site {site}, but had {mean} ± {deviation} in training"
    )
}
