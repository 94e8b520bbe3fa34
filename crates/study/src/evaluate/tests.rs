//! These tests look at how an evaluation is cut into tasks, with a runner that computes nothing.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use async_trait::async_trait;
use bytes::Bytes;
use itertools::{Itertools, iproduct};
use orchestrator_features::Dataset;
use orchestrator_learn::cv::SearchSpace;
use orchestrator_learn::learner::Learner;
use orchestrator_task::kind::{Kind, encode};
use orchestrator_task::{Artifact, Failure, Outputs, Provenance, Runner, SiteName, Task};
use orchestrator_workflow::analysis::{Body, COVARIATES_ONLY};
use serde_json::{Value, json};

use super::tasks::{FOLDS, Fit, FoldBlocks, NullScores, PREPARED, SCORES, Score};
use crate::plan::tests::{cohort, workflow};
use crate::plan::{EvaluationPlan, SplitFiles};

/// This records every task, and answers each with an empty result.
#[derive(Default)]
struct RecordingRunner {
    tasks: Mutex<Vec<Task>>,
    announced: Mutex<HashMap<String, (u64, f64)>>,
    artifacts: Mutex<HashMap<Artifact, Bytes>>,
}

#[async_trait]
impl Runner for RecordingRunner {
    async fn run(&self, task: Task) -> Result<Outputs, Failure> {
        let (name, bytes) = match task.kind.as_str() {
            Fit::NAME => (FOLDS, FoldBlocks::write(0, 0, &[Vec::new()])),
            Score::NAME => (SCORES, encode(&NullScores::new())),
            _ => (PREPARED, Bytes::new()),
        };
        self.tasks.lock().unwrap().push(task);
        Ok([(name.to_owned(), self.write(bytes, Provenance::public()).await?)].into())
    }

    async fn read(&self, artifact: Artifact) -> Result<Bytes, Failure> {
        Ok(self.artifacts.lock().unwrap()[&artifact].clone())
    }

    async fn write(&self, bytes: Bytes, _: Provenance) -> Result<Artifact, Failure> {
        let artifact = Artifact::of(&bytes);
        self.artifacts.lock().unwrap().insert(artifact, bytes);
        Ok(artifact)
    }

    fn expect(&self, kind: &str, tasks: u64, seconds: f64) {
        let mut announced = self.announced.lock().unwrap();
        let sums = announced.entry(kind.to_owned()).or_default();
        *sums = (sums.0 + tasks, sums.1 + seconds);
    }

    fn counts(&self) -> (u64, u64) {
        (0, 0)
    }

    fn sites(&self) -> Option<Vec<SiteName>> {
        None
    }
}

/// Evaluates a learner in three repeats of five folds, and returns its `fit` tasks. It takes the
/// place of the baseline of covariates, which needs no stored features.
fn fit_tasks(learner: &Value, permutations: usize) -> Vec<Task> {
    fit_tasks_of_copies(learner, permutations, 1)
}

/// Does the same for so many `copies` of the experiment.
fn fit_tasks_of_copies(learner: &Value, permutations: usize, copies: usize) -> Vec<Task> {
    let workflow = workflow("[evaluation.e]\nscheme = 'pooled'\nfolds = 5\nrepeats = 3");
    let mut dataset = Dataset::default();
    dataset.cohort = cohort(&[(40, 40), (30, 50)]);
    // Planning needs someone to have the modalities, and the baseline gets the same people.
    let everyone = crate::plan::tests::SomeLackY(dataset.cohort.clone());
    let plan = EvaluationPlan::draft(&workflow, &everyone, &SplitFiles::default()).unwrap();
    let mut experiments = plan.experiments.into_iter();
    let mut experiment = experiments.find(|own| own.plan.name == COVARIATES_ONLY).unwrap();
    let Body::Learner { space, .. } = &mut experiment.plan.body else { panic!("it has a learner") };
    let learner: Learner = serde_json::from_value(learner.clone()).unwrap();
    *space = SearchSpace::new(Vec::new(), learner);
    experiment.permutations = permutations;

    let runner = RecordingRunner::default();
    futures::executor::block_on(super::run(&runner, &dataset, &vec![experiment; copies])).unwrap();
    let (mut tasks, announced) =
        (runner.tasks.into_inner().unwrap(), runner.announced.into_inner().unwrap());
    tasks.retain(|task| task.kind == Fit::NAME);
    let ((count, seconds), done) = (announced[Fit::NAME], total_seconds(&tasks));
    assert_eq!(count, tasks.len() as u64, "progress would end short of its total");
    assert!((seconds / done - 1.0).abs() < 1e-9, "{seconds} s were announced, and {done} s done");
    tasks
}

fn total_seconds(tasks: &[Task]) -> f64 {
    tasks.iter().map(|task| task.cost).sum()
}

fn cheap() -> Value {
    json!({ "kind": "weird", "votes": ["manhattan", "binary"] })
}

fn dear() -> Value {
    json!({ "kind": "bagging", "cycles": 2000, "leaf_size": [1, 2, 3, 4, 5, 6] })
}

#[test]
fn every_labelling_split_and_candidate_is_in_exactly_one_task() {
    for (learner, candidates, permutations) in [(cheap(), 2, 100), (dear(), 6, 5)] {
        let mut covered = Vec::new();
        for task in fit_tasks(&learner, permutations) {
            let Fit { labellings, shard, .. } = Fit::of(&task).unwrap();
            let outer = shard.outer.start..shard.outer.end.min(15);
            covered.extend(iproduct!(labellings.numbers(), outer, shard.candidates));
        }
        covered.sort_unstable();
        assert_eq!(covered, iproduct!(0..=permutations, 0..15, 0..candidates).collect_vec());
    }
}

#[test]
fn cheap_work_takes_many_labellings_and_dear_work_is_cut_between_repeats_and_candidates() {
    let fits = |learner, permutations| {
        fit_tasks(&learner, permutations).iter().map(|task| Fit::of(task).unwrap()).collect_vec()
    };
    let blocks = fits(cheap(), 100).into_iter().map(|fit| fit.labellings.numbers());
    assert_eq!(
        blocks.sorted_by_key(|block| block.start).collect_vec(),
        [0..1, 1..21, 21..51, 51..101]
    );

    // The folds of one repeat share their inner fits, so they stay together.
    let shards = fits(dear(), 0).into_iter().map(|fit| fit.shard).collect_vec();
    assert_eq!(shards.iter().map(|shard| shard.outer.start).unique().collect_vec(), [0, 5, 10]);
    assert!(shards.iter().map(|shard| shard.candidates.start).unique().count() > 1);
}

#[test]
fn fits_that_are_asked_for_again_add_nothing_to_the_time_left() {
    let [once, thrice] = [1, 3].map(|copies| fit_tasks_of_copies(&cheap(), 20, copies));
    assert_eq!(thrice.len(), 3 * once.len());
    assert!((total_seconds(&thrice) / total_seconds(&once) - 1.0).abs() < 1e-9);
}

#[test]
fn more_permutations_ask_for_the_same_tasks_first() {
    for (learner, few, more) in [(cheap(), 30, 250), (dear(), 2, 4)] {
        let keys = |permutations| -> BTreeSet<_> {
            fit_tasks(&learner, permutations).iter().map(Task::key).collect()
        };
        let (few, more) = (keys(few), keys(more));
        assert!(few.len() < more.len() && few.is_subset(&more));
    }
}
