//! Late fusion: a weighted sum of fitted models' values, learned from their out-of-fold values.

use itertools::Itertools;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::objective::{Judge, Objective};
use super::{Choice, Chosen, Detail, Fold, TIE, Threshold};
use crate::fusion::vote;
use crate::learner::platt::Sigmoid;
use crate::learner::{self, Fitted, Input};
use crate::metrics::Metric;
use crate::random::Seed;
use crate::split::{Split, Splits};

/// How one outer split's members are combined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LateFusion {
    pub rule: Rule,
    /// Under the midpoint each member is centred on its own, and so is every weighted sum of
    /// them, whichever members a subject lacks.
    pub threshold: Threshold,
    pub objective: Objective,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    /// Of Platt probabilities (Lei et al. 2020).
    SoftVote(Weights),
    /// Of decision values (Guggenmos et al. 2020), with `scale` each in units of its spread.
    DecisionVote { weights: Weights, scale: bool },
    /// Of predicted classes.
    BinaryVote(Weights),
    /// Logistic regression on the members' standardised values (Wolpert 1992).
    Stacking { c: f64 },
    /// The member with the highest inner score.
    Best,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Weights {
    /// By member.
    Fixed(Vec<f64>),
    /// What each member's weight is chosen from.
    Grid(Vec<f64>),
}

impl Rule {
    /// Whether a subject needs only some of the members.
    pub fn is_vote(&self) -> bool {
        !matches!(self, Self::Stacking { .. } | Self::Best)
    }

    /// Adjusts the rule to the loss of a member.
    pub fn forget(&mut self, member: usize) {
        if let Self::SoftVote(weights)
        | Self::BinaryVote(weights)
        | Self::DecisionVote { weights, .. } = self
            && let Weights::Fixed(weights) = weights
        {
            weights.remove(member);
        }
    }
}

/// A fitted [`LateFusion`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combiner {
    voices: Vec<MemberScaling>,
    /// By member.
    pub weights: Vec<f64>,
    /// `None` for a vote, which is a mean over the members that a subject has.
    intercept: Option<f64>,
}

/// What one member adds to the sum: `(squash(value) − centre) / spread`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct MemberScaling {
    squash: Squash,
    centre: f64,
    spread: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Squash {
    None,
    Sign,
    Sigmoid(Sigmoid),
}

impl MemberScaling {
    fn say(&self, value: f64) -> f64 {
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
    /// Whether the value of this member can count for any subject.
    pub fn uses(&self, member: usize) -> bool {
        self.intercept.is_none() || self.weights[member] != 0.0
    }

    /// The decision value from the members' own, of which those missing are NaN.
    ///
    /// This is the one rule for missing members, in tuning, testing and saved models. A vote skips
    /// them, and gives NaN only if none is left. Stacking and `best` give NaN unless every member
    /// that they [use](Self::uses) is there, so a vote over them skips them in turn.
    pub fn decide(&self, members: impl IntoIterator<Item = f64>) -> f64 {
        self.sum(members.into_iter().zip(&self.voices).map(|(value, voice)| voice.say(value)))
    }

    fn sum(&self, said: impl Iterator<Item = f64>) -> f64 {
        let (mut sum, mut weight, mut plain, mut count) = (0.0, 0.0, 0.0, 0.0);
        for (said, &own) in said.zip(&self.weights) {
            if said.is_nan() {
                if self.intercept.is_some() && own != 0.0 {
                    return f64::NAN;
                }
                continue;
            }
            (sum, weight, plain, count) =
                (sum + said * own, weight + own, plain + said, count + 1.0);
        }
        match self.intercept {
            _ if count == 0.0 => f64::NAN,
            Some(intercept) => sum + intercept,
            None if weight > 0.0 => sum / weight,
            // The subject has only members of weight 0, which is better than no evidence.
            None => plain / count,
        }
    }

    /// For a soft vote, the weighted mean of the members' probabilities.
    pub(super) fn probability(&self, decision: f64) -> Option<f64> {
        let soft = self.voices.iter().all(|voice| matches!(voice.squash, Squash::Sigmoid(_)));
        soft.then(|| {
            (decision + self.sum(self.voices.iter().map(|voice| voice.centre))).clamp(0.0, 1.0)
        })
    }
}

impl LateFusion {
    /// Combines the `members`' folds of one split, which carry their out-of-fold values. The flags
    /// are those of [`super::NestedCv`].
    pub fn run(
        &self,
        splits: &Splits,
        split: &Split,
        labels: &[bool],
        site_of: &[usize],
        members: &[&Fold],
        (observed, fused): (bool, bool),
    ) -> Fold {
        let judge = Judge::new(self.objective, splits.validated(split), labels, site_of);
        let mut said = Array2::zeros((members.len(), judge.labels.len()));
        let mut voices = Vec::new();
        for (member, mut said) in members.iter().zip(said.rows_mut()) {
            let said = said.as_slice_mut().expect("in row order");
            said.iter_mut().zip(&member.validation).for_each(|(said, &value)| *said = value.into());
            voices.push(self.voice(&judge, said));
        }
        let mut combiner = Combiner { voices, weights: Vec::new(), intercept: None };
        let sums = |combiner: &Combiner| -> Vec<f64> {
            said.columns().into_iter().map(|said| combiner.sum(said.iter().copied())).collect()
        };
        match &self.rule {
            Rule::SoftVote(weights)
            | Rule::DecisionVote { weights, .. }
            | Rule::BinaryVote(weights) => {
                combiner.weights = match (weights, self.objective.metric) {
                    (Weights::Fixed(weights), _) => weights.clone(),
                    (Weights::Grid(grid), Metric::BalancedAccuracy) => {
                        let counted: Vec<bool> = said
                            .columns()
                            .into_iter()
                            .map(|said| said.iter().any(|said| !said.is_nan()))
                            .collect();
                        let silent = said.mapv(|said| if said.is_nan() { 0.0 } else { said });
                        vote::search(silent.view(), &judge.labels, &judge.worth(&counted), grid)
                    }
                    (Weights::Grid(grid), Metric::Auc) => {
                        let every =
                            members.iter().map(|_| grid.iter().copied()).multi_cartesian_product();
                        first_best(every, |weights| {
                            combiner.weights.clone_from(weights);
                            judge.score(&sums(&combiner), 0.0)
                        })
                    }
                };
            }
            &Rule::Stacking { c } => {
                let (weights, intercept) = stack(said.t(), &judge.labels, c);
                (combiner.weights, combiner.intercept) = (weights, Some(intercept));
                if self.threshold == Threshold::Midpoint {
                    combiner.intercept = Some(intercept - judge.midpoint(&sums(&combiner)));
                }
            }
            Rule::Best => {
                let best = first_best(0..members.len(), |&member| members[member].score);
                combiner.weights =
                    (0..members.len()).map(|member| f64::from(member == best)).collect();
                combiner.intercept = Some(0.0);
            }
        }
        let values = if observed || fused { sums(&combiner) } else { Vec::new() };
        Fold {
            held: (0..split.judged)
                .map(|place| combiner.decide(members.iter().map(|member| member.held[place])))
                .collect(),
            validation: values.iter().filter(|_| fused).map(|&value| value as f32).collect(),
            score: judge.score(&values, 0.0),
            tied: false,
            unconverged: members.iter().map(|member| member.unconverged).sum(),
            detail: observed.then(|| {
                Box::new(Detail {
                    threshold: 0.0,
                    choices: self.choices(&combiner),
                    calibration: Some(judge.sigmoid(&values)),
                    classes: judge.classes(&values),
                    chosen: Chosen::Combiner(combiner),
                })
            }),
        }
    }

    /// Fits a member's voice to its out-of-fold `values`, and puts what it says in their place.
    fn voice(&self, judge: &Judge, values: &mut [f64]) -> MemberScaling {
        let (squash, centre) = match self.rule {
            Rule::SoftVote(_) => (Squash::Sigmoid(judge.sigmoid(values)), 0.5),
            Rule::BinaryVote(_) => (Squash::Sign, 0.0),
            _ => (Squash::None, 0.0),
        };
        let mut voice = MemberScaling { squash, centre: 0.0, spread: 1.0 };
        values.iter_mut().for_each(|value| *value = voice.say(*value));
        let centred = self.threshold == Threshold::Midpoint
            && !matches!(self.rule, Rule::BinaryVote(_) | Rule::Best);
        voice.centre = if centred { judge.midpoint(values) } else { centre };
        if let Rule::DecisionVote { scale: true, .. } | Rule::Stacking { .. } = self.rule {
            let known: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
            let spread = if known.is_empty() { 0.0 } else { ArrayView1::from(&known).std(0.0) };
            // Out-of-fold values are kept in single precision, so a smaller spread is rounding.
            voice.spread = if spread > 1e-6 * voice.centre.abs() { spread } else { 1.0 };
        }
        values.iter_mut().for_each(|value| *value = (*value - voice.centre) / voice.spread);
        voice
    }

    fn choices(&self, combiner: &Combiner) -> Vec<Choice> {
        let parameter = match self.rule {
            Rule::SoftVote(_) => "soft-vote.weight",
            Rule::DecisionVote { .. } => "decision-vote.weight",
            Rule::BinaryVote(_) => "binary-vote.weight",
            Rule::Stacking { .. } => "stacking.weight",
            Rule::Best => "best.weight",
        };
        combiner
            .weights
            .iter()
            .enumerate()
            .map(|(member, weight)| Choice::plain(Some(member), parameter, weight))
            .collect()
    }
}

fn first_best<T>(options: impl Iterator<Item = T>, mut score: impl FnMut(&T) -> Option<f64>) -> T {
    let scored = options.map(|option| (score(&option).unwrap_or(0.0), option));
    scored
        .reduce(|best, next| if next.0 > best.0 + TIE { next } else { best })
        .expect("there is an option")
        .1
}

/// The weights and intercept of a logistic regression on subjects × members, fitted on the
/// subjects who have every member.
fn stack(values: ArrayView2<f64>, labels: &[bool], c: f64) -> (Vec<f64>, f64) {
    let is_complete = |subject: ArrayView1<f64>| !subject.iter().any(|value| value.is_nan());
    let complete = values.rows().into_iter().positions(is_complete).collect_vec();
    let labels = complete.iter().map(|&subject| labels[subject]).collect_vec();
    let values = values.select(Axis(0), &complete);
    let settings = serde_json::json!({ "kind": "logistic", "c": c, "class_weight": "balanced" });
    let logistic = serde_json::from_value(settings).expect("a learner");
    match learner::fit(
        &logistic,
        Input::Features(values.as_standard_layout().view()),
        &labels,
        Seed(0),
    ) {
        Fitted::Linear { weights, intercept } => (weights.to_vec(), intercept),
        _ => (vec![0.0; values.ncols()], 0.0),
    }
}
