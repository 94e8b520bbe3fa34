//! How `predict` treats a site that a model has not seen.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::random::Seed;
use orchestrator_learn::subjects::{Arrival, Subjects};
use orchestrator_model::Leaf;
use orchestrator_tables::{fold, quote_some};
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::NewSite;
use orchestrator_workflow::cohort::{Class, Cohort, Subject};
use serde::{Deserialize, Serialize};

/// With fewer, the error of a site's estimated mean is near half the spread between its subjects.
const FEWEST_SUBJECTS: usize = 10;
const FEWEST_CONTROLS: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub new_site: Option<NewSite>,
    pub case_shares: Vec<Share>,
    /// How many of a site's controls calibrate it, if not all.
    pub calibration_controls: Option<usize>,
}

/// The declared share of cases at one unseen site, or at all that have none of their own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    pub site: Option<String>,
    pub cases: f64,
}

/// A policy at work on a cohort.
pub(super) struct Reception<'a> {
    policy: &'a Policy,
    cohort: &'a Cohort,
    question: &'a str,
    /// The controls who calibrate their site, and so are not scored.
    pub calibrating: BTreeSet<usize>,
}

impl<'a> Reception<'a> {
    /// `question` is the model's contrast. A cohort that does not define it answers with its own classes.
    pub fn new(
        policy: &'a Policy,
        cohort: &'a Cohort,
        leaves: &[&Leaf],
        question: &'a str,
        seed: Seed,
    ) -> Result<Self, Failure> {
        let sites = cohort.subjects.iter().map(|subject| &subject.site).dedup().collect_vec();
        let is_unseen = |site: &&String| {
            leaves.iter().any(|leaf| leaf.models_sites && known(leaf, site).is_none())
        };
        let unseen = sites.iter().copied().filter(is_unseen).collect_vec();
        if policy.new_site.is_none() && !unseen.is_empty() {
            let trained = leaves.iter().flat_map(|leaf| &leaf.sites).unique();
            return Err(Failure::input(format!(
                "the model corrects for sites, and was trained on {} but not on {}; choose `--new-site adapt` \
                 to estimate a new site from its own subjects, `calibrate` to estimate it from its controls, \
                 or `none` to leave it as it is",
                quote_some(trained),
                quote_some(&unseen)
            )));
        }
        let mut named = policy.case_shares.iter().filter_map(|share| share.site.as_ref());
        if let Some(site) = named.find(|named| sites.iter().all(|site| fold(site) != fold(named))) {
            let sites = quote_some(&sites);
            return Err(Failure::input(format!(
                "--case-share names `{site}`, but the cohort's sites are {sites}"
            )));
        }
        let is_defined =
            cohort.subjects.iter().any(|subject| subject.classes.contains_key(question));
        let question = if is_defined { question } else { "" };
        let mut reception = Self { policy, cohort, question, calibrating: BTreeSet::new() };
        for site in unseen.into_iter().filter(|_| policy.new_site == Some(NewSite::Calibrate)) {
            let is_control = |subject: &&Subject| {
                subject.site == *site && reception.class(subject) == Some(Class::Control)
            };
            let controls =
                cohort.subjects.iter().enumerate().filter(|(_, subject)| is_control(subject));
            let drawn = controls
                .sorted_by_key(|(_, subject)| seed.named(&subject.id).0)
                .map(|(index, _)| index);
            reception
                .calibrating
                .extend(drawn.take(policy.calibration_controls.unwrap_or(usize::MAX)));
        }
        Ok(reception)
    }

    /// The unseen sites among `subjects`, whose indices in the cohort are `members`.
    pub fn arrivals(
        &self,
        leaf: &Leaf,
        subjects: &Subjects,
        members: &[usize],
    ) -> Result<Vec<Arrival>, Failure> {
        let mut arrivals = Vec::new();
        for (site, name) in subjects.sites.names.iter().enumerate() {
            if !leaf.models_sites || known(leaf, name).is_some() {
                continue;
            }
            let rows = subjects.sites.codes.iter().positions(|&code| code == site).collect_vec();
            let among = |keep: &dyn Fn(usize) -> bool| {
                rows.iter().copied().filter(|&row| keep(members[row])).collect_vec()
            };
            // As in an evaluation, a group that is known to be in neither class is left out.
            let mixed = among(&|index| {
                let subject = &self.cohort.subjects[index];
                subject.group.is_none() || subject.label(self.question).is_some()
            });
            let arrival = Arrival {
                site,
                from: if mixed.is_empty() { rows.clone() } else { mixed },
                case_share: self.case_share(name),
                controls: among(&|index| self.calibrating.contains(&index)),
            };
            let (found, fewest, what) = match self.policy.new_site {
                Some(NewSite::Adapt) => (arrival.from.len(), FEWEST_SUBJECTS, "subjects"),
                Some(NewSite::Calibrate) => {
                    (arrival.controls.len(), FEWEST_CONTROLS, "labelled controls")
                }
                _ => continue,
            };
            if found < fewest {
                return Err(Failure::input(format!(
                    "estimating the new site `{name}` takes at least {fewest} {what} with all that the model \
                     needs, but it has {found}; add more, or leave the site as it is with `--new-site none`"
                )));
            }
            arrivals.push(arrival);
        }
        Ok(arrivals)
    }

    fn class(&self, subject: &Subject) -> Option<Class> {
        subject.classes.get(self.question).copied()
    }

    pub fn case_share(&self, site: &str) -> Option<f64> {
        let of = |site: Option<String>| {
            self.policy.case_shares.iter().rfind(|share| share.site.as_deref().map(fold) == site)
        };
        of(Some(fold(site))).or(of(None)).map(|share| share.cases)
    }
}

/// The model's own spelling of a site that it was trained on.
pub(super) fn known<'a>(leaf: &'a Leaf, site: &str) -> Option<&'a String> {
    leaf.sites.iter().find(|known| fold(known) == fold(site))
}
