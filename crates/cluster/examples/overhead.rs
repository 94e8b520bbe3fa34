//! Times the cluster alone, on tasks that do nothing or only spin, and prints tasks a second.
//!
//! `overhead tls TASKS` sends empty tasks from a coordinator to two worker processes on loopback.
//! `overhead embedded TASKS THREADS MICROSECONDS` runs tasks of that length in one process.
//! Every task has its own key, and goes into the cache.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use orchestrator_cluster::{
    Capacity, Client, Embedded, Files, Grants, Identity, Server, ServerSettings, ShutdownPolicy,
    SubmissionFiles, Worker,
};
use orchestrator_task::{
    Driver, Executor, Failure, Outputs, Placement, Products, Provenance, Runner, Submission, Task,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const WORKERS: usize = 2;
const OPEN_TASKS: usize = 2048;
const MINUTE: Duration = Duration::from_secs(60);

struct Spin {
    tasks: u64,
    each: Duration,
}

#[async_trait::async_trait]
impl Driver for Spin {
    async fn drive(
        &self,
        _: Submission,
        runner: Arc<dyn Runner>,
    ) -> std::result::Result<Outputs, Failure> {
        let task = |number: u64| Task {
            kind: "spin".to_owned(),
            version: 1,
            params: Bytes::copy_from_slice(&number.to_le_bytes()),
            inputs: Vec::new(),
            hints: Bytes::new(),
            label: "spinning".to_owned(),
            placement: Placement::Anywhere,
            provenance: Provenance::public(),
            memory: 0,
            cost: self.each.as_secs_f64(),
            cacheable: true,
        };
        let calls = futures::stream::iter(0..self.tasks).map(|number| runner.run(task(number)));
        calls.buffer_unordered(OPEN_TASKS).try_for_each(|_| async { Ok(()) }).await?;
        assert_eq!(runner.counts(), (self.tasks, 0));
        Ok(Outputs::new())
    }
}

impl Executor for Spin {
    fn kinds(&self) -> orchestrator_task::KindVersions {
        [("spin".to_owned(), 1)].into()
    }

    fn execute(&self, task: &Task, _: &[Bytes]) -> std::result::Result<Products, Failure> {
        let start = Instant::now();
        while start.elapsed().as_secs_f64() < task.cost {}
        Ok([("out".to_owned(), task.params.clone())].into())
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let folder = tempfile::tempdir()?;
    let (tasks, time): (u64, _) = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..]
    {
        ["tls", tasks] => (tasks.parse()?, over_tls(folder.path(), tasks.parse()?)?),
        ["embedded", tasks, threads, microseconds] => {
            let spin =
                Spin { tasks: tasks.parse()?, each: Duration::from_micros(microseconds.parse()?) };
            (spin.tasks, embedded(folder.path(), spin, threads.parse()?)?)
        }
        ["worker", identity] => return work(identity.as_ref(), folder.path()),
        _ => return Err("usage: overhead tls TASKS | embedded TASKS THREADS MICROSECONDS".into()),
    };
    println!("{:.0}", tasks as f64 / time.as_secs_f64());
    Ok(())
}

fn submission() -> SubmissionFiles {
    SubmissionFiles { name: "overhead".to_owned(), request: Bytes::new(), assets: Files::new() }
}

fn embedded(store: &Path, spin: Spin, threads: u32) -> Result<Duration> {
    let (spin, start) = (Arc::new(spin), Instant::now());
    let capacity = Capacity { threads, memory: 1 << 30 };
    Embedded {
        store: store.to_owned(),
        store_limit: u64::MAX,
        capacity,
        driver: spin.clone(),
        executor: spin,
    }
    .run(submission(), |_| {})?;
    Ok(start.elapsed())
}

#[tokio::main]
async fn over_tls(folder: &Path, tasks: u64) -> Result<Duration> {
    let settings = ServerSettings {
        store: folder.to_owned(),
        store_limit: u64::MAX,
        listen: "127.0.0.1:0".parse()?,
        advertise: None,
        metrics: None,
        lease: MINUTE,
        certificate_lifetime: 60 * MINUTE,
    };
    let server = Server::bind(settings, Arc::new(Spin { tasks, each: Duration::ZERO })).await?;
    tokio::spawn(server.serve(std::future::pending()));
    let mut admin = Client::connect(&folder.join("admin.identity")).await?;
    let token = admin.invite(Grants { compute: true, ..Grants::default() }, MINUTE).await?;
    let identity = Identity::join(&token, &folder.join("worker.identity")).await?;
    let start_worker =
        |_| Command::new(std::env::current_exe()?).arg("worker").arg(identity.path()).spawn();
    let workers: Vec<_> = (0..WORKERS).map(start_worker).collect::<std::io::Result<_>>()?;
    while admin.overview().await?.workers.len() < WORKERS {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    let start = Instant::now();
    let run = admin.submit(submission()).await?;
    admin.follow(run, |_| {}).await?;
    let time = start.elapsed();
    for mut worker in workers {
        worker.wait()?;
    }
    Ok(time)
}

#[tokio::main(flavor = "current_thread")]
async fn work(identity: &Path, store: &Path) -> Result<()> {
    let (identity, capacity) =
        (Identity::load(identity)?, Capacity { threads: 1, memory: 1 << 30 });
    let executor = Arc::new(Spin { tasks: 0, each: Duration::ZERO });
    let worker = Worker::new(&identity, store, u64::MAX, capacity, None, executor)?;
    let shutdown = ShutdownPolicy { grace: Duration::ZERO, idle: Some(Duration::from_secs(2)) };
    Ok(worker.run(identity, shutdown, std::future::pending()).await?)
}
