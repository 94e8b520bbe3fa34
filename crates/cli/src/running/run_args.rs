//! These options say where a workflow runs: in this process, or on a coordinator.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use orchestrator_cluster::{Embedded, SubmissionFiles};
use orchestrator_features::DataFolder;
use orchestrator_study::{Goal, StudyDriver, StudyExecutor};
use orchestrator_task::Failure;

use super::machine::DEFAULT_STORE_LIMIT;
use super::progress::Progress;
use super::runtime::call;
use super::{Files, Machine};

#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct RunArgs {
    /// The folder of the cohort table and the subjects' files [default: the workflow's].
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Where finished work is cached [default: .orchestrator beside the workflow].
    #[arg(long, value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// The size past which the least recently used work is evicted [default: 100 GiB].
    #[arg(long, value_name = "SIZE")]
    pub store_limit: Option<ByteSize>,
    #[command(flatten)]
    pub machine: Machine,
    /// Run on the coordinator that this identity names, not on this machine.
    #[arg(long, value_name = "FILE")]
    pub identity: Option<PathBuf>,
}

impl RunArgs {
    /// Runs the workflow to `goal` while showing its progress. `assets` join the workflow's own.
    pub fn run(&self, workflow: &Path, goal: Goal, assets: Files) -> anyhow::Result<Files> {
        let submission = self.submission(workflow, goal, assets)?;
        let mut progress = Progress::new();
        match &self.identity {
            Some(identity) => call(identity, async |client| {
                let run = client.submit(submission).await?;
                progress.say(&format!("submitted as run {run}, which goes on if you leave"));
                client.follow(run, |status| progress.show(status)).await?;
                client.results(run).await
            }),
            None => {
                let files =
                    self.embedded(workflow)?.run(submission, |status| progress.show(status));
                Ok(files.map_err(Failure::from)?)
            }
        }
    }

    pub(super) fn submission(
        &self,
        workflow: &Path,
        goal: Goal,
        mut assets: Files,
    ) -> Result<SubmissionFiles, Failure> {
        let Machine { threads, memory } = self.machine;
        let is_local = self.data.as_ref().or(self.store.as_ref()).is_some()
            || self.store_limit.or(memory).is_some()
            || threads.is_some();
        if is_local && self.identity.is_some() {
            tracing::warn!(
                "with --identity, the workers' own --data, --store, --store-limit, --threads and --memory apply"
            );
        }
        let package = orchestrator_study::package(workflow, goal)?;
        assets.extend(package.assets);
        Ok(SubmissionFiles { name: package.name, request: package.request, assets })
    }

    fn embedded(&self, workflow: &Path) -> Result<Embedded, Failure> {
        let store = self.store.clone().unwrap_or_else(|| folder_of(workflow).join(".orchestrator"));
        let root = self.data.as_deref().unwrap_or(folder_of(workflow));
        check_folder("--data", root)?;
        let data = DataFolder { root: root.to_owned(), state: state_folder(&store), policy: None };
        Ok(Embedded {
            store,
            store_limit: self.store_limit.unwrap_or(DEFAULT_STORE_LIMIT).0,
            capacity: self.machine.capacity(),
            driver: Arc::new(StudyDriver),
            executor: Arc::new(StudyExecutor { data: Some(data) }),
        })
    }
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Returns the folder in which a worker remembers the hashes of its data files.
pub(super) fn state_folder(store: &Path) -> PathBuf {
    store.join("state")
}

pub(super) fn check_folder(option: &str, folder: &Path) -> Result<(), Failure> {
    let unusable =
        |cause| format!("cannot read the folder {}: {cause}; check {option}", folder.display());
    folder.read_dir().map(drop).map_err(|cause| Failure::input(unusable(cause)))
}
