//! This module turns an evaluation's settings into the design that splits a set of subjects.

use std::collections::BTreeSet;

use orchestrator_learn::metrics::SampleSize;
use orchestrator_learn::random::Seed;
use orchestrator_learn::split::{self, Design, Sampler};
use orchestrator_learn::subjects::Categories;
use orchestrator_learn::target::Responses;
use orchestrator_tables::casefold_code;
use orchestrator_task::SiteName;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{Body, Evaluation, Folds, Inner, NewSite, Plan, Scheme};
use orchestrator_workflow::cohort::{Cell, Subject, SubjectIndex};

use super::eligibility::Available;
use super::responses;
use super::split_file::SplitFiles;

const DEFAULT_FOLDS: usize = 10;
const DEFAULT_CALIBRATION_CONTROLS: usize = 10;
/// With more folds than this in a user's file, tuning on each of the others would cost too much.
const MOST_SHARED_FOLDS: usize = 20;

/// These subjects are split together. They are one site's, or all of an evaluation's.
#[derive(Clone, Debug)]
pub struct Subcohort {
    /// For each subject of the design, this holds the index in the cohort.
    pub subjects: Vec<SubjectIndex>,
    pub design: Design,
    pub responses: Responses,
}

impl Subcohort {
    /// Returns the subcohort for one fit on everyone whom the evaluation concerns and the model
    /// admits.
    pub fn whole(
        workflow: &Workflow,
        available: &dyn Available,
        evaluation: &Evaluation,
        plan: &Plan,
    ) -> Self {
        let mut subjects = available.taking_part(evaluation);
        subjects.retain(|&subject| available.admits(plan, subject));
        Drafter { workflow, available, evaluation, plan }.whole(subjects)
    }

    /// Counts the independent people who have a response.
    pub fn size(&self) -> SampleSize {
        let sampler = Sampler::new(&self.design);
        let size = |class| sampler.stratum_size(class);
        SampleSize::of_counts(self.responses.target, sampler.labelled_groups(), size)
    }

    pub fn sites(&self) -> BTreeSet<SiteName> {
        self.design.sites.names.iter().map(|name| name.as_str().into()).collect()
    }
}

/// This says why subjects cannot be split as asked.
pub enum Obstacle {
    /// No setting would help, so the rest of the evaluation goes on.
    TooFew(SampleSize),
    /// This is the evaluation's key, and the cause and remedy.
    Setting(&'static str, String),
}

/// Makes the units of one model under one evaluation.
pub struct Drafter<'a> {
    pub workflow: &'a Workflow,
    pub available: &'a dyn Available,
    pub evaluation: &'a Evaluation,
    pub plan: &'a Plan,
}

impl Drafter<'_> {
    /// Drafts a cross-validation among `subjects`, whom `whose` names in messages.
    pub fn cross_validation(
        &self,
        subjects: Vec<SubjectIndex>,
        whose: &str,
        files: &SplitFiles,
    ) -> Result<Subcohort, Obstacle> {
        let evaluation = self.evaluation;
        let whole = self.whole(subjects);
        let size = whole.size();
        let Subcohort { subjects, mut design, responses } = whole;
        let (fewest, class) = size.smallest();
        if !size.allows_folds() {
            return Err(Obstacle::TooFew(size));
        }
        let count =
            if let Some(Folds::Count(folds)) = evaluation.folds { Some(folds) } else { None };
        for (key, folds) in [("folds", count), ("inner_folds", evaluation.inner_folds)] {
            if let Some(folds) = folds.filter(|&folds| folds > fewest) {
                let cause = format!(
                    "`{key}` is {folds}, but {whose} has only {fewest} {class} for model `{}`",
                    self.plan.name
                );
                return Err(Obstacle::Setting(
                    key,
                    format!(
                        "{cause}; use at most {fewest}, or remove `{key}` to fit it to the subjects"
                    ),
                ));
            }
        }
        let repeats = evaluation.repeats.unwrap_or(1);
        design.scheme = match (&evaluation.splits, evaluation.test_fraction, evaluation.folds) {
            (Some(name), ..) => {
                let folds = files.get(name).folds(
                    self.available.cohort(),
                    &subjects,
                    &design.strata,
                    &design.groups,
                );
                split::Splitter::Given(folds.map_err(|cause| Obstacle::Setting("splits", cause))?)
            }
            (_, Some(fraction), _) => split::Splitter::MonteCarlo { fraction, repeats },
            (.., Some(Folds::Named(_))) => split::Splitter::LeaveOneOut,
            _ => split::Splitter::Folds {
                folds: count.unwrap_or(DEFAULT_FOLDS.min(fewest)),
                repeats,
            },
        };
        let tunes_on_other_folds = match &design.scheme {
            split::Splitter::Folds { folds, .. } => *folds > 2,
            split::Splitter::Given(repeats) => repeats.iter().all(|folds| {
                (3..=MOST_SHARED_FOLDS)
                    .contains(&folds.iter().flatten().collect::<BTreeSet<_>>().len())
            }),
            _ => false,
        };
        design.inner = match evaluation.inner_folds {
            _ if evaluation.inner == Inner::Sites => split::InnerSplitter::Sites,
            None if tunes_on_other_folds => split::InnerSplitter::OtherFolds,
            folds => split::InnerSplitter::Folds(folds.unwrap_or(DEFAULT_FOLDS)),
        };
        if design.sites.names.len() == 1 {
            (design.by_site, design.new_site) = (true, split::UnseenSitePolicy::Leave);
        }
        self.checked(Subcohort { subjects, design, responses })
    }

    /// Drafts the splits that hold out whole sites, or a fraction once.
    pub fn across_sites(&self, subjects: Vec<SubjectIndex>) -> Result<Subcohort, Obstacle> {
        let Subcohort { subjects, mut design, responses } = self.whole(subjects);
        let Evaluation { train, test, test_fraction, .. } = self.evaluation;
        design.scheme = match self.evaluation.scheme {
            Scheme::Holdout => {
                let trains = |site: &String| {
                    train.as_ref().map_or_else(
                        || !test.as_ref().is_some_and(|test| test.lists(site)),
                        |train| train.lists(site),
                    )
                };
                split::Splitter::Holdout {
                    train: design.sites.names.iter().map(trains).collect(),
                    fraction: test_fraction.unwrap_or(0.0),
                }
            }
            _ if design.sites.names.len() < 2 => {
                let cause =
                    format!("model `{}` has subjects at fewer than two sites", self.plan.name);
                return Err(Obstacle::Setting(
                    "scheme",
                    format!(
                        "{cause}; name the column in `site` under [cohort], or use the scheme `within-site`"
                    ),
                ));
            }
            Scheme::Transfer => split::Splitter::Transfer,
            _ => split::Splitter::LeaveSiteOut,
        };
        self.checked(Subcohort { subjects, design, responses })
    }

    /// Drafts one fit on all of `subjects`.
    pub fn whole(&self, subjects: Vec<SubjectIndex>) -> Subcohort {
        let evaluation = self.evaluation;
        let people: Vec<&Subject> =
            subjects.iter().map(|&subject| &self.available.cohort().subjects[subject]).collect();
        let sites = Categories::of(people.iter().map(|person| &person.site));

        let count =
            if let Some(Folds::Count(folds)) = evaluation.folds { folds } else { DEFAULT_FOLDS };
        let share_at = |site: &String| {
            evaluation
                .case_share
                .iter()
                .find(|(name, _)| casefold_code(name) == casefold_code(site))
                .map(|(_, share)| *share)
        };
        let group_by = evaluation.group_by.as_deref().unwrap_or(&self.workflow.group_by);
        let is_ungrouped = evaluation.group_by.as_ref().is_some_and(|columns| columns.is_empty());
        let groups = groups_of(self.available, group_by, !is_ungrouped, &subjects);
        let values = people.iter().map(|person| person.response(evaluation)).collect();
        let responses = Responses { target: evaluation.target(), values };
        let by_site = evaluation.stratifies_by_site();
        let sizes = responses::exchangeable_sizes(&responses, &groups);
        let binned_by = if by_site { sites.codes.clone() } else { vec![0; people.len()] };
        let design = Design {
            strata: responses.strata_within(&binned_by, &groups, count),
            reference: responses::reference_group(self.workflow, &responses, &people),
            groups,
            blocks: codes(people.iter().map(|person| {
                evaluation.strata().map(|column| cell(person, column)).collect::<Vec<_>>()
            })),
            patterns: codes(
                subjects.iter().map(|&subject| self.pattern(self.plan, subject)).zip(sizes),
            ),
            by_site,
            scheme: split::Splitter::Whole,
            inner: match evaluation.inner {
                Inner::Sites if sites.names.len() > 1 => split::InnerSplitter::Sites,
                _ => split::InnerSplitter::Folds(evaluation.inner_folds.unwrap_or(count)),
            },
            new_site: match evaluation.new_site {
                NewSite::Adapt => {
                    split::UnseenSitePolicy::Adapt(sites.names.iter().map(share_at).collect())
                }
                NewSite::Calibrate => split::UnseenSitePolicy::Calibrate(
                    evaluation.calibration_controls.unwrap_or(DEFAULT_CALIBRATION_CONTROLS),
                ),
                NewSite::None => split::UnseenSitePolicy::Leave,
            },
            subsample: None,
            seed: Seed(self.workflow.seed),
            sites,
        };
        Subcohort { subjects, design, responses }
    }

    /// Returns which of the model's learners can use the subject.
    fn pattern(&self, plan: &Plan, subject: SubjectIndex) -> Vec<bool> {
        match &plan.body {
            Body::Late { members, .. } => {
                members.iter().flat_map(|member| self.pattern(member, subject)).collect()
            }
            Body::Outside { splits_of, .. } => self.pattern(splits_of, subject),
            Body::Learner { .. } => vec![self.available.admits(plan, subject)],
        }
    }

    fn checked(&self, subcohort: Subcohort) -> Result<Subcohort, Obstacle> {
        let design = &subcohort.design;
        let sampler = Sampler::new(design);
        let splits = sampler.observed_splits(false);
        let training_sites = |split: &split::Split| {
            splits.fits[split.fit]
                .train
                .iter()
                .map(|&subject| design.sites.codes[subject])
                .collect::<BTreeSet<_>>()
                .len()
        };
        if self.evaluation.inner == Inner::Sites
            && splits.outer.iter().any(|split| training_sites(split) < 2)
        {
            let cause = format!(
                "model `{}` would be trained on one site, so none can be left out to tune it",
                self.plan.name
            );
            return Err(Obstacle::Setting("inner", format!("{cause}; remove `inner`")));
        }
        if let split::UnseenSitePolicy::Calibrate(wanted) = design.new_site {
            for (site, name) in design.sites.names.iter().enumerate() {
                let never_unseen =
                    matches!(&design.scheme, split::Splitter::Holdout { train, .. } if train[site]);
                let controls = sampler.reference_size(site);
                if controls <= wanted && !never_unseen {
                    let cause = format!(
                        "{wanted} controls would calibrate site `{name}`, which has {controls}, leaving none to test"
                    );
                    return Err(Obstacle::Setting(
                        "calibration_controls",
                        format!(
                            "{cause}; lower `calibration_controls`, or leave the site out with `sites`"
                        ),
                    ));
                }
            }
        }
        Ok(subcohort)
    }
}

fn cell(person: &Subject, column: &String) -> Option<String> {
    if column == "site" {
        Some(person.site.clone())
    } else {
        person.columns.get(column).map(Cell::text)
    }
}

/// Returns a code for each of `subjects`, which those of one person or family share.
///
/// The same scan under two ids is one person, whatever the table says. With `joins_repeats`, so are
/// ids that differ only by a session or a run.
pub fn groups_of(
    available: &dyn Available,
    group_by: &[String],
    joins_repeats: bool,
    subjects: &[SubjectIndex],
) -> Vec<usize> {
    let cohort = available.cohort();
    let group = |(place, &subject): (usize, &SubjectIndex)| {
        let named: Option<Vec<String>> =
            group_by.iter().map(|column| cell(&cohort.subjects[subject], column)).collect();
        named.filter(|_| !group_by.is_empty()).ok_or(place)
    };
    let mut groups = codes(subjects.iter().enumerate().map(group));
    let sets = available.duplicates().iter().chain(cohort.repeats.iter().filter(|_| joins_repeats));
    merge_groups(
        &mut groups,
        sets.map(|set| {
            set.iter().filter_map(|&one| subjects.binary_search(&SubjectIndex(one)).ok()).collect()
        }),
    );
    groups
}

/// Equal values get equal numbers, in sorted order.
fn codes<T: Ord>(values: impl Iterator<Item = T>) -> Vec<usize> {
    let values: Vec<T> = values.collect();
    let sorted: Vec<&T> = values.iter().collect::<BTreeSet<_>>().into_iter().collect();
    values.iter().map(|value| sorted.partition_point(|&other| other < value)).collect()
}

/// Gives the groups of each set's members the number of the first member's group.
fn merge_groups(groups: &mut [usize], sets: impl Iterator<Item = Vec<usize>>) {
    fn root(parents: &mut [usize], mut group: usize) -> usize {
        while parents[group] != group {
            parents[group] = parents[parents[group]];
            group = parents[group];
        }
        group
    }
    let mut parents: Vec<usize> = (0..groups.len()).collect();
    for set in sets {
        for &member in set.iter().skip(1) {
            let [first, other] = [set[0], member].map(|place| root(&mut parents, groups[place]));
            parents[other] = first;
        }
    }
    groups.iter_mut().for_each(|group| *group = root(&mut parents, *group));
}
