//! What can be wrong with a modality of images, time series or matrices, whatever the data.

use indexmap::IndexMap;
use orchestrator_imaging::measure::Association;

use super::modality::SharedKeys;
use super::{Bold, BoldMap, Connectivity, ImageModality, Problem, Problems, SeedConnectivity};

impl ImageModality {
    /// `bolds` holds the workflow's `[bold.*]` blocks, as the same site sees them.
    pub fn check(&self, bolds: &IndexMap<String, Bold>) -> Vec<Problem> {
        let mut problems = Problems::default();
        let shared = self.shared();
        let is_of_series = matches!(self, Self::Connectivity(_) | Self::Dynamics(_));
        problems.runs(if is_of_series { "timeseries" } else { "path" }, shared.runs);
        problems.asset("mask", shared.mask);
        problems.asset("atlas", shared.atlas);
        problems.asset("labels", shared.labels);
        problems.length("smooth_fwhm", shared.smooth_fwhm);
        problems.length("voxel_size", shared.voxel_size);
        problems.unless(
            self.trusted().iter().all(|glob| glob == "*" && shared.bold.is_none()),
            "trusted",
            "`trusted = \"*\"` vouches for every value in a subject's series, matrix or map; it \
             takes nothing else here, and does not apply to a BOLD run",
        );
        let bold = shared.bold.and_then(|name| bolds.get(name));
        if let (Some(name), None) = (shared.bold, bold) {
            let known: Vec<&str> = bolds.keys().map(String::as_str).collect();
            let remedy = match known.as_slice() {
                [] => "add one".to_owned(),
                known => format!("the workflow has {}", known.join(", ")),
            };
            problems.unless(false, "bold", format!("there is no [bold.{name}]; {remedy}"));
        }
        match self {
            Self::Voxels(_) | Self::Regions(_) | Self::Matrix(_) | Self::Dynamics(_) => {}
            Self::KlSimilarity(keys) => problems.unless(
                keys.points.is_none_or(|points| (8..=4096).contains(&points)),
                "points",
                "`points` must be between 8 and 4096",
            ),
            Self::Alff(keys) | Self::Falff(keys) => keys.check_amplitude(bold, &mut problems),
            Self::Reho(keys) => keys.check_homogeneity(&mut problems),
            Self::Seed(keys) => keys.check(&mut problems),
            Self::Connectivity(keys) => keys.check(&mut problems),
        }
        if is_of_series {
            shared.check_series(&mut problems);
            problems.unless(
                shared.bold.is_none() || self.arrangement() == Default::default(),
                "bold",
                "`variable`, `transpose`, `header` and `index` describe the files of `timeseries`; \
                 remove them",
            );
        } else if shared.bold.is_some() {
            shared.check_map(self.kind(), bold, &mut problems);
        }
        problems.0
    }
}

impl SharedKeys<'_> {
    fn check_series(&self, problems: &mut Problems) {
        let from_bold = self.bold.is_some();
        problems.unless(
            from_bold != self.runs.is_some(),
            "timeseries",
            "give either `timeseries`, or `bold` and `atlas`",
        );
        problems.unless(!from_bold || self.atlas.is_some(), "atlas", "`bold` needs `atlas` here");
        problems.unless(
            from_bold || self.smooth_fwhm.is_none(),
            "smooth_fwhm",
            "region time series cannot be smoothed; remove `smooth_fwhm`",
        );
    }

    fn check_map(&self, kind: &str, bold: Option<&Bold>, problems: &mut Problems) {
        problems.unless(
            bold.is_none_or(|bold| bold.mask.is_some()),
            "bold",
            format!("`{kind}` needs a brain mask; add `mask` to the [bold.*] block"),
        );
        problems.unless(
            self.atlas.is_none() || self.voxel_size.is_none(),
            "voxel_size",
            "give either `atlas` or `voxel_size`",
        );
        for (key, given) in [("labels", self.labels.is_some()), ("regions", self.regions.is_some())]
        {
            problems.unless(!given || self.atlas.is_some(), key, format!("`{key}` needs `atlas`"));
        }
    }
}

impl BoldMap {
    fn check_amplitude(&self, bold: Option<&Bold>, problems: &mut Problems) {
        problems.band(self.band);
        problems.unless(
            self.band.is_some() || bold.is_none_or(|bold| bold.band.is_some()),
            "band",
            "ALFF and fALFF need a band; add `band = [0.01, 0.08]` here or to the [bold.*] block",
        );
        problems.unless(self.neighbours.is_none(), "neighbours", "`neighbours` is for `reho`");
    }

    fn check_homogeneity(&self, problems: &mut Problems) {
        problems.unless(
            self.band.is_none(),
            "band",
            "ReHo takes the filtered series; set `band` in the [bold.*] block",
        );
        problems.unless(
            self.neighbours.is_none_or(|count| [7, 19, 27].contains(&count)),
            "neighbours",
            "`neighbours` must be 7, 19 or 27",
        );
    }
}

impl SeedConnectivity {
    fn check(&self, problems: &mut Problems) {
        problems.unless(
            !self.seeds.is_empty(),
            "seeds",
            "name at least one seed, such as { image = \"aal.nii.gz\", regions = 71 }",
        );
        for seed in &self.seeds {
            problems.asset("seeds", Some(&seed.image));
            problems.unless(
                seed.regions.is_none() || seed.threshold.is_none(),
                "seeds",
                "a seed takes either `regions` or `threshold`",
            );
            problems.unless(
                seed.threshold.is_none_or(f64::is_finite),
                "seeds",
                "a seed's `threshold` must be a number",
            );
        }
    }
}

impl Connectivity {
    fn check(&self, problems: &mut Problems) {
        problems.unless(
            self.measure != Association::Tangent || self.fisher != Some(true),
            "fisher",
            "tangent vectors are not correlations; remove `fisher`",
        );
        problems.unless(
            self.shrinkage.is_none_or(|share| share > 0.0 && share < 1.0),
            "shrinkage",
            "`shrinkage` must be above 0 and below 1",
        );
    }
}
