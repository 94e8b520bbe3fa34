//! This module computes family-wise p-values from the largest score of each shared permutation
//! (Nichols and Holmes 2002).

use crate::metrics::p_value;

/// This is the null distribution of the best of several models. A permutation in which none has a
/// score holds NaN.
#[derive(Clone, Debug, Default)]
pub struct Maxima(Vec<f64>);

impl Maxima {
    /// Adds one model's null scores, by permutation.
    pub fn include(&mut self, null: impl IntoIterator<Item = Option<f64>>) {
        for (permutation, score) in null.into_iter().enumerate() {
            let score = score.unwrap_or(f64::NAN);
            match self.0.get_mut(permutation) {
                Some(best) => *best = best.max(score),
                None => self.0.push(score),
            }
        }
    }

    pub fn p_value(&self, observed: f64) -> Option<f64> {
        p_value(observed, self.0.iter().copied().filter(|best| !best.is_nan()))
    }
}
