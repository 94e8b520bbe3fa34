//! Confound tables: fMRIPrep's in all its generations of names, SPM's and FSL's.

use std::f64::consts::FRAC_PI_4;

use orchestrator_tables::{Matrix, nearest, quote_some};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Motion;
use crate::Error;

const MOTION: [&str; 6] = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"];
const SIGNALS: [&str; 3] = ["white_matter", "csf", "global_signal"];

/// The column order of a motion file without a header. Both hold mm and radians.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MotionFormat {
    /// Translations, then rotations.
    Spm,
    /// Rotations, then translations.
    Fsl,
}

impl MotionFormat {
    /// By the names that the two programs give their files.
    pub fn of_file(name: &str) -> Option<Self> {
        if name.trim_end_matches(".gz").ends_with(".par") {
            Some(Self::Fsl)
        } else {
            name.starts_with("rp_").then_some(Self::Spm)
        }
    }
}

/// Named columns with a row for each volume.
#[derive(Clone, Debug)]
pub struct Confounds {
    file: String,
    names: Vec<String>,
    matrix: Matrix,
    dropped: usize,
}

impl Confounds {
    /// `file` stands for the file in messages. `format` matters only if there is no header.
    pub fn parse(file: &str, bytes: &[u8], format: Option<MotionFormat>) -> Result<Self, Error> {
        let mut matrix = Matrix::parse(file, bytes)?;
        let names = match (matrix.names.take(), format) {
            (Some(names), _) => names,
            (None, None) => return Err(Error::MotionOrder.in_file(file)),
            (None, Some(format)) => {
                let shift = if format == MotionFormat::Fsl { 3 } else { 0 };
                let name = |column: usize| match column {
                    0..6 if matrix.columns >= 6 => MOTION[(column + shift) % 6].to_owned(),
                    _ => format!("column_{}", column + 1),
                };
                (0..matrix.columns).map(name).collect()
            }
        };
        Ok(Self { file: file.to_owned(), names, matrix, dropped: 0 })
    }

    /// Checks that there is a row for each of an image's `volumes`, and drops the first `dropped`.
    pub fn aligned(self, volumes: usize, dropped: usize) -> Result<Self, Error> {
        match self.matrix.rows() {
            rows if rows == volumes => Ok(Self { dropped, ..self }),
            rows => Err(Error::ConfoundRows { rows, volumes }.in_file(self.file)),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        !self.matching(name).is_empty()
    }

    /// The column called `name` in any generation's spelling, or with a final `*` all that begin
    /// so. A gap in the first row, where differences are undefined, is 0; in a position or a
    /// signal it is a fault.
    pub fn columns(&self, name: &str) -> Result<Vec<Vec<f64>>, Error> {
        let columns = self.matching(name);
        if columns.is_empty() && !name.ends_with('*') {
            let names = || self.names.iter().map(String::as_str);
            let hint = match nearest(name, names()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the columns are {}", quote_some(names())),
            };
            return Err(Error::NoConfound { name: name.to_owned(), hint }.in_file(&self.file));
        }
        columns.into_iter().map(|column| self.column(column)).collect()
    }

    pub fn has_motion(&self) -> bool {
        MOTION.iter().all(|name| self.has(name))
    }

    pub fn motion(&self) -> Result<Motion, Error> {
        let columns = MOTION.iter().map(|name| Ok(self.columns(name)?.swap_remove(0)));
        let columns = columns.collect::<Result<Vec<_>, Error>>()?;
        if let Some(&angle) = columns[3..].iter().flatten().find(|angle| angle.abs() > FRAC_PI_4) {
            return Err(Error::Rotation(angle).in_file(&self.file));
        }
        let row = |t: usize| std::array::from_fn(|axis| columns[axis][t]);
        Ok(Motion((0..columns[0].len()).map(row).collect()))
    }

    fn matching(&self, name: &str) -> Vec<usize> {
        let columns = 0..self.names.len();
        let spelling = |column: &usize| canonical(&self.names[*column]);
        match name.strip_suffix('*').map(squeezed) {
            Some(start) => columns.filter(|column| spelling(column).starts_with(&start)).collect(),
            None => {
                let name = canonical(name);
                columns.filter(|column| spelling(column) == name).take(1).collect()
            }
        }
    }

    fn column(&self, column: usize) -> Result<Vec<f64>, Error> {
        let own = canonical(&self.names[column]);
        let is_level = MOTION.iter().chain(&SIGNALS).any(|name| canonical(name) == own);
        let cell = |row: usize| match self.matrix.values[row * self.matrix.columns + column] {
            value if !value.is_nan() => Ok(value),
            _ if row == 0 && !is_level => Ok(0.0),
            _ => Err(Error::ConfoundGap {
                file: self.file.clone(),
                line: self.matrix.lines[row],
                column: self.names[column].clone(),
            }),
        };
        (self.dropped..self.matrix.rows()).map(cell).collect()
    }
}

/// The same for `aCompCor00` and `a_comp_cor_00`.
fn squeezed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn canonical(name: &str) -> String {
    match squeezed(name).as_str() {
        axis @ ("x" | "y" | "z") => format!("trans{axis}"),
        "global" => "globalsignal".to_owned(),
        name => name.to_owned(),
    }
}

#[test]
fn only_a_difference_may_lack_its_first_row() {
    let text = b"trans_x\tGlobalSignal\tdvars\nn/a\tn/a\tn/a\n0.1\t900\t2.5\n";
    let confounds = Confounds::parse("c.tsv", text, None).unwrap();
    assert_eq!(confounds.columns("dvars").unwrap(), [[0.0, 2.5]]);
    for name in ["trans_x", "global"] {
        assert!(matches!(confounds.columns(name), Err(Error::ConfoundGap { line: 2, .. })));
    }
}
