//! How few people a linear combination of released sums can isolate.
//!
//! A sum gives each person a weight, and whoever holds several sums can compute any vector in their
//! span. Finding the vector with the fewest non-zero weights is NP-hard, so this module bounds that
//! number from below. Let P be the orthogonal projector onto the span, and let v be a vector of the
//! span whose largest weight is person i's. From v = Pv follows 1 ≤ Σ |P[i, j]|, summed over the
//! people j who have a weight in v. So v involves at least as many people as it takes for the
//! largest entries of row i to add up to 1.

use ndarray::{Array1, Array2, ArrayView1, Axis};

/// A sum adds nothing to a span if less than this share of its length lies outside.
const NEGLIGIBLE: f64 = 1e-9;
/// Allows for rounding where entries of the projector add up to exactly 1.
const WHOLE: f64 = 1.0 - 1e-6;

/// All linear combinations of some sums.
#[derive(Clone, Debug)]
pub struct Span {
    /// Orthonormal rows, with a column for each person.
    basis: Array2<f64>,
}

impl Span {
    pub fn of(people: usize, sums: impl IntoIterator<Item = Array1<f64>>) -> Self {
        Self { basis: Array2::zeros((0, people)) }.with(sums)
    }

    /// The span of these sums and the earlier ones.
    pub fn with(&self, sums: impl IntoIterator<Item = Array1<f64>>) -> Self {
        let mut span = self.clone();
        for sum in sums {
            if let Some(direction) = span.new_direction(sum.view()) {
                span.basis.push_row(direction.view()).expect("a sum has a weight for each person");
            }
        }
        span
    }

    /// What is left of the span if only the data of `people` is unknown.
    pub fn among(&self, people: &[usize]) -> Self {
        let rows = self.basis.select(Axis(1), people);
        let notable = rows.rows().into_iter().filter(|row| row.dot(row).sqrt() > NEGLIGIBLE);
        Self::of(people.len(), notable.map(|row| row.to_owned()))
    }

    pub fn people(&self) -> usize {
        self.basis.ncols()
    }

    pub fn rank(&self) -> usize {
        self.basis.nrows()
    }

    pub fn contains(&self, sum: ArrayView1<f64>) -> bool {
        self.new_direction(sum).is_none()
    }

    /// For each person, the greatest share of any combination's squared weights that is theirs.
    /// At 1, a combination gives that person's data alone.
    pub fn leverages(&self) -> Array1<f64> {
        self.basis.pow2().sum_axis(Axis(0))
    }

    /// For each person, a lower bound on the number of people in any combination in which that
    /// person has the largest weight. Counting stops at `enough`.
    pub fn fewest_people(&self, enough: usize) -> Vec<usize> {
        let leverages = self.leverages();
        let greatest = leverages.fold(0.0, |greatest: f64, &own| greatest.max(own));
        let of_person = |(person, &own): (usize, &f64)| {
            // No entry of the row exceeds this root, which settles most people at once.
            if own + enough.saturating_sub(2) as f64 * (own * greatest).sqrt() < WHOLE {
                return enough;
            }
            let mut row = Array1::zeros(leverages.len());
            for direction in self.basis.rows() {
                row.scaled_add(direction[person], &direction);
            }
            let mut total = std::mem::take(&mut row[person]);
            let mut count = 1;
            while count < enough && total < WHOLE {
                let largest = row.iter_mut().max_by(|a, b| f64::total_cmp(&a.abs(), &b.abs()));
                total += largest.map_or(0.0, std::mem::take).abs();
                count += 1;
            }
            count
        };
        leverages.iter().enumerate().map(of_person).collect()
    }

    /// The part of `sum` that lies outside the span, scaled to length 1.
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
            assert_eq!(span.fewest_people(6)[0], differing.min(6));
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
            let span = Span::of(PEOPLE, (0..1 + case % 6).map(sum).collect::<Vec<_>>());
            let isolated = (1u32..1 << PEOPLE).filter(|set| {
                let others: Vec<usize> = (0..PEOPLE).filter(|bit| set >> bit & 1 == 0).collect();
                span.among(&others).rank() < span.rank()
            });
            let truth = isolated.map(u32::count_ones).min().unwrap() as usize;
            assert!(span.fewest_people(PEOPLE).into_iter().min().unwrap() <= truth, "case {case}");
        }
    }
}
