//! Writes maps of grayordinates in the format that they were read from.

use std::fmt::Write;

use super::cifti::EXTENSION_CODE;
use super::{Grayordinates, Hemisphere, SurfaceFormat, freesurfer, gifti};
use crate::mgh;

const NIFTI_2_BYTES: usize = 540;

impl Grayordinates {
    /// Returns the ending and the contents of each file that holds `values`, which are one or more
    /// maps side by side. Only CIFTI holds both hemispheres in one file. In the other formats, the
    /// vertices that are no members hold `outside`.
    pub fn encode(&self, values: &[f32], outside: f32) -> Vec<(String, Vec<u8>)> {
        let maps: Vec<&[f32]> = values.chunks(self.count()).collect();
        let is_cortex = self.structures.iter().all(|structure| structure.hemisphere().is_some());
        if self.format == SurfaceFormat::Cifti || !is_cortex {
            return vec![("dscalar.nii".to_owned(), self.dense_scalars(&maps))];
        }
        let file = |side: Hemisphere| {
            let maps: Vec<Vec<f32>> =
                maps.iter().map(|map| self.on_mesh(side, map, outside)).collect::<Option<_>>()?;
            let (ending, bytes) = match (self.format, &maps[..]) {
                (SurfaceFormat::Gifti, _) => ("func.gii", gifti::encode(side, &maps)),
                (SurfaceFormat::Curvature, [map]) => ("curv", freesurfer::encode_curvature(map)),
                _ => ("mgh", mgh::encode_overlay(&maps)),
            };
            Some((format!("{}.{ending}", side.prefix()), bytes))
        };
        Hemisphere::BOTH.into_iter().filter_map(file).collect()
    }

    /// Returns a `.dscalar.nii` file. The offsets are those of `nifti2.h`.
    fn dense_scalars(&self, maps: &[&[f32]]) -> Vec<u8> {
        let mut xml = self.xml(maps.len()).into_bytes();
        xml.resize((xml.len() + 8).next_multiple_of(16) - 8, 0);
        let (count, start) = (self.count(), NIFTI_2_BYTES + 4 + 8 + xml.len());
        let mut bytes = vec![0; NIFTI_2_BYTES];
        let dimensions = [6, 1, 1, 1, 1, maps.len() as u64, count as u64, 1];
        let (float32, bits, dense_scalars) = (16_u16, 32_u16, 3006_u32);
        for (offset, field) in [
            (0, (NIFTI_2_BYTES as u32).to_le_bytes().to_vec()),
            (4, b"n+2\0\r\n\x1a\n".to_vec()),
            (12, [float32, bits].map(u16::to_le_bytes).concat()),
            (16, dimensions.map(u64::to_le_bytes).concat()),
            (104, 1_f64.to_le_bytes().repeat(8)),
            (168, (start as u64).to_le_bytes().to_vec()),
            (176, 1_f64.to_le_bytes().to_vec()),
            (504, dense_scalars.to_le_bytes().to_vec()),
            (508, b"ConnDenseScalar".to_vec()),
        ] {
            bytes[offset..][..field.len()].copy_from_slice(&field);
        }
        bytes.extend([1, 8 + xml.len() as u32, EXTENSION_CODE].map(u32::to_le_bytes).concat());
        bytes.extend(xml);
        bytes.extend(
            (0..count).flat_map(|at| maps.iter().flat_map(move |map| map[at].to_le_bytes())),
        );
        bytes
    }

    fn xml(&self, maps: usize) -> String {
        let dimension = |axis: usize, kind: &str| {
            format!(
                "<MatrixIndicesMap AppliesToMatrixDimension=\"{axis}\" \
                 IndicesMapToDataType=\"CIFTI_INDEX_TYPE_{kind}\">\n"
            )
        };
        let mut xml = "<CIFTI Version=\"2\"><Matrix>\n".to_owned() + &dimension(0, "SCALARS");
        (1..=maps)
            .for_each(|map| _ = writeln!(xml, "<NamedMap><MapName>{map}</MapName></NamedMap>"));
        xml += &("</MatrixIndicesMap>\n".to_owned() + &dimension(1, "BRAIN_MODELS"));
        if let Some(grid) = &self.grid {
            let ([nx, ny, nz], tag) = (grid.shape, "TransformationMatrixVoxelIndicesIJKtoXYZ");
            _ = write!(
                xml,
                "<Volume VolumeDimensions=\"{nx},{ny},{nz}\"><{tag} MeterExponent=\"-3\">"
            );
            grid.affine
                .iter()
                .for_each(|[i, j, k, shift]| _ = writeln!(xml, "{i} {j} {k} {shift}"));
            _ = writeln!(xml, "0 0 0 1</{tag}></Volume>");
        }
        for (first, structure) in self.placed() {
            let (count, name) = (structure.count(), quick_xml::escape::escape(&structure.name));
            _ = write!(
                xml,
                "<BrainModel IndexOffset=\"{first}\" IndexCount=\"{count}\" \
                 BrainStructure=\"CIFTI_STRUCTURE_{name}\" ModelType=\"CIFTI_MODEL_TYPE_"
            );
            if let Some(size) = structure.mesh_size {
                _ = write!(xml, "SURFACE\" SurfaceNumberOfVertices=\"{size}\"><VertexIndices>");
                structure.members().for_each(|vertex| _ = write!(xml, "{vertex} "));
                xml += "</VertexIndices></BrainModel>\n";
            } else if let Some(grid) = &self.grid {
                xml += "VOXELS\"><VoxelIndicesIJK>";
                let voxels = structure.members().map(|offset| grid.voxel(offset as usize));
                voxels.for_each(|[i, j, k]| _ = writeln!(xml, "{i} {j} {k}"));
                xml += "</VoxelIndicesIJK></BrainModel>\n";
            }
        }
        xml + "</MatrixIndicesMap>\n</Matrix></CIFTI>\n"
    }
}
