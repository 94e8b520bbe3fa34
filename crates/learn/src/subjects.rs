//! This module holds what is known of subjects besides their features and labels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// This covariate stands for the subject's site.
pub const SITE: &str = "site";

/// Every column here has one entry for each subject. Labels are never here, so no step can reach a
/// held-out one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subjects {
    pub sites: Categories,
    /// These are keyed by the column's name, and have no missing values. The name `site` means
    /// [`Subjects::sites`].
    pub covariates: BTreeMap<String, Covariate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Covariate {
    Numeric(Vec<f64>),
    Categorical(Categories),
}

impl Covariate {
    /// Returns the values of these subjects, in this order.
    pub fn select(&self, subjects: &[usize]) -> Self {
        match self {
            Self::Numeric(values) => Self::Numeric(subjects.iter().map(|&at| values[at]).collect()),
            Self::Categorical(Categories { names, codes }) => Self::Categorical(Categories {
                names: names.clone(),
                codes: subjects.iter().map(|&at| codes[at]).collect(),
            }),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Categories {
    /// These are sorted.
    pub names: Vec<String>,
    /// For each subject, this holds an index into `names`.
    pub codes: Vec<usize>,
}

impl Categories {
    pub fn of<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> Self {
        let values: Vec<S> = values.into_iter().collect();
        let mut names: Vec<&str> = values.iter().map(AsRef::as_ref).collect();
        names.sort_unstable();
        names.dedup();
        let codes = values
            .iter()
            .map(|value| names.partition_point(|&name| name < value.as_ref()))
            .collect();
        Self { names: names.into_iter().map(str::to_owned).collect(), codes }
    }
}

/// These are the subjects of one fit. Matrices made for it have the rows `train`, then the rows
/// `held`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rows {
    pub train: Vec<usize>,
    pub held: Vec<usize>,
    /// These are sites among `held` that `train` lacks. One that is not listed is left as it is.
    pub unseen: Vec<UnseenSite>,
}

impl Rows {
    pub fn all(&self) -> Vec<usize> {
        [&self.train[..], &self.held].concat()
    }

    /// Returns the share of cases that was declared for an unseen site.
    pub fn case_share(&self, site: usize) -> Option<f64> {
        self.unseen.iter().find(|unseen_site| unseen_site.site == site)?.case_share
    }
}

/// This says how a site that training never saw is adapted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnseenSite {
    pub site: usize,
    /// These are the subjects, all among [`Rows::held`], from whom steps estimate the site's
    /// effect.
    pub from: Vec<usize>,
    /// This is the declared share of cases among them.
    pub case_share: Option<f64>,
    /// These are those of them who are known to be controls, and calibrate the site's decision
    /// values.
    pub controls: Vec<usize>,
}

impl UnseenSite {
    /// Returns a site of whose classes nothing is known.
    pub fn unlabelled(site: usize, from: Vec<usize>) -> Self {
        Self { site, from, case_share: None, controls: Vec::new() }
    }

    /// Returns whether the site's decision values are centred.
    pub fn is_centred(&self) -> bool {
        self.case_share.is_some() || !self.controls.is_empty()
    }
}
