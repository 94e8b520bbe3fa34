//! The toy driver follows a test's plan, and the toy executor's tasks do as their kind says.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use orchestrator_task::{
    Artifact, Driver, Executor, Failure, KindVersions, Level, Outputs, Placement, Products,
    Provenance, Runner, Submission, Task,
};

use crate::{Files, SubmissionFiles};

type Planned = BoxFuture<'static, Result<Outputs, Failure>>;

pub struct Plan(Box<dyn Fn(Arc<dyn Runner>, Submission) -> Planned + Send + Sync>);

pub fn plan<F>(
    steps: impl Fn(Arc<dyn Runner>, Submission) -> F + Send + Sync + 'static,
) -> Arc<Plan>
where
    F: Future<Output = Result<Outputs, Failure>> + Send + 'static,
{
    Arc::new(Plan(Box::new(move |runner, submission| steps(runner, submission).boxed())))
}

/// Runs the tasks at once, and returns the first one's outputs.
pub fn plan_of(tasks: Vec<Task>) -> Arc<Plan> {
    plan(move |runner, _| {
        let tasks = tasks.clone();
        async move {
            let outputs =
                futures::future::try_join_all(tasks.into_iter().map(|task| runner.run(task)));
            Ok(outputs.await?.swap_remove(0))
        }
    })
}

#[async_trait::async_trait]
impl Driver for Plan {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        self.0(runner, submission).await
    }
}

#[derive(Default)]
pub struct Toy {
    pub begun: AtomicUsize,
    running: AtomicUsize,
    pub most_at_once: AtomicUsize,
    /// Tasks of kind `hold` spin until this is set.
    pub released: AtomicBool,
    /// If this is set, it knows version 1 of the kind `new`, and otherwise version 0.
    pub is_upgraded: AtomicBool,
}

impl Executor for Toy {
    /// Every kind that succeeds gives its inputs, joined, and then the [`pattern`] of its size.
    fn execute(&self, task: &Task, inputs: &[Bytes]) -> Result<Products, Failure> {
        self.begun.fetch_add(1, SeqCst);
        self.most_at_once.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(1));
        while task.kind == "hold" && !self.released.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.running.fetch_sub(1, SeqCst);
        match task.kind.as_str() {
            "panic" => panic!("on purpose"),
            "break" => Err(Failure::system("the fan has stopped")),
            "reject" => Err(Failure::input("line 3 is wrong")),
            _ => {
                let size = usize::from_le_bytes(task.params[..].try_into().unwrap());
                Ok([("out".to_owned(), [inputs.concat(), pattern(size)].concat().into())].into())
            }
        }
    }

    fn kinds(&self) -> KindVersions {
        let usual = ["fill", "hold", "panic", "break", "reject", "scan"].map(|kind| (kind, 1));
        let new = ("new", self.is_upgraded.load(SeqCst).into());
        usual.into_iter().chain([new]).map(|(kind, version)| (kind.to_owned(), version)).collect()
    }

    fn level(&self, task: &Task) -> Level {
        if task.kind == "scan" { Level::Image } else { Level::Subject }
    }
}

pub fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index % 251) as u8).collect()
}

pub fn task(kind: &str, size: usize, inputs: &[Artifact]) -> Task {
    Task {
        kind: kind.to_owned(),
        version: 1,
        params: size.to_le_bytes().to_vec().into(),
        inputs: inputs.to_vec(),
        hints: Bytes::new(),
        label: format!("the {kind} task"),
        placement: Placement::Anywhere,
        provenance: Provenance::public(),
        memory: 0,
        cost: 0.001,
        cacheable: true,
    }
}

/// Makes the task one that reads a site's data.
pub fn at(site: &str, task: Task) -> Task {
    let provenance = Provenance { sites: BTreeSet::from([site.into()]), level: Level::Subject };
    Task { placement: Placement::Site(site.into()), provenance, ..task }
}

pub fn submission() -> SubmissionFiles {
    SubmissionFiles { name: "toy".to_owned(), request: Bytes::new(), assets: Files::new() }
}

/// Returns every file below `folder`.
pub fn files_under(folder: &std::path::Path) -> Vec<std::path::PathBuf> {
    let children = folder.read_dir().unwrap().map(|child| child.unwrap().path());
    children.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}
