//! The objective of a number: its scores, the levels of its sites, and the trend of its estimates.
//!
//! A step that removes each site's mean from the features also removes what they said of the site's
//! mean response. The learner then estimates only how people differ within a site. A training site
//! gets its level back from its own training subjects. An unseen site has no such subjects, unless
//! some of its people [calibrate](level_by_controls) it.

use serde::{Deserialize, Serialize};

use super::{CalibrationParts, Objective, Threshold};
use crate::metrics::number::Moments;
use crate::metrics::{SampleSize, Scores, mean, weighted_mean};
use crate::subjects::{Categories, UnseenSite};
use crate::target::Label;

/// Pairs of a site's name and a number, in the order of the names.
type BySite = Vec<(String, f64)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NumberCalibration {
    /// What is added to the estimates at each training site.
    pub levels: BySite,
    pub trend: Option<Trend>,
}

/// The regression of out-of-fold estimates on the responses, with one slope for all sites.
///
/// Estimates are drawn towards the mean, so their errors depend on the response: the young look
/// older, and the old younger. A distance from this line does not (de Lange and Cole 2020).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    pub slope: f64,
    pub intercepts: BySite,
    /// The intercept over all training subjects, which serves an unseen site.
    pub intercept: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub slope: f64,
    pub intercept: f64,
}

fn find(values: &BySite, site: &str) -> Option<f64> {
    let place = values.binary_search_by(|(name, _)| name.as_str().cmp(site)).ok()?;
    Some(values[place].1)
}

impl Trend {
    pub(super) fn at(&self, site: &str) -> Line {
        Line {
            slope: self.slope,
            intercept: find(&self.intercepts, site).unwrap_or(self.intercept),
        }
    }
}

impl NumberCalibration {
    pub(super) fn apply(&self, values: &mut [f64], subjects: &[usize], sites: &Categories) {
        let levels: Vec<_> = sites.names.iter().map(|site| find(&self.levels, site)).collect();
        for (value, &subject) in values.iter_mut().zip(subjects) {
            *value += levels[sites.codes[subject]].unwrap_or(0.0);
        }
    }
}

/// Shifts the estimates of `subjects` at each unseen site so that its calibration controls are right
/// on average. `response` is asked about those controls only.
pub fn level_by_controls(
    estimates: &mut [f64],
    subjects: &[usize],
    site_of: &[usize],
    unseen: &[UnseenSite],
    response: impl Fn(usize) -> f64,
) {
    for UnseenSite { site, controls, .. } in unseen.iter().filter(|own| !own.controls.is_empty()) {
        let errors = subjects.iter().zip(&*estimates).map(|(&subject, estimate)| {
            let calibrates = site_of[subject] == *site && controls.contains(&subject);
            calibrates.then(|| response(subject) - estimate)
        });
        let Some(level) = mean(errors) else { continue };
        let here = estimates.iter_mut().zip(subjects).filter(|&(_, &own)| site_of[own] == *site);
        here.for_each(|(estimate, _)| *estimate += level);
    }
}

/// The responses and sites of the subjects on whom one outer split is tuned. Values that are NaN
/// count for nothing.
pub(crate) struct NumberScorer<'a> {
    pub responses: Vec<f64>,
    site_of: Vec<usize>,
    names: &'a [String],
    objective: Objective,
}

impl<'a> NumberScorer<'a> {
    pub fn new(
        objective: Objective,
        subjects: impl Iterator<Item = usize>,
        labels: &[Label],
        sites: &'a Categories,
    ) -> Self {
        let (responses, site_of) =
            subjects.map(|subject| (labels[subject].response, sites.codes[subject])).unzip();
        Self { responses, site_of, names: &sites.names, objective }
    }

    pub fn merit(&self, values: &[f64], rule: Threshold) -> Option<f64> {
        let Objective { metric, site_weights, .. } = self.objective;
        let sites = self.moments(values, &self.levels(values, rule));
        let weighted = |site: &Moments| {
            let size = SampleSize::Number { people: site.count() as usize };
            (site.scores(), size.weight(site_weights))
        };
        let sites: Vec<_> = sites.iter().map(weighted).collect();
        let score = Scores::mean(sites.iter().map(|(own, weight)| (own, *weight))).get(metric);
        score.map(|score| metric.merit(score))
    }

    /// Returns the merit of giving everyone the mean response.
    pub fn chance(&self) -> f64 {
        let centre = mean(self.responses.iter().copied().map(Some)).unwrap_or(0.0);
        self.merit(&vec![centre; self.responses.len()], Threshold::None).unwrap_or(0.0)
    }

    pub fn calibrate(
        &self,
        values: &mut [f64],
        rule: Threshold,
        parts: CalibrationParts,
    ) -> NumberCalibration {
        let levels = self.levels(values, rule);
        for (value, &site) in values.iter_mut().zip(&self.site_of) {
            *value += levels[site].unwrap_or(0.0);
        }
        let trend = parts.probabilities.then(|| self.trend(values)).flatten();
        NumberCalibration { levels: self.named(levels), trend }
    }

    /// Returns by site how far the responses lie above the `values`, if the `rule` asks for that.
    fn levels(&self, values: &[f64], rule: Threshold) -> Vec<Option<f64>> {
        let none = vec![None; self.names.len()];
        if rule == Threshold::None {
            return none;
        }
        let level =
            |site: &Moments| (site.count() > 0.0).then(|| site.means()[0] - site.means()[1]);
        self.moments(values, &none).iter().map(level).collect()
    }

    fn trend(&self, values: &[f64]) -> Option<Trend> {
        let sites = self.moments(values, &vec![None; self.names.len()]);
        let tested = || sites.iter().filter(|site| site.count() > 0.0);
        let spread: f64 = tested().map(|site| site.deviations()[0]).sum();
        let slope =
            (spread > 0.0).then(|| tested().map(Moments::joint_deviation).sum::<f64>() / spread)?;
        let intercept = |site: &Moments| {
            (site.count() > 0.0).then(|| site.means()[1] - slope * site.means()[0])
        };
        Some(Trend {
            slope,
            intercept: weighted_mean(sites.iter().map(|site| (intercept(site), site.count())))?,
            intercepts: self.named(sites.iter().map(intercept)),
        })
    }

    fn moments(&self, values: &[f64], levels: &[Option<f64>]) -> Vec<Moments> {
        let mut sites = vec![Moments::default(); self.names.len()];
        for (&value, &response, &site) in itertools::izip!(values, &self.responses, &self.site_of) {
            if !value.is_nan() {
                sites[site].add(response, value + levels[site].unwrap_or(0.0));
            }
        }
        sites
    }

    fn named(&self, values: impl IntoIterator<Item = Option<f64>>) -> BySite {
        let known = self.names.iter().zip(values).filter_map(|(name, value)| Some((name, value?)));
        known.map(|(name, value)| (name.clone(), value)).collect()
    }
}
