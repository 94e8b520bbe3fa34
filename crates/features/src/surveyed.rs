//! Holds a site as its inventory found it, with the extractions that are planned for it.

use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_task::{Artifact, Failure, Outputs};

use super::context::Context;
use super::images::{AssetFiles, Extraction, Footprint, NotFound};
use super::site::inventory::{SiteListing, SubjectFiles};

pub(super) struct SurveyedSite {
    pub listing: SiteListing,
    /// These are its members' places in the cohort.
    pub subjects: Range<usize>,
    /// These correspond to [`SiteListing::own`], with `None` where the assets are at fault.
    pub extractions: Vec<Option<Arc<PreparedExtraction>>>,
}

impl SurveyedSite {
    pub fn name(&self) -> &str {
        &self.listing.rows.site
    }

    pub fn searches(
        &self,
    ) -> impl Iterator<Item = (&PreparedExtraction, usize, &Result<SubjectFiles, NotFound>)> {
        let extractions = self
            .extractions
            .iter()
            .zip(&self.listing.own)
            .filter_map(|(prepared, found)| Some((prepared.as_deref()?, found)));
        extractions.flat_map(|(prepared, found)| {
            self.subjects.clone().zip(found).map(move |(subject, found)| (prepared, subject, found))
        })
    }

    /// Returns each extraction with each subject who has its files.
    pub fn files(&self) -> impl Iterator<Item = (&PreparedExtraction, usize, &SubjectFiles)> {
        self.searches().filter_map(|(prepared, subject, found)| {
            Some((prepared, subject, found.as_ref().ok()?))
        })
    }
}

/// This is an extraction whose assets have been checked.
pub(super) struct PreparedExtraction {
    pub extraction: Extraction,
    pub assets: Vec<Artifact>,
    pub footprint: Footprint,
}

impl PreparedExtraction {
    pub async fn new(
        context: Context<'_>,
        extraction: &Extraction,
        submitted: &Outputs,
    ) -> Result<Self, Failure> {
        let find = |name: &String| {
            submitted
                .get(name)
                .copied()
                .ok_or_else(|| Failure::input(format!("{name} did not come with the workflow")))
        };
        let assets: Vec<Artifact> = extraction.assets.iter().map(find).try_collect()?;
        let contents =
            try_join_all(assets.iter().map(|&asset| context.runner.read(asset)).collect_vec())
                .await?;
        let files =
            AssetFiles { names: &extraction.assets, artifacts: &assets, contents: &contents };
        let footprint = extraction.settings.footprint(files)?;
        Ok(Self { extraction: extraction.clone(), assets, footprint })
    }

    pub fn gives_any(&self, names: &[impl AsRef<str>]) -> bool {
        names
            .iter()
            .any(|name| self.extraction.modalities.iter().any(|given| given == name.as_ref()))
    }

    pub fn cost(&self, found: &SubjectFiles) -> f64 {
        self.footprint.estimate(&found.roles).1
    }

    pub fn modalities(&self) -> &[String] {
        &self.extraction.modalities
    }

    /// Returns false for time series and matrices.
    pub fn reads_images(&self) -> bool {
        self.extraction.settings.reads_images()
    }
}
