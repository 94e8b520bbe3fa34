//! Writes features as files, for `orchestrator extract`.

use bytes::Bytes;
use itertools::Itertools;
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use orchestrator_tables::{Writer, file_name};
use orchestrator_task::{Failure, Level, Outputs, PIECE_MARK, Provenance, Runner};
use orchestrator_workflow::Workflow;

use super::column_map::{ColumnSpan, read_spans};
use super::dataset::{Dataset, extract_for};
use super::extraction::Readers;
use super::inventory::CohortInventory;
use super::listings::excluded_table;
use super::modality::Modality;
use super::part::{Shape, narrow};
use super::schema::FeatureSchema;

/// This file of an export has one warning on each line.
pub const WARNINGS_FILE: &str = "warnings.txt";

/// Returns the files of `orchestrator extract`.
pub async fn export(
    runner: &dyn Runner,
    workflow: &Workflow,
    inventory: CohortInventory,
    maps: bool,
) -> Result<Outputs, Failure> {
    let names = workflow.data.modalities.keys().cloned().collect_vec();
    if names.is_empty() {
        return Err(Failure::input(format!(
            "{}: there is nothing to extract; add a [modality.NAME] block",
            workflow.locate(&[])
        )));
    }
    let dataset = extract_for(runner, workflow, inventory, &names, Readers::Export).await?;
    let sites =
        dataset.cohort.subjects.iter().map(|subject| subject.site.as_str().into()).collect();
    let mut folder = ExportFolder {
        runner,
        provenance: Provenance { sites, level: Level::Subject },
        files: Outputs::new(),
    };
    for (name, modality) in &dataset.modalities {
        let stem = file_name(name);
        array(&mut folder, &dataset, modality, &stem, maps).await?;
        folder.add(format!("{stem}.subjects.tsv"), subjects(&dataset, modality)).await?;
        folder
            .add(
                format!("{stem}.features.tsv"),
                features_table(dataset.schema(name), &dataset.kept(name)),
            )
            .await?;
    }
    folder.add("excluded.tsv".to_owned(), excluded_table(&dataset.excluded)).await?;
    if !dataset.warnings.is_empty() {
        let lines = dataset.warnings.iter().map(|warning| format!("warning: {warning}\n"));
        folder.add(WARNINGS_FILE.to_owned(), lines.collect::<String>()).await?;
    }
    for (path, bytes) in dataset.files {
        folder.add(path, bytes).await?;
    }
    Ok(folder.files)
}

struct ExportFolder<'a> {
    runner: &'a dyn Runner,
    provenance: Provenance,
    files: Outputs,
}

impl ExportFolder<'_> {
    async fn add(&mut self, path: String, bytes: impl Into<Bytes>) -> Result<(), Failure> {
        self.files.insert(path, self.runner.write(bytes.into(), self.provenance.clone()).await?);
        Ok(())
    }
}

/// Adds the `.npy` file, with a piece for each stored part, so that a coordinator never holds it whole.
/// With `maps`, each subject's voxels also go into a folder of that name.
async fn array(
    folder: &mut ExportFolder<'_>,
    dataset: &Dataset,
    modality: &Modality,
    stem: &str,
    maps: bool,
) -> Result<(), Failure> {
    let double = modality.sites.iter().flat_map(|site| &site.parts).any(|part| part.shape.double);
    let placed = dataset
        .cohort
        .subjects
        .iter()
        .zip(&modality.places)
        .filter_map(|(subject, place)| Some((subject, (*place)?)))
        .collect_vec();
    let header = Header {
        type_descriptor: if double { f64::type_descriptor() } else { f32::type_descriptor() },
        layout: Layout::Standard,
        shape: vec![placed.len(), modality.width()],
    };
    folder.add(format!("{stem}.npy"), header.to_bytes().map_err(Failure::system)?).await?;
    let mut values = vec![0.0; modality.width()];
    let by_part = placed.chunk_by(|(_, a), (_, b)| (a.site, a.part) == (b.site, b.part));
    for (piece, of_part) in by_part.enumerate().collect_vec() {
        let site = &modality.sites[of_part[0].1.site];
        let part = site.parts[of_part[0].1.part];
        let bytes = folder.runner.read(part.artifact).await?;
        let rows = part.shape.rows(&bytes)?.collect_vec();
        let path = format!("{stem}.npy{PIECE_MARK}{piece:09}");
        let is_as_stored = part.shape == Shape { rows: of_part.len(), width: values.len(), double }
            && site.spans == [ColumnSpan { from: 0, to: 0, len: values.len() }]
            && of_part.is_sorted_by_key(|(_, place)| place.row);
        if is_as_stored {
            folder.files.insert(path, part.artifact);
        } else {
            let mut converted = Vec::new();
            for (_, place) in of_part {
                read_spans(rows[place.row], &site.spans, 0, &mut values);
                narrow(&values, double, &mut converted);
            }
            folder.add(path, converted).await?;
        }
        let (true, FeatureSchema::Image(layout)) = (maps, modality.schema.as_ref()) else {
            continue;
        };
        for (subject, place) in of_part {
            for (ending, map) in layout.map_files(&rows[place.row].singles(), 0.0) {
                let [site, id] = [&subject.site, &subject.id].map(|name| file_name(name));
                folder.add(format!("maps/{stem}/{site}/{id}.{ending}"), map).await?;
            }
        }
    }
    Ok(())
}

fn subjects(dataset: &Dataset, modality: &Modality) -> Vec<u8> {
    let mut table = Writer::new(["site", "id"]);
    for (subject, _) in
        dataset.cohort.subjects.iter().zip(&modality.places).filter(|(_, place)| place.is_some())
    {
        table.row(&[&subject.site, &subject.id]);
    }
    table.finish()
}

/// Returns `NAME.features.tsv`, which has a row for each of the `kept` features.
pub fn features_table(schema: &FeatureSchema, kept: &[usize]) -> Vec<u8> {
    let layout = if let FeatureSchema::Image(layout) = schema { Some(layout) } else { None };
    let header = layout.into_iter().flat_map(|layout| layout.header());
    let mut table = Writer::new(std::iter::once("feature").chain(header));
    let (mut kept, mut column) = (kept.iter().peekable(), 0);
    let mut add = |name: &str, details: &[&str]| {
        if kept.next_if_eq(&&column).is_some() {
            details.iter().fold(table.cell(name), |table, cell| table.cell(cell)).end_row();
        }
        column += 1;
    };
    match layout {
        Some(layout) => layout.describe(&mut add),
        None => schema.names().iter().for_each(|name| add(name, &[])),
    }
    table.finish()
}
