//! This module tests the pattern of a model that an evaluation leads with.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use orchestrator_learn::learner::Cost;
use orchestrator_model::weights::Attribution;
use orchestrator_tables::file_name;
use orchestrator_task::kind::{Kind, decode, encode, fetch, output};
use orchestrator_task::{Artifact, Failure, Level, Provenance, Task};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::Plan;
use serde_json::json;

use super::DescribedModel;
use crate::anatomy::{self, SpaceFiles};
use crate::evaluate::BlockSize;
use crate::export::Exported;
use crate::export::refitting::Refitter;
use crate::export::tasks::{PatternSummary, RESULT, TabulatePattern};

/// Each of these permutations is a refit, and this many resolve a p-value of 0.05 well enough.
const USUAL_PERMUTATIONS: usize = 200;
/// With fewer, no p-value could reach 0.05.
const FEWEST_PERMUTATIONS: usize = 19;
const OPEN_TASKS: usize = 64;

/// This holds the number of permutations for each contrast and model whose pattern is tested.
pub type TestedPatterns = BTreeMap<(String, String), usize>;

/// Chooses each evaluation's leading model, and its members. `leading` gives the name of that model
/// for the name of an evaluation.
pub fn tested_patterns<'a>(
    workflow: &Workflow,
    leading: impl Fn(&str) -> Option<&'a String>,
) -> TestedPatterns {
    let mut tested = TestedPatterns::new();
    if !workflow.outputs.weights {
        return tested;
    }
    // Several classes have a pattern each, which are written but not tested.
    for (name, evaluation) in
        workflow.evaluations.iter().filter(|(_, own)| own.target().outputs() == 1)
    {
        let count = workflow
            .outputs
            .pattern_permutations
            .unwrap_or(evaluation.permutations.min(USUAL_PERMUTATIONS));
        let Some(leader) = leading(name).filter(|_| count >= FEWEST_PERMUTATIONS) else {
            continue;
        };
        let plan = Plan::of(workflow, leader);
        for model in plan.descendants().into_iter().map(|own| &own.name).chain([&plan.name]) {
            let most =
                tested.entry((evaluation.question().to_owned(), model.to_owned())).or_default();
            *most = count.max(*most);
        }
    }
    tested
}

/// Returns how many permuted refits of this cost, on so many subjects, share a task.
pub fn pattern_blocks(cost: Cost, subjects: usize) -> BlockSize {
    BlockSize::of(cost, 40 * subjects as u64)
}

impl DescribedModel<'_> {
    /// `modalities` holds, for each name in the model's files, its modality and its first feature.
    pub(super) async fn test_pattern(
        &self,
        learner: &Refitter<'_>,
        attribution: Artifact,
        modalities: Vec<(String, (String, usize))>,
        own: &mut Exported,
    ) -> Result<(), Failure> {
        let (runner, workflow, dataset) =
            (self.exporter.runner, self.exporter.workflow, self.exporter.dataset);
        let key = (self.model.question.to_owned(), self.found.name.clone());
        let Some(&permutations) = self.exporter.patterns.get(&key) else { return Ok(()) };
        let Attribution { correlation: Some(_), .. } = decode(&runner.read(attribution).await?)?
        else {
            return Ok(());
        };
        let subcohort = &self.whole.subcohort;
        let blocks = pattern_blocks(learner.pattern_cost(), subcohort.subjects.len())
            .covering(permutations)
            .collect_vec();
        let run = |numbers| async move {
            let outputs = runner.run(learner.pattern_null(subcohort, numbers)?).await?;
            fetch::<Vec<f32>>(runner, &outputs, RESULT).await
        };
        let mut null: Vec<f32> =
            stream::iter(blocks).map(run).buffered(OPEN_TASKS).try_concat().await?;
        null.truncate(permutations);
        let null = runner
            .write(encode(&null), Provenance { sites: subcohort.sites(), level: Level::Aggregate })
            .await?;
        let halves = self.halves(learner, true).into_iter().map(|task| runner.run(task));
        let halves = futures::future::try_join_all(halves).await?;
        let halves: Vec<Artifact> =
            halves.iter().map(|outputs| output(outputs, RESULT)).try_collect()?;

        for (name, (modality, first)) in modalities {
            let space =
                SpaceFiles::new(workflow, &modality, anatomy::used_features(dataset, &modality));
            let inputs =
                [space.inputs(self.exporter.assets)?, vec![attribution, null], halves.clone()]
                    .concat();
            let (kind, width) = (space.kind(), space.features.count());
            let label = format!("the pattern of model `{}`", self.found.name);
            let task = TabulatePattern { space, first }.task(label, inputs, &subcohort.sites());
            let mut files =
                runner.run(Task { memory: 2 * task.memory + 400 * width as u64, ..task }).await?;
            let PatternSummary { passing, reproducibility } = fetch(runner, &files, RESULT).await?;
            files.remove(RESULT);
            let folder = format!("{}/{}.tested-pattern", self.folder(), file_name(&name));
            own.files.extend(
                files.into_iter().map(|(file, artifact)| (format!("{folder}/{file}"), artifact)),
            );
            own.patterns.push(json!({
                "model": self.found.name,
                "contrast": self.contrast(),
                "folder": folder,
                "modality": modality,
                "kind": kind,
                "quantity": "correlation",
                "test": "max-t",
                "permutations": permutations,
                "tested": width,
                "passing": passing,
                "reproducibility": reproducibility,
            }));
        }
        Ok(())
    }
}
