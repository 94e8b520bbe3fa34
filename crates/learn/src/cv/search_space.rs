//! This module holds a model with its open choices, and the candidates that it stands for.

use serde::{Deserialize, Serialize};

use crate::hyper::{self, Axis, Extent, Hyper, Tunable};
use crate::learner::Learner;
use crate::objective::Threshold;
use crate::pipeline;
use crate::random::Seed;
use crate::step::Step;
use crate::subjects::{Rows, Subjects, UnseenSite};
use crate::target::{Label, TWO_CLASSES, Targets};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchSpace {
    pub preparation: Preparation,
    /// The inner loop chooses among these.
    pub learners: Vec<Learner>,
    pub threshold: Threshold,
    pub search: SearchMethod,
}

/// This makes a learner's input, from steps on each branch of features and a way to join the
/// branches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preparation {
    pub branches: Vec<Vec<Step>>,
    pub mix: Mix,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mix {
    /// The features stand side by side, which sums their kernels.
    Concatenate,
    EasyMkl {
        lambda: Hyper<f64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SearchMethod {
    Grid,
    Bayes { evaluations: usize },
}

/// This is a point of a search space, with every choice made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub preparation: Preparation,
    pub learner: Learner,
}

/// Candidate `p · learners.len() + l` is preparation `p` with learner `l`.
pub struct Grid {
    pub preparations: Vec<Preparation>,
    pub learners: Vec<Learner>,
}

/// This says where a hyperparameter is found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Address {
    /// This is the branch, and the step in it.
    pub step: Option<(usize, usize)>,
    pub kind: &'static str,
    pub key: &'static str,
}

impl Grid {
    pub fn candidates(&self) -> usize {
        self.preparations.len() * self.learners.len()
    }

    pub fn candidate(&self, index: usize) -> Candidate {
        let (preparation, learner) = (index / self.learners.len(), index % self.learners.len());
        Candidate {
            preparation: self.preparations[preparation].clone(),
            learner: self.learners[learner].clone(),
        }
    }
}

impl SearchSpace {
    /// Returns the grid search of one learner after one list of steps, with the default threshold.
    pub fn new(steps: Vec<Step>, learner: Learner) -> Self {
        let preparation = Preparation { branches: vec![steps], mix: Mix::Concatenate };
        Self {
            preparation,
            learners: vec![learner],
            threshold: Threshold::default(),
            search: SearchMethod::Grid,
        }
    }

    /// Lists the name of each step, mix and learner with the targets that it takes.
    pub fn targets(&self) -> impl Iterator<Item = (&'static str, Targets)> {
        let steps = self.preparation.branches.iter().flatten().filter(|step| step.is_used());
        let mix = match self.preparation.mix {
            Mix::Concatenate => None,
            Mix::EasyMkl { .. } => Some(("easy-mkl", TWO_CLASSES)),
        };
        let learners = self.learners.iter().map(|learner| (learner.kind(), learner.targets()));
        steps.map(|step| (step.kind(), step.targets())).chain(mix).chain(learners)
    }
    /// Returns every combination of the grids, with ranges fixed at `position`, from 0 to 1.
    pub fn grid(&self, position: f64) -> Grid {
        fn close<T: Tunable>(mut open: T, position: f64) -> T {
            open.axes(&mut |_, axis| {
                if axis.extent() == Extent::Range {
                    axis.place(position);
                }
            });
            open
        }
        Grid {
            preparations: hyper::grid(&self.preparation)
                .into_iter()
                .map(|open| close(open, position))
                .collect(),
            learners: self
                .learners
                .iter()
                .flat_map(hyper::grid)
                .map(|open| close(open, position))
                .collect(),
        }
    }

    /// Returns an upper bound on the number of candidates on the grid, without listing them.
    pub fn grid_size(&self) -> f64 {
        let size = |(preparation, learner): (&Preparation, &Learner)| {
            let mut size = 1.0;
            Candidate { preparation: preparation.clone(), learner: learner.clone() }.visit(
                &mut |_, axis| {
                    if let Extent::Grid(entries) = axis.extent() {
                        size *= entries as f64;
                    }
                },
            );
            size
        };
        self.learners.iter().map(|learner| size((&self.preparation, learner))).sum()
    }

    /// Returns how many candidates the search tries, at most.
    pub fn tries(&self) -> f64 {
        match self.search {
            SearchMethod::Grid => self.grid_size(),
            SearchMethod::Bayes { evaluations } => evaluations as f64,
        }
    }

    pub fn has_range(&self) -> bool {
        self.open_axes().iter().any(|&(_, extent)| extent == Extent::Range)
    }

    /// Returns whether the model itself needs out-of-fold values.
    pub fn tunes(&self) -> bool {
        self.threshold == Threshold::Midpoint
            || self.has_range()
            || self.grid_size() > 1.0
            || self.learners.iter().any(Learner::wants_calibration)
    }

    /// Returns whether the model [tunes](Self::tunes), or needs out-of-fold values to centre unseen
    /// sites on.
    pub fn needs_inner_loop(&self, centres_sites: bool) -> bool {
        self.tunes() || (centres_sites && self.preparation.models_sites())
    }

    /// Returns the hyperparameters that a search sets, over all learners.
    pub(super) fn open_axes(&self) -> Vec<(Address, Extent)> {
        let mut open = Vec::new();
        for learner in 0..self.learners.len() {
            self.with_learner(learner).visit(&mut |address, axis| {
                if axis.extent() != Extent::Fixed && !open.contains(&(address, axis.extent())) {
                    open.push((address, axis.extent()));
                }
            });
        }
        open
    }

    /// Returns the candidate that has this learner, with its hyperparameters still open.
    pub(super) fn with_learner(&self, learner: usize) -> Candidate {
        Candidate { preparation: self.preparation.clone(), learner: self.learners[learner].clone() }
    }
}

impl Candidate {
    pub(super) fn visit(&mut self, visit: &mut dyn FnMut(Address, &mut dyn Axis)) {
        self.preparation.visit(visit);
        let kind = self.learner.kind();
        self.learner.axes(&mut |key, axis| visit(Address { step: None, kind, key }, axis));
    }
}

impl Preparation {
    pub fn downsamples(&self) -> bool {
        self.branches.iter().flatten().any(Step::downsamples)
    }

    /// Returns whether any step estimates something per site.
    pub fn models_sites(&self) -> bool {
        self.branches.iter().flatten().any(Step::models_sites)
    }

    /// Returns the unseen sites whose decision values may be centred. Only steps that model sites
    /// move a site's mean, so without them there is nothing to correct.
    pub fn centred<'a>(&self, unseen: &'a [UnseenSite]) -> &'a [UnseenSite] {
        if self.models_sites() { unseen } else { &[] }
    }

    /// Returns whether the learner's input depends on the labels.
    pub fn reads_labels(&self) -> bool {
        self.mix != Mix::Concatenate
            || self.branches.iter().any(|steps| pipeline::reads_labels(steps))
    }

    /// Returns the [`pipeline::samples`] of the first branch that downsamples.
    pub fn samples(
        &self,
        subjects: &Subjects,
        rows: &Rows,
        labels: &[Label],
        seed: Seed,
    ) -> Option<Vec<Vec<usize>>> {
        self.branches
            .iter()
            .find_map(|steps| pipeline::samples(steps, subjects, rows, labels, seed))
    }

    fn visit(&mut self, visit: &mut dyn FnMut(Address, &mut dyn Axis)) {
        for (branch, steps) in self.branches.iter_mut().enumerate() {
            for (place, step) in steps.iter_mut().enumerate() {
                let kind = step.kind();
                step.axes(&mut |key, axis| {
                    visit(Address { step: Some((branch, place)), kind, key }, axis)
                });
            }
        }
        if let Mix::EasyMkl { lambda } = &mut self.mix {
            visit(Address { step: None, kind: "easy-mkl", key: "lambda" }, lambda);
        }
    }
}

impl Tunable for Preparation {
    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        self.visit(&mut |address, axis| visit(address.key, axis));
    }
}
