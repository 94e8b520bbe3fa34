//! These tests check what an aggregate-only site refuses, and what never leaves it.

use std::sync::Arc;
use std::time::Duration;

use orchestrator_cluster::{Server, ServerSettings};
use orchestrator_study::StudyExecutor;
use orchestrator_task::{
    Driver, Executor, Failure, Outputs, Placement, Provenance, Runner, Submission, Task,
};

use super::{CHECK, CLOSED, MODEL, OPEN, SIGNAL, SUBMIT, Study, UNSEEN, hire};
use crate::cluster::consortium::{ADMIN, Consortium};
use crate::evaluation::cohort::Cohort;
use crate::sandbox::{contents, holds};

const UNREVIEWED: &str = "--share aggregates --review none";

#[test]
fn no_marker_reaches_the_coordinator() {
    const MARKER: f64 = 7.3125;
    let mut cohort = Cohort::new(1, &[(20, 20); 3]);
    cohort.people[40..80].iter_mut().for_each(|person| person.id = format!("MARKER{}", person.id));
    let mut features = cohort.features(SIGNAL);
    features[45][..4].fill(MARKER);
    let mut study = Study::new(&cohort, [OPEN, CLOSED, CLOSED]);
    study.add(&cohort, "x", &features);
    let blocks = format!(
        "{MODEL}steps = [{{ kind = \"standardize\" }}]\n{UNSEEN}permutations = 20\n[evaluation.t]\nscheme = \"transfer\"\n"
    );
    study.submit(&blocks);
    // An error at the site would name the subject's line, and quote the cell.
    let sandbox = &study.consortium.sandbox;
    sandbox.write("data/x.csv", sandbox.read("data/x.csv").replacen("7.3125", "MARKER", 1));
    study.consortium.fails(SUBMIT, 2, "errors.log");
    assert!(sandbox.read("s1.store/private/errors.log").contains("MARKER"));

    let markers = [
        b"MARKER".to_vec(),
        b"7.3125".to_vec(),
        MARKER.to_le_bytes().repeat(2),
        (MARKER as f32).to_le_bytes().repeat(2),
        MARKER.to_be_bytes().to_vec(),
    ];
    let outside = ["coordinator", "results", "compute.store", "s0.store", "s1.store/sent"]
        .map(|folder| contents(&sandbox.path(folder)))
        .concat();
    let outside = [outside, study.consortium.log("coordinator").into_bytes()].concat();
    assert!(markers.iter().all(|marker| !holds(&outside, marker)));
    assert!(
        holds(&outside, b"p0001")
            && holds(&contents(&sandbox.path("s1.store/private")), b"MARKERp0045")
    );
}

#[test]
fn what_the_policy_rules_out_is_refused_and_logged() {
    let mut cohort = Cohort::new(2, &[(12, 12); 3]);
    for (place, person) in cohort.people.iter_mut().enumerate() {
        person.female = if person.site == 1 { place % 24 < 2 } else { place % 2 == 0 };
        person.age = (20 + place % 12) as f64 + f64::from(place == 35);
    }
    let mut study = Study::new(&cohort, [OPEN, UNREVIEWED, OPEN]);
    for modality in ["x", "y"] {
        let features = cohort.features(SIGNAL);
        study.add(&cohort, modality, &features);
    }
    let consortium = &study.consortium;
    for (blocks, remedy) in [
        (format!("{MODEL}[evaluation.e]\nscheme = \"pooled\"\n"), "use `leave-one-site-out`"),
        (MODEL.replace("\"svm\"", "\"svm\", kernel = \"rbf\"") + UNSEEN, "use a linear `svm`"),
        (
            format!(
                "{MODEL}[model.n]\nmodality = \"y\"\n[model.k]\nfusion = {{ kind = \"easy-mkl\", models = [\"m\", \"n\"] }}\nlearner = {{ kind = \"svm\" }}\n{UNSEEN}"
            ),
            "use a `soft-vote`",
        ),
    ] {
        study.workflow(&blocks);
        consortium.fails(CHECK, 2, &format!("as `s1` shares only aggregates; {remedy}"));
    }
    consortium.fails("extract study.toml --identity ana.identity --out features", 2, "`s1`");
    assert_eq!(
        study.submit(&format!(
            "{MODEL}[evaluation.e]\nscheme = \"pooled\"\nsites = [\"s0\", \"s2\"]\n"
        ))["e m all all"]["n"],
        "48"
    );

    let refuses = |blocks: &str, reason: &str| {
        study.workflow(blocks);
        consortium.fails(SUBMIT, 2, reason);
        assert!(
            String::from_utf8(contents(&consortium.sandbox.path("s1.store/sent")))
                .unwrap()
                .contains(reason)
        );
    };
    refuses(
        &format!("where = {{ age = {{ max = 23 }} }}\n{MODEL}{UNSEEN}"),
        "fewer than 5 cases or controls",
    );
    refuses(
        &format!("{MODEL}[evaluation.e]\nscheme = \"within-site\"\ntest_fraction = 0.2\n"),
        "fewer than 5 cases or controls",
    );
    refuses(
        &format!("{MODEL}[evaluation.e]\nscheme = \"within-site\"\nfolds = 13\nsites = [\"s1\"]\n"),
        "fewer cases or controls than its 13 folds",
    );
    refuses(
        &format!("{MODEL}steps = [{{ kind = \"combat\", covariates = [\"sex\"] }}]\n{UNSEEN}"),
        "sets fewer than 5 subjects apart",
    );

    // The budget of 24 subjects is 6 vectors: the mean, and 5 models' weights.
    let models = |count: usize| {
        (0..count).map(|c| format!("[model.m{c}]\nmodality = \"x\"\nlearner = {{ kind = \"ridge\", alpha = 1e{c} }}\n")).collect::<String>() + UNSEEN
    };
    study.submit(&models(5));
    refuses(&models(6), "needs 1 new feature-length vectors, and 6 of a budget of 6");
    study.restart_worker(1, CLOSED);
    study.submit(&models(5));
    study.workflow(&models(6));
    study.consortium.fails(SUBMIT, 2, "budget of 6");
    study.restart_worker(1, "--share aggregates --vector-budget 7");
    study.submit(&models(6));
}

#[test]
fn a_run_that_one_site_refuses_costs_the_others_nothing() {
    let mut cohort = Cohort::new(5, &[(20, 20); 3]);
    let mut study = Study::new(&cohort, [CLOSED, "--share aggregates --vector-budget 1", CLOSED]);
    let features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    study.workflow(&format!("{MODEL}{UNSEEN}"));
    study.consortium.fails(SUBMIT, 2, "needs 2 new feature-length vectors, and 0 of a budget of 1");
    let budget = |study: &Study, part: &str| study.overview(0)["budgets"][0][part].take();
    assert!(budget(&study, "spent") == 0 && budget(&study, "reserved") == 0);
    assert_eq!(study.last_request(0)["left"], serde_json::json!(["The names of the features."]));

    study.restart_worker(1, CLOSED);
    study.consortium.succeeds(SUBMIT);
    assert!(budget(&study, "spent") == 2 && budget(&study, "reserved") == 0);
    let checked = study.consortium.succeeds(CHECK);
    assert!(checked.contains("s0 has spent 2 of its budget of 10"), "{checked}");
}

#[test]
fn a_study_goes_on_without_a_site_that_can_no_longer_answer() {
    let mut cohort = Cohort::new(6, &[(20, 20), (6, 6), (20, 20)]);
    let mut study = Study::new(&cohort, [CLOSED; 3]);
    let mut features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    let blocks = format!("{MODEL}{UNSEEN}");
    assert_eq!(study.submit(&blocks)["e m others all"]["n"], "92");
    // First the site has too few for companions, and then too few cases at all.
    for _ in 0..2 {
        cohort.people.remove(40);
        features.remove(40);
        study.update(&cohort, &features);
        assert_eq!(study.submit(&blocks)["e m others all"]["n"], "80");
        assert!(
            study.consortium.sandbox.read("results/run.json").contains("Site `s1` is left out")
        );
    }
}

#[test]
fn a_site_that_can_send_no_model_still_gives_scores_and_an_empty_evaluation_stops_no_other() {
    let mut cohort = Cohort::new(7, &[(30, 30), (11, 11)]);
    let mut study = Study::new(&cohort, [CLOSED, "--share aggregates --vector-budget 20"]);
    let mut features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    let steps = r#"steps = [{ kind = "residualize", covariates = ["age"], on = "controls" }]"#;
    let blocks = format!("{MODEL}{steps}\n{UNSEEN}[evaluation.w]\nscheme = \"within-site\"\n");
    study.submit(&blocks);
    let mut withdraw = || {
        cohort.people.remove(60);
        features.remove(60);
        study.update(&cohort, &features);
        (study.submit(&blocks), study.consortium.sandbox.read("results/warnings.txt"))
    };
    // Eleven cases part into five and six, and two sums over five people isolate four.
    let (summary, warnings) = withdraw();
    assert!(warnings.contains("Site `s1` sent no model"), "{warnings}");
    assert!(summary.contains_key("e m others s1") && summary.contains_key("w m s1 s1"));
    assert!(!summary.contains_key("e m others s0"));
    // Of the cases who were held back, some are still there, but too few for any answer at last.
    let (summary, warnings) = (0..6).map(|_| withdraw()).last().unwrap();
    assert!(warnings.contains("Evaluation `e` has no result"), "{warnings}");
    assert!(summary.contains_key("w m s0 s0") && summary.keys().all(|key| key.starts_with("w ")));
    study.workflow(&format!("{MODEL}{UNSEEN}"));
    study.consortium.fails(SUBMIT, 2, "fewer than 5 cases or controls");
}

#[test]
fn check_inspects_the_files_at_the_site_and_tells_neither_counts_nor_faults() {
    let cohort = Cohort::new(8, &[(6, 6)]);
    let study = Study::new(&cohort, [CLOSED]);
    let sandbox = &study.consortium.sandbox;
    for (place, person) in cohort.people.iter().enumerate() {
        let cell =
            |time: usize, region: usize| (((place + 2) * (time + 1) * (region + 3)) as f64).sin();
        let line =
            |time| format!("{:.4} {:.4} {:.4}\n", cell(time, 0), cell(time, 1), cell(time, 2));
        sandbox.write(&format!("data/{}.txt", person.id), (0..40).map(line).collect::<String>());
    }
    let series = "[modality.x]\nkind = \"connectivity\"\ntimeseries = \"{id}.txt\"\n";
    study.workflow(&format!("{series}{MODEL}[evaluation.e]\nscheme = \"within-site\"\n"));
    let checked = study.consortium.succeeds(CHECK);
    assert!(checked.contains("s0: ready") && !checked.contains("cases"), "{checked}");

    sandbox.write("data/p0000.txt", sandbox.read("data/p0000.txt") + "0.1 MARKER 0.3\n");
    study.consortium.fails(CHECK, 2, "errors.log");
    assert!(sandbox.read("s0.store/private/errors.log").contains("p0000.txt"));
    let outside = ["coordinator", "s0.store/sent"].map(|folder| contents(&sandbox.path(folder)));
    assert!(!holds(&outside.concat(), b"MARKER") && !holds(&outside.concat(), b"p0000"));
}

#[test]
fn sums_that_together_would_give_a_subject_away_leave_without_some() {
    // At s1 all patients but one are women, so the cases' sum less the women's is one man's row.
    let mut cohort = Cohort::new(3, &[(0, 20), (30, 30), (20, 20)]);
    for (place, person) in cohort.people.iter_mut().enumerate() {
        person.female =
            if person.site == 1 { person.is_case() && place != 20 } else { place % 2 == 0 };
    }
    let mut study = Study::new(&cohort, [OPEN, CLOSED, OPEN]);
    let features = cohort.features(SIGNAL);
    study.add(&cohort, "x", &features);
    let transfer = "[evaluation.e]\nscheme = \"transfer\"\n";
    let with = |steps: &str| format!("{MODEL}steps = [{steps}]\n");
    for (blocks, reason) in [
        (with(r#"{ kind = "robust-scale" }, { kind = "combat" }"#) + transfer, "`robust-scale`"),
        (with(r#"{ kind = "combat", reference = "typo" }"#) + UNSEEN, "`typo` is no site"),
    ] {
        study.workflow(&blocks);
        study.consortium.fails(SUBMIT, 2, reason);
    }
    // An open site of one class trains no model, and is still tested.
    study.submit(&format!("{MODEL}{transfer}"));
    assert_eq!(study.consortium.sandbox.table("results/transfer/e.m.tsv")[0]["s2"], "n/a");

    study.submit(&(with(r#"{ kind = "residualize", covariates = ["sex"] }"#) + UNSEEN));
    study.workflow(
        &(with(r#"{ kind = "standardize", on = "controls" }"#)
            + UNSEEN
            + "sites = [\"s1\", \"s2\"]\n"),
    );
    study.consortium.succeeds(SUBMIT);
    assert!(study.last_request(1)["held_back"].as_u64() >= Some(5));
}

/// Asks a site for its list of subjects, claiming that the answer is an aggregate.
struct Prying;

#[async_trait::async_trait]
impl Driver for Prying {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        let task = Task {
            kind: "inventory".to_owned(),
            version: StudyExecutor { data: None }.kinds()["inventory"],
            params: submission.request,
            inputs: Vec::new(),
            hints: Default::default(),
            label: "a harmless count".to_owned(),
            placement: Placement::Site("s1".into()),
            provenance: Provenance::public(),
            memory: 0,
            cost: 0.0,
            cacheable: false,
        };
        runner.run(task).await
    }
}

#[test]
fn a_coordinator_that_asks_for_subjects_is_refused() {
    let consortium = Consortium::start("");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let settings = ServerSettings {
        store: consortium.sandbox.path("prying"),
        store_limit: u64::MAX,
        listen: "127.0.0.1:0".parse().unwrap(),
        advertise: None,
        metrics: None,
        lease: Duration::from_secs(60),
        certificate_lifetime: Duration::from_secs(3600),
    };
    let server = runtime.block_on(Server::bind(settings, Arc::new(Prying))).unwrap();
    runtime.spawn(server.serve(std::future::pending()));
    let admin = ADMIN.replace("coordinator", "prying");
    let token = consortium.succeeds(&format!("invite --identity {admin} --site s1"));
    consortium.succeeds(&format!("join {token} --identity s1.identity"));
    consortium.sandbox.write("data/participants.tsv", "id\nMARKER\n");
    consortium.sandbox.write(
        "workflow.toml",
        format!("{}[modality.x]\nkind = \"table\"\npath = \"x.csv\"\n", super::head(3)),
    );
    let _worker = hire(&consortium, "s1", "data", CLOSED);
    consortium.fails(
        &format!("submit workflow.toml --identity {admin}"),
        2,
        "shares only aggregates",
    );
    assert!(holds(
        &contents(&consortium.sandbox.path("s1.store/sent")),
        b"refuses a harmless count"
    ));
}
