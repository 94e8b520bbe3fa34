//! This module computes a learner's weights in the folds of one evaluation, and in disjoint halves
//! of the cohort.

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_learn::cv::Candidate;
use orchestrator_learn::learner::Shape;
use orchestrator_learn::split::{self, Design, Sampler, UnseenSitePolicy};
use orchestrator_learn::target::varies;
use orchestrator_model::weights::FoldName;
use orchestrator_task::kind::output;
use orchestrator_task::{Artifact, Failure, Task};
use orchestrator_workflow::analysis::Scheme;
use orchestrator_workflow::cohort::SubjectIndex;

use super::DescribedModel;
use crate::evaluate::CvWithNull;
use crate::export::refitting::Refitter;
use crate::export::tasks::RESULT;
use crate::results::split_name;

/// More folds of one subcohort are thinned evenly, as are those whose weights pass this many
/// numbers.
pub const MOST_FOLDS: usize = 100;
const MOST_FOLD_WEIGHTS: usize = 1 << 25;
/// A task should not take more seconds than this, and the folds may always cost that much.
const AFFORDABLE: f64 = 1.0;
/// The cohort is cut in halves so many times.
pub const HALVINGS: usize = 5;

/// These are the weights of the folds, followed by those of the halves.
#[derive(Default)]
pub struct FoldFindings {
    pub evaluation: String,
    pub folds: Vec<FoldName>,
    pub weights: Vec<Artifact>,
    /// This is what Lei's ranking is made from.
    pub note: Option<String>,
}

impl DescribedModel<'_> {
    /// Returns the weights in the folds of the first evaluation within sites, or else of the first
    /// with several folds. Only folds whose weights compare with those of `chosen` count.
    pub(super) async fn folds(
        &self,
        whole: &Refitter<'_>,
        chosen: &Candidate,
    ) -> Result<FoldFindings, Failure> {
        let is_within = |scheme| matches!(scheme, Scheme::WithinSite | Scheme::Transfer);
        let has_folds = |subcohorts: &[CvWithNull]| {
            subcohorts.iter().any(|evaluated| evaluated.splits.outer.len() > 1)
        };
        let first = (self.model.experiments.iter().filter(|(_, subcohorts)| has_folds(subcohorts)))
            .min_by_key(|(experiment, _)| !is_within(experiment.evaluation.scheme));
        let Some((experiment, subcohorts)) = first else {
            let note = "from the whole cohort alone, since no evaluation has several folds";
            return Ok(FoldFindings { note: Some(note.to_owned()), ..FoldFindings::default() });
        };
        let within_site = is_within(experiment.evaluation.scheme);
        let (mut folds, mut tasks, mut tuned_inside) = (Vec::new(), Vec::new(), false);
        for evaluated in subcohorts
            .iter()
            .filter(|evaluated| !within_site || evaluated.subcohort.design.sites.names.len() == 1)
        {
            let found = evaluated
                .found
                .with_descendants()
                .into_iter()
                .find(|found| found.name == self.found.name);
            let Some(learner) = found
                .and_then(|found| Refitter::of(self.exporter.runner, self.exporter.dataset, found))
            else {
                continue;
            };
            let learner = learner.of_output(whole.output);
            let compares = |&split: &usize| {
                let own = learner.chosen(split).map(|(own, _)| &own.learner);
                own.is_some_and(|own| {
                    own.kind() == chosen.learner.kind() && own.shape() != Shape::CurvedKernel
                })
            };
            let splits = (0..evaluated.splits.outer.len()).filter(compares).collect_vec();
            let most =
                (MOST_FOLD_WEIGHTS / (subcohorts.len() * learner.width())).clamp(2, MOST_FOLDS);
            let splits =
                splits.iter().copied().step_by(splits.len().div_ceil(most).max(1)).collect_vec();
            let Some(&first) = splits.first() else { continue };
            tuned_inside |= learner.found.folds[first].merit.is_some();
            let per_task = ((AFFORDABLE / learner.cost(first)) as usize).max(1);
            tasks.extend(splits.chunks(per_task).map(|splits| learner.fold_weights(splits)));
            folds.extend(splits.iter().map(|&split| {
                let (train, repeat, fold) = split_name(
                    experiment,
                    &evaluated.subcohort.design,
                    &evaluated.splits.outer[split],
                );
                FoldName { train, within_site, repeat, fold }
            }));
        }
        // Beside an inner loop, one more fit per fold is a small part of the run.
        let is_cheap = tuned_inside
            || experiment.permutations > 0
            || tasks.iter().map(|task| task.cost).sum::<f64>() <= AFFORDABLE;
        if !self.exporter.workflow.outputs.stability.unwrap_or(is_cheap) {
            let note = "from the whole cohort alone; set `stability = true` under [outputs] to refit every fold";
            return Ok(FoldFindings { note: Some(note.to_owned()), ..FoldFindings::default() });
        }
        if folds.len() > 1 {
            tasks.extend(self.halves(whole, false));
        }
        let outputs =
            try_join_all(tasks.into_iter().map(|task| self.exporter.runner.run(task))).await?;
        let weights = outputs.iter().map(|outputs| output(outputs, RESULT)).try_collect()?;
        let each = if within_site { ", each trained at one site, and then over sites" } else { "" };
        let note = format!(
            "absolute values, averaged over the folds of evaluation `{}`{each}",
            experiment.name
        );
        Ok(FoldFindings {
            evaluation: experiment.name.to_owned(),
            folds,
            weights,
            note: Some(note),
        })
    }

    /// Returns a task for each pair of halves. They are balanced as folds are, and keep groups
    /// together.
    pub(super) fn halves(&self, whole: &Refitter<'_>, correlations: bool) -> Vec<Task> {
        let (subcohort, data) = (&self.whole.subcohort, whole.data);
        let scheme = split::Splitter::Folds { folds: 2, repeats: HALVINGS };
        let design =
            Design { scheme, new_site: UnseenSitePolicy::Leave, ..subcohort.design.clone() };
        let is_present = |subject: &SubjectIndex| data.cohort.binary_search(subject).is_ok();
        let present = subcohort.subjects.iter().positions(is_present).collect_vec();
        let splits = Sampler::new(&design).observed_splits(false).restricted(&present);
        let can_learn = |rows: &&[usize]| varies(&data.labels, rows);
        let pairs = splits.outer.chunk_by(|a, b| a.repeat == b.repeat).filter_map(|pair| {
            let halves = pair.iter().map(|split| &splits.fits[split.fit].train[..]);
            halves.filter(can_learn).collect_array()
        });
        pairs.map(|halves| whole.half_weights(halves, correlations)).collect()
    }
}
