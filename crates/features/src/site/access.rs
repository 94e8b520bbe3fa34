//! Enforces what a workflow may read at a site. The worker decides this from its operator's policy
//! alone.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use orchestrator_imaging::surface::Hemisphere;
use orchestrator_imaging::{Content, ImageReader, Pairing};
use orchestrator_tables::{Problem, Table, casefold, casefold_code};
use orchestrator_task::{Failure, Share, SiteName};
use orchestrator_workflow::cohort::Permission;

/// This is a worker's data, and what its operator allows.
pub struct DataFolder {
    pub root: PathBuf,
    /// This says where the worker may remember file hashes between runs.
    pub state: PathBuf,
    /// An embedded worker has none, and so serves every site without restriction.
    pub policy: Option<Policy>,
}

pub struct Policy {
    pub sites: Vec<SiteName>,
    pub share: Share,
    /// Links may lead into these folders outside the root.
    pub linked_folders: Vec<PathBuf>,
    /// These are globs, and an empty list allows all paths.
    pub paths: Vec<String>,
    pub columns: Vec<String>,
    pub measures: Vec<String>,
    pub allow_anatomical: bool,
    /// This is set inside a site that shares only aggregates, where no task's output leaves.
    pub is_own_run: bool,
}

/// These are the BIDS suffixes of structural scans, from which a face can be rebuilt.
const ANATOMICAL: [&str; 20] = [
    "t1w",
    "t2w",
    "pdw",
    "t2starw",
    "t2star",
    "pd",
    "pdt2",
    "flair",
    "flash",
    "unit1",
    "inplanet1",
    "inplanet2",
    "angio",
    "mp2rage",
    "megre",
    "mese",
    "t1map",
    "t2map",
    "t2starmap",
    "pdmap",
];

/// FreeSurfer and FastSurfer give these names to their copies of a structural scan. They number
/// the scans that they import, as in `orig/001.mgz`.
const FREESURFER_ANATOMICAL: [&str; 14] = [
    "t1",
    "t2",
    "t2raw",
    "flairraw",
    "orig",
    "rawavg",
    "nu",
    "norm",
    "brain",
    "brainmask",
    "antsdn",
    "template",
    "conform",
    "conformed",
];

/// These are the usual names of a column of sites.
const SITE_COLUMNS: [&str; 6] = ["site", "site_id", "siteid", "site_name", "centre", "center"];

/// This is a refusal by the policy. Unlike a missing or broken file, it never becomes an exclusion.
#[derive(Debug, thiserror::Error)]
#[error("the site's policy refuses this: {0}")]
pub struct Refusal(String);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Failure::input(refusal)
    }
}

fn refuse<T>(reason: String) -> Result<T, Refusal> {
    tracing::warn!(%reason, "refused by the site's policy");
    Err(Refusal(reason))
}

/// This is a data folder, opened for one task.
pub struct Access<'a> {
    pub data: &'a DataFolder,
    /// These are the root and the linked folders, with all links resolved.
    inside: Vec<PathBuf>,
    paths: GlobSet,
    columns: GlobSet,
}

impl<'a> Access<'a> {
    pub fn to(data: &'a DataFolder) -> Result<Self, Failure> {
        let resolve = |folder: &PathBuf| {
            folder.join(".").canonicalize().map_err(|cause| {
                Failure::input(format!(
                    "the data folder {} cannot be read: {cause}",
                    folder.display()
                ))
            })
        };
        let mut access = Self {
            data,
            inside: vec![resolve(&data.root)?],
            paths: GlobSet::empty(),
            columns: GlobSet::empty(),
        };
        if let Some(policy) = &data.policy {
            if policy.share == Share::Aggregates {
                refuse(
                    "it shares only aggregates, and this workflow needs each subject's features"
                        .to_owned(),
                )?;
            }
            access
                .inside
                .extend(policy.linked_folders.iter().map(resolve).collect::<Result<Vec<_>, _>>()?);
            (access.paths, access.columns) =
                (globs(&policy.paths, false)?, globs(&policy.columns, true)?);
        }
        Ok(access)
    }

    pub fn policy(&self) -> Option<&'a Policy> {
        self.data.policy.as_ref()
    }

    pub fn root(&self) -> &Path {
        &self.inside[0]
    }

    /// Where a file or folder is, once it is known to lie inside the data folder.
    pub fn confine(&self, path: &str) -> Result<PathBuf, Refusal> {
        let joined = self.root().join(path);
        if self.policy().is_none() {
            return Ok(joined);
        }
        if !Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return refuse(format!(
                "`{path}` is absolute or has `..`; write it relative to the data folder"
            ));
        }
        // Of a path that does not exist, the part that does must not betray what is outside either.
        let found = joined.ancestors().find_map(|part| Some((part, part.canonicalize().ok()?)));
        match found {
            Some((part, real)) if self.inside.iter().any(|folder| real.starts_with(folder)) => {
                Ok(if part == joined { real } else { joined })
            }
            _ => refuse(format!(
                "`{path}` is a link out of the data folder, to a folder that the operator has not listed"
            )),
        }
    }

    /// Works as [`Access::confine`] does, for a file that may be read if it exists.
    pub fn locate(&self, path: &str) -> Result<PathBuf, Refusal> {
        let real = self.confine(path)?;
        let plain: PathBuf =
            Path::new(path).components().filter(|&part| part != Component::CurDir).collect();
        if !self.paths.is_empty()
            && !self.paths.is_match(plain)
            && !real.is_dir()
            && real.symlink_metadata().is_ok()
        {
            return refuse(format!("`{path}` is not among the paths that the operator allows"));
        }
        Ok(real)
    }

    /// A refusal arrives as the error's inner cause.
    pub fn open(&self, path: &str) -> io::Result<fs::File> {
        let real = self.locate(path).map_err(io::Error::other)?;
        match fs::metadata(&real) {
            // Opening a pipe would wait for ever.
            Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a file")),
            Err(_) if real.is_symlink() => Err(io::Error::other(
                "it is a link that leads nowhere; fetch its contents, as with `datalad get`",
            )),
            _ => fs::File::open(real),
        }
    }

    pub fn allow_site(&self, site: &str) -> Result<(), Refusal> {
        match self.policy() {
            Some(policy) if !policy.sites.iter().any(|held| held.as_str() == site) => {
                refuse(format!("this worker does not hold site `{site}`"))
            }
            _ => Ok(()),
        }
    }

    pub fn allows_column(&self, name: &str) -> bool {
        self.columns.is_empty() || self.columns.is_match(name)
    }

    pub fn allow_measure(&self, kind: &str) -> Result<(), Refusal> {
        match self.policy() {
            Some(Policy { measures, .. })
                if !measures.is_empty()
                    && !measures.iter().any(|allowed| allowed == kind || allowed == "*") =>
            {
                refuse(format!(
                    "`{kind}` is not among the measures that the operator allows ({})",
                    measures.join(", ")
                ))
            }
            _ => Ok(()),
        }
    }

    /// Returns a file's name as the workflow gives it and as links resolve it, in lower case.
    fn names(&self, path: &str) -> Result<[String; 2], Refusal> {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok([name(Path::new(path)), name(&self.confine(path)?)])
    }

    /// Checks a file whose voxels leave as features.
    pub fn allow_voxels(&self, path: &str) -> Result<(), Refusal> {
        let is_anatomical = |name: &String| {
            let mut stems = name.split('.');
            let is_mgh = stems.clone().skip(1).any(|ending| ["mgz", "mgh"].contains(&ending));
            let is_import = |stem: &str| stem.len() == 3 && stem.starts_with("00");
            let is_copy = |word: &str| FREESURFER_ANATOMICAL.contains(&word);
            let is_freesurfers = stems.clone().next().is_some_and(is_import)
                || name.split(['.', '_', '-']).any(is_copy);
            (is_mgh && is_freesurfers)
                || stems.any(|stem| ANATOMICAL.contains(&stem.rsplit('_').next().unwrap_or(stem)))
        };
        if self.policy().is_some_and(|policy| !policy.allow_anatomical)
            && self.names(path)?.iter().any(is_anatomical)
        {
            return refuse(format!(
                "`{path}` is a raw anatomical scan, which its voxels would rebuild; use a tissue map or regions"
            ));
        }
        Ok(())
    }

    /// Judges a file of whose several volumes one would leave as features. Asking for each in turn
    /// would rebuild a time series, so the file itself must say that it is none.
    pub fn allow_volumes(&self, path: &str) -> Result<(), Refusal> {
        let is_no_series = || {
            let file = Box::new(self.open(path).ok()?);
            let named = Hemisphere::named_in(path).or(Some(Hemisphere::Left));
            let header =
                ImageReader::new(file, None, Pairing::Single(named)).ok()?.header().clone();
            Some(header.volumes == 1 || header.content != Content::Unstated)
        };
        if self.policy().is_some() && is_no_series() != Some(true) {
            return refuse(format!(
                "`{path}` may be a time series, whose volumes never leave as features; `volume` \
                 chooses only among the maps of a .dscalar.nii file here"
            ));
        }
        Ok(())
    }

    /// Checks a file whose rows leave as they are, and so must be subjects rather than time points.
    pub fn allow_rows(&self, path: &str) -> Result<(), Refusal> {
        let is_series = |name: &String| {
            let mut words = name.split(|c: char| !c.is_alphanumeric());
            words.any(|word| {
                [
                    "1d",
                    "timeseries",
                    "dtseries",
                    "ptseries",
                    "timecourse",
                    "timecourses",
                    "roisignals",
                    "regressors",
                    "physio",
                ]
                .contains(&word)
            }) || name.ends_with(".par")
                || name.starts_with("rp_")
        };
        if self.policy().is_some() && self.names(path)?.iter().any(is_series) {
            return refuse(format!(
                "`{path}` is a time series, which never leaves as features; use `connectivity`"
            ));
        }
        Ok(())
    }

    /// Refuses to take `rows` for one site's subjects if the table itself says otherwise, however a
    /// workflow names or recodes its columns.
    pub fn allow_subjects(
        &self,
        table: &Table,
        id: usize,
        site_column: Option<usize>,
        site: &str,
        rows: &[usize],
    ) -> Result<(), Refusal> {
        if self.policy().is_none() {
            return Ok(());
        }
        let name = table.name();
        let is_measurement = |&row: &usize| {
            table
                .row(row)
                .number(id)
                .is_ok_and(|number| number.is_some_and(|number| number.fract() != 0.0))
        };
        if rows.iter().filter(|row| is_measurement(row)).count() * 2 > rows.len() {
            return refuse(format!(
                "the ids of `{name}` are measurements, so its rows are not subjects"
            ));
        }
        let site = casefold_code(site);
        let is_about_sites = |&column: &usize| {
            SITE_COLUMNS.contains(&casefold(&table.header()[column]).as_str())
                || Some(column) == site_column
        };
        for column in (0..table.header().len()).filter(is_about_sites) {
            let is_own = |row: usize| casefold_code(table.row(row).text(column)) == site;
            if (0..table.len()).any(is_own) && !rows.iter().all(|&row| is_own(row)) {
                return refuse(format!(
                    "`{name}` also has rows of sites that this worker does not hold; name its column of sites with `site`"
                ));
            }
        }
        Ok(())
    }

    /// Returns an id from a file, for a message. It may be of someone who is not in the study.
    pub fn example(&self, id: &str) -> String {
        match self.policy() {
            Some(_) => id
                .chars()
                .map(|c| {
                    if c.is_numeric() {
                        '#'
                    } else if c.is_alphabetic() {
                        'x'
                    } else {
                        c
                    }
                })
                .collect(),
            None => id.to_owned(),
        }
    }
}

impl Permission for Access<'_> {
    fn allow_column(&self, table: &str, name: &str) -> Result<(), String> {
        if self.allows_column(name) {
            return Ok(());
        }
        refuse(format!(
            "column `{name}` of `{table}` is not among the columns that the operator allows"
        ))
        .map_err(|refusal| refusal.to_string())
    }

    fn tell(&self, mut error: orchestrator_tables::Error) -> String {
        // In a file without a header, what passes for the names of columns is someone's data.
        if let (Some(_), Problem::NoColumn { hint, .. }) = (self.policy(), &mut error.problem) {
            "ask the site for its name, and set it under [site.NAME]".clone_into(hint);
        }
        // A damaged cell may be the name of someone who is not in the study.
        if let Problem::Damaged { text, .. } = &mut error.problem {
            *text = self.example(text);
        }
        error.to_string()
    }
}

/// Returns a name with brackets or braces also matches itself.
pub fn globs(patterns: &[String], ignore_case: bool) -> Result<GlobSet, Failure> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let build = |pattern: &str| GlobBuilder::new(pattern).case_insensitive(ignore_case).build();
        set.add(
            build(pattern).or_else(|_| build(&globset::escape(pattern))).map_err(Failure::input)?,
        );
        set.add(build(&globset::escape(pattern)).map_err(Failure::input)?);
    }
    set.build().map_err(Failure::input)
}
