//! Subsets of a training set are solved on its kernel with the others' coefficients held at 0.
//!
//! Copying a subset's kernel would cost as much as solving it. Where a kernel is centred changes no
//! machine, so only a C that follows the data needs anything of the subset's own.

use ndarray::Array3;

use super::{Gamma, GammaRule, Svm};
use crate::gram::Gram;
use crate::learner::kernel::Centred;
use crate::learner::{DecisionBlock, Job, Solving, Subset, lone_class};

/// A subset with less of the subjects is solved sooner on a copy.
const LEAST_SHARE: f64 = 0.6;
/// A subset with less of the spread would lose precision to the subjects whom it lacks.
const LEAST_SPREAD: f64 = 0.5;

impl Svm {
    /// Gives `record` the place and the decisions of each subset that suits this, and skips the
    /// rest.
    pub(in crate::learner) fn decide_in_place(
        path: &[&Self],
        gram: &Gram,
        labels: &[bool],
        subsets: &[Subset],
        record: &mut dyn FnMut(usize, DecisionBlock),
    ) {
        let train = labels.len();
        let is_large = |subset: &Subset| subset.train.len() as f64 >= LEAST_SHARE * train as f64;
        let follows_subset =
            path[0].uses_gamma() && *path[0].gamma.get() == Gamma::Rule(GammaRule::Scale);
        if follows_subset || !subsets.iter().any(is_large) {
            return;
        }
        let centred = Centred::new(path[0].resolved_kernel(gram, train), gram, train);
        let mut solver = path[0].solver(&centred, gram.width);
        let mut classes = vec![None; train];
        for (place, subset) in subsets.iter().enumerate().filter(|(_, subset)| is_large(subset)) {
            let own: Vec<bool> = subset.train.iter().map(|&row| labels[row]).collect();
            classes.fill(None);
            subset.train.iter().for_each(|&row| classes[row] = Some(labels[row]));
            let spread = spread(&centred, &classes);
            if lone_class(&own).is_some() || spread < LEAST_SPREAD {
                continue;
            }
            let mut values = Array3::zeros((1, path.len(), subset.held.len()));
            let mut unconverged = 0;
            let mut job = Job {
                labels: &own[..],
                values: values.as_slice_mut().expect("in row order"),
                held_out: subset.held.len(),
                first_point: 0,
                solving: Solving::Alone,
                unconverged: &mut unconverged,
            };
            solver.restart(&classes, path[0].class_weight.get().of(&own));
            solver.follow(&Self::rising_c(path, centred.scale, spread), subset.held, &mut job);
            record(place, DecisionBlock { values, unconverged: vec![unconverged] });
        }
    }
}

/// Returns the mean diagonal that the kernel would have if it were centred on those who have a
/// class.
///
/// Its rows sum to 0, so the block of the many who are in has the sum of that of the few who are
/// out.
fn spread(centred: &Centred, classes: &[Option<bool>]) -> f64 {
    let out: Vec<usize> = (0..classes.len()).filter(|&row| classes[row].is_none()).collect();
    let count = (classes.len() - out.len()) as f64;
    let squares = classes.iter().zip(centred.diagonal.iter()).filter(|(class, _)| class.is_some());
    let block: f64 = (out.iter().map(|&i| centred.row(i)))
        .map(|row| out.iter().map(|&j| row[j]).sum::<f64>())
        .sum();
    squares.map(|(_, square)| square).sum::<f64>() / count - block / (count * count)
}
