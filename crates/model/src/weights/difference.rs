//! This module computes one linear model's weights minus another's on the same features, as Reinen
//! et al. (2024) print them for multiple kernel learning against concatenation.
//!
//! A decision value has no unit, so each model's weights are first brought to unit length over all
//! its modalities together.

use itertools::Itertools;
use orchestrator_imaging::atlas::Atlas;
use orchestrator_tables::Writer;
use serde::{Deserialize, Serialize};

use super::{region_at, short};
use crate::{SavedSchema, UsedFeatures};

/// A modality gets at most so many rows. Only fine voxels have more.
const MOST_ROWS: usize = 10_000;

/// This is a modality of both models.
#[derive(Serialize, Deserialize)]
pub struct Shared {
    pub name: String,
    pub columns: UsedFeatures,
    /// This says where its features start among each model's weights.
    pub starts: [usize; 2],
}

/// Returns each modality's features, from the greatest difference to the least.
pub fn table(modalities: &[Shared], weights: [&[f32]; 2], atlas: Option<&Atlas>) -> Vec<u8> {
    let lengths = weights.map(|all| all.iter().map(|&w| f64::from(w).powi(2)).sum::<f64>().sqrt());
    let mut table = Writer::new(["modality", "feature", "weight", "other_weight", "difference"]);
    for Shared { name, columns, starts } in modalities {
        let rows = columns.kept().enumerate().map(|(place, feature)| {
            let subcohort =
                |model: usize| f64::from(weights[model][starts[model] + place]) / lengths[model];
            (feature, subcohort(0), subcohort(1))
        });
        let size = |&(_, own, other): &(usize, f64, f64)| (own - other).abs();
        let name_of = namer(&columns.schema, atlas);
        for (feature, own, other) in
            rows.sorted_by(|a, b| size(b).total_cmp(&size(a))).take(MOST_ROWS)
        {
            table.row(&[name, &name_of(feature), &short(own), &short(other), &short(own - other)]);
        }
    }
    table.finish()
}

/// A voxel goes by its region and its position, as in `Insula L (-38, 6, 3)`.
fn namer<'a>(
    schema: &'a SavedSchema,
    atlas: Option<&'a Atlas>,
) -> Box<dyn Fn(usize) -> String + 'a> {
    let layout = match schema {
        SavedSchema::Names(names) => return Box::new(|feature| names[feature].clone()),
        SavedSchema::Image(layout) => layout,
    };
    let Some(mask) = layout.voxels() else {
        let names = layout.names();
        return Box::new(move |feature| names[feature].clone());
    };
    let voxels = mask.iter().collect_vec();
    let has_seeds = layout.width() > voxels.len();
    Box::new(move |feature| {
        let world = mask.grid.world(voxels[feature % voxels.len()]);
        let seed = has_seeds.then(|| format!("seed{}:", feature / voxels.len() + 1));
        let region = atlas.and_then(|atlas| region_at(atlas, world)).map(str::to_owned);
        let place = world.map(|mm| (mm.round() as i64).to_string()).join(", ");
        seed.into_iter().chain(region).chain([format!("({place})")]).join(" ")
    })
}
