//! ABIDE is split into nine folders, each behind the worker of an aggregate-only site.

use std::fs;

use super::{assert_same_scores, hire, summary};
use crate::cluster::consortium::Consortium;
use crate::sandbox::{number, real_data};

const TABLE: &str = "Phenotypic_V1_0b_preprocessed1.csv";
const SITES: [&str; 9] =
    ["KKI", "OHSU", "OLIN", "PITT", "SDSU", "TRINITY", "UCLA_1", "UCLA_2", "YALE"];

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn nine_closed_sites_score_as_open_ones_do() {
    let (consortium, data) = (Consortium::start(""), real_data("abide1"));
    let sandbox = &consortium.sandbox;
    let table = fs::read_to_string(data.join(TABLE)).unwrap();
    let _workers = SITES.map(|site| {
        let own = table
            .lines()
            .enumerate()
            .filter(|(line, row)| *line == 0 || row.contains(&format!(",{site},")));
        sandbox.write(
            &format!("{site}/{TABLE}"),
            own.map(|(_, row)| format!("{row}\n")).collect::<String>(),
        );
        for file in fs::read_dir(data.join("rois_aal")).unwrap().map(Result::unwrap) {
            let name = file.file_name().into_string().unwrap();
            if name.to_uppercase().starts_with(site) {
                sandbox.write(&format!("{site}/rois_aal/{name}"), fs::read(file.path()).unwrap());
            }
        }
        consortium.enrol(site, &format!("--site {site}"));
        hire(&consortium, site, site, "--share aggregates")
    });
    sandbox.write(
        "abide.toml",
        format!(
            r#"[cohort]
table = "{TABLE}"
id = "FILE_ID"
site = "SITE_ID"
label = "DX_GROUP"
case = 1
control = 2
missing = ["-9999", "no_filename"]
sites = {SITES:?}
[modality.fc]
kind = "connectivity"
timeseries = "rois_aal/{{id}}_rois_aal.1D.gz"
[model.plain]
modality = "fc"
steps = [{{ kind = "standardize" }}]
learner = {{ kind = "svm" }}
[model.combat]
modality = "fc"
steps = [{{ kind = "combat" }}]
learner = {{ kind = "svm" }}
[evaluation.within]
scheme = "within-site"
permutations = 20
[evaluation.transfer]
scheme = "transfer"
models = ["plain"]
[evaluation.unseen]
scheme = "leave-one-site-out"
inner_folds = 5
"#
        ),
    );
    consortium.succeeds("submit abide.toml --identity ana.identity --out results");
    sandbox.succeeds(&[
        "submit",
        "abide.toml",
        "--out",
        "embedded",
        "--data",
        data.to_str().unwrap(),
    ]);
    let (found, expected) = (summary(&consortium, "results"), summary(&consortium, "embedded"));
    assert_same_scores(&found, &expected);
    // docs/performance.md gives and explains the wider gap after ComBat.
    for (model, gap) in [("plain", 0.02), ("combat", 0.04)] {
        let [ours, pooled] = [&found, &expected].map(|summary| {
            number(&summary[&format!("unseen {model} others all")], "balanced_accuracy")
        });
        println!("{model}: {ours:.3} combined, {pooled:.3} pooled");
        assert!(ours > pooled - gap, "{model}: {ours} against {pooled}");
    }
}
