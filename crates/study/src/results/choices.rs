//! This module works out what each outer fold selected, and the warnings that follow from it.

use indexmap::IndexMap;
use itertools::Itertools;

use super::scoring::split_name;
use crate::evaluate::{CvResult, CvWithNull};
use crate::plan::Experiment;
use crate::results::outcome::{Outcome, Selected};

pub fn selected(experiment: &Experiment, evaluated: &[CvWithNull]) -> Vec<Selected> {
    let mut rows = Vec::new();
    for CvWithNull { subcohort, splits, found, .. } in evaluated {
        for (place, split) in splits.outer.iter().enumerate() {
            let (train, repeat, fold) = split_name(experiment, &subcohort.design, split);
            let row = |(parameter, value, at_edge)| Selected {
                train: train.clone(),
                repeat,
                fold,
                parameter,
                value,
                at_edge,
            };
            rows.extend(of_fold(found, place).into_iter().map(row));
        }
    }
    rows.sort_by(|a, b| (&a.train, a.repeat, a.fold).cmp(&(&b.train, b.repeat, b.fold)));
    rows
}

/// Returns the members' choices, then the model's own.
fn of_fold(found: &CvResult, place: usize) -> Vec<(String, String, bool)> {
    let inherited = found.members.iter().flat_map(|member| of_fold(member, place));
    let mut rows: Vec<_> =
        inherited.map(|(parameter, value, _)| (parameter, value, false)).collect();
    let Some(fold) = found.folds.get(place) else { return rows };
    for choice in fold.tuning.iter().flat_map(|detail| &detail.choices) {
        let part = choice.part.and_then(|part| match &found.data {
            Some(data) => Some(&data.branches[part].name).filter(|_| data.branches.len() > 1),
            None => Some(&found.members[part].name),
        });
        let suffix = part.map_or_else(String::new, |part| format!(".{part}"));
        rows.push((
            format!("{}.{}{suffix}", found.name, choice.parameter),
            choice.value.clone(),
            choice.at_edge && !fold.tied,
        ));
    }
    rows
}

/// Returns one warning for all grids whose edge most folds of a model chose, and one for all fits
/// that did not converge.
pub fn warnings(outcomes: &[Outcome], evaluated: &[Vec<CvWithNull>]) -> Vec<String> {
    let declared =
        || outcomes.iter().zip(evaluated).filter(|(outcome, _)| outcome.ablates.is_none());
    let mut edges: IndexMap<&str, (usize, usize)> = IndexMap::new();
    // A fusion repeats its members' choices, which say nothing of their edges there.
    let is_own = |outcome: &Outcome, row: &Selected| {
        row.parameter.strip_prefix(&outcome.model).is_some_and(|rest| rest.starts_with('.'))
    };
    for row in declared()
        .flat_map(|(outcome, _)| outcome.choices.iter().filter(move |row| is_own(outcome, row)))
    {
        let (at_edge, all) = edges.entry(&row.parameter).or_default();
        *at_edge += usize::from(row.at_edge);
        *all += 1;
    }
    edges.retain(|_, (at_edge, all)| 2 * *at_edge > *all);
    let edges = edges
        .iter()
        .map(|(parameter, (at_edge, all))| format!("`{parameter}` ({at_edge} of {all} folds)"))
        .join(", ");
    let fails = |evaluated: &CvWithNull| {
        evaluated.found.data.is_some()
            && evaluated.found.folds.iter().any(|fold| fold.unconverged > 0)
    };
    let unconverged = declared()
        .filter(|(_, evaluated)| evaluated.iter().any(fails))
        .map(|(outcome, _)| format!("`{}`", outcome.model))
        .unique()
        .join(", ");
    let edges = (!edges.is_empty()).then(|| format!("Most folds chose a value at the edge of its grid for {edges}; a wider grid may hold a better one."));
    let unconverged = (!unconverged.is_empty()).then(|| format!("Some fits of {unconverged} did not converge; standardise the features, or try smaller values of `c`."));
    edges.into_iter().chain(unconverged).collect()
}
