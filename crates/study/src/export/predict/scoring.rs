//! A saved model's learners at work on a cohort, and the table of what they give.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_learn::cv::Detail;
use orchestrator_learn::pipeline;
use orchestrator_learn::subjects::{Categories, Covariate, Subjects};
use orchestrator_model::{Leaf, Meaning, SavedModel};
use orchestrator_tables::{Writer, casefold, quote_some};
use orchestrator_task::{Artifact, Failure, Runner, Task};
use orchestrator_workflow::cohort::{Cell, Cohort};

use super::adaptation::{SiteAdaptation, known};
use crate::export::sites;
use crate::export::tasks::{Decide, RESULT, Supply};
use orchestrator_features::{self as features, Dataset};
use orchestrator_task::kind::{Kind, fetch};

pub struct Scoring<'a> {
    pub runner: &'a dyn Runner,
    pub dataset: &'a Dataset,
    pub model: &'a SavedModel,
    pub reception: &'a SiteAdaptation<'a>,
}

pub struct Scored {
    pub table: Vec<u8>,
    /// By subject.
    pub decisions: Vec<Option<f64>>,
    /// Of the subjects who could not be scored.
    pub warning: Option<String>,
}

impl Scoring<'_> {
    /// The learner's value for each subject of the cohort, with its threshold taken off; NaN for
    /// one who lacks what it needs.
    pub async fn decide(
        &self,
        (leaf, detail): (&Leaf, &Detail),
        classifier: Artifact,
    ) -> Result<Vec<f64>, Failure> {
        let cohort = &self.dataset.cohort;
        let mut values = vec![f64::NAN; cohort.subjects.len()];
        let members = self.members(leaf);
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
            Supply::of(self.dataset, leaf.branches.iter().map(Vec::as_slice), &members, subjects);
        inputs.push(classifier);
        let (rows, width) = (members.len(), supply.width());
        let embeds = supply.branches.iter().any(|(selection, _)| selection.has_covariances());
        // A classifier that is not linear takes all features at once, and is itself of that order.
        let memory = 4 * classifier.size
            + (8 * width * rows) as u64 * u64::from(embeds || classifier.size > 400 * width as u64);
        let sites = sites(self.dataset, members.iter().copied());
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
        if let Some(classes) = detail.centring() {
            classes.centre(&mut found, &(0..rows).collect_vec(), &site_of, &arrivals);
        }
        members.into_iter().zip(found).for_each(|(subject, value)| values[subject] = value);
        Ok(values)
    }

    /// The predictions, from the `values` of each learner. The model was `trained_on` some subjects.
    pub fn table(
        &self,
        values: &[Vec<f64>],
        trained_on: &BTreeSet<usize>,
    ) -> Result<Scored, String> {
        let Self { dataset, reception, model, .. } = self;
        let (root, leaves) = (&model.root, model.root.leaves());
        let mut table = Writer::new(["site", "id", "decision", "predicted", "probability", "note"]);
        let (mut decisions, mut unscored) = (Vec::new(), Vec::new());
        for (index, subject) in dataset.cohort.subjects.iter().enumerate() {
            let calibrates = reception.calibrating.contains(&index);
            let decision = root.decide(&mut values.iter().map(|values| values[index]));
            let decision = Some(decision).filter(|decision| !decision.is_nan() && !calibrates);
            let lacking = leaves.iter().filter_map(|leaf| self.lacks(leaf, index)).unique();
            let trained = trained_on.contains(&index).then(|| "was a training subject".to_owned());
            let note = if calibrates {
                "calibrates its site".to_owned()
            } else {
                lacking.chain(trained).join("; ")
            };
            unscored.extend((decision.is_none() && !calibrates).then(|| note.clone()));
            let share = reception.declared_share(&subject.site);
            table.cell(&subject.site).cell(&subject.id).cell(decision);
            table.cell(decision.map(|value| value > 0.0));
            table.cell(decision.and_then(|decision| model.probability(decision, share)));
            table.cell(Some(note).filter(|note| !note.is_empty())).end_row();
            decisions.push(decision);
        }
        let (count, everyone) = (unscored.len(), decisions.len());
        if let Some(reason) = unscored.first().filter(|_| count == everyone) {
            return Err(format!("can score none of the {everyone} subjects; the first {reason}"));
        }
        let warning = (count > 0).then(|| {
            format!("{count} of {everyone} subjects are not scored; the column `note` says why.")
        });
        Ok(Scored { table: table.finish(), decisions, warning })
    }

    /// The subjects whom the learner scores. As in an evaluation, one whom the whole model cannot
    /// score has no part in adapting a site either.
    fn members(&self, leaf: &Leaf) -> Vec<usize> {
        let (root, leaves) = (&self.model.root, self.model.root.leaves());
        let is_scored = |&subject: &usize| {
            let stand_in = |leaf: &&Leaf| self.lacks(leaf, subject).map_or(0.0, |_| f64::NAN);
            !stand_in(&leaf).is_nan() && !root.decide(&mut leaves.iter().map(stand_in)).is_nan()
        };
        (0..self.dataset.cohort.subjects.len()).filter(is_scored).collect()
    }

    /// What keeps the learner from scoring a subject.
    fn lacks(&self, leaf: &Leaf, subject: usize) -> Option<String> {
        let person = &self.dataset.cohort.subjects[subject];
        if let Some(modality) =
            leaf.branches.iter().flatten().find(|name| !self.dataset.has(name, subject))
        {
            let (excluded, own) =
                (&self.dataset.excluded, (&person.site, &person.id, Some(modality)));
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
    pub fn trained_columns(&self, modalities: &[String]) -> Result<Vec<usize>, Failure> {
        let (mut picked, mut first) = (Vec::new(), 0);
        for name in modalities {
            let (saved, found) = (&self.model.columns[name], self.dataset.schema(name));
            let (then, now) = (saved.meaning.width(), found.width());
            let disagreement = match (&saved.meaning, found) {
                // A table's columns have been found by their names.
                (_, features::FeatureSchema::Columns(_)) => {
                    picked.extend(first..first + now);
                    first += now;
                    continue;
                }
                (Meaning::Image(saved), features::FeatureSchema::Image(found)) => {
                    saved.disagreement(found)
                }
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
                    .find(|level| casefold(level) == casefold(&value))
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
