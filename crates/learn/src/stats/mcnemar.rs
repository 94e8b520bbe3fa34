//! McNemar's test (1947) with Edwards' continuity correction: `(|b − c| − 1)² / (b + c)`.

use super::Test;

/// From the counts of people whom only the first, and only the second, model gets right.
pub fn mcnemar(only_first: usize, only_second: usize) -> Option<Test> {
    let gap = only_first.abs_diff(only_second).saturating_sub(1) as f64;
    Test::chi_squared(gap * gap / (only_first + only_second) as f64, 1.0)
}
