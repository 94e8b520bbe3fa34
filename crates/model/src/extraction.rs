//! This module describes how a saved model's features are computed from raw files.
//!
//! The model decides what is computed, and the workflow that is scored only says where files are.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_imaging::Rules;
use orchestrator_tables::{casefold, quote_some};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::data::{Data, FreeSurferModality, Modality, Source};
use orchestrator_workflow::images::{Bold, is_template};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// These are the keys of an image modality that say where a subject's files are, and how they are
/// laid out.
const LOCATIONS: [&str; 7] =
    ["path", "timeseries", "variable", "header", "index", "transpose", "trust_sform"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extraction {
    common: Blocks,
    /// These are the blocks of the training sites that had their own.
    sites: BTreeMap<String, Blocks>,
    /// A model in format 1 does not name them.
    #[serde(default = "version_1")]
    rules: Rules,
}

fn version_1() -> Rules {
    Rules::Version1
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Blocks {
    modalities: BTreeMap<String, Modality>,
    bolds: BTreeMap<String, Bold>,
}

impl Extraction {
    pub fn of(workflow: &Workflow, modalities: &BTreeSet<&str>) -> Self {
        let common = Blocks::of(&workflow.data, modalities);
        let sites =
            workflow.sites.iter().map(|(site, data)| (site.clone(), Blocks::of(data, modalities)));
        let sites = sites.filter(|(_, blocks)| *blocks != common).collect();
        Self { sites, common, rules: workflow.data.rules }
    }

    /// Leaves a modality out.
    pub fn forget(&mut self, modality: &str) {
        for blocks in self.sites.values_mut().chain([&mut self.common]) {
            blocks.modalities.remove(modality);
        }
    }

    /// Returns the masks, atlases and label files that it names.
    pub fn assets(&self) -> BTreeSet<String> {
        let of_blocks = |blocks: &Blocks| {
            let Blocks { modalities, bolds } = blocks.clone();
            let (modalities, bolds) =
                (modalities.into_iter().collect(), bolds.into_iter().collect());
            Data { modalities, bolds, ..Data::default() }.assets()
        };
        self.sites
            .values()
            .chain([&self.common])
            .flat_map(of_blocks)
            .map(|(_, path)| path)
            .collect()
    }

    /// Returns `workflow` with these modalities in place of its own, at the places that it gives
    /// for them. Its models and evaluations are gone.
    pub fn impose(&self, workflow: &Workflow) -> Result<Workflow, String> {
        let mut derived = workflow.clone();
        let imposed = derived.edit_unchecked();
        imposed.data = self.common.impose(workflow, None)?;
        imposed.sites.clear();
        imposed.models.clear();
        imposed.evaluations.clear();
        imposed.effects.clear();
        imposed.normative.clear();
        imposed.outputs = Default::default();
        for site in workflow.sites.keys().chain(self.sites.keys()) {
            if imposed.sites.keys().all(|other| casefold(other) != casefold(site)) {
                let own = self.sites.iter().find(|(other, _)| casefold(other) == casefold(site));
                let blocks = own.map_or(&self.common, |(_, blocks)| blocks);
                imposed.sites.insert(site.clone(), blocks.impose(workflow, Some(site))?);
            }
        }
        for data in imposed.views_mut() {
            data.rules = self.rules;
        }
        Ok(derived)
    }

    /// Returns the modalities for whose files `workflow` gives no place.
    pub fn unplaced(&self, workflow: &Workflow) -> Vec<&String> {
        let (saved, given) = (&self.common, &workflow.data);
        let is_placed = |name: &String, modality: &Modality| {
            given.modalities.contains_key(name)
                || bold_of(modality).is_some_and(|bold| saved.own_bold(bold, given).is_some())
        };
        let unplaced =
            saved.modalities.iter().filter(|(name, modality)| !is_placed(name, modality));
        unplaced.map(|(name, _)| name).collect()
    }

    /// Warnings of what [`Self::impose`] takes from `workflow`, or does not, perhaps against its intent.
    pub fn doubts(&self, workflow: &Workflow) -> Vec<String> {
        let (saved, given) = (&self.common, &workflow.data);
        let unplaced = self.unplaced(workflow);
        let is_stray = |name: &&String| {
            !saved.bolds.contains_key(*name)
                && given.modalities.values().all(|modality| bold_of(modality) != Some(name))
        };
        let stray = given.modalities.keys().filter(|name| !saved.modalities.contains_key(*name));
        let stray = stray.chain(given.bolds.keys().filter(is_stray)).collect_vec();
        let mut doubts = Vec::new();
        if !unplaced.is_empty() && !stray.is_empty() {
            doubts.push(format!(
                "The model has no use for {}, and the files of its {} were read from where they were in \
                 training. If they lie elsewhere, give their blocks the model's names.",
                quote_some(stray),
                quote_some(unplaced)
            ));
        }
        for (name, bold) in &saved.bolds {
            if let (Some(tr), Some((own, Bold { tr: None, .. }))) =
                (bold.tr, saved.own_bold(name, given))
            {
                doubts.push(format!(
                    "Training declared `tr = {tr}`, but [bold.{own}] declares none, so each run's sidecar or \
                     header gave its repetition time."
                ));
            }
        }
        doubts
    }
}

impl Blocks {
    fn of(data: &Data, names: &BTreeSet<&str>) -> Self {
        let mut blocks = Self::default();
        for (name, modality) in
            data.modalities.iter().filter(|(name, _)| names.contains(name.as_str()))
        {
            blocks.modalities.insert(name.clone(), modality.clone());
            blocks
                .bolds
                .extend(bold_of(modality).map(|bold| (bold.to_owned(), data.bolds[bold].clone())));
        }
        blocks
    }

    fn impose(&self, workflow: &Workflow, site: Option<&str>) -> Result<Data, String> {
        let given = site.map_or(&workflow.data, |site| workflow.data_at(site));
        let mut data =
            Data { modalities: Default::default(), bolds: Default::default(), ..given.clone() };
        for (name, saved) in &self.modalities {
            let own = given.modalities.get(name);
            let modality = own.map_or(Some(saved.clone()), |own| relocated(saved, own)).ok_or_else(|| {
                let place = workflow.locate_at(site, &["modality".to_owned(), name.clone()]);
                let from = if bold_of(saved).is_some() { "a [bold.*] block" } else { "files of its own" };
                format!(
                    "{place}: the model's `{name}` is of kind `{}`, computed from {from}; describe it so here",
                    saved.source.kind()
                )
            })?;
            data.modalities.insert(name.clone(), modality);
        }
        for name in self.modalities.values().filter_map(bold_of).unique() {
            let mut bold = self.bolds[name].clone();
            if let Some((own_name, own)) = self.own_bold(name, given) {
                let place = workflow.locate_at(site, &["bold".to_owned(), own_name.clone()]);
                if let names @ [_, _, ..] = &self.names_for(name, given)[..] {
                    return Err(format!(
                        "{place}: measures that shared the run `{name}` in training name {} here; give them one",
                        quote_some(names)
                    ));
                }
                bold = relocated_bold(bold, own);
                if let Some(problem) = bold.check().first() {
                    return Err(format!(
                        "{place}: the model cleans this run as in training, and {}",
                        problem.message
                    ));
                }
            }
            data.bolds.insert(name.to_owned(), bold);
        }
        Ok(data)
    }

    /// Returns the runs that `given` names for the measures of the saved run `bold`.
    fn names_for<'a>(&self, bold: &str, given: &'a Data) -> Vec<&'a str> {
        let measures = self.modalities.iter().filter(|(_, saved)| bold_of(saved) == Some(bold));
        measures.filter_map(|(name, _)| bold_of(given.modalities.get(name)?)).unique().collect()
    }

    /// Returns the block of `given` that says where the saved run `bold` is, and its name there.
    fn own_bold<'a>(&self, bold: &str, given: &'a Data) -> Option<(&'a String, &'a Bold)> {
        given.bolds.get_key_value(self.names_for(bold, given).first().copied().unwrap_or(bold))
    }
}

fn bold_of(modality: &Modality) -> Option<&str> {
    if let Source::Image(image) = &modality.source { image.bold() } else { None }
}

/// Returns `None` if the two do not start from the same kind of file.
fn relocated(saved: &Modality, own: &Modality) -> Option<Modality> {
    if saved.source.kind() != own.source.kind()
        || bold_of(saved).is_some() != bold_of(own).is_some()
    {
        return None;
    }
    if !matches!(own.source, Source::Image(_)) {
        // A column that was vouched for in training is not screened now either.
        let mut source = own.source.clone();
        match (&mut source, &saved.source) {
            (Source::Table(own), Source::Table(saved)) => {
                own.trusted.0.extend_from_slice(&saved.trusted)
            }
            (Source::Array(own), Source::Array(saved)) => {
                own.trusted.0.extend_from_slice(&saved.trusted)
            }
            (Source::Freesurfer(own), Source::Freesurfer(saved)) => {
                let trusted = [&own.trusted[..], &saved.trusted].concat();
                *own = FreeSurferModality { path: own.path.clone(), ..saved.clone() };
                own.trusted.0 = trusted;
            }
            _ => {}
        }
        return Some(Modality { source, max_missing: saved.max_missing });
    }
    let (mut keys, own) = (serde_json::to_value(saved).ok()?, serde_json::to_value(own).ok()?);
    for key in LOCATIONS {
        match own.get(key) {
            Some(value) => keys[key] = Value::clone(value),
            None => drop(keys.as_object_mut()?.remove(key)),
        }
    }
    Modality::deserialize(keys).ok()
}

fn relocated_bold(saved: Bold, own: &Bold) -> Bold {
    let own = own.clone();
    // A tissue mask that all subjects share came with the model.
    let mask = |saved: Option<String>, own: Option<String>| match saved {
        Some(path) if is_template(&path) => own.filter(|own| is_template(own)).or(Some(path)),
        shared => shared,
    };
    Bold {
        path: own.path,
        fmriprep: own.fmriprep,
        subject: own.subject,
        task: own.task,
        space: own.space,
        session: own.session,
        entities: own.entities,
        confounds: own.confounds,
        motion_format: own.motion_format,
        tr: own.tr,
        mix_templates: own.mix_templates,
        trust_sform: own.trust_sform,
        white_matter_mask: mask(saved.white_matter_mask, own.white_matter_mask),
        csf_mask: mask(saved.csf_mask, own.csf_mask),
        ..saved
    }
}
