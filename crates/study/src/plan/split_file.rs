//! This module reads the user's own folds.

use std::collections::{BTreeMap, BTreeSet};

use orchestrator_tables::{Table, casefold_code, quote_some};
use orchestrator_task::kind::output;
use orchestrator_task::{Failure, Outputs, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use super::SubjectFinder;

/// These are keyed by the path that evaluations give.
#[derive(Default)]
pub struct SplitFiles(BTreeMap<String, SplitFile>);

pub struct SplitFile {
    name: String,
    /// For each repeat, this holds the fold of each subject that has a row. A subject who only
    /// trains has no fold.
    repeats: Vec<BTreeMap<SubjectIndex, Option<usize>>>,
}

impl SplitFiles {
    pub async fn read(
        runner: &dyn Runner,
        workflow: &Workflow,
        assets: &Outputs,
        cohort: &Cohort,
    ) -> Result<Self, Failure> {
        let mut files = BTreeMap::new();
        for name in workflow
            .evaluations
            .values()
            .filter_map(|evaluation| evaluation.splits.as_ref())
            .collect::<BTreeSet<_>>()
        {
            let table = Table::parse(name, &runner.read(output(assets, name)?).await?)
                .map_err(Failure::input)?;
            files.insert(name.clone(), SplitFile::of(name, &table, cohort)?);
        }
        Ok(Self(files))
    }

    pub fn get(&self, name: &str) -> &SplitFile {
        &self.0[name]
    }
}

impl SplitFile {
    fn of(name: &str, table: &Table, cohort: &Cohort) -> Result<Self, Failure> {
        let finder = SubjectFinder::new(table, cohort)?;
        let (fold_column, repeat) =
            (table.column("fold").map_err(Failure::input)?, table.find("repeat"));
        for column in std::iter::once(fold_column).chain(repeat) {
            table.rows().try_for_each(|row| row.check(column)).map_err(Failure::input)?;
            refuse_stray_cells(table, column)?;
        }
        let (fold_numbers, repeat_numbers) =
            (numbering(table, Some(fold_column)), numbering(table, repeat));
        let mut repeats: BTreeMap<Option<usize>, BTreeMap<SubjectIndex, Option<usize>>> =
            BTreeMap::new();
        for row in table.rows() {
            let wrong = |cause: String| Failure::input(format!("{name}:{}: {cause}", row.line()));
            let Some(subject) = finder.find(&row)? else { continue };
            let number = row.value(fold_column).map(|text| fold_numbers[text]);
            let repeat =
                repeat.and_then(|repeat| row.value(repeat)).map(|text| repeat_numbers[text]);
            if repeats
                .entry(repeat)
                .or_default()
                .insert(subject, number)
                .is_some_and(|earlier| earlier != number)
            {
                return Err(wrong(format!(
                    "`{}` is in two folds; keep one row for it, or tell the rows apart with a `repeat` column",
                    finder.id(&row)
                )));
            }
        }
        if repeats.is_empty() {
            let example = cohort.subjects.first().map_or("", |subject| &subject.id);
            return Err(Failure::input(format!(
                "{name}: no row names a subject of the cohort; spell sites and ids as it does, such as `{example}`"
            )));
        }
        Ok(Self { name: name.to_owned(), repeats: repeats.into_values().collect() })
    }

    /// Returns the folds of `subjects` in each repeat, or what keeps the file from serving them.
    pub fn folds(
        &self,
        cohort: &Cohort,
        subjects: &[SubjectIndex],
        strata: &[Option<usize>],
        groups: &[usize],
    ) -> Result<Vec<Vec<Option<usize>>>, String> {
        let id = |place: usize| cohort.subjects[subjects[place]].id.as_str();
        let labelled = || (0..subjects.len()).filter(|&place| strata[place].is_some());
        let of_repeat = |rows: &BTreeMap<SubjectIndex, Option<usize>>| {
            let absent: Vec<&str> =
                labelled().filter(|&place| !rows.contains_key(&subjects[place])).map(id).collect();
            if !absent.is_empty() {
                return Err(format!(
                    "{} has no row for {}; give each a fold, or `n/a` to only train on them",
                    self.name,
                    quote_some(&absent)
                ));
            }
            let folds: Vec<Option<usize>> =
                subjects.iter().map(|subject| rows.get(subject).copied().flatten()).collect();
            let mut first_of = BTreeMap::new();
            for place in labelled() {
                let first = *first_of.entry(groups[place]).or_insert(place);
                if folds[first] != folds[place] {
                    return Err(format!(
                        "{} puts `{}` and `{}`, who are of one group, in different folds; give them one",
                        self.name,
                        id(first),
                        id(place)
                    ));
                }
            }
            Ok(folds)
        };
        self.repeats.iter().map(of_repeat).collect()
    }
}

/// Among numbered folds, a negative number or a mark such as `?` is a code for "no fold" or a slip,
/// and would otherwise become a fold of its own.
fn refuse_stray_cells(table: &Table, column: usize) -> Result<(), Failure> {
    let filled = || table.rows().filter(|row| row.value(column).is_some());
    let is_numbered = filled().any(|row| row.is_numeric(column));
    let stray = filled().find(|row| match row.number(column) {
        Ok(number) => number.is_some_and(|number| number < 0.0),
        Err(_) => is_numbered && !row.is_numeric(column),
    });
    let Some(row) = stray else { return Ok(()) };
    Err(Failure::input(format!(
        "{}:{}: column `{}` holds {} among numbers from 0 up; correct it, or write `n/a` for a subject who is only trained on",
        table.name(),
        row.line(),
        table.header()[column],
        quote_some([row.text(column)])
    )))
}

/// Numbers a column's values. Whole numbers stand for themselves, and other values count from 1 in
/// sorted order.
fn numbering(table: &Table, column: Option<usize>) -> BTreeMap<&str, usize> {
    let names: BTreeSet<&str> = table.rows().filter_map(|row| row.value(column?)).collect();
    let whole = |name: &str| {
        casefold_code(name)
            .parse::<f64>()
            .ok()
            .filter(|number| number.fract() == 0.0 && (0.0..1e9).contains(number))
    };
    let own: Option<BTreeMap<&str, usize>> =
        names.iter().map(|&name| Some((name, whole(name)? as usize))).collect();
    let folded: BTreeSet<String> = names.iter().map(|name| casefold_code(name)).collect();
    own.unwrap_or_else(|| {
        names.iter().map(|&name| (name, folded.range(..=casefold_code(name)).count())).collect()
    })
}
