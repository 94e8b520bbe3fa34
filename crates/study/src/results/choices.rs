//! What each outer fold selected, and the warnings that follow from it.

use std::collections::BTreeMap;

use super::scoring::split_name;
use crate::evaluate::{Found, Trial, Tuned};
use crate::outcome::Selected;

pub fn selected(trial: &Trial, tuned: &[Tuned]) -> Vec<Selected> {
    let mut rows = Vec::new();
    for Tuned { unit, splits, found, .. } in tuned {
        for (place, split) in splits.outer.iter().enumerate() {
            let (train, repeat, fold) = split_name(trial, &unit.design, split);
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

/// The members' choices, then the model's own.
fn of_fold(found: &Found, place: usize) -> Vec<(String, String, bool)> {
    let inherited = found.members.iter().flat_map(|member| of_fold(member, place));
    let mut rows: Vec<_> =
        inherited.map(|(parameter, value, _)| (parameter, value, false)).collect();
    let Some(fold) = found.folds.get(place) else { return rows };
    for choice in fold.detail.iter().flat_map(|detail| &detail.choices) {
        let part = choice.part.and_then(|part| match &found.learned {
            Some(learned) => {
                Some(&learned.branches[part].name).filter(|_| learned.branches.len() > 1)
            }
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

pub fn warnings(trial: &Trial, tuned: &[Tuned], selected: &[Selected]) -> Vec<String> {
    let (evaluation, model) = (trial.name, &trial.plan.name);
    if trial.ablates.is_some() {
        return Vec::new();
    }
    let mut edges: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for row in selected {
        let (at_edge, all) = edges.entry(&row.parameter).or_default();
        *at_edge += usize::from(row.at_edge);
        *all += 1;
    }
    let mut warnings: Vec<String> = (edges.into_iter().filter(|(_, (at_edge, all))| 2 * at_edge > *all))
        .map(|(parameter, (at_edge, all))| {
            format!("In evaluation `{evaluation}`, {at_edge} of {all} folds chose `{parameter}` at an edge of its grid; a wider grid may hold a better value.")
        })
        .collect();
    let learners = tuned.iter().filter(|tuned| tuned.found.learned.is_some());
    let unconverged =
        learners.flat_map(|tuned| &tuned.found.folds).filter(|fold| fold.unconverged > 0).count();
    if unconverged > 0 {
        warnings.push(format!(
            "In evaluation `{evaluation}`, fits of model `{model}` did not converge in {unconverged} folds; standardise its features or try smaller values of `c`."
        ));
    }
    warnings
}
