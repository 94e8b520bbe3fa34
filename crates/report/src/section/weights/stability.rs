//! The folds' weight vectors on two principal components.

use indexmap::IndexSet;
use itertools::Itertools;

use crate::chart::colour::{GREY, SERIES, series};
use crate::chart::plane::{self, Layer, Panel};
use crate::error::Error;
use crate::page::{Page, Table};
use crate::results::Results;
use crate::results::{Record, Records};
use crate::text::{fixed, percent};

const MOST_PANELS: usize = 15;

/// `files` are rows of the index.
pub fn write(
    page: &mut Page,
    results: &Results,
    contrast: &str,
    files: &[Record],
) -> Result<(), Error> {
    let shown = &files[..files.len().min(MOST_PANELS)];
    let tables: Vec<Records> =
        shown.iter().map(|file| results.table(file.text("file"))).try_collect()?;
    let by_site =
        tables.iter().filter(|table| !table.rows().map(|row| row.text("train")).all_equal());
    let mut sites: IndexSet<&str> =
        by_site.flat_map(Records::rows).map(|row| row.text("train")).collect();
    if sites.len() > SERIES {
        sites.clear();
    }
    let layer = |rows: &[Record]| {
        let points = rows.iter().filter_map(|row| Some([row.number("pc1")?, row.number("pc2")?]));
        Layer::Dots(
            points.collect(),
            sites.get_index_of(rows[0].text("train")).map_or(GREY, series),
        )
    };
    let mut panels = Vec::new();
    let mut similarities = Table::new(1, ["Model", "Similarity"]);
    for (file, table) in shown.iter().zip(&tables) {
        let rows = table.matching(&[]);
        let Some(first) = rows.first() else { continue };
        let axis = |n| format!("Component {n} ({})", percent(first.number(&format!("share_{n}"))));
        let title = [file.text("model"), file.text("modality")].into_iter().unique().join(", ");
        // A results folder of format 1 has no note, and its similarity is that of overlapping folds.
        if !file.text("note").is_empty() {
            similarities.row(&[&title], [fixed(first.number("similarity"), 2)]);
        }
        panels.push(Panel {
            title,
            axes: [1, 2].map(axis),
            covers: vec![[-0.5, -0.5], [0.5, 0.5]],
            layers: rows.chunk_by(|a, b| a.text("train") == b.text("train")).map(layer).collect(),
        });
    }
    if panels.is_empty() {
        return Ok(());
    }
    let notes = "The mean cosine between the weights that two disjoint halves of the cohort give. It is \
                 about 0 in pure noise, and 1 if the halves agree exactly.";
    page.table(&["similarity", contrast], similarities, "Reproducibility of the weights", notes);
    let mut notes =
        "Each point is one fold's weight vector, scaled to unit length, on the first two \
                     principal components of all of them. Folds that share training subjects lie \
                     close together even in pure noise."
            .to_owned();
    if !sites.is_empty() {
        notes += " Colours mark the folds that were trained at one site.";
    }
    if shown.len() < files.len() {
        notes += &format!(" {} of {} panels are shown.", shown.len(), files.len());
    }
    let legend =
        sites.iter().enumerate().map(|(i, &name)| (name.to_owned(), series(i))).collect_vec();
    let svg = plane::draw(&panels, 0.8, &legend);
    page.figure(&["stability", contrast], svg, "Weights in each fold", &notes);
    Ok(())
}
