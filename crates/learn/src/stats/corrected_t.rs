//! The corrected resampled t-test (Nadeau and Bengio 2003): for `J` paired differences between
//! splits' scores, `t = mean / √((1/J + n_test/n_train) s²)` on `J − 1` degrees of freedom.

use super::Test;
use super::describe::{mean, variance};

pub fn corrected_t(differences: &[f64], tested_per_trained: f64) -> Option<Test> {
    let splits = differences.len() as f64;
    // Scores are proportions, so a smaller variance than this is rounding.
    let variance = variance(differences).filter(|&variance| variance > 1e-24)?;
    let error = ((1.0 / splits + tested_per_trained) * variance).sqrt();
    Test::student(mean(differences)? / error, splits - 1.0)
}
