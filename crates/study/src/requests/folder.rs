//! A site keeps its requests in its worker's store.
//!
//! `requests/<id>/` holds `request.json`, then `decision.json`, and a file for each note. No file
//! is ever changed, so several workers and the operator's commands need no lock.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use orchestrator_task::{Digest, Failure, Submission};
use serde::{Deserialize, Serialize};

use super::{Description, Request, State};
use crate::records;
use orchestrator_task::kind::encode;

const FORMAT: u32 = 1;
const NOTE_PREFIX: &str = "note-";

pub struct RequestFolder(PathBuf);

/// This is the contents of `request.json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Filed {
    format: u32,
    pub id: u64,
    /// This hashes the workflow and the files that came with it.
    pub fingerprint: String,
    pub definitions: BTreeSet<Definition>,
    pub description: Description,
}

/// A definition is the sentences that say who takes part in one evaluation, and in which class.
pub type Definition = BTreeSet<String>;

#[derive(Serialize, Deserialize)]
struct Decided {
    state: State,
    reason: Option<String>,
}

/// A note records something that happened to a request after it was let in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Note {
    Left(String),
    Refused(String),
    HeldBack(usize),
}

pub fn fingerprint(submission: &Submission) -> String {
    Digest::of(&encode(&(&submission.request, &submission.assets))).to_string()
}

impl RequestFolder {
    pub fn within(store: &Path) -> Self {
        Self(store.join("requests"))
    }

    /// The operator's commands use this, since to them a mistyped folder must not look like a quiet
    /// site.
    pub fn existing(store: &Path) -> Result<Self, Failure> {
        if !["sent", "private"].iter().any(|folder| store.join(folder).is_dir()) {
            return Err(Failure::input(format!(
                "{} is not the store of a site's worker; give the folder that the worker has as --store",
                store.display()
            )));
        }
        Ok(Self::within(store))
    }

    /// Gives the request the next number.
    pub(super) fn file(
        &self,
        fingerprint: String,
        definitions: BTreeSet<Definition>,
        description: Description,
    ) -> Result<Filed, Failure> {
        fs::create_dir_all(&self.0).map_err(records::at(&self.0))?;
        let mut id = self.ids()?.last().map_or(1, |last| last + 1);
        // Another worker may take the number first.
        while let Err(cause) = fs::create_dir(self.folder(id)) {
            if cause.kind() != ErrorKind::AlreadyExists {
                return Err(records::at(&self.0)(cause));
            }
            id += 1;
        }
        let filed = Filed { format: FORMAT, id, fingerprint, definitions, description };
        records::create(&self.folder(id).join("request.json"), &filed)?;
        Ok(filed)
    }

    /// Returns the requests to one site, the oldest first.
    pub(super) fn of_site(&self, site: &str) -> Result<Vec<Filed>, Failure> {
        let mut all = Vec::new();
        for id in self.ids()? {
            all.extend(self.filed(id)?.filter(|filed| filed.description.site == site));
        }
        Ok(all)
    }

    /// A coordinator that was set up anew may reuse a run's number, so the newest request counts.
    pub fn of_run(&self, site: &str, run: u64) -> Result<Option<Filed>, Failure> {
        for id in self.ids()?.into_iter().rev() {
            let is_meant =
                |filed: &Filed| filed.description.site == site && filed.description.run == run;
            if let Some(filed) = self.filed(id)?.filter(is_meant) {
                return Ok(Some(filed));
            }
        }
        Ok(None)
    }

    pub fn all(&self) -> Result<Vec<Request>, Failure> {
        let filed = self.ids()?.into_iter().filter_map(|id| self.filed(id).transpose());
        filed.map(|filed| self.complete(filed?)).collect()
    }

    pub(super) fn get(&self, id: u64) -> Result<Request, Failure> {
        let unknown = || {
            Failure::input(format!("there is no request {id}; `orchestrator requests` lists them"))
        };
        self.complete(self.filed(id)?.ok_or_else(unknown)?)
    }

    /// Returns the request's state, with the operator's reason.
    pub(super) fn state(&self, id: u64) -> Result<(State, Option<String>), Failure> {
        let decided = records::read(&self.folder(id).join("decision.json"))?;
        Ok(decided.map_or((State::Waiting, None), |Decided { state, reason }| (state, reason)))
    }

    /// Returns whether the request was still waiting. The first decision stands.
    pub(super) fn decide(
        &self,
        id: u64,
        state: State,
        reason: Option<String>,
    ) -> Result<bool, Failure> {
        records::create(&self.folder(id).join("decision.json"), &Decided { state, reason })
    }

    /// A note that the request has already is not added again.
    pub fn note(&self, id: u64, note: &Note) -> Result<(), Failure> {
        let path = self.folder(id).join(format!("{NOTE_PREFIX}{}.json", Digest::of(&encode(note))));
        if !path.exists() {
            records::create(&path, note)?;
        }
        Ok(())
    }

    fn complete(&self, Filed { id, description, .. }: Filed) -> Result<Request, Failure> {
        let (state, reason) = self.state(id)?;
        let (mut left, mut refusal, mut held_back) = (Vec::new(), None, None);
        for path in records::list(&self.folder(id))? {
            if !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(NOTE_PREFIX))
            {
                continue;
            }
            match records::read(&path)? {
                Some(Note::Left(what)) => left.push(what),
                Some(Note::Refused(why)) => refusal = Some(why),
                Some(Note::HeldBack(count)) => held_back = held_back.max(Some(count)),
                None => {}
            }
        }
        left.sort();
        Ok(Request { id, description, state, reason, left, refusal, held_back })
    }

    /// Returns `None` also for a request that another worker is filing at this moment.
    fn filed(&self, id: u64) -> Result<Option<Filed>, Failure> {
        records::read(&self.folder(id).join("request.json"))
    }

    fn ids(&self) -> Result<BTreeSet<u64>, Failure> {
        let paths = records::list(&self.0)?;
        Ok(paths.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect())
    }

    fn folder(&self, id: u64) -> PathBuf {
        self.0.join(id.to_string())
    }
}
