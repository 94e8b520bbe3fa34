//! This module finds where the groups differ, for each `[effects.NAME]` block.
//!
//! [`EffectsPlan::of`] chooses each analysis' subjects. [`run`] cuts the work into the tasks of
//! `tasks`: the estimates of a range of columns, the maxima of a block of permutations, and one
//! task that writes the files. `learn::effects` holds the arithmetic.

mod cuts;
mod estimates;
mod meta_analysis;
mod plan;
mod tables;
mod tasks;

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream, try_join};
use itertools::Itertools;
use orchestrator_features::Dataset;
use orchestrator_learn::effects::Maxima;
use orchestrator_learn::pipeline::{self, SourceShape};
use orchestrator_tables::file_name;
use orchestrator_task::kind::{Kind, encode, fetch, output};
use orchestrator_task::{Artifact, Failure, Level, Outputs, Provenance, Runner, SiteName, Task};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::effects::{Cluster, Effects};
use serde_json::{Value, json};

use crate::anatomy::{self, SpaceFiles};
use crate::plan::select;
use cuts::Cuts;
pub use meta_analysis::{SiteEffects, meta_analyse};
pub use plan::{Analysis, EffectsPlan, holds_categories};
use tables::{Counts, Tabulate, Test};
pub use tasks::KINDS;
use tasks::{BY_SITE, Embed, Estimate, Features, OVERALL, Permute, RESULT};

/// So many tasks of one analysis are open at a time.
const OPEN_TASKS: usize = 256;

/// This is what the analyses add to the results.
#[derive(Default)]
pub struct Found {
    pub files: Outputs,
    /// This is the entry `effects` of `run.json`.
    pub record: serde_json::Map<String, Value>,
}

pub async fn run(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    dataset: &Dataset,
    analyses: &[Analysis<'_>],
) -> Result<Found, Failure> {
    let test = async |analysis: &Analysis<'_>| {
        let (block, tasks) = (analysis.block, AnalysisTasks::new(runner, dataset, analysis).await?);
        let space = SpaceFiles::new(
            workflow,
            &block.modality,
            anatomy::used_features(dataset, &block.modality),
        );
        let (estimates, null) = try_join!(tasks.estimates(), tasks.null(&space, assets))?;
        let test = match (block.cluster, block.network_threshold()) {
            (Some(Cluster::Tfce), _) => Test::Tfce,
            (_, Some(threshold)) => Test::Nbs(threshold as f32),
            _ if block.permutations > 0 => Test::MaxT,
            _ => Test::Fdr,
        };
        let sites = analysis.design.subjects.sites.names.clone();
        let tabulate = Tabulate { space, sites, test };
        let outputs = tabulate.ask(runner, analysis.name, assets, &null, estimates).await?;
        record(runner, analysis.name, block, &tabulate, analysis.subjects.len(), outputs).await
    };
    let mut found = Found::default();
    for own in futures::future::try_join_all(analyses.iter().map(test).collect_vec()).await? {
        found.extend(own);
    }
    Ok(found)
}

impl Found {
    pub fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.record.extend(other.record);
    }
}

impl Tabulate {
    /// Runs the task. `estimates` are the two outputs of each range of columns in turn.
    async fn ask(
        &self,
        runner: &dyn Runner,
        name: &str,
        assets: &Outputs,
        null: &[Maxima],
        estimates: Vec<Artifact>,
    ) -> Result<Outputs, Failure> {
        let sites: BTreeSet<SiteName> =
            self.sites.iter().map(|site| site.as_str().into()).collect();
        let null = runner
            .write(encode(null), Provenance { sites: sites.clone(), level: Level::Aggregate })
            .await?;
        let inputs = [self.space.inputs(assets)?, vec![null], estimates].concat();
        let (task, width) = (self.task(label(name), inputs, &sites), self.space.features.count());
        let memory = 2 * task.memory + 1200 * width as u64;
        runner.run(Task { memory, cost: 4e-6 * width as f64, ..task }).await
    }
}

fn label(name: &str) -> String {
    format!("effects `{name}`")
}

/// Puts an analysis' files into its folder, and writes its entry of `run.json`.
async fn record(
    runner: &dyn Runner,
    name: &str,
    block: &Effects,
    tabulate: &Tabulate,
    subjects: usize,
    mut outputs: Outputs,
) -> Result<Found, Failure> {
    let Counts { tested, passing, passing_fdr } = fetch(runner, &outputs, RESULT).await?;
    outputs.remove(RESULT);
    let folder = format!("effects/{}", file_name(name));
    let target = match &block.target {
        Some(column) => json!({ "kind": "number", "column": column }),
        None => json!({ "kind": "two-classes" }),
    };
    let entry = json!({
        "folder": folder,
        "modality": block.modality,
        "kind": tabulate.space.kind(),
        "quantity": "d",
        "contrast": block.contrast,
        "target": target,
        "covariates": block.terms().collect_vec(),
        "subjects": subjects,
        "sites": tabulate.sites.len(),
        "test": tabulate.test.name(),
        "permutations": if tabulate.test == Test::Holm { 0 } else { block.permutations },
        "threshold": block.network_threshold(),
        "tested": tested,
        "passing": passing,
        "passing_fdr": passing_fdr,
    });
    let files = outputs.into_iter().map(|(file, artifact)| (format!("{folder}/{file}"), artifact));
    Ok(Found { files: files.collect(), record: [(name.to_owned(), entry)].into_iter().collect() })
}

/// This makes and runs the tasks that read one analysis' features.
struct AnalysisTasks<'a> {
    runner: &'a dyn Runner,
    analysis: &'a Analysis<'a>,
    features: Features,
    inputs: Vec<Artifact>,
    sites: BTreeSet<SiteName>,
    cuts: Cuts,
}

impl<'a> AnalysisTasks<'a> {
    async fn new(
        runner: &'a dyn Runner,
        dataset: &Dataset,
        analysis: &'a Analysis<'a>,
    ) -> Result<Self, Failure> {
        let (selection, mut inputs) =
            select(dataset, std::slice::from_ref(&analysis.block.modality), &analysis.subjects);
        let sites =
            analysis.design.subjects.sites.names.iter().map(|site| site.as_str().into()).collect();
        let (subjects, width) = (analysis.subjects.len(), selection.width());
        let cuts = Cuts::of(analysis, selection.shape());
        let mut features = Features::Stored(selection.clone());
        if selection.has_covariances() {
            let embed = Embed { selection, subjects: analysis.design.subjects.clone() };
            let task = embed.task(label(analysis.name), inputs, &sites);
            let shape = SourceShape { width, has_gaps: cuts.has_gaps, has_covariances: true };
            let memory = task.memory + pipeline::features_memory(&[], subjects, shape);
            let cost = pipeline::features_cost(&[], subjects, shape);
            inputs = vec![output(&runner.run(Task { memory, cost, ..task }).await?, RESULT)?];
            features = Features::Embedded { width };
        }
        Ok(Self { runner, analysis, features, inputs, sites, cuts })
    }

    /// Returns the two outputs of each range of columns in turn.
    async fn estimates(&self) -> Result<Vec<Artifact>, Failure> {
        let task = |columns: std::ops::Range<usize>| {
            let (cost, memory) = self.cuts.estimating(columns.len());
            let kind = Estimate {
                features: self.features.clone(),
                design: self.analysis.design.clone(),
                columns,
            };
            Task {
                cost,
                memory,
                ..kind.task(label(self.analysis.name), self.inputs.clone(), &self.sites)
            }
        };
        let ranges = self.cuts.for_estimates();
        self.runner.expect(
            Estimate::NAME,
            ranges.len() as u64,
            self.cuts.estimating(self.cuts.width).0,
        );
        let running = stream::iter(ranges).map(|columns| self.runner.run(task(columns)));
        let outputs: Vec<Outputs> = running.buffered(OPEN_TASKS).try_collect().await?;
        outputs.iter().flat_map(|own| [OVERALL, BY_SITE].map(|name| output(own, name))).collect()
    }

    /// Returns the maxima over all features of each permutation.
    async fn null(&self, space: &SpaceFiles, assets: &Outputs) -> Result<Vec<Maxima>, Failure> {
        let Effects { permutations, cluster, .. } = *self.analysis.block;
        let space = cluster.map(|_| space.without_atlas());
        let threshold = self.analysis.block.network_threshold().map(|t| t as f32);
        let files = space.as_ref().map(|space| space.inputs(assets)).transpose()?;
        let inputs = [files.unwrap_or_default(), self.inputs.clone()].concat();
        let (ranges, size) = self.cuts.for_permutations(cluster);
        let blocks = size.covering(permutations).collect_vec();
        let cost = blocks
            .iter()
            .map(|numbers| self.cuts.permuting(self.cuts.width, numbers.len(), cluster).0);
        self.runner.expect(Permute::NAME, (blocks.len() * ranges.len()) as u64, cost.sum());
        let run = |(numbers, columns): (std::ops::Range<usize>, std::ops::Range<usize>)| {
            let (cost, memory) = self.cuts.permuting(columns.len(), numbers.len(), cluster);
            let (features, design, first) =
                (self.features.clone(), self.analysis.design.clone(), numbers.start);
            let kind =
                Permute { features, design, columns, numbers, space: space.clone(), threshold };
            let task = Task {
                cost,
                memory,
                ..kind.task(label(self.analysis.name), inputs.clone(), &self.sites)
            };
            async move {
                let maxima: Vec<Maxima> =
                    fetch(self.runner, &self.runner.run(task).await?, RESULT).await?;
                Ok::<_, Failure>((first, maxima))
            }
        };
        let mut null = vec![Maxima::default(); permutations];
        let mut running = stream::iter(blocks.into_iter().cartesian_product(ranges))
            .map(run)
            .buffer_unordered(OPEN_TASKS);
        while let Some((first, found)) = running.try_next().await? {
            for (largest, own) in null[first - 1..].iter_mut().zip(found) {
                *largest =
                    Maxima { t: largest.t.max(own.t), cluster: largest.cluster.max(own.cluster) };
            }
        }
        Ok(null)
    }
}
