//! A `[normative.NAME]` block.

use orchestrator_learn::covariates::Covariates;
use orchestrator_learn::step::{On, normative};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::Block;
use crate::data::Source;
use crate::{Keyed, UncheckedWorkflow};

const MOST_FOLDS: usize = 100;

/// Asks for a table of everyone's z-scores against controls with the same covariates and site.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NormativeTable {
    pub modality: String,
    /// What the mean and the spread depend on besides the site, such as `spline(age)` and `sex`.
    #[serde(default)]
    pub covariates: Covariates,
    /// `"all"` takes everyone for a control, in a cohort that has only healthy people.
    #[serde(default = "controls")]
    pub on: On,
    /// A `[contrast.NAME]` that says who is a control, in place of the cohort's own classes.
    pub contrast: Option<String>,
    /// Each fold is scored by a fit on the controls of the others.
    #[serde(default = "ten")]
    pub folds: usize,
}

impl NormativeTable {
    /// Returns the key, in a subject's classes, of the question that says who is a control.
    pub fn question(&self) -> &str {
        self.contrast.as_deref().unwrap_or_default()
    }
}

/// Lists what is wrong with the blocks, whatever the data.
pub(crate) fn problems(
    workflow: &UncheckedWorkflow,
    modalities: &[&str],
    contrasts: &[&str],
) -> Keyed {
    let mut found = Vec::new();
    for (name, table) in &workflow.normative {
        let mut block = Block { path: ["normative", name], found: &mut found };
        block.refers("modality", "modality", std::slice::from_ref(&table.modality), modalities);
        block.refers("contrast", "contrast", table.contrast.as_slice(), contrasts);
        let names_site = normative::site_problem(&table.covariates).map(str::to_owned);
        table
            .covariates
            .problems()
            .chain(names_site)
            .for_each(|text| block.note("covariates", text));
        let source = workflow.data.modalities.get(&table.modality).map(|modality| &modality.source);
        block.refuse(
            matches!(source, Some(Source::Image(image)) if image.is_tangent()),
            "modality",
            "tangent features depend on all subjects at once; use `measure = \"correlation\"`",
        );
        block.refuse(
            !(2..=MOST_FOLDS).contains(&table.folds),
            "folds",
            format!("`folds` is {}; choose from 2 to {MOST_FOLDS}", table.folds),
        );
        let has_controls = table.contrast.is_some() || workflow.data.cohort.control.is_some();
        block.refuse(table.on == On::Controls && !has_controls, "",
"nothing says who is a control; set `label`, `case` and `control` under [cohort], or add `on = \"all\"` if everyone is healthy");
        block.refuse(
            table.on == On::All && table.contrast.is_some(),
            "contrast",
            "`on = \"all\"` takes everyone for a control; remove one of the two",
        );
    }
    found
}

fn controls() -> On {
    On::Controls
}

fn ten() -> usize {
    10
}
