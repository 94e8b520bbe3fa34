//! Handles data on the cortical surface: which vertices a file holds, their meshes, and the file
//! formats.
//!
//! Start at [`Grayordinates`], which says what each value of a surface file stands for. A [`Mesh`]
//! gives the vertices their positions and neighbours. [`crate::ImageReader`] opens the files.

pub(crate) mod cifti;
pub(crate) mod freesurfer;
pub(crate) mod gifti;
mod grayordinates;
mod hemisphere;
mod mesh;
mod neighbours;
mod smooth;
mod write;

pub use grayordinates::{Grayordinates, NO_POSITION, Structure, SurfaceFormat};
pub use hemisphere::Hemisphere;
pub(crate) use hemisphere::agreed as agreed_hemisphere;
pub use mesh::{Mesh, MeshArrays, Meshes};
pub use neighbours::Neighbours;
pub use smooth::SurfaceSmoother;

/// This lists the key and the name of each label, in the file's order.
pub(crate) type LabelTable = Vec<(i64, String)>;

/// Reads the `<LabelTable>` of a GIFTI or CIFTI file.
fn label_table(table: &crate::xml::Element) -> Result<LabelTable, crate::Error> {
    let entry = |label: &crate::xml::Element| {
        // Early GIFTI files call the key `Index`.
        let key: i32 = label.required("Key").or_else(|_| label.required("Index"))?;
        Ok((key.into(), label.text.trim().to_owned()))
    };
    table.children_named("Label").map(entry).collect()
}
