//! This chooses the form in which a model's learner gets its input, and how it solves permuted
//! labellings.
//!
//! Both follow from the model and the shape of the problem alone, so that no result depends on the
//! cache, the blocks or the number of permutations.

use serde::{Deserialize, Serialize};

use super::prepared::InputForm;
use super::search_space::{Candidate, Mix, Preparation, SearchMethod, SearchSpace};
use crate::learner::{Learner, Solving};

/// The default suits any model, and is the plain computation that the others are tested against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Strategy {
    /// This says how the permuted labellings are solved. The observed one is always solved alone.
    pub permuted: Solving,
    /// If this is true the learners get features, and no matrix of subjects × subjects is made.
    pub few_features: bool,
}

impl Strategy {
    /// Chooses for training sets of up to `train` subjects with `width` features in all.
    /// `keeps_splits` says whether every permutation has the observed splits.
    pub fn of(space: &SearchSpace, keeps_splits: bool, train: usize, width: usize) -> Self {
        let grid = space.grid(0.5);
        let is_blind =
            |preparation: &Preparation| !preparation.reads_labels() && !preparation.downsamples();
        let shares_input = keeps_splits
            && space.search == SearchMethod::Grid
            && grid.preparations.iter().all(is_blind);
        let permuted = if shares_input { Solving::InBlock } else { Solving::Alone };
        let few_features = space.preparation.mix == Mix::Concatenate
            && grid.learners.iter().any(|learner| !learner.needs_features())
            && grid.learners.iter().all(|learner| takes_features(learner, train, width, permuted));
        Self { permuted, few_features }
    }

    pub fn form(self, learner: &Learner) -> InputForm {
        if self.few_features || learner.needs_features() {
            InputForm::Features
        } else {
            InputForm::Gram
        }
    }
}

impl Candidate {
    /// Returns the form of its input in one fit on `train` subjects with `width` features in all.
    pub fn form(&self, train: usize, width: usize) -> InputForm {
        let few_features = self.preparation.mix == Mix::Concatenate
            && takes_features(&self.learner, train, width, Solving::Alone);
        Strategy { permuted: Solving::Alone, few_features }.form(&self.learner)
    }
}

fn takes_features(learner: &Learner, train: usize, width: usize, solving: Solving) -> bool {
    learner.needs_features() || learner.prefers_features(train, width, solving)
}
