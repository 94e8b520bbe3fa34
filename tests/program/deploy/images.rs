use std::fs;

use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image};

use super::{score, train};
use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::{Sandbox, number};

/// Eight cubes, of which the mask lacks the first plane along x.
fn label([i, j, k]: [usize; 3]) -> f32 {
    (1 + i / 4 + 2 * (j / 4) + 4 * (k / 4)) as f32
}

#[test]
fn planted_voxels_are_found_and_the_model_brings_its_mask() {
    let grid = Grid::upright([8; 3], [-3.0, 3.0, 3.0], [12.0, 0.0, 0.0]);
    let mut cohort = Cohort::new(2, &[(15, 15); 2]);
    let sandbox = Sandbox::new();
    cohort.write_participants(&sandbox);
    let write = |path: &str, value: &dyn Fn(usize, [usize; 3]) -> f32| {
        let values = (0..grid.voxels()).map(|offset| value(offset, grid.voxel(offset)));
        sandbox.write(
            path,
            nifti::encode(&Image::new(grid.clone(), values.collect()), Storage::Float32),
        );
    };
    write("atlas.nii", &|_, voxel| label(voxel));
    write("mask.nii", &|_, [i, ..]| f32::from(i > 0));
    let is_planted = |[i, j, k]: [usize; 3]| i > 4 && (1..4).contains(&j) && k > 4;
    let noise = cohort.features(Effects { width: 512, site: 0.0, age: 0.0, ..NOISE });
    for (person, noise) in cohort.people.iter().zip(noise) {
        let loss = |voxel| 2.0 * f32::from(person.is_case() && is_planted(voxel));
        write(&format!("gm/{}.nii", person.id), &|offset, voxel| {
            9.0 + noise[offset] as f32 - loss(voxel)
        });
    }
    let blocks = r#"[modality.gm]
kind = "voxels"
path = "gm/{id}.nii"
mask = "mask.nii"
smooth_fwhm = 2
[model.gm]
modality = "gm"
learner = { kind = "svm" }
[model.few]
modality = "gm"
steps = [{ kind = "rank-sum", keep = 20 }]
learner = { kind = "weird" }
[evaluation.e]
scheme = "within-site"
folds = 3
[outputs]
atlas = "atlas.nii"
"#;
    train(&sandbox, "run", blocks);

    assert_eq!(sandbox.table("run/weights/gm/gm.regions.tsv")[0]["region"], "6");
    let regions = sandbox.table("run/weights/gm/gm.lei-regions.tsv");
    let first = regions.iter().filter(|row| row["rank"] == "1");
    let first: Vec<_> = first.map(|row| (row["site"].as_str(), row["region"].as_str())).collect();
    assert_eq!(first, [("all", "6"), ("s0", "6"), ("s1", "6")]);
    let cluster = &sandbox.table("run/weights/gm/gm.clusters.tsv")[0];
    assert_eq!([&cluster["sign"], &cluster["regions"]], ["negative", "100% 6"]);
    let peak = grid.nearest(["x", "y", "z"].map(|axis| number(cluster, axis))).unwrap();
    assert!(is_planted(peak) && number(cluster, "voxels") >= 20.0);
    for quantity in ["weight", "pattern"] {
        let map =
            nifti::read(&sandbox.path(&format!("run/weights/gm/gm.{quantity}.nii.gz"))).unwrap();
        assert!(map.grid.matches(&grid));
        for (offset, &value) in map.values.iter().enumerate() {
            let voxel = grid.voxel(offset);
            assert!((value == 0.0) == (voxel[0] == 0) && (value < 0.0 || !is_planted(voxel)));
        }
    }

    let mask = nifti::read(&sandbox.path("run/weights/few/gm.mask.nii.gz")).unwrap();
    assert_eq!(mask.values.iter().sum::<f32>(), 7.0 * 64.0);

    let before = score(&sandbox, "run/models/gm.model", "", &[]);
    assert!(
        before
            .iter()
            .zip(&cohort.people)
            .all(|(row, person)| (row["predicted"] == "1") == person.is_case())
    );
    fs::remove_file(sandbox.path("mask.nii")).unwrap();
    fs::rename(sandbox.path("gm"), sandbox.path("moved")).unwrap();
    let elsewhere =
        "[modality.gm]\nkind = \"voxels\"\npath = \"moved/{id}.nii\"\nsmooth_fwhm = 9\n";
    assert_eq!(score(&sandbox, "run/models/gm.model", elsewhere, &["--store", "fresh"]), before);
}

#[test]
fn a_planted_edge_is_found_in_tangent_space() {
    let mut cohort = Cohort::new(3, &[(12, 12); 3]);
    let sandbox = Sandbox::new();
    cohort.write_participants(&sandbox);
    let noise = cohort.features(Effects { width: 5 * 60, site: 0.0, age: 0.0, ..NOISE });
    for (person, noise) in cohort.people.iter().zip(noise) {
        let coupling = if person.is_case() { 0.4 } else { -0.4 };
        let volume =
            |x: &[f64]| format!("{},{},{},{},{}\n", x[0], x[1], x[2], x[3] + coupling * x[1], x[4]);
        let series: String = noise.chunks(5).map(volume).collect();
        sandbox.write(&format!("rois/{}.csv", person.id), format!("a,b,c,d,e\n{series}"));
    }
    let blocks = r#"[modality.fc]
kind = "connectivity"
timeseries = "rois/{id}.csv"
measure = "tangent"
[model.fc]
modality = "fc"
learner = { kind = "logistic", c = 1 }
[evaluation.e]
scheme = "leave-one-site-out"
"#;
    train(&sandbox, "all", blocks);
    let edges = sandbox.table("all/weights/fc/fc.edges.tsv");
    let strongest =
        edges.iter().max_by(|a, b| number(a, "weight").total_cmp(&number(b, "weight"))).unwrap();
    assert_eq!([&strongest["region_1"], &strongest["region_2"]], ["d", "b"]);
    let regions = sandbox.table("all/weights/fc/fc.regions.tsv");
    assert!(regions[..2].iter().all(|row| ["b", "d"].contains(&row["region"].as_str())));

    train(&sandbox, "two", &format!("sites = [\"s0\", \"s1\"]\n{blocks}"));
    let scored = score(&sandbox, "two/models/fc.model", "sites = [\"s2\"]", &[]);
    let evaluated =
        sandbox.table("all/predictions.tsv").into_iter().filter(|row| row["site"] == "s2");
    assert_eq!(scored.len(), 24);
    for (found, expected) in scored.iter().zip(evaluated) {
        assert!((number(found, "decision") - number(&expected, "decision")).abs() < 1e-3);
    }
}
