//! Reads features from tables with one row for each subject.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use bytes::Bytes;
use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::{Row, Table, casefold};
use orchestrator_task::{Digest, Failure, Products, Task};
use orchestrator_workflow::Problems;
use orchestrator_workflow::cohort::{Permission, bare_id, names_people, recoded, rename};
use orchestrator_workflow::data::Conditions;
use orchestrator_workflow::screen::{Findings, Quantity};
use serde::{Deserialize, Serialize};

use super::column_choice::ColumnChoice;
use super::hashes::read_table;
use super::join::{Join, Keyed, WantedSubjects};
use super::{Access, HashedFile};
use crate::part::Shape;
use orchestrator_task::kind::{Kind, decode, encode};

/// Reads some tables once, for all the sites that share them. The hints are the files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadTable {
    pub files: Vec<Digest>,
    pub sheet: Option<String>,
    pub missing: Vec<String>,
    pub rename: IndexMap<String, String>,
    pub join: Join,
    /// This is the modality's `where`.
    pub among: Conditions,
    /// This is the cohort's `where`, which serves in its place if a table has several rows for an
    /// id.
    pub cohort_among: Conditions,
    pub columns: Vec<String>,
    pub drop: Vec<String>,
    /// For a saved model, this holds the folded names of the columns that it uses. No other column
    /// is read.
    pub only: Option<BTreeSet<String>>,
    /// These are the names that no feature may have.
    pub labels: Vec<String>,
    pub sites: Vec<WantedSubjects>,
}

impl Kind for ReadTable {
    const NAME: &'static str = "read-table";
    const VERSION: u32 = 3;
}

/// This is the output `summary`. The output `values.N` is the `N`th site's matrix.
#[derive(Serialize, Deserialize)]
pub struct TableSummary {
    pub names: Vec<String>,
    /// For each file, which of `names` it gives.
    pub spans: Vec<Range<usize>>,
    /// These are the columns that are no features because they number the rows or repeat the ids.
    pub labelling: Vec<String>,
    /// For each glob of `columns`, and then of `drop`, this says whether it matches a column.
    pub matched: Vec<bool>,
    pub sites: Vec<SiteSummary>,
    /// For each file, this says how it spells a subject.
    pub examples: Vec<Option<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct SiteSummary {
    /// For each person, whether any file has their row.
    pub present: Vec<bool>,
    /// These are the files that have nobody of the site.
    pub strangers: Vec<usize>,
    pub shape: Shape,
    /// For each file, this holds the line of each person who is present.
    pub lines: Vec<Vec<Option<usize>>>,
}

/// This is one file's part of the features.
struct TableFile {
    table: Table,
    columns: Vec<usize>,
    labelling: Vec<String>,
    /// This has an entry for each site, and within it for each person.
    rows: Vec<Vec<Option<usize>>>,
    /// These are the site and id of everyone in the file, whether they are wanted or not.
    people: HashSet<(String, String)>,
    example: Option<String>,
}

impl TableFile {
    fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|&column| &self.table.header()[column])
    }
}

/// Returns the names of all features, and which of them each file gives. Files stand side by side,
/// except that files with the same columns and with different people fill the same features.
fn arrange(sheets: &[TableFile]) -> (Vec<String>, Vec<Range<usize>>) {
    let (mut names, mut spans) = (Vec::new(), Vec::<Range<usize>>::new());
    for sheet in sheets {
        let is_continued = |span: &&Range<usize>| {
            let mut earlier = sheets.iter().zip(&spans).filter(|(_, other)| other == span);
            earlier.all(|(other, _)| {
                other.names().eq(sheet.names())
                    && !(other.people.is_empty() || sheet.people.is_empty())
                    && other.people.is_disjoint(&sheet.people)
            })
        };
        let span = spans.iter().find(is_continued).cloned().unwrap_or_else(|| {
            names.extend(sheet.names());
            names.len() - sheet.columns.len()..names.len()
        });
        spans.push(span);
    }
    (distinct(names.into_iter()), spans)
}

pub fn execute(task: &Task, _: &[Bytes], access: &Access) -> Result<Products, Failure> {
    let request = ReadTable::of(task)?;
    let files: Vec<HashedFile> = decode(&task.hints)?;
    access.allow_measure("table")?;
    request.sites.iter().try_for_each(|wanted| access.allow_site(&wanted.site))?;
    let mut problems = Problems::default();
    let mut matched = vec![false; request.columns.len() + request.drop.len()];
    let mut sheets = Vec::new();
    for (file, &digest) in files.iter().zip(&request.files) {
        let Some((table, read)) =
            problems.note(read_table(access, &file.path, request.sheet.as_deref()))
        else {
            continue;
        };
        if read != digest {
            return Err(file.changed());
        }
        sheets.extend(request.sheet(table, access, &mut matched, &mut problems)?);
    }

    let (names, spans) = arrange(&sheets);
    let (mut products, mut sites, mut faults) = (Products::new(), Vec::new(), IndexMap::new());
    for (site, wanted) in request.sites.iter().enumerate() {
        let has_row = |person: usize| sheets.iter().any(|sheet| sheet.rows[site][person].is_some());
        let present: Vec<bool> = (0..wanted.people.len()).map(has_row).collect();
        let people = present.iter().positions(|&has| has).collect_vec();
        let mut values = vec![f64::NAN; people.len() * names.len()];
        for ((place, &person), (file, sheet)) in
            people.iter().enumerate().cartesian_product(sheets.iter().enumerate())
        {
            let Some(row) = sheet.rows[site][person].map(|row| sheet.table.row(row)) else {
                continue;
            };
            let cells = &mut values[place * names.len()..][spans[file].clone()];
            for (value, &column) in cells.iter_mut().zip(&sheet.columns) {
                match row.number(column) {
                    Ok(number) => *value = number.unwrap_or(f64::NAN),
                    Err(error) => drop(faults.entry((file, column)).or_insert(error)),
                }
            }
        }
        let (shape, bytes) = Shape::pack(&values, names.len());
        let has_anyone = |span| {
            let mut own = sheets.iter().zip(&spans).filter(|&(_, other)| other == span);
            own.any(|(sheet, _)| sheet.rows[site].iter().any(Option::is_some))
        };
        let strangers = spans.iter().positions(|span| !has_anyone(span)).collect();
        products.insert(format!("values.{site}"), bytes);
        let lines = |sheet: &TableFile| {
            let rows = sheet.rows[site].iter().zip(&present).filter(|(_, has)| **has);
            rows.map(|(row, _)| row.map(|row| sheet.table.row(row).line())).collect()
        };
        let lines = sheets.iter().map(lines).collect();
        sites.push(SiteSummary { present, strangers, shape, lines });
    }
    for error in faults.into_values().take(20) {
        problems.push(format!("{}, or leave the column out with `drop`", access.tell(error)));
    }
    let labelling = sheets.iter().flat_map(|sheet| sheet.labelling.clone()).unique().collect();
    let examples = sheets.into_iter().map(|sheet| sheet.example).collect();
    let summary = TableSummary { names, spans, labelling, matched, sites, examples };
    products.insert("summary".to_owned(), encode(&summary));
    problems.or(products).map_err(Failure::input)
}

impl ReadTable {
    fn sheet(
        &self,
        table: Table,
        access: &Access,
        matched: &mut [bool],
        problems: &mut Problems,
    ) -> Result<Option<TableFile>, Failure> {
        let mut table = table.with_missing(&self.missing);
        let original = rename(&mut table, &self.rename);
        let Some(mut keyed) = problems.note(self.join.key(&table, &original, access)) else {
            return Ok(None);
        };
        let Some(chosen_by) =
            problems.note(self.choose_rows(&table, &original, &mut keyed, access))
        else {
            return Ok(None);
        };
        let choice = ColumnChoice::new(&self.columns, &self.drop)?;
        let (mut columns, mut labelling) = (Vec::new(), Vec::new());
        for (column, name) in table.header().iter().enumerate() {
            let Some(is_named) = choice.judge(name, matched) else { continue };
            if self.only.as_ref().is_some_and(|only| !only.contains(&casefold(name)))
                || column == keyed.id
                || Some(column) == keyed.site
                || table.is_index(column)
                || (!is_named && chosen_by.contains(&column))
            {
                continue;
            }
            if self.labels.iter().any(|label| casefold(label) == casefold(name)) {
                problems.push(format!(
                    "{}:{}: column `{name}` is the label or target, and as a feature it would give the answer away; add it to `drop`",
                    table.name(),
                    table.header_line()
                ));
            } else if self.only.is_none()
                && !self.columns.iter().any(|named| casefold(named) == casefold(name))
                && labels_rows(&table, column, keyed.id)
            {
                labelling.push(name.clone());
            } else {
                let named = table.check_name(column).map_err(|error| access.tell(error));
                let allowed =
                    named.and_then(|()| access.allow_column(table.name(), &original[column]));
                columns.extend(problems.note(allowed).map(|()| column));
            }
        }
        let rows = self.sites.iter().map(|wanted| keyed.rows(wanted, problems)).collect();
        let (people, example) = (keyed.people(), keyed.example());
        Ok(Some(TableFile { table, columns, labelling, rows, people, example }))
    }

    /// Applies `where`, and returns the columns that it names.
    fn choose_rows(
        &self,
        table: &Table,
        original: &[String],
        keyed: &mut Keyed,
        access: &Access,
    ) -> Result<Vec<usize>, String> {
        let mut conditions = self.among.iter().collect_vec();
        // In the cohort's own table, the rows have been chosen already.
        let is_cohort_table = self.sites.iter().any(|site| site.lines.is_some());
        if conditions.is_empty() && !is_cohort_table && keyed.repeats_ids() {
            conditions
                .extend(self.cohort_among.iter().filter(|(name, _)| table.find(name).is_some()));
        }
        // A fault in the row of someone who is not in the study is neither a reason to stop nor told.
        let people = self.sites.iter().flat_map(|site| &site.people);
        let (wanted, id): (HashSet<_>, _) = (people.map(|(id, _)| bare_id(id)).collect(), keyed.id);
        let mut columns = Vec::new();
        for (name, condition) in conditions {
            let column = table.column(name).map_err(|error| access.tell(error))?;
            access.allow_column(table.name(), &original[column])?;
            let numbers =
                table.rows().map(|row| row.number(column).ok().flatten().unwrap_or(f64::NAN));
            let bounded = numbers.filter(|_| condition.needs_numbers()).collect_vec();
            let findings = Findings::of_covariate(&bounded, &[], Quantity::of(name));
            let mut error = None;
            keyed.retain(|row| {
                let Some((text, number)) = recoded(row, column, None) else { return false };
                let checked = if condition.needs_numbers() {
                    row.number(column).map(drop)
                } else {
                    row.check(column)
                };
                error = error
                    .take()
                    .or(checked.err().filter(|_| wanted.contains(&bare_id(row.text(id)))));
                number.and_then(|number| findings.cause(number)).is_none()
                    && condition.failure(text, number).is_none()
            });
            error.map_or(Ok(()), |error| Err(access.tell(error)))?;
            columns.push(column);
        }
        Ok(columns)
    }
}

/// Tells whether a column counts the rows or holds ids. Cohorts are often numbered by diagnosis, so
/// such a column would give it away.
fn labels_rows(table: &Table, column: usize, id: usize) -> bool {
    let repeats_id = |row: Row| bare_id(row.text(column)) == bare_id(row.text(id));
    let is_whole =
        |row: Row| !row.number(column).is_ok_and(|it| it.is_some_and(|it| it.fract() != 0.0));
    table.counts_rows(column)
        || (table.len() >= 3 && table.rows().all(repeats_id))
        || (names_people(&table.header()[column]) && table.rows().all(is_whole))
}

/// A name that comes again, as `eTIV` does in each of FreeSurfer's tables, becomes `eTIV#2`.
fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashMap::new();
    let number = |name: &String| {
        let mut distinct = name.clone();
        while let Some(count) = seen.get_mut(&casefold(&distinct)) {
            *count += 1;
            distinct = format!("{distinct}#{count}");
        }
        seen.insert(casefold(&distinct), 1);
        distinct
    };
    names.map(number).collect()
}
