//! Tells a row of labels, or a column that counts the rows, from measurements.

use std::collections::HashSet;

use ndarray::{ArrayView1, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::{Arrangement, Sheet};
use crate::Error;
use crate::atlas::KnownRegions;

/// So many measurements rise by chance once in 40,320 files.
const LONG_RISE: usize = 8;

/// This is a first row of whole numbers that one file cannot show to be labels, though they may be.
/// Other subjects' files can: labels are the same in all of them, and measurements are not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstRow {
    /// These are hashes of the first row, and of three rows below it.
    hashes: [u64; 4],
    /// This says whether the file must not be read unless that is settled.
    pub is_doubtful: bool,
}

impl FirstRow {
    fn of(values: ArrayView2<f64>, is_doubtful: bool) -> Self {
        let hash = |row: usize| {
            let mut hasher = blake3::Hasher::new();
            values.row(row).iter().for_each(|value| _ = hasher.update(&value.to_le_bytes()));
            u64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("32 bytes"))
        };
        let last = values.nrows() - 1;
        Self { hashes: [0, 1, last.div_ceil(2), last].map(hash), is_doubtful }
    }

    /// Returns the same for files whose first rows are the same.
    pub fn key(&self) -> u64 {
        self.hashes[0]
    }

    /// Tells whether two files have different measurements under their first rows, and are no
    /// copies.
    pub fn differs_below(&self, other: &Self) -> bool {
        (1..4).all(|row| self.hashes[row] != other.hashes[row])
    }
}

#[derive(Clone, Copy, PartialEq)]
enum FirstRowKind {
    Labels,
    /// Nothing speaks for labels, except perhaps other files.
    LikelyData,
    Doubtful,
    Data,
}

impl Sheet {
    /// Takes a header and columns that count the volumes off a time series.
    pub(super) fn trim_series(
        &mut self,
        stated: &Arrangement,
        known: &KnownRegions,
    ) -> Option<FirstRow> {
        self.trim_as_stated(stated);
        // Where every column rises, as in made-up series, none stands out as a count.
        let has_noise = self.values.columns().into_iter().any(|column| !rises(column));
        while stated.index != Some(false) && has_noise && self.values.ncols() > 2 {
            if counts_rows(self.values.view()) {
                self.take_first(Axis(1));
            } else if counts_rows(self.values.slice(s![.., ..;-1])) {
                self.values.slice_collapse(s![.., ..-1]);
                self.header.iter_mut().for_each(|names| drop(names.pop()));
            } else {
                break;
            }
        }
        if self.header.is_some() || stated.header.is_some() || self.values.nrows() < 2 {
            return None;
        }
        let row = judge_series(self.values.view(), known);
        self.act_on(row)
    }

    /// Takes a header and a column of labels off a matrix.
    pub(super) fn trim_square(
        &mut self,
        stated: &Arrangement,
        known: &KnownRegions,
    ) -> Option<FirstRow> {
        self.trim_as_stated(stated);
        let (rows, columns) = self.values.dim();
        let may_have_header = self.header.is_none() && stated.header.is_none() && rows > 2;
        let may_have_index = stated.index.is_none() && columns > 2;
        let mut first_row = None;
        if may_have_header && rows == columns + 1 && are_labels(self.values.row(0)) {
            self.take_first(Axis(0));
        } else if may_have_header && may_have_index && rows == columns {
            first_row = self.act_on(judge_square(self.values.view(), known));
        }
        let (rows, columns) = self.values.dim();
        if may_have_index && columns == rows + 1 && are_labels(self.values.column(0)) {
            self.take_first(Axis(1));
        }
        first_row
    }

    fn trim_as_stated(&mut self, stated: &Arrangement) {
        if stated.header == Some(true) && self.header.is_none() && self.values.nrows() > 1 {
            self.take_first(Axis(0));
        }
        let has_index = self.row_names.is_some() || self.empty_ends[0] > 0;
        if stated.index == Some(true) && !has_index && self.values.ncols() > 1 {
            self.take_first(Axis(1));
        }
    }

    fn act_on(&mut self, row: FirstRowKind) -> Option<FirstRow> {
        if row == FirstRowKind::Labels {
            self.take_first(Axis(0));
        }
        matches!(row, FirstRowKind::LikelyData | FirstRowKind::Doubtful)
            .then(|| FirstRow::of(self.values.view(), row == FirstRowKind::Doubtful))
    }

    /// An empty first column is a spreadsheet's margin, or a region without a signal.
    pub(super) fn settle_empty_ends(
        &mut self,
        stated: &Arrangement,
        known: &KnownRegions,
    ) -> Result<(), Error> {
        let before = self.empty_ends[0];
        match (known.count(), stated.index) {
            (Some(count), _) => self.restore_empty_ends(count),
            (None, Some(false)) => self.restore_empty_ends(self.values.ncols() + before),
            (None, None) if before > 0 && known.choice.is_some() => return Err(Error::EmptyColumn),
            (None, _) => {}
        }
        Ok(())
    }
}

fn is_whole(value: f64) -> bool {
    value.fract() == 0.0
}

fn are_labels(values: ArrayView1<f64>) -> bool {
    let mut seen = HashSet::new();
    values.iter().all(|&value| is_whole(value) && value >= 0.0 && seen.insert(value as u64))
}

fn rises(values: ArrayView1<f64>) -> bool {
    values.iter().is_sorted_by(|a, b| a < b)
}

/// Tells whether the values are 0, 1, 2 and so on, or 1, 2, 3.
fn is_count(values: ArrayView1<f64>) -> bool {
    [0.0, 1.0].contains(&values[0])
        && (0..).zip(values).all(|(step, &value)| value == values[0] + f64::from(step))
}

/// Returns how likely `count` measurements like these are all whole numbers.
fn chance_of_whole(measurements: ArrayView2<f64>, count: usize) -> f64 {
    let sample = measurements.iter().filter(|value| value.is_finite()).take(2000);
    let (whole, all) =
        sample.fold((1.0, 1.0), |(whole, all), &v| (whole + f64::from(is_whole(v)), all + 1.0));
    (whole / all).powi(count as i32)
}

/// Tells whether the first column is a count of the rows, their times or their labels. Its first
/// cell is left aside, since that may belong to a header.
fn counts_rows(values: ArrayView2<f64>) -> bool {
    if values.nrows() < 5 {
        return false;
    }
    let (column, rest) = (values.slice(s![1.., 0]), values.slice(s![1.., 1..]));
    let step = (column[column.len() - 1] - column[0]) / (column.len() - 1) as f64;
    // Times such as 0.72, 1.44 and 2.16 may have been rounded.
    let is_even =
        |(at, value): (usize, &f64)| (value - column[0] - at as f64 * step).abs() < 0.02 * step;
    column.iter().enumerate().all(is_even)
        || (are_labels(column)
            && (chance_of_whole(rest, column.len()) < 1e-6
                || (column.len() > LONG_RISE && rises(column))))
}

fn judge_series(values: ArrayView2<f64>, known: &KnownRegions) -> FirstRowKind {
    let (row, rest) = (values.row(0), values.slice(s![1.., ..]));
    if row.len() < 2 || !row.iter().all(|&value| is_whole(value)) {
        return FirstRowKind::Data;
    }
    let chance = chance_of_whole(rest, row.len());
    if !are_labels(row) {
        // A volume that was filled holds one value, or that and the zeros of empty regions.
        let distinct: HashSet<i64> = row.iter().map(|&value| value as i64).collect();
        return if chance < 1e-6 && distinct.len() > 2 {
            FirstRowKind::Doubtful
        } else {
            FirstRowKind::Data
        };
    }
    let is_outside = |(&value, column): (&f64, ArrayView1<f64>)| {
        let (low, high) = column.fold((f64::MAX, f64::MIN), |(l, h), &v| (v.min(l), v.max(h)));
        value < low - (high - low) / 2.0 || value > high + (high - low) / 2.0
    };
    let is_unlike =
        2 * row.iter().zip(rest.columns()).filter(|&at| is_outside(at)).count() > row.len();
    // Regions may have rising baselines, and then every row rises.
    let rises_alone = rises(row) && !rest.rows().into_iter().take(3).any(rises);
    let is_expected = is_count(row) || known.has_labels(row.iter().copied());
    if chance < 1e-3
        || (is_expected && (row.len() > 2 || is_unlike || chance < 0.05))
        || (rises_alone && row.len() >= if is_unlike { 5 } else { LONG_RISE })
    {
        FirstRowKind::Labels
    } else if is_expected || is_unlike || chance < 0.05 {
        FirstRowKind::Doubtful
    } else {
        FirstRowKind::LikelyData
    }
}

/// A symmetric matrix under a header and beside an index is again a symmetric matrix, so its shape
/// says nothing.
fn judge_square(values: ArrayView2<f64>, known: &KnownRegions) -> FirstRowKind {
    let (row, column) = (values.slice(s![0, 1..]), values.slice(s![1.., 0]));
    let (corner, rest) = (values[[0, 0]], values.slice(s![1.., 1..]));
    if !are_labels(row) || !are_labels(column) || known.count() == Some(values.nrows()) {
        return FirstRowKind::Data;
    }
    let diagonal = rest.diag();
    let is_odd_corner = match corner.is_nan() {
        true => !diagonal.iter().any(|value| value.is_nan()),
        false => corner == 0.0 && diagonal.iter().all(|&value| value == 1.0),
    };
    let has_fractions = rest.iter().any(|&value| value.is_finite() && !is_whole(value));
    let is_rising = rises(row) && rises(column);
    if is_odd_corner
        || has_fractions
        || known.count() == Some(row.len())
        || (is_rising && row.len() >= LONG_RISE)
        || (is_count(row) && is_count(column) && (corner.is_nan() || row[0] == 0.0))
    {
        FirstRowKind::Labels
    } else if is_count(row) || (is_rising && row.len() >= 5) {
        FirstRowKind::Doubtful
    } else {
        FirstRowKind::LikelyData
    }
}
