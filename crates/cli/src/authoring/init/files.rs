//! Lists the files that `init` looks at.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use orchestrator_tables::Table;
use orchestrator_task::Failure;

/// This many entries show the pattern of a study, and are quickly listed even in a home folder.
const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 6;
/// A folder with more tables than this has one for each subject.
const MAX_TABLES_IN_FOLDER: usize = 40;
const MAX_TABLES: usize = 200;
/// These folders of a FreeSurfer subject hold hundreds of files, which would use up the entries.
const BESIDE_STATS: [&str; 7] = ["mri", "surf", "label", "scripts", "tmp", "touch", "trash"];
const MAX_TABLE_BYTES: u64 = 256 << 20;

pub struct Listing {
    pub root: PathBuf,
    /// The paths are relative to the root, have `/` between their parts, and come shallowest first.
    pub files: Vec<String>,
    pub tables: Vec<(PathBuf, Table)>,
    /// This says why files that are named as tables cannot be read as such.
    pub unreadable: Vec<String>,
    /// This says whether the first table was named by the user.
    pub is_table_given: bool,
}

impl Listing {
    /// Lists a folder, or the folder around a table.
    pub fn of(path: &Path) -> Result<Self, Failure> {
        let is_table_given = !path.is_dir();
        let root = path.parent().filter(|_| is_table_given).unwrap_or(path).to_owned();
        let (files, tables, unreadable) = Default::default();
        let mut listing = Self { root, files, tables, unreadable, is_table_given };
        if is_table_given {
            listing.tables.push((path.to_owned(), Table::read(path).map_err(Failure::input)?));
        }
        let mut candidates = listing.walk();
        // BIDS keeps its participants above `derivatives/fmriprep`.
        candidates.extend(
            listing
                .root
                .ancestors()
                .skip(1)
                .take(2)
                .filter(|_| !is_table_given)
                .map(|above| above.join("participants.tsv")),
        );
        let is_small = |file: &PathBuf| {
            file.metadata()
                .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_TABLE_BYTES)
        };
        for file in
            candidates.into_iter().filter(|file| file != path && is_small(file)).take(MAX_TABLES)
        {
            match Table::read(&file) {
                Ok(table) => listing.tables.push((file, table)),
                // Most are notes.
                Err(_) if file.extension().is_some_and(|ending| ending == "txt") => {}
                Err(error) => listing.unreadable.push(error.to_string()),
            }
        }
        Ok(listing)
    }

    /// Fills `files`, and returns those that may be tables of subjects.
    fn walk(&mut self) -> Vec<PathBuf> {
        let (mut open, mut tables, mut seen) =
            (VecDeque::from([(String::new(), 0)]), Vec::new(), 0);
        while let Some((folder, depth)) = open.pop_front().filter(|_| seen < MAX_ENTRIES) {
            let entries = self.root.join(&folder).read_dir().into_iter().flatten().flatten();
            let mut names: Vec<String> =
                entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
            names.sort();
            seen += names.len();
            // Earlier results name the same subjects, and hold their labels.
            if depth > 0
                && names.iter().any(|name| name.starts_with(".orchestrator-") || name == "run.json")
            {
                continue;
            }
            let has = |name: &str| names.iter().any(|own| own == name);
            // HALFpipe's working directory keeps its intermediate files and its reports so.
            let skipped = match (has("stats") && has("mri"), has("spec.json")) {
                (true, _) => &BESIDE_STATS[..],
                (_, true) => &["nipype", "reports", "rawdata"],
                _ => &[],
            };
            let visible = names
                .iter()
                .filter(|name| !name.starts_with(['.', '~']) && !skipped.contains(&name.as_str()))
                .map(|name| format!("{folder}{name}"));
            let (folders, files): (Vec<_>, Vec<_>) =
                visible.partition(|path| self.root.join(path).is_dir());
            open.extend(
                folders
                    .into_iter()
                    .filter(|_| depth < MAX_DEPTH)
                    .map(|path| (path + "/", depth + 1)),
            );
            let is_table = |path: &&String| {
                let path = path.to_lowercase();
                [".csv", ".tsv", ".txt", ".xlsx", ".xls"]
                    .iter()
                    .any(|ending| path.trim_end_matches(".gz").ends_with(ending))
                    && !path.contains("sub-")
            };
            let here: Vec<_> =
                files.iter().filter(is_table).map(|path| self.root.join(path)).collect();
            if depth == 0 || (depth == 1 && here.len() <= MAX_TABLES_IN_FOLDER) {
                tables.extend(here);
            }
            self.files.extend(files);
        }
        tables
    }

    pub fn no_cohort(&self, given: &Path) -> Failure {
        let cause = if self.is_table_given {
            "no column of this table looks like ids: it needs one with another name or whole number in each row, \
             which is neither a row counter nor named like a measure; call that column `id`"
        } else {
            "no table of participants was found here; name the table itself"
        };
        Failure::input(format!("{}: {cause}", given.display()))
    }
}

/// If several paths differ in one stretch of whole words, returns the path with `{site}` for that
/// stretch, and what stands there in each.
pub fn site_template(paths: &[&Path]) -> Option<(PathBuf, Vec<String>)> {
    let texts: Vec<&str> = paths.iter().map(|path| path.to_str()).collect::<Option<_>>()?;
    let [first, _, ..] = texts[..] else { return None };
    let breaks = || first.match_indices(['/', '_', '-', '.']).map(|(at, _)| at);
    let start = breaks().rfind(|&at| texts.iter().all(|text| text.starts_with(&first[..=at])))? + 1;
    let is_common_end = |&at: &usize| {
        at > start
            && texts.iter().all(|text| {
                text[start..].strip_suffix(&first[at..]).is_some_and(|it| !it.is_empty())
            })
    };
    let end = &first[breaks().find(is_common_end)?..];
    let mut sites: Vec<&str> =
        texts.iter().map(|text| &text[start..text.len() - end.len()]).collect();
    let mut template = format!("{}{{site}}{end}", &first[..start]);
    if sites.iter().any(|site| site.contains('/')) {
        // The site may stand both in the folder and in the file's name.
        sites = sites.iter().filter_map(|site| site.split('/').next()).collect();
        template = format!("{}{}", &first[..start], first[start..].replace(sites[0], "{site}"));
    }
    let fits =
        sites.iter().zip(&texts).all(|(site, text)| template.replace("{site}", site) == *text);
    fits.then(|| (template.into(), sites.into_iter().map(str::to_owned).collect()))
}
