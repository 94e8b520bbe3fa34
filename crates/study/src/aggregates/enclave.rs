//! The worker of a closed site. It believes nothing that the coordinator says: it reads the workflow
//! itself, and whatever leaves, errors included, is made here.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use orchestrator_tables::file_name;
use orchestrator_task::{Driver, Executor, Failure, Level, Products, Share, Task};

use super::disclosure::Guard;
use super::inside::Inside;
use super::ledger::Ledger;
use super::messages::{self, ANSWER, Ask, AskPolicy};
use crate::StudyExecutor;
use crate::gather::{DataFolder, Package};
use crate::kind::{Kind, decode, encode};

/// Runs a submission to its end on this machine, with its store in the given folder, and returns
/// its files. It is the engine of an embedded `submit`.
pub type Engine = Box<
    dyn Fn(&Path, Arc<dyn Driver>, Arc<dyn Executor>, Package) -> Result<Products, Failure>
        + Send
        + Sync,
>;

/// What the site's operator allows.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The fewest subjects that an aggregate may stand for.
    pub minimum: usize,
    /// How many feature-length vectors may ever leave each site; by default a quarter of its subjects.
    pub budget: Option<usize>,
}

pub struct Enclave {
    sites: Vec<String>,
    /// Holds what never leaves: the cache, the ledgers, per-subject tables and errors.
    folder: PathBuf,
    limits: Limits,
    inner: Arc<StudyExecutor>,
    engine: Engine,
}

impl Enclave {
    /// `data` has the site's policy, whose other restrictions hold inside too.
    pub fn new(mut data: DataFolder, folder: PathBuf, limits: Limits, engine: Engine) -> Self {
        let mut sites = Vec::new();
        if let Some(policy) = &mut data.policy {
            policy.share = Share::Features;
            sites.extend(policy.sites.iter().map(|site| site.0.clone()));
        }
        tracing::info!("per-subject tables and errors stay in {}", folder.display());
        Self { sites, folder, limits, inner: Arc::new(StudyExecutor { data: Some(data) }), engine }
    }

    fn answer(&self, ask: Ask, inputs: &[Bytes]) -> Result<Bytes, Failure> {
        let site = ask.site.clone();
        let guard = Arc::new(Guard::new(self.limits.minimum));
        let failure = match self.compute(ask, inputs, &guard) {
            Ok(answer) => return Ok(answer),
            Err(failure) => failure,
        };
        if let Some(reason) = guard.refusal() {
            tracing::warn!(%reason, "refused by the site's policy");
            return Err(Failure::input(format!("site `{site}` refuses: {reason}")));
        }
        // Any other message may name a subject, a file or a value.
        let log = self.folder.join("errors.log");
        let logged = File::options()
            .append(true)
            .create(true)
            .open(&log)
            .and_then(|mut file| writeln!(file, "{site}: {failure}"));
        tracing::error!(
            logged = logged.is_ok(),
            "the analysis failed, and only this site is told why: {failure}"
        );
        let message = format!(
            "the analysis failed at site `{site}`, which shares only aggregates; its operator finds the cause in the worker's errors.log"
        );
        Err(Failure { message, ..failure })
    }

    fn compute(&self, ask: Ask, inputs: &[Bytes], guard: &Arc<Guard>) -> Result<Bytes, Failure> {
        if !self.sites.contains(&ask.site)
            || !ask.closed.contains(&ask.site)
            || inputs.len() < ask.assets.len()
        {
            return Err(guard.refuse("the question is not meant for it".to_owned()));
        }
        let at_folder = |cause| Failure::system(format!("{}: {cause}", self.folder.display()));
        // Workers that share the folder take turns, with its cache and with its ledgers.
        fs::create_dir_all(&self.folder).map_err(at_folder)?;
        let turn = File::create(self.folder.join("lock")).map_err(at_folder)?;
        turn.lock().map_err(at_folder)?;
        let mut ledger =
            Ledger::open(&self.folder.join(format!("{}.ledger.json", file_name(&ask.site))))
                .map_err(at_folder)?;

        let (assets, released) = inputs.split_at(ask.assets.len());
        let package = Package {
            name: ask.site.clone(),
            request: ask.request.clone(),
            assets: ask.assets.iter().cloned().zip(assets.iter().cloned()).collect(),
        };
        let releases = released.iter().map(|bytes| decode(bytes)).collect::<Result<_, _>>()?;
        let driver = Inside { ask, releases, secret: ledger.secret, guard: guard.clone() };
        let mut files = (self.engine)(
            &self.folder.join("store"),
            Arc::new(driver),
            self.inner.clone(),
            package,
        )?;
        let answer =
            files.remove(ANSWER).ok_or_else(|| Failure::system("the analysis gave no answer"))?;
        for (name, bytes) in files {
            let path = self.folder.join(name);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, bytes))
                .map_err(at_folder)?;
        }
        ledger.admit(guard.entries(), self.limits).map_err(|reason| guard.refuse(reason))?;
        ledger.save().map_err(at_folder)?;
        Ok(answer)
    }
}

impl Executor for Enclave {
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure> {
        match task.kind.as_str() {
            AskPolicy::NAME => Ok(encode(&Share::Aggregates)),
            Ask::NAME => self.answer(Ask::of(task)?, inputs),
            _ => Err(Failure::input("this site shares only aggregates")),
        }
        .map(messages::answer)
    }

    fn level(&self, task: &Task) -> Level {
        if [AskPolicy::NAME, Ask::NAME].contains(&task.kind.as_str()) {
            Level::Aggregate
        } else {
            Level::Subject
        }
    }
}
