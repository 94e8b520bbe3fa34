//! Features whose sums would tell of a few subjects, although many are summed.
//!
//! A subject adds nothing unknown to a sum of a feature if they lack it, if it is 0 for them, or
//! if they have the value that most others have.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use orchestrator_learn::isolation::Span;
use orchestrator_task::Failure;

use super::disclosure::Guard;
use super::local_data::LocalData;
use super::release::positions;

/// A subject who holds more than this share of a feature's squared deviations is all that varies.
const MOST_SHARE_OF_SPREAD: f64 = 0.99;
/// A leverage above this is 1, but for rounding.
const ISOLATED: f64 = 1.0 - 1e-6;

impl LocalData<'_> {
    /// For each modality that has such features, whether each of its features may leave.
    pub async fn releasable_features(
        &self,
        guard: &Guard,
    ) -> Result<Vec<(String, Vec<bool>)>, Failure> {
        let (summed, mut all) = (self.summed(), Vec::new());
        for name in summed.iter().flat_map(|summed| &summed.modalities).collect::<BTreeSet<_>>() {
            let having = self.having(name);
            let features = self.load(std::slice::from_ref(name), &having).await?.matrix()?;
            let groups = summed.iter().filter(|summed| summed.modalities.contains(name));
            let groups =
                groups.map(|summed| positions(&having, &summed.subjects)).unique().collect();
            let span = {
                let (state, ids) =
                    (guard.state(), having.iter().map(|&subject| self.id(subject).as_str()));
                let entry = state.entry.as_ref().expect("people are chosen before features");
                state.ledger.feature_span(entry, &ids.collect_vec())
            };
            let mut sums = Sums { minimum: guard.minimum, groups, span, isolated: HashMap::new() };
            let stays = features
                .columns()
                .into_iter()
                .map(|values| !sums.reveal(&values.to_vec()))
                .collect_vec();
            if !stays.contains(&false) {
                continue;
            }
            // A covariance matrix cannot do without some of its entries.
            if !stays.contains(&true) || self.dataset.schema(name).is_covariances() {
                return Err(guard.refuse(format!(
                    "the means of `{name}` would tell of fewer than {} subjects, as too few have or differ in its features; evaluate it `within-site`",
                    guard.minimum
                )));
            }
            all.push((name.clone(), stays));
        }
        Ok(all)
    }
}

/// The sums of one modality that have left or are about to.
struct Sums {
    minimum: usize,
    /// The rows of each group that is summed now.
    groups: Vec<Vec<usize>>,
    /// Its first columns are the modality's rows, and the rest are subjects whose values are gone.
    span: Span,
    /// By the rows that add nothing to a feature, the columns that a combination then isolates.
    isolated: HashMap<Vec<usize>, Vec<usize>>,
}

impl Sums {
    /// Whether they would tell of a few subjects in the feature with these values.
    fn reveal(&mut self, values: &[f64]) -> bool {
        let known = |rows: &[usize]| {
            rows.iter().map(|&row| values[row]).filter(|value| !value.is_nan()).collect_vec()
        };
        if self.groups.iter().any(|rows| rests_on_few(known(rows), self.minimum)) {
            return true;
        }
        let usual = majority(&mut known(&(0..values.len()).collect_vec()));
        let adds_nothing =
            |&value: &f64| value.is_nan() || value == 0.0 || Some(rounded(value)) == usual;
        let silent = values.iter().positions(adds_nothing).collect_vec();
        // Every combination involves the minimum, so it takes this many to leave one subject alone.
        if silent.len() + 1 < self.minimum || self.span.rank() < 2 {
            return false;
        }
        let isolated = self.isolated.entry(silent).or_insert_with_key(|silent| {
            let rest = (0..self.span.people())
                .filter(|column| silent.binary_search(column).is_err())
                .collect_vec();
            let leverages = self.span.among(&rest).leverages();
            rest.into_iter()
                .zip(leverages)
                .filter(|&(_, leverage)| leverage > ISOLATED)
                .map(|(column, _)| column)
                .collect()
        });
        // A value that many share, such as a 1 among noughts and ones, points at nobody.
        let is_rare =
            |&value: &f64| values.iter().filter(|&&other| other == value).count() < self.minimum;
        isolated.iter().any(|&column| values.get(column).is_none_or(is_rare))
    }
}

/// Whether the mean of the `known` values follows from fewer than `minimum` of them.
fn rests_on_few(mut known: Vec<f64>, minimum: usize) -> bool {
    if known.len() < minimum {
        return true;
    }
    let usual = majority(&mut known);
    let differing = known.iter().filter(|&&value| Some(rounded(value)) != usual).count();
    let median = known[known.len() / 2];
    let squares = || known.iter().map(|value| (value - median).powi(2));
    differing > 0
        && (differing < minimum
            || squares().fold(0.0, f64::max) > MOST_SHARE_OF_SPREAD * squares().sum::<f64>())
}

/// The rounded value that more than half have. It leaves the median in the middle of `known`.
fn majority(known: &mut [f64]) -> Option<u32> {
    let middle = (!known.is_empty()).then_some(known.len() / 2)?;
    let median = rounded(*known.select_nth_unstable_by(middle, f64::total_cmp).1);
    (known.iter().filter(|&&value| rounded(value) == median).count() > middle).then_some(median)
}

/// Values that agree to about six digits are the same, since arithmetic blurs the last ones.
fn rounded(value: f64) -> u32 {
    ((value as f32 + 0.0).to_bits() + 8) >> 4
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;

    /// The sum over 30 subjects, and earlier the sum over all but the first `later` of them.
    fn sums(later: usize) -> Sums {
        let over = |first: usize| Array1::from_shape_fn(30, |row| f64::from(row >= first));
        Sums {
            minimum: 5,
            groups: vec![(0..30).collect()],
            span: Span::of(30, [over(0), over(later)]),
            isolated: HashMap::new(),
        }
    }

    fn feature(value: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..30).map(value).collect()
    }

    #[test]
    fn a_mean_needs_enough_subjects_who_differ_from_the_rest() {
        for usual in [0.0, 3.5, f64::NAN] {
            for differing in 1..8 {
                let values = feature(|row| if row < differing { 10.0 + row as f64 } else { usual });
                assert_eq!(sums(0).reveal(&values), differing < 5, "{differing} among {usual}");
            }
        }
        assert!(!sums(0).reveal(&feature(|_| 2.0)) && !sums(0).reveal(&feature(|row| row as f64)));
        assert!(sums(0).reveal(&feature(|row| if row == 7 { 50.0 } else { row as f64 / 1000.0 })));
    }

    #[test]
    fn a_difference_of_sums_must_not_leave_one_subjects_value() {
        let alone = |value: fn(usize) -> f64| {
            feature(|row| if row == 0 || row > 20 { value(row) } else { 0.0 })
        };
        assert!(sums(5).reveal(&alone(|row| 1.0 + row as f64)));
        assert!(!sums(0).reveal(&alone(|row| 1.0 + row as f64)));
        assert!(!sums(5).reveal(&alone(|_| 1.0)));
    }
}
