//! This module holds a fitted late fusion, which evaluation, saved models and sites all apply in
//! this one way.

use serde::{Deserialize, Serialize};

use crate::learner::platt::Sigmoid;
use crate::target::Decisions;

/// This is a weighted sum of the members' values. Each output is summed on its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combiner {
    pub scalings: Vec<MemberScaling>,
    pub weights: Vec<f64>,
    /// A vote has none, since it is a mean over the members that a subject has.
    pub intercept: Option<f64>,
}

/// A member adds `(squash(value) − centre) / spread` to the sum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberScaling {
    pub squash: Squash,
    pub centre: f64,
    pub spread: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Squash {
    None,
    Sign,
    Sigmoid(Sigmoid),
}

impl MemberScaling {
    pub(super) const NONE: Self = Self { squash: Squash::None, centre: 0.0, spread: 1.0 };

    pub(super) fn apply(&self, value: f64) -> f64 {
        let squashed = match &self.squash {
            _ if value.is_nan() => value,
            Squash::None => value,
            Squash::Sign => 2.0 * f64::from(value > 0.0) - 1.0,
            Squash::Sigmoid(sigmoid) => sigmoid.probability(value),
        };
        (squashed - self.centre) / self.spread
    }
}

impl Combiner {
    /// Returns whether the value of this member can count for any subject.
    pub fn uses(&self, member: usize) -> bool {
        self.intercept.is_none() || self.weights[member] != 0.0
    }

    /// Combines the members' decisions for the same subjects.
    ///
    /// This is the one rule for a member that cannot score a subject. A vote skips it, and gives NaN
    /// only if no member is left. Stacking and `best` give NaN unless every member that they
    /// [use](Self::uses) is there, so a vote over them skips them in turn.
    pub fn decide(&self, members: &[&Decisions]) -> Decisions {
        let sum = |place: usize| {
            let members = members.iter().zip(&self.scalings);
            self.sum(members.map(|(member, scaling)| scaling.apply(member.values()[place])))
        };
        Decisions::new(members[0].outputs(), (0..members[0].values().len()).map(sum).collect())
    }

    /// Sums the members' values once they are scaled.
    pub(super) fn sum(&self, scaled: impl Iterator<Item = f64>) -> f64 {
        let (mut sum, mut weight, mut plain, mut count) = (0.0, 0.0, 0.0, 0.0);
        for (value, &own) in scaled.zip(&self.weights) {
            if value.is_nan() {
                if self.intercept.is_some() && own != 0.0 {
                    return f64::NAN;
                }
                continue;
            }
            (sum, weight, plain, count) =
                (sum + value * own, weight + own, plain + value, count + 1.0);
        }
        match self.intercept {
            _ if count == 0.0 => f64::NAN,
            Some(intercept) => sum + intercept,
            None if weight > 0.0 => sum / weight,
            // The subject has only members of weight 0, which is better than no evidence.
            None => plain / count,
        }
    }

    /// Returns the weighted mean of the members' probabilities, if this is a soft vote.
    pub fn probability(&self, decision: f64) -> Option<f64> {
        let soft = self.scalings.iter().all(|scaling| matches!(scaling.squash, Squash::Sigmoid(_)));
        soft.then(|| {
            (decision + self.sum(self.scalings.iter().map(|scaling| scaling.centre)))
                .clamp(0.0, 1.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vote_skips_a_missing_member_in_every_output_and_stacking_does_not() {
        let both = Decisions::new(2, vec![1.0, 2.0, 3.0, 4.0]);
        let second = Decisions::new(2, vec![7.0, 8.0]).spread([false, true].into_iter());
        let scalings = vec![MemberScaling::NONE; 2];
        let vote = Combiner { scalings, weights: vec![1.0, 3.0], intercept: None };
        assert_eq!(vote.decide(&[&both, &second]).values(), [1.0, 2.0, 6.0, 7.0]);
        let stacked = Combiner { intercept: Some(0.0), ..vote }.decide(&[&both, &second]);
        assert!(stacked.values()[..2].iter().all(|value| value.is_nan()));
        assert_eq!(stacked.values()[2..], [24.0, 28.0]);
    }
}
