//! Defines what the driver asks a site at the start of every run, and what the site answers.

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_tables::casefold_code;
use orchestrator_task::{Digest, Failure};
use orchestrator_workflow::cohort::{Exclusion, Needs, Rivals, SiteRows};
use orchestrator_workflow::data::{CohortBlock, Data, Question};
use orchestrator_workflow::{Key, template};
use serde::{Deserialize, Serialize};

use super::HashedFile;
use crate::images::{Extraction, NotFound, Roles};
use orchestrator_task::kind::Kind;

#[derive(Serialize, Deserialize)]
pub struct TakeInventory {
    /// An empty list asks for every site in the table, which only an embedded worker accepts.
    pub sites: Vec<String>,
    pub common: SitePlan,
    pub overrides: Vec<(String, SitePlan)>,
    pub needs: Needs,
}

impl Kind for TakeInventory {
    const NAME: &'static str = "inventory";
    const VERSION: u32 = 4;
}

/// This says what to look for at a site.
#[derive(Clone, Serialize, Deserialize)]
pub struct SitePlan {
    pub(super) cohort: CohortBlock,
    pub(super) questions: Vec<(String, Question)>,
    pub(super) in_paths: Vec<(Key, String)>,
    /// Each table or array has its name, kind and paths here.
    pub(super) shared: Vec<(String, String, Vec<String>)>,
    pub extractions: Vec<Extraction>,
    /// Each `freesurfer` modality has its name, its subjects' folder and its parcellation here.
    pub(super) freesurfer: Vec<(String, String, String)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub sites: Vec<SiteListing>,
    /// Each problem comes with its site and key, where it has them.
    pub problems: Vec<(Option<String>, Key, String)>,
    /// These are the rows that name no site.
    pub without_site: Vec<Exclusion>,
    pub warnings: Vec<String>,
    /// Only `check` prints these.
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SiteListing {
    pub rows: SiteRows,
    /// This has an entry for each of the cohort table's files.
    pub tables: Vec<Digest>,
    /// This has an entry for each member.
    pub rivals: Vec<Rivals>,
    /// These are the files of each table or array, or why the site has none.
    pub shared: BTreeMap<String, Result<Vec<HashedFile>, String>>,
    /// This has an entry for each extraction, and within it for each member.
    pub own: Vec<Vec<Result<SubjectFiles, NotFound>>>,
    /// Each `freesurfer` modality has every member's files here.
    pub freesurfer: BTreeMap<String, Vec<Result<SubjectFiles, NotFound>>>,
}

#[derive(Serialize, Deserialize)]
pub struct SubjectFiles {
    pub files: Vec<HashedFile>,
    pub roles: Roles,
}

impl SitePlan {
    pub fn of(data: &Data) -> Result<Self, Failure> {
        let in_paths = data.templates().into_iter().flat_map(|(key, path)| {
            let columns = template::columns(path).unwrap_or_default();
            columns.into_iter().map(move |column| (key.clone(), column.to_owned()))
        });
        let shared = data.modalities.iter().map(|(name, modality)| {
            let paths = modality.source.shared_paths().into_iter().map(str::to_owned).collect_vec();
            (name.clone(), modality.source.kind().to_owned(), paths)
        });
        Ok(Self {
            cohort: data.cohort.clone(),
            questions: data.questions(),
            in_paths: in_paths.unique_by(|(_, column)| column.clone()).collect(),
            shared: shared.filter(|(.., paths)| !paths.is_empty()).collect(),
            extractions: Extraction::plan(&data.images().collect_vec(), &data.bolds, data.rules)?,
            freesurfer: (data.freesurfer())
                .map(|(name, it)| (name.to_owned(), it.path.clone(), it.parcellation().to_owned()))
                .collect(),
        })
    }
}

impl TakeInventory {
    pub fn plan(&self, site: &str) -> &SitePlan {
        let overridden =
            self.overrides.iter().find(|(name, _)| casefold_code(name) == casefold_code(site));
        overridden.map_or(&self.common, |(_, plan)| plan)
    }
}

impl Listing {
    /// Returns how a worker's answer differs from what was `asked` of it. No site may speak for
    /// another.
    pub fn fault(&self, asked: &[String], inventory: &TakeInventory) -> Option<&'static str> {
        let fits = |site: &SiteListing| {
            let (name, members) = (&site.rows.site, site.rows.members.len());
            (asked.is_empty() || asked.contains(name))
                && site.rows.excluded.iter().all(|exclusion| exclusion.site == *name)
                && site.rivals.len() == members
                && site.tables.len() == site.rows.tables.len()
                && site.own.len() == inventory.plan(name).extractions.len()
                && site
                    .own
                    .iter()
                    .chain(site.freesurfer.values())
                    .all(|found| found.len() == members)
        };
        let is_whole = self.sites.len() == asked.len() || asked.is_empty();
        (self.problems.is_empty() && !(is_whole && self.sites.iter().all(fits)))
            .then_some("the worker's inventory is not of the sites that were asked for")
    }
}
