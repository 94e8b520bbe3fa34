//! This module applies a saved model's learners to a cohort, and writes the table of what they
//! give.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_features::{self as features, Dataset};
use orchestrator_learn::objective::Estimate;
use orchestrator_learn::subjects::{Categories, Covariate, Subjects};
use orchestrator_learn::target::{Decisions, is_scored};
use orchestrator_model::{FittedLearner, LearnerNeeds, SavedModel, SavedSchema};
use orchestrator_tables::{Writer, casefold, quote_some};
use orchestrator_task::{Artifact, Failure, Runner};
use orchestrator_workflow::cohort::{Cell, Cohort, SubjectIndex};

use super::adaptation::{SiteAdaptation, known};
use crate::export::sites;
use crate::export::tasks::{Decide, LearnerInputs};
use crate::results::estimated;
use crate::results::statistics::Cells;

pub struct Scoring<'a> {
    pub runner: &'a dyn Runner,
    pub dataset: &'a Dataset,
    pub model: &'a SavedModel,
    pub adaptation: &'a SiteAdaptation<'a>,
}

pub struct PredictionTable {
    pub table: Vec<u8>,
    /// There is one for each subject.
    pub estimates: Vec<Option<Estimate>>,
    /// This tells of the subjects who could not be scored.
    pub warning: Option<String>,
}

impl Scoring<'_> {
    /// Returns the learner's decisions for every subject of the cohort. They are NaN for one who
    /// lacks what it needs. There is one of the `predictors` for each output.
    pub async fn decide(
        &self,
        learner: &FittedLearner<LearnerNeeds>,
        predictors: Vec<Artifact>,
    ) -> Result<Decisions, Failure> {
        let (cohort, needs) = (&self.dataset.cohort, &learner.data);
        let members = self.members(needs);
        if members.is_empty() {
            return Ok(Decisions::missing(self.outputs(), cohort.subjects.len()));
        }
        let subjects = as_in_training(needs, cohort, &members)?;
        let unseen = self.adaptation.unseen(needs, &subjects, &members)?;
        let columns: Vec<Vec<usize>> = needs
            .branches
            .iter()
            .map(|modalities| self.trained_columns(modalities))
            .try_collect()?;
        let (supply, inputs) = LearnerInputs::of(
            self.dataset,
            needs.branches.iter().map(Vec::as_slice),
            &members,
            subjects,
        );
        let sites = sites(self.dataset, members.iter().copied());
        let outputs = predictors.into_iter().map(|predictor| {
            let decide =
                Decide { supply: supply.clone(), columns: columns.clone(), unseen: unseen.clone() };
            decide.ask(self.runner, inputs.clone(), predictor, &sites)
        });
        let raw = Decisions::interleave(&try_join_all(outputs).await?);
        let mut finished = learner.finish(raw, &supply.subjects.sites, &unseen);
        self.adaptation.set_levels(&mut finished, &supply.subjects, &members, needs)?;
        let is_member = cohort.indices().map(|subject| members.binary_search(&subject).is_ok());
        Ok(finished.spread(is_member))
    }

    fn outputs(&self) -> usize {
        self.model.root.calibration().target().outputs()
    }

    /// Returns the predictions, from the `values` of each learner. The model was `trained_on` some
    /// subjects.
    pub fn table(
        &self,
        values: &[Decisions],
        trained_on: &BTreeSet<SubjectIndex>,
    ) -> Result<PredictionTable, String> {
        let Self { dataset, adaptation, model, .. } = self;
        let (people, all_needs) = (&dataset.cohort.subjects, model.root.data());
        let mut values = values.iter().cloned();
        let decisions =
            model.root.decide(people.len(), &mut |_| values.next().expect("one for each learner"));
        let classes = adaptation.target.map_or(&[][..], |block| block.class_names());
        let own = match adaptation.target {
            None => ["decision", "predicted", "probability"],
            Some(_) => ["observed", "estimate", "gap"],
        };
        let header = [&["site", "id"][..], &own, &["note"]].concat().into_iter().map(str::to_owned);
        let mut table = Writer::new(
            header.chain(classes.iter().map(|class| format!("probability_{}", class.0))),
        );
        let (mut estimates, mut unscored) = (Vec::new(), Vec::new());
        for ((index, subject), values) in dataset.cohort.indexed().zip(decisions.by_subject()) {
            let calibrates = adaptation.calibrating.contains(&index);
            let share = adaptation.declared_share(&subject.site);
            let estimate = (is_scored(values) && !calibrates)
                .then(|| model.estimate(values, &subject.site, share));
            let lacking = all_needs.iter().filter_map(|needs| self.lacks(needs, index)).unique();
            let trained = trained_on.contains(&index).then(|| "was a training subject".to_owned());
            let note = if calibrates {
                "calibrates its site".to_owned()
            } else {
                lacking.chain(trained).join("; ")
            };
            unscored.extend((estimate.is_none() && !calibrates).then(|| note.clone()));
            table.cell(&subject.site).cell(&subject.id);
            match (adaptation.target, &estimate) {
                (Some(block), estimate) => estimated(&mut table, block, subject, estimate.as_ref()),
                (None, &Some(Estimate::TwoClasses { decision, probability })) => {
                    table.cell(decision).cell(decision > 0.0).cell(probability)
                }
                (None, _) => table.numbers([None; 3]),
            };
            let probability = |class: usize| match &estimate {
                Some(Estimate::Classes { probabilities: Some(all), .. }) => Some(all[class]),
                _ => None,
            };
            table.cell(Some(note).filter(|note| !note.is_empty()));
            table.numbers((0..classes.len()).map(probability)).end_row();
            estimates.push(estimate);
        }
        let (count, everyone) = (unscored.len(), estimates.len());
        if let Some(reason) = unscored.first().filter(|_| count == everyone) {
            return Err(format!("can score none of the {everyone} subjects; the first {reason}"));
        }
        let warning = (count > 0).then(|| {
            format!("{count} of {everyone} subjects are not scored; the column `note` says why.")
        });
        Ok(PredictionTable { table: table.finish(), estimates, warning })
    }

    /// Returns the subjects whom the learner scores. As in an evaluation, one whom the whole model
    /// cannot score has no part in adapting a site either.
    fn members(&self, needs: &LearnerNeeds) -> Vec<SubjectIndex> {
        let everyone = self.dataset.cohort.subjects.len();
        let stand_ins = |needs: &LearnerNeeds| {
            let has =
                self.dataset.cohort.indices().map(|subject| self.lacks(needs, subject).is_none());
            Decisions::new(self.outputs(), vec![0.0; everyone * self.outputs()]).spread(has)
        };
        let whole = self.model.root.decide(everyone, &mut |learner| stand_ins(&learner.data));
        let own = stand_ins(needs);
        own.by_subject()
            .zip(whole.by_subject())
            .positions(|(own, whole)| is_scored(own) && is_scored(whole))
            .map(SubjectIndex)
            .collect()
    }

    /// Returns what keeps the learner from scoring a subject.
    fn lacks(&self, needs: &LearnerNeeds, subject: SubjectIndex) -> Option<String> {
        let person = &self.dataset.cohort.subjects[subject];
        if let Some(modality) =
            needs.branches.iter().flatten().find(|name| !self.dataset.has(name, subject.0))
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
        needs
            .covariates
            .keys()
            .find(|name| !person.columns.contains_key(*name))
            .map(|name| format!("lacks `{name}`"))
    }

    /// Returns where the features that the model was trained on are among those of `modalities`.
    pub fn trained_columns(&self, modalities: &[String]) -> Result<Vec<usize>, Failure> {
        let (mut picked, mut first) = (Vec::new(), 0);
        for name in modalities {
            let (saved, found) = (&self.model.columns[name], self.dataset.schema(name));
            let (then, now) = (saved.schema.width(), found.width());
            let disagreement = match (&saved.schema, found) {
                // A table's columns have been found by their names.
                (_, features::FeatureSchema::Columns(_)) => {
                    picked.extend(first..first + now);
                    first += now;
                    continue;
                }
                (SavedSchema::Image(saved), features::FeatureSchema::Image(found)) => {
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

/// Returns the sites and covariates of `members`, spelled as the training cohort spelled them.
fn as_in_training(
    needs: &LearnerNeeds,
    cohort: &Cohort,
    members: &[SubjectIndex],
) -> Result<Subjects, Failure> {
    let people = || members.iter().map(|&member| &cohort.subjects[member]);
    let mut covariates = BTreeMap::new();
    for (name, levels) in &needs.covariates {
        let refuse = |value: &str, known: String| {
            Failure::input(format!(
                "the column `{name}` holds `{value}`, but the model knows {known}; translate the values with `recode` under [cohort]"
            ))
        };
        let cells = people().map(|person| &person.columns[name]);
        let covariate = if let Some(levels) = levels {
            let level = |cell: &Cell| {
                let value = cell.text();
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
        Categories::of(people().map(|person| known(needs, &person.site).unwrap_or(&person.site)));
    Ok(Subjects { sites, covariates })
}
