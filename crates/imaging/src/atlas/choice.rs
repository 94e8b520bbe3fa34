//! Chooses a subset of an atlas's regions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Region;
use crate::Error;

/// Lists labels and ranges of labels, such as `"1-90"`, `"1-40, 43"`, `71` or `[71, 72]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Spelling", into = "Spelling")]
pub struct RegionChoice(Vec<(i64, i64)>);

impl RegionChoice {
    /// Returns the places of the regions with the chosen labels. Every range must hold one.
    pub fn labelled(&self, regions: &[Region]) -> Result<Vec<usize>, Error> {
        self.among(&regions.iter().map(|region| region.label).collect::<Vec<_>>())
    }

    /// Works as [`Self::labelled`] does, but if no chosen number is a label, the numbers count the
    /// regions from 1. So `1-90` is AAL-90 whether its labels are 1 to 116 or 2001 to 9170.
    pub fn places(&self, regions: &[Region]) -> Result<Vec<usize>, Error> {
        let count = regions.len() as i64;
        let counts = self.0.iter().all(|&(first, last)| first >= 1 && last <= count);
        if counts && !regions.iter().any(|region| self.contains(region.label)) {
            return self.among(&(1..=count).collect::<Vec<_>>());
        }
        self.labelled(regions)
    }

    fn contains(&self, label: i64) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&label))
    }

    fn among(&self, labels: &[i64]) -> Result<Vec<usize>, Error> {
        let is_empty =
            |range: &&(i64, i64)| !labels.iter().any(|l| (range.0..=range.1).contains(l));
        if let Some(&range) = self.0.iter().find(is_empty) {
            return Err(Error::NoSuchRegion {
                wanted: Self(vec![range]).to_string(),
                first: labels.iter().copied().min().unwrap_or(0),
                last: labels.iter().copied().max().unwrap_or(0),
            });
        }
        Ok((0..labels.len()).filter(|&place| self.contains(labels[place])).collect())
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected labels such as \"1-90\", 71 or [71, 72]")]
enum Spelling {
    Ranges(String),
    Label(u32),
    Labels(Vec<u32>),
}

impl TryFrom<Spelling> for RegionChoice {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Self, String> {
        match spelling {
            Spelling::Ranges(text) => text.parse(),
            Spelling::Label(label) => Self::try_from(Spelling::Labels(vec![label])),
            Spelling::Labels(labels) if labels.is_empty() => Err("no region is chosen".to_owned()),
            Spelling::Labels(labels) => {
                Ok(Self(labels.iter().map(|&one| (one.into(), one.into())).collect()))
            }
        }
    }
}

impl From<RegionChoice> for Spelling {
    fn from(choice: RegionChoice) -> Self {
        Self::Ranges(choice.to_string())
    }
}

impl std::str::FromStr for RegionChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last).then_some((first, last))
        };
        let ranges: Option<_> = text.split(',').map(range).collect();
        ranges.map(Self).ok_or_else(|| format!("`{text}` is no list of labels like \"1-40, 43\""))
    }
}

impl fmt::Display for RegionChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |&(first, last): &(i64, i64)| {
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(", "))
    }
}
