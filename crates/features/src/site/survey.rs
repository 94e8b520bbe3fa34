//! Takes an inventory, the one task that looks at the world: who is at a site, which files they
//! have, and their hashes.

use std::collections::{BTreeMap, HashMap};
use std::io;

use bytes::Bytes;
use itertools::Itertools;
use orchestrator_imaging::freesurfer_stats::FIGURES;
use orchestrator_tables::{MAX_BYTES, Problem, Table, Writer, casefold, casefold_code, quote_some};
use orchestrator_task::{Digest, Failure, Products, Task};
use orchestrator_workflow::cohort::{
    CohortTable, Member, NA, Namesakes, Rivals, SiteRows, site_name_problem,
};
use orchestrator_workflow::data::CohortBlock;
use orchestrator_workflow::{Key, key, limits, suggest, template};

use super::access::Refusal;
use super::folder::Finder;
use super::hashes::{Hashes, read_table};
use super::inventory::{Listing, SiteListing, SubjectFiles, TakeInventory};
use super::{Access, HashedFile};
use crate::images::{
    Extraction, ExtractionSettings, Location, NotFound, SEGMENTATION_STATS, SubjectPaths,
};
use orchestrator_task::kind::{Kind, encode};

/// This is the name of the only site of a study that names none.
const ONLY_SITE: &str = "main";

pub fn execute(task: &Task, _: &[Bytes], access: &Access) -> Result<Products, Failure> {
    let inventory = TakeInventory::of(task)?;
    if inventory.sites.is_empty() {
        access.allow_site("all")?;
    }
    inventory.sites.iter().try_for_each(|site| access.allow_site(site))?;
    let hashes = Hashes::load(access, &inventory.sites);
    let mut survey = Survey {
        inventory: &inventory,
        access,
        hashes,
        finder: Finder::new(access),
        tables: Vec::new(),
        listing: Listing::default(),
    };
    let sites =
        if inventory.sites.is_empty() { survey.discover() } else { inventory.sites.clone() };
    let tables: Vec<_> =
        sites.iter().filter_map(|site| Some((site.as_str(), survey.table(Some(site))?))).collect();
    survey.account_for_other_rows(&tables);

    let mut namesakes = Namesakes::default();
    for &(site, table) in tables.iter().unique_by(|&&(_, table)| table) {
        survey.tables[table].table.people(site).for_each(|(site, id)| namesakes.add(site, id));
    }
    survey.add_freesurfer_figures(&tables, &namesakes)?;
    for (site, table) in tables {
        survey.list(site, table, &namesakes);
    }
    survey.refuse_rows_of_two_sites();
    survey.hashes.save(access);
    Ok([("listing".to_owned(), encode(&survey.listing))].into())
}

struct Survey<'a> {
    inventory: &'a TakeInventory,
    access: &'a Access<'a>,
    hashes: Hashes,
    finder: Finder<'a>,
    tables: Vec<OpenedCohort<'a>>,
    listing: Listing,
}

struct OpenedCohort<'a> {
    block: &'a CohortBlock,
    table: CohortTable<'a>,
    digests: Vec<Digest>,
}

impl<'a> Survey<'a> {
    fn report(&mut self, site: Option<&str>, key: Key, message: impl ToString) {
        self.listing.problems.push((site.map(str::to_owned), key, message.to_string()));
    }

    /// Returns the index of a site's cohort table, or of the common one. Each is read once.
    fn table(&mut self, site: Option<&str>) -> Option<usize> {
        let block = &site.map_or(&self.inventory.common, |site| self.inventory.plan(site)).cohort;
        let fill = |path| template::fill_site(path, site.unwrap_or_default()).unwrap_or_default();
        let paths = block.table.iter().map(|path| fill(path)).collect_vec();
        if let Some(known) = self.tables.iter().position(|opened| {
            opened.block == block && opened.table.tables().iter().map(Table::name).eq(&paths)
        }) {
            return Some(known);
        }
        let read = paths.iter().map(|path| read_table(self.access, path, block.sheet.as_deref()));
        let opened = read
            .collect::<Result<_, _>>()
            .map_err(|message| vec![(key(&["cohort", "table"]), message)])
            .and_then(|(tables, digests)| {
                Ok(OpenedCohort {
                    block,
                    table: CohortTable::new(tables, block, self.access)?,
                    digests,
                })
            });
        match opened {
            Ok(opened) => self.tables.push(opened),
            Err(problems) => {
                problems.into_iter().for_each(|(key, message)| self.report(site, key, message));
                return None;
            }
        }
        Some(self.tables.len() - 1)
    }

    /// Returns the sites of the common table, and those that have overrides.
    fn discover(&mut self) -> Vec<String> {
        let common = &self.inventory.common.cohort;
        let overridden = self.inventory.overrides.iter().map(|(site, _)| site.clone());
        if common.table.iter().any(|path| template::names_site(path)) {
            self.report(
                None,
                key(&["cohort", "table"]),
                "`{site}` in this path needs the list of `sites`; add it",
            );
            return Vec::new();
        }
        if common.site.is_none() {
            return overridden.pad_using(1, |_| ONLY_SITE.to_owned()).collect();
        }
        let Some(table) = self.table(None) else { return Vec::new() };
        let found = self.tables[table].table.sites().into_iter().map(str::to_owned);
        let sites: Vec<String> =
            found.chain(overridden).unique_by(|site| casefold_code(site)).collect();
        let problem = match sites.len() {
            0 => Some("every row's site is missing; fill the column, or remove `site`".to_owned()),
            1..=limits::SITES => sites.iter().find_map(|site| site_name_problem(site)),
            count => {
                Some(format!("this column names {count} sites, but the limit is {}", limits::SITES))
            }
        };
        let Some(problem) = problem else { return sites };
        self.report(None, key(&["cohort", "site"]), problem);
        Vec::new()
    }

    /// Accounts for rows that belong to none of the sites. A site's worker keeps quiet about them.
    fn account_for_other_rows(&mut self, sites: &[(&str, usize)]) {
        let names = sites.iter().map(|&(site, _)| site).collect_vec();
        let tables =
            sites.iter().map(|&(_, table)| &self.tables[table]).unique_by(|it| it.table.name());
        for OpenedCohort { table, block, .. } in tables.filter(|_| self.access.policy().is_none()) {
            self.listing.without_site.extend(table.without_site(&names));
            let name = table.name();
            let (listed, unlisted): (Vec<_>, Vec<_>) =
                (table.sites().into_iter()).partition(|found| {
                    names.iter().any(|site| casefold_code(site) == casefold_code(found))
                });
            if !unlisted.is_empty() {
                self.listing.notes.push(format!(
                    "{name} also has sites that are not in the study: {}.",
                    quote_some(unlisted)
                ));
            }
            if block.sites.is_empty() && listed.iter().any(|site| casefold(site) == NA) {
                self.listing.warnings.push(format!(
                    "In {name}, `NA` is taken for the name of a site, since no other column holds it. If it \
                     means that the site is unknown, list it under `missing`."
                ));
            }
            let has_several_sites = |file: &Table| {
                let column = file.find("site");
                column.is_some_and(|at| {
                    !file.rows().map(|row| casefold_code(row.text(at))).all_equal()
                })
            };
            if block.site.is_none() && table.tables().iter().any(has_several_sites) {
                self.listing.warnings.push(format!(
                    "{name} has a column of several sites, but all its subjects are taken for one site's. Add `site = \"site\"` to [cohort]."
                ));
            }
        }
    }

    fn refuse_rows_of_two_sites(&mut self) {
        let mut owners = HashMap::new();
        let claimed_twice = self.listing.sites.iter().map(|site| &site.rows).find_map(|rows| {
            let mut places = rows.members.iter().map(|member| rows.locate(member.places[0]));
            let (place, other) = places
                .find_map(|place| Some((place.clone(), owners.insert(place, &rows.site)?)))?;
            Some(format!("{place}: this row would belong to both `{other}` and `{}`", rows.site))
        });
        if let Some(message) = claimed_twice {
            self.report(
                None,
                key(&["cohort"]),
                message
                    + "; name the column of sites with `site`, or give each site its own `table`",
            );
        }
    }

    fn list(&mut self, site: &str, table: usize, namesakes: &Namesakes) {
        let (plan, tables) = (self.inventory.plan(site), self.tables[table].digests.clone());
        let rows = match self.rows(site, &self.tables[table]) {
            Ok(rows) => rows,
            Err(problems) => {
                return problems
                    .into_iter()
                    .for_each(|(key, message)| self.report(Some(site), key, message));
            }
        };
        let mut shared = BTreeMap::new();
        for (name, kind, paths) in &plan.shared {
            match self.shared_files(site, kind, paths) {
                Ok(files) => drop(shared.insert(name.clone(), files)),
                Err(message) => self.report(Some(site), key(&["modality", name, "path"]), message),
            }
        }
        let rivals: Vec<Rivals> =
            rows.members.iter().map(|member| namesakes.rivals(site, &member.id)).collect();
        let people = rows.members.iter().zip(&rivals).collect_vec();
        let mut own = Vec::new();
        for Extraction { modalities, settings, location, .. } in &plan.extractions {
            let name = modalities.first().map_or("", String::as_str);
            own.push(self.own_files(site, name, &people, location, Some(settings)));
        }
        let mut freesurfer = BTreeMap::new();
        for (name, folder, parcellation) in &plan.freesurfer {
            let location = Location::of_freesurfer(folder, parcellation);
            freesurfer.insert(name.clone(), self.own_files(site, name, &people, &location, None));
        }
        self.listing.sites.push(SiteListing { rows, tables, rivals, shared, own, freesurfer });
    }

    /// Gives the cohort's tables those of FreeSurfer's figures that the workflow reads and that they
    /// lack, from the folders of each site's first `freesurfer` modality.
    fn add_freesurfer_figures(
        &mut self,
        sites: &[(&str, usize)],
        namesakes: &Namesakes,
    ) -> Result<(), Failure> {
        for (table, sites) in sites.iter().map(|&(site, table)| (table, site)).into_group_map() {
            let (opened, inventory) = (&mut self.tables[table], self.inventory);
            let plans = sites.iter().map(|&site| (site, inventory.plan(site)));
            let plans = plans.filter(|(_, plan)| !plan.freesurfer.is_empty()).collect_vec();
            let is_lacking = |name: &&str| {
                plans
                    .iter()
                    .any(|(_, plan)| opened.table.lacks(name, &plan.questions, &inventory.needs))
            };
            let lacking = FIGURES.iter().positions(is_lacking).collect_vec();
            if lacking.is_empty() {
                continue;
            }
            self.access.allow_measure("freesurfer")?;
            let (mut figures, mut rows) =
                (Writer::new(lacking.iter().map(|&at| FIGURES[at])), Vec::new());
            for (site, plan) in plans {
                let location = Location::of_freesurfer(&plan.freesurfer[0].1, "aseg");
                for (row, member) in opened.table.paths_of(site, &plan.in_paths) {
                    // The search for the modality reports what is refused or damaged, for members only.
                    let found = self.finder.find(
                        site,
                        &member,
                        namesakes.rivals(site, &member.id),
                        &location,
                    );
                    let path = found.ok().and_then(|found| found.ok()?.paths.pop());
                    let own = path.and_then(|path| super::freesurfer::figures(self.access, &path));
                    lacking
                        .iter()
                        .fold(&mut figures, |row, &at| row.cell(own.and_then(|it| it[at])))
                        .end_row();
                    rows.push(row);
                }
            }
            let bytes = figures.finish();
            opened.digests.push(Digest::of(&bytes));
            let table = Table::parse_result(SEGMENTATION_STATS, &bytes).map_err(Failure::system)?;
            opened.table.join_derived(table, &rows);
        }
        Ok(())
    }

    fn rows(
        &self,
        site: &str,
        OpenedCohort { table, block, .. }: &OpenedCohort,
    ) -> Result<SiteRows, Vec<(Key, String)>> {
        let refuse = |message: String| vec![(key(&["cohort", "site"]), message)];
        let (plan, name, files) = (self.inventory.plan(site), table.name(), table.rows_of(site));
        if files.is_empty() {
            let hint = match self.access.policy() {
                None => suggest(site, table.sites().into_iter()),
                Some(_) => "`recode` the table's name for it".to_owned(),
            };
            let at = if block.sites.is_empty() {
                key(&["site", site])
            } else {
                key(&["cohort", "sites"])
            };
            return Err(vec![(at, format!("{name} has no row of site `{site}`; {hint}"))]);
        }
        let is_shared = **block == self.inventory.common.cohort
            && !block.table.iter().any(|path| template::names_site(path));
        if block.site.is_none()
            && is_shared
            && self.access.policy().is_some_and(|policy| policy.sites.len() > 1)
        {
            return Err(refuse(format!(
                "one worker holds several sites in {name}; name its column of sites with `site`"
            )));
        }
        for (file, id, site_column, rows) in files {
            self.access
                .allow_subjects(file, id, site_column, site, &rows)
                .map_err(|refusal| refuse(refusal.to_string()))?;
        }
        let mut rows = table.read(site, &plan.questions, &self.inventory.needs, &plan.in_paths)?;
        if let Some(policy) = self.access.policy() {
            rows.forget_who_is_excluded(&self.inventory.needs, policy.is_own_run);
        }
        Ok(rows)
    }

    /// The inner error says why the site lacks the modality, and the outer why the run must stop.
    fn shared_files(
        &mut self,
        site: &str,
        kind: &str,
        paths: &[String],
    ) -> Result<Result<Vec<HashedFile>, String>, Failure> {
        self.access.allow_measure(kind)?;
        let paths: Vec<String> = paths
            .iter()
            .map(|path| template::fill_site(path, site))
            .try_collect()
            .map_err(Failure::input)?;
        paths.iter().try_for_each(|path| self.access.allow_rows(path))?;
        // Before it is hashed, which would take long.
        for path in paths.iter().skip(usize::from(kind == "array")) {
            if self.access.locate(path)?.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
                return Err(Failure::input(format!("{path}: {}", Problem::TooLarge)));
            }
        }
        let files: Vec<_> = paths.iter().map(|path| self.hashes.of(self.access, path)).collect();
        let is_absent = |file: &io::Result<_>| {
            file.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
        };
        // An array's table of subjects may be the cohort's, and be there without it.
        if files.iter().take(if kind == "array" { 1 } else { paths.len() }).all(is_absent) {
            return Ok(Err(format!("no file: {}", paths.first().map_or("", String::as_str))));
        }
        let named = files.into_iter().zip(&paths);
        named
            .map(|(file, path)| {
                file.map_err(|cause| Failure::input(format!("{path}: cannot be read: {cause}")))
            })
            .try_collect()
            .map(Ok)
    }

    /// Finds and hashes each person's files for the modality `name`. Only FreeSurfer's statistics
    /// come without `settings`.
    fn own_files(
        &mut self,
        site: &str,
        name: &str,
        people: &[(&Member, &Rivals)],
        location: &Location,
        settings: Option<&ExtractionSettings>,
    ) -> Vec<Result<SubjectFiles, NotFound>> {
        let kinds = settings.map_or(vec!["freesurfer"], ExtractionSettings::kinds);
        let find = |&(member, &rivals): &(&Member, &Rivals)| {
            kinds.iter().try_for_each(|kind| self.access.allow_measure(kind))?;
            let SubjectPaths { paths, roles } =
                match self.finder.find(site, member, rivals, location)? {
                    Ok(found) => found,
                    Err(reason) => return Ok(Err(reason)),
                };
            for (path, settings) in paths.iter().cartesian_product(settings) {
                super::subject::allow(self.access, settings, path)?;
            }
            let files = paths.iter().map(|path| {
                let unreadable =
                    |cause| NotFound::Unreadable(format!("{path}: cannot be read: {cause}"));
                self.hashes.of(self.access, path).map_err(unreadable)
            });
            Ok(files.try_collect().map(|files| SubjectFiles { files, roles }))
        };
        let found: Result<_, Refusal> = people.iter().map(find).collect();
        found.unwrap_or_else(|refusal| {
            self.report(Some(site), key(&["modality", name]), refusal);
            Vec::new()
        })
    }
}
