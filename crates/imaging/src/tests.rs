//! Tests the readers on damaged and unusual files.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::atlas::KnownRegions;
use crate::bold::{Confounds, MotionFormat, sidecar_tr};
use crate::nifti::{self, Storage};
use crate::regional::{Arrangement, Square};
use crate::surface::Mesh;
use crate::{Grid, Image, ImageReader, Layout};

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
    fn a_damaged_surface_file_is_refused_or_is_whole(bytes in prop_oneof![
        damaged(fixture!("../surfaces/thickness.dscalar.nii"), 4000),
        damaged(fixture!("../surfaces/atlas.dlabel.nii"), 4000),
        damaged(fixture!("../surfaces/lh.ASCII-little.shape.gii"), 2000),
        damaged(fixture!("../surfaces/lh.B64GZ-big.shape.gii"), 2000),
        damaged(fixture!("../surfaces/lh.atlas.label.gii"), 2000),
        damaged(fixture!("../surfaces/hemi-L_white.surf.gii"), 4000),
        damaged(fixture!("../surfaces/lh.thickness.mgh"), 90),
        damaged(fixture!("../surfaces/lh.thickness"), 15),
        damaged(fixture!("../surfaces/lh.atlas.annot"), 2000),
        damaged(fixture!("../surfaces/lh.white"), 4000),
    ]) {
        if let Ok(map) = ImageReader::of_contents("lh.x", &[&bytes]).and_then(|it| it.into_map(None)) {
            prop_assert_eq!(map.values.len(), map.space.count());
            if let Some(members) = map.space.grayordinates() {
                prop_assert_eq!(Layout::Vertices(members.clone()).names().len(), map.values.len());
            }
        }
        if let Ok(mesh) = Mesh::parse(&bytes) {
            prop_assert!(mesh.vertex_areas().iter().all(|area| area.is_finite()));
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
        damaged(fixture!("../regional/counts-sparse.mat"), 1000),
        damaged(fixture!("../regional/counts-conn.mat"), 1000),
        damaged(fixture!("../regional/series-7.3.mat"), 4000),
    ]) {
        if let Ok(square) = Square::parse("file", &bytes, &Arrangement::default(), &KnownRegions::default()) {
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
    let mut members: Vec<u8> = bytes.chunks(150).flat_map(member).collect();
    assert_eq!(nifti::decode(&members).unwrap(), image());
    members.resize(100_000, 0);
    assert_eq!(nifti::decode(&members).unwrap(), image());
    members.extend(b"something else");
    assert!(nifti::decode(&members).is_err());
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

/// Saved models hold this form, so a change to it needs a new version of their format.
#[test]
fn a_layout_of_vertices_keeps_its_stored_form() {
    let stored = r#"{"Vertices":{"structures":[{"name":"CORTEX_LEFT","mesh_size":9,"stretches":[[0,2],[7,1]]}],"grid":null,"format":"Gifti"}}"#;
    let layout: Layout = serde_json::from_str(stored).unwrap();
    assert_eq!(layout.names(), ["lh_0", "lh_1", "lh_7"]);
    assert_eq!(serde_json::to_string(&layout).unwrap(), stored);
}
