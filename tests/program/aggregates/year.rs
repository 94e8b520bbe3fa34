//! This is a year in the life of three sites of 120, under the default options.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{CLOSED, SIGNAL, Study};
use crate::evaluation::cohort::Cohort;
use crate::sandbox::number;

const AT_FIRST: usize = 120;
const ENROLLED_MONTHLY: usize = 3;

/// Each month has a workflow of its own.
fn blocks(month: usize) -> String {
    let steps = [
        r#"{ kind = "standardize" }"#,
        r#"{ kind = "combat" }"#,
        r#"{ kind = "residualize", covariates = ["age", "sex"] }, { kind = "standardize" }"#,
    ][month % 3];
    let learner = ["svm", "logistic", "ridge", "ridge\", class_weight = \"balanced"][month / 3];
    format!(
        "[model.m]\nmodality = \"x\"\nsteps = [{steps}]\nlearner = {{ kind = \"{learner}\" }}\n\
         [evaluation.within]\nscheme = \"within-site\"\nfolds = 5\n\
         [evaluation.unseen]\nscheme = \"leave-one-site-out\"\ninner_folds = 3\n"
    )
}

/// Every month, each site enrols three people, loses one, and corrects one person's features.
#[test]
fn monthly_changes_stop_no_study() {
    let mut pool = Cohort::new(1, &[(80, 80); 3]);
    let mut features = pool.features(SIGNAL);
    let (everyone, mut rng) = (pool.people.clone(), ChaCha8Rng::seed_from_u64(1));
    let (mut present, mut waiting): (Vec<Vec<usize>>, Vec<Vec<usize>>) = (0..3)
        .map(|site| (160 * site..160 * (site + 1)).partition(|place| place % 80 < AT_FIRST / 2))
        .unzip();
    let mut study = Study::new(&pool, [CLOSED; 3]);
    study.add(&pool, "x", &features);
    for month in 0..12 {
        let places: BTreeSet<usize> = present.iter().flatten().copied().collect();
        pool.people = places.iter().map(|&place| everyone[place].clone()).collect();
        study.update(
            &pool,
            &places.iter().map(|&place| features[place].clone()).collect::<Vec<_>>(),
        );
        let summary = study.submit(&blocks(month));
        let held_back =
            [0, 1, 2].map(|site| study.last_request(site)["held_back"].as_u64().unwrap() as usize);
        let auc = number(&summary["unseen m others all"], "auc");
        println!(
            "month {}: {} people a site, {held_back:?} held back, AUC {auc:.3}",
            month + 1,
            present[0].len()
        );
        for (site, (present, waiting)) in present.iter_mut().zip(&mut waiting).enumerate() {
            for row in [format!("unseen m others s{site}"), format!("within m s{site} s{site}")] {
                assert_eq!(number(&summary[&row], "n") as usize, present.len() - held_back[site]);
            }
            assert!(3 * held_back[site] < present.len() && (month > 0 || held_back[site] == 0));
            for _ in 0..ENROLLED_MONTHLY {
                present.push(waiting.swap_remove(rng.random_range(0..waiting.len())));
            }
            present.swap_remove(rng.random_range(0..present.len()));
            features[present[rng.random_range(0..present.len())]][month] += 1.0;
        }
        assert!(auc > 0.75);
    }
    println!("{}", study.overview(0)["budgets"]);
}
