//! This module decides which files `predict` reads, and checks that none is training data read by
//! mistake.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_model::{Fingerprints, SavedModel};
use orchestrator_tables::{casefold, counted, quote_some};
use orchestrator_task::{Failure, Fault, Outputs, Runner};
use orchestrator_workflow::analysis::List;
use orchestrator_workflow::cohort::Cohort;
use orchestrator_workflow::data::{Data, Source};
use orchestrator_workflow::{Workflow, template};

use super::screening::Screening;
use super::used_names;
use orchestrator_features::{self as features, Dataset, Purpose};

/// This says where the model's modalities are read from.
pub struct Placement {
    /// This is the user's workflow, with the model's modalities in place of its own.
    pub workflow: Workflow,
    /// The user gave no place for these modalities, and they come from the cohort table.
    in_cohort_table: BTreeSet<String>,
    /// The user gave no place for these either. They are looked for where they were in training.
    as_in_training: BTreeSet<String>,
}

/// This describes what was read.
pub struct Reading {
    pub lines: Vec<String>,
    /// This says whether the cohort's tables are files that the model was trained from.
    pub is_training_cohort: bool,
}

impl Placement {
    /// With `one_table`, the cohort table holds all of the model's tables.
    pub async fn of(
        runner: &dyn Runner,
        model: &SavedModel,
        given: &Workflow,
        one_table: bool,
    ) -> Result<Self, Failure> {
        let mut workflow = model.extraction.impose(given).map_err(Failure::input)?;
        // A site with settings of its own is taken to be in the cohort, which a training site need not be.
        if workflow.sites.len() > given.sites.len() {
            let cohort = cohort_alone(runner, given, Vec::new()).await?;
            let has = |site: &String| {
                cohort.subjects.iter().any(|subject| casefold(&subject.site) == casefold(site))
            };
            workflow
                .edit_unchecked()
                .sites
                .retain(|site, _| given.sites.contains_key(site) || has(site));
        }
        let (mut in_cohort_table, mut as_in_training) = (BTreeSet::new(), BTreeSet::new());
        // By a column's name, the first modality that takes it from the cohort table, and its source.
        let mut owners = BTreeMap::new();
        for name in model.extraction.unplaced(given) {
            let source = workflow.data.modalities[name].source.clone();
            let columns = used_names(&model.columns[name]).unwrap_or_default();
            let moves_whole = matches!(source, Source::Table(_))
                && (one_table
                    || (model.training.is_none() && has_columns(runner, given, &columns).await?));
            let moves = |path: &String| {
                moves_whole
                    || model
                        .training
                        .as_ref()
                        .is_some_and(|training| training.tables.contains(path))
            };
            let views = workflow.edit_unchecked().views_mut();
            let moved = views.map(|data| move_to_cohort_table(data, name, &moves)).collect_vec();
            let kind =
                if moved.contains(&false) { &mut as_in_training } else { &mut in_cohort_table };
            kind.insert(name.clone());
            for column in columns.into_iter().filter(|_| moves_whole) {
                let (other, its) = owners.entry(casefold(column)).or_insert((name, source.clone()));
                if its.shared_paths() != source.shared_paths() {
                    return Err(Failure::input(format!(
                        "the model's `{other}` and `{name}` came from different tables that both have a column \
                         `{column}`, so one table cannot hold both; give each its own [modality] block in a workflow"
                    )));
                }
            }
        }
        Ok(Self { workflow, in_cohort_table, as_in_training })
    }

    /// Adds to a fault in the input where the modalities were looked for, which the user did not say.
    pub fn explain(&self, model: &SavedModel, mut failure: Failure) -> Failure {
        if failure.fault != Fault::Input {
            return failure;
        }
        for name in &self.in_cohort_table {
            let columns = quote_some(used_names(&model.columns[name]).unwrap_or_default());
            failure.message += &format!(
                "\nThe model's `{name}` was looked for in the cohort table, as the columns {columns}."
            );
        }
        for name in &self.as_in_training {
            failure.message +=
                &format!("\nThe model's `{name}` was looked for at the paths of training.");
        }
        if !(self.in_cohort_table.is_empty() && self.as_in_training.is_empty()) {
            failure.message += " A [modality] block in a workflow can name another place.";
        }
        failure
    }

    /// Refuses training data that the user did not ask for. Ids repeat between cohorts, so such a
    /// file would lend the training subjects' features to other people. The training cohort's own
    /// table does ask for it, since its ids mean the same people.
    pub fn review(
        &self,
        dataset: &Dataset,
        trained_on: Option<&Fingerprints>,
        screening: &Screening,
    ) -> Result<Reading, Failure> {
        let is_known = |digest: &str| trained_on.is_some_and(|files| files.contains(digest));
        let (mut tables, mut own_files) = (BTreeSet::new(), BTreeSet::new());
        let mut shared = BTreeMap::<&String, BTreeSet<&str>>::new();
        let (mut unasked, mut is_training_cohort) = (BTreeSet::new(), true);
        for site in dataset.cohort.subjects.iter().map(|subject| &subject.site).dedup() {
            let data = self.workflow.data_at(site);
            let is_at = |template: &str, path: &str| {
                template::fill_site(template, site).is_ok_and(|filled| filled == path)
            };
            let read = read_at(dataset, site).collect_vec();
            let own_tables = read
                .iter()
                .filter(|(path, _)| data.cohort.table.iter().any(|table| is_at(table, path)));
            let is_training_table = own_tables.clone().all(|(_, digest)| is_known(digest));
            is_training_cohort &= is_training_table;
            tables.extend(own_tables.map(|&(path, _)| path));
            for &(path, digest) in &read {
                let users = data.modalities.iter().filter(|(_, modality)| {
                    modality.source.shared_paths().iter().any(|own| is_at(own, path))
                });
                let users = users.map(|(name, _)| name).collect_vec();
                for name in &users {
                    shared.entry(name).or_default().insert(path);
                }
                let is_own = users.is_empty() && !tables.contains(path);
                own_files.extend(is_own.then_some(path));
                let is_unasked = self.as_in_training.iter().any(|name| {
                    users.contains(&name)
                        || (is_own && data.modalities[name].source.shared_paths().is_empty())
                });
                unasked
                    .extend((is_unasked && !is_training_table && is_known(digest)).then_some(path));
            }
        }
        let recognised = self.as_in_training.iter().find(|name| screening.recognises(name));
        let cause = match recognised.filter(|_| !is_training_cohort) {
            _ if !unasked.is_empty() => {
                Some(format!("The model was trained on {}", quote_some(&unasked)))
            }
            Some(name) => {
                Some(format!("The files of `{name}` there hold training subjects' features"))
            }
            None => None,
        };
        if let Some(cause) = cause {
            return Err(Failure::input(format!(
                "the workflow does not say where the model's {} is, so it was looked for at the paths of training. \
                 {cause}, but the cohort table is another, whose ids may mean other people. Add a [modality] or \
                 [bold] block with the `path` of this cohort's files, even if they are those same files",
                quote_some(&self.as_in_training)
            )));
        }
        let people = counted(dataset.cohort.subjects.len(), "subject");
        let mut lines = vec![format!("Read {people} from {}.", quote_some(tables))];
        lines.extend(
            shared.iter().map(|(name, paths)| format!("Read `{name}` from {}.", quote_some(paths))),
        );
        if !own_files.is_empty() {
            lines.push(format!("Read the subjects' own files: {}.", quote_some(own_files)));
        }
        Ok(Reading { lines, is_training_cohort })
    }
}

/// Returns the path and the digest of each file that was read at a site.
pub fn read_at<'a>(
    dataset: &'a Dataset,
    site: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    dataset.input_hashes.iter().filter_map(move |(name, digest)| {
        Some((name.strip_prefix(site)?.strip_prefix(':')?, digest.as_str()))
    })
}

/// Puts the cohort table in place of those of a modality's tables that `moves` names. Returns
/// whether the modality is then read from the cohort table alone.
fn move_to_cohort_table(data: &mut Data, name: &str, moves: &dyn Fn(&String) -> bool) -> bool {
    let Source::Table(table) = &mut data.modalities[name].source else { return false };
    let moves_all = table.path.iter().all(moves);
    let place =
        |path: &String| if moves(path) { data.cohort.table.to_vec() } else { vec![path.clone()] };
    table.path = List(table.path.iter().flat_map(place).unique().collect());
    if moves_all {
        // The model finds its columns by name, and the rows are the cohort's own.
        (table.id, table.site, table.sheet) = (None, None, data.cohort.sheet.clone());
        (table.columns, table.drop) = Default::default();
    }
    moves_all
}

/// Returns whether the cohort table has the first and the last of these `columns`. A model of
/// format 1 does not say whether its features came from the cohort table, so this has to tell.
async fn has_columns(
    runner: &dyn Runner,
    workflow: &Workflow,
    columns: &[&String],
) -> Result<bool, Failure> {
    let columns = columns.first().into_iter().chain(columns.last()).map(|&name| name.clone());
    match cohort_alone(runner, workflow, columns.collect()).await {
        Err(failure) if failure.fault != Fault::Input => Err(failure),
        found => Ok(found.is_ok()),
    }
}

/// Returns the workflow's cohort, without a look at any modality. It fails unless the table has
/// these `columns`.
async fn cohort_alone(
    runner: &dyn Runner,
    workflow: &Workflow,
    columns: Vec<String>,
) -> Result<Cohort, Failure> {
    let mut bare = workflow.clone();
    for data in bare.edit_unchecked().views_mut() {
        data.modalities.clear();
        data.bolds.clear();
    }
    let purpose =
        Purpose::Scoring { categorical: columns.clone(), columns, features: BTreeMap::new() };
    Ok(features::take_inventory_for(runner, &bare, &Outputs::new(), purpose).await?.cohort)
}
