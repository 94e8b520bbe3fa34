//! Reads a site's FreeSurfer statistics into one matrix, with a column for each region that any of
//! its subjects has.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;

use bytes::Bytes;
use orchestrator_imaging::Error;
use orchestrator_imaging::freesurfer_stats::{FIGURES, Statistics, StatsMeasure, comparable_name};
use orchestrator_imaging::surface::Hemisphere;
use orchestrator_task::kind::{Kind, decode, encode};
use orchestrator_task::{Digest, Failure, Products, Task};
use orchestrator_workflow::cohort::Permission;
use serde::{Deserialize, Serialize};

use super::column_choice::ColumnChoice;
use super::{Access, HashedFile};
use crate::images::SEGMENTATION_STATS;
use crate::part::Shape;

/// The largest real file, of a parcellation with 1,000 regions, has about 100 kB.
const MAX_BYTES: u64 = 8 << 20;

/// The hints are each subject's files. The outputs are `summary` and `values`.
#[derive(Serialize, Deserialize)]
pub struct ReadStatistics {
    pub site: String,
    pub measure: StatsMeasure,
    pub subjects: Vec<SubjectStatistics>,
    /// A saved model has these features. They get a column even if nobody here has them.
    pub expected: Vec<String>,
    pub columns: Vec<String>,
    pub drop: Vec<String>,
}

impl Kind for ReadStatistics {
    const NAME: &'static str = "read-freesurfer";
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
pub struct SubjectStatistics {
    files: Vec<Digest>,
    /// The regions are in the first two files if they are the cortex's, and else in the first.
    is_cortex: bool,
    /// It is true if the last file is `aseg.stats`.
    has_figures: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StatisticsSummary {
    /// Each feature has its name here, and which of a subject's files gives it.
    pub columns: Vec<(String, usize)>,
    /// This says, for each glob of `columns` and then of `drop`, whether it matches a feature.
    pub matched: Vec<bool>,
    /// A subject whose files cannot be read has the number of the file and the cause here, and no
    /// row in `values`.
    pub rows: Vec<Result<StatisticsRow, (usize, String)>>,
    pub shape: Shape,
}

#[derive(Serialize, Deserialize)]
pub struct StatisticsRow {
    /// Each feature that the subject has is on this line of its file.
    pub lines: Vec<Option<usize>>,
    pub figures: [Option<f64>; 4],
}

impl SubjectStatistics {
    pub fn of(files: &[HashedFile]) -> Self {
        let names = || files.iter().filter_map(|file| file.path.rsplit('/').next());
        Self {
            files: files.iter().map(|file| file.digest).collect(),
            is_cortex: names().next().is_some_and(|name| name.starts_with("lh.")),
            has_figures: names().next_back() == Some(SEGMENTATION_STATS),
        }
    }
}

/// This numbers the features as they are met, and keeps them in the order of the files.
#[derive(Default)]
struct Features {
    names: Vec<(String, usize)>,
    numbers: HashMap<String, usize>,
    order: Vec<usize>,
}

impl Features {
    /// Returns a feature's number. A new one is placed after `previous`, or else first.
    fn number(&mut self, name: String, file: usize, previous: Option<usize>) -> usize {
        if let Some(&known) = self.numbers.get(&name) {
            self.names[known].1 = file;
            return known;
        }
        let next = self.names.len();
        let number = *self.numbers.entry(comparable_name(&name)).or_insert(next);
        self.numbers.insert(name.clone(), number);
        if number == next {
            let after = self.order.iter().rposition(|&known| Some(known) == previous);
            self.order.insert(after.map_or(0, |place| place + 1), number);
            self.names.push((name, file));
        }
        number
    }
}

/// This holds a subject's features, each as its number, value and line, and the subject's figures.
type Cells = (Vec<(usize, f64, usize)>, [Option<f64>; 4]);

pub fn execute(task: &Task, _: &[Bytes], access: &Access) -> Result<Products, Failure> {
    let request = ReadStatistics::of(task)?;
    let files: Vec<Vec<HashedFile>> = decode(&task.hints)?;
    access.allow_measure("freesurfer")?;
    access.allow_site(&request.site)?;
    if !files.iter().map(Vec::len).eq(request.subjects.iter().map(|it| it.files.len())) {
        return Err(Failure::system("the files of a site's statistics do not match their names"));
    }
    let mut features = Features::default();
    request
        .expected
        .iter()
        .fold(None, |previous, name| Some(features.number(name.clone(), 0, previous)));
    let mut subjects = Vec::new();
    for (subject, files) in request.subjects.iter().zip(&files) {
        let mut texts = Vec::new();
        for (file, &digest) in files.iter().zip(&subject.files) {
            let bytes = contents(access, &file.path).map_err(|cause| file.unreadable(cause))?;
            if bytes.len() as u64 <= MAX_BYTES && Digest::of(&bytes) != digest {
                return Err(file.changed());
            }
            texts.push(bytes);
        }
        subjects.push(subject.read(&texts, request.measure, &mut features));
    }

    let (kept, matched) = request.choose(&features, access)?;
    let mut columns = vec![None; features.names.len()];
    kept.iter().enumerate().for_each(|(column, &number)| columns[number] = Some(column));
    let is_allowed = FIGURES.map(|name| access.allows_column(name));
    let (mut values, mut rows) = (Vec::new(), Vec::new());
    for subject in subjects {
        rows.push(subject.map(|(cells, figures)| {
            let (start, mut lines) = (values.len(), vec![None; kept.len()]);
            values.resize(start + kept.len(), f64::NAN);
            for (number, value, line) in cells {
                if let Some(column) = columns[number] {
                    (values[start + column], lines[column]) = (value, Some(line));
                }
            }
            let figures = std::array::from_fn(|at| figures[at].filter(|_| is_allowed[at]));
            StatisticsRow { lines, figures }
        }));
    }
    let (shape, bytes) = Shape::pack(&values, kept.len());
    let columns = kept.iter().map(|&number| features.names[number].clone()).collect();
    let summary = StatisticsSummary { columns, matched, rows, shape };
    Ok([("summary".to_owned(), encode(&summary)), ("values".to_owned(), bytes)].into())
}

/// Reads a file up to one byte past the limit.
fn contents(access: &Access, path: &str) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(16 << 10);
    access.open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// A comment may name a path in another encoding. Checking is much faster than mending.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Returns the figures in the `aseg.stats` at `path`, if it can be read.
pub(super) fn figures(access: &Access, path: &str) -> Option<[Option<f64>; 4]> {
    let bytes = contents(access, path).ok()?;
    Some(Statistics::parse(&text(&bytes), None).ok()?.figures())
}

impl SubjectStatistics {
    fn read(
        &self,
        texts: &[Vec<u8>],
        measure: StatsMeasure,
        features: &mut Features,
    ) -> Result<Cells, (usize, String)> {
        let (mut values, mut figures) = (Vec::new(), [None; 4]);
        for (file, bytes) in texts.iter().enumerate() {
            let side = Hemisphere::BOTH.get(file).copied().filter(|_| self.is_cortex);
            let mut read = || {
                if bytes.len() as u64 > MAX_BYTES {
                    return Err(Error::Statistics(format!("it has over {MAX_BYTES} bytes")));
                }
                let text = text(bytes);
                let statistics = Statistics::parse(&text, side)?;
                if file == 0 || side.is_some() {
                    values.extend(statistics.values(measure)?.into_iter().map(|it| (file, it)));
                }
                if self.has_figures && file + 1 == texts.len() {
                    figures = statistics.figures();
                }
                Ok(())
            };
            read().map_err(|cause| (file, cause.to_string()))?;
        }
        let mut cells: Vec<(usize, f64, usize)> = Vec::with_capacity(values.len());
        for (file, found) in values {
            let previous = cells.last().map(|cell| cell.0);
            cells.push((features.number(found.name, file, previous), found.value, found.line));
        }
        Ok((cells, figures))
    }
}

impl ReadStatistics {
    /// Returns the numbers of the features that `columns` and `drop` leave, in order, and whether
    /// each of their globs matches a feature.
    fn choose(
        &self,
        features: &Features,
        access: &Access,
    ) -> Result<(Vec<usize>, Vec<bool>), Failure> {
        let choice = ColumnChoice::new(&self.columns, &self.drop)?;
        let (mut kept, mut matched) =
            (Vec::new(), vec![false; self.columns.len() + self.drop.len()]);
        for &number in &features.order {
            let name = &features.names[number].0;
            if choice.judge(name, &mut matched).is_some() {
                access.allow_column("FreeSurfer's statistics", name).map_err(Failure::input)?;
                kept.push(number);
            }
        }
        Ok((kept, matched))
    }
}
