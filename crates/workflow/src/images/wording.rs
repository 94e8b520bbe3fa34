//! Describes modalities and the cleaning of BOLD runs in words, for the report's methods.

use itertools::Itertools;
use orchestrator_imaging::bold::FilterKind;
use orchestrator_imaging::measure::{Normalization, Wording};

use super::{Bold, ImageModality};

const FRISTON: &str = "Friston KJ, Williams S, Howard R, Frackowiak RSJ, Turner R (1996). \
                       Movement-related effects in fMRI time-series. Magnetic Resonance in Medicine \
                       35, 346–355.";

impl ImageModality {
    /// Returns a noun phrase that follows "We measured".
    pub fn wording(&self) -> Wording {
        let (mut wording, fwhm, voxel_size) = match self {
            Self::Voxels(keys) => {
                let unit = if keys.map.is_on_surface() { "vertex" } else { "voxel" };
                let text = format!("the value of a map at each {unit}");
                (Wording::uncited(text), keys.map.smooth_fwhm, keys.voxel_size)
            }
            Self::Matrix(keys) => {
                let fisher = if keys.fisher { "Fisher-transformed " } else { "" };
                let text = format!("the {fisher}edges of a ready-made connectivity matrix");
                (Wording::uncited(text), None, None)
            }
            Self::OfRegions(block) => (block.measure.wording(), block.keys.map.smooth_fwhm, None),
            Self::OfSeries(block) => (block.measure.wording(), block.keys.smooth_fwhm, None),
            Self::OfVoxels(block) => {
                let mut wording = block.measure.wording();
                wording.text +=
                    match block.keys.normalize.unwrap_or(block.measure.needs().normalization) {
                        Normalization::Mean => ", relative to each subject's mean",
                        Normalization::Z => ", z-scored within each subject",
                        Normalization::None => "",
                    };
                if block.keys.atlas.atlas.is_some() {
                    wording.text += ", averaged in each region of an atlas";
                }
                (wording, block.keys.smooth_fwhm, block.keys.voxel_size)
            }
        };
        if let Some(size) = voxel_size.filter(|&size| size > 0.0) {
            wording.text += &format!(", averaged in cubes of {size} mm");
        }
        if let Some(fwhm) = fwhm.filter(|&fwhm| fwhm > 0.0) {
            wording.text += &format!(", with smoothing at {fwhm} mm FWHM");
        }
        if let Some(atlas) = self.atlas().and_then(|keys| keys.atlas.as_ref()) {
            wording.text += &format!(" (atlas `{}`)", atlas.rsplit('/').next().unwrap_or(atlas));
        }
        wording
    }
}

impl Bold {
    /// Returns a phrase that follows "The BOLD runs were".
    pub fn wording(&self) -> Wording {
        let filter = if self.filter == FilterKind::Butterworth { " (Butterworth)" } else { "" };
        let regressors = self.regress.iter().map(|name| match name.as_str() {
            "motion6" => "6 motion parameters".to_owned(),
            "motion12" => "12 motion parameters".to_owned(),
            "motion24" => "24 motion parameters [ref]".to_owned(),
            "white_matter" => "the white-matter signal".to_owned(),
            "csf" => "the cerebrospinal fluid's signal".to_owned(),
            "global" => "the global signal".to_owned(),
            column => format!("`{column}`"),
        });
        let steps = [
            (self.drop > 0).then(|| format!("shortened by their first {} volumes", self.drop)),
            self.detrend.then(|| "detrended".to_owned()),
            self.band.map(|[low, high]| format!("band-pass filtered at {low}–{high} Hz{filter}")),
            self.high_pass.map(|low| format!("high-pass filtered at {low} Hz{filter}")),
            listed(regressors.collect(), "and").map(|all| format!("cleared of {all}")),
        ];
        let steps = listed(steps.into_iter().flatten().collect(), "and");
        let censoring = self.scrub_fd.map(|limit| {
            let around = match (self.scrub_before, self.scrub_after) {
                (0, 0) => String::new(),
                (before, after) => format!(", with {before} before and {after} after each"),
            };
            format!("volumes with over {limit} mm of framewise displacement were censored{around}")
        });
        let limits = [
            (self.max_translation, " mm of translation"),
            (self.max_rotation, "° of rotation"),
            (self.max_translation_step, " mm of translation between two volumes"),
            (self.max_rotation_step, "° of rotation between two volumes"),
            (self.max_mean_fd, " mm of mean framewise displacement"),
        ];
        let limits =
            limits.iter().filter_map(|(limit, what)| Some(format!("over {}{what}", (*limit)?)));
        let short = self.min_volumes.map(|least| format!("fewer than {least} usable volumes"));
        let exclusion = listed(limits.chain(short).collect(), "or");
        let clauses = [
            steps.or(Some("used as they were preprocessed".to_owned())),
            censoring,
            exclusion.map(|limits| format!("runs with {limits} were left out")),
        ];
        let references = self.regress.iter().filter(|&name| name == "motion24").map(|_| FRISTON);
        Wording { text: clauses.into_iter().flatten().join("; "), references: references.collect() }
    }
}

fn listed(mut items: Vec<String>, conjunction: &str) -> Option<String> {
    let last = items.pop()?;
    Some(if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) })
}
