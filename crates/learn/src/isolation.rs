//! This module finds how few people a linear combination of released sums can isolate.
//!
//! A sum gives each column a weight, where a column is a person or one of a person's scans, and
//! whoever holds several sums can compute any vector in their span. Finding the vector with the
//! fewest non-zero weights is NP-hard, so this module bounds that number from below. Let P be the
//! orthogonal projector onto the span, and let v be a vector of the span whose largest weight is in
//! column i. From v = Pv follows 1 ≤ Σ |P[i, j]|, summed over the columns j that have a weight in
//! v. So v involves at least as many people as it takes for their entries in row i to add up to 1.

use ndarray::{Array1, Array2, ArrayView1, Axis};

/// A sum adds nothing to a span if less than this share of its length lies outside.
const NEGLIGIBLE: f64 = 1e-9;
/// This allows for rounding where entries of the projector add up to exactly 1.
const WHOLE: f64 = 1.0 - 1e-6;

/// A span holds all linear combinations of some sums.
#[derive(Clone, Debug)]
pub struct Span {
    /// The rows are orthonormal.
    basis: Array2<f64>,
}

impl Span {
    pub fn of(columns: usize, sums: impl IntoIterator<Item = Array1<f64>>) -> Self {
        Self { basis: Array2::zeros((0, columns)) }.with(sums)
    }

    /// Returns the span of these sums and the earlier ones.
    pub fn with(&self, sums: impl IntoIterator<Item = Array1<f64>>) -> Self {
        let mut span = self.clone();
        for sum in sums {
            if let Some(direction) = span.new_direction(sum.view()) {
                span.basis.push_row(direction.view()).expect("a sum has a weight for each column");
            }
        }
        span
    }

    pub fn rank(&self) -> usize {
        self.basis.nrows()
    }

    pub fn contains(&self, sum: ArrayView1<f64>) -> bool {
        self.new_direction(sum).is_none()
    }

    /// Returns for each column the greatest share that it has of any combination's squared weights.
    /// At 1, a combination gives that column's data alone.
    pub fn leverages(&self) -> Array1<f64> {
        self.basis.pow2().sum_axis(Axis(0))
    }

    /// Returns for each column a lower bound on the number of people in any combination whose
    /// largest weight is in that column. `owners` has the number of each column's person, and
    /// counting stops at `enough`.
    pub fn fewest_people(&self, owners: &[usize], enough: usize) -> impl Iterator<Item = usize> {
        let leverages = self.leverages();
        let greatest = leverages.fold(0.0, |greatest: f64, &own| greatest.max(own));
        let mut sizes = vec![0; owners.iter().max().map_or(0, |last| last + 1)];
        owners.iter().for_each(|&owner| sizes[owner] += 1);
        let most_columns = enough.saturating_sub(1) * sizes.iter().max().unwrap_or(&0);
        leverages.into_iter().enumerate().map(move |(column, own)| {
            // No entry of the row exceeds this root, which settles most columns at once.
            if own + most_columns.saturating_sub(1) as f64 * (own * greatest).sqrt() < WHOLE {
                return enough;
            }
            let mut row = Array1::zeros(owners.len());
            for direction in self.basis.rows() {
                row.scaled_add(direction[column], &direction);
            }
            let mut shares = vec![0.0; sizes.len()];
            owners.iter().zip(row).for_each(|(&owner, entry)| shares[owner] += f64::abs(entry));
            let mut total = std::mem::take(&mut shares[owners[column]]);
            let mut count = 1;
            while count < enough && total < WHOLE {
                let largest = shares.iter_mut().max_by(|a, b| f64::total_cmp(a, b));
                total += largest.map_or(0.0, std::mem::take);
                count += 1;
            }
            count
        })
    }

    /// Returns the part of `sum` that lies outside the span, scaled to length 1.
    fn new_direction(&self, sum: ArrayView1<f64>) -> Option<Array1<f64>> {
        let mut rest = sum.to_owned();
        // The second pass removes what rounding left of the first.
        for _ in 0..2 {
            for direction in self.basis.rows() {
                let along = direction.dot(&rest);
                rest.scaled_add(-along, &direction);
            }
        }
        let length = rest.dot(&rest).sqrt();
        (length > NEGLIGIBLE * sum.dot(&sum).sqrt()).then(|| rest / length)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::Seed;

    fn indicator(people: usize, members: std::ops::Range<usize>) -> Array1<f64> {
        Array1::from_shape_fn(people, |person| f64::from(members.contains(&person)))
    }

    #[test]
    fn two_sets_isolate_the_people_by_whom_they_differ() {
        for differing in 1..8 {
            let span = Span::of(40, [indicator(40, 0..40), indicator(40, differing..40)]);
            let [alone, in_pairs] =
                [1, 2].map(|scans| (0..40).map(|column| column / scans).collect::<Vec<_>>());
            assert_eq!(span.fewest_people(&alone, 6).next(), Some(differing.min(6)));
            assert_eq!(span.fewest_people(&in_pairs, 6).next(), Some(differing.div_ceil(2)));
            assert!((span.leverages()[0] - 1.0 / differing as f64).abs() < 1e-12);
        }
    }

    /// A combination within some people exists exactly if the span loses rank without them.
    #[test]
    fn the_bound_is_never_above_the_true_number() {
        const PEOPLE: usize = 10;
        let mut rng = Seed(1).rng();
        for case in 0..200 {
            let sum = |_| Array1::from_shape_fn(PEOPLE, |_| f64::from(rng.random_range(0..3)));
            let sums: Vec<_> = (0..1 + case % 6).map(sum).collect();
            let owners: Vec<usize> = (0..PEOPLE).map(|column| column / (1 + case / 100)).collect();
            let span = Span::of(PEOPLE, sums.clone());
            let isolated = (1u32..2 << owners[PEOPLE - 1]).filter(|set| {
                let others: Vec<usize> =
                    (0..PEOPLE).filter(|&column| set >> owners[column] & 1 == 0).collect();
                let rest = sums.iter().map(|sum| sum.select(Axis(0), &others));
                Span::of(others.len(), rest).rank() < span.rank()
            });
            let truth = isolated.map(u32::count_ones).min().unwrap() as usize;
            assert!(span.fewest_people(&owners, PEOPLE).min().unwrap() <= truth, "case {case}");
        }
    }
}
