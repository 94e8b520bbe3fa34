//! Tests the way from users' files to a cohort and its features.

mod arrays;
mod cohort;
pub mod consortium;
mod faults;
mod forms;
mod freesurfer;
mod init;
mod layouts;
mod limits;
mod persons;
mod policy;
mod reuse;
mod screen;

use ndarray::Array2;

use crate::sandbox::Sandbox;

const SUBJECTS: usize = 24;

/// This takes up lines 1 to 7.
const COHORT: &str = r#"[cohort]
table = "people.csv"
id = "id"
site = "site"
label = "dx"
case = "sz"
control = "hc"
"#;

const TABLE: &str = "[modality.t]\nkind = \"table\"\npath = \"t.csv\"\n";

const MODEL: &str = r#"[model.m]
modality = "t"
steps = [{ kind = "residualize", covariates = ["age", "sex"] }]
learner = { kind = "svm", c = 1 }
[evaluation.e]
scheme = "pooled"
folds = 3
"#;

fn id(subject: usize) -> String {
    format!("{:03}", subject + 1)
}

fn site(subject: usize) -> &'static str {
    ["a", "b"][2 * subject / SUBJECTS]
}

/// Subject `i` is on line `i + 2`.
fn people() -> String {
    let row = |at: usize| {
        let (dx, sex) = (["sz", "hc"][at % 2], ["M", "F"][at / 2 % 2]);
        format!("{},{},{dx},{}.5,{sex},secret{at}\n", id(at), site(at), 20 + at * 7 % 30)
    };
    "id,site,dx,age,sex,name\n".to_owned() + &(0..SUBJECTS).map(row).collect::<String>()
}

/// The value is distinct for every subject and column, with two decimals.
fn value(subject: usize, column: usize) -> f64 {
    (100 * (column + 1) + (subject * (7 + 2 * column)) % 97) as f64 / 100.0 + 10.0
}

fn feature_row(subject: usize) -> String {
    let cells = (0..6).map(|column| format!(",{}", value(subject, column)));
    id(subject) + &cells.collect::<String>() + "\n"
}

fn features() -> String {
    "id,f0,f1,f2,f3,f4,f5\n".to_owned() + &(0..SUBJECTS).map(feature_row).collect::<String>()
}

fn all_values() -> Array2<f64> {
    Array2::from_shape_fn((SUBJECTS, 6), |(subject, column)| value(subject, column))
}

/// Returns eight volumes of three regions.
fn series(subject: usize) -> String {
    let cell =
        |time: usize, region: usize| ((1 + subject + time * time * (region + 2)) as f64).sin();
    (0..8).map(|time| format!("{} {} {}\n", cell(time, 0), cell(time, 1), cell(time, 2))).collect()
}

/// Returns a 2 × 2 × 2 NIfTI-1 image of bytes.
fn image(seed: u8) -> Vec<u8> {
    let mut file = vec![0; 352];
    let mut put = |at: usize, bytes: &[u8]| file[at..at + bytes.len()].copy_from_slice(bytes);
    put(0, &348i32.to_le_bytes());
    put(40, &[3i16, 2, 2, 2, 1, 1, 1, 1].map(i16::to_le_bytes).concat());
    put(70, &[2i16, 8].map(i16::to_le_bytes).concat());
    put(76, &1f32.to_le_bytes().repeat(8));
    put(108, &352f32.to_le_bytes());
    put(252, &1i16.to_le_bytes());
    put(344, b"n+1\0");
    file.extend((1..=8).map(|voxel| voxel + seed));
    file
}

/// Returns the clean files, and `w.toml` made of `blocks`.
fn study(blocks: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("people.csv", people());
    sandbox.write("t.csv", features());
    sandbox.write("w.toml", blocks.concat());
    sandbox
}

/// Changes the cells of a comma-separated table, given their row (the header is 0) and column.
fn edit(table: &str, change: impl Fn(usize, usize, &str) -> Option<String>) -> String {
    let line = |(row, line): (usize, &str)| {
        let cells = line.split(',').enumerate();
        let cells =
            cells.map(|(column, cell)| change(row, column, cell).unwrap_or(cell.to_owned()));
        cells.collect::<Vec<_>>().join(",") + "\n"
    };
    table.lines().enumerate().map(line).collect()
}

fn set(table: &str, place: (usize, usize), text: &str) -> String {
    edit(table, |row, column, _| ((row, column) == place).then(|| text.to_owned()))
}

/// Adds a last column, with a cell for each subject.
fn with_column(table: &str, name: &str, cell: impl Fn(usize) -> String) -> String {
    let cells = std::iter::once(name.to_owned()).chain((0..).map(cell));
    table.lines().zip(cells).map(|(line, cell)| format!("{line},{cell}\n")).collect()
}

/// Runs `extract`, and returns the features of `t` and the warnings.
#[track_caller]
fn extract(sandbox: &Sandbox) -> (Array2<f64>, String) {
    let warnings = sandbox.succeeds(&["extract", "w.toml", "--out", "x"]).stderr;
    let path = sandbox.path("x/t.npy");
    let singles = || ndarray_npy::read_npy(&path).map(|values: Array2<f32>| values.mapv(f64::from));
    (ndarray_npy::read_npy(&path).or_else(|_| singles()).unwrap(), warnings)
}

fn column(sandbox: &Sandbox, table: &str, name: &str) -> Vec<String> {
    sandbox.table(table).into_iter().map(|row| row[name].clone()).collect()
}
