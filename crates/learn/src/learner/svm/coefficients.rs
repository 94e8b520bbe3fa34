//! These are the variables of the dual problem, which all of its solvers move.

use crate::learner::setting::sign;
use crate::simd::Aligned;

/// A coefficient this near to a bound, relatively, is not free. Otherwise rounding leaves one free
/// when all belong at their bounds, and throws the intercept to ±1.
pub const AT_BOUND: f64 = 1e-9;

/// The values are `βᵢ = yᵢαᵢ`. They lie between `lower` and `upper`, and sum to 0.
pub struct Coefficients {
    pub values: Aligned<f64>,
    /// Each is `yᵢ`, or 0 for a subject who takes no part, and whose bounds are both 0.
    pub targets: Vec<f64>,
    /// So many subjects take part.
    pub members: usize,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// These are the weights of a control and of a case.
    weights: [f64; 2],
    pub c: f64,
}

impl Coefficients {
    pub fn new(train: usize) -> Self {
        let zeros = vec![0.0; train];
        Self {
            values: Aligned::zeros(train),
            targets: zeros.clone(),
            members: train,
            lower: zeros.clone(),
            upper: zeros,
            weights: [1.0; 2],
            c: 1.0,
        }
    }

    /// Starts from the difference of the class means, as far out as C = 1 allows. Returns the
    /// target of the class that this leaves short of its bounds, or 0 if neither is.
    #[inline(always)]
    pub fn start<L: Copy + Into<Option<bool>>>(&mut self, labels: &[L], weights: [f64; 2]) -> f64 {
        let mut sizes = [0, 0];
        for &label in labels {
            sizes[0] += usize::from(label.into() == Some(false));
            sizes[1] += usize::from(label.into() == Some(true));
        }
        let [controls, cases] = [0, 1].map(|class| sizes[class] as f64 * weights[class]);
        let (start, heavier) = if (cases - controls).abs() <= AT_BOUND * cases {
            ([-weights[0], weights[1]], 0.0)
        } else if cases > controls {
            ([-weights[0], controls / sizes[1] as f64], 1.0)
        } else {
            ([-cases / sizes[0] as f64, weights[1]], -1.0)
        };
        for ((value, target), &label) in self.values.iter_mut().zip(&mut self.targets).zip(labels) {
            let of_class = |case| (if case { start[1] } else { start[0] }, sign(case));
            (*value, *target) = label.into().map_or((0.0, 0.0), of_class);
        }
        (self.weights, self.members) = (weights, sizes[0] + sizes[1]);
        self.rescale(1.0, 1.0);
        heavier
    }

    /// Multiplies the coefficients by `factor`, and sets the bounds for `c`.
    #[inline(always)]
    pub fn rescale(&mut self, factor: f64, c: f64) {
        self.c = c;
        let (least, most) = (-c * self.weights[0], c * self.weights[1]);
        let bounds = self.lower.iter_mut().zip(&mut self.upper);
        for ((value, &target), (lower, upper)) in
            self.values.iter_mut().zip(&self.targets).zip(bounds)
        {
            *lower = if target < 0.0 { least } else { 0.0 };
            *upper = if target > 0.0 { most } else { 0.0 };
            let (scaled, limit) = (*value * factor, *lower + *upper);
            *value = if scaled.abs() >= limit.abs() * (1.0 - AT_BOUND) { limit } else { scaled };
        }
    }

    /// Takes the values of a solver in single precision, which meet their bounds and sum to 0 only
    /// as nearly as it can tell.
    #[inline(always)]
    pub fn adopt(&mut self, values: &[f32]) {
        for (value, &single, lower, upper) in
            itertools::izip!(&mut *self.values, values, &self.lower, &self.upper)
        {
            let limit = lower + upper;
            *value = if single.abs() >= limit.abs() as f32 { limit } else { single.into() };
        }
        self.balance(&Vec::from_iter(0..self.targets.len()));
    }

    /// Returns the variables of these subjects alone.
    pub fn part(&self, subjects: &[usize]) -> Self {
        let select = |all: &[f64]| subjects.iter().map(|&subject| all[subject]).collect();
        Self {
            values: Aligned::from_fn(subjects.len(), |place| self.values[subjects[place]]),
            targets: select(&self.targets),
            members: subjects.len(),
            lower: select(&self.lower),
            upper: select(&self.upper),
            ..*self
        }
    }

    /// Restores `Σβ = 0` within the bounds. It moves the free ones among the `preferred` subjects
    /// first, then the rest of those, and then anyone.
    pub fn balance(&mut self, preferred: &[usize]) {
        let mut excess: f64 = self.values.iter().sum();
        let bounds = if excess > 0.0 { &self.lower } else { &self.upper };
        let free: Vec<usize> = preferred.iter().copied().filter(|&i| self.is_free(i)).collect();
        let room: f64 = free.iter().map(|&i| self.values[i] - bounds[i]).sum();
        if room.abs() > excess.abs() {
            let share = excess / room;
            return free
                .iter()
                .for_each(|&i| self.values[i] -= share * (self.values[i] - bounds[i]));
        }
        for i in free.into_iter().chain(preferred.iter().copied()).chain(0..bounds.len()) {
            let room = self.values[i] - bounds[i];
            if room.abs() >= excess.abs() {
                self.values[i] -= excess;
                return;
            }
            (self.values[i], excess) = (bounds[i], excess - room);
        }
    }

    /// Tells whether no coefficient is held back by C, so that every larger C has the same
    /// solution.
    #[inline(always)]
    pub fn hard_margin(&self) -> bool {
        let limits = self.lower.iter().zip(&self.upper).map(|(lower, upper)| upper - lower);
        let held =
            |(value, limit): (&f64, f64)| usize::from(value.abs() >= limit * (1.0 - AT_BOUND));
        self.values.iter().zip(limits).map(held).sum::<usize>() == self.targets.len() - self.members
    }

    #[inline(always)]
    pub fn is_free(&self, i: usize) -> bool {
        self.lower[i] < self.values[i] && self.values[i] < self.upper[i]
    }

    #[inline(always)]
    pub fn free(&self) -> usize {
        itertools::izip!(&self.lower, &*self.values, &self.upper)
            .map(|(lower, value, upper)| usize::from((lower < value) & (value < upper)))
            .sum()
    }

    /// Returns the distance from a bound within which a coefficient counts as being at it.
    #[inline(always)]
    pub fn slack(&self) -> f64 {
        // Sizes are ordered as their bits are, and a maximum of integers is vectorised.
        let largest = self.values.iter().fold(0, |most, value| value.abs().to_bits().max(most));
        AT_BOUND * f64::from_bits(largest)
    }

    /// Returns the mean of `y - Kβ` over free coefficients, or else the middle of the feasible
    /// interval.
    #[inline(always)]
    pub fn intercept(&self, residuals: impl Iterator<Item = f64>) -> f64 {
        self.intercept_and_gap(residuals).0
    }

    /// Also returns the largest violation of the optimality conditions by any pair of subjects.
    #[inline(always)]
    pub fn intercept_and_gap(&self, residuals: impl Iterator<Item = f64>) -> (f64, f64) {
        let slack = self.slack();
        let (mut sum, mut free) = (0.0, 0);
        let (mut least, mut most) = (f64::NEG_INFINITY, f64::INFINITY);
        let bounds = self.lower.iter().zip(&self.upper);
        for ((value, (lower, upper)), residual) in self.values.iter().zip(bounds).zip(residuals) {
            let (can_rise, can_fall) = (upper - value > slack, value - lower > slack);
            sum += if can_rise & can_fall { residual } else { 0.0 };
            free += u32::from(can_rise & can_fall);
            least = if can_rise & (residual > least) { residual } else { least };
            most = if can_fall & (residual < most) { residual } else { most };
        }
        (if free > 0 { sum / f64::from(free) } else { (least + most) / 2.0 }, least - most)
    }
}
