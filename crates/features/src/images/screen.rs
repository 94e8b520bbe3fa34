//! Screens out codes and fill values in time series, matrices and maps. They become missing, and
//! are listed.

use itertools::Itertools;
use ndarray::{Array2, ArrayView1};
use orchestrator_imaging::regional::{Series, Square};
use orchestrator_imaging::{Space, extremes};
use orchestrator_workflow::screen::{Cause, Quantity, impossible_values};
use serde::{Deserialize, Serialize};

/// This says what stands for the column of a whole row that was filled.
const EVERY_REGION: &str = "every region";
/// This says how many of a map's voxels show what its values are like.
const SAMPLE: usize = 2000;

/// This is a cell of one of a subject's files that is taken as missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScreenedCell {
    pub file: usize,
    pub row: usize,
    pub column: String,
    pub value: f64,
    pub cause: Cause,
}

fn cause_of(found: &[(f64, Cause)], value: f64) -> Option<Cause> {
    found.iter().find(|(odd, _)| *odd == value).map(|&(_, cause)| cause)
}

/// Blanks each region's impossible values, and the volumes that are filled throughout.
pub(super) fn series(series: &mut Series, file: usize, is_transposed: bool) -> Vec<ScreenedCell> {
    let Series { values, regions, lines, .. } = series;
    let (mut found, mut column) = (Vec::new(), Vec::new());
    for (region, mut series) in values.columns_mut().into_iter().enumerate() {
        column.clear();
        column.extend(&series);
        // A constant region is missing anyway.
        let impossible = impossible_values(&column, Quantity::Unknown);
        if impossible.is_empty() || column.iter().all_equal() {
            continue;
        }
        for (volume, value) in series.iter_mut().enumerate() {
            if let Some(cause) = cause_of(&impossible, *value) {
                found.push((volume, Some(region), std::mem::replace(value, f64::NAN), cause));
            }
        }
    }
    for volume in filled_volumes(values) {
        let first = found.iter().find(|cell| cell.0 == volume).map(|cell| (cell.2, cell.3));
        let zero = values.row(volume).iter().any(|&v| v == 0.0).then_some((0.0, Cause::Zero));
        found.retain(|cell| cell.0 != volume);
        found.extend(first.or(zero).map(|(value, cause)| (volume, None, value, cause)));
        values.row_mut(volume).fill(f64::NAN);
    }
    let cell = |(volume, region, value, cause): (usize, Option<usize>, f64, Cause)| {
        let (row, column) = match is_transposed {
            true => (lines[region.unwrap_or(0)], format!("volume {}", volume + 1)),
            false => {
                (lines[volume], region.map_or(EVERY_REGION, |at| &regions[at].name).to_owned())
            }
        };
        ScreenedCell { file, row, column, value, cause }
    };
    found.into_iter().map(cell).collect()
}

/// Returns the volumes that hold nothing but gaps and zeros. AFNI writes zeros for those that it
/// censors.
fn filled_volumes(values: &Array2<f64>) -> Vec<usize> {
    let is_blank = |value: f64| value == 0.0 || value.is_nan();
    let (mut filled, measured): (Vec<usize>, Vec<usize>) =
        (0..values.nrows()).partition(|&t| values.row(t).iter().all(|&value| is_blank(value)));
    // A few regions of small whole numbers are all 0 now and then by chance.
    let share = |series: ArrayView1<f64>| {
        measured.iter().filter(|&&t| is_blank(series[t])).count() as f64 / measured.len() as f64
    };
    if !filled.is_empty() && values.columns().into_iter().map(share).product::<f64>() > 1e-4 {
        filled.retain(|&t| values.row(t).iter().all(|value| value.is_nan()));
    }
    filled
}

/// Blanks the impossible values off the diagonal, and the regions that had no signal.
pub(super) fn square(square: &mut Square, file: usize) -> Vec<ScreenedCell> {
    let both = |(i, j): (usize, usize)| [square.values[[i, j]], square.values[[j, i]]];
    let cells = square.pairs().flat_map(both).collect_vec();
    // Two regions may truly have no connection, however strong all others are.
    let mut impossible = impossible_values(&cells, Quantity::Unknown);
    impossible.retain(|&(_, cause)| cause != Cause::Zero);
    let mut found = Vec::new();
    if !impossible.is_empty() {
        for ((i, _), (j, region)) in regions(square).into_iter().cartesian_product(regions(square))
        {
            let value = square.values[[i, j]];
            if let Some(cause) = cause_of(&impossible, value).filter(|_| i != j) {
                square.values[[i, j]] = f64::NAN;
                found.push(ScreenedCell {
                    file,
                    row: square.lines[i],
                    column: region,
                    value,
                    cause,
                });
            }
        }
    }
    for place in empty_regions(square) {
        square.values.row_mut(place).fill(f64::NAN);
        square.values.column_mut(place).fill(f64::NAN);
        let (row, column) = (square.lines[place], EVERY_REGION.to_owned());
        found.push(ScreenedCell { file, row, column, value: 0.0, cause: Cause::Zero });
    }
    found
}

fn regions(square: &Square) -> Vec<(usize, String)> {
    square.places.iter().copied().zip(square.regions.iter().map(|one| one.name.clone())).collect()
}

/// Several tools give a region without a signal a correlation of 0 with every other. Among counts
/// of streamlines, or after a threshold, zeros are common and are measurements.
fn empty_regions(square: &Square) -> Vec<usize> {
    let size = |i: usize, j: usize| square.values[[i, j]].abs() + square.values[[j, i]].abs();
    let is_empty = |&i: &usize| {
        let mut sizes = square.places.iter().filter(|&&j| j != i).map(|&j| size(i, j));
        sizes.clone().all(|size| size == 0.0 || size.is_nan()) && sizes.any(|size| size == 0.0)
    };
    let empty = square.places.iter().copied().filter(is_empty).collect_vec();
    let is_other = |place: &usize| !empty.contains(place);
    let others =
        || square.pairs().filter(|(i, j)| is_other(i) && is_other(j)).map(|(i, j)| size(i, j));
    let is_dense = || 20 * others().filter(|&size| size == 0.0).count() < others().count();
    if !empty.is_empty() && others().any(|size| size.fract() > 0.0) && is_dense() {
        empty
    } else {
        Vec::new()
    }
}

/// Blanks the voxels that hold a code. Each code is listed once, with the slice of its first voxel.
///
/// A map is too large to sort. A code is its least or its greatest value, so the screen judges
/// those two beside a sample, and a suspect again beside the extremes of all other voxels.
pub(super) fn map(map: &mut [f32], space: &Space, file: usize) -> Vec<ScreenedCell> {
    let mut found = Vec::new();
    let mut ends = extremes(map, f32::NAN);
    while let Some((code, rest)) = ends.into_iter().find_map(|suspect| {
        let is_code = |others: &[f32]| {
            let sample =
                map.iter().step_by((map.len() / SAMPLE) | 1).chain(others).chain([&suspect]);
            let values =
                sample.filter(|value| value.is_normal()).map(|&value| value.into()).collect_vec();
            cause_of(&impossible_values(&values, Quantity::Unknown), suspect.into())
                == Some(Cause::Code)
        };
        let could_be = orchestrator_tables::is_code(suspect.into())
            || (suspect < 0.0 && suspect.fract() == 0.0);
        let rest = (could_be && is_code(&ends)).then(|| extremes(map, suspect))?;
        is_code(&rest).then_some((suspect, rest))
    }) {
        let (row, first) = locate(space, map.iter().position(|&value| value == code).unwrap_or(0));
        let unit = if space.grid().is_some() { "voxels" } else { "vertices" };
        let count =
            map.iter_mut().filter(|value| **value == code).map(|value| *value = f32::NAN).count();
        let column = match count {
            1 => first,
            _ => format!("{first} and {} more {unit}", count - 1),
        };
        found.push(ScreenedCell { file, row, column, value: code.into(), cause: Cause::Code });
        ends = rest;
    }
    found
}

/// Returns the slice and the name of a voxel, or the number and the structure of a vertex.
fn locate(space: &Space, offset: usize) -> (usize, String) {
    match space {
        Space::Volume(grid) => {
            let [i, j, k] = grid.voxel(offset);
            (k, format!("{i}_{j}_{k}"))
        }
        Space::Surface(members) => {
            let all = members.structures.iter();
            let mut all = all.flat_map(|it| it.members().map(|at| (at as usize, &it.name)));
            all.nth(offset).map(|(at, name)| (at, format!("{name} {at}"))).unwrap_or_default()
        }
    }
}
