//! Tests the extraction of features from images, time series and matrices.

mod analytic;
mod bids;
mod coverage;
mod formats;
mod pitfalls;
mod references;
mod regional;
mod runs;
mod surfaces;
mod version_1;

use std::fs;

use ndarray::{Array2, ArrayView1};
use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::sandbox::{Ran, Row, Sandbox};

const EXTRACT: [&str; 4] = ["extract", "workflow.toml", "--out", "out"];

/// A folder with a small cohort table, to which a test adds the subjects' files.
struct Study(Sandbox);

impl Study {
    fn new(ids: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let groups = ["patient", "control"].into_iter().cycle();
        let rows: String =
            ids.iter().zip(groups).map(|(id, group)| format!("{id}\t{group}\n")).collect();
        sandbox.write("participants.tsv", format!("id\tgroup\n{rows}"));
        Self(sandbox)
    }

    /// Writes `workflow.toml`. `blocks` may begin with more keys of `[cohort]`.
    fn workflow(&self, blocks: &str) -> &Self {
        let cohort = "name = 'images'\n[cohort]\ntable = 'participants.tsv'\nid = 'id'\n\
                      label = 'group'\ncase = 'patient'\ncontrol = 'control'\n";
        self.0.write("workflow.toml", format!("{cohort}{blocks}"));
        self
    }

    fn image(&self, name: &str, image: &Image) {
        let encode = if name.ends_with(".gz") { nifti::encode_gzip } else { nifti::encode };
        self.0.write(name, encode(image, Storage::Float32));
    }

    #[track_caller]
    fn extract(&self) -> Ran {
        self.0.succeeds(&EXTRACT)
    }

    #[track_caller]
    fn refuses(&self, phrases: &[&str]) {
        self.0.refuses(&EXTRACT, phrases);
    }

    fn features(&self, modality: &str) -> Array2<f32> {
        ndarray_npy::read_npy(self.0.path(&format!("out/{modality}.npy"))).unwrap()
    }

    fn subjects(&self, modality: &str) -> Vec<String> {
        let rows = self.0.table(&format!("out/{modality}.subjects.tsv"));
        rows.iter().map(|row| row["id"].clone()).collect()
    }

    /// Returns a subject's first row in one of the tables that `extract` wrote.
    #[track_caller]
    fn row(&self, table: &str, id: &str) -> Row {
        self.0.table(&format!("out/{table}")).into_iter().find(|row| row["id"] == id).unwrap()
    }

    fn copy(&self, from: &std::path::Path, name: &str) {
        self.0.write(name, fs::read(from).unwrap());
    }
}

/// Returns a grid of 8 × 7 × 6 voxels of 3 mm, with x from −10.5 to 10.5.
fn grid() -> Grid {
    Grid::upright([8, 7, 6], [3.0; 3], [-10.5, -9.0, -7.5])
}

/// Makes an image with a TR of 2 s, whose values are a function of the volume's index and the world
/// position.
fn paint(grid: &Grid, volumes: usize, mut value: impl FnMut(usize, [f64; 3]) -> f64) -> Image {
    let samples = (0..volumes).flat_map(|t| (0..grid.voxels()).map(move |offset| (t, offset)));
    let values = samples.map(|(t, offset)| value(t, grid.world(grid.voxel(offset))) as f32);
    Image { tr: Some(2.0), ..Image::new(grid.clone(), values.collect()) }
}

/// Makes an image of noise. A world position gets the same value on any grid whose voxels are among
/// those of [`grid`].
fn noise(on: &Grid, volumes: usize, seed: u64) -> Image {
    let (whole, mut random) = (grid(), ChaCha8Rng::seed_from_u64(seed));
    let draws = paint(&whole, volumes, |_, _| random.random_range(90.0..110.0));
    paint(on, volumes, |t, at| draws.volume(t)[whole.offset(whole.nearest(at).unwrap())].into())
}

/// Makes an atlas of three slabs, which are labelled 1, 7 and 2 from left to right.
fn atlas(on: &Grid) -> Image {
    paint(on, 1, |_, [x, _, _]| match x {
        ..-3.0 => 1.0,
        ..6.0 => 7.0,
        _ => 2.0,
    })
}

/// Makes a mask that is not symmetric, so that a flipped axis changes the result.
fn mask(on: &Grid) -> Image {
    paint(on, 1, |_, [x, y, _]| f64::from(x > -9.0 && y < 7.5))
}

/// Asserts that the values differ by at most 1e-4 times the largest expected value, and that they
/// are missing in the same places.
#[track_caller]
fn assert_close(what: &str, ours: ArrayView1<f32>, expected: ArrayView1<f32>) {
    assert_eq!(ours.len(), expected.len(), "{what}");
    let tolerance = 1e-4 * expected.fold(0.0, |largest, value| value.abs().max(largest));
    for (at, (ours, expected)) in ours.iter().zip(expected).enumerate() {
        let agree = (ours - expected).abs() <= tolerance || (ours.is_nan() && expected.is_nan());
        assert!(agree, "{what}, feature {at}: {ours} against {expected}");
    }
}
