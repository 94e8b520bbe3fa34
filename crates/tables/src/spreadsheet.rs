//! Rows from a workbook.

use std::io::Cursor;

use calamine::{Data, Reader, SheetType, SheetVisible};

use crate::records::Records;
use crate::text::tidy;
use crate::{Problem, fold, quote_some};

/// The rows of the sheet named `wanted`, or of the only one that holds a table.
pub(crate) fn records(bytes: &[u8], wanted: Option<&str>) -> Result<Records, Problem> {
    let broken = |cause: calamine::Error| Problem::Spreadsheet(cause.to_string());
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(broken)?;
    let (mut tables, mut is_found) = (Vec::new(), false);
    for sheet in workbook.sheets_metadata().to_vec() {
        let is_candidate = match wanted {
            Some(name) => fold(name) == fold(&sheet.name),
            None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
        };
        if !is_candidate {
            continue;
        }
        is_found = true;
        let range = workbook.worksheet_range(&sheet.name).map_err(broken)?;
        let first_line = range.start().map_or(1, |(row, _)| row as usize + 1);
        let mut records = Records::default();
        for (line, cells) in (first_line..).zip(range.rows()) {
            records.push(line, cells.iter().map(spell));
        }
        if records.len() > 0 {
            tables.push((sheet.name, records));
        }
    }
    if tables.len() > 1 {
        // A cover sheet of notes has a single column.
        let is_table = |records: &Records| records.usual_width().0 > 1;
        let names = quote_some(tables.iter().map(|(name, _)| name));
        tables.retain(|(_, records)| is_table(records));
        if tables.len() != 1 {
            return Err(Problem::SeveralSheets(names));
        }
    }
    match (tables.pop(), wanted) {
        (Some((_, records)), _) => Ok(records),
        (None, Some(name)) if !is_found => Err(Problem::NoSheet {
            name: name.to_owned(),
            sheets: quote_some(workbook.sheet_names()),
        }),
        (None, _) => Err(Problem::Empty),
    }
}

fn spell(cell: &Data) -> String {
    match cell {
        Data::String(text) => tidy(text).to_owned(),
        // As text, so that a number which the spreadsheet turned into a date is not read as 45,000.
        Data::DateTime(date) => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02}")
        }
        other => other.to_string(),
    }
}
