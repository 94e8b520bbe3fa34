//! The size of the work is told, and input past a stated limit is refused in little memory.

use super::*;

#[track_caller]
fn refused_in_little_memory(sandbox: &Sandbox, phrase: &str) {
    sandbox.refuses_in_little_memory(&["check", "w.toml"], &[phrase]);
}

#[test]
fn workflows_past_the_limits() {
    let sandbox = study(&[]);
    let grid = format!("{:?}", (1..=3000).collect::<Vec<_>>());
    for (model, phrase) in [
        (format!("{MODEL}{}", "# comment\n".repeat(110_000)), "limit of 1 MiB"),
        (format!("{MODEL}permutations = 1000000000000\n"), "outside the limits"),
        (
            MODEL.replace("c = 1", &format!("kernel = \"rbf\", c = {grid}, gamma = {grid}")),
            "over the limit",
        ),
        (MODEL.replace("c = 1", &format!("c = {{ each = {grid} }}")), "limit of 2000"),
    ] {
        sandbox.write("w.toml", [COHORT, TABLE, &model].concat());
        refused_in_little_memory(&sandbox, phrase);
    }
}

#[test]
fn data_past_the_limits() {
    let sandbox = study(&[COHORT, TABLE]);
    std::fs::File::create(sandbox.path("t.csv")).unwrap().set_len(50 << 30).unwrap();
    refused_in_little_memory(&sandbox, "limit of 2 GiB");

    sandbox.write(
        "w.toml",
        [COHORT, "[modality.t]\nkind = \"array\"\npath = \"t.npy\"\nsubjects = \"people.csv\"\n"]
            .concat(),
    );
    sandbox.write("t.npy", arrays::npy("<f8", "(24, 20000001)", &[]));
    refused_in_little_memory(&sandbox, "at most 20000000 features");
    sandbox.write("t.npy", arrays::npy("<f8", "(24, 20000000)", &[]));
    refused_in_little_memory(&sandbox, "shorter than its header says");

    let people = |rows: usize, sites: usize| {
        "id,site,dx\n".to_owned()
            + &(0..rows).map(|at| format!("{at},s{},sz\n", at % sites)).collect::<String>()
    };
    sandbox.write("people.csv", people(200_001, 2));
    refused_in_little_memory(&sandbox, "limit of 200000");
    sandbox.write("people.csv", people(1001, 1001));
    refused_in_little_memory(&sandbox, "the limit is 1000");
}

#[test]
fn images_past_the_limits() {
    let sandbox = study(&[COHORT, "[modality.t]\nkind = \"voxels\"\npath = \"{id}.nii\"\n"]);
    (0..SUBJECTS).for_each(|at| sandbox.write(&format!("{}.nii", id(at)), image(at as u8)));
    for shape in [[3i16, 1000, 1000, 1000, 1], [4, 2, 2, 2, 10_001]] {
        let mut huge = image(0);
        huge[40..50].copy_from_slice(&shape.map(i16::to_le_bytes).concat());
        sandbox.write("001.nii", huge);
        refused_in_little_memory(&sandbox, "past the limits");
    }
}

#[test]
fn check_counts_a_fit_for_each_draw() {
    let model = MODEL.replace("c = 1 }", "c = 1 }\nthreshold = \"none\"");
    let drawing = model.replace("steps = [", "steps = [{ kind = \"downsample\", repeats = 7 }, ");
    for (model, fits) in [(model, "up to 3 fits"), (drawing, "up to 21 fits")] {
        let text = study(&[COHORT, TABLE, &model]).succeeds(&["check", "w.toml"]).stdout;
        assert!(text.contains(fits), "{text}");
    }
}
