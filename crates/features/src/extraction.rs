//! Asks the sites for the modalities that come from each subject's own files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use orchestrator_imaging::Error;
use orchestrator_imaging::regional::FirstRow;
use orchestrator_task::{Artifact, Failure, Fault, Outputs, Task};
use orchestrator_workflow::screen::Screened;

use super::context::Context;
use super::notes::Notes;
use super::part::{MatrixPart, Shape};
use super::schema::FeatureSchema;
use super::site::inventory::SubjectFiles;
use super::site::subject::{Extent, Extract, Names, Stack, Verdict};
use super::site::task_at;
use super::site_matrix::SiteMatrix;
use super::surveyed::{PreparedExtraction, SurveyedSite};
use crate::images::{Extraction, Quality};
use orchestrator_task::kind::{Kind, decode, encode, fetch, output};

/// This says how many extractions wait at once, over all sites.
const OPEN_TASKS: usize = 2048;

/// This is one subject's files for one extraction.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub prepared: &'a PreparedExtraction,
    pub subject: usize,
    pub found: &'a SubjectFiles,
    pub extent: Extent,
    /// This says whether other subjects' files have shown the first row of these to be a header.
    pub has_header: bool,
}

/// This holds a task's outputs with a verdict for each modality, or why the subject's files cannot
/// be read.
type Answer = Result<(Outputs, Vec<Verdict>), String>;

impl Job<'_> {
    fn task(&self, context: Context) -> Task {
        let Extraction { modalities, assets, settings, .. } = &self.prepared.extraction;
        let (person, SubjectFiles { files, roles }) =
            (&context.cohort.subjects[self.subject], self.found);
        let extract = Extract {
            settings: if self.has_header { settings.with_header() } else { settings.clone() },
            roles: roles.clone(),
            files: files.iter().map(|file| file.digest).collect(),
            extent: self.extent,
        };
        let label = format!("{} of {} at {}", modalities.join(", "), person.id, person.site);
        let mut task = task_at(&extract, label, self.prepared.assets.clone(), &[&person.site]);
        task.hints = encode(&Names { files: files.clone(), assets: assets.clone() });
        (task.memory, task.cost) = (self.prepared.footprint.estimate(roles).0, self.cost());
        task
    }

    fn cost(&self) -> f64 {
        if self.extent == Extent::Headers { 0.005 } else { self.prepared.cost(self.found) }
    }

    async fn run(self, context: Context<'_>) -> Result<(Self, Answer), Failure> {
        let outputs = match context.runner.run(self.task(context)).await {
            // A refusal for want of memory, say, is also the input's fault, but names no file.
            Err(Failure { fault: Fault::Input, message })
                if self.found.files.iter().any(|file| message.contains(&file.path)) =>
            {
                return Ok((self, Err(message)));
            }
            other => other?,
        };
        let verdicts: Vec<Verdict> = fetch(context.runner, &outputs, "verdicts").await?;
        if verdicts.len() != self.prepared.modalities().len() {
            return Err(Failure::system("an extraction did not answer for each modality"));
        }
        Ok((self, Ok((outputs, verdicts))))
    }

    fn path(&self, file: usize) -> String {
        self.found.files.get(file).map(|file| file.path.clone()).unwrap_or_default()
    }

    /// Returns the rows of `screened.tsv` for one of its modalities.
    pub fn screened(
        &self,
        context: Context,
        name: &str,
        verdict: &Verdict,
    ) -> impl Iterator<Item = Screened> {
        let person = &context.cohort.subjects[self.subject];
        verdict.quality.screened.iter().map(move |cell| Screened {
            site: person.site.clone(),
            id: person.id.clone(),
            modality: Some(name.to_owned()),
            file: self.path(cell.file),
            row: cell.row,
            column: cell.column.clone(),
            value: cell.value,
            cause: cell.cause,
        })
    }
}

/// Runs each site's jobs. The answers come in the cohort's order.
pub(super) async fn answers<'a>(
    context: Context<'a>,
    sites: Vec<Vec<Job<'a>>>,
) -> Result<Vec<(Job<'a>, Answer)>, Failure> {
    let open = (OPEN_TASKS / sites.len().max(1)).max(8);
    let run = |jobs: Vec<Job<'a>>| {
        let cost = jobs.iter().map(Job::cost).sum();
        context.runner.expect(Extract::NAME, jobs.len() as u64, cost);
        let running = jobs.into_iter().map(|job| job.run(context).boxed()).collect_vec();
        stream::iter(running).buffer_unordered(open).try_collect::<Vec<_>>().boxed()
    };
    let running = sites.into_iter().filter(|jobs| !jobs.is_empty()).map(run).collect_vec();
    let mut answers = try_join_all(running).await?.into_iter().flatten().collect_vec();

    let headers = shared_first_rows(&answers);
    let has_header = |(job, answer): &mut (Job, Answer)| {
        first_rows(answer).any(|(_, row)| headers.contains(&(job.prepared.modalities(), row.key())))
    };
    let again = answers.extract_if(.., has_header).map(|(job, _)| Job { has_header: true, ..job });
    let again = again.collect_vec();
    if !again.is_empty() {
        answers.extend(run(again).await?);
    }
    for (job, answer) in &mut answers {
        let doubtful = first_rows(answer).find(|(_, row)| row.is_doubtful).map(|(file, _)| *file);
        if let Some(file) = doubtful {
            *answer = Err(Error::DoubtfulHeader.in_file(job.path(file)).to_string());
        }
    }
    answers.sort_by_key(|(job, _)| job.subject);
    Ok(answers)
}

fn first_rows(answer: &Answer) -> impl Iterator<Item = &(usize, FirstRow)> {
    let verdicts = answer.iter().flat_map(|(_, verdicts)| verdicts);
    verdicts.flat_map(|verdict| &verdict.quality.first_rows)
}

/// Returns the first rows that several files of one extraction have above different measurements.
fn shared_first_rows<'a>(answers: &[(Job<'a>, Answer)]) -> HashSet<(&'a [String], u64)> {
    let rows = answers.iter().flat_map(|(job, answer)| {
        first_rows(answer).map(|(_, row)| ((job.prepared.modalities(), row.key()), row))
    });
    let is_shared = |rows: &[&FirstRow]| rows.iter().any(|row| row.differs_below(rows[0]));
    rows.into_group_map()
        .into_iter()
        .filter(|(_, rows)| is_shared(rows))
        .map(|(key, _)| key)
        .collect()
}

/// Returns one mask or atlas fits only one template, so all who share them must be in the same.
pub(super) fn refuse_mixed_templates(
    context: Context,
    sites: &[SurveyedSite],
    name: &str,
    notes: &mut Notes,
) {
    let mut first = HashMap::new();
    for (prepared, subject, found) in sites.iter().flat_map(SurveyedSite::files) {
        let Some(template) = found.roles.template.as_ref().filter(|_| prepared.gives_any(&[name]))
        else {
            continue;
        };
        let (other, theirs) = *first.entry(&prepared.assets).or_insert((subject, template));
        if theirs != template {
            let [a, b] = [other, subject].map(|at| &context.cohort.subjects[at]);
            return notes.problems.push(format!(
                "{}: `{name}` would pool different templates: {} at {} is in {theirs}, and {} at {} \
                 in {template}; choose one with `space`, give each site its own masks and atlas, or \
                 set `mix_templates = true` in the [bold.*] block",
                context.workflow.locate(&["modality", name]),
                a.id, a.site, b.id, b.site
            ));
        }
    }
}

/// This is what was extracted of one modality for one subject.
pub(super) struct Extracted {
    pub subject: usize,
    /// These are the values, the layout and the missing share, or the reason why there are none.
    features: Result<(Artifact, Artifact, f64), Lack>,
    pub quality: Quality,
    screened: Vec<Screened>,
}

enum Lack {
    Excluded(String),
    Unreadable(String),
}

/// Runs every extraction that gives one of `names`. Subjects come in the cohort's order.
pub(super) async fn extract(
    context: Context<'_>,
    sites: &[SurveyedSite],
    names: &[String],
) -> Result<BTreeMap<String, Vec<Extracted>>, Failure> {
    let mut jobs = Vec::new();
    for site in sites {
        let files = site.files().filter(|(prepared, ..)| prepared.gives_any(names));
        let job = |(prepared, subject, found)| Job {
            prepared,
            subject,
            found,
            extent: Extent::Features,
            has_header: false,
        };
        jobs.push(files.map(job).collect());
    }
    let mut by_modality = BTreeMap::<_, Vec<_>>::new();
    for (job, answer) in answers(context, jobs).await? {
        for (slot, name) in job.prepared.modalities().iter().enumerate() {
            let (features, quality, screened) = match &answer {
                Err(message) => {
                    (Err(Lack::Unreadable(message.clone())), Quality::default(), Vec::new())
                }
                Ok((outputs, verdicts)) => {
                    let part = |part: &str| output(outputs, &format!("{part}.{slot}"));
                    let features = match &verdicts[slot].missing {
                        Ok(share) => Ok((part("values")?, part("layout")?, *share)),
                        Err(reason) => Err(Lack::Excluded(reason.clone())),
                    };
                    let screened = job.screened(context, name, &verdicts[slot]).collect();
                    (features, verdicts[slot].quality.clone(), screened)
                }
            };
            let extracted = Extracted { subject: job.subject, features, quality, screened };
            by_modality.entry(name.clone()).or_default().push(extracted);
        }
    }
    Ok(by_modality)
}

/// Returns what the features of all these subjects stand for. Returns `None` if there is no
/// subject, or if they differ, which `notes` is told.
pub(super) async fn common_schema(
    context: Context<'_>,
    name: &str,
    layouts: Vec<(usize, Artifact, &Quality)>,
    notes: &mut Notes,
) -> Result<Option<Arc<FeatureSchema>>, Failure> {
    let mut first: Option<(usize, Arc<FeatureSchema>, &Quality)> = None;
    for (subject, layout, quality) in layouts.into_iter().unique_by(|row| row.1).collect_vec() {
        let schema = FeatureSchema::Image(decode(&context.runner.read(layout).await?)?);
        let (reference, common, theirs) =
            first.get_or_insert_with(|| (subject, Arc::new(schema.clone()), quality));
        let Some(mut why) = common.disagreement(&schema) else { continue };
        let [a, b] = [*reference, subject].map(|at| &context.cohort.subjects[at]);
        let mut images = context.workflow.data_at(&b.site).images();
        let volumes = [quality, theirs].map(|quality| quality.figures.get("volumes"));
        if images.any(|(own, modality)| own == name && modality.bold().is_none())
            && volumes[0].is_some()
            && volumes[0] == volumes[1]
            && common.width() != schema.width()
        {
            why += ". Their files have equally many rows: if those are regions, set `transpose = true`";
        }
        let place = context.workflow.locate(&["modality", name]);
        notes.problems.push(format!(
            "{place}: `{name}` differs between {} at {} and {} at {}: {why}",
            a.id, a.site, b.id, b.site
        ));
        return Ok(None);
    }
    Ok(first.map(|(_, schema, _)| schema))
}

/// Stacks one modality's subjects into their sites' matrices.
pub(super) async fn stack(
    context: Context<'_>,
    name: &str,
    subjects: &[Extracted],
    readers: Readers,
    notes: &mut Notes,
) -> Result<Vec<SiteMatrix>, Failure> {
    let (mut rows, mut layouts) = (Vec::new(), Vec::new());
    for Extracted { subject, features, quality, screened } in subjects {
        screened.iter().for_each(|cell| notes.screened.push(cell.clone()));
        match features {
            Ok((values, layout, missing)) => {
                rows.push((*subject, *values, *missing));
                layouts.push((*subject, *layout, quality));
            }
            Err(Lack::Excluded(reason)) => notes.exclude(*subject, reason),
            Err(Lack::Unreadable(message)) => notes.cannot_read(context, *subject, message),
        }
    }
    let person = |subject: usize| &context.cohort.subjects[subject];
    let schema = common_schema(context, name, layouts, notes).await?;
    let Some(schema) = schema.filter(|_| notes.unreadable.is_empty()) else {
        return Ok(Vec::new());
    };
    if schema.width() == 0 {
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
            schema: schema.clone(),
            measured: Some(rows.iter().map(|row| row.2).collect()),
            origins: Vec::new(),
        };
        stack_site(context, name, matrix, rows.iter().map(|row| row.1).collect(), readers)
    });
    try_join_all(sites.collect_vec()).await
}

/// This says who will read the extracted features.
#[derive(Clone, Copy)]
pub(super) enum Readers {
    /// Each of many tasks opens and maps every part.
    Tasks,
    /// They are copied once, into the files of `orchestrator extract`.
    Export,
}

impl Readers {
    /// A row of so many features is read where it is, since stacking would only store it twice.
    fn wide_enough_alone(self, context: Context) -> usize {
        /// An export maps all its rows at once, and Linux allows a process 65,530 maps.
        const EXPORTED_ROWS: usize = 1 << 14;
        let rows = context.cohort.subjects.len() * context.workflow.data.modalities.len();
        match self {
            Self::Export if rows <= EXPORTED_ROWS => 1 << 15,
            _ => 1 << 18,
        }
    }
}

/// Returns how many of a site's `rows` are stacked into one part. The allocator reuses the memory
/// of a quarter of the largest part, where it gets fresh pages for a whole one. So only a site that
/// would have hundreds of parts gets larger ones.
fn rows_per_stack(rows: usize, width: usize) -> usize {
    let most = Shape::rows_per_part(width);
    (rows / 256).clamp(most.div_ceil(4), most).min(1024)
}

async fn stack_site(
    context: Context<'_>,
    name: &str,
    mut matrix: SiteMatrix,
    values: Vec<Artifact>,
    readers: Readers,
) -> Result<SiteMatrix, Failure> {
    let width = matrix.schema.width();
    if width >= readers.wide_enough_alone(context) {
        let shape = Shape { rows: 1, width, double: false };
        matrix.parts = values.into_iter().map(|artifact| MatrixPart { artifact, shape }).collect();
        return Ok(matrix);
    }
    let chunks = values.chunks(rows_per_stack(values.len(), width)).collect_vec();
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
        matrix.parts.push(MatrixPart { artifact: output(outputs, "values")?, shape });
    }
    Ok(matrix)
}
