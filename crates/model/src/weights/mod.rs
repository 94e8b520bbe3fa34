//! This module writes the files that show what a model relies on.

mod clusters;
pub mod difference;
mod features;
mod regions;
mod stability;

use std::ops::Range;

use orchestrator_imaging::Layout;
use orchestrator_imaging::atlas::Atlas;
use serde::{Deserialize, Serialize};

use crate::{SavedSchema, UsedFeatures};
pub use clusters::ClusterRule;
use regions::Regions;

/// This names the kind of file that ranks regions in the model of the whole cohort.
pub const REGIONS: &str = "regions";
/// This names the kind of file that ranks regions by the folds' weights, as Lei et al. (2020) did.
pub const LEI_REGIONS: &str = "lei-regions";
/// This names the kind of file that shows how stable the weights are.
pub const STABILITY: &str = "stability";
const PATTERN: &str = "pattern";

/// This holds a value for each feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub quantity: Quantity,
    /// These are per unit of the feature as it was extracted.
    pub weights: Vec<f32>,
    /// These are per unit of the feature as the steps scale it.
    pub scaled: Vec<f32>,
    pub pattern: Option<Vec<f32>>,
    /// This is the pattern without units, which is the feature's correlation with the decision
    /// value.
    pub correlation: Option<Vec<f32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quantity {
    Weight,
    /// This is WeiRD's weight, signed by the difference between the classes.
    Vote,
    /// This is a share of the trees' fall in impurity.
    Importance,
}

/// This says where a fold lies in its evaluation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoldName {
    pub train: String,
    /// This says whether `train` is a site, whose regions are then ranked on their own.
    pub within_site: bool,
    pub repeat: usize,
    pub fold: usize,
}

/// These are a model's values on the whole cohort, and its scaled weights in the folds of one
/// evaluation.
pub struct Findings {
    pub whole: Attribution,
    pub folds: Vec<(FoldName, Vec<f32>)>,
    /// These are the scaled weights in pairs of disjoint halves of the cohort, one half after the
    /// other.
    pub halves: Vec<Vec<f32>>,
}

/// This says what one of the files holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub kind: String,
    pub quantity: String,
    /// Seeds count from 1, where the modality has a map for each of several.
    pub seed: Option<usize>,
    /// The name of a map's file ends in its format, as in `nii.gz` or `lh.mgh`.
    pub map_ending: Option<String>,
}

/// This holds the settings with which the files are made.
pub struct Describer<'a> {
    /// This names the regions of voxels or vertices.
    pub atlas: Option<&'a Atlas>,
    pub clusters: ClusterRule,
    /// This is the name of the folds' evaluation.
    pub evaluation: &'a str,
}

impl Quantity {
    fn name(self) -> &'static str {
        match self {
            Self::Weight => "weight",
            Self::Vote => "vote",
            Self::Importance => "importance",
        }
    }
}

impl Listing {
    fn new(kind: &str, quantity: &str) -> Self {
        Self { kind: kind.to_owned(), quantity: quantity.to_owned(), seed: None, map_ending: None }
    }

    /// Returns the end of the file's name.
    pub fn suffix(&self) -> String {
        let seed = self.seed.map(|seed| format!("seed{seed}.")).unwrap_or_default();
        match (self.kind.as_str(), &self.map_ending) {
            (_, Some(ending)) => format!("{seed}{}.{ending}", self.quantity),
            ("clusters", _) if self.quantity == PATTERN => format!("{seed}{PATTERN}-clusters.tsv"),
            (kind, _) => format!("{seed}{kind}.tsv"),
        }
    }
}

impl Findings {
    /// Returns the findings of one modality, whose used features start at `first`, for all its
    /// features.
    pub fn of_modality(&self, first: usize, columns: &UsedFeatures) -> Self {
        let mut own = self.part(first..first + columns.count());
        // Importances are never negative, so those of any two fits point the same way.
        for half in own.halves.iter_mut().filter(|_| self.whole.quantity == Quantity::Importance) {
            let mean = half.iter().sum::<f32>() / half.len() as f32;
            half.iter_mut().for_each(|importance| *importance -= mean);
        }
        own.map(&|values| columns.spread(values.iter().copied()))
    }

    fn part(&self, features: Range<usize>) -> Self {
        self.map(&|values| values[features.clone()].to_vec())
    }

    fn map(&self, f: &dyn Fn(&[f32]) -> Vec<f32>) -> Self {
        let Attribution { quantity, weights, scaled, pattern, correlation } = &self.whole;
        let correlation = correlation.as_deref().map(f);
        let (weights, scaled, pattern) = (f(weights), f(scaled), pattern.as_deref().map(f));
        Self {
            whole: Attribution { quantity: *quantity, weights, scaled, pattern, correlation },
            halves: self.halves.iter().map(|half| f(half)).collect(),
            folds: self.folds.iter().map(|(fold, values)| (fold.clone(), f(values))).collect(),
        }
    }
}

impl Describer<'_> {
    pub fn files(&self, findings: &Findings, schema: &SavedSchema) -> Vec<(Listing, Vec<u8>)> {
        if let SavedSchema::Image(Layout::Seeds { seeds, each }) = schema {
            let (width, each) = (each.width(), SavedSchema::Image(Layout::clone(each)));
            let of_seed = |seed: usize| {
                let files = self.files(&findings.part(seed * width..(seed + 1) * width), &each);
                let seed = (*seeds > 1).then_some(seed + 1);
                files.into_iter().map(move |(listing, bytes)| (Listing { seed, ..listing }, bytes))
            };
            return (0..*seeds).flat_map(of_seed).collect();
        }
        let (whole, own) = (&findings.whole, findings.whole.quantity.name());
        let mut files = match schema {
            SavedSchema::Image(layout) => maps(layout, whole),
            SavedSchema::Names(_) => Vec::new(),
        };
        let mut add = |kind: &str, quantity: &str, bytes: Option<Vec<u8>>| {
            files.extend(bytes.map(|bytes| (Listing::new(kind, quantity), bytes)));
        };
        match schema {
            SavedSchema::Image(Layout::Vertices(_)) => {}
            SavedSchema::Image(Layout::Voxels(voxels)) => {
                let clusters =
                    |values: &Vec<f32>| clusters::table(voxels, values, self.atlas, self.clusters);
                add("clusters", own, Some(clusters(&whole.scaled)));
                add("clusters", PATTERN, whole.pattern.as_ref().map(clusters));
            }
            SavedSchema::Image(layout @ Layout::Regions(_)) => {
                let regions = layout.regions().unwrap_or_default().iter();
                let named = regions.map(|region| (region.name.as_str(), region.centre));
                add("features", own, Some(features::table(named, findings)));
            }
            SavedSchema::Image(layout) => add("edges", own, features::edges(layout, findings)),
            SavedSchema::Names(names) => {
                let named = names.iter().map(|name| (name.as_str(), None));
                add("features", own, Some(features::table(named, findings)));
            }
        }
        if let Some(regions) = Regions::of(schema, self.atlas) {
            let (quantity, values) = match &whole.correlation {
                Some(correlations) => ("correlation", correlations),
                None => (own, &whole.scaled),
            };
            add(REGIONS, quantity, Some(regions.ranked(values)));
            add(LEI_REGIONS, own, Some(regions.ranked_as_by_lei(findings)));
        }
        add(STABILITY, own, stability::table(self.evaluation, findings));
        files
    }
}

/// Returns the maps of voxels as NIfTI files, and those of vertices in the input's own format.
fn maps(layout: &Layout, whole: &Attribution) -> Vec<(Listing, Vec<u8>)> {
    // Without a weight of 0, the values that are not 0 show the mask.
    let mask = whole.weights.contains(&0.0).then(|| vec![1.0; whole.weights.len()]);
    let quantities = [
        (whole.quantity.name(), Some(&whole.weights)),
        ("scaled-weight", Some(&whole.scaled).filter(|&scaled| *scaled != whole.weights)),
        (PATTERN, whole.pattern.as_ref()),
        ("mask", mask.as_ref()),
    ];
    let mut files = Vec::new();
    for (quantity, values) in quantities {
        for (ending, bytes) in values.into_iter().flat_map(|values| layout.map_files(values, 0.0)) {
            let map_ending = Some(ending);
            files.push((Listing { map_ending, ..Listing::new("map", quantity) }, bytes));
        }
    }
    files
}

/// Rounds to seven significant digits, which is all that a weight has.
fn short(value: impl Into<f64>) -> f64 {
    format!("{:.6e}", value.into()).parse().unwrap_or(f64::NAN)
}

/// Rounds world coordinates to a tenth of a millimetre.
fn position(centre: Option<[f64; 3]>) -> [Option<f64>; 3] {
    [0, 1, 2].map(|axis| centre.map(|centre| (centre[axis] * 10.0).round() / 10.0))
}

/// Returns the name of the region at these world coordinates.
fn region_at(atlas: &Atlas, world: [f64; 3]) -> Option<&str> {
    Some(&atlas.regions()[atlas.place_at(world)?].name)
}
