//! Scores a workflow's cohort with a saved model.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_learn::nested::Detail;
use orchestrator_learn::pipeline;
use orchestrator_learn::random::Seed;
use orchestrator_learn::subjects::{Categories, Covariate, Subjects};
use orchestrator_model::{Columns, Leaf, Meaning, Node, SavedModel};
use orchestrator_tables::{Writer, fold, quote_some};
use orchestrator_task::{Artifact, Failure, Level, Outputs, Provenance, Runner, Task};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cell, Cohort};
use serde::{Deserialize, Serialize};

use super::arrivals::{Policy, Reception, known};
use super::sites;
use super::tasks::{Decide, RESULT, Supply};
use crate::gather::{self, Gathered, Purpose, WARNINGS_FILE};
use crate::kind::{Kind, fetch, output};

/// The name of the model's file among the submission's assets.
pub const MODEL_ASSET: &str = "<model>";
pub const PREDICTIONS_FILE: &str = "predictions.tsv";

/// What `predict` was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prediction {
    /// Stands for the model in messages.
    pub file: String,
    pub policy: Policy,
    /// The modalities that nobody in the cohort has.
    pub without: Vec<String>,
}

pub async fn predict(
    runner: &dyn Runner,
    workflow: Workflow,
    assets: &Outputs,
    Prediction { file, policy, without }: Prediction,
) -> Result<Outputs, Failure> {
    let bytes = runner.read(output(assets, MODEL_ASSET)?).await?;
    let model = SavedModel::from_bytes(&bytes)
        .map_err(|cause| Failure::input(format!("{file}: {cause}")))?;
    let SavedModel { question, mut extraction, mut columns, root, assets: own, classifiers } =
        model;
    if let Some(name) = without.iter().find(|name| !columns.contains_key(*name)) {
        let used = quote_some(columns.keys());
        return Err(Failure::input(format!("--without names `{name}`, but {file} uses {used}")));
    }
    columns.retain(|name, _| !without.contains(name));
    without.iter().for_each(|name| extraction.forget(name));
    let doubts = extraction.doubts(&workflow);
    let workflow = extraction.impose(&workflow).map_err(Failure::input)?;
    let mut assets = Outputs::new();
    for (path, contents) in own {
        assets.insert(path, runner.write(contents.into_vec().into(), Provenance::public()).await?);
    }

    let leaves = root.leaves();
    let roster = gather::roster_for(runner, &workflow, &assets, purpose(&leaves, &columns)).await?;
    let seed = Seed(workflow.seed);
    // A missing policy is told before extraction, which may take hours.
    Reception::new(&policy, &roster.cohort, &leaves, &question, seed)?;
    let mut gathered =
        gather::features_of(runner, &workflow, roster, &columns.keys().cloned().collect_vec())
            .await?;
    gathered.warnings.extend(doubts);
    let reception = Reception::new(&policy, &gathered.cohort, &leaves, &question, seed)?;
    let scoring = Scoring { runner, gathered: &gathered, columns: &columns, reception: &reception };
    let provenance = Provenance {
        sites: sites(&gathered, 0..gathered.cohort.subjects.len()),
        level: Level::Subject,
    };
    let mut working = Vec::new();
    for (learner, classifier) in root.learners().into_iter().zip(classifiers) {
        let classifier = runner.write(classifier.into_vec().into(), provenance.clone()).await?;
        working.push(scoring.decide(&root, learner, classifier));
    }
    let values = try_join_all(working).await?;

    let (table, warnings) =
        scoring.table(&root, &values).map_err(|cause| Failure::input(format!("{file} {cause}")))?;
    let mut files = Outputs::new();
    for (name, bytes) in [(PREDICTIONS_FILE, table), (WARNINGS_FILE, warnings.into_bytes())] {
        files.insert(name.to_owned(), runner.write(bytes.into(), provenance.clone()).await?);
    }
    Ok(files)
}

fn purpose(leaves: &[&Leaf], columns: &BTreeMap<String, Columns>) -> Purpose {
    let covariates = || leaves.iter().flat_map(|leaf| &leaf.covariates);
    let used = |(modality, columns): (&String, &Columns)| {
        let Meaning::Names(names) = &columns.meaning else { return None };
        Some((modality.clone(), columns.kept().map(|column| names[column].clone()).collect()))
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

struct Scoring<'a> {
    runner: &'a dyn Runner,
    gathered: &'a Gathered,
    columns: &'a BTreeMap<String, Columns>,
    reception: &'a Reception<'a>,
}

impl Scoring<'_> {
    /// The learner's value for each subject of the cohort; NaN for one who lacks what it needs.
    async fn decide(
        &self,
        root: &Node,
        (leaf, detail): (&Leaf, &Detail),
        classifier: Artifact,
    ) -> Result<Vec<f64>, Failure> {
        let cohort = &self.gathered.cohort;
        let mut values = vec![f64::NAN; cohort.subjects.len()];
        let members = self.members(root, leaf);
        if members.is_empty() {
            return Ok(values);
        }
        let subjects = as_in_training(leaf, cohort, &members)?;
        let arrivals = self.reception.arrivals(leaf, &subjects, &members)?;
        let columns = leaf
            .branches
            .iter()
            .map(|modalities| self.trained_columns(modalities))
            .try_collect()?;
        let (supply, mut inputs) =
            Supply::of(self.gathered, leaf.branches.iter().map(Vec::as_slice), &members, subjects);
        inputs.push(classifier);
        let (rows, width) = (members.len(), supply.width());
        let embeds = supply.branches.iter().any(|(selection, _)| selection.has_covariances());
        // A classifier that is not linear takes all features at once, and is itself of that order.
        let memory = 4 * classifier.size
            + (8 * width * rows) as u64 * u64::from(embeds || classifier.size > 400 * width as u64);
        let sites = sites(self.gathered, members.iter().copied());
        let site_of = supply.subjects.sites.codes.clone();
        let task = Decide { supply, columns, arrivals: arrivals.clone() }.task(
            "scoring".to_owned(),
            inputs,
            &sites,
        );
        let task = Task {
            memory: task.memory / 2 + memory,
            cost: pipeline::cost(&[], rows, Some(width), embeds),
            ..task
        };
        let found: Vec<f64> = fetch(self.runner, &self.runner.run(task).await?, RESULT).await?;
        let mut found = found.into_iter().map(|value| value - detail.threshold).collect_vec();
        if arrivals.iter().any(|arrival| arrival.is_centred()) {
            let classes = detail.centring().ok_or_else(|| Failure::input("this model lacks the out-of-fold class means that `calibrate` and --case-share need; submit its workflow again"))?;
            classes.centre(&mut found, &(0..rows).collect_vec(), &site_of, &arrivals);
        }
        members.into_iter().zip(found).for_each(|(subject, value)| values[subject] = value);
        Ok(values)
    }

    /// The table of predictions and the warnings, from the `values` of each learner.
    fn table(&self, root: &Node, values: &[Vec<f64>]) -> Result<(Vec<u8>, String), String> {
        let (Self { gathered, reception, .. }, leaves) = (self, root.leaves());
        let mut table = Writer::new(["site", "id", "decision", "predicted", "probability", "note"]);
        let (mut warnings, mut unscored) = (gathered.warnings.clone(), Vec::new());
        for (index, subject) in gathered.cohort.subjects.iter().enumerate() {
            let calibrates = reception.calibrating.contains(&index);
            let decision = root.decide(&mut values.iter().map(|values| values[index]));
            let decision = Some(decision).filter(|decision| !decision.is_nan() && !calibrates);
            let lacking =
                leaves.iter().filter_map(|leaf| self.lacks(leaf, index)).unique().join("; ");
            let note = if calibrates { "calibrates its site".to_owned() } else { lacking };
            unscored.extend((decision.is_none() && !calibrates).then(|| note.clone()));
            table
                .cell(&subject.site)
                .cell(&subject.id)
                .cell(decision)
                .cell(decision.map(|value| value > 0.0));
            table.cell(decision.and_then(|decision| {
                root.detail.probability(decision, reception.case_share(&subject.site))
            }));
            table.cell(Some(note).filter(|note| !note.is_empty())).end_row();
        }
        let everyone = gathered.cohort.subjects.len();
        if let Some(reason) = unscored.first().filter(|_| unscored.len() == everyone) {
            return Err(format!("can score none of the {everyone} subjects; the first {reason}"));
        }
        if !unscored.is_empty() {
            warnings.push(format!(
                "{} of {everyone} subjects are not scored; the column `note` says why.",
                unscored.len()
            ));
        }
        let warnings: String =
            warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
        Ok((table.finish(), warnings))
    }

    /// The subjects whom the learner scores. As in an evaluation, one whom the whole model cannot
    /// score has no part in adapting a site either.
    fn members(&self, root: &Node, leaf: &Leaf) -> Vec<usize> {
        let leaves = root.leaves();
        let is_scored = |&subject: &usize| {
            let stand_in = |leaf: &&Leaf| self.lacks(leaf, subject).map_or(0.0, |_| f64::NAN);
            !stand_in(&leaf).is_nan() && !root.decide(&mut leaves.iter().map(stand_in)).is_nan()
        };
        (0..self.gathered.cohort.subjects.len()).filter(is_scored).collect()
    }

    /// What keeps the learner from scoring a subject.
    fn lacks(&self, leaf: &Leaf, subject: usize) -> Option<String> {
        let person = &self.gathered.cohort.subjects[subject];
        if let Some(modality) =
            leaf.branches.iter().flatten().find(|name| !self.gathered.has(name, subject))
        {
            let (excluded, own) =
                (&self.gathered.excluded, (&person.site, &person.id, Some(modality)));
            let why = excluded
                .binary_search_by_key(&own, |row| (&row.site, &row.id, row.modality.as_ref()));
            let why = why.ok().map(|place| &excluded[place]);
            return Some(format!(
                "lacks `{modality}`{}",
                why.map(|row| format!(": {}", row.reason)).unwrap_or_default()
            ));
        }
        leaf.covariates
            .keys()
            .find(|name| !person.columns.contains_key(*name))
            .map(|name| format!("lacks `{name}`"))
    }

    /// Where the features that the model was trained on are among those of `modalities`.
    fn trained_columns(&self, modalities: &[String]) -> Result<Vec<usize>, Failure> {
        let (mut picked, mut first) = (Vec::new(), 0);
        for name in modalities {
            let (saved, found) = (&self.columns[name], self.gathered.meaning(name));
            let (then, now) = (saved.meaning.width(), found.width());
            let disagreement = match (&saved.meaning, found) {
                // A table's columns have been found by their names.
                (_, gather::Meaning::Columns(_)) => {
                    picked.extend(first..first + now);
                    first += now;
                    continue;
                }
                (Meaning::Image(saved), gather::Meaning::Image(found)) => saved.disagreement(found),
                _ => (then != now).then(|| format!("one has {then} features and the other {now}")),
            };
            if let Some(cause) = disagreement {
                return Err(Failure::input(format!(
                    "the model's `{name}` and this cohort's differ: {cause}"
                )));
            }
            picked.extend(saved.kept().map(|column| first + column));
            first += now;
        }
        Ok(picked)
    }
}

/// The sites and covariates of `members`, spelled as the training cohort spelled them.
fn as_in_training(leaf: &Leaf, cohort: &Cohort, members: &[usize]) -> Result<Subjects, Failure> {
    let people = || members.iter().map(|&member| &cohort.subjects[member]);
    let mut covariates = BTreeMap::new();
    for (name, levels) in &leaf.covariates {
        let refuse = |value: &str, known: String| {
            Failure::input(format!(
                "the column `{name}` holds `{value}`, but the model knows {known}; translate the values with `recode` under [cohort]"
            ))
        };
        let cells = people().map(|person| &person.columns[name]);
        let covariate = if let Some(levels) = levels {
            let level = |cell: &Cell| {
                let value = match cell {
                    Cell::Number(number) => number.to_string(),
                    Cell::Category(value) => value.clone(),
                };
                levels
                    .iter()
                    .find(|level| fold(level) == fold(&value))
                    .ok_or_else(|| refuse(&value, format!("only {}", quote_some(levels))))
            };
            Covariate::Categorical(Categories::of(cells.map(level).collect::<Result<Vec<_>, _>>()?))
        } else {
            let number = |cell: &Cell| match cell {
                Cell::Number(number) => Ok(*number),
                Cell::Category(value) => Err(refuse(value, "it as numbers".to_owned())),
            };
            Covariate::Numeric(cells.map(number).try_collect()?)
        };
        covariates.insert(name.clone(), covariate);
    }
    let sites =
        Categories::of(people().map(|person| known(leaf, &person.site).unwrap_or(&person.site)));
    Ok(Subjects { sites, covariates })
}
