//! Reads fMRIPrep's confound tables in all their generations of names, and motion files.

use orchestrator_tables::{Matrix, nearest, quote_some};

use super::motion_format::{AFNI, MOTION, check_units};
use super::{Motion, MotionFormat};
use crate::Error;
use crate::atlas::are_placeholders;

const SIGNALS: [&str; 3] = ["white_matter", "csf", "global_signal"];

/// These are named columns with a row for each volume.
#[derive(Clone, Debug)]
pub struct Confounds {
    file: String,
    names: Vec<String>,
    /// It is `None` if the file's header has fMRIPrep's names.
    format: Option<MotionFormat>,
    matrix: Matrix,
    dropped: usize,
}

impl Confounds {
    /// `file` stands for the file in messages. `format` matters only if there is no header.
    pub fn parse(file: &str, bytes: &[u8], format: Option<MotionFormat>) -> Result<Self, Error> {
        let mut matrix = Matrix::parse(file, bytes)?;
        // pandas, R and MATLAB put such a header on a motion file that had none.
        let is_made_up = |names: &[String]| {
            ["0", "V1", "X0", "X1", "Var1"].contains(&&*names[0]) && are_placeholders(names)
        };
        let header = matrix.names.take().filter(|names| format.is_none() || !is_made_up(names));
        let (names, format) = match (header, format) {
            (Some(names), _) if !AFNI.iter().all(|name| names.iter().any(|own| own == name)) => {
                (names, None)
            }
            (Some(names), _) => {
                let rename = |name: String| match AFNI.iter().position(|own| *own == name) {
                    Some(column) => MotionFormat::Afni.name(column).to_owned(),
                    None => name,
                };
                (names.into_iter().map(rename).collect(), Some(MotionFormat::Afni))
            }
            (None, None) => return Err(Error::MotionOrder.in_file(file)),
            (None, Some(format)) => {
                // The file that 3dvolreg's `-dfile` writes begins with the volume's number.
                let firsts = || matrix.values.iter().step_by(matrix.columns);
                let counts = |from: i32| (from..).zip(firsts()).all(|(t, &v)| v == f64::from(t));
                let skipped = usize::from(matrix.columns > 6 && (counts(0) || counts(1)));
                let name = |column: usize| match column.wrapping_sub(skipped) {
                    place @ 0..6 if matrix.columns >= 6 => format.name(place).to_owned(),
                    _ => format!("column_{}", column + 1),
                };
                ((0..matrix.columns).map(name).collect(), Some(format))
            }
        };
        if format.is_some_and(MotionFormat::is_in_degrees) {
            let cells = matrix.values.iter_mut().zip(names.iter().cycle());
            let turns = cells.filter(|(_, name)| MOTION[3..].contains(&name.as_str()));
            turns.for_each(|(value, _)| *value = value.to_radians());
        }
        Ok(Self { file: file.to_owned(), names, format, matrix, dropped: 0 })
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

    /// Returns the column called `name` in any generation's spelling, or with a final `*` all that
    /// begin so. A gap in the first row, where differences are undefined, is 0; in a position or a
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
        let row = |t: usize| std::array::from_fn(|axis| columns[axis][t]);
        let motion = Motion((0..columns[0].len()).map(row).collect());
        check_units(&motion, self.format).map_err(|error| error.in_file(&self.file))?;
        Ok(motion)
    }

    /// Returns the volumes that fMRIPrep flags because the magnetisation had not yet settled.
    pub fn non_steady(&self) -> Result<Vec<usize>, Error> {
        let flags = self.columns("non_steady_state_outlier*")?;
        let volumes = flags.iter().flat_map(|column| column.iter().enumerate());
        Ok(volumes.filter(|(_, flag)| **flag != 0.0).map(|(volume, _)| volume).collect())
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
            value if value.is_finite() => Ok(value),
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

/// Returns the same for `aCompCor00` and `a_comp_cor_00`.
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

#[test]
fn columns_whose_names_count_keep_those_names() {
    for format in [None, Some(MotionFormat::Afni)] {
        let text = b"non_steady_state_outlier00\n1.0\n0.0\n0.0\n";
        assert_eq!(Confounds::parse("c.tsv", text, format).unwrap().non_steady().unwrap(), [0]);
    }
}
