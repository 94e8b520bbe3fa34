//! The exhaustive search for a vote's weights, by branch and bound.
//!
//! A box of weights can be no better than the worth of the subjects who are each classified rightly
//! somewhere in it. Boxes are halved until that bound falls below the best combination so far.

use itertools::Itertools;
use ndarray::ArrayView2;
use pulp::Simd;

use crate::learner::setting::sign;
use crate::learner::simd::{Aligned, padded, vectorised};

/// Sums that differ by less than this share of their terms are equal.
const ROUNDING: f64 = 1e-12;

/// The weights, each from `grid`, that maximise the `worth` of the subjects for whom
/// `Σ weight · value > 0` agrees with the label. Of equally good combinations the first wins, with
/// the first member's weight varying slowest. The weights are not all 0 unless the grid is.
///
/// `values` is members × subjects, with 0 where a member lacks a subject. No worth is negative.
pub fn search(values: ArrayView2<f64>, labels: &[bool], worth: &[f64], grid: &[f64]) -> Vec<f64> {
    let mut search = Search::new(values, labels, worth, grid);
    vectorised!(|simd| search.run(simd));
    search.best.iter().map(|&entry| grid[entry]).collect()
}

/// The subjects whose vote is still open in some box, in padded rows.
struct Open {
    stride: usize,
    /// The part of a row that is in use, in whole vectors.
    width: usize,
    /// Members × subjects, signed so that a positive sum is right.
    values: Aligned<f64>,
    worth: Aligned<f64>,
    /// The worth of those who are right throughout the box.
    settled: f64,
}

/// A box that waits its turn: its parent's, with one member's range narrowed.
#[derive(Clone, Copy)]
struct Half {
    depth: usize,
    member: usize,
    range: [usize; 2],
    /// The row of [`Search::margins`].
    row: usize,
    /// Which of [`Search::open`] its margins follow.
    open: usize,
    bound: f64,
}

struct Search {
    members: usize,
    /// The grid's distinct weights, ascending, each with its first place in the grid.
    levels: Vec<(f64, usize)>,
    /// How much each member's weight moves the sums.
    sway: Vec<f64>,
    /// For each depth, each member's lowest and highest level.
    ranges: Vec<[usize; 2]>,
    /// Two rows for each depth: each open subject's largest signed sum within a box.
    margins: Aligned<f64>,
    open: Vec<Open>,
    slack: f64,
    best: Vec<usize>,
    best_worth: f64,
}

/// Settled subjects are dropped at every this many depths, while enough work remains to repay it.
const SIFT_EVERY: usize = 3;
const SIFT_ABOVE_COMBINATIONS: f64 = 128.0;

impl Search {
    fn new(values: ArrayView2<f64>, labels: &[bool], worth: &[f64], grid: &[f64]) -> Self {
        let (members, subjects) = values.dim();
        let levels: Vec<(f64, usize)> = (grid.iter().copied().zip(0..))
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .dedup_by(|a, b| a.0 == b.0)
            .collect();
        let (least, most) = (levels[0].0, levels[levels.len() - 1].0);
        let depths = members * levels.len().next_power_of_two().ilog2() as usize + 1;
        let stride = padded(subjects.max(1));
        let mut open: Vec<Open> = (0..=depths / SIFT_EVERY)
            .map(|_| Open {
                stride,
                width: stride,
                values: Aligned::zeros(members * stride),
                worth: Aligned::zeros(stride),
                settled: 0.0,
            })
            .collect();
        let mut margins = Aligned::zeros(2 * depths * stride);
        let mut sway = vec![f64::MIN_POSITIVE; members];
        open[0].worth[..subjects].copy_from_slice(worth);
        for (subject, (votes, &case)) in values.columns().into_iter().zip(labels).enumerate() {
            let size = votes.iter().map(|vote| vote.abs()).sum::<f64>() + 1e-200;
            // A sum of 0 votes for a control.
            margins[subject] = -sign(case) * ROUNDING * size * most.abs().max(least.abs());
            for (member, vote) in votes.iter().enumerate() {
                let signed = sign(case) * vote;
                open[0].values[member * stride + subject] = signed;
                margins[subject] += (signed * least).max(signed * most);
                sway[member] += vote.abs() / size;
            }
        }
        Self {
            members,
            ranges: vec![[0, levels.len() - 1]; (depths + 1) * members],
            levels,
            sway,
            margins,
            open,
            slack: ROUNDING * worth.iter().sum::<f64>(),
            best: vec![0; members],
            best_worth: f64::NEG_INFINITY,
        }
    }

    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S) {
        let Some(&range) = self.ranges.first() else { return };
        let mut waiting = Vec::new();
        waiting.push(Half { depth: 0, member: 0, range, row: 0, open: 0, bound: f64::MAX });
        while let Some(mut half) = waiting.pop() {
            if half.bound < self.best_worth - self.slack {
                continue;
            }
            let (parent, own) = self.ranges[half.depth * self.members..].split_at_mut(self.members);
            own.iter_mut().zip(parent).for_each(|(own, parent)| *own = *parent);
            own[half.member] = half.range;
            if half.bound <= self.best_worth + self.slack
                && self.first_entries(half.depth).ge(self.best.iter().copied())
            {
                continue;
            }
            let Some(member) = self.widest(half.depth) else {
                if self.ranges(half.depth).iter().any(|range| self.levels[range[0]].0 != 0.0) {
                    (self.best, self.best_worth) =
                        (self.first_entries(half.depth).collect(), half.bound);
                }
                continue;
            };
            if half.depth % SIFT_EVERY == 0 && half.depth > 0 && self.repays_sifting(half) {
                self.sift(half);
                half.open += 1;
            }
            let [low, high] = self.halve(simd, half, member);
            let floor = self.best_worth - self.slack;
            for half in if high.bound > low.bound { [low, high] } else { [high, low] } {
                if half.bound >= floor {
                    waiting.push(half);
                }
            }
        }
    }

    #[inline(always)]
    fn ranges(&self, depth: usize) -> &[[usize; 2]] {
        &self.ranges[(depth + 1) * self.members..][..self.members]
    }

    /// The grid entries of the box's first combination.
    #[inline(always)]
    fn first_entries(&self, depth: usize) -> impl Iterator<Item = usize> {
        self.ranges(depth).iter().map(|&[low, high]| {
            self.levels[low..=high].iter().fold(usize::MAX, |first, level| first.min(level.1))
        })
    }

    /// The member whose range loosens the bound most; none if the box is one combination.
    #[inline(always)]
    fn widest(&self, depth: usize) -> Option<usize> {
        let (mut widest, mut most) = (None, 0.0);
        for (member, (&[low, high], sway)) in self.ranges(depth).iter().zip(&self.sway).enumerate()
        {
            let looseness = (self.levels[high].0 - self.levels[low].0) * sway;
            if looseness > most {
                (widest, most) = (Some(member), looseness);
            }
        }
        widest
    }

    #[inline(always)]
    fn repays_sifting(&self, half: Half) -> bool {
        let counts = self.ranges(half.depth).iter().map(|[low, high]| (high - low + 1) as f64);
        self.open[half.open].width > 24 && counts.product::<f64>() > SIFT_ABOVE_COMBINATIONS
    }

    /// Copies to the next list the subjects who are right in some of the box but not in all.
    #[inline(always)]
    fn sift(&mut self, half: Half) {
        let ranges = &self.ranges[(half.depth + 1) * self.members..][..self.members];
        let [from, to] = self.open.get_disjoint_mut([half.open, half.open + 1]).expect("two lists");
        let (stride, width) = (from.stride, from.width);
        let margins = &mut self.margins[half.row * stride..][..width];
        let smallest = &mut to.worth[..width];
        smallest.copy_from_slice(margins);
        for (values, &[low, high]) in from.values.chunks_exact(stride).zip(ranges) {
            let span = self.levels[high].0 - self.levels[low].0;
            smallest.iter_mut().zip(values).for_each(|(sum, value)| *sum -= span * value.abs());
        }
        let (mut kept, mut count, mut settled) = (vec![0; width], 0, from.settled);
        for (subject, (&largest, &smallest, &worth)) in
            itertools::izip!(&*margins, &*smallest, &*from.worth).enumerate()
        {
            kept[count] = subject;
            count += usize::from((largest > 0.0) & (smallest <= 0.0) & (worth > 0.0));
            settled += worth * f64::from(u8::from(smallest > 0.0));
        }
        (to.width, to.settled) = (count.next_multiple_of(8), settled);
        for (place, &subject) in kept[..count].iter().enumerate() {
            (margins[place], to.worth[place]) = (margins[subject], from.worth[subject]);
        }
        to.worth[count..to.width].fill(0.0);
        for (to, from) in to.values.chunks_exact_mut(stride).zip(from.values.chunks_exact(stride)) {
            to.iter_mut().zip(&kept[..count]).for_each(|(to, &subject)| *to = from[subject]);
        }
    }

    /// The lower and upper halves of a box along one member, with their bounds.
    #[inline(always)]
    fn halve<S: Simd>(&mut self, simd: S, half: Half, member: usize) -> [Half; 2] {
        let [low, high] = self.ranges(half.depth)[member];
        let middle = low.midpoint(high);
        let lowered = simd.splat_f64s(self.levels[middle].0 - self.levels[high].0);
        let raised = simd.splat_f64s(self.levels[middle + 1].0 - self.levels[low].0);
        let (open, depth) = (&self.open[half.open], half.depth + 1);
        let (earlier, rows) = self.margins.split_at_mut(2 * depth * open.stride);
        let (lower, upper) = rows.split_at_mut(open.stride);
        let zero = simd.splat_f64s(0.0);
        let mut bounds = [zero; 2];
        for (&margin, &value, &worth, lower, upper) in itertools::izip!(
            S::as_simd_f64s(&earlier[half.row * open.stride..][..open.width]).0,
            S::as_simd_f64s(&open.values[member * open.stride..]).0,
            S::as_simd_f64s(&open.worth).0,
            S::as_mut_simd_f64s(lower).0,
            S::as_mut_simd_f64s(upper).0,
        ) {
            *lower = simd.mul_add_e_f64s(lowered, simd.max_f64s(value, zero), margin);
            *upper = simd.mul_add_e_f64s(raised, simd.min_f64s(value, zero), margin);
            for (bound, margin) in bounds.iter_mut().zip([*lower, *upper]) {
                let gain = simd.select_f64s(simd.greater_than_f64s(margin, zero), worth, zero);
                *bound = simd.add_f64s(*bound, gain);
            }
        }
        let (lower, upper) = (simd.reduce_sum_f64s(bounds[0]), simd.reduce_sum_f64s(bounds[1]));
        let child = Half { depth, member, row: 2 * depth, ..half };
        [
            Half { range: [low, middle], bound: open.settled + lower, ..child },
            Half {
                range: [middle + 1, high],
                bound: open.settled + upper,
                row: child.row + 1,
                ..child
            },
        ]
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, ArrayView1};

    use super::*;
    use crate::learner::tests::noise;

    fn brute_force(values: &Array2<f64>, labels: &[bool], worth: &[f64], grid: &[f64]) -> Vec<f64> {
        let mut best = (Vec::new(), -1.0);
        for weights in (0..values.nrows()).map(|_| grid.iter().copied()).multi_cartesian_product() {
            let sums = ArrayView1::from(&weights).dot(values);
            let right = itertools::izip!(&sums, labels, worth).filter(|s| (*s.0 > 0.0) == *s.1);
            let total: f64 = right.map(|subject| subject.2).sum();
            if total > best.1 + 1e-9 && weights.iter().any(|&weight| weight != 0.0) {
                best = (weights, total);
            }
        }
        best.0
    }

    #[test]
    fn the_search_finds_what_brute_force_finds() {
        let tenfold: Vec<f64> = (1..=10).map(f64::from).collect();
        let grids: [(usize, &[f64]); 6] = [
            (4, &tenfold),
            (6, &[1.0, 2.0, 3.0, 4.0, 5.0]),
            (5, &[1.0, 2.0]),
            (5, &[4.0, 0.0, 0.5, 4.0, 2.0]),
            (1, &[2.0, 1.0]),
            (3, &[1.5]),
        ];
        for (seed, (members, grid)) in (0..96).zip(grids.into_iter().cycle()) {
            let subjects = [1, 9, 40, 130][seed as usize / 6 % 4];
            let labels: Vec<bool> = (0..subjects).map(|i| i % 3 == 0).collect();
            let worth: Vec<f64> = (0..subjects).map(|i| [0.2, 0.1, 0.1, 0.3][i % 4]).collect();
            let mut values = noise(members, subjects, seed);
            match seed / 24 {
                // Binary votes with missing members, which tie often.
                0 => values.mapv_inplace(|v| if v.abs() < 0.3 { 0.0 } else { v.signum() }),
                1 => values.row_mut(0).fill(0.0),
                2 => {
                    values += &labels.iter().map(|&case| sign(case)).collect::<ndarray::Array1<_>>()
                }
                _ => {}
            }
            let expected = brute_force(&values, &labels, &worth, grid);
            assert_eq!(search(values.view(), &labels, &worth, grid), expected, "seed {seed}");
        }
    }
}
