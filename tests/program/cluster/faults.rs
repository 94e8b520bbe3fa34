//! Whatever happens to the machines, the tables are those of the embedded run.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;

use super::cohort::{self, SITES};
use super::consortium::{Consortium, Process, eventually};
use super::relay::Relay;

const FAULTS: u32 = 100;
const PAST_THE_LEASE: Duration = Duration::from_millis(1300);

/// This worker reaches the coordinator through a proxy of its own.
struct Machine {
    name: &'static str,
    proxy: Relay,
    process: Process,
    paused_until: Option<Instant>,
}

impl Machine {
    fn start(consortium: &Consortium, name: &'static str, proxy: Relay) -> Self {
        let mut command = consortium.worker(name, "");
        command.env("HTTPS_PROXY", format!("http://{}", proxy.address));
        Self { name, process: consortium.spawn(name, &mut command), proxy, paused_until: None }
    }

    fn resume_by(&mut self, time: Instant) {
        if self.paused_until.take_if(|until| *until <= time).is_some() {
            self.process.signal(Signal::CONT);
        }
    }
}

#[test]
fn a_hundred_seeded_faults_change_no_byte() {
    let mut consortium = Consortium::start("--lease 1s");
    // The two compute workers share one identity and one store, as Slurm jobs do.
    let names = ["a", "b", "c", "compute", "compute"];
    let mut machines =
        names.map(|name| Machine::start(&consortium, name, Relay::to(&consortium.target)));
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let (mut faults, mut seed) = (0, 0);
    while faults < FAULTS {
        seed += 1;
        consortium.sandbox.write("workflow.toml", cohort::workflow(seed, 1000));
        cohort::run_embedded(&consortium.sandbox);
        let run = consortium.detach();
        // Only a fault that strikes a run in progress counts.
        while faults < FAULTS && consortium.status(run)["state"] == "running" {
            let machine = &mut machines[random.random_range(0..names.len())];
            match random.random_range(0..10) {
                0..4 => *machine = Machine::start(&consortium, machine.name, machine.proxy.clone()),
                4..7 => machine.proxy.sever(),
                7 => machine.proxy.silence(PAST_THE_LEASE),
                8 => {
                    machine.process.signal(Signal::STOP);
                    machine.paused_until = Some(Instant::now() + PAST_THE_LEASE);
                }
                _ => consortium.restart(),
            }
            faults += 1;
            std::thread::sleep(Duration::from_millis(random.random_range(0..250)));
            machines.iter_mut().for_each(|machine| machine.resume_by(Instant::now()));
        }
        machines.iter_mut().for_each(|machine| machine.resume_by(Instant::now() + PAST_THE_LEASE));
        consortium.assert_results(run);
        let tasks = |folder: &str| {
            let tasks = consortium.sandbox.json(&format!("{folder}/run.json"))["tasks"].take();
            tasks["executed"].as_u64().unwrap() + tasks["cached"].as_u64().unwrap()
        };
        assert_eq!(tasks("found"), tasks("expected"));
    }
    assert_eq!(consortium.json("cache --verify")["damaged"], 0);
}

#[test]
fn ten_wall_times_in_a_row_change_nothing() {
    let consortium = Consortium::start("");
    consortium.sandbox.write("workflow.toml", cohort::workflow(1, 1000));
    cohort::run_embedded(&consortium.sandbox);
    let _sites = SITES.map(|site| consortium.hire(site, ""));
    let run = consortium.detach();
    eventually(|| {
        consortium.status(run)["waiting"].to_string().contains("--compute").then_some(())
    });
    for _ in 0..10 {
        let mut job = consortium.hire("compute", "--drain 100ms");
        eventually(|| consortium.log("compute").contains("connected").then_some(()));
        job.signal(Signal::TERM);
        assert_eq!(job.exit_status(), Some(0));
    }
    let mut last = consortium.hire("compute", "--idle-exit 3s");
    consortium.assert_results(run);
    assert_eq!(last.exit_status(), Some(0));
    let log = consortium.log("coordinator");
    assert!(!log.contains("lost worker") && !log.contains("failed"), "{log}");
}

#[test]
fn a_user_follows_a_run_through_a_restart_and_its_results_outlast_another() {
    let mut consortium = Consortium::start("");
    consortium.sandbox.write("workflow.toml", cohort::workflow(1, 20));
    cohort::run_embedded(&consortium.sandbox);
    let mut command =
        consortium.command("submit workflow.toml --identity ana.identity --out followed");
    let mut user = consortium.spawn("ana", command.stdout(std::process::Stdio::null()));
    eventually(|| consortium.log("ana").contains("waits for site `c`").then_some(()));
    consortium.restart();
    let workers = ["a", "b", "c", "compute"].map(|name| consortium.hire(name, ""));
    assert_eq!(user.exit_status(), Some(0), "{}", consortium.log("ana"));
    cohort::assert_as_expected(&consortium.sandbox, "followed");
    drop(workers);
    consortium.restart();
    consortium.assert_results(1);
}

#[test]
fn runs_outlast_a_damaged_index_and_no_number_is_given_twice() {
    let mut consortium = Consortium::start("");
    consortium.sandbox.write("workflow.toml", cohort::workflow(1, 0));
    cohort::run_embedded(&consortium.sandbox);
    let workers = ["a", "b", "c", "compute"].map(|name| consortium.hire(name, ""));
    for _ in 0..2 {
        consortium.assert_results(consortium.detach());
    }
    drop(workers);
    let (unfinished, damaged) = (consortium.detach(), consortium.detach());

    consortium.kill_coordinator();
    for name in ["index.sled/db".to_owned(), format!("runs/{damaged}")] {
        let path = consortium.sandbox.path(&format!("coordinator/{name}"));
        std::fs::File::options().write(true).open(path).unwrap().set_len(100).unwrap();
    }
    consortium.restart();
    [1, 2].into_iter().for_each(|run| consortium.assert_results(run));
    consortium.fails(&format!("results {damaged} --identity ana.identity"), 1, "is damaged");
    let _workers = ["a", "b", "c", "compute"].map(|name| consortium.hire(name, ""));
    consortium.assert_results(unfinished);
    assert_eq!(consortium.detach(), damaged + 1);
}
