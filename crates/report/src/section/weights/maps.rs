//! Voxels: glass brains, and tables of clusters.

use itertools::Itertools;
use orchestrator_imaging::nifti;

use super::{Source, strongest};
use crate::Error;
use crate::chart::brain;
use crate::page::{Page, Table};
use crate::records::Record;
use crate::results::Results;
use crate::text::{capitalised, fixed, percent, significant};

/// For each sign, by peak and by mean.
const TOP_CLUSTERS: usize = 10;

/// `files` are the maps of one modality, that of `source` first.
pub fn write(
    page: &mut Page,
    results: &Results,
    source: &Source,
    files: &[Record],
) -> Result<(), Error> {
    let read = |file: &Record| {
        let path = results.folder.join(file.text("file"));
        nifti::read(&path).map_err(|source| Error::Map { path, source })
    };
    let find = |quantity| files.iter().find(|file| file.text("quantity") == quantity);
    let mask = read(find("mask").unwrap_or(&files[0]))?;
    // Raw weights favour the voxels that vary least.
    let hidden = ["mask", if find("scaled-weight").is_some() { "weight" } else { "" }];
    let mut maps = Vec::new();
    for file in files.iter().filter(|file| !hidden.contains(&file.text("quantity"))) {
        let title = capitalised(&file.text("quantity").replace('-', " "));
        maps.push(brain::Map::new(title, &mask.grid, &read(file)?.values, &mask.values));
    }
    let notes = format!(
        "Glass-brain projections of the {} of voxels with the greatest magnitude; the rest of the \
         mask is grey. Views are from the right, from behind and from above. {}",
        percent(Some(brain::SHOWN)),
        source.colours()
    );
    let title = format!("Maps of {}", source.words());
    page.figure(&source.name("map"), brain::draw(&maps)?, &title, &notes);
    Ok(())
}

pub fn clusters(page: &mut Page, source: &Source, rows: &[Record]) {
    let header =
        ["Cluster", "Peak region", "Atlas shares", "Volume (mm³)", "Mean", "Peak", "x", "y", "z"];
    let mut table = Table::new(3, header);
    let (positive, negative): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.number("peak") > Some(0.0));
    let mut shown = 0;
    for rows in [positive, negative] {
        let top = ["peak", "mean"].map(|column| strongest(&rows, column, TOP_CLUSTERS));
        let top = top.iter().flatten().map(|(row, _)| *row).unique_by(|row| row.text("cluster"));
        for (row, peak) in strongest(&top.collect_vec(), "peak", 2 * TOP_CLUSTERS) {
            let sizes = [
                fixed(row.number("volume_mm3"), 0),
                significant(row.number("mean")),
                significant(peak),
            ];
            let place = ["x", "y", "z"].map(|axis| fixed(row.number(axis), 0));
            let [at_peak, shares] = ["peak_region", "regions"]
                .map(|column| row.text(column).replace("no_label", "unlabelled"));
            table.row(&[row.text("cluster"), &at_peak, &shares], sizes.into_iter().chain(place));
            shown += 1;
        }
    }
    let mut notes =
        "Clusters are numbered from the largest, and listed by sign and peak; x, y and z are the peak's, in mm."
            .to_owned();
    if shown < rows.len() {
        notes += &format!(
            " Of {}, the first {TOP_CLUSTERS} of each sign by peak and by mean are shown.",
            rows.len()
        );
    }
    let (what, name) = match source.quantity() {
        "pattern" => ("pattern".to_owned(), "pattern-clusters"),
        quantity => (format!("{quantity}s"), "clusters"),
    };
    page.table(
        &source.name(name),
        table,
        &format!("Clusters in the {what} of {}", source.words()),
        &notes,
    );
}
