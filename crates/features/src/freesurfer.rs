//! Asks the sites for `freesurfer` modalities. They are small, so `check` reads them as it reads
//! tables.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;
use orchestrator_imaging::freesurfer_stats::{FIGURES, comparable_name};
use orchestrator_task::kind::{encode, fetch, output};
use orchestrator_task::{Failure, Task};
use orchestrator_workflow::data::{FreeSurferModality, Source};

use super::context::Context;
use super::images::{NotFound, Quality};
use super::notes::Notes;
use super::part::MatrixPart;
use super::schema::FeatureSchema;
use super::site::freesurfer::{ReadStatistics, StatisticsSummary, SubjectStatistics};
use super::site::{HashedFile, task_at};
use super::site_matrix::{Origin, SiteMatrix};
use super::surveyed::SurveyedSite;
use super::unmatched::report_unmatched;

/// These are the subjects of one site who have the files, each with those files.
type Folders<'a> = Vec<(usize, &'a [HashedFile])>;

/// Returns the matrices of the sites at which the modality is FreeSurfer's, and their subjects'
/// figures of quality.
pub(super) async fn read(
    context: Context<'_>,
    sites: &[SurveyedSite],
    name: &str,
    notes: &mut Notes,
) -> Result<(Vec<SiteMatrix>, Vec<(usize, Quality)>), Failure> {
    let mut asked = Vec::new();
    for site in sites {
        let source = &context.workflow.data_at(site.name()).modalities[name].source;
        let (Source::Freesurfer(keys), Some(found)) = (source, site.listing.freesurfer.get(name))
        else {
            continue;
        };
        let mut folders = Folders::new();
        for (subject, found) in site.subjects.clone().zip(found) {
            match found {
                Ok(found) => folders.push((subject, &found.files)),
                Err(NotFound::Absent(reason)) => notes.exclude(subject, reason),
                Err(NotFound::Unreadable(message)) => notes.cannot_read(context, subject, message),
            }
        }
        asked.extend((!folders.is_empty()).then_some((site, keys, folders)));
    }
    let tasks = asked
        .iter()
        .map(|(site, keys, folders)| context.runner.run(task(context, site, name, keys, folders)));
    let answers = join_all(tasks.collect_vec()).await;

    let (mut matrices, mut qualities, mut patterns) = (Vec::new(), Vec::new(), Vec::new());
    // Sites that ran different versions get the first site's spelling of each name.
    let mut spellings = HashMap::new();
    for ((site, keys, folders), outputs) in asked.into_iter().zip(answers) {
        let Some(outputs) = notes.defer(context, site.name(), outputs)? else { continue };
        let summary: StatisticsSummary = fetch(context.runner, &outputs, "summary").await?;
        let globs = keys.columns.iter().map(|it| ("columns", it.clone()));
        patterns.extend(
            globs.chain(keys.drop.iter().map(|it| ("drop", it.clone()))).zip(summary.matched),
        );
        let mut read = Vec::new();
        for ((subject, files), row) in folders.into_iter().zip(summary.rows) {
            match row {
                Ok(row) => {
                    let figures = FIGURES.iter().zip(row.figures);
                    let figures =
                        figures.filter_map(|(&name, value)| Some((name.to_owned(), value?)));
                    qualities.push((
                        subject,
                        Quality { figures: figures.collect(), ..Quality::default() },
                    ));
                    read.push((subject, files, row.lines));
                }
                Err((file, cause)) => {
                    let path = files.get(file).map_or("", |file| &file.path);
                    notes.cannot_read(context, subject, &format!("{path}: {cause}"));
                }
            }
        }
        if read.is_empty() {
            continue;
        } else if summary.columns.is_empty() {
            let place = context.workflow.locate(&["modality", name]);
            notes
                .problems
                .push(format!("{place}: `{name}` has no features; check `columns` and `drop`"));
            continue;
        }
        let paths = [0, 1].map(|file| -> Arc<[String]> {
            read.iter()
                .map(|(_, files, _)| files.get(file).unwrap_or(&files[0]).path.clone())
                .collect()
        });
        let origin = |(column, (_, file)): (usize, &(String, usize))| Origin {
            files: paths[usize::from(*file > 0)].clone(),
            columns: column..column + 1,
            rows: read.iter().map(|(.., lines)| lines.get(column).copied().flatten()).collect(),
        };
        let mut spell =
            |own: &String| spellings.entry(comparable_name(own)).or_insert(own.clone()).clone();
        let names = summary.columns.iter().map(|(own, _)| spell(own)).collect();
        matrices.push(SiteMatrix {
            site: site.name().to_owned(),
            subjects: read.iter().map(|&(subject, ..)| subject).collect(),
            parts: vec![MatrixPart { artifact: output(&outputs, "values")?, shape: summary.shape }],
            schema: Arc::new(FeatureSchema::Columns(names)),
            measured: None,
            origins: summary.columns.iter().enumerate().map(origin).collect(),
        });
    }
    if !matrices.is_empty() {
        report_unmatched(context, name, &patterns, notes);
    }
    Ok((matrices, qualities))
}

fn task(
    context: Context,
    site: &SurveyedSite,
    name: &str,
    keys: &FreeSurferModality,
    folders: &Folders,
) -> Task {
    let request = ReadStatistics {
        site: site.name().to_owned(),
        measure: keys.measure,
        subjects: folders.iter().map(|(_, files)| SubjectStatistics::of(files)).collect(),
        expected: context.purpose.fixed_features(name).unwrap_or_default().to_vec(),
        columns: keys.columns.to_vec(),
        drop: keys.drop.to_vec(),
    };
    let mut task =
        task_at(&request, format!("{name} of {}", site.name()), Vec::new(), &[site.name()]);
    let files = folders.iter().map(|&(_, files)| files).collect_vec();
    let bytes: u64 = files.iter().copied().flatten().map(HashedFile::size).sum();
    (task.hints, task.memory, task.cost) =
        (encode(&files), (8 << 20) + bytes, 0.001 + bytes as f64 / 1e8);
    task
}
