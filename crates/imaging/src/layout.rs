//! Says what each of a modality's features stands for.

use serde::{Deserialize, Serialize};

use crate::atlas::Region;
use crate::nifti::{self, Storage};
use crate::surface::Grayordinates;
use crate::{Grid, Image};

/// This is the meaning of a feature vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    Voxels(VoxelSet),
    Vertices(Grayordinates),
    Regions(Vec<Region>),
    /// The features are the strict lower triangle by rows: (1, 0), (2, 0), (2, 1) and so on.
    Edges(Vec<Region>),
    /// The features are the lower triangle with its diagonal, by rows: (0, 0), (1, 0), (1, 1) and
    /// so on.
    Covariances(Vec<Region>),
    /// The features are one map of voxels or regions for each seed, side by side.
    Seeds {
        seeds: usize,
        each: Box<Layout>,
    },
}

impl Layout {
    /// Returns the number of features.
    pub fn width(&self) -> usize {
        match self {
            Self::Voxels(voxels) => voxels.count(),
            Self::Vertices(vertices) => vertices.count(),
            Self::Regions(regions) => regions.len(),
            Self::Edges(regions) => regions.len() * regions.len().saturating_sub(1) / 2,
            Self::Covariances(regions) => regions.len() * (regions.len() + 1) / 2,
            Self::Seeds { seeds, each } => seeds * each.width(),
        }
    }

    /// Returns `None` for voxels.
    pub fn regions(&self) -> Option<&[Region]> {
        match self {
            Self::Voxels(_) | Self::Vertices(_) => None,
            Self::Regions(regions) | Self::Edges(regions) | Self::Covariances(regions) => {
                Some(regions)
            }
            Self::Seeds { each, .. } => each.regions(),
        }
    }

    /// Returns `None` for regions and edges.
    pub fn voxels(&self) -> Option<&VoxelSet> {
        match self {
            Self::Voxels(voxels) => Some(voxels),
            Self::Seeds { each, .. } => each.voxels(),
            _ => None,
        }
    }

    /// Returns `None` unless the features are on the surface.
    pub fn vertices(&self) -> Option<&Grayordinates> {
        match self {
            Self::Vertices(vertices) => Some(vertices),
            Self::Seeds { each, .. } => each.vertices(),
            _ => None,
        }
    }

    /// For each feature of a network, returns its two regions' places in [`Self::regions`].
    pub fn edges(&self) -> Option<Vec<(usize, usize)>> {
        let (regions, diagonal) = match self {
            Self::Edges(regions) => (regions.len(), 0),
            Self::Covariances(regions) => (regions.len(), 1),
            _ => return None,
        };
        Some((0..regions).flat_map(|i| (0..i + diagonal).map(move |j| (i, j))).collect())
    }

    /// Returns a name for each feature: `12_40_31`, `Insula_L` or `Insula_R--Insula_L`.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::with_capacity(self.width());
        self.describe(&mut |name, _| names.push(name.to_owned()));
        names
    }

    /// Returns the columns of [`Self::describe`], after the name.
    pub fn header(&self) -> Vec<&'static str> {
        match self {
            Self::Voxels(_) => vec!["i", "j", "k", "x", "y", "z"],
            Self::Vertices(_) => vec!["structure", "vertex", "i", "j", "k"],
            Self::Regions(_) => vec!["label", "region"],
            Self::Edges(_) | Self::Covariances(_) => {
                vec!["label_1", "region_1", "label_2", "region_2"]
            }
            Self::Seeds { each, .. } => [vec!["seed"], each.header()].concat(),
        }
    }

    /// Gives `each` every feature's name, and its cells under [`Self::header`].
    pub fn describe(&self, each: &mut dyn FnMut(&str, &[&str])) {
        let labels: Vec<String> =
            self.regions().into_iter().flatten().map(|region| region.label.to_string()).collect();
        match self {
            Self::Voxels(voxels) => voxels.describe(each),
            Self::Vertices(vertices) => vertices.describe(each),
            Self::Regions(regions) => {
                for (region, label) in regions.iter().zip(&labels) {
                    each(&region.name, &[label, &region.name]);
                }
            }
            Self::Edges(regions) | Self::Covariances(regions) => {
                for (i, j) in self.edges().into_iter().flatten() {
                    let (a, b) = (&*regions[i].name, &*regions[j].name);
                    each(&[a, b].join("--"), &[&labels[i], a, &labels[j], b]);
                }
            }
            Self::Seeds { seeds, each: map } => {
                for seed in (1..=*seeds).map(|seed| seed.to_string()) {
                    map.describe(&mut |name, cells| {
                        each(&format!("seed{seed}:{name}"), &[&[&*seed], cells].concat());
                    });
                }
            }
        }
    }

    /// Returns voxel features as an image, with a volume for each seed and 0 outside the mask.
    pub fn image(&self, features: &[f32]) -> Option<Image> {
        self.image_with(features, 0.0)
    }

    fn image_with(&self, features: &[f32], outside: f32) -> Option<Image> {
        let voxels = self.voxels()?;
        let mut values = Vec::new();
        for map in features.chunks(voxels.count()) {
            let start = values.len();
            values.resize(start + voxels.grid.voxels(), outside);
            for (voxel, &value) in voxels.iter().zip(map) {
                values[start + voxels.grid.offset(voxel)] = value;
            }
        }
        Some(Image::new(voxels.grid.clone(), values))
    }

    /// Returns the ending and the contents of each file that holds the features as a map. Voxels
    /// give a `.nii.gz` file, vertices give their own format, and regions and edges give none.
    /// `outside` stands wherever the file has a place that is no feature.
    pub fn map_files(&self, features: &[f32], outside: f32) -> Vec<(String, Vec<u8>)> {
        if let Some(vertices) = self.vertices() {
            return vertices.encode(features, outside);
        }
        let file =
            |image: Image| ("nii.gz".to_owned(), nifti::encode_gzip(&image, Storage::Float32));
        self.image_with(features, outside).map(file).into_iter().collect()
    }

    /// Says why features in the two layouts cannot stand in one matrix, if they cannot.
    pub fn disagreement(&self, other: &Self) -> Option<String> {
        if std::mem::discriminant(self) != std::mem::discriminant(other) {
            return Some("they are different kinds of measure".to_owned());
        }
        if let (Some(ours), Some(theirs)) = (self.voxels(), other.voxels()) {
            if !ours.grid.matches(&theirs.grid) {
                return Some(format!(
                    "one has {} and the other {}; give all sites one `mask`, whose grid they then \
                     share",
                    ours.grid, theirs.grid
                ));
            }
            if ours.runs != theirs.runs {
                return Some("their masks differ; give all sites one `mask`".to_owned());
            }
        }
        if let (Some(ours), Some(theirs)) = (self.vertices(), other.vertices())
            && !ours.matches(theirs)
        {
            let remedy = match ours.check_meshes_of(theirs, "") {
                Ok(()) => "give all subjects one `mask`, whose vertices they then share",
                Err(_) => "bring all subjects to one mesh, such as fsaverage",
            };
            return Some(format!(
                "their vertices differ: one has {ours}, and the other {theirs}; {remedy}"
            ));
        }
        if let (Some(ours), Some(theirs)) = (self.regions(), other.regions()) {
            if ours.len() != theirs.len() {
                return Some(format!(
                    "one has {} regions and the other {}; use one atlas, or choose the `regions` \
                     that all have",
                    ours.len(),
                    theirs.len()
                ));
            }
            let mut pairs = ours.iter().zip(theirs);
            let clash = |a: &str, b: &str| a != b && !a.is_empty() && !b.is_empty();
            if let Some((a, b)) = pairs.find(|(a, b)| a.label != b.label || clash(&a.name, &b.name))
            {
                return Some(format!(
                    "one has region {} ({}) where the other has {} ({}); use one atlas",
                    a.label, a.name, b.label, b.name
                ));
            }
        }
        let (ours, theirs) = (self.width(), other.width());
        (ours != theirs).then(|| format!("one has {ours} features and the other {theirs}"))
    }
}

/// These are some voxels of a grid, in the order of NumPy's `image[mask]`: the last axis fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VoxelSet {
    pub grid: Grid,
    /// Each stretch of members has its start and length here, counted in that order.
    runs: Vec<(u32, u32)>,
}

impl VoxelSet {
    /// `inside` has a flag for each voxel, the first axis fastest.
    pub fn new(grid: Grid, inside: &[bool]) -> Self {
        let [nx, ny, nz] = grid.shape;
        let mut runs: Vec<(u32, u32)> = Vec::new();
        for (i, j) in (0..nx).flat_map(|i| (0..ny).map(move |j| (i, j))) {
            for k in (0..nz).filter(|&k| inside[grid.offset([i, j, k])]) {
                let place = ((i * ny + j) * nz + k) as u32;
                match runs.last_mut() {
                    Some((start, length)) if k > 0 && *start + *length == place => *length += 1,
                    _ => runs.push((place, 1)),
                }
            }
        }
        Self { grid, runs }
    }

    pub fn count(&self) -> usize {
        self.runs.iter().map(|&(_, length)| length as usize).sum()
    }

    /// Returns each member's `[i, j, k]`.
    pub fn iter(&self) -> impl Iterator<Item = [usize; 3]> + '_ {
        self.stretches().flat_map(|([i, j, k], length)| (k..k + length).map(move |k| [i, j, k]))
    }

    fn describe(&self, each: &mut dyn FnMut(&str, &[&str])) {
        // Few numbers recur many times, and spelling one is slow.
        let longest = self.grid.shape.into_iter().max().unwrap_or(0);
        let indices: Vec<String> = (0..longest).map(|index| index.to_string()).collect();
        let mut last = vec![(f64::NAN, String::new()); longest * 3];
        let mut name = String::new();
        for voxel in self.iter() {
            let places = [0, 1, 2].map(|axis| 3 * voxel[axis] + axis);
            for (place, millimetres) in places.into_iter().zip(self.grid.world(voxel)) {
                if last[place].0 != millimetres {
                    let thousandths = (millimetres * 1e3).round() as i64;
                    last[place] = (millimetres, (thousandths as f64 / 1e3).to_string());
                }
            }
            let [i, j, k] = voxel.map(|index| indices[index].as_str());
            let [x, y, z] = places.map(|place| last[place].1.as_str());
            name.clear();
            name.extend([i, "_", j, "_", k]);
            each(&name, &[i, j, k, x, y, z]);
        }
    }

    /// Returns the first voxel and the length of each stretch of members along the last axis.
    fn stretches(&self) -> impl Iterator<Item = ([usize; 3], usize)> + '_ {
        let [_, ny, nz] = self.grid.shape;
        self.runs.iter().map(move |&(start, length)| {
            let (line, k) = (start as usize / nz, start as usize % nz);
            ([line / ny, line % ny, k], length as usize)
        })
    }
}
