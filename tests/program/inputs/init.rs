//! Tests the way from `init` to `check` to a report.

use orchestrator_imaging::nifti::{self, Storage};
use orchestrator_imaging::{Grid, Image};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cohort::part;
use super::*;
use crate::sandbox::{number, real_data, repository};

const CHECK: [&str; 2] = ["check", "workflow.toml"];

/// Runs `init`, and answers its questions in order.
#[track_caller]
pub(super) fn init(path: &str, sandbox: &Sandbox, answers: &[&str]) -> String {
    sandbox.succeeds(&["init", path]);
    let mut workflow = sandbox.read("workflow.toml");
    assert_eq!(workflow.matches("\"TODO\"").count(), answers.len(), "{workflow}");
    if !answers.is_empty() {
        sandbox.refuses(&CHECK, &["TODO"]);
    }
    for answer in answers {
        workflow = workflow.replacen("\"TODO\"", answer, 1);
    }
    sandbox.write("workflow.toml", &workflow);
    workflow
}

/// Returns the cases, controls and others that `check` counts.
#[track_caller]
fn classes(sandbox: &Sandbox) -> Vec<usize> {
    let text = sandbox.succeeds(&CHECK).stdout;
    let totals = text.lines().find_map(|line| line.trim().strip_prefix("all ")).unwrap();
    totals.split_whitespace().map(|count| count.parse().unwrap()).collect()
}

/// Returns the number of people behind each headline, except those of the repeated splits.
#[track_caller]
pub(super) fn report(sandbox: &Sandbox) -> Vec<usize> {
    let workflow = sandbox.read("workflow.toml");
    assert!(workflow.contains("\npermutations = 1000"), "{workflow}");
    sandbox.write("quick.toml", workflow.replace("permutations = 1000", "permutations = 0"));
    sandbox.succeeds(&["submit", "quick.toml", "--out", "r"]);
    assert!(sandbox.read("r/report.html").contains("<svg"));
    let headlines = sandbox.table("r/summary.tsv").into_iter().filter(|row| row["test"] == "all");
    let headlines = headlines.filter(|row| row["evaluation"] != "repeated");
    headlines.map(|row| number(&row, "n") as usize).collect()
}

#[test]
fn a_folder_of_tables_and_time_series_reaches_a_report() {
    let sandbox = Sandbox::new();
    sandbox.write("data/people.csv", people());
    sandbox.write("data/t.csv", with_column(&features(), "note", |_| "fine".to_owned()));
    (0..SUBJECTS)
        .for_each(|at| sandbox.write(&format!("data/{}/sub-{}.1D", site(at), id(at)), series(at)));
    let workflow = init("data", &sandbox, &[]);
    for line in [
        "case = \"sz\"",
        "learner = { kind = \"ridge\", class_weight = \"none\" }",
        "[evaluation.repeated]",
        "drop = [\"note\"]",
        "timeseries = \"data/{site}/sub-{id}.1D\"",
        "\"combat\", covariates = [\"age\", \"sex\"]",
    ] {
        assert!(workflow.contains(line), "{workflow}");
    }
    assert_eq!(report(&sandbox), [SUBJECTS; 4]);
    sandbox.refuses(&["init", "data"], &["workflow.toml exists"]);
    sandbox.succeeds(&["init", ".", "--out", "again.toml"]);
    assert!(!sandbox.read("again.toml").contains("predictions"));
}

#[test]
fn an_odd_cell_changes_no_recipe_in_silence() {
    let sandbox = study(&[]);
    sandbox.write("people.csv", set(&set(&people(), (1, 3), "89+"), (2, 4), "male"));
    sandbox.write("t.csv", set(&set(&features(), (3, 1), "failed"), (4, 2), "-9999.0"));
    sandbox.write("u.csv", features() + "see the lab book\n");
    let told = sandbox.succeeds(&["init", "."]).stderr;
    for phrase in ["`sex` is no covariate, as it holds `F`, `M`, `male`", "u.csv:26"] {
        assert!(told.contains(phrase), "{told}");
    }
    assert!(sandbox.read("workflow.toml").contains("missing = [\"-9999\"]"));
    sandbox.refuses(&CHECK, &["`89+`", "`failed`"]);
}

#[test]
fn numeric_labels_are_never_guessed() {
    let sandbox = study(&[]);
    sandbox.write("people.csv", people().replace("sz", "1").replace("hc", "0"));
    let workflow = init("people.csv", &sandbox, &["0", "1"]);
    assert!(workflow.contains("\"0\" (12), \"1\" (12)"), "{workflow}");
    assert_eq!(classes(&sandbox), [12, 12, 0]);
}

#[test]
fn motion_and_quality_are_declared_and_removed_and_are_no_features() {
    let sandbox = study(&[]);
    let number = |step: usize| move |at: usize| format!("{}.5", 10 + at * step % 17);
    sandbox.write("people.csv", with_column(&people(), "func_mean_fd", number(3)));
    let columns = [("lhSurfaceHoles", 5), ("eTIV", 7), ("emotion_network", 11), ("cst_fd", 13)];
    let table = columns
        .iter()
        .fold(features(), |table, &(name, step)| with_column(&table, name, number(step)));
    sandbox.write("t.csv", table.replacen("id,", "SubjID,", 1));
    let workflow = init("people.csv", &sandbox, &[]);
    let confounds = r#"["age", "sex", "func_mean_fd", "lhSurfaceHoles"]"#;
    for line in [
        r#"drop = ["lhSurfaceHoles", "eTIV"]"#.to_owned(),
        format!("\"residualize\", covariates = {confounds}"),
        format!("confounds = {confounds}"),
    ] {
        assert!(workflow.contains(&line), "{workflow}");
    }
    assert_eq!(report(&sandbox), [SUBJECTS; 2]);
}

#[test]
fn a_cohort_in_several_files_is_taken_whole() {
    let (everything, measures) = (&[0, 1, 2, 3, 4][..], &[0, 1, 2, 3, 4, 5, 6][..]);
    type Chooses = fn(usize) -> bool;
    let rows: [(&str, Chooses); 4] = [
        ("a", |at| at < 12),
        ("b", |at| at >= 12),
        ("sz", |at| at % 2 == 0),
        ("hc", |at| at % 2 == 1),
    ];
    let [by_site, by_class] = [&rows[..2], &rows[2..]];
    for (files, columns, pattern) in [
        (by_site, everything, "participants_*.csv"),
        (by_site, &[0, 2, 3, 4], "*/participants.csv"),
        (by_class, everything, "*.csv"),
    ] {
        let sandbox = Sandbox::new();
        for &(name, has) in files {
            sandbox.write(&pattern.replace('*', name), part(&people(), has, columns));
            sandbox.write(&format!("{name}/t.csv"), part(&features(), has, measures));
        }
        let workflow = init(".", &sandbox, &[]);
        assert!(workflow.contains("unseen_site") && workflow.contains("\"age\""), "{workflow}");
        assert_eq!(workflow.matches("\n[modality").count(), 1, "{workflow}");
        sandbox.succeeds(&["extract", "workflow.toml", "--out", "x"]);
        let values: Array2<f64> = ndarray_npy::read_npy(sandbox.path("x/t.npy")).unwrap();
        assert_eq!(values, all_values(), "{workflow}");
    }

    let sandbox = study(&[]);
    sandbox.write("people.csv", part(&people(), |_| true, &[0, 2]));
    sandbox.write("demographics.csv", part(&people(), |_| true, &[0, 1, 3, 4]));
    sandbox.write("people_old.csv", part(&people(), |at| at < 20, &[0, 2]));
    let workflow = init(".", &sandbox, &[]);
    assert!(workflow.contains(r#"table = ["people.csv", "demographics.csv"]"#), "{workflow}");
    assert_eq!(report(&sandbox), [SUBJECTS; 2]);
}

#[test]
fn repeated_people_are_grouped_and_one_of_their_visits_is_chosen() {
    let sandbox = study(&[]);
    let person = |at: usize| format!("p{}", at / 4 * 2 + at % 2);
    sandbox.write("people.csv", with_column(&people(), "participant_id", person));
    assert!(init(".", &sandbox, &[]).contains("\ngroup_by = \"participant_id\""));
    assert_eq!(classes(&sandbox), [12, 12, 0]);

    let sandbox = study(&[]);
    let visit = |name: &'static str| with_column(&features(), "session", |_| name.to_owned());
    sandbox.write("t.csv", visit("ses-2") + &visit("ses-1"));
    assert!(init(".", &sandbox, &[]).contains(r#"where = { "session" = "ses-1" }"#));
    assert_eq!(classes(&sandbox), [12, 12, 0]);
}

#[test]
fn a_column_of_text_can_hold_ids_whatever_its_name() {
    let sandbox = Sandbox::new();
    sandbox
        .write("people.csv", part(&people(), |_| true, &[5, 2]).replace("name", "freesurferfile"));
    assert!(init("people.csv", &sandbox, &[]).contains("id = \"freesurferfile\""));
}

/// Writes a run of noise with its mask and confounds, as fMRIPrep names them.
fn write_run(sandbox: &Sandbox, subject: usize, session: &str, task: &str) {
    const VOLUMES: usize = 80;
    let (subject, mut random) = (id(subject), ChaCha8Rng::seed_from_u64(subject as u64));
    let run = format!(
        "bids/derivatives/fmriprep/sub-{subject}/ses-{session}/func/sub-{subject}_ses-{session}_task-{task}"
    );
    let grid = Grid::upright([4; 3], [4.0; 3], [0.0; 3]);
    let noise = (0..VOLUMES * grid.voxels()).map(|_| 100.0 + random.random::<f32>()).collect();
    let bold = Image { tr: Some(2.0), ..Image::new(grid.clone(), noise) };
    let mask = Image::new(grid.clone(), vec![1.0; grid.voxels()]);
    for space in ["T1w", "MNI152NLin6Asym_res-2"] {
        for (name, image) in [("preproc_bold", &bold), ("brain_mask", &mask)] {
            let bytes = nifti::encode_gzip(image, Storage::Float32);
            sandbox.write(&format!("{run}_space-{space}_desc-{name}.nii.gz"), bytes);
        }
    }
    let header = "csf\twhite_matter\ttrans_x\ttrans_y\ttrans_z\trot_x\trot_y\trot_z\n";
    let row = |_| [(); 8].map(|()| (random.random::<f64>() / 100.0).to_string()).join("\t") + "\n";
    let confounds = header.to_owned() + &(0..VOLUMES).map(row).collect::<String>();
    sandbox.write(&format!("{run}_desc-confounds_timeseries.tsv"), confounds);
}

#[test]
fn an_fmriprep_folder_reaches_a_report() {
    let sandbox = Sandbox::new();
    let participants = edit(&people(), |row, column, id| {
        (column == 0).then(|| if row == 0 { "participant_id".into() } else { format!("sub-{id}") })
    });
    sandbox.write("bids/participants.tsv", participants.replace(',', "\t"));
    // Each site has its own name for the one session.
    (0..SUBJECTS).for_each(|at| write_run(&sandbox, at, site(at), "rest"));
    write_run(&sandbox, 0, "a", "nback");
    let workflow = init("bids/derivatives/fmriprep", &sandbox, &[]);
    for line in [
        "table = \"bids/participants.tsv\"",
        "fmriprep = \"bids/derivatives/fmriprep\"",
        "task = \"rest\"",
        "space = \"MNI152NLin6Asym\"",
        "entities.res = \"2\"",
    ] {
        assert!(workflow.contains(line), "{workflow}");
    }
    assert_eq!(classes(&sandbox), [12, 12, 0]);
    assert_eq!(report(&sandbox), [SUBJECTS; 4]);

    (1..SUBJECTS).for_each(|at| write_run(&sandbox, at, "later", "rest"));
    let told = sandbox.succeeds(&["init", "bids", "--out", "again.toml"]).stderr;
    assert!(told.contains("`session` is \"later\": 23 of 24 subjects have it"), "{told}");
}

#[test]
fn shells_get_completions() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            Sandbox::new().succeeds(&["completions", shell]).stdout.contains("allow-anatomical")
        );
    }
}

fn real(path: &str, answers: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    init(real_data(path).to_str().unwrap(), &sandbox, answers);
    sandbox
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn public_participants_tables_pass_check() {
    for (study, answers, expected) in [
        ("ds000030", &["\"SCHZ\""][..], [50, 130, 92]),
        ("ds000115", &["\"SCZ\""], [23, 20, 56]),
        ("ds000171", &[], [19, 20, 0]),
        ("ds002748", &[], [51, 21, 0]),
    ] {
        let sandbox = real(&format!("side_files/bids/{study}/participants.tsv"), answers);
        assert_eq!(classes(&sandbox), expected, "{study}");
        assert!(
            !sandbox.read("workflow.toml").contains("\n[modality"),
            "symptom scores are no features"
        );
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn public_single_site_studies_reach_a_report() {
    for (path, answers, expected, tested) in [
        ("cobre", &[][..], [72, 74, 0], &[142][..]),
        ("mlmh_schizophrenia/Chapter_19_data.csv", &[], [372, 368, 0], &[697]),
        ("enigma_example", &[], [10, 10, 0], &[20, 20, 20]),
    ] {
        let sandbox = real(path, answers);
        assert_eq!(classes(&sandbox), expected, "{path}");
        assert_eq!(report(&sandbox), tested, "{path}");
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn cobres_compressed_array_is_joined_by_id() {
    let cohort = "[cohort]\ntable = \"COBRE_phenotypic_data.csv\"\nid = \"ID\"\n";
    let sandbox = study(&[
        cohort,
        "[modality.t]\nkind = \"array\"\npath = \"COBRE_features.npz\"\nsubjects = \"Target.csv\"\nmax_missing = 1\n",
    ]);
    sandbox.succeeds(&[
        "extract",
        "w.toml",
        "--out",
        "x",
        "--data",
        real_data("cobre").to_str().unwrap(),
    ]);
    let values: Array2<f64> = ndarray_npy::read_npy(sandbox.path("x/t.npy")).unwrap();
    assert_eq!(values.dim(), (146, 2016));
    assert_eq!(
        values.rows().into_iter().filter(|row| row.iter().any(|value| value.is_nan())).count(),
        5
    );
}

/// This follows the tutorial's commands, and its workflow.
#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn abide_goes_through_the_tutorial() {
    let sandbox = real("abide1", &["1", "2"]);
    assert_eq!(classes(&sandbox), [505, 530, 0]);
    // All twenty sites and seven modalities would take minutes; one table shows that the recipe runs.
    let whole = sandbox.read("workflow.toml");
    let small = whole
        .replace("\npermutations", "\nmodels = [\"aseg\"]\npermutations")
        .replace("# where", "sites = [\"KKI\", \"OLIN\", \"YALE\"]\n#");
    let is_needed = |block: &&str| {
        !(block.contains("[model.") || block.contains("[effects.")) || block.contains(".aseg]")
    };
    sandbox.write(
        "workflow.toml",
        small.split("\n\n").filter(is_needed).collect::<Vec<_>>().join("\n\n"),
    );
    // One of these sites' 138 subjects lacks `func_mean_fd`.
    assert_eq!(report(&sandbox), [137, 137]);

    let tutorial = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let blocks = |language: &'static str| {
        tutorial.split("```").filter_map(move |block| block.strip_prefix(language))
    };
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(real_data("abide1"), sandbox.path("abide")).unwrap();
    sandbox.write("first.toml", blocks("toml").next().unwrap());
    // The part on FreeSurfer works in another folder, which ABIDE does not have.
    for command in blocks("sh")
        .filter(|block| !block.contains("cd study"))
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("orchestrator "))
        .filter(|line| !line.contains("workflows/"))
    {
        sandbox.succeeds(&command.split_whitespace().collect::<Vec<_>>());
    }
    let summary = sandbox.table("results/summary.tsv");
    let headline = summary.iter().find(|row| row["test"] == "all").unwrap();
    assert_eq!(number(headline, "n"), 400.0);
    assert!(number(headline, "balanced_accuracy") > 0.55);
}

#[test]
fn without_a_diagnosis_the_draft_predicts_age() {
    let sandbox = Sandbox::new();
    let row = |at: usize| format!("{},{},{}\n", id(at), site(at), 20 + at * 7 % 40);
    let rows: String = (0..SUBJECTS).map(row).collect();
    sandbox.write("data/participants.csv", format!("id,site,age\n{rows}"));
    sandbox.write("data/t.csv", features());
    let workflow = init("data", &sandbox, &[]);
    assert!(workflow.contains("\n[target.age]") && !workflow.contains("\"combat\""), "{workflow}");
    assert_eq!(report(&sandbox)[0], SUBJECTS);
}
