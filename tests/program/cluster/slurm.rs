//! These tests run the launcher against scripts that answer as `sbatch` and `squeue` do on clusters
//! with accounting. `.ci/consortium` runs it against a real Slurm that has none.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::cohort;
use super::consortium::{Consortium, Process, eventually};

/// Refuses while the file `refusal` exists. Otherwise it adds a line to the queue of its cluster.
const SBATCH: &str = r#"#!/bin/sh
echo "$*" >>submissions
if cat refusal >&2 2>/dev/null; then exit 1; fi
cluster=local
for option; do
  case $option in
    --clusters=*) cluster=${option#*=} ;;
    --job-name=*) name=${option#*=} ;;
  esac
done
echo "$name" >>"$cluster.queue"
echo 1
"#;

const SQUEUE: &str = r#"#!/bin/sh
cluster=local
for option; do
  case $option in
    --clusters=*) cluster=${option#*=}; echo "CLUSTER: $cluster" ;;
    --name=*) name=${option#*=} ;;
  esac
done
grep -sxF "$name" "$cluster.queue"
echo >>polls
"#;

const POLICY_VIOLATED: &str = "sbatch: error: Batch job submission failed: Job violates \
    accounting/QOS policy (job submit limit, user's size and/or time limits)";

/// Starts a consortium with four runs that each wait for a worker of site `a`, which never comes.
fn waiting_consortium() -> Consortium {
    let consortium = Consortium::start("");
    for (name, script) in [("bin/sbatch", SBATCH), ("bin/squeue", SQUEUE)] {
        consortium.sandbox.write(name, script);
        fs::set_permissions(consortium.sandbox.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    consortium.sandbox.write("workflow.toml", cohort::workflow(1, 0));
    for _ in 0..4 {
        consortium.detach();
    }
    eventually(|| {
        (consortium.json("status").to_string().matches("site `a`").count() == 4).then_some(())
    });
    consortium
}

fn launch(consortium: &Consortium, options: &str) -> Process {
    for name in ["submissions", "polls"] {
        consortium.sandbox.write(name, "");
    }
    let mut command = consortium.command(&format!(
        "slurm --identity a.identity --store jobs --data a --share features --jobs 3 --threads 1 \
         --poll 100ms {options}"
    ));
    command
        .env_clear()
        .env("PATH", format!("{}:/usr/bin:/bin", consortium.sandbox.path("bin").display()));
    consortium.spawn("launcher", &mut command)
}

/// Returns the command lines that `sbatch` was given, once the queue has been looked at `polls`
/// times.
fn submissions(consortium: &Consortium, polls: usize) -> Vec<String> {
    eventually(|| (consortium.sandbox.read("polls").len() >= polls).then_some(()));
    consortium.sandbox.read("submissions").lines().map(str::to_owned).collect()
}

#[test]
fn the_launcher_counts_its_jobs_wherever_they_go_and_asks_for_memory_once() {
    let consortium = waiting_consortium();
    for (options, asks_for_memory) in [
        ("-- --job-name=mine", true),
        ("-- --clusters=far --mem-per-cpu=2G", false),
        ("--no-memory-request -- --clusters=strict", false),
    ] {
        let _launcher = launch(&consortium, options);
        let submitted = submissions(&consortium, 5);
        assert_eq!(submitted.len(), 3, "{options}");
        assert_eq!(submitted[0].contains("--mem="), asks_for_memory, "{}", submitted[0]);
    }
}

#[test]
fn a_limit_on_submitted_jobs_is_outwaited_and_one_on_their_size_is_not() {
    let consortium = waiting_consortium();
    let refuse = |limit: &str| {
        consortium.sandbox.write("refusal", format!("sbatch: error: {limit}\n{POLICY_VIOLATED}"));
    };
    refuse("QOSMaxWallDurationPerJobLimit");
    assert_eq!(launch(&consortium, "").exit_status(), Some(1));
    assert!(consortium.log("launcher").contains("QOSMaxWallDurationPerJobLimit"));

    refuse("AssocMaxSubmitJobLimit");
    let _launcher = launch(&consortium, "");
    assert!(submissions(&consortium, 20).len() > 15);
    fs::remove_file(consortium.sandbox.path("refusal")).unwrap();
    eventually(|| (consortium.log("launcher").matches("submitted job").count() == 3).then_some(()));
    assert_eq!(consortium.log("launcher").matches("the launcher waits").count(), 1);
}
