//! Finds a subject in a file that may spell ids differently.
//!
//! Ids are text, and two ids match if they differ only in case. If there is no such match, an id
//! also matches one that differs by a `sub-`, by leading zeros or by a final `.0`, provided that
//! nobody else could be meant.

use std::collections::{BTreeSet, HashMap};

use orchestrator_tables::{casefold, casefold_code};
use serde::{Deserialize, Serialize};

/// Reduces an id to what all its spellings have in common, so that `sub-007` and `7.0` both give
/// `7`.
pub fn bare_id(id: &str) -> String {
    let id = casefold(id);
    let id = ["sub-", "sub_"].iter().find_map(|prefix| id.strip_prefix(prefix)).unwrap_or(&id);
    let id = id.strip_suffix(".0").filter(|whole| whole.parse::<u64>().is_ok()).unwrap_or(id);
    id.trim_start_matches('0').to_owned()
}

/// Records whether other subjects have ids that could be confused with this subject's. Two ids are
/// similar if they have the same [`bare_id`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rivals {
    /// Someone at the same site has a similar id.
    here: bool,
    /// Someone at another site has a similar id.
    elsewhere: bool,
    /// Someone at another site has the very same id.
    same_elsewhere: bool,
}

impl Rivals {
    /// Drops the rivals at other sites, for a search among rows that are known to belong to the
    /// subject's site.
    pub fn within_site(self) -> Self {
        Self { here: self.here, ..Self::default() }
    }
}

/// The sites and ids of everyone in the cohort tables, whether they take part or not.
#[derive(Default)]
pub struct Namesakes(HashMap<String, BTreeSet<(String, String)>>);

impl Namesakes {
    pub fn add(&mut self, site: &str, id: &str) {
        self.0.entry(bare_id(id)).or_default().insert((casefold_code(site), casefold(id)));
    }

    pub fn rivals(&self, site: &str, id: &str) -> Rivals {
        let (site, folded) = (casefold_code(site), casefold(id));
        let mut rivals = Rivals::default();
        for (other_site, other_id) in self.0.get(&bare_id(id)).into_iter().flatten() {
            rivals.here |= *other_site == site && *other_id != folded;
            rivals.elsewhere |= *other_site != site;
            rivals.same_elsewhere |= *other_site != site && *other_id == folded;
        }
        rivals
    }
}

/// The rows of a file by their ids.
#[derive(Default)]
pub struct IdIndex(HashMap<String, Vec<(usize, String)>>);

#[derive(Debug, PartialEq)]
pub enum Match {
    Row(usize),
    Absent,
    /// Two rows could be the subject's.
    Repeated(usize, usize),
    /// The row could be another site's subject of the same id.
    OtherSite(usize),
    /// The row spells the id differently, and could be someone else's.
    Unsure(usize),
}

impl IdIndex {
    pub fn add(&mut self, row: usize, id: &str) {
        self.0.entry(bare_id(id)).or_default().push((row, casefold(id)));
    }

    /// Finds the row of the subject with this `id`. `is_taken` says whether a case-folded id is
    /// exactly that of another subject.
    pub fn find(&self, id: &str, rivals: Rivals, is_taken: impl Fn(&str) -> bool) -> Match {
        let (folded, alike) =
            (casefold(id), self.0.get(&bare_id(id)).map_or(&[][..], Vec::as_slice));
        let rows = |keep: &dyn Fn(&str) -> bool| -> Vec<usize> {
            alike.iter().filter(|(_, id)| keep(id)).map(|&(row, _)| row).collect()
        };
        match rows(&|id| id == folded)[..] {
            [row, ..] if rivals.same_elsewhere => Match::OtherSite(row),
            [row] => Match::Row(row),
            [first, second, ..] => Match::Repeated(first, second),
            [] => match rows(&|id| !is_taken(id))[..] {
                [] => Match::Absent,
                [row, ..] if rivals.same_elsewhere => Match::OtherSite(row),
                [row, ..] if rivals.here || rivals.elsewhere => Match::Unsure(row),
                [row] => Match::Row(row),
                [first, second, ..] => Match::Repeated(first, second),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(cohort: &[(&str, &str)], file: &[&str]) -> Match {
        let (mut namesakes, mut index) = (Namesakes::default(), IdIndex::default());
        cohort.iter().for_each(|(site, id)| namesakes.add(site, id));
        file.iter().enumerate().for_each(|(row, id)| index.add(row, id));
        let (site, id) = cohort[0];
        index.find(id, namesakes.rivals(site, id), |id| {
            cohort[1..].iter().any(|other| other.1 == id)
        })
    }

    #[test]
    fn other_spellings_match_only_where_no_one_else_is_meant() {
        for spelling in ["0050002", "sub-50002", "SUB-050002", "50002.0"] {
            assert_eq!(find(&[("a", "50002")], &["50003", spelling]), Match::Row(1));
        }
        assert_eq!(find(&[("a", "007"), ("a", "7")], &["7", "007"]), Match::Row(1));
        assert_eq!(find(&[("a", "007"), ("a", "7")], &["7"]), Match::Absent);
        assert_eq!(find(&[("a", "007"), ("a", "7")], &["07"]), Match::Unsure(0));
        assert_eq!(find(&[("a", "7")], &["07", "007"]), Match::Repeated(0, 1));
        assert_eq!(find(&[("a", "sub-01"), ("b", "sub-01")], &["sub-01"]), Match::OtherSite(0));
    }
}
