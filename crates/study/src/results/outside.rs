//! Predictions that were made outside this program, and that are scored like those of a model.
//!
//! We cannot see how they were trained. We can only insist that every test subject of every split
//! has exactly one value, and that each row names the split that tests its subject.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use orchestrator_learn::cv::FoldResult;
use orchestrator_learn::split::Sampler;
use orchestrator_learn::target::{Decisions, Target};
use orchestrator_tables::{Row, Table, casefold_code, quote_some};
use orchestrator_task::kind::output;
use orchestrator_task::{Failure, Outputs, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Body, Evaluation};
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use super::split_name;
use crate::evaluate::CvWithNull;
use crate::plan::{Experiment, SubjectFinder};

/// For each experiment of an outside model, by its number, the folds of each of its subcohorts.
pub struct OutsideFolds(BTreeMap<usize, Vec<Vec<FoldResult>>>);

impl OutsideFolds {
    /// Fails unless every outside model's file fits the splits of its `experiments`.
    pub async fn read(
        runner: &dyn Runner,
        workflow: &Workflow,
        assets: &Outputs,
        cohort: &Cohort,
        experiments: &[Experiment<'_>],
    ) -> Result<Self, Failure> {
        let mut all = BTreeMap::new();
        for (number, experiment) in experiments.iter().enumerate() {
            let Body::Outside { file, .. } = &experiment.plan.body else { continue };
            let bytes = runner.read(output(assets, file)?).await?;
            let table = Table::parse(file, &bytes).map_err(Failure::input)?;
            all.insert(number, folds(workflow, &table, cohort, experiment)?);
        }
        Ok(Self(all))
    }

    /// Puts the folds where those of a trained model would stand.
    pub fn insert_into(self, evaluated: &mut [Vec<CvWithNull>]) {
        for (number, subcohorts) in self.0 {
            for (evaluated, folds) in evaluated[number].iter_mut().zip(subcohorts) {
                evaluated.found.folds = folds;
            }
        }
    }
}

/// Returns a warning for each outside model among the `experiments`.
pub fn warnings(experiments: &[Experiment]) -> Vec<String> {
    let outside = experiments.iter().map(|own| &own.plan).filter(|plan| plan.is_outside());
    let warning = |name| {
        format!(
            "The predictions of `{name}` were made outside this program, which cannot vouch for their \
             training. If any test subject influenced it, their scores are too high."
        )
    };
    outside.map(|plan| &plan.name).unique().map(warning).collect()
}

/// The columns that tell splits apart, in the order of [`Place::split`]. Only `fold` is required.
const SPLIT_COLUMNS: [&str; 3] = ["train", "repeat", "fold"];

/// One subject's place among the values of one split.
struct Place {
    split: [String; 3],
    subcohort: usize,
    fold: usize,
    position: usize,
    /// A subject who is only scored needs no value.
    is_required: bool,
    line: Option<usize>,
}

fn folds(
    workflow: &Workflow,
    table: &Table,
    cohort: &Cohort,
    experiment: &Experiment,
) -> Result<Vec<Vec<FoldResult>>, Failure> {
    let (file, name) = (table.name(), experiment.name);
    let (finder, values) =
        (SubjectFinder::new(table, cohort)?, Values::of(table, experiment.evaluation)?);
    table.column("fold").map_err(Failure::input)?;
    let split_columns = SPLIT_COLUMNS.map(|column| table.find(column));
    let (mut folds, mut places) = places(experiment);
    let remedy = "`orchestrator splits` lists the splits to train and test on";
    for row in rows_of(workflow, table, name) {
        let id = finder.id(&row);
        let wrong = |cause: String| Failure::input(format!("{file}:{}: {cause}", row.line()));
        let own = finder.find(&row)?.and_then(|subject| places.get_mut(&subject));
        let given =
            split_columns.map(|column| column.map(|column| casefold_code(row.text(column))));
        let fits = |place: &&mut Place| {
            given
                .iter()
                .zip(&place.split)
                .all(|(given, own)| given.as_ref().is_none_or(|given| given == own))
        };
        let place = match own.into_iter().flatten().filter(fits).at_most_one() {
            Ok(Some(place)) => place,
            Ok(None) => {
                let cause =
                    format!("evaluation `{name}` does not test `{id}` in the split of this row");
                return Err(wrong(format!("{cause}; {remedy}")));
            }
            Err(_) => {
                let cause =
                    format!("several splits of evaluation `{name}` test `{id}` in this fold");
                return Err(wrong(format!("{cause}; add the columns `train` and `repeat`")));
            }
        };
        if let Some(earlier) = place.line.replace(row.line()) {
            return Err(wrong(format!(
                "`{id}` has a second row for the split of line {earlier}; keep one"
            )));
        }
        let held = &mut folds[place.subcohort][place.fold].held;
        let first = place.position * held.outputs();
        for (slot, &column) in held.values_mut()[first..].iter_mut().zip(&values.columns) {
            *slot = match row.number(column).map_err(Failure::input)? {
                None if place.is_required => {
                    return Err(wrong(format!("`{id}` has no value; fill it in")));
                }
                None => f64::NAN,
                Some(value) => values.decision(value).map_err(wrong)?,
            };
        }
    }
    let is_absent = |place: &Place| place.is_required && place.line.is_none();
    let absent =
        places.iter().filter(|(_, own)| own.iter().any(is_absent)).map(|(&subject, _)| subject);
    let absent = absent.sorted().map(|subject| &cohort.subjects[subject].id).collect_vec();
    if !absent.is_empty() {
        return Err(Failure::input(format!(
            "{file} has no row for {} in some split of evaluation `{name}`; {remedy}, and the \
             evaluation's `models` can leave `{}` out",
            quote_some(&absent),
            experiment.plan.name
        )));
    }
    Ok(folds)
}

/// Passes over the rows of other evaluations, and the training rows of a filled-in table of splits.
fn rows_of<'a>(
    workflow: &'a Workflow,
    table: &'a Table,
    name: &'a str,
) -> impl Iterator<Item = Row<'a>> {
    let (evaluation, role) = (table.find("evaluation"), table.find("role"));
    table.rows().filter(move |row| {
        let is_other = |own: &str| own != name && workflow.evaluations.contains_key(own);
        !evaluation.is_some_and(|column| is_other(row.text(column)))
            && !role.is_some_and(|column| ["train", "calibration"].contains(&row.text(column)))
    })
}

/// Returns the experiment's folds without values, and where each subject's values belong in them.
fn places(experiment: &Experiment) -> (Vec<Vec<FoldResult>>, HashMap<SubjectIndex, Vec<Place>>) {
    let (mut all, mut places) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (subcohort, own) in experiment.subcohorts.iter().enumerate() {
        let (splits, mut folds) = (Sampler::new(&own.design).observed_splits(false), Vec::new());
        for (fold, split) in splits.outer.iter().enumerate() {
            let (train, repeat, number) = split_name(experiment, &own.design, split);
            let name =
                [train, repeat.to_string(), number.to_string()].map(|part| casefold_code(&part));
            for (position, &row) in splits.tested(split).iter().enumerate() {
                let (split, is_required) = (name.clone(), own.responses.values[row].is_some());
                let place = Place { split, subcohort, fold, position, is_required, line: None };
                places.entry(own.subjects[row]).or_default().push(place);
            }
            let held = Decisions::missing(own.responses.target.outputs(), split.tested);
            folds.push(FoldResult { held, ..FoldResult::default() });
        }
        all.push(folds);
    }
    (all, places)
}

/// The columns that hold a subject's values, one for each output of the target.
struct Values {
    columns: Vec<usize>,
    are_probabilities: bool,
}

impl Values {
    fn of(table: &Table, evaluation: &Evaluation) -> Result<Self, Failure> {
        let classes = evaluation.predicted.iter().flat_map(|block| block.class_names());
        let (stems, endings): (&[&str], Vec<String>) = match evaluation.target() {
            Target::TwoClasses => (&["decision", "probability"], vec![String::new()]),
            Target::Classes(_) => (
                &["decision", "probability"],
                classes.map(|class| format!("_{}", class.0)).collect(),
            ),
            Target::Number => (&["estimate"], vec![String::new()]),
        };
        let names =
            |stem: &str| endings.iter().map(|ending| format!("{stem}{ending}")).collect_vec();
        let found = stems.iter().find_map(|&stem| {
            let columns: Option<_> = names(stem).iter().map(|name| table.find(name)).collect();
            Some(Self { columns: columns?, are_probabilities: stem == "probability" })
        });
        found.ok_or_else(|| {
            let wanted = stems.iter().map(|stem| quote_some(names(stem))).join(", or ");
            let (file, line) = (table.name(), table.header_line());
            Failure::input(format!("{file}:{line}: no column holds the predictions; add {wanted}"))
        })
    }

    /// A probability above one half predicts a case, as a decision value above 0 does.
    fn decision(&self, value: f64) -> Result<f64, String> {
        match self.are_probabilities {
            false => Ok(value),
            true if (0.0..=1.0).contains(&value) => Ok(value - 0.5),
            true => Err(format!(
                "{value} is no probability; give values from 0 to 1, or call them `decision`"
            )),
        }
    }
}
