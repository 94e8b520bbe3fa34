//! This module computes regions, or a table's columns, ranked by the mean size of their features'
//! values.

use itertools::Itertools;
use ndarray::Array1;
use orchestrator_imaging::atlas::Atlas;
use orchestrator_imaging::{Layout, Space};
use orchestrator_tables::Writer;

use super::{Findings, position, short};
use crate::SavedSchema;

/// A site gets at most so many ranks. Only a wide table has more.
const MOST_RANKS: usize = 1000;

/// This is a region, or a column of a table.
struct Ranked<'a> {
    label: Option<i64>,
    name: &'a str,
    centre: Option<[f64; 3]>,
    features: Vec<usize>,
}

pub(super) struct Regions<'a>(Vec<Ranked<'a>>);

impl<'a> Regions<'a> {
    /// Returns `None` for voxels or vertices on which no atlas lies.
    pub fn of(schema: &'a SavedSchema, atlas: Option<&'a Atlas>) -> Option<Self> {
        let mut parts = parts(schema, atlas)?;
        parts.retain(|part| !part.features.is_empty());
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// Returns the table of one ranking, from a value for each feature.
    pub fn ranked(&self, values: &[f32]) -> Vec<u8> {
        self.table([("all", &self.importances(values))].into_iter())
    }

    /// Ranks as Lei et al. (2020) did: absolute weights are averaged over folds, then over the
    /// voxels or edges of a region, then over sites. Without folds, the whole cohort's weights are
    /// used.
    pub fn ranked_as_by_lei(&self, findings: &Findings) -> Vec<u8> {
        let mut sites = Vec::new();
        for folds in findings.folds.chunk_by(|a, b| a.0.train == b.0.train) {
            let site = folds[0].0.within_site.then_some(folds[0].0.train.as_str());
            let importances = mean(folds.iter().map(|(_, weights)| self.importances(weights)));
            sites.extend(importances.map(|importances| (site, importances)));
        }
        let overall = mean(sites.iter().map(|(_, importances)| importances.clone()));
        let overall = overall.unwrap_or_else(|| self.importances(&findings.whole.scaled));
        let named = sites.iter().filter_map(|(site, importances)| Some(((*site)?, importances)));
        self.table([("all", &overall)].into_iter().chain(named))
    }

    fn importances(&self, values: &[f32]) -> Array1<f64> {
        let sum =
            |part: &Ranked| part.features.iter().map(|&i| f64::from(values[i].abs())).sum::<f64>();
        self.0.iter().map(|part| sum(part) / part.features.len() as f64).collect()
    }

    fn table<'b>(&self, sites: impl Iterator<Item = (&'b str, &'b Array1<f64>)>) -> Vec<u8> {
        let mut table =
            Writer::new(["site", "rank", "label", "region", "x", "y", "z", "importance"]);
        for (site, importances) in sites {
            let ranked = self.0.iter().zip(importances).sorted_by(|a, b| b.1.total_cmp(a.1));
            for (rank, (part, &importance)) in (1..=MOST_RANKS).zip(ranked) {
                let [x, y, z] = position(part.centre);
                table.row(&[&site, &rank, &part.label, &part.name, &x, &y, &z, &short(importance)]);
            }
        }
        table.finish()
    }
}

fn mean(vectors: impl ExactSizeIterator<Item = Array1<f64>>) -> Option<Array1<f64>> {
    let count = vectors.len() as f64;
    Some(vectors.reduce(|sum, vector| sum + vector)? / count)
}

fn parts<'a>(schema: &'a SavedSchema, atlas: Option<&'a Atlas>) -> Option<Vec<Ranked<'a>>> {
    let layout = match schema {
        SavedSchema::Image(layout) => layout,
        SavedSchema::Names(names) => {
            let part = |(i, name): (usize, &'a String)| Ranked {
                label: None,
                name,
                centre: None,
                features: vec![i],
            };
            return Some(names.iter().enumerate().map(part).collect());
        }
    };
    let regions = layout.regions().or(atlas.map(Atlas::regions))?.iter();
    let mut parts: Vec<Ranked> = regions
        .map(|region| Ranked {
            label: Some(region.label),
            name: &region.name,
            centre: region.centre,
            features: Vec::new(),
        })
        .collect();
    if let Layout::Voxels(voxels) = layout {
        for (feature, voxel) in voxels.iter().enumerate() {
            if let Some(region) = atlas?.place_at(voxels.grid.world(voxel)) {
                parts[region].features.push(feature);
            }
        }
    } else if let Layout::Vertices(vertices) = layout {
        let parcels = atlas?.parcels(&Space::Surface(vertices.clone().into()), None);
        for (place, part) in parts.iter_mut().enumerate() {
            part.features.extend(parcels.offsets(place).iter().map(|&feature| feature as usize));
        }
    } else if let Some(edges) = layout.edges() {
        for (feature, (i, j)) in edges.into_iter().enumerate().filter(|(_, (i, j))| i != j) {
            parts[i].features.push(feature);
            parts[j].features.push(feature);
        }
    } else {
        parts.iter_mut().enumerate().for_each(|(feature, part)| part.features.push(feature));
    }
    Some(parts)
}
