//! These tests plan evaluations on made-up cohorts, without any features.

use itertools::Itertools;
use orchestrator_learn::pipeline::SourceShape;
use orchestrator_learn::split::{InnerSplitter, Sampler, Splitter};
use orchestrator_task::Failure;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cell, Class, Cohort, Subject, SubjectIndex};

use super::{Available, EvaluationPlan, Experiment, SplitFiles};

/// Each site is given as its numbers of controls and cases. Neighbours in the table are of one family.
pub fn cohort(sites: &[(usize, usize)]) -> Cohort {
    let mut subjects = Vec::new();
    for (site, &(controls, cases)) in sites.iter().enumerate() {
        for place in 0..controls + cases {
            let class = if place < controls { Class::Control } else { Class::Case };
            let family = Cell::Category(format!("{site}-{}", place / 2));
            let age = Cell::Number(20.0 + (place * 7 % 41) as f64);
            subjects.push(Subject {
                site: format!("s{site}"),
                id: format!("{place:04}"),
                group: None,
                contrast_groups: Default::default(),
                classes: [(String::new(), class)].into(),
                columns: [("family".to_owned(), family), ("age".to_owned(), age)].into(),
            });
        }
    }
    Cohort { subjects, repeats: Vec::new() }
}

/// Returns a workflow with a model of each of the modalities `x` and `y`, and then `more`.
pub fn workflow(more: &str) -> Workflow {
    let start = r#"
        cohort = { table = "people.tsv", id = "id", site = "site", label = "group", case = "patient", control = "control" }
        statistics = { confounds = ["age"] }
        modality.x = { kind = "table", path = "x.tsv" }
        modality.y = { kind = "table", path = "y.tsv" }
        [model.x]
        modality = "x"
        learner = { kind = "svm" }
        [model.y]
        modality = "y"
        learner = { kind = "svm" }
    "#;
    Workflow::parse("w.toml", &format!("{start}\n{more}")).unwrap()
}

/// Everyone has the modality `x`, and every fourth subject lacks `y`.
pub struct SomeLackY(pub Cohort);

impl Available for SomeLackY {
    fn shape(&self, modalities: &[String], _: &[SubjectIndex]) -> SourceShape {
        SourceShape::plain(10 * modalities.len())
    }

    fn cohort(&self) -> &Cohort {
        &self.0
    }

    fn has(&self, modality: &str, subject: SubjectIndex) -> bool {
        modality == "x" || !subject.0.is_multiple_of(4)
    }
}

fn plan<'a>(
    workflow: &'a Workflow,
    sites: &[(usize, usize)],
) -> Result<EvaluationPlan<'a>, Failure> {
    EvaluationPlan::of(workflow, &SomeLackY(cohort(sites)), &SplitFiles::default())
}

fn named<'a>(plan: &'a EvaluationPlan, model: &str) -> &'a Experiment<'a> {
    plan.experiments.iter().find(|experiment| experiment.plan.name == model).unwrap()
}

#[test]
fn each_scheme_has_its_subcohorts_and_splits() {
    // For each subcohort, these are its subjects and its outer splits.
    for (scheme, expected) in [
        ("'within-site'", vec![(24, 10), (16, 6), (20, 10)]),
        ("'pooled'", vec![(60, 10)]),
        ("'leave-one-site-out'", vec![(60, 3)]),
        ("'transfer'", vec![(60, 3), (24, 10), (16, 6), (20, 10)]),
        ("'holdout'\ntest = ['s2']", vec![(60, 1)]),
    ] {
        let workflow = workflow(&format!("[evaluation.e]\nmodels = ['x']\nscheme = {scheme}"));
        let plan = plan(&workflow, &[(12, 12), (10, 6), (10, 10)]).unwrap();
        let found = named(&plan, "x").subcohorts.iter().map(|own| {
            (own.subjects.len(), Sampler::new(&own.design).observed_splits(false).outer.len())
        });
        assert_eq!(found.collect_vec(), expected, "{scheme}");
    }
}

#[test]
fn a_site_that_is_too_small_is_skipped_but_folds_that_do_not_fit_are_refused() {
    let sites = [(12, 12), (9, 1), (8, 4)];
    let fitted = workflow("[evaluation.e]\nmodels = ['x']\nscheme = 'within-site'");
    let found = plan(&fitted, &sites).unwrap();
    let designs = named(&found, "x").subcohorts.iter().map(|own| &own.design).collect_vec();
    assert_eq!(designs.iter().flat_map(|design| &design.sites.names).collect_vec(), ["s0", "s2"]);
    assert_eq!(designs[1].scheme, Splitter::Folds { folds: 4, repeats: 1 });
    assert_eq!(designs[1].inner, InnerSplitter::OtherFolds);
    assert!(found.warnings[0].contains("site `s1`, which has 1 cases and 9 controls"));

    let fixed = workflow("[evaluation.e]\nmodels = ['x']\nscheme = 'within-site'\nfolds = 5");
    let refusal = plan(&fixed, &sites).err().unwrap().message;
    assert!(refusal.contains("`folds` is 5, but site `s2` has only 4 cases"), "{refusal}");
}

#[test]
fn a_vote_takes_whoever_has_a_member_and_stacking_needs_all() {
    let workflow = workflow(
        "[model.vote]\nfusion = { kind = 'soft-vote', models = ['x', 'y'] }\nablate = true\n\
         [model.stack]\nfusion = { kind = 'stacking', models = ['x', 'y'] }\n\
         [evaluation.e]\nscheme = 'pooled'\npermutations = 9",
    );
    let plan = plan(&workflow, &[(20, 20)]).unwrap();
    let own = |model| &named(&plan, model).subcohorts[0];
    assert_eq!(
        ["x", "y", "vote", "stack"].map(|model| own(model).subjects.len()),
        [40, 30, 40, 30]
    );
    // Missingness may track diagnosis, so a vote's labels move only among those who lack the same.
    assert_eq!(
        ["vote", "stack"].map(|model| own(model).design.patterns.iter().unique().count()),
        [2, 1]
    );

    assert_eq!(own("vote-without-x").design, own("vote").design);
    assert_eq!(["vote", "vote-without-x"].map(|model| named(&plan, model).permutations), [9, 0]);

    let baselines = plan.experiments.iter().filter(|own| own.plan.name == "site-only");
    assert_eq!(baselines.map(|own| own.beside.join(" ")).collect_vec(), ["x vote", "y stack"]);
}

#[test]
fn families_and_the_scans_of_one_person_are_one_group() {
    let workflow =
        workflow("[evaluation.e]\nmodels = ['x']\nscheme = 'pooled'\ngroup_by = 'family'");
    let available = SomeLackY(Cohort { repeats: vec![vec![1, 4]], ..cohort(&[(12, 12)]) });
    let plan = EvaluationPlan::of(&workflow, &available, &SplitFiles::default()).unwrap();
    let groups = &named(&plan, "x").subcohorts[0].design.groups;
    assert_eq!(groups.iter().positions(|&group| group == groups[0]).collect_vec(), [0, 1, 4, 5]);
    assert_eq!(groups.iter().unique().count(), 11);
}
