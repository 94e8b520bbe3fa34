//! Partial correlation given the blocks, with `t = r √(df / (1 − r²))`, `df = n − blocks − 1`.

use super::describe::mid_ranks;
use super::{Test, within_blocks};

/// The test's statistic is `r`.
pub fn pearson(x: &[f64], y: &[f64], blocks: &[usize]) -> Option<Test> {
    let ((x, block_count), (y, _)) = (within_blocks(x, blocks), within_blocks(y, blocks));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let r = (dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt()).clamp(-1.0, 1.0);
    let df = (x.len() - block_count) as f64 - 1.0;
    let t = r * (df / (1.0 - r * r + f64::MIN_POSITIVE.sqrt())).sqrt();
    Test::student(t, df).map(|test| Test { statistic: r, ..test })
}

/// Pearson's correlation of mid-ranks.
pub fn spearman(x: &[f64], y: &[f64], blocks: &[usize]) -> Option<Test> {
    pearson(&mid_ranks(x), &mid_ranks(y), blocks)
}
