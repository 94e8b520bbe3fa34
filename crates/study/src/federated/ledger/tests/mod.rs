//! Random histories of one site are judged by an exhaustive search that shares no code with the
//! ledger.

mod measurements;
mod targets;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use ndarray::Array2;
use orchestrator_learn::random::Seed;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::*;

#[derive(Clone)]
struct Subject {
    id: String,
    /// Subjects with the same number are one person.
    person: usize,
    is_case: bool,
    age: i64,
    is_female: bool,
    /// The subject's features follow from this number.
    data: u64,
}

/// This is what a workflow asks.
#[derive(Clone, Copy, Default)]
struct Request {
    oldest: Option<i64>,
    /// With 1 the covariate is age, and with 2 the covariates are age and sex.
    covariates: usize,
    by_class: bool,
    only_counts: bool,
}

/// A sum that left has whole weights, by person, id and data.
type Released = BTreeMap<(usize, String, u64), i64>;

struct Site {
    ledger: Ledger,
    minimum: usize,
    subjects: Vec<Subject>,
    enrolled: usize,
    rng: ChaCha8Rng,
    counts: Vec<Released>,
    scores: Vec<Released>,
    features: Vec<Released>,
    /// Each of these features is blank for this share of the subjects.
    blank_shares: Vec<f64>,
    /// For each of those features, these are the sums that left, without the blank cells.
    sparse: Vec<Vec<Released>>,
    /// The last answer withheld this many of them.
    withheld: usize,
}

impl Site {
    fn new(seed: u64, size: usize, minimum: usize) -> Self {
        let (ledger, rng) = (Ledger::new("site", seed), Seed(seed).rng());
        let (subjects, counts, scores, features, blank_shares, sparse) = Default::default();
        let mut site = Self {
            ledger,
            minimum,
            subjects,
            enrolled: 0,
            rng,
            counts,
            scores,
            features,
            blank_shares,
            sparse,
            withheld: 0,
        };
        (0..size).for_each(|_| site.enrol());
        site
    }

    fn with_sparse_features(self, blank_shares: Vec<f64>) -> Self {
        Self { sparse: vec![Vec::new(); blank_shares.len()], blank_shares, ..self }
    }

    /// A blank cell is 0 in every other feature, and missing in the rest.
    fn value(&self, data: u64, feature: usize) -> f64 {
        let draw: f64 = Seed(data).at(feature as u64).rng().random();
        if draw < self.blank_shares[feature] { [0.0, f64::NAN][feature % 2] } else { draw }
    }

    fn enrol(&mut self) {
        self.subjects.push(Subject {
            id: format!("p{:03}", self.enrolled),
            person: self.enrolled,
            is_case: self.enrolled.is_multiple_of(2),
            age: self.rng.random_range(18..66),
            is_female: self.rng.random(),
            data: self.rng.random(),
        });
        self.enrolled += 1;
    }

    fn anyone(&mut self) -> usize {
        self.rng.random_range(0..self.subjects.len())
    }

    fn withdraw(&mut self) {
        let place = self.anyone();
        self.subjects.remove(place);
    }

    fn correct(&mut self) {
        let place = self.anyone();
        match self.rng.random_range(0..4) {
            0 => self.subjects[place].is_case ^= true,
            1 => self.subjects[place].age += 1,
            _ => self.subjects[place].data = self.rng.random(),
        }
    }

    /// Returns the subjects whom the answer is about, and how many it holds back.
    fn answer(&mut self, request: Request) -> Option<(Vec<Subject>, usize)> {
        let mut asked = self.subjects.clone();
        asked.retain(|subject| request.oldest.is_none_or(|oldest| subject.age <= oldest));
        let rows = asked.iter().map(|subject| (subject.id.clone(), subject.data)).collect();
        let source = Source { definitions: [0].into(), width: 2, rows, files: BTreeMap::new() };
        self.ledger.observe(&[(source, false)]);

        let sums = |subjects: &[Subject], groups: &[Option<bool>], covariates: usize| {
            let weights: [fn(&Subject) -> i64; 3] =
                [|_| 1, |own| own.age, |own| own.is_female.into()];
            let sum = |(class, weight): (&Option<bool>, &fn(&Subject) -> i64)| {
                let members =
                    subjects.iter().filter(|own| class.is_none_or(|class| class == own.is_case));
                members.map(|own| ((own.person, own.id.clone(), own.data), weight(own))).collect()
            };
            groups
                .iter()
                .cartesian_product(&weights[..=covariates])
                .map(sum)
                .collect::<Vec<Released>>()
        };
        let both = [Some(false), Some(true)];
        let groups = if request.by_class { &both[..] } else { &[None] };
        let by_id = |sum: Released| {
            sum.into_iter().map(|((_, id, _), weight)| (id, weight as f64)).collect()
        };
        let classes = sums(&asked, &both, 0).into_iter().map(by_id).collect();
        let families = asked.iter().map(|own| (own.person, own.id.clone())).into_group_map();
        let proposal = Proposal {
            populations: vec![Population { classes, least: 0 }],
            features: sums(&asked, groups, request.covariates).into_iter().map(by_id).collect(),
            families: families
                .into_values()
                .filter(|ids| ids.len() > 1)
                .map(BTreeSet::from_iter)
                .sorted()
                .collect(),
            ..Proposal::default()
        };
        let extent = if request.only_counts { Extent::Counts } else { Extent::Vectors };
        let mut entry = self.ledger.draft(&proposal, extent, self.minimum)?;
        let everyone = asked.clone();
        asked.retain(|subject| !entry.held_back.contains(&subject.id));
        if !request.only_counts {
            let shape = (everyone.len(), self.sparse.len());
            let values =
                Array2::from_shape_fn(shape, |(row, at)| self.value(everyone[row].data, at));
            let rows = |class: &Option<bool>| {
                let is_member = |own: &Subject| {
                    !entry.held_back.contains(&own.id) && class.is_none_or(|it| it == own.is_case)
                };
                everyone.iter().positions(is_member).collect()
            };
            let modality = SummedModality {
                layout: 0,
                ids: everyone.iter().map(|subject| &subject.id).collect(),
                values: values.view(),
                groups: groups.iter().map(rows).collect(),
                lacking: BTreeSet::new(),
                keeps_constants: false,
            };
            let releasable = self.ledger.releasable(&mut entry, &modality, self.minimum);
            self.withheld = releasable.iter().filter(|&&may_leave| !may_leave).count();
            for feature in releasable.into_iter().positions(|may_leave| may_leave) {
                let mut filled = asked.clone();
                filled.retain(|subject| self.value(subject.data, feature) > 0.0);
                self.sparse[feature].extend(sums(&filled, groups, request.covariates));
            }
        }
        let held_back = entry.held_back.len();
        self.ledger.enter(entry).unwrap();

        let classes = sums(&asked, &both, 0);
        let without_data = |sum: &Released| {
            sum.iter()
                .map(|((person, id, _), &weight)| ((*person, id.clone(), 0), weight))
                .collect()
        };
        self.counts.extend(classes.iter().map(without_data));
        if !request.only_counts {
            self.scores.extend(classes);
            self.features.extend(sums(&asked, groups, request.covariates));
        }
        Some((asked, held_back))
    }

    fn isolates_too_few(&self) -> bool {
        [&self.counts, &self.scores, &self.features]
            .into_iter()
            .chain(&self.sparse)
            .any(|sums| isolates(sums, self.minimum - 1))
    }
}

/// Returns whether some combination of `sums` has weights only for the records of `few` people or
/// fewer. That is so exactly if the sums lose rank without those people.
fn isolates(sums: &[Released], few: usize) -> bool {
    let records = sums.iter().flat_map(Released::keys).sorted().dedup().collect_vec();
    let column =
        |record| sums.iter().map(|sum| sum.get(record).copied().unwrap_or(0)).collect_vec();
    let columns = records.iter().map(|&record| (record.0, column(record))).collect_vec();
    let rank_without = |people: &[usize]| {
        rank(
            columns.iter().filter(|(person, _)| !people.contains(person)).map(|(_, column)| column),
        )
    };
    let (people, whole) = (records.iter().map(|record| record.0).dedup(), rank_without(&[]));
    people.combinations(few).any(|people| rank_without(&people) < whole)
}

/// The elimination is exact, since it works modulo a large prime.
fn rank<'a>(vectors: impl Iterator<Item = &'a Vec<i64>>) -> usize {
    const PRIME: i64 = 2_147_483_647;
    let mut basis: Vec<(usize, Vec<i64>)> = Vec::new();
    for vector in vectors {
        let mut rest = vector.clone();
        for (pivot, known) in &basis {
            let (ours, theirs) = (rest[*pivot], known[*pivot]);
            if ours != 0 {
                rest.iter_mut()
                    .zip(known)
                    .for_each(|(own, other)| *own = (*own * theirs - other * ours) % PRIME);
            }
        }
        basis.extend(rest.iter().position(|&value| value != 0).map(|pivot| (pivot, rest)));
    }
    basis.len()
}

#[test]
fn the_exhaustive_search_finds_a_withdrawal_and_a_correction() {
    let sum = |people: std::ops::Range<usize>, corrected: u64| -> Released {
        people
            .map(|person| ((person, person.to_string(), corrected * u64::from(person == 9)), 1))
            .collect()
    };
    assert!(
        isolates(&[sum(0..12, 0), sum(2..12, 0)], 2)
            && !isolates(&[sum(0..12, 0), sum(3..12, 0)], 2)
    );
    assert!(
        isolates(&[sum(0..12, 0), sum(0..12, 1)], 1)
            && !isolates(&[sum(0..12, 0), sum(2..12, 1)], 2)
    );
}

#[test]
fn no_history_isolates_fewer_people_than_the_minimum() {
    let (mut answered, mut asked, mut withheld) = (0, 0, 0);
    for seed in 0..24 {
        // The search tries every set of people below the minimum, so the sites are small.
        let (size, minimum) = [(48, 3), (48, 3), (36, 4), (26, 5)][seed as usize % 4];
        let mut site = Site::new(seed, size, minimum).with_sparse_features(vec![0.7, 0.1, 0.5]);
        if seed % 3 == 0 {
            site.subjects.iter_mut().take(12).for_each(|subject| subject.person %= 6);
        }
        let mut request = Request::default();
        for _ in 0..18 / minimum {
            for _ in 0..site.rng.random_range(0..3) {
                [Site::enrol, Site::withdraw, Site::correct][site.rng.random_range(0..3)](
                    &mut site,
                );
            }
            if site.rng.random_bool(0.4) {
                request.oldest = Some(site.rng.random_range(58..66));
            }
            request.covariates = [0, 0, 0, 1, 2][site.rng.random_range(0..5)];
            (request.by_class, request.only_counts) =
                (site.rng.random_bool(0.2), site.rng.random_bool(0.2));
            answered += usize::from(site.answer(request).is_some());
            asked += 1;
            withheld += site.withheld;
        }
        assert!(!site.isolates_too_few(), "seed {seed}");
    }
    // A ledger that refused everything would isolate nobody too.
    assert!(4 * answered > 3 * asked, "{answered} of {asked}");
    assert!(2 * withheld < 3 * asked, "{withheld} features in {asked} answers");
}

#[test]
fn scans_of_one_person_count_once_when_one_takes_the_place_of_another() {
    let mut site = Site::new(3, 120, 5);
    site.subjects.iter_mut().for_each(|subject| subject.person %= 60);
    site.answer(Request::default()).unwrap();
    // Three controls and three cases each swap their second scan for a third.
    for subject in &mut site.subjects[60..66] {
        (subject.id, subject.data) = (format!("{}-again", subject.id), subject.data ^ 1);
    }
    site.answer(Request::default()).unwrap();
    assert!(!isolates(&site.counts, 3));
}

#[test]
fn a_filter_costs_a_small_site_well_under_half_of_its_people() {
    for covariates in 0..3 {
        let held_back = |seed| {
            let mut site = Site::new(seed, 32, 5);
            site.answer(Request { covariates, ..Request::default() })?;
            site.withdraw();
            Some(site.answer(Request { covariates, ..Request::default() })?.1)
        };
        let held_back = (0..6).map(|seed| held_back(seed).unwrap()).collect_vec();
        println!("{covariates} covariates: {held_back:?} of 31 held back");
        assert!(held_back.iter().all(|&count| count <= 14), "{held_back:?}");
    }
}

#[test]
fn further_scores_are_entered_only_if_they_isolate_nobody() {
    let mut site = Site::new(4, 60, 5);
    site.answer(Request::default()).unwrap();
    let mut entry = site.ledger.entries[0].clone();
    let mut first = |count: usize| {
        let of_class = |is_case: bool| {
            let members = site.subjects.iter().filter(|subject| subject.is_case == is_case);
            members.take(count).map(|subject| (subject.id.clone(), 1.0)).collect()
        };
        site.ledger.extend(&mut entry, vec![[false, true].map(of_class).into()], 5)
    };
    // Of 30 in each class, 12 are safe, and then 13 differ from those by one.
    assert_eq!([30, 29, 3, 12, 13, 12].map(&mut first), [true, false, false, true, false, true]);
}

#[test]
fn newcomers_wait_until_enough_of_both_classes_have_gathered() {
    let mut site = Site::new(1, 60, 5);
    let held_back = (0..=10).map(|_| {
        let (_, held_back) = site.answer(Request::default()).unwrap();
        site.enrol();
        held_back
    });
    assert_eq!(held_back.collect_vec(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0]);
}

#[test]
fn the_counts_after_a_withdrawal_say_little_of_its_class() {
    let counts = |seed: u64, leaver: usize| {
        let mut site = Site::new(seed, 60, 5);
        site.answer(Request::default()).unwrap();
        site.subjects.remove(leaver);
        let (subjects, _) = site.answer(Request::default()).unwrap();
        assert_eq!(site.answer(Request::default()).unwrap().0.len(), subjects.len());
        let cases = subjects.iter().filter(|subject| subject.is_case).count();
        assert!(cases <= 25 && subjects.len() - cases <= 25);
        2.0 * cases as f64 - subjects.len() as f64
    };
    // Without companions of both classes, the mean excess of cases would be 5 apart or more.
    let [of_case, of_control] =
        [0, 1].map(|leaver| (0..40).map(|seed| counts(seed, leaver)).sum::<f64>() / 40.0);
    assert!((of_case - of_control).abs() < 1.0, "{of_case} and {of_control}");
}

#[test]
fn new_ids_for_the_same_people_hide_no_withdrawal() {
    let mut site = Site::new(2, 40, 5);
    site.answer(Request::default()).unwrap();
    site.subjects.iter_mut().for_each(|subject| subject.id.insert_str(0, "sub-"));
    assert_eq!(site.answer(Request::default()).unwrap().1, 0);
    site.subjects.iter_mut().for_each(|subject| subject.id.insert(0, 'x'));
    site.withdraw();
    assert!(site.answer(Request::default()).unwrap().1 >= 9);
}
