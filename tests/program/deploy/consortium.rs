//! Models that are trained, or applied, through a coordinator.

use crate::cluster::consortium::Consortium;
use crate::evaluation::cohort::COHORT_BLOCK;
use crate::sandbox::number;

const BLOCKS: &str = r#"[modality.fc]
kind = "connectivity"
timeseries = "rois/{site}-{id}.1D"
labels = "names.txt"
[model.fc]
modality = "fc"
steps = [{ kind = "combat", covariates = ["age"] }]
learner = { kind = "ridge" }
[evaluation.e]
scheme = "leave-one-site-out"
inner_folds = 3
"#;

#[test]
fn a_consortium_s_model_reproduces_the_site_that_it_left_out() {
    let consortium = Consortium::start("");
    let sandbox = &consortium.sandbox;
    let _workers = ["a", "b", "c", "compute"].map(|name| consortium.hire(name, ""));
    let write = |name: &str, sites: &str, blocks: &str| {
        sandbox.write(name, format!("name = 'test'\n{COHORT_BLOCK}sites = {sites}\n{blocks}"));
    };
    write("all.toml", "['a', 'b', 'c']", BLOCKS);
    write("two.toml", "['a', 'b']", BLOCKS);
    write("new.toml", "['c']", "");
    sandbox
        .write("names.txt", ('a'..='p').map(|name| format!("area-{name}\n")).collect::<String>());
    consortium.succeeds("submit all.toml --data pooled --out all");
    consortium.succeeds("submit two.toml --identity ana.identity --out two");
    std::fs::remove_file(sandbox.path("names.txt")).unwrap();

    let mut evaluated = sandbox.table("all/predictions.tsv");
    evaluated.retain(|row| row["site"] == "c");
    for (out, venue) in [("local.tsv", "--data c"), ("remote.tsv", "--identity ana.identity")] {
        consortium.succeeds(&format!(
            "predict two/models/fc.model new.toml --new-site adapt --out {out} {venue}"
        ));
        let scored = sandbox.table(out);
        assert_eq!(scored.len(), 24);
        for (found, expected) in scored.iter().zip(&evaluated) {
            assert_eq!(found["id"], expected["id"]);
            assert!((number(found, "decision") - number(expected, "decision")).abs() < 1e-4);
        }
    }
}
