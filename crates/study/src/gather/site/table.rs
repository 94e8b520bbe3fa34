//! Features from tables with one row for each subject.

use std::collections::HashMap;

use bytes::Bytes;
use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::{Table, fold};
use orchestrator_task::{Digest, Failure, Products, Task};
use orchestrator_workflow::Problems;
use orchestrator_workflow::cohort::{Permission, rename};
use serde::{Deserialize, Serialize};

use super::access::globs;
use super::hashes::read_table;
use super::join::{Join, Wanted};
use super::{Access, HashedFile};
use crate::gather::part::Shape;
use crate::kind::{Kind, decode, encode};

/// Reads some tables once, for all the sites that share them. The hints are the files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadTable {
    pub files: Vec<Digest>,
    pub sheet: Option<String>,
    pub missing: Vec<String>,
    pub rename: IndexMap<String, String>,
    pub join: Join,
    pub columns: Vec<String>,
    pub drop: Vec<String>,
    /// The names that no feature may have.
    pub labels: Vec<String>,
    pub sites: Vec<Wanted>,
}

impl Kind for ReadTable {
    const NAME: &'static str = "read-table";
    const VERSION: u32 = 2;
}

/// The output `summary`. The output `values.N` is the `N`th site's matrix.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub names: Vec<String>,
    /// For each of `columns`, then each of `drop`, whether it matches a column.
    pub matched: Vec<bool>,
    pub sites: Vec<SiteSummary>,
    /// For each file, how it spells a subject.
    pub examples: Vec<Option<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct SiteSummary {
    /// For each person, whether any file has their row.
    pub present: Vec<bool>,
    /// The files that have nobody of the site.
    pub strangers: Vec<usize>,
    pub shape: Shape,
}

/// One file's part of the features.
struct Sheet {
    table: Table,
    columns: Vec<usize>,
    /// For each site, for each person.
    rows: Vec<Vec<Option<usize>>>,
    example: Option<String>,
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

    let names = distinct(
        sheets
            .iter()
            .flat_map(|sheet| sheet.columns.iter().map(|&column| &sheet.table.header()[column])),
    );
    let (mut products, mut sites, mut faults) = (Products::new(), Vec::new(), IndexMap::new());
    for (site, wanted) in request.sites.iter().enumerate() {
        let has_row = |person: usize| sheets.iter().any(|sheet| sheet.rows[site][person].is_some());
        let present: Vec<bool> = (0..wanted.people.len()).map(has_row).collect();
        let mut values = Vec::new();
        for (person, (file, sheet)) in
            present.iter().positions(|&has| has).cartesian_product(sheets.iter().enumerate())
        {
            let row = sheet.rows[site][person].map(|row| sheet.table.row(row));
            values.extend(sheet.columns.iter().map(|&column| {
                let number = row.map_or(Ok(None), |row| row.number(column));
                number
                    .map_err(|error| faults.entry((file, column)).or_insert(error))
                    .ok()
                    .flatten()
                    .unwrap_or(f64::NAN)
            }));
        }
        let (shape, bytes) = Shape::pack(&values, names.len());
        let strangers =
            sheets.iter().positions(|sheet| sheet.rows[site].iter().all(Option::is_none)).collect();
        products.insert(format!("values.{site}"), bytes);
        sites.push(SiteSummary { present, strangers, shape });
    }
    for error in faults.into_values().take(20) {
        problems.push(format!("{}, or leave the column out with `drop`", access.tell(error)));
    }
    let examples = sheets.into_iter().map(|sheet| sheet.example).collect();
    products.insert("summary".to_owned(), encode(&Summary { names, matched, sites, examples }));
    problems.or(products).map_err(Failure::input)
}

impl ReadTable {
    fn sheet(
        &self,
        table: Table,
        access: &Access,
        matched: &mut [bool],
        problems: &mut Problems,
    ) -> Result<Option<Sheet>, Failure> {
        let mut table = table.with_missing(&self.missing);
        let original = rename(&mut table, &self.rename);
        let Some(keyed) = problems.note(self.join.key(&table, &original, access)) else {
            return Ok(None);
        };
        let patterns = globs(&[&self.columns[..], &self.drop].concat(), true)?;
        let mut columns = Vec::new();
        for (column, name) in table.header().iter().enumerate() {
            // `globs` makes two of each pattern.
            let hits: Vec<usize> = patterns.matches(name).into_iter().map(|hit| hit / 2).collect();
            hits.iter().for_each(|&hit| matched[hit] = true);
            let is_wanted = (self.columns.is_empty() || !hits.is_empty())
                && hits.iter().all(|&hit| hit < self.columns.len());
            if !is_wanted
                || column == keyed.id
                || Some(column) == keyed.site
                || table.is_index(column)
            {
                continue;
            }
            if self.labels.iter().any(|label| fold(label) == fold(name)) {
                problems.push(format!(
                    "{}:{}: column `{name}` is the label, and as a feature it would give the diagnosis away; add it to `drop`",
                    table.name(),
                    table.header_line()
                ));
            } else if problems.note(access.allow_column(table.name(), &original[column])).is_some()
            {
                columns.push(column);
            }
        }
        let rows = self.sites.iter().map(|wanted| keyed.rows(wanted, problems)).collect();
        let example = keyed.example();
        Ok(Some(Sheet { table, columns, rows, example }))
    }
}

/// A name that comes again, as `eTIV` does in each of FreeSurfer's tables, becomes `eTIV#2`.
fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashMap::new();
    let number = |name: &String| {
        let mut distinct = name.clone();
        while let Some(count) = seen.get_mut(&fold(&distinct)) {
            *count += 1;
            distinct = format!("{distinct}#{count}");
        }
        seen.insert(fold(&distinct), 1);
        distinct
    };
    names.map(number).collect()
}
