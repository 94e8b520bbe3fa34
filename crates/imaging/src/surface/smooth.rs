//! Smooths along the surface with the heat kernel (Chung et al. 2005), which on a plane is the
//! Gaussian.
//!
//! A map diffuses for the time t = σ²/2 under the mesh's cotangent Laplacian L. Then exp(−tL) is
//! applied as a Chebyshev series, which takes about √t products with L (Huang et al. 2020). Nothing
//! flows into a member without a value, so the medial wall does not pull its neighbours toward 0.
//! Subcortical voxels diffuse across their faces, each within its own structure.

use std::f64::consts::{LN_2, PI};

use super::mesh::area;
use super::{Grayordinates, Meshes, NO_POSITION};
use crate::Error;

/// No vertex exchanges its value faster than this many times the median vertex. A sliver of a
/// triangle would otherwise set the length of the series for the whole mesh.
const FASTEST: f64 = 16.0;
const MAX_TERMS: usize = 3000;

/// This smooths any number of maps that have their values at the same members.
pub struct SurfaceSmoother {
    /// The links of member `i` are `links[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    /// A link holds a neighbour, and its weight in −2L/λ, where λ bounds L's eigenvalues.
    links: Vec<(u32, f32)>,
    coefficients: Vec<f32>,
    has_value: Vec<bool>,
}

impl SurfaceSmoother {
    /// `fwhm` is in mm, and `has_value` holds a flag for each member.
    pub fn new(
        members: &Grayordinates,
        meshes: &Meshes,
        fwhm: f64,
        has_value: Vec<bool>,
    ) -> Result<Self, Error> {
        let (mut masses, flows) = laplacian(members, meshes, &has_value);
        let mut starts = vec![0; masses.len() + 1];
        flows.iter().for_each(|&(from, ..)| starts[from as usize + 1] += 1);
        (0..masses.len()).for_each(|member| starts[member + 1] += starts[member]);
        let total = |member: usize| -> f64 {
            flows[starts[member]..starts[member + 1]].iter().map(|flow| flow.2.abs()).sum()
        };
        let linked = || (0..starts.len() - 1).filter(|&member| starts[member] < starts[member + 1]);
        let mut rates: Vec<f64> = linked().map(|member| total(member) / masses[member]).collect();
        rates.sort_unstable_by(f64::total_cmp);
        let fastest = rates.last().map_or(1.0, |most| most.min(FASTEST * rates[rates.len() / 2]));
        linked().for_each(|member| masses[member] = masses[member].max(total(member) / fastest));

        // By Gershgorin's theorem, no eigenvalue exceeds twice the fastest rate.
        let time = fwhm * fwhm / (16.0 * LN_2);
        let coefficients = chebyshev(time * fastest)
            .ok_or_else(|| Error::KernelTooWide { fwhm, spacing: 2.0 / fastest.sqrt() })?;
        let link = |&(from, to, weight): &(u32, u32, f64)| {
            (to, (weight / (masses[from as usize] * fastest)) as f32)
        };
        Ok(Self { links: flows.iter().map(link).collect(), starts, coefficients, has_value })
    }

    /// Replaces `smoothed`. The members without a value are missing in it.
    pub fn smooth(&self, map: &[f32], smoothed: &mut Vec<f32>) {
        let mut current = map.to_vec();
        let mut previous = vec![0.0; map.len()];
        smoothed.clear();
        smoothed.extend(map.iter().map(|value| self.coefficients[0] * value));
        for (term, &coefficient) in self.coefficients.iter().enumerate().skip(1) {
            let factor = if term == 1 { 1.0 } else { 2.0 };
            for (member, span) in self.starts.windows(2).enumerate() {
                let own = current[member];
                let mut flow = 0.0;
                for &(other, weight) in &self.links[span[0]..span[1]] {
                    flow += weight * (current[other as usize] - own);
                }
                previous[member] = factor * (own + flow) - previous[member];
                smoothed[member] += coefficient * previous[member];
            }
            std::mem::swap(&mut current, &mut previous);
        }
        for (value, _) in smoothed.iter_mut().zip(&self.has_value).filter(|(_, has)| !**has) {
            *value = f32::NAN;
        }
    }
}

/// Returns each member's mass, and the weight of each link in both directions, sorted by member.
/// Only the triangles and voxels that have all their values count.
fn laplacian(
    members: &Grayordinates,
    meshes: &Meshes,
    has_value: &[bool],
) -> (Vec<f64>, Vec<(u32, u32, f64)>) {
    let is_present = |at: &u32| *at != NO_POSITION && has_value[*at as usize];
    let (mut masses, mut flows) = (vec![0.0; has_value.len()], Vec::new());
    for (mesh, positions) in members.on_meshes(meshes) {
        for triangle in &mesh.triangles {
            let corners = triangle.map(|vertex| positions[vertex as usize]);
            let sides = mesh.squared_sides(triangle);
            let area = area(sides);
            if !corners.iter().all(is_present) || area < 1e-9 {
                continue;
            }
            for corner in 0..3 {
                let (next, last) = ((corner + 1) % 3, (corner + 2) % 3);
                let half_cotangent = (sides[next] + sides[last] - sides[corner]) / (8.0 * area);
                flows.push((corners[next], corners[last], half_cotangent));
                flows.push((corners[last], corners[next], half_cotangent));
                masses[corners[corner] as usize] += area / 3.0;
            }
        }
    }
    if let Some(spacing) = members.grid.as_ref().map(|grid| grid.spacing()) {
        let firsts: Vec<u32> = members.placed().map(|(first, _)| first).collect();
        let structure = |at: u32| firsts.partition_point(|&first| first <= at);
        for ([a, b], axis) in members.touching_voxels(1) {
            if [a, b].iter().all(is_present) && structure(a) == structure(b) {
                flows.extend([(a, b), (b, a)].map(|(from, to)| (from, to, spacing[axis].powi(-2))));
                (masses[a as usize], masses[b as usize]) = (1.0, 1.0);
            }
        }
    }
    flows.sort_by_key(|&(from, to, _)| (from, to));
    flows.dedup_by(|next, kept| {
        let is_same = (next.0, next.1) == (kept.0, kept.1);
        kept.2 += if is_same { next.2 } else { 0.0 };
        is_same
    });
    (masses, flows)
}

/// Returns the Chebyshev coefficients of exp(z(x − 1)) on [−1, 1], down to about 10⁻⁶, unless they
/// are too many. They sum to 1, so that a constant map stays as it is.
fn chebyshev(z: f64) -> Option<Vec<f32>> {
    let terms = Some((28.0 * z).sqrt() + 4.0).filter(|&terms| terms < MAX_TERMS as f64)? as usize;
    let angles = (0..2 * terms).map(|node| PI * (node as f64 + 0.5) / (2 * terms) as f64);
    let nodes: Vec<(f64, f64)> = angles.map(|at| (at, (z * (at.cos() - 1.0)).exp())).collect();
    let coefficient = |k: usize| {
        let sum: f64 = nodes.iter().map(|(angle, value)| value * (k as f64 * angle).cos()).sum();
        if k == 0 { sum / 2.0 } else { sum }
    };
    let coefficients: Vec<f64> = (0..terms).map(coefficient).collect();
    let total: f64 = coefficients.iter().sum();
    Some(coefficients.iter().map(|value| (value / total) as f32).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::surface::{Hemisphere, Mesh, Structure, SurfaceFormat};

    /// The triangles are about 1 mm wide and uneven, as those of a real cortex are.
    #[test]
    fn on_a_plane_a_point_spreads_into_the_gaussian_of_the_stated_width() {
        const SIDE: u32 = 61;
        let point = |at: u32| {
            let [x, y] = [at % SIDE, at / SIDE].map(|index| index as f32 - 30.0);
            let uneven = |phase: f32| 0.2 * (phase * (at as f32 - 1860.0).powi(2)).sin();
            [x + uneven(1.3), y + uneven(2.9), 0.0]
        };
        let corners = (0..SIDE * (SIDE - 1)).filter(|at| at % SIDE < SIDE - 1);
        let halves = |at: u32| [[at, at + 1, at + SIDE], [at + 1, at + SIDE + 1, at + SIDE]];
        let points: Vec<_> = (0..SIDE * SIDE).map(point).collect();
        let structures = vec![Structure::cortex(Hemisphere::Left, points.len())];
        let members = Grayordinates { structures, grid: None, format: SurfaceFormat::Mgh };
        let mesh = Mesh { points, triangles: corners.flat_map(halves).collect(), hemisphere: None };
        let (meshes, areas) = (Meshes([Some(mesh.clone()), None]), mesh.vertex_areas());

        let (mut map, mut smoothed) = (vec![0.0; areas.len()], Vec::new());
        map[1860] = 1.0 / areas[1860] as f32;
        let smoother = SurfaceSmoother::new(&members, &meshes, 10.0, vec![true; map.len()]);
        smoother.unwrap().smooth(&map, &mut smoothed);
        let variance = 100.0 / (8.0 * LN_2);
        let peak = 1.0 / (2.0 * PI * variance);
        for (&[x, y, _], &value) in mesh.points.iter().zip(&smoothed) {
            let gaussian = peak * (-f64::from(x * x + y * y) / (2.0 * variance)).exp();
            assert!((f64::from(value) - gaussian).abs() < 0.03 * peak, "{value} at {x}, {y}");
        }
    }
}
