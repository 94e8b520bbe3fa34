//! This module says in plain words what a reader should know before trusting the scores.

use std::cmp::Reverse;

use itertools::Itertools;
use orchestrator_learn::metrics::SampleSize;
use orchestrator_learn::stats::chi_squared::association;
use orchestrator_learn::target::{TWO_CLASSES, Targets};
use orchestrator_tables::quote_some;

use super::flow::{Flow, Tally, total};
use super::sample::{Sample, SiteCounts, class_totals, named};
use super::tested::Evaluated;
use crate::results::outcome::Outcome;
use crate::results::ranking::{Concern, Warning, concerning};

pub const TARGETS: Targets = TWO_CLASSES;

/// With fewer in each class, a cross-validated balanced accuracy is uncertain by over 13 points.
const SMALL_CLASS: usize = 50;
const SMALL_CLASS_AT_A_SITE: usize = 10;
/// Within these shares of cases, adapting a site without labels barely moves its threshold.
const USUAL_SHARES: std::ops::RangeInclusive<f64> = 0.3..=0.7;

pub fn of_cohort(
    contrast: &str,
    sites: &[SiteCounts],
    flow: Option<&Flow>,
    has_models: bool,
) -> Vec<Warning> {
    let mut warnings = concerning(Concern::Selection, flow.into_iter().flat_map(of_losses));
    if sites.len() > 1 && has_models {
        warnings.extend(of_sites(sites));
    }
    let prefix = named(contrast).map_or(String::new(), |name| format!("Contrast `{name}`. "));
    warnings.into_iter().map(|(concern, text)| (concern, format!("{prefix}{text}"))).collect()
}

fn of_losses(flow: &Flow) -> Vec<String> {
    let mut warnings = Vec::new();
    let lost = flow.excluded_within_sites;
    let losses = uneven(lost, total([&lost, &flow.included]));
    warnings.extend(losses.map(|losses| {
        format!(
            "Exclusions track diagnosis: they removed {losses}. Those who remain may not stand for \
             their classes."
        )
    }));
    for (modality, reasons) in &flow.lacking {
        let what = modality.map_or("a covariate".to_owned(), |name| format!("`{name}`"));
        warnings.extend(uneven(total(reasons.values()), flow.included).map(|losses| {
            format!(
                "Missing data track diagnosis: {losses} lack {what}. Models that need it are tested \
                 on a selected sample, and a fusion can read the diagnosis from what is missing."
            )
        }));
    }
    warnings
}

/// Returns the controls and cases of an evaluation that tests only a small part of a large enough
/// cohort.
pub fn few_tested(sample: &Sample, models: &[Evaluated]) -> Option<[usize; 2]> {
    let declared = models.iter().filter(|model| model.is_declared());
    let headlines = declared.filter_map(|model| model.outcome.cells.last());
    let counts = headlines.map(|cell| cell.size.controls_and_cases());
    let most = counts.max_by_key(|[controls, cases]| *controls.min(cases))?;
    (is_small(most) && !is_small(class_totals(&sample.class_counts()))).then_some(most)
}

/// This gathers every sample that is too small, since they share one warning.
#[derive(Default)]
pub struct SmallSamples {
    sizes: Vec<String>,
    has_classifiers: bool,
    has_models: bool,
}

impl SmallSamples {
    pub fn check_contrast(&mut self, contrast: &str, sites: &[SiteCounts], has_models: bool) {
        let totals = class_totals(sites);
        if is_small(totals) {
            let place = named(contrast).map_or(String::new(), |name| format!(" in `{name}`"));
            self.sizes.push(in_words(totals) + &place);
            self.has_classifiers |= has_models;
        }
    }

    pub fn add_target(&mut self, target: &str, size: &SampleSize) {
        self.sizes.push(format!("{size} for `{target}`"));
        self.has_models = true;
    }

    pub fn add_tested(&mut self, evaluation: &str, counts: [usize; 2]) {
        self.sizes.push(format!("{} tested in `{evaluation}`", in_words(counts)));
        self.has_classifiers = true;
    }

    pub fn warning(&self) -> Option<Warning> {
        let consequence = match (self.has_classifiers, self.has_models) {
            (true, _) => {
                "Scores from so few people often miss by 10 points or more, so read the intervals, \
                 not the estimates."
            }
            (false, true) => "Read the intervals, not the estimates.",
            (false, false) => {
                "Only large effects can be found in so few people, and those found are overestimated."
            }
        };
        let text = format!("The sample is small: {}. {consequence}", self.sizes.join("; "));
        (!self.sizes.is_empty()).then_some((Concern::SmallSample, text))
    }
}

/// Gives one warning for all confounds, each of which comes with the outcomes that depend on it.
/// `leads` tells whether an outcome is its evaluation's leading one.
pub fn of_confounds<'a>(
    dependent: impl Iterator<Item = (&'a str, &'a [&'a Outcome])>,
    leads: impl Fn(&Outcome) -> bool,
) -> Option<Warning> {
    let has_leader = |outcomes: &[&Outcome]| outcomes.iter().any(|outcome| leads(outcome));
    let dependent =
        dependent.sorted_by_key(|(_, own)| (!has_leader(own), Reverse(own.len()))).collect_vec();
    let concern =
        if has_leader(dependent.first()?.1) { Concern::Confound } else { Concern::OtherModels };
    let clause = |(place, &(confound, outcomes)): (usize, &(&str, &[&Outcome]))| {
        let leaders_first = outcomes.iter().sorted_by_key(|outcome| !leads(outcome));
        let models = quote_some(leaders_first.map(|outcome| &outcome.model).unique());
        match place {
            0 => format!("the scores of {models} depend on `{confound}`"),
            _ => format!("those of {models} on `{confound}`"),
        }
    };
    let text = format!(
        "Among people of the same diagnosis and site, {}. Where the classes differ in a confound, part \
         of a score is then due to it and not to the diagnosis, so go by the score beyond the confounds.",
        dependent.iter().enumerate().map(clause).join("; "),
    );
    Some((concern, text))
}

fn is_small([controls, cases]: [usize; 2]) -> bool {
    controls.min(cases) < SMALL_CLASS
}

fn in_words([controls, cases]: [usize; 2]) -> String {
    format!("{cases} cases and {controls} controls")
}

fn of_sites(counts: &[SiteCounts]) -> Vec<Warning> {
    let share = |[controls, cases]: [usize; 2]| cases as f64 / (controls + cases) as f64;
    let sites = || counts.iter().map(|(name, n)| (name, *n));
    let named_where = |holds: &dyn Fn(usize, f64) -> bool| {
        let found = sites().filter(|&(_, n)| holds(n[0].min(n[1]), share(n)));
        let names: Vec<&String> = found.map(|(name, _)| name).collect();
        (!names.is_empty()).then(|| quote_some(names))
    };
    let one_class = named_where(&|smaller, _| smaller == 0).map(|names| {
        format!("Only one class is present at {names}. Such a site has no score, and the mean over sites leaves it out.")
    });
    let small = named_where(&|smaller, _| (1..SMALL_CLASS_AT_A_SITE).contains(&smaller)).map(|names| {
        format!(
            "There are fewer than {SMALL_CLASS_AT_A_SITE} cases or controls at {names}. The score of \
             so small a site is very uncertain."
        )
    });
    let lopsided = named_where(&|smaller, share| smaller > 0 && !USUAL_SHARES.contains(&share)).map(|names| {
        format!(
            "The share of cases lies outside 30 to 70 % at {names}. Harmonising such a site without \
             its labels shifts its threshold, unless its share of cases is declared."
        )
    });
    let confounded = is_associated(&sites().map(|(_, n)| n).collect_vec()).then(|| {
        let shares = || sites().map(|(_, n)| 100.0 * share(n));
        format!(
            "Site is confounded with diagnosis: cases make up from {:.0} to {:.0} % of a site. Pooled \
             scores then reward recognising the scanner; the mean over sites does not.",
            shares().fold(100.0, f64::min),
            shares().fold(0.0, f64::max),
        )
    });
    let single =
        concerning(Concern::SingleSites, [lopsided, one_class, small].into_iter().flatten());
    [concerning(Concern::SiteTracksDiagnosis, confounded), single].concat()
}

/// Returns the shares lost, if they differ between the classes significantly, or by ten points and
/// more than a few people.
fn uneven(lost: Tally, of: Tally) -> Option<String> {
    let [controls, cases] = [0, 1].map(|class| 100.0 * lost[class] as f64 / of[class] as f64);
    let table = [0, 1].map(|class| [lost[class], of[class] - lost[class]]);
    let is_wide = (cases - controls).abs() >= 10.0 && lost[0] + lost[1] >= 10;
    (is_wide || is_associated(&table)).then(|| {
        format!("{cases:.0} % of cases ({}) and {controls:.0} % of controls ({})", lost[1], lost[0])
    })
}

/// Returns whether the rows of a table of counts differ, by chi-squared at the 5 % level.
fn is_associated(table: &[[usize; 2]]) -> bool {
    let cells = table.iter().enumerate().flat_map(|(row, n)| [(row, 0, n[0]), (row, 1, n[1])]);
    let (rows, columns): (Vec<_>, Vec<_>) =
        cells.flat_map(|(row, column, n)| std::iter::repeat_n((row, column), n)).unzip();
    association(&rows, &columns, &vec![0; rows.len()])
        .is_some_and(|found| found.test.p_value < 0.05)
}
