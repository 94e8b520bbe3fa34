//! Nested cross-validation: everything that learns, or is chosen, is redone in each training set.

mod bayes;
mod choices;
mod classes;
mod fold_fitter;
mod inner;
mod late;
mod objective;
mod search;
mod search_space;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::learner::platt::Sigmoid;
pub use choices::Choice;
pub use classes::ClassValues;
pub use fold_fitter::{Form, LARGEST_SHARED_FEATURES, Stage, Supply, shared_prefix};
pub use late::{Combiner, LateFusion, Rule, Weights};
pub use objective::{Objective, Threshold};
pub use search::{NestedCv, Shard};
pub use search_space::{Candidate, Grid, Mix, Preparation, Search, SearchSpace};

/// Inner scores closer than this differ by rounding alone.
const TIE: f64 = 1e-12;

/// What one outer split found under one labelling. Values have the threshold taken off, and are
/// NaN for a subject whom the model cannot score.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fold {
    /// For [`crate::split::Splits::judged`].
    pub held: Vec<f64>,
    /// For [`crate::split::Splits::validated`], if they were asked for.
    pub validation: Vec<f32>,
    /// In the inner loop; `None` without one, or if it lacked a class.
    pub score: Option<f64>,
    /// Whether another candidate scored as well.
    pub tied: bool,
    pub unconverged: u32,
    /// For the observed labelling.
    pub detail: Option<Box<Detail>>,
}

impl Fold {
    /// Of the same split, searched over two runs of candidates, the one that a single search would
    /// have found.
    pub fn best(self, later: Self) -> Self {
        let unconverged = self.unconverged + later.unconverged;
        let gain = later.score.unwrap_or(0.0) - self.score.unwrap_or(0.0);
        let winner = if gain > TIE { later } else { self };
        Self { tied: winner.tied || gain.abs() <= TIE, unconverged, ..winner }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detail {
    pub chosen: Chosen,
    pub threshold: f64,
    pub choices: Vec<Choice>,
    /// From the decision value, threshold taken off, to a probability.
    pub calibration: Option<Sigmoid>,
    /// With the threshold taken off. `None` without an inner loop, and in model files of format 1.
    #[serde(default)]
    pub classes: Option<ClassValues>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Chosen {
    Candidate {
        candidate: Candidate,
        /// What each branch's kernel was multiplied by.
        mix: Vec<f64>,
    },
    Combiner(Combiner),
}

impl Detail {
    /// What an unseen site is centred on. Only a learner whose steps model sites centres one.
    pub fn centring(&self) -> Option<ClassValues> {
        let Chosen::Candidate { candidate, .. } = &self.chosen else { return None };
        self.classes.filter(|_| candidate.preparation.models_sites())
    }

    /// The probability of a case, for a decision value that has the threshold taken off.
    /// `case_share` is the share of cases that was declared for the subject's site.
    pub fn probability(&self, decision: f64, case_share: Option<f64>) -> Option<f64> {
        let sigmoid = self.calibration?;
        let prior = self.classes.zip(case_share);
        let prior = prior.map_or(0.0, |(classes, share)| classes.log_odds_ratio(share));
        Some(Sigmoid { offset: sigmoid.offset + prior, ..sigmoid }.probability(decision))
    }

    /// What a model file of format 1 gives where it has no sigmoid: the learner's own probability,
    /// or the mean of a soft vote's members'. With many features, neither is calibrated.
    pub fn uncalibrated_probability(&self, decision: f64) -> Option<f64> {
        match &self.chosen {
            Chosen::Candidate { candidate, .. } => {
                candidate.learner.probability(decision + self.threshold)
            }
            Chosen::Combiner(combiner) => combiner.probability(decision),
        }
    }
}
