//! Finds values that cannot be measurements, in features and in covariates. It reads no label.
//!
//! It judges the cells of one column, and compares that column between sites. It takes only what
//! is beyond doubt, so that a real extreme stays.

mod cells;
mod quantity;
#[cfg(test)]
mod tests;
mod units;

use std::borrow::Cow;
use std::ops::Range;

use orchestrator_tables::format_number;
use serde::{Deserialize, Serialize};

pub use cells::impossible_values;
pub use quantity::{Quantity, is_head_size};
pub use units::OtherUnits;

/// Why a value is no measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    /// A code or a fill value, such as -9999.
    Code,
    /// A zero in a column of sizes, as FreeSurfer writes for a region that failed.
    Zero,
    /// A value that is orders of magnitude from the rest, as when a decimal point is lost.
    Far,
}

impl Cause {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Code => "a code for a missing value",
            Self::Zero => "a zero where the measurement failed",
            Self::Far => "far beyond all other values",
        }
    }
}

/// What is wrong with one column.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    /// In rising order.
    pub impossible: Vec<(f64, Cause)>,
    pub units: Option<OtherUnits>,
}

impl Findings {
    /// `sites` are the stretches of `values` that belong to each site. Missing values are NaN.
    pub fn of(values: &[f64], sites: &[Range<usize>], quantity: Quantity) -> Self {
        let mut impossible = impossible_values(values, quantity);
        let mut measured = Cow::Borrowed(values);
        for &(code, _) in impossible.iter().filter(|(_, cause)| *cause == Cause::Code) {
            measured
                .to_mut()
                .iter_mut()
                .filter(|value| **value == code)
                .for_each(|it| *it = f64::NAN);
        }
        let by_site: Vec<&[f64]> = sites.iter().map(|rows| &measured[rows.clone()]).collect();
        let units = units::other_units(&by_site, quantity);
        // The values of a small site in other units are far from the rest, but none is a slip.
        impossible.retain(|&(_, cause)| cause != Cause::Far || units.is_none());
        Self { impossible, units }
    }

    /// As [`Findings::of`], for a column that describes people. A dose or a symptom score is truly
    /// zero in many of them, so only the column's name can speak against a zero.
    pub fn of_covariate(values: &[f64], sites: &[Range<usize>], quantity: Quantity) -> Self {
        let mut findings = Self::of(values, sites, quantity);
        findings
            .impossible
            .retain(|&(_, cause)| cause != Cause::Zero || quantity != Quantity::Unknown);
        findings
    }

    pub fn cause(&self, value: f64) -> Option<Cause> {
        cause_among(&self.impossible, value)
    }
}

/// Looks a value up among impossible ones, which are in rising order.
fn cause_among(impossible: &[(f64, Cause)], value: f64) -> Option<Cause> {
    let &(odd, cause) = impossible.get(impossible.partition_point(|&(odd, _)| odd < value))?;
    (odd == value).then_some(cause)
}

/// Stretches of the given lengths, one after the other.
pub fn stretches(lengths: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let mut end = 0;
    let next = |length| {
        end += length;
        end - length..end
    };
    lengths.into_iter().map(next).collect()
}

/// A cell that the screen made missing: a row of `screened.tsv`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Screened {
    pub site: String,
    pub id: String,
    /// `None` for a cell of the cohort table.
    pub modality: Option<String>,
    pub file: String,
    /// The line of a table, counted from 1, or the row of an array, counted from 0.
    pub row: usize,
    pub column: String,
    pub value: f64,
    pub cause: Cause,
}

/// The screened cells of one modality, or of the cohort table.
#[derive(Clone, Debug, Default)]
pub struct Listed {
    /// At most [`Listed::LIMIT`] of them.
    pub cells: Vec<Screened>,
    count: usize,
}

impl Listed {
    /// More cells than this are counted, but not listed.
    pub const LIMIT: usize = 100_000;

    pub fn push(&mut self, cell: Screened) {
        self.count += 1;
        if self.cells.len() < Self::LIMIT {
            self.cells.push(cell);
        }
    }

    pub fn warning(&self) -> Option<String> {
        const SHOWN: usize = 5;
        let (source, block) = match &self.cells.first()?.modality {
            Some(name) => (name.as_str(), format!("modality.{name}")),
            None => ("the cohort table", "cohort".to_owned()),
        };
        let describe = |Screened { id, file, row, column, value, cause, .. }: &Screened| {
            let value = format_number(*value);
            format!("{file}:{row}: `{column}` holds {value} for {id} ({})", cause.describe())
        };
        let mut listed: Vec<String> = self.cells.iter().take(SHOWN).map(describe).collect();
        if self.count > SHOWN {
            listed.push(format!(
                "and {} more, which a run lists in `screened.tsv`",
                self.count - SHOWN
            ));
        }
        let found = match self.count {
            1 => "1 cell cannot be a measurement and is".to_owned(),
            count => format!("{count} cells cannot be measurements and are"),
        };
        Some(format!(
            "In {source}, {found} taken as missing: {}. To use a column's values as they are, list it under `trusted` in [{block}].",
            listed.join("; ")
        ))
    }
}

impl Extend<Screened> for Listed {
    fn extend<I: IntoIterator<Item = Screened>>(&mut self, cells: I) {
        cells.into_iter().for_each(|cell| self.push(cell));
    }
}

/// The middle and the spread of some values, which a few wild ones do not move.
#[derive(Clone, Copy, Debug)]
struct Bulk {
    count: usize,
    median: f64,
    /// The median absolute deviation, scaled to be the standard deviation of a normal sample.
    spread: f64,
}

impl Bulk {
    /// `None` if there are no values.
    fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        let middle = values.len().checked_sub(1)? / 2;
        let median = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
        values.iter_mut().for_each(|value| *value = (*value - median).abs());
        let spread = 1.4826 * *values.select_nth_unstable_by(middle, f64::total_cmp).1;
        Some(Self { count: values.len(), median, spread })
    }

    /// Whether the values keep so far from zero that no measurement comes near it, as those of a
    /// cortical region do and those of a lesion or a vessel do not. A small sample must keep farther.
    fn is_of_sizes(self) -> bool {
        self.clears_zero_by(2.5 + 6.0 / (self.count as f64).sqrt())
    }

    /// Whether the median lies at least so many spreads above zero.
    fn clears_zero_by(self, spreads: f64) -> bool {
        self.median > 0.0 && self.median >= spreads * self.spread
    }
}
