//! Draws a value for each feature on the anatomy that suits it. Voxels and the regions of a volume
//! go into slices and a glass brain, vertices and the regions of a surface onto the cortex, and edges
//! into a connectome.

mod anatomy;
mod names;
mod tested;

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;
use orchestrator_imaging::surface::{Hemisphere, Meshes};
use orchestrator_imaging::{BrainMap, Grid};

use crate::chart::canvas::Canvas;
use crate::chart::network::{self, Edge};
use crate::chart::underlay::Underlay;
use crate::chart::volume::Volume;
use crate::chart::{cortex, voxels};
use crate::error::Error;
use crate::text::{fixed, significant};
pub use anatomy::Anatomy;
pub use tested::Shown;

/// With more edges than this, a connectome is a solid tangle.
const MOST_EDGES: usize = 60;

pub struct Drawn {
    pub svg: String,
    /// These sentences for the caption say what is drawn, and on what.
    pub notes: String,
}

/// How a map is drawn. A value of 0 is always left uncoloured.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub modality: &'a str,
    /// This stands beside the colour bar.
    pub quantity: &'a str,
    pub has_slices: bool,
    pub has_glass: bool,
}

/// A colour scale runs from 0 to a round limit, on each side that has a value.
#[derive(Clone, Copy)]
struct ColourScale {
    limit: f64,
    sides: [f64; 2],
    /// These give the limit two significant digits.
    decimals: i32,
}

impl ColourScale {
    /// It is `None` if all values are 0.
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let (low, high) = values.fold((0.0, 0.0), |(low, high), x| (x.min(low), x.max(high)));
        let largest = Some(f64::max(-low, high)).filter(|&own| own > 0.0 && own.is_finite())?;
        let decimals = 1 - largest.log10().floor() as i32;
        // An even last digit leaves the half a round number too.
        let step = 2.0 * 10_f64.powi(-decimals);
        let sides = [-f64::from(low < 0.0), f64::from(high > 0.0)];
        Some(Self { limit: (largest / step).ceil() * step, sides, decimals })
    }

    fn labels(self) -> Vec<String> {
        let [from, to] = self.sides.map(|side| 2 * side as i32);
        // Long labels leave no room for the halves.
        let every = if to - from > 2 && !(0..=3).contains(&self.decimals) { 2 } else { 1 };
        let label = |half: i32| match (f64::from(half) * self.limit / 2.0, self.decimals) {
            (value, -5..=5) if half != 0 => fixed(value, self.decimals.max(0) as usize),
            (value, _) => significant(value),
        };
        (from..=to).step_by(every).map(label).collect()
    }
}

fn finish(
    mut canvas: Canvas,
    bottom: f64,
    scale: ColourScale,
    style: Style,
    notes: String,
) -> Drawn {
    let corner = [258.0, bottom + 8.0];
    let bottom = canvas.colour_bar(corner, style.quantity, scale.sides, &scale.labels());
    Drawn { svg: canvas.finish(bottom), notes }
}

impl Anatomy<'_> {
    /// `mask` is not 0 inside the map. Its outline stands in where the run has no anatomy.
    pub fn draw_voxels(
        &self,
        grid: &Grid,
        values: &[f32],
        mask: &[f32],
        style: Style,
    ) -> Result<Option<Drawn>, Error> {
        let of_mask = || {
            let inside = mask.iter().map(|&value| f32::from(value != 0.0)).collect_vec();
            Some((Rc::new(Underlay::new(Volume::new(grid, &inside)?)?), "the mask".to_owned()))
        };
        let Some(map) = Volume::new(grid, values) else { return Ok(None) };
        let covers = |(underlay, _): &(Rc<Underlay>, String)| {
            let mut axes = underlay.volume.bounds().into_iter().zip(map.bounds());
            axes.all(|([low, high], own)| own[1] > low && own[0] < high)
        };
        let Some((underlay, source)) =
            self.underlay(style.modality)?.filter(covers).or_else(of_mask)
        else {
            return Ok(None);
        };
        let Some(scale) = ColourScale::of(map.values.iter().map(|&value| value.into())) else {
            return Ok(None);
        };
        let (mut canvas, mut bottom, mut views) = (Canvas::default(), 0.0, Vec::new());
        if style.has_slices {
            bottom = voxels::slices(&mut canvas, bottom, &underlay, &map, scale.limit);
            views.push("Slices are at the stated coordinates in mm.");
        }
        if style.has_glass {
            bottom = voxels::glass(&mut canvas, bottom + 8.0, &underlay, &map, scale.limit);
            views.push("The glass brain shows the largest magnitude along each line of sight.");
        }
        let notes = format!("{} The anatomy is {source}.", views.join(" "));
        Ok(Some(finish(canvas, bottom, scale, style, notes)))
    }

    /// `values` are by hemisphere and vertex. A hemisphere without any is not drawn.
    pub fn draw_vertices(
        &self,
        values: [Vec<f32>; 2],
        style: Style,
    ) -> Result<Option<Drawn>, Error> {
        self.draw_cortex(values, None, style)
    }

    fn draw_cortex(
        &self,
        values: [Vec<f32>; 2],
        labels: Option<&BrainMap>,
        style: Style,
    ) -> Result<Option<Drawn>, Error> {
        let scale = ColourScale::of(values.iter().flatten().map(|&value| value.into()));
        let Some((meshes, scale)) = self.meshes(style.modality)?.zip(scale) else {
            return Ok(None);
        };
        let sulc = self.sulcal_depth()?;
        let hemisphere = |(side, mut values): (Hemisphere, Vec<f32>)| {
            let mesh =
                meshes.of(side).filter(|mesh| (1..=mesh.points.len()).contains(&values.len()))?;
            values.resize(mesh.points.len(), 0.0);
            let fitting = |map: Option<&BrainMap>| {
                map.and_then(|map| on_mesh(map, side))
                    .filter(|own| own.len() == values.len())
                    .unwrap_or_default()
            };
            let (labels, sulc) = (fitting(labels), fitting(sulc.as_ref()));
            let is_left = side == Hemisphere::Left;
            Some(cortex::Hemisphere {
                is_left,
                points: &mesh.points,
                triangles: &mesh.triangles,
                values,
                labels,
                sulc,
            })
        };
        let hemispheres =
            Hemisphere::BOTH.into_iter().zip(values).filter_map(hemisphere).collect_vec();
        if hemispheres.is_empty() {
            return Ok(None);
        }
        let mut canvas = Canvas::default();
        let bottom = cortex::draw(&mut canvas, 2.0, &hemispheres, scale.limit);
        Ok(Some(finish(canvas, bottom, scale, style, String::new())))
    }

    /// Draws features that are named after the regions of one of the run's atlases.
    pub fn draw_features(
        &self,
        features: &[(&str, f64)],
        style: Style,
    ) -> Result<Option<Drawn>, Error> {
        let names = features.iter().map(|feature| feature.0).collect_vec();
        for atlas in self.atlases(style.modality)? {
            let Some(regions) = names::locate(&names, &atlas.regions) else { continue };
            let mut by_label = HashMap::<i64, f32>::new();
            for (region, &(_, value)) in regions.iter().zip(features) {
                let Some(kept) = region.map(|region| by_label.entry(region.label).or_default())
                else {
                    continue;
                };
                *kept = if value.abs() as f32 > kept.abs() { value as f32 } else { *kept };
            }
            let paint = |label: &f32| by_label.get(&(*label as i64)).copied().unwrap_or(0.0);
            let drawn = match atlas.labels.space.grid() {
                Some(grid) => {
                    let painted = atlas.labels.values.iter().map(paint).collect_vec();
                    self.draw_voxels(grid, &painted, &atlas.labels.values, style)?
                }
                None => {
                    let labels = Hemisphere::BOTH
                        .map(|side| on_mesh(&atlas.labels, side).unwrap_or_default());
                    self.draw_cortex(
                        labels.map(|own| own.iter().map(paint).collect()),
                        Some(&atlas.labels),
                        style,
                    )?
                }
            };
            let Some(mut drawn) = drawn else { continue };
            if by_label.len() < regions.iter().flatten().count() {
                drawn.notes += " A region with several features shows the strongest.";
            }
            let unplaced = regions
                .iter()
                .zip(features)
                .filter(|(region, own)| region.is_none() && own.1 != 0.0)
                .count();
            if unplaced > 0 {
                drawn.notes += &format!(
                    " Features that name no region of the atlas ({unplaced}) are not drawn."
                );
            }
            return Ok(Some(drawn));
        }
        Ok(None)
    }

    /// Each edge has the names of its two regions. Those whose value is 0 only tell which regions exist.
    pub fn draw_edges(
        &self,
        edges: &[([&str; 2], f64)],
        style: Style,
    ) -> Result<Option<Drawn>, Error> {
        let names: indexmap::IndexSet<&str> =
            edges.iter().flat_map(|(ends, _)| [ends[1], ends[0]]).collect();
        let valued = edges.iter().filter(|([a, b], value)| *value != 0.0 && a != b).collect_vec();
        let strongest =
            valued.iter().k_smallest_by(MOST_EDGES, |a, b| b.1.abs().total_cmp(&a.1.abs()));
        let edge = |(ends, value): &&([&str; 2], f64)| Edge {
            ends: ends.map(|name| names.get_index_of(name).unwrap_or_default()),
            value: *value,
        };
        let shown = strongest.map(edge).collect_vec();
        let Some(scale) = ColourScale::of(shown.iter().map(|edge| edge.value)) else {
            return Ok(None);
        };
        let cut = match valued.len() > MOST_EDGES {
            true => format!("The strongest {MOST_EDGES} connections are drawn. "),
            false => String::new(),
        };
        let (mut canvas, names) = (Canvas::default(), names.into_iter().collect_vec());
        for atlas in self.atlases(style.modality)? {
            let regions = names::locate(&names, &atlas.regions).into_iter().flatten();
            let placed = regions.map(|region| Some((region?.name.as_str(), region?.centre?)));
            let Some(placed) = placed.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
            else {
                continue;
            };
            let of_meshes = |meshes: Rc<Meshes>| {
                Some((Rc::new(anatomy::underlay_of_meshes(&meshes)?), "the mesh".to_owned()))
            };
            let underlay = match atlas.labels.space.grid() {
                Some(_) => self.underlay(style.modality)?,
                None => self.meshes(style.modality)?.and_then(of_meshes),
            };
            let Some((underlay, source)) = underlay else { continue };
            let bottom =
                network::in_the_brain(&mut canvas, &underlay, &placed, &shown, scale.limit);
            let notes = format!(
                "{cut}Regions are numbered from the one with most connections. The anatomy is {source}."
            );
            return Ok(Some(finish(canvas, bottom, scale, style, notes)));
        }
        let bottom = network::around_a_circle(&mut canvas, &names, &shown, scale.limit);
        Ok(Some(finish(canvas, bottom, scale, style, cut)))
    }
}

fn on_mesh(map: &BrainMap, side: Hemisphere) -> Option<Vec<f32>> {
    map.space.grayordinates()?.on_mesh(side, &map.values, 0.0)
}

#[test]
fn a_colour_scale_has_round_ends_and_only_the_signs_that_occur() {
    let labels = |values: &[f64]| ColourScale::of(values.iter().copied()).unwrap().labels();
    assert_eq!(labels(&[-3.53, 1.0]), ["−3.6", "−1.8", "0", "1.8", "3.6"]);
    assert_eq!(labels(&[0.0, 0.308]), ["0", "0.16", "0.32"]);
    assert_eq!(labels(&[-0.00391, 0.001]), ["−0.0040", "0", "0.0040"]);
    assert!(ColourScale::of([0.0].into_iter()).is_none());
}
