//! The `[statistics]` block.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::list::List;

/// The cohort columns that scores are compared with. None of them changes a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Statistics {
    /// Columns that scores should not depend on, such as age, sex and motion. Every model is tested
    /// beyond them, and the covariates-only baseline is trained on them. By default they are the
    /// covariates that the models' steps name.
    confounds: List<String>,
    /// More columns to describe by site and class, beside the confounds.
    pub demographics: List<String>,
    /// Numeric columns, such as symptom scores, to correlate with the scores within each group.
    pub clinical: List<String>,
    /// Columns, such as medication, whose categories' scores are compared within each group.
    pub subgroups: List<String>,
}

impl Statistics {
    /// Returns only the confounds that the block itself lists, without the default.
    pub fn confounds(&self) -> &[String] {
        &self.confounds
    }

    /// The cohort columns that this block reads.
    pub fn columns(&self) -> Vec<&str> {
        let lists = [&self.confounds, &self.demographics, &self.clinical, &self.subgroups];
        lists.into_iter().flat_map(|list| list.iter().map(String::as_str)).unique().collect()
    }
}
