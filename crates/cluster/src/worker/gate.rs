//! The gate decides what may leave a site, and logs all that does.
//!
//! The gate believes nothing in an envelope. It judges a task before it runs, so the worker's
//! store holds only what the coordinator sent or was allowed to get: no hash that the coordinator
//! names as an input can reach anything else.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use orchestrator_task::{Artifact, Executor, Failure, Level, Share, Task};
use serde_json::{Value, json};

use crate::{Identity, Result, lock};

pub struct Gate {
    pub share: Share,
    sites: Vec<String>,
    log: Mutex<File>,
    log_path: PathBuf,
}

impl Gate {
    pub fn open(identity: &Identity, share: Share, store: &Path) -> Result<Self> {
        let folder = store.join("sent");
        // Each process has its own file, since appending is not atomic on NFS.
        let name = format!("{}-{}.jsonl", now().replace(':', ""), super::session::process_name());
        let log_path = folder.join(name.replace('/', "-"));
        let log = fs::create_dir_all(&folder)
            .and_then(|()| File::options().append(true).create(true).open(&log_path))
            .map_err(orchestrator_store::Error::at(&log_path))?;
        tracing::info!("all that leaves is logged in {}", log_path.display());
        let gate =
            Self { share, sites: identity.grants.sites.clone(), log: Mutex::new(log), log_path };
        gate.write(json!({
            "time": now(),
            "event": "start",
            "format": 1,
            "coordinator": identity.coordinator,
            "identity": identity.id,
            "sites": gate.sites,
            "share": share,
        }))?;
        Ok(gate)
    }

    /// `level` is the executor's judgement of the task. A claim can only make it stricter.
    pub fn admit(&self, task: &Task, level: Level) -> Result<(), Failure> {
        let foreign = task.placement.site().filter(|site| !self.sites.contains(&site.0));
        let reason = match (foreign, level.max(task.provenance.level), self.share) {
            (Some(site), ..) => format!("it does not hold site `{site}`"),
            (_, Level::Image, _) => "images never leave a site".to_owned(),
            (_, Level::Subject, Share::Aggregates) => {
                "it shares only aggregates, and the outputs are about single subjects".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Failure::input(format!(
            "the worker of {} refuses {}: {reason}",
            self.sites.join(", "),
            task.label
        )))
    }

    /// Logs what is about to be sent. If that fails, nothing is sent.
    pub fn record(
        &self,
        run: u64,
        task: &Task,
        executor: &dyn Executor,
        leaving: Result<Vec<(&str, Artifact)>, &Failure>,
    ) -> Result<(), Failure> {
        let mut line = json!({
            "time": now(),
            "event": if leaving.is_ok() { "outputs" } else { "failure" },
            "run": run,
            "task": task.key().to_string(),
            "kind": task.kind,
            "label": task.label,
            "site": task.placement.site(),
        });
        for (field, value) in executor.describe(run, task)? {
            line[field] = value.into();
        }
        let describe = |(name, artifact): (&str, Artifact)| json!({ "name": name, "blake3": artifact.digest.to_string(), "bytes": artifact.size });
        match leaving {
            Ok(outputs) => line["outputs"] = outputs.into_iter().map(describe).collect(),
            Err(failure) => line["message"] = failure.message.as_str().into(),
        }
        self.write(line)
    }

    fn write(&self, line: Value) -> Result<(), Failure> {
        let written = lock(&self.log).write_all(format!("{line}\n").as_bytes());
        Ok(written.map_err(orchestrator_store::Error::at(&self.log_path))?)
    }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}
