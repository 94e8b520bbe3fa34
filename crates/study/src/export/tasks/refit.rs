//! A learner fitted again with what its search chose.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bytes::Bytes;
use orchestrator_learn::cv::{Candidate, Form, Stage};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::random::Seed;
use orchestrator_learn::source::Source;
use orchestrator_learn::subjects::Subjects;
use orchestrator_model::weights::Attribution;
use orchestrator_model::{Solution, Training};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::{Supply, only};
use crate::evaluate::read_stage;
use orchestrator_task::kind::{Kind, encode};

pub const CLASSIFIER: &str = "classifier";
pub const ATTRIBUTION: &str = "attribution";

/// One training set, and what was chosen on it.
#[derive(Serialize, Deserialize)]
pub struct Case {
    pub candidate: Candidate,
    pub mix: Vec<f64>,
    pub rows: Vec<usize>,
    pub labels: Vec<bool>,
    pub seed: Seed,
    /// For each branch, the input that holds its kernel after the head of its steps, and whether
    /// that is of all subjects rather than of this fit.
    pub kernels: Vec<Option<(usize, bool)>>,
}

/// The kernels that have been decoded, by input.
type Kernels = BTreeMap<usize, Gram>;

impl Case {
    fn solve<'a>(
        &'a self,
        (sources, subjects): (&'a [&'a dyn Source], &'a Subjects),
        (inputs, decoded): (&[Bytes], &mut Kernels),
        lasting: bool,
    ) -> Result<Solution<'a>, Failure> {
        decoded.retain(|&input, _| self.kernels.contains(&Some((input, true))));
        let first: Vec<usize> = (0..self.rows.len()).collect();
        let mut head = |(input, of_all): (usize, bool)| {
            let gram = match decoded.entry(input) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let Stage::Gram(gram) = read_stage(Form::Gram, &inputs[input])? else {
                        return None;
                    };
                    unknown.insert(gram)
                }
            };
            Some(gram.select(if of_all { &self.rows } else { &first }))
        };
        let heads = self.kernels.iter().map(|kernel| kernel.and_then(&mut head)).collect();
        let training = Training {
            sources,
            subjects,
            rows: &self.rows,
            labels: &self.labels,
            seed: self.seed,
            heads,
        };
        Solution::fit(&self.candidate, &self.mix, training, lasting).map_err(Failure::input)
    }
}

/// On all subjects. Gives a [`Refitted`], and the classifier and the attribution if it has them.
#[derive(Serialize, Deserialize)]
pub struct Refit {
    pub supply: Supply,
    pub case: Case,
    /// The bytes that a classifier may take; 0 if none is wanted.
    pub limit: u64,
    pub attributes: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Refitted {
    /// Of the classifier, whether it was kept or not.
    pub size: u64,
    /// What it holds of single subjects.
    pub disclosure: Option<String>,
    /// Why there is no attribution.
    pub unattributed: Option<String>,
}

impl Kind for Refit {
    const NAME: &'static str = "refit";
    const VERSION: u32 = 4;
}

impl Refit {
    pub(super) fn run(&self, inputs: &[Bytes]) -> Result<Products, Failure> {
        self.supply.with_sources(inputs, |sources| {
            let data = (sources, &self.supply.subjects);
            let solution = self.case.solve(data, (inputs, &mut Kernels::new()), self.limit > 0)?;
            let mut found =
                Refitted { size: solution.size(), disclosure: None, unattributed: None };
            let mut more = Vec::new();
            match self.attributes.then(|| solution.attribution(true)) {
                Some(Ok(attribution)) => more.push((ATTRIBUTION, encode(&attribution))),
                Some(Err(reason)) => found.unattributed = Some(reason.to_owned()),
                None => {}
            }
            if self.limit > 0 && found.size <= self.limit {
                let classifier = solution.classifier();
                found.disclosure = classifier.disclosure().map(str::to_owned);
                more.push((CLASSIFIER, encode(&classifier)));
            }
            let mut products = only(encode(&found));
            products.extend(more.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)));
            Ok(products)
        })
    }
}

/// In some folds. Gives their scaled weights, one after another, as little-endian singles; a fold
/// without any has zeros.
#[derive(Serialize, Deserialize)]
pub struct FoldWeights {
    pub supply: Supply,
    pub cases: Vec<Case>,
}

impl Kind for FoldWeights {
    const NAME: &'static str = "fold-weights";
    const VERSION: u32 = 1;
}

impl FoldWeights {
    pub(super) fn run(&self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (mut bytes, mut decoded) = (Vec::new(), Kernels::new());
        self.supply.with_sources(inputs, |sources| {
            for case in &self.cases {
                let solution =
                    case.solve((sources, &self.supply.subjects), (inputs, &mut decoded), false)?;
                let found = solution.attribution(false).map(|Attribution { scaled, .. }| scaled);
                let weights = found.unwrap_or_else(|_| vec![0.0; self.supply.width()]);
                bytes.extend(weights.iter().flat_map(|weight| weight.to_le_bytes()));
            }
            Ok(())
        })?;
        Ok(only(bytes))
    }
}
