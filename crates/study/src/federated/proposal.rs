//! A proposal says whose data stands behind each number that a workflow asks of an aggregate-only
//! site.

use std::collections::BTreeSet;

use itertools::Itertools;
use ndarray::{Array1, Array2};
use orchestrator_learn::covariates::Term;
use orchestrator_learn::target::Target;
use orchestrator_task::{Digest, Failure};
use orchestrator_workflow::analysis::{Evaluation, Folds, Plan};
use orchestrator_workflow::cohort::{OUTSIDE_CONTRAST, Subject, SubjectIndex};

use super::ledger::{Population, Proposal, Source, Sum, plain_sum, short_hash};
use super::local_data::LocalData;
use super::rules;
use super::terms;
use crate::plan::{Available, SplitFiles, Subcohort, columns};
use crate::results::statistics::LEAST_COMPLETE_SHARE;

/// These subjects' features are summed for a learner or an estimate that leaves the site.
pub struct Summed {
    /// Messages name what leaves with this.
    pub what: String,
    /// The sums are also weighted by each of these.
    pub terms: Vec<Term>,
    pub modalities: Vec<String>,
    pub subjects: Vec<SubjectIndex>,
}

impl LocalData<'_> {
    pub fn proposal(&self, site: &str, splits: &SplitFiles) -> Proposal {
        let (cohort, mut proposal) = (&self.dataset.cohort, Proposal::default());
        for evaluation in self.workflow.evaluations.values().filter(|own| own.involves(site)) {
            proposal.has_outsiders |= self.has_outsiders(|own| own.response(evaluation).is_some());
            let (mut sets, mut anyone) = (Vec::new(), BTreeSet::new());
            for model in Plan::names(self.workflow, evaluation) {
                let plan = Plan::of(self.workflow, model);
                let subcohort = Subcohort::whole(self.workflow, self.dataset, evaluation, &plan);
                let ablates = self.workflow.models.get(model).is_some_and(|model| model.ablate);
                let ablations = (0..plan.parts().len())
                    .filter(|_| ablates)
                    .map(|part| plan.without(part))
                    .collect_vec();
                let parts = [&plan].into_iter().chain(plan.learners()).chain(&ablations);
                sets.extend(
                    parts.map(|part| {
                        (self.labelled(evaluation, part, &subcohort), folds(evaluation))
                    }),
                );
                for tested in self.tested(evaluation, &subcohort, splits) {
                    sets.extend([&plan].into_iter().chain(&ablations).map(|part| {
                        let is_scored =
                            |&subject: &SubjectIndex| self.dataset.admits(part, subject);
                        (tested.iter().copied().filter(is_scored).collect(), 0)
                    }));
                }
                let labelled = self.labelled(evaluation, &plan, &subcohort);
                sets.extend(self.complete_cases(&labelled).map(|complete| (complete, 0)));
                anyone.extend(subcohort.subjects.iter().copied());
                let members =
                    subcohort.design.groups.iter().copied().zip(subcohort.subjects.iter().copied());
                self.propose_families(members, &mut proposal);
            }
            // The baselines are scored on everyone whom any model can use.
            sets.push((anyone.into_iter().collect(), folds(evaluation)));
            let fewest = self.guard.map_or(0, |guard| guard.fewest(evaluation.target()));
            for (subjects, folds) in sets {
                let (classes, least) = (self.class_sums(evaluation, &subjects), folds.max(fewest));
                add_new(&mut proposal.populations, Population { classes, least });
            }
        }
        self.propose_effects(site, &mut proposal);
        proposal.families.sort();
        let outside = self.dataset.excluded.iter().filter(|own| own.reason == OUTSIDE_CONTRAST);
        proposal.roll = outside.map(|own| own.id.clone()).collect();
        let block = &self.workflow.data_at(site).cohort;
        proposal.cohort = short_hash(&(&block.table, &block.among));
        proposal.has_outsiders |= !proposal.roll.is_empty();
        proposal.roll.extend(cohort.subjects.iter().map(|subject| subject.id.clone()));
        for Summed { terms, subjects, .. } in self.summed() {
            let regressors = terms::regressors(cohort, &subjects, &terms);
            let (ones, design) =
                (Array1::ones(subjects.len()), terms::design(cohort, &subjects, &regressors));
            for weights in [ones.view()].into_iter().chain(design.columns()) {
                let ids = subjects.iter().map(|&subject| self.id(subject).clone());
                add_new(&mut proposal.features, ids.zip(weights.iter().copied()).collect());
            }
        }
        proposal
    }

    /// Returns whether a question leaves out anybody of the cohort, apart from those whom the site
    /// itself has taken out of all questions.
    pub fn has_outsiders(&self, is_asked: impl Fn(&Subject) -> bool) -> bool {
        let mut everyone = self.dataset.cohort.subjects.iter().enumerate();
        everyone.any(|(place, own)| !is_asked(own) && !self.dataset.held_back.contains(&place))
    }

    /// Declares the families of more than one, given each subject with the index of their family.
    pub fn propose_families(
        &self,
        members: impl Iterator<Item = (usize, SubjectIndex)>,
        proposal: &mut Proposal,
    ) {
        for family in members.into_group_map().into_values().filter(|family| family.len() > 1) {
            join(
                &mut proposal.families,
                family.iter().map(|&subject| self.id(subject).clone()).collect(),
            );
        }
    }

    /// Returns the [sums over the classes](Population::classes) of those `subjects` who have a
    /// response.
    pub fn class_sums(&self, evaluation: &Evaluation, subjects: &[SubjectIndex]) -> Vec<Sum> {
        self.sums_by_response(evaluation.target(), |subject| subject.response(evaluation), subjects)
    }

    pub fn sums_by_response(
        &self,
        target: Target,
        response: impl Fn(&Subject) -> Option<f64>,
        subjects: &[SubjectIndex],
    ) -> Vec<Sum> {
        let everyone = &self.dataset.cohort.subjects;
        let known = subjects
            .iter()
            .filter_map(|&own| Some((self.id(own), response(&everyone[own])?)))
            .collect_vec();
        let Some(classes) = target.classes() else {
            // In units of the largest value, neither sum is lost in the other's rounding.
            let responses = everyone.iter().filter_map(&response);
            let unit = responses.map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
            let weighted = |weight: fn(f64) -> f64| {
                known.iter().map(|&(id, response)| (id.clone(), weight(response / unit))).collect()
            };
            return vec![weighted(|share| 1.0 - share), weighted(|share| share)];
        };
        let of_class = |class: usize| {
            plain_sum(known.iter().filter(|own| own.1 as usize == class).map(|own| own.0))
        };
        (0..classes).map(of_class).collect()
    }

    pub fn having_columns(
        &self,
        subjects: impl Iterator<Item = SubjectIndex>,
        columns: &[String],
    ) -> Vec<SubjectIndex> {
        let cells = |subject: SubjectIndex| &self.dataset.cohort.subjects[subject].columns;
        subjects
            .filter(|&subject| columns.iter().all(|name| cells(subject).contains_key(name)))
            .collect()
    }

    /// Returns those of `subjects` on whom the test beyond confounds would be made, if it would be.
    fn complete_cases(&self, subjects: &[SubjectIndex]) -> Option<Vec<SubjectIndex>> {
        let cohort = &self.dataset.cohort;
        let mut confounds = columns::confounds(self.workflow, cohort);
        confounds.retain(|name| {
            subjects.iter().any(|&own| cohort.subjects[own].columns.contains_key(name))
        });
        let complete = self.having_columns(subjects.iter().copied(), &confounds);
        (complete.len() as f64 >= LEAST_COMPLETE_SHARE * subjects.len() as f64).then_some(complete)
    }

    /// A search may choose any of a learner's steps, so all of them count.
    pub fn summed(&self) -> Vec<Summed> {
        let mut all = Vec::new();
        for (name, evaluation) in rules::crossing(self.workflow, self.closed) {
            for model in Plan::names(self.workflow, evaluation) {
                let plan = Plan::of(self.workflow, model);
                let subcohort = Subcohort::whole(self.workflow, self.dataset, evaluation, &plan);
                for learner in plan.learners() {
                    let steps =
                        learner.steps().filter(|step| step.is_used()).cloned().collect_vec();
                    let branches = learner.leaves().into_iter().flat_map(|(branches, _)| branches);
                    let modalities =
                        branches.flat_map(|branch| branch.modalities.clone()).collect_vec();
                    let groups = self.groups(
                        evaluation,
                        &steps,
                        &self.labelled(evaluation, learner, &subcohort),
                    );
                    all.extend(groups.into_iter().map(|(_, subjects)| Summed {
                        what: format!("model `{}` in evaluation `{name}`", learner.name),
                        terms: terms::of_steps(&steps),
                        modalities: modalities.clone(),
                        subjects,
                    }));
                }
            }
        }
        all.extend(self.summed_for_effects());
        all
    }

    pub fn vet_covariates(&self) -> Result<(), Failure> {
        self.summed()
            .iter()
            .try_for_each(|Summed { what, terms, subjects, .. }| self.vet(what, terms, subjects))
    }

    /// Returns the modalities and cohort columns that the workflow uses, each with whether it may
    /// have changed since a ledger of format 1 recorded sums of it.
    pub async fn sources(&self, site: &str) -> Result<Vec<(Source, bool)>, Failure> {
        let (data, subjects) = (self.workflow.data_at(site), &self.dataset.cohort.subjects);
        let files = self
            .dataset
            .input_hashes
            .iter()
            .map(|(path, hash)| (short_hash(path), short_hash(hash)));
        let source = |definition: u64, width, rows| Source {
            definitions: [definition].into(),
            width,
            rows,
            files: files.clone().collect(),
        };
        let summed: BTreeSet<String> =
            self.summed().into_iter().flat_map(|summed| summed.modalities).collect();
        let mut sources = Vec::new();
        for name in self.workflow.used_modalities() {
            let having = self.having(&name);
            let loaded = self.load(std::slice::from_ref(&name), &having).await?;
            let (features, width) = (loaded.source()?, loaded.keys.len());
            let row = |place: usize| {
                let mut row = Array2::zeros((1, width));
                features.read(&[place], 0..width, row.view_mut());
                row
            };
            // Missing cells are skipped, so that a column that nobody had changes only those who gain it.
            let hash = |place: usize| {
                let known = row(place)
                    .into_iter()
                    .filter(|value| !value.is_nan())
                    .map(|value| value as f32);
                short_hash(&Digest::of(bytemuck::cast_slice(&known.collect_vec())))
            };
            let rows = having
                .iter()
                .enumerate()
                .map(|(place, &subject)| (self.id(subject).clone(), hash(place)));
            let source = source(
                short_hash(&(data.modalities.get(&name), &data.bolds)),
                width,
                rows.collect(),
            );
            let mean = |sum: &Sum| {
                let places = having
                    .iter()
                    .positions(|&subject| sum.contains_key(self.id(subject)))
                    .collect_vec();
                (places.len() == sum.len()).then(|| known_means(width, places.into_iter().map(row)))
            };
            let may_have_changed =
                self.guard.filter(|_| summed.contains(&name)).is_some_and(|guard| {
                    let ledger = &guard.state().ledger;
                    !ledger.knows(&source) && ledger.may_have_changed(&source, mean)
                });
            sources.push((source, may_have_changed));
        }
        for column in subjects.iter().flat_map(|subject| subject.columns.keys()).sorted().dedup() {
            let rows = subjects
                .iter()
                .map(|subject| (subject.id.clone(), short_hash(&subject.columns.get(column))));
            sources.push((source(short_hash(column), 1, rows.collect()), false));
        }
        Ok(sources)
    }

    /// Under the user's own splits, returns those who are tested in each repeat, and in any.
    fn tested(
        &self,
        evaluation: &Evaluation,
        subcohort: &Subcohort,
        splits: &SplitFiles,
    ) -> impl Iterator<Item = Vec<SubjectIndex>> {
        let Subcohort { subjects, design, .. } = subcohort;
        let file = evaluation.splits.as_ref().map(|name| splits.get(name));
        let repeats = file.and_then(|file| {
            file.folds(&self.dataset.cohort, subjects, &design.strata, &design.groups).ok()
        });
        let tested = |folds: Vec<Option<usize>>| {
            subjects
                .iter()
                .zip(folds)
                .filter_map(|(&subject, fold)| fold.map(|_| subject))
                .collect_vec()
        };
        let each = repeats.into_iter().flatten().map(tested).collect_vec();
        let any = (!each.is_empty()).then(|| each.concat());
        each.into_iter().chain(any)
    }
}

/// Returns how many people of each class the folds that an evaluation asks for need.
pub fn folds(evaluation: &Evaluation) -> usize {
    let outer = if let Some(Folds::Count(folds)) = evaluation.folds { folds } else { 0 };
    outer.max(evaluation.inner_folds.unwrap_or(0))
}

/// Returns the mean of each column over the rows that have it.
fn known_means(width: usize, rows: impl Iterator<Item = Array2<f64>>) -> Vec<f64> {
    let mut totals = vec![(0.0, 0.0); width];
    for row in rows {
        for ((sum, count), value) in totals.iter_mut().zip(row).filter(|(_, value)| !value.is_nan())
        {
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
    }
    totals.into_iter().map(|(sum, count)| sum / count).collect()
}

/// Adds a family, and merges it with those that share a member.
fn join(families: &mut Vec<BTreeSet<String>>, mut family: BTreeSet<String>) {
    let related = families.extract_if(.., |other| !other.is_disjoint(&family)).collect_vec();
    family.extend(related.into_iter().flatten());
    families.push(family);
}

pub fn add_new<T: PartialEq>(all: &mut Vec<T>, value: T) {
    if !all.contains(&value) {
        all.push(value);
    }
}
