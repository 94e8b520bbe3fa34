//! The gap between estimated and true age, in patients who are older than the controls.

use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::evaluation::{Estimate, cohorts};
use crate::sandbox::{Row, number};

const BLOCKS: &str = r#"[target.age]
column = "age"
where = { diagnosis = "control" }
[model.m]
modality = "x"
learner = { kind = "ridge" }
[evaluation.e]
target = "age"
scheme = "pooled"
folds = 5
"#;

/// Returns the patients' row of `gap.tsv` in each cohort. They are 12 years older than the
/// controls, and their features are those of people who are `extra` years older again.
fn gaps(extra: f64, effects: Effects, quick: u64) -> Vec<(Row, Row)> {
    let of_cohort = |seed| {
        let mut cohort = Cohort::new(seed, &[(30, 50); 3]);
        let age_patients = |cohort: &mut Cohort, years: f64| {
            let patients = cohort.people.iter_mut().filter(|person| person.is_case());
            patients.for_each(|person| person.age += years);
        };
        age_patients(&mut cohort, 12.0 + extra);
        let sandbox = cohort.sandbox(effects);
        age_patients(&mut cohort, -extra);
        cohort.write_participants(&sandbox);
        sandbox.submit(BLOCKS);
        let row = |group| sandbox.rows("statistics/gap", &[("group", group)]).remove(0);
        (row("patient"), row("control"))
    };
    cohorts(quick).map(of_cohort).collect()
}

#[test]
fn older_patients_have_no_gap_unless_their_brains_do() {
    for (effects, quick) in [
        (Effects { width: 10, age: 0.4, ..NOISE }, 12),
        (Effects { width: 2000, age: 0.1, site: 0.2, ..NOISE }, 3),
    ] {
        let rows = gaps(0.0, effects, quick);
        let mean = |value: &dyn Fn(&(Row, Row)) -> f64| Estimate::of(rows.iter().map(value));
        let raw = mean(&|(own, other)| number(own, "raw_gap") - number(other, "raw_gap"));
        let corrected = mean(&|(own, _)| number(own, "difference"));
        let significant = mean(&|(own, _)| f64::from(number(own, "p_value") <= 0.05));
        println!("{} features: raw {raw}, corrected {corrected}, {significant}", effects.width);
        let count = rows.len() as f64;
        assert!(raw.mean < -2.0, "{raw}");
        assert!(corrected.mean.abs() < 0.3 + 3.0 / count.sqrt(), "{corrected}");
        assert!(significant.mean <= 0.05 + 3.5 * (0.05 * 0.95 / count).sqrt(), "{significant}");
    }
    for (own, _) in gaps(10.0, Effects { width: 30, ..NOISE }, 1).iter().take(1) {
        assert!(number(own, "difference_low") > 4.0 && number(own, "p_value") < 0.001, "{own:?}");
    }
}
