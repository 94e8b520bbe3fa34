//! Tests surface files against nibabel and SciPy (`tests/reference/surface_features.py`).

use std::collections::BTreeMap;
use std::fs;

use itertools::Itertools;
use ndarray::Array1;
use orchestrator_imaging::regional::{Arrangement, Series};
use orchestrator_imaging::surface::{Mesh, MeshArrays, SurfaceFormat};
use orchestrator_imaging::{BrainMap, ImageReader, files_of};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;

use super::references::agreeing_with_reference;
use super::{EXTRACT, Study, assert_close};
use crate::sandbox::{Sandbox, number, real_data, repository};

/// Returns a study with all the reference files beside its workflow.
fn study(ids: &[&str]) -> Study {
    let study = Study::new(ids);
    let people = study.0.read("participants.tsv");
    study.0.copy_files(&repository("tests/reference/surfaces"));
    study.0.write("participants.tsv", people);
    study
}

fn map(sandbox: &Sandbox, path: &str) -> BrainMap {
    let files = files_of(path).iter().map(|it| fs::read(sandbox.path(it)).unwrap()).collect_vec();
    let contents = files.iter().map(Vec::as_slice).collect_vec();
    ImageReader::of_contents(path, &contents).unwrap().into_map(None).unwrap()
}

#[test]
fn every_format_and_measure_agrees_with_its_reference() {
    let study = agreeing_with_reference("surfaces");
    let column = |modality: &str, name: &str| {
        let rows = study.0.table(&format!("out/{modality}.features.tsv"));
        rows.iter().map(|row| row[name].clone()).collect_vec()
    };
    let regions = ["lh_front", "lh_back", "lh_top", "rh_front", "rh_back", "rh_top"];
    for modality in ["by_annot", "by_label_gii", "by_dlabel"] {
        assert_eq!(column(modality, "region"), regions);
    }
    assert_eq!(column("curv", "vertex")[72..76], ["72", "73", "0", "1"]);
    assert_eq!(column("curv", "vertex"), column("backward", "vertex"));
    assert_eq!(column("alff", "structure").last().unwrap(), "THALAMUS_LEFT");
}

#[test]
fn medial_walls_that_differ_are_matched_by_vertex() {
    let study = study(&["a", "b", "c"]);
    for (id, file) in [("a", "thickness"), ("b", "other_wall"), ("c", "thickness")] {
        let path = repository(&format!("tests/reference/surfaces/{file}.dscalar.nii"));
        study.copy(&path, &format!("{id}.dscalar.nii"));
    }
    let block = "[modality.m]\nkind = 'voxels'\npath = '{id}.dscalar.nii'\n";
    study.workflow(block).refuses(&["their vertices differ", "`mask`"]);
    study.workflow(&format!("{block}mask = 'atlas.dlabel.nii'")).extract();
    let features = study.features("m");
    let mut expected = features.row(0).to_owned();
    [3, 40].into_iter().for_each(|vertex| expected[vertex] = f32::NAN);
    assert_close("the other wall", features.row(1), expected.view());
}

#[test]
fn files_that_do_not_fit_are_refused() {
    let study = study(&["a"]);
    let copy = |from: &str, to: &str| study.copy(&study.0.path(from), to);
    copy("rh.ASCII-big.shape.gii", "lh.swapped.gii");
    copy("lh.ASCII-big.shape.gii", "rh.swapped.gii");
    copy("lh.thickness", "thickness");
    ["lh", "rh"].into_iter().for_each(|side| copy("lh.white", &format!("{side}.sphere")));
    let mut smaller = fs::read(study.0.path("lh.thickness")).unwrap();
    smaller[6] -= 1;
    study.0.write("lh.smaller", smaller);
    for (keys, phrase) in [
        ("kind = 'voxels', path = '?h.swapped.gii'", "other hemisphere"),
        ("kind = 'voxels', path = 'thickness'", "which hemisphere"),
        ("kind = 'voxels', path = '?h.white'", "is a mesh"),
        ("kind = 'voxels', path = 'backward.dscalar.nii'", "choose one with `volume`"),
        ("kind = 'voxels', path = '?h.thickness', smooth_fwhm = 5", "`mesh`"),
        (
            "kind = 'voxels', path = '?h.thickness', smooth_fwhm = 5, mesh = '?h.sphere'",
            "distances",
        ),
        ("kind = 'regions', path = 'lh.smaller', atlas = 'lh.atlas.annot'", "another mesh"),
        ("kind = 'regions', path = 'lh.thickness', atlas = 'rh.atlas.annot'", "nothing in common"),
        ("kind = 'regions', path = 'volume.mgz', atlas = 'atlas.dlabel.nii'", "on the surface"),
        ("kind = 'connectivity', timeseries = 'bold.dtseries.nii'", "[bold.*]"),
    ] {
        study.workflow(&format!("[modality]\nm = {{ {keys} }}")).refuses(&[phrase]);
    }
}

#[test]
fn lying_sizes_and_deep_xml_are_refused_in_little_memory() {
    let study = study(&["a"]);
    let read = |file: &str| fs::read(study.0.path(file)).unwrap();
    let put = |file: &str, at: usize, bytes: &[u8]| {
        let mut contents = read(file);
        contents[at..][..bytes.len()].copy_from_slice(bytes);
        contents
    };
    let gifti = |encoding: &str| study.0.read(&format!("lh.{encoding}-little.shape.gii"));
    let claiming = |encoding: &str, count: &str| {
        gifti(encoding).replace("Dim0=\"80\"", &format!("Dim0=\"{count}\"")).into_bytes()
    };
    let deep = gifti("ASCII").replace("<MetaData>", &"<MetaData>".repeat(1_000_000));
    let (large, huge) = (4_000_000_i32.to_be_bytes(), i32::MAX.to_be_bytes());
    let mut deep_cifti = read("thickness.dscalar.nii");
    deep_cifti[552..][..900].copy_from_slice(&b"<a>".repeat(300));
    for (contents, phrase) in [
        (claiming("B64GZ", "4000000"), "truncated"),
        (claiming("ASCII", "99999999999"), "claims the shape"),
        (deep.into_bytes(), "nests"),
        (deep_cifti, "nests"),
        (put("lh.thickness", 3, &large), "truncated"),
        (put("lh.thickness", 3, &huge), "limit"),
        (put("lh.atlas.annot", 0, &large), "truncated"),
        (put("lh.thickness.mgh", 4, &large), "truncated"),
        (put("lh.thickness.mgh", 4, &huge.repeat(4)), "limit"),
        (put("thickness.dscalar.nii", 64, &(1_u64 << 40).to_le_bytes()), "header"),
        (put("thickness.dscalar.nii", 168, &(1_u64 << 40).to_le_bytes()), "header"),
        (put("thickness.dscalar.nii", 544, &(i32::MAX - 15).to_le_bytes()), "header"),
    ] {
        study.0.write("lh.bad", contents);
        study.workflow("[modality]\nm = { kind = 'voxels', path = 'lh.bad' }");
        study.0.refuses_in_little_memory(&EXTRACT, &["lh.bad", phrase]);
    }
}

#[test]
fn weights_come_back_in_the_inputs_format_and_the_model_predicts() {
    let ids = (0..16).map(|subject| format!("s{subject:02}")).collect_vec();
    let study = study(&ids.iter().map(String::as_str).collect_vec());
    let template = map(&study.0, "thickness.dscalar.nii");
    let mut vertices = template.space.grayordinates().unwrap().clone();
    let formats = [
        (SurfaceFormat::Cifti, "dscalar.nii"),
        (SurfaceFormat::Gifti, "?h.func.gii"),
        (SurfaceFormat::Mgh, "?h.mgh"),
        (SurfaceFormat::Curvature, "?h.curv"),
    ];
    // The patients are thinner at the first six vertices on the right, which are in `rh_top`.
    let (planted, mut random) = (74..80, ChaCha8Rng::seed_from_u64(0));
    for (subject, id) in ids.iter().enumerate() {
        let loss = |at| if subject % 2 == 0 && planted.contains(&at) { 0.8 } else { 0.0 };
        let values = (0..145).map(|at| random.random_range(2.3..2.7) - loss(at)).collect_vec();
        for (format, _) in formats {
            vertices.format = format;
            for (ending, bytes) in vertices.encode(&values, 0.0) {
                study.0.write(&format!("{id}.{ending}"), bytes);
            }
        }
    }
    let blocks = formats.iter().enumerate().map(|(at, (_, ending))| {
        format!(
            "[modality.m{at}]\nkind = 'voxels'\npath = '{{id}}.{ending}'\nmask = '?h.atlas.annot'\n\
             mesh = '?h.white'\nsmooth_fwhm = 2\n\
             [model.m{at}]\nmodality = 'm{at}'\nlearner = {{ kind = 'svm', c = 1 }}\n"
        )
    });
    let rest = "[evaluation.e]\nscheme = 'pooled'\nfolds = 2\n[outputs]\natlas = '?h.atlas.annot'";
    study.workflow(&(blocks.collect::<String>() + rest));
    study.0.succeeds(&["submit", "workflow.toml", "--out", "r"]);

    let of_cifti = map(&study.0, "r/weights/m0/m0.weight.dscalar.nii");
    let least = (0..145).sorted_by(|&a, &b| of_cifti.values[a].total_cmp(&of_cifti.values[b]));
    assert_eq!(least.take(6).sorted().collect_vec(), planted.collect_vec());
    for (at, (_, ending)) in formats.iter().enumerate() {
        let own = map(&study.0, &format!("r/weights/m{at}/m{at}.weight.{ending}"));
        let matched = of_cifti.space.resample(&own.space, &own.values, f32::NAN);
        assert_close(ending, (&matched).into(), (&of_cifti.values).into());
        let ranked = study.0.table(&format!("r/weights/m{at}/m{at}.regions.tsv"));
        assert_eq!((ranked.len(), ranked[0]["region"].as_str()), (6, "rh_top"));
    }

    let page = study.0.read("r/report.html");
    assert!(page.contains("of vertices with the greatest magnitude are coloured"));

    // The model brings its own mask and meshes.
    for file in ["lh.white", "rh.white", "lh.atlas.annot", "rh.atlas.annot"] {
        fs::remove_file(study.0.path(file)).unwrap();
    }
    study.workflow("[modality.m2]\nkind = 'voxels'\npath = '{id}.?h.mgh'");
    study.0.succeeds(&["predict", "r/models/m2.model", "workflow.toml", "--out", "found.tsv"]);
    let decisions = study.0.table("found.tsv").into_iter().map(|row| number(&row, "decision"));
    assert_eq!(decisions.map(|decision| decision > 0.0).collect_vec(), [true, false].repeat(8));
}

#[derive(Deserialize)]
struct Checksum {
    count: usize,
    sum: Option<f64>,
    size: Option<f64>,
    regions: Option<BTreeMap<String, usize>>,
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn real_surface_files_read_as_in_nibabel() {
    let json = fs::read(repository("tests/reference/surfaces/real_formats.json")).unwrap();
    let checksums: BTreeMap<String, Checksum> = serde_json::from_slice(&json).unwrap();
    assert_eq!(checksums.len(), 29);
    for (file, expected) in checksums {
        let bytes = fs::read(real_data("surfaces").join(&file)).unwrap();
        let name = if file.ends_with("task.func.gii") { "lh.task.func.gii" } else { &file };
        let open = || ImageReader::of_contents(name, &[&bytes]).unwrap();
        if let Some(mut regions) = expected.regions {
            let (atlas, mut sums) = (open().into_labels(None).unwrap(), BTreeMap::new());
            for (at, &label) in atlas.values.iter().enumerate().filter(|(_, it)| **it != 0.0) {
                let name = &atlas.names[&(label as i64)];
                let name = if regions.contains_key(name) { name } else { &name[3..] };
                *sums.entry(name.to_owned()).or_default() += at % 251 + 1;
            }
            let is_none = |name: &str| ["???", "unknown", "corpuscallosum"].contains(&name);
            regions.retain(|name, _| !is_none(name) && !name.starts_with("Background"));
            assert_eq!((atlas.values.len(), sums), (expected.count, regions), "{file}");
            continue;
        }
        let mut values = Vec::new();
        if let Ok(MeshArrays { coordinates, corners, .. }) = MeshArrays::parse(&bytes) {
            values = [coordinates, corners].concat();
            // nibabel cut one sample down to ten vertices, but left the triangles as they were.
            let is_refused =
                Mesh::parse(&bytes).is_err_and(|why| why.to_string().contains("does not have"));
            assert_eq!(is_refused, file.ends_with("base64bin.gii"), "{file}");
        } else {
            let (mut reader, mut volume) = (open(), Vec::new());
            while reader.next_volume(&mut volume).unwrap() {
                values.extend_from_slice(&volume);
            }
        }
        let terms =
            values.iter().enumerate().map(|(at, &it)| f64::from(it) * (at % 251 + 1) as f64);
        let error = (terms.sum::<f64>() - expected.sum.unwrap()).abs();
        assert!(values.len() == expected.count && error <= 1e-9 * expected.size.unwrap(), "{file}");
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn parcel_means_of_a_real_dense_series_are_workbenchs() {
    let path = |name: &str| real_data(&format!("surfaces/cifti/Conte69.{name}.nii"));
    let study = Study::new(&["a"]);
    study.copy(&path("MyelinAndCorrThickness.32k_fs_LR.dtseries"), "a.dtseries.nii");
    study.copy(&path("parcellations_VGD11b.32k_fs_LR.dlabel"), "atlas.dlabel.nii");
    let block = |map: usize| {
        format!(
            "[modality.m{map}]\nkind = 'regions'\npath = 'a.dtseries.nii'\nvolume = {map}\n\
             atlas = 'atlas.dlabel.nii'\ntrusted = '*'\n"
        )
    };
    study.workflow(&(block(0) + &block(1))).extract();

    let bytes = fs::read(path("MyelinAndCorrThickness.32k_fs_LR.ptseries")).unwrap();
    let as_stored = Arrangement { transpose: Some(false), ..Arrangement::default() };
    let published = Series::parse("ptseries", &bytes, &as_stored, &Default::default()).unwrap();
    let ours = study.0.table("out/m0.features.tsv").into_iter().map(|row| row["region"].clone());
    let place = |name: String| published.regions.iter().position(|it| it.name == name).unwrap();
    let places = ours.map(place).collect_vec();
    assert_eq!(places.len(), 54);
    for map in [0, 1] {
        let expected: Array1<f32> =
            places.iter().map(|&place| published.values[[map, place]] as f32).collect();
        assert_close("the means", study.features(&format!("m{map}")).row(0), expected.view());
    }
}

#[test]
fn wide_maps_are_exported_row_by_row() {
    const VERTICES: usize = 1 << 15;
    let study = Study::new(&["a", "b", "c", "d"]);
    // Everyone lacks vertex 5000, `b` also lacks the last, and `d` has the values of `a`.
    let value = |seed: usize, vertex: usize| match (seed, vertex) {
        (_, 5000) => 0.0,
        (1, last) if last == VERTICES - 1 => f32::NAN,
        _ => 1.5 + (vertex * (seed + 2) % 101) as f32 / 64.0,
    };
    let seeds = [0, 1, 2, 0];
    for (id, seed) in ["a", "b", "c", "d"].into_iter().zip(seeds) {
        // The number of triangles means nothing in a curvature file, and lets the files differ.
        let header = [VERTICES as u32, id.as_bytes()[0].into(), 1];
        let values = (0..VERTICES).map(|vertex| value(seed, vertex).to_bits());
        let numbers = header.into_iter().chain(values).flat_map(u32::to_be_bytes);
        study.0.write(&format!("{id}.lh.curv"), [0xff; 3].into_iter().chain(numbers).collect_vec());
    }
    study.workflow("[modality.m]\nkind = 'voxels'\npath = '{id}.lh.curv'").extract();
    for (row, seed) in study.features("m").rows().into_iter().zip(seeds) {
        let kept = (0..VERTICES).filter(|&vertex| vertex != 5000);
        assert_close("m", row, Array1::from_iter(kept.map(|vertex| value(seed, vertex))).view());
    }
    let warnings = study.0.read("out/warnings.txt");
    assert!(warnings.contains("1 missing cell is") && warnings.contains("identical"), "{warnings}");
}
