//! The scores of estimates of a number.

use super::{Metric, SQUARED_ERROR, Scores, VARIANCE, ratio};

/// Two people give a correlation of ±1 whatever their estimates, so r and R² need so many.
const FEWEST_PEOPLE: f64 = 3.0;

/// The sums over pairs of a response and its estimate from which every score follows. Where two
/// values stand together, the response's comes first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    count: f64,
    /// The sums are of distances from the first pair, so that nothing cancels.
    origin: [f64; 2],
    sums: [f64; 2],
    squares: [f64; 2],
    products: f64,
    absolute_errors: f64,
    squared_errors: f64,
    /// A sum of squared deviations that is no larger than this is rounding.
    rounding: [f64; 2],
}

impl Moments {
    pub fn of(pairs: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut moments = Self::default();
        pairs.into_iter().for_each(|(response, estimate)| moments.add(response, estimate));
        moments
    }

    pub fn add(&mut self, response: f64, estimate: f64) {
        if self.count == 0.0 {
            self.origin = [response, estimate];
        }
        self.change(response, estimate, 1.0);
    }

    /// Returns the sums without one of their pairs.
    pub fn without(mut self, response: f64, estimate: f64) -> Self {
        self.rounding = self.squares.map(|squares| 1e-12 * squares);
        self.change(response, estimate, -1.0);
        self
    }

    fn change(&mut self, response: f64, estimate: f64, times: f64) {
        let distances = [response - self.origin[0], estimate - self.origin[1]];
        for (side, distance) in distances.into_iter().enumerate() {
            self.sums[side] += times * distance;
            self.squares[side] += times * distance * distance;
        }
        self.count += times;
        self.products += times * distances[0] * distances[1];
        self.absolute_errors += times * (estimate - response).abs();
        self.squared_errors += times * (estimate - response).powi(2);
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    /// Returns the mean response and the mean estimate.
    pub fn means(&self) -> [f64; 2] {
        [0, 1].map(|side| self.origin[side] + self.sums[side] / self.count)
    }

    /// Returns the sums of squared deviations from the means, which are 0 for constant values.
    pub fn deviations(&self) -> [f64; 2] {
        [0, 1].map(|side| {
            let squares = self.squares[side] - self.sums[side].powi(2) / self.count;
            let rounding = self.rounding[side] + self.count * (1e-12 * self.origin[side]).powi(2);
            if squares > rounding { squares } else { 0.0 }
        })
    }

    /// Returns the sum of the products of the two deviations from the means.
    pub fn joint_deviation(&self) -> f64 {
        self.products - self.sums[0] * self.sums[1] / self.count
    }

    /// Returns the sums of the squared errors and of the responses' squared deviations, whose ratio is
    /// 1 − R².
    pub fn sums_of_squares(&self) -> [f64; 2] {
        [self.squared_errors.max(0.0), self.deviations()[0]]
    }

    pub fn scores(&self) -> Scores {
        let mut scores = Scores::from_fn(|metric| self.score(metric));
        [scores.0[SQUARED_ERROR], scores.0[VARIANCE]] =
            self.sums_of_squares().map(|sum| ratio(sum, self.count));
        scores
    }

    /// r and R² need responses that differ. Estimates that do not differ order nobody, so their r is
    /// 0, as tied decision values have an AUC of a half.
    pub fn score(&self, metric: Metric) -> Option<f64> {
        let [responses, estimates] = self.deviations();
        let (has_people, varies) =
            (self.count > 0.0, self.count >= FEWEST_PEOPLE && responses > 0.0);
        match metric {
            Metric::Mae => has_people.then(|| self.absolute_errors.max(0.0) / self.count),
            Metric::Rmse => has_people.then(|| (self.squared_errors.max(0.0) / self.count).sqrt()),
            Metric::R if estimates == 0.0 => varies.then_some(0.0),
            Metric::R => varies.then(|| {
                (self.joint_deviation() / (responses * estimates).sqrt()).clamp(-1.0, 1.0)
            }),
            Metric::R2 => varies.then(|| 1.0 - self.squared_errors / responses),
            Metric::BalancedAccuracy | Metric::Sensitivity | Metric::Specificity | Metric::Auc => {
                None
            }
        }
    }
}
