//! Finds runs, confounds and sidecars by their BIDS names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_workflow::images::Bold;

use super::find::{RunPaths, join, split};
use super::{Folder, NotFound};

/// The images that come from one acquisition differ in these entities. They share its confounds.
const DERIVED: [&str; 9] =
    ["space", "hemi", "cohort", "res", "den", "desc", "variant", "echo", "part"];
/// The runs of one measurement may differ in these entities.
const REPEATS: [&str; 2] = ["run", "dir"];

const SURFACE_EXTENSIONS: [&str; 2] = ["dtseries.nii", "func.gii"];

/// This is a file's name, such as `sub-01_task-rest_desc-preproc_bold.nii.gz`.
struct Name<'a> {
    whole: &'a str,
    entities: BTreeMap<&'a str, &'a str>,
    suffixes: Vec<&'a str>,
    extension: &'a str,
}

impl<'a> Name<'a> {
    fn parse(whole: &'a str) -> Self {
        let (stem, extension) = whole.split_once('.').unwrap_or((whole, ""));
        let mut entities: BTreeMap<_, _> =
            stem.split('_').filter_map(|part| part.split_once('-')).collect();
        let mut suffixes: Vec<_> = stem.split('_').filter(|part| !part.contains('-')).collect();
        // Before version 1.2, fMRIPrep wrote `bold_space-X_preproc` and `bold_confounds`.
        if let ["bold", description] = suffixes[..] {
            entities.insert("desc", entities.get("variant").copied().unwrap_or(description));
            suffixes.pop();
        }
        // fMRIPrep's surface outputs are all preprocessed, and do not say so.
        if SURFACE_EXTENSIONS.contains(&extension) {
            entities.entry("desc").or_insert("preproc");
        }
        Self { whole, entities, suffixes, extension }
    }

    fn is_bold_image(&self) -> bool {
        self.suffixes == ["bold"]
            && ["nii", "nii.gz"].iter().chain(&SURFACE_EXTENSIONS).contains(&self.extension)
    }

    /// `run-1` is also `run-01`. An empty `wanted` asks for a name without the entity.
    fn has(&self, key: &str, wanted: &str) -> bool {
        let value = self.entities.get(key).copied().unwrap_or_default();
        value == wanted || value.parse::<u64>().is_ok_and(|number| wanted.parse() == Ok(number))
    }

    /// Applies BIDS's inheritance rule: a file applies to another that has all its entities.
    fn applies_to(&self, other: &Self, ignored: &[&str]) -> bool {
        self.entities.iter().all(|(key, value)| ignored.contains(key) || other.has(key, value))
    }

    fn is_same_acquisition(&self, other: &Self) -> bool {
        self.applies_to(other, &DERIVED) && other.applies_to(self, &DERIVED)
    }

    /// Returns the most specific of the tables that apply to this image. Motion belongs to one
    /// acquisition, so a table that names less than the image does is taken only if no other could
    /// own it.
    fn confounds<'b>(&self, neighbours: &'b [Self]) -> Option<&'b Self> {
        let is_ours = |table: &&Self| {
            let mut owners = (neighbours.iter())
                .filter(|image| image.is_bold_image() && table.applies_to(image, &["desc"]));
            ["tsv", "tsv.gz"].contains(&table.extension)
                && table.entities.get("desc") == Some(&"confounds")
                && table.applies_to(self, &["desc"])
                && (table.is_same_acquisition(self)
                    || owners.all(|image| image.is_same_acquisition(self)))
        };
        neighbours.iter().filter(is_ours).max_by_key(|table| table.entities.len())
    }
}

/// Returns the subject's preprocessed runs in an fMRIPrep folder.
pub(super) fn runs(bold: &Bold, folder: &dyn Folder) -> Result<Vec<RunPaths>, NotFound> {
    let fill = |template: &String| folder.fill(template).map_err(NotFound::Absent);
    let bare = |key: &str, value: &str| {
        value.strip_prefix(key).and_then(|rest| rest.strip_prefix('-')).unwrap_or(value).to_owned()
    };
    let mut wanted = BTreeMap::from([("desc", "preproc".to_owned())]);
    let named = [("task", &bold.task), ("space", &bold.space), ("ses", &bold.session)];
    let named = named.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    for (key, template) in named.chain(bold.entities.iter().map(|(key, value)| (&**key, value))) {
        wanted.insert(key, bare(key, &fill(template)?));
    }
    let subject = bold.subject.as_ref().map_or_else(|| Ok(folder.id().to_owned()), fill)?;
    let root = bold.fmriprep.as_ref().map(fill).transpose()?.unwrap_or_default();
    let home = join(&root, &format!("sub-{}", bare("sub", &subject)));
    let sessions = folder.list(&home).into_iter().filter(|name| name.starts_with("ses-")).sorted();
    let listings: Vec<(String, Vec<String>)> = (sessions.map(|session| join(&home, &session)))
        .chain([home.clone()])
        .map(|parent| join(&parent, "func"))
        .map(|func| (func.clone(), folder.list(&func).into_iter().sorted().collect()))
        .collect();

    let is_wanted = |name: &&Name| {
        let space = name.entities.get("space");
        name.is_bold_image()
            && (wanted.contains_key("hemi") || !name.has("hemi", "R"))
            && wanted.iter().all(|(key, value)| name.has(key, value))
            && (wanted.contains_key("space") || space.is_some_and(|space| space.starts_with("MNI")))
    };
    let mut runs: Vec<RunPaths> = Vec::new();
    for (func, listing) in &listings {
        // macOS leaves a `._` file beside each file that it copies to another file system.
        let visible = listing.iter().filter(|name| !name.starts_with('.'));
        let names = visible.map(|name| Name::parse(name)).collect_vec();
        for image in names.iter().filter(is_wanted) {
            let both =
                (!wanted.contains_key("hemi")).then(|| image.whole.replace("_hemi-L", "_hemi-?"));
            let path = join(func, both.as_deref().unwrap_or(image.whole));
            if let Some((first, _)) = runs.first()
                && let Some(key) =
                    difference(&Name::parse(split(first).1), &Name::parse(split(&path).1))
            {
                return Err(NotFound::Unreadable(format!(
                    "both {first} and {path} match, and they are not runs of one measurement; \
                     choose one with {key}"
                )));
            }
            let confounds = match image.confounds(&names) {
                None if bold.needs_confounds() => Err(format!("no confounds table: beside {path}")),
                table => Ok(table.map(|table| join(func, table.whole))),
            };
            runs.push((path, confounds));
        }
    }
    if runs.is_empty() {
        let spell = |(key, value): (&&str, &String)| match value.as_str() {
            "" => format!("no {key}"),
            value => format!("{key}-{value}"),
        };
        let entities = wanted.iter().map(spell).join(", ");
        return Err(NotFound::file(&format!("a BOLD image with {entities} under {home}")));
    }
    Ok(runs)
}

/// Returns what chooses between two images that are not repeats.
fn difference(a: &Name, b: &Name) -> Option<String> {
    let mut keys = a.entities.keys().chain(b.entities.keys()).filter(|key| !REPEATS.contains(key));
    let Some(&key) = keys.find(|&key| a.entities.get(key) != b.entities.get(key)) else {
        return (a.extension != b.extension).then(|| "`path`, or remove the copy".to_owned());
    };
    let spell = |name: &Name| {
        let value = name.entities.get(key).copied().unwrap_or_default();
        match key {
            "ses" => format!("`session` set to \"{value}\""),
            "space" => format!("`space` set to \"{value}\""),
            _ => format!("`entities = {{ {key} = \"{value}\" }}`"),
        }
    };
    Some(format!("{} or {}", spell(a), spell(b)))
}

/// Returns where XCP-D would list the censored volumes of a series or a denoised run at `path`.
pub(super) fn outliers(path: &str) -> Option<String> {
    let (folder, whole) = split(path);
    let name = Name::parse(whole);
    let is_denoised = name.entities.get("desc").is_some_and(|desc| desc.starts_with("denoised"));
    let is_series = name.suffixes == ["timeseries"] || (name.suffixes == ["bold"] && is_denoised);
    let is_of_acquisition = |part: &&str| {
        let key = part.split_once('-').map(|(key, _)| key);
        key.is_some_and(|key| !DERIVED.iter().chain(&["atlas", "seg", "stat"]).contains(&key))
    };
    let stem = whole.split('_').filter(is_of_acquisition).join("_");
    (is_series && name.entities.contains_key("sub"))
        .then(|| join(folder, &format!("{stem}_outliers.tsv")))
}

/// Returns the template that an image's name says it is in, such as `MNIPediatricAsym_cohort-2`.
pub(super) fn template(image: &str) -> Option<String> {
    let entities = Name::parse(split(image).1).entities;
    let space = entities.get("space")?;
    Some(entities.get("cohort").map_or(space.to_string(), |one| format!("{space}_cohort-{one}")))
}

/// Returns an image's sidecars in sets of equal rank, the set that overrules the others first.
///
/// A sidecar in a deeper folder wins, and within a folder the one that names more entities. Those
/// of a raw dataset that holds the derivatives rank below all of the derivatives' own.
pub(super) fn sidecars(image: &str, folder: &dyn Folder) -> Vec<Vec<String>> {
    let (home, name) = split(image);
    let bare = name.trim_end_matches(".gz");
    let own = format!("{}.json", bare.rsplit_once('.').map_or(bare, |(stem, _)| stem));
    let image = Name::parse(name);
    let rank = |name: &str| {
        let sidecar = Name::parse(name);
        let applies = sidecar.suffixes == ["bold"]
            && (image.suffixes == ["bold"] || !sidecar.entities.is_empty())
            && sidecar.applies_to(&image, &[]);
        if name == own { Some(usize::MAX) } else { applies.then_some(sidecar.entities.len()) }
    };

    let parts = home.split('/').collect_vec();
    let subject = parts.iter().rposition(|part| part.starts_with("sub-")).unwrap_or(parts.len());
    let mut levels = Vec::new();
    for depth in (0..=parts.len()).rev() {
        let level = parts[..depth].join("/");
        let describes = |name: &String| name == "dataset_description.json";
        if depth < subject && folder.json_files(&level).iter().any(describes) {
            let ends = (subject + 1..=parts.len()).rev();
            levels.extend(ends.map(|end| join(&level, &parts[subject..end].join("/"))));
        }
        levels.push(level);
    }
    let mut sets = Vec::new();
    for level in levels.into_iter().unique() {
        let ranked = |name: &String| Some((Reverse(rank(name)?), join(&level, name)));
        let found = folder.json_files(&level).iter().filter_map(ranked).sorted().collect_vec();
        let paths = |set: &[(_, String)]| set.iter().map(|(_, path)| path.clone()).collect();
        sets.extend(found.chunk_by(|a, b| a.0 == b.0).map(paths));
    }
    sets
}
