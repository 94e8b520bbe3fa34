//! Tests time series and matrices as other programs save them.

use std::fs;

use ndarray::Array2;
use orchestrator_imaging::atlas::KnownRegions;
use orchestrator_imaging::regional::{Arrangement, Series, Square};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Study, assert_close};
use crate::sandbox::{number, real_data};

const FC: &str =
    "[modality.fc]\nkind = 'connectivity'\ntimeseries = '{id}.csv'\nmax_missing = 0.9\n";
const MATRIX: &str = "[modality.fc]\nkind = 'matrix'\npath = '{id}.csv'\nmax_missing = 0.9\n";

/// Draws whole numbers from 1 to 999.
fn draws(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, columns), || random.random_range(1..1000).into())
}

fn csv(values: &Array2<f64>) -> String {
    let line = |row: ndarray::ArrayView1<f64>| row.map(f64::to_string).to_vec().join(",") + "\n";
    values.rows().into_iter().map(line).collect()
}

/// Returns the features of `a` and `b`, whose files `write` gives.
fn features(workflow: &str, write: impl Fn(u64) -> String) -> (Study, Array2<f32>) {
    let study = Study::new(&["a", "b"]);
    (0..).zip(["a.csv", "b.csv"]).for_each(|(seed, file)| study.0.write(file, write(seed)));
    study.workflow(workflow).extract();
    let features = study.features("fc");
    (study, features)
}

#[test]
fn other_subjects_files_show_a_row_of_whole_numbers_to_be_a_header() {
    let (_, plain) = features(FC, |seed| csv(&draws(20, 3, seed)));
    let (study, headed) = features(FC, |seed| format!("300,410,700\n{}", csv(&draws(20, 3, seed))));
    assert_eq!(headed, plain);
    assert_eq!(study.0.table("out/fc.features.tsv")[0]["feature"], "410--300");

    // Labels far from the data are in doubt in one file, and a key settles it.
    let alone = Study::new(&["a"]);
    alone.0.write("a.csv", format!("9000,9100,9170\n{}", csv(&draws(20, 3, 0))));
    alone.workflow(FC).refuses(&["a.csv", "`header = true`"]);
    alone.workflow(&format!("{FC}header = true")).extract();
    assert_eq!(alone.features("fc").row(0), plain.row(0));
}

#[test]
fn regions_in_rows_are_refused_until_the_workflow_says_so() {
    let (_, upright) = features(FC, |seed| csv(&(draws(60, 12, seed) / 8.0)));
    let turned = |seed| csv(&(draws(60, 12, seed).reversed_axes() / 8.0));
    let (study, transposed) = features(&format!("{FC}transpose = true"), turned);
    assert_eq!((transposed.ncols(), &transposed), (66, &upright));
    study.workflow(FC).0.refuses(&["check", "workflow.toml"], &["12 volumes of 60", "`transpose"]);
}

#[test]
fn fill_values_in_a_series_are_missing_and_listed() {
    let raw = |seed| draws(30, 4, seed) / 64.0 + 800.0;
    let kept: Vec<usize> = (0..30).filter(|volume| ![0, 7].contains(volume)).collect();
    let (_, clean) = features(FC, |seed| csv(&raw(seed).select(ndarray::Axis(0), &kept)));
    let filled = |seed| {
        let mut values = raw(seed);
        values.row_mut(0).fill(0.0);
        values.row_mut(7).fill(-9999.0);
        if seed == 1 {
            values[[12, 3]] = -9999.0;
        }
        csv(&values)
    };
    let (study, screened) = features(FC, filled);
    assert_eq!(screened.row(0), clean.row(0));
    let expected = [clean[[1, 0]], clean[[1, 1]], clean[[1, 2]], f32::NAN, f32::NAN, f32::NAN];
    assert_close("fc", screened.row(1), (&expected).into());
    assert_eq!(number(&study.row("qc.tsv", "a"), "kept_volumes"), 28.0);
    let listed = study.0.table("out/screened.tsv");
    let place =
        |row: &crate::sandbox::Row| format!("{}:{} {}", row["file"], row["row"], row["column"]);
    let places: Vec<String> = listed.iter().map(place).collect();
    assert!(places.len() == 5 && places.contains(&"b.csv:13 4".to_owned()), "{places:?}");

    let (_, trusted) = features(&format!("{FC}trusted = '*'"), filled);
    assert!(trusted.row(0).iter().all(|&z| z > 2.0), "{trusted}");
}

#[test]
fn a_code_or_an_empty_region_in_a_matrix_is_missing_and_a_true_zero_stays() {
    let matrix = |seed, scale: f64| {
        let half = draws(8, 8, seed);
        let mut values = (&half + &half.t()) / scale;
        values.row_mut(2 + seed as usize).fill(0.0);
        values.column_mut(2 + seed as usize).fill(0.0);
        values[[1, 0]] = if seed == 0 { -9999.0 } else { values[[0, 1]] };
        csv(&values)
    };
    let missing = |features: &Array2<f32>| features.row(0).iter().filter(|v| v.is_nan()).count();
    let (_, correlations) = features(MATRIX, |seed| matrix(seed, 2048.0));
    let (_, streamlines) = features(MATRIX, |seed| matrix(seed, 1.0));
    // The edge between the two subjects' empty regions is lacking at the whole site, and is dropped.
    assert_eq!((missing(&correlations), missing(&streamlines)), (1 + 7 - 1, 1));
    assert!(correlations[[0, 0]].is_nan() && streamlines[[0, 1]] == 0.0);
}

#[test]
fn an_id_finds_its_files_under_other_leading_zeros_unless_they_could_be_anothers() {
    let study = Study::new(&["50772", "007", "7", "sub-3"]);
    for (seed, id) in (0..).zip(["0050772", "07", "sub-003"]) {
        study.0.write(&format!("{id}.csv"), csv(&(draws(20, 3, seed) / 8.0)));
    }
    study.workflow(FC).extract();
    assert_eq!(study.subjects("fc"), ["50772", "sub-3"]);
    assert!(study.row("excluded.tsv", "7")["reason"].contains("`07` could be another"));
    study.0.write("050772.csv", csv(&draws(20, 3, 9)));
    study.refuses(&["`050772`", "`0050772`"]);
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn abides_series_are_told_from_their_transposes_without_any_header() {
    let mut files: Vec<_> = fs::read_dir(real_data("abide1/rois_aal")).unwrap().flatten().collect();
    files.sort_by_key(fs::DirEntry::file_name);
    let read =
        |bytes: &[u8]| Series::parse("", bytes, &Arrangement::default(), &KnownRegions::default());
    for file in files.iter().step_by(8) {
        let Series { values, regions, .. } = read(&fs::read(file.path()).unwrap()).unwrap();
        assert!(read(csv(&values).as_bytes()).unwrap().is_surely_upright, "{file:?}");
        assert!(read(csv(&values.t().to_owned()).as_bytes()).is_err(), "{file:?}");
        let header: Vec<String> = regions.iter().map(|one| format!("{}.0", one.label)).collect();
        let nilearn = read(format!("{}\n{}", header.join(","), csv(&values)).as_bytes()).unwrap();
        assert_eq!((nilearn.values, nilearn.regions), (values, regions));
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn a_file_that_matlab_saved_in_version_7_3_is_read() {
    let (bytes, known) =
        (fs::read(real_data("matlab_spss/testfile1.mat")).unwrap(), KnownRegions::default());
    let stated = |variable: &str| Arrangement {
        variable: Some(variable.to_owned()),
        header: Some(false),
        index: Some(false),
        transpose: Some(false),
    };
    let read = |variable| Series::parse("", &bytes, &stated(variable), &known).unwrap().values;
    // As h5py reads them.
    assert_eq!(read("data.arr_two_three"), ndarray::array![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]);
    let sparse = read("data.sparse_");
    assert_eq!(
        (sparse.dim(), sparse[[1, 4]], sparse[[3, 7]], sparse.sum()),
        ((10, 8), 6.0, 7.0, 13.0)
    );
    let error = Square::parse("", &bytes, &Arrangement::default(), &known).unwrap_err().to_string();
    assert!(error.contains("set `variable`"), "{error}");
}
