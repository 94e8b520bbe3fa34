//! What a design needs to know of a number beyond its strata.

use itertools::Itertools;
use orchestrator_learn::split::ReferenceGroup;
use orchestrator_learn::target::{Responses, Target};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::Subject;

/// Returns whom `on = "controls"` means. For a number, those are the cohort's controls among the
/// people who train, if the cohort defines controls and any of them trains.
pub fn reference_group(
    workflow: &Workflow,
    responses: &Responses,
    people: &[&Subject],
) -> ReferenceGroup {
    let mut group = responses.reference_group();
    if responses.target == Target::Number && workflow.data.cohort.control.is_some() {
        let is_control =
            |(person, trains): (&&Subject, &bool)| *trains && person.label("") == Some(false);
        let controls = people.iter().zip(&group.members).map(is_control).collect_vec();
        if controls.contains(&true) {
            group.members = controls;
        }
    }
    group
}

/// Returns a code for each subject, among whose equals groups may exchange their responses.
///
/// A group whose members differ in a number, as one person's scans do in age, can hand them on whole
/// only to a group of its own size (Winkler et al. 2015). Elsewhere the size does not matter.
pub fn exchangeable_sizes(responses: &Responses, groups: &[usize]) -> Vec<usize> {
    if responses.target != Target::Number {
        return vec![0; groups.len()];
    }
    let known =
        groups.iter().zip(&responses.values).filter_map(|(group, value)| Some((group, (*value)?)));
    let by_group = known.into_group_map();
    let size_matters = by_group.values().any(|values| !values.iter().all_equal());
    groups
        .iter()
        .map(|group| by_group.get(group).filter(|_| size_matters).map_or(0, Vec::len))
        .collect()
}
