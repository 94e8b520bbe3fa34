//! Whether each model tells the classes apart beyond the confounds, and the score that is left once
//! the classes are balanced on them.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use orchestrator_learn::metrics::{self, weighted_mean};
use orchestrator_learn::stats::beyond_confounds::{Confounding, Participant, weighted_score};
use orchestrator_learn::stats::bonferroni;

use super::columns::complete_cases;
use super::sample::Sample;
use super::sheet::{Sheet, Sheets};
use super::tested::{Evaluated, Person, headline_predictions};
use crate::columns::Column;
use crate::outcome::{BeyondConfounds, Outcome, Role};

const BEYOND_CONFOUNDS: Sheet = Sheet(
    "statistics/beyond_confounds.tsv",
    "evaluation model confounds score p_value p_bonferroni n effective_n statistic df design_effect",
);

/// With fewer comparable people than this, the score that is left would be mostly noise.
const FEWEST_EFFECTIVE_PEOPLE: f64 = 10.0;

/// Writes a row for each of the `models` of one evaluation that has a confound to allow for, and
/// returns what was found for them.
pub fn write<'a>(
    sheets: &mut Sheets,
    sample: &Sample,
    models: &[&Evaluated<'a>],
    confounds: &[Column],
) -> Vec<(&'a Outcome, BeyondConfounds)> {
    // Most models of an evaluation have the same people, and so share the regression.
    let mut regressions = HashMap::<Vec<usize>, Confounding>::new();
    let mut all = Vec::new();
    for Evaluated { outcome, headline } in models {
        let mut people: Vec<&Person> = headline.labelled().collect();
        let confounds = complete_cases(&mut people, |person| person.subject, confounds);
        if confounds.is_empty() {
            continue;
        }
        let by_site = people.chunk_by(|a, b| a.site == b.site);
        let both_classes = by_site.filter(|site| !site.iter().map(|p| p.label).all_equal());
        let people: Vec<&Person> = both_classes.flatten().copied().collect();
        let subjects: Vec<usize> = people.iter().map(|person| person.subject).collect();
        let confounding = regressions.entry(subjects.clone()).or_insert_with(|| {
            let participant = |&&Person { site, label, cluster, .. }: &&Person| Participant {
                site,
                case: label == Some(true),
                cluster,
            };
            let covariate = |column: &&Column| column.covariate(subjects.iter().copied());
            let covariates = confounds.iter().map(covariate).collect_vec();
            let people = people.iter().map(participant).collect();
            Confounding::new(people, &covariates, outcome.site_weights)
        });
        let decisions = people.iter().map(|person| person.decision).collect_vec();
        let design_effect = headline.sampling.design_effect;
        let test = confounding.test(&decisions, design_effect);
        let effective_people = confounding.effective_people();
        let found = BeyondConfounds {
            confounds: confounds.iter().map(|column| column.name.clone()).collect(),
            score: balanced_score(outcome, sample, &subjects, confounding)
                .filter(|_| effective_people >= FEWEST_EFFECTIVE_PEOPLE),
            p_value: test.map(|test| test.p_value),
            p_bonferroni: test.map(|test| bonferroni(test.p_value, models.len())),
        };
        let row = sheets.open(&BEYOND_CONFOUNDS).cell(&outcome.evaluation).cell(&outcome.model);
        row.cell(found.confounds.join(", "))
            .cell(found.score)
            .cell(found.p_value)
            .cell(found.p_bonferroni);
        row.cell(subjects.len()).cell(effective_people).cell(test.map(|test| test.statistic));
        row.cell(test.map(|test| test.df)).cell(design_effect).end_row();
        all.push((*outcome, found));
    }
    all
}

/// The headline again, with each of the `subjects` weighted by their overlap weight.
fn balanced_score(
    outcome: &Outcome,
    sample: &Sample,
    subjects: &[usize],
    confounding: &Confounding,
) -> Option<f64> {
    let mut sites = BTreeMap::<usize, BTreeMap<_, Vec<_>>>::new();
    for row in headline_predictions(outcome).filter(|row| row.role == Role::Test) {
        if let (Ok(place), Some(label), Some(decision)) =
            (subjects.binary_search(&row.subject), row.label, row.decision)
        {
            let site = sites.entry(sample.sites.codes[row.subject]).or_default();
            let scored_together = site.entry((&row.train, row.repeat)).or_default();
            scored_together.push((label, decision, confounding.overlap[place]));
        }
    }
    let weights = confounding.site_weights(outcome.site_weights).into_iter();
    weighted_mean(weights.map(|(site, weight)| {
        let scores = sites.remove(&site).unwrap_or_default().into_values();
        (metrics::mean(scores.map(|people| weighted_score(outcome.metric, people))), weight)
    }))
}
