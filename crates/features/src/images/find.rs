//! Looks for one subject's files.

use itertools::Itertools;
use orchestrator_imaging::bold::{MotionFormat, Outliers};
use orchestrator_imaging::surface::Hemisphere;
use orchestrator_imaging::{Error, ImageHeader, ImageReader, Pairing, Rules, Space, files_of};
use orchestrator_workflow::images::{Bold, MapKeys, Runs, Settings, is_template};
use orchestrator_workflow::template;
use serde::{Deserialize, Serialize};

use super::run_names::{common_template, pair, starred};
use super::{Files, Folder, ImageFile, bids, number};

/// This says where an extraction's files are, for any subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location(Input);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Input {
    /// Unless the workflow chooses among several volumes, each file must have only one.
    Maps {
        runs: Runs,
        has_one_volume: bool,
    },
    /// Models of format 1 were trained without XCP-D's lists of outliers.
    Tables {
        runs: Runs,
        has_outliers: bool,
    },
    Bold(Box<Bold>),
    FreeSurfer {
        folder: String,
        parcellation: String,
    },
}

/// This file of a FreeSurfer folder has the head's size and the surfaces' defects.
pub const SEGMENTATION_STATS: &str = "aseg.stats";

/// This is a subject's files for one extraction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubjectPaths {
    pub paths: Vec<String>,
    pub roles: Roles,
}

/// This says what each of a subject's files is for, and how large it is. It holds no path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roles {
    pub(super) runs: Vec<RunFiles>,
    /// For each tissue, this holds the subject's own mask.
    pub(super) tissues: [Option<ImageFile>; 2],
    /// This says whether a run was left out for want of its confounds.
    pub(super) lacks_confounds: bool,
    /// This is the template that the images' names state, unless the workflow lets templates
    /// differ.
    pub template: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RunFiles {
    pub file: ImageFile,
    pub size: Size,
    pub confounds: Option<(usize, Option<MotionFormat>)>,
    /// This is the file in which XCP-D flags the volumes that it censored.
    pub outliers: Option<usize>,
    /// The sidecars come in sets of equal rank, the highest first.
    pub sidecars: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Size {
    Image { voxels: usize, volumes: usize, voxel_volume: f64, is_on_surface: bool },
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

/// This is a run's file, and its confounds or why it must be left out without them.
pub(super) type RunPaths = (String, Result<Option<String>, String>);

impl RunFiles {
    fn new(file: ImageFile, size: Size) -> Self {
        Self { file, size, confounds: None, outliers: None, sidecars: Vec::new() }
    }

    /// Returns when each of the run's `volumes` was acquired, or `None` if it was interpolated.
    pub fn acquisition_times(
        &self,
        volumes: usize,
        files: &dyn Files,
    ) -> Result<Vec<Option<usize>>, Error> {
        match self.outliers {
            Some(file) => Outliers::parse(files.name(file), &files.read(file)?)?.times(volumes),
            None => Ok((0..volumes).map(Some).collect()),
        }
    }
}

impl Location {
    pub(super) fn of(checked: Settings, rules: Rules) -> Self {
        let maps = |keys: &MapKeys| Input::Maps {
            runs: keys.path.clone(),
            has_one_volume: keys.volume.is_none(),
        };
        Self(match checked {
            Settings::Voxels(keys) => maps(&keys.map),
            Settings::Regions { keys, .. } => maps(&keys.map),
            Settings::Matrix(keys) => {
                Input::Tables { runs: keys.path.clone(), has_outliers: false }
            }
            Settings::SeriesFiles { runs, .. } => {
                Input::Tables { runs: runs.clone(), has_outliers: rules == Rules::Current }
            }
            Settings::BoldMap { bold, .. } | Settings::BoldSeries { bold, .. } => {
                Input::Bold(Box::new(bold.clone()))
            }
        })
    }

    pub fn of_freesurfer(folder: &str, parcellation: &str) -> Self {
        Self(Input::FreeSurfer { folder: folder.to_owned(), parcellation: parcellation.to_owned() })
    }

    /// Tells whether its paths lead each site to files of its own.
    pub fn is_by_site(&self) -> bool {
        let paths = match &self.0 {
            Input::Maps { runs, .. } | Input::Tables { runs, .. } => runs.templates(),
            Input::FreeSurfer { folder, .. } => std::slice::from_ref(folder),
            Input::Bold(bold) => {
                bold.path.as_ref().map_or(bold.fmriprep.as_slice(), Runs::templates)
            }
        };
        paths.iter().all(|path| template::names_site(path))
    }

    /// Looks for a subject's files, and reads at most their headers.
    pub fn find(&self, folder: &dyn Folder) -> Result<SubjectPaths, NotFound> {
        let mut search = FileSearch { folder, paths: Vec::new(), first_run: None };
        let mut roles = Roles::default();
        match &self.0 {
            Input::Tables { runs, has_outliers } => {
                for (path, _) in search.runs(runs, None)? {
                    let size = Size::Table { bytes: folder.size(&path).unwrap_or(0) };
                    let mut run = RunFiles::new(ImageFile::plain(&path, &mut search.paths), size);
                    run.outliers = has_outliers.then(|| search.outliers(&path)).flatten();
                    roles.runs.push(run);
                }
            }
            Input::Maps { runs, has_one_volume } => {
                let found = search.runs(runs, None)?;
                // A workflow that spells a template out in a site's path has chosen it.
                let is_chosen = |name: &String| runs.templates().iter().any(|t| t.contains(name));
                roles.template = common_template(&found)?.filter(|name| !is_chosen(name));
                for (path, _) in found {
                    roles.runs.push(search.run(&path, *has_one_volume)?);
                }
            }
            Input::Bold(bold) => roles = search.bold(bold)?,
            Input::FreeSurfer { folder, parcellation } => {
                search.statistics(folder, parcellation)?
            }
        }
        Ok(SubjectPaths { paths: search.paths, roles })
    }
}

struct FileSearch<'a> {
    folder: &'a dyn Folder,
    paths: Vec<String>,
    /// This holds the first run's path, and the surface structures that it has.
    first_run: Option<(String, Vec<String>)>,
}

impl FileSearch<'_> {
    /// Finds the two files of a cortical parcellation or the one of a segmentation, and after them
    /// [`SEGMENTATION_STATS`] if it is there.
    fn statistics(&mut self, folder: &str, parcellation: &str) -> Result<(), NotFound> {
        let stats = join(&self.folder.fill(folder).map_err(NotFound::Absent)?, "stats");
        let cortex = |name: &str| files_of(&join(&stats, &format!("?h.{name}.stats")));
        // FastSurfer adds `.mapped` to the name of a parcellation.
        let candidates = [
            cortex(parcellation),
            vec![join(&stats, &format!("{parcellation}.stats"))],
            cortex(&format!("{parcellation}.mapped")),
        ];
        let exists = |path: &String| self.folder.exists(path);
        let Some(files) = candidates.iter().find(|files| exists(&files[0])) else {
            let is_fastsurfer =
                parcellation == "aparc" && exists(&cortex("aparc.DKTatlas.mapped")[0]);
            let hint = " (for FastSurfer, set `parcellation = \"aparc.DKTatlas\"`)";
            let path = &candidates[usize::from(parcellation.starts_with("aseg"))][0];
            return Err(NotFound::file(&format!(
                "{path}{}",
                if is_fastsurfer { hint } else { "" }
            )));
        };
        if let Some(right) = files[1..].iter().find(|path| !exists(path)) {
            return Err(NotFound::file(right));
        }
        let figures = Some(join(&stats, SEGMENTATION_STATS)).filter(exists);
        files.iter().chain(&figures).for_each(|path| _ = number(path, &mut self.paths));
        Ok(())
    }

    fn outliers(&mut self, series: &str) -> Option<usize> {
        let path = bids::outliers(series).filter(|path| self.folder.exists(path))?;
        Some(number(&path, &mut self.paths))
    }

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
            let mut run = self.run(&image, false)?;
            run.outliers = self.outliers(&image);
            run.confounds = confounds.map(|path| {
                let format = bold.motion_format.or(MotionFormat::of_file(split(&path).1));
                (number(&path, &mut self.paths), format)
            });
            for set in bids::sidecars(&files_of(&image)[0], self.folder) {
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
                *role = Some(self.image(&path, true)?.0);
            }
        }
        Ok(roles)
    }

    /// Returns the runs that the subject has: at least one, with their confounds if any are named.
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

    /// Returns at least one path, in order, each with the part of its name that the stars stand
    /// for.
    fn matches(&self, template: &str) -> Result<Vec<(String, String)>, NotFound> {
        let path = self.folder.fill(template).map_err(NotFound::Absent)?;
        // Of two hemispheres the left is looked for, and the right must then be beside it.
        let left = Hemisphere::Left.fill(&path);
        let mut found = Vec::new();
        if template.contains('*') {
            let (folder, pattern) = split(&left);
            for name in self.folder.list(folder).iter().filter(|name| !name.starts_with('.')) {
                let Some(part) = starred(pattern, name) else { continue };
                let own = match path.contains('?') {
                    true => path.replacen('*', &part, 1),
                    false => join(folder, &files_of(name)[0]),
                };
                found.push((own, part));
            }
            found.sort();
            found.dedup_by(|a, b| a.0 == b.0);
        } else if self.folder.exists(&left) {
            found.push((path.clone(), String::new()));
        }
        if found.is_empty() { Err(NotFound::file(&left)) } else { Ok(found) }
    }

    /// Runs are averaged, so two hemispheres must not pass for two runs.
    fn run(&mut self, path: &str, has_one_volume: bool) -> Result<RunFiles, NotFound> {
        let (file, ImageHeader { space, volumes, .. }) = self.image(path, has_one_volume)?;
        let structures = space.grayordinates().into_iter().flat_map(|it| &it.structures);
        let names = structures.map(|structure| structure.name.clone()).collect_vec();
        let (first, theirs) =
            self.first_run.get_or_insert_with(|| (path.to_owned(), names.clone()));
        if *theirs != names {
            return Err(NotFound::Unreadable(format!(
                "{first} and {path} hold different parts of the brain, so they are not runs of one \
                 measurement; name two hemispheres with a `?`, as in `?h.thickness` or `hemi-?`"
            )));
        }
        let (voxels, voxel_volume) = (space.count(), space.cell_size());
        let is_on_surface = matches!(space, Space::Surface(_));
        Ok(RunFiles::new(file, Size::Image { voxels, volumes, voxel_volume, is_on_surface }))
    }

    fn image(
        &mut self,
        path: &str,
        has_one_volume: bool,
    ) -> Result<(ImageFile, ImageHeader), NotFound> {
        let (files, pairing) = (files_of(path), Pairing::of(path));
        let header = || {
            let open = |path: &String| {
                self.folder.open(path).map_err(|cause| Error::Unreadable(cause).in_file(path))
            };
            let second = files.get(1).filter(|path| self.folder.exists(path));
            let reader =
                ImageReader::new(open(&files[0])?, second.map(open).transpose()?, pairing)?;
            if let Some(size) = self.folder.size(second.unwrap_or(&files[0])) {
                reader.check_size(size)?;
            }
            match reader.header() {
                header if has_one_volume && header.volumes > 1 => {
                    Err(Error::NotOneVolume(header.volumes))
                }
                header => Ok(header.clone()),
            }
        };
        let shown = if pairing == Pairing::Hemispheres { &files[0] } else { path };
        let header =
            header().map_err(|error| NotFound::Unreadable(error.in_file(shown).to_string()))?;
        Ok((ImageFile::numbered(path, &mut self.paths), header))
    }
}

/// Returns a path's folder and name.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(super) fn join(folder: &str, name: &str) -> String {
    match folder.trim_end_matches('/') {
        "" | "." => name.to_owned(),
        folder => format!("{folder}/{name}"),
    }
}
