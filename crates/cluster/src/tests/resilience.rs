//! In these tests workers fail, stall, leave or lose their connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use orchestrator_cluster_proto::output::Form;
use orchestrator_task::{Artifact, Share, Task};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use super::consortium::{Consortium, Puppet, compute, eventually, site};
use super::toy::{at, files_under, pattern, plan, plan_of, submission, task};
use crate::scheduler::MOST_LOSSES;
use crate::{Identity, RunState, SubmissionFiles, limits};

const LEASE: Duration = Duration::from_secs(1);

/// Stands between a member and its coordinator, and cuts each connection after `budget` bytes.
struct Relay {
    connections: AtomicU64,
    /// Cuts the first connection.
    cut: CancellationToken,
}

impl Relay {
    async fn before(identity: &mut Identity, budget: u64) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target = identity.coordinator.to_string();
        identity.coordinator = listener.local_addr().unwrap().to_string().parse().unwrap();
        let relay =
            Arc::new(Self { connections: AtomicU64::new(0), cut: CancellationToken::new() });
        let own = relay.clone();
        tokio::spawn(async move {
            loop {
                let (near_in, near_out) = listener.accept().await.unwrap().0.into_split();
                let (far_in, far_out) = TcpStream::connect(&target).await.unwrap().into_split();
                let is_first = own.connections.fetch_add(1, SeqCst) == 0;
                tokio::select! {
                    () = pass(near_in, far_out, budget) => {}
                    () = pass(far_in, near_out, budget) => {}
                    () = own.cut.cancelled(), if is_first => {}
                }
            }
        });
        relay
    }
}

async fn pass(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, budget: u64) {
    let _ = tokio::io::copy(&mut from.take(budget), &mut to).await;
    let _ = to.shutdown().await;
}

/// No connection lasts long enough for the artifact, so it can cross only by resuming.
#[tokio::test]
async fn a_large_artifact_crosses_a_link_that_keeps_breaking() {
    const SIZE: usize = 9_000_000;
    let driver = plan(|runner, _| async move {
        let features = runner.run(at("a", task("fill", SIZE, &[]))).await?["out"];
        runner.run(at("b", task("fill", 1, &[features]))).await
    });
    let mut consortium = Consortium::start(driver).await;
    let mut uploader = consortium.enrol(site("a")).await;
    let mut fetcher = consortium.enrol(crate::Grants { compute: true, ..site("b") }).await;
    let relays = [
        Relay::before(&mut uploader, 6_000_000).await,
        Relay::before(&mut fetcher, 6_000_000).await,
    ];
    let workers = [uploader, fetcher]
        .map(|identity| consortium.start_worker_as(identity, Some(Share::Features)));

    assert!(consortium.run().await.unwrap()["out"] == [pattern(SIZE), pattern(1)].concat());
    assert!(relays.iter().all(|relay| relay.connections.load(SeqCst) > 1));
    assert!(workers.iter().all(|worker| worker.begun() == 1));
    let report = consortium.admin.maintain_cache(true, None).await.unwrap();
    assert_eq!((report.artifacts, report.damaged), (2, 0));
}

#[tokio::test]
async fn a_task_that_outlasts_its_connection_is_not_started_again() {
    let mut consortium = Consortium::start(plan_of(vec![task("hold", 1, &[])])).await;
    let mut identity = consortium.enrol(compute()).await;
    let relay = Relay::before(&mut identity, u64::MAX).await;
    let worker = consortium.start_worker_as(identity, None);
    let run = consortium.submit().await;
    worker.has_begun(1).await;
    relay.cut.cancel();
    eventually(async || (relay.connections.load(SeqCst) == 2).then_some(())).await;
    worker.release();
    consortium.finish(run).await.unwrap();
    assert_eq!(worker.begun(), 1);
}

#[tokio::test]
async fn a_silent_worker_loses_its_lease_and_a_busy_one_keeps_it() {
    let mut consortium =
        Consortium::with(plan_of(vec![task("hold", 4, &[])]), |settings| settings.lease = LEASE)
            .await;
    let run = consortium.submit().await;
    let mut silent = Puppet::attend(&consortium.enrol(compute()).await).await.unwrap();
    let lease = silent.lease().await.unwrap();
    assert_eq!(silent.lease().await.unwrap_err().code(), Code::DeadlineExceeded);
    silent.answer(lease.id, Form::Inline("late".into()));

    let busy = consortium.start_worker(compute()).await;
    busy.has_begun(1).await;
    let spare = consortium.start_worker(compute()).await;
    tokio::time::sleep(3 * LEASE).await;
    busy.release();
    assert_eq!(spare.begun(), 0);
    assert!(consortium.finish(run).await.unwrap()["out"] == pattern(4));
}

#[tokio::test]
async fn a_task_stuck_behind_a_long_one_moves_to_an_idle_worker() {
    let tasks = vec![task("hold", 1, &[]), task("fill", 1, &[])];
    let mut consortium = Consortium::start(plan_of(tasks)).await;
    let first = consortium.start_worker(compute()).await;
    let run = consortium.submit().await;
    eventually(async || (consortium.status(run).await.running == 2).then_some(())).await;
    consortium.start_worker(compute()).await.has_begun(1).await;
    first.release();
    consortium.finish(run).await.unwrap();
    assert_eq!(first.begun(), 1);
}

#[tokio::test]
async fn draining_again_and_again_costs_a_task_nothing() {
    let mut consortium = Consortium::start(plan_of(vec![task("hold", 4, &[])])).await;
    let identity = consortium.enrol(compute()).await;
    let run = consortium.submit().await;
    for _ in 0..=MOST_LOSSES {
        let mut worker = consortium.start_worker_as(identity.clone(), None);
        worker.has_begun(1).await;
        worker.stop.cancel();
        (&mut worker.ended).await.unwrap().unwrap();
        worker.release();
    }
    consortium.start_worker_as(identity, None).release();
    assert!(consortium.finish(run).await.unwrap()["out"] == pattern(4));
}

#[tokio::test]
async fn a_machines_fault_is_retried_and_the_inputs_is_not() {
    for (kind, attempts, phrase) in
        [("break", 3, "the fan has stopped"), ("reject", 1, "line 3 is wrong")]
    {
        let mut consortium = Consortium::start(plan_of(vec![task(kind, 0, &[])])).await;
        let worker = consortium.start_worker(compute()).await;
        let message = consortium.run().await.unwrap_err().to_string();
        assert!(message.ends_with(phrase), "{message}");
        assert_eq!(worker.begun(), attempts);
    }
}

#[tokio::test]
async fn a_task_too_large_for_every_worker_says_so_and_can_be_cancelled() {
    let consortium =
        Consortium::start(plan_of(vec![Task { memory: 4 << 30, ..task("fill", 0, &[]) }])).await;
    let _worker = consortium.start_worker(compute()).await;
    let run = consortium.submit().await;
    consortium.waits_for(run, "4.0 GiB of memory: the largest has 1.0 GiB").await;
    for _ in 1..limits::ACTIVE_RUNS {
        consortium.submit().await;
    }
    let refusal = consortium.admin.submit(submission()).await.unwrap_err().to_string();
    assert!(refusal.contains("limit of 64 runs"), "{refusal}");
    consortium.admin.cancel(run).await.unwrap();
    assert_eq!(consortium.status(run).await.state(), RunState::Cancelled);
    consortium.submit().await;
}

#[tokio::test]
async fn a_truncated_entry_is_recomputed_and_eviction_spares_results() {
    let driver = plan(|runner, submission| async move {
        let first = runner.run(task("fill", 200_000, &[])).await?["out"];
        runner.run(task("fill", submission.request.len() + 1, &[first])).await
    });
    let mut consortium = Consortium::start(driver).await;
    let worker = consortium.start_worker(compute()).await;
    consortium.run().await.unwrap();
    let name = Artifact::of(&pattern(200_000)).digest.to_string();
    let copies =
        [files_under(&worker.store), files_under(&consortium.path("coordinator"))].concat();
    for path in copies.iter().filter(|path| path.ends_with(&name)) {
        std::fs::write(path, "cut").unwrap();
    }
    let run = consortium
        .admin
        .submit(SubmissionFiles { request: "x".into(), ..submission() })
        .await
        .unwrap();
    let expected = [pattern(200_000), pattern(2)].concat();
    assert!(consortium.finish(run).await.unwrap()["out"] == expected);

    let report = consortium.admin.maintain_cache(false, Some(0)).await.unwrap();
    assert_eq!((report.evicted_bytes, report.artifacts), (200_000, 2));
    assert!(consortium.finish(run).await.unwrap()["out"] == expected);
}
