//! Stores some subjects' features as bare little-endian numbers, row after row.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use orchestrator_learn::source::widen;
use orchestrator_simd::vectorised;
use orchestrator_task::{Artifact, Failure};
use serde::{Deserialize, Serialize};

/// These are some rows of one site's matrix.
#[derive(Clone, Copy, Debug)]
pub struct MatrixPart {
    pub artifact: Artifact,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub rows: usize,
    pub width: usize,
    /// This says whether the values are f64, which they are only where f32 would lose something.
    pub double: bool,
}

impl Shape {
    /// Returns how many rows go into one part, so that no task holds a large site whole.
    pub fn rows_per_part(width: usize) -> usize {
        const CELLS: usize = 16 << 20;
        (CELLS / width.max(1)).max(1)
    }

    pub fn pack(values: &[f64], width: usize) -> (Self, Bytes) {
        let loses = |&value: &f64| (f64::from(value as f32) != value) & !value.is_nan();
        let double = values.chunks(1024).any(|run| run.iter().fold(false, |any, x| any | loses(x)));
        let mut bytes = Vec::new();
        narrow(values, double, &mut bytes);
        (Self { rows: values.len() / width.max(1), width, double }, bytes.into())
    }

    pub fn rows(self, bytes: &[u8]) -> Result<impl Iterator<Item = FeatureRow<'_>>, Failure> {
        let size = self.width * if self.double { 8 } else { 4 };
        if size == 0 || self.rows.checked_mul(size) != Some(bytes.len()) {
            return Err(Failure::system("stored features do not have their recorded shape"));
        }
        Ok(bytes.chunks_exact(size).map(move |bytes| FeatureRow { bytes, double: self.double }))
    }
}

/// This is one subject's features, read in place. The bytes may have any alignment.
#[derive(Clone, Copy)]
pub struct FeatureRow<'a> {
    pub bytes: &'a [u8],
    pub double: bool,
}

impl<'a> FeatureRow<'a> {
    pub fn cell_bytes(&self) -> usize {
        if self.double { 8 } else { 4 }
    }

    /// Fills `values` from the column `start` on.
    pub fn read(&self, start: usize, values: &mut [f64]) {
        widen(&self.bytes[start * self.cell_bytes()..], self.double, values);
    }

    /// Starts to fetch these columns from memory, and does not wait for them.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn prefetch(&self, columns: Range<usize>) {
        let size = self.cell_bytes();
        #[cfg(target_arch = "x86_64")]
        for line in self.bytes[columns.start * size..columns.end * size].chunks(64) {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            // SAFETY: every x86-64 processor has the instruction, which reads nothing.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) };
        }
    }

    pub fn get(&self, column: usize) -> f64 {
        let mut value = [0.0];
        self.read(column, &mut value);
        value[0]
    }

    /// Returns the values of a row that is not double. It is copied only if it is misaligned.
    pub fn singles(&self) -> Cow<'a, [f32]> {
        match bytemuck::try_cast_slice(self.bytes) {
            Ok(values) if cfg!(target_endian = "little") => Cow::Borrowed(values),
            _ => self.bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        }
    }
}

/// Returns the bytes in which `values` are stored, without a copy.
pub fn stored_singles(mut values: Vec<f32>) -> Bytes {
    struct Singles(Vec<f32>);
    impl AsRef<[u8]> for Singles {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }
    if cfg!(target_endian = "big") {
        values.iter_mut().for_each(|value| *value = f32::from_bits(value.to_bits().to_le()));
    }
    Bytes::from_owner(Singles(values))
}

/// Appends `values` to `bytes`.
pub fn narrow(values: &[f64], double: bool, bytes: &mut Vec<u8>) {
    if double {
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    } else {
        bytes.extend(values.iter().flat_map(|&value| (value as f32).to_le_bytes()));
    }
}

pub fn count_missing<T: Copy>(values: &[T], is_missing: impl Fn(T) -> bool) -> usize {
    vectorised(
        #[inline(always)]
        || {
            let mut count = 0;
            for &value in values {
                count += usize::from(is_missing(value));
            }
            count
        },
    )
}
