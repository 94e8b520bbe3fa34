//! This module implements cohen's kappa (1960): `(observed − chance) / (1 − chance)` agreement
//! between two raters.

#[derive(Clone, Copy, Debug)]
pub struct Agreement {
    pub n: usize,
    pub observed: f64,
    /// This is `None` if both raters always give the same one answer.
    pub kappa: Option<f64>,
}

pub fn agreement(answers: impl IntoIterator<Item = (bool, bool)>) -> Option<Agreement> {
    let (mut n, mut first, mut second, mut same) = (0, 0, 0, 0);
    for (a, b) in answers {
        n += 1;
        first += usize::from(a);
        second += usize::from(b);
        same += usize::from(a == b);
    }
    let [first, second, observed] = [first, second, same].map(|count| count as f64 / n as f64);
    let chance = first * second + (1.0 - first) * (1.0 - second);
    let kappa = (chance < 1.0).then(|| (observed - chance) / (1.0 - chance));
    (n > 0).then_some(Agreement { n, observed, kappa })
}
