//! Recognises the tables that ENIGMA's protocols and CAT12 write.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use orchestrator_tables::Table;
use orchestrator_workflow::cohort::bare_id;

/// ENIGMA's cortical tables end in these summaries of whole hemispheres.
pub const ENIGMA_SUMMARIES: [&str; 4] = ["LThickness", "RThickness", "LSurfArea", "RSurfArea"];

/// Returns the name of the modality, if the table is one of ENIGMA's three.
pub fn enigma(table: &Table) -> Option<&'static str> {
    let marks = [
        ("L_bankssts_thickavg", "thickness"),
        ("L_bankssts_surfavg", "area"),
        ("Laccumb", "subcortical"),
    ];
    let has = |column: &str| table.find(column).is_some();
    marks.into_iter().find(|(column, _)| has("SubjID") && has(column)).map(|(_, name)| name)
}

/// CAT12 writes a table `NAME_catROI_ATLAS_MEASURE.csv` for each atlas and tissue, with `catROIs`
/// for a surface. Its first column, `names`, holds the names of the scans' files. This returns the
/// atlas and the measure.
pub fn cat12(path: &Path, table: &Table) -> Option<String> {
    let stem = path
        .file_stem()?
        .to_str()
        .filter(|_| table.header().first().is_some_and(|it| it == "names"))?;
    let (_, name) = stem.rsplit_once("ROI_").or(stem.rsplit_once("ROIs_"))?;
    Some(name.trim_start_matches("catROIs_").to_owned())
}

/// Tells whether a table of CAT12's is proposed. Grey matter and thickness are, each in the usual
/// atlas if `all` have it.
pub fn is_usual_in_cat12(name: &str, all: &[String]) -> bool {
    let is_usual = |measure: &str, atlas: &str| {
        let has_atlas = all.iter().any(|other| other.ends_with(measure) && other.contains(atlas));
        name.ends_with(measure) && (name.contains(atlas) || !has_atlas)
    };
    is_usual("_Vgm", "neuromorphometrics") || is_usual("_thickness", "DK40")
}

/// Returns the text around the id that most cells of the first column have, such as `{id}_T1w`.
/// `ids` are as the cohort spells them.
pub fn id_pattern<'a>(table: &Table, ids: impl Iterator<Item = &'a str>) -> Option<String> {
    let ids: HashSet<&str> = ids.collect();
    let bare: HashSet<String> = ids.iter().map(|id| bare_id(id)).collect();
    let pattern = |cell: &str| {
        let breaks = || cell.match_indices(|c: char| !c.is_alphanumeric()).map(|(at, _)| at);
        let starts = [0]
            .into_iter()
            .chain(breaks().map(|at| at + 1))
            .filter(|&at| cell.is_char_boundary(at));
        let spans = starts.flat_map(|start| {
            breaks().chain([cell.len()]).filter_map(move |end| cell.get(start..end))
        });
        let id = spans.filter(|span| ids.contains(span)).max_by_key(|span| span.len());
        id.map(|id| cell.replace(id, "{id}"))
            .or(bare.contains(&bare_id(cell)).then(|| "{id}".to_owned()))
    };
    let counts = table.rows().filter_map(|row| pattern(row.text(0))).counts();
    let (pattern, rows) = counts.into_iter().sorted().max_by_key(|&(_, rows)| rows)?;
    (2 * rows > table.len().min(ids.len())).then_some(pattern)
}
