//! This module holds the responses of a block of labellings in the form that a learner takes.

use ndarray::Array2;

use crate::target::{Label, Target};

/// Each matrix is labellings × subjects. A block is converted once, and each fit then selects its
/// training subjects from far less memory than the labels take.
pub enum ResponseBlock {
    TwoClasses(Array2<bool>),
    /// This has the number of classes too.
    Classes(usize, Array2<usize>),
    Number(Array2<f64>),
}

impl ResponseBlock {
    /// There is at least one labelling.
    pub fn of(target: Target, labellings: &[impl AsRef<[Label]>]) -> Self {
        match target {
            Target::TwoClasses => Self::TwoClasses(convert(labellings, Label::is_case)),
            Target::Classes(count) => {
                Self::Classes(count, convert(labellings, |label| label.response as usize))
            }
            Target::Number => Self::Number(convert(labellings, |label| label.response)),
        }
    }

    /// Returns the responses of these labellings and subjects only, in this order.
    pub fn select(&self, labellings: &[usize], subjects: &[usize]) -> Self {
        match self {
            Self::TwoClasses(all) => Self::TwoClasses(select(all, labellings, subjects)),
            Self::Classes(count, all) => Self::Classes(*count, select(all, labellings, subjects)),
            Self::Number(all) => Self::Number(select(all, labellings, subjects)),
        }
    }
}

fn convert<T>(labellings: &[impl AsRef<[Label]>], response: impl Fn(Label) -> T) -> Array2<T> {
    let shape = (labellings.len(), labellings[0].as_ref().len());
    let mut responses = Vec::with_capacity(shape.0 * shape.1);
    for labels in labellings {
        responses.extend(labels.as_ref().iter().map(|&label| response(label)));
    }
    Array2::from_shape_vec(shape, responses).expect("whole rows")
}

fn select<T: Copy>(all: &Array2<T>, labellings: &[usize], subjects: &[usize]) -> Array2<T> {
    let mut responses = Vec::with_capacity(labellings.len() * subjects.len());
    for &labelling in labellings {
        let own = all.row(labelling).to_slice().expect("in row order");
        responses.extend(subjects.iter().map(|&subject| own[subject]));
    }
    Array2::from_shape_vec((labellings.len(), subjects.len()), responses).expect("whole rows")
}
