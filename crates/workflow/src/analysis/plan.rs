//! Models as they are evaluated: with their members, ablations and campaigns spelled out.

use orchestrator_learn::cv::{self, Mix, Preparation, Rule, SearchSpace, Threshold, Weights};
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::step::Step;

use super::Evaluation;
use super::model::{Fusion, Members, Model, Search, Vote};
use crate::Workflow;

/// A model that has passed its checks.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    /// One learner, on one branch of features or on several.
    Learner {
        branches: Vec<Branch>,
        recipe: SearchSpace,
    },
    Late {
        members: Vec<Plan>,
        rule: Rule,
        threshold: Threshold,
    },
}

/// The features that one list of a recipe's steps starts from.
#[derive(Clone, Debug)]
pub struct Branch {
    /// The model that the steps come from.
    pub name: String,
    pub modalities: Vec<String>,
}

impl Plan {
    /// Of a model or a campaign in a workflow that has no problems.
    pub fn of(workflow: &Workflow, name: &str) -> Self {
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

    /// The models of an evaluation. A campaign stands for its members, and then for the choice
    /// among them in the inner loop. By default, models that only lend steps to a fusion are left out.
    pub fn names<'a>(workflow: &'a Workflow, evaluation: &'a Evaluation) -> Vec<&'a str> {
        let campaigns = workflow
            .campaigns
            .iter()
            .filter(|(_, members)| members.len() > 1)
            .map(|(name, _)| name);
        let Some(listed) = &evaluation.models else {
            let complete = workflow
                .models
                .iter()
                .filter(|(_, model)| model.fusion.is_some() || !model.learner.is_empty());
            return complete.map(|(name, _)| name).chain(campaigns).map(String::as_str).collect();
        };
        let with_members = |name: &'a String| {
            let members = workflow.campaigns.get(name).map_or(&[][..], Vec::as_slice);
            members.iter().chain((members.len() != 1).then_some(name))
        };
        itertools::Itertools::unique(listed.iter().flat_map(with_members))
            .map(String::as_str)
            .collect()
    }

    fn from_model(workflow: &Workflow, name: &str, model: &Model) -> Self {
        let body = match &model.fusion {
            Some(fusion) if !fusion.is_early() => {
                let members =
                    fusion.members().iter().map(|member| Self::of(workflow, member)).collect();
                Body::Late { members, rule: rule(fusion), threshold: model.threshold }
            }
            fusion => {
                let own = [name.to_owned()];
                let sources = fusion.as_ref().map_or(&own[..], Fusion::members);
                let branch = |source: &String| Branch {
                    name: source.clone(),
                    modalities: workflow.models[source].modality.to_vec(),
                };
                Body::Learner {
                    branches: sources.iter().map(branch).collect(),
                    recipe: recipe(workflow, model),
                }
            }
        };
        Self { name: name.to_owned(), body }
    }

    /// The members, branches or modalities that the model combines.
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
        }
    }

    /// The model without one of its [`Plan::parts`].
    pub fn without(&self, part: usize) -> Self {
        let mut body = self.body.clone();
        match &mut body {
            Body::Late { members, rule, .. } => {
                members.remove(part);
                rule.forget(part);
            }
            Body::Learner { branches, recipe } if branches.len() > 1 => {
                branches.remove(part);
                recipe.preparation.branches.remove(part);
            }
            Body::Learner { branches, .. } => drop(branches[0].modalities.remove(part)),
        }
        Self { name: format!("{}-without-{}", self.name, self.parts()[part]), body }
    }

    /// Every model of one learner in this one.
    pub fn learners(&self) -> Vec<&Self> {
        match &self.body {
            Body::Learner { .. } => vec![self],
            Body::Late { members, .. } => members.iter().flat_map(Self::learners).collect(),
        }
    }

    /// The bodies of [`Plan::learners`].
    pub fn leaves(&self) -> Vec<(&[Branch], &SearchSpace)> {
        let leaves = self.learners().into_iter().filter_map(|plan| match &plan.body {
            Body::Learner { branches, recipe } => Some((&branches[..], recipe)),
            Body::Late { .. } => None,
        });
        leaves.collect()
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.leaves()
            .into_iter()
            .flat_map(|(_, recipe)| recipe.preparation.branches.iter().flatten())
    }
}

/// Of a model that has a learner, and members that exist.
pub(super) fn recipe(workflow: &Workflow, model: &Model) -> SearchSpace {
    let branches = match &model.fusion {
        None => vec![model.steps.clone()],
        Some(fusion) => {
            let branch = |member: &String| {
                let mut steps = [&workflow.models[member].steps[..], &model.steps].concat();
                if !matches!(fusion, Fusion::Concatenate(_))
                    && steps.iter().all(|step| step.kind() != NORMALIZE)
                {
                    steps.push(
                        serde_json::from_value(serde_json::json!({ "kind": NORMALIZE }))
                            .expect("the step has defaults"),
                    );
                }
                steps
            };
            fusion.members().iter().map(branch).collect()
        }
    };
    let mix = match &model.fusion {
        Some(Fusion::EasyMkl(mkl)) => {
            Mix::EasyMkl { lambda: mkl.lambda.clone().unwrap_or(Hyper::Fixed(0.1)) }
        }
        _ => Mix::Concatenate,
    };
    let search = match model.search {
        Search::Grid => cv::Search::Grid,
        Search::Bayes => cv::Search::Bayes { evaluations: model.evaluations.unwrap_or(30) },
    };
    SearchSpace {
        preparation: Preparation { branches, mix },
        learners: model.learner.to_vec(),
        threshold: model.threshold,
        search,
    }
}

/// The most times that downsampling fits the recipe's learner on one training set.
pub fn most_draws(recipe: &SearchSpace) -> usize {
    let preparations = recipe.grid(1.0).preparations;
    let steps = preparations.iter().flat_map(|preparation| preparation.branches.iter().flatten());
    let draws = steps.filter_map(|step| match step {
        Step::Downsample(settings) if step.is_used() => Some(*settings.repeats.get()),
        _ => None,
    });
    draws.max().unwrap_or(1)
}

const NORMALIZE: &str = "normalize-kernel";

fn rule(fusion: &Fusion) -> Rule {
    let weights = |vote: &Vote| match (&vote.weight_grid, &vote.weights) {
        (Some(grid), _) => Weights::Grid(grid.clone()),
        (None, weights) => Weights::Fixed(
            vote.models
                .iter()
                .map(|member| weights.as_ref().map_or(1.0, |weights| weights[member]))
                .collect(),
        ),
    };
    match fusion {
        Fusion::SoftVote(vote) => Rule::SoftVote(weights(vote)),
        Fusion::DecisionVote(vote) => {
            Rule::DecisionVote { weights: weights(vote), scale: vote.scale.unwrap_or(true) }
        }
        Fusion::BinaryVote(vote) => Rule::BinaryVote(weights(vote)),
        Fusion::Stacking(stacking) => Rule::Stacking { c: stacking.c.unwrap_or(1.0) },
        _ => Rule::Best,
    }
}
