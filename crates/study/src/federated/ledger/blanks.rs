//! This module counts, for one feature at a time, the people behind any combination of its sums.
//!
//! Earlier sums include people who have left and values that have been corrected. Those values
//! are gone, so the ledger remembers roughly where they were blank. A person who may have been
//! blank does not count towards the minimum, and is still protected.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::BuildHasher;

use indexmap::IndexSet;
use itertools::Itertools;
use ndarray::Array1;
use orchestrator_learn::isolation::Span;
use serde::{Deserialize, Serialize};

use super::views::People;
use super::{Entry, Ledger, Proposal};

/// This records where one modality has ever had blank cells. Subjects are dealt into 32 batches and
/// only the batch is recorded, so that the ledger stays small and keeps no map of a single person.
#[derive(Default, Serialize, Deserialize)]
pub struct Blanks {
    /// Each id has the number of its batch.
    pub(super) batches: BTreeMap<String, u32>,
    /// Each feature has a bit for each batch in which it has been blank.
    features: Vec<u32>,
}

impl Blanks {
    /// Makes room for `width` features, and gives each new subject a batch.
    pub fn admit(&mut self, ids: &[&String], width: usize) {
        self.features.resize(width, 0);
        for &id in ids {
            let next = self.batches.len() as u32 % u32::BITS;
            self.batches.entry(id.clone()).or_insert(next);
        }
    }

    pub fn note(&mut self, feature: usize, ids: &[&String], is_blank: &[bool]) {
        for row in is_blank.iter().positions(|&is_blank| is_blank) {
            self.features[feature] |= 1 << self.batches[ids[row]];
        }
    }
}

/// A set of a modality's features has one bit for each column.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FeatureSet(Vec<u64>);

impl FeatureSet {
    pub fn of(members: impl Iterator<Item = bool>) -> Self {
        let word = |bits: &[bool]| bits.iter().rfold(0, |word, &bit| word << 1 | u64::from(bit));
        Self(members.collect_vec().chunks(64).map(word).collect())
    }

    fn contains(&self, feature: usize) -> bool {
        self.0.get(feature / 64).is_some_and(|word| word >> (feature % 64) & 1 == 1)
    }
}

/// These are the sums of one modality that have left the site or are about to.
pub struct FeatureSums {
    minimum: usize,
    /// A record is one version of one subject's data. Each has its subject's number.
    records: Vec<(usize, Origin)>,
    /// Each subject has the number of their person.
    owners: Vec<usize>,
    answers: Vec<Answer>,
    /// Many features have the same blank cells, so each verdict is kept under their hash.
    verdicts: HashMap<u64, bool>,
}

struct Answer {
    /// Each sum is a list of records with their weights.
    sums: Vec<Vec<(usize, f64)>>,
    withheld: Option<FeatureSet>,
}

/// This says how to find out whether a record's cell is blank.
#[derive(Clone, Copy)]
enum Origin {
    /// The value is at hand, in this row.
    Row(usize),
    /// The value is gone, and the subject is in the batch with this number.
    Batch(u32),
    /// The subject has never had the modality, so the sums that hold them are of another.
    OtherModality,
    /// The value is gone, and was last seen under another layout.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Cell {
    Blank,
    MaybeBlank,
    Filled,
}

impl FeatureSums {
    /// A sum that left under another layout may be of the same features, so every sum counts.
    pub fn new(
        ledger: &Ledger,
        entry: &Entry,
        layout: u64,
        blanks: &Blanks,
        ids: &[&String],
        lacking: &BTreeSet<&String>,
        minimum: usize,
    ) -> Self {
        let entries = ledger.entries.iter().chain([entry]).collect_vec();
        let (mut records, mut answers) = (IndexSet::new(), Vec::new());
        for entry in entries.iter().filter(|entry| !entry.features.is_empty()) {
            let mut sums = Vec::new();
            for sum in &entry.features {
                let terms = sum
                    .iter()
                    .map(|(id, &weight)| (records.insert_full((id, entry.version(id))).0, weight));
                sums.push(terms.collect());
            }
            answers.push(Answer { sums, withheld: entry.withheld.get(&layout).cloned() });
        }
        let rows: HashMap<&String, usize> = ids.iter().copied().zip(0..).collect();
        let origin = |id: &String, version: u32| match (rows.get(id), blanks.batches.get(id)) {
            (Some(&row), _) if version == ledger.contents.version(id) => Origin::Row(row),
            (_, Some(&batch)) => Origin::Batch(batch),
            _ if lacking.contains(id) => Origin::OtherModality,
            _ => Origin::Unknown,
        };
        let mut subjects = IndexSet::new();
        let records = records.into_iter();
        let records =
            records.map(|(id, version)| (subjects.insert_full(id).0, origin(id, version)));
        let (records, nothing) = (records.collect(), Proposal::default());
        let people = People::of(&entries, &nothing);
        let owners = subjects.into_iter().map(|id| people.number(id)).collect();
        Self { minimum, records, owners, answers, verdicts: HashMap::new() }
    }

    /// Returns whether every combination of the feature's sums that holds anybody's value holds
    /// those of the minimum of people. `is_blank` has an entry for each row that is at hand.
    pub fn are_safe(&mut self, feature: usize, is_blank: &[bool], blanks: &Blanks) -> bool {
        let batches = blanks.features[feature];
        // Where nobody has ever been blank, the choice of people has seen to it.
        if batches == 0 {
            return true;
        }
        let cell = |&(_, origin): &(usize, Origin)| match origin {
            Origin::Row(row) if is_blank[row] => Cell::Blank,
            Origin::Batch(batch) if batches >> batch & 1 == 1 => Cell::MaybeBlank,
            Origin::Unknown => Cell::MaybeBlank,
            _ => Cell::Filled,
        };
        let cells = self.records.iter().map(cell).collect_vec();
        let has_left =
            |answer: &Answer| !answer.withheld.as_ref().is_some_and(|set| set.contains(feature));
        let released = self.answers.iter().positions(has_left).collect_vec();
        let key = self.verdicts.hasher().hash_one((&cells, &released));
        let verdict = self.verdicts.get(&key).copied();
        let verdict = verdict.unwrap_or_else(|| self.judge(&cells, &released));
        self.verdicts.insert(key, verdict);
        verdict
    }

    fn judge(&self, cells: &[Cell], released: &[usize]) -> bool {
        let mut counts = vec![true; self.owners.len()];
        for (&(subject, _), &cell) in self.records.iter().zip(cells) {
            counts[subject] &= cell == Cell::Filled;
        }
        let span = |columns: usize, column_of: &dyn Fn(usize) -> Option<usize>| {
            let dense = |terms: &Vec<(usize, f64)>| {
                let mut sum = Array1::zeros(columns);
                for &(record, weight) in terms {
                    column_of(record).into_iter().for_each(|column| sum[column] += weight);
                }
                sum
            };
            let sums = released.iter().flat_map(|&answer| &self.answers[answer].sums);
            Span::of(columns, sums.map(dense))
        };
        let counted = span(counts.len(), &|record| {
            Some(self.records[record].0).filter(|&subject| counts[subject])
        });
        if counted.fewest_people(&self.owners, self.minimum).any(|fewest| fewest < self.minimum) {
            return false;
        }
        // A greater rank means that some combination cancels all who count, and leaves others.
        let protected =
            span(cells.len(), &|record| (cells[record] != Cell::Blank).then_some(record));
        protected.rank() == counted.rank()
    }
}
