//! Reads numbers and missing values as people write them.

use std::collections::HashSet;

use crate::records::{Records, is_spreadsheet_error};

/// Tells whether a trimmed cell is one of the usual spellings of "missing". `None` is not among
/// them: it is an answer, as to "which medication?".
pub fn is_missing(cell: &str) -> bool {
    const SPELLINGS: [&str; 10] =
        ["", "n/a", "na", "nan", "-nan", "n.a.", "null", "#n/a", "<na>", "."];
    cell.len() <= 4 && SPELLINGS.iter().any(|spelling| cell.eq_ignore_ascii_case(spelling))
}

/// This says what a cell says when read alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    Text,
    /// It is a number, with the decimal mark that its spelling proves, if it proves one.
    Number(f64, Option<char>),
    /// It is ambiguous, as `1,234` is. This holds the mark, and the value if the mark sets off
    /// decimals or else thousands.
    Either {
        mark: char,
        decimals: f64,
        thousands: f64,
    },
}

impl Reading {
    pub fn of(cell: &str) -> Self {
        if cell.contains('−') {
            return Self::of(&cell.replace('−', "-"));
        }
        for (mark, other) in [('.', ','), (',', '.')] {
            let Some(decimals) = with_decimal_mark(cell, mark) else { continue };
            return match with_decimal_mark(cell, other) {
                Some(thousands) if thousands != decimals => {
                    // Whichever reading is smaller took the mark for the decimal one.
                    let (mark, decimals, thousands) = match decimals.abs() < thousands.abs() {
                        true => (mark, decimals, thousands),
                        false => (other, thousands, decimals),
                    };
                    Self::Either { mark, decimals, thousands }
                }
                Some(_) => Self::Number(decimals, None),
                None => Self::Number(decimals, Some(mark)),
            };
        }
        Self::Text
    }
}

fn plain(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Returns the value if `mark` sets off the decimals and any other mark stands between thousands.
fn with_decimal_mark(cell: &str, mark: char) -> Option<f64> {
    let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
    let digits = whole.trim_start_matches(['-', '+']);
    let mut groups = digits.split(['.', ',', ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let first = groups.next()?;
    if first.len() == digits.len() {
        return if mark == '.' { plain(cell) } else { plain(&cell.replacen(mark, ".", 1)) };
    }
    let all_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped = (1..=3).contains(&first.len())
        && all_digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && all_digits(group));
    let whole = whole.chars().filter(|c| c.is_ascii_digit() || "+-".contains(*c));
    is_grouped.then(|| plain(&format!("{}.{fraction}", whole.collect::<String>())))?
}

/// This says which decimal marks some cells prove.
#[derive(Clone, Copy, Debug, Default)]
struct Evidence {
    point: bool,
    comma: bool,
    /// This is true if there is a whole number such as 987, beside which `1.012` may well be a
    /// thousand and twelve.
    hundreds: bool,
    /// This is true if there is a number such as `1,234.5`, whose thousands are set off beyond
    /// doubt.
    grouped: bool,
}

impl Evidence {
    fn mark(self) -> Option<char> {
        (self.point != self.comma).then_some(if self.point { '.' } else { ',' })
    }
}

/// This says how one file writes its numbers. `1,234` is settled by the rest of its column, then by
/// the rest of the file, and is otherwise refused.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notation {
    /// It is empty where the file gives no cause to doubt decimal points.
    columns: Vec<Evidence>,
    file: Evidence,
    semicolons: bool,
    /// These are those of [`Records::doubtful_texts`].
    doubtful_texts: Option<HashSet<String>>,
}

pub(crate) enum Unreadable {
    Text,
    Ambiguous,
}

impl Notation {
    pub fn of(records: &Records, rows: &[usize]) -> Self {
        let mut notation = Self {
            semicolons: records.semicolons,
            doubtful_texts: records.doubtful_texts.clone(),
            ..Self::default()
        };
        if !records.semicolons && !records.has_commas() {
            return notation;
        }
        for &row in rows {
            let width = records.width(row).max(notation.columns.len());
            notation.columns.resize(width, Evidence::default());
            for (cell, column) in records.cells(row).zip(&mut notation.columns) {
                let Reading::Number(value, mark) = Reading::of(cell) else { continue };
                for evidence in [column, &mut notation.file] {
                    evidence.point |= mark == Some('.');
                    evidence.comma |= mark == Some(',');
                    evidence.grouped |= cell.matches(['.', ',']).count() > 1;
                    evidence.hundreds |= mark.is_none() && (100.0..1000.0).contains(&value.abs());
                }
            }
        }
        notation
    }

    pub fn read(&self, cell: &str, column: usize) -> Result<f64, Unreadable> {
        if self.columns.is_empty()
            && let Some(value) = plain(cell)
        {
            return Ok(value);
        }
        let (mark, decimals, thousands) = match Reading::of(cell) {
            Reading::Text => return Err(Unreadable::Text),
            Reading::Number(value, _) => return Ok(value),
            Reading::Either { mark, decimals, thousands } => (mark, decimals, thousands),
        };
        let column = self.columns.get(column).copied().unwrap_or_default();
        let is_decimal = match (column.mark(), self.file.mark()) {
            _ if self.doubtful_texts.as_ref().is_some_and(|texts| !texts.contains(cell)) => true,
            (Some(proven), _) if proven == mark => true,
            (Some(_), _) if column.grouped && self.doubtful_texts.is_none() => {
                return Ok(thousands);
            }
            // Among `2.5` and `2.61`, a stray `2,564` is no more likely thousands than a slip.
            (Some(_), _) => false,
            (None, Some(proven)) => proven == mark,
            (None, None) if self.file.comma => false,
            (None, None) if self.semicolons => !column.hundreds,
            (None, None) => mark == '.',
        };
        if is_decimal { Ok(decimals) } else { Err(Unreadable::Ambiguous) }
    }
}

impl Records {
    pub fn is_comment(&self, row: usize) -> bool {
        let first = self.cell(row, 0);
        first.starts_with('#') && !is_missing(first) && !is_spreadsheet_error(first)
    }

    pub fn has_number(&self, row: usize) -> bool {
        self.cells(row).any(|cell| Reading::of(cell) != Reading::Text)
    }
}
