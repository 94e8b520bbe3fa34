//! Writes result tables, which are tab-separated and have `n/a` for missing values.

use std::borrow::Cow;

pub(crate) const MISSING: &str = "n/a";

/// Builds one result table in memory. [`crate::Table::parse_result`] reads it back.
#[derive(Clone, Debug)]
pub struct Writer {
    text: String,
    columns: usize,
    in_row: usize,
}

impl Writer {
    pub fn new<S: AsRef<str>>(header: impl IntoIterator<Item = S>) -> Self {
        let mut writer = Self { text: String::new(), columns: 0, in_row: 0 };
        for name in header {
            writer.cell(name.as_ref());
        }
        writer.columns = writer.in_row;
        writer.end_row();
        writer
    }

    /// Writes a whole row, or the rest of one begun with [`Writer::cell`].
    pub fn row(&mut self, cells: &[&dyn Field]) {
        for cell in cells {
            self.cell(*cell);
        }
        self.end_row();
    }

    pub fn cell(&mut self, cell: impl Field) -> &mut Self {
        if self.in_row > 0 {
            self.text.push('\t');
        }
        self.text.push_str(&cell.spell());
        self.in_row += 1;
        self
    }

    pub fn end_row(&mut self) {
        assert_eq!(self.in_row, self.columns, "a row has one cell for each column");
        self.text.push('\n');
        self.in_row = 0;
    }

    /// Takes what has been written so far, if that is at least so many bytes.
    pub fn take_piece(&mut self, bytes: usize) -> Option<Vec<u8>> {
        (self.text.len() >= bytes).then(|| std::mem::take(&mut self.text).into_bytes())
    }

    pub fn finish(self) -> Vec<u8> {
        self.text.into_bytes()
    }
}

/// This says what can stand in a cell: text, a number, a truth value as 1 or 0, or an `Option` of
/// one.
pub trait Field {
    fn spell(&self) -> Cow<'_, str>;
}

/// Returns the shortest spelling that reads back as the same number, or `n/a` unless it is finite.
pub fn format_number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        1e-5..1e16 => value.to_string(),
        size if size.is_finite() => format!("{value:e}"),
        _ => MISSING.to_owned(),
    }
}

impl Field for str {
    /// A leading apostrophe keeps a spreadsheet from running text as a formula.
    fn spell(&self) -> Cow<'_, str> {
        let is_formula = self.trim_start().starts_with(['=', '+', '-', '@'])
            && !self.parse().is_ok_and(f64::is_finite);
        let mut cell = Cow::from(self);
        if is_formula || self == MISSING || self.starts_with('\'') {
            cell = format!("'{self}").into();
        }
        if cell.bytes().any(|byte| matches!(byte, b'\t' | b'\n' | b'\r' | b'"')) {
            cell = format!("\"{}\"", cell.replace('"', "\"\"")).into();
        }
        cell
    }
}

pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').unwrap_or(cell)
}

impl Field for String {
    fn spell(&self) -> Cow<'_, str> {
        self.as_str().spell()
    }
}

impl Field for f64 {
    fn spell(&self) -> Cow<'_, str> {
        format_number(*self).into()
    }
}

impl Field for bool {
    fn spell(&self) -> Cow<'_, str> {
        if *self { "1" } else { "0" }.into()
    }
}

macro_rules! whole_numbers {
    ($($whole:ty),*) => {$(
        impl Field for $whole {
            fn spell(&self) -> Cow<'_, str> {
                self.to_string().into()
            }
        }
    )*};
}

whole_numbers!(usize, u64, u32, i64, i32);

impl<T: Field> Field for Option<T> {
    fn spell(&self) -> Cow<'_, str> {
        self.as_ref().map_or(MISSING.into(), Field::spell)
    }
}

impl<T: Field + ?Sized> Field for &T {
    fn spell(&self) -> Cow<'_, str> {
        (**self).spell()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Table;

    #[test]
    fn formulas_stay_text() {
        let mut writer = Writer::new(["site", "group", "n", "auc"]);
        writer.row(&[&"=1+1", &"-1", &3, &f64::NAN]);
        assert_eq!(writer.finish(), b"site\tgroup\tn\tauc\n'=1+1\t-1\t3\tn/a\n");
    }

    proptest! {
        #[test]
        fn what_is_written_reads_back(
            text in proptest::option::of("(n/a|NA|[=@'\"\t\r\n #a1,-]{0,6})"),
            number in proptest::num::f64::NORMAL,
        ) {
            let mut writer = Writer::new(["=text", "number"]);
            writer.row(&[&text, &number]);
            let table = Table::parse_result("t", &writer.finish()).unwrap();
            prop_assert_eq!(table.header(), ["=text", "number"]);
            prop_assert_eq!(table.row(0).value(0), text.as_deref());
            prop_assert_eq!(table.row(0).number(1).unwrap(), Some(number));
        }
    }
}
