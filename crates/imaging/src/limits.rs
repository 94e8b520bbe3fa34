//! Sets the sizes of the largest inputs that are read. Each is well above real use.

/// A head at 0.35 mm has about this many voxels in one volume.
pub(crate) const MAX_VOXELS: usize = 1 << 28;
/// This also limits the maps or time points of a surface file.
pub(crate) const MAX_VOLUMES: usize = 10_000;
/// This applies to one mesh, and to the rows of a CIFTI file. fsaverage has 163,842.
pub(crate) const MAX_VERTICES: usize = 1 << 22;
pub(crate) const MAX_REGIONS: usize = 5000;
/// This applies to XML that only describes data, such as the header of a CIFTI file.
pub(crate) const MAX_XML_BYTES: u64 = 64 << 20;
