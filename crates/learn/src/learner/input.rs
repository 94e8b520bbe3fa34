//! This module holds the two forms in which a learner gets its subjects.

use std::borrow::Cow;

use ndarray::ArrayView2;

use crate::gram::Gram;

/// The training subjects come first, and then the held-out ones.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Gram(&'a Gram),
    Features(ArrayView2<'a, f64>),
}

impl<'a> Input<'a> {
    /// Hands `work` the input of these subjects only, in this order.
    pub fn select<T>(self, rows: &[usize], work: impl FnOnce(Input) -> T) -> T {
        match self {
            _ if rows.iter().copied().eq(0..self.rows()) => work(self),
            Self::Gram(gram) => work(Input::Gram(&gram.select(rows))),
            Self::Features(features) => {
                work(Input::Features(features.select(ndarray::Axis(0), rows).view()))
            }
        }
    }

    pub(super) fn rows(self) -> usize {
        match self {
            Self::Gram(gram) => gram.rows(),
            Self::Features(features) => features.nrows(),
        }
    }

    pub(super) fn width(self) -> usize {
        match self {
            Self::Gram(gram) => gram.width,
            Self::Features(features) => features.ncols(),
        }
    }

    pub(super) fn gram(self, train: usize) -> Cow<'a, Gram> {
        match self {
            Self::Gram(gram) => Cow::Borrowed(gram),
            Self::Features(features) => Cow::Owned(Gram::of(features, train)),
        }
    }

    pub(super) fn features(self) -> ArrayView2<'a, f64> {
        match self {
            Self::Gram(_) => panic!("a learner that needs features was given a Gram matrix"),
            Self::Features(features) => features,
        }
    }

    pub(super) fn held_out(self, train: usize) -> ArrayView2<'a, f64> {
        self.features().slice_move(ndarray::s![train.., ..])
    }

    pub(super) fn training(self, train: usize) -> ArrayView2<'a, f64> {
        self.features().slice_move(ndarray::s![..train, ..])
    }
}
