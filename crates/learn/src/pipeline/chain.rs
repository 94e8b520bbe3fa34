//! This module fits one step after another, each on what the earlier ones leave.

use ndarray::{Array2, Axis};

use super::applied::{AppliedStep, training_means};
use super::tile_stream::TileStream;
use crate::gram::Gram;
use crate::learner::has_few_features;
use crate::source::Source;
use crate::step::tangent::Tangent;
use crate::step::{Batch, BatchFeatures, Step, StepError, Tiles, Training, fill};
use crate::subjects::{Rows, Subjects};
use crate::target::Label;

pub(super) struct ChainFitter<'a> {
    pub batch: Batch<'a>,
    pub train: usize,
    labels: &'a [Label],
    /// This says whether the fit will be kept for subjects who are yet to come.
    open: bool,
}

impl<'a> ChainFitter<'a> {
    pub fn new(
        subjects: &'a Subjects,
        rows: &Rows,
        labels: &'a [Label],
        open: bool,
    ) -> Result<Self, StepError> {
        if rows.train.is_empty() {
            return Err(StepError("there is no training subject to fit the steps on".to_owned()));
        }
        let batch = Batch::new(subjects, rows.all(), &rows.unseen);
        Ok(Self { batch, train: rows.train.len(), labels, open })
    }

    /// Returns the source with its covariances embedded and its gaps filled.
    pub fn start<'s>(
        &self,
        source: &'s dyn Source,
    ) -> Result<(FittedChain<'s>, Vec<(usize, Tangent)>), StepError> {
        let mut stream = TileStream::of_source(source, &self.batch.rows, self.train);
        let mut tangents = Vec::new();
        for columns in source.covariances() {
            let mut matrices = Array2::zeros((self.batch.rows.len(), columns.len()));
            source.read(&self.batch.rows, columns.clone(), matrices.view_mut());
            let (train, held) = matrices.view_mut().split_at(Axis(0), self.train);
            let tangent = Tangent::fit(train)?;
            tangent.embed(held)?;
            tangents.push((columns.start, tangent));
            stream.replace(columns.start, matrices);
        }
        if self.open || source.has_gaps() {
            let applied =
                AppliedStep::new(fill::fit(), None, &self.batch, BatchFeatures::Tiles(&stream))?;
            stream.applied_steps.push(applied);
        }
        Ok((FittedChain::of(stream), tangents))
    }

    fn applied(
        &self,
        step: &Step,
        features: BatchFeatures,
    ) -> Result<Option<AppliedStep>, StepError> {
        let labels = if step.reads_labels() { self.labels } else { &[] };
        let training = Training::new(&self.batch, self.train, labels, features, self.open);
        let Some(fit) = step.fit(&training)? else { return Ok(None) };
        let aligns = step.models_sites() && (self.open || !self.batch.unseen.is_empty());
        let means = aligns.then(|| training_means(self.train));
        AppliedStep::new(fit, means, &self.batch, features).map(Some)
    }

    pub fn on_features(&self, steps: &[Step], chain: &mut FittedChain) -> Result<(), StepError> {
        for step in steps {
            let applied = self.applied(step, BatchFeatures::Tiles(&chain.stream))?;
            chain.stream.applied_steps.extend(applied);
            if let Some(pca) = step.pca() {
                let scores = match has_few_features(self.train, chain.stream.width()) {
                    true => pca.scores_of_features(chain.stream.collect(), self.train),
                    false => pca.scores(&chain.stream.gram(), self.train),
                };
                chain.restart(scores?);
            }
        }
        Ok(())
    }

    /// Runs a tail of [`super::split`].
    pub fn on_gram(
        &self,
        tail: &[Step],
        chain: &mut FittedChain,
        mut gram: Gram,
    ) -> Result<Gram, StepError> {
        for (index, step) in tail.iter().enumerate() {
            if let Some(applied) = self.applied(step, BatchFeatures::Gram(&gram))? {
                applied.map(&mut gram, self.train);
                chain.stream.applied_steps.push(applied);
            }
            if let Some(pca) = step.pca() {
                chain.restart(pca.scores(&gram, self.train)?);
                return self.gram(&tail[index + 1..], chain, None);
            }
        }
        Ok(gram)
    }

    /// `known` is the Gram matrix after the head, if it is at hand.
    pub fn gram(
        &self,
        steps: &[Step],
        chain: &mut FittedChain,
        known: Option<Gram>,
    ) -> Result<Gram, StepError> {
        let (head, tail) = super::split(steps);
        self.on_features(head, chain)?;
        let gram = known.unwrap_or_else(|| chain.stream.gram());
        if !gram.products.diag().sum().is_finite() {
            return Err(StepError::overflow());
        }
        self.on_gram(tail, chain, gram)
    }
}

/// These are the steps that have been fitted so far. Each PCA ends a stream, and starts one on its
/// scores.
pub(super) struct FittedChain<'a> {
    /// Each comes with the matrix that mixes the stream's centred training subjects into the
    /// loadings.
    pub ended: Vec<(TileStream<'a>, Array2<f64>)>,
    pub stream: TileStream<'a>,
}

impl<'a> FittedChain<'a> {
    pub fn of(stream: TileStream<'a>) -> Self {
        Self { ended: Vec::new(), stream }
    }

    fn restart(&mut self, [scores, mixing]: [Array2<f64>; 2]) {
        let stream = TileStream::of_matrix(scores, mixing.nrows());
        self.ended.push((std::mem::replace(&mut self.stream, stream), mixing));
    }
}
