//! One contract, checked for every scheme.

use std::collections::BTreeSet;

use rand::RngExt;

use super::*;

/// Three sites; with `untidy`, also families that span classes and sites, and subjects in neither class.
fn designs(seed: u64, per_site: usize, untidy: bool) -> Vec<Design> {
    let mut rng = Seed(seed).rng();
    let n = 3 * per_site;
    let classes: Vec<Option<bool>> = (0..n)
        .map(|s| {
            (!untidy || rng.random_bool(0.9))
                .then(|| s % per_site < per_site * (2 + s / per_site) / 6)
        })
        .collect();
    let groups: Vec<usize> = (0..n)
        .map(|s| if untidy && rng.random_bool(0.15) { rng.random_range(0..n) } else { s })
        .collect();
    let given = vec![groups.iter().map(|group| Some(group % 4 + 7)).collect()];
    let holdout = |fraction| Scheme::Holdout { train: vec![true, true, false], fraction };
    let adapt = || NewSite::Adapt(vec![None; 3]);
    let rules = [
        (Scheme::Folds { folds: 4, repeats: 1 }, Inner::OtherFolds, adapt()),
        (Scheme::Folds { folds: 4, repeats: 2 }, Inner::Folds(3), adapt()),
        (Scheme::Folds { folds: 3, repeats: 1 }, Inner::Sites, adapt()),
        (Scheme::LeaveOneOut, Inner::Folds(4), adapt()),
        (Scheme::MonteCarlo { fraction: 0.25, repeats: 3 }, Inner::Folds(3), adapt()),
        (Scheme::Given(given.clone()), Inner::OtherFolds, adapt()),
        (Scheme::Given(given), Inner::Folds(3), adapt()),
        (Scheme::LeaveSiteOut, Inner::Folds(4), adapt()),
        (Scheme::LeaveSiteOut, Inner::Sites, NewSite::Calibrate(2)),
        (Scheme::Transfer, Inner::Folds(3), NewSite::Calibrate(2)),
        (holdout(0.2), Inner::Folds(4), adapt()),
        (holdout(0.0), Inner::Sites, NewSite::Leave),
    ];
    let design = |(scheme, inner, new_site)| Design {
        sites: Categories::of((0..n).map(|s| format!("site{}", s / per_site))),
        classes: classes.clone(),
        groups: groups.clone(),
        strata: vec![0; n],
        patterns: vec![0; n],
        by_site: true,
        scheme,
        inner,
        new_site,
        seed: Seed(seed),
    };
    rules.map(design).into()
}

#[test]
fn no_fit_has_a_group_on_both_sides_or_tunes_on_its_test() {
    for (seed, per_site) in [(0, 12), (1, 30), (2, 40), (3, 18)] {
        for design in designs(seed, per_site, true) {
            let sampler = Sampler::new(&design);
            let groups =
                |rows: &[usize]| rows.iter().map(|&s| design.groups[s]).collect::<BTreeSet<_>>();
            for number in 0..4 {
                let splits = sampler.splits(&sampler.labelling(number), true);
                assert!(!splits.outer.is_empty());
                for rows in &splits.fits {
                    assert!(
                        groups(&rows.train).is_disjoint(&groups(&rows.held)),
                        "{:?}",
                        design.scheme
                    );
                    assert!(rows.train.iter().all(|&s| design.classes[s].is_some()));
                    assert!(
                        rows.arrivals
                            .iter()
                            .flat_map(|arrival| &arrival.from)
                            .all(|s| rows.held.contains(s))
                    );
                }
                for split in &splits.outer {
                    let train = &splits.fits[split.fit].train;
                    let validated: Vec<usize> = splits.validated(split).collect();
                    assert_eq!(validated.len(), validated.iter().collect::<BTreeSet<_>>().len());
                    let trained =
                        split.inner.iter().flat_map(|inner| &splits.fits[inner.fit].train);
                    assert!(
                        trained.chain(&validated).all(|s| train.contains(s)),
                        "{:?}",
                        design.scheme
                    );
                }
            }
        }
    }
}

#[test]
fn a_split_is_the_same_whichever_others_are_tuned() {
    fn rows_of(splits: &Splits, place: usize) -> impl PartialEq + std::fmt::Debug {
        let split = &splits.outer[place];
        let inner = split.inner.iter().map(|inner| (&splits.fits[inner.fit], &inner.held));
        (&splits.fits[split.fit], split.judged, inner.collect::<Vec<_>>(), splits.shares_fits())
    }
    let mut designs = designs(6, 18, true);
    designs.push(Design { scheme: Scheme::Folds { folds: 3, repeats: 3 }, ..designs[0].clone() });
    for (design, number) in itertools::iproduct!(&designs, 0..2) {
        let sampler = Sampler::new(design);
        let labelling = sampler.labelling(number);
        let all = sampler.splits(&labelling, true);
        for place in 0..all.outer.len() {
            let few = sampler.splits_tuning(&labelling, place..place + 1);
            assert_eq!(rows_of(&few, place), rows_of(&all, place), "{:?}", design.scheme);
            assert_eq!(few.fits.len() < all.fits.len(), all.outer.last().unwrap().repeat > 0);
        }
    }
}

#[test]
fn left_out_subjects_who_share_a_tuning_are_neighbours() {
    let design = designs(7, 18, false).into_iter().find(|it| it.scheme == Scheme::LeaveOneOut);
    let splits = Sampler::new(&design.unwrap()).observed_splits(true);
    assert_eq!(splits.outer.len(), 54);
    assert_eq!(splits.outer.chunk_by(|a, b| a.inner == b.inner).count(), 4);
}

#[test]
fn permutations_keep_each_sites_classes_and_the_splits_where_they_say_so() {
    let mut kept = 0;
    for design in [designs(4, 12, false), designs(5, 40, false)].concat() {
        let sampler = Sampler::new(&design);
        let observed = sampler.labelling(0);
        let cases = |labels: &[bool]| {
            labels
                .chunks(labels.len() / 3)
                .map(|site| site.iter().filter(|&&case| case).count())
                .collect::<Vec<_>>()
        };
        let mut distinct = BTreeSet::new();
        for number in 1..20 {
            let permuted = sampler.labelling(number);
            assert_eq!(cases(&permuted.labels), cases(&observed.labels));
            let splits = sampler.splits(&permuted, true);
            if sampler.keeps_splits() {
                assert_eq!(splits, sampler.observed_splits(true));
                kept += 1;
            }
            for split in &splits.outer {
                assert!(
                    splits.fits[split.fit].held[split.judged..]
                        .iter()
                        .all(|&s| !permuted.labels[s]),
                    "cases calibrate"
                );
            }
            distinct.insert(permuted.labels);
        }
        assert!(distinct.len() > 15, "{:?}", design.scheme);
    }
    assert!(kept > 0);
}

#[test]
fn a_group_of_one_class_keeps_one_label() {
    let mut design = designs(6, 36, false).remove(0);
    design.groups = (0..108).map(|s| s / 2).collect();
    let sampler = Sampler::new(&design);
    for number in 1..10 {
        let labels = sampler.labelling(number).labels;
        assert!(labels.chunks(2).all(|pair| pair[0] == pair[1]));
        assert_ne!(labels, sampler.labelling(0).labels);
    }
}

#[test]
fn folds_test_everyone_once_are_balanced_and_share_their_inner_fits() {
    let design = designs(7, 40, false).remove(0);
    let splits = Sampler::new(&design).observed_splits(true);
    assert_eq!(splits.fits.len(), 4 + 6);
    let mut tested: Vec<usize> =
        splits.outer.iter().flat_map(|split| splits.judged(split)).copied().collect();
    tested.sort_unstable();
    assert_eq!(tested, (0..120).collect::<Vec<_>>());
    for (site, class) in itertools::iproduct!(0..3, [true, false]) {
        let count = |split| {
            splits
                .judged(split)
                .iter()
                .filter(|&&s| s / 40 == site && design.classes[s] == Some(class))
                .count()
        };
        let counts: Vec<usize> = splits.outer.iter().map(count).collect();
        assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1);
    }
}

#[test]
fn small_sites_redraw_their_splits() {
    let keeps = |per_site| {
        let design = Design {
            scheme: Scheme::Folds { folds: 10, repeats: 1 },
            ..designs(8, per_site, false).remove(0)
        };
        Sampler::new(&design).keeps_splits()
    };
    assert!(!keeps(10));
    assert!(keeps(60));
}

#[test]
fn a_left_out_sites_labels_move_no_training_fold() {
    let design = designs(9, 30, false).remove(7);
    let mut flipped = design.clone();
    flipped.classes[..30].iter_mut().for_each(|class| *class = class.map(|case| !case));
    let first = |design| {
        let splits = Sampler::new(design).observed_splits(true);
        splits.outer[0].inner.iter().map(|inner| splits.fits[inner.fit].clone()).collect::<Vec<_>>()
    };
    assert_eq!(first(&design), first(&flipped));
}
