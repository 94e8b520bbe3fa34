//! This module describes how `predict` treats a site that a model has not seen.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::objective::number::level_by_controls;
use orchestrator_learn::random::Seed;
use orchestrator_learn::subjects::{Subjects, UnseenSite};
use orchestrator_learn::target::Decisions;
use orchestrator_model::{FittedLearner, LearnerNeeds, SavedTree};
use orchestrator_tables::{casefold_code, quote_some};
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::NewSite;
use orchestrator_workflow::cohort::{Cohort, Subject, SubjectIndex};
use orchestrator_workflow::data::TargetBlock;
use serde::{Deserialize, Serialize};

/// With fewer, the error of a site's estimated mean is near half the spread between its subjects.
const FEWEST_SUBJECTS: usize = 10;
const FEWEST_CONTROLS: usize = 5;
/// Labels contradict an assumed share of cases if they put it off by more than this, and by more
/// than two standard errors. Such an error moves the threshold by a fifth of the classes' distance.
const LARGEST_SHARE_ERROR: f64 = 0.2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AdaptationPolicy {
    pub new_site: Option<NewSite>,
    pub case_shares: Vec<CaseShare>,
    /// So many of a site's controls calibrate it, if not all do.
    pub calibration_controls: Option<usize>,
}

/// This is the declared share of cases at one unseen site, or at all that have none of their own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseShare {
    pub site: Option<String>,
    pub cases: f64,
}

/// This applies a policy to a cohort.
pub struct SiteAdaptation<'a> {
    policy: &'a AdaptationPolicy,
    pub cohort: &'a Cohort,
    pub root: &'a SavedTree,
    question: &'a str,
    /// What the model predicts, unless it tells cases from controls.
    pub target: Option<&'a TargetBlock>,
    /// Some learner that models sites has not seen these sites.
    unseen: Vec<&'a String>,
    /// These are the controls who calibrate their site, and so are not scored.
    pub calibrating: BTreeSet<SubjectIndex>,
}

impl<'a> SiteAdaptation<'a> {
    /// `question` is the model's contrast. A cohort that does not define it answers with its own classes.
    pub fn new(
        policy: &'a AdaptationPolicy,
        cohort: &'a Cohort,
        root: &'a SavedTree,
        question: &'a str,
        target: Option<&'a TargetBlock>,
        seed: Seed,
    ) -> Result<Self, Failure> {
        let all_needs = root.data();
        if let Some(block) = target {
            let calibrates = policy.new_site == Some(NewSite::Calibrate);
            if !policy.case_shares.is_empty() || (calibrates && block.classes.is_some()) {
                let option = if policy.case_shares.is_empty() {
                    "`--new-site calibrate`"
                } else {
                    "--case-share"
                };
                return Err(Failure::input(format!(
                    "{option} does not apply to a model of {}; remove it",
                    block.target().kind()
                )));
            }
        }
        let sites = cohort.subjects.iter().map(|subject| &subject.site).dedup().collect_vec();
        let is_unseen = |site: &&String| {
            let is_levelled = target.is_some() && policy.new_site == Some(NewSite::Calibrate);
            all_needs.iter().any(|needs| {
                must_estimate(needs, site) || (is_levelled && known(needs, site).is_none())
            })
        };
        let unseen = sites.iter().copied().filter(is_unseen).collect_vec();
        if policy.new_site.is_none() && !unseen.is_empty() {
            let trained = all_needs.iter().flat_map(|needs| &needs.sites).unique();
            return Err(Failure::input(format!(
                "the model corrects for sites, and was trained on {} but not on {}; choose `--new-site adapt` \
                 to estimate a new site from its own subjects, `calibrate` to estimate it with the help of \
                 its controls, or `none` to leave it as it is",
                quote_some(trained),
                quote_some(&unseen)
            )));
        }
        let mut named = policy.case_shares.iter().filter_map(|share| share.site.as_ref());
        if let Some(site) =
            named.find(|named| sites.iter().all(|site| casefold_code(site) != casefold_code(named)))
        {
            let sites = quote_some(&sites);
            return Err(Failure::input(format!(
                "--case-share names `{site}`, but the cohort's sites are {sites}"
            )));
        }
        let is_defined =
            cohort.subjects.iter().any(|subject| subject.classes.contains_key(question));
        let question = if is_defined { question } else { "" };
        let mut adaptation =
            Self { policy, cohort, root, question, target, unseen, calibrating: BTreeSet::new() };
        for site in adaptation.unseen.clone() {
            adaptation.check_centring(site)?;
            match policy.new_site {
                Some(NewSite::Adapt) if target.is_none() => adaptation.check_share(site)?,
                Some(NewSite::Calibrate) => adaptation.draw_controls(site, seed),
                _ => {}
            }
        }
        Ok(adaptation)
    }

    fn check_centring(&self, site: &str) -> Result<(), Failure> {
        let centres =
            self.policy.new_site == Some(NewSite::Calibrate) || self.declared_share(site).is_some();
        let cannot_centre = |learner: &FittedLearner<LearnerNeeds>| {
            must_estimate(&learner.data, site)
                && learner.calibration.of_two_classes().is_some_and(|own| own.classes.is_none())
        };
        let mut learners = self.root.learners().into_iter();
        if centres && learners.any(cannot_centre) {
            return Err(Failure::input(
                "`--new-site calibrate` and --case-share need the out-of-fold means of the two classes, which \
                 a model of format 1 does not hold; submit the model's workflow again to save it anew, or use \
                 `--new-site adapt` without a share, or `--new-site none`",
            ));
        }
        Ok(())
    }

    /// Refuses to adapt a site whose labels contradict the share of cases that this assumes.
    fn check_share(&self, site: &str) -> Result<(), Failure> {
        let here = self.cohort.subjects.iter().filter(|subject| subject.site == site);
        let labels =
            here.filter(|subject| self.is_in_mixture(subject)).map(|subject| self.label(subject));
        let labels = labels.collect_vec();
        let [cases, controls] =
            [true, false].map(|class| labels.iter().filter(|&&label| label == Some(class)).count());
        let (everyone, assumed) = (labels.len(), self.assumed_share(site));
        if cases + controls == 0 {
            return Ok(());
        }
        // Those without a label may be in either class.
        let [least, most] =
            [cases, everyone - controls].map(|count| count as f64 / everyone as f64);
        let error = (assumed - assumed.clamp(least, most)).abs();
        let standard_error = (assumed * (1.0 - assumed) / everyone as f64).sqrt();
        if error <= LARGEST_SHARE_ERROR.max(2.0 * standard_error) {
            return Ok(());
        }
        Err(Failure::input(format!(
            "`--new-site adapt` assumes that {:.0} % of site `{site}` are cases, but of its {everyone} subjects \
             the table labels {cases} as cases and {controls} as controls, so their difference from training \
             would be taken for the site's effect; declare the true share, as in `--case-share {:.2}`, or use \
             `--new-site calibrate` or `none`",
            100.0 * assumed,
            cases as f64 / (cases + controls) as f64,
        )))
    }

    fn draw_controls(&mut self, site: &str, seed: Seed) {
        let is_control = |subject: &Subject| subject.site == site && self.may_calibrate(subject);
        let controls = self.cohort.subjects.iter().positions(is_control).map(SubjectIndex);
        let drawn = controls.sorted_by_key(|&index| seed.named(&self.cohort.subjects[index].id).0);
        self.calibrating.extend(drawn.take(self.policy.calibration_controls.unwrap_or(usize::MAX)));
    }

    /// Returns, for each unseen site, a sentence on what its scores rest on.
    pub fn assumptions(&self) -> Vec<String> {
        let sentence = |&site: &&String| match self.policy.new_site {
            Some(NewSite::Adapt) if self.target.is_some() => format!(
                "Site `{site}` was adapted on its own subjects, assuming that they resemble the training subjects \
                 in the target. If they do not, the estimates still order them, but are all off in one direction."
            ),
            Some(NewSite::Calibrate) if self.target.is_some() => format!(
                "The level of site `{site}` was set by the known values of {} of its subjects.",
                self.calibrating
                    .iter()
                    .filter(|&&index| self.cohort.subjects[index].site == *site)
                    .count()
            ),
            Some(NewSite::Adapt) => format!(
                "Site `{site}` was adapted on its own subjects, assuming that {:.0} % of them are cases, {}.",
                100.0 * self.assumed_share(site),
                match self.declared_share(site) {
                    Some(_) => "as declared",
                    None =>
                        "as in training; if that is wrong, so are the predictions, and --case-share corrects them",
                }
            ),
            Some(NewSite::Calibrate) => format!(
                "Site `{site}` was adapted on its own subjects, and calibrated on {} of its controls.",
                self.calibrating
                    .iter()
                    .filter(|&&index| self.cohort.subjects[index].site == *site)
                    .count()
            ),
            _ => format!("Site `{site}` was left as it is, so its effect is still in the scores."),
        };
        self.unseen.iter().map(sentence).collect()
    }

    /// Returns whether the learner's steps estimate this site from its own subjects.
    pub fn estimates(&self, needs: &LearnerNeeds, site: &str) -> bool {
        must_estimate(needs, site) && self.policy.new_site != Some(NewSite::None)
    }

    /// Returns the unseen sites among `subjects`, whose indices in the cohort are `members`.
    pub fn unseen(
        &self,
        needs: &LearnerNeeds,
        subjects: &Subjects,
        members: &[SubjectIndex],
    ) -> Result<Vec<UnseenSite>, Failure> {
        let mut unseen = Vec::new();
        for (site, name) in subjects.sites.names.iter().enumerate() {
            if !self.estimates(needs, name) {
                continue;
            }
            let rows = subjects.sites.codes.iter().positions(|&code| code == site).collect_vec();
            let among = |keep: &dyn Fn(SubjectIndex) -> bool| {
                rows.iter().copied().filter(|&row| keep(members[row])).collect_vec()
            };
            let mixed = among(&|index| self.is_in_mixture(&self.cohort.subjects[index]));
            let unseen_site = UnseenSite {
                site,
                from: if mixed.is_empty() { rows.clone() } else { mixed },
                case_share: self.declared_share(name),
                controls: among(&|index| self.calibrating.contains(&index)),
            };
            let (found, fewest, what) = match self.policy.new_site {
                Some(NewSite::Calibrate) => {
                    (unseen_site.controls.len(), FEWEST_CONTROLS, "labelled controls")
                }
                _ => (unseen_site.from.len(), FEWEST_SUBJECTS, "subjects"),
            };
            if found < fewest {
                return Err(Failure::input(format!(
                    "estimating the new site `{name}` takes at least {fewest} {what} with all that the model \
                     needs, but it has {found}; add more, or leave the site as it is with `--new-site none`"
                )));
            }
            unseen.push(unseen_site);
        }
        Ok(unseen)
    }

    /// Returns `true` for a case of the model's contrast.
    pub fn label(&self, subject: &Subject) -> Option<bool> {
        subject.label(self.question)
    }

    /// Returns the subject's response, whatever the model predicts.
    pub fn response(&self, subject: &Subject) -> Option<f64> {
        self.target.map_or(self.label(subject).map(f64::from), |block| block.response(subject))
    }

    fn may_calibrate(&self, subject: &Subject) -> bool {
        self.response(subject).is_some_and(|response| self.target.is_some() || response == 0.0)
    }

    /// Shifts the `estimates` of a number, which are those of `members`, at each site that the
    /// learner has not seen and that some subjects calibrate.
    pub fn set_levels(
        &self,
        estimates: &mut Decisions,
        subjects: &Subjects,
        members: &[SubjectIndex],
        needs: &LearnerNeeds,
    ) -> Result<(), Failure> {
        if self.target.is_none() || self.policy.new_site != Some(NewSite::Calibrate) {
            return Ok(());
        }
        let (rows, site_of) = ((0..members.len()).collect_vec(), &subjects.sites.codes);
        let response =
            |row: usize| self.response(&self.cohort.subjects[members[row]]).unwrap_or(f64::NAN);
        for (site, name) in subjects.sites.names.iter().enumerate() {
            if known(needs, name).is_some() {
                continue;
            }
            let calibrates =
                |&row: &usize| site_of[row] == site && self.calibrating.contains(&members[row]);
            let controls = rows.iter().copied().filter(calibrates).collect_vec();
            if controls.len() < FEWEST_CONTROLS {
                return Err(Failure::input(format!(
                    "calibrating the new site `{name}` takes at least {FEWEST_CONTROLS} subjects whose target is known, \
                     but it has {}; add more, or leave the site as it is with `--new-site none`",
                    controls.len()
                )));
            }
            let unseen = [UnseenSite { controls, ..UnseenSite::unlabelled(site, Vec::new()) }];
            level_by_controls(estimates.values_mut(), &rows, site_of, &unseen, response);
        }
        Ok(())
    }

    /// As in an evaluation, a group that is known to be in neither class does not adapt its site.
    fn is_in_mixture(&self, subject: &Subject) -> bool {
        match self.target {
            Some(block) => {
                subject.cell(&block.column).is_none() || block.response(subject).is_some()
            }
            None => subject.group.is_none() || self.label(subject).is_some(),
        }
    }

    /// Returns the share of cases that was declared for a site, unless every learner was trained
    /// there.
    pub fn declared_share(&self, site: &str) -> Option<f64> {
        let of = |site: Option<String>| {
            self.policy
                .case_shares
                .iter()
                .rfind(|share| share.site.as_deref().map(casefold_code) == site)
        };
        let share = of(Some(casefold_code(site))).or(of(None))?;
        self.root.data().iter().any(|needs| known(needs, site).is_none()).then_some(share.cases)
    }

    /// Returns the declared share, or else that of training. A model of format 1 does not hold the
    /// latter, but its probability at the threshold is close to it.
    fn assumed_share(&self, site: &str) -> f64 {
        let in_training = self.root.learners().into_iter().find_map(|learner| {
            let own = learner.calibration.of_two_classes()?;
            let at_threshold = own.sigmoid.map(|sigmoid| sigmoid.probability(0.0));
            own.classes.map(|classes| classes.case_share).or(at_threshold)
        });
        self.declared_share(site).or(in_training).unwrap_or(0.5)
    }
}

/// Returns whether the learner models sites, and has not seen this one.
fn must_estimate(needs: &LearnerNeeds, site: &str) -> bool {
    needs.models_sites && known(needs, site).is_none()
}

/// Returns the model's own spelling of a site that it was trained on.
pub fn known<'a>(needs: &'a LearnerNeeds, site: &str) -> Option<&'a String> {
    needs.sites.iter().find(|known| casefold_code(known) == casefold_code(site))
}
