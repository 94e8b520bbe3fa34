//! The statistics that follow from predictions, null scores and the cohort.

mod agreement;
mod associations;
mod columns;
mod comparisons;
mod curves;
mod demographics;
mod flow;
mod groups;
mod performance;
mod sample;
mod sheet;
mod tested;
mod warnings;

use bytes::Bytes;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, Exclusion};

use self::columns::Columns;
use self::flow::Flow;
use self::sample::Sample;
use self::sheet::Sheets;
use self::tested::Evaluated;
use crate::gather::Gathered;
use crate::outcome::Outcome;

/// Files for the results folder, by path, and warnings in plain words.
pub fn tables(
    workflow: &Workflow,
    gathered: &Gathered,
    outcomes: &[Outcome],
) -> (Vec<(String, Bytes)>, Vec<String>) {
    let Gathered { cohort, excluded, .. } = gathered;
    let mut warnings = cohort_warnings(workflow, cohort, excluded);
    let mut sheets = Sheets::default();
    let columns = Columns::of(workflow, gathered, &mut warnings);
    for contrast in contrasts(workflow) {
        let sample = Sample::new(cohort, contrast);
        Flow::of(&sample, excluded).write(&mut sheets, contrast);
        demographics::write(&mut sheets, &sample, &columns.demographics);
    }
    for (name, evaluation) in &workflow.evaluations {
        let sample = Sample::new(cohort, evaluation.question());
        let own = outcomes.iter().filter(|outcome| outcome.evaluation == *name);
        let models: Vec<_> = own.map(|outcome| Evaluated::of(outcome, &sample)).collect();
        performance::write(&mut sheets, &sample, &models);
        comparisons::write(&mut sheets, &sample, &models, &workflow.campaigns);
        agreement::write(&mut sheets, &models);
        for model in models.iter().filter(|model| model.is_declared()) {
            curves::write(&mut sheets, model);
            groups::write(&mut sheets, &sample, model);
        }
        warnings.extend(warnings::few_tested(&Flow::of(&sample, excluded), &models));
        warnings.extend(associations::write(&mut sheets, &sample, &models, &columns));
    }
    (sheets.finish(), warnings)
}

/// What the cohort and its exclusions call for, before anything is trained.
pub fn cohort_warnings(
    workflow: &Workflow,
    cohort: &Cohort,
    excluded: &[Exclusion],
) -> Vec<String> {
    let of = |contrast| {
        let sample = Sample::new(cohort, contrast);
        warnings::of_cohort(&sample, &Flow::of(&sample, excluded))
    };
    contrasts(workflow).into_iter().flat_map(of).collect()
}

/// The contrasts that evaluations ask about; the cohort's own has the empty name.
fn contrasts(workflow: &Workflow) -> indexmap::IndexSet<&str> {
    workflow.evaluations.values().map(|evaluation| evaluation.question()).collect()
}
