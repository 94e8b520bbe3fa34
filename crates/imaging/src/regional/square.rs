//! Reads ready-made region × region matrices.

use std::cmp::Ordering;
use std::collections::HashMap;

use ndarray::{Array2, Axis, s};

use super::{Arrangement, FirstRow, Sheet};
use crate::atlas::{KnownRegions, Region, are_placeholders};
use crate::measure::fisher_z;
use crate::{Error, Rules};

#[derive(Clone, Debug)]
pub struct Square {
    /// These are all of the file's rows and columns.
    pub values: Array2<f64>,
    /// This is the row and column of each region.
    pub places: Vec<usize>,
    pub regions: Vec<Region>,
    /// For each row, this holds its line in a text or its number in an array, counted from 0.
    pub lines: Vec<usize>,
    pub first_row: Option<FirstRow>,
}

impl Square {
    /// `file` stands for the file in messages.
    pub fn parse(
        file: &str,
        bytes: &[u8],
        stated: &Arrangement,
        known: &KnownRegions,
    ) -> Result<Self, Error> {
        let parse = || {
            let (mut sheet, bytes, ref stated) = Sheet::open(file, bytes, stated, true)?;
            if known.rules == Rules::Version1 {
                // That release read neither the rows' names nor CONN's.
                sheet.row_names = None;
                sheet.header.take_if(|_| bytes.starts_with(b"MATLAB"));
            }
            sheet.restore_empty_rows();
            sheet.restore_empty_edges(stated, known)?;
            let first_row = sheet.trim_square(stated, known);
            sheet.make_square()?;
            let header = match (sheet.header, sheet.row_names) {
                (None, rows) if known.rules == Rules::Current => {
                    rows.filter(|rows| !are_placeholders(rows))
                }
                (header, _) => header,
            };
            let (places, mut regions) = known.columns(sheet.values.ncols(), header.as_deref())?;
            if let (Some(names), None) = (sheet.region_names, known.names) {
                regions
                    .iter_mut()
                    .zip(&places)
                    .for_each(|(one, &at)| one.name.clone_from(&names[at]));
            }
            Ok(Self { values: sheet.values, places, regions, lines: sheet.lines.1, first_row })
        };
        parse().map_err(|error: Error| error.in_file(file))
    }

    /// Returns the rows and columns of the strict lower triangle among the regions, by rows.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let places = &self.places;
        (0..places.len()).flat_map(move |i| (0..i).map(move |j| (places[i], places[j])))
    }

    /// Returns the strict lower triangle, by rows.
    ///
    /// Where one of the file's triangles is empty, as MRtrix leaves it, the other is used.
    pub fn edges(&self, symmetrize: bool, fisher: bool) -> Result<Vec<f32>, Error> {
        let m = &self.values;
        let pairs = || self.pairs().map(|(i, j)| (i.max(j), i.min(j)));
        let is_blank = |value: f64| value == 0.0 || value.is_nan();
        let no_lower = pairs().all(|(i, j)| is_blank(m[[i, j]]));
        let no_upper = pairs().all(|(i, j)| is_blank(m[[j, i]]));
        let sizes = pairs().map(|(i, j)| m[[i, j]].abs());
        let tolerance = 1e-5 * sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
        let edge = |(i, j): (usize, usize)| {
            let (lower, upper, row, column) = (m[[i, j]], m[[j, i]], i + 1, j + 1);
            let value = if no_upper {
                lower
            } else if no_lower {
                upper
            } else if !symmetrize && (lower - upper).abs() > tolerance {
                return Err(Error::Asymmetric { row, column });
            } else {
                (lower + upper) / 2.0
            };
            if fisher && value.abs() > 1.0 + 1e-6 {
                return Err(Error::NotACorrelation { row, column, value });
            }
            let value = if fisher { fisher_z(value) } else { value } as f32;
            Ok(if value.is_finite() { value } else { f32::NAN })
        };
        let mut edges = Vec::with_capacity(self.places.len() * self.places.len() / 2);
        pairs().try_for_each(|pair| edge(pair).map(|value| edges.push(value)))?;
        Ok(edges)
    }
}

impl Sheet {
    /// pandas writes a region without a signal as a row and a column of empty cells, and such a row
    /// is skipped like any empty line. The column tells where it stood.
    fn restore_empty_rows(&mut self) {
        let ([before, after], (rows, columns)) = (self.empty_ends, self.values.dim());
        let is_empty = |column: &usize| self.values.column(*column).iter().all(|v| v.is_nan());
        let present: Vec<usize> = (0..columns).filter(|column| !is_empty(column)).collect();
        if rows < columns && present.len() == rows && self.row_names.is_none() {
            let mut values = Array2::from_elem((columns, columns), f64::NAN);
            (0..rows).for_each(|row| values.row_mut(present[row]).assign(&self.values.row(row)));
            self.values = values;
            let line =
                |row: usize| self.lines.1[present.partition_point(|&at| at < row).min(rows - 1)];
            self.lines.1 = (0..columns).map(line).collect();
        } else if rows > columns && rows <= before + columns + after {
            // The empty region's row has a name, and so was kept.
            self.restore_empty_ends(rows);
        }
    }

    /// A bare triangle without its diagonal, or a matrix whose first region has no signal, has an
    /// empty row and an empty column at its edges. Without them it is still square, and is wrong.
    fn restore_empty_edges(
        &mut self,
        stated: &Arrangement,
        known: &KnownRegions,
    ) -> Result<(), Error> {
        let ([before, after], m) = (self.empty_ends, &self.values);
        if before + after == 0 || !m.is_square() || known.rules == Rules::Version1 {
            return Ok(());
        }
        let is_blank =
            |side: Ordering| m.indexed_iter().all(|((i, j), v)| i.cmp(&j) != side || v.is_nan());
        let has_diagonal = m.diag().iter().all(|value| value.total_cmp(&m[[0, 0]]).is_eq());
        let has_one_more = known.count() == Some(m.nrows() + 1);
        let (top, left) = match (before, stated.index) {
            _ if after > 0 && !has_diagonal && is_blank(Ordering::Less) => (1, 0),
            (1, _) if !has_diagonal && is_blank(Ordering::Greater) => (0, 1),
            (1, Some(false)) => (1, 1),
            (1, None) if has_one_more => (1, 1),
            (1.., None) if known.count().is_none() && known.choice.is_some() => {
                return Err(Error::EmptyColumn);
            }
            _ => return Ok(()),
        };
        let cell = |(i, j): (usize, usize)| {
            m.get((i.wrapping_sub(top), j.wrapping_sub(left))).copied().unwrap_or(f64::NAN)
        };
        self.values = Array2::from_shape_fn((m.nrows() + 1, m.nrows() + 1), cell);
        let (lines, at) = (&mut self.lines.1, if top == 1 { 0 } else { self.values.nrows() - 2 });
        lines.insert(at, lines[at]);
        Ok(())
    }

    /// Keeps a column for each row. CONN's results have further columns, for the targets that are
    /// no source.
    fn make_square(&mut self) -> Result<(), Error> {
        let (rows, columns) = self.values.dim();
        if let (Some(header), Some(names)) = (&self.header, &self.row_names) {
            let places: HashMap<&String, usize> = header.iter().zip(0..).collect();
            let found: Option<Vec<usize>> = names.iter().map(|n| places.get(n).copied()).collect();
            if let Some(found) = found.filter(|_| places.len() == columns && rows <= columns) {
                let mut order: Vec<usize> = (0..rows).collect();
                order.sort_by_key(|&row| found[row]);
                let kept: Vec<usize> = order.iter().map(|&row| found[row]).collect();
                let values = self.values.select(Axis(0), &order).select(Axis(1), &kept);
                // Names that only count the rows may agree with the header by chance.
                let is_meant = rows == columns && !are_placeholders(names);
                if kept.is_sorted_by(|a, b| a < b) && (is_meant || is_symmetric(&values)) {
                    self.header = Some(kept.iter().map(|&at| header[at].clone()).collect());
                    self.values = values;
                    self.lines.1 = order.iter().map(|&row| self.lines.1[row]).collect();
                    return Ok(());
                }
            }
        }
        if rows > 2 && rows < columns {
            let leading = self.values.slice(s![.., ..rows]).to_owned();
            if is_symmetric(&leading) {
                self.values = leading;
                self.header.iter_mut().for_each(|names| names.truncate(rows));
            }
        }
        if self.values.is_square() { Ok(()) } else { Err(Error::NotSquare { rows, columns }) }
    }
}

/// It is false too if nothing but zeros and gaps lies off the diagonal.
fn is_symmetric(m: &Array2<f64>) -> bool {
    let mut pairs = (0..m.nrows()).flat_map(|i| (0..i).map(move |j| (m[[i, j]], m[[j, i]])));
    let agree = |(a, b): (f64, f64)| {
        a == b || (a - b).abs() <= 1e-5 * a.abs().max(1.0) || (a.is_nan() && b.is_nan())
    };
    pairs.clone().any(|(a, _)| a.abs() > 0.0) && pairs.all(agree)
}
