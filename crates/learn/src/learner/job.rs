//! This module hands the labellings of a block to a learner, and collects its values.

use ndarray::Array3;

use super::{DecisionBlock, Learner, Solving};

/// One labelling that has something to be learned, and the place for its results. The labels are
/// those of two classes unless `L` says otherwise.
pub(super) struct Job<'a, L: ?Sized = [bool]> {
    pub labels: &'a L,
    pub values: &'a mut [f64],
    /// The number of values that each point records: the held-out subjects times their outputs.
    pub held_out: usize,
    /// This says where the present path begins among all points.
    pub first_point: usize,
    pub solving: Solving,
    pub unconverged: &'a mut u32,
}

impl<L: ?Sized> Job<'_, L> {
    /// Notes how the fit of a point of the path ended, and gives the place for its values.
    pub fn record(&mut self, point: usize, converged: bool) -> &mut [f64] {
        *self.unconverged += u32::from(!converged);
        &mut self.values[(self.first_point + point) * self.held_out..][..self.held_out]
    }
}

/// Has `solve` record `held_out` values for each path of the points and each labelling. A labelling
/// to which `constant` gives a value is not solved, and has that value throughout.
pub(super) fn run<'a, L: ?Sized + 'a>(
    points: &[Learner],
    labellings: impl ExactSizeIterator<Item = &'a L>,
    held_out: usize,
    solving: Solving,
    constant: impl Fn(&L) -> Option<f64>,
    solve: impl Fn(&[Learner], &mut [Job<L>]),
) -> DecisionBlock {
    let count = labellings.len();
    let mut values = Array3::zeros((count, points.len(), held_out));
    let mut unconverged = vec![0; count];
    let mut jobs = Vec::with_capacity(count);
    for (labels, mut values, unconverged) in
        itertools::izip!(labellings, values.outer_iter_mut(), &mut unconverged)
    {
        match constant(labels) {
            Some(value) => values.fill(value),
            None => {
                let values = values.into_slice().expect("in row order");
                jobs.push(Job { labels, values, held_out, first_point: 0, solving, unconverged });
            }
        }
    }
    if !jobs.is_empty() && held_out > 0 {
        for path in points.chunk_by(Learner::shares_path) {
            solve(path, &mut jobs);
            jobs.iter_mut().for_each(|job| job.first_point += path.len());
        }
    }
    DecisionBlock { values, unconverged }
}
