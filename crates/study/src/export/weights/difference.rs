//! This module writes `difference.tsv`, which sets a fusion of kernels against the same learner on
//! its members' concatenation.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use indexmap::IndexMap;
use orchestrator_learn::cv::Candidate;
use orchestrator_learn::step::Step;
use orchestrator_model::weights::difference::Shared;
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Task};
use orchestrator_workflow::analysis::Fusion;
use orchestrator_workflow::cohort::SubjectIndex;

use super::{DescribedModel, IndexRow, atlas};
use crate::anatomy::used_features;
use crate::evaluate::LearnerData;
use crate::export::tasks::{Difference, RESULT};
use crate::export::{Exported, Exporter, sites};

/// This is a linear learner on several members' features.
pub struct EarlyFusion {
    entry: IndexRow,
    folder: String,
    is_concatenated: bool,
    basis: Comparable,
    /// Under the name that its files use, this holds each modality and where its weights start.
    modalities: IndexMap<String, (String, usize)>,
    attribution: Artifact,
}

/// Two models must share all this for their weights to differ by their fusion alone.
#[derive(PartialEq)]
struct Comparable {
    contrast: Option<String>,
    class: Option<usize>,
    learner: &'static str,
    subjects: Vec<SubjectIndex>,
    /// By member, this holds the kinds of step that set the units of its scaled weights.
    steps: BTreeMap<String, Vec<&'static str>>,
}

impl DescribedModel<'_> {
    /// Returns `None` unless the model is a fusion. `modalities` are as in [`EarlyFusion`].
    pub(super) fn joined(
        &self,
        data: &LearnerData,
        chosen: &Candidate,
        modalities: IndexMap<String, (String, usize)>,
        attribution: Artifact,
    ) -> Option<EarlyFusion> {
        let fusion = self.exporter.workflow.models.get(&self.found.name)?.fusion.as_ref()?;
        let kinds = |steps: &Vec<Step>| {
            let sets_units =
                |step: &&Step| step.is_used() && !matches!(step, Step::NormalizeKernel(_));
            steps.iter().filter(sets_units).map(Step::kind).collect()
        };
        let members = data.branches.iter().map(|branch| branch.name.clone());
        let basis = Comparable {
            contrast: self.contrast(),
            class: self.class.map(|(class, _)| class),
            learner: chosen.learner.kind(),
            subjects: data.cohort.clone(),
            steps: members.zip(chosen.preparation.branches.iter().map(kinds)).collect(),
        };
        Some(EarlyFusion {
            entry: self.entry("difference"),
            folder: self.folder(),
            is_concatenated: matches!(fusion, Fusion::Concatenate(_)),
            basis,
            modalities,
            attribution,
        })
    }
}

/// Returns a table for each fusion of kernels, against the first concatenation that compares with
/// it.
pub async fn differences(
    exporter: Exporter<'_>,
    exported: &[Exported],
) -> Result<Vec<Exported>, Failure> {
    let all = || exported.iter().flat_map(|own| &own.joined);
    let mut working = Vec::new();
    for own in all().filter(|own| !own.is_concatenated) {
        let other = all().find(|other| other.is_concatenated && other.basis == own.basis);
        working.extend(other.map(|other| difference(exporter, own, other)));
    }
    try_join_all(working).await
}

async fn difference(
    exporter: Exporter<'_>,
    own: &EarlyFusion,
    other: &EarlyFusion,
) -> Result<Exported, Failure> {
    let shared = |(name, (modality, start)): (&String, &(String, usize))| Shared {
        name: name.clone(),
        columns: used_features(exporter.dataset, modality),
        starts: [*start, other.modalities[name].1],
    };
    let modalities: Vec<Shared> = own.modalities.iter().map(shared).collect();
    let width: usize = modalities.iter().map(|shared| shared.columns.schema.width()).sum();
    let (atlas, mut inputs) =
        atlas::of_voxels(exporter, modalities.iter().map(|shared| &shared.columns))?;
    inputs.extend([own.attribution, other.attribution]);
    let label = format!(
        "the weights of model `{}` minus those of `{}`",
        own.entry.model, other.entry.model
    );
    let sites = sites(exporter.dataset, own.basis.subjects.iter().copied());
    let task = Difference { modalities, atlas }.task(label, inputs, &sites);
    let table =
        exporter.runner.run(Task { memory: 2 * task.memory + 200 * width as u64, ..task }).await?;
    let file = format!("{}/difference.tsv", own.folder);
    let entry = IndexRow {
        quantity: Some("weight".to_owned()),
        file: Some(file.clone()),
        other: Some(other.entry.model.clone()),
        ..own.entry.clone()
    };
    Ok(Exported {
        files: [(file, output(&table, RESULT)?)].into(),
        entries: vec![entry],
        ..Exported::default()
    })
}
