//! Finding runs, confounds and sidecars by their BIDS names.

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_workflow::images::Bold;

use super::find::{RunPaths, join, split};
use super::{Folder, NotFound};

/// Entities in which a run's image and its confounds differ.
const DERIVED: [&str; 6] = ["space", "cohort", "res", "den", "desc", "variant"];
/// Entities in which the runs of one measurement may differ.
const REPEATS: [&str; 2] = ["run", "dir"];

/// A file's name, such as `sub-01_task-rest_desc-preproc_bold.nii.gz`.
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
        Self { whole, entities, suffixes, extension }
    }

    fn without(&self, keys: &[&str]) -> Vec<(&'a str, &'a str)> {
        let entities = self.entities.iter().map(|(key, value)| (*key, *value));
        entities.filter(|(key, _)| !keys.contains(key)).collect()
    }

    fn is_confounds_of(&self, image: &Self) -> bool {
        self.extension == "tsv"
            && self.entities.get("desc") == Some(&"confounds")
            && self.without(&DERIVED) == image.without(&DERIVED)
    }

    /// `run-1` is also `run-01`.
    fn has(&self, key: &str, wanted: &str) -> bool {
        self.entities.get(key).is_some_and(|&value| {
            value == wanted || value.parse::<u64>().is_ok_and(|number| wanted.parse() == Ok(number))
        })
    }
}

/// The subject's preprocessed runs in an fMRIPrep folder.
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

    let is_wanted = |name: &Name| {
        let space = name.entities.get("space");
        name.suffixes == ["bold"]
            && ["nii", "nii.gz"].contains(&name.extension)
            && wanted.iter().all(|(key, value)| name.has(key, value))
            && (wanted.contains_key("space") || space.is_some_and(|space| space.starts_with("MNI")))
    };
    let (mut runs, mut first): (Vec<RunPaths>, Option<Name>) = (Vec::new(), None);
    for (func, listing) in &listings {
        let names = || listing.iter().map(|name| Name::parse(name));
        for image in names().filter(is_wanted) {
            let path = join(func, image.whole);
            if let Some(first) = &first
                && let Some(key) = difference(first, &image)
            {
                return Err(NotFound::Unreadable(format!(
                    "both {} and {path} match, and they are not runs of one measurement; choose \
                     one with {key}",
                    runs[0].0
                )));
            }
            let confounds = names().find(|name| name.is_confounds_of(&image));
            if confounds.is_none() && bold.needs_confounds() {
                return Err(NotFound::Absent(format!("no confounds table: beside {path}")));
            }
            runs.push((path, confounds.map(|name| join(func, name.whole))));
            first.get_or_insert(image);
        }
    }
    if runs.is_empty() {
        let entities = wanted.iter().map(|(key, value)| format!("{key}-{value}")).join(", ");
        return Err(NotFound::file(&format!("a BOLD image with {entities} under {home}")));
    }
    Ok(runs)
}

/// What chooses between two images that are not repeats.
fn difference(a: &Name, b: &Name) -> Option<String> {
    let mut keys = a.entities.keys().chain(b.entities.keys()).filter(|key| !REPEATS.contains(key));
    match keys.find(|&key| a.entities.get(key) != b.entities.get(key)) {
        Some(&"ses") => Some("`session`".to_owned()),
        Some(&"space") => Some("`space`".to_owned()),
        Some(key) => Some(format!("`entities = {{ {key} = \"…\" }}`")),
        None => (a.extension != b.extension).then(|| "`path`, or remove the copy".to_owned()),
    }
}

/// Where an image's sidecars may be: its own, then its task's in each folder above it.
pub(super) fn sidecars(image: &str) -> Vec<String> {
    let (mut folder, name) = split(image);
    let bare = name.trim_end_matches(".gz");
    let stem = bare.rsplit_once('.').map_or(bare, |(stem, _)| stem);
    let mut paths = vec![join(folder, &format!("{stem}.json"))];
    if let Some(task) = Name::parse(name).entities.get("task") {
        loop {
            paths.push(join(folder, &format!("task-{task}_bold.json")));
            if folder.is_empty() {
                break;
            }
            folder = split(folder).0;
        }
    }
    paths
}
