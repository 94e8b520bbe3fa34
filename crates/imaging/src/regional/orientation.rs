//! Tells whether a time series has its volumes in rows.

use ndarray::{ArrayView2, Axis};

use super::Sheet;
use crate::Error;
use crate::atlas::{KnownRegions, are_placeholders};

/// Hardly any scan has fewer volumes, so fewer columns than this, under more rows, are regions.
const SHORT_SCAN: usize = 50;
/// The statistics below say nothing about fewer rows or columns.
const FEW: usize = 8;

impl Sheet {
    /// Fails if the regions seem to be in rows, and returns whether they are surely not.
    pub(super) fn check_orientation(
        &self,
        file: &str,
        known: &KnownRegions,
    ) -> Result<bool, Error> {
        let (rows, columns) = self.values.dim();
        let refuse = |cause| Err(Error::Transposed { rows, columns, cause });
        let header = self.header.as_deref();
        if header.is_some_and(|names| !are_placeholders(names)) {
            return Ok(true);
        }
        // DPABI's files have a row for each volume, and often the columns of several atlases.
        let is_dpabi = file.contains("ROISignals");
        match known.count().filter(|&count| !is_dpabi || count == columns) {
            Some(count) if count == columns && count != rows => return Ok(true),
            Some(count) if count == rows && count != columns && header.is_none() => {
                return refuse("the atlas or the labels have a region for each row");
            }
            _ => {}
        }
        if self.row_names.as_deref().is_some_and(are_region_names) {
            return refuse("its rows have names");
        }
        if columns < rows && columns < SHORT_SCAN {
            return Ok(true);
        }
        // A header that counts from 1 gives labels; pandas counts from 0 and R writes `V1`.
        let names_regions = header.is_some_and(|names| {
            let first = names[0].to_lowercase();
            first == "1" || ["roi", "region", "parcel", "mean"].iter().any(|w| first.contains(w))
        });
        match time_axis(self.values.view()) {
            Some(Axis(0)) => Ok(true),
            Some(_) => refuse("its rows behave as time series do, and its columns do not"),
            None if columns <= rows || names_regions || is_dpabi => Ok(true),
            None if rows <= SHORT_SCAN || columns >= 2 * rows => {
                refuse("that would be few volumes for so many regions")
            }
            None => Ok(false),
        }
    }
}

/// Tells whether names differ by more than their digits, as those of volumes do not.
fn are_region_names(names: &[String]) -> bool {
    let letters = |name: &String| name.chars().filter(|c| c.is_alphabetic()).collect::<String>();
    let mut stems: Vec<String> = names.iter().map(letters).collect();
    stems.sort();
    stems.dedup();
    2 * stems.len() > names.len().min(20) && stems.len() > 1
}

/// Returns the axis along which the values behave as BOLD does in time, if one clearly does.
///
/// Cleaned series have a mean of 0 in each region. Raw series have baselines that differ between
/// regions far more than a series varies. And in both, a volume resembles the one before it more
/// than a region resembles the one listed before it.
fn time_axis(values: ArrayView2<f64>) -> Option<Axis> {
    // Censored volumes and empty regions would swamp every figure, whichever way they lie.
    let mut values = values.to_owned();
    for axis in [Axis(0), Axis(1)] {
        let varies = |&at: &usize| {
            let line = values.index_axis(axis, at);
            let mut present = line.iter().filter(|value| value.is_finite());
            present.next().is_some_and(|first| present.any(|value| value != first))
        };
        let kept: Vec<usize> = (0..values.len_of(axis)).filter(varies).collect();
        if kept.len() < FEW {
            return None;
        }
        if kept.len() < values.len_of(axis) {
            values = values.select(axis, &kept);
        }
    }
    let (sum, count) = (values.iter().filter(|value| value.is_finite()))
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    values.mapv_inplace(|value| if value.is_finite() { value - sum / count } else { 0.0 });
    let means = [values.mean_axis(Axis(0))?, values.mean_axis(Axis(1))?];
    values -= &means[0];
    values -= &means[1].view().insert_axis(Axis(1));
    let squares = values.fold(0.0, |sum, value| sum + value * value);

    let variance = squares / values.len() as f64;
    // For each axis, how far the means along it differ, and how alike neighbours along it are.
    let spreads = means.map(|means| means.dot(&means) / means.len() as f64 / variance);
    let likeness = [values.view(), values.t()].map(|values| {
        let pairs = values.rows().into_iter().zip(values.rows().into_iter().skip(1));
        pairs.map(|(before, after)| before.dot(&after)).sum::<f64>() / squares
    });
    let length = |axis: usize| values.len_of(Axis(axis)) as f64;
    // The means of noise have a spread of 1 / length.
    let is_centred = |axis: usize| spreads[axis] * length(axis) < 0.1;
    let by_means = (0..2).find(|&axis| {
        (is_centred(axis) && !is_centred(1 - axis))
            || spreads[axis] > 25.0 * spreads[1 - axis].max(1.0)
    });
    // Neighbouring parcels of a fine atlas are alike too, so more is asked of the second axis.
    let by_likeness = match likeness {
        [down, across] if down > 0.15 && down > across => Some(0),
        [down, across] if across > 0.4 && across > down + 0.15 => Some(1),
        _ => None,
    };
    by_means.or(by_likeness).map(Axis)
}
