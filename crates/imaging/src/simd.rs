//! Run-time choice of vector instructions, in a portable build.

/// Compiles `work`, which must be `#[inline(always)]`, for each instruction set, and runs the best.
///
/// The bound makes the closure `FnOnce` alone. Any other is called through a shim that is not
/// inlined, and so gets none of the instructions.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
