//! The tested maps of a run: its `[effects.*]` blocks, and the patterns of its models.

use serde::Deserialize;
use serde_json::Value;

use crate::error::Error;
use crate::evaluation::Evaluation;
use crate::results::{Records, Results, entries, items, texts};
use crate::target::Target;
use crate::text::thousands;

/// A folder that holds a value and a corrected p-value for each feature of a modality.
#[derive(Deserialize)]
pub struct TestedMap<'a> {
    pub folder: String,
    #[serde(skip)]
    pub modality: &'a str,
    pub kind: Kind,
    /// This test decides what counts as a finding.
    pub test: Test,
    pub permutations: usize,
    /// So many features were tested, and so many passed.
    pub tested: usize,
    pub passing: usize,
    /// This column of `features.tsv`, or the map of this name, holds the values.
    pub quantity: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Features,
    Regions,
    Edges,
    Voxels,
    Vertices,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    MaxT,
    Tfce,
    Nbs,
    Holm,
    Fdr,
}

pub struct Effects<'a> {
    pub name: &'a str,
    pub map: TestedMap<'a>,
    /// This is empty for the cohort's own question.
    pub contrast: &'a str,
    pub target: Target<'a>,
    pub covariates: Vec<&'a str>,
    pub subjects: usize,
    pub sites: usize,
    /// The network-based statistic joins the edges whose |t| exceeds this.
    pub threshold: Option<f64>,
    /// So many features have a false discovery rate of at most 5 %.
    pub passing_fdr: usize,
    /// The rows of `findings.tsv` are the features or clusters that pass, the strongest first.
    pub findings: Records,
}

pub struct Pattern<'a> {
    pub model: &'a str,
    pub map: TestedMap<'a>,
    /// This is the correlation between the patterns of two disjoint halves of the cohort.
    pub reproducibility: Option<f64>,
}

impl<'a> TestedMap<'a> {
    fn of(entry: &'a Value) -> serde_json::Result<Self> {
        let modality = entry["modality"].as_str().unwrap_or_default();
        Ok(Self { modality, ..Self::deserialize(entry)? })
    }

    /// Returns the column, or the map, that holds the p-values of [`Self::test`].
    pub fn p_column(&self) -> &'static str {
        match self.test {
            Test::MaxT | Test::Holm => "p_fwe",
            Test::Tfce => "p_tfce",
            Test::Nbs => "p_nbs",
            Test::Fdr => "p_fdr",
        }
    }

    pub fn nouns(&self) -> &'static str {
        match self.kind {
            Kind::Features => "features",
            Kind::Regions => "regions",
            Kind::Edges => "connections",
            Kind::Voxels => "voxels",
            Kind::Vertices => "vertices",
        }
    }

    /// Returns a count such as "12 of 4,005 connections".
    pub fn share(&self) -> String {
        let passing = if self.passing == 0 { "none".to_owned() } else { thousands(self.passing) };
        format!("{passing} of {} {}", thousands(self.tested), self.nouns())
    }

    /// Returns the criterion that a finding meets.
    pub fn criterion(&self) -> &'static str {
        match self.test {
            Test::MaxT | Test::Holm => "family-wise p ≤ 0.05",
            Test::Tfce => "family-wise p ≤ 0.05 by TFCE",
            Test::Nbs => "family-wise p ≤ 0.05 as part of a network",
            Test::Fdr => "a false discovery rate of 5%",
        }
    }

    /// Returns the criterion without the name of its statistic.
    pub fn level(&self) -> &'static str {
        if self.test == Test::Fdr { self.criterion() } else { "family-wise p ≤ 0.05" }
    }

    pub fn table(&self, results: &Results, name: &str) -> Result<Records, Error> {
        results.table(&format!("{}/{name}.tsv", self.folder))
    }
}

impl<'a> Effects<'a> {
    pub fn all(results: &'a Results) -> Result<Vec<Self>, Error> {
        let read = |(name, entry): (&'a str, &'a Value)| {
            let unreadable = |source| Error::Run { path: results.folder.join("run.json"), source };
            let map = TestedMap::of(entry).map_err(unreadable)?;
            let count = |key: &str| entry[key].as_u64().unwrap_or(0) as usize;
            let contrast = entry["contrast"].as_str().unwrap_or_default();
            Ok(Self {
                name,
                contrast,
                target: Target::of(results, &entry["target"], contrast),
                covariates: texts(&entry["covariates"]).collect(),
                subjects: count("subjects"),
                sites: count("sites"),
                threshold: entry["threshold"].as_f64(),
                passing_fdr: count("passing_fdr"),
                findings: map.table(results, "findings")?,
                map,
            })
        };
        entries(&results.run["effects"]).map(read).collect()
    }
}

/// Returns the tested patterns of an evaluation's leading model and of its members.
pub fn patterns<'a>(results: &'a Results, evaluation: &Evaluation<'a>) -> Vec<Pattern<'a>> {
    let models = results.with_members([evaluation.leader().name]);
    let read = |entry: &'a Value| {
        let model = entry["model"].as_str().filter(|model| models.contains(model))?;
        let map = TestedMap::of(entry).ok()?;
        let is_asked = entry["contrast"].as_str().unwrap_or_default() == evaluation.contrast;
        let reproducibility = entry["reproducibility"].as_f64();
        is_asked.then_some(Pattern { model, map, reproducibility })
    };
    items(&results.run["patterns"]).iter().filter_map(read).collect()
}
