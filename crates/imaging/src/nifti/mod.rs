//! Reading and writing NIfTI-1 and NIfTI-2.

/// The files that make up the image at `path`: itself, or the header and then the voxels of a
/// `.hdr`/`.img` pair.
pub fn files_of(path: &str) -> Vec<String> {
    for gz in ["", ".gz"] {
        for (header, voxels) in [(".hdr", ".img"), (".HDR", ".IMG")] {
            let bare = path.strip_suffix(gz);
            let stem =
                bare.and_then(|bare| bare.strip_suffix(header).or(bare.strip_suffix(voxels)));
            if let Some(stem) = stem {
                return vec![format!("{stem}{header}{gz}"), format!("{stem}{voxels}{gz}")];
            }
        }
    }
    vec![path.to_owned()]
}
