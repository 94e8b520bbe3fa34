//! The ledger is a site's lasting record of the people behind every number that has left it.
//!
//! An answer passes through it in four steps. [`Ledger::observe`] notices changes in the data.
//! [`Ledger::draft`] turns a [`Proposal`] into an [`Entry`], and holds people back where it must.
//! [`Ledger::releasable`] withholds the features whose sums would still tell of too few people.
//! [`Ledger::enter`] charges the entry's vectors to the budget, and adds it to the record.

mod blanks;
mod budget;
mod contents;
mod holdback;
mod sparse;
#[cfg(test)]
mod tests;
mod version_1;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use orchestrator_learn::random::Seed;
use orchestrator_task::kind::encode;
use orchestrator_task::{Digest, Failure};
use serde::{Deserialize, Serialize};

use crate::records;
use blanks::{Blanks, FeatureSet};
pub use budget::Vector;
use contents::Contents;
pub use contents::{Source, short_hash};
pub use holdback::MOST_LEVERAGE;
pub use sparse::SummedModality;

const FORMAT: u32 = 2;
pub const FILE_SUFFIX: &str = ".ledger.json";

/// A sum over subjects gives each of their ids a weight.
pub type Sum = BTreeMap<String, f64>;

/// This counts how often each subject's data has been seen to change, by id. It is 0 for those not
/// listed.
pub type Versions = BTreeMap<String, u32>;

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    site: String,
    /// The secret chooses who is held back, and seeds the permutations under other sites' models.
    /// With the permutations known, their scores would give each subject's rank away.
    pub secret: u64,
    /// This many answers have left. The number tells the ledger from an older backup of itself.
    answers: u64,
    /// This is the operator's `--vector-budget`, as the worker last had it.
    pub vector_budget: Option<usize>,
    contents: Contents,
    /// Each modality's record is kept under the hash of its layout.
    #[serde(default)]
    blanks: BTreeMap<u64, Blanks>,
    entries: Vec<Entry>,
    #[serde(skip)]
    path: PathBuf,
}

/// A proposal holds the sums that a request asks for, before anybody is held back.
#[derive(Clone, Default, Serialize)]
pub struct Proposal {
    pub populations: Vec<Population>,
    /// These are further sums over each class, in which subjects may weigh unequally.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<Vec<Sum>>,
    /// Means, and products with covariates, would reveal these sums of features.
    pub features: Vec<Sum>,
    /// The subjects of each of these sets count as one person.
    pub families: Vec<BTreeSet<String>>,
    /// These are the ids of all who meet the cohort's `where`, whether or not they are in a sum.
    #[serde(skip)]
    pub roll: BTreeSet<String>,
    /// This is the hash of that `where` and its table.
    #[serde(skip)]
    pub cohort: u64,
    /// This is set if some of them are in none of a question's classes, or lack its number.
    #[serde(skip)]
    pub has_outsiders: bool,
}

/// A population is the subjects behind a count, a score or a model's weights.
#[derive(Clone, PartialEq, Serialize)]
pub struct Population {
    /// There is a sum over each class, with the controls first. A number y has the two sums with the
    /// weights 1 − y and y, which are those over the controls and the cases if y is 0 or 1.
    pub classes: Vec<Sum>,
    /// The evaluation needs this many people of each class.
    pub least: usize,
}

/// An entry records one answer.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Until the answer leaves, this names the run for which it is ready.
    pub reserved_for: Option<u64>,
    /// This is the fingerprint of the submission.
    pub submission: String,
    /// This is the hash of the proposal, and of its subjects' versions.
    proposal: String,
    pub held_back: BTreeSet<String>,
    /// Its largest population has this many subjects.
    subjects: usize,
    /// These sums, each over one class, stand behind counts, scores and weights.
    classes: Vec<Sum>,
    features: Vec<Sum>,
    /// These features were left out of the sums, by the hash of their modality's layout.
    #[serde(default)]
    withheld: BTreeMap<u64, FeatureSet>,
    families: Vec<BTreeSet<String>>,
    /// These three are the proposal's.
    #[serde(default)]
    roll: BTreeSet<String>,
    #[serde(default)]
    cohort: u64,
    #[serde(default)]
    has_outsiders: bool,
    /// This is `None` if only counts left, which do not depend on the subjects' features.
    versions: Option<Versions>,
    pub vectors: Vec<Vector>,
}

/// This says how much of a proposal an answer tells.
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
            blanks: BTreeMap::new(),
            entries: Vec::new(),
            path: PathBuf::new(),
        }
    }

    pub fn save(&self) -> Result<(), Failure> {
        records::replace(&self.path, self)
    }

    /// Returns what the coordinator is to remember of the ledger, or `None` while nothing has left.
    pub fn mark(&self) -> Option<String> {
        (self.answers > 0).then(|| format!("{}-{}", self.name(), self.answers))
    }

    /// Returns whether this ledger holds all that the ledger with that mark held.
    pub fn continues(&self, mark: &str) -> bool {
        mark.split_once('-').is_some_and(|(name, answers)| {
            name == self.name() && answers.parse().is_ok_and(|answers: u64| answers <= self.answers)
        })
    }

    /// The name is too short to give the secret away.
    fn name(&self) -> String {
        Digest::of(&self.secret.to_le_bytes()).to_string()[..8].to_owned()
    }

    pub fn has_answered(&self, submission: &str) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.reserved_for.is_none() && entry.submission == submission)
    }

    /// Returns the entry that answers `proposal` without isolating fewer than `minimum` people,
    /// with some held back if need be. Returns `None` if no choice of people was found that would
    /// do.
    pub fn draft(&self, proposal: &Proposal, extent: Extent, minimum: usize) -> Option<Entry> {
        let versions = self.contents.versions_of(proposal.ids());
        let hash = Digest::of(&encode(&(proposal, &versions))).to_string();
        let problem = holdback::Problem::new(
            &self.entries.iter().collect_vec(),
            proposal,
            &versions,
            minimum,
        );
        let alike = self.entries.iter().filter(|entry| entry.proposal == hash);
        // This is the last of them, and of the proposal's own cohort if that has one.
        let repeated = alike.max_by_key(|entry| entry.cohort == proposal.cohort);
        let held_back = problem.solve(&self.entries, repeated, Seed(self.secret).named(&hash))?;
        let kept = |sums: &[Sum]| {
            let mut sums = sums.to_vec();
            sums.iter_mut().for_each(|sum| sum.retain(|id, _| !held_back.contains(id)));
            sums
        };
        let size = |classes: &Vec<Sum>| kept(classes).iter().flat_map(Sum::keys).unique().count();
        Some(Entry {
            proposal: hash,
            subjects: proposal.by_class().map(size).max().unwrap_or(0),
            classes: kept(&proposal.class_sums()),
            features: if extent == Extent::Vectors { kept(&proposal.features) } else { Vec::new() },
            families: proposal.families.clone(),
            roll: proposal.roll.clone(),
            cohort: proposal.cohort,
            has_outsiders: proposal.has_outsiders,
            versions: (extent != Extent::Counts).then_some(versions),
            held_back,
            ..Entry::default()
        })
    }

    /// Adds the sums behind further scores to a drafted entry, if that is safe without holding
    /// anybody else back, and leaves room for later answers. Returns whether they were added.
    pub fn extend(&self, entry: &mut Entry, mut scores: Vec<Vec<Sum>>, minimum: usize) -> bool {
        scores.retain(|classes| !classes.iter().all(|sum| entry.classes.contains(sum)));
        scores.dedup();
        let proposal = Proposal { scores, families: entry.families.clone(), ..Proposal::default() };
        let entries = self.entries.iter().chain([&*entry]).collect_vec();
        let versions = self.contents.versions_of(proposal.ids());
        let is_safe = proposal.scores.is_empty()
            || holdback::Problem::new(&entries, &proposal, &versions, minimum).needs_no_holdback();
        if is_safe {
            entry.classes.extend(proposal.class_sums());
        }
        is_safe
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
}

impl Entry {
    /// Returns the version of the subject's data that stands behind the answer.
    fn version(&self, id: &str) -> u32 {
        self.versions.as_ref().and_then(|versions| versions.get(id)).copied().unwrap_or(0)
    }

    /// Returns a seed that nobody outside the site can know, and that is new whenever the people are.
    pub fn secret_seed(&self, ledger: &Ledger) -> Seed {
        Seed(ledger.secret).named(&self.proposal).at(short_hash(&self.held_back))
    }
}

impl Proposal {
    fn ids(&self) -> BTreeSet<&String> {
        self.by_class().flatten().flat_map(Sum::keys).collect()
    }

    /// Yields the sums over the classes of each population and score.
    fn by_class(&self) -> impl Iterator<Item = &Vec<Sum>> {
        self.populations.iter().map(|population| &population.classes).chain(&self.scores)
    }

    fn class_sums(&self) -> Vec<Sum> {
        self.by_class().flatten().cloned().collect()
    }
}

pub fn plain_sum<'a>(ids: impl IntoIterator<Item = &'a String>) -> Sum {
    ids.into_iter().map(|id| (id.clone(), 1.0)).collect()
}
