//! Finds preprocessed BOLD runs in a standard space, and proposes which to take.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use orchestrator_tables::quote_some;

use super::draft::{Draft, list, text};
use super::files::Listing;

/// Always written, since runs that differ in them must not be mixed.
const STATED: [&str; 4] = ["task", "space", "res", "den"];
/// These entities are written only where a subject has several values, because sessions may be
/// named by date, and acquisitions by site.
const IF_NEEDED: [&str; 3] = ["ses", "acq", "rec"];

pub struct Fmriprep {
    folder: PathBuf,
    choices: Vec<Choice>,
    runs: Runs,
}

enum Runs {
    Volumes { mask: Option<PathBuf> },
    Surfaces { atlas: Option<PathBuf> },
}

/// This is the value of an entity that is proposed.
struct Choice {
    key: &'static str,
    value: String,
    /// This says in words what other values there are, and is empty if there are none.
    remark: String,
}

pub fn entity<'a>(file: &'a str, key: &str) -> Option<&'a str> {
    file.rsplit('/').next()?.split('_').find_map(|part| part.strip_prefix(key)?.strip_prefix('-'))
}

impl Choice {
    /// Returns the value that most subjects have, but a resting task before any other.
    fn among(runs: &[&String], key: &'static str) -> Option<Self> {
        let mut subjects = BTreeMap::<_, BTreeSet<_>>::new();
        for run in runs {
            subjects.entry(entity(run, key)).or_default().insert(entity(run, "sub"));
        }
        let everyone = subjects.values().flatten().collect::<BTreeSet<_>>().len();
        if IF_NEEDED.contains(&key)
            && subjects.values().map(BTreeSet::len).sum::<usize>() == everyone
        {
            return None;
        }
        let counts = || subjects.iter().map(|(value, own)| (value.unwrap_or_default(), own.len()));
        // An empty value chooses the runs that lack the entity.
        subjects.keys().flatten().next()?;
        let is_active = |value: &str| key == "task" && !value.to_lowercase().contains("rest");
        let (value, count) =
            counts().min_by_key(|&(value, count)| (is_active(value), Reverse(count)))?;
        let others: Vec<_> =
            counts().map(|(other, _)| other).filter(|&other| other != value).collect();
        let remarks = [
            is_active(value).then(|| "no task is named as a resting one".to_owned()),
            (count < everyone).then(|| format!("{count} of {everyone} subjects have it")),
            (!others.is_empty()).then(|| format!("there is also {}", quote_some(&others))),
        ];
        let remark = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
        Some(Self { key, value: value.to_owned(), remark })
    }
}

impl Fmriprep {
    /// Returns the runs in a standard volume and those on a standard surface, as far as they exist.
    pub fn find(listing: &Listing) -> Vec<Self> {
        let in_space = |ending: &str, space: &str| -> Vec<&String> {
            let is_run = |file: &&String| {
                file.trim_end_matches(".gz").ends_with(ending) && entity(file, "space").is_some_and(|own| own.starts_with(space))
                    // XCP-D describes its runs as denoised.
                    && entity(file, "desc").is_none_or(|desc| desc == "preproc")
            };
            listing.files.iter().filter(is_run).collect()
        };
        let mask = |runs: &[&String]| {
            let masks =
                runs.iter().map(|run| run.replace("_desc-preproc_bold", "_desc-brain_mask"));
            Runs::Volumes {
                mask: masks.map(|mask| listing.root.join(mask)).find(|mask| mask.is_file()),
            }
        };
        let dense = in_space("_bold.dtseries.nii", "fsLR");
        let atlas =
            listing.files.iter().find(|file| file.ends_with(".dlabel.nii") && !dense.is_empty());
        let atlas =
            |_: &[&String]| Runs::Surfaces { atlas: atlas.map(|file| listing.root.join(file)) };
        let surfaces =
            if dense.is_empty() { in_space("_bold.func.gii", "fsaverage") } else { dense.clone() };
        let volumes = in_space("_desc-preproc_bold.nii", "MNI");
        [Self::of(listing, volumes, mask), Self::of(listing, surfaces, atlas)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn of(
        listing: &Listing,
        mut runs: Vec<&String>,
        kind: impl Fn(&[&String]) -> Runs,
    ) -> Option<Self> {
        let above = |run: &str| -> PathBuf {
            run.split('/').take_while(|part| !part.starts_with("sub-")).collect()
        };
        let mut choices = Vec::new();
        for key in STATED.into_iter().chain(IF_NEEDED) {
            let Some(choice) = Choice::among(&runs, key) else { continue };
            runs.retain(|run| entity(run, key).unwrap_or_default() == choice.value);
            choices.push(choice);
        }
        Some(Self {
            folder: listing.root.join(above(runs.first()?)).components().collect(),
            choices,
            runs: kind(&runs),
        })
    }

    /// Writes the cleaning and its modalities, and returns their names.
    pub fn write(&self, draft: &mut Draft) -> Vec<String> {
        let bold = if matches!(self.runs, Runs::Volumes { .. }) { "cleaned" } else { "surface" };
        draft.block(&format!("bold.{bold}"));
        let folder = draft.data_path(&self.folder);
        draft.key("fmriprep", folder, "");
        for Choice { key, value, remark } in &self.choices {
            let key = match *key {
                "task" | "space" => (*key).to_owned(),
                "ses" => "session".to_owned(),
                _ => format!("entities.{key}"),
            };
            draft.key(&key, text(value), remark);
            if !remark.is_empty() {
                draft.note(format!("`{key}` is {}: {remark}", text(value)));
            }
        }
        match &self.runs {
            Runs::Surfaces { .. } => {
                draft.option("mesh", text("hemi-?_midthickness.surf.gii"), "for ReHo and smoothing")
            }
            Runs::Volumes { mask: Some(mask) } => {
                let mask = draft.asset_path(mask);
                draft.key("mask", mask, "one subject's; the template's or a group mask is better");
            }
            Runs::Volumes { mask: None } => {
                draft.ask("mask", "which brain mask, in the space of the runs?")
            }
        }
        draft.comment("A usual cleaning of resting runs. Decide for yourself on \"global\" and on the limits.");
        draft.key("regress", list(&["motion24", "white_matter", "csf"]), "");
        draft.key("detrend", "true".to_owned(), "");
        draft.key("band", "[0.01, 0.08]".to_owned(), "Hz");
        draft.option("drop", "5".to_owned(), "volumes from the start");
        draft.option("scrub_fd", "0.5".to_owned(), "mm");
        draft.option("max_mean_fd", "0.5".to_owned(), "mm");
        let mut names = Vec::new();
        let mut modality = |draft: &mut Draft, name: &str, kind: &str| {
            names.push(draft.modality(name));
            draft.key("kind", text(kind), "");
            draft.key("bold", text(bold), "");
        };
        let example = match &self.runs {
            Runs::Volumes { .. } => {
                for kind in ["alff", "reho"] {
                    modality(draft, kind, kind);
                    draft.key("smooth_fwhm", "6".to_owned(), "mm");
                }
                "atlas.nii.gz"
            }
            Runs::Surfaces { atlas } => {
                modality(draft, "surface_alff", "alff");
                if let Some(atlas) = atlas {
                    modality(draft, "surface_connectivity", "connectivity");
                    draft.key("atlas", draft.asset_path(atlas), "the first that was found");
                    return names;
                }
                let is_dense = self.choices.iter().any(|choice| choice.value == "fsLR");
                if is_dense { "atlas.dlabel.nii" } else { "?h.aparc.annot" }
            }
        };
        draft.comment(&format!("\nConnectivity needs an atlas of your choice, beside this workflow:\n[modality.{bold}_connectivity]"));
        for (key, value) in [("kind", "connectivity"), ("bold", bold), ("atlas", example)] {
            draft.option(key, text(value), "");
        }
        names
    }
}
