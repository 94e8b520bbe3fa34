//! Asks the sites for `table` and `array` modalities.

use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use orchestrator_tables::{casefold, quote_some};
use orchestrator_task::{Failure, Outputs, Task};
use orchestrator_workflow::data::{ArrayModality, Source, TableModality};
use orchestrator_workflow::template;

use super::context::{Context, is_embedded};
use super::notes::Notes;
use super::part::{MatrixPart, Shape};
use super::schema::FeatureSchema;
use super::site::array::{self, ReadArray};
use super::site::join::{Join, WantedSubjects, spellings};
use super::site::table::{self, ReadTable};
use super::site::{HashedFile, task_at};
use super::site_matrix::{Origin, SiteMatrix};
use super::surveyed::SurveyedSite;
use super::unmatched::report_unmatched;
use orchestrator_task::kind::{Kind, encode, fetch, output};

/// Returns the files of a site that has some. The subjects of one that has none are excluded.
fn files<'a>(site: &'a SurveyedSite, name: &str, notes: &mut Notes) -> Option<&'a [HashedFile]> {
    let files = site.listing.shared.get(name).filter(|_| !site.subjects.is_empty())?;
    if let Err(reason) = files {
        site.subjects.clone().for_each(|subject| notes.exclude(subject, reason));
        notes.hints.push(format!("site {} has {reason}", site.name()));
    }
    files.as_deref().ok()
}

/// `is_own` says that the files hold no other site's rows.
fn wanted(
    site: &SurveyedSite,
    files: &[HashedFile],
    is_own: bool,
    id_pattern: Option<&str>,
) -> WantedSubjects {
    let rows = &site.listing.rows;
    let spelled = |id: &String| id_pattern.map_or_else(|| id.clone(), |it| it.replace("{id}", id));
    let people = rows.members.iter().zip(&site.listing.rivals);
    let cohort_file = match files {
        [only] => site.listing.tables.iter().position(|&digest| digest == only.digest),
        _ => None,
    };
    let places = rows.members.iter().flat_map(|member| &member.places);
    WantedSubjects {
        site: rows.site.clone(),
        people: people
            .map(|(member, rivals)| {
                (spelled(&member.id), if is_own { rivals.within_site() } else { *rivals })
            })
            .collect(),
        lines: cohort_file
            .map(|file| places.filter(|it| it.file == file).map(|it| it.line).collect()),
    }
}

/// Tells whether the workflow gives a site files that it gives no other.
fn has_own_files(context: Context, site: &SurveyedSite, name: &str) -> bool {
    let own = context.workflow.data_at(site.name()).modalities[name].source.shared_paths();
    let users = context
        .workflow
        .views()
        .filter(|(_, data)| data.modalities[name].source.shared_paths() == own);
    own.iter().all(|path| template::names_site(path))
        || users.exactly_one().is_ok_and(|(site, _)| site.is_some())
}

/// Returns the subjects who have a row. The others are excluded.
fn present(site: &SurveyedSite, present: &[bool], notes: &mut Notes) -> Vec<usize> {
    let (with, without): (Vec<_>, Vec<_>) =
        site.subjects.clone().zip(present).partition(|&(_, &has)| has);
    without.into_iter().for_each(|(subject, _)| notes.exclude(subject, "no row"));
    with.into_iter().map(|(subject, _)| subject).collect()
}

fn no_match(site: &SurveyedSite, file: &HashedFile, example: &Option<String>) -> String {
    let (name, id) = (site.name(), &site.listing.rows.members[0].id);
    let theirs = example.as_deref().unwrap_or("no row");
    format!(
        "no row of {} matches a subject of site {name}: the cohort has `{id}`, and the file has {theirs}",
        file.path
    )
}

fn task<K: Kind>(kind: &K, name: &str, files: &[HashedFile], sites: &[&str]) -> Task {
    let mut task = task_at(kind, format!("{name} from {}", files[0].path), Vec::new(), sites);
    task.hints = encode(files);
    task
}

/// Returns about how many bytes of text a table holds.
fn inflated_size(file: &HashedFile) -> u64 {
    let is_packed = [".gz", ".xlsx", ".ods"].iter().any(|ending| file.path.ends_with(ending));
    file.size() * if is_packed { 4 } else { 1 }
}

/// Reads a modality's tables, and its arrays if they are small, so that `check` finds what is wrong
/// in them. Large arrays are only found.
pub(super) async fn look_at(
    context: Context<'_>,
    sites: &[SurveyedSite],
    name: &str,
    notes: &mut Notes,
) -> Result<(Vec<SiteMatrix>, Vec<FoundArray>), Failure> {
    const SMALL: usize = 4 << 20;
    let mut matrices = tables(context, sites, name, notes).await?;
    let mut arrays = find_arrays(context, sites, name, notes).await?;
    if arrays.iter().map(|array| array.subjects.len() * array.width).sum::<usize>() <= SMALL {
        matrices.extend(read_arrays(context, name, &std::mem::take(&mut arrays), notes).await?);
    }
    Ok((matrices, arrays))
}

/// Returns the matrices of those `arrays` that can be read. The faults of the others go into
/// `notes`.
pub(super) async fn read_arrays(
    context: Context<'_>,
    name: &str,
    arrays: &[FoundArray],
    notes: &mut Notes,
) -> Result<Vec<SiteMatrix>, Failure> {
    let results =
        join_all(arrays.iter().map(|array| array.read(context, name)).collect_vec()).await;
    let sites = arrays.iter().map(|array| &array.request.wanted.site);
    sites
        .zip(results)
        .map(|(site, matrix)| notes.defer(context, site, matrix))
        .flatten_ok()
        .collect()
}

/// Returns the matrices of the sites at which the modality is a table.
async fn tables(
    context: Context<'_>,
    sites: &[SurveyedSite],
    name: &str,
    notes: &mut Notes,
) -> Result<Vec<SiteMatrix>, Failure> {
    // Embedded, sites that share a table share the one reading of it.
    let is_embedded = is_embedded(context.runner);
    let mut groups: Vec<(ReadTable, &[HashedFile], Vec<&SurveyedSite>)> = Vec::new();
    for site in sites {
        let Source::Table(table) = &context.workflow.data_at(site.name()).modalities[name].source
        else {
            continue;
        };
        let Some(files) = files(site, name, notes) else { continue };
        let request = table_request(context, site, name, table, files);
        match groups.iter_mut().find(|group| is_embedded && group.0 == request && group.1 == files)
        {
            Some(group) => group.2.push(site),
            None => groups.push((request, files, vec![site])),
        }
    }
    let readings = groups.iter_mut().map(|(request, files, sites)| {
        request.sites = sites
            .iter()
            .map(|site| {
                let pattern = match &context.workflow.data_at(site.name()).modalities[name].source {
                    Source::Table(table) => table.id_pattern.as_deref(),
                    _ => None,
                };
                wanted(site, files, has_own_files(context, site, name), pattern)
            })
            .collect();
        let mut task =
            task(request, name, files, &sites.iter().map(|site| site.name()).collect_vec());
        let size: u64 = files.iter().map(inflated_size).sum();
        (task.memory, task.cost) = (8 * size, 0.001 + size as f64 / 5e7);
        context.runner.run(task)
    });
    let readings = join_all(readings.collect_vec()).await;

    let (mut matrices, mut patterns) = (Vec::new(), Vec::new());
    for ((request, files, sites), outputs) in groups.into_iter().zip(readings) {
        let Some(outputs) = notes.defer(context, sites[0].name(), outputs)? else { continue };
        let summary: table::TableSummary = fetch(context.runner, &outputs, "summary").await?;
        let keys = request
            .columns
            .into_iter()
            .map(|pattern| ("columns", pattern))
            .chain(request.drop.into_iter().map(|pattern| ("drop", pattern)));
        patterns.extend(keys.zip(summary.matched));
        if summary.names.is_empty() {
            let place = context.workflow.locate(&["modality", name, "columns"]);
            notes.problems.push(format!(
                "{place}: no column of {} is left as a feature; check `columns` and `drop`",
                files[0].path
            ));
            continue;
        }
        if !summary.labelling.is_empty() {
            let warning = format!(
                "In {name}, these columns only number the rows or name people, and are no features: {}. To use one, name it in `columns`.",
                quote_some(&summary.labelling)
            );
            notes.warnings.extend((!notes.warnings.contains(&warning)).then_some(warning));
        }
        let schema = Arc::new(FeatureSchema::Columns(summary.names));
        for (at, (site, found)) in sites.into_iter().zip(summary.sites).enumerate() {
            notes.hints.extend(
                found
                    .strangers
                    .iter()
                    .map(|&file| no_match(site, &files[file], &summary.examples[file])),
            );
            let subjects = present(site, &found.present, notes);
            let parts = vec![MatrixPart {
                artifact: output(&outputs, &format!("values.{at}"))?,
                shape: found.shape,
            }];
            let origins =
                (files.iter().zip(&summary.spans).zip(found.lines)).map(|((file, span), rows)| {
                    Origin { files: [file.path.clone()].into(), columns: span.clone(), rows }
                });
            if !subjects.is_empty() {
                matrices.push(SiteMatrix {
                    site: site.name().to_owned(),
                    subjects,
                    parts,
                    schema: schema.clone(),
                    measured: None,
                    origins: origins.collect(),
                });
            }
        }
    }
    report_unmatched(context, name, &patterns, notes);
    Ok(matrices)
}

fn table_request(
    context: Context,
    site: &SurveyedSite,
    name: &str,
    table: &TableModality,
    files: &[HashedFile],
) -> ReadTable {
    let data = context.workflow.data_at(site.name());
    let asked = context.workflow.questions_of_modality(name);
    let labels = data.predicted_columns(&asked).into_iter();
    ReadTable {
        files: files.iter().map(|file| file.digest).collect(),
        sheet: table.sheet.clone(),
        missing: data
            .cohort
            .missing
            .iter()
            .chain(table.missing.iter())
            .map(|code| code.0.clone())
            .collect(),
        rename: table.rename.clone(),
        join: Join::new(&data.cohort, &table.id, &table.site),
        among: table.among.clone(),
        cohort_among: (data.cohort.among.clone().into_iter())
            .filter(|(name, _)| {
                data.cohort.recode.keys().all(|other| casefold(other) != casefold(name))
            })
            .collect(),
        columns: table.columns.to_vec(),
        drop: table.drop.to_vec(),
        only: context.purpose.columns_of(name),
        labels: labels.unique().flat_map(|label| spellings(&data.cohort, &label)).collect(),
        sites: Vec::new(),
    }
}

/// This is a site's rows in an array, found but not yet read.
pub(super) struct FoundArray {
    /// Asks for the subjects who have a row.
    request: ReadArray,
    files: Vec<HashedFile>,
    subjects: Vec<usize>,
    /// This holds each subject's row of the array.
    rows: Vec<Option<usize>>,
    pub width: usize,
}

/// Looks at the sites at which the modality is an array.
async fn find_arrays(
    context: Context<'_>,
    sites: &[SurveyedSite],
    name: &str,
    notes: &mut Notes,
) -> Result<Vec<FoundArray>, Failure> {
    let mut asked = Vec::new();
    for site in sites {
        let data = context.workflow.data_at(site.name());
        let Source::Array(ArrayModality { variable, missing, id, site: site_column, .. }) =
            &data.modalities[name].source
        else {
            continue;
        };
        let Some(files) = files(site, name, notes) else { continue };
        let request = ReadArray {
            files: files.iter().map(|file| file.digest).collect(),
            variable: variable.clone(),
            missing: missing.to_vec(),
            join: Join::new(&data.cohort, id, site_column),
            wanted: wanted(site, &files[1..], has_own_files(context, site, name), None),
            values: false,
        };
        asked.push((site, files, request));
    }
    let searches = asked.iter().map(|(site, files, request)| {
        context.runner.run(task(request, name, files, &[site.name()]))
    });
    let searches = join_all(searches.collect_vec()).await;
    let mut arrays = Vec::new();
    for ((site, files, mut request), outputs) in asked.into_iter().zip(searches) {
        let Some(outputs) = notes.defer(context, site.name(), outputs)? else { continue };
        let summary: array::ArraySummary = fetch(context.runner, &outputs, "summary").await?;
        let has_row = summary.rows.iter().map(Option::is_some).collect_vec();
        let subjects = present(site, &has_row, notes);
        if subjects.is_empty() {
            notes.hints.push(no_match(site, &files[1], &summary.example));
            continue;
        }
        let mut has_row = has_row.iter();
        request.wanted.people.retain(|_| has_row.next() == Some(&true));
        arrays.push(FoundArray {
            request,
            files: files.to_vec(),
            subjects,
            rows: summary.rows.into_iter().filter(Option::is_some).collect(),
            width: summary.shape.width,
        });
    }
    Ok(arrays)
}

impl FoundArray {
    async fn read(&self, context: Context<'_>, name: &str) -> Result<SiteMatrix, Failure> {
        let WantedSubjects { site, people, lines } = &self.request.wanted;
        let parts = people.chunks(Shape::rows_per_part(self.width)).map(|people| {
            let wanted = WantedSubjects {
                site: site.clone(),
                people: people.to_vec(),
                lines: lines.clone(),
            };
            let mut task = task(
                &ReadArray { wanted, values: true, ..self.request.clone() },
                name,
                &self.files,
                &[site],
            );
            let cells = (people.len() * self.width) as u64;
            (task.memory, task.cost) =
                (16 * cells + 8 * self.files[1].size(), 0.001 + cells as f64 / 1e8);
            read_part(context, task)
        });
        let parts = try_join_all(parts.collect_vec()).await?;
        let schema = Arc::new(FeatureSchema::Numbered(self.width));
        Ok(SiteMatrix {
            site: site.clone(),
            subjects: self.subjects.clone(),
            parts,
            schema,
            measured: None,
            origins: vec![Origin {
                files: [self.files[0].path.clone()].into(),
                columns: 0..self.width,
                rows: self.rows.clone(),
            }],
        })
    }
}

async fn read_part(context: Context<'_>, task: Task) -> Result<MatrixPart, Failure> {
    let outputs: Outputs = context.runner.run(task).await?;
    let summary: array::ArraySummary = fetch(context.runner, &outputs, "summary").await?;
    Ok(MatrixPart { artifact: output(&outputs, "values")?, shape: summary.shape })
}
