//! This module holds all that passes between the coordinator and a closed site.

use std::collections::BTreeMap;

use orchestrator_features::FeatureSchema;
use orchestrator_learn::moments::Moments;
use orchestrator_model::{FittedLearner, FittedModel, Predictor};
use orchestrator_task::Submission;
use orchestrator_task::kind::Kind;
use serde::{Deserialize, Serialize};

use crate::effects::SiteEffects;
pub(crate) use crate::requests::ANSWER;
use crate::results::outcome::{Selected, SummaryRow};

/// This output stands beside the answer, and holds what the coordinator is to remember of the
/// site's ledger.
pub const LEDGER: &str = "ledger";
/// This output stands in place of the answer, and says why the site takes no part in this run.
pub const ABSENT: &str = "absent";

/// The inputs are the submission's assets, then for [`Question::Score`] every site's [`Release`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Ask {
    pub site: String,
    pub closed: Vec<String>,
    pub run: u64,
    /// The reservations of other runs have lapsed.
    pub runs_in_progress: Vec<u64>,
    /// The site reads and checks it for itself.
    pub submission: Submission,
    /// This is what the coordinator remembers of the site's ledger.
    pub ledger: Option<String>,
    pub question: Question,
}

impl Kind for Ask {
    const NAME: &'static str = "site-analysis";
    const VERSION: u32 = 10;

    /// The site runs every other kind to find its answer, so their versions are part of this one.
    fn version() -> u32 {
        super::ledger::short_hash(&(Self::VERSION, crate::executor::registered_versions())) as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// The site answers with lines for `check`.
    Survey,
    /// The site computes its release and sets budget aside for it. It answers with a [`Release`]
    /// that only says what its features and covariates are.
    Reserve,
    /// The run has failed, so the site gives up what it has reserved.
    Abandon,
    /// The site answers with a [`Release`].
    Release,
    /// The site answers with a list of [`SharedRow`].
    Score,
}

/// This is what one closed site, or the open ones together, give to the others.
#[derive(Default, Serialize, Deserialize)]
pub struct Release {
    pub sites: Vec<String>,
    pub within: Vec<SharedRow>,
    pub models: Vec<SiteModel>,
    pub moments: Vec<SiteMoments>,
    pub effects: Vec<SiteEffects>,
    /// By modality, this holds what the features are.
    pub schemas: BTreeMap<String, FeatureSchema>,
    /// For each covariate, this says whether it holds numbers.
    pub numeric: BTreeMap<String, bool>,
    /// By modality, this holds how many features the models lack because too few subjects stand
    /// behind them.
    pub withheld: BTreeMap<String, usize>,
    /// This is set if the site has only its scores to give, since no sums of features were safe.
    pub sends_no_model: bool,
}

impl Release {
    /// Returns the release without any number that comes from subjects.
    pub fn outline(&self) -> Self {
        let Self { sites, schemas, numeric, .. } = self;
        Self {
            sites: sites.clone(),
            schemas: schemas.clone(),
            numeric: numeric.clone(),
            ..Self::default()
        }
    }
}

/// This is one row of `summary.tsv`, with its null scores and what its folds chose.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedRow {
    pub evaluation: String,
    pub model: String,
    pub ablates: Option<(String, String)>,
    pub cell: SummaryRow,
    pub choices: Vec<Selected>,
}

/// This is a model that was tuned and fitted at one closed site, or on open sites pooled.
#[derive(Serialize, Deserialize)]
pub struct SiteModel {
    pub evaluation: String,
    pub model: String,
    pub sites: Vec<String>,
    /// This is the open site that this model leaves out, so that it can be tested.
    pub without: Option<String>,
    pub subjects: usize,
    pub tree: FittedModel<SiteLearner>,
}

impl SiteModel {
    pub fn learner(&self, name: &str) -> Option<&FittedLearner<SiteLearner>> {
        self.tree.learners().into_iter().find(|learner| learner.data.name == name)
    }
}

#[derive(Serialize, Deserialize)]
pub struct SiteLearner {
    pub name: String,
    pub subjects: usize,
    /// Each branch has a key for each of its features.
    pub keys: Vec<Vec<u64>>,
    pub form: SharedWeights,
}

#[derive(Serialize, Deserialize)]
pub enum SharedWeights {
    /// A transfer gets the steps and the weights, folded together where they can be. There is a
    /// predictor for each of the target's outputs.
    Whole(Vec<Predictor>),
    /// A combination with other sites' models gets a weight for each feature of the branches in
    /// turn, and the decision value at the training subjects' mean.
    Direction { weights: Vec<f64>, at_mean: f64 },
}

/// These are the sufficient statistics of one branch of one learner at one site.
#[derive(Serialize, Deserialize)]
pub struct SiteMoments {
    /// These name the evaluation, the model and the learner.
    pub of: [String; 3],
    pub branch: usize,
    pub site: String,
    pub keys: Vec<u64>,
    pub covariates: Vec<Regressor>,
    /// There is one group of everyone or, where a step reads labels, one for each class that the
    /// site has. The cases are marked `true`.
    pub groups: Vec<(bool, Moments)>,
}

/// This is a term of numbers, or the part of a term that belongs to one category.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Regressor {
    /// The term, as a formula spells it.
    pub column: String,
    pub level: Option<String>,
}
