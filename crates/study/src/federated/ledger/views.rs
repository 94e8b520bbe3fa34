//! A view holds the ledger's sums and a proposal's as vectors, with a column for each record,
//! subject or person.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use itertools::Itertools;
use ndarray::Array1;
use orchestrator_learn::isolation::Span;

use super::{Entry, Proposal, Sum, Versions};

/// This numbers the people of a ledger and a proposal. A family is one person.
#[derive(Default)]
pub struct People<'a> {
    numbers: BTreeMap<&'a str, usize>,
    /// These are each person's ids. A person of the proposal has only those that it names.
    pub ids: Vec<Vec<&'a str>>,
    /// Each person has had this many ids.
    sizes: Vec<usize>,
    /// The people of the proposal have the numbers below this one.
    pub proposed: usize,
}

/// This says what has a column of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    /// A record is one version of one subject's data.
    Record,
    Subject,
    Person,
}

pub struct View {
    /// This is the span of the sums that have left.
    pub before: Span,
    /// Each of the proposal's sums is a list of columns with their weights.
    proposed: Vec<Vec<(usize, f64)>>,
    /// Each column belongs to the person with this number.
    pub owners: Vec<usize>,
}

impl<'a> People<'a> {
    pub fn of(entries: &[&'a Entry], proposal: &'a Proposal) -> Self {
        let mut people = Self::default();
        proposal.families.iter().for_each(|family| people.add(family));
        proposal.ids().into_iter().for_each(|id| people.add([id]));
        people.proposed = people.ids.len();
        // Those who have gone keep the family that they last had.
        let families = entries.iter().rev().flat_map(|entry| &entry.families);
        families.for_each(|family| people.add(family));
        let sums = entries.iter().flat_map(|entry| entry.classes.iter().chain(&entry.features));
        sums.flat_map(Sum::keys).for_each(|id| people.add([id]));
        people
    }

    pub fn number(&self, id: &str) -> usize {
        self.numbers[id]
    }

    pub fn have_families(&self) -> bool {
        self.ids.len() < self.numbers.len()
    }

    /// Gives the ids that are nobody's yet to the person who has one of the others, or to a new
    /// one.
    fn add(&mut self, ids: impl IntoIterator<Item = &'a String>) {
        let (known, new): (Vec<&str>, Vec<&str>) =
            ids.into_iter().map(String::as_str).partition(|id| self.numbers.contains_key(id));
        if new.is_empty() {
            return;
        }
        let person = known.first().map_or(self.ids.len(), |id| self.number(id));
        if known.is_empty() {
            self.ids.push(new.clone());
            self.sizes.push(0);
        }
        self.sizes[person] += new.len();
        self.numbers.extend(new.into_iter().map(|id| (id, person)));
    }
}

impl View {
    /// Each sum comes with the versions of its subjects' data.
    pub fn new<'a>(
        people: &People,
        column: Column,
        before: impl Iterator<Item = (&'a Sum, Option<&'a Versions>)>,
        proposed: impl Iterator<Item = (&'a Sum, Option<&'a Versions>)>,
    ) -> Self {
        let mut columns = IndexSet::new();
        let mut sparse = |(sum, versions): (&'a Sum, Option<&'a Versions>)| {
            let term = |(id, &weight): (&'a String, &f64)| {
                let person = people.number(id);
                let version = versions.and_then(|versions| versions.get(id)).copied().unwrap_or(0);
                // A family's column holds its mean weight, so that a large family does not stand out.
                let (key, weight) = match column {
                    Column::Record => ((person, id.as_str(), version), weight),
                    Column::Subject => ((person, id.as_str(), 0), weight),
                    Column::Person => ((person, "", 0), weight / people.sizes[person] as f64),
                };
                (columns.insert_full(key).0, weight)
            };
            sum.iter().map(term).collect_vec()
        };
        let before = before.map(&mut sparse).collect_vec();
        let proposed = proposed.map(&mut sparse).collect_vec();
        let owners = columns.iter().map(|&(person, ..)| person).collect_vec();
        let before = before.iter().map(|terms| dense(owners.len(), terms.iter()));
        Self { before: Span::of(owners.len(), before), proposed, owners }
    }

    /// Returns the proposal's sums without the people who are `held` back.
    pub fn sums(&self, held: &[bool]) -> impl Iterator<Item = Array1<f64>> {
        self.proposed.iter().map(move |terms| {
            dense(self.owners.len(), terms.iter().filter(|(column, _)| !held[self.owners[*column]]))
        })
    }

    pub fn after(&self, held: &[bool]) -> Span {
        self.before.with(self.sums(held))
    }

    /// Returns how many independent sums the proposal adds.
    pub fn gain(&self, held: &[bool]) -> usize {
        self.after(held).rank() - self.before.rank()
    }
}

fn dense<'a>(columns: usize, terms: impl Iterator<Item = &'a (usize, f64)>) -> Array1<f64> {
    let mut sum = Array1::zeros(columns);
    terms.for_each(|&(column, weight)| sum[column] += weight);
    sum
}
