//! These are the scores of a model under every permutation, kept compactly.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::metrics::{SLOTS, Scores};

/// A transfer among 20 sites has 400 of these, so each keeps only the metrics that it has, at eight
/// bytes a score, and a clone shares them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Scores>", into = "Vec<Scores>")]
pub struct NullDistribution {
    permutations: usize,
    /// There is one list for each slot of [`Scores`]. It is empty if no permutation has that score, and
    /// otherwise holds NaN for those that lack it.
    by_slot: Arc<[Vec<f64>; SLOTS]>,
}

impl NullDistribution {
    /// Returns a distribution in which no permutation has a score yet.
    pub fn unscored(permutations: usize) -> Self {
        Self { permutations, ..Self::default() }
    }

    /// Sets the scores of a permutation, counting from 0.
    pub fn set(&mut self, place: usize, scores: Scores) {
        for (score, all) in scores.0.into_iter().zip(Arc::make_mut(&mut self.by_slot)) {
            if let Some(score) = score {
                all.resize(self.permutations, f64::NAN);
                all[place] = score;
            }
        }
    }

    pub fn len(&self) -> usize {
        self.permutations
    }

    pub fn is_empty(&self) -> bool {
        self.permutations == 0
    }

    pub fn get(&self, place: usize) -> Option<Scores> {
        let score = |all: &Vec<f64>| all.get(place).copied().filter(|score| !score.is_nan());
        (place < self.permutations).then(|| Scores(self.by_slot.each_ref().map(score)))
    }

    pub fn iter(&self) -> impl Iterator<Item = Scores> + Clone {
        (0..self.permutations).filter_map(|place| self.get(place))
    }
}

impl FromIterator<Scores> for NullDistribution {
    fn from_iter<I: IntoIterator<Item = Scores>>(all: I) -> Self {
        Vec::from_iter(all).into()
    }
}

impl From<Vec<Scores>> for NullDistribution {
    fn from(all: Vec<Scores>) -> Self {
        let mut null = Self::unscored(all.len());
        all.into_iter().enumerate().for_each(|(place, scores)| null.set(place, scores));
        null
    }
}

impl From<NullDistribution> for Vec<Scores> {
    fn from(null: NullDistribution) -> Self {
        null.iter().collect()
    }
}

#[test]
fn scores_come_back_as_they_were_given_with_their_gaps() {
    use crate::metrics::Metric;

    let only = |wanted, score| Scores::from_fn(|metric| (metric == wanted).then_some(score));
    let given =
        vec![Scores::default(), only(Metric::Auc, 0.25), only(Metric::BalancedAccuracy, 0.0)];
    let null = NullDistribution::from(given.clone());
    assert_eq!(null.get(3), None);
    assert_eq!(Vec::from(null), given);
}
