//! This module holds vector arithmetic for the solvers' inner loops.
//!
//! Everything is inlined into [`with_simd!`], which picks the processor's widest instructions at
//! run time. A function between the two that is not `#[inline(always)]` loses them.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use pulp::Simd;

/// Evaluates an expression with `$simd` bound to the best instruction set of this processor.
macro_rules! with_simd {
    (|$simd:ident| $body:expr) => {
        match $crate::simd::instruction_set() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => $crate::simd::with_simd!(@with $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => $crate::simd::with_simd!(@with $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => $crate::simd::with_simd!(@with $simd, $body),
            _ => {
                let $simd = pulp::Scalar::new();
                $crate::simd::with_simd!(@with $simd, $body)
            }
        }
    };
    (@with $simd:ident, $body:expr) => {
        $crate::simd::enter($simd, #[inline(always)] || $body)
    };
}
pub(crate) use with_simd;

#[inline]
pub fn instruction_set() -> pulp::Arch {
    #[cfg(test)]
    if let Some(forced) = tests::FORCED.get() {
        return forced;
    }
    pulp::Arch::new()
}

/// The bound makes a closure `FnOnce`. One that is inferred to be `FnMut` is called through a shim
/// that may not be inlined, and then runs ten times slower.
#[inline(always)]
pub fn enter<T>(simd: impl Simd, work: impl FnOnce() -> T) -> T {
    simd.vectorize(work)
}

/// The widest vector of any instruction set holds so many numbers.
pub const LANES: usize = 16;

/// Returns the length, in whole vectors of any instruction set, that holds `len` numbers.
pub fn padded(len: usize) -> usize {
    len.next_multiple_of(LANES)
}

const CACHE_LINE: usize = 64;

/// These numbers start on a cache line, so that no vector straddles two. They sit inside a plain
/// allocation, because asking the allocator for alignment is slow beside a fit of 10 µs.
pub struct Aligned<T> {
    numbers: Vec<T>,
    start: usize,
}

impl<T: Pod> Clone for Aligned<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.len());
        copy.copy_from_slice(self);
        copy
    }
}

impl<T: Pod> Aligned<T> {
    /// Returns [`padded`]`(len)` zeros.
    pub fn zeros(len: usize) -> Self {
        let mut numbers = vec![T::zeroed(); padded(len) + CACHE_LINE / size_of::<T>()];
        let start = numbers.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        numbers.truncate(start + padded(len));
        Self { numbers, start }
    }

    #[inline(always)]
    pub fn from_fn(len: usize, mut entry: impl FnMut(usize) -> T) -> Self {
        let mut numbers = Self::zeros(len);
        numbers[..len].iter_mut().enumerate().for_each(|(i, number)| *number = entry(i));
        numbers
    }
}

impl<T: Pod> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.numbers[self.start..]
    }
}

impl<T: Pod> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.numbers[self.start..]
    }
}

/// Returns `a·b`, for slices of the same whole number of vectors.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (a, a_rest) = S::as_simd_f64s(a).0.as_chunks::<4>();
    let (b, b_rest) = S::as_simd_f64s(b).0.as_chunks::<4>();
    let mut sums = [simd.splat_f64s(0.0); 4];
    for (a, b) in a.iter().zip(b) {
        for k in 0..4 {
            sums[k] = simd.mul_add_e_f64s(a[k], b[k], sums[k]);
        }
    }
    let mut sum = simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        sum = simd.mul_add_e_f64s(a, b, sum);
    }
    simd.reduce_sum_f64s(sum)
}

/// Returns the sum of a slice of any length.
#[inline(always)]
pub fn sum<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (vectors, rest) = S::as_simd_f64s(values);
    let (pairs, odd) = vectors.as_chunks::<2>();
    let zero = simd.splat_f64s(0.0);
    let mut sums = [odd.first().copied().unwrap_or(zero), zero];
    for pair in pairs {
        sums = [simd.add_f64s(sums[0], pair[0]), simd.add_f64s(sums[1], pair[1])];
    }
    simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1])) + rest.iter().sum::<f64>()
}

/// Returns the sum of `term(a, b)` over two padded slices of single precision. It keeps sixteen
/// partial sums, so that the loop is vectorised and has the same bits on every processor.
#[inline(always)]
pub fn sum_of_terms(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    with_simd!(|_simd| {
        let mut sums = [0.0; 16];
        for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
            for lane in 0..16 {
                sums[lane] += term(a[lane], b[lane]);
            }
        }
        // Without this barrier, the compiler narrows the loop to suit the additions that follow.
        let sums = std::hint::black_box(sums);
        let quarter =
            |lane: usize| (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12]);
        (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
    })
}

/// Computes `sum += scale · row`, for slices of the same whole number of vectors.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, sum: &mut [f64], scale: f64, row: &[f64]) {
    let scale = simd.splat_f64s(scale);
    for (sum, &row) in S::as_mut_simd_f64s(sum).0.iter_mut().zip(S::as_simd_f64s(row).0) {
        *sum = simd.mul_add_e_f64s(scale, row, *sum);
    }
}

/// Returns `eˣ` to a few units in the last place, without branches or calls so that loops
/// vectorise. It saturates beyond ±700.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // Adding 1.5·2⁵² rounds to an integer and leaves it in the low bits.
    const ROUND: f64 = 6_755_399_441_055_744.0;
    const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const FACTORIALS: [f64; 12] = [
        479_001_600.,
        39_916_800.,
        3_628_800.,
        362_880.,
        40_320.,
        5040.,
        720.,
        120.,
        24.,
        6.,
        2.,
        1.,
    ];
    let x = x.clamp(-700.0, 700.0);
    let shifted = x * std::f64::consts::LOG2_E + ROUND;
    let power = shifted - ROUND;
    let rest = x - power * LN_2_HIGH - power * LN_2_LOW;
    // Even and odd terms apart, so that the two chains overlap.
    let (square, mut even, mut odd) = (rest * rest, 0.0, 0.0);
    for pair in FACTORIALS.chunks_exact(2) {
        (even, odd) = (even * square + 1.0 / pair[0], odd * square + 1.0 / pair[1]);
    }
    let series = even * square + odd * rest;
    (1.0 + series) * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// This is [`exp`] in single precision. It saturates beyond ±80.
#[inline(always)]
pub fn exp_single(x: f32) -> f32 {
    // Adding 1.5·2²³ rounds to an integer and leaves it in the low bits.
    const ROUND: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 0.693_359_4;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let x = x.clamp(-80.0, 80.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let power = shifted - ROUND;
    let rest = x - power * LN_2_HIGH - power * LN_2_LOW;
    let terms = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = terms.iter().fold(1.0 / 720.0, |sum, term| sum * rest + term);
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

#[cfg(test)]
pub(crate) mod tests {
    use std::cell::Cell;

    use pulp::Arch;

    thread_local!(pub(super) static FORCED: Cell<Option<Arch>> = const { Cell::new(None) });

    /// Runs a test with this processor's best instructions, and with each lesser set.
    pub fn on_every_instruction_set(test: impl Fn()) {
        #[cfg(target_arch = "x86_64")]
        let avx2 = pulp::x86::V3::try_new().map(Arch::V3);
        #[cfg(not(target_arch = "x86_64"))]
        let avx2 = None;
        for forced in [Some(Arch::Scalar), avx2, None] {
            FORCED.set(forced);
            test();
        }
    }
    #[test]
    fn exp_matches_the_standard_library() {
        for step in -7000..=7000 {
            let x = f64::from(step) * 0.09993;
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-15, "{x}");
            let x = (x / 9.0) as f32;
            assert!((super::exp_single(x) / x.exp() - 1.0).abs() < 1e-6, "{x}");
        }
    }
}
