//! Parses a NIfTI-1 or NIfTI-2 header. Offsets are those of `nifti1.h` and `nifti2.h`.

use nifti::{Endianness, NiftiHeader};

use crate::encoding::{Encoding, Number, Stream};
use crate::grid::determinant;
use crate::limits::{MAX_VOLUMES, MAX_VOXELS};
use crate::{Error, Grid};

const NIFTI_1: usize = 348;
const NIFTI_2: usize = 540;

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub grid: Grid,
    /// It is false without a qform or an sform. The grid is then nibabel's guess, centred on the
    /// origin.
    pub oriented: bool,
    /// This says whether it has both, and one is the mirror image of the other. The grid is the
    /// sform's.
    pub is_mirrored: bool,
    pub volumes: usize,
    /// This is the step along the fourth axis, in seconds unless the header has no unit. It is
    /// often wrong.
    pub time_step: f64,
    pub(crate) encoding: Encoding,
    /// This says whether the voxels are in a file of their own.
    pub(crate) paired: bool,
    /// These are the bytes between the end of the header, or the start of the `.img` file, and the
    /// voxels.
    pub(crate) gap: u64,
}

/// This holds what the NIfTI-2 header of a CIFTI file says of its matrix.
pub(crate) struct CiftiHeader {
    pub lengths: [usize; 2],
    pub encoding: Encoding,
    /// So many bytes of extensions lie between the header and the matrix.
    pub gap: u64,
}

pub(crate) enum AnyHeader {
    Volume(Header),
    Cifti(CiftiHeader),
}

/// These are the fields that both versions have, unchecked.
struct Fields {
    size: usize,
    big_endian: bool,
    paired: bool,
    dim: [i64; 8],
    pixdim: [f64; 8],
    datatype: i64,
    intent: i64,
    vox_offset: f64,
    slope: f64,
    intercept: f64,
    units: i64,
    qform_code: i64,
    sform_code: i64,
    /// These are b, c and d, and then the offsets.
    quaternion: [f64; 6],
    sform: [[f64; 4]; 3],
}

impl Header {
    /// Returns the uncompressed size of all voxels.
    pub(crate) fn voxel_bytes(&self) -> u64 {
        (self.grid.voxels() * self.encoding.size()) as u64 * self.volumes as u64
    }
}

impl AnyHeader {
    /// Takes exactly the header from the stream.
    pub fn take_from(stream: &mut Stream) -> Result<Self, Error> {
        let mut bytes = stream.header_bytes(NIFTI_1)?;
        let declares = |size: usize| {
            let size = size as u32;
            bytes.starts_with(&size.to_le_bytes()) || bytes.starts_with(&size.to_be_bytes())
        };
        let Some(size) = [NIFTI_1, NIFTI_2].into_iter().find(|&size| declares(size)) else {
            return Err(Error::OtherFormat(recognise(&bytes)));
        };
        bytes.extend(stream.header_bytes(size - bytes.len())?);
        if bytes.len() < size {
            return Err(Error::TruncatedHeader);
        }
        let fields = if size == NIFTI_1 { version_1(&bytes) } else { version_2(&bytes) }?;
        // CIFTI owns these intent codes.
        if (3000..3100).contains(&fields.intent) {
            return fields.cifti().map(Self::Cifti);
        }
        fields.volume().map(Self::Volume)
    }
}

/// Returns what a file that is no NIfTI is instead, and what to do.
fn recognise(bytes: &[u8]) -> &'static str {
    let has = |text: &[u8]| bytes.windows(text.len()).any(|window| window == text);
    if bytes.is_empty() {
        "empty; copy the file again"
    } else if has(b"annex/objects") {
        "a git-annex pointer, not the image; fetch it with `datalad get`"
    } else if has(b"git-lfs") {
        "a Git LFS pointer, not the image; fetch it with `git lfs pull`"
    } else if has(b"GIFTI") {
        "a GIFTI surface file, where a volume is needed"
    } else if has(b"#!ascii label") {
        "a FreeSurfer label, which does not say how large its mesh is; use an annotation, such as \
         `?h.aparc.annot`, whose regions make a mask of the cortex"
    } else if bytes.get(128..132) == Some(b"DICM") {
        "a DICOM file; convert it to NIfTI and preprocess it first"
    } else {
        "not a NIfTI image, nor MGH, CIFTI, GIFTI or a FreeSurfer overlay; convert it"
    }
}

fn version_1(bytes: &[u8]) -> Result<Fields, Error> {
    let paired = match &bytes[344..] {
        b"n+1\0" => false,
        b"ni1\0" => true,
        _ => {
            return Err(Error::OtherFormat(
                "an Analyze 7.5 header, which does not say which side is left; convert it to NIfTI",
            ));
        }
    };
    let h = NiftiHeader::from_reader(bytes).map_err(|cause| Error::Header(cause.to_string()))?;
    Ok(Fields {
        size: NIFTI_1,
        big_endian: h.endianness == Endianness::Big,
        paired,
        dim: h.dim.map(|length| i64::from(length as i16)),
        pixdim: h.pixdim.map(f64::from),
        datatype: h.datatype.into(),
        intent: h.intent_code.into(),
        vox_offset: h.vox_offset.into(),
        slope: h.scl_slope.into(),
        intercept: h.scl_inter.into(),
        units: h.xyzt_units.into(),
        qform_code: h.qform_code.into(),
        sform_code: h.sform_code.into(),
        quaternion: [h.quatern_b, h.quatern_c, h.quatern_d, h.quatern_x, h.quatern_y, h.quatern_z]
            .map(f64::from),
        sform: [h.srow_x, h.srow_y, h.srow_z].map(|row| row.map(f64::from)),
    })
}

fn version_2(bytes: &[u8]) -> Result<Fields, Error> {
    let big_endian = bytes[0] == 0;
    let bits = |at: usize, size: usize| {
        let (field, push) = (bytes[at..at + size].iter(), |n: u64, &b: &u8| n << 8 | u64::from(b));
        if big_endian { field.fold(0, push) } else { field.rev().fold(0, push) }
    };
    let integer = |at, size| bits(at, size) as i64;
    let real = |at| f64::from_bits(bits(at, 8));
    let paired = match &bytes[4..8] {
        b"n+2\0" => false,
        b"ni2\0" => true,
        _ => return Err(Error::Header("it lacks NIfTI-2's signature".to_owned())),
    };
    Ok(Fields {
        size: NIFTI_2,
        big_endian,
        paired,
        dim: std::array::from_fn(|axis| integer(16 + 8 * axis, 8)),
        pixdim: std::array::from_fn(|axis| real(104 + 8 * axis)),
        datatype: integer(12, 2),
        intent: integer(504, 4),
        vox_offset: integer(168, 8) as f64,
        slope: real(176),
        intercept: real(184),
        units: integer(500, 4),
        qform_code: integer(344, 4),
        sform_code: integer(348, 4),
        quaternion: std::array::from_fn(|field| real(352 + 8 * field)),
        sform: [400, 432, 464].map(|row| std::array::from_fn(|column| real(row + 8 * column))),
    })
}

impl Fields {
    fn cifti(self) -> Result<CiftiHeader, Error> {
        let length =
            |axis: usize| usize::try_from(self.dim[axis]).ok().filter(|&length| length > 0);
        let is_matrix = self.dim[..5] == [6, 1, 1, 1, 1] && !self.paired;
        let Some((columns, rows)) = length(5).zip(length(6)).filter(|_| is_matrix) else {
            return Err(Error::Header(format!(
                "it claims the shape {:?}, and no matrix",
                self.dim
            )));
        };
        Ok(CiftiHeader { lengths: [columns, rows], encoding: self.encoding()?, gap: self.gap()? })
    }

    fn volume(self) -> Result<Header, Error> {
        let (shape, volumes) = self.shape()?;
        let is_set = |code| (1..=5).contains(&code);
        let affine = match (is_set(self.sform_code), is_set(self.qform_code)) {
            (true, _) => self.sform,
            (false, true) => self.qform()?,
            (false, false) => {
                let [x, y, z] = self.spacing();
                let step = [-x, y, z];
                let origin = [0, 1, 2].map(|axis| -step[axis] * (shape[axis] - 1) as f64 / 2.0);
                Grid::upright(shape, step, origin).affine
            }
        };
        let grid = Grid { shape, affine };
        if !grid.is_placed() {
            return Err(Error::Header(format!("the affine {affine:?} places no voxel in space")));
        }
        let steps_per_second = match self.units & 0x38 {
            16 => 1e3,
            24 => 1e6,
            _ => 1.0,
        };
        let qform = self.qform().ok().filter(|_| is_set(self.qform_code));
        Ok(Header {
            grid,
            is_mirrored: qform
                .is_some_and(|qform| determinant(&qform) * determinant(&affine) < 0.0),
            oriented: is_set(self.sform_code) || is_set(self.qform_code),
            volumes,
            time_step: self.pixdim[4] / steps_per_second,
            encoding: self.encoding()?,
            paired: self.paired,
            gap: self.gap()?,
        })
    }

    fn encoding(&self) -> Result<Encoding, Error> {
        let scales = self.slope != 0.0 && self.slope.is_finite();
        if scales && !self.intercept.is_finite() {
            return Err(Error::Header("it has a slope but no valid intercept".to_owned()));
        }
        let scaling = Some((self.slope, self.intercept)).filter(|&by| scales && by != (1.0, 0.0));
        Ok(Encoding { number: self.number()?, big_endian: self.big_endian, scaling })
    }

    fn gap(&self) -> Result<u64, Error> {
        // Some writers leave the offset at 0, and put the voxels after the extension flags.
        let gap = match (self.paired, self.vox_offset) {
            (true, offset) => offset,
            (false, 0.0) => 4.0,
            (false, offset) => offset - self.size as f64,
        };
        if !(0.0..1e12).contains(&gap) {
            return Err(Error::Header(format!("the voxels start at byte {}", self.vox_offset)));
        }
        Ok(gap as u64)
    }

    fn shape(&self) -> Result<([usize; 3], usize), Error> {
        let lengths = match self.dim[0] {
            axes @ 1..=7 => &self.dim[1..=axes as usize],
            axes => return Err(Error::Header(format!("it claims {axes} dimensions"))),
        };
        if lengths.iter().any(|&length| length < 1) {
            return Err(Error::Header(format!("it claims the shape {lengths:?}")));
        }
        let too_large = || Error::TooLarge(lengths.to_vec());
        if lengths.iter().any(|&length| length > i16::MAX.into()) {
            return Err(too_large());
        }
        let shape = [0, 1, 2].map(|axis| lengths.get(axis).map_or(1, |&length| length as usize));
        // AFNI keeps its sub-bricks on the fifth axis.
        let further = || lengths.iter().skip(3).filter(|&&length| length > 1);
        if further().count() > 1 {
            return Err(Error::OtherFormat("an image of more than four dimensions; split it"));
        }
        let volumes = further().product::<i64>() as usize;
        if shape.iter().product::<usize>() > MAX_VOXELS || volumes > MAX_VOLUMES {
            return Err(too_large());
        }
        Ok((shape, volumes))
    }

    fn number(&self) -> Result<Number, Error> {
        Ok(match self.datatype {
            2 => Number::U8,
            4 => Number::I16,
            8 => Number::I32,
            16 => Number::F32,
            64 => Number::F64,
            256 => Number::I8,
            512 => Number::U16,
            768 => Number::U32,
            1024 => Number::I64,
            1280 => Number::U64,
            32 | 1792 | 2048 => return Err(Error::DataType("complex".to_owned())),
            128 | 2304 => return Err(Error::DataType("colour (RGB)".to_owned())),
            code => return Err(Error::DataType(format!("type {code}"))),
        })
    }

    /// Returns the spacing, repaired as nibabel repairs it.
    fn spacing(&self) -> [f64; 3] {
        [1, 2, 3].map(|axis| if self.pixdim[axis] == 0.0 { 1.0 } else { self.pixdim[axis].abs() })
    }

    fn qform(&self) -> Result<[[f64; 4]; 3], Error> {
        let [b, c, d, x, y, z] = self.quaternion;
        let rest = 1.0 - (b * b + c * c + d * d);
        if rest < -1e-5 {
            return Err(Error::Header("its qform is no rotation".to_owned()));
        }
        // The root would magnify single-precision rounding into a visible turn.
        let a = if rest < 3.0 * f64::from(f32::EPSILON) { 0.0 } else { rest.sqrt() };
        let s = 2.0 / (a * a + b * b + c * c + d * d);
        let rotation = [
            [1.0 - s * (c * c + d * d), s * (b * c - a * d), s * (b * d + a * c), x],
            [s * (b * c + a * d), 1.0 - s * (b * b + d * d), s * (c * d - a * b), y],
            [s * (b * d - a * c), s * (c * d + a * b), 1.0 - s * (b * b + c * c), z],
        ];
        let [dx, dy, dz] = self.spacing();
        let dz = if self.pixdim[0] == -1.0 { -dz } else { dz };
        Ok(rotation.map(|[i, j, k, shift]| [i * dx, j * dy, k * dz, shift]))
    }
}
