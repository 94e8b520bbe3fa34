//! A model of BOLD runs, applied to runs that lie elsewhere.

use std::fs;

use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image};

use super::{score, scoring, train};
use crate::evaluation::cohort::{Cohort, Effects, NOISE};
use crate::sandbox::{Sandbox, number};

const VOLUMES: usize = 40;

const BLOCKS: &str = r#"[bold.rest]
path = "runs/{id}.nii"
confounds = "runs/rp_{id}.txt"
mask = "mask.nii"
tr = 2
drop = 2
detrend = true
band = [0.01, 0.2]
scrub_fd = 0.5
[modality]
alff = { kind = "alff", bold = "rest" }
reho = { kind = "reho", bold = "rest" }
[model.m]
modality = ["alff", "reho"]
learner = { kind = "ridge" }
[evaluation.e]
scheme = "leave-one-site-out"
inner_folds = 3
"#;

const MODEL: &str = "two/models/m.model";
const LAST: &str = "sites = ['s2']\n";
const MOVED: &str =
    "path = 'moved/{id}.nii'\nconfounds = 'moved/rp_{id}.txt'\nmask = 'other.nii'\n";

/// Three sites, and a model trained on the first two. Everyone nods once.
fn trained() -> Sandbox {
    let grid = Grid::upright([4; 3], [3.0; 3], [0.0; 3]);
    let mut cohort = Cohort::new(4, &[(6, 6); 3]);
    let sandbox = Sandbox::new();
    cohort.write_participants(&sandbox);
    let write = |path: &str, values: Vec<f32>| {
        let image = Image { tr: Some(2.0), ..Image::new(grid.clone(), values) };
        sandbox.write(path, nifti::encode(&image, Storage::Float32));
    };
    write("mask.nii", (0..64).map(|offset| f32::from(offset % 4 > 0)).collect());
    write("other.nii", vec![1.0; 64]);
    let noise = cohort.features(Effects { width: 64 * VOLUMES, site: 0.0, age: 0.0, ..NOISE });
    let motion = (0..VOLUMES).map(|volume| format!("0 {} 0 0 0 0\n", u8::from(volume >= 20)));
    let motion: String = motion.collect();
    for (person, noise) in cohort.people.iter().zip(noise) {
        let gain = |offset: usize| 1.0 + f32::from(person.is_case() && offset % 64 < 16);
        let values = noise.iter().enumerate().map(|(at, &noise)| 100.0 + gain(at) * noise as f32);
        write(&format!("runs/{}.nii", person.id), values.collect());
        sandbox.write(&format!("runs/rp_{}.txt", person.id), &motion);
    }
    train(&sandbox, "two", &format!("sites = ['s0', 's1']\n{BLOCKS}"));
    sandbox
}

#[test]
fn runs_in_another_folder_are_cleaned_as_in_training() {
    let sandbox = trained();
    train(&sandbox, "all", BLOCKS);
    let mut evaluated = sandbox.table("all/predictions.tsv");
    evaluated.retain(|row| row["site"] == "s2");
    fs::rename(sandbox.path("runs"), sandbox.path("moved")).unwrap();
    fs::remove_file(sandbox.path("mask.nii")).unwrap();
    for blocks in [
        format!("{LAST}[bold.rest]\n{MOVED}drop = 9"),
        // One measure's run is that of all that shared it.
        format!(
            "{LAST}[bold.new]\n{MOVED}[modality.alff]\nkind = 'alff'\nbold = 'new'\nband = [0.02, 0.1]"
        ),
    ] {
        let scored = score(&sandbox, MODEL, &blocks, &["--store", "fresh"]);
        assert_eq!(scored.len(), 12);
        for (found, expected) in scored.iter().zip(&evaluated) {
            assert!((number(found, "decision") - number(expected, "decision")).abs() < 1e-4);
        }
    }
}

#[test]
fn runs_that_would_be_read_or_cleaned_otherwise_do_not_pass_in_silence() {
    let sandbox = trained();
    let here = MOVED.replace("moved", "runs");
    let with = |blocks: &str| scoring(&sandbox, MODEL, &format!("{LAST}{blocks}"), &[]);
    let unscrubbed = "[bold.rest]\npath = 'runs/{id}.nii'";
    sandbox.refuses(&with(unscrubbed), &["new.toml:", "`scrub_fd`", "add `confounds`"]);
    let apart = format!(
        "[bold.a]\n{here}[bold.b]\n{here}[modality]
        alff = {{ kind = 'alff', bold = 'a', band = [0.01, 0.2] }}
        reho = {{ kind = 'reho', bold = 'b' }}"
    );
    sandbox.refuses(&with(&apart), &["`a`, `b`", "give them one"]);

    let said = |blocks: String| sandbox.succeeds(&with(&blocks)).stderr;
    assert!(said(format!("[bold.rset]\n{MOVED}")).contains("no use for `rset`"));
    assert!(said(format!("[bold.rest]\n{here}")).contains("declared `tr = 2`"));
    assert!(!said(format!("[bold.rest]\n{here}tr = 2")).contains("declared"));
}
