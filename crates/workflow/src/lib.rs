//! This crate reads a workflow file and a cohort table, and finds what is wrong with them.
//!
//! Start at [`Workflow`], which [`Workflow::parse`] makes from the text of a TOML file. Its blocks
//! have their types in [`data`] (the cohort and the modalities), [`images`], [`analysis`] (models
//! and evaluations), [`effects`], [`statistics`] and [`outputs`]. [`cohort`] turns the rows of the sites' tables
//! into subjects, and [`screen`] finds values that cannot be measurements. The crate knows nothing
//! of tasks, and computes no features.

pub mod analysis;
mod checked;
pub mod cohort;
pub mod data;
pub mod effects;
pub mod images;
pub mod limits;
mod list;
mod load;
pub mod normative;
pub mod outputs;
mod problems;
pub mod screen;
pub mod statistics;
pub mod template;

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_learn::step::On;
use orchestrator_tables::casefold_code;

use analysis::{Evaluation, Model, Plan};
pub use checked::Workflow;
use data::Data;
pub use load::json_schema;
pub use problems::{Problems, suggest};

/// The blocks of a workflow as they were read, with `each` expanded. They may contradict each
/// other or name blocks that do not exist, so only the checks work on this type.
#[derive(Clone, Debug, serde::Serialize)]
pub struct UncheckedWorkflow {
    pub name: String,
    pub description: Option<String>,
    pub seed: u64,
    /// The model that the results lead with.
    pub primary: Option<String>,
    /// The cohort, contrast, BOLD and modality blocks, as they apply to a site with no overrides.
    #[serde(flatten)]
    pub data: Data,
    /// The same blocks for each site that has a `[site.NAME]`, with its overrides applied.
    pub sites: IndexMap<String, Data>,
    /// The columns that tell which subjects are one person or one family.
    pub group_by: Vec<String>,
    pub models: IndexMap<String, Model>,
    pub evaluations: IndexMap<String, Evaluation>,
    pub effects: IndexMap<String, effects::Effects>,
    /// Maps each `[model.NAME]` that has an `each` to the names of the models that it expands into.
    pub campaigns: IndexMap<String, Vec<String>>,
    pub normative: IndexMap<String, normative::NormativeTable>,
    pub statistics: statistics::Statistics,
    pub outputs: outputs::Outputs,
    #[serde(skip)]
    origin: Arc<load::Origin>,
}

/// `init` writes this for a value that only the user knows. A workflow that still contains it is
/// refused.
pub const PLACEHOLDER: &str = "TODO";

/// The path of a key, such as `["evaluation", "within", "folds"]`.
pub type Key = Vec<String>;

/// A list of messages or column names, each paired with the workflow key that it concerns.
pub type Keyed = Vec<(Key, String)>;

pub fn key(parts: &[&str]) -> Key {
    parts.iter().map(|&part| part.to_owned()).collect()
}

impl UncheckedWorkflow {
    /// Returns the `file:line` of a key such as `["evaluation", "within", "folds"]`. If the file
    /// does not set that key, it returns the place of the nearest enclosing table.
    pub fn locate(&self, key: &[&str]) -> String {
        self.origin.place(self.origin.line(&crate::key(key)))
    }

    /// Works like [`Self::locate`], but points to the site's override of the key if there is
    /// one.
    pub fn locate_at(&self, site: Option<&str>, key: &[String]) -> String {
        let site = site.and_then(|site| {
            self.sites.keys().find(|name| casefold_code(name) == casefold_code(site))
        });
        self.origin.place(self.origin.line_at(site.map(String::as_str), key))
    }

    pub fn data_at(&self, site: &str) -> &Data {
        let overridden =
            self.sites.iter().find(|(name, _)| casefold_code(name) == casefold_code(site));
        overridden.map_or(&self.data, |(_, data)| data)
    }

    /// Yields the common data blocks, and then the data blocks of each site that has overrides.
    pub fn views(&self) -> impl Iterator<Item = (Option<&str>, &Data)> {
        let sites = self.sites.iter().map(|(site, data)| (Some(site.as_str()), data));
        std::iter::once((None, &self.data)).chain(sites)
    }

    /// Lists the same data blocks as [`Self::views`], to be changed.
    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut Data> {
        self.sites.values_mut().chain([&mut self.data])
    }

    /// Lists the files, such as masks and atlases, that are read from the workflow's folder. Each
    /// pair holds the `file:line` that names the file, and then its path.
    pub fn assets(&self) -> Vec<(String, String)> {
        let of_data = self.views().flat_map(|(site, data)| {
            data.assets().into_iter().map(move |(key, path)| (self.locate_at(site, &key), path))
        });
        let of_outputs =
            self.outputs.assets().into_iter().map(|(part, path)| (key(&["outputs", part]), path));
        let of_analysis = analysis::assets(self).into_iter().chain(of_outputs);
        of_data
            .chain(of_analysis.map(|(key, path)| (self.locate_at(None, &key), path)))
            .unique_by(|(_, path)| path.clone())
            .collect()
    }

    /// The modalities that models or effects use or evaluations require, in the workflow's order.
    pub fn used_modalities(&self) -> Vec<String> {
        let of_models = self.models.values().map(|model| &model.modality);
        let required = self.evaluations.values().map(|evaluation| &evaluation.require);
        let of_effects = self.effects.values().map(|effects| &effects.modality);
        let of_tables = self.normative.values().map(|table| &table.modality);
        let used: HashSet<&String> = of_models
            .chain(required)
            .flat_map(|names| names.iter())
            .chain(of_effects)
            .chain(of_tables)
            .collect();
        self.data.modalities.keys().filter(|name| used.contains(name)).cloned().collect()
    }

    /// Lists the questions that evaluations and effects ask. A contrast or a target goes by its name,
    /// and the question of `[cohort]` by the empty name. If the workflow has neither, every
    /// question that it defines is listed.
    pub fn questions(&self) -> Vec<String> {
        let tables = self.normative.values().filter(|table| table.on == On::Controls);
        let of_tables = tables.map(|table| table.question().to_owned());
        self.questions_of(|_| true, |_| true).into_iter().chain(of_tables).unique().collect()
    }

    /// If `key` lies in a `[model.NAME]` block, lists the questions on which that model is
    /// evaluated. For any other key, it lists all the questions.
    pub fn questions_of_key(&self, key: &[String]) -> Vec<String> {
        match key {
            [section, model, ..] if section == "model" => {
                self.questions_of(|name| name == model, |_| false)
            }
            [section, block, ..] if section == "effects" => self
                .effects
                .get(block)
                .and_then(|own| own.question())
                .map(str::to_owned)
                .into_iter()
                .collect(),
            _ => self.questions(),
        }
    }

    /// Lists the questions on which the models that use `modality` are evaluated. This matters
    /// because the label of one question, such as sex, may be a legitimate feature for another.
    pub fn questions_of_modality(&self, modality: &str) -> Vec<String> {
        let uses = |name: &str| {
            self.models
                .get(name)
                .is_some_and(|model| model.modality.iter().any(|used| used == modality))
        };
        self.questions_of(uses, |effects| effects.modality == modality)
    }

    /// Lists the models that this program trains, in the workflow's order.
    pub fn trained_models(&self) -> impl Iterator<Item = &str> + Clone {
        self.models.iter().filter(|(_, model)| model.is_trained()).map(|(name, _)| name.as_str())
    }

    /// Lists the names that a fusion or an evaluation may refer to: the models and the campaigns.
    fn model_names(&self) -> Vec<&str> {
        self.models.keys().chain(self.campaigns.keys()).map(String::as_str).collect()
    }

    /// Returns the members of a fusion or a campaign. Any other name has no members.
    fn members_of(&self, name: &str) -> &[String] {
        let fused = self.models.get(name).and_then(|model| Some(model.fusion.as_ref()?.members()));
        fused.or(self.campaigns.get(name).map(Vec::as_slice)).unwrap_or_default()
    }

    /// Lists the questions of the models and of the effects that the two functions accept.
    fn questions_of(
        &self,
        is_meant: impl Fn(&str) -> bool,
        are_meant: impl Fn(&effects::Effects) -> bool,
    ) -> Vec<String> {
        let of_effects =
            self.effects.values().filter(|own| are_meant(own)).filter_map(|own| own.question());
        let of_models = match self.evaluations.is_empty()
            && self.effects.values().any(|own| own.question().is_some())
        {
            true => Vec::new(),
            false => self.questions_of_models(is_meant),
        };
        of_models.into_iter().chain(of_effects.map(str::to_owned)).unique().collect()
    }

    fn questions_of_models(&self, is_meant: impl Fn(&str) -> bool) -> Vec<String> {
        let question = |evaluation: &Evaluation| evaluation.question().to_owned();
        let asked: Vec<String> = self.evaluations.values().map(question).unique().collect();
        let reaches = |evaluation: &&Evaluation| {
            let (mut open, mut seen) = (Plan::names(self, evaluation), HashSet::new());
            while let Some(name) = open.pop_if(|name| !is_meant(name)) {
                open.extend(
                    self.members_of(name)
                        .iter()
                        .map(String::as_str)
                        .filter(|&member| seen.insert(member)),
                );
            }
            !open.is_empty()
        };
        match asked.len() {
            0 => {
                let contrasts = self.data.questions().into_iter().map(|(name, _)| name);
                contrasts.chain(self.data.targets.keys().cloned()).collect()
            }
            1 => asked,
            _ => self.evaluations.values().filter(reaches).map(question).unique().collect(),
        }
    }
}
