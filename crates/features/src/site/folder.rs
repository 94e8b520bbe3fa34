//! Looks for subjects' files in the data folder.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::rc::Rc;

use orchestrator_workflow::cohort::{IdIndex, Match, Member, Rivals};
use orchestrator_workflow::template;

use super::Access;
use super::access::Refusal;
use crate::images::{Folder, Location, NotFound, SubjectPaths};

/// An id is padded with zeros to at most this many characters in search of its files.
const WIDEST_PADDING: usize = 10;

pub struct Finder<'a> {
    access: &'a Access<'a>,
    /// These are the JSON files of each folder, since a dataset's root would be listed once for
    /// every run.
    sidecars: RefCell<HashMap<String, Rc<[String]>>>,
}

impl<'a> Finder<'a> {
    pub fn new(access: &'a Access<'a>) -> Self {
        Self { access, sidecars: RefCell::default() }
    }

    /// Looks for the paths of a subject's files and their roles, as far as the policy allows.
    ///
    /// Spreadsheets strip an id's leading zeros. So where the id leads to no file, it is tried with
    /// other numbers of them, and matched by the rule that matches the rows of tables.
    pub fn find(
        &self,
        site: &str,
        member: &Member,
        rivals: Rivals,
        location: &Location,
    ) -> Result<Result<SubjectPaths, NotFound>, Refusal> {
        let search = |id: &str| {
            let folder =
                SubjectFolder { finder: self, site, member, id, refusal: RefCell::default() };
            let found = location.find(&folder);
            folder.refusal.into_inner().map_or(Ok(found), Err)
        };
        let exact = search(&member.id)?;
        let Err(NotFound::Absent(reason)) = &exact else { return Ok(exact) };
        let (mut others, mut index) = (Vec::new(), IdIndex::default());
        for id in paddings(&member.id) {
            let found = search(&id)?;
            if !matches!(found, Err(NotFound::Absent(_))) {
                index.add(others.len(), &id);
                others.push((id, found));
            }
        }
        let rivals = if location.is_by_site() { rivals.within_site() } else { rivals };
        Ok(match index.find(&member.id, rivals, |_| false) {
            Match::Absent => exact,
            Match::Row(at) => others.swap_remove(at).1,
            Match::Unsure(at) | Match::OtherSite(at) => Err(NotFound::Absent(format!(
                "{reason}, and the files of `{}` could be another subject's",
                others[at].0
            ))),
            Match::Repeated(first, second) => Err(NotFound::Unreadable(format!(
                "the files of both `{}` and `{}` could be those of `{}`; spell the id as its files do",
                others[first].0, others[second].0, member.id
            ))),
        })
    }
}

/// Returns the other spellings of an id that begins with a digit, perhaps after `sub-`.
fn paddings(id: &str) -> impl Iterator<Item = String> {
    let prefix = ["sub-", "sub_"].into_iter().find(|prefix| id.starts_with(prefix)).unwrap_or("");
    let number = &id[prefix.len()..];
    let bare = number.trim_start_matches('0');
    let is_number = number.starts_with(|c: char| c.is_ascii_digit());
    let widths = (bare.len().max(1)..=WIDEST_PADDING).filter(move |_| is_number);
    widths.map(move |width| format!("{prefix}{bare:0>width$}")).filter(move |other| other != id)
}

/// This is one subject's view of the data folder.
struct SubjectFolder<'a> {
    finder: &'a Finder<'a>,
    site: &'a str,
    member: &'a Member,
    /// This says how the member's id is spelled in paths.
    id: &'a str,
    /// A refusal is kept aside, since a refused file must not pass for an absent one.
    refusal: RefCell<Option<Refusal>>,
}

impl SubjectFolder<'_> {
    fn allowed<T>(&self, result: Result<T, Refusal>) -> Option<T> {
        result.map_err(|refusal| self.refusal.replace(Some(refusal))).ok()
    }

    fn locate(&self, path: &str) -> Option<PathBuf> {
        self.allowed(self.finder.access.locate(path))
    }
}

impl Folder for SubjectFolder<'_> {
    fn id(&self) -> &str {
        self.id
    }

    fn fill(&self, path: &str) -> Result<String, String> {
        let cell = |column: &str| match self.member.path_cells.get(column) {
            _ if column == "site" => Some(self.site),
            Some(text) if *text == self.member.id => Some(self.id),
            text => text.map(String::as_str),
        };
        // It would match other subjects' files.
        let is_wildcard =
            |column: &&str| cell(column).is_some_and(|text| text.contains(['*', '?']));
        match template::columns(path)?.into_iter().find(is_wildcard) {
            Some(column) => Err(format!("`{column}` holds a `*` or a `?`, so there is no path")),
            None => template::fill(path, cell),
        }
    }

    fn size(&self, path: &str) -> Option<u64> {
        Some(self.locate(path)?.metadata().ok()?.len())
    }

    fn exists(&self, path: &str) -> bool {
        self.locate(path).is_some_and(|real| real.symlink_metadata().is_ok())
    }

    fn list(&self, folder: &str) -> Vec<String> {
        names_in(self.allowed(self.finder.access.confine(folder))).collect()
    }

    fn json_files(&self, folder: &str) -> Rc<[String]> {
        let list = || {
            let names = names_in(self.finder.access.confine(folder).ok());
            names.filter(|name| name.ends_with(".json")).collect()
        };
        self.finder.sidecars.borrow_mut().entry(folder.to_owned()).or_insert_with(list).clone()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Read + '_>> {
        self.locate(path).ok_or(io::ErrorKind::PermissionDenied)?;
        Ok(Box::new(self.finder.access.open(path)?))
    }
}

fn names_in(folder: Option<PathBuf>) -> impl Iterator<Item = String> {
    let entries = folder.and_then(|real| real.read_dir().ok());
    entries.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}
