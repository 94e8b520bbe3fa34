//! `difference.tsv`: a fusion of kernels against the same learner on its members' concatenation.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use indexmap::IndexMap;
use orchestrator_learn::cv::Candidate;
use orchestrator_learn::step::Step;
use orchestrator_model::weights::difference::Shared;
use orchestrator_task::{Artifact, Failure, Task};
use orchestrator_workflow::analysis::Fusion;

use super::{Entry, Part, atlas};
use crate::evaluate::LearnerData;
use crate::export::refitting::columns;
use crate::export::tasks::{Difference, RESULT};
use crate::export::{Run, Yield, sites};
use orchestrator_task::kind::{Kind, output};

/// A linear learner on several members' features.
pub struct Joined {
    entry: Entry,
    folder: String,
    is_concatenated: bool,
    basis: Basis,
    /// By the name in its files: the modality, and where its weights start.
    modalities: IndexMap<String, (String, usize)>,
    attribution: Artifact,
}

/// What two models must share for their weights to differ by their fusion alone.
#[derive(PartialEq)]
struct Basis {
    contrast: Option<String>,
    learner: &'static str,
    subjects: Vec<usize>,
    /// By member, the kinds of step that set the units of its scaled weights.
    steps: BTreeMap<String, Vec<&'static str>>,
}

impl Part<'_> {
    /// `None` unless the model is a fusion. `modalities` are as in [`Joined`].
    pub(super) fn joined(
        &self,
        learned: &LearnerData,
        chosen: &Candidate,
        modalities: IndexMap<String, (String, usize)>,
        attribution: Artifact,
    ) -> Option<Joined> {
        let fusion = self.run.workflow.models.get(&self.found.name)?.fusion.as_ref()?;
        let kinds = |steps: &Vec<Step>| {
            let used = steps.iter().filter(|step| step.is_used()).map(Step::kind);
            used.filter(|kind| *kind != "normalize-kernel").collect()
        };
        let members = learned.branches.iter().map(|branch| branch.name.clone());
        let basis = Basis {
            contrast: self.contrast(),
            learner: chosen.learner.kind(),
            subjects: learned.cohort.clone(),
            steps: members.zip(chosen.preparation.branches.iter().map(kinds)).collect(),
        };
        Some(Joined {
            entry: self.entry("difference"),
            folder: self.folder(),
            is_concatenated: matches!(fusion, Fusion::Concatenate(_)),
            basis,
            modalities,
            attribution,
        })
    }
}

/// One for each fusion of kernels, against the first concatenation that compares with it.
pub async fn differences(run: Run<'_>, yields: &[Yield]) -> Result<Vec<Yield>, Failure> {
    let all = || yields.iter().flat_map(|own| &own.joined);
    let mut working = Vec::new();
    for own in all().filter(|own| !own.is_concatenated) {
        let other = all().find(|other| other.is_concatenated && other.basis == own.basis);
        working.extend(other.map(|other| difference(run, own, other)));
    }
    try_join_all(working).await
}

async fn difference(run: Run<'_>, own: &Joined, other: &Joined) -> Result<Yield, Failure> {
    let shared = |(name, (modality, start)): (&String, &(String, usize))| Shared {
        name: name.clone(),
        columns: columns(run.dataset, modality),
        starts: [*start, other.modalities[name].1],
    };
    let modalities: Vec<Shared> = own.modalities.iter().map(shared).collect();
    let width: usize = modalities.iter().map(|shared| shared.columns.meaning.width()).sum();
    let (atlas, mut inputs) =
        atlas::of_voxels(run, modalities.iter().map(|shared| &shared.columns))?;
    inputs.extend([own.attribution, other.attribution]);
    let label = format!(
        "the weights of model `{}` minus those of `{}`",
        own.entry.model, other.entry.model
    );
    let sites = sites(run.dataset, own.basis.subjects.iter().copied());
    let task = Difference { modalities, atlas }.task(label, inputs, &sites);
    let table =
        run.runner.run(Task { memory: 2 * task.memory + 200 * width as u64, ..task }).await?;
    let file = format!("{}/difference.tsv", own.folder);
    let entry = Entry {
        quantity: Some("weight".to_owned()),
        file: Some(file.clone()),
        other: Some(other.entry.model.clone()),
        ..own.entry.clone()
    };
    Ok(Yield {
        files: [(file, output(&table, RESULT)?)].into(),
        entries: vec![entry],
        ..Yield::default()
    })
}
