//! Computes morphological similarity between regions (Kong et al. 2014; Wang et al. 2016), as in
//! GRETNA.
//!
//! A region's values within 2.58 SD of their mean, k in all, give a Gaussian kernel density with
//! h = (MAD / 0.6745) (4 / 3k)^⅕, at evenly spaced points from min − 3h to max + 3h. Two regions'
//! similarity is exp(−Σ (Pᵢ − Qᵢ) ln(Pᵢ / Qᵢ)). Each region has its own points, so only shape counts.

use std::f64::consts::TAU;

use orchestrator_simd::vectorised;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{KeyProblems, Measure, Output, RegionMeasure, RegionValues, Wording};

/// exp(−z²/2) underflows past this z.
const REACH: f64 = 38.61;
/// The kernel's series has this many terms. With [`CELL`], the relative error is 10⁻¹¹ at z = 10.
const TERMS: usize = 12;
/// This is the widest cell, in bandwidths.
const CELL: f64 = 0.125;
/// This many points are summed at once, in vector registers.
const LANES: usize = 16;

/// Gives a network of how alike the distributions of a map's values are between regions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KlSimilarity {
    /// Each density is evaluated at this many points. The default is 256.
    points: Option<usize>,
}

impl Measure for KlSimilarity {
    fn wording(&self) -> Wording {
        Wording::cited(
            "the Kullback–Leibler similarity [ref] of a map's values between each pair of regions",
            "Wang H, Jin X, Zhang Y, Wang J (2016). Single-subject morphological brain networks: \
             connectivity mapping, topological characterization and test-retest reliability. Brain \
             and Behavior 6, e00448.",
        )
    }

    fn check(&self, problems: &mut KeyProblems) {
        let holds = self.points.is_none_or(|points| (8..=4096).contains(&points));
        problems.unless(holds, "points", "`points` must be between 8 and 4096");
    }
}

impl RegionMeasure for KlSimilarity {
    fn output(&self) -> Output {
        Output::Edges
    }

    fn reveals_map(&self) -> bool {
        false
    }

    /// A region with fewer than two values has missing similarities.
    fn compute(&self, regions: &RegionValues) -> Vec<f32> {
        let points = self.points.unwrap_or(256);
        let densities: Vec<_> =
            regions.values().map(|values| Density::of(values, points)).collect();
        let similarity = |i: usize, j: usize| match (&densities[i], &densities[j]) {
            (Some(p), Some(q)) => (-p.divergence(q)).exp() as f32,
            _ => f32::NAN,
        };
        (0..densities.len()).flat_map(|i| (0..i).map(move |j| similarity(i, j))).collect()
    }
}

/// This holds each point's probability and its logarithm.
struct Density(Vec<(f64, f64)>);

impl Density {
    fn of(mut values: Vec<f64>, points: usize) -> Option<Self> {
        if values.len() < 2 {
            return None;
        }
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let limit = 2.58 * (squares / (values.len() - 1) as f64).sqrt();
        values.retain(|value| (value - mean).abs() <= limit);
        let (low, high) = values.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| {
            (if value < low { value } else { low }, if value > high { value } else { high })
        });
        let h = bandwidth(&values, high - low);
        let step = ((high - low) / h + 6.0) / (points - 1) as f64;
        values.iter_mut().for_each(|value| *value = (*value - low) * h.recip() + 3.0);

        let scale = values.len() as f64 * h * TAU.sqrt();
        let mut density = kernel_sums(&values, step, points);
        for value in &mut density {
            *value = Some(*value / scale).filter(|&value| value > 0.0).unwrap_or(f64::EPSILON);
        }
        let total: f64 = density.iter().sum();
        let ln_total = total.ln();
        Some(Self(density.iter().map(|value| (value / total, value.ln() - ln_total)).collect()))
    }

    fn divergence(&self, other: &Self) -> f64 {
        self.0.iter().zip(&other.0).map(|((p, ln_p), (q, ln_q))| (p - q) * (ln_p - ln_q)).sum()
    }
}

fn bandwidth(values: &[f64], range: f64) -> f64 {
    let mut scratch = values.to_vec();
    let centre = median(&mut scratch);
    scratch.iter_mut().for_each(|value| *value = (*value - centre).abs());
    let spread = match median(&mut scratch) {
        0.0 if range == 0.0 => return 1.0,
        0.0 => range,
        deviation => deviation / 0.6745,
    };
    spread * (4.0 / (3.0 * values.len() as f64)).powf(0.2)
}

fn median(values: &mut [f64]) -> f64 {
    let count = values.len();
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 {
        upper
    } else {
        (below.iter().copied().fold(f64::MIN, f64::max) + upper) / 2.0
    }
}

/// Returns Σ exp(−(i · step − x)² / 2) over the `positions` x, for each point i. Lengths are in
/// bandwidths.
///
/// Positions are gathered in narrow cells. For one at u from a cell's centre, which is z from the
/// point, exp(−(z − u)²/2) = exp(−z²/2) Σₙ Heₙ(z) uⁿ/n!. So a cell needs only its sums of uⁿ, and the
/// tails keep the relative precision that the logarithms need.
fn kernel_sums(positions: &[f64], step: f64, points: usize) -> Vec<f64> {
    if step > 4.0 {
        return direct_sums(positions, step, points);
    }
    let cells_per_step = (step / CELL).ceil() as usize;
    let width = step / cells_per_step as f64;
    let mut moments = vec![[0.0; TERMS]; points * cells_per_step];
    let cells_per_bandwidth = width.recip();
    for position in positions {
        let cell = (position * cells_per_bandwidth + 0.5) as u32;
        let u = position - f64::from(cell) * width;
        let (first, u4) = ([1.0, u, u * u, u * u * u], (u * u) * (u * u));
        let (quads, _) = moments[cell as usize].as_chunks_mut::<4>();
        for (quad, factor) in quads.iter_mut().zip([1.0, u4, u4 * u4]) {
            for n in 0..4 {
                quad[n] += first[n] * factor;
            }
        }
    }
    let reach = ((REACH / step) as usize + 2).min(points);
    // With a margin of `reach` on both sides, and room to finish the last block of taps.
    let mut sums = vec![0.0; points + 2 * reach + LANES];
    let mut kernel = vec![[[0.0; LANES]; TERMS]; (2 * reach + 1).div_ceil(LANES)];
    for phase in 0..cells_per_step {
        for tap in 0..=2 * reach {
            let z = (tap as f64 - reach as f64) * step - phase as f64 * width;
            let (mut before, mut term) = (0.0, (-z * z / 2.0).exp());
            for (n, row) in kernel[tap / LANES].iter_mut().enumerate() {
                row[tap % LANES] = term;
                (before, term) = (term, (z * term - before) * (1.0 / (n + 1) as f64));
            }
        }
        vectorised(
            #[inline(always)]
            || {
                for point in 0..points {
                    let moments = &moments[point * cells_per_step + phase];
                    if moments[0] > 0.0 {
                        let first = reach.saturating_sub(point) / LANES;
                        let end = (points + reach - point).div_ceil(LANES).min(kernel.len());
                        spread(&mut sums[point + first * LANES..], moments, &kernel[first..end]);
                    }
                }
            },
        );
    }
    sums[reach..reach + points].to_vec()
}

/// Adds one cell's part to the points from the start of `sums`.
#[inline(always)]
fn spread(sums: &mut [f64], moments: &[f64; TERMS], kernel: &[[[f64; LANES]; TERMS]]) {
    for (sums, terms) in sums.as_chunks_mut::<LANES>().0.iter_mut().zip(kernel) {
        let mut block = *sums;
        for n in 0..TERMS {
            for lane in 0..LANES {
                block[lane] += moments[n] * terms[n][lane];
            }
        }
        *sums = block;
    }
}

/// Computes [`kernel_sums`] term by term, which is quick when few points are within a position's
/// reach.
fn direct_sums(positions: &[f64], step: f64, points: usize) -> Vec<f64> {
    let mut sums = vec![0.0; points];
    for position in positions {
        let first = ((position - REACH) / step).ceil() as usize;
        let last = ((position + REACH) / step) as usize;
        for (point, sum) in sums.iter_mut().enumerate().take(last + 1).skip(first) {
            *sum += (-(point as f64 * step - position).powi(2) / 2.0).exp();
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn cells_keep_relative_precision_far_into_a_gap() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for step in [0.03, 0.12, 0.13, 0.5, 3.9] {
            let end = 255.0 * step - 3.0;
            let mut positions: Vec<f64> = (0..300).map(|_| random.random_range(3.0..4.0)).collect();
            positions.push(end);
            let direct = direct_sums(&positions, step, 256);
            for (ours, theirs) in kernel_sums(&positions, step, 256).iter().zip(direct) {
                assert!(theirs < 1e-300 || (ours / theirs).ln().abs() < 1e-3, "{ours} {theirs}");
                assert!(theirs < 1e-20 || (ours / theirs).ln().abs() < 1e-9, "{ours} {theirs}");
            }
        }
    }
}
