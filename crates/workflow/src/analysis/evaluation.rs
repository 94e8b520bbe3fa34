//! An `[evaluation.NAME]` block.

use indexmap::IndexMap;
use orchestrator_learn::metrics::{Metric, SiteWeights};
use orchestrator_learn::objective::Objective;
use orchestrator_learn::target::Target;
use orchestrator_tables::casefold_code;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::List;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evaluation {
    pub scheme: Scheme,
    /// 10 by default, or as many as the smaller class has members.
    pub folds: Option<Folds>,
    /// How often the folds, or the Monte Carlo split, are drawn.
    pub repeats: Option<usize>,
    /// The share of subjects tested in each Monte Carlo split, or held out of the training sites.
    pub test_fraction: Option<f64>,
    /// A table of your own folds, beside the workflow: `id`, `fold`, and optionally `site` and `repeat`.
    pub splits: Option<String>,
    /// By default, k-fold tunes on the other outer folds, and other schemes on 10 folds.
    pub inner_folds: Option<usize>,
    #[serde(default)]
    pub inner: Inner,
    /// What folds are balanced on: `class` always, `site` and any categorical columns.
    pub stratify: Option<List<String>>,
    /// Columns that name a person or family, in place of the cohort's `group_by`.
    pub group_by: Option<List<String>>,
    /// For `holdout`, the sites to train on; by default all that are not tested.
    pub train: Option<Sets>,
    /// For `holdout`, the sites to test; by default all that are not trained on.
    pub test: Option<Sets>,
    #[serde(default)]
    pub new_site: NewSite,
    /// How many controls of each unseen site calibrate it; 10 by default.
    pub calibration_controls: Option<usize>,
    /// The known share of cases at unseen sites, by site, to correct their adaptation.
    #[serde(default)]
    pub case_share: IndexMap<String, f64>,
    #[serde(default)]
    pub metric: Metric,
    /// How much each site counts in tuning, headlines, intervals and tests.
    #[serde(default)]
    pub site_weights: SiteWeights,
    #[serde(default)]
    pub permutations: usize,
    /// All by default.
    pub models: Option<List<String>>,
    /// Only subjects who have these modalities, so that models compare.
    #[serde(default)]
    pub require: List<String>,
    /// A `[contrast.NAME]`, in place of the cohort's own cases and controls.
    pub contrast: Option<String>,
    /// All by default.
    pub sites: Option<List<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// Cross-validation at each site alone.
    WithinSite,
    /// Cross-validation over all sites together.
    #[default]
    Pooled,
    /// Each site is tested by a model of all the others.
    LeaveOneSiteOut,
    /// Each site is tested by a model of each other site.
    Transfer,
    /// One model, tested on other sites or on a held-out fraction.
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

/// How steps that model sites treat one that training never saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NewSite {
    /// Estimated from its own subjects, without their labels.
    #[default]
    Adapt,
    /// Estimated from some of its controls, who are then not scored.
    Calibrate,
    /// Left as it is.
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
        Target::TwoClasses
    }

    pub fn objective(&self) -> Objective {
        Objective { target: self.target(), metric: self.metric, site_weights: self.site_weights }
    }
    /// The key of this evaluation's question in a subject's classes.
    pub fn question(&self) -> &str {
        self.contrast.as_deref().unwrap_or_default()
    }

    /// Whether the site takes part.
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

    /// The columns that folds are balanced on besides class and site.
    pub fn strata(&self) -> impl Iterator<Item = &String> {
        self.stratify
            .iter()
            .flat_map(|columns| columns.iter())
            .filter(|column| !["class", "site"].contains(&column.as_str()))
    }
}
