//! The scores of several classes. Each is a mean over the classes that were tested, as in
//! scikit-learn, and needs at least two of them.

use super::{Metric, auc, mean, ratio};
use crate::target::highest;

/// `tested` holds each subject's class and decision values.
pub fn score(metric: Metric, classes: usize, tested: &[(f64, &[f64])]) -> Option<f64> {
    let each = by_class(metric, classes, tested);
    (each.iter().flatten().count() > 1).then(|| mean(each)).flatten()
}

/// Returns each class's recall or its AUC against the rest.
pub fn by_class(metric: Metric, classes: usize, tested: &[(f64, &[f64])]) -> Vec<Option<f64>> {
    match metric {
        Metric::BalancedAccuracy => {
            let mut tallies = vec![[0.0; 2]; classes];
            for &(class, values) in tested {
                let [right, all] = &mut tallies[class as usize];
                *right += f64::from(highest(values) == class as usize);
                *all += 1.0;
            }
            tallies.into_iter().map(|[right, all]| ratio(right, all)).collect()
        }
        Metric::Auc => (0..classes)
            .map(|class| {
                auc(tested.iter().map(|&(own, values)| (own as usize == class, values[class])))
            })
            .collect(),
        _ => Vec::new(),
    }
}
