//! The ledger notices when a subject's data changes.
//!
//! A subject has one version number for all their data. It rises whenever a change is seen or
//! cannot be ruled out. A needless rise only holds some people back once, where a missed one would
//! give the change away.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_task::Digest;
use serde::{Deserialize, Serialize};

use super::{Ledger, Versions};
use orchestrator_task::kind::encode;

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    versions: Versions,
    /// Each source is kept as it was last seen.
    sources: Vec<Source>,
}

/// A source is a modality, or a column of the cohort.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// These hash the ways in which workflows have defined it.
    pub definitions: BTreeSet<u64>,
    /// A subject has this many values.
    pub width: usize,
    /// Each id has a hash of that subject's values.
    pub rows: BTreeMap<String, u64>,
    /// These are the hashes of the files that the request read, by the hashes of their paths.
    pub files: BTreeMap<u64, u64>,
}

pub fn short_hash(value: &(impl Serialize + ?Sized)) -> u64 {
    u64::from_le_bytes(*Digest::of(&encode(value)).0.first_chunk().expect("a digest has 32 bytes"))
}

impl Ledger {
    /// Takes note of a request's sources. Each comes with whether it may have changed since a time
    /// of which the ledger has no hashes.
    pub fn observe(&mut self, sources: &[(Source, bool)]) {
        for (source, _) in sources {
            let renamed = self.contents.renamed(source);
            if !renamed.is_empty() {
                self.rename(&renamed);
            }
        }
        self.contents.observe(sources);
    }

    pub fn knows(&self, source: &Source) -> bool {
        self.contents.place_of(source).is_some()
    }

    /// Carries the subjects' history over to their `new` ids, by their old ones.
    fn rename(&mut self, new: &BTreeMap<String, String>) {
        fn rename_keys<T>(map: &mut BTreeMap<String, T>, new: &BTreeMap<String, String>) {
            let moved = map.extract_if(.., |id, _| new.contains_key(id)).collect_vec();
            map.extend(moved.into_iter().map(|(id, value)| (new[&id].clone(), value)));
        }
        rename_keys(&mut self.contents.versions, new);
        self.contents.sources.iter_mut().for_each(|source| rename_keys(&mut source.rows, new));
        self.blanks.values_mut().for_each(|blanks| rename_keys(&mut blanks.batches, new));
        for entry in &mut self.entries {
            entry
                .classes
                .iter_mut()
                .chain(&mut entry.features)
                .for_each(|sum| rename_keys(sum, new));
            entry.versions.iter_mut().for_each(|versions| rename_keys(versions, new));
            for ids in entry.families.iter_mut().chain([&mut entry.held_back, &mut entry.roll]) {
                *ids = ids.iter().map(|id| new.get(id).unwrap_or(id).clone()).collect();
            }
        }
    }
}

impl Contents {
    fn observe(&mut self, sources: &[(Source, bool)]) {
        let mut changed = BTreeSet::new();
        let places = sources.iter().map(|(source, _)| self.place_of(source)).collect_vec();
        for ((source, may_have_changed), place) in sources.iter().zip(&places) {
            if let Some(place) = *place {
                changed.extend(source.disagreements(&self.sources[place]));
            } else if *may_have_changed
                || self.sources.iter().any(|known| source.is_newer_than(known))
            {
                // It may share some features with a known source, whose files have changed since.
                changed.extend(source.rows.keys());
            }
        }
        for id in changed {
            *self.versions.entry(id.clone()).or_default() += 1;
        }
        for ((source, _), place) in sources.iter().cloned().zip(places) {
            match place.map(|place| &mut self.sources[place]) {
                Some(known) => {
                    known.definitions.extend(source.definitions);
                    known.rows.extend(source.rows);
                    known.files.extend(source.files);
                }
                None => self.sources.push(source),
            }
        }
    }

    /// Returns, by old id, the new id of each subject who has gone while an unknown one has come
    /// with the very same values.
    fn renamed(&self, source: &Source) -> BTreeMap<String, String> {
        let is_unknown =
            |id: &String| self.sources.iter().all(|known| !known.rows.contains_key(id));
        let come = source.rows.iter().filter(|(id, _)| is_unknown(id));
        let mut come: BTreeMap<u64, &String> = come.map(|(id, &hash)| (hash, id)).collect();
        if come.is_empty() || !source.tells_subjects_apart() {
            return BTreeMap::new();
        }
        let known = self.sources.iter().filter(|known| known.tells_subjects_apart());
        let gone =
            known.flat_map(|known| &known.rows).filter(|(id, _)| !source.rows.contains_key(*id));
        gone.filter_map(|(id, hash)| Some((id.clone(), come.remove(hash)?.clone()))).collect()
    }

    pub(super) fn version(&self, id: &str) -> u32 {
        self.versions.get(id).copied().unwrap_or(0)
    }

    pub(super) fn versions_of(&self, ids: BTreeSet<&String>) -> Versions {
        let listed = self.versions.iter().filter(|(id, _)| ids.contains(id));
        listed.map(|(id, version)| (id.clone(), *version)).collect()
    }

    fn place_of(&self, source: &Source) -> Option<usize> {
        let is_named = |known: &Source| !known.definitions.is_disjoint(&source.definitions);
        let named = self.sources.iter().position(is_named);
        named.or_else(|| self.sources.iter().position(|known| source.is_copy_of(known)))
    }
}

impl Source {
    /// Returns the subjects in whom two of `sources` differ that are otherwise the same, such as a
    /// table and its corrected copy. A pair that differs in `enough` subjects or more is passed over.
    pub fn contested<'a>(sources: &[&'a Self], enough: usize) -> BTreeSet<&'a String> {
        let copies = sources.iter().copied().array_combinations().filter(|[a, b]| a.is_copy_of(b));
        let differences = copies.map(|[a, b]| a.disagreements(b).collect_vec());
        differences.filter(|ids| ids.len() < enough).flatten().collect()
    }

    /// Returns whether most subjects have the same values in both, whatever the two are called.
    fn is_copy_of(&self, other: &Self) -> bool {
        let shared = self.rows.keys().filter(|id| other.rows.contains_key(*id)).count();
        2 * self.disagreements(other).count() < shared && self.tells_subjects_apart()
    }

    /// Returns the ids whose values the two have differently.
    fn disagreements<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a String> {
        let differs =
            |(id, hash): &(&String, &u64)| other.rows.get(*id).is_some_and(|own| own != *hash);
        self.rows.iter().filter(differs).map(|(id, _)| id)
    }

    /// Where subjects have several values and mostly different ones, equal hashes are no accident.
    fn tells_subjects_apart(&self) -> bool {
        self.width > 1 && 2 * self.rows.values().unique().count() > self.rows.len()
    }

    fn is_newer_than(&self, known: &Self) -> bool {
        self.files.iter().any(|(path, hash)| known.files.get(path).is_some_and(|own| own != hash))
    }
}
