//! The files of a results folder.

mod first_release;
mod records;

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use itertools::Itertools;
use orchestrator_imaging::surface::Hemisphere;
use orchestrator_imaging::{BrainMap, Image, ImageReader, Pairing, nifti};
use orchestrator_tables::Table;
use serde_json::Value;

use crate::error::Error;
use records::AbsentColumn;
pub use records::{Record, Records};

/// The version of the results folder that this release reads.
const FORMAT: u64 = 1;

/// These are the files that several sections read. [`Results::table`] reads any other.
pub struct Results {
    pub folder: PathBuf,
    /// The contents of `run.json`.
    pub run: Value,
    pub summary: Records,
    pub baselines: Records,
    /// This holds only the rows of the headlines, and perhaps a few more.
    pub null: Records,
    pub leaderboard: Records,
    pub metrics: Records,
    pub confusion: Records,
    pub curves: Records,
    pub groups: Records,
    pub group_tests: Records,
    pub comparisons: Records,
    pub ablation: Records,
    pub agreement: Records,
    pub confounds: Records,
    pub beyond_confounds: Records,
    pub unadapted: Records,
    pub clinical: Records,
    pub subgroups: Records,
    pub calibration: Records,
    pub gap: Records,
    pub class_confusion: Records,
    pub class_scores: Records,
    reader: Reader,
}

struct Reader {
    folder: PathBuf,
    later_columns: &'static [&'static str],
    absent: AbsentColumn,
}

impl Reader {
    fn table(&self, name: &str) -> Result<Records, Error> {
        self.parse(name, contents(&self.folder.join(name))?)
    }

    /// Reads the rows of a large table that hold this `cell` between two others, and never holds the rest.
    fn rows_holding(&self, name: &str, cell: &str) -> Result<Records, Error> {
        let path = self.folder.join(name);
        let unreadable = |source| Error::Read { path: path.clone(), source };
        let mut file = match File::open(&path) {
            Ok(file) => BufReader::new(file),
            Err(cause) if cause.kind() == ErrorKind::NotFound => return self.parse(name, None),
            Err(source) => return Err(unreadable(source)),
        };
        let (wanted, mut kept, mut row) = (format!("\t{cell}\t"), String::new(), String::new());
        while file.read_line(&mut row).map_err(unreadable)? > 0 {
            // A quoted cell may hold the end of a line.
            if row.matches('"').count().is_multiple_of(2) {
                if kept.is_empty() || row.contains(&wanted) {
                    kept += &row;
                }
                row.clear();
            }
        }
        self.parse(name, Some((kept + &row).into()))
    }

    fn parse(&self, name: &str, bytes: Option<Vec<u8>>) -> Result<Records, Error> {
        let path = self.folder.join(name);
        let table =
            bytes.map(|bytes| Table::parse_result(&path.to_string_lossy(), &bytes)).transpose()?;
        Ok(Records { table, later_columns: self.later_columns, absent: self.absent.clone() })
    }
}

/// A file's contents, or `None` if there is no such file.
fn contents(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(cause) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&cause.kind()) => {
            Ok(None)
        }
        Err(source) => Err(Error::Read { path: path.to_owned(), source }),
    }
}

impl Results {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("run.json");
        let bytes = contents(&path)?.ok_or_else(|| Error::NoResults { path: folder.to_owned() })?;
        let run = serde_json::from_slice(&bytes).map_err(|source| Error::Run { path, source })?;
        let run = Value::Object(run);
        let is_first_release = run["version"] == first_release::VERSION;
        let reader = Reader {
            folder: folder.to_owned(),
            later_columns: if is_first_release { first_release::LATER_COLUMNS } else { &[] },
            absent: AbsentColumn::default(),
        };
        let mut results = Self {
            folder: folder.to_owned(),
            run,
            summary: reader.table("summary.tsv")?,
            baselines: reader.table("baselines.tsv")?,
            null: reader.rows_holding("null.tsv", "all")?,
            leaderboard: reader.table("leaderboard.tsv")?,
            metrics: reader.table("statistics/metrics.tsv")?,
            confusion: reader.table("statistics/confusion.tsv")?,
            curves: reader.table("statistics/curves.tsv")?,
            groups: reader.table("statistics/groups.tsv")?,
            group_tests: reader.table("statistics/group_tests.tsv")?,
            comparisons: reader.table("statistics/comparisons.tsv")?,
            ablation: reader.table("statistics/ablation.tsv")?,
            agreement: reader.table("statistics/agreement.tsv")?,
            confounds: reader.table("statistics/confounds.tsv")?,
            beyond_confounds: reader.table("statistics/beyond_confounds.tsv")?,
            unadapted: reader.table("statistics/unadapted.tsv")?,
            clinical: reader.table("statistics/clinical.tsv")?,
            subgroups: reader.table("statistics/subgroups.tsv")?,
            calibration: reader.table("statistics/calibration.tsv")?,
            gap: reader.table("statistics/gap.tsv")?,
            class_confusion: reader.table("statistics/class_confusion.tsv")?,
            class_scores: reader.table("statistics/class_scores.tsv")?,
            reader,
        };
        if results.run["format"].as_u64() > Some(FORMAT) {
            return Err(results.unknown(format!("a format, {},", results.run["format"])));
        }
        if is_first_release {
            first_release::complete(&mut results);
        }
        Ok(results)
    }

    /// Reads the table at this path in the folder.
    pub fn table(&self, name: &str) -> Result<Records, Error> {
        self.reader.table(name)
    }

    /// Returns the contents of the file at this path in the folder, if there is one.
    pub fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        contents(&self.folder.join(name))
    }

    pub fn image(&self, name: &str) -> Result<Image, Error> {
        let path = self.folder.join(name);
        nifti::read(&path).map_err(|source| Error::Map { path, source })
    }

    /// Reads a map of vertices, whose name ends as `weight.dscalar.nii` or `weight.lh.mgh` does.
    pub fn surface_map(&self, name: &str) -> Result<BrainMap, Error> {
        let bytes = self.bytes(name)?.unwrap_or_default();
        let side = name.rsplit('.').take(3).find_map(Hemisphere::named_in);
        let reader = ImageReader::new(Box::new(&bytes[..]), None, Pairing::Single(side));
        let map = reader.and_then(|reader| reader.into_map(None));
        map.map_err(|source| Error::Map { path: self.folder.join(name), source })
    }

    /// Fails if a column has been asked for that its table lacks.
    pub fn verify(&self) -> Result<(), Error> {
        self.reader
            .absent
            .get()
            .cloned()
            .map_or(Ok(()), |(table, column)| Err(Error::Column { table, column }))
    }

    /// The error for something in `run.json` that only a later release can have written.
    pub fn unknown(&self, what: String) -> Error {
        Error::Newer { path: self.folder.clone(), version: self.version().to_owned(), what }
    }

    pub fn version(&self) -> &str {
        self.run["version"].as_str().unwrap_or_default()
    }

    pub fn workflow(&self) -> &Value {
        &self.run["workflow"]
    }

    /// Returns these models, and all that their fusions and campaigns combine at any depth.
    pub fn with_members<'a>(
        &'a self,
        models: impl IntoIterator<Item = &'a str>,
    ) -> IndexSet<&'a str> {
        let mut all: IndexSet<&str> = models.into_iter().collect();
        let mut next = 0;
        while let Some(&name) = all.get_index(next) {
            all.extend(texts(&self.workflow()["models"][name]["fusion"]["models"]));
            all.extend(texts(&self.workflow()["campaigns"][name]));
            next += 1;
        }
        all
    }
}

/// Yields the entries of a JSON object. Any other value has none.
pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// Returns the entries of a JSON list. A lone value is a list of one, and null is an empty list.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}

/// Yields those of the [`items`] that are text.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

/// Spells a setting of the workflow for a reader.
pub fn spelt(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(is_on) => if *is_on { "yes" } else { "no" }.to_owned(),
        Value::Array(values) => values.iter().map(spelt).join(", "),
        Value::Object(_) => {
            let given = entries(value).filter(|(_, value)| !value.is_null());
            given.map(|(key, value)| format!("{key} {}", spelt(value))).join(" ")
        }
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        Value::Null => String::new(),
    }
}
