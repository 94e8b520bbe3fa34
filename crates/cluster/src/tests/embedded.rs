use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use orchestrator_task::{Artifact, Failure, Fault, Task};
use tempfile::TempDir;

use super::toy::{Plan, Toy, files_under, pattern, plan, plan_of, submission, task};
use crate::{Capacity, Embedded, Files, SubmissionFiles, limits};

const MEMORY: u64 = 1 << 30;

struct Ran {
    files: Result<Files, Failure>,
    /// This counts the tasks that were executed, and those that were cached.
    counts: (u64, u64),
    toy: Arc<Toy>,
}

fn run(store: &TempDir, driver: Arc<Plan>, submission: SubmissionFiles) -> Ran {
    let toy = Arc::new(Toy::default());
    let embedded = Embedded {
        store: store.path().to_owned(),
        store_limit: u64::MAX,
        capacity: Capacity { threads: 3, memory: MEMORY },
        driver,
        executor: toy.clone(),
    };
    let mut counts = (0, 0);
    let files = embedded.run(submission, |status| counts = (status.executed, status.cached));
    Ran { files: files.map_err(Failure::from), counts, toy }
}

fn failure(driver: Arc<Plan>) -> Failure {
    run(&TempDir::new().unwrap(), driver, submission()).files.unwrap_err()
}

/// The plan has a large output, and a second task on it whose size the request gives.
fn chain() -> Arc<Plan> {
    plan(|runner, submission| async move {
        let first = runner.run(task("fill", 300_000, &[])).await?["out"];
        runner.run(task("fill", submission.request.len(), &[first])).await
    })
}

#[test]
fn assets_and_outputs_of_every_size_arrive() {
    let sizes = [0, 10, 9_000, 5_000_000];
    let assets =
        sizes.iter().enumerate().map(|(name, size)| (name.to_string(), pattern(*size).into()));
    let driver = plan(|runner, submission| async move {
        runner.run(task("fill", 7, &submission.assets.into_values().collect::<Vec<_>>())).await
    });
    let ran = run(
        &TempDir::new().unwrap(),
        driver,
        SubmissionFiles { assets: assets.collect(), ..submission() },
    );
    assert!(ran.files.unwrap()["out"] == [sizes.map(pattern).concat(), pattern(7)].concat());
}

#[test]
fn equal_keys_run_once_and_a_second_run_executes_only_the_uncacheable() {
    let store = TempDir::new().unwrap();
    let mut tasks: Vec<_> = (0..300).map(|index| task("fill", index % 100, &[])).collect();
    tasks.push(Task { cacheable: false, ..task("fill", 0, &[]) });
    let first = run(&store, plan_of(tasks.clone()), submission());
    assert_eq!((first.counts, first.toy.begun.load(SeqCst)), ((100, 0), 101));
    let second = run(&store, plan_of(tasks), submission());
    assert_eq!((second.counts, second.toy.begun.load(SeqCst)), ((0, 100), 1));
}

#[test]
fn damaged_entries_are_recomputed() {
    let damages: [fn(Vec<u8>) -> Vec<u8>; 2] =
        [|file| file[..100].to_vec(), |file| vec![0; file.len()]];
    // A request of 1 needs the damaged file as an input; one of 0 has it as a result.
    for (damage, request) in damages.into_iter().flat_map(|damage| [(damage, 0), (damage, 1)]) {
        let store = TempDir::new().unwrap();
        run(&store, chain(), submission()).files.unwrap();
        for path in files_under(&store.path().join("objects")) {
            fs::write(&path, damage(fs::read(&path).unwrap())).unwrap();
        }
        let ran = run(
            &store,
            chain(),
            SubmissionFiles { request: vec![0; request].into(), ..submission() },
        );
        assert!(ran.files.unwrap()["out"] == [pattern(300_000), pattern(request)].concat());
        assert!(ran.counts.0 >= 1);
    }
}

#[test]
fn a_damaged_index_is_started_afresh() {
    let store = TempDir::new().unwrap();
    run(&store, chain(), submission()).files.unwrap();
    for path in files_under(&store.path().join("index.sled")) {
        fs::write(path, pattern(5000)).unwrap();
    }
    assert_eq!(run(&store, chain(), submission()).counts, (2, 0));
}

#[test]
fn tasks_keep_within_the_memory_budget_or_are_refused_with_an_estimate() {
    let tasks = (0..20).map(|index| Task { memory: MEMORY / 2 + 1024, ..task("fill", index, &[]) });
    let ran = run(&TempDir::new().unwrap(), plan_of(tasks.collect()), submission());
    assert_eq!((ran.counts.0, ran.toy.most_at_once.load(SeqCst)), (20, 1));

    let refusal = failure(plan_of(vec![Task { memory: 3 * MEMORY, ..task("fill", 0, &[]) }]));
    assert!(
        refusal.message.contains("estimated 3.0 GiB") && refusal.message.contains("--memory"),
        "{refusal}"
    );
}

#[test]
fn failures_keep_their_cause_and_panics_become_failures() {
    assert_eq!(failure(plan_of(vec![task("reject", 0, &[])])), Failure::input("line 3 is wrong"));
    for driver in
        [plan_of(vec![task("panic", 0, &[])]), plan(|_, _| async { panic!("on purpose") })]
    {
        let failure = failure(driver);
        assert!(
            failure.fault == Fault::System && failure.message.contains("on purpose"),
            "{failure}"
        );
    }
}

#[test]
fn a_failure_frees_the_store_although_another_task_still_runs() {
    let store = TempDir::new().unwrap();
    let failed =
        run(&store, plan_of(vec![task("hold", 0, &[]), task("reject", 0, &[])]), submission());
    assert_eq!(failed.files.unwrap_err().fault, Fault::Input);
    run(&store, chain(), submission()).files.unwrap();
    failed.toy.released.store(true, SeqCst);
}

#[test]
fn a_run_cannot_use_a_stored_artifact_that_it_was_not_given() {
    let store = TempDir::new().unwrap();
    let stored = Artifact::of(&run(&store, chain(), submission()).files.unwrap()["out"]);
    let as_result = plan(move |_, _| async move { Ok([("out".to_owned(), stored)].into()) });
    let by_reading =
        plan(move |runner, _| async move { runner.read(stored).await.map(|_| Default::default()) });
    for driver in [as_result, by_reading, plan_of(vec![task("fill", 1, &[stored])])] {
        assert!(
            run(&store, driver, submission()).files.unwrap_err().message.contains("never given")
        );
    }
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let request = vec![0; limits::WORKFLOW + 1].into();
    let ran = run(&TempDir::new().unwrap(), chain(), SubmissionFiles { request, ..submission() });
    let envelope = Task { hints: vec![0; limits::MESSAGE].into(), ..task("fill", 0, &[]) };
    for refusal in [ran.files.unwrap_err(), failure(plan_of(vec![envelope]))] {
        assert!(
            refusal.fault == Fault::Input && refusal.message.contains("the limit is"),
            "{refusal}"
        );
    }
}
