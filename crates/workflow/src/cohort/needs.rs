//! What a workflow wants to know of its subjects.

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_learn::step::On;
use orchestrator_tables::casefold;
use serde::{Deserialize, Serialize};

use crate::{Key, Keyed, Workflow, analysis, effects, key};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    /// By name. No other column leaves a site.
    pub columns: IndexMap<String, Column>,
    /// Whether subjects are only scored, so that labels may be absent.
    pub scoring: bool,
    /// Only the people of these contrasts are needed, or everyone if there is none. The cohort's
    /// own question has the empty name.
    pub asked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The key that names it.
    pub key: Key,
    /// Whether every site's table must have it, rather than at least one's.
    pub everywhere: bool,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// Numbers if every cell is one, categories if none is.
    AsFound,
    /// `1` and `1.0` are one category.
    Categories,
    /// Names of people or families, which are never compared between sites for their spelling.
    Identities,
}

/// Returns the contrasts that the analyses ask, or `None` if one of them takes people of any class,
/// as a target does.
fn asked_contrasts(workflow: &Workflow) -> Option<Vec<String>> {
    let evaluated =
        workflow.evaluations.values().map(|own| own.target.is_none().then(|| own.question()));
    let tested = workflow.effects.values().map(|own| own.question());
    let normative =
        workflow.normative.values().map(|own| (own.on == On::Controls).then(|| own.question()));
    evaluated.chain(tested).chain(normative).unique().map(|name| name.map(str::to_owned)).collect()
}

impl Needs {
    pub fn of(workflow: &Workflow) -> Self {
        let mut needs =
            Self { asked: asked_contrasts(workflow).unwrap_or_default(), ..Self::default() };
        for name in &workflow.group_by {
            needs.add(name, key(&["cohort", "group_by"]), true, Reading::Identities);
        }
        for (name, evaluation) in &workflow.evaluations {
            for column in evaluation.group_by.iter().flat_map(|columns| columns.iter()) {
                needs.add(
                    column,
                    key(&["evaluation", name, "group_by"]),
                    true,
                    Reading::Identities,
                );
            }
        }
        let declared = &workflow.data.cohort.categorical;
        let read = analysis::columns(workflow)
            .into_iter()
            .chain(effects::columns(workflow))
            .map(|(key, name)| (key, name, true));
        let described = workflow.statistics.columns().into_iter();
        let described = described.map(|name| (key(&["statistics"]), name.to_owned(), false));
        for (key, name, everywhere) in read.chain(described) {
            needs.add(&name, key, everywhere, Reading::declared(&name, declared));
        }
        needs = needs.with_targets(workflow);
        needs
    }

    /// For a saved model's covariates, of which `categorical` were categories in training.
    pub fn for_scoring(columns: &[String], categorical: &[String]) -> Self {
        let mut needs = Self { scoring: true, ..Self::default() };
        for name in columns {
            needs.add(name, key(&["cohort", "table"]), true, Reading::declared(name, categorical));
        }
        needs
    }

    /// Adds the columns of the targets that the workflow predicts, and those of their conditions.
    pub fn with_targets(mut self, workflow: &Workflow) -> Self {
        let reading = |is_number| if is_number { Reading::AsFound } else { Reading::Categories };
        let asked = workflow.questions();
        let has_effects =
            |block| workflow.effects.values().any(|own| own.predicted.as_ref() == Some(block));
        let targets = || {
            workflow
                .data
                .targets
                .iter()
                .filter(|&(name, block)| asked.contains(name) || has_effects(block))
        };
        for (name, block) in targets() {
            let at = key(&["target", name, "column"]);
            self.add(&block.column, at, false, reading(block.classes.is_none()));
        }
        for (name, block) in targets() {
            for (column, condition) in &block.among {
                self.add(
                    column,
                    key(&["target", name, "where"]),
                    true,
                    reading(condition.needs_numbers()),
                );
            }
        }
        self
    }

    fn add(&mut self, name: &str, key: Key, everywhere: bool, reading: Reading) {
        if name != "site" {
            self.columns.entry(name.to_owned()).or_insert(Column { key, everywhere, reading });
        }
    }
}

impl Reading {
    fn declared(name: &str, categorical: &[String]) -> Self {
        if categorical.iter().any(|column| casefold(column) == casefold(name)) {
            Self::Categories
        } else {
            Self::AsFound
        }
    }
}

/// The columns that a model, a baseline or an effect is adjusted by or given, each with the key that names it.
pub fn covariates(workflow: &crate::UncheckedWorkflow) -> Keyed {
    let of_models = analysis::columns(workflow)
        .into_iter()
        .filter(|(key, _)| key.first().is_some_and(|section| section != "evaluation"));
    let confounds = workflow.statistics.confounds().iter();
    let of_effects =
        effects::columns(workflow).into_iter().filter(|(key, _)| key[2] == "covariates");
    of_models
        .chain(of_effects)
        .chain(confounds.map(|name| (key(&["statistics", "confounds"]), name.clone())))
        .unique()
        .collect()
}
