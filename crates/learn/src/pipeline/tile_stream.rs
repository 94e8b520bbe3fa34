//! This module passes a batch's features through the steps, one tile of columns at a time.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

use super::applied::AppliedStep;
use crate::gram::{Accumulator, Gram};
use crate::source::Source;
use crate::step::{StepRule, Tiles, Visitor};
use crate::tile::TILE;

/// Nothing is kept between sweeps: each reads the source again, and runs every step.
pub(crate) struct TileStream<'a> {
    source: Option<(&'a dyn Source, Vec<usize>)>,
    /// These are columns that are held in memory in place of the source's, by the index of the
    /// first.
    held: Vec<(usize, Array2<f64>)>,
    shape: (usize, usize),
    /// So many subjects come first, and are the training subjects.
    train: usize,
    pub(super) applied_steps: Vec<AppliedStep>,
}

/// Receives a step's index, and its parameters and means for a tile.
pub(super) type ParameterRecorder<'a> =
    dyn FnMut(usize, ArrayView2<f64>, Option<ArrayView2<f64>>) + 'a;

impl<'a> TileStream<'a> {
    pub(super) fn of_source(source: &'a dyn Source, rows: &[usize], train: usize) -> Self {
        let shape = (rows.len(), source.width());
        let source = Some((source, rows.to_vec()));
        Self { source, held: Vec::new(), shape, train, applied_steps: Vec::new() }
    }

    pub(super) fn of_matrix(features: Array2<f64>, train: usize) -> Self {
        let shape = features.dim();
        Self { source: None, held: vec![(0, features)], shape, train, applied_steps: Vec::new() }
    }

    /// Puts `values` in place of the source's columns from `first` on. Calls go from left to right.
    pub(super) fn replace(&mut self, first: usize, values: Array2<f64>) {
        self.held.push((first, values));
    }

    pub(super) fn width_after(&self, depth: usize) -> usize {
        self.applied_steps[..depth]
            .iter()
            .fold(self.shape.1, |width, applied| applied.fit.rule.width(width))
    }

    pub(super) fn input_width(&self) -> usize {
        self.shape.1
    }

    /// Returns whether a weighted sum of the features can be taken before the steps instead.
    pub(super) fn folds(&self) -> bool {
        self.applied_steps.iter().all(|applied| applied.fit.rule.folds())
    }

    /// Runs the first `depth` steps only.
    pub(super) fn sweep_through(
        &self,
        depth: usize,
        record: &mut ParameterRecorder,
        visit: &mut Visitor,
    ) {
        let mut buffer = Array2::zeros((self.shape.0, self.shape.1.min(TILE)));
        self.sweep_in(&mut buffer, depth, record, visit);
    }

    /// `buffer` holds each tile in turn.
    fn sweep_in(
        &self,
        buffer: &mut Array2<f64>,
        depth: usize,
        record: &mut ParameterRecorder,
        visit: &mut Visitor,
    ) {
        let width = self.shape.1;
        // How many columns have entered each step, and left the last.
        let mut passed = vec![0; depth + 1];
        let mut advance = |applied: usize, count: usize| {
            passed[applied] += count;
            passed[applied] - count..passed[applied]
        };
        for first in (0..width).step_by(TILE) {
            let mut count = TILE.min(width - first);
            self.read(first..first + count, buffer.slice_mut(s![.., ..count]));
            for (index, applied) in self.applied_steps[..depth].iter().enumerate() {
                if count > 0 {
                    let (columns, tile) =
                        (advance(index, count), buffer.slice_mut(s![.., ..count]));
                    count = applied.run(columns, tile, self.train, |a, b| record(index, a, b));
                }
            }
            if count > 0 {
                visit(advance(depth, count), buffer.slice_mut(s![.., ..count]));
            }
        }
    }

    fn read(&self, columns: Range<usize>, mut tile: ArrayViewMut2<f64>) {
        let overlap = |first: usize, values: &Array2<f64>| {
            columns.start.max(first)..columns.end.min(first + values.ncols())
        };
        let covered = self.held.iter().any(|(first, values)| overlap(*first, values) == columns);
        if let (false, Some((source, rows))) = (covered, &self.source) {
            source.read(rows, columns.clone(), tile.view_mut());
        }
        for (first, values) in &self.held {
            let Range { start, end } = overlap(*first, values);
            if start < end {
                let mut out = tile.slice_mut(s![.., start - columns.start..end - columns.start]);
                out.assign(&values.slice(s![.., start - first..end - first]));
            }
        }
    }

    pub(super) fn collect(&self) -> Array2<f64> {
        let mut features = Array2::zeros((self.rows(), self.width()));
        if self.shape.1 == self.width().min(TILE) {
            // The features are one tile, which is transformed where it will stay.
            self.sweep_in(
                &mut features,
                self.applied_steps.len(),
                &mut |_, _, _| (),
                &mut |_, _| (),
            );
        } else {
            self.sweep(&mut |columns, tile| features.slice_mut(s![.., columns]).assign(&tile));
        }
        features
    }
}

impl Tiles for TileStream<'_> {
    fn rows(&self) -> usize {
        self.shape.0
    }

    /// Returns the number of features after the steps.
    fn width(&self) -> usize {
        self.width_after(self.applied_steps.len())
    }

    fn sweep(&self, visit: &mut Visitor) {
        self.sweep_through(self.applied_steps.len(), &mut |_, _, _| (), visit);
    }

    fn gram(&self) -> Gram {
        let mut sum = Accumulator::new(self.rows(), self.width(), self.train);
        let last = self.applied_steps.last().map(|applied| &applied.fit.rule);
        let add = match last {
            Some(StepRule::Scaling(_)) => Accumulator::add_centred,
            _ => Accumulator::add,
        };
        self.sweep(&mut |_, tile| add(&mut sum, tile.view()));
        sum.finish()
    }
}
