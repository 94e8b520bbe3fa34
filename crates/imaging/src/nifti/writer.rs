//! Encodes an image as one NIfTI-1 file. Offsets are those of `nifti1.h`.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::Image;

/// The header and its four extension flags take this many bytes.
const VOXEL_OFFSET: usize = 352;

/// This says how voxels are kept in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Float32,
    /// Whole numbers that fit stay exact; others are scaled to the range. NaN becomes 0.
    Int16,
}

/// Returns the contents of a `.nii` file.
///
/// # Panics
/// If an axis is longer than NIfTI-1's 32767.
pub fn encode(image: &Image, storage: Storage) -> Vec<u8> {
    let mut bytes = vec![0; VOXEL_OFFSET];
    let (datatype, bits, slope) = match storage {
        Storage::Float32 => {
            bytes.extend(image.values.iter().flat_map(|value| value.to_le_bytes()));
            (16, 32, 1.0)
        }
        Storage::Int16 => {
            let slope = slope(&image.values);
            let stored =
                image.values.iter().map(|value| (value / slope + value.signum() / 2.0) as i16);
            bytes.extend(stored.flat_map(i16::to_le_bytes));
            (4, 16, slope)
        }
    };
    let shorts = |values: &[usize]| -> Vec<u8> {
        let short = |&value: &usize| i16::try_from(value).expect("an axis fits NIfTI-1");
        values.iter().map(short).flat_map(i16::to_le_bytes).collect()
    };
    let reals = |values: &[f64]| -> Vec<u8> {
        values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect()
    };
    let ([nx, ny, nz], [dx, dy, dz]) = (image.grid.shape, image.grid.spacing());
    let volumes = image.volumes();
    let (millimetres, seconds, aligned) = (2, 8, 2);
    for (offset, field) in [
        (0, 348_u32.to_le_bytes().to_vec()),
        (40, shorts(&[if volumes > 1 { 4 } else { 3 }, nx, ny, nz, volumes, 1, 1, 1])),
        (70, shorts(&[datatype, bits])),
        (76, reals(&[1.0, dx, dy, dz, image.tr.unwrap_or(0.0)])),
        (108, reals(&[VOXEL_OFFSET as f64, slope.into(), 0.0])),
        (123, vec![millimetres | seconds]),
        (254, shorts(&[aligned])),
        (280, reals(image.grid.affine.as_flattened())),
        (344, b"n+1\0".to_vec()),
    ] {
        bytes[offset..][..field.len()].copy_from_slice(&field);
    }
    bytes
}

/// Returns the contents of a `.nii.gz` file.
pub fn encode_gzip(image: &Image, storage: Storage) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let written = encoder.write_all(&encode(image, storage));
    written.and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

fn slope(values: &[f32]) -> f32 {
    let finite = || values.iter().filter(|value| value.is_finite());
    let largest = finite().fold(0.0, |largest, value| value.abs().max(largest));
    let limit = f32::from(i16::MAX);
    let fit = largest <= limit && finite().all(|&value| value == value as i32 as f32);
    if fit { 1.0 } else { largest / limit }
}
