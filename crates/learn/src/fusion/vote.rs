//! This module implements the exhaustive search for a vote's weights, by branch and bound.
//!
//! A box of weights can be no better than the worth of the subjects who are each classified rightly
//! somewhere in it. Boxes are halved until that bound falls below the best combination so far.

use std::cmp::Ordering;
use std::iter::zip;

use itertools::Itertools;
use ndarray::{ArrayView2, Axis};
use pulp::Simd;

use crate::learner::setting::sign;
use crate::simd::{Aligned, padded, with_simd};

/// Sums that differ by less than this share of their terms are equal.
const ROUNDING: f64 = 1e-12;

/// Returns the weights, each from `grid`, that maximise the `worth` of the subjects for whom
/// `Σ weight · value > 0` agrees with the label. Of equally good combinations the first wins, with
/// the first member's weight varying slowest. The weights are not all 0 unless the grid is.
///
/// `values` is members × subjects, with 0 where a member lacks a subject. No worth is negative.
pub fn search(values: ArrayView2<f64>, labels: &[bool], worth: &[f64], grid: &[f64]) -> Vec<f64> {
    let (subjects, labels, worth) = net_of_twins(values, labels, worth);
    let mut search =
        BranchAndBound::new(values.select(Axis(1), &subjects).view(), &labels, &worth, grid);
    with_simd!(|simd| search.run(simd));
    search.best.iter().map(|&entry| grid[entry]).collect()
}

/// Subjects with the same values, as binary votes often have, are classified alike. One of them
/// can stand for all, with the heavier class's excess worth, which tightens every bound.
fn net_of_twins(
    values: ArrayView2<f64>,
    labels: &[bool],
    worth: &[f64],
) -> (Vec<usize>, Vec<bool>, Vec<f64>) {
    let order = |&a: &usize, &b: &usize| {
        let mut members = values.outer_iter().map(|member| member[a].total_cmp(&member[b]));
        members.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let subjects: Vec<usize> = (0..labels.len()).sorted_by(order).collect();
    let net = |twins: &[usize]| {
        let excess: f64 = twins.iter().map(|&subject| sign(labels[subject]) * worth[subject]).sum();
        (excess != 0.0).then_some((twins[0], excess > 0.0, excess.abs()))
    };
    subjects.chunk_by(|a, b| order(a, b).is_eq()).filter_map(net).multiunzip()
}

/// These are the subjects whose vote is still open in some box, in padded rows.
#[derive(Clone)]
struct Open {
    stride: usize,
    /// This is the part of a row that is in use, in whole vectors.
    width: usize,
    /// These are members × subjects, signed so that a positive sum is right.
    values: Aligned<f64>,
    worth: Aligned<f64>,
    /// This is the worth of those who are right throughout the box.
    settled: f64,
}

/// This says what happens to the boxes at one depth. Every box is cut in the same order.
#[derive(Clone, Copy)]
struct Cut {
    member: usize,
    /// This is the place in [`BranchAndBound::ranges`] of that member's range so far.
    range: usize,
    /// This says which of [`BranchAndBound::open`] the margins follow.
    open: usize,
}

/// This is a box that is still to be searched: its parent's, with one member's range narrowed.
#[derive(Clone, Copy)]
struct Half {
    depth: usize,
    range: [usize; 2],
    /// Its row of [`BranchAndBound::margins`].
    row: usize,
    bound: f64,
}

struct BranchAndBound {
    members: usize,
    /// These are the grid's distinct weights, ascending, each with its first place in the grid.
    levels: Vec<(f64, usize)>,
    cuts: Vec<Cut>,
    /// These are the lowest and highest levels: first the whole range, and then what each cut down
    /// to the present box kept.
    ranges: Vec<[usize; 2]>,
    /// For each depth and member, this holds its place in `ranges`.
    places: Vec<usize>,
    /// Each depth has two rows, which hold each open subject's largest signed sum within a box.
    margins: Aligned<f64>,
    open: Vec<Open>,
    kept: Vec<usize>,
    slack: f64,
    best: Vec<usize>,
    best_worth: f64,
}

/// Settled subjects are dropped at these many cuts from the end, where the work below repays it.
const SIFTS: [usize; 2] = [14, 18];
/// With no more subjects than this, dropping the settled ones never repays the work.
const FEW_SUBJECTS: usize = 128;

impl BranchAndBound {
    fn new(values: ArrayView2<f64>, labels: &[bool], worth: &[f64], grid: &[f64]) -> Self {
        let (members, subjects) = values.dim();
        let levels: Vec<(f64, usize)> = (grid.iter().copied().zip(0..))
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .dedup_by(|a, b| a.0 == b.0)
            .collect();
        let (least, most) = (levels[0].0, levels[levels.len() - 1].0);
        let depths = members * levels.len().next_power_of_two().ilog2() as usize;
        let stride = padded(subjects.max(1));
        let zeros = |rows: usize| Aligned::zeros(rows * stride);
        let mut open = vec![
            Open {
                stride,
                width: stride,
                values: zeros(members),
                worth: zeros(1),
                settled: 0.0
            };
            1 + SIFTS.len()
        ];
        let mut margins = zeros(2 * depths + 2);
        let mut sway = vec![0.0; members];
        open[0].worth[..subjects].copy_from_slice(worth);
        for (subject, (votes, &case)) in values.columns().into_iter().zip(labels).enumerate() {
            let size = votes.iter().map(|vote| vote.abs()).sum::<f64>() + 1e-200;
            // A sum of exactly 0 counts as a vote for a control.
            margins[subject] = -sign(case) * ROUNDING * size * most.abs().max(least.abs());
            for (member, vote) in votes.iter().enumerate() {
                let signed = sign(case) * vote;
                open[0].values[member * stride + subject] = signed;
                margins[subject] += (signed * least).max(signed * most);
                sway[member] += vote.abs() / size;
            }
        }
        let (cuts, places) = schedule(&sway, levels.len(), depths, subjects > FEW_SUBJECTS);
        Self {
            members,
            ranges: vec![[0, levels.len() - 1]; depths + 1],
            levels,
            cuts,
            places,
            margins,
            open,
            kept: vec![0; stride],
            slack: ROUNDING * worth.iter().sum::<f64>(),
            best: vec![0; members],
            best_worth: f64::NEG_INFINITY,
        }
    }

    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S) {
        let mut waiting = vec![Half { depth: 0, range: self.ranges[0], row: 0, bound: f64::MAX }];
        while let Some(mut half) = waiting.pop() {
            while half.bound >= self.best_worth - self.slack {
                self.ranges[half.depth] = half.range;
                if half.bound <= self.best_worth + self.slack
                    && self.first_entries(half.depth).ge(self.best.iter().copied())
                {
                    break;
                }
                let Some(&cut) = self.cuts.get(half.depth) else {
                    self.accept(half);
                    break;
                };
                if half.depth > 0 && cut.open != self.cuts[half.depth - 1].open {
                    self.sift(half, cut.open);
                }
                let range = self.ranges[cut.range];
                if range[0] == range[1] {
                    half = Half { depth: half.depth + 1, range, ..half };
                    continue;
                }
                let halves = self.halve(simd, half, cut);
                let better = usize::from(halves[1].bound > halves[0].bound);
                waiting.push(halves[1 - better]);
                half = halves[better];
            }
        }
    }

    /// Returns each member's range in the present box at this depth.
    #[inline(always)]
    fn ranges(&self, depth: usize) -> impl Iterator<Item = [usize; 2]> {
        self.places[depth * self.members..][..self.members].iter().map(|&place| self.ranges[place])
    }

    /// Returns the grid entries of the box's first combination.
    #[inline(always)]
    fn first_entries(&self, depth: usize) -> impl Iterator<Item = usize> {
        self.ranges(depth).map(|[low, high]| {
            self.levels[low..=high].iter().fold(usize::MAX, |first, level| first.min(level.1))
        })
    }

    fn accept(&mut self, single: Half) {
        if self.ranges(single.depth).any(|[level, _]| self.levels[level].0 != 0.0) {
            self.best = self.first_entries(single.depth).collect();
            self.best_worth = single.bound;
        }
    }

    /// Copies to list `open` the subjects who are right in some of the box but not in all.
    #[inline(always)]
    fn sift(&mut self, half: Half, open: usize) {
        let places = &self.places[half.depth * self.members..][..self.members];
        let [from, to] = self.open.get_disjoint_mut([open - 1, open]).expect("two lists");
        let (stride, width) = (from.stride, from.width);
        let margins = &mut self.margins[half.row * stride..][..width];
        let smallest = &mut to.worth[..width];
        smallest.copy_from_slice(margins);
        for (values, &place) in from.values.chunks_exact(stride).zip(places) {
            let [low, high] = self.ranges[place];
            let span = self.levels[high].0 - self.levels[low].0;
            smallest.iter_mut().zip(values).for_each(|(sum, value)| *sum -= span * value.abs());
        }
        let (kept, mut count, mut settled) = (&mut self.kept[..], 0, from.settled);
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

    /// Returns the lower and upper halves of a box, with their bounds.
    #[inline(always)]
    fn halve<S: Simd>(&mut self, simd: S, half: Half, cut: Cut) -> [Half; 2] {
        let [low, high] = self.ranges[cut.range];
        let middle = low.midpoint(high);
        let lowered = simd.splat_f64s(self.levels[middle].0 - self.levels[high].0);
        let raised = simd.splat_f64s(self.levels[middle + 1].0 - self.levels[low].0);
        let (open, depth) = (&self.open[cut.open], half.depth + 1);
        let (earlier, rows) = self.margins.split_at_mut(2 * depth * open.stride);
        let (lower, upper) = rows.split_at_mut(open.stride);
        let zero = simd.splat_f64s(0.0);
        let mut bounds = [zero; 2];
        for ((&margin, (&value, &worth)), (lower, upper)) in zip(
            zip(
                S::as_simd_f64s(&earlier[half.row * open.stride..][..open.width]).0,
                zip(
                    S::as_simd_f64s(&open.values[cut.member * open.stride..]).0,
                    S::as_simd_f64s(&open.worth).0,
                ),
            ),
            zip(S::as_mut_simd_f64s(lower).0, S::as_mut_simd_f64s(upper).0),
        ) {
            *lower = simd.mul_add_e_f64s(lowered, simd.max_f64s(value, zero), margin);
            *upper = simd.mul_add_e_f64s(raised, simd.min_f64s(value, zero), margin);
            for (bound, margin) in bounds.iter_mut().zip([*lower, *upper]) {
                let right = simd.greater_than_f64s(margin, zero);
                *bound = simd.select_f64s(right, simd.add_f64s(*bound, worth), *bound);
            }
        }
        let (lower, upper) = (simd.reduce_sum_f64s(bounds[0]), simd.reduce_sum_f64s(bounds[1]));
        [
            Half { depth, range: [low, middle], row: 2 * depth, bound: open.settled + lower },
            Half {
                depth,
                range: [middle + 1, high],
                row: 2 * depth + 1,
                bound: open.settled + upper,
            },
        ]
    }
}

/// Returns the cuts, each of the member whose range then loosens the bound most, and
/// [`BranchAndBound::places`]. `sway` is how much each member's weight moves the sums.
fn schedule(sway: &[f64], levels: usize, depths: usize, sift: bool) -> (Vec<Cut>, Vec<usize>) {
    let mut sizes = vec![levels; sway.len()];
    let mut places = vec![0; sway.len()];
    let mut cuts: Vec<Cut> = Vec::new();
    for depth in 0..depths {
        let looseness = |member: usize| (sizes[member] - 1) as f64 * sway[member];
        let member = (0..sway.len())
            .filter(|&member| sizes[member] > 1)
            .min_by(|&a, &b| looseness(b).total_cmp(&looseness(a)))
            .expect("a range is left to cut");
        let sifts = usize::from(sift && SIFTS.contains(&(depths - depth)));
        let open = cuts.last().map_or(0, |last| last.open + sifts);
        cuts.push(Cut { member, range: places[depth * sway.len() + member], open });
        sizes[member] = sizes[member].div_ceil(2);
        places.extend_from_within(depth * sway.len()..);
        places[(depth + 1) * sway.len() + member] = depth + 1;
    }
    (cuts, places)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, ArrayView1};

    use super::*;
    use crate::learner::tests::noise;
    use crate::simd::tests::on_every_instruction_set;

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
            let subjects = [1, 9, 40, 150][seed as usize / 6 % 4];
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
            on_every_instruction_set(|| {
                assert_eq!(search(values.view(), &labels, &worth, grid), expected, "seed {seed}")
            });
        }
    }
}
