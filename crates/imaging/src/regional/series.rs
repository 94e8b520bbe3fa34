//! Reads ready-made region time series.

use ndarray::{Array2, Axis};

use super::{Arrangement, FirstRow, Sheet};
use crate::atlas::{KnownRegions, Region};
use crate::{Error, Rules};

#[derive(Clone, Debug)]
pub struct Series {
    /// This has a row for each volume, and a column for each region.
    pub values: Array2<f64>,
    pub regions: Vec<Region>,
    /// This says where in the file each volume is, or each region if it has a row for each: the
    /// line of a text, or the row of an array counted from 0.
    pub lines: Vec<usize>,
    pub first_row: Option<FirstRow>,
    /// It is false if there are more regions than volumes, and nothing shows that this is so.
    pub is_surely_upright: bool,
}

impl Series {
    /// `file` stands for the file in messages.
    pub fn parse(
        file: &str,
        bytes: &[u8],
        stated: &Arrangement,
        known: &KnownRegions,
    ) -> Result<Self, Error> {
        let parse = || {
            let (mut sheet, bytes, ref stated) = Sheet::open(file, bytes, stated, false)?;
            if stated.transpose == Some(true) {
                sheet = sheet.transposed();
            }
            let first_row = sheet.trim_series(stated, known);
            sheet.settle_empty_ends(stated, known)?;
            let is_surely_upright =
                stated.transpose.is_some() || sheet.check_orientation(file, known)?;
            let (places, regions) = known.columns(sheet.values.ncols(), sheet.header.as_deref())?;
            let cell = |(volume, at): (usize, usize)| sheet.values[[volume, places[at]]];
            let values = Array2::from_shape_fn((sheet.values.nrows(), places.len()), cell);
            let (values, lines) = match sheet.lines {
                (Axis(0), lines) if known.rules == Rules::Version1 => (values, lines),
                (Axis(0), lines) => with_empty_volumes(values, lines, &bytes),
                (_, lines) => (values, places.iter().map(|&place| lines[place]).collect()),
            };
            Ok(Self { values, regions, lines, first_row, is_surely_upright })
        };
        parse().map_err(|error: Error| error.in_file(file))
    }
}

/// Puts back the volumes that pandas wrote as `,,,`, which a table's reader skips. The volumes on
/// either side of one are no neighbours in time.
fn with_empty_volumes(
    values: Array2<f64>,
    lines: Vec<usize>,
    text: &[u8],
) -> (Array2<f64>, Vec<usize>) {
    let (first, last) = (lines[0], lines[lines.len() - 1]);
    if last - first < lines.len() {
        return (values, lines);
    }
    let is_empty_row = |line: &[u8]| {
        line.iter().all(|byte| b",;\t\r".contains(byte)) && line.len() + 1 >= values.ncols().max(3)
    };
    let between = (1..last).zip(text.split(|&byte| byte == b'\n')).skip(first);
    let mut all: Vec<usize> =
        between.filter(|(_, line)| is_empty_row(line)).map(|(at, _)| at).collect();
    all.extend(&lines);
    all.sort_unstable();
    let cell = |(volume, region): (usize, usize)| {
        lines.binary_search(&all[volume]).map_or(f64::NAN, |row| values[[row, region]])
    };
    (Array2::from_shape_fn((all.len(), values.ncols()), cell), all)
}
