//! Looking for one subject's files.

use itertools::Itertools;
use orchestrator_imaging::Error;
use orchestrator_imaging::bold::MotionFormat;
use orchestrator_imaging::nifti::{self, Reader};
use orchestrator_workflow::images::{Bold, ImageModality, Runs, is_template};
use orchestrator_workflow::template;
use serde::{Deserialize, Serialize};

use super::{Extraction, Folder, ImageFile, bids, number};

/// Where an extraction's files are, for any subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Source {
    Maps(Runs),
    Tables(Runs),
    Bold(Box<Bold>),
}

/// A subject's files for one extraction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub paths: Vec<String>,
    pub roles: Roles,
}

/// What each of a subject's files is for, and how large it is. It holds no path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roles {
    pub(super) runs: Vec<Run>,
    /// For each tissue, the subject's own mask.
    pub(super) tissues: [Option<ImageFile>; 2],
    /// Whether a run was left out for want of its confounds.
    pub(super) lacks_confounds: bool,
    /// The template that the images' names state, unless the workflow lets templates differ.
    pub template: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    /// A table is a `header` alone.
    pub file: ImageFile,
    pub size: Size,
    pub confounds: Option<(usize, Option<MotionFormat>)>,
    /// In sets of equal rank, the highest first.
    pub sidecars: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Size {
    Image { voxels: usize, volumes: usize, voxel_volume: f64 },
    Table { bytes: u64 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NotFound {
    /// The subject lacks the modalities, for this reason.
    Absent(String),
    /// The files are there but cannot be used. The message names them.
    Unreadable(String),
}

impl NotFound {
    pub(super) fn file(path: &str) -> Self {
        Self::Absent(format!("no file: {path}"))
    }
}

/// A run's file, and its confounds or why it must be left out without them.
pub(super) type RunPaths = (String, Result<Option<String>, String>);

impl Source {
    pub fn of(modality: &ImageModality, bold: Option<&Bold>) -> Self {
        let runs = || modality.runs().expect("the check asks for a path").clone();
        match (modality, bold) {
            (_, Some(bold)) => Self::Bold(Box::new(bold.clone())),
            (
                ImageModality::Matrix(_)
                | ImageModality::Connectivity(_)
                | ImageModality::Dynamics(_),
                _,
            ) => Self::Tables(runs()),
            _ => Self::Maps(runs()),
        }
    }
}

impl Extraction {
    /// Whether its paths lead each site to files of its own.
    pub fn is_by_site(&self) -> bool {
        let paths = match &self.source {
            Source::Maps(runs) | Source::Tables(runs) => runs.templates(),
            Source::Bold(bold) => {
                bold.path.as_ref().map_or(bold.fmriprep.as_slice(), Runs::templates)
            }
        };
        paths.iter().all(|path| template::names_site(path))
    }

    /// Looks for a subject's files, and reads at most their headers.
    pub fn find(&self, folder: &dyn Folder) -> Result<Found, NotFound> {
        let mut search = Search { folder, paths: Vec::new() };
        let mut roles = Roles::default();
        match &self.source {
            Source::Tables(runs) => {
                for (path, _) in search.runs(runs, None)? {
                    let file = ImageFile { header: number(&path, &mut search.paths), voxels: None };
                    let size = Size::Table { bytes: folder.size(&path).unwrap_or(0) };
                    roles.runs.push(Run { file, size, confounds: None, sidecars: Vec::new() });
                }
            }
            Source::Maps(runs) => {
                let found = search.runs(runs, None)?;
                // A workflow that spells a template out in a site's path has chosen it.
                let is_chosen = |name: &String| runs.templates().iter().any(|t| t.contains(name));
                roles.template = common_template(&found)?.filter(|name| !is_chosen(name));
                for (path, _) in found {
                    roles.runs.push(search.image(&path, true)?);
                }
            }
            Source::Bold(bold) => roles = search.bold(bold)?,
        }
        Ok(Found { paths: search.paths, roles })
    }
}

struct Search<'a> {
    folder: &'a dyn Folder,
    paths: Vec<String>,
}

impl Search<'_> {
    fn bold(&mut self, bold: &Bold) -> Result<Roles, NotFound> {
        let runs = match &bold.path {
            Some(runs) => self.runs(runs, bold.confounds.as_ref())?,
            None => bids::runs(bold, self.folder)?,
        };
        let mut roles = Roles::default();
        if !bold.mix_templates {
            roles.template = common_template(&runs)?;
        }
        if runs.iter().all(|(_, confounds)| confounds.is_err())
            && let Some((_, Err(reason))) = runs.first()
        {
            return Err(NotFound::Absent(reason.clone()));
        }
        for (image, confounds) in runs {
            let Ok(confounds) = confounds else {
                roles.lacks_confounds = true;
                continue;
            };
            let mut run = self.image(&image, false)?;
            run.confounds = confounds.map(|path| {
                let format = bold.motion_format.or(MotionFormat::of_file(split(&path).1));
                (number(&path, &mut self.paths), format)
            });
            for set in bids::sidecars(&image, self.folder) {
                run.sidecars.push(set.iter().map(|path| number(path, &mut self.paths)).collect());
            }
            roles.runs.push(run);
        }
        for (role, mask) in roles.tissues.iter_mut().zip([&bold.white_matter_mask, &bold.csf_mask])
        {
            if let Some(template) = mask.as_ref().filter(|path| is_template(path)) {
                let path = self.folder.fill(template).map_err(NotFound::Absent)?;
                if !self.folder.exists(&path) {
                    return Err(NotFound::file(&path));
                }
                *role = Some(self.image(&path, true)?.file);
            }
        }
        Ok(roles)
    }

    /// The runs that the subject has: at least one, with their confounds if any are named.
    fn runs(&self, runs: &Runs, confounds: Option<&Runs>) -> Result<Vec<RunPaths>, NotFound> {
        let (mut found, mut lack) = (Vec::new(), None);
        for (place, template) in runs.templates().iter().enumerate() {
            let images = match self.matches(template) {
                Ok(images) => images,
                Err(absent) => {
                    lack.get_or_insert(absent);
                    continue;
                }
            };
            let Some(template) = confounds.and_then(|runs| runs.templates().get(place)) else {
                found.extend(images.into_iter().map(|(image, _)| (image, Ok(None))));
                continue;
            };
            match self.matches(template) {
                Err(NotFound::Absent(reason)) => {
                    found.extend(images.into_iter().map(|(image, _)| (image, Err(reason.clone()))));
                }
                tables => found.extend(pair(&images, &tables?)?),
            }
        }
        match lack {
            Some(absent) if found.is_empty() => Err(absent),
            _ => Ok(found),
        }
    }

    /// At least one path, in order, each with the part of its name that the stars stand for.
    fn matches(&self, template: &str) -> Result<Vec<(String, String)>, NotFound> {
        let path = self.folder.fill(template).map_err(NotFound::Absent)?;
        let (folder, pattern) = split(&path);
        let mut found = Vec::new();
        if template.contains('*') {
            for name in self.folder.list(folder).iter().filter(|name| !name.starts_with('.')) {
                let first_file = nifti::files_of(name).swap_remove(0);
                found.extend(starred(pattern, name).map(|part| (join(folder, &first_file), part)));
            }
            found.sort();
            found.dedup_by(|a, b| a.0 == b.0);
        } else if self.folder.exists(&path) {
            found.push((path.clone(), String::new()));
        }
        if found.is_empty() { Err(NotFound::file(&path)) } else { Ok(found) }
    }

    fn image(&mut self, path: &str, is_3d: bool) -> Result<Run, NotFound> {
        let files = nifti::files_of(path);
        let size = || {
            let open = |path: &String| {
                self.folder.open(path).map_err(|cause| Error::Unreadable(cause).in_file(path))
            };
            let voxels = files.get(1).filter(|path| self.folder.exists(path));
            let reader = Reader::new(open(&files[0])?, voxels.map(open).transpose()?)?;
            if let Some(size) = self.folder.size(voxels.unwrap_or(&files[0])) {
                reader.check_size(size)?;
            }
            let nifti::Header { grid, volumes, .. } = reader.header();
            if is_3d && *volumes > 1 {
                return Err(Error::NotOneVolume(*volumes));
            }
            let (voxels, voxel_volume) = (grid.voxels(), grid.voxel_volume());
            Ok(Size::Image { voxels, volumes: *volumes, voxel_volume })
        };
        let size = size().map_err(|error| NotFound::Unreadable(error.in_file(path).to_string()))?;
        let file = ImageFile::numbered(path, &mut self.paths);
        Ok(Run { file, size, confounds: None, sidecars: Vec::new() })
    }
}

/// Gives each image the table whose name differs from the other tables' as its own name does from
/// the other images'. A table that belongs to no image, or to several, puts all pairs in doubt.
fn pair(
    images: &[(String, String)],
    tables: &[(String, String)],
) -> Result<Vec<RunPaths>, NotFound> {
    let holds = |whole: &str, part: &str| {
        let is_apart = |c: Option<char>| c.is_none_or(|c| !c.is_ascii_digit());
        !part.is_empty()
            && whole.match_indices(part).any(|(at, _)| {
                is_apart(whole[..at].chars().next_back())
                    && is_apart(whole[at + part.len()..].chars().next())
            })
    };
    let owner = |(_, part): &(String, String)| {
        let is_alike = |(_, own): &(String, String)| holds(own, part) || holds(part, own);
        let same = images.iter().position(|(_, own)| own == part);
        let number =
            |part: &str| part.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok();
        let differ = number(part).zip(number(&images[0].1)).is_some_and(|(a, b)| a != b);
        let only = (images.len() == 1 && tables.len() == 1 && !differ).then_some(0);
        same.or(only).or(images.iter().positions(is_alike).exactly_one().ok())
    };
    let owners: Option<Vec<usize>> = tables.iter().map(owner).collect();
    let Some(owners) = owners.filter(|owners| owners.iter().all_unique()) else {
        let list = |paths: &[(String, String)]| paths.iter().map(|(path, _)| path).join(", ");
        return Err(NotFound::Unreadable(format!(
            "the runs {} do not pair up with the confounds {}; name them in two lists",
            list(images),
            list(tables)
        )));
    };
    let run = |(at, (image, _)): (usize, &(String, String))| {
        let table = owners.iter().position(|&owner| owner == at).map(|at| tables[at].0.clone());
        (image.clone(), table.map(Some).ok_or_else(|| format!("no confounds table: for {image}")))
    };
    Ok(images.iter().enumerate().map(run).collect())
}

/// The template that the names of a subject's images state, if they state one.
fn common_template(runs: &[RunPaths]) -> Result<Option<String>, NotFound> {
    let stated = runs.iter().filter_map(|(path, _)| Some((bids::template(path)?, path)));
    match &stated.unique_by(|(name, _)| name.clone()).collect_vec()[..] {
        [(_, first), (_, second), ..] => Err(NotFound::Unreadable(format!(
            "{first} and {second} are in different templates, so they are not runs of one \
             measurement; spell out the `space-` in the path"
        ))),
        templates => Ok(templates.first().map(|(name, _)| name.clone())),
    }
}

/// What lies between the text before `pattern`'s first star and after its last, if `name` matches.
fn starred(pattern: &str, name: &str) -> Option<String> {
    let mut pieces = pattern.split('*');
    let middle = name.strip_prefix(pieces.next()?)?.strip_suffix(pieces.next_back()?)?;
    pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))?;
    Some(middle.to_owned())
}

/// A path's folder and name.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(super) fn join(folder: &str, name: &str) -> String {
    match folder.trim_end_matches('/') {
        "" | "." => name.to_owned(),
        folder => format!("{folder}/{name}"),
    }
}
