//! This module takes one training set from its features, through the steps, to the learners'
//! decision values.

use std::borrow::Cow;
use std::rc::Rc;

use ndarray::{Array2, Array3, ArrayViewMut2, s};

use super::prepared::{InputForm, LARGEST_SHARED_FEATURES, Prepared, shared_prefix};
use super::search_space::{Candidate, Mix, Preparation};
use super::{Labellings, NestedCv};
use crate::fusion::mkl;
use crate::learner::{self, DecisionBlock, Learner, Recorder, Solving, Subset};
use crate::source::Source;
use crate::step::{Step, StepError};
use crate::subjects::Rows;
use crate::target::Label;
use crate::{pipeline, target};

/// This is a learner's input, and the weight of each branch in it.
type JoinedInput = (Rc<Prepared>, Vec<f64>);

type Settings = Vec<(&'static str, String)>;

/// This is a shared prefix, its form, and its outcome if that was worth keeping.
type SharedPrefix = (Vec<Step>, InputForm, Option<Rc<Prepared>>);

/// This makes one fit under a block of labellings. It remembers its latest work, which neighbouring
/// candidates mostly share.
pub(super) struct FoldFitter<'a> {
    cv: &'a NestedCv<'a>,
    fit: usize,
    rows: &'a Rows,
    labellings: &'a Labellings,
    begun: Vec<Option<SharedPrefix>>,
    /// This is the latest input, with the labelling that it was made for if it read one.
    joined: Option<(Preparation, InputForm, Option<usize>, JoinedInput)>,
}

impl<'a> FoldFitter<'a> {
    pub fn new(
        cv: &'a NestedCv<'a>,
        fit: usize,
        rows: &'a Rows,
        labellings: &'a Labellings,
    ) -> Self {
        let begun = vec![None; cv.space.preparation.branches.len()];
        Self { cv, fit, rows, labellings, begun, joined: None }
    }

    /// Returns the held-out values of `points`, which are of one kind, under the labellings
    /// numbered `which`.
    pub fn decide(
        &mut self,
        preparation: &Preparation,
        points: &[Learner],
        which: &[usize],
    ) -> Result<DecisionBlock, StepError> {
        let outputs = self.cv.objective.target.outputs();
        let shape = (which.len(), points.len(), self.rows.held.len() * outputs);
        let unconverged = vec![0; which.len()];
        if self.rows.train.is_empty() || self.rows.held.is_empty() {
            return Ok(DecisionBlock { values: Array3::from_elem(shape, f64::NAN), unconverged });
        }
        let form = self.cv.strategy.form(&points[0]);
        if !preparation.reads_labels() && self.samples(preparation, which[0]).is_none() {
            let (prepared, _) = self.join(preparation, form, which[0])?;
            let is_observed = self.labellings.is_observed;
            let solving = if is_observed { Solving::Alone } else { self.cv.strategy.permuted };
            return Ok(self.fit_together(points, &prepared, which, solving));
        }
        let mut all = DecisionBlock { values: Array3::zeros(shape), unconverged };
        let train = self.rows.train.len();
        let held: Vec<usize> = (train..train + self.rows.held.len()).collect();
        for (place, &labelling) in which.iter().enumerate() {
            let mut add = |first: usize, found: DecisionBlock, weight: f64| {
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
                let (prepared, _) = self.join(preparation, form, labelling)?;
                add(0, self.fit_together(points, &prepared, &[labelling], Solving::Alone), 1.0);
            }
        }
        Ok(all)
    }

    fn fit_together(
        &self,
        points: &[Learner],
        prepared: &Prepared,
        which: &[usize],
        solving: Solving,
    ) -> DecisionBlock {
        let responses =
            self.labellings.responses(self.cv.objective.target).select(which, &self.rows.train);
        learner::decide(points, prepared.input(), &responses, solving, self.cv.seed)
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
        let (prepared, _) = self.join(preparation, self.cv.strategy.form(&points[0]), labelling)?;
        let (target, labels) = (self.cv.objective.target, &self.labels(labelling));
        learner::decide_subsets(
            points,
            prepared.input(),
            target,
            labels,
            subsets,
            self.cv.seed,
            record,
        );
        Ok(())
    }

    /// Returns the learner's settings as they came out, and the branches' weights.
    pub fn inspect(
        &mut self,
        candidate: &Candidate,
        labelling: usize,
    ) -> Result<(Settings, Vec<f64>), StepError> {
        let (prepared, mix) = self.join(
            &candidate.preparation,
            self.cv.strategy.form(&candidate.learner),
            labelling,
        )?;
        Ok((candidate.learner.settings(prepared.input(), self.rows.train.len()), mix))
    }

    /// Returns whether the training subjects' responses differ under this labelling.
    pub fn can_learn(&self, labelling: usize) -> bool {
        target::varies(&self.labellings.all[labelling], &self.rows.train)
    }

    /// Returns the labels of the training subjects.
    fn labels(&self, labelling: usize) -> Vec<Label> {
        let labels = &self.labellings.all[labelling];
        self.rows.train.iter().map(|&subject| labels[subject]).collect()
    }

    fn samples(&self, preparation: &Preparation, labelling: usize) -> Option<Vec<Vec<usize>>> {
        let labels = preparation.downsamples().then(|| self.labels(labelling))?;
        preparation.samples(self.cv.subjects, self.rows, &labels, self.cv.seed)
    }

    fn join(
        &mut self,
        preparation: &Preparation,
        form: InputForm,
        labelling: usize,
    ) -> Result<JoinedInput, StepError> {
        let read = preparation.reads_labels().then_some(labelling);
        if let Some((.., joined)) = self
            .joined
            .as_ref()
            .filter(|last| (&last.0, last.1, last.2) == (preparation, form, read))
        {
            return Ok(joined.clone());
        }
        self.joined = None;
        let branches = preparation.branches.iter().enumerate();
        let mut branches = branches
            .map(|(branch, steps)| self.finish(branch, steps, form, labelling))
            .collect::<Result<Vec<_>, _>>()?;
        let mut mix = vec![1.0; branches.len()];
        let prepared = if branches.len() == 1 {
            branches.remove(0)
        } else {
            if let (Mix::EasyMkl { lambda }, true) = (&preparation.mix, self.can_learn(labelling)) {
                let grams = branches.iter().filter_map(|prepared| match &**prepared {
                    Prepared::Gram(gram) => Some(gram),
                    Prepared::Features(_) => None,
                });
                let cases = target::cases(&self.labels(labelling));
                mix = mkl::weights(&grams.collect::<Vec<_>>(), &cases, *lambda.get());
            }
            Rc::new(Prepared::join(
                branches.iter().map(|prepared| Cow::Borrowed(&**prepared)).collect(),
                &mix,
            ))
        };
        self.joined = Some((preparation.clone(), form, read, (prepared.clone(), mix.clone())));
        Ok((prepared, mix))
    }

    /// Returns a branch after all its steps.
    fn finish(
        &mut self,
        branch: usize,
        steps: &[Step],
        wanted: InputForm,
        labelling: usize,
    ) -> Result<Rc<Prepared>, StepError> {
        let (prefix, form) = shared_prefix(steps, wanted, self.labellings.is_observed);
        if !self.begun[branch].as_ref().is_some_and(|last| (&last.0[..], last.1) == (prefix, form))
        {
            self.begun[branch] =
                Some((prefix.to_vec(), form, self.begin(branch, prefix, form, labelling)?));
        }
        let (subjects, rows, labels) = (self.cv.subjects, self.rows, &self.labels(labelling));
        let Some((.., Some(begun))) = &self.begun[branch] else {
            return Prepared::of(
                wanted,
                steps,
                self.cv.supply.source(branch)?,
                subjects,
                rows,
                labels,
            )
            .map(Rc::new);
        };
        let (rest, begun) = (&steps[prefix.len()..], begun.clone());
        if rest.is_empty() && form == wanted {
            return Ok(begun);
        }
        if let Prepared::Features(features) = &*begun {
            let source = FitFeatures::new(features, rows);
            return Prepared::of(wanted, rest, &source, subjects, rows, labels).map(Rc::new);
        }
        // One labelling seldom needs the kernel again, and can then cut it from the whole once more.
        let is_cut = prefix.is_empty() && self.cv.supply.has_whole_kernel(branch);
        if is_cut && self.labellings.all.len() == 1 {
            self.begun[branch] = None;
        }
        let Prepared::Gram(gram) = Rc::unwrap_or_clone(begun) else {
            unreachable!("features have been dealt with")
        };
        Ok(Rc::new(Prepared::Gram(pipeline::on_gram(rest, gram, subjects, rows, labels)?)))
    }

    fn begin(
        &self,
        branch: usize,
        prefix: &[Step],
        form: InputForm,
        labelling: usize,
    ) -> Result<Option<Rc<Prepared>>, StepError> {
        if let Some(prepared) = self.cv.supply.ready(branch, prefix, form, self.fit, self.rows) {
            return Ok(Some(Rc::new(prepared)));
        }
        let source = self.cv.supply.source(branch)?;
        let cells = (self.rows.train.len() + self.rows.held.len()) * source.width();
        // Few features are held whole by the learner anyway.
        let is_bulky = cells > LARGEST_SHARED_FEATURES && !self.cv.strategy.few_features;
        if form == InputForm::Features && is_bulky {
            return Ok(None);
        }
        Ok(Some(Rc::new(Prepared::of(
            form,
            prefix,
            source,
            self.cv.subjects,
            self.rows,
            &self.labels(labelling),
        )?)))
    }
}

/// These are a fit's transformed rows, found by subject as the untransformed ones are.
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
