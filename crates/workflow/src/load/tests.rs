//! Tests the loading of workflows that have faults, overrides for sites, or `each`.

use crate::Workflow;
use crate::data::Source;

const START: &str = r#"[cohort]
table = "p.tsv"
id = "id"
label = "dx"
case = "sz"
control = "hc"
[modality.t]
kind = "table"
path = "t.csv"
"#;

fn parse(rest: &str) -> Result<Workflow, Vec<String>> {
    Workflow::parse("w.toml", &format!("{START}{rest}")).map_err(|problems| problems.0)
}

#[track_caller]
fn assert_problems(rest: &str, expected: &[&str]) {
    let mut problems = parse(rest).unwrap_err();
    problems.dedup();
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, start) in problems.iter().zip(expected) {
        assert!(problem.starts_with(start), "{problem}\nshould start with\n{start}");
    }
}

#[test]
fn every_fault_is_reported_at_its_line() {
    assert_problems(
        r#"colums = ["a"]
max_missing = "half"
[modality.v]
kind = "voxel"
smooth_fwhm = "6"
path = "{id.nii"
[modality.a]
kind = "array"
[site.c.cohort]
where = { age = { mx = 3 } }
[site.c.modality.tt]
[evalution.e]
scheme = "pooled"
[model.m]
modality = "t"
learner = { kind = "svm" }
"#,
        &[
            "w.toml:10: modality.t.colums: unknown key `colums`; did you mean `columns`?",
            "w.toml:11: modality.t.max_missing: expected a number",
            "w.toml:12: modality.v: the braces in `{id.nii`",
            "w.toml:13: modality.v.kind: unknown value `voxel`; did you mean `voxels`?",
            "w.toml:14: modality.v.smooth_fwhm: expected a number",
            "w.toml:16: modality.a: the key `path` is missing",
            "w.toml:19: cohort.where.age.mx: unknown key `mx`; did you mean `max`?",
            "w.toml:20: site.c.modality.tt: there is no [modality.tt] to override",
            "w.toml:21: evalution: unknown key `evalution`; did you mean `evaluation`?",
        ],
    );
}

#[test]
fn bad_toml_names_its_line() {
    assert_problems("id = “a”\n", &["w.toml:10: this is not valid TOML"]);
    assert_problems("max_missing = nan\n", &["w.toml:10: modality.t.max_missing: this number"]);
}

#[test]
fn a_site_overrides_single_keys() {
    let workflow = parse(
        "drop = \"x\"\n[site.C.cohort]\ncase = 1\n[site.C.modality.t]\npath = \"c.csv\"\nunset = \"drop\"\n",
    )
    .unwrap();
    let data = workflow.data_at("c");
    assert_eq!(data.cohort.case.as_ref().unwrap().values[0].0, "1");
    assert_eq!(data.cohort.control, workflow.data.cohort.control);
    let Source::Table(table) = &data.modalities["t"].source else { panic!("not a table") };
    assert_eq!((table.path[0].as_str(), table.drop.len()), ("c.csv", 0));
    assert_eq!(workflow.data_at("d"), &workflow.data);
}

#[test]
fn each_multiplies_modalities_and_the_models_that_name_them() {
    let workflow = parse(
        r#"[modality.r]
kind = "regions"
path = "{id}.nii"
atlas = { each = ["atlases/aal.nii.gz", "cc200.nii"] }
smooth_fwhm = { each = { raw = 0, smooth = 6 } }
[model.m]
modality = { each = ["t", "r"] }
learner = { kind = "svm" }
[site.c.modality.r]
path = "c/{id}.nii"
"#,
    )
    .unwrap();
    let tags = ["aal-raw", "aal-smooth", "cc200-raw", "cc200-smooth"];
    assert!(workflow.data.modalities.keys().skip(1).eq(&tags.map(|tag| format!("r-{tag}"))));
    assert_eq!(workflow.campaigns["m"][..2], ["m-t", "m-r-aal-raw"]);
    assert_eq!(workflow.models["m-r-cc200-raw"].modality[..], ["r-cc200-raw"]);
    assert_eq!(workflow.locate(&["model", "m-t", "learner"]), "w.toml:17");
    assert!(workflow.data_at("c").templates().iter().all(|(_, path)| *path == "c/{id}.nii"));
}

#[test]
fn a_huge_campaign_is_refused_before_it_is_made() {
    let list = "{ each = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] }";
    let problems = parse(&format!("missing = [{}]\n", [list; 12].join(", "))).unwrap_err();
    assert!(problems[0].contains("limit of 2000"), "{problems:?}");
}

#[test]
fn the_schema_knows_every_kind_of_modality() {
    let schema = crate::json_schema();
    let kinds =
        schema["properties"]["modality"]["additionalProperties"]["anyOf"].as_array().unwrap();
    let (_each, kinds) = kinds.split_last().unwrap();
    assert_eq!(kinds.len(), 3 + crate::images::ImageModality::kinds().len());
    assert!(kinds.iter().all(|kind| kind["properties"]["max_missing"].is_object()));
}

#[test]
fn a_campaign_that_cannot_be_read_is_reported_and_not_planned() {
    let campaign = "[model.m]\nmodality = 't'\nkind = 'svm'\nlearner = { each = [{ kind = 'svm' }, { kind = 'ridge' }] }\n";
    let problems = parse(&format!("{campaign}[evaluation.e]\nscheme = 'pooled'\n")).unwrap_err();
    assert!(problems[0].contains("unknown key `kind`"), "{problems:#?}");
}
