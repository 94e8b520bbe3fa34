//! This module computes the statistics that follow from predictions, null scores and the cohort.
//!
//! Each module writes one table or a few. One that does not take every target says so in `TARGETS`.

mod agreement;
mod associations;
mod beyond_confounds;
mod columns;
mod comparisons;
mod curves;
mod demographics;
mod estimates;
mod evidence;
mod flow;
mod groups;
mod learning_curve;
mod performance;
mod sample;
mod sheet;
mod subgroup_scores;
mod targets;
mod tested;
mod transfer;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use orchestrator_features::Dataset;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, Exclusion};

pub use self::beyond_confounds::{LEAST_COMPLETE_SHARE, SiteTest};
use self::columns::StatisticsColumns;
use self::flow::Flow;
pub use self::sample::{Diagnosis, Sample};
pub use self::sheet::Cells;
use self::sheet::Sheets;
use self::tested::Evaluated;
use self::warnings::SmallSamples;
use crate::plan::columns::CohortColumn;
use crate::results::outcome::{BeyondConfounds, Outcome, SummaryRow};
use crate::results::ranking::{Concern, Warning, concerning, ranked};
use crate::results::{Results, leading};

pub struct Statistics {
    /// These are files for the results folder, by path.
    pub tables: Vec<(String, Bytes)>,
    pub warnings: Vec<Warning>,
    /// By evaluation, this holds what was found for its leading model.
    pub beyond_confounds: BTreeMap<String, BeyondConfounds>,
}

pub fn compute(
    workflow: &Workflow,
    dataset: &Dataset,
    Results { outcomes, analysed, in_effects, with_closed_effects, learning_curves, .. }: &Results,
) -> Statistics {
    let Dataset { cohort, excluded, .. } = dataset;
    let (mut sheets, mut warnings) = (Sheets::default(), Vec::new());
    let (mut unsuited, mut small) = (Vec::new(), SmallSamples::default());
    let columns = StatisticsColumns::of(workflow, cohort, &mut unsuited);
    for contrast in contrasts(workflow) {
        let asks =
            |outcome: &Outcome| workflow.evaluations[&outcome.evaluation].question() == contrast;
        let closed = outcomes.iter().filter(|outcome| outcome.from_aggregates && asks(outcome));
        // The cohort then lacks some sites, and only the scores say who took part.
        if let Some(widest) =
            closed.max_by_key(|outcome| outcome.cells.last().map(|cell| cell.size.total()))
        {
            if widest.predicted.is_some() {
                continue;
            }
            let counts = |cell: SummaryRow| (cell.test, cell.size.controls_and_cases());
            let sites: Vec<_> = evidence::by_site(widest).into_iter().map(counts).collect();
            demographics::write_counts(&mut sheets, contrast, &sites);
            small.check_contrast(contrast, &sites, true);
            warnings.extend(warnings::of_cohort(contrast, &sites, None, true));
            continue;
        }
        // The cohort lacks some sites here too, and the tables of effects give their own counts.
        let has_scores = outcomes.iter().any(asks);
        if with_closed_effects.contains(contrast) && !has_scores {
            continue;
        }
        let sample = Sample::of(workflow, cohort, contrast);
        let flow = Flow::of(&sample, excluded);
        flow.write(&mut sheets, contrast);
        let mut anywhere: BTreeSet<_> = in_effects.get(contrast).cloned().unwrap_or_default();
        for (name, _) in workflow.evaluations.iter().filter(|(_, own)| own.question() == contrast) {
            let Some(analysed) = analysed.get(name) else { continue };
            flow::write_evaluation(&mut sheets, workflow, dataset, name, analysed);
            anywhere.extend(analysed);
        }
        let number = sample.target.filter(|block| block.classes.is_none());
        let number = number.map(|block| CohortColumn::of(cohort, &block.column, 0));
        let others = columns.demographics.iter().filter(|column| !sample.predicts(&column.name));
        demographics::write(
            &mut sheets,
            &sample,
            &anywhere,
            &Vec::from_iter(number.into_iter().chain(others.cloned())),
        );
        warnings.extend(of_sample(workflow, &sample, &flow, &mut small));
    }
    let mut dependent = BTreeMap::<_, Vec<_>>::new();
    let mut beyond_confounds = BTreeMap::new();
    for (name, evaluation) in &workflow.evaluations {
        let sample = Sample::of(workflow, cohort, evaluation.question());
        let own = outcomes.iter().filter(|outcome| outcome.evaluation == *name);
        let models: Vec<_> = own.map(|outcome| Evaluated::of(outcome, &sample)).collect();
        let declared: Vec<_> = models.iter().filter(|model| model.is_declared()).collect();
        let takes = |targets| evaluation.target().is_among(targets);
        performance::write(&mut sheets, &sample, &models);
        comparisons::write(&mut sheets, &sample, &models, workflow);
        if takes(agreement::TARGETS) {
            agreement::write(&mut sheets, &models);
        }
        let leader = leading(workflow, name, outcomes).map(|leader| &leader.model);
        let confounds = columns.confounds.iter().filter(|column| !sample.predicts(&column.name));
        let found = beyond_confounds::write(
            &mut sheets,
            &sample,
            &declared,
            &Vec::from_iter(confounds.cloned()),
        );
        let of_leader = found.into_iter().find(|(outcome, _)| Some(&outcome.model) == leader);
        beyond_confounds.extend(of_leader.map(|(_, found)| (name.clone(), found)));
        for model in declared.into_iter().filter(|model| !model.outcome.from_aggregates) {
            subgroup_scores::write(&mut sheets, &sample, model.outcome, &columns.subgroups);
            if sample.target.is_some() {
                targets::write(&mut sheets, &sample, model.outcome, &columns);
            }
            if takes(curves::TARGETS) {
                curves::write(&mut sheets, &sample, model);
            }
            if takes(groups::TARGETS) {
                groups::write(&mut sheets, &sample, model);
            }
            if takes(associations::TARGETS) {
                for confound in
                    associations::write(&mut sheets, &sample, model, evaluation.scheme, &columns)
                {
                    dependent.entry(confound).or_default().push(model.outcome);
                }
            }
        }
        for point in
            learning_curves.iter().filter(|point| outcomes[point.outcome].evaluation == *name)
        {
            learning_curve::write(&mut sheets, &sample, &outcomes[point.outcome], point);
        }
        if takes(warnings::TARGETS)
            && let Some(counts) = warnings::few_tested(&sample, &models)
        {
            small.add_tested(name, counts);
        }
    }
    warnings.extend(small.warning());
    let leads = |own: &Outcome| {
        leading(workflow, &own.evaluation, outcomes).is_some_and(|leader| leader.model == own.model)
    };
    let dependent = dependent.iter().map(|(confound, found)| (&confound[..], &found[..]));
    warnings.extend(warnings::of_confounds(dependent, leads));
    warnings.extend(concerning(Concern::Design, unsuited));
    Statistics { tables: sheets.finish(), warnings, beyond_confounds }
}

/// Returns the warnings that the cohort and its exclusions call for, before anything is trained.
pub fn cohort_warnings(
    workflow: &Workflow,
    cohort: &Cohort,
    excluded: &[Exclusion],
) -> Vec<String> {
    let mut small = SmallSamples::default();
    let of = |contrast| {
        let sample = Sample::of(workflow, cohort, contrast);
        of_sample(workflow, &sample, &Flow::of(&sample, excluded), &mut small)
    };
    let warnings: Vec<_> = contrasts(workflow).into_iter().flat_map(of).collect();
    ranked(warnings.into_iter().chain(small.warning()))
}

fn of_sample(
    workflow: &Workflow,
    sample: &Sample,
    flow: &Flow,
    small: &mut SmallSamples,
) -> Vec<Warning> {
    let has_models = workflow.evaluations.values().any(|own| own.question() == sample.contrast);
    match sample.target {
        Some(_) => targets::warnings(sample, small),
        None => {
            let sites = sample.class_counts();
            small.check_contrast(sample.contrast, &sites, has_models);
            warnings::of_cohort(sample.contrast, &sites, Some(flow), has_models)
        }
    }
}

/// Returns the contrasts and targets whose participants the tables of flow and demographics describe. The
/// cohort's own has the empty name.
fn contrasts(workflow: &Workflow) -> indexmap::IndexSet<&str> {
    let of_effects = workflow.effects.values().filter_map(|effects| effects.question());
    workflow
        .evaluations
        .values()
        .map(|evaluation| evaluation.question())
        .chain(of_effects)
        .collect()
}
