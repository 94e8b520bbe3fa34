//! Joins the sites' matrices into one modality: who has it, and which features stay.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_imaging::Layout;
use orchestrator_tables::quote_some;
use orchestrator_task::Failure;
use orchestrator_workflow::cohort::{Subject, Support};
use orchestrator_workflow::data::TargetBlock;
use orchestrator_workflow::limits;

use super::column_map::{ColumnSpan, spans};
use super::context::{Context, Purpose};
use super::notes::Notes;
use super::part::MatrixPart;
use super::schema::{Alignment, FeatureSchema};
use super::screening;
use super::site::profile::{Profile, ProfileSummary};
use super::site::task_at;
use super::site_matrix::SiteMatrix;
use orchestrator_task::kind::fetch;

pub(super) struct Modality {
    pub schema: Arc<FeatureSchema>,
    /// These are the columns of `schema` that stay.
    pub kept: Vec<Range<usize>>,
    pub sites: Vec<SiteParts>,
    /// This has an entry for each subject of the cohort.
    pub places: Vec<Option<Place>>,
}

pub(super) struct SiteParts {
    pub parts: Vec<MatrixPart>,
    pub spans: Vec<ColumnSpan>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub site: usize,
    pub part: usize,
    pub row: usize,
    pub has_gaps: bool,
    pub likeness: Option<f64>,
}

impl Modality {
    pub fn width(&self) -> usize {
        self.kept.iter().map(Range::len).sum()
    }

    /// Returns `None` if `notes` gained a problem.
    pub async fn combine(
        context: Context<'_>,
        name: &str,
        mut matrices: Vec<SiteMatrix>,
        notes: &mut Notes,
    ) -> Result<Option<Self>, Failure> {
        let place = context.workflow.locate(&["modality", name]);
        if matrices.iter().any(|matrix| matrix.schema.width() > limits::FEATURES) {
            let limit = limits::FEATURES;
            notes
                .problems
                .push(format!("{place}: `{name}` has over the limit of {limit} features"));
            return Ok(None);
        }
        for other in
            matrices.iter().skip(1).filter(|other| !Arc::ptr_eq(&other.schema, &matrices[0].schema))
        {
            if let Some(why) = matrices[0].schema.disagreement(&other.schema) {
                notes.problems.push(format!(
                    "{place}: `{name}` differs between sites {} and {}: {why}",
                    matrices[0].site, other.site
                ));
                return Ok(None);
            }
        }
        screening::screen(context, name, &mut matrices, notes).await?;
        let questions = match context.purpose {
            Purpose::Study => context.workflow.questions_of_modality(name),
            Purpose::Scoring { .. } => Vec::new(),
        };
        let pairs = class_pairs(context, &questions);
        let profiles = matrices.iter().map(|own| profile(context, name, own, &questions, &pairs));
        let profiles = profiles.collect_vec();
        let findings = try_join_all(profiles).await?;
        let mut sites = Vec::new();
        for (matrix, findings) in matrices.into_iter().zip(findings) {
            for (&subject, row) in matrix.subjects.iter().zip(&findings.rows) {
                if let Some(share) = row.too_sparse {
                    let reason = format!(
                        "more features are missing than `max_missing` allows: {:.0} %",
                        100.0 * share
                    );
                    notes.exclude(subject, reason);
                }
            }
            let staying = findings.rows.iter().filter(|row| row.too_sparse.is_none()).count();
            if staying > 0 {
                sites.push(Examined { matrix, findings, staying });
            }
        }
        if sites.is_empty() {
            notes.nobody_has(context, name);
            return Ok(None);
        }

        let fixed = context.purpose.fixed_features(name);
        let alignment =
            Alignment::of(&sites.iter().map(|site| &site.matrix.schema).collect_vec(), fixed);
        let whole = AllSites { name, context, sites, alignment };
        let stays = whole.columns_that_stay(notes);
        whole.refuse_copies(&pairs, notes);
        whole.note_twins(notes);
        whole.note_constants(&stays, notes);
        Ok(notes.problems.0.is_empty().then(|| whole.finish(&stays, notes)))
    }
}

/// A feature that copies a label is found by how it sets two of its classes apart.
struct ClassPair<'a> {
    question: &'a str,
    /// Of a target with several classes, these are the largest class and one other. A column that
    /// follows from the class differs in at least one such pair.
    of_target: Option<(&'a TargetBlock, [usize; 2])>,
}

impl ClassPair<'_> {
    fn label(&self, subject: &Subject) -> Option<bool> {
        let Some((block, classes)) = self.of_target else { return subject.label(self.question) };
        let own = block.observed(subject)? as usize;
        classes.contains(&own).then_some(own == classes[1])
    }

    /// Returns how many pairs its question has.
    fn siblings(&self) -> usize {
        self.of_target.map_or(1, |(block, _)| block.class_names().len() - 1)
    }
}

fn class_pairs<'a>(context: Context<'a>, questions: &'a [String]) -> Vec<ClassPair<'a>> {
    let of_question = |question: &'a String| match context.workflow.data.targets.get(question) {
        Some(block) => {
            let observed = context.cohort.subjects.iter().filter_map(|own| block.observed(own));
            let sizes = observed.map(|class| class as usize).counts();
            let classes = 0..block.class_names().len();
            let largest = classes.clone().rev().max_by_key(|class| sizes.get(class)).unwrap_or(0);
            let pair = |class| ClassPair { question, of_target: Some((block, [largest, class])) };
            classes.filter(|&class| class != largest).map(pair).collect()
        }
        None => vec![ClassPair { question, of_target: None }],
    };
    questions.iter().flat_map(of_question).collect()
}

async fn profile(
    context: Context<'_>,
    name: &str,
    matrix: &SiteMatrix,
    questions: &[String],
    pairs: &[ClassPair<'_>],
) -> Result<ProfileSummary, Failure> {
    let labels = |pair: &ClassPair| {
        matrix.subjects.iter().map(|&at| pair.label(&context.cohort.subjects[at])).collect()
    };
    let targets = questions.iter().filter_map(|name| context.workflow.data.targets.get(name));
    let numbers = targets.filter(|own| own.classes.is_none() && matrix.measured.is_none());
    let numbers = numbers.map(|target| {
        matrix.subjects.iter().map(|&at| target.observed(&context.cohort.subjects[at])).collect()
    });
    let profile = Profile {
        numbers: numbers.collect(),
        parts: matrix.parts.iter().map(|part| part.shape).collect(),
        max_missing: context.workflow.data_at(&matrix.site).modalities[name].max_missing,
        measured: matrix.measured.clone(),
        labels: pairs.iter().filter(|_| matrix.measured.is_none()).map(labels).collect(),
    };
    let inputs = matrix.parts.iter().map(|part| part.artifact).collect_vec();
    let sizes = inputs.iter().map(|input| input.size).collect_vec();
    let mut task = task_at(
        &profile,
        format!("missing cells of {name} at {}", matrix.site),
        inputs,
        &[&matrix.site],
    );
    // The parts are mapped and read in turn.
    task.memory = sizes.iter().max().unwrap_or(&0) + 64 * matrix.schema.width() as u64;
    task.cost = 0.001 + sizes.iter().sum::<u64>() as f64 / 5e8;
    fetch(context.runner, &context.runner.run(task).await?, "findings").await
}

struct Examined {
    matrix: SiteMatrix,
    findings: ProfileSummary,
    /// This says how many of its rows stay.
    staying: usize,
}

struct AllSites<'a> {
    name: &'a str,
    context: Context<'a>,
    sites: Vec<Examined>,
    alignment: Alignment,
}

impl AllSites<'_> {
    /// Returns where a site's column is in the whole.
    fn position(&self, site: usize, column: usize) -> Option<usize> {
        self.alignment.positions[site].as_ref().map_or(Some(column), |positions| positions[column])
    }

    /// Returns the columns of the whole that nobody at the site has.
    fn lacking(&self, site: usize) -> Vec<usize> {
        let Examined { findings, staying, .. } = &self.sites[site];
        let empty = findings
            .gaps
            .iter()
            .filter(|(_, count)| count == staying)
            .flat_map(|(columns, _)| columns.clone());
        empty.filter_map(|column| self.position(site, column)).chain(self.absent(site)).collect()
    }

    /// Returns those of them that the site's table does not even have.
    fn absent(&self, site: usize) -> Vec<usize> {
        let Some(positions) = &self.alignment.positions[site] else { return Vec::new() };
        let mut is_absent = vec![true; self.alignment.schema.width()];
        positions.iter().flatten().for_each(|&position| is_absent[position] = false);
        is_absent.into_iter().positions(|absent| absent).collect()
    }

    /// A saved model needs all its features, so scoring drops none.
    fn columns_that_stay(&self, notes: &mut Notes) -> Vec<bool> {
        let (name, width) = (self.name, self.alignment.schema.width());
        let place = self.context.workflow.locate(&["modality", name]);
        let (mut stays, mut sites) = (vec![true; width], Vec::new());
        for (at, site) in self.sites.iter().enumerate() {
            let lacking = self.lacking(at);
            let max_missing =
                self.context.workflow.data_at(&site.matrix.site).modalities[name].max_missing;
            if matches!(self.context.purpose, Purpose::Study) {
                lacking.iter().for_each(|&column| stays[column] = false);
                sites.extend((!lacking.is_empty()).then_some(&site.matrix.site));
            } else if let absent @ [_, ..] = &self.absent(at)[..] {
                let (site, names) = (&site.matrix.site, self.alignment.schema.names());
                let absent = quote_some(absent.iter().map(|&column| &names[column]));
                notes.problems.push(format!(
                    "{place}: at site {site}, `{name}` has no column {absent}, which the model needs; \
                     `rename` the table's, or add them empty to accept the training mean"
                ));
            } else if lacking.len() as f64 > max_missing * width as f64 {
                let (site, names) = (&site.matrix.site, self.alignment.schema.names());
                let lacking = quote_some(lacking.iter().map(|&column| &names[column]));
                notes.problems.push(format!("{place}: site {site} lacks more of the model's `{name}` features than `max_missing` allows: {lacking}"));
            }
        }
        let dropped = stays.iter().positions(|&stays| !stays).collect_vec();
        if dropped.len() == width {
            notes.problems.push(format!(
                "{place}: every feature of `{name}` is missing from some whole site, among {}",
                quote_some(sites)
            ));
        } else if !dropped.is_empty() {
            let names = self.alignment.schema.names();
            notes.warnings.push(format!(
                "In {name}, {} of {width} features are dropped, since a whole site lacks them ({}): {}.",
                dropped.len(),
                sites.iter().join(", "),
                quote_some(dropped.iter().map(|&column| &names[column]))
            ));
            notes.dropped = dropped.into_iter().map(|column| names[column].clone()).collect();
        }
        stays
    }

    fn refuse_copies(&self, pairs: &[ClassPair], notes: &mut Notes) {
        let of_numbers = self.sites.iter().enumerate().flat_map(|(at, site)| {
            site.findings.copies.iter().filter_map(move |&column| self.position(at, column))
        });
        self.refuse(of_numbers, "the target in other units", notes);
        let of_labels = pairs.iter().enumerate().flat_map(|(at, pair)| self.label_copies(at, pair));
        self.refuse(of_labels, "the label in other codes", notes);
    }

    /// Refuses the `columns`, if there are any, for being a `copy` of what is predicted.
    fn refuse(&self, columns: impl Iterator<Item = usize>, copy: &str, notes: &mut Notes) {
        let columns = columns.sorted().dedup().collect_vec();
        if !columns.is_empty() {
            let names = self.alignment.schema.names();
            notes.problems.push(format!(
                "{}: in `{}`, column {} is {copy}, and as a feature it would give the answer away; \
                 leave it out, as with `drop`",
                self.context.workflow.locate(&["modality", self.name]),
                self.name,
                quote_some(columns.iter().map(|&column| &names[column]))
            ));
        }
    }

    /// Returns the columns that copy the label in `pair`, which has this `place` among the pairs.
    fn label_copies(&self, place: usize, pair: &ClassPair) -> Vec<usize> {
        let voters = self
            .sites
            .iter()
            .enumerate()
            .filter_map(|(at, site)| Some((at, site.findings.suspects.get(place)?.as_ref()?)))
            .collect_vec();
        let mut verdicts = BTreeMap::new();
        for (voter, (site, suspects)) in voters.iter().enumerate() {
            for (position, support) in suspects
                .iter()
                .filter_map(|&(column, support)| Some((self.position(*site, column)?, support)))
            {
                verdicts.entry(position).or_insert_with(|| vec![None; voters.len()])[voter] =
                    Some(support);
            }
        }
        let examined = self.alignment.schema.width() * pair.siblings();
        // One of several classes may be so small that its measurements are as few as codes.
        let has_codes = |sites: &[_]| pair.of_target.is_none() || Support::repeats_in_both(sites);
        verdicts.retain(|_, sites| Support::convicts(sites, examined) && has_codes(sites));
        verdicts.into_keys().collect()
    }

    fn note_constants(&self, stays: &[bool], notes: &mut Notes) {
        // Standardised series all have the same variances, and the tangent step still needs them.
        if matches!(*self.alignment.schema, FeatureSchema::Image(Layout::Covariances(_))) {
            return;
        }
        let columns = self.sites.iter().enumerate().flat_map(|(site, examined)| {
            examined
                .findings
                .constant
                .iter()
                .cloned()
                .flatten()
                .filter_map(move |column| self.position(site, column))
        });
        let sites_by_column = columns.filter(|&column| stays[column]).counts();
        if !sites_by_column.is_empty() {
            notes.warnings.push(format!(
                "In {}, {} of {} features are constant within a site, {} of them within every site. They can tell a model the site, but nothing about a person within it.",
                self.name,
                sites_by_column.len(),
                stays.iter().filter(|&&stays| stays).count(),
                sites_by_column.values().filter(|&&sites| sites == self.sites.len()).count()
            ));
        }
    }

    fn note_twins(&self, notes: &mut Notes) {
        let rows =
            self.sites.iter().flat_map(|site| site.findings.rows.iter().zip(&site.matrix.subjects));
        let staying = rows.filter(|(row, _)| row.too_sparse.is_none());
        notes.note_twins(staying.filter_map(|(row, &subject)| Some((row.fingerprint?, subject))));
    }

    fn finish(self, stays: &[bool], notes: &mut Notes) -> Modality {
        let columns = || stays.iter().positions(|&stays| stays);
        let common = spans(columns().enumerate());
        let mut places = vec![None; self.context.cohort.subjects.len()];
        let (mut sites, mut missing_cells) = (Vec::new(), 0);
        for (site, Examined { matrix, findings, staying }) in self.sites.iter().enumerate() {
            let spans = self.alignment.positions[site].as_ref().map_or_else(
                || common.clone(),
                |positions| {
                    let mut source = vec![None; stays.len()];
                    positions.iter().enumerate().for_each(|(column, position)| {
                        position.iter().for_each(|&at| source[at] = Some(column))
                    });
                    spans(
                        columns()
                            .enumerate()
                            .filter_map(|(to, column)| Some((to, source[column]?))),
                    )
                },
            );
            let is_kept = |&column: &usize| {
                self.position(site, column).is_some_and(|position| stays[position])
            };
            let absent = common.iter().map(|run| run.len).sum::<usize>()
                - spans.iter().map(|run| run.len).sum::<usize>();
            let gaps = findings
                .gaps
                .iter()
                .map(|(columns, count)| (columns.clone().filter(is_kept).count(), *count))
                .collect_vec();
            let missing = absent * staying
                + gaps.iter().map(|(columns, count)| columns * count).sum::<usize>();
            let all_have_gaps =
                absent > 0 || gaps.iter().any(|&(columns, count)| columns > 0 && count == *staying);
            missing_cells += missing;
            let slots = matrix
                .parts
                .iter()
                .enumerate()
                .flat_map(|(at, part)| (0..part.shape.rows).map(move |row| (at, row)));
            for ((&subject, found), (part, row)) in
                matrix.subjects.iter().zip(&findings.rows).zip(slots)
            {
                let has_gaps = all_have_gaps || (found.has_gaps && missing > 0);
                places[subject] = found.too_sparse.is_none().then_some(Place {
                    site,
                    part,
                    row,
                    has_gaps,
                    likeness: found.likeness,
                });
            }
            sites.push(SiteParts { parts: matrix.parts.clone(), spans });
        }
        if missing_cells > 0 {
            let cells = if missing_cells == 1 { "cell is" } else { "cells are" };
            notes.warnings.push(format!("In {}, {missing_cells} missing {cells} filled with the mean of the training subjects, which weakens a model where there are many. Effects leave them out.", self.name));
        }
        let kept = common.iter().map(|run| run.from..run.from + run.len).collect();
        Modality { schema: self.alignment.schema, kept, sites, places }
    }
}
