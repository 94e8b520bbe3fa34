//! Each site makes the test beyond confounds on its own people.

use super::{CLOSED, OPEN, SIGNAL, Study};
use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::evaluation::cohorts;
use crate::sandbox::number;

const BLOCKS: &str = "[model]
    age = { modality = 'age', learner = { kind = 'ridge' } }
    real = { modality = 'real', learner = { kind = 'ridge' } }
    [statistics]\nconfounds = ['age', 'sex']
    [evaluation]
    within = { scheme = 'within-site', folds = 4 }
    transfer = { scheme = 'transfer', folds = 4 }
    unseen = { scheme = 'leave-one-site-out', folds = 4 }\n";

/// Cases are older. The modality `age` follows age alone, and `real` the disease.
#[test]
fn age_does_not_pass_for_disease_at_closed_sites() {
    let seeds = cohorts(2);
    let (mut rejected, mut left) = ([0.0; 2], [0.0; 2]);
    for seed in seeds.clone() {
        let mut cohort = Cohort::new(seed, &[(40, 40), (30, 50), (50, 30)]);
        cohort
            .people
            .iter_mut()
            .filter(|person| person.is_case())
            .for_each(|case| case.age += 15.0);
        let mut study = Study::new(&cohort, [CLOSED, CLOSED, [CLOSED, OPEN][seed as usize % 2]]);
        for (name, effects) in [("age", Effects { site: 0.0, ..NOISE }), ("real", SIGNAL)] {
            let features = cohort.features(effects);
            study.add(&cohort, name, &features);
        }
        let summary = study.submit(BLOCKS);
        assert!(number(&summary["unseen age others all"], "auc") > 0.6);
        let rows = study.consortium.sandbox.rows("statistics/beyond_confounds", &[]);
        assert_eq!(rows.len(), 6);
        for row in rows {
            assert_eq!([&row["confounds"], &row["n"]], ["age, sex", "240"]);
            let (model, share) =
                (usize::from(row["model"] == "real"), 1.0 / (3 * seeds.end) as f64);
            rejected[model] += share * f64::from(number(&row, "p_value") <= 0.05);
            left[model] += share * number(&row, "score");
        }
    }
    println!("rejected for age and for disease: {rejected:?}; the scores left: {left:?}");
    assert!(rejected[0] < 0.05 + 1.0 / seeds.end as f64 && rejected[1] > 0.8, "{rejected:?}");
    assert!((left[0] - 0.5).abs() < 0.06 && left[1] > 0.65, "{left:?}");
}
