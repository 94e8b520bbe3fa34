//! This module holds what a saved model remembers of one modality's training features, to compare
//! new ones with.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;
use ndarray::{Array2, ArrayView1, s};
use orchestrator_learn::source::Source;
use serde::{Deserialize, Serialize};

use crate::range::BEYOND_CHANCE;
use crate::{Fingerprints, ValueRange};

/// So many columns are read at a time.
const STRIP: usize = 250;
/// Features that hold fewer bits than this may be equal in two people, or be guessed from a hash.
const FEWEST_BITS: f64 = 40.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainingFeatures {
    /// There is one for each feature.
    ranges: Vec<ValueRange>,
    /// These are the fingerprints of each training subject's features.
    subjects: Option<Fingerprints>,
}

/// This says how much of a site's difference from training the model's steps take out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Correction {
    Nothing,
    Shift,
    /// Any change of units is taken out too.
    ShiftAndScale,
}

/// This says how new subjects' features compare with a [`TrainingFeatures`]. Subjects are rows of
/// their source.
#[derive(Default, Serialize, Deserialize)]
pub struct Comparison {
    pub far_features: Vec<FarFeature>,
    /// These are the subjects who are far from training in a third of the features or more, each
    /// with the first few of those features.
    pub far_subjects: Vec<(usize, Vec<usize>)>,
    /// These are the subjects whose features are a training subject's, if that can be told.
    pub trained_on: Option<Vec<usize>>,
}

/// This is a feature whose values are far from training, at the first site where they are.
#[derive(Serialize, Deserialize)]
pub struct FarFeature {
    pub feature: usize,
    pub site: usize,
    pub value: f64,
    pub range: ValueRange,
}

impl TrainingFeatures {
    /// `site_of` has the site of each row of `source`.
    pub fn of(source: &dyn Source, site_of: &[usize]) -> Self {
        let (sites, covariances) = (rows_by_site(site_of), source.covariances());
        let (mut ranges, mut bits) = (Vec::new(), 0.0);
        let hashes = scan(source, site_of.len(), |feature, values| {
            // Covariances keep their scanners' arbitrary units until they are embedded.
            ranges.push(match covariances.iter().any(|columns| columns.contains(&feature)) {
                true => ValueRange::UNCHECKED,
                false => ValueRange::of(
                    &mut sites.values().map(|rows| known(values, rows)).collect_vec(),
                ),
            });
            if bits < FEWEST_BITS {
                let distinct: HashSet<u64> = values.iter().map(|value| value.to_bits()).collect();
                bits += (distinct.len() as f64).log2();
            }
        });
        Self { ranges, subjects: (bits >= FEWEST_BITS).then(|| Fingerprints::of(&hashes)) }
    }

    /// `corrections` is by site. The `accepted` features are not held to their ranges.
    pub fn compare(
        &self,
        source: &dyn Source,
        site_of: &[usize],
        corrections: &[Correction],
        accepted: &BTreeSet<usize>,
    ) -> Comparison {
        const NAMED: usize = 5;
        let mut sites = rows_by_site(site_of);
        sites.retain(|&site, _| corrections[site] != Correction::ShiftAndScale);
        let (mut far_features, mut checked) = (Vec::<FarFeature>::new(), 0);
        let mut outlying = vec![(0, Vec::new()); site_of.len()];
        let hashes = scan(source, site_of.len(), |feature, values| {
            let range = self.ranges[feature];
            if range.deviation == 0.0 || accepted.contains(&feature) {
                return;
            }
            checked += 1;
            let mut far = None;
            for (&site, rows) in &sites {
                let mut own = known(values, rows);
                let found = range.far_value(&mut own);
                far = far.or(found.map(|value| FarFeature { feature, site, value, range }));
                let centre = match (corrections[site], own.len()) {
                    (Correction::Shift, count @ 1..) => {
                        *own.select_nth_unstable_by(count / 2, f64::total_cmp).1
                    }
                    _ => range.mean.into(),
                };
                let limit = BEYOND_CHANCE * f64::from(range.deviation);
                for &row in rows.iter().filter(|&&row| (values[row] - centre).abs() > limit) {
                    let (count, named) = &mut outlying[row];
                    *count += 1;
                    named.extend((*count <= NAMED).then_some(feature));
                }
            }
            far_features.extend(far);
        });
        let outlying = outlying.into_iter().enumerate();
        let far_subjects = outlying.filter(|(_, (count, _))| *count > 1 && 3 * count >= checked);
        Comparison {
            far_features,
            far_subjects: far_subjects.map(|(row, (_, named))| (row, named)).collect(),
            trained_on: (self.subjects.as_ref())
                .map(|known| hashes.iter().positions(|hash| known.contains(hash)).collect()),
        }
    }
}

fn rows_by_site(site_of: &[usize]) -> BTreeMap<usize, Vec<usize>> {
    site_of.iter().copied().zip(0..).into_group_map().into_iter().collect()
}

fn known(values: ArrayView1<f64>, rows: &[usize]) -> Vec<f64> {
    rows.iter().map(|&row| values[row]).filter(|value| !value.is_nan()).collect()
}

/// Visits each feature's values, and returns a hash of each subject's features. They are hashed in
/// single precision, which a table keeps however it was saved.
fn scan(
    source: &dyn Source,
    subjects: usize,
    mut visit: impl FnMut(usize, ArrayView1<f64>),
) -> Vec<[u8; blake3::OUT_LEN]> {
    let rows = (0..subjects).collect_vec();
    let mut hashers = vec![blake3::Hasher::new(); subjects];
    let mut buffer = Array2::zeros((subjects, STRIP));
    for first in (0..source.width()).step_by(STRIP) {
        let columns = first..source.width().min(first + STRIP);
        let mut strip = buffer.slice_mut(s![.., ..columns.len()]);
        source.read(&rows, columns.clone(), strip.view_mut());
        for (hasher, row) in hashers.iter_mut().zip(strip.rows()) {
            let single = |&value: &f64| if value.is_nan() { f32::NAN } else { value as f32 };
            hasher.update(&row.iter().map(single).flat_map(f32::to_le_bytes).collect_vec());
        }
        columns.zip(strip.columns()).for_each(|(feature, values)| visit(feature, values));
    }
    hashers.iter().map(|hasher| hasher.finalize().into()).collect()
}
