//! The worker of a closed site. It believes nothing that the coordinator says: it reads the workflow
//! itself, and whatever leaves, errors included, is made here.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use orchestrator_tables::file_name;
use orchestrator_task::{
    Driver, Executor, Failure, Level, Outputs, Products, Runner, Share, Submission, Task,
};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Folds, Plan};

use super::disclosure::Guard;
use super::holding::{self, Holding};
use super::ledger::Ledger;
use super::messages::{self, ANSWER, Ask, AskPolicy, Question, Release, Scored};
use super::narrowing::{self, Narrowed};
use super::{rules, scoring};
use crate::StudyExecutor;
use crate::driver::{self, Findings, Stopwatch};
use crate::evaluate::{Agenda, SplitFiles, Unit};
use crate::gather::{self, DataFolder, Package};
use crate::kind::{Kind, decode, encode};
use crate::outcome::Outcome;
use crate::results;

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

/// Drives the site's own run. Of its files only the answer leaves.
struct Inside {
    ask: Ask,
    releases: Vec<Release>,
    secret: u64,
    guard: Arc<Guard>,
}

#[async_trait]
impl Driver for Inside {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        let Ask { site, closed, question, .. } = &self.ask;
        let (sites, assets, guard) = (std::slice::from_ref(site), &submission.assets, &*self.guard);
        let runner = &Narrowed { runner: runner.as_ref(), sites };
        let (workflow, _) = gather::open(&submission)?;
        rules::check(&workflow, closed, &[]).map_err(|failure| guard.refuse(failure.message))?;
        let local = narrowing::local(&workflow, sites, closed);
        if *question == Question::Survey {
            let answer = encode(&self.survey(runner, &workflow, &local, assets).await?);
            return driver::store(runner, [(ANSWER.to_owned(), answer)].into(), &local).await;
        }
        let mut findings = Findings::default();
        if *question == Question::Release {
            self.survey(runner, &workflow, &local, assets).await?;
            findings = driver::study(runner, &local, assets, &mut Stopwatch::start()).await?;
        } else {
            findings.gathered =
                gather::features(runner, &local, gather::roster(runner, &local, assets).await?)
                    .await?;
        }
        let Findings { mut gathered, results, .. } = findings;
        holding::fold_categories(&mut gathered.cohort);
        let holding = Holding {
            runner,
            workflow: &workflow,
            gathered: &gathered,
            closed,
            guard: Some(guard),
        };
        let mut outcomes = results.outcomes;
        let (answer, table) = if *question == Question::Release {
            let within = outcomes
                .iter()
                .map(|outcome| self.within(&workflow, outcome))
                .collect::<Result<_, _>>()?;
            (encode(&Release { within, ..holding.release(sites).await? }), "predictions.tsv")
        } else {
            let (scored, predictions): (Vec<Scored>, Vec<_>) =
                holding.score(site, &self.releases, self.secret).await?.into_iter().unzip();
            let outcome = |(scored, predictions): (&Scored, _)| Outcome {
                evaluation: scored.evaluation.clone(),
                model: scored.model.clone(),
                predictions,
                ..Outcome::default()
            };
            outcomes = scored.iter().zip(predictions).map(outcome).collect();
            (encode(&scored), "predictions-across-sites.tsv")
        };
        let private = [
            (table, results::predictions(&outcomes, &gathered.cohort)),
            ("excluded.tsv", gather::excluded_table(&gathered.excluded)),
        ];
        let private = private
            .map(|(name, bytes)| (name.to_owned(), bytes.into()))
            .into_iter()
            .chain(gathered.files.iter().cloned());
        let folder = format!("results/{}/{}", file_name(site), file_name(&workflow.name));
        let files = private
            .map(|(name, bytes)| (format!("{folder}/{name}"), bytes))
            .chain([(ANSWER.to_owned(), answer)]);
        driver::store(runner, files.collect(), &local).await
    }
}

impl Inside {
    /// Refuses what has too few subjects before anything is extracted, and describes the rest.
    async fn survey(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        local: &Workflow,
        assets: &Outputs,
    ) -> Result<String, Failure> {
        let (site, roster) = (&self.ask.site, gather::roster(runner, local, assets).await?);
        let mut text = String::new();
        for (name, evaluation) in
            workflow.evaluations.iter().filter(|(_, evaluation)| evaluation.involves(site))
        {
            for model in Plan::names(workflow, evaluation) {
                let plan = Plan::of(workflow, model);
                let design = Unit::whole(workflow, &roster, evaluation, &plan).design;
                self.guard.design(&format!("model `{model}` in evaluation `{name}`"), &design)?;
                let [controls, cases] = [false, true]
                    .map(|class| design.classes.iter().filter(|&&own| own == Some(class)).count());
                text +=
                    &format!("  {site}, {name}, {model}: {cases} cases and {controls} controls\n");
            }
        }
        let files = SplitFiles::read(runner, local, assets, &roster.cohort).await?;
        match Agenda::of(local, &roster, &files) {
            // Without a file of splits, these messages hold only the workflow's words and class sizes.
            Err(failure)
                if workflow.evaluations.values().all(|evaluation| evaluation.splits.is_none()) =>
            {
                Err(self.guard.refuse(failure.message))
            }
            checked => checked.map(|_| text),
        }
    }

    fn within(&self, workflow: &Workflow, outcome: &Outcome) -> Result<Scored, Failure> {
        let Outcome { evaluation, model, ablates, .. } = outcome;
        self.guard.classes(
            &format!("model `{model}` in evaluation `{evaluation}`"),
            scoring::people(&outcome.predictions),
        )?;
        // Where a fold is one subject, what it chose is that subject's record.
        let one_out = matches!(workflow.evaluations[evaluation].folds, Some(Folds::Named(_)))
            || outcome
                .predictions
                .chunk_by(|a, b| (a.repeat, a.fold) == (b.repeat, b.fold))
                .any(|fold| fold.len() == 1);
        let choices = if one_out { Vec::new() } else { outcome.choices.clone() };
        Ok(Scored {
            evaluation: evaluation.clone(),
            model: model.clone(),
            ablates: ablates.clone(),
            cell: outcome.cells[0].clone(),
            choices,
        })
    }
}
