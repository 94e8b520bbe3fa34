//! A ledger of format 1 is converted when it is read. It knew who was in each sum of features, but
//! not their data.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use orchestrator_task::Failure;
use serde::Deserialize;

use super::{Entry, Ledger, Source, Sum, Vector, Versions, plain_sum};
use crate::records;

#[derive(Deserialize)]
struct Stored {
    secret: u64,
    entries: Vec<StoredEntry>,
}

#[derive(Deserialize)]
struct StoredEntry {
    subjects: BTreeSet<String>,
    sums: Vec<Sum>,
    vectors: BTreeSet<String>,
}

pub fn read(path: &Path, site: &str) -> Result<Option<Ledger>, Failure> {
    let migrate = |StoredEntry { subjects, sums, vectors }| Entry {
        subjects: subjects.len(),
        // Their count left too. Who of them was a case was not recorded.
        classes: vec![plain_sum(&subjects)],
        features: sums,
        versions: Some(Versions::new()),
        vectors: vectors.into_iter().map(|hash| Vector { hash, purpose: None }).collect(),
        ..Entry::default()
    };
    Ok(records::read(path)?.map(|Stored { secret, entries }| Ledger {
        answers: entries.len() as u64,
        entries: entries.into_iter().map(migrate).collect(),
        ..Ledger::new(site, secret)
    }))
}

impl Entry {
    /// Returns whether the entry comes from a ledger of format 1.
    pub(super) fn is_migrated(&self) -> bool {
        self.proposal.is_empty()
    }
}

impl Ledger {
    /// Returns whether `source` may have changed since sums of it left under format 1. It has not
    /// if its `mean` over the subjects of those sums is still a vector that left.
    pub fn may_have_changed(
        &self,
        source: &Source,
        mean: impl Fn(&Sum) -> Option<Vec<f64>>,
    ) -> bool {
        let migrated = || self.entries.iter().filter(|entry| entry.is_migrated());
        let has_left = |mean: Vec<f64>| {
            let hash = Vector::hash(&mean);
            migrated().flat_map(|entry| &entry.vectors).any(|vector| vector.hash == hash)
        };
        let sums = migrated().flat_map(|entry| &entry.features);
        let plain = sums.filter(|sum| sum.values().all(|&weight| weight == 1.0));
        // A mean vouches only for its own subjects, so each must be in one that still holds.
        let (mut everyone, mut unchanged) = (BTreeSet::new(), BTreeSet::new());
        for sum in plain.unique_by(|sum| sum.keys().collect_vec()) {
            everyone.extend(sum.keys().filter(|id| source.rows.contains_key(*id)));
            if mean(sum).is_some_and(has_left) {
                unchanged.extend(sum.keys());
            }
        }
        unchanged != everyone
    }
}
