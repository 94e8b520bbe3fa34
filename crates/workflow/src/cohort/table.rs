//! One site's rows of a cohort table.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use orchestrator_tables::{Table, casefold, casefold_code};
use serde::{Deserialize, Serialize};

use super::files::{Files, Permission, Record};
use super::persons::{Relation, repeated_column};
use super::row::{Columns, RowReader};
use super::{Class, Exclusion, NA, Needs, OUTSIDE_CONTRAST, usual_spelling};
use crate::data::{CohortBlock, Conditions, Question};
use crate::screen::{Findings, Quantity, Screened};
use crate::{Key, Keyed, Problems, key};

/// A cohort table, renamed and sorted into sites.
pub struct CohortTable<'a> {
    pub(super) files: Files<'a>,
    pub(super) block: &'a CohortBlock,
    /// Records by folded site. Those without one are under the empty name.
    pub(super) by_site: BTreeMap<String, Vec<usize>>,
}

/// What one site's table says. It holds only the columns that the workflow needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteRows {
    pub site: String,
    /// The paths of the table's files.
    pub tables: Vec<String>,
    /// Ordered by id.
    pub members: Vec<Member>,
    pub excluded: Vec<Exclusion>,
    /// For each needed column that the table lacks, the message that says so.
    pub absent: BTreeMap<String, String>,
    /// The cells that conditions would have taken for numbers, but that cannot be measurements.
    pub screened: Vec<Screened>,
    /// A column that shows several members to be one person or one family.
    pub relation: Option<(String, Relation)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    /// The member's row in each file that has one.
    pub places: Vec<Place>,
    /// The cohort's label.
    pub group: Option<String>,
    /// The label of each contrast that has its own, and that the member takes part in.
    pub contrast_groups: BTreeMap<String, Option<String>>,
    pub classes: BTreeMap<String, Class>,
    /// Each needed cell that is not missing.
    pub cells: BTreeMap<String, Entry>,
    /// The cells that stand in the subject's paths. They stay at the site.
    #[serde(skip)]
    pub path_cells: BTreeMap<String, String>,
}

/// A cell after `recode`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub text: String,
    pub number: Option<f64>,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Among [`SiteRows::tables`].
    pub file: usize,
    pub line: usize,
}

impl SiteRows {
    pub fn file(&self, place: Place) -> &str {
        self.tables.get(place.file).map_or("", String::as_str)
    }

    /// `file:line`
    pub fn locate(&self, place: Place) -> String {
        format!("{}:{}", self.file(place), place.line)
    }

    /// The row of `screened.tsv` for a cell, if it is among the impossible ones of its column.
    pub(super) fn screened(
        &self,
        id: &str,
        column: &str,
        entry: &Entry,
        findings: &Findings,
    ) -> Option<Screened> {
        let value = entry.number?;
        Some(Screened {
            cause: findings.cause(value)?,
            site: self.site.clone(),
            id: id.to_owned(),
            modality: None,
            file: self.file(entry.place).to_owned(),
            row: entry.place.line,
            column: column.to_owned(),
            value,
        })
    }

    /// Reduces those whom the cohort's `where` leaves out to counts by reason and class, before the
    /// rows leave their site. They may be the very people who did not consent. The same goes for
    /// those whom the `where` of every contrast that is asked leaves out, unless the site
    /// `keeps_outsiders`' ids for its ledger.
    pub fn forget_who_is_excluded(&mut self, Needs { asked, .. }: &Needs, keeps_outsiders: bool) {
        self.excluded.iter_mut().for_each(|exclusion| exclusion.id.clear());
        let is_outside = |member: &mut Member| {
            !asked.is_empty() && asked.iter().all(|name| !member.classes.contains_key(name))
        };
        self.excluded.extend(self.members.extract_if(.., is_outside).map(|member| Exclusion {
            site: self.site.clone(),
            id: if keeps_outsiders { member.id } else { String::new() },
            modality: None,
            reason: OUTSIDE_CONTRAST.to_owned(),
            classes: member.classes,
        }));
        self.excluded.sort();
        let members = &self.members;
        self.screened.retain(|cell| members.binary_search_by(|it| it.id.cmp(&cell.id)).is_ok());
    }
}

/// Messages, each with the key that it concerns, which is empty if only the data is at fault.
type Faults = Keyed;

/// The questions that a table has the columns for, by name.
type Answered<'a> = Vec<&'a (String, Question)>;

impl<'a> CohortTable<'a> {
    pub fn new(
        tables: Vec<Table>,
        block: &'a CohortBlock,
        permission: &'a dyn Permission,
    ) -> Result<Self, Faults> {
        let files = Files::join(tables, block, permission)?;
        let mut by_site = BTreeMap::<_, Vec<_>>::new();
        for (index, record) in files.records.iter().enumerate() {
            by_site
                .entry(files.site_of(record).map(casefold_code).unwrap_or_default())
                .or_default()
                .push(index);
        }
        Ok(Self { files, block, by_site })
    }

    pub fn tables(&self) -> &[Table] {
        &self.files.tables
    }

    /// The paths of its files, for messages.
    pub fn name(&self) -> String {
        self.tables().iter().map(Table::name).join(" + ")
    }

    /// The sites that the table names, each in its commonest spelling.
    pub fn sites(&self) -> Vec<&str> {
        let spell = |rows: &Vec<usize>| {
            usual_spelling(
                rows.iter().filter_map(|&row| self.files.site_of(&self.files.records[row])),
            )
        };
        let named =
            self.by_site.iter().filter(|(site, _)| *site != NA || self.has_site_called_na());
        named.filter_map(|(_, rows)| spell(rows)).collect()
    }

    /// `NA` names a site if several rows have it there, and if the table writes it in no other
    /// column, as R would for any missing value.
    fn has_site_called_na(&self) -> bool {
        let Some(site) = &self.files.site else { return false };
        let is_elsewhere = |(table, site): (&Table, &Option<usize>)| {
            let columns = (0..table.header().len()).filter(|&column| Some(column) != *site);
            table
                .rows()
                .cartesian_product(columns)
                .any(|(row, at)| row.text(at).eq_ignore_ascii_case(NA))
        };
        self.records_of(NA).len() >= 3
            && !self.block.missing.iter().any(|code| casefold(&code.0) == NA)
            && !self.tables().iter().zip(&site.in_files).any(is_elsewhere)
    }

    /// The site and id of every row. Without a column of sites, they are all `site`'s.
    pub fn people<'s>(&'s self, site: &'s str) -> impl Iterator<Item = (&'s str, &'s str)> {
        let files = &self.files;
        files.records.iter().filter_map(move |record| {
            let site = if files.site.is_some() { files.site_of(record)? } else { site };
            Some((site, files.id_of(record)?))
        })
    }

    fn records_of(&self, site: &str) -> impl ExactSizeIterator<Item = &Record> + Clone {
        let folded = if self.files.site.is_some() { casefold_code(site) } else { String::new() };
        let indices = self.by_site.get(&folded).map_or(&[][..], Vec::as_slice);
        indices.iter().map(|&index| &self.files.records[index])
    }

    /// For each file that has rows of the site: its columns of ids and of sites, and those rows.
    pub fn rows_of(&self, site: &str) -> Vec<(&Table, usize, Option<usize>, Vec<usize>)> {
        let by_file = self.records_of(site).flatten().copied().into_group_map();
        let describe = |(file, rows): (usize, Vec<usize>)| {
            let site = self.files.site.as_ref().and_then(|site| site.in_files[file]);
            Some((&self.tables()[file], self.files.id.in_files[file]?, site, rows))
        };
        by_file.into_iter().sorted().filter_map(describe).collect()
    }

    /// The rows whose site is missing. Those that say `NA` are among them unless it is one of `sites`.
    pub fn without_site(&self, sites: &[&str]) -> Vec<Exclusion> {
        let na = "the row's site is `NA`, which means missing unless `sites` lists it or `recode` renames it";
        let causes = [("", "the row has no site"), (NA, na)].into_iter().filter(|(name, _)| {
            self.files.site.is_some()
                && !sites.iter().chain(&self.sites()).any(|site| casefold(site) == *name)
        });
        let exclusions = causes.flat_map(|(name, reason)| {
            self.records_of(name).map(move |record| Exclusion {
                site: String::new(),
                id: self.files.id_of(record).unwrap_or_default().to_owned(),
                modality: None,
                reason: reason.to_owned(),
                classes: BTreeMap::new(),
            })
        });
        exclusions.collect()
    }

    /// Reads a site's rows. `in_paths` names the columns that stand in templates.
    pub fn read(
        &self,
        site: &str,
        questions: &[(String, Question)],
        needs: &Needs,
        in_paths: &[(Key, String)],
    ) -> Result<SiteRows, Faults> {
        let tables = self.tables().iter().map(|table| table.name().to_owned()).collect();
        let mut rows = SiteRows { site: site.to_owned(), tables, ..SiteRows::default() };
        let (columns, questions) = self.columns(questions, needs, in_paths, &mut rows.absent)?;
        let mut reader = RowReader { files: &self.files, site, columns, screened: BTreeMap::new() };
        self.screen_bounded_columns(&mut reader, &questions, &mut rows);
        let mut problems = Problems::default();
        let (mut kept, mut filtered) = (HashMap::new(), Vec::new());
        for record in self.records_of(site) {
            let id = self.files.id_of(record).unwrap_or_default();
            let exclusion = |reason| Exclusion {
                site: site.to_owned(),
                id: id.to_owned(),
                modality: None,
                reason,
                // What is wrong with a row that takes no part is no reason to stop.
                classes: classes(&reader, record, &questions).unwrap_or_default(),
            };
            if id.is_empty() {
                rows.excluded.push(exclusion("the row has no id".to_owned()));
            } else if let Some((met, reason)) =
                problems.note(reader.failure(record, &self.block.among)).flatten()
            {
                filtered.push((casefold(id), Reverse(met), exclusion(reason)));
            } else if let Some(first) = kept.insert(casefold(id), record) {
                problems.push(self.repeated_id(id, first, record));
            } else {
                let member = reader.member(record, id, needs, in_paths);
                let member =
                    member.and_then(|member| self.labelled(member, &reader, record, &questions));
                rows.members.extend(problems.note(member));
            }
            if problems.0.len() >= 20 {
                break;
            }
        }
        // Someone with several rows is left out only if none is kept, and then once, for the row
        // that met the most conditions.
        filtered.retain(|(id, ..)| !kept.contains_key(id));
        filtered.sort();
        filtered.dedup_by(|later, first| later.0 == first.0);
        rows.excluded.extend(filtered.into_iter().map(|(.., exclusion)| exclusion));
        rows.members.sort_by(|a, b| a.id.cmp(&b.id));
        rows.relation = self.relation(kept.into_values().collect());
        problems.or(rows).map_err(|problems| {
            problems.0.into_iter().map(|message| (Key::new(), message)).collect()
        })
    }

    fn repeated_id(&self, id: &str, first: &Record, second: &Record) -> String {
        // Joined rows may share their first parts.
        let shared = first.iter().zip(second).take_while(|(a, b)| a == b).count();
        let (first, second) = (&first[shared..], &second[shared..]);
        let (file, row) = first[0];
        let other = match file == second[0].0 {
            true => format!("on line {}", self.tables()[file].row(row).line()),
            false => format!("at {}", self.files.locate(first)),
        };
        format!(
            "{}: the id `{id}` is already {other}, at the same site; give each row its own id (and join one \
             person's scans with `group_by`), keep one row with `where`, or list the id under `missing`",
            self.files.locate(second)
        )
    }

    fn labelled(
        &self,
        mut member: Member,
        reader: &RowReader,
        record: &Record,
        questions: &Answered,
    ) -> Result<Member, String> {
        let text = |label| reader.label(record, label).map(|entry| entry.map(|entry| entry.text));
        member.classes = classes(reader, record, questions)?;
        member.group = text(&self.block.label)?;
        for (name, question) in questions {
            if question.label != self.block.label && member.classes.contains_key(name) {
                member.contrast_groups.insert(name.clone(), text(&question.label)?);
            }
        }
        Ok(member)
    }

    /// A code such as -9999 would pass a bound such as `max = 0.2`, so the columns that have bounds
    /// are screened here, before any row is chosen.
    fn screen_bounded_columns<'r>(
        &'r self,
        reader: &mut RowReader<'r>,
        questions: &Answered<'r>,
        rows: &mut SiteRows,
    ) {
        let of_questions =
            questions.iter().flat_map(|(_, it)| [&it.among, &it.case.among, &it.control.among]);
        let conditions = of_questions.chain([&self.block.among]).flatten();
        let bounded =
            conditions.filter(|(name, it)| it.needs_numbers() && !self.block.trusts(name));
        for name in bounded.map(|(name, _)| name).unique() {
            let cells = self.records_of(reader.site).filter_map(|record| {
                let entry = reader.unscreened(record, name).ok()??;
                Some((self.files.id_of(record)?, entry.number?, entry))
            });
            let cells = cells.collect_vec();
            let values = cells.iter().map(|&(_, value, _)| value).collect_vec();
            let findings = Findings::of_covariate(&values, &[], Quantity::of(name));
            for (id, _, entry) in cells {
                let screened = rows.screened(id, name, &entry, &findings);
                rows.screened.extend(screened);
            }
            reader.screened.insert(name, findings);
        }
    }

    /// The column that most plainly shows some of `members` to belong together.
    fn relation(&self, members: Vec<&Record>) -> Option<(String, Relation)> {
        let by_file = members.into_iter().flatten().copied().into_group_map();
        let found = by_file.into_iter().sorted().filter_map(|(file, rows)| {
            let table = &self.tables()[file];
            let (column, relation) = repeated_column(table, self.files.id.in_files[file]?, &rows)?;
            Some((table.header()[column].clone(), relation))
        });
        let is_label =
            |name: &str| self.block.label.as_ref().is_some_and(|it| casefold(it) == casefold(name));
        found.filter(|(name, _)| !is_label(name)).min_by_key(|&(_, relation)| relation)
    }

    /// Every column that will be read, and the questions that this table can answer.
    fn columns<'n>(
        &'n self,
        questions: &'n [(String, Question)],
        needs: &'n Needs,
        in_paths: &'n [(Key, String)],
        absent: &mut BTreeMap<String, String>,
    ) -> Result<(Columns<'n>, Answered<'n>), Faults> {
        let has = |name: &&String| self.files.has(name);
        let mut named: Vec<(Key, &String)> =
            self.block.among.keys().map(|name| (key(&["cohort", "where"]), name)).collect();
        named.extend(
            self.block
                .label
                .iter()
                .filter(|name| !needs.scoring || has(name))
                .map(|name| (key(&["cohort", "label"]), name)),
        );
        let mut answered = Vec::new();
        for entry @ (name, Question { label, case, control, among }) in questions {
            let read = label
                .iter()
                .chain([among, &case.among, &control.among].into_iter().flat_map(Conditions::keys));
            if !needs.scoring || read.clone().all(|name| has(&name)) {
                named.extend(
                    read.filter(|&name| Some(name) != self.block.label.as_ref())
                        .map(|column| (Question::key(name), column)),
                );
                answered.push(entry);
            }
        }
        named.extend(
            in_paths.iter().filter(|(_, name)| name != "id").map(|(key, name)| (key.clone(), name)),
        );
        for (name, column) in &needs.columns {
            if column.everywhere || has(&name) {
                named.push((column.key.clone(), name));
            } else {
                absent.extend(self.files.column(name).err().map(|message| (name.clone(), message)));
            }
        }
        let (mut columns, mut problems) = (Columns::new(), Vec::new());
        for (key, name) in named.into_iter().filter(|(_, name)| *name != "site") {
            match self.files.column(if name == "id" && !has(&name) { &self.block.id } else { name })
            {
                Ok(column) => drop(columns.insert(name, column)),
                Err(message) => problems.push((key, message)),
            }
        }
        if problems.is_empty() { Ok((columns, answered)) } else { Err(problems) }
    }
}

fn classes(
    reader: &RowReader,
    record: &Record,
    questions: &Answered,
) -> Result<BTreeMap<String, Class>, String> {
    if questions.is_empty() {
        return Ok([(String::new(), Class::Other)].into());
    }
    let class = |(name, question): &&(String, Question)| {
        Ok(reader.class(record, question)?.map(|class| (name.clone(), class)))
    };
    questions.iter().map(class).flatten_ok().collect()
}
