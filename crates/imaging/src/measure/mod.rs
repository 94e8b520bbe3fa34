//! Holds the measures that turn one subject's data into features, and their registry.
//!
//! Each measure is one file. Its struct holds its own keys of `[modality.NAME]`, and implements
//! [`Measure`] and the trait for what it starts from: [`RegionMeasure`], [`VoxelMeasure`] or
//! [`SeriesMeasure`]. To add one, write that file, and name it below. The workflow's schema and
//! checks, a site's policy, the extraction and the report's methods all follow from the registry.

mod alff;
mod connectivity;
mod dynamics;
mod interface;
mod kl_similarity;
mod likeness;
mod normalization;
mod ranks;
mod region_means;
mod reho;
mod seed;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use connectivity::blank_flat_series;
pub(crate) use connectivity::fisher_z;
pub use interface::{
    CleanRun, KeyProblem, KeyProblems, Measure, Output, RegionMeasure, RegionValues, Seed,
    SeriesMeasure, VoxelMeasure, VoxelNeeds, Wording,
};
pub use likeness::likeness;
pub use normalization::{Normalization, weighted_mean};

/// Defines an enum of measures, which `kind` tells apart and which acts as the measure in it.
macro_rules! registry {
    ($(#[$doc:meta])* $name:ident: $interface:ident { $($kind:literal => $variant:ident($keys:ty),)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "kind")]
        pub enum $name {
            $(#[serde(rename = $kind)] $variant($keys),)*
        }

        impl $name {
            pub const KINDS: &[&str] = &[$($kind),*];

            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $kind,)* }
            }
        }

        impl std::ops::Deref for $name {
            type Target = dyn $interface;

            fn deref(&self) -> &Self::Target {
                match self { $(Self::$variant(measure) => measure,)* }
            }
        }

        impl std::ops::DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self { $(Self::$variant(measure) => measure,)* }
            }
        }
    };
}

registry! {
    /// These start from a map's values in each region of an atlas.
    AnyRegionMeasure: RegionMeasure {
        "regions" => Means(region_means::RegionMeans),
        "kl-similarity" => KlSimilarity(kl_similarity::KlSimilarity),
    }
}

registry! {
    /// These start from the cleaned time series of each voxel or vertex, and give maps.
    AnyVoxelMeasure: VoxelMeasure {
        "alff" => Alff(alff::Alff),
        "falff" => Falff(alff::Falff),
        "reho" => Reho(reho::Reho),
        "seed" => Seed(seed::SeedConnectivity),
    }
}

registry! {
    /// These start from a time series for each region.
    AnySeriesMeasure: SeriesMeasure {
        "connectivity" => Connectivity(connectivity::Connectivity),
        "dynamics" => Dynamics(dynamics::Dynamics),
    }
}
