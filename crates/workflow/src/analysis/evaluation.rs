//! This module holds an `[evaluation.NAME]` block.

use indexmap::IndexMap;
use orchestrator_learn::metrics::{Metric, SiteWeights};
use orchestrator_learn::objective::Objective;
use orchestrator_learn::target::Target;
use orchestrator_tables::{casefold, casefold_code};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::List;
use crate::data::TargetBlock;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evaluation {
    pub scheme: Scheme,
    /// The default is 10 folds, or as many as the smaller class has members.
    pub folds: Option<Folds>,
    /// The folds, or the Monte Carlo split, are drawn so many times.
    pub repeats: Option<usize>,
    /// This share of the subjects is tested in each Monte Carlo split, or held out of the training
    /// sites.
    pub test_fraction: Option<f64>,
    /// This table of your own folds lies beside the workflow. Its columns are `id` and `fold`, and
    /// optionally `site` and `repeat`.
    pub splits: Option<String>,
    /// By default, k-fold tunes on the other outer folds, and other schemes on 10 folds.
    pub inner_folds: Option<usize>,
    #[serde(default)]
    pub inner: Inner,
    /// Folds are always balanced on `class`. This may add `site` and any categorical columns.
    pub stratify: Option<List<String>>,
    /// These columns name a person or family, in place of the cohort's `group_by`.
    pub group_by: Option<List<String>>,
    /// A `holdout` trains on these sites. The default is all that are not tested.
    pub train: Option<Sets>,
    /// A `holdout` tests these sites. The default is all that are not trained on.
    pub test: Option<Sets>,
    /// The default is `adapt`, and `none` for a number.
    #[serde(default)]
    pub new_site: NewSite,
    /// So many controls of each unseen site calibrate it. The default is 10.
    pub calibration_controls: Option<usize>,
    /// This gives the known share of cases at each unseen site, which corrects its adaptation.
    #[serde(default)]
    pub case_share: IndexMap<String, f64>,
    /// Models are tuned, ranked and tested by this. The default is balanced accuracy. A number is by
    /// default tuned by `mae`, and ranked and tested by `r`.
    #[serde(default)]
    pub metric: Metric,
    /// This says how much each site counts in tuning, headlines, intervals and tests.
    #[serde(default)]
    pub site_weights: SiteWeights,
    #[serde(default)]
    pub permutations: usize,
    /// Also scores a model after training on fewer subjects and fewer sites: `true` for the leading
    /// model, or a list of models.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learning_curve: Option<LearningCurve>,
    /// These models are evaluated. The default is all of them.
    pub models: Option<List<String>>,
    /// Only subjects who have these modalities take part, so that the models can be compared.
    #[serde(default)]
    pub require: List<String>,
    /// This `[contrast.NAME]` is used in place of the cohort's own cases and controls.
    pub contrast: Option<String>,
    /// This `[target.NAME]` is predicted in place of cases and controls.
    pub target: Option<String>,
    /// The block that `target` names, which the loader fills in.
    #[serde(skip)]
    pub predicted: Option<TargetBlock>,
    /// The metric that tuning goes by, where that is not `metric`.
    #[serde(skip)]
    pub tuning_metric: Option<Metric>,
    /// This is set where the cohort at hand is only a part of the evaluation's, because sites share
    /// only aggregates.
    #[serde(skip)]
    pub has_other_sites: bool,
    /// These sites take part. The default is all of them.
    pub sites: Option<List<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// Each site is cross-validated alone.
    WithinSite,
    /// All sites are cross-validated together.
    #[default]
    Pooled,
    /// Each site is tested by a model of all the others.
    LeaveOneSiteOut,
    /// Each site is tested by a model of each other site.
    Transfer,
    /// One model is tested on other sites, or on a held-out fraction.
    Holdout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`folds` takes a whole number, or \"leave-one-out\"")]
pub enum Folds {
    Count(usize),
    Named(OneOut),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OneOut {
    LeaveOneOut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Inner {
    #[default]
    Folds,
    /// Tunes by leaving training sites out.
    Sites,
}

/// This says how steps that model sites treat one that training never saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NewSite {
    /// Its effect is estimated from its own subjects, without their labels.
    #[default]
    Adapt,
    /// Its effect is estimated with the help of some of its controls, who are then not scored.
    Calibrate,
    /// It is left as it is.
    None,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a list of sites, or named lists such as { discovery = [\"a\", \"b\"] }"
)]
pub enum Sets {
    Sites(List<String>),
    Named(IndexMap<String, List<String>>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`learning_curve` takes `true`, or a list of models")]
pub enum LearningCurve {
    Leading(bool),
    Models(List<String>),
}

impl Sets {
    pub fn lists(&self, site: &str) -> bool {
        self.sites().into_iter().any(|listed| casefold_code(listed) == casefold_code(site))
    }

    pub fn sites(&self) -> Vec<&str> {
        match self {
            Self::Sites(sites) => sites.iter().map(String::as_str).collect(),
            Self::Named(sets) => {
                sets.values().flat_map(|sites| sites.iter()).map(String::as_str).collect()
            }
        }
    }

    pub fn named(&self) -> impl Iterator<Item = (&String, &List<String>)> {
        if let Self::Named(sets) = self { Some(sets) } else { None }.into_iter().flatten()
    }
}

impl Evaluation {
    pub fn target(&self) -> Target {
        self.predicted.as_ref().map_or(Target::TwoClasses, TargetBlock::target)
    }

    pub fn objective(&self) -> Objective {
        let metric = self.tuning_metric.unwrap_or(self.metric);
        Objective { target: self.target(), metric, site_weights: self.site_weights }
    }

    /// Returns the name of the target or the contrast, which is empty for the cohort's own question.
    pub fn question(&self) -> &str {
        self.target.as_deref().or(self.contrast.as_deref()).unwrap_or_default()
    }

    /// Returns whether the cohort's `column` is this evaluation's target, and so none of its confounds.
    pub fn predicts(&self, column: &str) -> bool {
        self.predicted.as_ref().is_some_and(|block| casefold(&block.column) == casefold(column))
    }

    /// Returns whether the site takes part.
    pub fn involves(&self, site: &str) -> bool {
        let sets = self.train.as_ref().zip(self.test.as_ref());
        sets.is_none_or(|(train, test)| train.lists(site) || test.lists(site))
            && self.sites.as_ref().is_none_or(|sites| {
                sites.iter().any(|own| casefold_code(own) == casefold_code(site))
            })
    }

    pub fn crosses_sites(&self) -> bool {
        !matches!(self.scheme, Scheme::WithinSite | Scheme::Pooled)
    }

    pub fn stratifies_by_site(&self) -> bool {
        self.stratify.as_ref().is_none_or(|columns| columns.iter().any(|column| column == "site"))
    }

    /// Returns the columns that folds are balanced on besides class and site.
    pub fn strata(&self) -> impl Iterator<Item = &String> {
        self.stratify
            .iter()
            .flat_map(|columns| columns.iter())
            .filter(|column| !["class", "site"].contains(&column.as_str()))
    }
}
