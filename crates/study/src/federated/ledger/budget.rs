//! The budget limits how many feature-length vectors may ever leave a site.

use std::collections::HashSet;

use itertools::Itertools;
use orchestrator_task::Digest;
use serde::{Deserialize, Serialize};

use super::{Entry, Ledger};
use crate::requests::Budget;

/// Without the operator's own budget, one vector may leave for so many subjects.
const SUBJECTS_PER_VECTOR: usize = 4;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Vector {
    /// This is the hash of its values.
    pub(super) hash: String,
    /// This hashes all that the workflow says about it, so that two vectors with the same purpose
    /// differ only through the site's data. A ledger of format 1 did not record it.
    pub(super) purpose: Option<u64>,
}

impl Vector {
    pub fn new(values: &[f64], purpose: u64) -> Self {
        Self { hash: Self::hash(values), purpose: Some(purpose) }
    }

    /// The values are hashed in single precision, so that another kind of processor nearly always
    /// repeats a release exactly.
    pub(super) fn hash(values: &[f64]) -> String {
        let bytes = values.iter().flat_map(|&value| (value as f32 + 0.0).to_le_bytes());
        Digest::of(&bytes.collect_vec()).to_string()
    }
}

impl Entry {
    pub fn distinct_vectors(&self) -> usize {
        self.vectors.iter().unique_by(|vector| &vector.hash).count()
    }
}

impl Ledger {
    pub fn budget(&self) -> Budget {
        self.budget_with(None)
    }

    /// Tells why the budget does not allow the entry's vectors, if it does not.
    pub(super) fn afford(&self, entry: &Entry) -> Result<(), String> {
        let (before, after) = (self.budget(), self.budget_with(Some(entry)));
        let needed = (after.spent + after.reserved).saturating_sub(before.spent + before.reserved);
        if needed == 0 || after.spent + after.reserved <= after.limit {
            return Ok(());
        }
        let reserved = match before.reserved {
            0 => String::new(),
            count => format!(", while other runs have reserved {count}"),
        };
        Err(format!(
            "the workflow needs {needed} new feature-length vectors, and {} of a budget of {} have left already{reserved}; evaluate fewer models across sites, or ask the site's operator to raise --vector-budget",
            before.spent, after.limit
        ))
    }

    /// A repeated vector is free. Under the default budget, so is one that only takes the place of
    /// an earlier one after the site's data has changed: the researcher did not choose that.
    fn budget_with(&self, new: Option<&Entry>) -> Budget {
        let entries = || self.entries.iter().chain(new);
        let subjects = entries().map(|entry| entry.subjects).max().unwrap_or(0);
        let limit = self.vector_budget.unwrap_or(subjects / SUBJECTS_PER_VECTOR);
        let mut budget =
            Budget { site: self.site.clone(), spent: 0, reserved: 0, limit, renewed: 0 };
        let (mut hashes, mut purposes) = (HashSet::new(), HashSet::new());
        for entry in entries().sorted_by_key(|entry| entry.reserved_for.is_some()) {
            for (hash, copies) in entry.vectors.iter().into_group_map_by(|vector| &vector.hash) {
                let renews =
                    |vector: &&Vector| vector.purpose.is_some_and(|own| purposes.contains(&own));
                let is_free = self.vector_budget.is_none() && copies.iter().any(renews);
                match (hashes.insert(hash), is_free, entry.reserved_for) {
                    (true, false, None) => budget.spent += 1,
                    (true, false, Some(_)) => budget.reserved += 1,
                    (true, true, None) => budget.renewed += 1,
                    _ => {}
                }
            }
            purposes.extend(entry.vectors.iter().filter_map(|vector| vector.purpose));
        }
        budget
    }
}
