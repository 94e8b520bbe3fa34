//! Puts subjects' maps on one scale, and averages maps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Normalization {
    /// Divides by the in-mask mean.
    Mean,
    /// Subtracts the in-mask mean, and divides by the sample standard deviation.
    Z,
    None,
}

impl Normalization {
    /// Missing voxels take no part. A map without a scale becomes missing.
    pub fn apply(self, map: &mut [f32]) {
        let values = || map.iter().filter(|value| value.is_finite()).map(|&value| f64::from(value));
        let count = values().count() as f64;
        let mean = values().sum::<f64>() / count;
        let (shift, scale) = match self {
            Self::None => return,
            Self::Mean => (0.0, mean),
            Self::Z => {
                let squares: f64 = values().map(|value| (value - mean).powi(2)).sum();
                (mean, (squares / (count - 1.0)).sqrt())
            }
        };
        map.iter_mut().for_each(|value| *value = ((f64::from(*value) - shift) / scale) as f32);
    }
}

/// Averages maps element by element, over those in which the element is not missing.
pub fn weighted_mean(maps: &[Vec<f32>], weights: &[f64]) -> Vec<f32> {
    let mean = |at: usize| {
        let present = maps.iter().zip(weights).filter(|(map, _)| !map[at].is_nan());
        let (sum, total) = present.fold((0.0, 0.0), |(sum, total), (map, weight)| {
            (sum + weight * f64::from(map[at]), total + weight)
        });
        (sum / total) as f32
    };
    (0..maps[0].len()).map(mean).collect()
}
