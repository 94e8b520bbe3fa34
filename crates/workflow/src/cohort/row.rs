//! What one row of a cohort table says.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use orchestrator_tables::{Row, is_missing};

use super::{Class, CohortTable, Member, Needs, Reading};
use crate::Key;
use crate::data::{ClassRule, Conditions, Question, Text};

/// Columns by the names that the workflow gives them.
pub(super) type Columns<'a> = HashMap<&'a str, usize>;

/// Reads the rows of one site.
pub(super) struct RowReader<'a> {
    pub table: &'a CohortTable<'a>,
    pub site: &'a str,
    pub columns: Columns<'a>,
}

impl<'a> RowReader<'a> {
    pub fn cell(&self, row: Row<'a>, name: &str) -> Option<(&'a str, Option<f64>)> {
        match name {
            "site" => Some((self.site, None)),
            _ => self.table.cell(row, *self.columns.get(name)?),
        }
    }

    /// Why a cell that has no value as a number has none.
    fn not_a_number(&self, row: Row, name: &str) -> String {
        match self.columns.get(name).map(|&column| row.number(column)) {
            Some(Err(error)) => error.to_string(),
            _ => format!(
                "{}:{}: `{name}` must be a number here",
                self.table.table().name(),
                row.line()
            ),
        }
    }

    /// How many conditions the row meets before it fails one, and that one in words.
    pub fn failure(
        &self,
        row: Row<'a>,
        conditions: &Conditions,
    ) -> Result<Option<(usize, String)>, String> {
        for (met, (name, condition)) in conditions.iter().enumerate() {
            let Some((text, number)) = self.cell(row, name) else {
                return Ok(Some((met, format!("{name} is missing"))));
            };
            if condition.needs_numbers() && number.is_none() {
                return Err(self.not_a_number(row, name));
            }
            if let Some(failure) = condition.failure(text, number) {
                return Ok(Some((met, format!("{name} {failure}"))));
            }
        }
        Ok(None)
    }

    /// `None` if the subject takes no part in the question.
    pub fn class(&self, row: Row<'a>, question: &Question) -> Result<Option<Class>, String> {
        if self.failure(row, &question.among)?.is_some() {
            return Ok(None);
        }
        let label = question.label.as_ref().and_then(|name| self.cell(row, name));
        let is_in = |rule: &ClassRule| -> Result<bool, String> {
            let has_value = label.is_some_and(|(text, number)| {
                rule.values.iter().any(|value| value.matches(text, number))
            });
            Ok((has_value || rule.values.is_empty()) && self.failure(row, &rule.among)?.is_none())
        };
        match (is_in(&question.case)?, is_in(&question.control)?) {
            (true, true) => Err(format!(
                "{}:{}: this subject is both a case and a control; narrow the `where` of one class",
                self.table.table().name(),
                row.line()
            )),
            (true, false) => Ok(Some(Class::Case)),
            (false, true) => Ok(Some(Class::Control)),
            (false, false) => Ok(Some(Class::Other)),
        }
    }

    pub fn member(
        &self,
        row: Row<'a>,
        id: String,
        classes: BTreeMap<String, Class>,
        needs: &Needs,
        in_paths: &[(Key, String)],
    ) -> Result<Member, String> {
        let mut cells = BTreeMap::new();
        for (name, column) in &needs.columns {
            let Some((text, number)) = self.cell(row, name) else { continue };
            let is_ambiguous = number.is_none()
                && text == row.text(self.columns[name.as_str()])
                && row.is_numeric(self.columns[name.as_str()]);
            if is_ambiguous && column.reading == Reading::AsFound {
                return Err(self.not_a_number(row, name));
            }
            cells.insert(name.clone(), (text.to_owned(), number));
        }
        let in_paths = in_paths.iter().filter_map(|(_, name)| {
            let text = if name == "id" { &id } else { self.cell(row, name)?.0 };
            Some((name.clone(), text.to_owned()))
        });
        let path_cells = in_paths.collect();
        let group = self.table.block.label.as_ref().and_then(|name| self.cell(row, name));
        Ok(Member {
            id,
            line: row.line(),
            group: group.map(|(text, _)| text.to_owned()),
            classes,
            cells,
            path_cells,
        })
    }
}

/// A cell after `recode`, with its value if it is a number; `None` if it is missing.
pub fn recoded<'a>(
    row: Row<'a>,
    column: usize,
    codes: Option<&'a IndexMap<String, Text>>,
) -> Option<(&'a str, Option<f64>)> {
    let text = row.value(column)?;
    let number = row.is_numeric(column).then(|| row.number(column).ok().flatten()).flatten();
    match codes.into_iter().flatten().find(|(old, _)| Text((*old).clone()).matches(text, number)) {
        None => Some((text, number)),
        Some((_, Text(new))) if is_missing(new.trim()) => None,
        Some((_, Text(new))) => {
            Some((new, new.parse().ok().filter(|value: &f64| value.is_finite())))
        }
    }
}
