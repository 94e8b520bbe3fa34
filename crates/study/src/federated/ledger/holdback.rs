//! This module chooses whom to leave out of an answer, so that it isolates nobody together with
//! earlier ones.
//!
//! The sums over classes and the sums of features each span a space, and an answer must keep four
//! rules in both:
//!
//! 1. No vector of the space has weights for fewer people than the minimum, and nobody holds more
//!    than half of a vector's squared weights.
//! 2. No combination of sums cancels every subject but leaves a change in their data. So after a
//!    correction, the same people are never summed again.
//! 3. If the people of a population are new to the space, each of its classes adds a dimension.
//!    Otherwise the counts would tell the class of whoever came or went. For a number, the rule
//!    keeps those who came or went from all having one value.
//! 4. Once somebody on an answer's [roll](Proposal::roll) has gone, its people are not answered for
//!    again. Otherwise unchanged counts would tell that this person was in none of the classes.

use std::collections::BTreeSet;

use itertools::Itertools;
use ndarray::Array1;
use orchestrator_learn::isolation::Span;
use orchestrator_learn::random::Seed;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};

use super::views::{Column, People, View};
use super::{Entry, Proposal, Sum, Versions};

/// No subject may weigh more than this in their own fitted value.
pub const MOST_LEVERAGE: f64 = 0.5;
/// Each search in turn may use up this share of a person's remaining leverage. Taking all at once
/// would hold back fewer people now, and leave no room for the next change.
const LEVERAGE_SHARES: [f64; 4] = [0.4, 0.6, 0.8, 1.0];
/// At each step, a search tries so many of the most exposed people, and so many others.
const EXPOSED_TRIED: usize = 3;
const OTHERS_TRIED: usize = 9;
/// Each class is padded by at most one for so many of the site's people, so that a small site keeps
/// most of them. The bound is the same for all, or the padding would tell which class has shrunk.
const PEOPLE_PER_PADDING: usize = 20;
const ROUNDING: f64 = 1e-9;

/// This says whether each person is held back, by their number.
type Held = Vec<bool>;
/// This picks one kind of sums from an entry.
type SumsOf = fn(&Entry) -> &[Sum];

pub struct Problem<'a> {
    people: People<'a>,
    minimum: usize,
    /// The first is over the subjects of the classes.
    spaces: Vec<Space>,
    /// Rule 2 compares the same sums by subject and by record.
    corrections: Vec<[View; 2]>,
    /// These are the classes of all populations.
    classes: Vec<Class>,
    /// Each population and score in turn has so many of the first space's sums.
    class_counts: Vec<usize>,
    /// These are the people of each answer whose classes a ledger of format 1 did not record.
    unclassed: Vec<BTreeSet<usize>>,
    /// If some answers have lost people of their rolls, this is the first space with only the answers
    /// that may be repeated.
    since_loss: Option<View>,
}

struct Class {
    /// This is its place among the classes of its population.
    place: usize,
    members: Vec<usize>,
    /// So many of the members must stay.
    least: usize,
}

/// A space is a view, with how exposed its columns are already. An older ledger or a raised minimum
/// may have left them more exposed than rule 1 allows, and then an answer must only make nothing
/// worse.
struct Space {
    view: View,
    fewest: Vec<usize>,
    leverages: Array1<f64>,
}

struct Assessment {
    /// This measures how far the rules are from being kept, and is 0 if they are.
    faults: f64,
    /// This sum of squared leverages is lower where an answer is spread over more people.
    concentration: f64,
    /// This is each person's part of `faults`.
    exposures: Vec<f64>,
}

impl<'a> Problem<'a> {
    pub fn new(
        entries: &[&'a Entry],
        proposal: &'a Proposal,
        versions: &Versions,
        minimum: usize,
    ) -> Self {
        let (people, class_sums) = (People::of(entries, proposal), proposal.class_sums());
        let (mut spaces, mut corrections) = (Vec::new(), Vec::new());
        let kinds: [(SumsOf, &[Sum]); 2] =
            [(|entry| &entry.classes, &class_sums), (|entry| &entry.features, &proposal.features)];
        for (sums_of, proposed) in kinds {
            let view = |column, with_counts: bool| {
                let entries =
                    entries.iter().filter(|entry| with_counts || entry.versions.is_some());
                let before = entries.flat_map(|entry| {
                    sums_of(entry).iter().map(|sum| (sum, entry.versions.as_ref()))
                });
                View::new(&people, column, before, proposed.iter().map(|sum| (sum, Some(versions))))
            };
            let columns = [Column::Subject]
                .into_iter()
                .chain(people.have_families().then_some(Column::Person));
            for view in columns.map(|column| view(column, true)) {
                let fewest = view.before.fewest_people(&view.owners, minimum).collect();
                spaces.push(Space { fewest, leverages: view.before.leverages(), view });
            }
            let [subjects, records] =
                [Column::Subject, Column::Record].map(|column| view(column, false));
            if records.owners.len() > subjects.owners.len() {
                corrections.push([subjects, records]);
            }
        }
        let classes = proposal.populations.iter().flat_map(|population| {
            population.classes.iter().enumerate().map(|(place, sum)| {
                let members = sum.keys().map(|id| people.number(id)).sorted().dedup().collect_vec();
                // What is too small to begin with is refused or ignored elsewhere.
                let least = if members.len() < minimum {
                    0
                } else {
                    population.least.clamp(minimum, members.len())
                };
                Class { place, members, least }
            })
        });
        let class_counts = proposal.by_class().map(Vec::len).collect();
        let unclassed = entries.iter().filter(|entry| entry.is_migrated()).map(|entry| {
            entry.classes.iter().flat_map(Sum::keys).map(|id| people.number(id)).collect()
        });
        let (classes, unclassed) = (classes.collect(), unclassed.unique().collect());
        let recent =
            since_last_loss(entries, proposal).filter(|_| !proposal.populations.is_empty());
        let since_loss = recent.map(|recent| {
            let before = recent.into_iter().flat_map(|entry| &entry.classes);
            let unversioned = |sum| (sum, None);
            View::new(
                &people,
                Column::Subject,
                before.map(unversioned),
                class_sums.iter().map(unversioned),
            )
        });
        Self { classes, class_counts, unclassed, since_loss, people, minimum, spaces, corrections }
    }

    /// Returns whether the proposal can be answered whole, with room to spare for later answers.
    pub fn needs_no_holdback(&self) -> bool {
        self.is_safe(&self.holding(|_| false), LEVERAGE_SHARES[0])
    }

    /// Returns the ids to hold back. `repeated` is the last answer to the same proposal.
    pub fn solve(
        &self,
        entries: &[Entry],
        repeated: Option<&Entry>,
        seed: Seed,
    ) -> Option<BTreeSet<String>> {
        let nobody = self.holding(|_| false);
        let again = repeated.map(|entry| self.holding(|id| entry.held_back.contains(id)));
        let held = again.into_iter().chain([nobody]).find(|held| self.is_safe(held, 1.0));
        let held = held.or_else(|| self.choose(entries, &mut seed.rng()))?;
        let ids = self.people.ids.iter().zip(held).filter(|(_, held)| *held);
        Some(ids.flat_map(|(ids, _)| ids).map(|&id| id.to_owned()).collect())
    }

    /// Answering for the people of an earlier answer tells least, so it is preferred unless it
    /// holds back many more. That keeps newcomers back until enough have gathered.
    fn choose(&self, entries: &[Entry], rng: &mut impl Rng) -> Option<Held> {
        let of_entry = |entry: &Entry| {
            self.holding(|id| !entry.classes.iter().any(|sum| sum.contains_key(id)))
        };
        let earlier = entries.iter().rev().map(of_entry).unique().sorted_by_key(|held| count(held));
        let earlier = earlier.into_iter().find(|held| self.is_safe(held, 1.0));
        if earlier.as_ref().is_some_and(|held| count(held) <= 2 * self.minimum) {
            return earlier;
        }
        // Room for later answers is not worth more than a third of the people now.
        let (tolerable, mut found) = ((self.people.proposed / 3).max(2 * self.minimum), Vec::new());
        for share in LEVERAGE_SHARES {
            let searches = [0.0, 0.0, 0.2]
                .map(|density| self.search(self.at_random(density, rng)?, share, rng));
            found.extend(searches.into_iter().flatten().map(|held| (held, share)));
            let is_tolerable = |(held, _): &(Held, f64)| count(held) <= tolerable;
            if !found.iter().any(is_tolerable) {
                found
                    .extend(self.search(self.trimmed(share), share, rng).map(|held| (held, share)));
            }
            if found.iter().any(is_tolerable) {
                break;
            }
        }
        let found = found.into_iter().min_by_key(|(held, _)| count(held));
        let found = found.map(|(held, share)| self.padded(held, share, rng));
        earlier.into_iter().chain(found).min_by_key(|held| count(held))
    }

    /// Holds back a random share `density` of the people.
    fn at_random(&self, density: f64, rng: &mut impl Rng) -> Option<Held> {
        let mut held = self.holding(|_| false);
        for _ in 0..(density * self.people.proposed as f64) as usize {
            let person = *self.spare(&held).choose(rng)?;
            held[person] = true;
        }
        Some(held)
    }

    /// Holds back the most exposed person, for as long as anybody is exposed. Where a few people have
    /// extreme values, holding back one exposes the others more, so a search would not begin with them.
    fn trimmed(&self, share: f64) -> Held {
        let mut held = self.holding(|_| false);
        loop {
            let exposures = self.assess(&held, share).exposures;
            let exposed = self.spare(&held).into_iter().filter(|&person| exposures[person] > 0.0);
            match exposed.max_by(|&a, &b| exposures[a].total_cmp(&exposures[b])) {
                Some(person) => held[person] = true,
                None => return held,
            }
        }
    }

    /// Starts from those who are `held` back, holds back one more at a time until the rules are kept,
    /// and then lets in again whom it can.
    fn search(&self, mut held: Held, share: f64, rng: &mut impl Rng) -> Option<Held> {
        let mut assessment = self.assess(&held, share);
        while assessment.faults > 0.0 {
            let mut spare = self.spare(&held);
            spare.shuffle(rng);
            let exposures = &assessment.exposures;
            let exposed = spare.iter().filter(|&&person| exposures[person] > 0.0);
            let exposed = exposed.sorted_by(|&&a, &&b| exposures[b].total_cmp(&exposures[a]));
            // Only a small class may lack a companion, and a random choice would seldom find one.
            let of_classes = self.classes.sample(rng, 4).filter_map(|Class { members, .. }| {
                spare.iter().find(|person| members.binary_search(person).is_ok())
            });
            let tried = exposed
                .take(EXPOSED_TRIED)
                .chain(of_classes)
                .chain(spare.iter().take(OTHERS_TRIED));
            let tried =
                tried.unique().map(|&person| (person, self.assess(&toggled(&held, person), share)));
            let (person, best) = tried.min_by(|(_, a), (_, b)| a.cost().total_cmp(&b.cost()))?;
            (held[person], assessment) = (true, best);
        }
        let mut returning = held.iter().positions(|&held| held).collect_vec();
        returning.shuffle(rng);
        for person in returning {
            held[person] = !self.is_safe(&toggled(&held, person), share);
        }
        Some(held)
    }

    /// Holds back a random number more of each class. From the least number that will do, one
    /// could work out the class of a person who has withdrawn.
    fn padded(&self, mut held: Held, share: f64, rng: &mut impl Rng) -> Held {
        for place in self.classes.iter().map(|class| class.place).unique() {
            let classes = self.classes.iter().filter(|class| class.place == place);
            let members = classes.flat_map(|class| &class.members);
            let mut members = members.copied().unique().collect_vec();
            members.shuffle(rng);
            let most = (self.people.proposed / PEOPLE_PER_PADDING).min(self.minimum - 1);
            let wanted = count(&held) + rng.random_range(0..=most);
            for person in members {
                if count(&held) == wanted {
                    break;
                }
                if !held[person] {
                    held[person] = self.is_safe(&toggled(&held, person), share);
                }
            }
        }
        held
    }

    fn is_safe(&self, held: &[bool], share: f64) -> bool {
        self.classes.iter().all(|class| class.staying(held) >= class.least)
            && self.assess(held, share).faults == 0.0
    }

    /// Returns who else may be held back without leaving a class too small.
    fn spare(&self, held: &[bool]) -> Vec<usize> {
        let mut is_needed = held.to_vec();
        for class in self.classes.iter().filter(|class| class.staying(held) <= class.least) {
            class.members.iter().for_each(|&person| is_needed[person] = true);
        }
        (0..self.people.proposed).filter(|&person| !is_needed[person]).collect()
    }

    fn assess(&self, held: &[bool], share: f64) -> Assessment {
        let (mut exposures, mut concentration) = (vec![0.0; held.len()], 0.0);
        for Space { view, fewest, leverages } in &self.spaces {
            let span = view.after(held);
            concentration += if span.rank() == view.before.rank() {
                leverages.dot(leverages)
            } else {
                let now_fewest = span.fewest_people(&view.owners, self.minimum).collect_vec();
                let now_leverages = span.leverages();
                for (column, (&before, &now)) in leverages.iter().zip(&now_leverages).enumerate() {
                    let allowed = before + share * (MOST_LEVERAGE - before).max(0.0) + ROUNDING;
                    let lacking = fewest[column].saturating_sub(now_fewest[column]) as f64;
                    exposures[view.owners[column]] += now * lacking + (now - allowed).max(0.0);
                }
                now_leverages.dot(&now_leverages)
            };
        }
        let revealed = self
            .corrections
            .iter()
            .map(|[subjects, records]| records.gain(held).saturating_sub(subjects.gain(held)));
        let classes = &self.spaces[0].view;
        let sums = self.grouped(classes, held);
        let unchanged = sums.iter().map(|own| unchanged_classes(&classes.before, own));
        let repeated = self.since_loss.as_ref().map_or(0, |recent| {
            let both = sums.iter().zip(self.grouped(recent, held));
            both.filter(|(own, same)| {
                is_known(&classes.before, own) && !is_known(&recent.before, same)
            })
            .count()
        });
        let broken = revealed.chain(unchanged).sum::<usize>() + repeated;
        // A broken rule outweighs the exposure of the first companion, with whom its repair begins.
        let repairs = 4 * (broken * self.minimum + self.lacking_companions(&sums, held));
        let faults = exposures.iter().sum::<f64>() + repairs as f64;
        Assessment { faults, concentration, exposures }
    }

    /// Returns the sums over the classes of each population and score, as a `view` has them.
    fn grouped(&self, view: &View, held: &[bool]) -> Vec<Vec<Array1<f64>>> {
        let mut sums = view.sums(held);
        self.class_counts.iter().map(|&count| sums.by_ref().take(count).collect()).collect()
    }

    /// Applies rule 3 to the answers whose classes were not recorded. Nobody knows the class of a
    /// person who has gone since, so the people who are still here must differ by the minimum in
    /// each class. Returns how many more must be held back for that. A population whose `sums` have
    /// all left since then tells nothing new.
    fn lacking_companions(&self, sums: &[Vec<Array1<f64>>], held: &[bool]) -> usize {
        if self.unclassed.is_empty() {
            return 0;
        }
        let has_left = |sum: &Array1<f64>| self.spaces[0].view.before.contains(sum.view());
        let populations = self.classes.chunk_by(|_, next| next.place > 0).zip(sums);
        let populations =
            populations.filter(|(_, sums)| !sums.iter().all(has_left)).map(|own| own.0);
        let lacking = |(classes, earlier): (&[Class], &BTreeSet<usize>)| {
            let here = classes.iter().flat_map(|class| &class.members).unique();
            let gone = earlier.len() - here.filter(|person| earlier.contains(person)).count();
            let changed = classes.iter().map(|class| {
                class.members.iter().filter(|&&own| held[own] == earlier.contains(&own)).count()
            });
            let is_same = gone == 0 && changed.clone().all(|count| count == 0);
            if is_same {
                return 0;
            }
            changed.map(|count| self.minimum.saturating_sub(count)).sum()
        };
        populations.cartesian_product(&self.unclassed).map(lacking).sum()
    }

    /// Holds back each person of the proposal who has such an id.
    fn holding(&self, is_held: impl Fn(&str) -> bool) -> Held {
        let of_person = |(person, ids): (usize, &Vec<&str>)| {
            person < self.people.proposed && ids.iter().any(|id| is_held(id))
        };
        self.people.ids.iter().enumerate().map(of_person).collect()
    }
}

impl Class {
    fn staying(&self, held: &[bool]) -> usize {
        self.members.iter().filter(|&&person| !held[person]).count()
    }
}

impl Assessment {
    fn cost(&self) -> f64 {
        self.faults + self.concentration
    }
}

/// Returns the answers that rule 4 lets a `proposal` repeat, or `None` if it has lost nobody.
///
/// A new filter or table may be how somebody withdraws, so a cohort is compared with all that came
/// before its first answer. After that it is compared only with itself, so that a wide and a narrow
/// cohort can take turns.
fn since_last_loss<'a>(entries: &[&'a Entry], proposal: &Proposal) -> Option<Vec<&'a Entry>> {
    let is_same = |entry: &&Entry| entry.cohort == proposal.cohort;
    let first = entries.iter().position(is_same).unwrap_or(entries.len());
    let may_be_outsider = |id| {
        proposal.has_outsiders
            || entries.iter().any(|entry| entry.has_outsiders && entry.roll.contains(id))
    };
    let has_lost = |(place, entry): (usize, &&'a Entry)| {
        (place < first || is_same(entry))
            && entry.roll.difference(&proposal.roll).any(may_be_outsider)
    };
    let last = entries.iter().enumerate().rposition(has_lost)?;
    // Another cohort's later answer may have been given before the person went.
    Some(entries[last + 1..].iter().copied().filter(is_same).collect())
}

fn count(held: &[bool]) -> usize {
    held.iter().filter(|&&held| held).count()
}

/// Returns how many dimensions the `sums` over a population's classes lack under rule 3.
fn unchanged_classes(before: &Span, sums: &[Array1<f64>]) -> usize {
    if is_known(before, sums) {
        return 0;
    }
    let sums = sums.iter().filter(|sum| sum.iter().any(|&weight| weight != 0.0));
    before.rank() + sums.clone().count() - before.with(sums.cloned()).rank()
}

/// Returns whether the `span` has the sum over everyone in these classes.
fn is_known(span: &Span, classes: &[Array1<f64>]) -> bool {
    let everyone = classes.iter().cloned().reduce(|total, sum| total + sum);
    let everyone = everyone.filter(|sum| sum.iter().any(|&weight| weight != 0.0));
    everyone.is_none_or(|everyone| span.contains(everyone.view()))
}

fn toggled(held: &[bool], person: usize) -> Held {
    let mut held = held.to_vec();
    held[person] ^= true;
    held
}
