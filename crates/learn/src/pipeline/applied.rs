//! This module applies a fitted step to one batch, in the space of features or of subjects.

use std::ops::{AddAssign, Range};

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Zip, s};

use crate::gram::Gram;
use crate::linalg;
use crate::step::{
    Batch, BatchFeatures, FittedStep, Parameters, StepError, StepRule, Transform, UnseenRows,
};

pub(super) struct AppliedStep {
    pub fit: FittedStep,
    /// For a step that models sites, the first row holds the means that it gives the training
    /// subjects. Unseen sites are moved onto them.
    pub means: Option<Parameters>,
    transform: Box<dyn Transform>,
    unseen: Vec<UnseenRows>,
}

impl AppliedStep {
    pub fn new(
        fit: FittedStep,
        means: Option<Parameters>,
        batch: &Batch,
        features: BatchFeatures,
    ) -> Result<Self, StepError> {
        let transform = fit.adapt(batch, features)?;
        Ok(Self { fit, means, transform, unseen: batch.unseen.clone() })
    }

    /// Returns how many numbers it has for each feature.
    pub fn size(&self) -> usize {
        self.fit.rule.size() + usize::from(self.means.is_some())
    }

    /// Transforms a tile whose first `train` rows are the training subjects, and returns how many
    /// columns are left. `record` receives the parameters and the means.
    pub fn run(
        &self,
        columns: Range<usize>,
        mut tile: ArrayViewMut2<f64>,
        train: usize,
        mut record: impl FnMut(ArrayView2<f64>, Option<ArrayView2<f64>>),
    ) -> usize {
        let parameters = self.fit.parameters.of(columns.clone(), tile.slice(s![..train, ..]));
        let width = self.transform.apply(parameters.view(), columns.clone(), tile.view_mut());
        let means = self.align(columns, tile.view_mut(), train);
        self.transform.finish(parameters.view(), tile);
        record(parameters.view(), means.as_ref().map(|means| means.view()));
        width
    }

    /// Moves each unseen site onto the training mean, and returns the means.
    fn align(
        &self,
        columns: Range<usize>,
        mut tile: ArrayViewMut2<f64>,
        train: usize,
    ) -> Option<Array2<f64>> {
        let means = self.means.as_ref()?.of(columns, tile.slice(s![..train, ..])).into_owned();
        for UnseenRows { members, from } in &self.unseen {
            let mut shift = means.row(0).to_owned();
            from.iter()
                .for_each(|&row| shift.scaled_add(-(from.len() as f64).recip(), &tile.row(row)));
            members.iter().for_each(|&row| tile.row_mut(row).add_assign(&shift));
        }
        Some(means)
    }

    /// Replaces `K` by `A K Aᵀ`, for a step that is a linear map `A` of subjects.
    pub fn map(&self, gram: &mut Gram, train: usize) {
        let trace = |gram: &Gram| gram.products.diag().slice(s![..train]).sum();
        let (rows, before) = (gram.rows(), trace(gram));
        let map_rows = |mut matrix: ArrayViewMut2<f64>| {
            let parameters = self.fit.parameters.of(0..rows, matrix.slice(s![..train, ..]));
            self.transform.apply(parameters.view(), 0..rows, matrix.view_mut());
            self.align(0..rows, matrix.view_mut(), train);
        };
        if !self.regress_lower(&mut gram.products, train) {
            map_rows(gram.products.view_mut());
            map_rows(gram.products.view_mut().reversed_axes());
        }

        // Where the covariates explain everything, a learner would scale the rounding errors up.
        let regresses = matches!(self.fit.rule, StepRule::Regression(_));
        if regresses && trace(gram) <= 1e-13 * before {
            gram.products.slice_mut(s![..train, ..]).fill(0.0);
            gram.products.slice_mut(s![.., ..train]).fill(0.0);
        }

        // Subject i is left with `(A 1)ᵢ` times the offset. Their mean multiple is the new offset.
        let side = |(i, side): (usize, usize)| [1.0, gram.with_offset[i], gram.sums[i]][side];
        let mut sides = Array2::from_shape_fn((rows, 3), side);
        self.run(0..3, sides.view_mut(), train, |_, _| ());
        if regresses {
            // Its intercept takes the whole offset, but for rounding.
            sides.column_mut(0).fill(0.0);
        }
        let multiple = sides.slice(s![..train, 0]).sum() / train as f64;
        let (excess, with_offset) = (&sides.column(0) - multiple, sides.column(1));
        let along = &with_offset + &excess * gram.offset_square;
        if excess.iter().any(|&excess| excess != 0.0) {
            for (i, row) in gram.products.rows_mut().into_iter().enumerate() {
                Zip::from(row).and(&along).and(&excess).for_each(|product, along, other| {
                    *product += excess[i] * along + with_offset[i] * other;
                });
            }
        }
        linalg::mirror(&mut gram.products);
        gram.with_offset = along * multiple;
        gram.sums = &sides.column(2) + &excess * gram.offset_sum;
        gram.offset_square *= multiple * multiple;
        gram.offset_sum *= multiple;
    }

    /// Maps the lower triangle alone, which halves the work, and tells whether it could. That takes a
    /// regression with no site to align.
    ///
    /// With `A = I − D W` and `B = W K`, the result is `K − D B − (A Bᵀ) Dᵀ`.
    fn regress_lower(&self, products: &mut Array2<f64>, train: usize) -> bool {
        /// Nearly collinear covariates give coefficients whose squares exceed the subjects' mean
        /// square by more than this, and whose rounding this formula would magnify.
        const MOST_GROWTH: f64 = 100.0;
        let Some(design) = self.transform.design().filter(|_| self.unseen.is_empty()) else {
            return false;
        };
        let fitted = self.fit.parameters.of(0..products.ncols(), products.slice(s![..train, ..]));
        let mut mapped = fitted.t().to_owned();
        let squares = self.fit.parameters.of(0..mapped.ncols(), mapped.slice(s![..train, ..]));
        let most = MOST_GROWTH * products.diag().slice(s![..train]).sum() / train as f64;
        let is_precise = squares.diag().iter().all(|&square| square <= most);
        if is_precise {
            design.add_fitted(-1.0, squares.view(), mapped.view_mut());
            design.subtract_from_lower(fitted.view(), mapped.view(), products);
        }
        is_precise
    }
}

/// Estimates [`AppliedStep::means`] from this many training subjects.
pub(super) fn training_means(train: usize) -> Parameters {
    let weights = Array2::from_elem((1, train), (train as f64).recip());
    Parameters::estimated(move |train| linalg::product(weights.view(), train))
}
