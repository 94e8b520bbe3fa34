//! Matches the names of an atlas's regions with its labels.

use std::collections::{BTreeMap, BTreeSet};

use super::{Region, label_file};
use crate::Error;
use crate::background::is_background;

/// These are names, and the numbers that may be their labels. The background is not among them.
#[derive(Clone, Debug)]
pub struct RegionNames {
    file: String,
    names: Vec<String>,
    /// This holds each column of whole numbers. AAL's files have two: 1 to 116, and 2001 to 9170. A
    /// bare list of names has none.
    numberings: Vec<Vec<i64>>,
}

impl RegionNames {
    /// `file` stands for the file in messages.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let (mut names, mut numberings) =
            label_file::read(file, bytes).map_err(|error| error.in_file(file))?;
        let background = match numberings.first() {
            Some(labels) => labels.iter().position(|&label| label == 0),
            None => (!names.is_empty()).then_some(0),
        };
        if let Some(row) = background.filter(|&row| is_background(&names[row])) {
            names.remove(row);
            numberings.iter_mut().for_each(|labels| _ = labels.remove(row));
        }
        if names.is_empty() {
            return Err(Error::Labels("it holds no names".to_owned()).in_file(file));
        }
        if let Some(name) = names.iter().find(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Error::NameEncoding(format!("{name:.80}")).in_file(file));
        }
        Ok(Self { file: file.to_owned(), names, numberings })
    }

    pub(super) fn count(&self) -> usize {
        self.names.len()
    }

    pub(super) fn has_labels(&self, labels: &BTreeSet<i64>) -> bool {
        let is_same = |own: &Vec<i64>| own.iter().all(|label| labels.contains(label));
        labels.len() == self.count() && self.numberings.iter().any(is_same)
    }

    /// Returns the first column of labels, in the file's order, without 0.
    pub(super) fn first_numbering(&self) -> Option<Vec<i64>> {
        Some(self.numberings.first()?.iter().copied().filter(|&label| label != 0).collect())
    }

    /// Returns all its regions, in ascending order of label. A file that counts from 0 gives only
    /// their order.
    pub(super) fn regions(&self) -> Vec<Region> {
        let (numbers, shift) = match self.numberings.first() {
            Some(labels) => (labels.clone(), i64::from(labels.contains(&0))),
            None => ((1..=self.count() as i64).collect(), 0),
        };
        let named: BTreeMap<i64, &String> = numbers.into_iter().zip(&self.names).collect();
        let region = |(number, name): (i64, &String)| Region {
            name: name.clone(),
            ..Region::unnamed(number.saturating_add(shift))
        };
        named.into_iter().map(region).collect()
    }

    /// Names every region or fails: a file that lacks one is likely to be off for the others.
    /// `regions` are in ascending order of label.
    pub(super) fn name(&self, regions: &mut [Region]) -> Result<(), Error> {
        let labels: Vec<i64> = regions.iter().map(|region| region.label).collect();
        let names = match self.numberings.is_empty() {
            true => self.by_position(&labels),
            false => self.by_label(&labels),
        };
        let names = names.map_err(|error| error.in_file(&self.file))?;
        regions.iter_mut().zip(names).for_each(|(region, name)| region.name.clone_from(name));
        Ok(())
    }

    /// A count must prove the match: there is a name for each region, or one for each number up to
    /// the highest label.
    fn by_position(&self, labels: &[i64]) -> Result<Vec<&String>, Error> {
        match labels {
            _ if labels.len() == self.count() => Ok(self.names.iter().collect()),
            [.., last] if labels[0] > 0 && *last == self.count() as i64 => {
                Ok(labels.iter().map(|&label| &self.names[label as usize - 1]).collect())
            }
            _ => Err(Error::NameList { names: self.count(), regions: labels.len() }),
        }
    }

    fn by_label(&self, labels: &[i64]) -> Result<Vec<&String>, Error> {
        let under = |numbering: &Vec<i64>| {
            let lookup: BTreeMap<&i64, &String> = numbering.iter().zip(&self.names).collect();
            let name = |label: &i64| lookup.get(label).copied().ok_or(Error::Unnamed(*label));
            let names = labels.iter().map(name).collect::<Result<Vec<_>, _>>()?;
            // Such a list is off by one throughout, and only a last region would have shown it.
            lookup.get(&0).map_or(Ok(names), |name| Err(Error::NamedZero(format!("{name:.80}"))))
        };
        self.numberings
            .iter()
            .find_map(|own| under(own).ok())
            .map_or_else(|| under(&self.numberings[0]), Ok)
    }
}
