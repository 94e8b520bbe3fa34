//! One series, matrix or label list, however a program writes it, reads back the same or is refused.

mod properties;
mod writers;

use std::fs;

use ndarray::{Array2, array};

use super::{Arrangement, Series, Square};
use crate::atlas::{Atlas, KnownRegions, RegionNames};
use crate::{Error, Grid, Image};
use writers::{BARE_LISTS, CHECKED};

/// Returns a file that `tests/reference/regional_files.py` or `regional_files.R` wrote.
fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{}/../../tests/reference/regional/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn fixture_series() -> Array2<f64> {
    Array2::from_shape_fn((6, 3), |(t, r)| match t {
        0 => f64::NAN,
        _ => ((3 * t * t + 5 * r + t * r) % 11) as f64 / 4.0 - 1.0,
    })
}

fn atlas(labels: &[i64]) -> Atlas {
    let grid = Grid::upright([labels.len(), 1, 1], [1.0; 3], [0.0; 3]);
    Atlas::new(&Image::new(grid, labels.iter().map(|&label| label as f32).collect())).unwrap()
}

fn series(bytes: &[u8], known: &KnownRegions) -> Result<Series, Error> {
    Series::parse("file", bytes, &Arrangement::default(), known)
}

fn square(bytes: &[u8], variable: Option<&str>) -> Result<Square, Error> {
    let stated = Arrangement { variable: variable.map(str::to_owned), ..Arrangement::default() };
    Square::parse("file", bytes, &stated, &KnownRegions::default())
}

fn edges(text: &str) -> Vec<f32> {
    square(text.as_bytes(), None).unwrap().edges(false, false).unwrap()
}

fn names_of(labels: &[i64], list: &str) -> Result<Vec<String>, Error> {
    let atlas = atlas(labels).named(&RegionNames::parse("file", list.as_bytes())?)?;
    Ok(atlas.regions().iter().map(|region| region.name.clone()).collect())
}

/// NaN equals NaN here.
fn spelled<T: std::fmt::Debug>(values: impl IntoIterator<Item = T>) -> String {
    format!("{:?}", values.into_iter().collect::<Vec<_>>())
}

#[test]
fn the_imitations_write_what_pandas_numpy_and_r_do() {
    let labels = [2101, 2001, 7];
    let names = ["Left Insula", "Vermis 9", "Cingulate Gyrus, anterior"].map(str::to_owned);
    let counts = array![[0.0, 328.0, 81.0], [328.0, 0.0, 6.0], [81.0, 6.0, 0.0]];
    let real = |name: String| String::from_utf8(fixture(&name)).unwrap();
    for (program, writer) in CHECKED {
        for (table, values) in [("series", &fixture_series()), ("counts", &counts)] {
            assert_eq!(
                writer.write(values, &labels, &names),
                real(format!("{table}-{program}.txt"))
            );
        }
    }
    for (program, write) in BARE_LISTS.into_iter().filter(|(program, _)| !program.is_empty()) {
        assert_eq!(write(&labels, &names), real(format!("names-{program}.txt")));
    }
}

#[test]
fn arrays_of_numpy_and_matlab_read_as_they_were_saved() {
    for file in ["series.npy", "series.npz", "series.mat", "series-7.3.mat"] {
        let read = series(&fixture(file), &KnownRegions::default()).unwrap();
        assert_eq!(spelled(&read.values), spelled(fixture_series()), "{file}");
    }
    for file in [".npy", "-int32.mat", "-sparse.mat", "-struct.mat", "-conn.mat"] {
        let read = square(&fixture(&format!("counts{file}")), None).unwrap();
        assert_eq!(read.edges(false, false).unwrap(), [328.0, 81.0, 6.0], "{file}");
    }
    assert_eq!(square(&fixture("counts-conn.mat"), None).unwrap().regions[1].name, "Vermis 9");
    let error = square(&fixture("counts-struct.mat"), Some("c")).unwrap_err().to_string();
    assert!(error.contains("`result.c (3 × 3)`"), "{error}");
}

#[test]
fn afnis_matrices_come_with_their_labels_and_names() {
    let netcc = b"# 3  # Number of network ROIs\n# 2  # Number of netcc matrices\n\
        # WITH_ROI_LABELS\n  Pole \t Insula \t Cuneus\n  4 \t 9 \t 11\n\
        # CC\n1.0\t0.5\t0.25\n0.5\t1.0\t-0.5\n0.25\t-0.5\t1.0\n\
        # FZ\n4.0\t0.55\t0.26\n0.55\t4.0\t-0.55\n0.26\t-0.55\t4.0\n";
    let read = square(netcc, None).unwrap();
    assert_eq!(read.edges(false, false).unwrap(), [0.5, 0.25, -0.5]);
    assert_eq!((read.regions[1].label, &*read.regions[1].name, read.lines[0]), (9, "Insula", 7));
    assert_eq!(
        square(netcc, Some("FZ")).unwrap().edges(false, false).unwrap(),
        [0.55, 0.26, -0.55]
    );
    assert!(square(netcc, Some("PC")).unwrap_err().to_string().contains("`CC`, `FZ`"));
}

#[test]
fn a_matrix_may_have_any_diagonal_one_triangle_or_an_empty_region() {
    for text in [
        "Inf\t0.5\t0.25\t\n0.5\tInf\t0.75\t\n0.25\t0.75\t-inf\t\n",
        ",0.5,0.25\n0.5,,0.75\n0.25,0.75,\n",
        "1,,\n0.5,1,\n0.25,0.75,1\n",
        ",,\n0.5,,\n0.25,0.75,\n",
        ",0.5,0.25\n,,0.75\n,,\n",
        "1 0.5 0.25 0.1\n0.5 1 0.75 0.2\n0.25 0.75 1 0.3\n",
        "0 5 6 9\n5 1 0.5 0.25\n6 0.5 1 0.75\n9 0.25 0.75 1\n",
        ",a,b,c\nc,0.25,0.75,1\na,1,0.5,0.25\nb,0.5,1,0.75\n",
    ] {
        assert_eq!(edges(text), [0.5, 0.25, 0.75], "{text}");
    }
    assert_eq!(spelled(edges("a,b,c\n1,,0.25\n,,\n0.25,,1\n")), "[NaN, 0.25, NaN]");
}

#[test]
fn names_are_matched_by_position_only_where_a_count_proves_it() {
    let four = "Alpha\nBeta\nGamma\nDelta\n";
    assert_eq!(names_of(&[1, 2, 4], four).unwrap(), ["Alpha", "Beta", "Delta"]);
    assert_eq!(names_of(&[3, 20, 21, 90], four).unwrap(), ["Alpha", "Beta", "Gamma", "Delta"]);
    for labels in [&[1, 2, 3][..], &[10, 20, 40], &[1, 2, 3, 4, 5]] {
        assert!(names_of(labels, four).unwrap_err().to_string().contains("lists 4 names"));
    }
    let from_zero = names_of(&[1, 2], "0,Alpha\n1,Beta\n2,Gamma\n").unwrap_err().to_string();
    assert!(from_zero.contains("label 0 to `Alpha`"), "{from_zero}");

    // The file was made with an atlas that lacks a region, and nothing says which.
    let names = RegionNames::parse("list", b"1 Alpha\n2 Beta\n3 Gamma\n4 Delta\n").unwrap();
    let known = KnownRegions { names: Some(&names), ..KnownRegions::default() };
    let text = b"0.5 1.5 2.25\n0.25 0.5 1.5\n0.75 0.25 0.5\n1.5 0.5 0.25\n0.5 2.5 0.75\n";
    assert!(series(text, &known).unwrap_err().to_string().contains("names 4 regions"));
    let regions =
        series(text, &KnownRegions { atlas: Some(&atlas(&[1, 2, 4])), ..known }).unwrap().regions;
    assert_eq!(regions[2].name, "Delta");
}

#[test]
fn label_files_of_every_usual_form_give_the_same_names() {
    for text in [
        "1 Pole 2001\r\n2 Insula 2002\r\n3 Cuneus 2101\r\n\r\n",
        "index\tabbreviation\tname\n3\tCU\tCuneus\n1\tPO\tPole\n2\tIN\tInsula\n",
        "index name side\n1 Pole L\n2 Insula R\n3 Cuneus L\n",
        ",region,id\n0,Pole,1\n1,Insula,2\n2,Cuneus,3\n",
        "name,x,y,z\nPole,3,1,2\nInsula,2,2,3\nCuneus,1,3,1\n",
        "1 9 9 9 1 1 1 \"Pole\"\n2 8 8 8 1 1 1 \"Insula\"\n3 7 7 7 1 1 1 \"Cuneus\"\n",
        "PO\tPole\t1\nIN\tInsula\t2\nCU\tCuneus\t3\n",
        "Pole 1\nInsula 2\nCuneus 3\n",
        "Pole,Insula,Cuneus\n",
        "<atlas><header><type>Probabilistic</type></header><label index='0'>Pole</label>\
         <label index='1'>Insula</label><label index='2'>Cuneus</label></atlas>",
        "<atlas><label><index>1</index><name>Pole</name></label><label><index>2</index>\
         <name>Insula</name></label><label><index>3</index><name>Cuneus</name></label></atlas>",
    ] {
        assert_eq!(names_of(&[1, 2, 3], text).unwrap(), ["Pole", "Insula", "Cuneus"], "{text}");
    }
}

#[test]
fn a_whole_line_is_a_name() {
    for names in [
        ["Left Insula", "Right Insula", "Left Frontal Pole"],
        ["Precentral L", "Vermis 9", "Cerebellum Crus 1"],
        ["Network 1", "Network 2", "Network 3"],
        ["Default.MPFC (1,55,-3)", "Default.LP (L) (-39,-77,33)", "Default.LP (R) (47,-67,29)"],
        ["1 (L). Somatosensory Cortex", "1 (R). Somatosensory Cortex", "10 (L). Prefrontal Cortex"],
        ["Frontal Pole", "Temporal Gyrus, anterior", "Temporal Gyrus, posterior"],
        ["V1", "V2", "MT"],
    ] {
        assert_eq!(names_of(&[1, 2, 3], &names.join("\n")).unwrap(), names);
    }
}

#[test]
fn an_empty_row_of_cells_is_a_censored_volume_and_an_empty_line_is_nothing() {
    let read =
        series(b"a,b,c\n1.5,2,3\n,,\n2.5,1,0\n\n0.5,4,1\n", &KnownRegions::default()).unwrap();
    assert_eq!(spelled(read.values.column(0)), "[1.5, NaN, 2.5, 0.5]");
}

#[test]
fn regions_picks_one_atlas_out_of_several_side_by_side() {
    let (names, choice) =
        (RegionNames::parse("list", b"7 Pole\n9 Insula\n").unwrap(), "3-4".parse().unwrap());
    let known =
        KnownRegions { names: Some(&names), choice: Some(&choice), ..KnownRegions::default() };
    let read = Series::parse(
        "ROISignals.txt",
        b"1.5 2 3 4 5\n2.5 1 0 7 2\n",
        &Arrangement::default(),
        &known,
    )
    .unwrap();
    assert_eq!((&*read.regions[1].name, read.values[[1, 1]]), ("Insula", 7.0));
}

#[test]
fn a_numbered_header_may_end_with_the_times() {
    let read = series(b"0,1,time\n1.5,2,0\n2.5,1,0.72\n0.5,4,1.44\n", &KnownRegions::default());
    assert_eq!(read.unwrap().values, array![[1.5, 2.0], [2.5, 1.0], [0.5, 4.0]]);
}
