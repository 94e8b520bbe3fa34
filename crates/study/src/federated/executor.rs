//! The worker of an aggregate-only site believes nothing that the coordinator says: it reads the
//! workflow itself, and whatever leaves, errors included, is made here.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use orchestrator_tables::{counted, file_name};
use orchestrator_task::{
    Artifact, Driver, Executor, Failure, KindVersions, Level, Products, Share, Task,
};

use super::disclosure::Guard;
use super::ledger::{Entry, FILE_SUFFIX, Ledger, short_hash};
use super::messages::{ABSENT, ANSWER, Ask, LEDGER, Question, Release};
use super::site_driver::SiteDriver;
use crate::Package;
use crate::requests::{Admission, AskPolicy, Budget, COUNTS, Note, RequestFolder, fingerprint};
use crate::{StudyExecutor, records};
use orchestrator_features::DataFolder;
use orchestrator_task::kind::{Kind, decode, encode};

/// This folder holds what never leaves: the cache, the ledgers, per-subject tables and errors.
const PRIVATE: &str = "private";

/// An engine runs a submission to its end on this machine, as an embedded `submit` does. It keeps
/// its store in the given folder, and returns the run's files.
pub type Engine = Box<
    dyn Fn(&Path, Arc<dyn Driver>, Arc<dyn Executor>, Package) -> Result<Products, Failure>
        + Send
        + Sync,
>;

/// The site's operator sets these limits.
#[derive(Clone, Debug)]
pub struct Limits {
    /// An aggregate must stand for at least this many people.
    pub minimum: usize,
    /// This many feature-length vectors may ever leave each site. The default is a quarter of its
    /// subjects.
    pub budget: Option<usize>,
    /// The operator has given up the ledgers with these marks for lost.
    pub replaced_ledgers: Vec<String>,
}

pub struct AggregateOnlyExecutor {
    sites: Vec<String>,
    folder: PathBuf,
    requests: RequestFolder,
    limits: Limits,
    inner: Arc<StudyExecutor>,
    engine: Engine,
}

/// This lasts for one question, while the worker has the site's ledger to itself.
struct Answering<'a> {
    executor: &'a AggregateOnlyExecutor,
    ask: &'a Ask,
    /// This is the number of the request.
    request: u64,
    submission: String,
    guard: Arc<Guard>,
}

/// Returns the budget of each site that has a ledger in a worker's store.
pub(crate) fn budgets(store: &Path) -> Result<Vec<Budget>, Failure> {
    let mut paths = records::list(&store.join(PRIVATE))?;
    paths.sort();
    let of_file = |path: &PathBuf| {
        let site = path.file_name()?.to_str()?.strip_suffix(FILE_SUFFIX)?;
        Some(Ledger::open(path, site).map(|ledger| ledger.budget()))
    };
    paths.iter().filter_map(of_file).collect()
}

impl AggregateOnlyExecutor {
    /// `data` has the site's policy, whose other restrictions hold inside too.
    pub fn new(mut data: DataFolder, store: &Path, limits: Limits, engine: Engine) -> Self {
        let mut sites = Vec::new();
        if let Some(policy) = &mut data.policy {
            (policy.share, policy.is_own_run) = (Share::Features, true);
            sites.extend(policy.sites.iter().map(|site| site.0.clone()));
        }
        let (folder, requests) = (store.join(PRIVATE), RequestFolder::within(store));
        tracing::info!("per-subject tables and errors stay in {}", folder.display());
        let inner = Arc::new(StudyExecutor { data: Some(data) });
        Self { sites, folder, requests, limits, inner, engine }
    }

    fn answer(&self, ask: &Ask, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (site, submission) = (&ask.site, fingerprint(&ask.submission));
        let private = |failure| self.keep_private(site, failure);
        // The assets must be those that came with the request, which the operator may have read.
        let assets = &ask.submission.assets;
        let has_assets = inputs
            .iter()
            .take(assets.len())
            .map(|input| Artifact::of(input))
            .eq(assets.values().copied());
        let filed = self.requests.of_run(site, ask.run).map_err(private)?;
        let is_meant = has_assets && self.sites.contains(site) && ask.closed.contains(site);
        let Some(filed) = filed.filter(|filed| is_meant && filed.fingerprint == submission) else {
            return Err(Failure::input(format!(
                "site `{site}` refuses: the question is not the request that it let in"
            )));
        };

        let _turn = self.take_turn().map_err(private)?;
        let path = self.folder.join(format!("{}{FILE_SUFFIX}", file_name(site)));
        let mut ledger = Ledger::open(&path, site).map_err(private)?;
        ledger.vector_budget = self.limits.budget;
        let lost = self.lost_ledger(ask, &ledger);
        let is_repeat = ledger.has_answered(&submission);
        let guard = Arc::new(Guard::new(ledger, self.limits.minimum, short_hash(assets)));
        let answering = Answering { executor: self, ask, request: filed.id, submission, guard };
        if let Some(reason) = lost {
            return answering.refusal(reason, false);
        }
        let answer = answering.answer(inputs, is_repeat);
        // Nothing leaves before the ledger is on disk. A refusal too may have taught it of changes.
        let (refusal, is_exhausted, mark) = {
            let state = answering.guard.state();
            state.ledger.save().map_err(private)?;
            (state.refusal.clone(), state.is_exhausted, state.ledger.mark())
        };
        match (answer, refusal) {
            (Ok(answer), _) => {
                Ok([(ANSWER.to_owned(), answer), (LEDGER.to_owned(), encode(&mark))].into())
            }
            // What has changed since the site last answered is its own data, which stops no study.
            (Err(_), Some(reason)) => answering.refusal(reason, is_exhausted || is_repeat),
            (Err(failure), None) => Err(private(failure)),
        }
    }

    /// Workers that share the folder take turns, with its cache and with its ledgers.
    fn take_turn(&self) -> Result<File, Failure> {
        let lock = || {
            fs::create_dir_all(&self.folder)?;
            let turn = File::create(self.folder.join("lock"))?;
            turn.lock().map(|()| turn)
        };
        lock().map_err(records::at(&self.folder))
    }

    /// Returns why the site may not answer, if the coordinator has seen a ledger that this one is
    /// not.
    fn lost_ledger(&self, ask: &Ask, ledger: &Ledger) -> Option<String> {
        let is_lost = |mark: &&String| {
            !ledger.continues(mark) && !self.limits.replaced_ledgers.contains(mark)
        };
        let mark = ask.ledger.as_ref().filter(is_lost)?;
        Some(format!(
            "its worker's store lacks the ledger of what has left the site, or has an older copy; the site's operator must start the worker on its earlier --store or restore private/ from the latest backup, or if the ledger is lost for good, start it with --replace-ledger {mark}"
        ))
    }

    /// The message may name a subject, a file or a value, so only the site's operator sees it.
    fn keep_private(&self, site: &str, failure: Failure) -> Failure {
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
        Failure { message, ..failure }
    }
}

impl Answering<'_> {
    fn answer(&self, inputs: &[Bytes], is_repeat: bool) -> Result<Bytes, Failure> {
        let Ask { run, question, runs_in_progress, .. } = self.ask;
        // A run that is newer than all of the list began after this question was written.
        let has_ended = |other| {
            !runs_in_progress.contains(&other)
                && runs_in_progress.iter().any(|&later| later > other)
        };
        let end_reservations =
            |is_meant: &dyn Fn(u64) -> bool| self.guard.state().ledger.end_reservations(is_meant);
        end_reservations(&has_ended);
        // A reserved answer is made again, from the cache, since somebody may have withdrawn meanwhile.
        let answer = (*question != Question::Abandon).then(|| self.compute(inputs, is_repeat));
        end_reservations(&|other| other == *run);
        let Some(answer) = answer.transpose()? else { return Ok(Bytes::new()) };
        let entry = self.guard.state().entry.take();
        entry.map_or(Ok(()), |entry| self.enter(entry))?;
        match question {
            Question::Survey => {
                let budget = self.guard.state().ledger.budget();
                Ok(encode(&format!("{}  {budget}\n", decode::<String>(&answer)?)))
            }
            Question::Reserve => Ok(encode(&decode::<Release>(&answer)?.outline())),
            _ => Ok(answer),
        }
    }

    /// Runs the workflow at the site, and writes the tables that stay there.
    fn compute(&self, inputs: &[Bytes], is_repeat: bool) -> Result<Bytes, Failure> {
        let (AggregateOnlyExecutor { folder, engine, inner, .. }, submission) =
            (self.executor, &self.ask.submission);
        let (assets, released) = inputs.split_at(submission.assets.len());
        let package = Package {
            name: self.ask.site.clone(),
            request: submission.request.clone(),
            assets: submission.assets.keys().cloned().zip(assets.iter().cloned()).collect(),
        };
        let releases = released.iter().map(|bytes| decode(bytes)).collect::<Result<_, _>>()?;
        let driver =
            SiteDriver { ask: self.ask.clone(), releases, is_repeat, guard: self.guard.clone() };
        let mut files = engine(&folder.join("store"), Arc::new(driver), inner.clone(), package)?;
        let answer =
            files.remove(ANSWER).ok_or_else(|| Failure::system("the analysis gave no answer"))?;
        for (name, bytes) in files {
            let path = folder.join(name);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, bytes))
                .map_err(records::at(&path))?;
        }
        Ok(answer)
    }

    /// Enters the answer in the ledger, and notes in the request what leaves.
    fn enter(&self, mut entry: Entry) -> Result<(), Failure> {
        let Ask { run, question, .. } = *self.ask;
        entry.reserved_for = (question == Question::Reserve).then_some(run);
        entry.submission.clone_from(&self.submission);
        let mut left = match (question, entry.distinct_vectors()) {
            (Question::Survey, _) => format!("{COUNTS}."),
            (Question::Score, _) => {
                "The scores of other sites' models on this site's people.".to_owned()
            }
            (Question::Release, 0) => {
                format!("{COUNTS}, and within-site scores.")
            }
            (Question::Release, count) => format!(
                "{COUNTS}, any within-site scores, and {}.",
                counted(count, "feature-length vector")
            ),
            _ => "The names of the features.".to_owned(),
        };
        if self.guard.state().sends_no_model && question == Question::Release {
            left += " No model left, since no choice of people was safe for one.";
        }
        let held_back = Note::HeldBack(entry.held_back.len());
        let entered = self.guard.state().ledger.enter(entry);
        entered.map_err(|reason| self.guard.refuse(reason))?;
        [held_back, Note::Left(left)]
            .iter()
            .try_for_each(|note| self.executor.requests.note(self.request, note))
    }

    /// The run goes on without a site that `stays_out`, and fails otherwise.
    fn refusal(&self, reason: String, stays_out: bool) -> Result<Products, Failure> {
        let site = &self.ask.site;
        tracing::warn!(request = self.request, %reason, "refused by the site's policy");
        let noted = self.executor.requests.note(self.request, &Note::Refused(reason.clone()));
        noted.map_err(|failure| self.executor.keep_private(site, failure))?;
        if stays_out {
            return Ok([(ABSENT.to_owned(), encode(&reason))].into());
        }
        Err(Failure::input(format!("site `{site}` refuses: {reason}")))
    }
}

impl Executor for AggregateOnlyExecutor {
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure> {
        match task.kind.as_str() {
            AskPolicy::NAME => Ok(Admission::Granted(Share::Aggregates).products()),
            Ask::NAME => self.answer(&Ask::of(task)?, inputs),
            _ => Err(Failure::input("this site shares only aggregates")),
        }
    }

    /// It lists the kinds that it refuses too, so that a run which asks for one fails and does not wait.
    fn kinds(&self) -> KindVersions {
        self.inner.kinds().into_iter().chain([(Ask::NAME.to_owned(), Ask::version())]).collect()
    }

    fn level(&self, task: &Task) -> Level {
        if [AskPolicy::NAME, Ask::NAME].contains(&task.kind.as_str()) {
            Level::Aggregate
        } else {
            Level::Subject
        }
    }
}
