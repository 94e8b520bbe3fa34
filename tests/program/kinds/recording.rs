//! Runs the workflows in `tests/kinds`, and keeps some tasks of each kind as its pin.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use bytes::Bytes;
use orchestrator_cluster::{Capacity, Embedded, SubmissionFiles};
use orchestrator_study::export::{MODEL_ASSET, PredictRequest};
use orchestrator_study::federated::{AggregateOnlyExecutor, Engine, Limits};
use orchestrator_study::requests::{Review, Reviewer};
use orchestrator_study::{Goal, Package};
use orchestrator_task::{Artifact, Executor, Placement, Provenance, Share, Task};
use serde_json::json;

use super::Pin;
use crate::inputs::consortium::{Consortium, policy, worker};
use crate::sandbox::{Sandbox, repository};

pub const AGGREGATE_KIND: &str = "site-analysis";
const SITES: [&str; 3] = ["a", "b", "c"];

/// Pinned tasks name their files by hash, so a file here may be added but never changed.
pub fn data_folder() -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in ["train", "scans"] {
        for file in fs::read_dir(repository("tests/released/data").join(folder)).unwrap() {
            let file = file.unwrap();
            let name = format!("data/{folder}/{}", file.file_name().display());
            sandbox.write(&name, fs::read(file.path()).unwrap());
        }
    }
    let cell = |(row, column): (usize, usize)| match (row, column) {
        (5, 2) => -9999.0,
        _ => ((row * 37 + column * column * 11 + row * column * 5) % 23) as f32 / 4.0,
    };
    let array = ndarray::Array2::from_shape_fn((96, 5), cell);
    ndarray_npy::write_npy(sandbox.path("data/train/z.npy"), &array).unwrap();
    for (subject, row) in sandbox.table("data/scans/participants.tsv").iter().enumerate() {
        let write = |name: &str, contents: Vec<u8>| {
            sandbox.write(&format!("data/freesurfer/{}/{name}", row["id"]), contents);
        };
        let values = [0, 1, 3, 4].map(|column| 1.0 + cell((subject, column)));
        let head = "# ColHeaders Index Volume_mm3 StructName\n";
        let line = |at: usize| format!("{at} {} Region-{at}\n", values[at]);
        write("stats/aseg.stats", (head.to_owned() + &line(0) + &line(1)).into_bytes());
        let counts = [4, 0, 1].map(u32::to_be_bytes).concat();
        write(
            "lh.thickness",
            [vec![0xff; 3], counts, values.map(f32::to_be_bytes).concat()].concat(),
        );
    }
    sandbox
}

pub fn sharing_worker(data: &Sandbox, site: &str) -> Arc<dyn Executor> {
    Arc::new(worker(data, "data", policy(site)))
}

pub fn aggregate_only_worker(data: &Sandbox, store: &Sandbox, site: &str) -> Arc<dyn Executor> {
    let engine: Engine = Box::new(|store, driver, executor, Package { name, request, assets }| {
        let capacity = Capacity { threads: 1, memory: 1 << 30 };
        let embedded =
            Embedded { store: store.to_owned(), store_limit: u64::MAX, capacity, driver, executor };
        // The engine starts a runtime, which it cannot do on the thread of the test's own.
        let run = || embedded.run(SubmissionFiles { name, request, assets }, |_| ());
        Ok(std::thread::scope(|scope| scope.spawn(run).join().unwrap())?)
    });
    let (folder, store) = (worker(data, "data", policy(site)).data.unwrap(), store.path(site));
    let limits = Limits { minimum: 5, budget: Some(100), replaced_ledgers: Vec::new() };
    let inner = Arc::new(AggregateOnlyExecutor::new(folder, &store, limits, engine));
    Arc::new(Reviewer::new(inner, &store, Share::Aggregates, Review::None))
}

pub fn record(data: &Sandbox) -> BTreeMap<String, Pin> {
    let sharing = Consortium::of_workers(
        SITES.into_iter().map(|site| (site.into(), sharing_worker(data, site))),
    );
    let results = sharing.run_package(package(data, "tables", Goal::Run)).unwrap();
    for model in ["combat", "rbf", "bagging", "stacking"] {
        let mut package = package(data, "tables", prediction());
        package
            .assets
            .insert(MODEL_ASSET.to_owned(), results[&format!("models/{model}.model")].clone());
        sharing.run_package(package).unwrap();
    }
    sharing.run_package(package(data, "targets", Goal::Run)).unwrap();
    let extract = Goal::Extract { maps: false, model: Some("terms".to_owned()) };
    sharing.run_package(package(data, "tables", extract)).unwrap();
    for goal in [Goal::Check, Goal::Run] {
        sharing.run_package(package(data, "scans", goal)).unwrap();
    }
    let mut pins = BTreeMap::<String, Pin>::new();
    let executed = executed(&sharing);
    for (place, (task, outputs)) in executed.iter().enumerate() {
        // The first and the last task of each model or file stand for those between.
        let is_alike =
            |(other, _): &(Task, _)| other.kind == task.kind && other.label == task.label;
        if !executed[..place].iter().any(is_alike) || !executed[place + 1..].iter().any(is_alike) {
            let pin = pins.entry(task.kind.clone()).or_default();
            pin.add(task, outputs, |artifact| sharing.get(artifact));
        }
    }
    pins.insert(AGGREGATE_KIND.to_owned(), aggregate_only_answers(data));
    pins.insert("screen".to_owned(), screening(data));
    pins
}

/// Each of a site's answers depends on what it was asked before, so all are kept in their order.
fn aggregate_only_answers(data: &Sandbox) -> Pin {
    let (store, mut pin) = (Sandbox::new(), Pin::default());
    let consortium = Consortium::of_workers(
        SITES.into_iter().map(|site| (site.into(), aggregate_only_worker(data, &store, site))),
    );
    consortium.run_package(package(data, "federated", Goal::Run)).unwrap();
    for (task, outputs) in executed(&consortium) {
        if task.placement == Placement::Site("a".into()) {
            pin.add(&task, &outputs, |artifact| consortium.get(artifact));
        }
    }
    pin
}

/// The driver screens up to 16 million cells itself, so no small workflow makes this task.
fn screening(data: &Sandbox) -> Pin {
    let cell = |at: usize| if at == 7 { -9999.0 } else { (10 + at * 37 % 23) as f32 };
    let values: Bytes = (0..120).flat_map(|at| cell(at).to_le_bytes()).collect();
    let (shape, run) = (
        json!({ "rows": 40, "width": 3, "double": false }),
        json!({ "from": 0, "to": 0, "len": 3 }),
    );
    let params = json!({ "sites": [[[shape], [run]]], "columns": { "start": 0, "end": 3 }, "quantities": [] });
    let worker = sharing_worker(data, "a");
    let task = Task {
        kind: "screen".to_owned(),
        version: worker.kinds()["screen"],
        params: orchestrator_task::kind::encode(&params),
        inputs: vec![Artifact::of(&values)],
        hints: Bytes::new(),
        label: "screening a table with a code".to_owned(),
        placement: Placement::Anywhere,
        provenance: Provenance::public(),
        memory: 0,
        cost: 0.0,
        cacheable: true,
    };
    let products = worker.execute(&task, std::slice::from_ref(&values)).unwrap();
    let outputs =
        products.iter().map(|(name, bytes)| (name.clone(), Artifact::of(bytes))).collect();
    let contents =
        products.into_values().chain([values]).map(|bytes| (Artifact::of(&bytes), bytes));
    Pin { tasks: vec![(task, outputs)], contents: contents.collect() }
}

impl Pin {
    fn add(&mut self, task: &Task, outputs: &super::Outputs, read: impl Fn(Artifact) -> Bytes) {
        let artifacts = task.inputs.iter().chain(outputs.values());
        self.contents.extend(artifacts.map(|&artifact| (artifact, read(artifact))));
        self.tasks.push((task.clone(), outputs.clone()));
    }
}

fn executed(consortium: &Consortium) -> Vec<(Task, super::Outputs)> {
    let record = consortium.record.lock().unwrap();
    record.executed.iter().cloned().zip(record.outputs.iter().cloned()).collect()
}

/// A package names its workflow's file. A path in the sandbox would make every recording differ.
fn package(data: &Sandbox, workflow: &str, goal: Goal) -> Package {
    let name = format!("data/{workflow}.toml");
    data.write(&name, fs::read(repository(&format!("tests/kinds/{workflow}.toml"))).unwrap());
    let mut package = orchestrator_study::package(&data.path(&name), goal).unwrap();
    let mut request = rmpv::decode::read_value(&mut &package.request[..]).unwrap();
    if let rmpv::Value::Map(fields) = &mut request {
        let file = fields.iter_mut().filter(|(key, _)| key.as_str() == Some("file"));
        file.for_each(|(_, file)| *file = name.as_str().into());
    }
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &request).unwrap();
    package.request = bytes.into();
    package
}

fn prediction() -> Goal {
    Goal::Predict(PredictRequest {
        file: "model".to_owned(),
        policy: Default::default(),
        without: Vec::new(),
        accept_far: Vec::new(),
        table_workflow: None,
        training_files: Vec::new(),
    })
}
