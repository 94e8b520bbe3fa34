//! This module holds the tasks of one model on one subcohort, and the order in which they are asked
//! for.

use std::collections::BTreeSet;

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use itertools::Itertools;
use orchestrator_features::Dataset;
use orchestrator_learn::cv::FoldResult;
use orchestrator_learn::fusion::LateFusion;
use orchestrator_learn::split::Design;
use orchestrator_learn::target::Responses;
use orchestrator_task::kind::{Kind, fetch, output};
use orchestrator_task::{Artifact, Failure, Runner, SiteName, Task};
use orchestrator_workflow::analysis::{Body, Plan};

use super::CvResult;
use super::blocks::{BlockSize, LabellingBlock};
use super::learner_tasks::LearnerTasks;
use super::tasks::{FOLDS, FoldBlocks, Fuse, NullScores, SCORES, Score};
use crate::plan::baseline::{self, MEDIAN_ONLY, SITE_ONLY};
use crate::plan::{Available, Experiment, Subcohort};

pub struct ModelTasks {
    pub(super) context: TaskContext,
    node: TaskNode,
}

/// All tasks of a model on a subcohort have this in common.
pub struct TaskContext {
    pub name: String,
    pub label: String,
    pub design: Design,
    pub responses: Responses,
    pub sites: BTreeSet<SiteName>,
    /// This says whether a fusion reads the model's out-of-fold values.
    pub fused: bool,
}

enum TaskNode {
    Learner(Box<LearnerTasks>),
    Late {
        fusion: LateFusion,
        members: Vec<ModelTasks>,
    },
    /// Needs no task.
    Known(Vec<FoldResult>),
}

impl ModelTasks {
    pub fn plan(dataset: &Dataset, experiment: &Experiment, subcohort: &Subcohort) -> Self {
        Self::of(dataset, experiment, subcohort, &experiment.plan)
    }

    fn of(dataset: &Dataset, experiment: &Experiment, subcohort: &Subcohort, plan: &Plan) -> Self {
        let at = if let [site] = &subcohort.design.sites.names[..] {
            format!(" at site `{site}`")
        } else {
            String::new()
        };
        let context = TaskContext {
            name: plan.name.clone(),
            label: format!("model `{}` in evaluation `{}`{at}", plan.name, experiment.name),
            design: subcohort.design.clone(),
            responses: subcohort.responses.clone(),
            sites: subcohort.sites(),
            fused: experiment.fused.contains(&plan.name),
        };
        let objective = experiment.evaluation.objective();
        let is_here =
            |plan: &Plan| subcohort.subjects.iter().any(|&subject| dataset.admits(plan, subject));
        let node = match &plan.body {
            _ if plan.name == SITE_ONLY => TaskNode::Known(baseline::site_only(subcohort)),
            _ if plan.name == MEDIAN_ONLY => TaskNode::Known(baseline::median_only(subcohort)),
            // An ablation may have dropped the only modality that this subcohort has.
            _ if !is_here(plan) => TaskNode::Known(Vec::new()),
            // The driver reads these folds from the user's file.
            Body::Outside { .. } => TaskNode::Known(Vec::new()),
            Body::Learner { .. } => TaskNode::Learner(Box::new(LearnerTasks::plan(
                dataset, experiment, subcohort, plan,
            ))),
            Body::Late { members, rule, threshold } => {
                let mut rule = rule.clone();
                (0..members.len())
                    .rev()
                    .filter(|&member| !is_here(&members[member]))
                    .for_each(|member| rule.forget(member));
                let members = members
                    .iter()
                    .filter(|member| is_here(member))
                    .map(|member| Self::of(dataset, experiment, subcohort, member));
                TaskNode::Late {
                    fusion: LateFusion { rule, threshold: *threshold, objective },
                    members: members.collect(),
                }
            }
        };
        Self { context, node }
    }

    /// Lists the learners of the model, or of its members.
    pub fn learners(&mut self) -> Vec<(&TaskContext, &mut LearnerTasks)> {
        match &mut self.node {
            TaskNode::Learner(learner) => vec![(&self.context, learner)],
            TaskNode::Late { members, .. } => members.iter_mut().flat_map(Self::learners).collect(),
            TaskNode::Known(_) => Vec::new(),
        }
    }

    /// A fusion's block lies within one of each member's.
    pub fn blocks(&self) -> BlockSize {
        match &self.node {
            TaskNode::Learner(learner) => learner.blocks(),
            TaskNode::Late { members, .. } => {
                members.iter().map(Self::blocks).min().unwrap_or(BlockSize::USUAL)
            }
            TaskNode::Known(_) => BlockSize::USUAL,
        }
    }

    /// Estimates the bytes that the open tasks of one block take in the driver.
    pub fn open_bytes(&self) -> usize {
        match &self.node {
            TaskNode::Learner(learner) => learner.open_bytes(),
            TaskNode::Late { members, .. } => members.iter().map(Self::open_bytes).sum(),
            TaskNode::Known(_) => 0,
        }
    }

    /// Tells the runner what is coming.
    pub fn announce(&self, runner: &dyn Runner, permutations: usize) {
        let blocks = self.blocks().covering(permutations).count();
        self.announce_blocks(runner, blocks, permutations);
        runner.expect(Score::NAME, blocks as u64, self.small_cost(permutations));
    }

    fn announce_blocks(&self, runner: &dyn Runner, blocks: usize, permutations: usize) {
        match &self.node {
            TaskNode::Learner(learner) => learner.announce(runner, blocks, permutations),
            TaskNode::Late { members, .. } => {
                members
                    .iter()
                    .for_each(|member| member.announce_blocks(runner, blocks, permutations));
                runner.expect(Fuse::NAME, 1 + blocks as u64, self.fusing_cost(1 + permutations));
            }
            TaskNode::Known(_) => {}
        }
    }

    /// Computes the kernels and features that fits will share.
    pub fn prepare<'a>(
        &'a mut self,
        runner: &'a dyn Runner,
        permutes: bool,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        match &mut self.node {
            TaskNode::Learner(learner) => learner.prepare(runner, &self.context, permutes).boxed(),
            TaskNode::Late { members, .. } => {
                try_join_all(members.iter_mut().map(|member| member.prepare(runner, permutes)))
                    .map(|all| all.map(drop))
                    .boxed()
            }
            TaskNode::Known(_) => std::future::ready(Ok(())).boxed(),
        }
    }

    /// Returns what the observed labelling gives, and the artifacts that hold its folds.
    pub fn observed<'a>(
        &'a self,
        runner: &'a dyn Runner,
    ) -> BoxFuture<'a, Result<(CvResult, Vec<Artifact>), Failure>> {
        Box::pin(async move {
            let mut found = CvResult {
                name: self.context.name.clone(),
                folds: Vec::new(),
                data: None,
                members: Vec::new(),
            };
            let parts = match &self.node {
                TaskNode::Known(folds) => {
                    return Ok((CvResult { folds: folds.clone(), ..found }, Vec::new()));
                }
                TaskNode::Learner(learner) => {
                    found.data = Some(learner.plan.data.clone());
                    learner.fit(runner, &self.context, LabellingBlock::Observed).await?
                }
                TaskNode::Late { fusion, members } => {
                    let parts;
                    (found.members, parts) =
                        try_join_all(members.iter().map(|member| member.observed(runner)))
                            .await?
                            .into_iter()
                            .unzip();
                    self.fuse(runner, fusion, LabellingBlock::Observed, parts).await?
                }
            };
            found.folds = observed_folds(runner, &parts).await?;
            Ok((found, parts))
        })
    }

    /// Returns the observed folds, where each is tuned as in `earlier`.
    pub fn tuned_as<'a>(
        &'a self,
        runner: &'a dyn Runner,
        earlier: &'a CvResult,
    ) -> BoxFuture<'a, Result<Vec<FoldResult>, Failure>> {
        Box::pin(async move {
            match &self.node {
                TaskNode::Known(_) => Ok(earlier.folds.clone()),
                TaskNode::Learner(learner) => {
                    let parts = learner.fit_tuned(runner, &self.context, &earlier.folds).await?;
                    observed_folds(runner, &parts).await
                }
                TaskNode::Late { members, .. } => {
                    let members = members.iter().zip(&earlier.members);
                    let members = members.map(|(member, own)| member.tuned_as(runner, own));
                    let members = try_join_all(members).await?;
                    let combined = |(split, fold): (usize, &FoldResult)| {
                        fold.combining(&members.iter().map(|own| &own[split].held).collect_vec())
                    };
                    Ok(earlier.folds.iter().enumerate().map(combined).collect())
                }
            }
        })
    }

    /// Returns the scores of the block of permutations that starts at `first`.
    pub async fn null(&self, runner: &dyn Runner, first: usize) -> Result<NullScores, Failure> {
        let labellings = self.blocks().around(first);
        let parts = self.permuted(runner, first).await?;
        let cost = self.small_cost(labellings.len());
        let task = Score {
            design: self.context.design.clone(),
            responses: self.context.responses.clone(),
            labellings,
        }
        .task(self.context.label.clone(), parts, &self.context.sites);
        fetch(runner, &runner.run(Task { cost, ..task }).await?, SCORES).await
    }

    /// Returns the folds of the block that holds permutation `number`.
    fn permuted<'a>(
        &'a self,
        runner: &'a dyn Runner,
        number: usize,
    ) -> BoxFuture<'a, Result<Vec<Artifact>, Failure>> {
        let labellings = self.blocks().around(number);
        let (first, labellings) = (labellings.start, LabellingBlock::Permuted(labellings));
        Box::pin(async move {
            match &self.node {
                TaskNode::Learner(learner) => learner.fit(runner, &self.context, labellings).await,
                TaskNode::Late { fusion, members } => {
                    let parts =
                        try_join_all(members.iter().map(|member| member.permuted(runner, first)))
                            .await?;
                    self.fuse(runner, fusion, labellings, parts).await
                }
                TaskNode::Known(_) => Ok(Vec::new()),
            }
        })
    }

    async fn fuse(
        &self,
        runner: &dyn Runner,
        fusion: &LateFusion,
        labellings: LabellingBlock,
        parts: Vec<Vec<Artifact>>,
    ) -> Result<Vec<Artifact>, Failure> {
        let TaskContext { design, responses, label, sites, fused, .. } = &self.context;
        let cost = self.fusing_cost(labellings.numbers().len());
        let fuse = Fuse {
            design: design.clone(),
            responses: responses.clone(),
            fusion: fusion.clone(),
            labellings,
            parts: parts.iter().map(Vec::len).collect(),
            fused: *fused,
        };
        let task = fuse.task(label.clone(), parts.concat(), sites);
        Ok(vec![output(&runner.run(Task { cost, ..task }).await?, FOLDS)?])
    }

    fn small_cost(&self, labellings: usize) -> f64 {
        scoring_seconds(labellings, self.context.design.subjects())
    }

    fn fusing_cost(&self, labellings: usize) -> f64 {
        fusing_seconds(labellings, self.context.design.subjects())
    }
}

async fn observed_folds(
    runner: &dyn Runner,
    parts: &[Artifact],
) -> Result<Vec<FoldResult>, Failure> {
    let contents = try_join_all(parts.iter().map(|&part| runner.read(part))).await?;
    FoldBlocks::open(&contents)?.folds(0)
}

pub fn scoring_seconds(labellings: usize, subjects: usize) -> f64 {
    2e-7 * (labellings * subjects) as f64
}

pub fn fusing_seconds(labellings: usize, subjects: usize) -> f64 {
    100.0 * scoring_seconds(labellings, subjects)
}
