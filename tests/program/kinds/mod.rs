//! The cache trusts that a kind of task computes the same as long as its version stays the same.
//!
//! So each kind has a pin in `tests/kinds/pins`: some of its tasks, with their inputs and outputs,
//! recorded under one version. The test runs those tasks again. Since the inputs are pinned too, a
//! change in one kind never asks for a new version of the kinds that read its outputs.

mod comparison;
mod recording;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use orchestrator_task::{Artifact, Outputs, Task};
use serde::{Deserialize, Serialize};

use crate::sandbox::{Sandbox, repository};
use recording::{AGGREGATE_KIND, aggregate_only_worker, data_folder, record, sharing_worker};

const REFRESH_VARIABLE: &str = "ORCHESTRATOR_PIN";
const REFRESH: &str = "ORCHESTRATOR_PIN=1 cargo test --workspace --test program kinds::";

#[derive(Default, Serialize, Deserialize)]
struct Pin {
    tasks: Vec<(Task, Outputs)>,
    contents: BTreeMap<Artifact, Bytes>,
}

impl Pin {
    fn read(kind: &str, version: u32) -> Option<Self> {
        let file = File::open(path(kind, version)).ok()?;
        Some(rmp_serde::from_read(std::io::BufReader::new(GzDecoder::new(file))).unwrap())
    }

    fn write(&self, kind: &str, version: u32) {
        let file = File::create(path(kind, version)).unwrap();
        let mut file = GzEncoder::new(file, Compression::best());
        std::io::Write::write_all(&mut file, &rmp_serde::to_vec_named(self).unwrap()).unwrap();
        file.finish().unwrap();
    }

    /// Runs the tasks again, and describes the first output that differs from its pin.
    fn first_change(&self, kind: &str, data: &Sandbox) -> Option<String> {
        let store = Sandbox::new();
        self.tasks.iter().find_map(|(task, expected)| {
            let site = task.placement.site().map_or("a", |site| site.as_str());
            let worker = match kind {
                AGGREGATE_KIND => aggregate_only_worker(data, &store, site),
                _ => sharing_worker(data, site),
            };
            let inputs: Vec<_> =
                task.inputs.iter().map(|input| self.contents[input].clone()).collect();
            let change = match worker.execute(task, &inputs) {
                Err(failure) => format!("it now fails: {failure}"),
                Ok(found) if !found.keys().eq(expected.keys()) => "it has other outputs".to_owned(),
                // A ledger's mark follows from a secret that is new in every store.
                Ok(found) => found.iter().filter(|(name, _)| *name != "ledger").find_map(
                    |(name, bytes)| {
                        let change = comparison::change(&self.contents[&expected[name]], bytes)?;
                        Some(format!("in the output `{name}`, {change}"))
                    },
                )?,
            };
            Some(format!("{}: {change}", task.label))
        })
    }

    fn has_same_tasks(&self, other: &Self) -> bool {
        let keys = |pin: &Self| pin.tasks.iter().map(|(task, _)| task.key()).collect::<Vec<_>>();
        keys(self) == keys(other)
    }
}

fn path(kind: &str, version: u32) -> PathBuf {
    repository(&format!("tests/kinds/pins/{kind}.{version}.msgpack.gz"))
}

#[test]
fn every_kind_computes_what_was_pinned_under_its_version() {
    let data = data_folder();
    let kinds = aggregate_only_worker(&data, &Sandbox::new(), "a").kinds();
    let (mut changes, mut unpinned) = (Vec::new(), Vec::new());
    for (kind, &version) in &kinds {
        match Pin::read(kind, version) {
            None => unpinned.push(kind),
            Some(pin) => changes.extend(pin.first_change(kind, &data).map(|change| {
                format!("`{kind}` has changed, and still has the same version. In {change}")
            })),
        }
    }
    assert!(
        changes.is_empty(),
        "\n{}\n\nUsers' caches would keep the old outputs. If the change is meant, raise `VERSION` \
         in the kind's `impl Kind`, and then run\n    {REFRESH}\n",
        changes.join("\n")
    );
    if std::env::var_os(REFRESH_VARIABLE).is_none() {
        return assert!(
            unpinned.is_empty(),
            "\nThe present versions of {unpinned:?} have no pins. Run this, and commit \
             tests/kinds/pins:\n    {REFRESH}\n"
        );
    }

    let pins = record(&data);
    for (kind, &version) in &kinds {
        let pin = pins.get(kind).unwrap_or_else(|| {
            panic!("no workflow in tests/kinds runs a `{kind}` task; make one of them do so")
        });
        if Pin::read(kind, version).is_none_or(|earlier| !earlier.has_same_tasks(pin)) {
            pin.write(kind, version);
        }
    }
    for file in
        fs::read_dir(repository("tests/kinds/pins")).unwrap().map(|file| file.unwrap().path())
    {
        if kinds.iter().all(|(kind, &version)| path(kind, version) != file) {
            fs::remove_file(file).unwrap();
        }
    }
}

/// A step or a learner that no pinned task uses could change without notice.
#[test]
fn the_pinned_fits_use_every_step_and_learner() {
    let schema: serde_json::Value =
        serde_json::from_str(&Sandbox::new().succeeds(&["schema"]).stdout).unwrap();
    let read = |name| fs::read_to_string(repository(&format!("tests/kinds/{name}.toml"))).unwrap();
    let workflow = read("tables") + &read("targets");
    for family in ["Step", "Learner"] {
        for variant in schema["$defs"][family]["oneOf"].as_array().unwrap() {
            let tag = &variant["properties"]["kind"];
            let kind = tag.get("const").unwrap_or(&tag["enum"][0]);
            assert!(
                workflow.contains(&format!("kind = {kind}")),
                "add a model with {kind} to tests/kinds/tables.toml, and run\n    {REFRESH}\n"
            );
        }
    }
}
