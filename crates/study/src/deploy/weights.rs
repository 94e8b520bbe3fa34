//! Everything under `weights/`.

use futures::future::try_join_all;
use futures::try_join;
use itertools::Itertools;
use orchestrator_imaging::nifti;
use orchestrator_learn::nested::{Candidate, Chosen, Mix};
use orchestrator_model::site_predictability::Predictability;
use orchestrator_model::weights::{ClusterRule, Fold, Listing};
use orchestrator_model::{Columns, Meaning, has_curved_kernel};
use orchestrator_tables::{Writer, file_name};
use orchestrator_task::{Artifact, Failure, Level, Outputs, Provenance, Runner, Task};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::Scheme;

use super::refitting::{Refitting, columns};
use super::tasks::{ATTRIBUTION, AtlasFiles, Describe, RESULT, Refitted};
use super::{Model, Run, Yield, folder_name, sites};
use crate::evaluate::{Found, Tuned};
use crate::kind::{Kind, fetch, output};
use crate::results::split_name;

/// More folds of one unit are thinned evenly, as are those whose weights pass this many numbers.
const MOST_FOLDS: usize = 100;
const MOST_FOLD_WEIGHTS: usize = 1 << 25;
/// Seconds that a task should not exceed, and that folds may always cost.
const AFFORDABLE: f64 = 1.0;

/// A row of `index.tsv`.
pub struct Entry {
    model: String,
    contrast: Option<String>,
    modality: Option<String>,
    kind: String,
    quantity: Option<String>,
    file: Option<String>,
    note: Option<String>,
}

/// A row of `site_predictability.tsv`: the model, its contrast, and what was found.
pub struct SiteRow(String, Option<String>, Predictability);

/// The files of the model, and of the members that it describes.
pub async fn describe(run: Run<'_>, model: &Model<'_>, whole: &Tuned) -> Result<Yield, Failure> {
    let parts = (family(&whole.found).into_iter().unique_by(|found| &found.name))
        .filter(|found| {
            run.workflow.outputs.weights && model.describes.contains(found.name.as_str())
        })
        .map(|found| Part { run, model, found, whole }.describe())
        .collect_vec();
    let mut all = Yield::default();
    for part in try_join_all(parts).await? {
        all.files.extend(part.files);
        all.entries.extend(part.entries);
        all.predictability.extend(part.predictability);
    }
    Ok(all)
}

/// `index.tsv` and `site_predictability.tsv`, if they have rows.
pub async fn tables(run: Run<'_>, yields: &[Yield]) -> Result<Outputs, Failure> {
    let mut index =
        Writer::new(["model", "contrast", "modality", "kind", "quantity", "file", "note"]);
    let entries = yields.iter().flat_map(|own| &own.entries).collect_vec();
    for Entry { model, contrast, modality, kind, quantity, file, note } in &entries {
        index.row(&[model, contrast, modality, kind, quantity, file, note]);
    }
    let mut by_site = Writer::new(["model", "contrast", "sites", "n", "chance", "before", "after"]);
    let rows = yields.iter().flat_map(|own| &own.predictability).collect_vec();
    for SiteRow(model, contrast, Predictability { sites, subjects, before, after }) in &rows {
        by_site.row(&[model, contrast, sites, subjects, &(*sites as f64).recip(), before, after]);
    }
    let mut files = Outputs::new();
    for (name, table, count) in
        [("index", index, entries.len()), ("site_predictability", by_site, rows.len())]
    {
        if count > 0 {
            files.insert(format!("weights/{name}.tsv"), store(run, table).await?);
        }
    }
    Ok(files)
}

/// Reads the atlas of `[outputs]`, so that a fault in it shows before the work and not after.
pub(crate) async fn check_atlas(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
) -> Result<(), Failure> {
    let Some(atlas) = workflow.outputs.atlas.as_ref().and(atlas(workflow)) else { return Ok(()) };
    let files: Vec<Artifact> = atlas.paths().map(|path| output(assets, path)).try_collect()?;
    let contents = try_join_all(files.into_iter().map(|file| runner.read(file))).await?;
    let place = workflow.locate(&["outputs", "atlas"]);
    atlas.open(&contents).map(drop).map_err(|cause| Failure::input(format!("{place}: {cause}")))
}

fn atlas(workflow: &Workflow) -> Option<AtlasFiles> {
    let of_modality = |name: &String| {
        let keys = serde_json::to_value(&workflow.data.modalities[name]).ok()?;
        Some((keys["atlas"].as_str()?.to_owned(), keys["labels"].as_str().map(str::to_owned)))
    };
    let own = workflow.outputs.atlas.clone().map(|atlas| (atlas, workflow.outputs.labels.clone()));
    let (atlas, labels) =
        own.or_else(|| workflow.used_modalities().iter().find_map(of_modality))?;
    Some(AtlasFiles { image: nifti::files_of(&atlas), labels })
}

async fn store(run: Run<'_>, table: Writer) -> Result<Artifact, Failure> {
    let sites = sites(run.gathered, 0..run.gathered.cohort.subjects.len());
    run.runner.write(table.finish().into(), Provenance { sites, level: Level::Aggregate }).await
}

/// A model and all below it.
fn family(found: &Found) -> Vec<&Found> {
    [found].into_iter().chain(found.members.iter().flat_map(family)).collect()
}

/// A model or one of its members, tuned on all subjects.
struct Part<'a> {
    run: Run<'a>,
    model: &'a Model<'a>,
    found: &'a Found,
    whole: &'a Tuned,
}

/// The weights in the folds of one evaluation, or why there are none.
#[derive(Default)]
struct Folds {
    evaluation: String,
    folds: Vec<Fold>,
    weights: Vec<Artifact>,
    note: Option<String>,
}

impl Part<'_> {
    async fn describe(self) -> Result<Yield, Failure> {
        let mut own = Yield::default();
        if let Some(table) = self.members() {
            let file = format!("{}/modalities.tsv", self.folder());
            own.files.insert(file.clone(), store(self.run, table).await?);
            own.entries.push(Entry {
                quantity: Some("weight".to_owned()),
                file: Some(file),
                ..self.entry("modalities")
            });
        }
        let Some(learner) = Refitting::of(self.run, self.found) else { return Ok(own) };
        let ((), predictability) =
            try_join!(self.weights(&learner, &mut own), self.predictability(&learner))?;
        Ok(Yield { predictability: Vec::from_iter(predictability), ..own })
    }

    /// The weights that a fusion gave its members.
    fn members(&self) -> Option<Writer> {
        let (names, weights) = match &self.found.folds.first()?.detail.as_ref()?.chosen {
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
                self.found.learned.as_ref()?.branches.iter().map(|branch| &branch.name).collect(),
                mix,
            ),
        };
        let mut table = Writer::new(["member", "weight"]);
        names.iter().zip(weights).for_each(|(name, weight)| table.row(&[name, weight]));
        Some(table)
    }

    async fn predictability(&self, learner: &Refitting<'_>) -> Result<Option<SiteRow>, Failure> {
        let wanted = self.run.workflow.outputs.site_predictability;
        let Some(task) = learner.site_predictability().filter(|_| wanted) else { return Ok(None) };
        let found = fetch(self.run.runner, &self.run.runner.run(task).await?, RESULT).await?;
        Ok(Some(SiteRow(self.found.name.clone(), self.contrast(), found)))
    }

    async fn weights(&self, learner: &Refitting<'_>, own: &mut Yield) -> Result<(), Failure> {
        let Run { runner, workflow, assets, gathered } = self.run;
        let (Some(refit), Some((chosen, _))) = (learner.whole().await?, learner.chosen(0)) else {
            return Ok(());
        };
        if let Some(reason) = fetch::<Refitted>(runner, &refit, RESULT).await?.unattributed {
            own.entries.push(Entry { note: Some(reason), ..self.entry("none") });
            return Ok(());
        }
        let Folds { evaluation, folds, weights, note } = self.folds(chosen).await?;
        let branches = &learner.learned.branches;
        let used = branches
            .iter()
            .flat_map(|branch| branch.modalities.iter().map(move |name| (branch, name)))
            .collect_vec();
        let modalities: Vec<Columns> =
            used.iter().map(|(_, name)| columns(gathered, name)).collect();
        let has_voxels = |columns: &Columns| matches!(&columns.meaning, Meaning::Image(layout) if layout.voxels().is_some());
        let atlas = atlas(workflow).filter(|_| modalities.iter().any(has_voxels));
        let mut inputs: Vec<Artifact> = atlas
            .iter()
            .flat_map(AtlasFiles::paths)
            .map(|path| output(assets, path))
            .try_collect()?;
        inputs.extend([output(&refit, ATTRIBUTION)?].into_iter().chain(weights));
        let clusters = ClusterRule {
            share: workflow.outputs.cluster_share,
            fewest_voxels: workflow.outputs.cluster_voxels,
        };
        let label = format!("the weights of model `{}`", self.found.name);
        let task = Describe { modalities, evaluation, folds, atlas, clusters }.task(
            label,
            inputs,
            &self.whole.unit.sites(),
        );
        let (memory, cost) =
            (2 * task.memory + 200 * learner.width() as u64, 2e-6 * learner.width() as f64);
        let files = runner.run(Task { memory, cost, ..task }).await?;

        // Two branches may start from one modality.
        let is_repeated = !used.iter().map(|(_, name)| name).all_unique();
        let names = used
            .into_iter()
            .map(
                |(branch, name)| {
                    if is_repeated { format!("{}.{name}", branch.name) } else { name.clone() }
                },
            )
            .collect_vec();
        let listings: Vec<(usize, Listing)> = fetch(runner, &files, RESULT).await?;
        for (place, (modality, listing)) in listings.into_iter().enumerate() {
            let (name, entry) = (&names[modality], self.entry(&listing.kind));
            let file = format!("{}/{}.{}", self.folder(), file_name(name), listing.suffix());
            own.files.insert(file.clone(), output(&files, &place.to_string())?);
            own.entries.push(Entry {
                modality: Some(
                    listing
                        .seed
                        .map_or_else(|| name.clone(), |seed| format!("{name}, seed {seed}")),
                ),
                quantity: Some(listing.quantity),
                file: Some(file),
                note: note.clone().filter(|_| listing.kind == "regions"),
                ..entry
            });
        }
        Ok(())
    }

    /// From the first evaluation within sites, or else the first with several folds. Only folds
    /// whose weights compare with those of `chosen` count.
    async fn folds(&self, chosen: &Candidate) -> Result<Folds, Failure> {
        let is_within = |scheme| matches!(scheme, Scheme::WithinSite | Scheme::Transfer);
        let has_folds = |units: &[Tuned]| units.iter().any(|tuned| tuned.splits.outer.len() > 1);
        let first = (self.model.trials.iter().filter(|(_, units)| has_folds(units)))
            .min_by_key(|(trial, _)| !is_within(trial.evaluation.scheme));
        let Some((trial, units)) = first else { return Ok(Folds::default()) };
        let within_site = is_within(trial.evaluation.scheme);
        let (mut folds, mut tasks, mut tuned_inside) = (Vec::new(), Vec::new(), false);
        for tuned in
            units.iter().filter(|tuned| !within_site || tuned.unit.design.sites.names.len() == 1)
        {
            let found =
                family(&tuned.found).into_iter().find(|found| found.name == self.found.name);
            let Some(learner) = found.and_then(|found| Refitting::of(self.run, found)) else {
                continue;
            };
            let compares = |&split: &usize| {
                let own = learner.chosen(split).map(|(own, _)| &own.learner);
                own.is_some_and(|own| {
                    own.kind() == chosen.learner.kind() && !has_curved_kernel(own)
                })
            };
            let splits = (0..tuned.splits.outer.len()).filter(compares).collect_vec();
            let most = (MOST_FOLD_WEIGHTS / (units.len() * learner.width())).clamp(2, MOST_FOLDS);
            let splits =
                splits.iter().copied().step_by(splits.len().div_ceil(most).max(1)).collect_vec();
            let Some(&first) = splits.first() else { continue };
            tuned_inside |= learner.found.folds[first].score.is_some();
            let per_task = ((AFFORDABLE / learner.cost(first)) as usize).max(1);
            tasks.extend(splits.chunks(per_task).map(|splits| learner.fold_weights(splits)));
            folds.extend(splits.iter().map(|&split| {
                let (train, repeat, fold) =
                    split_name(trial, &tuned.unit.design, &tuned.splits.outer[split]);
                Fold { train, within_site, repeat, fold }
            }));
        }
        // Beside an inner loop, one more fit per fold is a small part of the run.
        let is_cheap = tuned_inside
            || trial.permutations > 0
            || tasks.iter().map(|task| task.cost).sum::<f64>() <= AFFORDABLE;
        if !self.run.workflow.outputs.stability.unwrap_or(is_cheap) {
            let note = "from the whole cohort alone; set `stability = true` under [outputs] to refit every fold";
            return Ok(Folds { note: Some(note.to_owned()), ..Folds::default() });
        }
        let outputs = try_join_all(tasks.into_iter().map(|task| self.run.runner.run(task))).await?;
        let weights = outputs.iter().map(|outputs| output(outputs, RESULT)).try_collect()?;
        Ok(Folds { evaluation: trial.name.to_owned(), folds, weights, note: None })
    }

    fn folder(&self) -> String {
        format!("{}/{}", self.model.folder("weights"), folder_name(&self.found.name))
    }

    fn contrast(&self) -> Option<String> {
        Some(self.model.question.to_owned()).filter(|contrast| !contrast.is_empty())
    }

    fn entry(&self, kind: &str) -> Entry {
        let (model, contrast, kind) = (self.found.name.clone(), self.contrast(), kind.to_owned());
        Entry { model, contrast, modality: None, kind, quantity: None, file: None, note: None }
    }
}
