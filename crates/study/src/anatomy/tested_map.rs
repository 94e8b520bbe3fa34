//! This module writes the files of a map whose features have been tested: every feature's values,
//! the maps of voxels or vertices, and the findings that pass.

use std::cmp::Reverse;

use itertools::Itertools;
use orchestrator_learn::effects::{Network, Tfce};
use orchestrator_model::SavedSchema;
use orchestrator_tables::Writer;
use orchestrator_task::Products;

use super::FeatureSpace;

/// A feature passes if its corrected p-value is at most this.
pub const SIGNIFICANT: f64 = 0.05;
/// A cluster's list of regions has those that hold this share of it.
const LEAST_SHARE: f64 = 0.05;

pub struct TestedMap<'a> {
    pub space: &'a FeatureSpace<'a>,
    /// These are the columns that follow `feature`.
    pub header: &'a [&'a str],
    /// This writes a feature's cells under `header`.
    pub cells: &'a dyn Fn(&mut Writer, usize),
    /// This is each feature's statistic with its sign, or 0 if the feature does not pass.
    pub passing: Vec<f32>,
    /// Whether edges that pass form one finding where they are connected.
    pub joins_edges: bool,
}

impl TestedMap<'_> {
    /// Returns `features.tsv` and `findings.tsv`, and the peak of each finding with its name.
    pub fn tables(&self) -> (Products, Vec<(usize, String)>) {
        let findings = self.findings();
        let mut peaks = vec![None; self.passing.len()];
        findings
            .iter()
            .enumerate()
            .for_each(|(finding, members)| peaks[members[0]] = Some(finding));
        let mut names = vec![String::new(); findings.len()];

        let described = self.space.layout().map(|layout| layout.header()).unwrap_or_default();
        let mut features = Writer::new(["feature"].iter().chain(self.header).chain(&described));
        let (mut used, mut place) = (self.space.features.kept().enumerate().peekable(), 0);
        let mut write = |name: &str, description: &[&str]| {
            if let Some((feature, _)) = used.next_if(|&(_, kept)| kept == place) {
                (self.cells)(features.cell(name), feature);
                description
                    .iter()
                    .fold(&mut features, |row, cell| {
                        row.cell(Some(cell).filter(|cell| **cell != "n/a"))
                    })
                    .end_row();
                peaks[feature].into_iter().for_each(|finding| names[finding] = name.to_owned());
            }
            place += 1;
        };
        match &self.space.features.schema {
            SavedSchema::Image(layout) => layout.describe(&mut write),
            SavedSchema::Names(all) => all.iter().for_each(|name| write(name, &[])),
        }

        let places = if findings.is_empty() { None } else { self.space.places() };
        let mut table = Writer::new(
            ["feature", "size", "region", "regions", "x", "y", "z"].iter().chain(self.header),
        );
        for (members, name) in findings.iter().zip(&names) {
            let place =
                |feature: usize| places.as_ref().map(|places| places[feature]).unwrap_or_default();
            let counts = members
                .iter()
                .filter_map(|&member| place(member).region)
                .sorted()
                .dedup_with_count();
            let shares = counts
                .sorted_by_key(|&(count, _)| Reverse(count))
                .map(|(count, name)| (count as f64 / members.len() as f64, name));
            let shares = shares
                .filter(|&(share, _)| share >= LEAST_SHARE)
                .map(|(share, name)| format!("{:.0}% {name}", 100.0 * share))
                .join("; ");
            let peak = place(members[0]);
            table
                .cell(name)
                .cell(members.len())
                .cell(peak.region)
                .cell(Some(&shares).filter(|own| !own.is_empty()));
            (0..3).for_each(|axis| {
                _ = table.cell(peak.world.map(|world| (world[axis] * 10.0).round() / 10.0))
            });
            (self.cells)(&mut table, members[0]);
            table.end_row();
        }
        let files = [("features.tsv", features), ("findings.tsv", table)];
        let files = files.map(|(name, table)| (name.to_owned(), table.finish().into()));
        (files.into(), findings.iter().map(|members| members[0]).zip(names).collect())
    }

    /// Returns the sets of features that pass together, the strongest first. Each starts with its peak.
    fn findings(&self) -> Vec<Vec<usize>> {
        let passing = &self.passing;
        let mut findings =
            match (self.space.edges().filter(|_| self.joins_edges), self.space.neighbours()) {
                (Some(edges), _) => Network { edges, threshold: 0.0 }.components(passing),
                (None, Ok(Some(neighbours))) => Tfce::new(&neighbours).components(passing),
                // A mesh that only serves the figures need not fit these vertices.
                _ => passing
                    .iter()
                    .positions(|&value| value != 0.0)
                    .map(|feature| vec![feature])
                    .collect(),
            };
        let by_strength = |a: usize, b: usize| passing[b].abs().total_cmp(&passing[a].abs());
        findings.iter_mut().for_each(|members| members.sort_by(|&a, &b| by_strength(a, b)));
        findings.sort_by(|a, b| by_strength(a[0], b[0]));
        findings
    }

    /// Returns the files of one or more maps, such as `t.nii.gz`, if the features are voxels or
    /// vertices. Each map has a value for each feature, and `outside` stands where there is none.
    pub fn map_files(&self, name: &str, maps: &[Vec<f64>], outside: f32) -> Products {
        let Some(layout) = self.space.layout() else { return Products::new() };
        let mut all = vec![outside; maps.len() * layout.width()];
        for (map, all) in maps.iter().zip(all.chunks_mut(layout.width())) {
            let known = self.space.features.kept().zip(map).filter(|(_, value)| !value.is_nan());
            known.for_each(|(feature, &value)| all[feature] = value as f32);
        }
        let files = layout.map_files(&all, outside).into_iter();
        files.map(|(ending, bytes)| (format!("{name}.{ending}"), bytes.into())).collect()
    }
}
