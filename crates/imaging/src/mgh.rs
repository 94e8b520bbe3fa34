//! Reads and writes FreeSurfer's MGH format, which is called MGZ when it is gzipped.
//!
//! The header holds seven big-endian integers (version, width, height, depth, frames, type and
//! degrees of freedom), a flag, and 15 floats that place the voxels. Values start at byte 284.

use crate::encoding::{Encoding, Number, Stream};
use crate::limits::{MAX_VOLUMES, MAX_VOXELS};
use crate::nifti::Header;
use crate::{Error, Grid};

const HEADER_BYTES: usize = 284;
pub(crate) const SIGNATURE: [u8; 4] = 1_u32.to_be_bytes();

/// Takes exactly the header from `stream`. The values then lie as they do in a NIfTI file.
pub(crate) fn take_header(stream: &mut Stream) -> Result<Header, Error> {
    let bytes = stream.header_bytes(HEADER_BYTES)?;
    if bytes.len() < HEADER_BYTES {
        return Err(Error::TruncatedHeader);
    }
    let word = |at: usize| [bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]];
    let integer = |index: usize| i64::from(i32::from_be_bytes(word(4 * index)));
    let real = |index: usize| f64::from(f32::from_be_bytes(word(30 + 4 * index)));
    let lengths = [1, 2, 3, 4].map(integer);
    if lengths.iter().any(|&length| length < 1) {
        return Err(Error::Header(format!("it claims the shape {lengths:?}")));
    }
    let voxels: f64 = lengths[..3].iter().map(|&length| length as f64).product();
    if voxels > MAX_VOXELS as f64 || lengths[3] > MAX_VOLUMES as i64 {
        return Err(Error::TooLarge(lengths.to_vec()));
    }
    let number = match integer(5) {
        0 => Number::U8,
        1 => Number::I32,
        3 => Number::F32,
        4 => Number::I16,
        10 => Number::U16,
        code => return Err(Error::DataType(format!("type {code}"))),
    };

    let shape = [0, 1, 2].map(|axis| lengths[axis] as usize);
    // FreeSurfer writes 0 or −1 where it knows no orientation.
    let oriented = i16::from_be_bytes([bytes[28], bytes[29]]) > 0;
    let affine = [0, 1, 2].map(|row| {
        if !oriented {
            // FreeSurfer then assumes coronal slices of 1 mm around the origin.
            let [i, j, k] = [[-1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0]][row];
            return centred([i, j, k], 0.0, shape);
        }
        centred([0, 1, 2].map(|axis| real(axis) * real(3 + 3 * axis + row)), real(12 + row), shape)
    });
    Ok(Header {
        grid: Grid { shape, affine },
        oriented,
        is_mirrored: false,
        volumes: lengths[3] as usize,
        time_step: f64::NAN,
        encoding: Encoding::big_endian(number),
        paired: false,
        gap: 0,
    })
}

/// Returns a row of the affine that puts the middle of the grid at `centre`.
fn centred(steps: [f64; 3], centre: f64, shape: [usize; 3]) -> [f64; 4] {
    let half: f64 = steps.iter().zip(shape).map(|(step, length)| step * length as f64 / 2.0).sum();
    [steps[0], steps[1], steps[2], centre - half]
}

/// Returns a `.mgh` file with a frame for each map of one hemisphere's vertices.
pub(crate) fn encode_overlay(maps: &[Vec<f32>]) -> Vec<u8> {
    let (vertices, floats) = (maps[0].len() as u32, 3);
    let mut bytes: Vec<u8> =
        [1, vertices, 1, 1, maps.len() as u32, floats, 0].map(u32::to_be_bytes).concat();
    bytes.extend(1_u16.to_be_bytes());
    let placement = [1_f32, 1., 1., -1., 0., 0., 0., 0., -1., 0., 1., 0., 0., 0., 0.];
    bytes.extend(placement.iter().flat_map(|value| value.to_be_bytes()));
    bytes.resize(HEADER_BYTES, 0);
    bytes.extend(maps.iter().flatten().flat_map(|value| value.to_be_bytes()));
    // The scan's five parameters follow the values.
    bytes.extend([0; 20]);
    bytes
}
