//! P-values that allow for the number of features. A feature without a p-value is not counted.

use itertools::Itertools;

/// The largest statistic of each permutation (Nichols and Holmes 2002).
pub struct NullDistribution(Vec<f32>);

impl NullDistribution {
    /// This is `None` without a permutation.
    pub fn of(maxima: impl IntoIterator<Item = f32>) -> Option<Self> {
        let sorted = maxima.into_iter().sorted_by(f32::total_cmp).collect_vec();
        (!sorted.is_empty()).then_some(Self(sorted))
    }

    /// The family-wise p-value of a statistic's magnitude: (b + 1) / (m + 1) for b of m maxima that
    /// are as large. Values that differ by the rounding of single precision are ties.
    pub fn p_value(&self, statistic: f32) -> f64 {
        let smaller = self.0.partition_point(|&maximum| maximum < statistic.abs() * (1.0 - 1e-5));
        (self.0.len() - smaller + 1) as f64 / (self.0.len() + 1) as f64
    }
}

/// Benjamini and Hochberg's (1995) adjusted p-values.
pub fn false_discovery_rates(p_values: &[Option<f64>]) -> Vec<Option<f64>> {
    let ranked = ranked(p_values);
    let (mut adjusted, mut least) = (vec![None; p_values.len()], 1.0_f64);
    for (rank, &(p, feature)) in ranked.iter().enumerate().rev() {
        least = least.min(p * ranked.len() as f64 / (rank + 1) as f64);
        adjusted[feature] = Some(least);
    }
    adjusted
}

/// Holm's (1979) family-wise p-values, which need no permutations.
pub fn holm(p_values: &[Option<f64>]) -> Vec<Option<f64>> {
    let ranked = ranked(p_values);
    let (mut adjusted, mut greatest) = (vec![None; p_values.len()], 0.0_f64);
    for (rank, &(p, feature)) in ranked.iter().enumerate() {
        greatest = greatest.max(p * (ranked.len() - rank) as f64);
        adjusted[feature] = Some(greatest.min(1.0));
    }
    adjusted
}

/// Each p-value with its feature, from the smallest up.
fn ranked(p_values: &[Option<f64>]) -> Vec<(f64, usize)> {
    let defined = p_values.iter().enumerate().filter_map(|(feature, p)| Some(((*p)?, feature)));
    defined.sorted_unstable_by(|a, b| a.0.total_cmp(&b.0)).collect()
}
