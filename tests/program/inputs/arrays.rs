//! Tests NumPy arrays as modalities.

use ndarray::ShapeBuilder;

use super::*;

const ARRAY: &str = "[modality.t]\nkind = \"array\"\npath = \"t.npy\"\nsubjects = \"rows.tsv\"\n";

/// Returns a study whose array has its subjects backwards.
fn array_study() -> Sandbox {
    let sandbox = study(&[COHORT, ARRAY]);
    sandbox.write(
        "rows.tsv",
        "id\n".to_owned() + &(0..SUBJECTS).rev().map(|at| id(at) + "\n").collect::<String>(),
    );
    sandbox
}

pub(super) fn npy(descriptor: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn every_type_and_order_gives_the_values_by_id() {
    let sandbox = array_study();
    let backwards = |(row, column)| value(SUBJECTS - 1 - row, column);
    for is_fortran in [false, true] {
        let array = Array2::from_shape_fn((SUBJECTS, 6).set_f(is_fortran), backwards);
        ndarray_npy::write_npy(sandbox.path("t.npy"), &array).unwrap();
        assert_eq!(extract(&sandbox).0, all_values());
    }
    let whole = (0..SUBJECTS as i16).rev().flat_map(|at| (100 * at - 1000).to_be_bytes());
    sandbox.write("t.npy", npy(">i2", "(24, 1)", &whole.collect::<Vec<_>>()));
    assert_eq!(
        extract(&sandbox).0.column(0).to_vec(),
        (0..24).map(|at| f64::from(100 * at - 1000)).collect::<Vec<_>>()
    );
    assert!(
        ndarray_npy::read_npy::<_, Array2<f32>>(sandbox.path("x/t.npy")).is_ok(),
        "f32 loses nothing here"
    );
}

#[test]
fn what_extract_writes_reads_back_as_an_array() {
    let sandbox = study(&[COHORT, TABLE]);
    sandbox.succeeds(&["extract", "w.toml", "--out", "first"]);
    sandbox.write(
        "w.toml",
        [
            COHORT,
            &ARRAY.replace("t.npy", "first/t.npy").replace("rows.tsv", "first/t.subjects.tsv"),
        ]
        .concat(),
    );
    assert_eq!(extract(&sandbox).0, all_values());
}

#[test]
fn a_faulty_array_is_refused() {
    let sandbox = array_study();
    for (array, phrase) in [
        (npy("<f4", "(25, 2)", &[0; 200]), "has 25 rows, but rows.tsv has 24"),
        (npy("<f4", "(24, 2)", &[0; 190]), "shorter than its header says"),
        (npy("<f4", "(24, 2, 2)", &[0; 384]), "must be subjects × features"),
        (npy("|O", "(24, 2)", &[]), "save it as float32"),
        (npy("<f4", "(24, 1)", &f32::INFINITY.to_le_bytes().repeat(24)), "infinite value"),
        (b"id,f0\n".to_vec(), "not a .npy file"),
    ] {
        sandbox.write("t.npy", array);
        sandbox.refuses(&["extract", "w.toml", "--out", "x"], &["t.npy", phrase]);
    }
}
