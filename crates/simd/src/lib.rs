//! The vector code that `imaging` and `learn` share.
//!
//! [`vectorised`] lets a portable build use the processor's widest instructions, and
//! [`merge_exchange`] sorts in every lane of a vector at once. Both are inlined into their callers.

/// Compiles `work`, which must be `#[inline(always)]`, for each instruction set, and runs the best.
///
/// The bound makes the closure `FnOnce` alone. Any other is called through a shim that is not
/// inlined, and so gets none of the instructions.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Visits the pairs of places that, each put in order in turn, sort any `length` values.
///
/// This is Batcher's merge exchange (Knuth, volume 3, algorithm 5.2.2 M). Its comparisons do not
/// depend on the values, and they come layer by layer, so that none waits for the one before it.
#[inline(always)]
pub fn merge_exchange(length: usize, mut order: impl FnMut(usize, usize)) {
    let top = length.next_power_of_two() / 2;
    let mut bit = top;
    while bit > 0 {
        let (mut stage, mut wanted, mut distance) = (top, 0, bit);
        loop {
            for low in (0..length - distance).filter(|low| low & bit == wanted) {
                order(low, low + distance);
            }
            if stage == bit {
                break;
            }
            (distance, stage, wanted) = (stage - bit, stage / 2, bit);
        }
        bit /= 2;
    }
}
