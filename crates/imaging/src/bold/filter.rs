//! Detrends and filters time series. Each step acts on the columns of a volumes × series matrix.

use std::f64::consts::{PI, TAU};
use std::ops::RangeInclusive;

use faer::c64;
use ndarray::{Array1, Array2, ArrayViewMut2, Axis, Zip, s};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FilterKind {
    /// Keeps the band's Fourier coefficients, as DPABI does.
    #[default]
    Ideal,
    /// Applies a filter of order 5, forward and backward, as nilearn does.
    Butterworth,
}

/// The edges are frequencies in Hz. Without `high` it reaches the Nyquist frequency.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub low: f64,
    pub high: Option<f64>,
}

impl Band {
    /// Returns its edges in cycles per volume, the upper one at most ½.
    pub(super) fn per_volume(self, tr: f64) -> (f64, f64) {
        (self.low * tr, self.high.map_or(0.5, |high| (high * tr).min(0.5)))
    }
}

pub(super) fn centre(series: &mut Array2<f64>) {
    let mean = series.sum_axis(Axis(0)) / series.nrows() as f64;
    *series -= &mean;
}

/// Removes the least-squares constant and slope.
pub(crate) fn detrend(series: &mut Array2<f64>) {
    centre(series);
    let middle = (series.nrows() - 1) as f64 / 2.0;
    let time = Array1::from_shape_fn(series.nrows(), |t| t as f64 - middle);
    let mut slopes = Array1::zeros(series.ncols());
    let norm = time.dot(&time);
    series.outer_iter().zip(&time).for_each(|(row, t)| slopes.scaled_add(t / norm, &row));
    series.outer_iter_mut().zip(&time).for_each(|(mut row, t)| row.scaled_add(-t, &slopes));
}

/// These are some bins of the Fourier transform of a series padded with zeros to a power of two.
#[derive(Clone, Debug)]
pub(crate) struct Spectrum {
    volumes: usize,
    pub bins: RangeInclusive<usize>,
}

impl Spectrum {
    /// Bins ⌈low · P · TR⌉ to ⌊high · P · TR⌋, or `None` if there is none.
    pub fn of_band(volumes: usize, band: Band, tr: f64) -> Option<Self> {
        let padded = volumes.next_power_of_two() as f64;
        let (low, high) = band.per_volume(tr);
        // An edge that falls on a bin includes it, however the product rounds.
        let bins = (low * padded - 1e-9).ceil() as usize..=(high * padded + 1e-9) as usize;
        (!bins.is_empty() && *bins.end() > 0).then_some(Self { volumes, bins })
    }

    pub fn whole(volumes: usize) -> Self {
        Self { volumes, bins: 0..=volumes.next_power_of_two() / 2 }
    }

    /// Returns a row of cosines and a row of sines for each bin.
    pub fn analysis(&self) -> Array2<f64> {
        let padded = self.volumes.next_power_of_two();
        let turns: Vec<_> =
            (0..padded).map(|n| (TAU * n as f64 / padded as f64).sin_cos()).collect();
        Array2::from_shape_fn((2 * self.bins.clone().count(), self.volumes), |(row, t)| {
            let (sin, cos) = turns[((self.bins.start() + row / 2) * t) & (padded - 1)];
            if row % 2 == 0 { cos } else { sin }
        })
    }

    /// Takes those coefficients back to a series.
    pub fn synthesis(&self) -> Array2<f64> {
        let padded = self.volumes.next_power_of_two();
        let mut waves = self.analysis();
        for (row, mut wave) in waves.outer_iter_mut().enumerate() {
            let bin = self.bins.start() + row / 2;
            let with_mirror = if bin == 0 || 2 * bin == padded { 1.0 } else { 2.0 };
            wave *= with_mirror / padded as f64;
        }
        waves.reversed_axes()
    }
}

/// This matches SciPy's `sosfiltfilt` of `butter(5, …)`.
#[derive(Clone, Debug)]
pub(super) struct Butterworth {
    /// This holds each section's b₀, b₁, b₂, a₁, a₂.
    sections: Vec<[f64; 5]>,
    passes_constants: bool,
    /// This many volumes are reflected at each end. A series must be longer.
    pub padding: usize,
}

impl Butterworth {
    /// Edges are in cycles per volume, with 0 ≤ `low` < `high` ≤ ½ and not both at the limits.
    pub fn new(low: f64, high: f64) -> Self {
        // The bilinear transform z = (1 + s) / (1 − s) takes s = i tan(πf) to frequency f.
        let (w1, w2) = ((PI * low).tan(), (PI * high).tan());
        let digital = |s: c64| (1.0 + s) / (1.0 - s);
        let [outer, inner, real] = [0.6, 0.8, 1.0].map(|turn| c64::from_polar(1.0, PI * turn));
        let conjugates = |s: c64| [digital(s), digital(s).conj()];
        let is_band = low > 0.0 && high < 0.5;
        let (roots, unit_gain_at): (Vec<_>, f64) = if is_band {
            let split = |prototype: c64| {
                let half = prototype * (w2 - w1) / 2.0;
                let root = (half * half - w1 * w2).sqrt();
                [half + root, half - root]
            };
            let poles = [outer, inner].into_iter().flat_map(split).map(conjugates);
            let poles = poles.chain([split(real).map(digital)]);
            (poles.map(|poles| ([1.0, -1.0], poles)).collect(), 2.0 * (w1 * w2).sqrt().atan())
        } else {
            let (edge, zero, angle) = if low > 0.0 { (w1, 1.0, PI) } else { (w2, -1.0, 0.0) };
            let pair = |prototype: c64| ([zero, zero], conjugates(prototype * edge));
            let single = ([zero, 0.0], [digital(real * edge), c64::new(0.0, 0.0)]);
            (vec![pair(outer), pair(inner), single], angle)
        };
        let z = c64::from_polar(1.0, unit_gain_at);
        let section = |([q1, q2], [p1, p2]): ([f64; 2], [c64; 2])| {
            let gain = ((z - p1) * (z - p2) / ((z - q1) * (z - q2))).norm();
            [gain, -gain * (q1 + q2), gain * q1 * q2, -(p1 + p2).re, (p1 * p2).re]
        };
        Self {
            sections: roots.into_iter().map(section).collect(),
            passes_constants: low == 0.0,
            padding: if is_band { 33 } else { 18 },
        }
    }

    pub fn apply(&self, series: &Array2<f64>) -> Array2<f64> {
        let (last, pad) = (series.nrows() - 1, self.padding);
        let mut padded = Array2::zeros((series.nrows() + 2 * pad, series.ncols()));
        padded.slice_mut(s![pad..=pad + last, ..]).assign(series);
        for step in 1..=pad {
            let odd = |end: usize, inner: usize| &series.row(end) * 2.0 - series.row(inner);
            padded.row_mut(pad - step).assign(&odd(0, step));
            padded.row_mut(pad + last + step).assign(&odd(last, last - step));
        }
        self.run(padded.view_mut());
        self.run(padded.slice_mut(s![..;-1, ..]));
        padded.slice_move(s![pad..=pad + last, ..])
    }

    /// Starts in the steady state of the first row, by filtering the departure from that row.
    fn run(&self, mut series: ArrayViewMut2<f64>) {
        let start = series.row(0).to_owned();
        series -= &start;
        for &[b0, b1, b2, a1, a2] in &self.sections {
            let (mut z1, mut z2) = (Array1::zeros(start.len()), Array1::zeros(start.len()));
            for row in series.outer_iter_mut() {
                Zip::from(row).and(&mut z1).and(&mut z2).for_each(|x, z1: &mut f64, z2| {
                    let y = b0 * *x + *z1;
                    (*z1, *z2, *x) = (b1 * *x - a1 * y + *z2, b2 * *x - a2 * y, y);
                });
            }
        }
        if self.passes_constants {
            series += &start;
        }
    }
}
