//! This module writes `models/<model>.model`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_learn::cv::Candidate;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::Covariate;
use orchestrator_model::{
    Extraction, Fingerprints, FittedLearner, LearnerNeeds, Numbers, SavedModel, SavedTarget,
    SavedTree, TableLayout, TrainingCohort,
};
use orchestrator_tables::file_name;
use orchestrator_task::kind::{Kind, fetch, output};
use orchestrator_task::{Artifact, Failure, Task};
use orchestrator_workflow::cohort::{Subject, SubjectIndex};

use super::predict::read_at;
use super::refitting::Refitter;
use super::tasks::{LearnerInputs, PREDICTOR, RESULT, Refitted, RememberFeatures, Save};
use super::{Exported, ExportedModel, Exporter, sites};
use crate::anatomy::used_features;
use crate::evaluate::{CvResult, CvWithNull};

pub async fn save<'a>(
    exporter: Exporter<'a>,
    model: &ExportedModel<'_>,
    whole: &'a CvWithNull,
) -> Result<Exported, Failure> {
    let (settings, name) = (&exporter.workflow.outputs, &model.plan.name);
    let mut learners = Vec::new();
    let mut keep = |fitted: &FittedLearner<&'a CvResult>| {
        let learner = Refitter::of(exporter.runner, exporter.dataset, fitted.data)?;
        let needs = needs_of(&fitted.candidate, &learner);
        learners.push(learner);
        Some(needs)
    };
    let fitted = whole.found.fitted(0).filter(|_| settings.models);
    let Some(root) = fitted.and_then(|fitted| fitted.without_unused().map(&mut keep)) else {
        return Ok(Exported::default());
    };
    let outputs = whole.subcohort.responses.target.outputs();
    let by_output = learners.iter().cartesian_product(0..outputs);
    let by_output = by_output.map(|(learner, output)| learner.of_output(output)).collect_vec();
    let refits = try_join_all(by_output.iter().map(|learner| learner.whole(exporter.workflow)))
        .await?
        .into_iter()
        .flatten()
        .collect_vec();
    let found: Vec<Refitted> =
        try_join_all(refits.iter().map(|refit| fetch(exporter.runner, refit, RESULT))).await?;
    let path = format!("{}/{}.model", model.folder("models"), file_name(name));
    let megabytes = found.iter().map(|found| found.size).sum::<u64>() as f64 / 1e6;
    if megabytes > settings.max_model_megabytes {
        let warning = format!(
            "`{path}` is not written, since it would take {} MB; raise `max_model_megabytes` under [outputs] to have it.",
            megabytes.ceil()
        );
        return Ok(Exported { warnings: vec![warning], ..Exported::default() });
    }
    let disclosure = found.into_iter().find_map(|found| found.disclosure);
    let disclosure = disclosure.map(|holds| (holds, path.clone()));

    let modalities: BTreeSet<&str> = root
        .data()
        .into_iter()
        .flat_map(|learner| &learner.branches)
        .flatten()
        .map(String::as_str)
        .collect();
    let extraction = Extraction::of(exporter.workflow, &modalities);
    let columns = modalities
        .iter()
        .map(|&name| (name.to_owned(), used_features(exporter.dataset, name)))
        .collect();
    let assets = extraction.assets().into_iter().collect_vec();
    let references =
        try_join_all(modalities.iter().map(|name| reference(exporter, name, &learners))).await?;
    let inputs = (assets.iter().map(|path| output(exporter.assets, path)))
        .chain(references.into_iter().map(Ok))
        .chain(refits.iter().map(|refit| output(refit, PREDICTOR)))
        .try_collect()?;
    let references = modalities.iter().map(|&name| name.to_owned()).collect();
    let training = Some(training_cohort(exporter, model.question, &root, &learners));
    let question = model.question.to_owned();
    let model = SavedModel {
        target: exporter.workflow.data.targets.get(&question).map(SavedTarget::of),
        question,
        extraction,
        columns,
        root,
        training,
        assets: BTreeMap::new(),
        references: BTreeMap::new(),
        predictors: Vec::new(),
    };
    let task = Save { model, assets, references }.task(
        format!("saving model `{name}`"),
        inputs,
        &whole.subcohort.sites(),
    );
    let file =
        output(&exporter.runner.run(Task { memory: 2 * task.memory, ..task }).await?, RESULT)?;
    Ok(Exported { files: [(path, file)].into(), disclosure, ..Exported::default() })
}

/// Returns the subjects of the cohort whom any of `learners` was trained on, in order.
fn training_subjects<'a>(learners: impl Iterator<Item = &'a Refitter<'a>>) -> Vec<SubjectIndex> {
    let own = |learner: &'a Refitter| learner.rows(0).iter().map(|&row| learner.data.cohort[row]);
    learners.flat_map(own).sorted().dedup().collect()
}

/// Returns what `predict` compares a modality's new features with.
async fn reference(
    exporter: Exporter<'_>,
    modality: &str,
    learners: &[Refitter<'_>],
) -> Result<Artifact, Failure> {
    let modality = modality.to_owned();
    let reads_it = |learner: &&Refitter| {
        learner.data.branches.iter().any(|branch| branch.modalities.contains(&modality))
    };
    let subjects = training_subjects(learners.iter().filter(reads_it));
    let (supply, inputs) = LearnerInputs::of_modality(exporter.dataset, &modality, &subjects);
    let (cost, label) = (supply.scanning_cost(), format!("the training ranges of `{modality}`"));
    let task = RememberFeatures { supply }.task(label, inputs, &sites(exporter.dataset, subjects));
    output(&exporter.runner.run(Task { cost, ..task }).await?, RESULT)
}

fn training_cohort(
    exporter: Exporter<'_>,
    question: &str,
    root: &SavedTree,
    learners: &[Refitter<'_>],
) -> TrainingCohort {
    let subjects = training_subjects(learners.iter());
    let people =
        subjects.iter().map(|&subject| &exporter.dataset.cohort.subjects[subject]).collect_vec();
    let sites = people.chunk_by(|a, b| a.site == b.site).collect_vec();
    let numbers = |name: &String| {
        let at_site = |people: &&[&Subject]| {
            people.iter().filter_map(|person| person.columns.get(name)?.number()).collect()
        };
        (name.clone(), Numbers::of(&mut sites.iter().map(at_site).collect_vec()))
    };
    let covariates = root.data().into_iter().flat_map(|learner| &learner.covariates).collect_vec();
    let names = covariates.iter().map(|&(name, _)| name).collect_vec();
    let numeric = covariates.iter().filter(|(_, levels)| levels.is_none());
    let files = sites.iter().flat_map(|people| read_at(exporter.dataset, &people[0].site));
    TrainingCohort {
        layout: TableLayout::of(exporter.workflow, question, &names),
        tables: exporter
            .workflow
            .views()
            .flat_map(|(_, data)| data.cohort.table.to_vec())
            .collect(),
        files: Fingerprints::of(&files.map(|(_, digest)| digest).unique().collect_vec()),
        covariates: numeric.map(|(name, _)| numbers(name)).collect(),
    }
}

/// Returns what a learner needs of a new subject, once it has chosen this `candidate`.
fn needs_of(candidate: &Candidate, learner: &Refitter) -> LearnerNeeds {
    let steps = candidate.preparation.branches.iter().flatten().filter(|step| step.is_used());
    let (subjects, rows) = (&learner.data.subjects, learner.rows(0));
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
    LearnerNeeds {
        branches: learner.data.branches.iter().map(|branch| branch.modalities.clone()).collect(),
        sites: present(&subjects.sites.codes, &subjects.sites.names),
        models_sites: steps.clone().any(Step::models_sites),
        covariates: steps.flat_map(Step::covariates).filter_map(covariate).collect(),
    }
}
