//! Works out what a table's columns hold from their cells.

use std::collections::BTreeMap;

use orchestrator_tables::{Row, Table, casefold_code, format_number};
use orchestrator_workflow::cohort::MISSING_CODES;

use super::words;

fn missing_code(row: Row, column: usize) -> Option<f64> {
    // Asking any other cell for its number would only build an error.
    let number = row.text(column).starts_with("-9").then(|| row.number(column).ok())???;
    MISSING_CODES.contains(&number).then_some(number)
}

/// Returns the column with the likeliest of `names` among those that pass `fits`.
pub fn named(table: &Table, names: &[&str], fits: impl Fn(usize) -> bool) -> Option<usize> {
    let ranked = table
        .header()
        .iter()
        .enumerate()
        .filter_map(|(column, name)| Some((words::rank(name, names)?, column)));
    ranked.filter(|&(_, column)| fits(column)).min().map(|(_, column)| column)
}

/// Returns the rows that have a value in the column.
pub fn known(table: &Table, column: usize) -> impl Iterator<Item = Row<'_>> {
    table
        .rows()
        .filter(move |&row| row.value(column).is_some() && missing_code(row, column).is_none())
}

/// A column's values in their first spelling, with their counts, by folded value.
pub fn values(table: &Table, column: usize) -> BTreeMap<String, (&str, usize)> {
    let mut values = BTreeMap::new();
    for value in known(table, column).map(|row| row.text(column)) {
        values.entry(casefold_code(value)).or_insert((value, 0)).1 += 1;
    }
    values
}

/// A few cells of text make no column of text. They are slips, which `check` will name.
pub fn holds_numbers(table: &Table, column: usize) -> bool {
    let numbers = known(table, column).filter(|row| row.is_numeric(column)).count();
    5 * numbers >= 4 * known(table, column).count()
}

/// Tells whether it only numbers the rows.
pub fn is_counter(table: &Table, column: usize) -> bool {
    table.is_index(column) && table.rows().all(|row| row.is_numeric(column))
}

/// Returns the codes for "missing" that stand anywhere in the table.
pub fn missing_codes(table: &Table) -> Vec<String> {
    let cells = table.rows().flat_map(|row| (0..table.header().len()).map(move |at| (row, at)));
    let found: Vec<f64> = cells.filter_map(|(row, column)| missing_code(row, column)).collect();
    MISSING_CODES.into_iter().filter(|code| found.contains(code)).map(format_number).collect()
}
