//! One training set: from features, through steps, to learners' decision values.

use std::rc::Rc;

use ndarray::{Array2, Array3, ArrayViewMut2, Axis, concatenate, s};
use serde::{Deserialize, Serialize};

use super::NestedCv;
use super::search_space::{Candidate, Mix, Preparation};
use crate::fusion::mkl;
use crate::gram::Gram;
use crate::learner::{self, Decisions, Input, Learner, Recorder, Subset};
use crate::pipeline;
use crate::source::Source;
use crate::step::{Step, StepError};
use crate::subjects::Rows;

/// Transformed features of more cells than this (64 MB) are recomputed rather than kept.
pub const LARGEST_SHARED_FEATURES: usize = 8 << 20;

/// The features of each branch, and whatever has been computed from them already.
pub trait Supply {
    fn source(&self, branch: usize) -> Result<&dyn Source, StepError>;

    /// Whether the kernel of any fit without steps is part of one kernel of all subjects.
    fn has_whole_kernel(&self, branch: usize) -> bool;

    /// The outcome of `steps`, a [`shared_prefix`], for fit number `fit`, if it is at hand.
    fn ready(
        &self,
        branch: usize,
        steps: &[Step],
        form: Form,
        fit: usize,
        rows: &Rows,
    ) -> Option<Stage>;
}

/// A fit's rows, part of the way through the steps.
#[derive(Clone, Debug)]
pub enum Stage {
    Gram(Gram),
    Features(Array2<f64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    Gram,
    Features,
}

/// The steps whose outcome a fit can share among labellings and candidates, and its form.
///
/// `wanted` is what the learner takes. With `observed` there is one labelling, so steps that read
/// it can be shared too.
pub fn shared_prefix(steps: &[Step], wanted: Form, observed: bool) -> (&[Step], Form) {
    let (head, _) = pipeline::split(steps);
    if wanted == Form::Gram && (observed || !pipeline::reads_labels(head)) {
        return (head, Form::Gram);
    }
    let blind =
        (0..steps.len()).take_while(|&last| !pipeline::reads_labels(&steps[..=last])).count();
    (&steps[..blind], Form::Features)
}

impl Form {
    pub fn taken_by(learner: &Learner) -> Self {
        if learner.needs_features() { Self::Features } else { Self::Gram }
    }
}

impl Stage {
    pub fn of(
        form: Form,
        steps: &[Step],
        source: &dyn Source,
        subjects: &crate::subjects::Subjects,
        rows: &Rows,
        labels: &[bool],
    ) -> Result<Self, StepError> {
        Ok(match form {
            Form::Gram => Self::Gram(pipeline::gram(steps, source, subjects, rows, labels)?),
            Form::Features => {
                Self::Features(pipeline::features(steps, source, subjects, rows, labels)?)
            }
        })
    }

    fn input(&self) -> Input<'_> {
        match self {
            Self::Gram(gram) => Input::Gram(gram),
            Self::Features(features) => Input::Features(features.view()),
        }
    }
}

/// A learner's input, and the weight of each branch in it.
type Joined = (Rc<Stage>, Vec<f64>);

type Settings = Vec<(&'static str, String)>;

/// A shared prefix, its form, and its outcome if that was worth keeping.
type Begun = (Vec<Step>, Form, Option<Rc<Stage>>);

/// One fit under a block of labellings. It remembers its latest work, which neighbouring
/// candidates mostly share.
pub(super) struct FoldFitter<'a> {
    nest: &'a NestedCv<'a>,
    fit: usize,
    rows: &'a Rows,
    /// Labellings × training subjects.
    labellings: Array2<bool>,
    begun: Vec<Option<Begun>>,
    /// With the labelling that it was made for, if it read one.
    joined: Option<(Preparation, Form, Option<usize>, Joined)>,
}

impl<'a> FoldFitter<'a> {
    pub fn new(
        nest: &'a NestedCv<'a>,
        fit: usize,
        rows: &'a Rows,
        labellings: &[Vec<bool>],
    ) -> Self {
        let labels = labellings
            .iter()
            .flat_map(|labels| rows.train.iter().map(|&subject| labels[subject]))
            .collect();
        let labellings = Array2::from_shape_vec((labellings.len(), rows.train.len()), labels)
            .expect("a label per subject");
        Self {
            nest,
            fit,
            rows,
            labellings,
            begun: vec![None; nest.recipe.preparation.branches.len()],
            joined: None,
        }
    }

    /// The held-out values of `points`, which are of one kind, under the labellings numbered `which`.
    pub fn decide(
        &mut self,
        preparation: &Preparation,
        points: &[Learner],
        which: &[usize],
    ) -> Result<Decisions, StepError> {
        let shape = (which.len(), points.len(), self.rows.held.len());
        let unconverged = vec![0; which.len()];
        if self.rows.train.is_empty() || self.rows.held.is_empty() {
            return Ok(Decisions { values: Array3::from_elem(shape, f64::NAN), unconverged });
        }
        let form = Form::taken_by(&points[0]);
        if !self.reads_labels(preparation) && self.samples(preparation, which[0]).is_none() {
            let (stage, _) = self.join(preparation, form, which[0])?;
            let some = (which.len() < self.labellings.nrows())
                .then(|| self.labellings.select(Axis(0), which));
            return Ok(learner::decide(
                points,
                stage.input(),
                some.as_ref().unwrap_or(&self.labellings).view(),
                self.nest.seed,
            ));
        }
        let mut all = Decisions { values: Array3::zeros(shape), unconverged };
        let train = self.rows.train.len();
        let held: Vec<usize> = (train..train + self.rows.held.len()).collect();
        for (place, &labelling) in which.iter().enumerate() {
            let mut add = |first: usize, found: Decisions, weight: f64| {
                let part = s![place..=place, first..first + found.values.dim().1, ..];
                all.values.slice_mut(part).scaled_add(weight, &found.values);
                all.unconverged[place] += found.unconverged[0];
            };
            if let Some(samples) = self.samples(preparation, labelling) {
                let subsets: Vec<_> =
                    samples.iter().map(|train| Subset { train, held: &held }).collect();
                let weight = 1.0 / samples.len() as f64;
                let record = &mut |_, first, found| add(first, found, weight);
                self.decide_subsets(preparation, points, labelling, &subsets, record)?;
            } else {
                let (stage, _) = self.join(preparation, form, labelling)?;
                let labels = self.labellings.slice(s![labelling..=labelling, ..]);
                add(0, learner::decide(points, stage.input(), labels, self.nest.seed), 1.0);
            }
        }
        Ok(all)
    }

    /// Fits `points` on subsets of the training subjects, after steps that saw all of them.
    pub fn decide_subsets(
        &mut self,
        preparation: &Preparation,
        points: &[Learner],
        labelling: usize,
        subsets: &[Subset],
        record: &mut Recorder,
    ) -> Result<(), StepError> {
        let (stage, _) = self.join(preparation, Form::taken_by(&points[0]), labelling)?;
        let (labels, seed) = (self.labels(labelling), self.nest.seed);
        learner::decide_subsets(points, stage.input(), labels, subsets, seed, record);
        Ok(())
    }

    /// The learner's settings as they came out, and the branches' weights.
    pub fn inspect(
        &mut self,
        candidate: &Candidate,
        labelling: usize,
    ) -> Result<(Settings, Vec<f64>), StepError> {
        let (stage, mix) =
            self.join(&candidate.preparation, Form::taken_by(&candidate.learner), labelling)?;
        Ok((candidate.learner.settings(stage.input(), self.rows.train.len()), mix))
    }

    pub fn has_both_classes(&self, labelling: usize) -> bool {
        self.labels(labelling).contains(&true) && self.labels(labelling).contains(&false)
    }

    fn labels(&self, labelling: usize) -> &[bool] {
        self.labellings.row(labelling).to_slice().expect("labellings are in row order")
    }

    fn reads_labels(&self, preparation: &Preparation) -> bool {
        preparation.mix != Mix::Concatenate
            || preparation.branches.iter().any(|steps| pipeline::reads_labels(steps))
    }

    fn samples(&self, preparation: &Preparation, labelling: usize) -> Option<Vec<Vec<usize>>> {
        let of_branch = |steps: &Vec<Step>| {
            pipeline::samples(
                steps,
                self.nest.subjects,
                self.rows,
                self.labels(labelling),
                self.nest.seed,
            )
        };
        preparation.branches.iter().find_map(of_branch)
    }

    fn join(
        &mut self,
        preparation: &Preparation,
        form: Form,
        labelling: usize,
    ) -> Result<Joined, StepError> {
        let read = self.reads_labels(preparation).then_some(labelling);
        if let Some((.., joined)) = self
            .joined
            .as_ref()
            .filter(|last| (&last.0, last.1, last.2) == (preparation, form, read))
        {
            return Ok(joined.clone());
        }
        self.joined = None;
        let branches = preparation.branches.iter().enumerate();
        let mut stages = branches
            .map(|(branch, steps)| self.finish(branch, steps, form, labelling))
            .collect::<Result<Vec<_>, _>>()?;
        let mut mix = vec![1.0; stages.len()];
        let grams: Vec<&Gram> = stages
            .iter()
            .filter_map(|stage| if let Stage::Gram(gram) = &**stage { Some(gram) } else { None })
            .collect();
        let stage = if stages.len() == 1 {
            stages.remove(0)
        } else if form == Form::Gram {
            if let (Mix::EasyMkl { lambda }, true) =
                (&preparation.mix, self.has_both_classes(labelling))
            {
                mix = mkl::weights(&grams, self.labels(labelling), *lambda.get());
            }
            let mut weighted =
                grams.iter().zip(&mix).map(|(&gram, &weight)| gram.clone().scaled(weight));
            let mut sum = weighted.next().expect("a model has a branch");
            weighted.for_each(|gram| sum.concatenate(&gram));
            Rc::new(Stage::Gram(sum))
        } else {
            let views: Vec<_> = stages
                .iter()
                .filter_map(|stage| {
                    if let Stage::Features(features) = &**stage {
                        Some(features.view())
                    } else {
                        None
                    }
                })
                .collect();
            let features = concatenate(Axis(1), &views).expect("branches have the same rows");
            Rc::new(Stage::Features(features.as_standard_layout().into_owned()))
        };
        self.joined = Some((preparation.clone(), form, read, (stage.clone(), mix.clone())));
        Ok((stage, mix))
    }

    /// A branch after all its steps.
    fn finish(
        &mut self,
        branch: usize,
        steps: &[Step],
        wanted: Form,
        labelling: usize,
    ) -> Result<Rc<Stage>, StepError> {
        let (prefix, form) = shared_prefix(steps, wanted, self.nest.observed);
        if !self.begun[branch].as_ref().is_some_and(|last| (&last.0[..], last.1) == (prefix, form))
        {
            self.begun[branch] =
                Some((prefix.to_vec(), form, self.begin(branch, prefix, form, labelling)?));
        }
        let (subjects, rows, labels) = (self.nest.subjects, self.rows, self.labels(labelling));
        let Some((.., Some(begun))) = &self.begun[branch] else {
            return Stage::of(
                wanted,
                steps,
                self.nest.supply.source(branch)?,
                subjects,
                rows,
                labels,
            )
            .map(Rc::new);
        };
        let rest = &steps[prefix.len()..];
        Ok(match &**begun {
            _ if rest.is_empty() && form == wanted => begun.clone(),
            Stage::Gram(gram) => {
                Rc::new(Stage::Gram(pipeline::on_gram(rest, gram, subjects, rows, labels)?))
            }
            Stage::Features(features) => Rc::new(Stage::of(
                wanted,
                rest,
                &FitFeatures::new(features, rows),
                subjects,
                rows,
                labels,
            )?),
        })
    }

    fn begin(
        &self,
        branch: usize,
        prefix: &[Step],
        form: Form,
        labelling: usize,
    ) -> Result<Option<Rc<Stage>>, StepError> {
        if let Some(stage) = self.nest.supply.ready(branch, prefix, form, self.fit, self.rows) {
            return Ok(Some(Rc::new(stage)));
        }
        let source = self.nest.supply.source(branch)?;
        let cells = (self.rows.train.len() + self.rows.held.len()) * source.width();
        if form == Form::Features && cells > LARGEST_SHARED_FEATURES {
            return Ok(None);
        }
        Ok(Some(Rc::new(Stage::of(
            form,
            prefix,
            source,
            self.nest.subjects,
            self.rows,
            self.labels(labelling),
        )?)))
    }
}

/// A fit's transformed rows, found by subject as the untransformed ones are.
struct FitFeatures<'a> {
    features: &'a Array2<f64>,
    row_of: Vec<usize>,
}

impl<'a> FitFeatures<'a> {
    fn new(features: &'a Array2<f64>, rows: &Rows) -> Self {
        let subjects = rows.all();
        let mut row_of = vec![0; subjects.iter().max().map_or(0, |last| last + 1)];
        subjects.iter().enumerate().for_each(|(row, &subject)| row_of[subject] = row);
        Self { features, row_of }
    }
}

impl Source for FitFeatures<'_> {
    fn width(&self) -> usize {
        self.features.ncols()
    }

    fn has_gaps(&self) -> bool {
        false
    }

    fn read(&self, subjects: &[usize], columns: std::ops::Range<usize>, tile: ArrayViewMut2<f64>) {
        let rows: Vec<usize> = subjects.iter().map(|&subject| self.row_of[subject]).collect();
        self.features.read(&rows, columns, tile);
    }
}
