//! Takes the sites' inventories, and finds everything that is wrong before anything is extracted.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::casefold_code;
use orchestrator_task::{Failure, Fault, Outputs, Runner};
use orchestrator_workflow::cohort::{
    Assembled, Cohort, Exclusion, Needs, assemble, site_name_problem,
};
use orchestrator_workflow::screen::Listed;
use orchestrator_workflow::{Problems, Workflow, suggest};

use super::context::{Context, Purpose, at_site};
use super::modality::Modality;
use super::notes::{self, Notes};
use super::site::inventory::{Listing, SiteListing, SitePlan, TakeInventory};
use super::site::task_at;
use super::site_matrix::SiteMatrix;
use super::surveyed::{PreparedExtraction, SurveyedSite};
use super::tabular::{self, FoundArray};
use super::{extraction, freesurfer};
use crate::images::{NotFound, Quality};
use crate::schema::FeatureSchema;
use orchestrator_task::kind::fetch;

/// This says what the sites' inventories say, before anything is extracted.
pub struct CohortInventory {
    pub cohort: Cohort,
    pub(super) purpose: Purpose,
    pub(super) sites: Vec<SurveyedSite>,
    /// These are in the workflow's order.
    pub(super) modalities: IndexMap<String, PendingModality>,
    /// These exclusions concern no modality.
    pub(super) excluded: Vec<Exclusion>,
    /// These are the cells of the cohort table that cannot be measurements.
    pub(super) screened: Listed,
    pub(super) warnings: Vec<String>,
    /// Only `check` prints these.
    pub(super) remarks: Vec<String>,
    pub(super) asset_hashes: BTreeMap<String, String>,
}

/// This is a modality as far as an inventory takes it. Tables are read whole, since they are small
/// and most often at fault.
#[derive(Default)]
pub(super) struct PendingModality {
    pub notes: Notes,
    pub ready: Option<Modality>,
    /// These are the tables of some sites, where others have another kind.
    pub tables: Vec<SiteMatrix>,
    pub arrays: Vec<FoundArray>,
    /// This is what the first subjects' files gave, once they have been inspected.
    pub inspected: Option<Arc<FeatureSchema>>,
    /// FreeSurfer's folders give these figures of their subjects.
    pub qualities: Vec<(usize, Quality)>,
}

impl CohortInventory {
    /// Tells whether the subject has the modality's file or row.
    pub fn has(&self, modality: &str, subject: usize) -> bool {
        self.modalities
            .get(modality)
            .is_some_and(|pending| !pending.notes.excluded.contains_key(&subject))
    }

    /// Fails on subjects' unreadable files, which a run reports only once it has tried the rest.
    pub fn verify(&self) -> Result<(), Failure> {
        notes::verify(self.modalities.values().map(|pending| &pending.notes))
    }
}

pub async fn take_inventory(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
) -> Result<CohortInventory, Failure> {
    take_inventory_for(runner, workflow, assets, Purpose::Study).await
}

pub async fn take_inventory_for(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    purpose: Purpose,
) -> Result<CohortInventory, Failure> {
    let needs = match &purpose {
        Purpose::Study => Needs::of(workflow),
        Purpose::Scoring { columns, categorical, .. } => {
            Needs::for_scoring(columns, categorical).with_targets(workflow)
        }
    };
    let overrides =
        workflow.sites.iter().map(|(site, data)| Ok((site.clone(), SitePlan::of(data)?)));
    let overrides = overrides.collect::<Result<_, Failure>>()?;
    let sites = workflow.data.cohort.sites.iter().map(|site| site.0.clone()).collect();
    let inventory =
        TakeInventory { sites, common: SitePlan::of(&workflow.data)?, overrides, needs };
    let mut listing = take(runner, workflow, &inventory).await?;

    let rows = listing.sites.iter().map(|site| &site.rows).collect_vec();
    let Assembled { cohort, mut excluded, screened, warnings, mut problems } =
        assemble(workflow, &inventory.needs, &rows);
    excluded.extend(listing.without_site);
    listing.warnings.extend(warnings);
    if cohort.subjects.is_empty() {
        return Err(Failure::input(problems));
    }

    let context = Context { runner, workflow, cohort: &cohort, purpose: &purpose };
    let sites = prepare(context, &inventory, listing.sites, assets, &mut problems).await?;
    let pending =
        workflow.data.modalities.keys().map(|name| look_at(context, &sites, name)).collect_vec();
    let pending = try_join_all(pending).await?;
    // Unreadable files wait for the others of their kind, unless the run stops here anyway.
    let all_notes = || pending.iter().map(|pending| &pending.notes);
    if !problems.0.is_empty()
        || all_notes().any(|notes| {
            !notes.problems.0.is_empty() || notes.excluded.len() == cohort.subjects.len()
        })
    {
        notes::verify(std::iter::once(&Notes { problems, ..Notes::default() }).chain(all_notes()))?;
    }
    Ok(CohortInventory {
        cohort,
        purpose,
        sites,
        modalities: workflow.data.modalities.keys().cloned().zip(pending).collect(),
        excluded,
        screened,
        warnings: listing.warnings,
        remarks: listing.notes,
        asset_hashes: assets
            .iter()
            .map(|(path, asset)| (path.clone(), asset.digest.to_string()))
            .collect(),
    })
}

/// Returns the inventories of all sites, in the order of their names.
async fn take(
    runner: &dyn Runner,
    workflow: &Workflow,
    inventory: &TakeInventory,
) -> Result<Listing, Failure> {
    let mut whole = Listing::default();
    let offers = runner.sites();
    let holders = match &offers {
        None => vec![inventory.sites.clone()],
        Some(offers) => {
            let invited = runner.invited_sites();
            let known = offers.iter().chain(&invited).map(|site| site.as_str()).collect_vec();
            let joined = &known[..offers.len()];
            consortium_sites(workflow, &inventory.sites, joined, &known, &mut whole.warnings)
                .map_err(Failure::input)?
        }
    };
    let tasks = holders.iter().map(|sites| {
        let overrides = inventory.overrides.iter().filter(|(name, _)| {
            offers.is_none() || casefold_code(name) == casefold_code(&sites[0])
        });
        let request = TakeInventory {
            sites: sites.clone(),
            common: inventory.common.clone(),
            overrides: overrides.cloned().collect(),
            needs: inventory.needs.clone(),
        };
        let label = format!(
            "the inventory of {}",
            if let [site] = &sites[..] { site } else { "the data folder" }
        );
        let mut task =
            task_at(&request, label, Vec::new(), &sites.iter().map(String::as_str).collect_vec());
        (task.cacheable, task.memory, task.cost) = (false, 16 << 20, 0.2);
        runner.run(task)
    });
    let mut problems = Problems::default();
    for (sites, outputs) in holders.iter().zip(join_all(tasks.collect_vec()).await) {
        let at = |message: &str| at_site(runner, sites.first().map_or("", String::as_str), message);
        let outputs = match outputs {
            Err(failure) if failure.fault == Fault::Input => {
                problems.push(at(&failure.message));
                continue;
            }
            other => other?,
        };
        let listing: Listing = fetch(runner, &outputs, "listing").await?;
        for (site, key, message) in &listing.problems {
            problems.push(if key.is_empty() {
                at(message)
            } else {
                format!("{}: {}", workflow.locate_at(site.as_deref(), key), at(message))
            });
        }
        if let Some(fault) = listing.fault(sites, inventory) {
            return Err(Failure::system(at(fault)));
        }
        whole.sites.extend(listing.sites);
        whole.without_site.extend(listing.without_site);
        whole.warnings.extend(listing.warnings);
        whole.notes.extend(listing.notes);
    }
    whole.sites.sort_by(|a, b| a.rows.site.cmp(&b.rows.site));
    problems.or(whole).map_err(Failure::input)
}

/// Returns each site alone, as each has its own worker.
fn consortium_sites(
    workflow: &Workflow,
    listed: &[String],
    joined: &[&str],
    known: &[&str],
    warnings: &mut Vec<String>,
) -> Result<Vec<Vec<String>>, Problems> {
    let place = workflow.locate(&["cohort", "sites"]);
    let mut sites = listed.iter().map(String::as_str).collect_vec();
    let mut problems = Problems::default();
    if listed.is_empty() {
        sites = joined.to_vec();
        warnings.push(format!(
            "The workflow lists no `sites`, so it took all that have joined: {}.",
            joined.join(", ")
        ));
    }
    if sites.is_empty() {
        problems.push(format!(
            "{place}: no site has joined the consortium yet; invite one with `orchestrator invite --site`"
        ));
    }
    for &site in &sites {
        problems.0.extend(site_name_problem(site).map(|problem| format!("{place}: {problem}")));
        if !known.contains(&site) {
            problems.push(format!(
                "{place}: the consortium has no site `{site}`; {}",
                suggest(site, known.iter().copied())
            ));
        }
    }
    let expected = if listed.is_empty() { known } else { &sites };
    for site in workflow
        .sites
        .keys()
        .filter(|site| !expected.iter().any(|known| casefold_code(known) == casefold_code(site)))
    {
        problems.push(format!(
            "{}: the consortium has no site `{site}`; {}",
            workflow.locate(&["site", site]),
            suggest(site, known.iter().copied())
        ));
    }
    problems.or(sites.into_iter().map(|site| vec![site.to_owned()]).collect())
}

/// Checks the assets of each distinct extraction once.
async fn prepare(
    context: Context<'_>,
    inventory: &TakeInventory,
    listings: Vec<SiteListing>,
    assets: &Outputs,
    problems: &mut Problems,
) -> Result<Vec<SurveyedSite>, Failure> {
    let (mut sites, mut known, mut start) = (Vec::new(), Vec::new(), 0);
    for listing in listings {
        let mut extractions = Vec::new();
        for extraction in &inventory.plan(&listing.rows.site).extractions {
            if let Some((_, prepared)) = known.iter().find(|&&(other, _)| other == extraction) {
                extractions.push(Option::clone(prepared));
                continue;
            }
            let prepared = match PreparedExtraction::new(context, extraction, assets).await {
                Err(failure) if failure.fault == Fault::Input => {
                    problems.push(format!(
                        "{}: {failure}",
                        context.workflow.locate(&["modality", &extraction.modalities[0]])
                    ));
                    None
                }
                other => Some(Arc::new(other?)),
            };
            extractions.push(prepared.clone());
            known.push((extraction, prepared));
        }
        let subjects = start..start + listing.rows.members.len();
        start = subjects.end;
        sites.push(SurveyedSite { listing, subjects, extractions });
    }
    Ok(sites)
}

async fn look_at(
    context: Context<'_>,
    sites: &[SurveyedSite],
    name: &str,
) -> Result<PendingModality, Failure> {
    let mut notes = Notes::default();
    let (mut tables, arrays) = tabular::look_at(context, sites, name, &mut notes).await?;
    let (statistics, qualities) = freesurfer::read(context, sites, name, &mut notes).await?;
    tables.extend(statistics);
    let mut files = Vec::new();
    for (_, subject, found) in sites
        .iter()
        .flat_map(SurveyedSite::searches)
        .filter(|(prepared, ..)| prepared.gives_any(&[name]))
    {
        match found {
            Ok(found) => {
                files.push((found.files.iter().map(|file| file.digest).collect_vec(), subject))
            }
            Err(NotFound::Absent(reason)) => notes.exclude(subject, reason),
            Err(NotFound::Unreadable(message)) => notes.cannot_read(context, subject, message),
        }
    }
    extraction::refuse_mixed_templates(context, sites, name, &mut notes);
    let is_only_tables = arrays.is_empty() && files.is_empty();
    notes.note_twins(files.into_iter());
    if notes.excluded.len() == context.cohort.subjects.len() {
        notes.nobody_has(context, name);
    } else if is_only_tables && !tables.is_empty() && notes.problems.0.is_empty() {
        let ready = Modality::combine(context, name, tables, &mut notes).await?;
        return Ok(PendingModality { notes, ready, qualities, ..PendingModality::default() });
    }
    Ok(PendingModality { notes, ready: None, tables, arrays, qualities, inspected: None })
}
