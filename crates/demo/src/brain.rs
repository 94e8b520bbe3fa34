//! Puts the cartoon brain on a grid of voxels, with its masks and atlases.

use std::cmp::Reverse;

use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image};
use orchestrator_tables::Writer;

use crate::anatomy::{BOX, GREY, Point, VENTRICLES, distance, shallowness};

/// These say how far from its centre, in mm, a deep region, a region at the surface and a ventricle
/// reach.
const DEEP_REACH: f64 = 14.0;
const SURFACE_REACH: f64 = 29.0;
const VENTRICLE_REACH: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tissue {
    Grey,
    White,
    Fluid,
}

#[derive(Clone)]
pub struct Region {
    pub name: String,
    /// This is the anatomical structure of which it is one side, or a part of one side.
    pub structure: &'static str,
    pub tissue: Tissue,
    pub network: usize,
    /// These are offsets in the grid.
    pub voxels: Vec<usize>,
}

pub struct Brain {
    pub grid: Grid,
    /// Every voxel of the brain lies in exactly one. The deep white matter is one, the last.
    pub regions: Vec<Region>,
}

impl Brain {
    /// Makes a brain with voxels of `step` mm, and 92 regions of grey matter.
    pub fn new(step: f64) -> Self {
        let grid = grid(step);
        let grey = GREY.map(|(name, centre, network)| (name, centre, Tissue::Grey, network));
        let fluid = VENTRICLES.map(|(name, centre)| (name, centre, Tissue::Fluid, 0));
        let (mut regions, mut centres) = (Vec::new(), Vec::new());
        for (structure, [x, y, z], tissue, network) in grey.into_iter().chain(fluid) {
            let sides = if x == 0.0 { &[("", x)][..] } else { &[(" L", -x), (" R", x)] };
            for &(side, x) in sides {
                let name = format!("{structure}{side}");
                regions.push(Region { name, structure, tissue, network, voxels: Vec::new() });
                centres.push([x, y, z]);
            }
        }
        let mut white = Vec::new();
        for offset in 0..grid.voxels() {
            let point = grid.world(grid.voxel(offset));
            let shallowness = shallowness(point);
            if shallowness > 1.0 {
                continue;
            }
            let reaches = |&(place, distance): &(usize, f64)| match regions[place].tissue {
                Tissue::Fluid => distance < VENTRICLE_REACH,
                _ => distance < DEEP_REACH + (SURFACE_REACH - DEEP_REACH) * shallowness.powi(3),
            };
            let distances = centres.iter().map(|&centre| distance(centre, point)).enumerate();
            match distances.filter(reaches).min_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((nearest, _)) => regions[nearest].voxels.push(offset),
                None => white.push(offset),
            }
        }
        let (structure, tissue) = ("White matter", Tissue::White);
        regions.push(Region {
            name: structure.into(),
            structure,
            tissue,
            network: 0,
            voxels: white,
        });
        Self { grid, regions }
    }

    /// Halves the largest grey region across its longest side, until there are `count`.
    pub fn divided(mut self, count: usize) -> Self {
        for grey in self.of(Tissue::Grey).count()..count {
            let largest = (0..grey).min_by_key(|&place| Reverse(self.regions[place].voxels.len()));
            let place = largest.expect("the brain has grey regions");
            let (grid, first) = (&self.grid, &mut self.regions[place]);
            let extent = |axis: &usize| {
                let along = first.voxels.iter().map(|&offset| grid.voxel(offset)[*axis]);
                along.clone().max().unwrap_or(0) - along.min().unwrap_or(0)
            };
            let axis = (0..3).max_by_key(extent).unwrap_or(0);
            first.voxels.sort_by_key(|&offset| grid.voxel(offset)[axis]);
            let voxels = first.voxels.split_off(first.voxels.len() / 2);
            let second = Region { voxels, ..first.clone() };
            self.regions.insert(place + 1, second);
        }
        for parts in self.regions.chunk_by_mut(|a, b| a.name == b.name).filter(|all| all.len() > 1)
        {
            for (number, part) in (1..).zip(parts) {
                part.name = format!("{} {number}", part.name);
            }
        }
        self
    }

    /// Returns the same regions, as an atlas of this brain is read on voxels of `step` mm.
    pub fn resampled(&self, step: f64) -> Self {
        let mut places = vec![None; self.grid.voxels()];
        let mut regions = self.regions.clone();
        for (place, region) in regions.iter_mut().enumerate() {
            region.voxels.drain(..).for_each(|offset| places[offset] = Some(place));
        }
        let grid = grid(step);
        for (offset, place) in grid.resample(&self.grid, &places, None).into_iter().enumerate() {
            if let Some(place) = place {
                regions[place].voxels.push(offset);
            }
        }
        Self { grid, regions }
    }

    pub fn of(&self, tissue: Tissue) -> impl Iterator<Item = &Region> {
        self.regions.iter().filter(move |region| region.tissue == tissue)
    }

    pub fn point(&self, offset: usize) -> Point {
        self.grid.world(self.grid.voxel(offset))
    }

    pub fn centre(&self, region: &Region) -> Point {
        let sum = |axis: usize| region.voxels.iter().map(|&at| self.point(at)[axis]).sum::<f64>();
        [0, 1, 2].map(|axis| sum(axis) / region.voxels.len() as f64)
    }

    /// Returns a `.nii.gz` file with `value` in the regions that `is_inside` accepts.
    pub fn mask(&self, value: f32, is_inside: impl Fn(&Region) -> bool) -> Vec<u8> {
        self.paint(self.regions.iter().filter(|region| is_inside(region)).map(|one| (one, value)))
    }

    /// Returns a `.nii.gz` file of the regions of a tissue, numbered from 1, and the table of their
    /// names.
    pub fn atlas(&self, tissue: Tissue) -> (Vec<u8>, Vec<u8>) {
        let labelled = || self.of(tissue).zip(1_u32..);
        let mut names = Writer::new(["index", "name"]);
        labelled().for_each(|(region, label)| names.row(&[&label, &region.name]));
        (self.paint(labelled().map(|(region, label)| (region, label as f32))), names.finish())
    }

    fn paint<'a>(&self, regions: impl Iterator<Item = (&'a Region, f32)>) -> Vec<u8> {
        let mut values = vec![0.0; self.grid.voxels()];
        for (region, value) in regions {
            region.voxels.iter().for_each(|&offset| values[offset] = value);
        }
        self.encode(values, None)
    }

    /// Returns a `.nii.gz` file of one or more volumes, `tr` seconds apart.
    pub fn encode(&self, values: Vec<f32>, tr: Option<f64>) -> Vec<u8> {
        nifti::encode_gzip(&Image { tr, ..Image::new(self.grid.clone(), values) }, Storage::Int16)
    }
}

/// Returns a grid that is symmetric about the midline, on which no voxel lies, and with left on the
/// right as SPM has it.
fn grid(step: f64) -> Grid {
    let [low, high] = BOX;
    let mut shape = [0, 1, 2].map(|axis| ((high[axis] - low[axis]) / step) as usize + 1);
    shape[0] = shape[0].next_multiple_of(2);
    Grid::upright(shape, [-step, step, step], [step * (shape[0] - 1) as f64 / 2.0, low[1], low[2]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_brain_has_a_human_volume_and_regions_on_their_own_side() {
        let brain = Brain::new(5.0);
        let voxels: usize = brain.regions.iter().map(|region| region.voxels.len()).sum();
        let litres = voxels as f64 * brain.grid.voxel_volume() / 1e6;
        assert!((1.4..2.0).contains(&litres), "{litres}");
        for region in brain.of(Tissue::Grey) {
            let is_left = |&offset: &usize| brain.point(offset)[0] < 0.0;
            assert!(region.voxels.iter().all(|at| is_left(at) == region.name.ends_with('L')));
        }
    }

    #[test]
    fn divided_regions_have_names_of_their_own_and_survive_coarse_voxels() {
        let brain = Brain::new(5.0).divided(137).resampled(10.0);
        let names: std::collections::BTreeSet<_> =
            brain.of(Tissue::Grey).map(|region| &region.name).collect();
        assert_eq!(names.len(), 137);
        for region in brain.of(Tissue::Grey) {
            assert!(!region.voxels.is_empty(), "{}", region.name);
        }
    }
}
