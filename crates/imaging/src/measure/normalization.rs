//! Putting subjects' maps on one scale.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Normalization {
    /// Divide by the in-mask mean.
    Mean,
    /// Subtract the in-mask mean, and divide by the sample standard deviation.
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
