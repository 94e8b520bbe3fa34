//! A site's lasting record of the people behind every number that has left it.

mod budget;
mod contents;
mod holdback;
#[cfg(test)]
mod tests;
mod version_1;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use orchestrator_learn::isolation::Span;
use orchestrator_learn::random::Seed;
use orchestrator_task::{Digest, Failure};
use serde::{Deserialize, Serialize};

use crate::records;
pub use budget::Vector;
use contents::Contents;
pub use contents::{Source, short_hash};
pub use holdback::MOST_LEVERAGE;
use orchestrator_task::kind::encode;

const FORMAT: u32 = 2;
pub const FILE_SUFFIX: &str = ".ledger.json";

/// A sum over subjects, as their weights by id.
pub type Sum = BTreeMap<String, f64>;

/// How often each subject's data has been seen to change, by id. It is 0 for those not listed.
pub type Versions = BTreeMap<String, u32>;

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    site: String,
    /// Chooses who is held back, and seeds the permutations under other sites' models. With the
    /// permutations known, their scores would give each subject's rank away.
    pub secret: u64,
    /// How many answers have left. It tells the ledger from an older backup of itself.
    answers: u64,
    /// The operator's `--vector-budget`, as the worker last had it.
    pub vector_budget: Option<usize>,
    contents: Contents,
    entries: Vec<Entry>,
    #[serde(skip)]
    path: PathBuf,
}

/// The sums that a request asks for, before anybody is held back.
#[derive(Clone, Default, Serialize)]
pub struct Proposal {
    pub populations: Vec<Population>,
    /// The sums of features that means and products with covariates would reveal.
    pub features: Vec<Sum>,
    /// Sets of several subjects who count as one person.
    pub families: Vec<BTreeSet<String>>,
}

/// The subjects behind a count, a score or a model's weights.
#[derive(Clone, PartialEq, Serialize)]
pub struct Population {
    /// The ids of the controls, and of the cases.
    pub classes: [BTreeSet<String>; 2],
    /// How many people of each class the evaluation needs.
    pub least: usize,
}

/// One answer.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The run for which the answer is ready, until it leaves.
    pub reserved_for: Option<u64>,
    /// The fingerprint of the submission.
    pub submission: String,
    /// The hash of the proposal, and of its subjects' versions.
    proposal: String,
    pub held_back: BTreeSet<String>,
    /// The size of its largest population.
    subjects: usize,
    /// The sums over one class that stand behind counts, scores and weights.
    classes: Vec<Sum>,
    features: Vec<Sum>,
    families: Vec<BTreeSet<String>>,
    /// `None` if only counts left, which do not depend on the subjects' features.
    versions: Option<Versions>,
    pub vectors: Vec<Vector>,
}

/// How much of a proposal an answer tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Counts,
    Scores,
    Vectors,
}

impl Ledger {
    /// A file that cannot be read is an error, never a fresh budget. A new ledger is not written
    /// until it is saved.
    pub fn open(path: &Path, site: &str) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let stored = match records::read(path)? {
            None => None,
            Some(Header { format: 1 }) => version_1::read(path, site)?,
            Some(Header { format: FORMAT }) => records::read(path)?,
            Some(Header { format }) => {
                return Err(Failure::system(format!(
                    "{} has format {format}; install the later release that wrote it",
                    path.display()
                )));
            }
        };
        let ledger = stored.unwrap_or_else(|| Self::new(site, rand::random()));
        Ok(Self { path: path.to_owned(), ..ledger })
    }

    fn new(site: &str, secret: u64) -> Self {
        Self {
            format: FORMAT,
            site: site.to_owned(),
            secret,
            answers: 0,
            vector_budget: None,
            contents: Contents::default(),
            entries: Vec::new(),
            path: PathBuf::new(),
        }
    }

    pub fn save(&self) -> Result<(), Failure> {
        records::replace(&self.path, self)
    }

    /// What the coordinator remembers of the ledger; `None` while nothing has left.
    pub fn mark(&self) -> Option<String> {
        (self.answers > 0).then(|| format!("{}-{}", self.name(), self.answers))
    }

    /// Whether this ledger holds all that the ledger with that mark held.
    pub fn continues(&self, mark: &str) -> bool {
        mark.split_once('-').is_some_and(|(name, answers)| {
            name == self.name() && answers.parse().is_ok_and(|answers: u64| answers <= self.answers)
        })
    }

    /// It is too short to tell the secret.
    fn name(&self) -> String {
        Digest::of(&self.secret.to_le_bytes()).to_string()[..8].to_owned()
    }

    pub fn has_answered(&self, submission: &str) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.reserved_for.is_none() && entry.submission == submission)
    }

    /// The entry that answers `proposal` without isolating fewer than `minimum` people, with some
    /// held back if need be. `None` if no choice of people was found that would do.
    pub fn draft(&self, proposal: &Proposal, extent: Extent, minimum: usize) -> Option<Entry> {
        let versions = self.contents.versions_of(proposal.ids());
        let hash = Digest::of(&encode(&(proposal, &versions))).to_string();
        let problem = holdback::Problem::new(&self.entries, proposal, &versions, minimum);
        let repeated = self.entries.iter().rfind(|entry| entry.proposal == hash);
        let held_back = problem.solve(&self.entries, repeated, Seed(self.secret).named(&hash))?;
        let kept = |sums: &[Sum]| {
            let mut sums = sums.to_vec();
            sums.iter_mut().for_each(|sum| sum.retain(|id, _| !held_back.contains(id)));
            sums
        };
        let classes = kept(&proposal.class_sums());
        Some(Entry {
            proposal: hash,
            subjects: classes
                .chunks(2)
                .map(|both| both[0].len() + both[1].len())
                .max()
                .unwrap_or(0),
            classes,
            features: if extent == Extent::Vectors { kept(&proposal.features) } else { Vec::new() },
            families: proposal.families.clone(),
            versions: (extent != Extent::Counts).then_some(versions),
            held_back,
            ..Entry::default()
        })
    }

    /// Adds an entry, or tells why the budget does not allow it. A reserved entry counts against
    /// the budget and binds later answers, as one that has left does.
    pub fn enter(&mut self, entry: Entry) -> Result<(), String> {
        self.afford(&entry)?;
        self.answers += u64::from(entry.reserved_for.is_none());
        if !self.entries.contains(&entry) {
            self.entries.push(entry);
        }
        Ok(())
    }

    /// Gives up the reservations of the runs that `is_meant`.
    pub fn end_reservations(&mut self, is_meant: impl Fn(u64) -> bool) {
        self.entries.retain(|entry| !entry.reserved_for.is_some_and(&is_meant));
    }

    /// The span of all sums of features, with those of `entry`, over the subjects with these ids.
    pub fn feature_span(&self, entry: &Entry, ids: &[&str]) -> Span {
        let sums = || self.entries.iter().chain([entry]).flat_map(|entry| &entry.features);
        let others: BTreeSet<&str> = sums().flat_map(Sum::keys).map(String::as_str).collect();
        let mut everyone = ids.to_vec();
        everyone.extend(others.difference(&ids.iter().copied().collect()));
        let column =
            |sum: &Sum| everyone.iter().map(|&id| sum.get(id).copied().unwrap_or(0.0)).collect();
        Span::of(everyone.len(), sums().map(column))
    }
}

impl Proposal {
    fn ids(&self) -> BTreeSet<&String> {
        self.populations.iter().flat_map(|population| &population.classes).flatten().collect()
    }

    /// For each population, the sum over its controls and then that over its cases.
    fn class_sums(&self) -> Vec<Sum> {
        let sets = self.populations.iter().flat_map(|population| &population.classes);
        sets.map(plain_sum).collect()
    }
}

fn plain_sum(ids: &BTreeSet<String>) -> Sum {
    ids.iter().map(|id| (id.clone(), 1.0)).collect()
}
