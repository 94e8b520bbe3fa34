//! Takes the mean of a map in each region of an atlas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Measure, Output, RegionMeasure, RegionValues, Wording};

/// Gives the mean of a map in each region of an atlas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RegionMeans {}

impl Measure for RegionMeans {
    fn wording(&self) -> Wording {
        Wording::uncited("the mean of a map in each region of an atlas")
    }
}

impl RegionMeasure for RegionMeans {
    fn output(&self) -> Output {
        Output::Regions
    }

    fn reveals_map(&self) -> bool {
        true
    }

    fn compute(&self, regions: &RegionValues) -> Vec<f32> {
        regions.means().map(|mean| mean as f32).collect()
    }
}
