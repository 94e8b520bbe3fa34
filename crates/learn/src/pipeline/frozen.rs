//! This module holds fitted steps as they are saved, and their use on new subjects.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, concatenate, s};

use super::applied::AppliedStep;
use super::chain::FittedChain;
use super::tile_stream::TileStream;
use super::trained::Pass;
use crate::linalg;
use crate::source::Source;
use crate::step::tangent::Tangent;
use crate::step::{Batch, BatchFeatures, FittedStep, Parameters, StepError, StepRule, Tiles};
use crate::subjects::{Subjects, UnseenSite};

#[derive(Clone, Debug, PartialEq)]
pub struct FrozenSteps {
    pub width: usize,
    /// Each comes with its first column.
    pub tangents: Vec<(usize, Tangent)>,
    pub operations: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Step(FrozenStep),
    /// The matrix is new features × old ones.
    Project(Array2<f64>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FrozenStep {
    pub rule: StepRule,
    pub parameters: Array2<f64>,
    /// These are the training means that unseen sites are moved onto, if the step models sites.
    pub means: Option<Array2<f64>>,
}

impl FrozenSteps {
    pub(super) fn new(
        tangents: &[(usize, Tangent)],
        chain: &FittedChain,
        weights: Option<ArrayView1<f64>>,
    ) -> Self {
        // Operations are gathered from the last to the first. While they are linear and the same
        // for all features, the weighted sum moves ahead of them, and they act on it alone.
        let mut operations = Vec::new();
        let mut weights = weights.map(|weights| weights.to_owned());
        let ended = chain.ended.iter().rev().map(|(stream, mixing)| (stream, Some(mixing)));
        for (stream, mixing) in [(&chain.stream, None)].into_iter().chain(ended) {
            if let Some(mixing) = mixing {
                let mixing = match &weights {
                    Some(weights) => mixing.dot(weights).insert_axis(Axis(1)),
                    None => mixing.clone(),
                };
                let (loadings, centre) = components(stream, &mixing);
                operations.push(FrozenStep::shift(centre).into());
                match &mut weights {
                    Some(weights) => *weights = loadings.remove_axis(Axis(0)),
                    None => operations.push(Operation::Project(loadings)),
                }
            }
            for step in record(stream).into_iter().rev() {
                match weights.take() {
                    Some(later) if step.rule.folds() => {
                        let (earlier, step) = step.fold(later);
                        operations.extend(step.map(Operation::Step));
                        weights = Some(earlier);
                    }
                    later => operations.extend(later.map(sum).into_iter().chain([step.into()])),
                }
            }
        }
        operations.extend(weights.map(sum));
        operations.reverse();
        let width = chain.ended.first().map_or(&chain.stream, |(stream, _)| stream).input_width();
        Self { width, tangents: tangents.to_vec(), operations }
    }

    /// Returns whether a training subject's features follow from the parameters, as they do from
    /// the mean of a site of one.
    pub fn discloses(&self) -> bool {
        self.operations.iter().any(|operation| {
            matches!(operation, Operation::Step(step) if step.parameters.ncols() > 1 && step.rule.discloses())
        })
    }

    /// Returns the transformed features of `rows`. `unseen` name sites that training never saw.
    pub fn apply(
        &self,
        source: &dyn Source,
        subjects: &Subjects,
        rows: &[usize],
        unseen: &[UnseenSite],
    ) -> Result<Array2<f64>, StepError> {
        let covariances =
            self.tangents.iter().map(|(first, tangent)| *first..first + tangent.width());
        if source.width() != self.width || !covariances.eq(source.covariances()) {
            return Err(StepError(format!(
                "the model was trained on {} features, and these {} are not of the same kind",
                self.width,
                source.width()
            )));
        }
        let batch = Batch::new(subjects, rows.to_vec(), unseen);
        let mut stream = TileStream::of_source(source, rows, 0);
        for (first, tangent) in &self.tangents {
            let mut matrices = Array2::zeros((rows.len(), tangent.width()));
            source.read(rows, *first..first + tangent.width(), matrices.view_mut());
            tangent.embed(matrices.view_mut())?;
            stream.replace(*first, matrices);
        }
        for operation in &self.operations {
            match operation {
                Operation::Step(FrozenStep { rule, parameters, means }) => {
                    let parameters = Parameters::Table(parameters.clone());
                    let (fit, means) =
                        (FittedStep { rule: rule.clone(), parameters }, means.clone());
                    let features = BatchFeatures::Tiles(&stream);
                    let applied =
                        AppliedStep::new(fit, means.map(Parameters::Table), &batch, features)?;
                    stream.applied_steps.push(applied);
                }
                Operation::Project(loadings) => {
                    let mut scores = Array2::zeros((rows.len(), loadings.nrows()));
                    stream.sweep(&mut |columns, tile| {
                        let loadings = loadings.slice(s![.., columns]);
                        linalg::add_product(&mut scores, 1.0, tile.view(), loadings.t());
                    });
                    stream = TileStream::of_matrix(scores, 0);
                }
            }
        }
        Ok(stream.collect())
    }
}

impl From<FrozenStep> for Operation {
    fn from(step: FrozenStep) -> Self {
        Self::Step(step)
    }
}

impl FrozenStep {
    /// Subtracts `centre`.
    fn shift(centre: Array1<f64>) -> Self {
        let (rule, parameters) = StepRule::shift(centre);
        Self { rule, parameters, means: None }
    }

    /// Returns the weights that can come before this step in place of `later` after it, and what is
    /// then left of the step.
    fn fold(self, later: Array1<f64>) -> (Array1<f64>, Option<Self>) {
        let gains = self.rule.gains(self.parameters.view());
        let earlier = self.rule.back(&gains, later, |weight, gain| weight * gain);
        let summed = |table: &Array2<f64>| table.dot(&earlier).insert_axis(Axis(1));
        let left = match self.rule {
            StepRule::Regression(_) => {
                let means = self.means.as_ref().map(summed);
                Some(Self { rule: self.rule, parameters: summed(&self.parameters), means })
            }
            StepRule::Scaling(_) => {
                Some(Self::shift(summed(&self.parameters).slice_move(s![0, ..])))
            }
            _ => None,
        };
        (earlier, left)
    }
}

fn sum(weights: Array1<f64>) -> Operation {
    Operation::Project(weights.insert_axis(Axis(0)))
}

/// Returns the loadings that `mixing` makes of a stream's centred subjects, and the scores of their
/// mean.
fn components(stream: &TileStream, mixing: &Array2<f64>) -> (Array2<f64>, Array1<f64>) {
    let count = mixing.nrows();
    let centred = mixing - mixing.sum_axis(Axis(0)) / count as f64;
    let shares = Array2::from_elem((1, count), (count as f64).recip());
    let weights = concatenate![Axis(0), centred.t(), shares];
    let sums = Pass::over(stream, usize::MAX, weights.view()).sums;
    let centre = sums.slice(s![..-1, ..]).dot(&sums.slice(s![-1, ..]));
    (sums.slice_move(s![..-1, ..]), centre)
}

/// Returns a stream's steps with their parameters.
fn record(stream: &TileStream) -> Vec<FrozenStep> {
    let mut tiles = vec![[Vec::new(), Vec::new()]; stream.applied_steps.len()];
    let mut keep = |applied: usize, parameters: ArrayView2<f64>, means: Option<ArrayView2<f64>>| {
        tiles[applied][0].push(parameters.to_owned());
        tiles[applied][1].extend(means.map(|means| means.to_owned()));
    };
    stream.sweep_through(stream.applied_steps.len(), &mut keep, &mut |_, _| ());
    let join = |tiles: Vec<Array2<f64>>| {
        let views: Vec<_> = tiles.iter().map(|tile| tile.view()).collect();
        Some(concatenate(Axis(1), &views).ok()?.as_standard_layout().into_owned())
    };
    let save = |(applied, [parameters, means]): (&AppliedStep, [Vec<_>; 2])| FrozenStep {
        rule: applied.fit.rule.clone(),
        parameters: join(parameters).unwrap_or_default(),
        means: join(means),
    };
    stream.applied_steps.iter().zip(tiles).map(save).collect()
}
