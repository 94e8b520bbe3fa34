//! This module averages a modality of voxels, which gives figures an anatomy where the workflow
//! names none.

use bytes::Bytes;
use itertools::Itertools;
use ndarray::Array2;
use orchestrator_features::{Dataset, FeatureSchema, Selection, TaskKind};
use orchestrator_imaging::Layout;
use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_task::kind::{Kind, output};
use orchestrator_task::{Artifact, Failure, Products, Runner, Task};
use orchestrator_workflow::Workflow;
use serde::{Deserialize, Serialize};

pub const KINDS: &[TaskKind] =
    &[TaskKind::of::<MeanImage>(|task, inputs, _| MeanImage::of(task)?.run(inputs))];

const IMAGE: &str = "image";
/// More subjects would not make the picture clearer.
const MOST_SUBJECTS: usize = 100;
/// The report takes the first mean that looks like anatomy, which that of a contrast does not.
const MOST_MODALITIES: usize = 2;

#[derive(Serialize, Deserialize)]
struct MeanImage {
    selection: Selection,
    subjects: usize,
    features: UsedFeatures,
}

impl Kind for MeanImage {
    const NAME: &'static str = "mean-image";
    const VERSION: u32 = 1;
}

impl MeanImage {
    fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (source, width) = (self.selection.open(inputs)?, self.selection.width());
        let (mut row, mut totals) = (Array2::zeros((1, width)), vec![(0.0, 0.0); width]);
        for subject in 0..self.subjects {
            source.read(&[subject], 0..width, row.view_mut());
            for ((sum, count), value) in
                totals.iter_mut().zip(&row).filter(|(_, value)| !value.is_nan())
            {
                (*sum, *count) = (*sum + value, *count + 1.0);
            }
        }
        let means = self.features.spread(
            totals.into_iter().map(|(sum, count): (f64, f64)| (sum / count.max(1.0)) as f32),
        );
        let SavedSchema::Image(layout) = &self.features.schema else { return Ok(Products::new()) };
        Ok(layout
            .map_files(&means, 0.0)
            .into_iter()
            .map(|(_, bytes)| (IMAGE.to_owned(), bytes.into()))
            .collect())
    }
}

/// Returns the mean images by modality. Maps come before the measures of BOLD runs.
pub async fn images(
    runner: &dyn Runner,
    workflow: &Workflow,
    dataset: &Dataset,
) -> Result<Vec<(String, Artifact)>, Failure> {
    let everyone = 0..dataset.cohort.subjects.len();
    let having =
        |name: &str| everyone.clone().filter(|&subject| dataset.has(name, subject)).collect_vec();
    let has_voxels = |name: &str| {
        !having(name).is_empty()
            && matches!(dataset.schema(name), FeatureSchema::Image(Layout::Voxels(_)))
    };
    let modalities = workflow.data.images().filter(|(name, _)| has_voxels(name));
    let modalities = modalities
        .sorted_by_key(|(_, image)| image.bold().is_some())
        .map(|(name, _)| name.to_owned());
    let mut images = Vec::new();
    for name in modalities.take(MOST_MODALITIES).collect_vec() {
        let all = having(&name);
        let subjects = all.iter().copied().step_by(all.len().div_ceil(MOST_SUBJECTS)).collect_vec();
        let (selection, inputs) = dataset.select(std::slice::from_ref(&name), &subjects);
        let sites = subjects
            .iter()
            .map(|&subject| dataset.cohort.subjects[subject].site.as_str().into())
            .collect();
        // Only the rows that are read take memory.
        let memory = (selection.width() * (8 * subjects.len() + 64)) as u64;
        let mean = MeanImage {
            selection,
            subjects: subjects.len(),
            features: super::used_features(dataset, &name),
        };
        let task =
            Task { memory, ..mean.task(format!("the mean image of `{name}`"), inputs, &sites) };
        images.push((name, output(&runner.run(task).await?, IMAGE)?));
    }
    Ok(images)
}
