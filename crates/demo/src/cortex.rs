//! Wraps each hemisphere of the cartoon brain in a mesh, and simulates its cortical thickness.

use std::collections::HashMap;

use orchestrator_imaging::surface::{
    Grayordinates, Hemisphere, Mesh, Meshes, Structure, SurfaceFormat, SurfaceSmoother,
};

use crate::anatomy::{GREY, Point, distance, is_in_cerebrum};
use crate::brain::Brain;
use crate::cohort::{Pattern, Subject};
use crate::maps::{departure, of_unit_variance};

/// An octahedron whose edges are halved this many times has 1,026 vertices.
const HALVINGS: usize = 4;
/// Every vertex of the right hemisphere lies on a ray from this point.
const CENTRE: Point = [30.0, -20.0, 10.0];
/// The medial surface lies this far from the midline, in mm.
const MEDIAL: f64 = 2.0;
/// This is the width of the noise's blobs along the surface, in mm.
const NOISE_FWHM: f64 = 15.0;

pub struct Cortex {
    pub brain: Brain,
    meshes: [Mesh; 2],
    vertices: Grayordinates,
    /// Each vertex has the place of its region in `brain`, unless it lies on the medial wall.
    regions: Vec<Option<usize>>,
    smoother: SurfaceSmoother,
}

impl Cortex {
    pub fn new() -> Self {
        let (directions, triangles) = sphere();
        let points: Vec<Point> = directions.into_iter().map(on_surface).collect();
        let meshes = [-1.0, 1.0].map(|side: f64| Mesh {
            points: points.iter().map(|&[x, y, z]| [side * x, y, z].map(|mm| mm as f32)).collect(),
            // A mirror image would otherwise face inward.
            triangles: (triangles.iter())
                .map(|&[a, b, c]| if side < 0.0 { [a, c, b] } else { [a, b, c] })
                .collect(),
            hemisphere: None,
        });
        let on_side = |side| points.iter().map(move |&point| Some(2 * structure_at(point)? + side));
        let regions: Vec<_> = [0, 1].into_iter().flat_map(on_side).collect();
        let structures = Hemisphere::BOTH.map(|side| Structure::cortex(side, points.len())).into();
        let vertices = Grayordinates { structures, grid: None, format: SurfaceFormat::Mgh };
        let (both, all) = (Meshes(meshes.clone().map(Some)), vec![true; regions.len()]);
        let smoother =
            SurfaceSmoother::new(&vertices, &both, NOISE_FWHM, all).expect("the kernel is narrow");
        Self { brain: Brain::new(5.0), meshes, vertices, regions, smoother }
    }

    /// Returns a file such as FreeSurfer's `lh.white`.
    pub fn mesh(&self, side: Hemisphere) -> Vec<u8> {
        self.meshes[side as usize].encode()
    }

    /// Returns an `.mgh` file that labels the vertices as [`Brain::atlas`] labels the voxels.
    pub fn atlas(&self, side: Hemisphere) -> Vec<u8> {
        let label = |region: &Option<usize>| region.map_or(0.0, |place| place as f32 + 1.0);
        self.encode(side, self.regions.iter().map(label).collect())
    }

    /// Returns an `.mgh` file of the thickness in mm. As in FreeSurfer, the medial wall holds 0.
    pub fn thickness(&self, side: Hemisphere, subject: &Subject, pattern: &Pattern) -> Vec<u8> {
        let white = subject.seed.named(pattern.modality).stream().normals(self.regions.len());
        let mut noise = Vec::new();
        self.smoother.smooth(&white, &mut noise);
        let departures: Vec<f32> =
            self.brain.regions.iter().map(|region| departure(region, subject, pattern)).collect();
        let thickness = |(region, noise): (&Option<usize>, f32)| {
            region.map_or(0.0, |place| 2.5 + 0.12 * (departures[place] + noise))
        };
        self.encode(side, self.regions.iter().zip(of_unit_variance(noise)).map(thickness).collect())
    }

    fn encode(&self, side: Hemisphere, values: Vec<f32>) -> Vec<u8> {
        self.vertices.encode(&values, 0.0).swap_remove(side as usize).1
    }
}

/// Returns points on the unit sphere, and the triangles between them, which face outward.
fn sphere() -> (Vec<Point>, Vec<[u32; 3]>) {
    let pole =
        |at: usize| [0, 1, 2].map(|axis| if axis == at / 2 { [1.0, -1.0][at % 2] } else { 0.0 });
    let mut points: Vec<Point> = (0..6).map(pole).collect();
    let octant = |signs: u32| {
        let [x, y, z] = [0, 1, 2].map(|axis| 2 * axis + (signs >> axis & 1));
        if signs.count_ones().is_multiple_of(2) { [x, y, z] } else { [x, z, y] }
    };
    let mut triangles: Vec<[u32; 3]> = (0..8).map(octant).collect();
    for _ in 0..HALVINGS {
        let mut middles = HashMap::new();
        let mut middle = |a: u32, b: u32| {
            *middles.entry((a.min(b), a.max(b))).or_insert_with(|| {
                let sum = [0, 1, 2].map(|axis| points[a as usize][axis] + points[b as usize][axis]);
                points.push(sum.map(|along| along / distance(sum, [0.0; 3])));
                points.len() as u32 - 1
            })
        };
        let quarters = |[a, b, c]: [u32; 3]| {
            let [ab, bc, ca] = [middle(a, b), middle(b, c), middle(c, a)];
            [[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]]
        };
        triangles = triangles.into_iter().flat_map(quarters).collect();
    }
    (points, triangles)
}

/// Returns where a ray from [`CENTRE`] leaves the right hemisphere.
fn on_surface(direction: Point) -> Point {
    let along = |step: u32| [0, 1, 2].map(|at| CENTRE[at] + 0.25 * f64::from(step) * direction[at]);
    let inside = (0..).map(along).take_while(|&point| point[0] >= MEDIAL && is_in_cerebrum(point));
    inside.last().unwrap_or(CENTRE)
}

/// Returns the place in [`GREY`] of the nearest structure, or `None` on the medial wall.
fn structure_at(point @ [x, y, z]: Point) -> Option<usize> {
    let is_wall = x < MEDIAL + 1.0 && ((y + 12.0) / 36.0).hypot((z - 2.0) / 22.0) < 1.0;
    let away = |place: &usize| distance(GREY[*place].1, point);
    // The last structure is the cerebellum.
    (0..GREY.len() - 1).min_by(|a, b| away(a).total_cmp(&away(b))).filter(|_| !is_wall)
}
