//! One subject's view of the data folder.

use std::cell::RefCell;
use std::io::{self, Read};

use orchestrator_workflow::cohort::Member;
use orchestrator_workflow::template;

use super::Access;
use super::access::Refusal;
use crate::images::{Extraction, Folder, NotFound, Roles};

/// Looks for the paths of a subject's files and their roles, as far as the policy allows.
pub fn find(
    access: &Access,
    site: &str,
    member: &Member,
    extraction: &Extraction,
) -> Result<Result<(Vec<String>, Roles), NotFound>, Refusal> {
    let folder = SubjectFolder { access, site, member, refusal: RefCell::default() };
    let found = extraction.find(&folder).map(|found| (found.paths, found.roles));
    folder.refusal.into_inner().map_or(Ok(found), Err)
}

struct SubjectFolder<'a> {
    access: &'a Access<'a>,
    site: &'a str,
    member: &'a Member,
    /// Kept aside, since a refused file must not pass for an absent one.
    refusal: RefCell<Option<Refusal>>,
}

impl SubjectFolder<'_> {
    fn allowed<T>(&self, result: Result<T, Refusal>) -> Option<T> {
        result.map_err(|refusal| self.refusal.replace(Some(refusal))).ok()
    }
}

impl Folder for SubjectFolder<'_> {
    fn id(&self) -> &str {
        &self.member.id
    }

    fn fill(&self, path: &str) -> Result<String, String> {
        let cell = |column: &str| match column {
            "site" => Some(self.site),
            _ => self.member.path_cells.get(column).map(String::as_str),
        };
        // It would match other subjects' files.
        let is_wildcard = |column: &&str| cell(column).is_some_and(|text| text.contains('*'));
        match template::columns(path)?.into_iter().find(is_wildcard) {
            Some(column) => Err(format!("`{column}` holds a `*`, so there is no path")),
            None => template::fill(path, cell),
        }
    }

    fn size(&self, path: &str) -> Option<u64> {
        Some(self.allowed(self.access.locate(path))?.metadata().ok()?.len())
    }

    fn exists(&self, path: &str) -> bool {
        self.allowed(self.access.locate(path)).is_some_and(|real| real.symlink_metadata().is_ok())
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries =
            self.allowed(self.access.confine(folder)).and_then(|real| real.read_dir().ok());
        entries
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Read + '_>> {
        self.allowed(self.access.locate(path)).ok_or(io::ErrorKind::PermissionDenied)?;
        Ok(Box::new(self.access.open(path)?))
    }
}
