//! These tests check one contract for every splitter.

use std::collections::BTreeSet;

use rand::RngExt;

use super::*;

/// Returns designs of three sites. With `untidy`, they have families that span classes and sites,
/// and subjects in neither class.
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
    let holdout = |fraction| Splitter::Holdout { train: vec![true, true, false], fraction };
    let adapt = || UnseenSitePolicy::Adapt(vec![None; 3]);
    let rules = [
        (Splitter::Folds { folds: 4, repeats: 1 }, InnerSplitter::OtherFolds, adapt()),
        (Splitter::Folds { folds: 4, repeats: 2 }, InnerSplitter::Folds(3), adapt()),
        (Splitter::Folds { folds: 3, repeats: 1 }, InnerSplitter::Sites, adapt()),
        (Splitter::LeaveOneOut, InnerSplitter::Folds(4), adapt()),
        (Splitter::MonteCarlo { fraction: 0.25, repeats: 3 }, InnerSplitter::Folds(3), adapt()),
        (Splitter::Given(given.clone()), InnerSplitter::OtherFolds, adapt()),
        (Splitter::Given(given), InnerSplitter::Folds(3), adapt()),
        (Splitter::LeaveSiteOut, InnerSplitter::Folds(4), adapt()),
        (Splitter::LeaveSiteOut, InnerSplitter::Sites, UnseenSitePolicy::Calibrate(2)),
        (Splitter::Transfer, InnerSplitter::Folds(3), UnseenSitePolicy::Calibrate(2)),
        (holdout(0.2), InnerSplitter::Folds(4), adapt()),
        (holdout(0.0), InnerSplitter::Sites, UnseenSitePolicy::Leave),
    ];
    let design = |(scheme, inner, new_site)| Design {
        subsample: None,
        sites: Categories::of((0..n).map(|s| format!("site{}", s / per_site))),
        strata: classes.iter().map(|class| class.map(usize::from)).collect(),
        reference: ReferenceGroup {
            members: classes.iter().map(|class| *class == Some(false)).collect(),
            follows_target: true,
        },
        groups: groups.clone(),
        blocks: vec![0; n],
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
                let splits = sampler.splits(&sampler.permutation(number), true);
                assert!(!splits.outer.is_empty());
                for rows in &splits.fits {
                    assert!(
                        groups(&rows.train).is_disjoint(&groups(&rows.held)),
                        "{:?}",
                        design.scheme
                    );
                    assert!(rows.train.iter().all(|&s| design.is_labelled(s)));
                    assert!(
                        rows.unseen
                            .iter()
                            .flat_map(|unseen_site| &unseen_site.from)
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
        (&splits.fits[split.fit], split.tested, inner.collect::<Vec<_>>(), splits.shares_fits())
    }
    let mut designs = designs(6, 18, true);
    designs.push(Design { scheme: Splitter::Folds { folds: 3, repeats: 3 }, ..designs[0].clone() });
    for (design, number) in itertools::iproduct!(&designs, 0..2) {
        let sampler = Sampler::new(design);
        let labelling = sampler.permutation(number);
        let all = sampler.splits(&labelling, true);
        for place in 0..all.outer.len() {
            let few = sampler.splits_tuning(&labelling, place..place + 1);
            assert_eq!(rows_of(&few, place), rows_of(&all, place), "{:?}", design.scheme);
            let holds_sites_out =
                matches!(design.scheme, Splitter::LeaveSiteOut | Splitter::Transfer);
            let tunes_alone = holds_sites_out && matches!(design.inner, InnerSplitter::Folds(_));
            let has_repeats = all.outer.last().unwrap().repeat > 0;
            assert_eq!(few.fits.len() < all.fits.len(), has_repeats || tunes_alone);
        }
    }
}

#[test]
fn left_out_subjects_who_share_a_tuning_are_neighbours() {
    let design = designs(7, 18, false).into_iter().find(|it| it.scheme == Splitter::LeaveOneOut);
    let splits = Sampler::new(&design.unwrap()).observed_splits(true);
    assert_eq!(splits.outer.len(), 54);
    assert_eq!(splits.outer.chunk_by(|a, b| a.inner == b.inner).count(), 4);
}

#[test]
fn permutations_keep_each_sites_classes_and_the_splits_where_they_say_so() {
    let mut kept = 0;
    for design in [designs(4, 12, false), designs(5, 40, false)].concat() {
        let sampler = Sampler::new(&design);
        let observed = is_case(&design, 0);
        let cases = |labels: &[bool]| {
            labels
                .chunks(labels.len() / 3)
                .map(|site| site.iter().filter(|&&case| case).count())
                .collect::<Vec<_>>()
        };
        let mut distinct = BTreeSet::new();
        for number in 1..20 {
            let permuted = is_case(&design, number);
            assert_eq!(cases(&permuted), cases(&observed));
            let splits = sampler.splits(&sampler.permutation(number), true);
            if sampler.keeps_splits() {
                assert_eq!(splits, sampler.observed_splits(true));
                kept += 1;
            }
            for split in &splits.outer {
                assert!(
                    splits.fits[split.fit].held[split.tested..].iter().all(|&s| !permuted[s]),
                    "cases calibrate"
                );
            }
            distinct.insert(permuted);
        }
        assert!(distinct.len() > 15, "{:?}", design.scheme);
    }
    assert!(kept > 0);
}

#[test]
fn a_group_of_one_class_keeps_one_label() {
    let mut design = designs(6, 36, false).remove(0);
    design.groups = (0..108).map(|s| s / 2).collect();
    for number in 1..10 {
        let labels = is_case(&design, number);
        assert!(labels.chunks(2).all(|pair| pair[0] == pair[1]));
        assert_ne!(labels, is_case(&design, 0));
    }
}

#[test]
fn folds_test_everyone_once_are_balanced_and_share_their_inner_fits() {
    let design = designs(7, 40, false).remove(0);
    let splits = Sampler::new(&design).observed_splits(true);
    assert_eq!(splits.fits.len(), 4 + 6);
    let mut tested: Vec<usize> =
        splits.outer.iter().flat_map(|split| splits.tested(split)).copied().collect();
    tested.sort_unstable();
    assert_eq!(tested, (0..120).collect::<Vec<_>>());
    for (site, class) in itertools::iproduct!(0..3, 0..2) {
        let count = |split| {
            splits
                .tested(split)
                .iter()
                .filter(|&&s| s / 40 == site && design.strata[s] == Some(class))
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
            scheme: Splitter::Folds { folds: 10, repeats: 1 },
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
    flipped.strata[..30].iter_mut().for_each(|class| *class = class.map(|class| 1 - class));
    let first = |design| {
        let splits = Sampler::new(design).observed_splits(true);
        splits.outer[0].inner.iter().map(|inner| splits.fits[inner.fit].clone()).collect::<Vec<_>>()
    };
    assert_eq!(first(&design), first(&flipped));
}

/// Returns whether each subject is in the second stratum under a permutation.
fn is_case(design: &Design, number: usize) -> Vec<bool> {
    let donors = Sampler::new(design).permutation(number).donors;
    donors.into_iter().map(|donor| design.strata[donor] == Some(1)).collect()
}

#[test]
fn any_number_of_strata_is_balanced_and_permuted_within_sites() {
    let strata = (0..120).map(|subject| Some(subject % 5)).collect();
    let sites = Categories::of((0..120).map(|subject| (subject / 60).to_string()));
    let members: Vec<bool> = (0..120).map(|subject| subject % 7 == 0).collect();
    let reference = ReferenceGroup { members: members.clone(), follows_target: false };
    let design = Design::k_fold(sites, strata, reference, 4);
    let sampler = Sampler::new(&design);
    for number in 0..5 {
        let permutation = sampler.permutation(number);
        let donors = &permutation.donors;
        assert_eq!(donors.iter().collect::<BTreeSet<_>>().len(), 120);
        assert_eq!(donors.is_sorted(), number == 0);
        for (subject, &donor) in donors.iter().enumerate() {
            assert_eq!(subject / 60, donor / 60);
            assert_eq!(design.reference.holds(subject, donor), members[subject]);
        }
        let splits = sampler.splits(&permutation, false);
        for (split, stratum) in itertools::iproduct!(&splits.outer, 0..5) {
            let tested = splits.tested(split).iter();
            assert_eq!(tested.filter(|&&subject| donors[subject] % 5 == stratum).count(), 6);
        }
    }
}
