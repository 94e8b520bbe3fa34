//! The ledger's rules, for several classes and for a number.

use super::*;

const MINIMUM: usize = 3;

/// Answers for these people, who have a whole weight in each class. Returns the sums that left.
fn answer(
    ledger: &mut Ledger,
    people: &BTreeMap<usize, Vec<i64>>,
    minimum: usize,
) -> Vec<Released> {
    let classes = 0..people[&1].len();
    let sum = |class: usize| people.iter().map(move |(&person, own)| (person, own[class]));
    let by_id = |class| sum(class).map(|(person, own)| (person.to_string(), own as f64)).collect();
    let population = Population { classes: classes.clone().map(by_id).collect(), least: 0 };
    let proposal = Proposal { populations: vec![population], ..Proposal::default() };
    let entry = ledger.draft(&proposal, Extent::Scores, minimum).unwrap();
    let released = |class| {
        let kept = sum(class).filter(|(person, _)| !entry.held_back.contains(&person.to_string()));
        kept.map(|(person, weight)| ((person, String::new(), 0), weight)).collect()
    };
    let released = classes.map(released).collect();
    ledger.enter(entry).unwrap();
    released
}

/// Returns the sums that leave before person 0 withdraws, and afterwards.
fn withdrawal(seed: u64, weights: impl Fn(usize) -> Vec<i64>) -> [Vec<Released>; 2] {
    let mut ledger = Ledger::new("site", seed);
    let mut people: BTreeMap<_, _> = (0..48).map(|person| (person, weights(person))).collect();
    let before = answer(&mut ledger, &people, MINIMUM);
    people.remove(&0);
    let after = answer(&mut ledger, &people, MINIMUM);
    assert!(!isolates(&[&before[..], &after].concat(), MINIMUM - 1), "seed {seed}");
    [before, after]
}

#[test]
fn a_withdrawal_takes_companions_from_every_class() {
    for seed in 0..4 {
        let classes = |person: usize| (0..4).map(|class| i64::from(person % 4 == class)).collect();
        let [before, after] = withdrawal(seed, classes);
        for (before, after) in before.iter().zip(&after) {
            let lost = before.values().sum::<i64>() - after.values().sum::<i64>();
            assert!(lost >= MINIMUM as i64, "seed {seed}");
        }
    }
}

/// Companions who all had the leaver's value would be the fewest, and would tell that value.
#[test]
fn the_companions_of_a_withdrawal_differ_in_a_coarse_number() {
    for (seed, values) in (0..6).zip([2, 3, 48].into_iter().cycle()) {
        let value = |person: usize| (person % values) as i64;
        let [before, after] = withdrawal(seed, |person| vec![1 - value(person), value(person)]);
        let gone = before[1].iter().filter(|(record, _)| !after[1].contains_key(record));
        assert!(gone.filter(|&(_, &own)| own != value(0)).count() >= MINIMUM, "seed {seed}");
    }
}

#[test]
fn a_few_extreme_values_are_held_back_together() {
    let age = |person: usize| if person < 4 { 54 + person as i64 } else { 22 + person as i64 % 9 };
    let weights = |person: usize| (person, vec![1 - age(person), age(person)]);
    for seed in 0..4 {
        let kept = answer(&mut Ledger::new("site", seed), &(0..28).map(weights).collect(), 5);
        assert!(kept[1].len() >= 20 && kept[1].values().all(|&age| age < 54), "{kept:?}");
    }
}
