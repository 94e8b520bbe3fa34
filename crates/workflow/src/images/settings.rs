//! Checks a modality's keys, whatever the data, and turns them into settings that lack nothing.

use indexmap::IndexMap;
use orchestrator_imaging::measure::{
    AnyRegionMeasure, AnySeriesMeasure, AnyVoxelMeasure, KeyProblems,
};
use orchestrator_imaging::regional::Arrangement;

use super::{
    Bold, BoldMapKeys, ImageModality, KeyChecks, MapKeys, Matrix, Problem, RegionKeys, Runs,
    SeriesKeys, Voxels, WithMeasure,
};

/// This is a modality that has passed its checks. What its keys leave optional but its input needs
/// stands beside them.
#[derive(Clone, Copy)]
pub enum Settings<'a> {
    Voxels(&'a Voxels),
    Matrix(&'a Matrix),
    Regions {
        keys: &'a RegionKeys,
        measure: &'a AnyRegionMeasure,
        atlas: &'a str,
    },
    BoldMap {
        keys: &'a BoldMapKeys,
        measure: &'a AnyVoxelMeasure,
        bold: &'a Bold,
    },
    BoldSeries {
        keys: &'a SeriesKeys,
        measure: &'a AnySeriesMeasure,
        bold: &'a Bold,
        atlas: &'a str,
    },
    SeriesFiles {
        keys: &'a SeriesKeys,
        measure: &'a AnySeriesMeasure,
        runs: &'a Runs,
    },
}

impl ImageModality {
    /// `bolds` holds the workflow's `[bold.*]` blocks, as the same site sees them.
    pub fn settings<'a>(
        &'a self,
        bolds: &'a IndexMap<String, Bold>,
    ) -> Result<Settings<'a>, Vec<Problem>> {
        let mut problems = KeyProblems::default();
        self.check_shared(&mut problems);
        let bold = self.bold().and_then(|name| find_bold(name, bolds, &mut problems));
        let settings = match self {
            Self::Voxels(keys) => {
                problems.length("voxel_size", keys.voxel_size);
                Some(Settings::Voxels(keys))
            }
            Self::Matrix(keys) => {
                let message = "a matrix has no orientation; remove `transpose`";
                problems.unless(keys.arrangement.transpose.is_none(), "transpose", message);
                Some(Settings::Matrix(keys))
            }
            Self::OfRegions(WithMeasure { keys, measure }) => {
                measure.check(&mut problems);
                let atlas = keys.atlas.atlas.as_deref();
                problems.unless(atlas.is_some(), "atlas", "the key `atlas` is missing; add it");
                atlas.map(|atlas| Settings::Regions { keys, measure, atlas })
            }
            Self::OfVoxels(WithMeasure { keys, measure }) => {
                keys.check(measure, bold, &mut problems);
                bold.map(|bold| Settings::BoldMap { keys, measure, bold })
            }
            Self::OfSeries(WithMeasure { keys, measure }) => {
                measure.check(&mut problems);
                keys.check(bold, &mut problems);
                let of_bold = |(bold, atlas)| Settings::BoldSeries { keys, measure, bold, atlas };
                let of_files = |runs| Settings::SeriesFiles { keys, measure, runs };
                let from_bold = bold.zip(keys.atlas.atlas.as_deref()).map(of_bold);
                from_bold.or(keys.timeseries.as_ref().map(of_files))
            }
        };
        settings.filter(|_| problems.0.is_empty()).ok_or(problems.0)
    }

    pub fn check(&self, bolds: &IndexMap<String, Bold>) -> Vec<Problem> {
        self.settings(bolds).err().unwrap_or_default()
    }

    fn check_shared(&self, problems: &mut KeyProblems) {
        let key = if matches!(self, Self::OfSeries(_)) { "timeseries" } else { "path" };
        problems.runs(key, self.runs());
        if let Some(map) = self.map() {
            map.check(problems);
        }
        if let Some(keys) = self.atlas() {
            problems.asset("atlas", keys.atlas.as_ref());
            problems.asset("labels", keys.labels.as_ref());
            let holds = keys.atlas_volume.is_none() || keys.atlas.is_some();
            problems.unless(holds, "atlas_volume", "`atlas_volume` needs `atlas`");
        }
        self.seeds().iter().for_each(|seed| problems.asset("seeds", Some(&seed.image)));
        problems.unless(
            self.trusted().iter().all(|glob| glob == "*" && self.bold().is_none()),
            "trusted",
            "`trusted = \"*\"` vouches for every value in a subject's series, matrix or map; it \
             takes nothing else here, and does not apply to a BOLD run",
        );
    }
}

fn find_bold<'a>(
    name: &str,
    bolds: &'a IndexMap<String, Bold>,
    problems: &mut KeyProblems,
) -> Option<&'a Bold> {
    let known: Vec<&str> = bolds.keys().map(String::as_str).collect();
    let remedy = match known.as_slice() {
        [] => "add one".to_owned(),
        known => format!("the workflow has {}", known.join(", ")),
    };
    problems.unless(known.contains(&name), "bold", format!("there is no [bold.{name}]; {remedy}"));
    bolds.get(name)
}

/// A width in mm means nothing on a mesh that was inflated or flattened.
fn check_smoothing(
    fwhm: Option<f64>,
    is_on_surface: bool,
    mesh: Option<&String>,
    problems: &mut KeyProblems,
) {
    problems.length("smooth_fwhm", fwhm);
    let name = mesh.and_then(|path| path.rsplit('/').next()).map(str::to_lowercase);
    let is_anatomical =
        name.is_some_and(|name| ["sphere", "infl", "flat"].iter().all(|it| !name.contains(it)));
    problems.unless(
        !is_on_surface || fwhm.is_none_or(|fwhm| fwhm == 0.0) || is_anatomical,
        "smooth_fwhm",
        "smoothing on the surface needs a `mesh` that keeps the cortex's distances, such as the \
         midthickness or the white surface",
    );
}

impl MapKeys {
    fn check(&self, problems: &mut KeyProblems) {
        problems.asset("mask", self.mask.as_ref());
        problems.asset("mesh", self.mesh.as_ref());
        check_smoothing(self.smooth_fwhm, self.is_on_surface(), self.mesh.as_ref(), problems);
    }
}

impl BoldMapKeys {
    fn check(&self, measure: &AnyVoxelMeasure, bold: Option<&Bold>, problems: &mut KeyProblems) {
        measure.check(problems);
        let (kind, needs, has_atlas) =
            (measure.kind(), measure.needs(), self.atlas.atlas.is_some());
        let (is_on_surface, mesh) = surface_of(bold);
        check_smoothing(self.smooth_fwhm, is_on_surface, mesh, problems);
        problems.length("voxel_size", self.voxel_size);
        problems.unless(
            !needs.band || bold.is_none_or(|bold| bold.band.is_some()),
            "band",
            format!(
                "`{kind}` needs a band; add `band = [0.01, 0.08]` here or to the [bold.*] block"
            ),
        );
        problems.unless(
            is_on_surface || bold.is_none_or(|bold| bold.mask.is_some()),
            "bold",
            format!("`{kind}` needs a brain mask; add `mask` to the [bold.*] block"),
        );
        problems.unless(
            !(needs.mesh && is_on_surface) || mesh.is_some(),
            "bold",
            format!("`{kind}` needs each vertex's neighbours; add `mesh` to the [bold.*] block"),
        );
        let message = "give either `atlas` or `voxel_size`";
        problems.unless(!has_atlas || self.voxel_size.is_none(), "voxel_size", message);
        for (key, given) in
            [("labels", self.atlas.labels.is_some()), ("regions", self.atlas.regions.is_some())]
        {
            problems.unless(!given || has_atlas, key, format!("`{key}` needs `atlas`"));
        }
    }
}

impl SeriesKeys {
    fn check(&self, bold: Option<&Bold>, problems: &mut KeyProblems) {
        let (from_bold, (is_on_surface, mesh)) = (self.bold.is_some(), surface_of(bold));
        check_smoothing(self.smooth_fwhm, is_on_surface, mesh, problems);
        problems.unless(
            from_bold != self.timeseries.is_some(),
            "timeseries",
            "give either `timeseries`, or `bold` and `atlas`",
        );
        problems.unless(
            !from_bold || self.atlas.atlas.is_some(),
            "atlas",
            "`bold` needs `atlas` here",
        );
        problems.unless(
            from_bold || self.smooth_fwhm.is_none(),
            "smooth_fwhm",
            "region time series cannot be smoothed; remove `smooth_fwhm`",
        );
        problems.unless(
            !from_bold || self.arrangement == Arrangement::default(),
            "bold",
            "`variable`, `transpose`, `header` and `index` describe the files of `timeseries`; \
             remove them",
        );
    }
}

fn surface_of(bold: Option<&Bold>) -> (bool, Option<&String>) {
    bold.map_or((false, None), |bold| (bold.is_on_surface(), bold.mesh.as_ref()))
}
