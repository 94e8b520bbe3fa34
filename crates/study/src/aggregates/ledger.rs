//! A closed site's lasting record of the feature-length vectors that it has released.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use ndarray::Array2;
use orchestrator_learn::moments;
use serde::{Deserialize, Serialize};

use super::Limits;
use super::disclosure::MOST_LEVERAGE;

const FORMAT: u32 = 1;
/// Without the operator's own budget, one vector may leave for so many subjects.
const SUBJECTS_PER_VECTOR: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    /// Seeds the permutations under other sites' models. With the permutations known, their scores
    /// would give each subject's rank away.
    pub secret: u64,
    entries: Vec<Entry>,
    #[serde(skip)]
    path: PathBuf,
}

/// Vectors that are sums over the same subjects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub subjects: BTreeSet<String>,
    /// The weighted sums of subjects' features that the vectors reveal, as weights by id.
    pub sums: Vec<BTreeMap<String, f64>>,
    /// Their hashes.
    pub vectors: BTreeSet<String>,
}

impl Ledger {
    /// A file that cannot be read is an error, never a fresh budget.
    pub fn open(path: &Path) -> io::Result<Self> {
        let ledger = match std::fs::read(path) {
            Ok(bytes) => Self { path: path.to_owned(), ..serde_json::from_slice(&bytes)? },
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let fresh = Self {
                    format: FORMAT,
                    secret: rand::random(),
                    entries: Vec::new(),
                    path: path.to_owned(),
                };
                fresh.save()?;
                fresh
            }
            Err(cause) => return Err(cause),
        };
        if ledger.format != FORMAT {
            return Err(io::Error::other(format!(
                "it has format {}, from a later release",
                ledger.format
            )));
        }
        Ok(ledger)
    }

    /// Adds the `entries`, or tells why they may not leave. A repeated vector is free.
    pub fn admit(&mut self, entries: Vec<Entry>, limits: Limits) -> Result<(), String> {
        let mut spent: BTreeSet<String> =
            self.entries.iter().flat_map(|entry| entry.vectors.clone()).collect();
        let (before, mut all) = (spent.len(), self.entries.clone());
        for mut entry in entries {
            entry.vectors.retain(|vector| spent.insert(vector.clone()));
            if !entry.vectors.is_empty() {
                all.push(entry);
            }
        }
        if spent.len() > before && single_out(&all, limits.minimum) {
            return Err(format!(
                "sums of this run and earlier ones would differ by fewer than {} subjects, whom that would reveal; give all models the same subjects with `require`, keep the filters of earlier runs, and use no covariate that nearly follows the diagnosis",
                limits.minimum
            ));
        }
        let subjects = all.iter().map(|entry| entry.subjects.len()).max().unwrap_or(0);
        let budget = limits.budget.unwrap_or(subjects / SUBJECTS_PER_VECTOR);
        if spent.len() > budget.max(before) {
            return Err(format!(
                "the workflow needs {} new feature-length vectors, and {before} of a budget of {budget} have left already; evaluate fewer models across sites, or ask the site's operator to raise --vector-budget",
                spent.len() - before
            ));
        }
        self.entries = all;
        Ok(())
    }

    pub fn save(&self) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        std::fs::File::open(folder)?.sync_all()
    }
}

/// Whether two sums differ by only a few subjects, or all of them together isolate one.
fn single_out(entries: &[Entry], minimum: usize) -> bool {
    let mut sums: Vec<&BTreeMap<String, f64>> = Vec::new();
    for sum in entries.iter().flat_map(|entry| &entry.sums) {
        if !sums.contains(&sum) {
            sums.push(sum);
        }
    }
    let ids = sums.iter().flat_map(|sum| sum.keys()).sorted().dedup().collect_vec();
    let weights = Array2::from_shape_fn((ids.len(), sums.len()), |(id, sum)| {
        sums[sum].get(ids[id]).copied().unwrap_or(0.0)
    });
    let is_close = |[a, b]: [usize; 2]| {
        let differing = weights.rows().into_iter().filter(|row| row[a] != row[b]);
        (1..minimum).contains(&differing.count())
    };
    (0..sums.len()).array_combinations().any(is_close)
        || moments::leverage(weights.view()) > MOST_LEVERAGE
}
