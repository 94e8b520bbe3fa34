//! This module reads the features that are at hand, which are a closed site's own, or on the
//! coordinator the open sites'.

use std::collections::HashMap;

use bytes::Bytes;
use ndarray::{Array2, Axis};
use orchestrator_features::{Dataset, Selection};
use orchestrator_learn::random::Seed;
use orchestrator_learn::source::Source;
use orchestrator_tables::casefold;
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Evaluation, Plan};
use orchestrator_workflow::cohort::{Cell, Cohort, SubjectIndex};

use super::disclosure::Guard;
use crate::plan::{Available, Subcohort, select};

#[derive(Clone, Copy)]
pub struct LocalData<'a> {
    pub runner: &'a dyn Runner,
    pub workflow: &'a Workflow,
    pub dataset: &'a Dataset,
    pub closed: &'a [String],
    /// Only a closed site has one.
    pub guard: Option<&'a Guard>,
}

/// These are some subjects' features of one branch.
pub struct Loaded {
    selection: Selection,
    inputs: Vec<Bytes>,
    rows: usize,
    /// These keys say what each feature is, so that sites can match theirs whatever they dropped or
    /// reordered.
    pub keys: Vec<u64>,
}

impl LocalData<'_> {
    pub async fn load(
        &self,
        modalities: &[String],
        subjects: &[SubjectIndex],
    ) -> Result<Loaded, Failure> {
        let (selection, artifacts) = select(self.dataset, modalities, subjects);
        let inputs = futures::future::try_join_all(
            artifacts.into_iter().map(|artifact| self.runner.read(artifact)),
        )
        .await?;
        Ok(Loaded { selection, inputs, rows: subjects.len(), keys: self.keys(modalities) })
    }

    /// Returns the [keys](Loaded::keys) of the features of these modalities.
    pub fn keys(&self, modalities: &[String]) -> Vec<u64> {
        let mut keys = Vec::new();
        for modality in modalities {
            let (schema, scope) = (self.dataset.schema(modality), Seed(0).named(modality));
            let key = |feature: usize| match schema {
                orchestrator_features::FeatureSchema::Columns(names) => {
                    scope.named(&casefold(&names[feature])).0
                }
                _ => scope.at(feature as u64).0,
            };
            keys.extend(self.dataset.kept(modality).into_iter().map(key));
        }
        keys
    }

    /// Returns those of a model's `subcohort` who have a class, and whom `part` of that model can
    /// use.
    pub fn labelled(
        &self,
        evaluation: &Evaluation,
        part: &Plan,
        subcohort: &Subcohort,
    ) -> Vec<SubjectIndex> {
        let counts = |&subject: &SubjectIndex| {
            self.dataset.admits(part, subject)
                && self.dataset.cohort.subjects[subject].response(evaluation).is_some()
        };
        subcohort.subjects.iter().copied().filter(counts).collect()
    }

    /// Returns everyone who has the modality, whether or not they take part.
    pub fn having(&self, modality: &str) -> Vec<SubjectIndex> {
        let everyone = self.dataset.cohort.indices();
        everyone.filter(|&subject| self.dataset.has(modality, subject.0)).collect()
    }

    pub fn id(&self, subject: SubjectIndex) -> &String {
        &self.dataset.cohort.subjects[subject].id
    }
}

impl Loaded {
    pub fn source(&self) -> Result<Box<dyn Source + '_>, Failure> {
        self.selection.open(&self.inputs)
    }

    pub fn matrix(&self) -> Result<Array2<f64>, Failure> {
        let mut matrix = Array2::zeros((self.rows, self.keys.len()));
        self.source()?.read(
            &(0..self.rows).collect::<Vec<_>>(),
            0..self.keys.len(),
            matrix.view_mut(),
        );
        Ok(matrix)
    }

    /// Returns the features that `keys` name. Those that are not here are missing.
    pub fn aligned(&self, keys: &[u64]) -> Result<Box<dyn Source + '_>, Failure> {
        if keys == self.keys {
            return self.source();
        }
        let places = places(&self.keys, keys);
        let mut matrix = self
            .matrix()?
            .select(Axis(1), &places.iter().map(|place| place.unwrap_or(0)).collect::<Vec<_>>());
        matrix
            .columns_mut()
            .into_iter()
            .zip(places)
            .filter(|(_, place)| place.is_none())
            .for_each(|(mut column, _)| column.fill(f64::NAN));
        Ok(Box::new(matrix.as_standard_layout().into_owned()))
    }
}

/// Returns where each of `wanted` is among `keys`.
pub fn places(keys: &[u64], wanted: &[u64]) -> Vec<Option<usize>> {
    let place_of: HashMap<u64, usize> = keys.iter().copied().zip(0..).collect();
    wanted.iter().map(|key| place_of.get(key).copied()).collect()
}

/// Sites that never meet cannot agree on one spelling of a category, so each uses the plainest.
pub fn fold_categories(cohort: &mut Cohort) {
    for cell in cohort.subjects.iter_mut().flat_map(|subject| subject.columns.values_mut()) {
        if let Cell::Category(name) = cell {
            *name = casefold(name);
        }
    }
}
