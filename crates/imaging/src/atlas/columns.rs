//! Finds the regions behind the columns of a time series or a matrix.

use std::collections::{BTreeMap, BTreeSet};

use super::{Atlas, Region, RegionChoice, RegionNames, whole};
use crate::background::is_background;
use crate::limits::MAX_REGIONS;
use crate::{Error, Rules};

/// This says what AFNI's 3dROIstats and R's `read.csv` put before a label in a header.
const LABEL_PREFIXES: [&str; 12] = [
    "Mean_", "NZMean_", "Med_", "NZMed_", "NZcount_", "NZSum_", "Sigma_", "NZSigma_", "Min_",
    "Max_", "Mode_", "X",
];

/// This says what a workflow says about those regions.
#[derive(Clone, Copy, Default)]
pub struct KnownRegions<'a> {
    pub atlas: Option<&'a Atlas>,
    pub names: Option<&'a RegionNames>,
    pub choice: Option<&'a RegionChoice>,
    pub rules: Rules,
}

/// These are the regions in the order of a file's columns. `None` stands for the background.
type ColumnRegions = Vec<Option<Region>>;
/// These are the column of each chosen region, and the regions.
type Chosen = (Vec<usize>, Vec<Region>);

impl KnownRegions<'_> {
    /// Returns how many regions the atlas has, or else the label file.
    pub(crate) fn count(&self) -> Option<usize> {
        self.atlas.map(|atlas| atlas.regions.len()).or(self.names.map(RegionNames::count))
    }

    /// Tells whether these are the labels of the atlas or the label file, in any order.
    pub(crate) fn has_labels(&self, labels: impl Iterator<Item = f64>) -> bool {
        let labels: BTreeSet<i64> = labels.map(|label| label as i64).collect();
        let own = |atlas: &Atlas| atlas.regions.iter().map(|one| one.label).eq(labels.clone());
        self.atlas.is_some_and(own) || self.names.is_some_and(|names| names.has_labels(&labels))
    }

    /// The chosen regions in ascending order of label, and the column of each among `count`.
    pub(crate) fn columns(&self, count: usize, header: Option<&[String]>) -> Result<Chosen, Error> {
        if count > MAX_REGIONS {
            return Err(Error::TooManyRegions);
        }
        if let Some(columns) = self.among_several_atlases(count, header)? {
            return Ok(columns);
        }
        let columns = match self.rules {
            Rules::Version1 => self.as_in_version_1(count, header),
            Rules::Current => self.identify(count, header)?,
        };
        let mut columns: Vec<(usize, Region)> =
            (0..).zip(columns).filter_map(|(place, region)| Some((place, region?))).collect();
        if self.rules == Rules::Current {
            columns.sort_by_key(|(_, region)| region.label);
        }
        let (places, regions): (Vec<usize>, Vec<Region>) = columns.into_iter().unzip();
        let chosen = match self.choice {
            Some(choice) => choice.places(&regions)?,
            None => (0..regions.len()).collect(),
        };
        if chosen.len() < 2 {
            return Err(Error::NoPair);
        }
        Ok(chosen.into_iter().map(|at| (places[at], regions[at].clone())).unzip())
    }

    /// DPABI writes several atlases side by side. If `choice` picks just as many of the unlabelled
    /// columns as there are known regions, they are those regions.
    fn among_several_atlases(
        &self,
        count: usize,
        header: Option<&[String]>,
    ) -> Result<Option<Chosen>, Error> {
        let has_more = self.count().is_some_and(|known| known + 1 < count);
        let applies = has_more && header.is_none() && self.rules == Rules::Current;
        let Some(choice) = self.choice.filter(|_| applies) else { return Ok(None) };
        let all: Vec<Region> = (1..=count as i64).map(Region::unnamed).collect();
        let places = choice.labelled(&all).ok().filter(|places| Some(places.len()) == self.count());
        Ok(places.zip(self.listed()?))
    }

    fn identify(&self, count: usize, header: Option<&[String]>) -> Result<ColumnRegions, Error> {
        let Some(header) = header else { return self.by_position(count) };
        let label = |name: &String| {
            let bare = LABEL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
            whole(bare.unwrap_or(name))
        };
        let labels: Option<Vec<i64>> = header.iter().map(label).collect();
        let has_background = label(&header[0]) == Some(0) || is_background(&header[0]);
        if has_background && count > 1 && self.count() == Some(count - 1) {
            return Ok([vec![None], self.identify(count - 1, Some(&header[1..]))?].concat());
        }
        let Some(labels) = labels else { return self.by_name(header) };
        let mut seen = BTreeSet::new();
        if let Some(&label) = labels.iter().find(|&&label| !seen.insert(label)) {
            return Err(Error::RepeatedLabel(label));
        }
        // A header with a 0 holds the places that pandas gave the columns, and no labels.
        if seen.iter().copied().eq(0..count as i64) {
            let regions = self.by_position(count)?;
            Ok(labels.iter().map(|&place| regions[place as usize].clone()).collect())
        } else if seen.first().is_some_and(|&first| first <= 0) {
            self.by_position(count)
        } else {
            let regions = self.by_label(&seen)?;
            let lookup: BTreeMap<i64, Region> = seen.into_iter().zip(regions).collect();
            Ok(labels.iter().map(|label| lookup.get(label).cloned()).collect())
        }
    }

    /// Returns all regions of the atlas, or else of the label file, in ascending order of label.
    fn listed(&self) -> Result<Option<Vec<Region>>, Error> {
        let Some(atlas) = self.atlas else {
            return Ok(self.names.map(RegionNames::regions));
        };
        let mut regions = atlas.regions.clone();
        self.names.iter().try_for_each(|names| names.name(&mut regions))?;
        Ok(Some(regions))
    }

    fn miscount(&self, columns: usize) -> Error {
        let regions = self.count().unwrap_or(0);
        match self.atlas {
            Some(_) => Error::RegionCount { columns, regions },
            None => Error::NameCount { columns, regions },
        }
    }

    /// ColumnRegions are matched by their position only if there is one for each region.
    fn by_position(&self, count: usize) -> Result<ColumnRegions, Error> {
        match self.listed()? {
            Some(regions) if regions.len() == count => Ok(regions.into_iter().map(Some).collect()),
            Some(_) => Err(self.miscount(count)),
            None => Ok((1..=count as i64).map(|label| Some(Region::unnamed(label))).collect()),
        }
    }

    /// Returns the regions for a header's labels, both in ascending order.
    fn by_label(&self, labels: &BTreeSet<i64>) -> Result<Vec<Region>, Error> {
        let count = labels.len();
        // R and MATLAB number columns from 1, whatever the atlas's labels are.
        let only_counts = labels.iter().copied().eq(1..=count as i64);
        let mut regions: Vec<Region> = labels.iter().copied().map(Region::unnamed).collect();
        if let Some(atlas) = self.atlas {
            let shared = atlas.regions.iter().filter(|one| labels.contains(&one.label)).count();
            let mut listed = self.listed()?.unwrap_or_default();
            if shared == count {
                listed.retain(|region| labels.contains(&region.label));
            }
            if listed.len() != count {
                return Err(self.miscount(count));
            } else if shared == count || only_counts {
                return Ok(listed);
            } else if shared > 0 {
                let is_foreign = |label: &&i64| listed.iter().all(|one| one.label != **label);
                return Err(Error::ForeignLabel(*labels.iter().find(is_foreign).unwrap_or(&0)));
            }
            // The file and the atlas follow two numberings of one parcellation, as AAL has.
            for (region, own) in regions.iter_mut().zip(listed) {
                region.centre = own.centre;
            }
        }
        match self.names.map(|names| (names, names.name(&mut regions))) {
            Some((names, Err(_))) if only_counts && names.count() == count => Ok(names.regions()),
            Some((_, Err(error))) => Err(error),
            _ => Ok(regions),
        }
    }

    /// A header's own names win, so that subjects whose columns differ are told apart.
    fn by_name(&self, header: &[String]) -> Result<ColumnRegions, Error> {
        let count = header.len();
        if self.names.is_some() || self.atlas.is_some_and(|atlas| atlas.has_names) {
            let listed = self.listed()?.unwrap_or_default();
            let lookup: BTreeMap<&String, &Region> = listed.iter().map(|r| (&r.name, r)).collect();
            let found: ColumnRegions =
                header.iter().map(|name| lookup.get(name).copied().cloned()).collect();
            let is_distinct = header.iter().collect::<BTreeSet<_>>().len() == count;
            if is_distinct && lookup.len() == listed.len() && found.iter().all(Option::is_some) {
                return Ok(found);
            } else if are_placeholders(header) {
                return self.by_position(count);
            }
        }
        let names = self.names.filter(|names| self.atlas.is_none() && names.count() == count);
        let mut columns = Self { names, ..*self }.by_position(count)?;
        columns.iter_mut().flatten().zip(header).for_each(|(one, name)| one.name.clone_from(name));
        Ok(columns)
    }

    /// Returns the regions as a model in format 1 knows them. That release misread many label
    /// files, so their names are left empty and are not compared.
    fn as_in_version_1(&self, count: usize, header: Option<&[String]>) -> ColumnRegions {
        let numbers: Option<Vec<i64>> =
            header.and_then(|header| header.iter().map(|name| whole(name)).collect());
        let header = header.filter(|_| numbers.is_none());
        let labels = numbers.filter(|labels| labels.iter().all(|&label| label > 0));
        let of_atlas = self.atlas.map(|atlas| atlas.regions.iter().map(|r| r.label).collect());
        let listed = of_atlas.or_else(|| self.names?.first_numbering());
        let labels = labels.or(listed.filter(|labels: &Vec<i64>| labels.len() == count));
        let region = |place: usize| {
            let region =
                Region::unnamed(labels.as_ref().map_or(place as i64 + 1, |all| all[place]));
            let name = header.map(|header| header[place].clone());
            Some(Region {
                name: name.or(self.names.map(|_| String::new())).unwrap_or(region.name),
                ..region
            })
        };
        (0..count).map(region).collect()
    }
}

/// Tells whether names only count from 0 or 1 after a common stem, as `V1`, `V2` and `V3` do.
pub(crate) fn are_placeholders(names: &[String]) -> bool {
    fn split(name: &str) -> Option<(&str, usize)> {
        let name = name.strip_suffix(".0").unwrap_or(name);
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        Some((stem, name[stem.len()..].parse().ok()?))
    }
    let Some((stem, first @ 0..=1)) = names.first().and_then(|name| split(name)) else {
        return false;
    };
    (first..).zip(names).all(|(number, name)| split(name) == Some((stem, number)))
}
