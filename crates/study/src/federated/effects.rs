//! This module makes a meta-analysis of each `[effects.NAME]` block that involves a closed site.
//!
//! Each site fits the regression to its own people and sends each feature's d, its standard error
//! and its count. These follow from the sums of the features over each class, or their products with
//! the number, and from their products with the covariates, which is what the ledger is told.

use itertools::Itertools;
use orchestrator_learn::covariates::{Covariates, Term};
use orchestrator_learn::target::Target;
use orchestrator_tables::counted;
use orchestrator_task::{Failure, Outputs, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::List;
use orchestrator_workflow::cohort::{Subject, SubjectIndex};
use orchestrator_workflow::effects::Effects;

use super::disclosure::Guard;
use super::ledger::{Population, Proposal, short_hash};
use super::local_data::LocalData;
use super::messages::Release;
use super::proposal::{Summed, add_new};
use crate::effects::{Analysis, Found, SiteEffects, meta_analyse};
use crate::plan::{Available, groups_of};

/// Yields the blocks that involve any of these sites.
pub fn involving<'a>(
    workflow: &'a Workflow,
    sites: &'a [String],
) -> impl Iterator<Item = (&'a String, &'a Effects)> {
    workflow.effects.iter().filter(|(_, block)| sites.iter().any(|site| block.involves(site)))
}

pub fn terms(block: &Effects) -> Vec<Term> {
    Covariates::from(block.terms().cloned().collect_vec()).terms().to_vec()
}

/// This is one of the people of a block.
pub struct Member {
    subject: SubjectIndex,
    pub family: usize,
    pub response: f64,
}

fn target(block: &Effects) -> Target {
    if block.target.is_some() { Target::Number } else { Target::TwoClasses }
}

/// Returns what gives a subject's number, or 1 for a case and 0 for a control.
fn response(block: &Effects) -> impl Fn(&Subject) -> Option<f64> {
    let number = block.number();
    move |subject| match &number {
        Some(number) => number.response(subject),
        None => subject.label(block.question()?).map(f64::from),
    }
}

pub fn members(workflow: &Workflow, available: &dyn Available, block: &Effects) -> Vec<Member> {
    let (subjects, response) = (Analysis::subjects_of(block, available), response(block));
    let families = groups_of(available, &workflow.group_by, true, &subjects);
    let member = |(subject, family): (SubjectIndex, usize)| {
        Some(Member { subject, family, response: response(&available.cohort().subjects[subject])? })
    };
    subjects.into_iter().zip(families).filter_map(member).collect()
}

/// Says how many independent people a block has.
pub fn size(workflow: &Workflow, available: &dyn Available, block: &Effects) -> String {
    let members = members(workflow, available, block);
    if block.target.is_some() {
        return counted(members.iter().unique_by(|own| own.family).count(), "subject");
    }
    let [controls, cases] = [0.0, 1.0].map(|class| {
        members.iter().filter(|own| own.response == class).unique_by(|own| own.family).count()
    });
    format!("{cases} cases, {controls} controls")
}

impl LocalData<'_> {
    /// Declares the people behind the estimates that the site would send.
    pub fn propose_effects(&self, site: &str, proposal: &mut Proposal) {
        for block in self.workflow.effects.values().filter(|block| block.involves(site)) {
            let response = response(block);
            proposal.has_outsiders |= self.has_outsiders(|own| response(own).is_some());
            let members = members(self.workflow, self.dataset, block);
            self.propose_families(members.iter().map(|own| (own.family, own.subject)), proposal);
            let subjects = members.iter().map(|own| own.subject).collect_vec();
            let classes = self.sums_by_response(target(block), response, &subjects);
            let mut least = 0;
            if block.target.is_some() {
                // A number has no classes to be summed over, so its weights are declared here.
                classes.iter().for_each(|sum| add_new(&mut proposal.features, sum.clone()));
                least = self.guard.map_or(0, |guard| guard.fewest(Target::Number));
            }
            add_new(&mut proposal.populations, Population { classes, least });
        }
    }

    /// Returns the sums that the estimates follow from.
    pub fn summed_for_effects(&self) -> Vec<Summed> {
        let mut all = Vec::new();
        for (name, block) in involving(self.workflow, self.closed) {
            let members = members(self.workflow, self.dataset, block);
            let [controls, cases] = [0.0, 1.0].map(|class| {
                let own =
                    members.iter().filter(|own| block.target.is_none() && own.response == class);
                own.map(|own| own.subject).collect_vec()
            });
            let everyone = members.iter().map(|own| own.subject).collect();
            let groups = [(everyone, terms(block)), (controls, Vec::new()), (cases, Vec::new())];
            all.extend(groups.into_iter().filter(|own| !own.0.is_empty()).map(
                |(subjects, terms)| Summed {
                    what: format!("effects `{name}`"),
                    terms,
                    modalities: vec![block.modality.clone()],
                    subjects,
                },
            ));
        }
        all
    }

    /// Adds each site's own estimates to the release. A site that cannot estimate an effect adds none.
    pub async fn release_effects(&self, release: &mut Release) -> Result<(), Failure> {
        if self.guard.is_some() {
            for Summed { what, terms, subjects, .. } in self.summed_for_effects() {
                self.vet(&what, &terms, &subjects)?;
            }
        }
        for (name, block) in involving(self.workflow, self.closed) {
            let here = release.sites.iter().filter(|site| block.involves(site)).cloned().collect();
            let block = Effects { sites: Some(List(here)), ..block.clone() };
            let Ok(analysis) = Analysis::of(self.workflow, self.dataset, name, &block) else {
                continue;
            };
            let estimates = SiteEffects::of(self.runner, self.dataset, &analysis).await?;
            if let Some(guard) = self.guard {
                estimates.iter().for_each(|own| self.charge(guard, &block, own));
            }
            let schema = self.dataset.schema(&block.modality).clone();
            release.schemas.insert(block.modality.clone(), schema);
            release.effects.extend(estimates);
        }
        Ok(())
    }

    fn charge(&self, guard: &Guard, block: &Effects, estimates: &SiteEffects) {
        let data = self.workflow.data_at(&estimates.site);
        let purpose = short_hash(&(
            (&data.cohort, data.contrasts.get(block.question().unwrap_or_default())),
            (data.modalities.get(&block.modality), &data.bolds),
            ("effects", &block.covariates, &self.workflow.group_by),
            block.number(),
        ));
        let SiteEffects { d, errors, counts, .. } = estimates;
        guard.note(purpose, [d, errors, counts].into_iter().map(Vec::as_slice));
    }
}

/// Pools what the sites released. It adds a sentence to `shortfalls` for each site that gave no
/// estimate, and leaves out an analysis to which none did.
pub async fn pool(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    closed: &[String],
    releases: &[Release],
    shortfalls: &mut Vec<String>,
) -> Result<Found, Failure> {
    let mut found = Found::default();
    for (name, block) in involving(workflow, closed) {
        let mut estimates = Vec::new();
        for release in releases {
            let given =
                release.effects.iter().filter(|own| own.analysis == *name && !own.d.is_empty());
            estimates
                .extend(given.filter_map(|own| Some((own, release.schemas.get(&block.modality)?))));
        }
        let asked = releases.iter().flat_map(|release| &release.sites);
        let silent = asked.filter(|site| {
            block.involves(site) && estimates.iter().all(|(own, _)| own.site != **site)
        });
        shortfalls.extend(silent.map(|site| {
            format!("Site `{site}` gave no estimate to effects `{name}`, so the findings say nothing of its people.")
        }));
        if !estimates.is_empty() {
            let from_aggregates = estimates.iter().any(|(own, _)| closed.contains(&own.site));
            found.extend(meta_analyse(runner, workflow, assets, name, estimates).await?);
            found.record[name]["from_aggregates"] = from_aggregates.into();
        }
    }
    Ok(found)
}
