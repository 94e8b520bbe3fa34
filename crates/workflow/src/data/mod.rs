//! These blocks say where a site's data is and what it means. A site may override their keys.

mod cohort;
mod condition;
mod modality;
mod target;

use indexmap::IndexMap;
use orchestrator_imaging::Rules;
use orchestrator_imaging::measure::Wording;
use serde::Serialize;

pub use cohort::{ClassRule, CohortBlock, Contrast, Question, Unreadable};
pub use condition::{Condition, Conditions, Text};
pub use modality::{ArrayModality, FreeSurferModality, Modality, Source, TableModality};
pub use target::TargetBlock;

use crate::images::{Bold, ImageModality};
use crate::{Key, key};

/// The cohort, contrast, BOLD and modality blocks as they apply to one site.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Data {
    pub cohort: CohortBlock,
    pub contrasts: IndexMap<String, Contrast>,
    /// These are the same at every site.
    pub targets: IndexMap<String, TargetBlock>,
    pub bolds: IndexMap<String, Bold>,
    pub modalities: IndexMap<String, Modality>,
    /// The version of the rules for extracting features. No workflow key sets it, but a saved model
    /// brings the rules that it was trained with.
    #[serde(skip)]
    pub rules: Rules,
}

impl Data {
    /// Lists the case–control questions by name. If `[cohort]` defines classes, its question comes
    /// first, under the empty name. The contrasts follow.
    pub fn questions(&self) -> Vec<(String, Question)> {
        let cohort = &self.cohort;
        let own = cohort.case.clone().zip(cohort.control.clone()).map(|(case, control)| {
            let label = cohort.label.clone();
            (String::new(), Question { label, case, control, among: Conditions::new() })
        });
        let contrasts = self.contrasts.iter().map(|(name, contrast)| {
            let Contrast { label, case, control, among } = contrast.clone();
            (name.clone(), Question { label: label.or(cohort.label.clone()), case, control, among })
        });
        own.into_iter().chain(contrasts).collect()
    }

    /// Lists the columns that the `questions` predict, which may be contrasts or targets. No model
    /// of theirs may read one.
    pub fn predicted_columns(&self, questions: &[String]) -> Vec<String> {
        let labels = self.questions().into_iter().map(|(name, question)| (name, question.label));
        let targets =
            self.targets.iter().map(|(name, own)| (name.clone(), Some(own.column.clone())));
        let asked = labels.chain(targets).filter(|(name, _)| questions.contains(name));
        asked.filter_map(|(_, column)| column).collect()
    }

    /// Returns the wording of each `[bold.*]` block, for the report's methods.
    pub fn bold_wordings(&self) -> IndexMap<&String, Wording> {
        self.bolds.iter().map(|(name, bold)| (name, bold.wording())).collect()
    }

    /// Returns the wording of each modality, for the report's methods.
    pub fn modality_wordings(&self) -> IndexMap<&String, Wording> {
        self.modalities.iter().map(|(name, modality)| (name, modality.source.wording())).collect()
    }

    pub fn freesurfer(&self) -> impl Iterator<Item = (&str, &FreeSurferModality)> {
        self.modalities.iter().filter_map(|(name, modality)| match &modality.source {
            Source::Freesurfer(folders) => Some((name.as_str(), folders)),
            _ => None,
        })
    }

    pub fn images(&self) -> impl Iterator<Item = (&str, &ImageModality)> {
        self.modalities.iter().filter_map(|(name, modality)| match &modality.source {
            Source::Image(image) => Some((name.as_str(), image.as_ref())),
            _ => None,
        })
    }

    /// Lists the path templates of the files that each subject has, with the key of the block that
    /// names each.
    pub fn templates(&self) -> Vec<(Key, &str)> {
        let bolds = self.bolds.iter().map(|(name, bold)| (key(&["bold", name]), bold.templates()));
        let images =
            self.images().map(|(name, image)| (key(&["modality", name]), image.templates()));
        let folders =
            self.freesurfer().map(|(name, it)| (key(&["modality", name]), vec![&*it.path]));
        spread(bolds.chain(images).chain(folders))
    }

    /// Lists the masks, atlases and other files in the workflow's folder, with the key of the block
    /// that names each.
    pub fn assets(&self) -> Vec<(Key, String)> {
        let bolds = self.bolds.iter().map(|(name, bold)| (key(&["bold", name]), bold.assets()));
        let images = self.images().map(|(name, image)| (key(&["modality", name]), image.assets()));
        spread(bolds.chain(images))
    }
}

fn spread<T>(blocks: impl Iterator<Item = (Key, Vec<T>)>) -> Vec<(Key, T)> {
    blocks.flat_map(|(key, items)| items.into_iter().map(move |item| (key.clone(), item))).collect()
}
