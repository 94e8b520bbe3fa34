//! Turns the text of a workflow into a [`Workflow`], or into a list of everything that is wrong
//! with it.

mod block;
mod checks;
mod document;
mod each;
mod schema;
mod targets;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use crate::{Workflow, suggest};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) use document::Origin;
pub use schema::json_schema;

use crate::data::Data;
use crate::{Key, Problems, UncheckedWorkflow, key, limits};

type Blocks = Map<String, Value>;

/// The top-level keys of the file. Each block is still untyped, so that a fault in one block does
/// not hide the faults in another.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    name: Option<String>,
    description: Option<String>,
    seed: u64,
    primary: Option<String>,
    cohort: Option<Blocks>,
    contrast: Blocks,
    target: Blocks,
    bold: Blocks,
    modality: Blocks,
    site: IndexMap<String, Sections>,
    model: Blocks,
    evaluation: Blocks,
    effects: Blocks,
    normative: Blocks,
    statistics: Blocks,
    outputs: Blocks,
}

/// The untyped blocks that describe the data, either at the top of the file or under one
/// `[site.NAME]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sections {
    cohort: Blocks,
    contrast: Blocks,
    bold: Blocks,
    modality: Blocks,
}

struct Loader {
    origin: Origin,
    problems: Vec<(usize, String)>,
    /// The keys of the blocks that could not be read. Problems that only follow from their absence
    /// are not reported.
    broken: Vec<Key>,
}

impl Workflow {
    /// Reads and checks the text of a workflow. `file` is the name that messages give it.
    pub fn parse(file: &str, text: &str) -> Result<Self, Problems> {
        load(file, text).map(Self)
    }
}

fn load(file: &str, text: &str) -> Result<UncheckedWorkflow, Problems> {
    let (root, origin) = document::parse(file, text)?;
    let mut loader = Loader { origin, problems: Vec::new(), broken: Vec::new() };
    let mut keys: File = loader.typed(None, &[], root.into()).unwrap_or_default();
    if keys.cohort.is_none() {
        loader.report(None, &[], "there is no [cohort] block; `orchestrator init` writes a start");
        return Err(loader.finish().0);
    }

    let (modality, sweeps) = loader.expand("modality", keys.modality);
    for (block, variants) in &sweeps {
        for names in keys.model.values_mut().filter_map(|model| model.get_mut("modality")) {
            each::follow(names, block, variants);
        }
        for names in keys.evaluation.values_mut().filter_map(|keys| keys.get_mut("require")) {
            let listed = names.as_array().cloned().unwrap_or_else(|| vec![names.clone()]);
            let spelled_out = |name: Value| match name == **block {
                true => variants.iter().map(|variant| variant.as_str().into()).collect(),
                false => vec![name],
            };
            *names = listed.into_iter().flat_map(spelled_out).collect();
        }
    }
    let (models, campaigns) = loader.expand("model", keys.model);

    let cohort = keys.cohort.unwrap_or_default();
    let common = Sections { cohort, contrast: keys.contrast, bold: keys.bold, modality };
    let data = loader.data(None, common.clone());
    let sites = keys.site.into_iter().map(|(site, overrides)| {
        let sections = loader.overridden(&site, common.clone(), overrides, &sweeps);
        let data = loader.data(Some(&site), sections);
        (site, data)
    });
    let stem = Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
    let mut workflow = UncheckedWorkflow {
        name: keys.name.unwrap_or_else(|| stem.into_owned()),
        description: keys.description,
        seed: keys.seed,
        primary: keys.primary,
        sites: sites.collect(),
        group_by: data.cohort.group_by.as_deref().unwrap_or_default().to_vec(),
        data,
        models: loader.section(None, "model", models),
        evaluations: loader.section(None, "evaluation", keys.evaluation.clone()),
        effects: loader.section(None, "effects", keys.effects),
        campaigns,
        normative: loader.section(None, "normative", keys.normative),
        statistics: loader.typed(None, &["statistics"], keys.statistics.into()).unwrap_or_default(),
        outputs: loader.typed(None, &["outputs"], keys.outputs.into()).unwrap_or_default(),
        origin: Arc::default(),
    };
    targets::attach(&mut workflow, loader.section(None, "target", keys.target), &keys.evaluation);

    let modalities: Vec<&str> = common.modality.keys().map(String::as_str).collect();
    let contrasts: Vec<&str> = common.contrast.keys().map(String::as_str).collect();
    for (site, key, message) in checks::problems(&workflow, &modalities, &contrasts) {
        if !loader.follows_from_broken(&key, &message) {
            loader.report(site, &key, message);
        }
    }
    let (problems, origin) = loader.finish();
    workflow.origin = Arc::new(origin);
    problems.or(workflow)
}

impl Loader {
    fn report(&mut self, site: Option<&str>, key: &[String], message: impl AsRef<str>) {
        let line = self.origin.line_at(site, key);
        let written = self.origin.written(key);
        let mut named = written.iter().filter(|part| part.parse::<usize>().is_err()).join(".");
        if !named.is_empty() {
            named += ": ";
        }
        let place = self.origin.place(line);
        self.problems.push((line, format!("{place}: {named}{}", message.as_ref())));
    }

    fn finish(mut self) -> (Problems, Origin) {
        self.problems.sort_by_key(|&(line, _)| line);
        (Problems(self.problems.into_iter().map(|(_, text)| text).collect()), self.origin)
    }

    fn follows_from_broken(&self, key: &[String], message: &str) -> bool {
        self.broken.iter().any(|block| {
            let mentions = |name| {
                message.contains(&format!("`{name}`")) || message.contains(&format!(".{name}]"))
            };
            key.starts_with(block)
                || block.last().is_some_and(mentions)
                || message.contains(&format!("[{}", block[0]))
        })
    }

    fn typed<T: DeserializeOwned>(
        &mut self,
        site: Option<&str>,
        at: &[&str],
        block: Value,
    ) -> Option<T> {
        let (typed, faults) = block::typed(block);
        for (inner, message) in faults {
            self.report(site, &[key(at), inner].concat(), message);
        }
        if typed.is_none() && !at.is_empty() {
            self.broken.push(key(at));
        }
        typed
    }

    fn section<T: DeserializeOwned>(
        &mut self,
        site: Option<&str>,
        section: &str,
        blocks: Blocks,
    ) -> IndexMap<String, T> {
        let mut typed = IndexMap::new();
        for (name, block) in blocks {
            if !block.is_object() {
                let message =
                    format!("this key belongs in a block with a name, as in [{section}.NAME]");
                self.report(site, &key(&[section, &name]), message);
                self.broken.push(key(&[section, &name]));
            } else if let Some(block) = self.typed(site, &[section, &name], block) {
                typed.insert(name, block);
            }
        }
        typed
    }

    fn data(&mut self, site: Option<&str>, sections: Sections) -> Data {
        Data {
            rules: Default::default(),
            targets: IndexMap::new(),
            cohort: self.typed(site, &["cohort"], sections.cohort.into()).unwrap_or_default(),
            contrasts: self.section(site, "contrast", sections.contrast),
            bolds: self.section(site, "bold", sections.bold),
            modalities: self.section(site, "modality", sections.modality),
        }
    }

    /// Expands every `each` in a section. Returns the resulting blocks, and a map from each block
    /// that had an `each` to the names of its copies.
    fn expand(&mut self, section: &str, blocks: Blocks) -> (Blocks, IndexMap<String, Vec<String>>) {
        let (mut expanded, mut sweeps) = (Blocks::new(), IndexMap::new());
        for (name, block) in &blocks {
            let at = key(&[section, name]);
            let variants = each::expand(name, block).unwrap_or_else(|message| {
                self.report(None, &at, message);
                self.broken.push(at.clone());
                Vec::new()
            });
            if expanded.len() + variants.len() > limits::BLOCKS {
                let message =
                    format!("the limit is {} such blocks; split the workflow", limits::BLOCKS);
                self.report(None, &at, message);
                self.broken.push(at);
                break;
            }
            for (variant, block) in variants {
                if variant != *name {
                    if blocks.contains_key(&variant) || expanded.contains_key(&variant) {
                        self.report(
                            None,
                            &at,
                            format!("`each` makes a second `{variant}`; rename one"),
                        );
                    }
                    self.origin.expands(section, name, &variant);
                    sweeps.entry(name.clone()).or_insert_with(Vec::new).push(variant.clone());
                }
                expanded.insert(variant, block);
            }
        }
        (expanded, sweeps)
    }

    fn overridden(
        &mut self,
        site: &str,
        mut sections: Sections,
        overrides: Sections,
        sweeps: &IndexMap<String, Vec<String>>,
    ) -> Sections {
        for whole_study in ["sites", "group_by", "categorical"] {
            if overrides.cohort.contains_key(whole_study) {
                let message = "this key concerns all sites; move it to [cohort]";
                self.report(Some(site), &key(&["cohort", whole_study]), message);
            }
        }
        self.overlay(&key(&["site", site, "cohort"]), &mut sections.cohort, overrides.cohort);
        for (section, blocks, overrides) in [
            ("contrast", &mut sections.contrast, overrides.contrast),
            ("bold", &mut sections.bold, overrides.bold),
            ("modality", &mut sections.modality, overrides.modality),
        ] {
            for (name, mut keys) in overrides {
                let at = key(&["site", site, section, &name]);
                let sweep = sweeps.get(&name).filter(|_| section == "modality");
                if each::first_list(&mut keys).is_some() {
                    self.report(
                        None,
                        &at,
                        "`each` cannot differ by site; override the expanded blocks by name",
                    );
                    continue;
                }
                for target in sweep.map_or(std::slice::from_ref(&name), Vec::as_slice) {
                    match (blocks.get_mut(target), &keys) {
                        (Some(Value::Object(block)), Value::Object(keys)) => {
                            self.overlay(&at, block, keys.clone())
                        }
                        _ => {
                            let hint = suggest(&name, blocks.keys().map(String::as_str));
                            self.report(
                                None,
                                &at,
                                format!("there is no [{section}.{name}] to override; {hint}"),
                            );
                        }
                    }
                }
            }
        }
        sections
    }

    /// Applies a site's overrides to a block. Each of `keys` replaces the whole value of that key,
    /// and a different `kind` discards all the block's keys first.
    fn overlay(&mut self, at: &[String], block: &mut Blocks, mut keys: Blocks) {
        if keys.get("kind").is_some_and(|kind| Some(kind) != block.get("kind")) {
            block.clear();
        }
        let unset = keys.shift_remove("unset");
        for name in unset
            .iter()
            .flat_map(|names| names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice))
        {
            if name.as_str().and_then(|name| block.shift_remove(name)).is_none() {
                let message = format!("the block has no key {name} to unset");
                self.report(None, &[at, &key(&["unset"])].concat(), message);
            }
        }
        block.extend(keys);
    }
}
