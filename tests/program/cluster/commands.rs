//! These tests check what operators and users type, and what they are told.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::cohort;
use super::consortium::{ADMIN, Consortium, eventually};
use super::relay::Relay;
use crate::sandbox::{contents, holds};

#[test]
fn a_consortium_runs_shares_its_cache_and_accounts_for_what_left() {
    let consortium = Consortium::start("--metrics 127.0.0.1:0 --log-format json --log-level debug");
    let sandbox = &consortium.sandbox;
    sandbox.write("workflow.toml", cohort::workflow(1, 20));
    cohort::run_embedded(sandbox);
    let _workers = ["a", "b", "compute"].map(|name| consortium.hire(name, ""));
    let runs = [consortium.detach(), consortium.detach(), consortium.detach()];
    let status = || consortium.succeeds("status --identity ana.identity");
    eventually(|| status().contains("site `c`: none of its workers is connected").then_some(()));
    consortium.succeeds(&format!("cancel {} --identity ana.identity", runs[2]));
    consortium.fails(&format!("results {} --identity ana.identity", runs[2]), 1, "was cancelled");

    let _late = consortium.hire("c", "");
    let watched = consortium.succeeds("status --watch --identity ana.identity");
    assert!(watched.trim_end().ends_with("cancelled") && watched.contains("done"), "{watched}");
    runs[..2].iter().for_each(|run| consortium.assert_results(*run));
    let executed: u64 =
        runs[..2].iter().map(|run| consortium.status(*run)["executed"].as_u64().unwrap()).sum();
    assert_eq!(executed, sandbox.json("expected/run.json")["tasks"]["executed"]);
    assert!(consortium.succeeds("check workflow.toml --identity ana.identity").contains("72"));

    let stored = contents(&sandbox.path("coordinator"));
    let first_sample = &sandbox.read("a/rois/a-s0.1D")[..20];
    for secret in ["Unspeakable", first_sample] {
        assert!(!holds(&stored, secret.as_bytes()), "{secret}");
    }
    let lines = |text: &[u8]| {
        serde_json::Deserializer::from_slice(text)
            .into_iter()
            .collect::<Result<Vec<Value>, _>>()
            .unwrap()
    };
    let sent = lines(&contents(&sandbox.path("a.store/sent")));
    let workers = consortium.json("workers");
    let at_a = workers.as_array().unwrap().iter().find(|worker| worker["sites"][0] == "a").unwrap();
    assert_eq!(sent.iter().filter(|line| line["event"] == "outputs").count(), at_a["finished"]);

    let log = consortium.log("coordinator");
    assert!(lines(log.as_bytes()).iter().any(|line| line["run"] == 1 && line["task"].is_string()));
    let address = log.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let (mut scrape, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    scrape.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    scrape.read_to_string(&mut page).unwrap();
    assert!(page.contains("\norchestrator_workers 4\n"), "{page}");
}

#[test]
fn a_site_enforces_its_operators_limits() {
    let consortium = Consortium::start("");
    let _others = ["b", "c", "compute"].map(|name| consortium.hire(name, ""));
    let workflow = cohort::workflow(1, 0);
    let outside = consortium.sandbox.path("pooled/participants.tsv");
    for (workflow, options, phrase) in [
        (workflow.clone(), "--allow-path participants.tsv", "rois/"),
        (workflow.clone(), "--allow-column id --allow-column site --allow-column diagnosis", "age"),
        (workflow.clone(), "--allow-measure table", "connectivity"),
        (workflow.replace("participants.tsv", "../pooled/participants.tsv"), "", "../pooled"),
        (
            workflow.replace("participants.tsv", outside.to_str().unwrap()),
            "",
            "pooled/participants.tsv",
        ),
    ] {
        consortium.waits_for_workers(3);
        let _a = consortium.hire("a", options);
        consortium.sandbox.write("workflow.toml", workflow);
        consortium.fails("submit workflow.toml --identity ana.identity", 2, phrase);
    }
}

#[test]
fn a_worker_honours_the_proxy_variables_and_stops_when_revoked() {
    let consortium = Consortium::start("");
    let proxy = Relay::to(&consortium.target);
    let hire = |name: &str, exempt: &str| {
        let mut command = consortium.worker(name, "");
        command
            .env("HTTPS_PROXY", format!("http://user:word@{}", proxy.address))
            .env("NO_PROXY", exempt);
        consortium.spawn(name, &mut command)
    };
    let _direct = hire("a", &consortium.front.address.to_string());
    consortium.waits_for_workers(1);
    assert_eq!(proxy.requests(), [""; 0]);

    let mut tunnelled = hire("b", "example.org,127.0.0.1:1");
    consortium.waits_for_workers(2);
    let request = proxy.requests().remove(0);
    assert!(request.starts_with(&format!("CONNECT {} ", consortium.front.address)), "{request}");
    assert!(request.contains("Basic dXNlcjp3b3Jk"), "{request}");

    consortium.succeeds(&format!("revoke b --identity {ADMIN}"));
    assert_eq!(tunnelled.exit_status(), Some(1));
    assert!(consortium.log("b").contains("was revoked"));
}

#[test]
fn a_mistyped_invitation_holds_up_no_workflow_and_can_be_withdrawn() {
    let consortium = Consortium::start("");
    let _workers = ["a", "b", "c", "compute"].map(|name| consortium.hire(name, ""));
    let token = consortium.succeeds(&format!("invite --site leidne --identity {ADMIN}"));
    let open = consortium.json("invitations");
    assert_eq!(open.as_array().unwrap().len(), 1);
    assert_eq!(open[0]["grants"]["sites"][0], "leidne");

    let listing = |sites: &str| cohort::workflow(1, 0).replace(r#"sites = ["a", "b", "c"]"#, sites);
    consortium.sandbox.write("workflow.toml", listing(""));
    let ran = consortium.run("submit workflow.toml --identity ana.identity");
    assert!(ran.status == Some(0) && ran.stderr.contains("`leidne` is left out"), "{}", ran.stderr);

    consortium.sandbox.write("workflow.toml", listing(r#"sites = ["a", "leidne"]"#));
    let run = consortium.detach();
    eventually(|| {
        consortium.status(run)["waiting"].to_string().contains("has not joined").then_some(())
    });
    consortium.succeeds(&format!("withdraw leidne --identity {ADMIN}"));
    assert_eq!(consortium.json("invitations").as_array().unwrap().len(), 0);
    consortium.fails(&format!("join {token} --identity late.identity"), 1, "withdrawn");
    consortium.fails("check workflow.toml --identity ana.identity", 2, "has no site `leidne`");
}

#[test]
fn mistakes_are_named() {
    let consortium = Consortium::start("");
    std::fs::copy(consortium.sandbox.path("a.identity"), consortium.sandbox.path("a/key")).unwrap();
    for (line, status, phrase) in [
        ("worker --identity a.identity --store s --data a", 2, "--share"),
        ("worker --identity a/key --store s --data a --share features", 2, "private key"),
        ("worker --identity a.identity --store s --data nowhere --share features", 2, "nowhere"),
        (
            "worker --identity compute.identity --store s --data a --share features",
            2,
            "holds no site",
        ),
        ("worker --identity ana.identity --store s", 2, "--site or --compute"),
        ("worker --identity compute.identity --store coordinator", 2, "a coordinator's"),
        ("coordinator --store coordinator --listen 127.0.0.1:0", 1, "in use by process"),
        ("coordinator --store s --listen 0.0.0.0:0", 2, "--advertise"),
        ("coordinator --store s --listen 7420", 2, "HOST:PORT"),
        ("invite --identity coordinator/admin.identity", 2, "grants nothing"),
        ("invite --identity coordinator/admin.identity --site All", 2, "may not be called"),
        ("invite --identity ana.identity --compute", 1, "admin.identity"),
        ("join nonsense --identity new", 2, "not a whole token"),
        ("status --identity a/participants.tsv", 2, "is not one that"),
        ("status 9 --identity ana.identity", 2, "no run 9"),
        ("revoke nobody --identity coordinator/admin.identity", 2, "members"),
        ("withdraw a --identity coordinator/admin.identity", 2, "no open invitation"),
        ("cache --store nowhere", 2, "not a store"),
    ] {
        consortium.fails(line, status, phrase);
    }
}
