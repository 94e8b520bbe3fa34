//! This module spells out models as they are evaluated, with their members, ablations and
//! campaigns.

use itertools::Itertools;
use orchestrator_learn::cv::{self, Mix, Preparation, SearchSpace};
use orchestrator_learn::fusion::{FusionRule, VoteWeights};
use orchestrator_learn::objective::Threshold;
use orchestrator_learn::step::{NormalizeKernel, Step};
use orchestrator_learn::target::TargetKind;

use super::Evaluation;
use super::model::{Fusion, Members, Model, SearchKind, Vote};
use crate::{UncheckedWorkflow, Workflow};

/// This is a model that has passed its checks.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    /// One learner works on one branch of features, or on several.
    Learner {
        branches: Vec<Branch>,
        space: SearchSpace,
    },
    Late {
        members: Vec<Plan>,
        rule: FusionRule,
        threshold: Threshold,
    },
    /// A file holds the predictions, which were made on the subjects and splits of another model.
    Outside {
        file: String,
        splits_of: Box<Plan>,
    },
}

/// One list of a search space's steps starts from these features.
#[derive(Clone, Debug)]
pub struct Branch {
    /// This is the model that the steps come from.
    pub name: String,
    pub modalities: Vec<String>,
}

impl Plan {
    /// Returns the plan of a model or a campaign.
    pub fn of(workflow: &Workflow, name: &str) -> Self {
        Self::of_sound_models(workflow, name)
    }

    /// The checks of evaluations call this once all models have passed theirs.
    pub(super) fn of_sound_models(workflow: &UncheckedWorkflow, name: &str) -> Self {
        match workflow.models.get(name) {
            Some(model) => Self::from_model(workflow, name, model),
            None => {
                let fusion = Fusion::Best(Members { models: workflow.campaigns[name].clone() });
                Self::from_model(
                    workflow,
                    name,
                    &Model { fusion: Some(fusion), ..Model::default() },
                )
            }
        }
    }

    /// Returns the models of an evaluation. A campaign stands for its members, and then for the
    /// choice among them in the inner loop. By default, models that only lend steps to a fusion are
    /// left out.
    pub fn names<'a>(workflow: &'a UncheckedWorkflow, evaluation: &'a Evaluation) -> Vec<&'a str> {
        let campaigns = workflow
            .campaigns
            .iter()
            .filter(|(_, members)| members.len() > 1)
            .map(|(name, _)| name);
        let Some(listed) = &evaluation.models else {
            let complete = workflow
                .models
                .iter()
                .filter(|(_, model)| model.is_trained() || model.predictions.is_some());
            return complete.map(|(name, _)| name).chain(campaigns).map(String::as_str).collect();
        };
        let with_members = |name: &'a String| {
            let members = workflow.campaigns.get(name).map_or(&[][..], Vec::as_slice);
            members.iter().chain((members.len() != 1).then_some(name))
        };
        listed.iter().flat_map(with_members).unique().map(String::as_str).collect()
    }

    fn from_model(workflow: &UncheckedWorkflow, name: &str, model: &Model) -> Self {
        let lender = model.splits_of.as_deref().or(workflow.trained_models().next());
        if let Some((file, lender)) = model.predictions.clone().zip(lender) {
            let body = Body::Outside {
                file,
                splits_of: Box::new(Self::of_sound_models(workflow, lender)),
            };
            return Self { name: name.to_owned(), body };
        }
        let body = match (&model.fusion, model.fusion.as_ref().and_then(rule)) {
            (Some(fusion), Some(rule)) => {
                let members = fusion
                    .members()
                    .iter()
                    .map(|member| Self::of_sound_models(workflow, member))
                    .collect();
                Body::Late { members, rule, threshold: model.threshold }
            }
            (fusion, _) => {
                let own = [name.to_owned()];
                let sources = fusion.as_ref().map_or(&own[..], Fusion::members);
                let branch = |source: &String| Branch {
                    name: source.clone(),
                    modalities: workflow.models[source].modality.to_vec(),
                };
                Body::Learner {
                    branches: sources.iter().map(branch).collect(),
                    space: search_space(workflow, model),
                }
            }
        };
        Self { name: name.to_owned(), body }
    }

    pub fn is_outside(&self) -> bool {
        matches!(self.body, Body::Outside { .. })
    }

    /// Returns the members, branches or modalities that the model combines.
    pub fn parts(&self) -> Vec<&str> {
        match &self.body {
            Body::Late { members, .. } => {
                members.iter().map(|member| member.name.as_str()).collect()
            }
            Body::Learner { branches, .. } if branches.len() > 1 => {
                branches.iter().map(|branch| branch.name.as_str()).collect()
            }
            Body::Learner { branches, .. } => {
                branches[0].modalities.iter().map(String::as_str).collect()
            }
            Body::Outside { .. } => Vec::new(),
        }
    }

    /// Returns the model without one of its [`Plan::parts`].
    pub fn without(&self, part: usize) -> Self {
        let mut body = self.body.clone();
        match &mut body {
            Body::Late { members, rule, .. } => {
                members.remove(part);
                rule.forget(part);
            }
            Body::Learner { branches, space } if branches.len() > 1 => {
                branches.remove(part);
                space.preparation.branches.remove(part);
            }
            Body::Learner { branches, .. } => drop(branches[0].modalities.remove(part)),
            Body::Outside { .. } => {}
        }
        Self { name: format!("{}-without-{}", self.name, self.parts()[part]), body }
    }

    /// Returns every model below a late fusion, each before its own members.
    pub fn descendants(&self) -> Vec<&Self> {
        let Body::Late { members, .. } = &self.body else { return Vec::new() };
        members.iter().flat_map(|member| [member].into_iter().chain(member.descendants())).collect()
    }

    /// Returns the names of its steps, learners and fusions that do not take this kind of target.
    pub fn unsuited_to(&self, target: TargetKind) -> Vec<&'static str> {
        let methods =
            self.descendants().into_iter().chain([self]).flat_map(|plan| match &plan.body {
                Body::Learner { space, .. } => space.targets().collect(),
                Body::Late { rule, .. } => vec![(rule.kind(), rule.targets())],
                Body::Outside { .. } => Vec::new(),
            });
        methods
            .filter(|(_, targets)| !targets.contains(&target))
            .map(|(name, _)| name)
            .unique()
            .collect()
    }

    /// Returns every model of one learner in this one.
    pub fn learners(&self) -> Vec<&Self> {
        match &self.body {
            Body::Learner { .. } => vec![self],
            Body::Late { members, .. } => members.iter().flat_map(Self::learners).collect(),
            Body::Outside { .. } => Vec::new(),
        }
    }

    /// Returns the branches and the search space of each of [`Plan::learners`].
    pub fn leaves(&self) -> Vec<(&[Branch], &SearchSpace)> {
        let leaves = self.learners().into_iter().filter_map(|plan| match &plan.body {
            Body::Learner { branches, space } => Some((&branches[..], space)),
            Body::Late { .. } | Body::Outside { .. } => None,
        });
        leaves.collect()
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.leaves().into_iter().flat_map(|(_, space)| space.preparation.branches.iter().flatten())
    }
}

/// Returns the search space of a model that has a learner, and whose members exist.
pub(super) fn search_space(workflow: &UncheckedWorkflow, model: &Model) -> SearchSpace {
    let branches = match &model.fusion {
        None => vec![model.steps.clone()],
        Some(fusion) => {
            let branch = |member: &String| {
                let mut steps = [&workflow.models[member].steps[..], &model.steps].concat();
                let normalizes = steps.iter().any(|step| matches!(step, Step::NormalizeKernel(_)));
                if !matches!(fusion, Fusion::Concatenate(_)) && !normalizes {
                    steps.push(Step::NormalizeKernel(NormalizeKernel::default()));
                }
                steps
            };
            fusion.members().iter().map(branch).collect()
        }
    };
    let mix = match &model.fusion {
        Some(Fusion::EasyMkl(mkl)) => Mix::EasyMkl { lambda: mkl.lambda() },
        _ => Mix::Concatenate,
    };
    let search = match model.search {
        SearchKind::Grid => cv::SearchMethod::Grid,
        SearchKind::Bayes => {
            cv::SearchMethod::Bayes { evaluations: model.evaluations.unwrap_or(30) }
        }
    };
    SearchSpace {
        preparation: Preparation { branches, mix },
        learners: model.learner.to_vec(),
        threshold: model.threshold,
        search,
    }
}

/// Returns the most times that downsampling fits the learner on one training set.
pub fn most_draws(space: &SearchSpace) -> usize {
    let preparations = space.grid(1.0).preparations;
    let steps = preparations.iter().flat_map(|preparation| preparation.branches.iter().flatten());
    let draws = steps.filter_map(|step| match step {
        Step::Downsample(settings) if step.is_used() => Some(*settings.repeats.get()),
        _ => None,
    });
    draws.max().unwrap_or(1)
}

/// Returns the rule of a late fusion, and `None` for an early one.
fn rule(fusion: &Fusion) -> Option<FusionRule> {
    let weights = |vote: &Vote| match (&vote.weight_grid, &vote.weights) {
        (Some(grid), _) => VoteWeights::Grid(grid.clone()),
        (None, weights) => VoteWeights::Fixed(
            vote.models
                .iter()
                .map(|member| weights.as_ref().map_or(1.0, |weights| weights[member]))
                .collect(),
        ),
    };
    Some(match fusion {
        Fusion::SoftVote(vote) => FusionRule::SoftVote(weights(vote)),
        Fusion::DecisionVote(vote) => {
            FusionRule::DecisionVote { weights: weights(vote), scale: vote.scales() }
        }
        Fusion::BinaryVote(vote) => FusionRule::BinaryVote(weights(vote)),
        Fusion::Stacking(stacking) => FusionRule::Stacking { c: stacking.c() },
        Fusion::Best(_) => FusionRule::Best,
        Fusion::Concatenate(_) | Fusion::KernelSum(_) | Fusion::EasyMkl(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_that_cannot_predict_a_target_is_named() {
        let text = r#"
            cohort = { table = "people.tsv", id = "id", label = "group", case = "patient", control = "control" }
            modality.x = { kind = "table", path = "x.tsv" }
            [model.a]
            modality = "x"
            steps = [{ kind = "standardize" }, { kind = "rank-sum" }, { kind = "downsample", use = false }]
            learner = { kind = "weird" }
            [model.b]
            modality = "x"
            learner = { kind = "weird" }
            [model.vote]
            fusion = { kind = "binary-vote", models = ["a", "b"] }
        "#;
        let plan = Plan::of(&Workflow::parse("w.toml", text).unwrap(), "vote");
        assert!(plan.unsuited_to(TargetKind::TwoClasses).is_empty());
        assert_eq!(plan.unsuited_to(TargetKind::Number), ["rank-sum", "weird", "binary-vote"]);
    }
}
