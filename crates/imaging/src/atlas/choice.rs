//! A subset of an atlas's regions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Labels and ranges of labels, such as `"1-90"`, `"1-40, 43"`, `71` or `[71, 72]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Spelling", into = "Spelling")]
pub struct RegionChoice(Vec<(i64, i64)>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected labels such as \"1-90\", 71 or [71, 72]")]
enum Spelling {
    Ranges(String),
    Label(i64),
    Labels(Vec<i64>),
}

impl TryFrom<Spelling> for RegionChoice {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Self, String> {
        match spelling {
            Spelling::Ranges(text) => text.parse(),
            Spelling::Label(label) => Ok(Self(vec![(label, label)])),
            Spelling::Labels(labels) if labels.is_empty() => Err("no region is chosen".to_owned()),
            Spelling::Labels(labels) => Ok(Self(labels.iter().map(|&one| (one, one)).collect())),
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
