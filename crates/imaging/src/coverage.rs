//! Finds which of a map's zeros lie where the scan did not reach.
//!
//! Normalised maps hold 0 outside the field of view, but 0 is also a true value of a tissue map. A
//! true zero is approached gradually. Where a map was cut off or masked, it drops to 0 at once from
//! its usual values. That is judged on a lattice of lines along each axis.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Grid, Space};

/// About so many lines are looked at across each axis.
const LINES: usize = 16;
/// A map is masked if the median value beside its zeros is at least this share of its mean value.
const MASKED: f32 = 0.35;
/// A map that otherwise fades is cut where the mean value beside its zeros reaches this share.
/// The surface of a sharp grey-matter map at 3 mm reaches 0.65, and most cuts exceed 0.85.
const CUT: f32 = 0.8;
/// A cut shows only in tissue, so it is taken to reach this many lines further.
const REACH: usize = 3;

/// This says what an exact 0 in a map is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Zeros {
    Missing,
    Measured,
}

/// These are the zeros of one map that are no measurements.
pub enum Uncovered {
    AllZeros,
    /// For each voxel, whether it is a zero beyond a cut.
    Beyond(Vec<bool>),
    Nothing,
}

/// These are the lines of a grid along one axis, which are numbered by the other two.
#[derive(Clone, Copy)]
struct Lines {
    length: usize,
    stride: usize,
    /// For each of the other axes, this holds the number of lines, their distance in memory, and
    /// the lattice's step.
    across: [(usize, usize, usize); 2],
}

/// This says what the lattice's lines show of a map.
#[derive(Default)]
struct Sample {
    voxels: usize,
    count: usize,
    sum: f64,
    least: f32,
    most: f32,
    has_fractions: bool,
    /// This is the size of each value that lies beside a zero.
    beside_zeros: Vec<f32>,
    /// This says how many of those have a second value behind them, and a second zero before them.
    solid: usize,
}

impl Uncovered {
    /// Judges a volume as [`Self::of`] does. A surface has no background to fade into, so there a
    /// 0 among continuous values is the medial wall, or a vertex that the pipeline left out.
    pub fn in_space(space: &Space, map: &[f32], stated: Option<Zeros>) -> Self {
        let is_continuous = || map.iter().any(|value| value.is_finite() && value.fract() != 0.0);
        match (space, stated) {
            (Space::Volume(grid), _) => Self::of(grid, map, stated),
            (_, Some(Zeros::Missing)) => Self::AllZeros,
            (_, None) if is_continuous() => Self::AllZeros,
            _ => Self::Nothing,
        }
    }

    pub fn of(grid: &Grid, map: &[f32], stated: Option<Zeros>) -> Self {
        match stated {
            Some(Zeros::Missing) => return Self::AllZeros,
            Some(Zeros::Measured) => return Self::Nothing,
            None => {}
        }
        let mut sample = Sample { least: f32::MAX, ..Sample::default() };
        let axes = [0, 1, 2].map(|axis| Lines::along(grid, axis));
        let ends = axes.map(|lines| lines.survey(map, &mut sample));
        let Sample { voxels, count, least, most, has_fractions, solid, .. } = sample;
        // Small counts, and outlines of something as small as a lesion, are 0 wherever there is none.
        let is_small = !has_fractions && least == 1.0 && most <= 20.0;
        let is_count = is_small && (most > 1.0 || 3 * count < voxels);
        if sample.beside_zeros.is_empty() || is_count {
            return Self::Nothing;
        }
        let (usual, edges) = ((sample.sum / count as f64) as f32, sample.beside_zeros.len());
        let median = *sample.beside_zeros.select_nth_unstable_by(edges / 2, f32::total_cmp).1;
        let keeps_clear_of_zero = least < most && least > usual / 2.0;
        if keeps_clear_of_zero || (median >= MASKED * usual && 5 * solid >= 3 * edges) {
            return Self::AllZeros;
        }
        let mut beyond = Vec::new();
        for (lines, ends) in axes.iter().zip(&ends) {
            (0..2).for_each(|end| lines.mark_cuts(map, ends, end, CUT * usual, &mut beyond));
        }
        if beyond.is_empty() { Self::Nothing } else { Self::Beyond(beyond) }
    }

    /// Tells whether the zero at `offset` is one of them.
    pub fn has(&self, offset: usize) -> bool {
        match self {
            Self::AllZeros => true,
            Self::Beyond(flags) => flags[offset],
            Self::Nothing => false,
        }
    }
}

impl Lines {
    fn along(grid: &Grid, axis: usize) -> Self {
        let strides = [1, grid.shape[0], grid.shape[0] * grid.shape[1]];
        let across = [1, 2].map(|turn| (axis + turn) % 3);
        let across =
            across.map(|at| (grid.shape[at], strides[at], (grid.shape[at] / LINES).max(1)));
        Self { length: grid.shape[axis], stride: strides[axis], across }
    }

    fn lattice(&self) -> [usize; 2] {
        self.across.map(|(count, _, step)| count.div_ceil(step))
    }

    fn offsets(&self, [u, v]: [usize; 2]) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let (start, stride) = (u * self.across[0].1 + v * self.across[1].1, self.stride);
        (0..self.length).map(move |at| start + at * stride)
    }

    /// Adds the lattice's lines to `sample`. Returns, for both ends of each line, the size of the
    /// first value if it has at least two zeros before it and a value behind it, and otherwise 0.
    fn survey(&self, map: &[f32], sample: &mut Sample) -> Vec<[f32; 2]> {
        let ([width, height], mut line) = (self.lattice(), Vec::with_capacity(self.length));
        let mut ends = Vec::with_capacity(width * height);
        for (u, v) in (0..height).flat_map(|v| (0..width).map(move |u| (u, v))) {
            line.clear();
            let offsets = self.offsets([u * self.across[0].2, v * self.across[1].2]);
            line.extend(offsets.map(|offset| map[offset].abs()));
            sample.add(&line);
            ends.push([first_value(line.iter()), first_value(line.iter().rev())]);
        }
        ends
    }

    /// Flags the zeros at one end of the lines near any 3 × 3 of the lattice's lines whose first
    /// values have a mean of `level` or more.
    fn mark_cuts(
        &self,
        map: &[f32],
        ends: &[[f32; 2]],
        end: usize,
        level: f32,
        flags: &mut Vec<bool>,
    ) {
        let [width, height] = self.lattice();
        let around = |[u, v]: [usize; 2], reach: usize| {
            let span =
                move |at: usize, count: usize| at.saturating_sub(reach)..count.min(at + reach + 1);
            span(v, height).flat_map(move |v| span(u, width).map(move |u| v * width + u))
        };
        let mut is_cut = vec![false; ends.len()];
        for node in (1..height.saturating_sub(1))
            .flat_map(|v| (1..width.saturating_sub(1)).map(move |u| [u, v]))
        {
            let values = || around(node, 1).map(|at| ends[at][end]);
            if values().all(|value| value > 0.0) && values().sum::<f32>() >= 9.0 * level {
                around(node, 1 + REACH).for_each(|at| is_cut[at] = true);
                flags.resize(map.len(), false);
            }
        }
        let [(us, _, u_step), (vs, _, v_step)] = self.across;
        for at in (0..is_cut.len()).filter(|&at| is_cut[at]) {
            let (u, v) = (at % width * u_step, at / width * v_step);
            for line in
                (v..vs.min(v + v_step)).flat_map(|v| (u..us.min(u + u_step)).map(move |u| [u, v]))
            {
                let mut flag = |offset: usize| {
                    flags[offset] |= map[offset] == 0.0;
                    map[offset] == 0.0
                };
                let mut offsets = self.offsets(line);
                _ = if end == 0 { offsets.all(&mut flag) } else { offsets.rev().all(&mut flag) };
            }
        }
    }
}

fn first_value<'a>(line: impl Iterator<Item = &'a f32>) -> f32 {
    let mut rest = line.enumerate().skip_while(|(_, value)| **value == 0.0);
    match (rest.next(), rest.next()) {
        (Some((2.., &first)), Some((_, &second))) if first.is_finite() && second > 0.0 => first,
        _ => 0.0,
    }
}

impl Sample {
    /// `line` holds the sizes of the values.
    fn add(&mut self, line: &[f32]) {
        self.voxels += line.len();
        for (at, &size) in line.iter().enumerate().filter(|(_, size)| size.is_normal()) {
            self.count += 1;
            self.sum += f64::from(size);
            (self.least, self.most) = (self.least.min(size), self.most.max(size));
            self.has_fractions = self.has_fractions || size.fract() != 0.0;
            for side in [-1, 1] {
                let step = |steps: isize| line.get(at.wrapping_add_signed(steps * side));
                if step(1) == Some(&0.0) {
                    self.beside_zeros.push(size);
                    let is_solid =
                        step(2).is_none_or(|&next| next == 0.0) && step(-1) != Some(&0.0);
                    self.solid += usize::from(is_solid);
                }
            }
        }
    }
}
