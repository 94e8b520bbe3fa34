//! The readers on damaged and unusual files.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::atlas::{RegionNames, column_regions};
use crate::bold::{Confounds, MotionFormat, sidecar_tr};
use crate::matrix::Square;
use crate::nifti::{self, Storage};
use crate::{Grid, Image};

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../../../tests/reference/images/", $name)).as_slice()
    };
}

fn image() -> Image {
    let grid = Grid::upright([3, 4, 2], [-2.0, 2.5, 3.0], [9.0, -7.5, 1.0]);
    Image { tr: Some(2.0), ..Image::new(grid, (0..48).map(|n| n as f32 - 7.0).collect()) }
}

/// Overwrites some of the first `span` bytes, and perhaps cuts the file short.
fn damaged(file: &[u8], span: usize) -> impl Strategy<Value = Vec<u8>> + use<> {
    let (file, length) = (file.to_vec(), file.len());
    let byte = prop_oneof![any::<u8>(), prop::sample::select(b"\0\x01\x7f\xff\t\n,e-.n".to_vec())];
    (vec((0..span.min(length), byte), 1..8), 0..4 * length).prop_map(move |(edits, cut)| {
        let mut file = file.clone();
        edits.into_iter().for_each(|(at, byte)| file[at] = byte);
        file.truncate(cut);
        file
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_image_is_refused_or_is_whole(bytes in prop_oneof![
        damaged(fixture!("formats/u1.nii"), 352),
        damaged(fixture!("formats/i1.nii"), 544),
        damaged(fixture!("formats/u4.nii"), 352),
        damaged(fixture!("mask.nii.gz"), 1000),
    ]) {
        if let Ok(image) = nifti::decode(&bytes) {
            prop_assert_eq!(image.values.len(), image.volumes() * image.grid.voxels());
            prop_assert!(image.grid.voxel_volume() > 0.0);
        }
    }

    #[test]
    fn damaged_confounds_are_refused_or_finite(bytes in prop_oneof![
        damaged(&fixture!("confounds.tsv")[..520], 520),
        damaged(&fixture!("bold.par")[..230], 230),
    ]) {
        if let Ok(table) = Confounds::parse("file", &bytes, Some(MotionFormat::Fsl)) {
            let columns = table.columns("*").unwrap_or_default();
            prop_assert!(columns.iter().flatten().all(|value| value.is_finite()));
            if let Ok(motion) = table.motion() {
                prop_assert!(motion.framewise_displacement().iter().all(|&fd| fd >= 0.0));
            }
        }
    }

    #[test]
    fn a_damaged_matrix_is_refused_or_square(bytes in prop_oneof![
        damaged(fixture!("matrix.npy"), 128),
        damaged(fixture!("matrix.mat"), 1000),
        damaged(fixture!("plain.mat"), 1000),
        damaged(fixture!("upper.csv"), 1000),
    ]) {
        if let Ok(square) = Square::parse("file", &bytes, Some("r")) {
            prop_assert!(square.values.is_square());
        }
    }
}

#[test]
fn what_is_written_reads_back() {
    let mut image = image();
    for storage in [Storage::Float32, Storage::Int16] {
        assert_eq!(nifti::decode(&nifti::encode_gzip(&image, storage)).unwrap(), image);
    }
    image.values.iter_mut().for_each(|value| *value *= 1234.567);
    let scaled = nifti::decode(&nifti::encode(&image, Storage::Int16)).unwrap();
    assert!(scaled.values.iter().zip(&image.values).all(|(a, b)| (a - b).abs() < 0.76));
}

#[test]
fn padding_an_unset_slope_and_gzip_members_change_no_voxel() {
    let mut bytes = nifti::encode(&image(), Storage::Int16);
    bytes[108..112].copy_from_slice(&400_f32.to_le_bytes());
    bytes[112..120].copy_from_slice(&f32::NAN.to_le_bytes().repeat(2));
    bytes.splice(352..352, [9; 48]);
    assert_eq!(nifti::decode(&bytes).unwrap(), image());

    let member = |part: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(part).unwrap();
        encoder.finish().unwrap()
    };
    assert_eq!(
        nifti::decode(&bytes.chunks(150).flat_map(member).collect::<Vec<_>>()).unwrap(),
        image()
    );
}

#[test]
fn label_files_of_every_usual_form_give_the_same_names() {
    let name = |text: &str| {
        let names = RegionNames::parse("file", text.as_bytes())?;
        let header = ["1".to_owned(), "2".to_owned(), "3".to_owned()];
        column_regions(3, Some(&header), None, Some(&names))
            .map(|regions| regions.into_iter().map(|region| region.name).collect::<Vec<_>>())
    };
    for text in [
        "1 Pole 2001\r\n2 Insula 2002\r\n3 Cuneus 2101\r\n\r\n",
        "index\tabbreviation\tname\n3\tCU\tCuneus\n1\tPO\tPole\n2\tIN\tInsula\n",
        ",region,id\n0,Pole,1\n1,Insula,2\n2,Cuneus,3\n",
        "#No. Name R G B A\n0  Unknown 0 0 0 0\n1  Pole 3 3 3 0\n2  Insula 2 2 2 0\n3  Cuneus 1 1 1 0",
        "1 9 9 9 1 1 1 \"Pole\"\n2 8 8 8 1 1 1 \"Insula\"\n3 7 7 7 1 1 1 \"Cuneus\"\n",
        "PO\tPole\t1\nIN\tInsula\t2\nCU\tCuneus\t3\n",
        "Background\nPole\nInsula\nCuneus\n",
        "<atlas><header><type>Probabilistic</type></header><label index='0'>Pole</label>\
         <label index='1'>Insula</label><label index='2'>Cuneus</label></atlas>",
        "<atlas><label><index>1</index><name>Pole</name></label><label><index>2</index>\
         <name>Insula</name></label><label><index>3</index><name>Cuneus</name></label></atlas>",
    ] {
        assert_eq!(name(text).unwrap(), ["Pole", "Insula", "Cuneus"], "{text}");
    }
    for text in ["1 Frontal Pole\n2 Insula\n3 Cuneus\n", "Frontal Pole\nInsula\nCuneus\n"] {
        assert_eq!(name(text).unwrap(), ["Frontal Pole", "Insula", "Cuneus"], "{text}");
    }
    let from_zero = name("0,Pole\n1,Insula\n2,Cuneus\n").unwrap_err();
    assert!(from_zero.to_string().contains("no name to region 3"), "{from_zero}");
}

#[test]
fn a_long_value_in_a_sidecar_is_not_quoted_whole() {
    let json = format!(r#"{{"RepetitionTime": "{}"}}"#, "x".repeat(1000));
    assert!(sidecar_tr(json.as_bytes()).unwrap_err().to_string().len() < 200);
}

#[test]
fn a_sidecar_in_milliseconds_is_refused() {
    assert!(sidecar_tr(br#"{"RepetitionTime": 2000}"#).is_err());
    assert_eq!(sidecar_tr(br#"{"TaskName": "rest"}"#).unwrap(), None);
}
