//! Measures how much each subject's features look like the others'.

use orchestrator_simd::vectorised;

/// There are this many independent sums, so that the loop runs in vector registers.
const LANES: usize = 8;
/// This many features are taken through all subjects while their totals are in the cache.
const BLOCK: usize = 256 * LANES;

/// Returns each subject's correlation with the mean of the others, over the features that both
/// have. It is NaN where it is undefined.
pub fn likeness(subjects: &[&[f32]]) -> Vec<f64> {
    let width = subjects.first().map_or(0, |row| row.len());
    // Sums about one of the values do not cancel, whatever the features' offset.
    let origin = subjects.iter().copied().flatten().find(|value| !value.is_nan());
    let origin = f64::from(origin.copied().unwrap_or(0.0));
    let mut moments = vec![[[0.0; LANES]; 6]; subjects.len()];
    vectorised(
        #[inline(always)]
        || {
            for start in (0..width).step_by(BLOCK) {
                let block = start..width.min(start + BLOCK);
                let (mut sums, mut counts) = ([0.0; BLOCK], [0.0; BLOCK]);
                for row in subjects {
                    for (at, &value) in row[block.clone()].iter().enumerate().take(BLOCK) {
                        let departure = f64::from(value) - origin;
                        sums[at] += if value.is_nan() { 0.0 } else { departure };
                        counts[at] += if value.is_nan() { 0.0 } else { 1.0 };
                    }
                }
                let shares =
                    counts.map(|count| if count > 1.0 { 1.0 / (count - 1.0) } else { f64::NAN });
                let mut own = [f32::NAN; BLOCK];
                for (row, moments) in subjects.iter().zip(&mut moments) {
                    own[..block.len()].copy_from_slice(&row[block.clone()]);
                    accumulate(moments, &own, origin, &sums, &shares);
                }
            }
        },
    );
    let correlation = |moments: [[f64; LANES]; 6]| {
        let [n, x, y, xx, yy, xy] = moments.map(|lanes| lanes.iter().sum::<f64>());
        ((xy - x * y / n) / ((xx - x * x / n) * (yy - y * y / n)).sqrt()).clamp(-1.0, 1.0)
    };
    moments.into_iter().map(correlation).collect()
}

#[inline(always)]
fn accumulate(
    moments: &mut [[f64; LANES]; 6],
    own: &[f32; BLOCK],
    origin: f64,
    sums: &[f64; BLOCK],
    shares: &[f64; BLOCK],
) {
    let [mut n, mut x, mut y, mut xx, mut yy, mut xy] = *moments;
    for group in 0..BLOCK / LANES {
        for lane in 0..LANES {
            let at = group * LANES + lane;
            let a = f64::from(own[at]) - origin;
            let b = (sums[at] - a) * shares[at];
            let (count, a, b) = if b.is_nan() { (0.0, 0.0, 0.0) } else { (1.0, a, b) };
            n[lane] += count;
            x[lane] += a;
            y[lane] += b;
            xx[lane] += a * a;
            yy[lane] += b * b;
            xy[lane] += a * b;
        }
    }
    *moments = [n, x, y, xx, yy, xy];
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_compared_with_the_others_where_both_have_values() {
        let gap = f32::NAN;
        let rows = [[1.0, 2.0, 3.0, 9.0], [2.0, 4.0, 6.0, gap], [4.0, gap, 2.0, gap]];
        let rows = rows.map(|row| row.map(|value| value + 1e6).repeat(1000));
        // The others' means are (3, 4, 4), (2.5, 2, 2.5) and (1.5, 4.5).
        let expected = [0.75_f64.sqrt(), 0.0, -1.0];
        for (ours, expected) in likeness(&rows.each_ref().map(Vec::as_slice)).iter().zip(expected) {
            assert!((ours - expected).abs() < 1e-12, "{ours} against {expected}");
        }
        assert!(likeness(&[&rows[0]])[0].is_nan());
    }
}
