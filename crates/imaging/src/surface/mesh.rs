//! Reads triangle meshes from GIFTI files and from FreeSurfer's.

use std::io::Read;

use super::{Grayordinates, Hemisphere, NO_POSITION, Neighbours, freesurfer, gifti};
use crate::Error;
use crate::encoding::Stream;

#[derive(Clone, Debug, PartialEq)]
pub struct Mesh {
    /// The coordinates are in mm, as the file stores them.
    pub points: Vec<[f32; 3]>,
    pub triangles: Vec<[u32; 3]>,
    /// Only a GIFTI file can state its hemisphere.
    pub hemisphere: Option<Hemisphere>,
}

/// These are the meshes of the left and the right cortex, of which one may be absent.
#[derive(Clone, Debug, Default)]
pub struct Meshes(pub [Option<Mesh>; 2]);

/// These are the arrays of a mesh's file as it stores them. They need not make a [`Mesh`].
pub struct MeshArrays {
    /// Each vertex has three.
    pub coordinates: Vec<f32>,
    /// Each triangle has three.
    pub corners: Vec<f32>,
    pub hemisphere: Option<Hemisphere>,
}

impl MeshArrays {
    /// Reads the contents of a GIFTI or FreeSurfer mesh, gzipped or not.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let mut stream = Stream::new(Box::new(bytes) as Box<dyn Read>, true)?;
        let start = stream.peek(16)?;
        if gifti::is_xml(&start) {
            gifti::mesh(stream)
        } else if start.starts_with(&freesurfer::MESH_SIGNATURE) {
            let (coordinates, corners) = freesurfer::mesh(stream)?;
            Ok(Self { coordinates, corners, hemisphere: None })
        } else {
            Err(Error::OtherFormat("no mesh; give a .surf.gii file, or one like lh.white"))
        }
    }
}

impl Mesh {
    /// Reads a file as [`MeshArrays::parse`] does, and fails unless its arrays make a mesh.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let MeshArrays { coordinates, corners, hemisphere } = MeshArrays::parse(bytes)?;
        let points = coordinates.as_chunks().0.to_vec();
        let is_vertex = |&corner: &f32| corner >= 0.0 && (corner as usize) < points.len();
        if corners.is_empty() || !corners.iter().all(is_vertex) {
            return Err(Error::Mesh("its triangles name vertices that it does not have"));
        }
        if !coordinates.iter().all(|coordinate| coordinate.abs() < 1e6) {
            return Err(Error::Mesh("it has a vertex without a position"));
        }
        let triangles =
            corners.as_chunks().0.iter().map(|three| three.map(|at| at as u32)).collect();
        Ok(Self { points, triangles, hemisphere })
    }

    /// Returns the contents of a file such as FreeSurfer's `lh.white`.
    pub fn encode(&self) -> Vec<u8> {
        let counts = [self.points.len(), self.triangles.len()].map(|count| count as u32);
        let coordinates = self.points.as_flattened().iter().map(|mm| mm.to_bits());
        let corners = self.triangles.as_flattened().iter().copied();
        let numbers = counts.into_iter().chain(coordinates).chain(corners);
        let start = freesurfer::MESH_SIGNATURE.into_iter().chain(*b"created by orchestrator\n\n");
        start.chain(numbers.flat_map(u32::to_be_bytes)).collect()
    }

    /// Returns the vertices that share an edge with each vertex.
    pub fn neighbours(&self) -> Neighbours {
        Neighbours::of_pairs(self.points.len(), self.edges())
    }

    /// Yields each edge once for every triangle that has it.
    pub(super) fn edges(&self) -> impl Iterator<Item = [u32; 2]> + '_ {
        self.triangles.iter().flat_map(|&[a, b, c]| [[a, b], [b, c], [c, a]])
    }

    /// Returns each vertex's area in mm², which is a third of the triangles around it.
    pub fn vertex_areas(&self) -> Vec<f64> {
        let mut areas = vec![0.0; self.points.len()];
        for triangle in &self.triangles {
            let third = area(self.squared_sides(triangle)) / 3.0;
            triangle.iter().for_each(|&vertex| areas[vertex as usize] += third);
        }
        areas
    }

    /// Returns the squared length of the side that lies opposite each corner.
    pub(super) fn squared_sides(&self, triangle: &[u32; 3]) -> [f64; 3] {
        [0, 1, 2].map(|corner| {
            let [a, b] = [1, 2].map(|turn| self.points[triangle[(corner + turn) % 3] as usize]);
            (0..3).map(|axis| f64::from(a[axis] - b[axis]).powi(2)).sum()
        })
    }
}

/// Applies Heron's formula to a triangle's squared sides.
pub(super) fn area([a, b, c]: [f64; 3]) -> f64 {
    (2.0 * (a * b + b * c + c * a) - (a * a + b * b + c * c)).max(0.0).sqrt() / 4.0
}

impl Meshes {
    /// Adds a mesh, whose file's name states the hemisphere `named`, if any.
    pub fn insert(&mut self, mesh: Mesh, named: Option<Hemisphere>) -> Result<(), Error> {
        let side = super::hemisphere::agreed(mesh.hemisphere, named)?;
        self.0[side as usize] = Some(mesh);
        Ok(())
    }

    pub fn of(&self, hemisphere: Hemisphere) -> Option<&Mesh> {
        self.0[hemisphere as usize].as_ref()
    }
}

impl Grayordinates {
    /// Fails unless every surface has a mesh of its size. `name` stands for the meshes in messages.
    pub fn check_meshes(&self, meshes: &Meshes, name: &str) -> Result<(), Error> {
        for structure in self.structures.iter().filter(|it| it.mesh_size.is_some()) {
            let mesh = structure.hemisphere().and_then(|side| meshes.of(side));
            let mesh = mesh.ok_or_else(|| Error::NoMesh(structure.name.clone()))?;
            if structure.mesh_size != Some(mesh.points.len()) {
                return Err(structure.differs_from(name, mesh.points.len()));
            }
        }
        Ok(())
    }

    /// Yields each mesh that fits a structure, with the position of each of its vertices.
    pub(super) fn on_meshes<'a>(
        &'a self,
        meshes: &'a Meshes,
    ) -> impl Iterator<Item = (&'a Mesh, Vec<u32>)> {
        self.placed().filter_map(|(first, structure)| {
            let mesh = meshes.of(structure.hemisphere()?)?;
            let fits = structure.mesh_size == Some(mesh.points.len());
            fits.then(|| (mesh, structure.positions(first)))
        })
    }

    /// Returns each member's coordinates in mm, where a mesh or the grid gives them.
    pub fn coordinates(&self, meshes: &Meshes) -> Vec<Option<[f64; 3]>> {
        let mut coordinates = vec![None; self.count()];
        for (mesh, positions) in self.on_meshes(meshes) {
            for (point, at) in mesh.points.iter().zip(positions).filter(|it| it.1 != NO_POSITION) {
                coordinates[at as usize] = Some(point.map(f64::from));
            }
        }
        for (offset, at) in self.voxel_positions() {
            let world = |grid: &crate::Grid| grid.world(grid.voxel(offset as usize));
            coordinates[at as usize] = self.grid.as_ref().map(world);
        }
        coordinates
    }
}
