//! Reads rows from a workbook.

use std::collections::HashSet;
use std::io::{Cursor, Read, Seek};

use calamine::{Data, Dimensions, Range, Reader, SheetType, SheetVisible, Sheets};

use crate::bounded::MAX_BYTES;
use crate::number::Reading;
use crate::records::Records;
use crate::text::tidy;
use crate::{Problem, casefold, quote_some};

/// Stands in a cell whose formula has no stored result, as in a workbook that a script wrote.
pub(crate) const UNCALCULATED: &str = "#UNCALCULATED!";

/// Returns the rows of the sheet named `wanted`, or of the only one that holds a table.
pub(crate) fn records(bytes: &[u8], wanted: Option<&str>) -> Result<Records, Problem> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(broken)?;
    if matches!(workbook, Sheets::Ods(_)) && ods_merges_rows(bytes) {
        return Err(Problem::MergedCells);
    }
    let (mut tables, mut is_found) = (Vec::new(), false);
    for sheet in workbook.sheets_metadata().to_vec() {
        let is_candidate = match wanted {
            Some(name) => casefold(name) == casefold(&sheet.name),
            None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
        };
        if !is_candidate {
            continue;
        }
        is_found = true;
        let mut range = workbook.worksheet_range(&sheet.name).map_err(broken)?;
        mark_uncalculated(&mut workbook, &sheet.name, &mut range);
        for merged in merged_cells(&mut workbook, &sheet.name).map_err(broken)? {
            fill_merged(&mut range, merged);
        }
        let records = spell_all(&range);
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

fn broken(cause: calamine::Error) -> Problem {
    Problem::Spreadsheet(cause.to_string())
}

fn merged_cells<R: Read + Seek>(
    workbook: &mut Sheets<R>,
    sheet: &str,
) -> Result<Vec<Dimensions>, calamine::Error> {
    Ok(match workbook {
        Sheets::Xlsx(workbook) => workbook.merge_cells_by_sheet_name(sheet)?,
        Sheets::Xlsb(workbook) => workbook.merge_cells_by_sheet_name(sheet)?,
        Sheets::Xls(workbook) => workbook.merge_cells_by_sheet_name(sheet)?,
        Sheets::Ods(_) => Vec::new(),
    })
}

/// The library does not say which cells of an `.ods` file are merged, so this finds out whether any is.
fn ods_merges_rows(bytes: &[u8]) -> bool {
    let read = || {
        let (mut archive, mut xml) = (zip::ZipArchive::new(Cursor::new(bytes)).ok()?, Vec::new());
        archive.by_name("content.xml").ok()?.take(MAX_BYTES).read_to_end(&mut xml).ok()?;
        Some(xml)
    };
    const ATTRIBUTE: &[u8] = b"number-rows-spanned=\"";
    let xml = read().unwrap_or_default();
    memchr::memmem::find_iter(&xml, ATTRIBUTE)
        .any(|at| !xml[at + ATTRIBUTE.len()..].starts_with(b"1\""))
}

/// A merged cell stores its value only at its top left, and shows it for all its rows. Text stays
/// in the first column, since text that spans columns is a title or a remark.
fn fill_merged(range: &mut Range<Data>, Dimensions { start, end }: Dimensions) {
    let (Some(value), Some(last)) = (range.get_value(start).cloned(), range.end()) else { return };
    let is_number = matches!(value, Data::Float(_) | Data::Int(_));
    let last_column = if is_number { end.1.min(last.1) } else { start.1 };
    for row in start.0..=end.0.min(last.0) {
        (start.1..=last_column).for_each(|column| range.set_value((row, column), value.clone()));
    }
}

/// A formula without a stored result would otherwise pass for an empty cell.
fn mark_uncalculated<R: Read + Seek>(
    workbook: &mut Sheets<R>,
    sheet: &str,
    range: &mut Range<Data>,
) {
    let may_have_some =
        matches!(workbook, Sheets::Xlsx(_)) && range.cells().any(|(.., cell)| *cell == Data::Empty);
    let formulas = may_have_some.then(|| workbook.worksheet_formula(sheet).ok()).flatten();
    let Some((formulas, start)) = formulas.as_ref().and_then(|all| Some((all, all.start()?)))
    else {
        return;
    };
    for (row, column, _) in formulas.used_cells() {
        let place = (start.0 + row as u32, start.1 + column as u32);
        if range.get_value(place) == Some(&Data::Empty) {
            range.set_value(place, Data::String(UNCALCULATED.to_owned()));
        }
    }
}

fn spell_all(range: &Range<Data>) -> Records {
    let first_line = range.start().map_or(1, |(row, _)| row as usize + 1);
    let (mut records, mut doubtful, mut has_numbers) = (Records::default(), HashSet::new(), false);
    for (line, cells) in (first_line..).zip(range.rows()) {
        for cell in cells {
            match cell {
                Data::Float(_) | Data::Int(_) => has_numbers = true,
                Data::String(text) if matches!(Reading::of(tidy(text)), Reading::Either { .. }) => {
                    doubtful.insert(tidy(text).to_owned());
                }
                _ => {}
            }
        }
        records.push(line, cells.iter().map(spell));
    }
    records.doubtful_texts = has_numbers.then_some(doubtful);
    records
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
