//! Features as files, for `orchestrator extract`.

use bytes::Bytes;
use itertools::Itertools;
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use orchestrator_tables::{Writer, file_name};
use orchestrator_task::{Failure, Level, Outputs, Provenance, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::Exclusion;

use super::modality::Modality;
use super::part::narrow;
use super::selection::read_runs;
use super::{Gathered, Meaning, Roster, features_of};
use crate::images;

/// Among the files of an export: one warning a line.
pub const WARNINGS_FILE: &str = "warnings.txt";

/// The files of `orchestrator extract`.
pub(crate) async fn export(
    runner: &dyn Runner,
    workflow: &Workflow,
    roster: Roster,
    maps: bool,
) -> Result<Outputs, Failure> {
    let names = workflow.data.modalities.keys().cloned().collect_vec();
    if names.is_empty() {
        return Err(Failure::input(format!(
            "{}: there is nothing to extract; add a [modality.NAME] block",
            workflow.locate(&[])
        )));
    }
    let gathered = features_of(runner, workflow, roster, &names).await?;
    let sites =
        gathered.cohort.subjects.iter().map(|subject| subject.site.as_str().into()).collect();
    let mut folder = Folder {
        runner,
        provenance: Provenance { sites, level: Level::Subject },
        files: Outputs::new(),
    };
    for (name, modality) in &gathered.modalities {
        let stem = file_name(name);
        let array = array(&mut folder, &gathered, modality, maps.then_some(&stem)).await?;
        folder.add(format!("{stem}.npy"), array).await?;
        folder.add(format!("{stem}.subjects.tsv"), subjects(&gathered, modality)).await?;
        folder
            .add(
                format!("{stem}.features.tsv"),
                features(gathered.meaning(name), &gathered.kept(name)),
            )
            .await?;
    }
    folder.add("excluded.tsv".to_owned(), excluded_table(&gathered.excluded)).await?;
    if !gathered.warnings.is_empty() {
        let lines = gathered.warnings.iter().map(|warning| format!("warning: {warning}\n"));
        folder.add(WARNINGS_FILE.to_owned(), lines.collect::<String>()).await?;
    }
    for (path, bytes) in gathered.files {
        folder.add(path, bytes).await?;
    }
    Ok(folder.files)
}

struct Folder<'a> {
    runner: &'a dyn Runner,
    provenance: Provenance,
    files: Outputs,
}

impl Folder<'_> {
    async fn add(&mut self, path: String, bytes: impl Into<Bytes>) -> Result<(), Failure> {
        self.files.insert(path, self.runner.write(bytes.into(), self.provenance.clone()).await?);
        Ok(())
    }
}

/// The `.npy` file. With `maps`, each subject's voxels also go into a folder of that name.
async fn array(
    folder: &mut Folder<'_>,
    gathered: &Gathered,
    modality: &Modality,
    maps: Option<&String>,
) -> Result<Vec<u8>, Failure> {
    let double = modality.sites.iter().flat_map(|site| &site.parts).any(|part| part.shape.double);
    let placed = gathered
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
    let mut npy = header.to_bytes().map_err(Failure::system)?;
    npy.reserve_exact(placed.len() * modality.width() * if double { 8 } else { 4 });
    let mut values = vec![0.0; modality.width()];
    for of_part in
        placed.chunk_by(|(_, a), (_, b)| (a.site, a.part) == (b.site, b.part)).collect_vec()
    {
        let site = &modality.sites[of_part[0].1.site];
        let part = site.parts[of_part[0].1.part];
        let bytes = folder.runner.read(part.artifact).await?;
        let rows = part.shape.rows(&bytes)?.collect_vec();
        for (subject, place) in of_part {
            read_runs(rows[place.row], &site.runs, 0, &mut values);
            narrow(&values, double, &mut npy);
            if let (Some(stem), Meaning::Image(layout)) = (maps, modality.meaning.as_ref())
                && let Some(map) = images::map(layout, &rows[place.row].singles())
            {
                let path = format!(
                    "maps/{stem}/{}/{}.nii.gz",
                    file_name(&subject.site),
                    file_name(&subject.id)
                );
                folder.add(path, map).await?;
            }
        }
    }
    Ok(npy)
}

fn subjects(gathered: &Gathered, modality: &Modality) -> Vec<u8> {
    let mut table = Writer::new(["site", "id"]);
    for (subject, _) in
        gathered.cohort.subjects.iter().zip(&modality.places).filter(|(_, place)| place.is_some())
    {
        table.row(&[&subject.site, &subject.id]);
    }
    table.finish()
}

fn features(meaning: &Meaning, kept: &[usize]) -> Vec<u8> {
    let (header, details) = match meaning {
        Meaning::Image(layout) => (layout.header(), layout.rows()),
        _ => (Vec::new(), Box::new(std::iter::repeat(Vec::new())) as _),
    };
    let mut table = Writer::new(std::iter::once("feature").chain(header));
    let mut kept = kept.iter().peekable();
    for (column, (name, details)) in meaning.names().iter().zip(details).enumerate() {
        if kept.next_if_eq(&&column).is_some() {
            details.iter().fold(table.cell(name), |table, cell| table.cell(cell)).end_row();
        }
    }
    table.finish()
}

/// `excluded.tsv`.
pub(crate) fn excluded_table(excluded: &[Exclusion]) -> Vec<u8> {
    let mut table = Writer::new(["site", "id", "modality", "reason"]);
    for Exclusion { site, id, modality, reason, .. } in excluded {
        let [site, id] = [site, id].map(|text| (!text.is_empty()).then_some(text));
        table.row(&[&site, &id, modality, reason]);
    }
    table.finish()
}
