//! Reads a tested map from its folder, and draws it.

use itertools::Itertools;
use orchestrator_imaging::surface::Hemisphere;

use super::{Anatomy, Drawn, Style};
use crate::effects::{Kind, TestedMap};
use crate::error::Error;
use crate::results::{Record, Results};
use crate::text::SIGNIFICANT;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    /// What passed is drawn in slices and in a glass brain.
    Findings,
    /// What passed is drawn in a glass brain alone.
    FindingsBriefly,
    /// Every value is drawn, in slices alone.
    Everything,
}

impl Anatomy<'_> {
    pub fn draw_tested(
        &self,
        results: &Results,
        map: &TestedMap,
        shown: Shown,
        quantity: &str,
    ) -> Result<Option<Drawn>, Error> {
        let style = Style {
            modality: map.modality,
            quantity,
            has_slices: shown != Shown::FindingsBriefly,
            has_glass: shown != Shown::Everything,
        };
        // A map holds its p-values in single precision.
        let passes = |p: f64| shown == Shown::Everything || p as f32 <= SIGNIFICANT as f32;
        if map.kind == Kind::Voxels {
            let image = |name: &str| results.image(&format!("{}/{name}.nii.gz", map.folder));
            let (values, p_values) = (image(&map.quantity)?, image(map.p_column())?);
            // A modality with several seeds has a volume for each, of which the strongest is shown.
            let mut strongest = vec![0.0_f32; values.grid.voxels()];
            for (at, (&value, &p)) in values.values.iter().zip(&p_values.values).enumerate() {
                let kept = &mut strongest[at % values.grid.voxels()];
                if passes(p.into()) && value.abs() > kept.abs() {
                    *kept = value;
                }
            }
            return self.draw_voxels(&values.grid, &strongest, values.volume(0), style);
        }
        let features = map.table(results, "features")?;
        let value = |row: &Record| {
            let is_shown = passes(row.number(map.p_column()).unwrap_or(1.0));
            row.number(&map.quantity).filter(|_| is_shown).unwrap_or(0.0)
        };
        match map.kind {
            Kind::Edges => {
                let edges = features
                    .rows()
                    .map(|row| (["region_1", "region_2"].map(|end| row.text(end)), value(&row)));
                self.draw_edges(&edges.collect_vec(), style)
            }
            Kind::Vertices => {
                let mut values = [Vec::new(), Vec::new()];
                for row in features.rows() {
                    let side = Hemisphere::BOTH
                        .iter()
                        .position(|side| side.structure() == row.text("structure"));
                    let Some((side, vertex)) = side.zip(row.text("vertex").parse::<u32>().ok())
                    else {
                        continue;
                    };
                    let (values, vertex, value): (&mut Vec<f32>, _, _) =
                        (&mut values[side], vertex as usize, value(&row) as f32);
                    values.resize(values.len().max(vertex + 1), 0.0);
                    values[vertex] =
                        if value.abs() > values[vertex].abs() { value } else { values[vertex] };
                }
                self.draw_vertices(values, style)
            }
            _ => {
                let name = if map.kind == Kind::Regions { "region" } else { "feature" };
                self.draw_features(
                    &features.rows().map(|row| (row.text(name), value(&row))).collect_vec(),
                    style,
                )
            }
        }
    }
}
