//! Ordinary use must not give a person away. These tests judge by what the coordinator's store
//! holds.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::{CHECK, CLOSED, MODEL, OPEN, SIGNAL, SUBMIT, Study, UNSEEN, assert_same_scores};
use crate::evaluation::cohort::{Cohort, Effects};
use crate::sandbox::{contents, number};

/// The features are so many that each release is a file of its own in the store.
const WIDE: Effects = Effects { width: 500, ..SIGNAL };
/// This is the first subject of the aggregate-only site `s1`, and a case.
const FIRST: usize = 40;

fn cohort() -> (Cohort, Vec<Vec<f64>>) {
    let mut cohort = Cohort::new(1, &[(20, 20), (30, 30)]);
    let features = cohort.features(WIDE);
    (cohort, features)
}

fn study(cohort: &Cohort, features: &[Vec<f64>]) -> Study {
    let mut study = Study::new(cohort, [OPEN, CLOSED]);
    study.add(cohort, "x", features);
    study
}

/// Returns what `s1` has released.
pub(super) fn releases(study: &Study) -> Vec<Value> {
    let objects = fs::read_dir(study.consortium.sandbox.path("coordinator/objects")).unwrap();
    let files = objects.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
    let decode =
        |file: fs::DirEntry| rmp_serde::from_slice::<Value>(&fs::read(file.path()).ok()?).ok();
    let stored = files.filter_map(|file| decode(file.unwrap()));
    stored.filter(|release| release["sites"][0] == "s1").collect()
}

/// Returns each sum of features that `s1` has released, with its number of subjects, the largest
/// first.
fn released_sums(study: &Study) -> Vec<(usize, Vec<f64>)> {
    let sum = |release: Value| {
        let moments = &release["moments"][0]["groups"][0][1];
        let count = moments["count"].as_u64()?;
        let means = moments["means"]["data"].as_array()?.iter();
        Some((count as usize, means.map(|mean| mean.as_f64().unwrap() * count as f64).collect()))
    };
    let mut sums: Vec<(usize, Vec<f64>)> = releases(study).into_iter().filter_map(sum).collect();
    sums.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    sums
}

/// Returns the cases and controls of `s1` in each answer to `check`.
fn released_counts(study: &Study) -> BTreeSet<[usize; 2]> {
    let stored = contents(&study.consortium.sandbox.path("coordinator"));
    let counts = |line: &str| {
        let words: Vec<&str> = line.splitn(5, ' ').collect();
        Some([words[0].parse().ok()?, words.get(3)?.parse().ok()?])
    };
    String::from_utf8_lossy(&stored).split("s1, e, m: ").skip(1).filter_map(counts).collect()
}

#[test]
fn two_filters_that_differ_by_one_person_do_not_give_their_diagnosis() {
    let (mut cohort, features) = cohort();
    cohort.people.iter_mut().for_each(|person| person.age = person.age.min(59.0));
    cohort.people[FIRST].age = 60.0;
    let study = study(&cohort, &features);
    study.workflow(&format!("{MODEL}{UNSEEN}"));
    study.consortium.succeeds(CHECK);
    study.workflow(&format!("where = {{ age = {{ max = 59.5 }} }}\n{MODEL}{UNSEEN}"));
    assert_eq!(study.reviewed(CHECK, 1, "approve").status, Some(0));

    let counts = Vec::from_iter(released_counts(&study));
    let [[cases, controls], [30, 30]] = counts[..] else { panic!("{counts:?}") };
    assert!(cases <= 25 && controls <= 25, "{counts:?}");
    // The run is about the same people as its check, so it tells nothing more.
    study.consortium.succeeds(SUBMIT);
    assert_eq!(released_sums(&study)[0].0, cases + controls);
}

#[test]
fn two_means_do_not_give_the_cells_that_a_site_filled_in() {
    let (cohort, features) = cohort();
    let mut with_gaps = features.clone();
    with_gaps[FIRST][..3].fill(f64::NAN);
    let study = study(&cohort, &with_gaps);
    study.submit(&format!("{MODEL}{UNSEEN}"));
    study.update(&cohort, &features);
    study.consortium.succeeds(SUBMIT);

    let sums = released_sums(&study);
    let [(60, before), (later, after)] = &sums[..] else { panic!("{} sums", sums.len()) };
    assert!(*later <= 50);
    // In a feature that nobody corrected, the sums differ by exactly the people held back.
    let excluded = study.consortium.sandbox.table("s1.store/private/results/s1/study/excluded.tsv");
    let is_held_back =
        |place: &usize| excluded.iter().any(|row| row["id"] == cohort.people[*place].id);
    let held_back: Vec<usize> = (FIRST..100).filter(is_held_back).collect();
    let theirs: f64 = held_back.iter().map(|&place| features[place][9]).sum();
    assert!(held_back.len() == 60 - later && (before[9] - after[9] - theirs).abs() < 1e-2);
    // The first mean was over the 59 who had the cell.
    let guess = |cell: usize| after[cell] * 60.0 / *later as f64 - before[cell] * 59.0 / 60.0;
    assert!((0..3).any(|cell| (guess(cell) - features[FIRST][cell]).abs() > 0.05));
}

#[test]
fn no_mean_leaves_of_a_feature_in_which_one_subject_differs() {
    const LESION: f64 = 7.3125;
    let (cohort, mut features) = cohort();
    features[FIRST..].iter_mut().for_each(|row| (row[0], row[1], row[2]) = (0.0, 2.0, 0.0));
    (features[FIRST][0], features[FIRST + 1][1]) = (LESION, 2.0 + LESION);
    let study = study(&cohort, &features);
    let summary = study.submit(&format!("{MODEL}{UNSEEN}"));

    let sums = released_sums(&study);
    let [(60, sum)] = &sums[..] else { panic!("{} sums", sums.len()) };
    // The feature in which nobody differs is withheld too, or the withheld ones would mark the lesion.
    assert_eq!(sum.len(), WIDE.width - 3);
    for (column, released) in (3..).zip(sum) {
        assert!(
            (features[FIRST..].iter().map(|row| row[column]).sum::<f64>() - released).abs() < 1e-2
        );
    }
    assert_eq!(summary["e m others all"]["n"], "100");
    assert!(study.consortium.sandbox.read("results/run.json").contains("withheld 3 features of x"));
}

#[test]
fn two_means_do_not_give_a_sparse_feature_of_a_few_people() {
    let (mut cohort, mut features) = cohort();
    // Of the people who will leave, only two have the first feature, and five have the second.
    let leavers = [40, 41, 42, 43, 44, 95, 96, 97, 98, 99];
    leavers[2..].iter().for_each(|&place| features[place][0] = 0.0);
    leavers[5..].iter().for_each(|&place| features[place][1] = 0.0);
    let study = study(&cohort, &features);
    study.submit(&format!("{MODEL}{UNSEEN}"));
    for &place in leavers.iter().rev() {
        cohort.people.remove(place);
        features.remove(place);
    }
    study.update(&cohort, &features);
    study.consortium.succeeds(SUBMIT);

    let sums = released_sums(&study);
    let [(60, before), (50, after)] = &sums[..] else { panic!("{} sums", sums.len()) };
    assert_eq!([before.len(), after.len()], [WIDE.width, WIDE.width - 1]);
    assert!((features[FIRST..].iter().map(|row| row[1]).sum::<f64>() - after[0]).abs() < 1e-2);
}

#[test]
fn one_more_repeat_does_not_give_the_score_of_its_few_people() {
    let (cohort, features) = cohort();
    let study = study(&cohort, &features);
    let within =
        |keys: &str| format!("{MODEL}[evaluation.within]\nscheme = \"within-site\"\n{keys}\n");
    assert_same_scores(
        &study.submit(&within("test_fraction = 0.4\npermutations = 3")),
        &study.embedded(),
    );

    // With the workflow's seed, the second run would test the first one's people and then six more.
    let [fewer, more] = [4, 5].map(|repeats| {
        study.submit(&within(&format!("test_fraction = 0.1\nrepeats = {repeats}")));
        let rows =
            study.consortium.sandbox.table("s1.store/private/results/s1/study/predictions.tsv");
        let tested = rows.into_iter().filter(|row| row["model"] == "m");
        tested.map(|row| (row["repeat"].clone(), row["id"].clone())).collect::<BTreeSet<_>>()
    });
    assert!(fewer.len() == 24 && more.len() == 30 && !fewer.is_subset(&more));
}

#[test]
fn the_test_beyond_confounds_is_not_of_all_people_but_one() {
    let (mut cohort, features) = cohort();
    cohort.people[FIRST].age = f64::NAN;
    let study = study(&cohort, &features);
    let summary = study.submit(&format!("[statistics]\nconfounds = [\"age\"]\n{MODEL}{UNSEEN}"));
    // The score and the test are of the same people, so the test counts both sites whole.
    let excluded = study.consortium.sandbox.read("s1.store/private/results/s1/study/excluded.tsv");
    assert!(excluded.contains(&cohort.people[FIRST].id), "{excluded}");
    let tests = study.consortium.sandbox.table("results/statistics/beyond_confounds.tsv");
    assert_eq!(tests[0]["n"], summary["e m others all"]["n"]);
}

#[test]
fn a_worker_without_the_sites_ledger_releases_nothing_until_it_is_told_to() {
    let (mut cohort, mut features) = cohort();
    let mut study = study(&cohort, &features);
    study.workflow(&format!("{MODEL}{UNSEEN}"));
    study.consortium.succeeds(CHECK);
    let ledger = "s1.store/private/s1.ledger.json";
    let backup = study.consortium.sandbox.read(ledger);
    study.consortium.succeeds(SUBMIT);
    cohort.people.remove(FIRST);
    features.remove(FIRST);
    study.update(&cohort, &features);

    study.consortium.sandbox.write(ledger, backup);
    study.consortium.fails(SUBMIT, 2, "or has an older copy");
    study.stop_worker(1);
    fs::remove_dir_all(study.consortium.sandbox.path("s1.store")).unwrap();
    study.consortium.restart();
    study.restart_worker(1, CLOSED);
    let refusal = study.consortium.run(SUBMIT).stderr;
    assert_eq!(released_sums(&study).len(), 1);

    let option = refusal[refusal.find("--replace-ledger").expect(&refusal)..].trim();
    study.restart_worker(1, &format!("{CLOSED} {option}"));
    study.consortium.succeeds(SUBMIT);
    // The option names one ledger, so left in a service's file it excuses no later loss.
    fs::remove_file(study.consortium.sandbox.path(ledger)).unwrap();
    study.consortium.fails(SUBMIT, 2, "--replace-ledger");
}

#[test]
fn many_leavers_of_one_class_take_companions_after_a_ledger_of_format_1() {
    let mut cohort = Cohort::new(1, &[(30, 30)]);
    let mut study = Study::new(&cohort, [CLOSED]);
    let features = cohort.features(SIGNAL);
    let ids: Vec<&String> = cohort.people.iter().map(|person| &person.id).collect();
    let entry = serde_json::json!({ "subjects": ids, "sums": [], "vectors": [] });
    let ledger = serde_json::json!({ "format": 1, "secret": 1, "entries": [entry] });
    study.consortium.sandbox.write("s0.store/private/s0.ledger.json", ledger.to_string());
    study.add(&cohort, "x", &features);

    let mut cases = 0;
    cohort.people.retain(|person| {
        cases += usize::from(person.is_case());
        !person.is_case() || cases > 10
    });
    cohort.write_participants(&study.consortium.sandbox);
    study.move_to_data("participants.tsv");
    let counts = || {
        study.submit(&format!("{MODEL}[evaluation.e]\nscheme = 'within-site'\nfolds = 3\n"));
        let row = study.consortium.sandbox.rows("statistics/metrics", &[("model", "m")]).remove(0);
        ["cases", "controls"].map(|column| number(&row, column))
    };
    let [cases, controls] = counts();
    assert!(
        (10.0..=15.0).contains(&cases) && (20.0..=25.0).contains(&controls),
        "{cases} and {controls}"
    );
    assert_eq!(counts(), [cases, controls]);
}
