//! A row of `null.tsv` is what an ordinary run gives on that permutation's labels and splits.

use orchestrator_learn::random::Seed;
use orchestrator_learn::split::{Design, InnerSplitter, Sampler, Splitter};
use orchestrator_learn::subjects::Categories;
use orchestrator_learn::target::{Responses, Target};

use super::cohort::{Cohort, Effects, NOISE};
use super::contract::{NESTED_FUSIONS, every_model, model_names};
use crate::sandbox::{Row, number};

const PERMUTATION: usize = 3;

/// Neighbours share a fold, and mostly a class, so labels could hardly move within folds.
fn fold_of(place: usize) -> usize {
    place / 3 % 4 + 1
}

fn has_y(place: usize) -> bool {
    place % 5 != place / 5 % 5
}

/// The subjects whom a model is split on, and whether their labels stay among those with `y`.
fn subjects_of(model: &str, everyone: usize) -> (Vec<usize>, bool) {
    let needs_y =
        ["y", "site-y", "concatenate", "kernel-sum", "easy-mkl", "stacking", "best", "site-stack"];
    let subjects = (0..everyone).filter(|&place| has_y(place) || !needs_y.contains(&model));
    (subjects.collect(), model.contains("vote"))
}

#[test]
fn a_null_score_is_the_observed_score_of_its_permutation() {
    let mut cohort = Cohort::new(1, &[(7, 11), (9, 9), (11, 7)]);
    let effects = Effects { width: 12, disease: 1.5, ..NOISE };
    let sandbox = cohort.sandbox(effects);
    let mut y = cohort.features(effects);
    y.iter_mut().enumerate().filter(|(place, _)| !has_y(*place)).for_each(|(_, row)| row.clear());
    cohort.write_features(&sandbox, "y", &y);
    let (people, models) = (cohort.people.clone(), every_model() + NESTED_FUSIONS);
    let mut alike = std::collections::BTreeMap::<_, Vec<&str>>::new();
    for model in model_names(&models) {
        alike.entry(subjects_of(model, people.len())).or_default().push(model);
    }

    // These folds are drawn anew for each permutation, and sites that are left out are kept.
    for keeps_splits in [false, true] {
        let evaluation = match keeps_splits {
            false => "[evaluation.e]\nscheme = 'pooled'\nsplits = 'folds.tsv'\n",
            true => {
                "[evaluation.e]\nscheme = 'leave-one-site-out'\ninner = 'sites'\ncase_share = { s0 = 0.4 }\n"
            }
        };
        cohort.people.clone_from(&people);
        cohort.write_participants(&sandbox);
        let folds = people
            .iter()
            .enumerate()
            .map(|(place, person)| format!("{}\t{}\n", person.id, fold_of(place)));
        sandbox.write("folds.tsv", format!("id\tfold\n{}", folds.collect::<String>()));
        sandbox.submit(&format!("{models}{evaluation}permutations = {PERMUTATION}\n"));
        let null = sandbox.rows("null", &[("permutation", &PERMUTATION.to_string())]);

        for ((subjects, votes), names) in &alike {
            let each = || subjects.iter().copied();
            let given = Splitter::Given(vec![each().map(|place| Some(fold_of(place))).collect()]);
            let values = each().map(|place| Some(f64::from(people[place].is_case()))).collect();
            let responses = Responses { target: Target::TwoClasses, values };
            let sites = Categories::of(each().map(|place| format!("s{}", people[place].site)));
            let design = Design {
                patterns: each().map(|place| usize::from(*votes && has_y(place))).collect(),
                scheme: if keeps_splits { Splitter::LeaveSiteOut } else { given },
                inner: if keeps_splits { InnerSplitter::Sites } else { InnerSplitter::OtherFolds },
                seed: Seed(1),
                ..Design::k_fold(sites, responses.strata(), responses.reference_group(), 4)
            };
            let sampler = Sampler::new(&design);
            assert_eq!(sampler.keeps_splits(), keeps_splits, "{names:?}");
            let labelling = sampler.permutation(PERMUTATION);
            for (place, label) in each().zip(responses.labels(&design.reference, &labelling)) {
                cohort.people[place].diagnosis =
                    if label.is_case() { "patient" } else { "control" };
            }
            cohort.write_participants(&sandbox);
            let (splits, mut folds) = (sampler.splits(&labelling, false), "id\tfold\n".to_owned());
            for split in &splits.outer {
                for &row in splits.tested(split) {
                    folds += &format!("{}\t{}\n", people[subjects[row]].id, split.fold);
                }
            }
            let others = (0..people.len()).filter(|place| !subjects.contains(place));
            folds.extend(others.map(|place| format!("{}\t1\n", people[place].id)));
            sandbox.write("folds.tsv", folds);
            sandbox.submit(&format!("{models}{evaluation}models = {names:?}\n"));

            let observed = sandbox.rows("summary", &[]);
            assert_eq!(observed.len(), 4 * names.len());
            for row in observed {
                let is_it = |other: &&Row| {
                    ["model", "test"].iter().all(|&column| row[column] == other[column])
                };
                let permuted = null.iter().find(is_it).unwrap();
                for metric in ["balanced_accuracy", "auc"] {
                    let gap = (number(&row, metric) - number(permuted, metric)).abs();
                    assert!(gap < 1e-9, "{row:?} is not {permuted:?} under {evaluation}");
                }
            }
        }
    }
}
