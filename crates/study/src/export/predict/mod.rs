//! This module scores a cohort with a saved model.

mod adaptation;
mod files;
mod performance;
mod scoring;
mod screening;
mod table;

use std::collections::BTreeMap;

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_features::{self as features, Purpose, WARNINGS_FILE};
use orchestrator_learn::random::Seed;
use orchestrator_model::{Fingerprints, LearnerNeeds, SavedModel, SavedSchema, UsedFeatures};
use orchestrator_tables::quote_some;
use orchestrator_task::kind::output;
use orchestrator_task::{Failure, Level, Outputs, Provenance, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::data::TargetBlock;
use serde::{Deserialize, Serialize};

use super::sites;
use adaptation::SiteAdaptation;
pub use adaptation::{AdaptationPolicy, CaseShare};
use files::Placement;
pub(super) use files::read_at;
use scoring::Scoring;
use screening::Screening;
pub use table::workflow_for_table;

/// This names the name of the model's file among the submission's assets.
pub const MODEL_ASSET: &str = "<model>";
pub const PREDICTIONS_FILE: &str = "predictions.tsv";
/// This file says what was read, what was assumed, and how well the model did.
pub const ACCOUNT_FILE: &str = "account.txt";

/// This is what `predict` was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PredictRequest {
    /// Stands for the model in messages.
    pub file: String,
    pub policy: AdaptationPolicy,
    /// These are the modalities that nobody in the cohort has.
    pub without: Vec<String>,
    /// These are the modalities and columns whose values are right, however far from training they
    /// are.
    pub accept_far: Vec<String>,
    /// Where the user gave one table in place of a workflow, this is the text of
    /// [`workflow_for_table`].
    pub table_workflow: Option<String>,
    /// These are the digests of the files that the model's run read, as far as they are known. A
    /// model of format 1 does not hold them itself.
    pub training_files: Vec<String>,
}

pub async fn predict(
    runner: &dyn Runner,
    given: Workflow,
    assets: &Outputs,
    asked: PredictRequest,
) -> Result<Outputs, Failure> {
    let PredictRequest { file, policy, without, .. } = &asked;
    let mut model = open(file, &runner.read(output(assets, MODEL_ASSET)?).await?)?;
    if let Some(name) = without.iter().find(|name| !model.columns.contains_key(*name)) {
        let used = quote_some(model.columns.keys());
        return Err(Failure::input(format!("--without names `{name}`, but {file} uses {used}")));
    }
    model.columns.retain(|name, _| !without.contains(name));
    without.iter().for_each(|name| model.extraction.forget(name));
    let mut assets = Outputs::new();
    for (path, contents) in std::mem::take(&mut model.assets) {
        assets.insert(path, runner.write(contents.into_vec().into(), Provenance::public()).await?);
    }
    let predictors = std::mem::take(&mut model.predictors);
    let SavedModel { question, extraction, columns, root, training, .. } = &model;
    screening::check_names(&model, &asked.accept_far)?;

    let mut placement =
        Placement::of(runner, &model, &given, asked.table_workflow.is_some()).await?;
    let lacks_where = model.target.as_ref().is_some_and(|saved| saved.has_where)
        && !given.data.targets.contains_key(question);
    if lacks_where && policy.new_site == Some(orchestrator_workflow::analysis::NewSite::Calibrate) {
        return Err(Failure::input(format!(
            "{file} was trained only on the people who met the `where` of [target.{question}], so only \
             such people may calibrate a site; give `predict` a workflow that has that block"
        )));
    }
    // The cohort may give the model's target another column, but never other classes.
    let target = model.target.as_ref().map(|saved| match given.data.targets.get(question) {
        Some(own) => TargetBlock { classes: saved.block().classes, ..own.clone() },
        None => saved.block(),
    });
    for data in placement.workflow.edit_unchecked().views_mut() {
        data.targets = target.iter().map(|block| (question.clone(), block.clone())).collect();
    }
    let workflow = &placement.workflow;
    let purpose = purpose(&root.data(), columns);
    let inventory = features::take_inventory_for(runner, workflow, &assets, purpose).await;
    let inventory = inventory.map_err(|failure| placement.explain(&model, failure))?;
    let seed = Seed(workflow.seed);
    // What is wrong with the policy is told before extraction, which may take hours.
    SiteAdaptation::new(policy, &inventory.cohort, root, question, target.as_ref(), seed)?;
    let names = columns.keys().cloned().collect_vec();
    let dataset = features::extract_only(runner, workflow, inventory, &names).await?;
    let adaptation =
        SiteAdaptation::new(policy, &dataset.cohort, root, question, target.as_ref(), seed)?;
    let provenance =
        Provenance { sites: sites(&dataset, dataset.cohort.indices()), level: Level::Subject };

    let scoring = Scoring { runner, dataset: &dataset, model: &model, adaptation: &adaptation };
    let screening = Screening::of(&scoring, &asked.accept_far, &provenance).await?;
    let trained_on = match training {
        Some(training) => Some(training.files.clone()),
        None if asked.training_files.is_empty() => None,
        None => Some(Fingerprints::of(&asked.training_files)),
    };
    let reading = placement.review(&dataset, trained_on.as_ref(), &screening)?;
    screening.verify()?;

    let mut working = Vec::new();
    let mut predictors = predictors.into_iter();
    for learner in root.learners() {
        let mut own = Vec::new();
        for predictor in predictors.by_ref().take(root.calibration().target().outputs()) {
            own.push(runner.write(predictor.into_vec().into(), provenance.clone()).await?);
        }
        working.push(scoring.decide(learner, own));
    }
    let values = try_join_all(working).await?;
    let training_subjects = screening.training_subjects();
    let scored = scoring
        .table(&values, &training_subjects)
        .map_err(|cause| Failure::input(format!("{file} {cause}")))?;

    let performance = performance::lines(&adaptation, &scored.estimates, &training_subjects);
    let may_hold_training = reading.is_training_cohort && !screening.knows_training_subjects();
    let account = [reading.lines, adaptation.assumptions(), performance].concat();
    let warnings = (dataset.warnings.iter().cloned())
        .chain(extraction.doubts(&given))
        .chain(scored.warning)
        .chain(training_warning(training_subjects.len(), may_hold_training))
        .chain(training.is_none().then(|| FORMAT_1.to_owned()))
        .map(|warning| format!("warning: {warning}\n"));
    let mut files = Outputs::new();
    for (name, bytes) in [
        (PREDICTIONS_FILE, scored.table),
        (ACCOUNT_FILE, (account.join("\n") + "\n").into_bytes()),
        (WARNINGS_FILE, warnings.collect::<String>().into_bytes()),
    ] {
        files.insert(name.to_owned(), runner.write(bytes.into(), provenance.clone()).await?);
    }
    Ok(files)
}

const FORMAT_1: &str = "This model has format 1, which keeps no record of its training data. So nothing has \
                        checked that the input is in the same units, or that its subjects are new. Submit \
                        the model's workflow again to get a model that does.";

fn open(file: &str, bytes: &[u8]) -> Result<SavedModel, Failure> {
    SavedModel::from_bytes(bytes).map_err(|cause| Failure::input(format!("{file}: {cause}")))
}

fn training_warning(recognised: usize, may_hold_training: bool) -> Option<String> {
    let who = match recognised {
        0 if !may_hold_training => return None,
        0 => "The cohort table is the one that the model was trained from".to_owned(),
        count => format!(
            "The model was trained on {count} of these subjects, as the column `note` shows"
        ),
    };
    Some(format!(
        "{who}. The scores of training subjects say nothing of how it does on new people."
    ))
}

fn purpose(all_needs: &[&LearnerNeeds], columns: &BTreeMap<String, UsedFeatures>) -> Purpose {
    let covariates = || all_needs.iter().flat_map(|needs| &needs.covariates);
    let used = |(modality, columns): (&String, &UsedFeatures)| {
        let names = used_names(columns)?;
        Some((modality.clone(), names.into_iter().cloned().collect()))
    };
    Purpose::Scoring {
        columns: covariates().map(|(name, _)| name.clone()).unique().collect(),
        categorical: covariates()
            .filter(|(_, levels)| levels.is_some())
            .map(|(name, _)| name.clone())
            .collect(),
        features: columns.iter().filter_map(used).collect(),
    }
}

/// Returns the names of the features that the model uses, unless they are an image's.
fn used_names(columns: &UsedFeatures) -> Option<Vec<&String>> {
    let SavedSchema::Names(names) = &columns.schema else { return None };
    Some(columns.kept().map(|column| &names[column]).collect())
}
