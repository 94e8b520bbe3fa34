//! This module fits a late fusion, which is a weighted sum of models' values, to their out-of-fold
//! values.

use itertools::Itertools;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::{Combiner, MemberScaling, Squash, non_negative, vote};
use crate::hyper::Hyper;
use crate::learner::logistic::Logistic;
use crate::learner::platt::Sigmoid;
use crate::learner::{self, ClassWeight, FittedEstimator, Input, Learner, Strength};
use crate::metrics::Metric;
use crate::objective::classes::ClassesScorer;
use crate::objective::two_classes::TwoClassScorer;
use crate::objective::{Objective, Scorer, TIE, Threshold, gain};
use crate::random::Seed;
use crate::target::{ANY_CLASSES, ANY_TARGET, Decisions, TWO_CLASSES, Targets};

/// This says how one outer split's members are combined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LateFusion {
    pub rule: FusionRule,
    /// Under the midpoint each member is centred on its own, and so is every weighted sum of
    /// them, whichever members a subject lacks.
    pub threshold: Threshold,
    pub objective: Objective,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FusionRule {
    /// The members vote with their Platt probabilities (Lei et al. 2020).
    SoftVote(VoteWeights),
    /// The members vote with their decision values (Guggenmos et al. 2020), which `scale` divides
    /// by their spread.
    DecisionVote { weights: VoteWeights, scale: bool },
    /// The members vote with their predicted classes.
    BinaryVote(VoteWeights),
    /// A logistic regression is fitted to the members' standardised values (Wolpert 1992). A number
    /// gets a ridge regression with no negative weight.
    Stacking { c: f64 },
    /// The member with the highest inner score decides alone.
    Best,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum VoteWeights {
    /// Each member has this weight.
    Fixed(Vec<f64>),
    /// Each member's weight is chosen from these.
    Grid(Vec<f64>),
}

impl FusionRule {
    /// Returns the rule's name, as the workflow spells it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::SoftVote(_) => "soft-vote",
            Self::DecisionVote { .. } => "decision-vote",
            Self::BinaryVote(_) => "binary-vote",
            Self::Stacking { .. } => "stacking",
            Self::Best => "best",
        }
    }

    pub fn targets(&self) -> Targets {
        match self {
            Self::Best | Self::DecisionVote { .. } | Self::Stacking { .. } => ANY_TARGET,
            Self::SoftVote(_) => ANY_CLASSES,
            Self::BinaryVote(_) => TWO_CLASSES,
        }
    }

    /// Returns whether a subject needs only some of the members.
    pub fn is_vote(&self) -> bool {
        !matches!(self, Self::Stacking { .. } | Self::Best)
    }

    /// Adjusts the rule to the loss of a member.
    pub fn forget(&mut self, member: usize) {
        if let Self::SoftVote(weights)
        | Self::BinaryVote(weights)
        | Self::DecisionVote { weights, .. } = self
            && let VoteWeights::Fixed(weights) = weights
        {
            weights.remove(member);
        }
    }
}

impl LateFusion {
    /// Fits the fusion to each member's out-of-fold values and its merit in the inner loop. With
    /// `validates`, it also returns its own out-of-fold values.
    pub(crate) fn fit(
        &self,
        scorer: &Scorer,
        members: &[(&Decisions<f32>, Option<f64>)],
        validates: bool,
    ) -> (Combiner, Option<Decisions>) {
        let outputs = self.objective.target.outputs();
        let mut scaled = Array2::zeros((members.len(), scorer.subjects() * outputs));
        let mut scalings = Vec::new();
        for ((member, _), mut values) in members.iter().zip(scaled.rows_mut()) {
            let values = values.as_slice_mut().expect("in row order");
            values.iter_mut().zip(member.values()).for_each(|(to, &value)| *to = value.into());
            scalings.push(match scorer {
                Scorer::TwoClasses(scorer) => self.scale(scorer, values),
                Scorer::Classes(scorer) => self.scale_classes(scorer, values),
                // Estimates of a number are in its own units already.
                Scorer::Number(_) => MemberScaling::NONE,
            });
        }
        let mut combiner = Combiner { scalings, weights: Vec::new(), intercept: None };
        let sums = |combiner: &Combiner| {
            let sum = |values: ArrayView1<f64>| combiner.sum(values.iter().copied());
            Decisions::new(outputs, scaled.columns().into_iter().map(sum).collect())
        };
        match (&self.rule, scorer) {
            (
                FusionRule::SoftVote(weights)
                | FusionRule::DecisionVote { weights, .. }
                | FusionRule::BinaryVote(weights),
                _,
            ) => {
                combiner.weights = match (weights, scorer, self.objective.metric) {
                    (VoteWeights::Fixed(weights), ..) => weights.clone(),
                    (
                        VoteWeights::Grid(grid),
                        Scorer::TwoClasses(scorer),
                        Metric::BalancedAccuracy,
                    ) => {
                        let is_counted =
                            |values: ArrayView1<f64>| values.iter().any(|value| !value.is_nan());
                        let counted = scaled.columns().into_iter().map(is_counted).collect_vec();
                        let filled = scaled.mapv(|value| if value.is_nan() { 0.0 } else { value });
                        vote::search(filled.view(), &scorer.cases, &scorer.worth(&counted), grid)
                    }
                    (VoteWeights::Grid(grid), ..) => {
                        let every =
                            members.iter().map(|_| grid.iter().copied()).multi_cartesian_product();
                        first_best(every, |weights| {
                            combiner.weights.clone_from(weights);
                            scorer.merit(&sums(&combiner), Threshold::None)
                        })
                    }
                };
            }
            (&FusionRule::Stacking { c }, Scorer::TwoClasses(scorer)) => {
                let (weights, intercept) = stack(scaled.t(), &scorer.cases, c);
                (combiner.weights, combiner.intercept) = (weights, Some(intercept));
                combiner.intercept =
                    Some(intercept - scorer.threshold(sums(&combiner).values(), self.threshold));
            }
            // Each member has one weight for all classes, fitted to every class against the rest.
            (&FusionRule::Stacking { c }, Scorer::Classes(scorer)) => {
                (combiner.weights, _) = stack(scaled.t(), &scorer.memberships(), c);
                combiner.intercept = Some(0.0);
            }
            (&FusionRule::Stacking { c }, Scorer::Number(scorer)) => {
                let complete = complete(scaled.t());
                let responses = complete.iter().map(|&subject| scorer.responses[subject]).collect();
                let estimates = scaled.t().select(Axis(0), &complete);
                let (weights, intercept) = non_negative::ridge(estimates, responses, c.recip());
                (combiner.weights, combiner.intercept) = (weights, Some(intercept));
            }
            (FusionRule::Best, _) => {
                let best = first_best(0..members.len(), |&member| members[member].1);
                combiner.weights =
                    (0..members.len()).map(|member| f64::from(member == best)).collect();
                combiner.intercept = Some(0.0);
            }
        }
        let values = validates.then(|| sums(&combiner));
        (combiner, values)
    }

    /// Fits a member's scaling to its out-of-fold `values`, and applies it to them.
    fn scale(&self, scorer: &TwoClassScorer, values: &mut [f64]) -> MemberScaling {
        let (squash, centre) = match self.rule {
            FusionRule::SoftVote(_) => (Squash::Sigmoid(scorer.sigmoid(values)), 0.5),
            FusionRule::BinaryVote(_) => (Squash::Sign, 0.0),
            _ => (Squash::None, 0.0),
        };
        let mut scaling = MemberScaling { squash, ..MemberScaling::NONE };
        values.iter_mut().for_each(|value| *value = scaling.apply(*value));
        let centred = self.threshold == Threshold::Midpoint
            && !matches!(self.rule, FusionRule::BinaryVote(_) | FusionRule::Best);
        scaling.centre = if centred { scorer.midpoint(values) } else { centre };
        self.standardise(scaling, values)
    }

    /// Works like [`Self::scale`] for several classes, whose thresholds are off already. All
    /// classes share a member's sigmoid and spread, which so keep its order of the classes.
    fn scale_classes(&self, scorer: &ClassesScorer, values: &mut [f64]) -> MemberScaling {
        let mut scaling = MemberScaling::NONE;
        if let FusionRule::SoftVote(_) = self.rule {
            let known = values.iter().copied().zip(scorer.memberships());
            let (known, is_member): (Vec<f64>, Vec<bool>) =
                known.filter(|(value, _)| !value.is_nan()).unzip();
            scaling.squash = Squash::Sigmoid(Sigmoid::fit(&known, &is_member));
            values.iter_mut().for_each(|value| *value = scaling.apply(*value));
        }
        self.standardise(scaling, values)
    }

    /// Gives a scaling its spread if the rule asks for one, and applies centre and spread to the
    /// squashed `values`.
    fn standardise(&self, mut scaling: MemberScaling, values: &mut [f64]) -> MemberScaling {
        if let FusionRule::DecisionVote { scale: true, .. } | FusionRule::Stacking { .. } =
            self.rule
        {
            let known: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
            let spread = if known.is_empty() { 0.0 } else { ArrayView1::from(&known).std(0.0) };
            // Out-of-fold values are kept in single precision, so a smaller spread is rounding.
            scaling.spread = if spread > 1e-6 * scaling.centre.abs() { spread } else { 1.0 };
        }
        values.iter_mut().for_each(|value| *value = (*value - scaling.centre) / scaling.spread);
        scaling
    }
}

fn first_best<T>(options: impl Iterator<Item = T>, mut merit: impl FnMut(&T) -> Option<f64>) -> T {
    let scored = options.map(|option| (merit(&option), option));
    let best = scored.reduce(|best, next| if gain(next.0, best.0) > TIE { next } else { best });
    best.expect("there is an option").1
}

/// Returns the rows of subjects × members that have every member.
fn complete(values: ArrayView2<f64>) -> Vec<usize> {
    values.rows().into_iter().positions(|row| !row.iter().any(|value| value.is_nan())).collect()
}

/// Returns the weights and intercept of a logistic regression on subjects × members, fitted on the
/// subjects who have every member.
fn stack(values: ArrayView2<f64>, labels: &[bool], c: f64) -> (Vec<f64>, f64) {
    let complete = complete(values);
    let labels = complete.iter().map(|&subject| labels[subject]).collect_vec();
    let values = values.select(Axis(0), &complete);
    let logistic = Learner::Logistic(Logistic {
        c: Hyper::Fixed(Strength::Absolute(c)),
        class_weight: Hyper::Fixed(ClassWeight::Balanced),
    });
    let features = values.as_standard_layout();
    match learner::fit_two_classes(&logistic, Input::Features(features.view()), &labels, Seed(0)) {
        FittedEstimator::Linear { weights, intercept } => (weights.to_vec(), intercept),
        _ => (vec![0.0; values.ncols()], 0.0),
    }
}
