//! Reads CIFTI's parcellated series (`.ptseries.nii`) and connectomes (`.pconn.nii`).

use ndarray::Array2;

use super::Sheet;
use crate::Error;
use crate::encoding::Stream;
use crate::nifti::AnyHeader;
use crate::surface::cifti::{Cifti, Dimension};

pub(super) fn is_nifti_2(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"n+2\0")
}

pub(super) fn read(bytes: &[u8], is_square: bool) -> Result<Sheet, Error> {
    let mut stream = Stream::new(Box::new(bytes), false)?;
    let AnyHeader::Cifti(header) = AnyHeader::take_from(&mut stream)? else {
        return Err(Error::OtherFormat("an image, where a column for each region is needed"));
    };
    let mut file = Cifti::open(header, stream)?;
    let (row_names, header) = match (file.dimensions.clone(), is_square) {
        ([Dimension::Series(_), Dimension::Parcels(names)], false) => (None, names),
        ([Dimension::Parcels(rows), Dimension::Parcels(names)], true) => (Some(rows), names),
        ([Dimension::Parcels(_), Dimension::Parcels(_)], false) => {
            return Err(Error::OtherFormat("a parcellated connectome; use `kind = \"matrix\"`"));
        }
        ([_, Dimension::Parcels(_)], _) => {
            return Err(Error::OtherFormat(
                "no .pconn.nii for a `matrix`, or no .ptseries.nii for `timeseries`",
            ));
        }
        _ => {
            return Err(Error::OtherFormat(
                "a CIFTI-2 file without parcels; give a dense series as the `path` of a [bold.*] block",
            ));
        }
    };
    let mut values = Vec::new();
    file.read_rows(&mut |rows| values.extend_from_slice(rows))?;
    let rows = file.columns();
    let values = Array2::from_shape_fn((rows, header.len()), |(i, j)| values[j * rows + i].into());
    Ok(Sheet { header: Some(header), row_names, ..Sheet::of(values) })
}
