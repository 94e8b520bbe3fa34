//! Runs sites' executors in this process, with a record of all that they ran and sent.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use orchestrator_features::{DataFolder, Policy};
use orchestrator_study::{Goal, Package, StudyDriver, StudyExecutor};
use orchestrator_task::{
    Artifact, Driver, Executor, Failure, Outputs, Placement, Provenance, Runner, Share, SiteName,
    Submission, Task, TaskKey,
};

use crate::sandbox::Sandbox;

#[derive(Default)]
pub struct Consortium {
    workers: BTreeMap<SiteName, Arc<dyn Executor>>,
    pub record: Mutex<Record>,
}

#[derive(Default)]
pub struct Record {
    pub artifacts: HashMap<Artifact, Bytes>,
    cache: HashMap<TaskKey, Outputs>,
    pub executed: Vec<Task>,
    /// These are the outputs of each of `executed`.
    pub outputs: Vec<Outputs>,
}

/// Returns a site that shares features, with no further restriction.
pub fn policy(site: &str) -> Policy {
    Policy {
        sites: vec![site.into()],
        share: Share::Features,
        linked_folders: Vec::new(),
        paths: Vec::new(),
        columns: Vec::new(),
        measures: Vec::new(),
        allow_anatomical: false,
        is_own_run: false,
    }
}

pub fn worker(sandbox: &Sandbox, folder: &str, policy: Policy) -> StudyExecutor {
    StudyExecutor {
        data: Some(DataFolder {
            root: sandbox.path(folder),
            state: sandbox.path("state"),
            policy: Some(policy),
        }),
    }
}

impl Consortium {
    /// Returns one worker for each folder and policy.
    pub fn of(
        sandbox: &Sandbox,
        sites: impl IntoIterator<Item = (&'static str, Policy)>,
    ) -> Arc<Self> {
        Self::of_workers(sites.into_iter().map(|(folder, policy)| {
            (policy.sites[0].clone(), Arc::new(worker(sandbox, folder, policy)) as _)
        }))
    }

    pub fn of_workers(workers: impl Iterator<Item = (SiteName, Arc<dyn Executor>)>) -> Arc<Self> {
        Arc::new(Self { workers: workers.collect(), ..Self::default() })
    }

    /// Returns the files that `w.toml` leads to.
    pub fn submit(
        self: &Arc<Self>,
        sandbox: &Sandbox,
        goal: Goal,
    ) -> Result<BTreeMap<String, Bytes>, Failure> {
        self.run_package(orchestrator_study::package(&sandbox.path("w.toml"), goal)?)
    }

    pub fn run_package(
        self: &Arc<Self>,
        package: Package,
    ) -> Result<BTreeMap<String, Bytes>, Failure> {
        let assets =
            package.assets.into_iter().map(|(path, bytes)| (path, self.keep(bytes))).collect();
        let submission = Submission { name: package.name, request: package.request, assets };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let outputs = runtime.block_on(StudyDriver.drive(submission, self.clone()))?;
        Ok(outputs.into_iter().map(|(path, artifact)| (path, self.get(artifact))).collect())
    }

    pub fn extract(
        self: &Arc<Self>,
        sandbox: &Sandbox,
    ) -> Result<BTreeMap<String, Bytes>, Failure> {
        self.submit(sandbox, Goal::Extract { maps: false, model: None })
    }

    fn keep(&self, bytes: Bytes) -> Artifact {
        let artifact = Artifact::of(&bytes);
        self.record.lock().unwrap().artifacts.insert(artifact, bytes);
        artifact
    }

    pub fn get(&self, artifact: Artifact) -> Bytes {
        self.record.lock().unwrap().artifacts[&artifact].clone()
    }
}

#[async_trait]
impl Runner for Consortium {
    async fn run(&self, task: Task) -> Result<Outputs, Failure> {
        if let Some(outputs) =
            self.record.lock().unwrap().cache.get(&task.key()).filter(|_| task.cacheable)
        {
            return Ok(outputs.clone());
        }
        let worker: &dyn Executor = match &task.placement {
            Placement::Site(site) => &*self.workers[site],
            Placement::Anywhere => &StudyExecutor { data: None },
        };
        let inputs: Vec<Bytes> = task.inputs.iter().map(|&input| self.get(input)).collect();
        let products = worker.execute(&task, &inputs)?;
        let outputs: Outputs =
            products.into_iter().map(|(name, bytes)| (name, self.keep(bytes))).collect();
        let mut record = self.record.lock().unwrap();
        record.cache.insert(task.key(), outputs.clone());
        record.executed.push(task);
        record.outputs.push(outputs.clone());
        Ok(outputs)
    }

    async fn read(&self, artifact: Artifact) -> Result<Bytes, Failure> {
        Ok(self.get(artifact))
    }

    async fn write(&self, bytes: Bytes, _: Provenance) -> Result<Artifact, Failure> {
        Ok(self.keep(bytes))
    }

    fn expect(&self, _: &str, _: u64, _: f64) {}

    fn counts(&self) -> (u64, u64) {
        (0, 0)
    }

    fn sites(&self) -> Option<Vec<SiteName>> {
        Some(self.workers.keys().cloned().collect())
    }
}
