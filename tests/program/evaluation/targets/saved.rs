//! Saved models of a target, applied to a site that they have not seen.

use super::{CLASSES, NUMBER, Scored, evaluation};
use crate::evaluation::cohort::NOISE;
use crate::sandbox::number;

#[test]
fn predict_gives_what_leaving_the_site_out_gave() {
    let sandbox = Scored::new(1, &[(15, 15); 3]).sandbox(NOISE, 2.0);
    let model = "[model.m]\nmodality = \"x\"\nlearner = { kind = \"ridge\", alpha = 30 }\n\
                 steps = [{ kind = \"standardize\" }]\nthreshold = \"none\"\n";
    let blocks = |cohort: &str, scheme: &str| {
        let [score, stage] = ["score", "stage"].map(|name| evaluation(name, name, scheme, ""));
        format!("{cohort}{NUMBER}{CLASSES}{model}{score}{stage}")
    };
    sandbox.submit(&blocks("", "leave-one-site-out"));
    let left_out = sandbox.rows("predictions", &[("site", "s2")]);

    sandbox.workflow(&blocks("sites = [\"s0\", \"s1\"]\n", "pooled"));
    let workflow = sandbox.read("workflow.toml");
    sandbox.write("workflow.toml", workflow.replace("models = false\nweights = false\n", ""));
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let weights = sandbox.rows("weights/index", &[]);
    assert!(["a", "b", "c"].iter().all(|class| weights.iter().any(|row| row["class"] == *class)));

    // The new site's table has neither target.
    let table = sandbox.read("participants.tsv");
    let kept = table.lines().filter(|line| line.contains("\ts2\t") || line.starts_with("id"));
    let kept = kept.map(|line| line.rsplitn(3, '\t').last().unwrap().to_owned() + "\n");
    sandbox.write("new/participants.tsv", kept.collect::<String>());
    sandbox.write("new/x.csv", sandbox.read("x.csv"));
    let clinic = "cohort = { table = \"participants.tsv\", id = \"id\", site = \"site\" }\n\
                  modality.x = { kind = \"table\", path = \"x.csv\" }\n";
    sandbox.write("new/clinic.toml", clinic);
    for target in ["score", "stage"] {
        let (model, out) = (format!("results/models/{target}/m.model"), format!("{target}.tsv"));
        sandbox.succeeds(&["predict", &model, "new/clinic.toml", "--out", &out]);
        let rows = sandbox.table(&out);
        let expected: Vec<_> = left_out.iter().filter(|row| row["evaluation"] == target).collect();
        assert_eq!(rows.len(), 30);
        for (row, expected) in rows.iter().zip(expected) {
            assert_eq!(row["id"], expected["id"]);
            if target == "score" {
                assert!((number(row, "estimate") - number(expected, "estimate")).abs() < 0.01);
            } else {
                assert_eq!(row["estimate"], expected["estimate"]);
            }
        }
    }
}
