//! This holds one triangle of a kernel in single precision, in the order in which a sweep reads it.
//! That of 700 subjects fits in a second-level cache of 1 MB.

use pulp::Simd;

use crate::learner::kernel::Centred;
use crate::simd::{Aligned, LANES, with_simd};

/// A sweep updates so many neighbouring subjects at once.
pub const GROUP: usize = LANES;
/// The sums of so many rows stay in registers.
const ROWS: usize = 8;

/// These are the numbers of one group of subjects.
pub type Group = [f32; GROUP];
/// These are the entries of some rows in the columns of one group.
type Tile = [Group; ROWS];

/// Each group has the rows of its subjects, as far as its own last column. They are cut into strips
/// of [`ROWS`], and each strip into tiles. The last group comes first.
pub struct Triangle {
    entries: Aligned<f32>,
    groups: usize,
}

impl Triangle {
    pub fn new(kernel: &Centred) -> Self {
        let groups = kernel.stride / GROUP;
        let mut entries = Aligned::zeros(groups * (groups + 1) / 2 * GROUP * GROUP);
        let (mut rest, mut row): (&mut [Tile], _) =
            (bytemuck::cast_slice_mut(&mut entries), Aligned::zeros(kernel.stride));
        with_simd!(|_simd| for group in (0..groups).rev() {
            let end = (group + 1) * GROUP;
            for first in (group * GROUP..end).step_by(ROWS) {
                let strip = rest.split_off_mut(..=group).expect("a tile for each earlier group");
                for subject in first..kernel.train.min(first + ROWS) {
                    kernel.write_row(subject, &mut row[..end], |entry| entry as f32);
                    for (tile, entries) in strip.iter_mut().zip(row.as_chunks().0) {
                        tile[subject - first] = *entries;
                    }
                }
            }
        });
        Self { entries, groups }
    }

    /// Visits the groups from the last to the first. `update` gets a group's number, its entries of
    /// `Kβ` for the `values` as they then stand, and its values to change. `outputs` ends as those
    /// entries, so it is `Kβ` if nothing was changed.
    #[inline(always)]
    pub fn sweep<S: Simd>(
        &self,
        simd: S,
        values: &mut [Group],
        outputs: &mut [Group],
        mut update: impl FnMut(usize, &Group, &mut Group),
    ) {
        outputs.fill([0.0; GROUP]);
        let mut rest: &[Tile] = bytemuck::cast_slice(&self.entries);
        // A group's rows reach the earlier groups' outputs in the pass that reads the next group.
        // The first pass adds rows with weights of 0.
        let (mut last, mut weights) = (rest, [0.0; GROUP]);
        for group in (0..self.groups).rev() {
            let own = rest.split_off(..GROUP / ROWS * (group + 1)).expect("whole strips");
            let mut sums = [0.0; GROUP];
            for (strip, last_strip, weights, sums) in itertools::izip!(
                own.chunks_exact(group + 1),
                last.chunks_exact(last.len() / (GROUP / ROWS)),
                weights.as_chunks().0,
                sums.as_chunks_mut().0,
            ) {
                *sums = pass(simd, (strip, values), (last_strip, weights), outputs);
            }
            outputs[group] = std::array::from_fn(|i| outputs[group][i] + sums[i]);
            update(group, &outputs[group], &mut values[group]);
            (last, weights) = (own, values[group]);
        }
    }
}

/// Returns the products of the rows of `strip` with `values`. Meanwhile it adds the rows of
/// `last_strip`, times their `weights`, to `outputs`. That strip is still in the first-level cache,
/// so this work fills the waits for the other.
#[inline(always)]
fn pass<S: Simd>(
    simd: S,
    (strip, values): (&[Tile], &[Group]),
    (last_strip, weights): (&[Tile], &[f32; ROWS]),
    outputs: &mut [Group],
) -> [f32; ROWS] {
    let [mut parts, mut splats] = [[simd.splat_f32s(0.0); ROWS]; 2];
    for row in 0..ROWS {
        splats[row] = simd.splat_f32s(weights[row]);
    }
    for (tile, values, last_tile, outputs) in itertools::izip!(strip, values, last_strip, outputs) {
        for (vector, output) in S::as_mut_simd_f32s(outputs).0.iter_mut().enumerate() {
            let part = |group: &Group| S::as_simd_f32s(group).0[vector];
            let (values, mut sum) = (part(values), *output);
            for row in 0..ROWS {
                parts[row] = simd.mul_add_e_f32s(part(&tile[row]), values, parts[row]);
                sum = simd.mul_add_e_f32s(part(&last_tile[row]), splats[row], sum);
            }
            *output = sum;
        }
    }
    let mut sums = [0.0; ROWS];
    for row in 0..ROWS {
        sums[row] = simd.reduce_sum_f32s(parts[row]);
    }
    sums
}
