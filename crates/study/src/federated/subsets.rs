//! Some scores rest on a subset of the people that is known only once the people are chosen. Such a
//! subset is added to the ledger's entry afterwards, or its score does not leave as it is.

use itertools::Itertools;
use orchestrator_learn::split::{Sampler, Splitter};
use orchestrator_workflow::analysis::Evaluation;

use super::disclosure::Guard;
use super::ledger::{Sum, short_hash};
use super::local_data::LocalData;
use super::messages::SharedRow;
use crate::plan::{Available, Experiment, Subcohort};
use crate::results::outcome::{Prediction, Role};

impl LocalData<'_> {
    /// Enters the test sets of Monte Carlo splits. If that would isolate people, the evaluation's
    /// sets are drawn with the site's secret, and then nobody can combine them with other sets.
    pub fn enter_random_test_sets(&self, guard: &Guard, experiments: &mut [Experiment]) {
        let is_random = |own: &Subcohort| matches!(own.design.scheme, Splitter::MonteCarlo { .. });
        for experiments in experiments.chunk_by_mut(|a, b| a.name == b.name) {
            let mut sums = Vec::new();
            for experiment in &*experiments {
                let random = experiment.subcohorts.iter().filter(|own| is_random(own));
                sums.extend(random.flat_map(|own| self.sums_of_test_sets(experiment, own)));
            }
            guard.with_entry(|ledger, entry| {
                if ledger.extend(entry, sums, guard.minimum) {
                    return;
                }
                let subcohorts = experiments.iter_mut().flat_map(|own| &mut own.subcohorts);
                for Subcohort { design, .. } in subcohorts.filter(|own| is_random(own)) {
                    let settings = short_hash(&(design.seed, &design.scheme));
                    design.seed = entry.secret_seed(ledger).at(settings);
                }
            });
        }
    }

    /// Enters the people who have every confound, or takes the test beyond confounds out of `row`.
    pub fn enter_confound_test(
        &self,
        guard: &Guard,
        row: &mut SharedRow,
        predictions: &[Prediction],
    ) {
        row.cell.beyond_confounds.take_if(|test| {
            let tested = predictions.iter().filter(|own| own.role == Role::Test);
            let complete = self.having_columns(tested.map(|own| own.subject), &test.confounds);
            let sums =
                vec![self.class_sums(&self.workflow.evaluations[&row.evaluation], &complete)];
            !guard.with_entry(|ledger, entry| ledger.extend(entry, sums, guard.minimum))
        });
    }

    /// Returns the sums behind the counts, which are of everyone who is ever tested, and behind the
    /// scores, which are means over the repeats.
    fn sums_of_test_sets(&self, experiment: &Experiment, subcohort: &Subcohort) -> [Vec<Sum>; 2] {
        let evaluation: &Evaluation = experiment.evaluation;
        let splits = Sampler::new(&subcohort.design).observed_splits(false);
        let [mut counts, mut scores] = [(); 2].map(|()| self.class_sums(evaluation, &[]));
        for split in &splits.outer {
            let tested = splits.tested(split).iter().map(|&row| subcohort.subjects[row]);
            let tested = tested.filter(|&subject| self.dataset.admits(&experiment.plan, subject));
            for (class, sum) in
                self.class_sums(evaluation, &tested.collect_vec()).into_iter().enumerate()
            {
                for (id, weight) in &sum {
                    *scores[class].entry(id.clone()).or_default() += weight / sum.len() as f64;
                }
                counts[class].extend(sum);
            }
        }
        [counts, scores]
    }
}
