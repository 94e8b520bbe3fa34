//! These tests check what members see of each other, and what happens when their releases differ.

use std::sync::atomic::Ordering::SeqCst;

use orchestrator_cluster_proto::{self as proto, work_client::WorkClient};
use orchestrator_task::Failure;

use super::access::assert_refused;
use super::consortium::{Consortium, HOUR, compute, eventually, site, user};
use super::toy::{at, pattern, plan, plan_of, submission, task};
use crate::link::{self, Credentials};
use crate::{Client, Overview, VERSION};

#[tokio::test]
async fn an_overview_holds_only_what_its_identity_may_see() {
    let driver = plan(|_, _| async { Err(Failure::input("subject 13 has no age")) });
    let consortium = Consortium::start(driver).await;
    let _workers = [
        consortium.start_worker(site("a")).await,
        consortium.start_worker(site("b")).await,
        consortium.start_worker(compute()).await,
    ];
    consortium.admin.invite(site("c"), HOUR).await.unwrap();
    let mut ana = consortium.client(user("ana")).await;
    let run = ana.submit(submission()).await.unwrap();
    ana.follow(run, |_| {}).await.unwrap_err();
    eventually(async || (ana.overview().await.unwrap().workers.len() == 3).then_some(())).await;

    // This counts runs, failures that can be read, sites, workers and invitations.
    let counts = async |client: &Client| {
        let Overview { runs, sites, workers, invitations, .. } = client.overview().await.unwrap();
        let failures = runs.iter().filter(|run| run.failure.is_some()).count();
        [runs.len(), failures, sites.len(), workers.len(), invitations.len()]
    };
    assert_eq!(counts(&consortium.admin).await, [1, 1, 3, 3, 1]);
    assert_eq!(counts(&ana).await, [1, 1, 3, 3, 0]);
    assert_eq!(counts(&consortium.client(user("ben")).await).await, [1, 0, 3, 3, 0]);
    assert_eq!(counts(&consortium.client(compute()).await).await, [0; 5]);
    let at_a = consortium.client(site("a")).await;
    assert_eq!(counts(&at_a).await, [0, 0, 1, 1, 0]);
    let overview = at_a.overview().await.unwrap();
    assert_eq!([&overview.sites[0].name, &overview.workers[0].sites[0]], ["a"; 2]);
    assert_eq!(overview.workers[0].version, VERSION);
}

#[tokio::test]
async fn a_worker_of_another_protocol_is_refused_and_the_run_says_so() {
    let mut consortium = Consortium::start(plan_of(vec![at("a", task("fill", 1, &[]))])).await;
    let identity = consortium.enrol(site("a")).await;
    let credentials = Credentials { certificate: &identity.certificate, key: &identity.key };
    let stream = link::secure(&identity.coordinator, &identity.authority, Some(credentials));
    let endpoint = link::endpoint().user_agent("orchestrator/0.0.9 protocol/1").unwrap();
    let channel = link::open(endpoint, stream.await.unwrap()).await.unwrap();
    let reports = futures::stream::iter([proto::Report::default()]);
    let attended = WorkClient::new(channel).attend(reports).await;
    assert_refused(attended.map_err(Into::into), &format!("install its release, {VERSION}"));

    let run = consortium.submit().await;
    consortium.waits_for(run, "was refused because it runs version 0.0.9").await;
    assert_eq!(consortium.admin.overview().await.unwrap().refused_workers.len(), 1);
    let _upgraded = consortium.start_worker_as(identity, Some(orchestrator_task::Share::Features));
    consortium.finish(run).await.unwrap();
    assert!(consortium.admin.overview().await.unwrap().refused_workers.is_empty());
}

#[tokio::test]
async fn a_worker_takes_only_the_kinds_that_it_shares_with_the_coordinator() {
    let tasks = (1..30).map(|size| task(["fill", "new"][size % 2], size, &[])).collect();
    let mut consortium = Consortium::start(plan_of(tasks)).await;
    let old = consortium.start_worker(compute()).await;
    let run = consortium.submit().await;
    consortium
        .waits_for(run, "15 tasks wait for a worker that can run this coordinator's `new`")
        .await;
    eventually(async || (consortium.status(run).await.executed == 14).then_some(())).await;

    // It cannot greet the coordinator before this function next waits, since both are on one thread.
    let new = consortium.start_worker(compute()).await;
    new.toy.is_upgraded.store(true, SeqCst);
    assert!(consortium.finish(run).await.unwrap()["out"] == pattern(1));
    assert_eq!((old.begun(), new.begun()), (14, 15));
}

#[tokio::test]
async fn a_run_says_whether_its_site_has_yet_to_join_or_has_gone() {
    let consortium = Consortium::start(plan_of(vec![at("a", task("fill", 1, &[]))])).await;
    let token = consortium.admin.invite(site("a"), HOUR).await.unwrap();
    let run = consortium.submit().await;
    consortium.waits_for(run, "site `a`: it has been invited, and has not joined yet").await;

    let id = consortium.admin.invitations().await.unwrap().remove(0).id;
    consortium.admin.withdraw(id.clone()).await.unwrap();
    consortium.waits_for(run, "site `a`: it is no longer in the consortium").await;
    assert_refused(crate::Identity::join(&token, &consortium.fresh_path()).await, "withdrawn");
    assert_refused(consortium.admin.withdraw(id).await, "no longer open");
}
