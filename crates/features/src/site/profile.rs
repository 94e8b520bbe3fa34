//! Makes one pass over a site's matrix, for all that the driver must know without reading it.

use std::ops::Range;

use bytes::Bytes;
use itertools::Itertools;
use orchestrator_imaging::measure::likeness;
use orchestrator_learn::metrics::Metric;
use orchestrator_learn::metrics::number::Moments;
use orchestrator_task::{Digest, Failure, Products, Task};
use orchestrator_workflow::cohort::Support;
use serde::{Deserialize, Serialize};

use super::Access;
use crate::part::{FeatureRow, Shape, count_missing};
use orchestrator_task::kind::{Kind, encode};

/// The inputs are the parts of the matrix.
#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub parts: Vec<Shape>,
    pub max_missing: f64,
    /// For a measure of images, this holds the missing share that it gave for each row.
    pub measured: Option<Vec<f64>>,
    /// For each pair of classes, this holds each row's label. It is empty for a measure of images,
    /// which cannot copy one.
    pub labels: Vec<Vec<Option<bool>>>,
    /// The same for each target that is a number.
    pub numbers: Vec<Vec<Option<f64>>>,
}

impl Kind for Profile {
    const NAME: &'static str = "profile";
    const VERSION: u32 = 5;
}

/// This is the output `findings`.
#[derive(Serialize, Deserialize)]
pub struct ProfileSummary {
    pub rows: Vec<RowSummary>,
    /// These are stretches of columns, and how many of the rows that stay miss each.
    pub gaps: Vec<(Range<usize>, usize)>,
    /// These are stretches of columns in which the rows that stay have one value. There are none if
    /// those rows are too few.
    pub constant: Vec<Range<usize>>,
    /// For each pair whose classes are both here, this holds the columns that may copy its label.
    pub suspects: Vec<Option<Vec<(usize, Support)>>>,
    /// The columns that copy a target that is a number.
    pub copies: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct RowSummary {
    /// This is the missing share, where that is too much.
    pub too_sparse: Option<f64>,
    /// This says whether a cell is missing that others at the site have.
    pub has_gaps: bool,
    /// It is `None` if two people could well have these same values.
    pub fingerprint: Option<Digest>,
    pub likeness: Option<f64>,
}

pub fn execute(task: &Task, inputs: &[Bytes], _: &Access) -> Result<Products, Failure> {
    let profile = Profile::of(task)?;
    let rows: Vec<FeatureRow> = profile
        .parts
        .iter()
        .zip(inputs)
        .map(|(shape, bytes)| shape.rows(bytes))
        .flatten_ok()
        .try_collect()?;
    let width = profile.parts.first().map_or(0, |shape| shape.width);
    let is_consistent = profile.parts.iter().all(|shape| shape.width == width)
        && profile
            .measured
            .iter()
            .map(Vec::len)
            .chain(profile.labels.iter().map(Vec::len))
            .chain(profile.numbers.iter().map(Vec::len))
            .all(|count| count == rows.len());
    if !is_consistent {
        return Err(Failure::system("the parts of a matrix do not fit together"));
    }
    // A part of one row is named by that row's hash.
    let digests = profile.parts.iter().zip(&task.inputs).flat_map(|(shape, input)| {
        std::iter::repeat_n((shape.rows == 1).then_some(input.digest), shape.rows)
    });
    let findings = profile.examine(&rows, &digests.collect_vec(), width);
    Ok([("findings".to_owned(), encode(&findings))].into())
}

impl Profile {
    /// `digests` has the hash of each row's bytes, where it is known.
    fn examine(
        &self,
        rows: &[FeatureRow],
        digests: &[Option<Digest>],
        width: usize,
    ) -> ProfileSummary {
        let mut gaps = vec![0usize; width];
        let scan = |(row, &digest): (&FeatureRow, _)| {
            let missing = visit_gaps(row, &mut gaps, |count| count + 1);
            (missing, fingerprint(row, digest, width))
        };
        let scanned: Vec<_> = rows.iter().zip(digests).map(scan).collect();

        // Features that the whole site lacks are dropped rather than held against its subjects,
        // unless the site is too small to tell, or the study would lose most features to it.
        let lacking = gaps.iter().filter(|&&count| count == rows.len()).count();
        let excused = if rows.len() >= 3 && 2 * lacking <= width { lacking } else { 0 };
        let too_sparse: Vec<Option<f64>> = scanned
            .iter()
            .enumerate()
            .map(|(at, &(missing, _))| {
                let counted = (missing - excused) as f64 / (width - excused) as f64;
                let share = match &self.measured {
                    Some(measured) if missing == 0 => measured[at],
                    Some(measured) => measured[at].min(counted),
                    None => counted,
                };
                (share > self.max_missing || missing == width).then_some(share)
            })
            .collect();
        for (row, _) in rows.iter().zip(&too_sparse).filter(|(_, share)| share.is_some()) {
            visit_gaps(row, &mut gaps, |count| count - 1);
        }
        let staying: Vec<usize> = too_sparse.iter().positions(Option::is_none).collect();
        let lacking = gaps.iter().filter(|&&count| count == staying.len()).count();

        let mut findings: Vec<RowSummary> = scanned
            .into_iter()
            .zip(too_sparse)
            .map(|((missing, fingerprint), too_sparse)| RowSummary {
                too_sparse,
                has_gaps: missing > lacking,
                fingerprint,
                likeness: None,
            })
            .collect();
        if self.measured.is_some() && !staying.is_empty() {
            let singles: Vec<_> = staying.iter().map(|&at| rows[at].singles()).collect();
            let likeness = likeness(&singles.iter().map(AsRef::as_ref).collect_vec());
            staying
                .iter()
                .zip(likeness)
                .for_each(|(&at, likeness)| findings[at].likeness = Some(likeness));
        }
        let suspects = self.labels.iter().map(|labels| {
            let labelled =
                staying.iter().filter_map(|&at| Some((labels[at]?, rows[at]))).collect_vec();
            suspects(&labelled, width)
        });
        let copies = self.numbers.iter().flat_map(|numbers| {
            let known =
                staying.iter().filter_map(|&at| Some((numbers[at]?, rows[at]))).collect_vec();
            (0..width).filter(move |&column| copies_number(&known, column))
        });
        ProfileSummary {
            copies: copies.collect(),
            rows: findings,
            gaps: stretches(&gaps),
            constant: constant(&staying.iter().map(|&at| rows[at]).collect_vec(), width),
            suspects: suspects.collect(),
        }
    }
}

/// Changes the count of each column that the row misses, and returns how many those are.
fn visit_gaps(row: &FeatureRow, counts: &mut [usize], change: impl Fn(usize) -> usize) -> usize {
    /// So many values stay in the processor's nearest cache.
    const TILE: usize = 1024;
    let (mut values, mut missing) = ([0.0; TILE], 0);
    for (tile, counts) in counts.chunks_mut(TILE).enumerate() {
        let values = &mut values[..counts.len()];
        row.read(tile * TILE, values);
        let own = count_missing(values, f64::is_nan);
        if own > 0 {
            let gaps = counts.iter_mut().zip(values).filter(|(_, value)| value.is_nan());
            gaps.for_each(|(count, _)| *count = change(*count));
        }
        missing += own;
    }
    missing
}

/// The fingerprint is the same whether the values are stored as f32 or as f64.
fn fingerprint(row: &FeatureRow, digest: Option<Digest>, width: usize) -> Option<Digest> {
    /// So many different whole numbers, or half as many fractions, do not coincide by chance.
    const TELLING: usize = 6;
    let values = || (0..width).map(|column| row.get(column));
    let distinct = values()
        .filter(|value| !value.is_nan())
        .unique_by(|value| value.to_bits())
        .take(TELLING)
        .collect_vec();
    let is_telling = distinct.len() == TELLING
        || distinct.iter().filter(|value| value.fract() != 0.0).count() >= TELLING / 2;
    is_telling.then(|| match row.double {
        true => Digest::of(&Shape::pack(&values().collect_vec(), width).1),
        false => digest.unwrap_or_else(|| Digest::of(row.bytes)),
    })
}

fn constant(rows: &[FeatureRow], width: usize) -> Vec<Range<usize>> {
    let is_constant = |column| {
        let mut values = rows.iter().map(|row| row.get(column)).filter(|value| !value.is_nan());
        rows.len() >= 3 && values.next().is_some_and(|first| values.all(|value| value == first))
    };
    let flags = (0..width).map(|column| usize::from(is_constant(column))).collect_vec();
    stretches(&flags).into_iter().map(|(columns, _)| columns).collect()
}

fn suspects(rows: &[(bool, FeatureRow)], width: usize) -> Option<Vec<(usize, Support)>> {
    let support = |column| {
        let cells = rows.iter().map(|(label, row)| (*label, row.get(column)));
        Some((column, Support::of(cells.filter(|(_, value)| !value.is_nan()))?))
    };
    (!rows.iter().map(|(label, _)| label).all_equal())
        .then(|| (0..width).filter_map(support).collect())
}

/// No measure of a brain follows a number so closely, and chance does not either, even among a
/// million features. A few extreme values could, so the number must take many different ones.
fn copies_number(rows: &[(f64, FeatureRow)], column: usize) -> bool {
    const CORRELATION: f64 = 0.995;
    const DIFFERENT_VALUES: usize = 10;
    let pairs = rows.iter().map(|(number, row)| (*number, row.get(column)));
    let pairs = pairs.filter(|(_, value)| !value.is_nan());
    Moments::of(pairs.clone()).score(Metric::R).is_some_and(|r| r.abs() >= CORRELATION)
        && pairs.clone().count() >= 2 * DIFFERENT_VALUES
        && pairs.map(|(number, _)| number.to_bits()).unique().count() >= DIFFERENT_VALUES
}

fn stretches(counts: &[usize]) -> Vec<(Range<usize>, usize)> {
    let mut start = 0;
    let all = counts.chunk_by(|a, b| a == b).map(|stretch| {
        start += stretch.len();
        (start - stretch.len()..start, stretch[0])
    });
    all.filter(|&(_, count)| count > 0).collect()
}
