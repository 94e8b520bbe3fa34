//! Finds preprocessed BOLD runs in a standard space, and proposes which to take.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use orchestrator_tables::quote_some;

use super::draft::{Draft, list, text};
use super::files::Listing;

/// Always written, since runs that differ in them must not be mixed.
const STATED: [&str; 3] = ["task", "space", "res"];
/// Written only where a subject has several: sessions may be named by date, and acquisitions by site.
const IF_NEEDED: [&str; 3] = ["ses", "acq", "rec"];

pub struct Fmriprep {
    folder: PathBuf,
    choices: Vec<Choice>,
    mask: Option<PathBuf>,
}

/// The value of an entity that is proposed.
struct Choice {
    key: &'static str,
    value: String,
    /// What else there is, in words; empty if nothing.
    remark: String,
}

fn entity<'a>(file: &'a str, key: &str) -> Option<&'a str> {
    file.rsplit('/').next()?.split('_').find_map(|part| part.strip_prefix(key)?.strip_prefix('-'))
}

impl Choice {
    /// The value that most subjects have, but a resting task before any other.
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
    pub fn find(listing: &Listing) -> Option<Self> {
        let is_run = |file: &&String| {
            file.contains("_desc-preproc_bold.nii")
                && entity(file, "space").is_some_and(|space| space.starts_with("MNI"))
        };
        let mut runs: Vec<&String> = listing.files.iter().filter(is_run).collect();
        let above = |run: &str| -> PathBuf {
            run.split('/').take_while(|part| !part.starts_with("sub-")).collect()
        };
        let mut choices = Vec::new();
        for key in STATED.into_iter().chain(IF_NEEDED) {
            let Some(choice) = Choice::among(&runs, key) else { continue };
            runs.retain(|run| entity(run, key).unwrap_or_default() == choice.value);
            choices.push(choice);
        }
        let masks = runs.iter().map(|run| run.replace("_desc-preproc_bold", "_desc-brain_mask"));
        Some(Self {
            folder: listing.root.join(above(runs.first()?)).components().collect(),
            choices,
            mask: masks.map(|mask| listing.root.join(mask)).find(|mask| mask.is_file()),
        })
    }

    /// Writes the cleaning and its modalities, and returns their names.
    pub fn write(&self, draft: &mut Draft) -> Vec<String> {
        draft.block("bold.cleaned");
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
        match &self.mask {
            Some(mask) => {
                let mask = draft.asset_path(mask);
                draft.key("mask", mask, "one subject's; the template's or a group mask is better");
            }
            None => draft.ask("mask", "which brain mask, in the space of the runs?"),
        }
        draft.comment("A usual cleaning of resting runs. Decide for yourself on \"global\" and on the limits.");
        draft.key("regress", list(&["motion24", "white_matter", "csf"]), "");
        draft.key("detrend", "true".to_owned(), "");
        draft.key("band", "[0.01, 0.08]".to_owned(), "Hz");
        draft.option("drop", "5".to_owned(), "volumes from the start");
        draft.option("scrub_fd", "0.5".to_owned(), "mm");
        draft.option("max_mean_fd", "0.5".to_owned(), "mm");
        let names = ["alff", "reho"].map(|kind| {
            let name = draft.modality(kind);
            draft.key("kind", text(kind), "");
            draft.key("bold", text("cleaned"), "");
            draft.key("smooth_fwhm", "6".to_owned(), "mm");
            name
        });
        draft.comment("\nConnectivity needs an atlas of your choice, beside this workflow:\n[modality.connectivity]");
        for (key, value) in
            [("kind", "connectivity"), ("bold", "cleaned"), ("atlas", "atlas.nii.gz")]
        {
            draft.option(key, text(value), "");
        }
        names.into()
    }
}
