//! Nested evaluation of models, as tasks.
//!
//! An evaluation of a model has one [`Unit`] for each set of subjects that is split alone. The
//! observed labels go through every unit first, then the permutations, a block at a time.

mod agenda;
mod baseline;
mod blocks;
mod eligibility;
mod leaf;
mod review;
mod split_file;
mod tasks;
mod unit;
mod work;

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use orchestrator_learn::design::{Sampler, Splits};
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Evaluation, Plan};

use crate::gather::Gathered;
use crate::outcome::Scores;
pub use agenda::{Agenda, Trial};
pub use eligibility::{Absence, Available, subjects_of};
pub use split_file::SplitFiles;
pub use tasks::{Place, execute, read_stage};
pub use unit::Unit;
use work::Work;
pub use work::{Found, Learned};

/// How many units are prepared at once, and how many permutation blocks are open at once. The
/// second bounds both the driver's memory and the workers that one run can keep busy.
const OPEN_UNITS: usize = 32;
const OPEN_BLOCKS: usize = 512;

/// What a model found on one unit.
pub struct Tuned {
    pub unit: Unit,
    /// Of the observed labels, without the inner fits.
    pub splits: Splits,
    pub found: Found,
    /// By permutation.
    pub null: BTreeMap<Place, Vec<Scores>>,
}

/// For each of the `trials`, its units in order.
pub async fn run(
    runner: &dyn Runner,
    gathered: &Gathered,
    trials: &[Trial<'_>],
) -> Result<Vec<Vec<Tuned>>, Failure> {
    let mut jobs = Vec::new();
    for (number, trial) in trials.iter().enumerate() {
        for unit in &trial.units {
            let work = Work::plan(gathered, trial, unit);
            work.announce(runner, trial.permutations);
            jobs.push((number, unit, work));
        }
    }
    let observing = jobs
        .iter_mut()
        .map(|(number, unit, work)| observe(runner, unit, work, trials[*number].permutations > 0));
    let mut tuned: Vec<Tuned> =
        stream::iter(observing.collect::<Vec<_>>()).buffered(OPEN_UNITS).try_collect().await?;

    let jobs = &jobs;
    let blocks = (0..jobs.len()).flat_map(|job| {
        let (number, _, work) = &jobs[job];
        work.blocks().covering(trials[*number].permutations).map(move |block| (job, block.start))
    });
    let scoring = blocks.map(|(job, first)| async move {
        Ok::<_, Failure>((job, first, jobs[job].2.null(runner, first).await?))
    });
    let mut scored = stream::iter(scoring).buffer_unordered(OPEN_BLOCKS).boxed();
    while let Some((job, first, block)) = scored.try_next().await? {
        let permutations = trials[jobs[job].0].permutations;
        for (number, places) in (first..=permutations).zip(block) {
            for (place, balanced_accuracy, auc) in places {
                let null = tuned[job]
                    .null
                    .entry(place)
                    .or_insert_with(|| vec![Scores::default(); permutations]);
                null[number - 1] = Scores { balanced_accuracy, auc, ..Scores::default() };
            }
        }
    }
    let mut tuned = tuned.into_iter();
    Ok(trials.iter().map(|trial| tuned.by_ref().take(trial.units.len()).collect()).collect())
}

/// Tunes a model on every subject of `evaluation`, as a split that left out another site would be.
/// The result has one split, which holds nobody out; `None` if the subjects lack a class.
pub async fn whole(
    runner: &dyn Runner,
    workflow: &Workflow,
    gathered: &Gathered,
    evaluation: &Evaluation,
    plan: &Plan,
) -> Result<Option<Tuned>, Failure> {
    let trial = Trial::whole(workflow, gathered, evaluation, plan);
    Ok(run(runner, gathered, &[trial]).await?.into_iter().flatten().next())
}

async fn observe(
    runner: &dyn Runner,
    unit: &Unit,
    work: &mut Work,
    permutes: bool,
) -> Result<Tuned, Failure> {
    work.prepare(runner, permutes).await?;
    let found = work.observe(runner).await?;
    Ok(Tuned {
        unit: unit.clone(),
        splits: Sampler::new(&unit.design).observed_splits(false),
        found,
        null: BTreeMap::new(),
    })
}
