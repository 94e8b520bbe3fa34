//! Reads one row of a cohort table: its cells, whether it meets the conditions, and its classes.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use orchestrator_tables::{Row, casefold, casefold_code, is_missing};

use super::files::{Files, JoinedColumn, Record};
use super::{Class, Entry, Member, NA, Needs, Place, Reading};
use crate::Key;
use crate::data::{ClassRule, Conditions, Question, Text};
use crate::screen::Findings;

/// Columns by the names that the workflow gives them.
pub(super) type Columns<'a> = HashMap<&'a str, JoinedColumn<'a>>;

/// Reads the rows of one site.
pub(super) struct RowReader<'a> {
    pub files: &'a Files<'a>,
    pub site: &'a str,
    pub columns: Columns<'a>,
    /// For each column that was screened, the values that are treated as missing.
    pub screened: BTreeMap<&'a str, Findings>,
}

impl<'a> RowReader<'a> {
    /// Reads a cell after `recode`, without applying the screen. Returns `None` if it is missing.
    pub fn unscreened(&self, record: &Record, name: &str) -> Result<Option<Entry>, String> {
        if name == "site" {
            let (text, place) = (self.site.to_owned(), self.place(record[0]));
            return Ok(Some(Entry { text, number: None, place }));
        }
        let Some(column) = self.columns.get(name) else { return Ok(None) };
        let mut found: Option<Entry> = None;
        for (file, row, at) in self.files.cells(record, column) {
            let Some((text, number)) = recoded(row, at, column.codes) else { continue };
            if text == row.text(at) {
                row.check(at).map_err(|error| self.files.permission.tell(error))?;
            }
            let place = Place { file, line: row.line() };
            let first = found.get_or_insert_with(|| Entry { text: text.to_owned(), number, place });
            if first.place != place && casefold_code(&first.text) != casefold_code(text) {
                return Err(format!(
                    "{}: `{name}` differs from that of the same id at {}; correct one, or if the \
                     files hold different people, give each site its own `table` under [site.NAME.cohort]",
                    self.locate(place),
                    self.locate(first.place)
                ));
            }
        }
        Ok(found)
    }

    pub fn cell(&self, record: &Record, name: &str) -> Result<Option<Entry>, String> {
        let cause = |entry: &Entry| self.screened.get(name)?.cause(entry.number?);
        Ok(self.unscreened(record, name)?.filter(|entry| cause(entry).is_none()))
    }

    fn place(&self, (file, row): (usize, usize)) -> Place {
        Place { file, line: self.files.tables[file].row(row).line() }
    }

    fn locate(&self, Place { file, line }: Place) -> String {
        format!("{}:{line}", self.files.tables[file].name())
    }

    /// If the file's cell cannot be read as a number, returns the error's message, and whether the
    /// cell nevertheless looks like a number.
    fn number_error(&self, record: &Record, name: &str, entry: &Entry) -> Option<(String, bool)> {
        let mut cells = self.files.cells(record, self.columns.get(name)?);
        let (_, row, at) = cells.find(|&(_, row, at)| row.text(at) == entry.text)?;
        Some((row.number(at).err()?.to_string(), row.is_numeric(at)))
    }

    /// If the row fails a condition, returns how many it met before that one, and the failure in
    /// words. A cell that cannot be judged is an error only if the row fails no other condition.
    pub fn failure(
        &self,
        record: &Record,
        conditions: &Conditions,
    ) -> Result<Option<(usize, String)>, String> {
        let mut error = None;
        for (met, (name, condition)) in conditions.iter().enumerate() {
            let failure = match self.cell(record, name) {
                Ok(None) => Some("is missing".to_owned()),
                Ok(Some(entry)) if condition.needs_numbers() && entry.number.is_none() => {
                    let place = self.locate(entry.place);
                    error.get_or_insert(self.number_error(record, name, &entry).map_or_else(
                        || format!("{place}: `{name}` must be a number here"),
                        |(message, _)| message,
                    ));
                    None
                }
                Ok(Some(entry)) => condition.failure(&entry.text, entry.number),
                Err(message) => {
                    error.get_or_insert(message);
                    None
                }
            };
            if let Some(failure) = failure {
                return Ok(Some((met, format!("{name} {failure}"))));
            }
        }
        error.map_or(Ok(None), Err)
    }

    pub fn label(&self, record: &Record, label: &Option<String>) -> Result<Option<Entry>, String> {
        label.as_ref().map_or(Ok(None), |name| self.cell(record, name))
    }

    /// Returns the subject's class, or `None` if the subject takes no part in the question.
    pub fn class(&self, record: &Record, question: &Question) -> Result<Option<Class>, String> {
        if self.failure(record, &question.among)?.is_some() {
            return Ok(None);
        }
        let label = self.label(record, &question.label)?;
        let is_in = |rule: &ClassRule| -> Result<bool, String> {
            let has_value = label.as_ref().is_some_and(|label| {
                rule.values.iter().any(|value| value.matches(&label.text, label.number))
            });
            Ok((has_value || rule.values.is_empty())
                && self.failure(record, &rule.among)?.is_none())
        };
        match (is_in(&question.case)?, is_in(&question.control)?) {
            (true, true) => Err(format!(
                "{}: this subject is both a case and a control; narrow the `where` of one class",
                self.files.locate(record)
            )),
            (true, false) => Ok(Some(Class::Case)),
            (false, true) => Ok(Some(Class::Control)),
            (false, false) => Ok(Some(Class::Other)),
        }
    }

    /// Makes a member with its cells filled in. The caller adds its labels and classes.
    pub fn member(
        &self,
        record: &Record,
        id: &str,
        needs: &Needs,
        in_paths: &[(Key, String)],
    ) -> Result<Member, String> {
        for (_, row, at) in self.files.cells(record, &self.files.id) {
            row.check(at).map_err(|error| self.files.permission.tell(error))?;
        }
        let places = record.iter().map(|&part| self.place(part)).collect();
        let mut member = Member { id: id.to_owned(), places, ..Member::default() };
        for (name, column) in &needs.columns {
            let Some(entry) = self.cell(record, name)? else { continue };
            let may_be_ambiguous = entry.number.is_none() && column.reading == Reading::AsFound;
            if may_be_ambiguous
                && let Some((message, true)) = self.number_error(record, name, &entry)
            {
                return Err(message);
            }
            member.cells.insert(name.clone(), entry);
        }
        for (_, name) in in_paths {
            let text = match name.as_str() {
                "id" => Some(id.to_owned()),
                _ => self.cell(record, name)?.map(|entry| entry.text),
            };
            member.path_cells.extend(text.map(|text| (name.clone(), text)));
        }
        Ok(member)
    }
}

/// Returns a cell's text after `recode`, with its value if it is a number, or `None` if it is
/// missing. `recode` can also give a value to a cell that would otherwise be missing, such as `NA`.
pub fn recoded<'a>(
    row: Row<'a>,
    column: usize,
    codes: Option<&'a IndexMap<String, Text>>,
) -> Option<(&'a str, Option<f64>)> {
    let text = row.text(column);
    let number = row.is_numeric(column).then(|| row.number(column).ok().flatten()).flatten();
    // A code that is listed under `missing` stays missing.
    let codes = codes.filter(|_| row.value(column).is_some() || is_missing(text));
    match codes.into_iter().flatten().find(|(old, _)| Text((*old).clone()).matches(text, number)) {
        None => Some((row.value(column)?, number)),
        Some((_, Text(new))) if is_missing(new.trim()) => None,
        Some((_, Text(new))) => {
            Some((new, new.parse().ok().filter(|value: &f64| value.is_finite())))
        }
    }
}

/// Returns the site that a row names. `NA` is returned as text and not as missing, since it may be
/// a site's name.
pub fn site_cell<'a>(
    row: Row<'a>,
    column: usize,
    codes: Option<&'a IndexMap<String, Text>>,
) -> Option<&'a str> {
    let is_recoded = || codes.into_iter().flatten().any(|(old, _)| casefold(old) == NA);
    let is_na = |text: &&str| text.eq_ignore_ascii_case(NA) && !is_recoded();
    recoded(row, column, codes).map(|(text, _)| text).or(Some(row.text(column)).filter(is_na))
}
