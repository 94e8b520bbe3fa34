//! This module holds what nested cross-validation found for one model on one subcohort, under the
//! observed labels.

use orchestrator_learn::cv::FoldResult;
use orchestrator_learn::random::Seed;
use orchestrator_learn::split::Splits;
use orchestrator_learn::subjects::Subjects;
use orchestrator_learn::target::{Label, Target};
use orchestrator_model::FittedModel;
use orchestrator_workflow::analysis::Branch;
use orchestrator_workflow::cohort::SubjectIndex;

use super::learner_tasks::CachedPrefix;

#[derive(Clone)]
pub struct CvResult {
    pub name: String,
    /// There is one for each outer split of the subcohort.
    pub folds: Vec<FoldResult>,
    /// A model of one learner was fitted on these data.
    pub data: Option<LearnerData>,
    /// A late fusion has those of its members that have subjects here, in the order of its weights.
    pub members: Vec<CvResult>,
}

/// These are the data of one learner, which may lack some of its subcohort's subjects.
#[derive(Clone)]
pub struct LearnerData {
    pub branches: Vec<Branch>,
    /// `subjects`, `labels` and `splits` number these subjects from 0, in this order.
    pub cohort: Vec<SubjectIndex>,
    pub subjects: Subjects,
    pub target: Target,
    pub labels: Vec<Label>,
    pub splits: Splits,
    pub seed: Seed,
    pub(super) prefixes: Vec<CachedPrefix>,
}

impl CvResult {
    /// Returns the model that an outer split fitted, if it could fit one. Each learner carries its
    /// own result, from which it can be refitted.
    pub fn fitted(&self, split: usize) -> Option<FittedModel<&Self>> {
        let tuning = self.folds.get(split)?.tuning.as_deref()?.clone();
        let members = self.members.iter().map(|member| member.fitted(split)).collect();
        FittedModel::new(tuning, Some(self), members)
    }

    /// Lists this result and all below it, each before its own members.
    pub fn with_descendants(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.members.iter().flat_map(Self::with_descendants)).collect()
    }
}
