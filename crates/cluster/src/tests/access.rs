//! These tests check who is refused what.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use orchestrator_cluster_proto::runs_client::RunsClient;
use orchestrator_cluster_proto::work_client::WorkClient;
use orchestrator_cluster_proto::{self as proto, Nothing, output::Form};
use orchestrator_task::{Artifact, Provenance, Share, Task};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::consortium::{Consortium, HOUR, Puppet, compute, eventually, site, user};
use super::toy::{at, files_under, pattern, plan, plan_of, submission, task};
use crate::wire::Wire;
use crate::{Client, Error, Grants, Identity, Result, link};

async fn idle_consortium() -> Consortium {
    Consortium::start(plan(|_, _| async { Ok(Default::default()) })).await
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, phrase: &str) {
    let error = outcome.err().expect("it was allowed");
    assert!(!error.is_transient() && error.to_string().contains(phrase), "{error:?}");
}

#[tokio::test]
async fn without_a_certificate_only_health_answers() {
    let consortium = idle_consortium().await;
    let member = consortium.enrol(compute()).await;
    let channel = link::dial(&member.coordinator, &member.authority, None).await.unwrap();
    HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    let listing = RunsClient::new(channel.clone()).list(Nothing {}).await;
    assert_eq!(listing.unwrap_err().code(), Code::Unauthenticated);
    let fetch = WorkClient::new(channel.clone()).fetch(proto::FetchRequest::default()).await;
    assert_eq!(fetch.unwrap_err().code(), Code::Unauthenticated);
    assert_refused(
        Client::embedded(channel).invite(compute(), HOUR).await,
        "needs a client certificate",
    );
}

#[tokio::test]
async fn each_certificate_fault_has_its_own_message_and_stops_a_worker() {
    let (ours, theirs) = (idle_consortium().await, idle_consortium().await);
    let (member, foreigner) = (ours.enrol(compute()).await, theirs.enrol(compute()).await);
    let stops =
        async |identity| ours.start_worker_as(identity, None).ended.await.unwrap().unwrap_err();

    let mut misdirected = foreigner.clone();
    misdirected.coordinator = member.coordinator.clone();
    assert!(matches!(stops(misdirected.clone()).await, Error::WrongAuthority(_)));

    misdirected.authority = member.authority.clone();
    assert!(matches!(stops(misdirected).await, Error::Rejected(_)));

    let mut misnamed = member.clone();
    misnamed.coordinator =
        member.coordinator.to_string().replace("127.0.0.1", "localhost").parse().unwrap();
    assert!(matches!(stops(misnamed).await, Error::WrongName { .. }));

    ours.admin.revoke(member.id.clone(), false).await.unwrap();
    assert_refused::<()>(Err(stops(member).await), "was revoked");
}

#[tokio::test]
async fn a_certificate_in_use_renews_itself_and_an_unused_one_expires() {
    let lifetime = Duration::from_secs(5);
    let consortium =
        Consortium::with(plan_of(vec![]), |settings| settings.certificate_lifetime = lifetime)
            .await;
    let (used, unused) = (consortium.enrol(compute()).await, consortium.enrol(compute()).await);
    let _worker = consortium.start_worker_as(used.clone(), None);
    tokio::time::sleep(lifetime + Duration::from_secs(1)).await;
    assert!(matches!(Client::connect(unused.path()).await, Err(Error::Expired)));
    Client::connect(used.path()).await.unwrap();
    Client::connect(&consortium.path("coordinator/admin.identity")).await.unwrap();
    assert_eq!(Identity::load(used.path()).unwrap().key, used.key);
}

#[tokio::test]
async fn a_token_works_once_and_expires() {
    let consortium = idle_consortium().await;
    let join = async |token: &str| Identity::join(token, &consortium.fresh_path()).await;
    let token = consortium.admin.invite(site("a"), HOUR).await.unwrap();
    assert_refused(join(&token[..token.len() - 9]).await, "not a whole token");
    // A file that cannot be written must not cost the token.
    assert_refused(Identity::join(&token, &consortium.path("no/such/folder")).await, "no/such");
    let identity = join(&token).await.unwrap();
    assert_eq!(identity.grants, site("a"));
    assert_refused(join(&token).await, "already used");
    assert_refused(
        join(&consortium.admin.invite(site("a"), Duration::ZERO).await.unwrap()).await,
        "has expired",
    );

    let mut unknown = crate::identity::read_token(&token).unwrap();
    unknown.secret = vec![0; 32].into();
    assert_refused(join(&crate::identity::write_token(&unknown)).await, "unknown");
}

#[tokio::test]
async fn keys_are_their_owners_alone() {
    let consortium = idle_consortium().await;
    let identity = consortium.enrol(compute()).await;
    let own = ["coordinator/admin.identity", "coordinator/authority.json"]
        .map(|name| consortium.path(name));
    for path in own.iter().map(|path| path.as_path()).chain([identity.path()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    fs::set_permissions(identity.path(), fs::Permissions::from_mode(0o644)).unwrap();
    assert_refused(Identity::load(identity.path()), "chmod 600");
}

#[tokio::test]
async fn calls_take_their_grants() {
    let consortium = idle_consortium().await;
    let run = consortium.client(user("ana")).await.submit(submission()).await.unwrap();
    for grants in [site("a"), compute()] {
        let mut worker = consortium.client(grants).await;
        assert_refused(worker.submit(submission()).await, "--user");
        assert_refused(worker.results(run).await, "--user");
        assert_refused(worker.invite(compute(), HOUR).await, "admin.identity");
        assert_refused(worker.invitations().await, "admin.identity");
        assert_refused(worker.withdraw("x".to_owned()).await, "admin.identity");
    }
    let mut other = consortium.client(user("ben")).await;
    assert_refused(other.results(run).await, "belongs to ana");
    assert_refused(other.cancel(run).await, "belongs to ana");
    assert_refused(other.revoke("x".to_owned(), false).await, "admin.identity");
    assert_refused(other.maintain_cache(false, Some(0)).await, "admin.identity");
    let as_worker = Puppet::attend(&consortium.enrol(user("ben")).await).await;
    assert_eq!(as_worker.err().unwrap().code(), Code::PermissionDenied);
    let second_admin = Grants { admin: true, ..compute() };
    assert_refused(consortium.admin.invite(second_admin, HOUR).await, "cannot be invited");
}

#[tokio::test]
async fn a_site_cannot_answer_for_another_or_reach_its_artifacts() {
    let driver = plan(|runner, _| async move {
        let features = runner.run(at("a", task("fill", 50_000, &[]))).await?["out"];
        let (at_a, at_b) = (at("a", task("hold", 1, &[features])), at("b", task("fill", 1, &[])));
        Ok(futures::try_join!(runner.run(at_a), runner.run(at_b))?.0)
    });
    let features = Artifact::of(&pattern(50_000)).to_wire();
    let mut consortium = Consortium::start(driver).await;
    let (a, b) = (consortium.start_worker(site("a")).await, consortium.enrol(site("b")).await);
    let run = consortium.submit().await;
    a.has_begun(2).await;

    let mut puppet = Puppet::attend(&b).await.unwrap();
    let own = puppet.lease().await.unwrap();
    assert_eq!(own.task.unwrap().site.as_deref(), Some("b"));
    // Site a's lease is among the numbers given out so far.
    for lease in 0..=own.id {
        let request = proto::FetchRequest { lease, artifact: Some(features.clone()), offset: 0 };
        assert_eq!(puppet.service.fetch(request).await.unwrap_err().code(), Code::PermissionDenied);
    }
    puppet.answer(own.id, Form::Uploaded(features));
    assert_eq!(puppet.lease().await.unwrap_err().message(), "an output was not uploaded");
    for lease in 0..own.id {
        let mut puppet = Puppet::attend(&consortium.enrol(site("c")).await).await.unwrap();
        puppet.answer(lease, Form::Inline("forged".into()));
        assert_eq!(puppet.lease().await.unwrap_err().code(), Code::PermissionDenied);
    }
    a.release();
    let _b = consortium.start_worker_as(b, Some(Share::Features));
    assert!(consortium.finish(run).await.unwrap()["out"] == [pattern(50_000), pattern(1)].concat());
}

#[tokio::test]
async fn pooled_features_wait_for_a_compute_worker_whatever_the_task_claims() {
    let driver = plan(|runner, _| async move {
        let (a, b) = (at("a", task("fill", 10, &[])), at("b", task("fill", 20, &[])));
        let (a, b) = futures::try_join!(runner.run(a), runner.run(b))?;
        runner.run(task("fill", 0, &[a["out"], b["out"]])).await
    });
    let mut consortium = Consortium::start(driver).await;
    let a = consortium.start_worker(site("a")).await;
    let run = consortium.submit().await;
    consortium.waits_for(run, "site `b`").await;
    let b = consortium.start_worker(site("b")).await;
    consortium
        .waits_for(run, "features of `a`, `b`: start one that was invited with --compute")
        .await;
    let pool = consortium.start_worker(compute()).await;
    consortium.finish(run).await.unwrap();
    assert_eq!([a.begun(), b.begun(), pool.begun()], [1, 1, 1]);
}

#[tokio::test]
async fn the_gate_believes_no_envelope_and_logs_all_that_leaves() {
    let harmless = |task| Task { provenance: Provenance::public(), ..at("a", task) };
    for (task, share, refusal) in [
        (task("scan", 5, &[]), Share::Features, Some("images never leave")),
        (task("fill", 5, &[]), Share::Aggregates, Some("only aggregates")),
        (task("fill", 5, &[]), Share::Features, None),
    ] {
        let mut consortium = Consortium::start(plan_of(vec![harmless(task)])).await;
        let worker = consortium.start_worker_as(consortium.enrol(site("a")).await, Some(share));
        let outcome = consortium.run().await;
        let log = fs::read_to_string(&files_under(&worker.store.join("sent"))[0]).unwrap();
        let digest = Artifact::of(&pattern(5)).digest.to_string();
        assert_eq!(log.contains(&digest), refusal.is_none(), "{log}");
        assert_eq!(worker.begun(), usize::from(refusal.is_none()));
        if let Some(phrase) = refusal {
            assert_refused(outcome, phrase);
            assert!(log.contains(phrase), "{log}");
        }
    }
}

#[tokio::test]
async fn revoking_ends_open_sessions_and_discards_their_outputs() {
    let driver = plan(|runner, _| async move {
        let features = runner.run(at("a", task("fill", 3, &[]))).await?["out"];
        runner.run(task("fill", 1, &[features])).await
    });
    let mut consortium = Consortium::start(driver).await;
    let suspect = consortium.enrol(site("a")).await;
    let mut puppet = Puppet::attend(&suspect).await.unwrap();
    let run = consortium.submit().await;
    let lease = puppet.lease().await.unwrap();
    puppet.answer(lease.id, Form::Inline("tainted".into()));
    puppet.lease().await.unwrap();

    assert_eq!(consortium.admin.revoke(suspect.id.clone(), true).await.unwrap(), 1);
    assert_eq!(puppet.lease().await.unwrap_err().code(), Code::Unauthenticated);
    let on_same_connection = puppet.service.get_demand(proto::Capacity::default()).await;
    assert_eq!(on_same_connection.unwrap_err().code(), Code::Unauthenticated);
    eventually(async || {
        consortium.admin.overview().await.unwrap().workers.is_empty().then_some(())
    })
    .await;

    let _honest = consortium.start_worker(site("a")).await;
    assert!(consortium.finish(run).await.unwrap()["out"] == [pattern(3), pattern(1)].concat());
}
