//! This module puts into words what a fold chose.

use serde::{Deserialize, Serialize};

use super::search_space::{Address, Candidate, Mix, SearchSpace};
use crate::hyper::Extent;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// This is the branch or fused member that it concerns.
    pub part: Option<usize>,
    /// This is the hyperparameter's name, as in `svm.c`.
    pub parameter: String,
    pub value: String,
    /// This says whether it is the least or greatest of three or more numbers on a grid.
    pub at_edge: bool,
}

impl Choice {
    pub(super) fn plain(part: Option<usize>, parameter: &str, value: impl ToString) -> Self {
        Self { part, parameter: parameter.to_owned(), value: value.to_string(), at_edge: false }
    }
}

/// Returns the values that were searched for, and those that followed the data. `settings` holds
/// the learner's as they came out.
pub fn describe(
    space: &SearchSpace,
    chosen: &Candidate,
    settings: &[(&'static str, String)],
    mix: &[f64],
) -> Vec<Choice> {
    let open = space.open_axes();
    let mut choices = Vec::new();
    if space.learners.len() > 1 {
        choices.push(Choice::plain(None, "learner", chosen.learner.kind()));
    }
    chosen.clone().visit(&mut |address, axis| {
        let written = axis.text().unwrap_or_default();
        let of_learner = address.step.is_none() && address.kind == chosen.learner.kind();
        let value = settings
            .iter()
            .find(|(key, _)| of_learner && *key == address.key)
            .map_or(&written, |(_, value)| value);
        if *value != written
            || space.learners.len() > 1 && of_learner
            || open.iter().any(|(open, _)| *open == address)
        {
            choices.push(Choice {
                part: address.step.map(|(branch, _)| branch),
                parameter: format!("{}.{}", address.kind, address.key),
                value: value.clone(),
                at_edge: at_edge(space, address, &written),
            });
        }
    });
    if let Mix::EasyMkl { .. } = space.preparation.mix {
        choices.extend(
            mix.iter()
                .enumerate()
                .map(|(branch, weight)| Choice::plain(Some(branch), "easy-mkl.weight", weight)),
        );
    }
    choices
}

fn at_edge(space: &SearchSpace, address: Address, written: &str) -> bool {
    let mut listed: Vec<f64> = Vec::new();
    for learner in 0..space.learners.len() {
        for entry in 0.. {
            let before = listed.len();
            space.with_learner(learner).visit(&mut |here, axis| {
                if here == address
                    && matches!(axis.extent(), Extent::Grid(entries) if entry < entries)
                {
                    axis.pick(entry);
                    listed.extend(axis.text().and_then(|text| text.parse::<f64>().ok()));
                }
            });
            if listed.len() == before {
                break;
            }
        }
    }
    let Ok(value) = written.parse::<f64>() else { return false };
    listed.len() >= 3
        && (listed.iter().all(|&other| other >= value)
            || listed.iter().all(|&other| other <= value))
}
