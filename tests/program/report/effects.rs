//! `[effects.*]` blocks and tested patterns, from the workflow to the report.

use itertools::Itertools;
use orchestrator_imaging::surface::{Grayordinates, Hemisphere, Mesh, Structure, SurfaceFormat};
use orchestrator_imaging::{ImageReader, nifti};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::Value;

use crate::evaluation::cohort::{COHORT_BLOCK, Cohort, Effects, NOISE};
use crate::sandbox::{Sandbox, number, real_data, repository};

const TABLE: &str = "[modality.x]\nkind = 'table'\npath = 'x.csv'\n";

fn write_workflow(sandbox: &Sandbox, blocks: &str) {
    sandbox.write("workflow.toml", format!("name = 'test'\n{COHORT_BLOCK}{blocks}"));
}

/// Returns a study of the cohort in `tests/reference/effects.json`, and that file.
fn reference_study() -> (Sandbox, Value) {
    let text = std::fs::read_to_string(repository("tests/reference/effects.json")).unwrap();
    let (sandbox, all) = (Sandbox::new(), serde_json::from_str::<Value>(&text).unwrap());
    let mut people = "id\tsite\tdiagnosis\tage\tsex\tscore\n".to_owned();
    let mut features = format!("id,{}\n", (0..12).map(|feature| format!("f{feature}")).join(","));
    for row in 0..100 {
        let [site, case, age, sex, score] =
            ["site", "case", "age", "sex", "score"].map(|key| &all[key][row]);
        let diagnosis = if case == 1 { "patient" } else { "control" };
        people += &format!("p{row:03}\ts{site}\t{diagnosis}\t{age}\t{sex}\t{score}\n");
        let values = all["features"][row].as_array().unwrap().iter().join(",");
        features += &format!("p{row:03},{}\n", values.replace("null", ""));
    }
    sandbox.write("participants.tsv", people);
    sandbox.write("x.csv", features);
    (sandbox, all)
}

#[test]
fn effects_without_a_model_agree_with_statsmodels_and_pymare() {
    let (sandbox, expected) = reference_study();
    let blocks = |permutations: usize| {
        format!(
            "{TABLE}[effects.case]\nmodality = 'x'\ncovariates = ['age', 'sex', 'site']\npermutations = {permutations}
            [effects.score]\nmodality = 'x'\ncovariates = ['age', 'sex']\ntarget = 'score'\npermutations = 0"
        )
    };
    write_workflow(&sandbox, &blocks(100));
    assert!(sandbox.succeeds(&["check", "workflow.toml"]).stdout.contains("effects case: x in "));
    let printed = sandbox.succeeds(&["submit", "workflow.toml"]).stdout;
    assert!(printed.starts_with("Where do `patient` and `control` differ?\nIn "), "{printed}");
    assert!(printed.contains("Where do the scans vary with `score`?"), "{printed}");
    for name in ["case", "score"] {
        let rows = sandbox.table(&format!("results/effects/{name}/features.tsv"));
        assert_eq!(rows.len(), 12);
        for (feature, row) in rows.iter().enumerate() {
            let of = |key: &str| &expected[format!("{name}_{key}")][feature];
            let (overall, pooled) = (of("overall"), of("pooled"));
            let columns = ["n", "t", "p", "d", "p_fdr", "meta_d", "meta_low", "meta_high"];
            let values = [
                &overall[0],
                &overall[1],
                &overall[2],
                &overall[3],
                of("fdr"),
                &pooled[0],
                &pooled[1],
                &pooled[2],
            ];
            for (column, value) in columns.into_iter().zip(values) {
                assert!(
                    (number(row, column) - value.as_f64().unwrap()).abs() < 1e-5,
                    "{column}: {row:?}"
                );
            }
            assert!((100.0 * number(row, "i2") - pooled[4].as_f64().unwrap()).abs() < 1e-5);
            assert_eq!(row["p_fwe"] == "n/a", name == "score");
        }
    }
    let features = sandbox.table("results/effects/case/features.tsv");
    let passing =
        features.iter().filter(|row| number(row, "p_fwe") <= 0.05).map(|row| &row["feature"]);
    let findings = sandbox.table("results/effects/case/findings.tsv");
    assert_eq!(
        passing.sorted().collect_vec(),
        findings.iter().map(|row| &row["feature"]).sorted().collect_vec()
    );
    assert_eq!(sandbox.table("results/effects/case/sites.tsv").len(), 12 * 4);
    let page = sandbox.read("results/report.html");
    for phrase in
        ["site by site", "Participants by group", "Freedman and Lane", "Biological Reviews 82"]
    {
        assert!(page.contains(phrase), "{phrase}");
    }

    // More permutations cost only the new block and the table.
    write_workflow(&sandbox, &blocks(200));
    sandbox.succeeds(&["submit", "workflow.toml"]);
    assert_eq!(sandbox.json("results/run.json")["tasks"]["executed"], 2);
    sandbox.succeeds(&[
        "submit",
        "workflow.toml",
        "--out",
        "alone",
        "--store",
        "other",
        "--threads",
        "1",
    ]);
    let [resumed, alone] =
        ["results", "alone"].map(|out| sandbox.read(&format!("{out}/effects/case/features.tsv")));
    assert_eq!(resumed, alone);
}

#[test]
fn a_named_target_brings_its_column_and_its_conditions() {
    let (sandbox, all) = reference_study();
    let target = "[target.t]\ncolumn = 'score'\nwhere = { diagnosis = 'patient' }\n";
    write_workflow(
        &sandbox,
        &format!("{TABLE}{target}[effects.e]\nmodality = 'x'\ntarget = 't'\npermutations = 0"),
    );
    assert!(sandbox.succeeds(&["submit", "workflow.toml"]).stdout.contains("vary with `score`"));
    let patients = all["case"].as_array().unwrap().iter().filter(|case| *case == 1).count();
    assert_eq!(sandbox.json("results/run.json")["effects"]["e"]["subjects"], patients);
}

#[test]
fn a_block_that_cannot_work_is_refused_with_its_line() {
    let (sandbox, _) = reference_study();
    for (keys, phrase) in [
        ("modality = 'y'", "there is no [modality.y]"),
        ("modality = 'x'\ncovariates = ['diagnosis']", "`diagnosis` is the label"),
        ("modality = 'x'\ncovariates = ['height']", "height"),
        ("modality = 'x'\ncovariates = ['id']", "leave too little of the classes"),
        ("modality = 'x'\ncluster = 'tfce'", "have no neighbours; remove `cluster`"),
        ("modality = 'x'\npermutations = 10", "no p-value could reach 0.05"),
        ("modality = 'x'\ntarget = 'diagnosis'", "holds categories"),
        ("modality = 'x'\ntarget = 'age'\ncovariates = 'age'", "`age` is the target"),
        ("modality = 'x'\nsites = ['s9']", "no site `s9`"),
    ] {
        write_workflow(&sandbox, &format!("{TABLE}[effects.e]\n{keys}"));
        sandbox.refuses(&["check", "workflow.toml"], &["workflow.toml:", phrase]);
    }
}

/// Writes a map for each person, by `write`, in which cases are higher in the features `planted`.
fn write_maps(
    cohort: &Cohort,
    width: usize,
    planted: impl Fn(usize) -> bool,
    write: impl Fn(&str, Vec<f32>),
) {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for person in &cohort.people {
        let effect = |feature| 1.5 * f32::from(person.is_case() && planted(feature));
        let values =
            (0..width).map(|feature| 10.0 + effect(feature) + rng.sample::<f32, _>(StandardNormal));
        write(&person.id, values.collect());
    }
}

#[test]
fn voxel_maps_hold_p_values_of_one_outside_the_mask_and_noise_gives_no_cluster() {
    let (cohort, sandbox) = (Cohort::new(1, &[(15, 15); 2]), Sandbox::new());
    cohort.write_participants(&sandbox);
    let grid = orchestrator_imaging::Grid::upright([10; 3], [-4.0, 4.0, 4.0], [18.0, -18.0, -18.0]);
    let image = |values| {
        nifti::encode(
            &orchestrator_imaging::Image::new(grid.clone(), values),
            nifti::Storage::Float32,
        )
    };
    let is_planted = |at: usize| grid.voxel(at).iter().all(|index| (1..4).contains(index));
    write_maps(&cohort, 1000, is_planted, |id, values| {
        sandbox.write(&format!("{id}.nii"), image(values))
    });
    sandbox.write("mask.nii", image((0..1000).map(|at| f32::from(at < 900)).collect()));
    write_workflow(
        &sandbox,
        "[modality.x]\nkind = 'voxels'\npath = '{id}.nii'\nmask = 'mask.nii'
        [effects]
        x = { modality = 'x', cluster = 'tfce', permutations = 100 }
        age = { modality = 'x', cluster = 'tfce', permutations = 100, target = 'age', covariates = 'diagnosis' }",
    );
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let map = |name: &str| {
        nifti::read(&sandbox.path(&format!("results/effects/x/{name}.nii.gz"))).unwrap().values
    };
    let [t, p, p_fwe] = ["t", "p_tfce", "p_fwe"].map(map);
    assert!((900..1000).all(|at| t[at] == 0.0 && p[at] == 1.0 && p_fwe[at] == 1.0));
    assert!((0..1000).filter(|&at| is_planted(at)).all(|at| t[at] > 2.0 && p[at] <= 0.05));
    let peak = &sandbox.table("results/effects/x/findings.tsv")[0];
    assert!(
        number(peak, "size") >= 27.0 && number(peak, "x") > 0.0 && number(peak, "y") < 0.0,
        "{peak:?}"
    );
    assert!(sandbox.table("results/effects/age/findings.tsv").is_empty());
    assert!(
        sandbox
            .read("results/report.html")
            .contains("The anatomy is the study&#39;s mean <i>x</i>")
    );
    assert!(!sandbox.path("results/figures/effects.age.findings.svg").exists());
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn vertices_are_enhanced_along_their_mesh_and_named_by_its_annotation() {
    let (cohort, sandbox) = (Cohort::new(1, &[(10, 10); 2]), Sandbox::new());
    cohort.write_participants(&sandbox);
    let folder = real_data("surfaces/fsaverage5");
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    let count = Mesh::parse(&read("fsa5_lh")).unwrap().points.len();
    let annotation = read("fsa5_lh_aparc.annot");
    let labels = ImageReader::of_contents("lh.aparc.annot", &[&annotation])
        .unwrap()
        .into_labels(None)
        .unwrap();
    let name_at = |vertex: usize| labels.names.get(&(*labels.values.get(vertex)? as i64));
    let structures = Hemisphere::BOTH.map(|side| Structure::cortex(side, count)).into();
    let vertices = Grayordinates { structures, grid: None, format: SurfaceFormat::Gifti };
    let is_planted = |vertex| name_at(vertex).is_some_and(|name| name == "lh_insula");
    write_maps(&cohort, 2 * count, is_planted, |id, values| {
        vertices
            .encode(&values, 0.0)
            .into_iter()
            .for_each(|(ending, bytes)| sandbox.write(&format!("{id}.{ending}"), bytes));
    });
    let folder = folder.display();
    write_workflow(
        &sandbox,
        &format!(
            "[modality.x]\nkind = 'voxels'\npath = '{{id}}.?h.func.gii'
            [effects.x]\nmodality = 'x'\ncluster = 'tfce'\npermutations = 50
            [outputs]\nmesh = '{folder}/fsa5_?h'\nannotation = '{folder}/fsa5_?h_aparc.annot'"
        ),
    );
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let peak = &sandbox.table("results/effects/x/findings.tsv")[0];
    let planted = (0..count).filter(|&vertex| is_planted(vertex)).count() as f64;
    assert!(
        peak["region"] == "lh_insula" && (number(peak, "size") / planted - 1.0).abs() < 0.2,
        "{peak:?}"
    );
    assert!(sandbox.path("results/effects/x/p_tfce.rh.func.gii").exists());
    assert!(sandbox.read("results/figures/effects.x.findings.svg").contains("Left, lateral"));
}

#[test]
fn a_pattern_is_tested_and_a_model_at_chance_is_not_interpreted() {
    let blocks = "[model.x]\nmodality = 'x'\nsteps = [{ kind = 'combat', covariates = ['age'] }, { kind = 'residualize', covariates = ['age'] }]
        learner = { kind = 'svm' }\n[evaluation.e]\nscheme = 'leave-one-site-out'\ninner_folds = 3\npermutations = 50";
    let mut cohort = Cohort::new(3, &[(25, 25); 3]);
    let sandbox = cohort.sandbox(NOISE);
    write_workflow(&sandbox, &format!("{TABLE}{blocks}"));
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let page = sandbox.read("results/report.html");
    assert!(page.contains("what it uses is not interpreted") && !page.contains("Features of"));

    let mut features = cohort.features(Effects { site: 0.3, ..NOISE });
    for (person, row) in cohort.people.iter().zip(&mut features) {
        row[..3].iter_mut().for_each(|value| *value += 2.0 * f64::from(person.is_case()));
    }
    cohort.write_features(&sandbox, "x", &features);
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let findings = sandbox.table("results/weights/x/x.tested-pattern/findings.tsv");
    assert_eq!(
        findings.iter().map(|row| &row["feature"]).sorted().collect_vec(),
        ["f0", "f1", "f2"]
    );
    assert!(
        sandbox.json("results/run.json")["patterns"][0]["reproducibility"].as_f64() > Some(0.4)
    );
    assert!(sandbox.read("results/report.html").contains("targets, 3 of 30 features"));
}

/// Returns the share of cohorts without any disease in which a feature of the pattern passes.
fn pattern_error(cohorts: u64, width: usize) -> f64 {
    let blocks = "[model.x]\nmodality = 'x'\nsteps = [{ kind = 'combat', covariates = ['age'] }, { kind = 'standardize' }]
        learner = { kind = 'ridge', alpha = 100 }\n[evaluation.e]\nscheme = 'pooled'\nfolds = 2
        [outputs]\npattern_permutations = 39\nmodels = false\nsite_predictability = false";
    let errs = |seed: &u64| {
        let mut cohort = Cohort::new(*seed, &[(10, 25), (20, 20), (25, 10)]);
        let sandbox = cohort.sandbox(Effects { width, site: 0.5, age: 0.3, ..NOISE });
        write_workflow(&sandbox, &format!("{TABLE}{blocks}"));
        sandbox.succeeds(&["submit", "workflow.toml"]);
        !sandbox.table("results/weights/x/x.tested-pattern/findings.tsv").is_empty()
    };
    (0..cohorts).filter(errs).count() as f64 / cohorts as f64
}

#[test]
#[ignore = "a simulation that takes minutes"]
fn the_test_of_a_pattern_errs_in_one_null_cohort_of_twenty() {
    for width in [5, 1000] {
        let share = pattern_error(150, width);
        println!("{width} features: {share:.3}");
        assert!(share < 0.11, "{share}");
    }
}

#[test]
fn init_writes_effects_and_proposes_the_anatomy_that_is_installed() {
    let sandbox = Cohort::new(1, &[(15, 15); 2]).sandbox(NOISE);
    let installed = Sandbox::new();
    installed.write("data/standard/MNI152_T1_1mm_brain.nii.gz", "-");
    // TemplateFlow has not downloaded this one.
    let template = "tpl-MNI152NLin2009cAsym";
    installed.write(&format!("{template}/{template}_res-01_desc-brain_T1w.nii.gz"), "");
    for file in ["surf/?h.inflated", "surf/?h.sulc", "label/?h.aparc.annot"] {
        for side in ["l", "r"] {
            installed.write(&format!("subjects/fsaverage5/{}", file.replace('?', side)), "-");
        }
    }
    let homes =
        ["FSLDIR", "FREESURFER_HOME", "TEMPLATEFLOW_HOME"].map(|name| (name, installed.path("")));
    assert!(
        sandbox
            .command(&["init", ".", "--out", "w.toml"])
            .envs(homes)
            .output()
            .unwrap()
            .status
            .success()
    );
    let workflow = sandbox.read("w.toml");
    let line =
        |start: &str| workflow.lines().find(|line| line.starts_with(start)).unwrap_or_default();
    assert!(
        workflow.contains("[effects.x]\nmodality = \"x\"\ncovariates = [\"age\", \"sex\"]"),
        "{workflow}"
    );
    assert!(line("# underlay = ").contains("MNI152_T1_1mm_brain"), "{workflow}");
    assert!(line("annotation = ").contains("fsaverage5/label/?h.aparc.annot"), "{workflow}");
}
