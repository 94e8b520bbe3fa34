//! This module holds a `[model.NAME]` block.

use indexmap::IndexMap;
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::learner::Learner;
use orchestrator_learn::objective::Threshold;
use orchestrator_learn::step::Step;
use orchestrator_learn::target::TargetKind;
use orchestrator_learn::wording::{self, Wording};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::List;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// The model learns from this modality. The modalities of a list are concatenated.
    #[serde(default)]
    pub modality: List<String>,
    /// These are fitted anew on every training set, in this order.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// A list lets the inner loop choose.
    #[serde(default)]
    pub learner: List<Learner>,
    #[serde(default)]
    pub threshold: Threshold,
    /// Combines other models, in place of a modality.
    pub fusion: Option<Fusion>,
    #[serde(default)]
    pub search: SearchKind,
    /// A Bayesian search tries so many candidates. The default is 30.
    pub evaluations: Option<usize>,
    /// If this is true, the model is also evaluated without each of its modalities or members in
    /// turn.
    #[serde(default)]
    pub ablate: bool,
    /// A table beside the workflow, of predictions that were made outside this program. It stands
    /// in place of all the keys above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predictions: Option<String>,
    /// The model on whose subjects and splits the `predictions` were made. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub splits_of: Option<String>,
}

impl Model {
    /// Returns whether this program trains the model. Other blocks lend steps or hold predictions.
    pub fn is_trained(&self) -> bool {
        self.fusion.is_some() || !self.learner.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SearchKind {
    /// Every combination of the listed values is tried.
    #[default]
    Grid,
    /// A Gaussian process chooses what to try. It also takes ranges, such as
    /// `{ min = 0.001, max = 1000 }`.
    Bayes,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Fusion {
    /// One learner gets the members' features side by side, each after its own steps.
    Concatenate(Members),
    /// One learner gets the sum of the members' normalised kernels.
    KernelSum(Members),
    /// One learner gets a learned weighted sum of the members' normalised kernels.
    EasyMkl(EasyMkl),
    /// A logistic regression is fitted to the members' out-of-fold values.
    Stacking(Stacking),
    /// This is the weighted mean of the members' probabilities.
    SoftVote(Vote),
    /// This is the weighted mean of the members' decision values.
    DecisionVote(Vote),
    /// This is the weighted mean of the members' predicted classes.
    BinaryVote(Vote),
    /// The member that does best in the inner loop decides alone.
    Best(Members),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Members {
    pub models: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EasyMkl {
    pub models: Vec<String>,
    /// This runs from 0, for the margin alone, to 1, for the distance between class means. The
    /// default is 0.1.
    pub lambda: Option<Hyper<f64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stacking {
    pub models: Vec<String>,
    /// This is the C of the logistic regression. The default is 1.
    pub c: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vote {
    pub models: Vec<String>,
    /// These are keyed by the member's name. Without these or a grid, the weights are equal.
    pub weights: Option<IndexMap<String, f64>>,
    /// The inner loop tries every combination of these values.
    pub weight_grid: Option<Vec<f64>>,
    /// This says whether a decision vote divides each member's values by their spread. The default
    /// is true.
    pub scale: Option<bool>,
}

const EASY_MKL: &str = "Aiolli F, Donini M (2015). EasyMKL: a scalable multiple kernel learning \
    algorithm. Neurocomputing 169, 215–224.";
const STACKING: &str = "Wolpert DH (1992). Stacked generalization. Neural Networks 5, 241–259.";

impl EasyMkl {
    pub fn lambda(&self) -> Hyper<f64> {
        self.lambda.clone().unwrap_or(Hyper::Fixed(0.1))
    }
}

impl Stacking {
    pub fn c(&self) -> f64 {
        self.c.unwrap_or(1.0)
    }
}

impl Vote {
    pub fn scales(&self) -> bool {
        self.scale.unwrap_or(true)
    }

    fn wording(&self, on: &str) -> Wording {
        let weights = match (&self.weight_grid, &self.weights) {
            (Some(grid), _) => format!(
                "weights chosen among {}",
                wording::listed(grid.iter().map(f64::to_string), "and")
            ),
            (None, Some(weights)) => {
                let each =
                    weights.iter().map(|(member, weight)| format!("{weight} for `{member}`"));
                format!("weights of {}", wording::listed(each, "and"))
            }
            (None, None) => "equal weights".to_owned(),
        };
        Wording::new(format!("a vote on {on}")).with([weights])
    }
}

impl Fusion {
    /// Returns a noun phrase that can stand before "over `a` and `b`".
    pub fn wording(&self, target: TargetKind) -> Wording {
        match self {
            Self::Stacking(stacking) if target == TargetKind::Number => {
                Wording::new("stacking").citing(STACKING).then(format!(
                    " by ridge regression with no negative weight and a penalty of {}",
                    stacking.c().recip()
                ))
            }
            Self::DecisionVote(vote) if target == TargetKind::Number => vote.wording("estimates"),
            Self::Concatenate(_) => Wording::new("concatenation"),
            Self::KernelSum(_) => Wording::new("a sum of normalised kernels"),
            Self::EasyMkl(mkl) => Wording::new("EasyMKL")
                .citing(EASY_MKL)
                .with([format!("λ of {}", wording::values(&mkl.lambda()))]),
            Self::Stacking(stacking) => Wording::new("stacking")
                .citing(STACKING)
                .then(format!(" by logistic regression with C of {}", stacking.c())),
            Self::SoftVote(vote) => vote.wording("probabilities"),
            Self::DecisionVote(vote) if vote.scales() => vote.wording("scaled decision values"),
            Self::DecisionVote(vote) => vote.wording("decision values"),
            Self::BinaryVote(vote) => vote.wording("predicted classes"),
            Self::Best(_) => Wording::new("the inner loop's choice"),
        }
    }
    pub fn members(&self) -> &[String] {
        match self {
            Self::Concatenate(Members { models })
            | Self::KernelSum(Members { models })
            | Self::Best(Members { models })
            | Self::EasyMkl(EasyMkl { models, .. })
            | Self::Stacking(Stacking { models, .. })
            | Self::SoftVote(Vote { models, .. })
            | Self::DecisionVote(Vote { models, .. })
            | Self::BinaryVote(Vote { models, .. }) => models,
        }
    }

    /// Returns whether it joins features or kernels for one learner, rather than fitted models'
    /// values.
    pub fn is_early(&self) -> bool {
        matches!(self, Self::Concatenate(_) | Self::KernelSum(_) | Self::EasyMkl(_))
    }

    pub fn vote(&self) -> Option<&Vote> {
        match self {
            Self::SoftVote(vote) | Self::DecisionVote(vote) | Self::BinaryVote(vote) => Some(vote),
            _ => None,
        }
    }
}
