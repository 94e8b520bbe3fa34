//! Reads a table with a header.

use std::path::Path;

use crate::bounded::read_file;
use crate::names::excerpt;
use crate::number::{Notation, Reading, Unreadable};
use crate::records::{Records, SAMPLE, is_spreadsheet_error};
use crate::spreadsheet::UNCALCULATED;
use crate::{Error, Problem, casefold, is_missing, nearest, quote_some, text, writer};

/// This holds named columns of trimmed cells. Titles, comments, empty rows and repeats of the
/// header are gone.
#[derive(Clone, Debug)]
pub struct Table {
    name: String,
    header: Vec<String>,
    header_line: usize,
    records: Records,
    rows: Vec<usize>,
    notation: Notation,
    missing: Missing,
}

#[derive(Clone, Debug)]
enum Missing {
    /// The usual spellings mean "missing", and so do these codes, which are held case-folded and as
    /// numbers.
    Usual { words: Vec<String>, numbers: Vec<f64> },
    /// Only what [`crate::Writer`] writes for it means "missing".
    Written,
}

impl Table {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (name, bytes) = read_file(path)?;
        Self::parse(&name, &bytes)
    }

    /// `name` stands for the file in messages.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        Self::parse_sheet(name, bytes, None)
    }

    /// Works as [`Table::parse`] does, and chooses `sheet` if the file is a workbook.
    pub fn parse_sheet(name: &str, bytes: &[u8], sheet: Option<&str>) -> Result<Self, Error> {
        let records = Records::parse(name, bytes, sheet)?;
        let top = header_row(&records);
        let mut header: Vec<String> = records.cells(top).map(str::to_owned).collect();
        let has_id_with_hash = |row: usize| {
            let first = records.cell(row, 0);
            first.len() > 1 && !first.contains(' ') && records.width(row) == header.len()
        };
        let rows: Vec<usize> = (top + 1..records.len())
            .filter(|&row| !records.is_comment(row) || has_id_with_hash(row))
            .filter(|&row| !records.cells(row).eq(records.cells(top)))
            .collect();
        // R leaves the column of row names out of the header.
        let one_more = |&row: &usize| records.width(row) == header.len() + 1;
        if rows.iter().all(one_more) && rows.iter().any(|&row| records.extent(row) > header.len()) {
            header.insert(0, String::new());
        }
        let used = rows.iter().map(|&row| records.extent(row)).max().unwrap_or(0);
        while header.len() > used && header.last().is_some_and(String::is_empty) {
            header.pop();
        }
        for &row in &rows {
            records.check_width(name, row, header.len(), top)?;
        }
        Ok(Self {
            name: name.to_owned(),
            header,
            header_line: records.line(top),
            notation: Notation::of(&records, &rows),
            records,
            rows,
            missing: Missing::Usual { words: Vec::new(), numbers: Vec::new() },
        })
    }

    /// Reads a file that may have no header, such as an atlas's labels. Every row but `#` comments
    /// is data, columns have no names, and rows may differ in length.
    pub fn parse_headerless(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let records = Records::parse(name, bytes, None)?;
        let rows: Vec<usize> = (0..records.len()).filter(|&row| !records.is_comment(row)).collect();
        let width = rows.iter().map(|&row| records.extent(row)).max().unwrap_or(0);
        Ok(Self {
            name: name.to_owned(),
            header: vec![String::new(); width],
            header_line: 1,
            notation: Notation::of(&records, &rows),
            records,
            rows,
            missing: Missing::Usual { words: Vec::new(), numbers: Vec::new() },
        })
    }

    /// Gives back exactly what a [`crate::Writer`] was given, guessing nothing.
    pub fn parse_result(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let records = text::split(&text::decode(name, bytes)?, b'\t', usize::MAX, |cell| cell)
            .map_err(|line| Problem::OpenQuote.at(name, line))?;
        if records.len() == 0 {
            return Err(Problem::Empty.at(name, None));
        }
        let rows: Vec<usize> = (1..records.len()).collect();
        for &row in &rows {
            records.check_width(name, row, records.width(0), 0)?;
        }
        Ok(Self {
            name: name.to_owned(),
            header: records.cells(0).map(|cell| writer::unguard(cell).to_owned()).collect(),
            header_line: 1,
            notation: Notation::default(),
            records,
            rows,
            missing: Missing::Written,
        })
    }

    /// Declares more spellings of "missing". `-9999` also covers `-9999.0`.
    pub fn with_missing<S: AsRef<str>>(mut self, codes: impl IntoIterator<Item = S>) -> Self {
        let words: Vec<String> = codes.into_iter().map(|code| casefold(code.as_ref())).collect();
        let numbers = words.iter().filter_map(|code| code.parse().ok()).collect();
        self.missing = Missing::Usual { words, numbers };
        self
    }

    pub fn rename(&mut self, column: usize, name: &str) {
        name.clone_into(&mut self.header[column]);
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// An unnamed column has an empty name.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    pub fn header_line(&self) -> usize {
        self.header_line
    }

    /// Returns the number of rows below the header.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        Row { table: self, record: self.rows[index] }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.rows.iter().map(|&record| Row { table: self, record })
    }

    /// Returns the first column of this name, ignoring case and spaces unless one matches exactly.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.matching(name).first().copied()
    }

    /// Works as [`Table::find`] does, with a message if there is no such column or more than one.
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        let problem = match self.matching(name)[..] {
            [column] => return Ok(column),
            [first, second, ..] => Problem::RepeatedColumn {
                name: excerpt(name),
                first: first + 1,
                second: second + 1,
            },
            [] => {
                let names =
                    || self.header.iter().map(String::as_str).filter(|name| !name.is_empty());
                let hint = match nearest(name, names()) {
                    Some(near) if near.contains(char::REPLACEMENT_CHARACTER) => format!(
                        "`{}` lost a character because the file's encoding is not UTF-8; save it as UTF-8",
                        excerpt(near)
                    ),
                    Some(near) => format!("did you mean `{}`?", excerpt(near)),
                    None => format!("the columns are {}", quote_some(names())),
                };
                Problem::NoColumn { name: excerpt(name), hint }
            }
        };
        Err(problem.at(&self.name, self.header_line))
    }

    fn matching(&self, name: &str) -> Vec<usize> {
        let columns = || 0..self.header.len();
        let exact: Vec<usize> = columns().filter(|&at| self.header[at] == name).collect();
        if !exact.is_empty() {
            return exact;
        }
        let name = casefold(name);
        columns().filter(|&at| casefold(&self.header[at]) == name).collect()
    }

    /// Tells whether a column only numbers the rows, as pandas, R and spreadsheets add them: it has
    /// no name or the one that they give to none, or it has a counter's name and whole numbers.
    pub fn is_index(&self, column: usize) -> bool {
        const COUNTERS: [&str; 16] = [
            "",
            "x",
            "index",
            "idx",
            "level",
            "indexlevel",
            "row",
            "rowid",
            "rowname",
            "rownames",
            "rownumber",
            "no",
            "nr",
            "sno",
            "obs",
            "subbrick",
        ];
        let name = &self.header[column];
        // R and pandas number a name that comes again, as in `X.1` and `level_0`. Without the
        // separator, a name such as `X1` or `V1` is what R calls any column of a matrix.
        let (stem, _) = name
            .trim_matches('_')
            .rsplit_once(['.', '_'])
            .filter(|(_, number)| number.len() == 1 && number.parse::<u8>().is_ok_and(|n| n < 3))
            .unwrap_or((name, ""));
        let stem = stem.replace(['#', '.', '_', '-', ' '], "");
        let is_whole = |row: Row| {
            let cell = row.text(column);
            cell.strip_suffix(".0").unwrap_or(cell).parse::<u64>().is_ok()
        };
        Self::is_unnamed(name)
            || (COUNTERS.iter().any(|counter| stem.eq_ignore_ascii_case(counter))
                && self.rows().all(is_whole))
    }

    /// Tells whether a column counts the rows, whatever its name: it holds whole numbers that rise
    /// from each row to the next, with gaps only where some rows were taken out.
    pub fn counts_rows(&self, column: usize) -> bool {
        /// In a shorter table, a measurement could rise like this by chance.
        const ROWS: usize = 8;
        let mut bounds: Option<(f64, f64)> = None;
        for row in self.rows() {
            let Ok(value) = row.text(column).parse::<f64>() else { return false };
            if value.fract() != 0.0 || bounds.is_some_and(|(_, last)| value <= last) {
                return false;
            }
            bounds = Some((bounds.map_or(value, |(first, _)| first), value));
        }
        let rows = self.len() as f64;
        self.len() >= ROWS
            && bounds.is_some_and(|(first, last)| first <= rows && last - first < 2.0 * rows)
    }

    /// Fails if a column's name lost a character to a wrong encoding.
    pub fn check_name(&self, column: usize) -> Result<(), Error> {
        let damage = damage((column + 1).to_string(), &self.header[column]);
        damage.map_or(Ok(()), |problem| Err(problem.at(&self.name, self.header_line)))
    }

    pub(crate) fn is_unnamed(name: &str) -> bool {
        name.is_empty() || name.starts_with("Unnamed: ") || name.starts_with("...")
    }
}

/// Returns the first row that is about as full as the table, unless it is itself a heading over the
/// next.
fn header_row(records: &Records) -> usize {
    let sample = records.len().min(SAMPLE);
    let (width, _) = records.usual_width();
    let fits = |row: usize| records.extent(row) <= width && records.width(row) + 1 >= width;
    let fullest = (0..sample).filter(|&row| fits(row)).map(|row| records.filled(row)).max();
    let is_full = |row: usize| {
        let unnamed_index = records.cell(row, 0).is_empty() && records.extent(row) == 2;
        fits(row) && 2 * (records.filled(row) + usize::from(unnamed_index)) > fullest.unwrap_or(0)
    };
    let mut top = (0..sample).find(|&row| is_full(row)).unwrap_or(0);
    let is_names = |row: usize| {
        !records.has_number(row)
            && records.cells(row).skip(1).all(|cell| cell.is_empty() || !is_missing(cell))
    };
    while let Some(next) = (top + 1..sample).find(|&row| is_full(row))
        && next + 1 < records.len()
        && (records.filled(next) > records.filled(top) || records.is_comment(top))
        && is_names(next)
        && (records.has_number(next + 1) || records.is_comment(next))
    {
        top = next;
    }
    // Rows that all lost their last cells are reported against the real header, not read under it.
    let is_wider_header = |row: usize| records.extent(row) > width && !records.has_number(row);
    match top.checked_sub(1) {
        Some(above) if records.has_number(top) && is_wider_header(above) => above,
        _ => top,
    }
}

/// This is one row of a [`Table`].
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    table: &'a Table,
    record: usize,
}

impl<'a> Row<'a> {
    /// Lines count from 1, as an editor or a spreadsheet counts.
    pub fn line(&self) -> usize {
        self.table.records.line(self.record)
    }

    /// Returns the cell as it is spelled, even if that means "missing".
    pub fn text(&self, column: usize) -> &'a str {
        let cell = self.table.records.cell(self.record, column);
        if matches!(self.table.missing, Missing::Written) { writer::unguard(cell) } else { cell }
    }

    /// Returns `None` if the cell is missing.
    pub fn value(&self, column: usize) -> Option<&'a str> {
        let cell = self.table.records.cell(self.record, column);
        let is_absent = match &self.table.missing {
            Missing::Written => cell == writer::MISSING,
            Missing::Usual { words, .. } if words.is_empty() => is_missing(cell),
            Missing::Usual { words, numbers } => match self.table.notation.read(cell, column) {
                Ok(value) => numbers.contains(&value),
                Err(_) => is_missing(cell) || words.contains(&casefold(cell)),
            },
        };
        (!is_absent).then(|| self.text(column))
    }

    /// Returns a finite number, or `None` if the cell is missing.
    pub fn number(&self, column: usize) -> Result<Option<f64>, Error> {
        let Some(cell) = self.value(column) else { return Ok(None) };
        let number = self.table.notation.read(cell, column);
        number.map(Some).map_err(|why| self.error(why.problem(self.column_name(column), cell)))
    }

    /// Fails if the cell cannot be taken for a name or a category, because it lost a character to
    /// a wrong encoding or holds a spreadsheet's error such as `#DIV/0!`.
    pub fn check(&self, column: usize) -> Result<(), Error> {
        let problem = self.value(column).and_then(|cell| damage(self.column_name(column), cell));
        problem.map_or(Ok(()), |problem| Err(self.error(problem)))
    }

    fn column_name(&self, column: usize) -> String {
        match self.table.header[column].as_str() {
            "" => (column + 1).to_string(),
            name => format!("`{}`", excerpt(name)),
        }
    }

    fn error(&self, problem: Problem) -> Error {
        problem.at(&self.table.name, self.line())
    }

    /// Tells whether the cell is spelled as a number, even an ambiguous one.
    pub fn is_numeric(&self, column: usize) -> bool {
        Reading::of(self.text(column)) != Reading::Text
    }
}

impl Unreadable {
    pub(crate) fn problem(self, column: String, cell: &str) -> Problem {
        match self {
            Self::Text => damage(column.clone(), cell)
                .unwrap_or_else(|| Problem::NotANumber { column, text: excerpt(cell) }),
            Self::Ambiguous => Problem::AmbiguousNumber { column, text: excerpt(cell) },
        }
    }
}

/// Returns what keeps a cell's text from being what its author wrote, if anything does.
fn damage(column: String, cell: &str) -> Option<Problem> {
    // Beside the errors of the usual form, there are LibreOffice's, `#N/A` in other languages, and
    // the marks that stand for a number too wide for its column.
    let is_error = is_spreadsheet_error(cell)
        || cell.starts_with("Err:5")
        || cell.starts_with("###")
        || ["#NV", "#N/D", "#N/B"].contains(&cell);
    if cell == UNCALCULATED {
        Some(Problem::Uncalculated { column })
    } else if is_error {
        Some(Problem::FailedFormula { column, text: excerpt(cell) })
    } else {
        cell.contains(char::REPLACEMENT_CHARACTER)
            .then(|| Problem::Damaged { column, text: excerpt(cell) })
    }
}
