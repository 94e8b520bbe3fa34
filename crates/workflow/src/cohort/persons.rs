//! Finds rows that belong to one person or one family, and so must stay on one side of every split.

use std::collections::HashMap;

use itertools::Itertools;
use orchestrator_tables::{Table, casefold};
use serde::{Deserialize, Serialize};

use super::{Subject, bare_id};

/// What rows with the same value in a column have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Relation {
    Person,
    Family,
}

/// Names of columns that identify a person, in lower case, without punctuation and without an
/// ending such as `id` or `number`. Thus `r` stands for `RID`, and the empty name for `id`.
const PERSON: [&str; 17] = [
    "",
    "participant",
    "subject",
    "subj",
    "sub",
    "srcsubject",
    "person",
    "patient",
    "individual",
    "proband",
    "pt",
    "p",
    "r",
    "e",
    "gu",
    "i",
    "subjectkey",
];
const FAMILY: [&str; 8] =
    ["family", "fam", "relfamily", "mother", "twinpair", "pair", "sibship", "household"];

fn relation_by_name(name: &str) -> Option<Relation> {
    let name = casefold(name).replace(|c: char| !c.is_alphanumeric(), "");
    let stem = ["id", "number", "num", "no", "nr", "code", "name", "label"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        // Abbreviations such as `RID` and `eid` are known only with the ending `id`.
        .filter(|stem| stem.len() > 2 || name.ends_with("id"))
        .or(Some(name.as_str()).filter(|name| name.len() > 2))?;
    let relation = [(&PERSON[..], Relation::Person), (&FAMILY[..], Relation::Family)];
    relation.into_iter().find(|(names, _)| names.contains(&stem)).map(|(_, relation)| relation)
}

/// Whether a column's name says that it holds the ids of people or families.
pub fn names_people(name: &str) -> bool {
    relation_by_name(name).is_some()
}

/// Finds a column, other than `id`, that names the same person or family in several of `rows`. Such
/// a column is recognised by its name, or because each row's id starts with its cell in that
/// column.
pub fn repeated_column(table: &Table, id: usize, rows: &[usize]) -> Option<(usize, Relation)> {
    let rows = || rows.iter().map(|&row| table.row(row));
    let starts_ids = |column| {
        rows().all(|row| {
            let rest = row.value(column).and_then(|cell| row.text(id).strip_prefix(cell));
            rest.is_some_and(|rest| rest.starts_with(['_', '-', '.', '/', ' ']))
        })
    };
    let repeats = |column| {
        let counts = rows().filter_map(|row| row.value(column)).map(bare_id).counts();
        // A word that stands for "unknown", or a code such as -9999, names nobody.
        let names_someone =
            |value: &str| value.contains(char::is_numeric) && !value.starts_with('-');
        let repeated = counts.iter().filter(|&(_, &count)| count > 1).collect_vec();
        // A column called `patient` may also hold the answers yes and no.
        counts.len() >= 4
            && (repeated.len() > 1 || repeated.iter().any(|(value, _)| names_someone(value)))
    };
    let candidates =
        (0..table.header().len()).filter(|&column| column != id).filter_map(|column| {
            let by_name = relation_by_name(&table.header()[column]);
            Some((column, by_name.or_else(|| starts_ids(column).then_some(Relation::Person))?))
        });
    candidates.filter(|&(column, _)| repeats(column)).min_by_key(|&(_, relation)| relation)
}

/// The BIDS entities that tell one person's scans apart.
const ENTITIES: [&str; 11] =
    ["ses", "run", "task", "acq", "rec", "dir", "echo", "ce", "space", "desc", "part"];

/// Words other than BIDS entities that people append to an id for a repeated scan. These are
/// followed by a number, and those of [`UNNUMBERED`] are not.
const NUMBERED: [&str; 12] = [
    "session",
    "sess",
    "ses",
    "visit",
    "run",
    "timepoint",
    "time",
    "tp",
    "wave",
    "scan",
    "mr",
    "fu",
];
const UNNUMBERED: [&str; 10] =
    ["baseline", "bl", "followup", "fu", "test", "retest", "scan", "rescan", "pre", "post"];

/// Ids that do not follow BIDS are grouped only up to this many scans of one person. A larger set
/// of such ids is assumed to number different people.
const MOST_VISITS: usize = 12;

/// Returns the part of a case-folded id that names the person, if BIDS entities follow it.
fn before_entities(id: &str) -> Option<&str> {
    let starts_entity = |&(at, _): &(usize, &str)| {
        let rest = &id[at + 1..];
        ENTITIES
            .iter()
            .any(|entity| rest.strip_prefix(entity).is_some_and(|it| it.starts_with('-')))
    };
    let (end, _) = id.match_indices(['_', '/', '-', '.']).find(starts_entity)?;
    Some(&id[..end])
        .filter(|person| person.starts_with("sub-") || person.contains(char::is_numeric))
}

/// Returns the part of a case-folded id that names the person, if a visit follows it, as in
/// `s01_visit2`.
fn before_visit(id: &str) -> Option<&str> {
    const SEPARATORS: [char; 5] = ['_', '-', '.', '/', ' '];
    let text = id.trim_end_matches(|c: char| c.is_ascii_digit());
    let words: &[&str] = match id.len() - text.len() {
        0 => &UNNUMBERED,
        1 => &[&NUMBERED[..], &["v", "t"]].concat(),
        2 => &NUMBERED,
        _ => &[],
    };
    let text = text.trim_end_matches(SEPARATORS);
    let person = words.iter().find_map(|word| {
        let before = text.strip_suffix(word)?;
        before.ends_with(|c: char| c.is_ascii_digit() || SEPARATORS.contains(&c)).then_some(before)
    });
    person.map(|it| it.trim_end_matches(SEPARATORS)).filter(|it| it.contains(char::is_numeric))
}

/// Returns the sets of subjects whose ids differ only by a session or a run.
///
/// Two sites may each have a `sub-01`. Ids at different sites are taken for one person who
/// travelled only if `may_travel` is set, no complete id occurs at two sites, and nobody would then
/// have two labels.
pub(super) fn repeats(subjects: &[Subject], may_travel: bool) -> Vec<Vec<usize>> {
    let ids = subjects.iter().map(|subject| casefold(&subject.id)).collect_vec();
    let visitors =
        ids.iter().zip(subjects).filter_map(|(id, it)| Some((&it.site, before_visit(id)?)));
    let visits: HashMap<_, usize> = visitors.counts();
    let person = |at: usize| {
        let id = ids[at].as_str();
        let is_visit = |person: &&str| visits[&(&subjects[at].site, *person)] <= MOST_VISITS;
        before_entities(id).or(before_visit(id).filter(is_visit)).unwrap_or(id)
    };
    let sets = |across_sites: bool| {
        let key = |&at: &usize| ((!across_sites).then_some(&subjects[at].site), person(at));
        let sets = (0..subjects.len()).into_group_map_by(key).into_values();
        sets.filter(|set| set.len() > 1).sorted().collect_vec()
    };
    let travelling = (may_travel && ids.iter().all_unique()).then(|| sets(true));
    let has_one_label = |set: &Vec<usize>| {
        set.iter().map(|&at| &subjects[at].site).all_equal()
            || set.iter().map(|&at| &subjects[at].group).all_equal()
    };
    travelling.filter(|sets| sets.iter().all(has_one_label)).unwrap_or_else(|| sets(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sets(rows: &[(&str, &str, &str)]) -> Vec<Vec<usize>> {
        let subject = |&(site, id, label): &(&str, &str, &str)| Subject {
            site: site.to_owned(),
            id: id.to_owned(),
            group: Some(label.to_owned()),
            contrast_groups: Default::default(),
            classes: Default::default(),
            columns: Default::default(),
        };
        repeats(&rows.iter().map(subject).collect_vec(), true)
    }

    fn are_one(a: &str, b: &str) -> bool {
        sets(&[("x", a, "hc"), ("x", b, "sz")]) == [[0, 1]]
    }

    #[test]
    fn sessions_and_runs_are_one_person() {
        for (a, b) in [
            ("sub-01_ses-1", "sub-01_ses-2"),
            ("sub-abc_ses-pre_run-1", "SUB-ABC_ses-post"),
            ("sub-01", "sub-01_run-02"),
            ("sub-01/ses-a", "sub-01/ses-b"),
            ("sub-01_ses-1.long.sub-01", "sub-01_ses-2.long.sub-01"),
            ("0025427_session_1", "0025427_session_2"),
            ("OAS2_0001_MR1", "OAS2_0001_MR2"),
            ("P07_T1", "P07_T2"),
            ("100307", "100307_retest"),
        ] {
            assert!(are_one(a, b), "{a} and {b}");
        }
        for (a, b) in [
            ("sub-01_ses-1", "sub-02_ses-1"),
            ("UCLA_1_0051201", "UCLA_1_0051202"),
            ("NYU_scan01", "NYU_scan02"),
            ("site1_T01", "site1_T02"),
            ("site1_pat1", "site1_pat2"),
            ("7", "007"),
        ] {
            assert!(!are_one(a, b), "{a} and {b}");
        }
    }

    #[test]
    fn sites_share_a_person_only_if_nothing_speaks_against_it() {
        let (first, second) = ("sub-01_ses-1", "sub-01_ses-2");
        assert_eq!(sets(&[("x", first, "hc"), ("y", second, "hc")]), [[0, 1]]);
        assert!(sets(&[("x", first, "hc"), ("y", second, "sz")]).is_empty());
        assert_eq!(sets(&[("x", first, "hc"), ("x", second, "hc"), ("y", first, "hc")]), [[0, 1]]);
    }

    #[test]
    fn columns_that_name_people_are_told_from_others() {
        let found = |name: &str, cell: fn(usize) -> String| {
            let rows = (0..12).map(|at| format!("k{}_{at},{}\n", at / 2, cell(at)));
            let text = format!("scan,{name}\n{}", rows.collect::<String>());
            let table = Table::parse("t", text.as_bytes()).unwrap();
            repeated_column(&table, 0, &(0..12).collect_vec()).map(|(_, relation)| relation)
        };
        for name in ["participant_id", "Subject", "PTID", "RID", "patient no", "src_subject_id"] {
            assert_eq!(
                found(name, |at| (1 + at / 2).to_string()),
                Some(Relation::Person),
                "{name}"
            );
            assert_eq!(found(name, |at| at.to_string()), None, "{name}");
        }
        assert_eq!(found("who", |at| format!("k{}", at / 2)), Some(Relation::Person));
        assert_eq!(found("Family_ID", |at| format!("f{}", at / 2)), Some(Relation::Family));
        assert_eq!(found("patient", |at| (at % 2).to_string()), None);
        assert_eq!(found("age", |at| (20 + at / 2).to_string()), None);
        assert_eq!(
            found("subject", |at| if at < 3 { "unknown".into() } else { at.to_string() }),
            None
        );
    }
}
