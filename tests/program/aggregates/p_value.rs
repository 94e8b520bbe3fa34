//! This checks the power of the p-value across aggregate-only sites. `tests/benchmarks/p_value.py`
//! measures more.

use super::{Study, Summary, UNSEEN};
use crate::evaluation::cohort::{Cohort, Effects};
use crate::sandbox::number;

const DRAWS: usize = 20;

#[test]
fn a_weak_signal_at_six_sites_is_found_about_as_often_as_by_pooling() {
    let mut cohort = Cohort::new(1, &[(12, 12), (15, 20), (20, 15), (25, 25), (30, 30), (20, 20)]);
    let mut study = Study::new(&cohort, ["--share aggregates --vector-budget 1000"; 6]);
    let mut blocks = String::new();
    for draw in 0..DRAWS {
        let features = cohort.features(Effects { width: 30, disease: 0.9, site: 0.5, age: 0.0 });
        study.add(&cohort, &format!("m{draw}"), &features);
        blocks += &format!(
            "[model.m{draw}]\nmodality = \"m{draw}\"\nsteps = [{{ kind = \"standardize\", by = \"site\" }}]\n\
             learner = {{ kind = \"ridge\", alpha = 300, class_weight = \"balanced\" }}\n"
        );
    }
    let significant = |summary: Summary| {
        let p_value = |draw| number(&summary[&format!("e m{draw} others all")], "p_value");
        (0..DRAWS).filter(|&draw| p_value(draw) <= 0.05).count()
    };
    let closed = significant(study.submit(&format!("{blocks}{UNSEEN}permutations = 99\n")));
    let pooled = significant(study.embedded());
    assert!(closed >= DRAWS / 2 && closed + DRAWS / 4 >= pooled, "{closed} and {pooled}");
}
