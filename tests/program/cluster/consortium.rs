//! Starts a consortium's processes, and ends them with the test.

use std::fs::File;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::cohort::{self, SITES};
use super::relay::{Relay, Target};
use crate::sandbox::{Ran, Sandbox};

pub const ADMIN: &str = "coordinator/admin.identity";

pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        eventually(|| self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Consortium {
    coordinator: Option<Process>,
    options: String,
    pub target: Target,
    /// This relay is at the advertised address, which so stays the same through restarts.
    pub front: Relay,
    pub sandbox: Sandbox,
}

/// Polls until `probe` gives something. The bound is only there to end a test that has failed.
#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        if let Some(value) = probe() {
            return value;
        }
        std::thread::sleep(Duration::from_millis(25));
    }
    panic!("it never happened");
}

impl Consortium {
    /// Starts a coordinator, writes the cohort, and enrols an identity named after each site,
    /// `compute` and the user `ana`.
    pub fn start(options: &str) -> Self {
        let target = Target::default();
        let (front, sandbox) = (Relay::to(&target), Sandbox::new());
        cohort::write(&sandbox);
        let mut consortium =
            Self { coordinator: None, options: options.to_owned(), target, front, sandbox };
        consortium.restart();
        SITES.iter().for_each(|site| consortium.enrol(site, &format!("--site {site}")));
        consortium.enrol("compute", "--compute");
        consortium.enrol("ana", "--user ana");
        consortium
    }

    pub fn kill_coordinator(&mut self) {
        *self.target.lock().unwrap() = None;
        self.coordinator = None;
    }

    /// Kills the coordinator, if there is one, and starts it again.
    pub fn restart(&mut self) {
        self.kill_coordinator();
        let (front, options) = (self.front.address, &self.options);
        let line = format!(
            "coordinator --store coordinator --listen 127.0.0.1:0 --advertise {front} {options}"
        );
        let mut coordinator = self.spawn("coordinator", &mut self.command(&line));
        let address = eventually(|| {
            let log = self.log("coordinator");
            assert_eq!(coordinator.0.try_wait().unwrap(), None, "{log}");
            log.split_once("listening on ")?.1.split_once(' ')?.0.parse().ok()
        });
        *self.target.lock().unwrap() = Some(address);
        self.coordinator = Some(coordinator);
    }

    pub fn enrol(&self, name: &str, grants: &str) {
        let token = self.succeeds(&format!("invite --identity {ADMIN} {grants}"));
        assert_eq!(token.lines().count(), 1);
        self.succeeds(&format!("join {token} --identity {name}.identity"));
    }

    /// Returns the command of a site's worker, or of `compute`.
    pub fn worker(&self, name: &str, options: &str) -> Command {
        let data = if SITES.contains(&name) {
            format!("--data {name} --share features")
        } else {
            String::new()
        };
        self.command(&format!(
            "worker --identity {name}.identity --store {name}.store --threads 1 {data} {options}"
        ))
    }

    pub fn hire(&self, name: &str, options: &str) -> Process {
        self.spawn(name, &mut self.worker(name, options))
    }

    /// Its standard error goes to the log of that name.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = File::create(self.sandbox.path(&format!("{name}.log"))).unwrap();
        Process(command.stderr(log).spawn().unwrap())
    }

    pub fn log(&self, name: &str) -> String {
        self.sandbox.read(&format!("{name}.log"))
    }

    pub fn command(&self, line: &str) -> Command {
        self.sandbox.command_line(line)
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn succeeds(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, Some(0), "{line}\n{}", ran.stderr);
        ran.stdout
    }

    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, phrase: &str) {
        let ran = self.run(line);
        assert!(
            ran.status == Some(status) && ran.stderr.contains(phrase),
            "{line}: {:?}\n{}",
            ran.status,
            ran.stderr
        );
    }

    /// Returns a listing as the administrator sees it.
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{line} --json --identity {ADMIN}"))).unwrap()
    }

    /// Submits `workflow.toml` as `ana`, and returns the run's number.
    pub fn detach(&self) -> u64 {
        self.succeeds("submit workflow.toml --identity ana.identity --detach")
            .trim()
            .parse()
            .unwrap()
    }

    pub fn status(&self, run: u64) -> Value {
        self.json(&format!("status {run}"))[0].take()
    }

    /// Fetches the results, and compares them with the embedded run's.
    #[track_caller]
    pub fn assert_results(&self, run: u64) {
        self.succeeds(&format!("results {run} --identity ana.identity --out found"));
        cohort::assert_as_expected(&self.sandbox, "found");
    }

    pub fn waits_for_workers(&self, count: usize) {
        eventually(|| (self.json("workers").as_array().unwrap().len() == count).then_some(()));
    }
}
