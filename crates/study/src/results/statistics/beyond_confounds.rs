//! This module tests whether each model tells the classes apart beyond the confounds, and gives the
//! score that is left once the classes are balanced on them.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use orchestrator_learn::metrics::{self, SiteWeights, weighted_mean, weighted_score};
use orchestrator_learn::stats::beyond_confounds::{Confounding, Participant};
use orchestrator_learn::stats::site_mean::CROSS_VALIDATION_DESIGN_EFFECT;
use orchestrator_learn::stats::{Test, bonferroni, stouffer};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::Evaluation;
use orchestrator_workflow::cohort::{Cohort, SubjectIndex};

use super::columns::{StatisticsColumns, complete_cases};
use super::sample::Sample;
use super::sheet::{Sheet, Sheets};
use super::tested::{Evaluated, Person, headline_predictions};
use crate::plan::columns::CohortColumn;
use crate::results::outcome::{
    BeyondConfounds, Outcome, Prediction, Role, SiteBeyondConfounds, SummaryRow,
};

const BEYOND_CONFOUNDS: Sheet = Sheet(
    "statistics/beyond_confounds.tsv",
    "evaluation model confounds score p_value p_bonferroni n effective_n statistic df design_effect",
);

/// With fewer comparable people than this, the score that is left would be mostly noise.
const FEWEST_EFFECTIVE_PEOPLE: f64 = 10.0;
/// A site that shares only aggregates answers only if this share of its tested people has every
/// confound, so that a sparse column cannot pick out a few of them.
pub const LEAST_COMPLETE_SHARE: f64 = 0.9;

/// Most models of an evaluation have the same subjects, and so share the regression.
type Regressions = HashMap<Vec<SubjectIndex>, Confounding>;

pub struct Inference {
    pub confounds: Vec<String>,
    pub score: Option<f64>,
    pub p_value: Option<f64>,
    pub people: usize,
    /// These two are unknown where sites share only aggregates.
    pub effective_people: Option<f64>,
    pub test: Option<Test>,
    pub design_effect: f64,
}

/// Writes a row for each of the `models` of one evaluation that has a confound to allow for, and
/// returns what was found for them.
pub fn write<'a>(
    sheets: &mut Sheets,
    sample: &Sample,
    models: &[&Evaluated<'a>],
    confounds: &[CohortColumn],
) -> Vec<(&'a Outcome, BeyondConfounds)> {
    let mut regressions = Regressions::new();
    let mut all = Vec::new();
    for model @ Evaluated { outcome, headline } in models {
        let tested = match outcome.from_aggregates {
            true => over_sites(outcome, sample, confounds),
            false if outcome.predicted.is_some() => {
                super::targets::beyond_confounds(outcome, confounds)
            }
            false => of_people(
                model,
                sample,
                confounds,
                headline.sampling.design_effect,
                &mut regressions,
            ),
        };
        let Some(Inference {
            confounds,
            score,
            p_value,
            people,
            effective_people,
            test,
            design_effect,
        }) = tested
        else {
            continue;
        };
        let p_bonferroni = p_value.map(|p| bonferroni(p, models.len()));
        let row = sheets.open(&BEYOND_CONFOUNDS).cell(&outcome.evaluation).cell(&outcome.model);
        row.cell(confounds.join(", ")).cell(score).cell(p_value).cell(p_bonferroni);
        row.cell(people).cell(effective_people).cell(test.map(|test| test.statistic));
        row.cell(test.map(|test| test.df)).cell(design_effect).end_row();
        all.push((*outcome, BeyondConfounds { confounds, score, p_value, p_bonferroni }));
    }
    all
}

/// This makes a site's own test, in a study where sites share only aggregates.
pub struct SiteTest<'a> {
    cohort: &'a Cohort,
    confounds: Vec<CohortColumn>,
}

impl<'a> SiteTest<'a> {
    pub fn new(workflow: &Workflow, cohort: &'a Cohort) -> Self {
        Self {
            cohort,
            confounds: StatisticsColumns::of(workflow, cohort, &mut Vec::new()).confounds,
        }
    }

    /// Tests one model's `predictions` at one site.
    pub fn of(
        &self,
        evaluation: &Evaluation,
        predictions: &[Prediction],
    ) -> Option<SiteBeyondConfounds> {
        let confounds = self.confounds.iter().filter(|column| !evaluation.predicts(&column.name));
        let outcome = Outcome {
            predictions: predictions.to_vec(),
            transfer: false,
            site_weights: SiteWeights::default(),
            ..Outcome::asking(evaluation)
        };
        let sample = Sample::new(self.cohort, evaluation.question());
        rounded(&outcome, &sample, &confounds.cloned().collect_vec())
    }
}

/// The figures are rounded, since their last digits would tell small changes in the people apart.
fn rounded(
    outcome: &Outcome,
    sample: &Sample,
    confounds: &[CohortColumn],
) -> Option<SiteBeyondConfounds> {
    let tested = match outcome.predicted {
        Some(_) => super::targets::beyond_confounds(outcome, confounds)?,
        None => {
            let model = Evaluated::of(outcome, sample);
            of_people(&model, sample, confounds, 1.0, &mut Regressions::new())?
        }
    };
    let everyone = outcome.predictions.iter().filter(|row| row.role == Role::Test);
    let everyone = everyone.unique_by(|row| row.subject).count() as f64;
    let test = tested.test.filter(|_| tested.people as f64 >= LEAST_COMPLETE_SHARE * everyone)?;
    Some(SiteBeyondConfounds {
        confounds: tested.confounds,
        z: (10.0 * test.statistic * tested.design_effect.sqrt()).round() / 10.0,
        score: tested.score.map(|score| (100.0 * score).round() / 100.0),
    })
}

/// Combines the sites' own tests by Stouffer's sum, and averages their scores as the headline does.
fn over_sites(outcome: &Outcome, sample: &Sample, confounds: &[CohortColumn]) -> Option<Inference> {
    let of_cell = |cell: &SummaryRow| {
        // Sites that share features are cross-validated at the coordinator, which has their values.
        let from_values = || {
            let own = outcome
                .predictions
                .iter()
                .filter(|row| row.train == cell.train && row.test == cell.test);
            let own = Outcome {
                target: outcome.target,
                predicted: outcome.predicted.clone(),
                metric: outcome.metric,
                predictions: own.cloned().collect(),
                ..Outcome::default()
            };
            rounded(&own, sample, confounds)
        };
        cell.beyond_confounds.clone().or_else(from_values)
    };
    let parts =
        outcome.headline_parts().filter_map(|cell| Some((cell, of_cell(cell)?))).collect_vec();
    let weight = |cell: &SummaryRow| cell.weight(outcome.site_weights);
    let by_site =
        parts.iter().sorted_by_key(|(cell, _)| &cell.test).chunk_by(|(cell, _)| &cell.test);
    let sites = by_site.into_iter().map(|(_, parts)| parts.collect_vec()).collect_vec();
    // Under transfer a site has tested several models on the same people, and they count as one test.
    let normal_scores = sites.iter().filter_map(|parts| {
        Some((metrics::mean(parts.iter().map(|(_, own)| Some(own.z)))?, weight(parts[0].0)))
    });
    Some(Inference {
        p_value: Some(stouffer::p_value(normal_scores)?),
        confounds: parts
            .iter()
            .flat_map(|(_, own)| own.confounds.iter().cloned())
            .unique()
            .collect(),
        score: weighted_mean(parts.iter().map(|(cell, own)| (own.score, weight(cell)))),
        people: sites.iter().map(|parts| parts[0].0.size.total()).sum(),
        effective_people: None,
        test: None,
        design_effect: CROSS_VALIDATION_DESIGN_EFFECT,
    })
}

fn of_people(
    Evaluated { outcome, headline }: &Evaluated,
    sample: &Sample,
    confounds: &[CohortColumn],
    design_effect: f64,
    regressions: &mut Regressions,
) -> Option<Inference> {
    let mut people: Vec<&Person> = headline.labelled().collect();
    let confounds = complete_cases(&mut people, |person| person.subject, confounds);
    if confounds.is_empty() {
        return None;
    }
    let by_site = people.chunk_by(|a, b| a.site == b.site);
    let both_classes = by_site.filter(|site| !site.iter().map(|person| person.label).all_equal());
    let people: Vec<&Person> = both_classes.flatten().copied().collect();
    let subjects: Vec<SubjectIndex> = people.iter().map(|person| person.subject).collect();
    let confounding = regressions.entry(subjects.clone()).or_insert_with(|| {
        let participant = |&&Person { site, label, cluster, .. }: &&Person| Participant {
            site,
            case: label == Some(true),
            cluster,
        };
        let covariate = |column: &&CohortColumn| column.covariate(subjects.iter().copied());
        let covariates = confounds.iter().map(covariate).collect_vec();
        Confounding::new(
            people.iter().map(participant).collect(),
            &covariates,
            outcome.site_weights,
        )
    });
    let decisions = people.iter().map(|person| person.decision).collect_vec();
    let test = confounding.test(&decisions, design_effect);
    let effective_people = confounding.effective_people();
    Some(Inference {
        confounds: confounds.iter().map(|column| column.name.clone()).collect(),
        score: balanced_score(outcome, sample, &subjects, confounding)
            .filter(|_| effective_people >= FEWEST_EFFECTIVE_PEOPLE),
        p_value: test.map(|test| test.p_value),
        people: subjects.len(),
        effective_people: Some(effective_people),
        test,
        design_effect,
    })
}

/// Returns the headline again, with each of the `subjects` weighted by their overlap weight.
fn balanced_score(
    outcome: &Outcome,
    sample: &Sample,
    subjects: &[SubjectIndex],
    confounding: &Confounding,
) -> Option<f64> {
    let mut sites = BTreeMap::<usize, BTreeMap<_, Vec<_>>>::new();
    for row in headline_predictions(outcome).filter(|row| row.role == Role::Test) {
        if let (Ok(place), Some(label), Some(decision)) =
            (subjects.binary_search(&row.subject), row.label(), row.decision())
        {
            let site = sites.entry(sample.site(row.subject)).or_default();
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
