//! The tasks of one model on one unit, and the order in which they are asked for.

use std::collections::BTreeSet;
use std::ops::Range;

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use orchestrator_learn::cv::{Fold, LateFusion, Objective};
use orchestrator_learn::split::{Design, Splits};
use orchestrator_learn::subjects::Subjects;
use orchestrator_task::{Artifact, Failure, Runner, SiteName, Task};
use orchestrator_workflow::analysis::{Body, Branch, Evaluation, Plan};

use super::blocks::Blocks;
use super::learner_tasks::{CachedPrefix, LearnerTasks};
use super::tasks::{FOLDS, FoldBlocks, Fuse, NullScores, SCORES, Score};
use crate::plan::Experiment;
use crate::plan::Subcohort;
use crate::plan::baseline::{self, SITE_ONLY};
use orchestrator_features::Dataset;
use orchestrator_task::kind::{Kind, fetch, output};

/// What a model found under the observed labels.
pub struct CvResult {
    pub name: String,
    /// By outer split, with values in the order of the unit's splits.
    pub folds: Vec<Fold>,
    /// For one learner, what it was fitted on.
    pub learned: Option<LearnerData>,
    /// For a late fusion, those that have subjects in the unit, in the order of its weights.
    pub members: Vec<CvResult>,
}

/// The data of one learner, which may lack some of its unit's subjects.
#[derive(Clone)]
pub struct LearnerData {
    pub branches: Vec<Branch>,
    /// Indices in the cohort. `subjects`, `labels` and `splits` number them from 0, in this order.
    pub cohort: Vec<usize>,
    pub subjects: Subjects,
    pub labels: Vec<bool>,
    pub splits: Splits,
    pub(super) stores: Vec<CachedPrefix>,
}

pub struct ModelTasks {
    pub(super) context: Context,
    node: Node,
}

/// What all tasks of a model on a unit have in common.
pub struct Context {
    pub name: String,
    pub label: String,
    pub design: Design,
    pub sites: BTreeSet<SiteName>,
    /// Whether a fusion reads the model's out-of-fold values.
    pub fused: bool,
}

enum Node {
    Leaf(Box<LearnerTasks>),
    Late {
        fusion: LateFusion,
        members: Vec<ModelTasks>,
    },
    /// Needs no task.
    Known(Vec<Fold>),
}

impl ModelTasks {
    pub fn plan(dataset: &Dataset, experiment: &Experiment, unit: &Subcohort) -> Self {
        Self::of(dataset, experiment, unit, &experiment.plan)
    }

    fn of(dataset: &Dataset, experiment: &Experiment, unit: &Subcohort, plan: &Plan) -> Self {
        let at = if let [site] = &unit.design.sites.names[..] {
            format!(" at site `{site}`")
        } else {
            String::new()
        };
        let context = Context {
            name: plan.name.clone(),
            label: format!("model `{}` in evaluation `{}`{at}", plan.name, experiment.name),
            design: unit.design.clone(),
            sites: unit.sites(),
            fused: experiment.fused.contains(&plan.name),
        };
        let Evaluation { metric, site_weights, .. } = *experiment.evaluation;
        let objective = Objective { metric, site_weights };
        let is_here = |plan: &Plan| {
            unit.subjects
                .iter()
                .any(|&subject| crate::plan::Available::admits(dataset, plan, subject))
        };
        let node = match &plan.body {
            _ if plan.name == SITE_ONLY => Node::Known(baseline::site_only(&unit.design)),
            // An ablation may have dropped the only modality that this unit has.
            _ if !is_here(plan) => Node::Known(Vec::new()),
            Body::Learner { .. } => {
                Node::Leaf(Box::new(LearnerTasks::plan(dataset, unit, plan, objective, &context)))
            }
            Body::Late { members, rule, threshold } => {
                let mut rule = rule.clone();
                (0..members.len())
                    .rev()
                    .filter(|&member| !is_here(&members[member]))
                    .for_each(|member| rule.forget(member));
                let members = members
                    .iter()
                    .filter(|member| is_here(member))
                    .map(|member| Self::of(dataset, experiment, unit, member));
                Node::Late {
                    fusion: LateFusion { rule, threshold: *threshold, objective },
                    members: members.collect(),
                }
            }
        };
        Self { context, node }
    }

    /// A fusion's block lies within one of each member's.
    pub fn blocks(&self) -> Blocks {
        match &self.node {
            Node::Leaf(leaf) => leaf.blocks,
            Node::Late { members, .. } => {
                members.iter().map(Self::blocks).min().unwrap_or(Blocks::LARGEST)
            }
            Node::Known(_) => Blocks::LARGEST,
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
            Node::Leaf(leaf) => leaf.announce(runner, blocks, permutations),
            Node::Late { members, .. } => {
                members
                    .iter()
                    .for_each(|member| member.announce_blocks(runner, blocks, permutations));
                runner.expect(Fuse::NAME, 1 + blocks as u64, self.fusing_cost(1 + permutations));
            }
            Node::Known(_) => {}
        }
    }

    /// Computes the kernels and features that fits will share.
    pub fn prepare<'a>(
        &'a mut self,
        runner: &'a dyn Runner,
        permutes: bool,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        match &mut self.node {
            Node::Leaf(leaf) => leaf.prepare(runner, &self.context, permutes).boxed(),
            Node::Late { members, .. } => {
                try_join_all(members.iter_mut().map(|member| member.prepare(runner, permutes)))
                    .map(|all| all.map(drop))
                    .boxed()
            }
            Node::Known(_) => std::future::ready(Ok(())).boxed(),
        }
    }

    pub async fn observe(&self, runner: &dyn Runner) -> Result<CvResult, Failure> {
        Ok(self.observed(runner).await?.0)
    }

    fn observed<'a>(
        &'a self,
        runner: &'a dyn Runner,
    ) -> BoxFuture<'a, Result<(CvResult, Vec<Artifact>), Failure>> {
        Box::pin(async move {
            let mut found = CvResult {
                name: self.context.name.clone(),
                folds: Vec::new(),
                learned: None,
                members: Vec::new(),
            };
            let parts = match &self.node {
                Node::Known(folds) => {
                    return Ok((CvResult { folds: folds.clone(), ..found }, Vec::new()));
                }
                Node::Leaf(leaf) => {
                    found.learned = Some(leaf.learned.clone());
                    leaf.fit(runner, &self.context, 0..1).await?
                }
                Node::Late { fusion, members } => {
                    let parts;
                    (found.members, parts) =
                        try_join_all(members.iter().map(|member| member.observed(runner)))
                            .await?
                            .into_iter()
                            .unzip();
                    self.fuse(runner, fusion, 0..1, parts).await?
                }
            };
            let contents = try_join_all(parts.iter().map(|&part| runner.read(part))).await?;
            found.folds = FoldBlocks::open(&contents)?.folds(0)?;
            Ok((found, parts))
        })
    }

    /// The scores of the block of permutations that starts at `first`.
    pub async fn null(&self, runner: &dyn Runner, first: usize) -> Result<NullScores, Failure> {
        let labellings = self.blocks().around(first);
        let parts = self.permuted(runner, first).await?;
        let cost = self.small_cost(labellings.len());
        let task = Score { design: self.context.design.clone(), labellings }.task(
            self.context.label.clone(),
            parts,
            &self.context.sites,
        );
        fetch(runner, &runner.run(Task { cost, ..task }).await?, SCORES).await
    }

    /// The folds of the block that holds permutation `number`.
    fn permuted<'a>(
        &'a self,
        runner: &'a dyn Runner,
        number: usize,
    ) -> BoxFuture<'a, Result<Vec<Artifact>, Failure>> {
        let labellings = self.blocks().around(number);
        let first = labellings.start;
        Box::pin(async move {
            match &self.node {
                Node::Leaf(leaf) => leaf.fit(runner, &self.context, labellings).await,
                Node::Late { fusion, members } => {
                    let parts =
                        try_join_all(members.iter().map(|member| member.permuted(runner, first)))
                            .await?;
                    self.fuse(runner, fusion, labellings, parts).await
                }
                Node::Known(_) => Ok(Vec::new()),
            }
        })
    }

    async fn fuse(
        &self,
        runner: &dyn Runner,
        fusion: &LateFusion,
        labellings: Range<usize>,
        parts: Vec<Vec<Artifact>>,
    ) -> Result<Vec<Artifact>, Failure> {
        let Context { design, label, sites, fused, .. } = &self.context;
        let cost = self.fusing_cost(labellings.len());
        let fuse = Fuse {
            design: design.clone(),
            fusion: fusion.clone(),
            labellings,
            parts: parts.iter().map(Vec::len).collect(),
            fused: *fused,
        };
        let task = fuse.task(label.clone(), parts.concat(), sites);
        Ok(vec![output(&runner.run(Task { cost, ..task }).await?, FOLDS)?])
    }

    fn small_cost(&self, labellings: usize) -> f64 {
        2e-7 * (labellings * self.context.design.classes.len()) as f64
    }

    fn fusing_cost(&self, labellings: usize) -> f64 {
        100.0 * self.small_cost(labellings)
    }
}
