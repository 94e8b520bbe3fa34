//! This module ranks warnings by how far they could change what a reader concludes.

use itertools::Itertools;

/// The gravest concern comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    /// The scores of a leading model follow a confound.
    Confound,
    /// Some predictions were made outside the program, so a leak cannot be ruled out.
    UnknownTraining,
    /// The results lack a whole site.
    AbsentSite,
    /// Some of the data seems to be wrong.
    Input,
    /// Those who were analysed were selected in a way that tracks the diagnosis.
    Selection,
    SiteTracksDiagnosis,
    /// The scores of other models follow a confound. Unlike a small sample, no interval shows that.
    OtherModels,
    SmallSample,
    /// A split, a search or a test is weaker than it could be.
    Design,
    SingleSites,
    /// Some values were missing or look odd, as they do in any cohort.
    Routine,
    /// It concerns a file that the run wrote, and no result.
    Files,
}

pub type Warning = (Concern, String);

pub fn concerning(concern: Concern, texts: impl IntoIterator<Item = String>) -> Vec<Warning> {
    texts.into_iter().map(|text| (concern, text)).collect()
}

/// Warnings of one concern keep their order.
pub fn ranked(warnings: impl IntoIterator<Item = Warning>) -> Vec<String> {
    warnings.into_iter().sorted_by_key(|warning| warning.0).map(|warning| warning.1).collect()
}
