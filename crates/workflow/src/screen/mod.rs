//! Finds values that cannot be measurements, in features and in covariates. It reads no label.
//!
//! It judges the cells of one column, and compares that column between sites. It flags only what is
//! beyond doubt, so that a real extreme value is kept. Start at [`Findings::of`].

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
    /// The distinct values that cannot be measurements, in rising order, each with its cause.
    pub impossible: Vec<(f64, Cause)>,
    pub units: Option<OtherUnits>,
}

impl Findings {
    /// Screens one column, in which missing values are NaN. `sites` gives the range of `values`
    /// that belongs to each site.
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
        // If a small site uses other units, its values lie far from the rest, but they are not
        // typing errors.
        impossible.retain(|&(_, cause)| cause != Cause::Far || units.is_none());
        Self { impossible, units }
    }

    /// Works like [`Findings::of`], but for a column that describes people. A dose or a symptom
    /// score is truly zero for many people, so a zero is flagged only if the column's name rules it
    /// out.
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

/// Looks up a value in a list of impossible values, which must be in rising order.
fn cause_among(impossible: &[(f64, Cause)], value: f64) -> Option<Cause> {
    let &(odd, cause) = impossible.get(impossible.partition_point(|&(odd, _)| odd < value))?;
    (odd == value).then_some(cause)
}

/// Returns consecutive ranges that have the given lengths, starting at 0.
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
    /// The modality that the cell belongs to, or `None` for a cell of the cohort table.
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
    /// The first cells that were found, up to [`Listed::LIMIT`].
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

/// Robust estimates of the centre and the spread of some values, which a few outliers do not move.
#[derive(Clone, Copy, Debug)]
struct Bulk {
    count: usize,
    median: f64,
    /// The median absolute deviation, scaled to be the standard deviation of a normal sample.
    spread: f64,
}

impl Bulk {
    /// Returns `None` if there are no values.
    fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        let middle = values.len().checked_sub(1)? / 2;
        let median = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
        values.iter_mut().for_each(|value| *value = (*value - median).abs());
        let spread = 1.4826 * *values.select_nth_unstable_by(middle, f64::total_cmp).1;
        Some(Self { count: values.len(), median, spread })
    }

    /// Tells whether the values stay so far above zero that no true measurement comes near it. That
    /// holds for the size of a cortical region, but not for a lesion or a vessel. A small sample
    /// must stay farther from zero to count.
    fn is_of_sizes(self) -> bool {
        self.clears_zero_by(2.5 + 6.0 / (self.count as f64).sqrt())
    }

    /// Tells whether the median is positive, and at least `spreads` times the spread.
    fn clears_zero_by(self, spreads: f64) -> bool {
        self.median > 0.0 && self.median >= spreads * self.spread
    }
}
