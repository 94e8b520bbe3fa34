//! Asks the sites for the modalities that come from each subject's own files.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use orchestrator_task::{Artifact, Failure, Fault, Outputs, Task};

use super::meaning::Meaning;
use super::modality::SiteMatrix;
use super::part::{Part, Shape};
use super::roster::Site;
use super::site::inventory::SubjectFiles;
use super::site::subject::{Assets, Extract, Names, Stack, Verdict};
use super::site::task_at;
use super::{Context, Notes};
use crate::images::{Extraction, Footprint, Quality};
use crate::kind::{Kind, decode, encode, fetch, output};

/// How many extractions wait at once, over all sites.
const OPEN_TASKS: usize = 2048;

/// An extraction whose assets have been checked.
pub(super) struct Prepared {
    extraction: Extraction,
    assets: Vec<Artifact>,
    footprint: Footprint,
}

impl Prepared {
    pub async fn new(
        context: Context<'_>,
        extraction: &Extraction,
        submitted: &Outputs,
    ) -> Result<Self, Failure> {
        let find = |name: &String| {
            submitted
                .get(name)
                .copied()
                .ok_or_else(|| Failure::input(format!("{name} did not come with the workflow")))
        };
        let assets: Vec<Artifact> = extraction.assets.iter().map(find).try_collect()?;
        let contents =
            try_join_all(assets.iter().map(|&asset| context.runner.read(asset)).collect_vec())
                .await?;
        let footprint = extraction
            .recipe
            .footprint(&Assets { names: &extraction.assets, contents: &contents })?;
        Ok(Self { extraction: extraction.clone(), assets, footprint })
    }

    pub fn gives_any(&self, names: &[impl AsRef<str>]) -> bool {
        names
            .iter()
            .any(|name| self.extraction.modalities.iter().any(|given| given == name.as_ref()))
    }

    pub fn cost(&self, found: &SubjectFiles) -> f64 {
        self.footprint.estimate(&found.roles).1
    }

    fn task(&self, site: &str, id: &str, found: &SubjectFiles) -> Task {
        let Extraction { modalities, assets, recipe, .. } = &self.extraction;
        let extract = Extract {
            recipe: recipe.clone(),
            roles: found.roles.clone(),
            files: found.files.iter().map(|file| file.digest).collect(),
        };
        let mut task = task_at(
            &extract,
            format!("{} of {id} at {site}", modalities.join(", ")),
            self.assets.clone(),
            &[site],
        );
        task.hints = encode(&Names { files: found.files.clone(), assets: assets.clone() });
        (task.memory, task.cost) = self.footprint.estimate(&found.roles);
        task
    }
}

/// One modality of one subject.
pub(super) struct Extracted {
    pub subject: usize,
    /// The values, the layout and the missing share; or why there are none.
    features: Result<(Artifact, Artifact, f64), Lack>,
    pub quality: Quality,
}

enum Lack {
    Excluded(String),
    Unreadable(String),
}

/// Runs every extraction that gives one of `names`. Subjects come in the cohort's order.
pub(super) async fn extract(
    context: Context<'_>,
    sites: &[Site],
    names: &[String],
) -> Result<BTreeMap<String, Vec<Extracted>>, Failure> {
    let mut streams = Vec::new();
    for site in sites {
        let jobs = site.files().filter(|(prepared, ..)| prepared.gives_any(names)).collect_vec();
        if !jobs.is_empty() {
            context.runner.expect(
                Extract::NAME,
                jobs.len() as u64,
                jobs.iter().map(|(prepared, _, found)| prepared.cost(found)).sum(),
            );
        }
        let jobs = jobs
            .into_iter()
            .map(|(prepared, subject, found)| extract_one(context, prepared, subject, found))
            .collect_vec();
        streams.push(
            stream::iter(jobs).buffer_unordered((OPEN_TASKS / sites.len()).max(8)).try_concat(),
        );
    }
    let mut by_modality = BTreeMap::<_, Vec<_>>::new();
    for (name, extracted) in try_join_all(streams)
        .await?
        .into_iter()
        .flatten()
        .sorted_by_key(|(_, extracted)| extracted.subject)
    {
        by_modality.entry(name).or_default().push(extracted);
    }
    Ok(by_modality)
}

async fn extract_one(
    context: Context<'_>,
    prepared: &Prepared,
    subject: usize,
    found: &SubjectFiles,
) -> Result<Vec<(String, Extracted)>, Failure> {
    let person = &context.cohort.subjects[subject];
    let names = prepared.extraction.modalities.iter().cloned();
    let outputs = match context.runner.run(prepared.task(&person.site, &person.id, found)).await {
        // A refusal for want of memory, say, is also the input's fault, but names no file.
        Err(Failure { fault: Fault::Input, message })
            if found.files.iter().any(|file| message.contains(&file.path)) =>
        {
            let features = || Err(Lack::Unreadable(message.clone()));
            return Ok(names
                .map(|name| {
                    (name, Extracted { subject, features: features(), quality: Quality::default() })
                })
                .collect());
        }
        other => other?,
    };
    let verdicts: Vec<Verdict> = fetch(context.runner, &outputs, "verdicts").await?;
    let extracted =
        names.zip(verdicts).enumerate().map(|(slot, (name, Verdict { missing, quality }))| {
            let features = match missing {
                Ok(share) => Ok((
                    output(&outputs, &format!("values.{slot}"))?,
                    output(&outputs, &format!("layout.{slot}"))?,
                    share,
                )),
                Err(reason) => Err(Lack::Excluded(reason)),
            };
            Ok((name, Extracted { subject, features, quality }))
        });
    extracted.collect()
}

/// Stacks one modality's subjects into their sites' matrices.
pub(super) async fn stack(
    context: Context<'_>,
    name: &str,
    subjects: &[Extracted],
    notes: &mut Notes,
) -> Result<Vec<SiteMatrix>, Failure> {
    let mut rows = Vec::new();
    for Extracted { subject, features, .. } in subjects {
        match features {
            Ok((values, layout, missing)) => rows.push((*subject, *values, *layout, *missing)),
            Err(Lack::Excluded(reason)) => notes.exclude(*subject, reason),
            Err(Lack::Unreadable(message)) => notes.cannot_read(context, *subject, message),
        }
    }
    let person = |subject: usize| &context.cohort.subjects[subject];
    let mut first: Option<(usize, Arc<Meaning>)> = None;
    for (subject, _, layout, _) in rows.iter().copied().unique_by(|row| row.2).collect_vec() {
        let meaning = Meaning::Image(decode(&context.runner.read(layout).await?)?);
        let (reference, common) = first.get_or_insert_with(|| (subject, Arc::new(meaning.clone())));
        if let Some(why) = common.disagreement(&meaning) {
            let ([a, b], place) =
                ([*reference, subject].map(person), context.workflow.locate(&["modality", name]));
            notes.problems.push(format!(
                "{place}: `{name}` differs between {} at {} and {} at {}: {why}",
                a.id, a.site, b.id, b.site
            ));
            return Ok(Vec::new());
        }
    }
    let Some((_, meaning)) = first.filter(|_| notes.unreadable.is_empty()) else {
        return Ok(Vec::new());
    };
    if meaning.width() == 0 {
        let place = context.workflow.locate(&["modality", name]);
        notes
            .problems
            .push(format!("{place}: `{name}` has no features; check its mask and regions"));
        return Ok(Vec::new());
    }

    let sites = rows.chunk_by(|a, b| person(a.0).site == person(b.0).site).map(|rows| {
        let matrix = SiteMatrix {
            site: person(rows[0].0).site.clone(),
            subjects: rows.iter().map(|row| row.0).collect(),
            parts: Vec::new(),
            meaning: meaning.clone(),
            measured: Some(rows.iter().map(|row| row.3).collect()),
            origins: Vec::new(),
        };
        stack_site(context, name, matrix, rows.iter().map(|row| row.1).collect())
    });
    try_join_all(sites.collect_vec()).await
}

/// A row of so many features (1 MB) is read where it is, since stacking would only store it twice.
const WIDE_ENOUGH_ALONE: usize = 1 << 18;

async fn stack_site(
    context: Context<'_>,
    name: &str,
    mut matrix: SiteMatrix,
    values: Vec<Artifact>,
) -> Result<SiteMatrix, Failure> {
    let width = matrix.meaning.width();
    if width >= WIDE_ENOUGH_ALONE {
        let shape = Shape { rows: 1, width, double: false };
        matrix.parts = values.into_iter().map(|artifact| Part { artifact, shape }).collect();
        return Ok(matrix);
    }
    let chunks = values.chunks(Shape::rows_per_part(width).min(1024)).collect_vec();
    let tasks = chunks.iter().map(|rows| {
        let mut task = task_at(
            &Stack {},
            format!("{name} of {}", matrix.site),
            rows.to_vec(),
            &[&matrix.site],
        );
        task.cost = 0.001 + task.memory as f64 / 1e9;
        context.runner.run(task)
    });
    for (outputs, rows) in try_join_all(tasks.collect_vec()).await?.iter().zip(chunks) {
        let shape = Shape { rows: rows.len(), width, double: false };
        matrix.parts.push(Part { artifact: output(outputs, "values")?, shape });
    }
    Ok(matrix)
}
