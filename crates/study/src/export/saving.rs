//! `models/<model>.model`

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_learn::cv::Chosen;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::Covariate;
use orchestrator_model::{
    Extraction, Fingerprints, Leaf, Node, Numbers, SavedModel, TableLayout, TrainingCohort,
};
use orchestrator_tables::file_name;
use orchestrator_task::{Artifact, Failure, Task};
use orchestrator_workflow::analysis::{Body, Plan};
use orchestrator_workflow::cohort::Subject;

use super::predict::read_at;
use super::refitting::{Refitting, columns};
use super::tasks::{CLASSIFIER, MakeReference, RESULT, Refitted, Save, Supply};
use super::{Model, Run, Yield, sites};
use crate::evaluate::{CvResult, CvWithNull};
use orchestrator_task::kind::{Kind, fetch, output};

pub async fn save(run: Run<'_>, model: &Model<'_>, whole: &CvWithNull) -> Result<Yield, Failure> {
    let (settings, name) = (&run.workflow.outputs, &model.plan.name);
    let mut learners = Vec::new();
    let Some(root) = node(run, model.plan, &whole.found, &mut learners).filter(|_| settings.models)
    else {
        return Ok(Yield::default());
    };
    let refits = try_join_all(learners.iter().map(Refitting::whole))
        .await?
        .into_iter()
        .flatten()
        .collect_vec();
    let found: Vec<Refitted> =
        try_join_all(refits.iter().map(|refit| fetch(run.runner, refit, RESULT))).await?;
    let path = format!("{}/{}.model", model.folder("models"), file_name(name));
    let megabytes = found.iter().map(|found| found.size).sum::<u64>() as f64 / 1e6;
    if megabytes > settings.max_model_megabytes {
        let warning = format!(
            "`{path}` is not written, since it would take {} MB; raise `max_model_megabytes` under [outputs] to have it.",
            megabytes.ceil()
        );
        return Ok(Yield { warnings: vec![warning], ..Yield::default() });
    }
    let disclosure = found.into_iter().find_map(|found| found.disclosure);
    let disclosure = disclosure.map(|holds| (holds, path.clone()));

    let modalities: BTreeSet<&str> = root
        .leaves()
        .into_iter()
        .flat_map(|leaf| &leaf.branches)
        .flatten()
        .map(String::as_str)
        .collect();
    let extraction = Extraction::of(run.workflow, &modalities);
    let columns =
        modalities.iter().map(|&name| (name.to_owned(), columns(run.dataset, name))).collect();
    let assets = extraction.assets().into_iter().collect_vec();
    let references =
        try_join_all(modalities.iter().map(|name| reference(run, name, &learners))).await?;
    let inputs = (assets.iter().map(|path| output(run.assets, path)))
        .chain(references.into_iter().map(Ok))
        .chain(refits.iter().map(|refit| output(refit, CLASSIFIER)))
        .try_collect()?;
    let references = modalities.iter().map(|&name| name.to_owned()).collect();
    let training = Some(training_cohort(run, model.question, &root, &learners));
    let question = model.question.to_owned();
    let model = SavedModel {
        question,
        extraction,
        columns,
        root,
        training,
        assets: BTreeMap::new(),
        references: BTreeMap::new(),
        classifiers: Vec::new(),
    };
    let task = Save { model, assets, references }.task(
        format!("saving model `{name}`"),
        inputs,
        &whole.unit.sites(),
    );
    let file = output(&run.runner.run(Task { memory: 2 * task.memory, ..task }).await?, RESULT)?;
    Ok(Yield { files: [(path, file)].into(), disclosure, ..Yield::default() })
}

/// The subjects of the cohort whom any of `learners` was trained on, in order.
fn training_subjects<'a>(learners: impl Iterator<Item = &'a Refitting<'a>>) -> Vec<usize> {
    let own =
        |learner: &'a Refitting| learner.rows(0).iter().map(|&row| learner.learned.cohort[row]);
    learners.flat_map(own).sorted().dedup().collect()
}

/// What `predict` compares a modality's new features with.
async fn reference(
    run: Run<'_>,
    modality: &str,
    learners: &[Refitting<'_>],
) -> Result<Artifact, Failure> {
    let modality = modality.to_owned();
    let reads_it = |learner: &&Refitting| {
        learner.learned.branches.iter().any(|branch| branch.modalities.contains(&modality))
    };
    let subjects = training_subjects(learners.iter().filter(reads_it));
    let (supply, inputs) = Supply::of_modality(run.dataset, &modality, &subjects);
    let (cost, label) = (supply.scanning_cost(), format!("the training ranges of `{modality}`"));
    let task = MakeReference { supply }.task(label, inputs, &sites(run.dataset, subjects));
    output(&run.runner.run(Task { cost, ..task }).await?, RESULT)
}

fn training_cohort(
    run: Run<'_>,
    question: &str,
    root: &Node,
    learners: &[Refitting<'_>],
) -> TrainingCohort {
    let subjects = training_subjects(learners.iter());
    let people =
        subjects.iter().map(|&subject| &run.dataset.cohort.subjects[subject]).collect_vec();
    let sites = people.chunk_by(|a, b| a.site == b.site).collect_vec();
    let numbers = |name: &String| {
        let at_site = |people: &&[&Subject]| {
            people.iter().filter_map(|person| person.columns.get(name)?.number()).collect()
        };
        (name.clone(), Numbers::of(&mut sites.iter().map(at_site).collect_vec()))
    };
    let covariates = root.leaves().into_iter().flat_map(|leaf| &leaf.covariates).collect_vec();
    let names = covariates.iter().map(|&(name, _)| name).collect_vec();
    let numeric = covariates.iter().filter(|(_, levels)| levels.is_none());
    let files = sites.iter().flat_map(|people| read_at(run.dataset, &people[0].site));
    TrainingCohort {
        layout: TableLayout::of(run.workflow, question, &names),
        tables: run.workflow.views().flat_map(|(_, data)| data.cohort.table.to_vec()).collect(),
        files: Fingerprints::of(&files.map(|(_, digest)| digest).unique().collect_vec()),
        covariates: numeric.map(|(name, _)| numbers(name)).collect(),
    }
}

/// Adds the learners that the node needs to `learners`. `None` if it was never fitted.
fn node<'a>(
    run: Run<'a>,
    plan: &Plan,
    found: &'a CvResult,
    learners: &mut Vec<Refitting<'a>>,
) -> Option<Node> {
    let detail = found.folds.first()?.detail.as_deref()?.clone();
    if let (Chosen::Combiner(combiner), Body::Late { members: plans, .. }) =
        (&detail.chosen, &plan.body)
    {
        let member = |(place, member): (usize, &'a CvResult)| {
            let plan =
                plans.iter().find(|plan| plan.name == member.name && combiner.uses(place))?;
            node(run, plan, member, learners)
        };
        let members = found.members.iter().enumerate().map(member).collect();
        return Some(Node { detail, leaf: None, members });
    }
    let learner = Refitting::of(run, found)?;
    let steps =
        learner.chosen(0)?.0.preparation.branches.iter().flatten().filter(|step| step.is_used());
    let (subjects, rows) = (&learner.learned.subjects, learner.rows(0));
    let present = |codes: &[usize], names: &[String]| {
        rows.iter()
            .map(|&row| codes[row])
            .sorted()
            .dedup()
            .map(|code| names[code].clone())
            .collect()
    };
    let covariate = |name: &String| match subjects.covariates.get(name)? {
        Covariate::Numeric(_) => Some((name.clone(), None)),
        Covariate::Categorical(levels) => {
            Some((name.clone(), Some(present(&levels.codes, &levels.names))))
        }
    };
    let leaf = Leaf {
        branches: learner.learned.branches.iter().map(|branch| branch.modalities.clone()).collect(),
        sites: present(&subjects.sites.codes, &subjects.sites.names),
        models_sites: steps.clone().any(Step::models_sites),
        covariates: steps.flat_map(Step::covariates).filter_map(covariate).collect(),
    };
    learners.push(learner);
    Some(Node { detail, leaf: Some(leaf), members: Vec::new() })
}
