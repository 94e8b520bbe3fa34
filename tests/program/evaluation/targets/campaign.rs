//! A campaign chooses among its models for any target.

use super::{CLASSES, NUMBER, Scored, evaluation};
use crate::evaluation::cohort::NOISE;
use crate::sandbox::number;

#[test]
fn a_campaign_finds_the_modality_that_knows_the_target() {
    let mut scored = Scored::new(1, &[(30, 30), (30, 30)]);
    let sandbox = scored.sandbox(NOISE, 3.0);
    let noise = scored.features(NOISE, 0.0);
    scored.cohort.write_features(&sandbox, "y", &noise);
    let sweep = "[model.sweep]\nmodality = { each = ['y', 'x'] }\nlearner = { kind = 'ridge' }\n";
    let evaluations = ["score", "stage"].map(|name| evaluation(name, name, "pooled", "folds = 4"));
    sandbox.submit(&format!("{NUMBER}{CLASSES}{sweep}{}", evaluations.concat()));
    for (name, metric) in [("score", "r"), ("stage", "auc")] {
        let [chosen, informed, blind] = ["sweep", "sweep-x", "sweep-y"]
            .map(|model| number(&sandbox.headline(name, model), metric));
        assert!((chosen - informed).abs() < 1e-6 && chosen > blind + 0.2, "{chosen} {blind}");
    }
}
