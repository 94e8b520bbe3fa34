//! Reads the `.stats` files of FreeSurfer and FastSurfer.
//!
//! Such a file has comments, of which `# Measure` lines give figures of the whole brain and
//! `# ColHeaders` names the columns, and then a row for each region.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::limits::MAX_REGIONS;
use crate::surface::Hemisphere;

/// These are the names of the figures that [`Statistics::figures`] returns.
pub const FIGURES: [&str; 4] = ["etiv", "euler", "euler_lh", "euler_rh"];

/// The names are those of `aparcstats2table` and `asegstats2table`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StatsMeasure {
    Thickness,
    Thicknessstd,
    Area,
    /// In the cortex, this is the volume of the grey matter.
    Volume,
    Meancurv,
    Gauscurv,
    Foldind,
    Curvind,
    Vertices,
    Voxels,
    /// This and the next four describe the intensities within a region of a segmentation.
    Mean,
    Std,
    Min,
    Max,
    Range,
    /// These are the volumes of the whole brain that stand above the table, without the head's size.
    Totals,
}

impl StatsMeasure {
    /// Returns its name in a workflow, its wording, and the headings that its column may have.
    fn names(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Self::Thickness => ("thickness", "cortical thickness", &["ThickAvg"]),
            Self::Thicknessstd => {
                ("thicknessstd", "standard deviation of thickness", &["ThickStd"])
            }
            Self::Area => ("area", "surface area", &["SurfArea", "Area_mm2"]),
            Self::Volume => ("volume", "volume", &["GrayVol", "Volume_mm3"]),
            Self::Meancurv => ("meancurv", "mean curvature", &["MeanCurv"]),
            Self::Gauscurv => ("gauscurv", "Gaussian curvature", &["GausCurv"]),
            Self::Foldind => ("foldind", "folding index", &["FoldInd"]),
            Self::Curvind => ("curvind", "curvature index", &["CurvInd"]),
            Self::Vertices => ("vertices", "number of vertices", &["NumVert", "NVertices"]),
            Self::Voxels => ("voxels", "number of voxels", &["NVoxels"]),
            Self::Mean => ("mean", "mean intensity", &["normMean", "Mean"]),
            Self::Std => ("std", "standard deviation of intensity", &["normStdDev", "StdDev"]),
            Self::Min => ("min", "least intensity", &["normMin", "Min"]),
            Self::Max => ("max", "greatest intensity", &["normMax", "Max"]),
            Self::Range => ("range", "range of intensity", &["normRange", "Range"]),
            Self::Totals => ("totals", "total volumes", &[]),
        }
    }

    pub fn wording(self) -> &'static str {
        self.names().1
    }
}

pub struct Statistics<'a> {
    hemisphere: Option<Hemisphere>,
    /// Each `# Measure` has its line, short name, value and unit here.
    totals: Vec<(usize, &'a str, f64, &'a str)>,
    headings: Vec<&'a str>,
    /// Each row has its line here, and where its cells are among all `cells`.
    rows: Vec<(usize, Range<usize>)>,
    cells: Vec<&'a str>,
}

pub struct StatsValue {
    /// This is the name that FreeSurfer's own tables give it, such as `lh_insula_thickness`.
    pub name: String,
    pub value: f64,
    pub line: usize,
}

fn fault(why: impl Into<String>) -> Error {
    Error::Statistics(why.into())
}

impl<'a> Statistics<'a> {
    /// `hemisphere` is the one that the file's name states.
    pub fn parse(text: &'a str, hemisphere: Option<Hemisphere>) -> Result<Self, Error> {
        let (totals, headings, rows, cells) = Default::default();
        let (mut statistics, mut promised) =
            (Self { hemisphere, totals, headings, rows, cells }, None);
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            let Some(comment) = line.strip_prefix('#') else {
                statistics.add_row(number, line)?;
                continue;
            };
            match comment.trim_start().split_once(' ').map(|(key, rest)| (key, rest.trim())) {
                Some(("Measure", fields)) => statistics.totals.extend(total(number, fields)),
                Some(("ColHeaders", names)) => {
                    statistics.headings = names.split_ascii_whitespace().collect()
                }
                Some(("NRows", count)) => promised = count.parse::<usize>().ok(),
                Some(("hemi", stated))
                    if hemisphere.is_some_and(|side| side.prefix() != stated) =>
                {
                    return Err(fault(format!("it says `hemi {stated:.10}`, against its name")));
                }
                _ => {}
            }
        }
        match (statistics.rows.len(), promised) {
            (rows, Some(promised)) if rows < promised => {
                Err(fault(format!("it has {rows} of its {promised} rows; copy it again")))
            }
            (0, _) if statistics.totals.is_empty() || hemisphere.is_some() => {
                Err(fault("it has no regions"))
            }
            _ => Ok(statistics),
        }
    }

    fn add_row(&mut self, number: usize, line: &'a str) -> Result<(), Error> {
        let start = self.cells.len();
        self.cells.extend(line.split_ascii_whitespace().take(self.headings.len() + 1));
        let cells = start..self.cells.len();
        if cells.is_empty() {
            return Ok(());
        } else if self.headings.is_empty() {
            return Err(fault(format!("line {number} stands before any `# ColHeaders`")));
        } else if cells.len() != self.headings.len() {
            return Err(fault(format!(
                "line {number} lacks a cell for each of its columns; copy it again"
            )));
        } else if self.rows.len() == MAX_REGIONS {
            return Err(Error::TooManyRegions);
        }
        self.rows.push((number, cells));
        Ok(())
    }

    /// Returns a value for each region that the file lists, in its order.
    pub fn values(&self, measure: StatsMeasure) -> Result<Vec<StatsValue>, Error> {
        let (own, _, headings) = measure.names();
        if measure == StatsMeasure::Totals {
            let is_brain = |name: &str| !["eTIV", "ICV", "MaskVol"].contains(&name);
            let volumes =
                self.totals.iter().filter(|(_, name, _, unit)| *unit == "mm^3" && is_brain(name));
            return Ok(volumes
                .map(|&(line, name, value, _)| StatsValue { name: name.to_owned(), value, line })
                .collect());
        }
        let column = |names: &[&str]| self.headings.iter().position(|it| names.contains(it));
        let Some((region, column)) = column(&["StructName"]).zip(column(headings)) else {
            let columns = self.headings.join(", ");
            return Err(fault(format!("it has no column for `{own}` among {columns:.200}")));
        };
        let value = |(line, cells): &(usize, Range<usize>)| {
            let cells = &self.cells[cells.clone()];
            // C prints the mean of an empty region as `nan` or `-nan`, which both parse.
            let value = cells[column].parse::<f64>().ok().filter(|value| !value.is_infinite());
            let value =
                value.ok_or_else(|| fault(format!("line {line} has no number for `{own}`")))?;
            let name = match (self.hemisphere, cells[region]) {
                (Some(side), region) => [side.prefix(), region, own].join("_"),
                (None, region) if measure == StatsMeasure::Volume => region.to_owned(),
                (None, region) => [region, own].join("_"),
            };
            Ok(StatsValue { name, value, line: *line })
        };
        self.rows.iter().map(value).collect()
    }

    /// Returns the figures of [`FIGURES`] that an `aseg.stats` file has.
    ///
    /// The Euler number of a hemisphere's surface, before its defects were mended, is 2 − 2 × its
    /// holes. `euler` is the mean of both hemispheres' (Rosen et al. 2018).
    pub fn figures(&self) -> [Option<f64>; 4] {
        let total =
            |names: &[&str]| self.totals.iter().find(|it| names.contains(&it.1)).map(|it| it.2);
        let [left, right] =
            ["lhSurfaceHoles", "rhSurfaceHoles"].map(|name| Some(2.0 - 2.0 * total(&[name])?));
        // Before version 5.2, FreeSurfer called the head's size ICV.
        [
            total(&["eTIV", "ICV"]),
            left.zip(right).map(|(left, right)| (left + right) / 2.0),
            left,
            right,
        ]
    }
}

/// Reads `Structure, ShortName, Description, value, unit`. Version 6 omits a comma in one of them.
fn total(line: usize, fields: &str) -> Option<(usize, &str, f64, &str)> {
    let mut fields = fields.split(',').map(str::trim);
    let (unit, value) = (fields.next_back()?, fields.next_back()?.parse().ok()?);
    Some((line, fields.nth(1)?.split(' ').next()?, value, unit))
}

/// Returns the form in which two features' names are compared. Version 7 dropped `-Proper` from the
/// thalamus, and version 6 alone spells `_and_` as `&`.
pub fn comparable_name(name: &str) -> String {
    name.replace("-Proper", "").replace('&', "_and_")
}
