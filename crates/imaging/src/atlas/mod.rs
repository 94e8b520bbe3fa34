//! Holds atlases, with their regions' names and their voxels or vertices.

mod choice;
mod columns;
mod label_file;
mod names;
mod parcels;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use choice::RegionChoice;
pub use columns::KnownRegions;
pub(crate) use columns::are_placeholders;
pub use names::RegionNames;
pub use parcels::{Parcels, RegionSums};

use crate::grid::transform;
use crate::limits::MAX_REGIONS;
use crate::surface::Meshes;
use crate::{BrainMap, Error, Image, Mask, Space};

const BACKGROUND: u16 = u16::MAX;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    /// This is its value in the atlas.
    pub label: i64,
    /// Where nothing names the region, this holds the label's digits.
    pub name: String,
    /// This is its centre of mass in world coordinates, where an atlas is known.
    pub centre: Option<[f64; 3]>,
}

impl Region {
    fn unnamed(label: i64) -> Self {
        Self { label, name: label.to_string(), centre: None }
    }
}

/// An image of labels. 0 is background.
#[derive(Clone, Debug)]
pub struct Atlas {
    space: Space,
    /// It is true if the atlas's own file names the regions.
    has_names: bool,
    /// These are in ascending order of label.
    regions: Vec<Region>,
    /// This holds each voxel's place in `regions`.
    places: Vec<u16>,
}

impl Atlas {
    pub fn new(image: &Image) -> Result<Self, Error> {
        if image.volumes() > 1 {
            return Err(Error::NotOneVolume(image.volumes()));
        }
        Self::of_labels(Space::Volume(image.grid.clone()), &image.values)
    }

    /// Takes a volume or a surface map, as [`crate::ImageReader::into_labels`] returns it.
    pub fn of_map(map: &BrainMap) -> Result<Self, Error> {
        let mut atlas = Self::of_labels(map.space.clone(), &map.values)?;
        for region in &mut atlas.regions {
            map.names.get(&region.label).into_iter().for_each(|name| region.name.clone_from(name));
        }
        Ok(Self { has_names: !map.names.is_empty(), ..atlas })
    }

    fn of_labels(space: Space, labels: &[f32]) -> Result<Self, Error> {
        let grid = space.grid();
        let line_length = grid.map_or(labels.len(), |grid| grid.shape[0]);
        // For each label: the order in which it was met, its voxels, and their indices' sums.
        let mut met: BTreeMap<i64, (u16, f64, [f64; 3])> = BTreeMap::new();
        let mut places = vec![BACKGROUND; labels.len()];
        for (line, values) in labels.chunks_exact(line_length).enumerate() {
            let mut start = line * line_length;
            for run in values.chunk_by(|a, b| a == b) {
                if let Some(label) = label_of(run[0])? {
                    let next = met.len() as u16;
                    let (order, count, sums) = met.entry(label).or_insert((next, 0.0, [0.0; 3]));
                    let length = run.len() as f64;
                    let mut middle =
                        grid.map_or([0; 3], |grid| grid.voxel(start)).map(|index| index as f64);
                    middle[0] += (length - 1.0) / 2.0;
                    (0..3).for_each(|axis| sums[axis] += length * middle[axis]);
                    *count += length;
                    places[start..][..run.len()].fill(*order);
                    if met.len() > MAX_REGIONS {
                        return Err(Error::TooManyRegions);
                    }
                }
                start += run.len();
            }
        }
        if met.is_empty() {
            return Err(Error::EmptyMask);
        }
        renumber(&mut places, met.len(), met.values().map(|&(order, ..)| order.into()));
        let regions = met.into_iter().map(|(label, (_, count, sums))| Region {
            centre: grid.map(|grid| transform(&grid.affine, sums.map(|sum| sum / count))),
            ..Region::unnamed(label)
        });
        Ok(Self { regions: regions.collect(), space, has_names: false, places })
    }

    /// Gives the regions of a surface atlas their centres, as far as `meshes` place their vertices.
    pub fn located(mut self, meshes: &Meshes) -> Self {
        let Some(members) = self.space.grayordinates() else { return self };
        let mut sums = vec![([0.0; 3], 0.0); self.regions.len()];
        for (&place, point) in self.places.iter().zip(members.coordinates(meshes)) {
            if let Some(((sum, count), point)) = sums.get_mut(usize::from(place)).zip(point) {
                (0..3).for_each(|axis| sum[axis] += point[axis]);
                *count += 1.0;
            }
        }
        for (region, (sum, count)) in self.regions.iter_mut().zip(sums) {
            region.centre = (count > 0.0).then(|| sum.map(|sum| sum / count));
        }
        self
    }

    pub fn named(mut self, names: &RegionNames) -> Result<Self, Error> {
        names.name(&mut self.regions)?;
        Ok(self)
    }

    /// Gives the regions empty names, which agree with any others.
    pub fn nameless(mut self) -> Self {
        self.regions.iter_mut().for_each(|region| region.name.clear());
        self
    }

    /// Turns all other regions into background.
    pub fn only(mut self, choice: &RegionChoice) -> Result<Self, Error> {
        let chosen = choice.places(&self.regions)?;
        renumber(&mut self.places, self.regions.len(), chosen.iter().copied());
        self.regions = chosen.iter().map(|&place| self.regions[place].clone()).collect();
        Ok(self)
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// Returns the place in [`Self::regions`] of the region at a world position.
    pub fn place_at(&self, world: [f64; 3]) -> Option<usize> {
        let grid = self.space.grid()?;
        let place = self.places[grid.offset(grid.nearest(world)?)];
        (place != BACKGROUND).then_some(place.into())
    }

    /// Returns the voxels that have one of the labels.
    pub fn mask(&self, labels: &RegionChoice) -> Result<Mask, Error> {
        let chosen = labels.labelled(&self.regions)?;
        let inside = self.places.iter().map(|&place| chosen.binary_search(&place.into()).is_ok());
        Mask::new(self.space.clone(), inside.collect())
    }

    /// Returns each region's voxels or vertices in `space`, within `mask` if there is one.
    pub fn parcels(&self, space: &Space, mask: Option<&Mask>) -> Parcels {
        let inside = mask.map(|mask| mask.on(space));
        let mut offsets = vec![Vec::new(); self.regions.len()];
        for (offset, place) in
            space.resample(&self.space, &self.places, BACKGROUND).iter().enumerate()
        {
            if *place != BACKGROUND && inside.as_ref().is_none_or(|inside| inside[offset]) {
                offsets[usize::from(*place)].push(offset as u32);
            }
        }
        Parcels::new(offsets)
    }
}

/// Returns `None` for background. A slope in the header can leave labels slightly off.
fn label_of(value: f32) -> Result<Option<i64>, Error> {
    let label = value.round();
    if (value - label).abs() > 0.01 || label.abs() >= 16_777_216.0 {
        return Err(Error::NotALabel(value));
    }
    Ok((label != 0.0 && !label.is_nan()).then_some(label as i64))
}

/// Returns a label in a table, where `7.0` is 7 too.
fn whole(text: &str) -> Option<i64> {
    text.parse::<f64>().ok().filter(|number| number.fract() == 0.0).map(|number| number as i64)
}

/// Numbers the `kept` places from 0, in their order, and makes the others background.
fn renumber(places: &mut [u16], count: usize, kept: impl Iterator<Item = usize>) {
    let mut new = vec![BACKGROUND; count];
    (0..).zip(kept).for_each(|(place, old)| new[old] = place);
    for place in places.iter_mut().filter(|place| **place != BACKGROUND) {
        *place = new[usize::from(*place)];
    }
}
