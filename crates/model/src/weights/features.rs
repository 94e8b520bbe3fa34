//! This module writes tables with a row for each edge, region or column.

use orchestrator_imaging::Layout;
use orchestrator_tables::Writer;

use super::{Findings, position, short};

const VALUES: [&str; 6] =
    ["weight", "scaled_weight", "pattern", "fold_mean", "fold_sd", "correlation"];

/// Each feature has a name, and perhaps a place.
pub(super) fn table<'a>(
    features: impl Iterator<Item = (&'a str, Option<[f64; 3]>)>,
    findings: &Findings,
) -> Vec<u8> {
    let mut table = Writer::new(["feature", "x", "y", "z"].iter().chain(&VALUES));
    for (feature, (name, centre)) in features.enumerate() {
        let [x, y, z] = position(centre);
        finish_row(table.cell(name).cell(x).cell(y).cell(z), findings, feature);
    }
    table.finish()
}

/// Returns the table of edges, if the layout is a network.
pub(super) fn edges(layout: &Layout, findings: &Findings) -> Option<Vec<u8>> {
    let regions = layout.regions()?;
    let ends =
        ["label_1", "region_1", "label_2", "region_2", "x_1", "y_1", "z_1", "x_2", "y_2", "z_2"];
    let mut table = Writer::new(ends.iter().chain(&VALUES));
    for (feature, (i, j)) in layout.edges()?.into_iter().enumerate() {
        let ends = [&regions[i], &regions[j]];
        for region in ends {
            table.cell(region.label).cell(&region.name);
        }
        for coordinate in ends.iter().flat_map(|region| position(region.centre)) {
            table.cell(coordinate);
        }
        finish_row(&mut table, findings, feature);
    }
    Some(table.finish())
}

fn finish_row(table: &mut Writer, Findings { whole, folds, .. }: &Findings, feature: usize) {
    let count = folds.len() as f64;
    let values = || folds.iter().map(|(_, weights)| f64::from(weights[feature]));
    let mean = values().sum::<f64>() / count;
    let squares: f64 = values().map(|value| (value - mean).powi(2)).sum();
    table.cell(short(whole.weights[feature])).cell(short(whole.scaled[feature]));
    table.cell(whole.pattern.as_ref().map(|pattern| short(pattern[feature])));
    table.cell(short(mean)).cell((count > 1.0).then(|| short((squares / (count - 1.0)).sqrt())));
    table.cell(whole.correlation.as_ref().map(|correlations| short(correlations[feature])));
    table.end_row();
}
