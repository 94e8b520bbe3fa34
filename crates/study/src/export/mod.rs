//! This module saves models, describes their weights, and predicts with them.
//!
//! After the evaluations, each model is tuned once more on all its subjects. Its learners are then
//! refitted there, to be saved and described, and in the folds of one evaluation.

mod array;
mod estimate;
mod harmonised;
mod predict;
mod refitting;
mod saving;
mod tasks;
mod weights;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream, try_join};
use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_features::Dataset;
use orchestrator_tables::file_name;
use orchestrator_task::{Failure, Fault, Outputs, Runner, SiteName};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Plan, Scheme};
use orchestrator_workflow::cohort::SubjectIndex;

use crate::evaluate::{self, CvWithNull};
use crate::plan::Experiment;
use crate::results::leading;
use crate::results::outcome::Outcome;
pub(crate) use array::array_header;
pub(crate) use estimate::demand;
pub(crate) use harmonised::harmonised;
pub use predict::{
    ACCOUNT_FILE, AdaptationPolicy, CaseShare, MODEL_ASSET, PREDICTIONS_FILE, PredictRequest,
    predict, workflow_for_table,
};
pub(crate) use refitting::Refitter;
pub(crate) use tasks::KINDS;

const OPEN_MODELS: usize = 16;

/// All of a run's models and weights are made from this.
#[derive(Clone, Copy)]
struct Exporter<'a> {
    runner: &'a dyn Runner,
    workflow: &'a Workflow,
    assets: &'a Outputs,
    dataset: &'a Dataset,
    patterns: &'a weights::TestedPatterns,
}

/// This is one model under one contrast.
struct ExportedModel<'a> {
    /// This is the contrast, which is empty for the cohort's own.
    question: &'a str,
    plan: &'a Plan,
    /// These are its evaluations, each with what its subcohorts found.
    experiments: Vec<(&'a Experiment<'a>, &'a [CvWithNull])>,
    /// These are the model itself, and those members whose weights no other model writes.
    describes: BTreeSet<&'a str>,
}

/// This is what one model adds to the results.
#[derive(Default)]
struct Exported {
    files: Outputs,
    warnings: Vec<String>,
    /// This is what the model's file holds of single subjects, and its path.
    disclosure: Option<(String, String)>,
    entries: Vec<weights::IndexRow>,
    predictability: Vec<weights::SiteRow>,
    joined: Vec<weights::EarlyFusion>,
    /// These are the entries of `patterns` in `run.json`.
    patterns: Vec<serde_json::Value>,
}

/// Returns the files under `models/` and `weights/`, warnings about them, and the record of the
/// tested patterns.
pub(crate) async fn outputs(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    dataset: &Dataset,
    experiments: &[Experiment<'_>],
    evaluated: &[Vec<CvWithNull>],
    outcomes: &[Outcome],
) -> Result<(Outputs, Vec<String>, Vec<serde_json::Value>), Failure> {
    let patterns = &weights::tested_patterns(workflow, |evaluation| {
        leading(workflow, evaluation, outcomes).map(|leader| &leader.model)
    });
    let (exporter, models) = (
        Exporter { runner, workflow, assets, dataset, patterns },
        ExportedModel::all(experiments, evaluated),
    );
    let working = models.iter().map(|model| model.outputs_or_warning(exporter)).collect_vec();
    let mut exported: Vec<Exported> =
        stream::iter(working).buffered(OPEN_MODELS).try_collect().await?;
    let differences = weights::differences(exporter, &exported).await?;
    exported.extend(differences);
    let mut files = weights::tables(exporter, &exported).await?;
    let (mut warnings, mut disclosing) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
    let patterns = exported.iter().flat_map(|own| own.patterns.clone()).collect();
    for own in exported {
        files.extend(own.files);
        warnings.extend(own.warnings);
        if let Some((holds, path)) = own.disclosure {
            disclosing.entry(holds).or_default().push(format!("`{path}`"));
        }
    }
    warnings.extend(disclosing.into_iter().map(|(holds, paths)| {
        let (each, paths) = (if paths.len() > 1 { "Each of " } else { "" }, paths.join(", "));
        format!("{each}{paths} {holds}; share it only as you would share their data.")
    }));
    Ok((files, warnings, patterns))
}

impl<'a> ExportedModel<'a> {
    fn all(experiments: &'a [Experiment<'a>], evaluated: &'a [Vec<CvWithNull>]) -> Vec<Self> {
        let mut models = IndexMap::new();
        for (experiment, subcohorts) in experiments.iter().zip(evaluated) {
            if !experiment.is_baseline()
                && !experiment.plan.is_outside()
                && experiment.ablates.is_none()
            {
                let (question, plan) = (experiment.evaluation.question(), &experiment.plan);
                let describes = [plan.name.as_str()].into();
                let model = Self { question, plan, experiments: Vec::new(), describes };
                let model = models.entry((question, plan.name.as_str())).or_insert(model);
                model.experiments.push((experiment, &subcohorts[..]));
            }
        }
        let mut described: BTreeSet<(&str, &str)> = models.keys().copied().collect();
        for model in models.values_mut() {
            let unclaimed = |name: &&'a str| described.insert((model.question, name));
            model.describes.extend(
                model
                    .plan
                    .descendants()
                    .into_iter()
                    .map(|member| member.name.as_str())
                    .filter(unclaimed),
            );
        }
        models.into_values().collect()
    }

    /// The evaluations have finished by now, so an output that cannot be made only gives a warning.
    /// A fault of the machine still fails the run, since another attempt may succeed.
    async fn outputs_or_warning(&self, exporter: Exporter<'_>) -> Result<Exported, Failure> {
        match self.outputs(exporter).await {
            Err(Failure { fault: Fault::Input, message }) => {
                let name = &self.plan.name;
                let warning =
                    format!("Model `{name}` is not saved, and has no weights: {message}.");
                Ok(Exported { warnings: vec![warning], ..Exported::default() })
            }
            outcome => outcome,
        }
    }

    async fn outputs(&self, exporter: Exporter<'_>) -> Result<Exported, Failure> {
        let settings = &exporter.workflow.outputs;
        if !settings.models && !settings.weights {
            return Ok(Exported::default());
        }
        // Leaving one more site out would have tuned in the same way, which `predict` can then match.
        let breadth = |(experiment, subcohorts): &&(&Experiment, &[CvWithNull])| {
            let subjects = subcohorts
                .iter()
                .flat_map(|evaluated| &evaluated.subcohort.subjects)
                .unique()
                .count();
            Reverse((subjects, experiment.evaluation.scheme == Scheme::LeaveOneSiteOut))
        };
        let (experiment, _) =
            self.experiments.iter().min_by_key(breadth).expect("a model has a trial");
        let Exporter { runner, workflow, dataset, .. } = exporter;
        // At a coordinator, a task that is too large for every worker would wait for ever.
        if let (Some(_), Some(largest)) = (runner.sites(), runner.largest_memory()) {
            let needed = estimate::of_model(workflow, dataset, experiment, 0, |_| 0).memory;
            if needed > largest {
                let [needed, largest] = [needed, largest].map(ByteSize);
                return Err(Failure::input(format!(
                    "refitting it needs an estimated {needed} of memory, and the largest worker has {largest}; start one with more --memory"
                )));
            }
        }
        let Some(whole) =
            evaluate::whole(runner, workflow, dataset, experiment.evaluation, self.plan).await?
        else {
            return Ok(Exported::default());
        };
        let (saved, described) = try_join!(
            saving::save(exporter, self, &whole),
            weights::describe(exporter, self, &whole)
        )?;
        Ok(Exported {
            files: saved.files.into_iter().chain(described.files).collect(),
            warnings: saved.warnings,
            disclosure: saved.disclosure,
            ..described
        })
    }

    /// Returns the folder of this model's contrast within `top`.
    fn folder(&self, top: &str) -> String {
        if self.question.is_empty() {
            top.to_owned()
        } else {
            format!("{top}/{}", folder_name(self.question))
        }
    }
}

/// Returns a name that none of our files has.
fn folder_name(name: &str) -> String {
    let is_taken =
        [".tsv", ".gz", ".model"].iter().any(|ending| name.to_lowercase().ends_with(ending));
    file_name(&if is_taken { format!("{name}/") } else { name.to_owned() })
}

fn sites(
    dataset: &Dataset,
    subjects: impl IntoIterator<Item = SubjectIndex>,
) -> BTreeSet<SiteName> {
    let site = |subject: SubjectIndex| dataset.cohort.subjects[subject].site.as_str();
    subjects.into_iter().map(site).dedup().map(SiteName::from).collect()
}
