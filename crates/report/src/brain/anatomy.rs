//! The underlays, atlases and meshes that a run copied into its results folder.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use orchestrator_imaging::atlas::{Atlas, Region, RegionNames};
use orchestrator_imaging::surface::{Mesh, Meshes};
use orchestrator_imaging::{BrainMap, Grid, ImageReader, Pairing, files_of};
use serde_json::Value;

use crate::chart::underlay::Underlay;
use crate::chart::volume::Volume;
use crate::error::Error;
use crate::results::{Results, entries};

/// Each file is read once, when a figure first needs it.
pub struct Anatomy<'a> {
    results: &'a Results,
    underlays: Cache<Underlay>,
    atlases: Cache<Parcellation>,
    meshes: Cache<Meshes>,
}

type Cache<T> = RefCell<HashMap<String, Option<Rc<T>>>>;

pub struct Parcellation {
    pub labels: BrainMap,
    pub regions: Vec<Region>,
}

impl Parcellation {
    /// This is in mm³, and 0 on a surface.
    fn volume(&self) -> f64 {
        let voxels = self.labels.values.iter().filter(|&&label| label != 0.0).count();
        self.labels.space.grid().map_or(0.0, |grid| voxels as f64 * grid.voxel_volume())
    }
}

fn cached<T>(
    cache: &Cache<T>,
    key: &str,
    read: impl FnOnce() -> Result<Option<T>, Error>,
) -> Result<Option<Rc<T>>, Error> {
    if let Some(known) = cache.borrow().get(key) {
        return Ok(known.clone());
    }
    let found = read()?.map(Rc::new);
    cache.borrow_mut().insert(key.to_owned(), found.clone());
    Ok(found)
}

impl<'a> Anatomy<'a> {
    pub fn new(results: &'a Results) -> Self {
        Self {
            results,
            underlays: Cache::default(),
            atlases: Cache::default(),
            meshes: Cache::default(),
        }
    }

    fn outputs(&self) -> &'a Value {
        &self.results.workflow()["outputs"]
    }

    fn modality(&self, name: &str) -> &'a Value {
        &self.results.workflow()["modalities"][name]
    }

    /// Returns the contents of the file that the workflow names so, if the folder has a copy.
    fn contents(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let copy = self.results.run["anatomy"]["files"][path].as_str();
        Ok(copy.map(|copy| self.results.bytes(copy)).transpose()?.flatten())
    }

    fn unreadable(&self, path: &str) -> impl Fn(orchestrator_imaging::Error) -> Error {
        let path = self
            .results
            .folder
            .join(self.results.run["anatomy"]["files"][path].as_str().unwrap_or(path));
        move |source| Error::Map { path: path.clone(), source }
    }

    fn map(&self, path: &str, has_labels: bool) -> Result<Option<BrainMap>, Error> {
        let files = files_of(path)
            .iter()
            .map(|file| self.contents(file))
            .collect::<Result<Option<Vec<_>>, _>>()?;
        let Some(files) = files else { return Ok(None) };
        let reader =
            ImageReader::of_contents(path, &files.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let map = reader
            .and_then(|own| if has_labels { own.into_labels(None) } else { own.into_map(None) });
        map.map(Some).map_err(self.unreadable(path))
    }

    /// Returns the modality's own atlas, and then those of `[outputs]`.
    pub fn atlases(&self, modality: &str) -> Result<Vec<Rc<Parcellation>>, Error> {
        let (own, outputs) = (self.modality(modality), self.outputs());
        let named = [
            (&own["atlas"], &own["labels"]),
            (&outputs["annotation"], &Value::Null),
            (&outputs["atlas"], &outputs["labels"]),
        ];
        let mut atlases = Vec::new();
        for (image, names) in named {
            let Some(image) = image.as_str() else { continue };
            let read = || self.parcellation(image, names.as_str(), modality);
            atlases.extend(cached(&self.atlases, &format!("{image} {names}"), read)?);
        }
        Ok(atlases)
    }

    fn parcellation(
        &self,
        image: &str,
        names: Option<&str>,
        modality: &str,
    ) -> Result<Option<Parcellation>, Error> {
        let Some(labels) = self.map(image, true)? else { return Ok(None) };
        let mut atlas = Atlas::of_map(&labels).map_err(self.unreadable(image))?;
        if let Some(path) = names
            && let Some(bytes) = self.contents(path)?
        {
            let named = RegionNames::parse(path, &bytes).and_then(|names| atlas.named(&names));
            atlas = named.map_err(self.unreadable(path))?;
        }
        if let Some(meshes) = self.meshes(modality)? {
            atlas = atlas.located(&meshes);
        }
        Ok(Some(Parcellation { regions: atlas.regions().to_vec(), labels }))
    }

    /// Returns the meshes of `[outputs]`, or else the modality's own.
    pub fn meshes(&self, modality: &str) -> Result<Option<Rc<Meshes>>, Error> {
        let own = self.modality(modality);
        let run = &self.results.workflow()["bolds"][own["bold"].as_str().unwrap_or_default()];
        let Some(path) =
            [self.outputs(), own, run].into_iter().find_map(|block| block["mesh"].as_str())
        else {
            return Ok(None);
        };
        cached(&self.meshes, path, || {
            let mut meshes = Meshes::default();
            for (nth, file) in files_of(path).into_iter().enumerate() {
                let Some(bytes) = self.contents(&file)? else { return Ok(None) };
                let named = Pairing::of(path).hemisphere(nth);
                Mesh::parse(&bytes)
                    .and_then(|mesh| meshes.insert(mesh, named))
                    .map_err(self.unreadable(&file))?;
            }
            Ok(Some(meshes))
        })
    }

    pub fn sulcal_depth(&self) -> Result<Option<BrainMap>, Error> {
        Ok(self.outputs()["sulc"].as_str().map(|path| self.map(path, false)).transpose()?.flatten())
    }

    /// Returns the workflow's underlay, or else the study's mean image, or else its largest atlas. The second
    /// value says which it is, for a caption.
    pub fn underlay(&self, modality: &str) -> Result<Option<(Rc<Underlay>, String)>, Error> {
        let of_map = |map: &BrainMap| Underlay::new(Volume::new(map.space.grid()?, &map.values)?);
        if let Some(path) = self.outputs()["underlay"].as_str()
            && let Some(found) = cached(&self.underlays, path, || {
                Ok(self.map(path, false)?.as_ref().and_then(of_map))
            })?
        {
            return Ok(Some((found, format!("`{}`", path.rsplit('/').next().unwrap_or(path)))));
        }
        // The mean of a structural map shows more anatomy than that of a measure of BOLD runs.
        let mut means: Vec<_> = entries(&self.results.run["anatomy"]["means"]).collect();
        means.sort_by_key(|&(name, _)| !self.modality(name)["bold"].is_null());
        for (name, path) in
            means.into_iter().filter_map(|(name, path)| Some((name, path.as_str()?)))
        {
            let read = || {
                let image = self.results.image(path)?;
                Ok(Volume::new(&image.grid, &image.values).and_then(Underlay::new))
            };
            if let Some(found) = cached(&self.underlays, path, read)? {
                return Ok(Some((found, format!("the study's mean `{name}`"))));
            }
        }
        // An atlas of a few nuclei has no brain's outline, so the run's largest stands in.
        let mut atlases = self.atlases(modality)?;
        for (other, _) in entries(&self.results.workflow()["modalities"]) {
            atlases.extend(self.atlases(other)?);
        }
        if let Some(atlas) = atlases.iter().rev().max_by_key(|atlas| atlas.volume() as u64) {
            // Neighbouring regions get different greys.
            let grey = |&label: &f32| {
                if label == 0.0 { 0.0 } else { 0.7 + 0.3 * (label * 0.618).fract().abs() }
            };
            let read = || {
                let values: Vec<f32> = atlas.labels.values.iter().map(grey).collect();
                Ok(atlas
                    .labels
                    .space
                    .grid()
                    .and_then(|grid| Underlay::new(Volume::new(grid, &values)?)))
            };
            if let Some(found) =
                cached(&self.underlays, &format!("atlas {:p}", Rc::as_ptr(atlas)), read)?
            {
                return Ok(Some((found, "the atlas".to_owned())));
            }
        }
        Ok(None)
    }
}

/// Returns the shell of voxels that the meshes pass through, whose outline is the cortex's.
pub fn underlay_of_meshes(meshes: &Meshes) -> Option<Underlay> {
    const STEP: f64 = 4.0;
    const REACH: usize = 40;
    let grid = Grid::upright([2 * REACH; 3], [STEP; 3], [-STEP * REACH as f64; 3]);
    let mut values = vec![0.0; grid.voxels()];
    let points = meshes.0.iter().flatten().flat_map(|mesh| &mesh.points);
    points
        .filter_map(|point| grid.nearest(point.map(f64::from)))
        .for_each(|at| values[grid.offset(at)] = 1.0);
    Underlay::new(Volume::new(&grid, &values)?)
}
