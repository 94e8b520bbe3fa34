//! Steps that learn from training subjects and transform everyone's features.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hyper::{Axis, Tunable};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Step {
    Standardize,
}

impl Step {
    /// As the workflow spells it.
    pub fn kind(&self) -> &'static str {
        todo!()
    }

    /// The cohort columns that the step reads.
    pub fn covariates(&self) -> &[String] {
        todo!()
    }

    /// Whether the step estimates anything per site, and so must adapt to an unseen one.
    pub fn models_sites(&self) -> bool {
        todo!()
    }

    /// What is wrong with the settings, each as the key and the remedy.
    pub fn problems(&self) -> Vec<(&'static str, String)> {
        todo!()
    }
}

impl Tunable for Step {
    fn axes(&mut self, _visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {}
}
