//! A site's reviewer files each request, and runs only what has been let in.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use bytes::Bytes;
use orchestrator_task::{Executor, Failure, KindVersions, Level, Products, Share, Task};

use super::folder::{Definition, Filed, Note, RequestFolder, fingerprint};
use super::{Admission, AskPolicy, Description, State, wording};
use orchestrator_task::kind::Kind;

/// This says which requests wait for the site's operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Review {
    None,
    /// A request waits if it defines its people in a way that the site has not answered before,
    /// unless it is the site's very first request.
    Changes,
    All,
}

/// A reviewer stands before the executor of a site's worker.
pub struct Reviewer {
    inner: Arc<dyn Executor>,
    folder: RequestFolder,
    share: Share,
    review: Review,
    /// These requests are known to have been let in. The key is the site and the run.
    let_in: Mutex<HashMap<(String, u64), Arc<Filed>>>,
}

impl Reviewer {
    pub fn new(inner: Arc<dyn Executor>, store: &Path, share: Share, review: Review) -> Self {
        let folder = RequestFolder::within(store);
        Self { inner, folder, share, review, let_in: Mutex::default() }
    }

    /// Files the request if it is new. Returns its number while it has to wait.
    fn consider(&self, site: &str, ask: &AskPolicy) -> Result<Option<u64>, Failure> {
        self.known().remove(&(site.to_owned(), ask.run));
        let (all, fingerprint) = (self.folder.of_site(site)?, fingerprint(&ask.submission));
        let mut answered = Vec::new();
        for filed in &all {
            if self.folder.state(filed.id)?.0.lets_in() {
                answered.extend(filed.definitions.iter().map(|people| (filed.id, people)));
            }
        }
        let earlier = all.iter().rfind(|filed| filed.description.run == ask.run);
        let filed = match earlier {
            Some(filed)
                if filed.fingerprint == fingerprint && filed.description.user == ask.user =>
            {
                filed.clone()
            }
            _ => self.file(site, ask, fingerprint, &answered)?,
        };
        let id = filed.id;
        let needs_no_answer = match self.review {
            Review::None => true,
            Review::Changes => {
                let is_answered = |people| answered.iter().any(|(_, known)| *known == people);
                // Another worker may have filed the first request since `all` was read.
                filed.definitions.iter().all(is_answered) || self.folder.of_site(site)?[0].id == id
            }
            Review::All => false,
        };
        if needs_no_answer {
            self.folder.decide(id, State::Accepted, None)?;
        }
        match self.folder.state(id)? {
            (State::Accepted | State::Approved, _) => Ok(None),
            (State::Waiting, _) => {
                if earlier.is_none_or(|earlier| earlier.id != id) {
                    tracing::warn!("request {id} waits for you; see `orchestrator requests`");
                }
                Ok(Some(id))
            }
            (State::Declined, reason) => Err(Failure::input(format!(
                "the operator of site `{site}` declined request {id}{}; change the workflow, or leave the site out with `sites`",
                reason.map(|reason| format!(" ({reason})")).unwrap_or_default()
            ))),
        }
    }

    fn file(
        &self,
        site: &str,
        ask: &AskPolicy,
        fingerprint: String,
        answered: &[(u64, &Definition)],
    ) -> Result<Filed, Failure> {
        let (workflow, goal) = crate::submission::open(&ask.submission)?;
        let definitions = wording::definitions(&workflow, &ask.submission.assets, site);
        let description = Description {
            site: site.to_owned(),
            run: ask.run,
            user: ask.user.clone(),
            workflow: workflow.name.clone(),
            command: wording::command(&goal).to_owned(),
            received: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            people: wording::people(&definitions),
            changes: wording::changes(&definitions, answered),
            analysis: wording::analysis(&workflow, site),
            would_leave: wording::would_leave(&workflow, &goal, site, self.share),
        };
        let definitions = definitions.into_iter().map(Definition::from_iter).collect();
        self.folder.file(fingerprint, definitions, description)
    }

    /// Returns the request behind a task that reads a site's data, and whether it has been let in.
    fn request_of(&self, run: u64, task: &Task) -> Result<Option<(Arc<Filed>, bool)>, Failure> {
        let Some(site) = task.placement.site() else { return Ok(None) };
        let key = (site.to_string(), run);
        if let Some(filed) = self.known().get(&key) {
            return Ok(Some((filed.clone(), true)));
        }
        let Some(filed) = self.folder.of_run(site.as_str(), run)? else { return Ok(None) };
        let (is_let_in, filed) = (self.folder.state(filed.id)?.0.lets_in(), Arc::new(filed));
        if is_let_in {
            self.known().insert(key, filed.clone());
        }
        Ok(Some((filed, is_let_in)))
    }

    fn known(&self) -> MutexGuard<'_, HashMap<(String, u64), Arc<Filed>>> {
        self.let_in.lock().expect("no holder panics")
    }
}

impl Executor for Reviewer {
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure> {
        if let Some(site) = task.placement.site().filter(|_| task.kind == AskPolicy::NAME)
            && let Some(id) = self.consider(site.as_str(), &AskPolicy::of(task)?)?
        {
            return Ok(Admission::Waiting(id).products());
        }
        self.inner.execute(task, inputs)
    }

    fn kinds(&self) -> KindVersions {
        self.inner.kinds()
    }

    fn level(&self, task: &Task) -> Level {
        self.inner.level(task)
    }

    fn admit(&self, run: u64, task: &Task) -> Result<(), Failure> {
        let Some(site) = task.placement.site().filter(|_| task.kind != AskPolicy::NAME) else {
            return Ok(());
        };
        match self.request_of(run, task)? {
            // A site that shares aggregates notes what leaves once it has checked its ledger.
            Some((_, true)) if self.share == Share::Aggregates => Ok(()),
            Some((filed, true)) => {
                self.folder.note(filed.id, &Note::Left(wording::outputs_of(task).to_owned()))
            }
            None if self.review == Review::None => Ok(()),
            _ => Err(Failure::input(format!(
                "site `{site}` has not approved run {run}, so it refuses {}; submit the workflow again",
                task.label
            ))),
        }
    }

    fn describe(&self, run: u64, task: &Task) -> Result<BTreeMap<String, String>, Failure> {
        let Some((filed, _)) = self.request_of(run, task)? else { return Ok(BTreeMap::new()) };
        let Description { user, workflow, people, .. } = &filed.description;
        let fields = [
            ("request", filed.id.to_string()),
            ("user", user.clone()),
            ("workflow", workflow.clone()),
            ("filter", people.join(" ")),
        ];
        Ok(fields.map(|(name, value)| (name.to_owned(), value)).into())
    }
}
