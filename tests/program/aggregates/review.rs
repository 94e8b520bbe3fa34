//! Some requests wait for a site's operator.

use serde_json::{Value, json};

use super::{CHECK, CLOSED, MODEL, OPEN, SIGNAL, SUBMIT, Study, UNSEEN};
use crate::cluster::consortium::eventually;
use crate::evaluation::cohort::Cohort;
use crate::sandbox::{contents, holds};

fn study(options: [&str; 2]) -> Study {
    let mut cohort = Cohort::new(1, &[(20, 20); 2]);
    let mut study = Study::new(&cohort, options);
    let features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    study
}

#[test]
fn a_new_way_to_choose_people_waits_whatever_the_data() {
    let mut study = study([OPEN, CLOSED]);
    study.submit(&format!("{MODEL}{UNSEEN}"));
    study.submit(&format!("{}{UNSEEN}", MODEL.replace("svm", "ridge")));
    assert_eq!(study.last_request(1)["state"], "accepted");

    // Nobody is older, so the filter changes nothing.
    let filtered = format!("where = {{ age = {{ max = 200 }} }}\n{MODEL}{UNSEEN}");
    study.workflow(&filtered);
    let run = study.consortium.succeeds(&format!("{SUBMIT} --detach").replace("--out results", ""));
    let run: u64 = run.trim().parse().unwrap();
    let waits = json!(["the run waits for the operator of site `s1` to answer request 3"]);
    eventually(|| (study.consortium.status(run)["waiting"] == waits).then_some(()));
    let filter = r#"Only people whose "age" is at most 200 take part."#;
    let request = study.last_request(1);
    assert_eq!(request["changes"], json!([format!("Not in request 2: {filter}")]));
    assert!(request["user"] == "ana" && request["left"] == json!([]), "{request}");
    let listing = study.consortium.succeeds("requests --store s1.store");
    for phrase in
        [filter, r#"Model "m" fits svm on "x""#, "its weights", "spent 3 of its budget of 10"]
    {
        assert!(listing.contains(phrase), "{listing}");
    }

    // The wait outlasts restarts of both sides, and holds up no other run.
    study.consortium.restart();
    study.restart_worker(1, CLOSED);
    study.submit(&format!("{MODEL}{UNSEEN}"));
    study.consortium.succeeds("approve 3 --store s1.store");
    eventually(|| (study.consortium.status(run)["state"] == "done").then_some(()));
    study.consortium.fails("decline 3 --store s1.store", 2, "does not wait");
    study.consortium.fails("approve 9 --store s1.store", 2, "no request 9");
    study.consortium.fails("requests --store data", 2, "not the store of a site's worker");
    study.submit(&filtered);

    let log = String::from_utf8(contents(&study.consortium.sandbox.path("s1.store/sent"))).unwrap();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines: Vec<Value> = lines.filter(|line| line["run"] == run).collect();
    assert!(lines.iter().any(|line| line["kind"] == "site-analysis"));
    for line in lines {
        assert!(line["user"] == "ana" && line["workflow"] == "study", "{line}");
        assert!(line["filter"].as_str().unwrap().contains(filter), "{line}");
    }

    // A modality's own filter chooses people too.
    let table = "[modality.y]\nkind = \"table\"\npath = \"x.csv\"\nwhere = { f0 = { max = 1 } }\n";
    study.workflow(&format!("{table}{MODEL}{UNSEEN}"));
    assert_eq!(study.reviewed(CHECK, 1, "decline").status, Some(2));
    assert!(study.last_request(1)["changes"].to_string().contains("keeps only the rows"));

    // A declined definition waits again.
    let contrast = "[contrast.c]\nlabel = \"sex\"\ncase = \"F\"\ncontrol = \"M\"\n";
    study.workflow(&format!("{contrast}{MODEL}{UNSEEN}contrast = \"c\"\n"));
    for _ in 0..2 {
        let ran = study.reviewed(CHECK, 1, "decline --reason no-consent");
        assert!(ran.status == Some(2) && ran.stderr.contains("(no-consent)"), "{}", ran.stderr);
    }
}

#[test]
fn a_site_that_shares_features_may_review_every_request() {
    let study = study([OPEN, "--share features --review all"]);
    study.workflow(&format!("{MODEL}{UNSEEN}"));
    assert_eq!(study.reviewed(SUBMIT, 1, "decline").status, Some(2));
    let sent = || contents(&study.consortium.sandbox.path("s1.store/sent"));
    assert!(!holds(&sent(), b"inventory") && study.last_request(1)["left"] == json!([]));
    for _ in 0..2 {
        assert_eq!(study.reviewed(SUBMIT, 1, "approve").status, Some(0));
    }
    assert!(holds(&sent(), b"inventory"));
    assert!(study.overview(1)["requests"][1]["left"].to_string().contains("Features"));
    assert_eq!(study.last_request(0)["state"], "accepted");
}
