//! This module sorts many columns at once, one in each lane of a vector.

use ndarray::ArrayView2;
use orchestrator_simd::vectorised;

use crate::tile::entries;

pub(super) const LANES: usize = 16;

pub(super) type Lanes = [f64; LANES];

/// Hands `visit` the first column of each strip of the tile, and the strip's `rows` with every
/// column in ascending order. `mark` may first alter a value, given its index in `rows`.
pub(super) fn sorted_strips(
    tile: ArrayView2<f64>,
    rows: &[usize],
    mark: impl Fn(usize, f64) -> f64,
    mut visit: impl FnMut(usize, &[Lanes]),
) {
    let mut strip = vec![[0.0; LANES]; rows.len()];
    let rows: Vec<_> = rows.iter().map(|&row| entries(tile.row(row))).collect();
    for first in (0..tile.ncols()).step_by(LANES) {
        for (index, (lanes, row)) in strip.iter_mut().zip(&rows).enumerate() {
            let values = &row[first..];
            lanes.iter_mut().zip(values).for_each(|(lane, &x)| *lane = mark(index, x));
        }
        vectorised(
            #[inline(always)]
            || sort(&mut strip),
        );
        visit(first, &strip);
    }
}

#[inline(always)]
fn sort(strip: &mut [Lanes]) {
    orchestrator_simd::merge_exchange(
        strip.len(),
        #[inline(always)]
        |first, second| {
            let (a, b) = (strip[first], strip[second]);
            let (mut low, mut high) = (a, b);
            for lane in 0..LANES {
                low[lane] = if a[lane] < b[lane] { a[lane] } else { b[lane] };
                high[lane] = if b[lane] > a[lane] { b[lane] } else { a[lane] };
            }
            (strip[first], strip[second]) = (low, high);
        },
    );
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use rand::RngExt;

    use super::*;
    use crate::random::Seed;

    #[test]
    fn sorts_every_length() {
        let mut rng = Seed(1).rng();
        for count in 1..70 {
            let tile = Array2::from_shape_fn((count, 19), |_| f64::from(rng.random_range(-20..20)));
            let rows: Vec<usize> = (0..count).collect();
            let check = |first: usize, strip: &[Lanes]| {
                for (lane, column) in tile.columns().into_iter().skip(first).take(LANES).enumerate()
                {
                    let mut expected = column.to_vec();
                    expected.sort_by(f64::total_cmp);
                    assert_eq!(strip.iter().map(|lanes| lanes[lane]).collect::<Vec<_>>(), expected);
                }
            };
            sorted_strips(tile.view(), &rows, |_, x| x, check);
        }
    }
}
