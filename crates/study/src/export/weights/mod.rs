//! This module writes everything under `weights/`.

mod atlas;
mod difference;
pub(super) mod folds;
mod index;
mod pattern;

use futures::future::try_join_all;
use futures::try_join;
use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_learn::cv::{Chosen, Mix};
use orchestrator_model::UsedFeatures;
use orchestrator_model::weights::{ClusterRule, LEI_REGIONS, Listing, REGIONS, STABILITY};
use orchestrator_tables::{Writer, file_name};
use orchestrator_task::{Failure, Task};

use super::refitting::Refitter;
use super::tasks::{ATTRIBUTION, Describe, RESULT, Refitted};
use super::{Exported, ExportedModel, Exporter, folder_name};
use crate::anatomy::used_features;
use crate::evaluate::{CvResult, CvWithNull};
pub use difference::{EarlyFusion, differences};
use folds::FoldFindings;
use index::store;
pub use index::{IndexRow, SiteRow, tables};
use orchestrator_task::kind::{Kind, fetch, output};
pub use pattern::{TestedPatterns, pattern_blocks, tested_patterns};

/// These notes say what the leading regions are ranked by, and what stability compares.
const WHOLE_COHORT: &str = "absolute values in the model that was fitted on the whole cohort";
const HALVES: &str = "the similarity is that of two disjoint halves of the cohort";

/// Returns the files of the model, and of the members that it describes.
pub async fn describe(
    exporter: Exporter<'_>,
    model: &ExportedModel<'_>,
    whole: &CvWithNull,
) -> Result<Exported, Failure> {
    let parts = (whole.found.with_descendants().into_iter().unique_by(|found| &found.name))
        .filter(|found| {
            exporter.workflow.outputs.weights && model.describes.contains(found.name.as_str())
        })
        .map(|found| DescribedModel { exporter, model, found, whole, class: None }.describe())
        .collect_vec();
    let mut all = Exported::default();
    for part in try_join_all(parts).await? {
        all.files.extend(part.files);
        all.entries.extend(part.entries);
        all.predictability.extend(part.predictability);
        all.joined.extend(part.joined);
        all.patterns.extend(part.patterns);
    }
    Ok(all)
}

/// This is a model or one of its members, tuned on all subjects.
#[derive(Clone, Copy)]
struct DescribedModel<'a> {
    exporter: Exporter<'a>,
    model: &'a ExportedModel<'a>,
    found: &'a CvResult,
    whole: &'a CvWithNull,
    /// With several classes, each has weights against the rest. This is the place and name of one.
    class: Option<(usize, &'a str)>,
}

impl DescribedModel<'_> {
    async fn describe(self) -> Result<Exported, Failure> {
        let mut own = Exported::default();
        if let Some(table) = self.members() {
            let file = format!("{}/modalities.tsv", self.folder());
            own.files.insert(file.clone(), store(self.exporter, table).await?);
            own.entries.push(IndexRow {
                quantity: Some("weight".to_owned()),
                file: Some(file),
                ..self.entry("modalities")
            });
        }
        let Some(learner) = Refitter::of(self.exporter.runner, self.exporter.dataset, self.found)
        else {
            return Ok(own);
        };
        let target = self.exporter.workflow.data.targets.get(self.model.question);
        let classes = target.map_or(&[][..], |target| target.class_names());
        let weights = async {
            if classes.is_empty() {
                return self.weights(&learner, &mut own).await;
            }
            for (output, name) in classes.iter().enumerate() {
                let of_class = Self { class: Some((output, &name.0)), ..self };
                of_class.weights(&learner.of_output(output), &mut own).await?;
            }
            Ok(())
        };
        let ((), predictability) = try_join!(weights, self.predictability(&learner))?;
        Ok(Exported { predictability: Vec::from_iter(predictability), ..own })
    }

    /// Returns the weights that a fusion gave its members.
    fn members(&self) -> Option<Writer> {
        let (names, weights) = match &self.found.folds.first()?.tuning.as_ref()?.chosen {
            Chosen::Combiner(combiner) => (
                self.found.members.iter().map(|member| &member.name).collect_vec(),
                &combiner.weights,
            ),
            Chosen::Candidate { candidate, .. }
                if candidate.preparation.mix == Mix::Concatenate =>
            {
                return None;
            }
            Chosen::Candidate { mix, .. } => (
                self.found.data.as_ref()?.branches.iter().map(|branch| &branch.name).collect(),
                mix,
            ),
        };
        let mut table = Writer::new(["member", "weight"]);
        names.iter().zip(weights).for_each(|(name, weight)| table.row(&[name, weight]));
        Some(table)
    }

    async fn predictability(&self, learner: &Refitter<'_>) -> Result<Option<SiteRow>, Failure> {
        let wanted = self.exporter.workflow.outputs.site_predictability;
        let Some(task) = learner.site_predictability().filter(|_| wanted) else { return Ok(None) };
        let found =
            fetch(self.exporter.runner, &self.exporter.runner.run(task).await?, RESULT).await?;
        Ok(Some(SiteRow(self.found.name.clone(), self.contrast(), found)))
    }

    async fn weights(&self, learner: &Refitter<'_>, own: &mut Exported) -> Result<(), Failure> {
        let Exporter { runner, workflow, dataset, .. } = self.exporter;
        let (Some(refit), Some((chosen, _))) = (learner.whole(workflow).await?, learner.chosen(0))
        else {
            return Ok(());
        };
        if let Some(reason) = fetch::<Refitted>(runner, &refit, RESULT).await?.unattributed {
            own.entries.push(IndexRow { note: Some(reason), ..self.entry("none") });
            return Ok(());
        }
        let FoldFindings { evaluation, folds, weights, note } = self.folds(learner, chosen).await?;
        let branches = &learner.data.branches;
        let used = branches
            .iter()
            .flat_map(|branch| branch.modalities.iter().map(move |name| (branch, name)))
            .collect_vec();
        let modalities: Vec<UsedFeatures> =
            used.iter().map(|(_, name)| used_features(dataset, name)).collect();
        // Two branches may start from one modality.
        let is_repeated = !used.iter().map(|(_, name)| name).all_unique();
        let (mut names, mut starts, mut start) = (Vec::new(), IndexMap::new(), 0);
        for ((branch, modality), columns) in used.into_iter().zip(&modalities) {
            let name =
                if is_repeated { format!("{}.{modality}", branch.name) } else { modality.clone() };
            starts.insert(name.clone(), (modality.clone(), start));
            names.push(name);
            start += columns.count();
        }
        let attribution = output(&refit, ATTRIBUTION)?;
        self.test_pattern(learner, attribution, starts.clone().into_iter().collect(), own).await?;
        own.joined.extend(self.joined(learner.data, chosen, starts, attribution));

        let (atlas, mut inputs) = atlas::of_voxels(self.exporter, &modalities)?;
        inputs.extend([attribution].into_iter().chain(weights));
        let clusters = ClusterRule {
            share: workflow.outputs.cluster_share,
            fewest_voxels: workflow.outputs.cluster_voxels,
        };
        let label = format!("the weights of model `{}`", self.found.name);
        let task = Describe { modalities, evaluation, folds, atlas, clusters }.task(
            label,
            inputs,
            &self.whole.subcohort.sites(),
        );
        let (memory, cost) =
            (2 * task.memory + 200 * learner.width() as u64, 2e-6 * learner.width() as f64);
        let files = runner.run(Task { memory, cost, ..task }).await?;

        let listings: Vec<(usize, Listing)> = fetch(runner, &files, RESULT).await?;
        for (place, (modality, listing)) in listings.into_iter().enumerate() {
            let (name, entry) = (&names[modality], self.entry(&listing.kind));
            let file = format!("{}/{}.{}", self.folder(), file_name(name), listing.suffix());
            own.files.insert(file.clone(), output(&files, &place.to_string())?);
            own.entries.push(IndexRow {
                modality: Some(
                    listing
                        .seed
                        .map_or_else(|| name.clone(), |seed| format!("{name}, seed {seed}")),
                ),
                quantity: Some(listing.quantity),
                file: Some(file),
                note: match listing.kind.as_str() {
                    REGIONS => Some(WHOLE_COHORT.to_owned()),
                    LEI_REGIONS => note.clone(),
                    STABILITY => Some(HALVES.to_owned()),
                    _ => None,
                },
                ..entry
            });
        }
        Ok(())
    }

    fn folder(&self) -> String {
        let class =
            self.class.map(|(_, name)| format!("/{}", folder_name(name))).unwrap_or_default();
        format!("{}/{}{class}", self.model.folder("weights"), folder_name(&self.found.name))
    }

    fn contrast(&self) -> Option<String> {
        Some(self.model.question.to_owned()).filter(|contrast| !contrast.is_empty())
    }

    fn entry(&self, kind: &str) -> IndexRow {
        let (model, contrast, kind) = (self.found.name.clone(), self.contrast(), kind.to_owned());
        IndexRow {
            model,
            contrast,
            modality: None,
            kind,
            quantity: None,
            file: None,
            note: None,
            other: None,
            class: self.class.map(|(_, name)| name.to_owned()),
        }
    }
}
