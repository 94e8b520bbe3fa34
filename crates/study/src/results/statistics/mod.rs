//! The statistics that follow from predictions, null scores and the cohort.

mod agreement;
mod associations;
mod beyond_confounds;
mod columns;
mod comparisons;
mod curves;
mod demographics;
mod evidence;
mod flow;
mod groups;
mod performance;
mod sample;
mod sheet;
mod tested;
mod transfer;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use orchestrator_features::Dataset;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, Exclusion};

pub use self::beyond_confounds::at_site as site_beyond_confounds;
use self::columns::Columns;
use self::flow::Flow;
use self::sample::Sample;
use self::sheet::Sheets;
use self::tested::Evaluated;
use crate::results::outcome::{BeyondConfounds, Cell, Outcome};
use crate::results::{Results, leading};

pub struct Statistics {
    /// Files for the results folder, by path.
    pub tables: Vec<(String, Bytes)>,
    pub warnings: Vec<String>,
    /// By evaluation, what was found for its leading model.
    pub beyond_confounds: BTreeMap<String, BeyondConfounds>,
}

pub fn compute(
    workflow: &Workflow,
    dataset: &Dataset,
    Results { outcomes, analysed, .. }: &Results,
) -> Statistics {
    let Dataset { cohort, excluded, .. } = dataset;
    let (mut sheets, mut warnings) = (Sheets::default(), Vec::new());
    let mut unsuited = Vec::new();
    let columns = Columns::of(workflow, cohort, &mut unsuited);
    for contrast in contrasts(workflow) {
        let asks =
            |outcome: &Outcome| workflow.evaluations[&outcome.evaluation].question() == contrast;
        let closed = outcomes.iter().filter(|outcome| outcome.from_aggregates && asks(outcome));
        // The cohort then lacks some sites, and only the scores say who took part.
        if let Some(widest) = closed.max_by_key(|outcome| outcome.cells.last().map(|cell| cell.n)) {
            let counts = |cell: Cell| (cell.test, [cell.n - cell.cases, cell.cases]);
            let sites: Vec<_> = evidence::by_site(widest).into_iter().map(counts).collect();
            demographics::write_counts(&mut sheets, contrast, &sites);
            warnings.extend(warnings::of_cohort(contrast, &sites, None));
            continue;
        }
        let sample = Sample::new(cohort, contrast);
        let flow = Flow::of(&sample, excluded);
        flow.write(&mut sheets, contrast);
        let mut anywhere = BTreeSet::new();
        for (name, _) in workflow.evaluations.iter().filter(|(_, own)| own.question() == contrast) {
            let Some(analysed) = analysed.get(name) else { continue };
            flow::write_evaluation(&mut sheets, workflow, dataset, name, analysed);
            anywhere.extend(analysed);
        }
        demographics::write(&mut sheets, &sample, &anywhere, &columns.demographics);
        warnings.extend(warnings::of_cohort(contrast, &sample.class_counts(), Some(&flow)));
    }
    let mut dependent = BTreeMap::<_, Vec<_>>::new();
    let mut small = Vec::new();
    let mut beyond_confounds = BTreeMap::new();
    for (name, evaluation) in &workflow.evaluations {
        let sample = Sample::new(cohort, evaluation.question());
        let own = outcomes.iter().filter(|outcome| outcome.evaluation == *name);
        let models: Vec<_> = own.map(|outcome| Evaluated::of(outcome, &sample)).collect();
        performance::write(&mut sheets, &sample, &models);
        comparisons::write(&mut sheets, &sample, &models, workflow);
        agreement::write(&mut sheets, &models);
        let declared: Vec<_> = models.iter().filter(|model| model.is_declared()).collect();
        let leader = leading(workflow, name, outcomes).map(|leader| &leader.model);
        let found = beyond_confounds::write(&mut sheets, &sample, &declared, &columns.confounds);
        let of_leader = found.into_iter().find(|(outcome, _)| Some(&outcome.model) == leader);
        beyond_confounds.extend(of_leader.map(|(_, found)| (name.clone(), found)));
        for model in declared.into_iter().filter(|model| !model.outcome.from_aggregates) {
            curves::write(&mut sheets, &sample, model);
            groups::write(&mut sheets, &sample, model);
            for confound in
                associations::write(&mut sheets, &sample, model, evaluation.scheme, &columns)
            {
                dependent.entry(confound).or_default().push(model.outcome);
            }
        }
        small.extend(warnings::few_tested(&sample, &models).map(|counts| (name.as_str(), counts)));
    }
    warnings.extend(warnings::of_small_tests(&small));
    warnings
        .extend(dependent.iter().map(|(confound, found)| warnings::of_confound(confound, found)));
    warnings.extend(unsuited);
    Statistics { tables: sheets.finish(), warnings, beyond_confounds }
}

/// What the cohort and its exclusions call for, before anything is trained.
pub fn cohort_warnings(
    workflow: &Workflow,
    cohort: &Cohort,
    excluded: &[Exclusion],
) -> Vec<String> {
    let of = |contrast| {
        let sample = Sample::new(cohort, contrast);
        warnings::of_cohort(contrast, &sample.class_counts(), Some(&Flow::of(&sample, excluded)))
    };
    contrasts(workflow).into_iter().flat_map(of).collect()
}

/// The contrasts that evaluations ask about; the cohort's own has the empty name.
fn contrasts(workflow: &Workflow) -> indexmap::IndexSet<&str> {
    workflow.evaluations.values().map(|evaluation| evaluation.question()).collect()
}
