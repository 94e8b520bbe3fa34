//! This module computes paired differences between the headlines of two models: any two, a fusion
//! with and without a member, and the members of a campaign against its best.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_learn::metrics::Metric;
use orchestrator_learn::stats::corrected_t::corrected_t;
use orchestrator_learn::stats::mcnemar::mcnemar;
use orchestrator_learn::stats::site_mean::{Contribution, Sampling, SiteMean};
use orchestrator_learn::stats::{Interval, Test, bonferroni};
use orchestrator_tables::Writer;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{SITE_ONLY, baseline_kind};
use orchestrator_workflow::cohort::SubjectIndex;

use super::sample::Sample;
use super::sheet::{Cells, Sheet, Sheets};
use super::targets;
use super::tested::{Evaluated, Person, Tested, headline_predictions, shared};
use super::transfer::training_variance;

const COMPARISONS: Sheet = Sheet(
    "statistics/comparisons.tsv",
    "evaluation model other shared difference difference_low difference_high p_value
     p_bonferroni corrected_t corrected_t_df corrected_t_p mcnemar mcnemar_df mcnemar_p
     mae_difference mae_difference_low mae_difference_high mae_p_value",
);

const ABLATION: Sheet = Sheet(
    "statistics/ablation.tsv",
    "evaluation model dropped score score_without
     shared difference difference_low difference_high p_value p_bonferroni",
);

const LEADERBOARD: Sheet = Sheet(
    "leaderboard.tsv",
    "evaluation campaign rank model n score score_low score_high
     shared difference difference_low difference_high p_value p_bonferroni",
);

/// With more models than this, not every pair is compared.
const ALL_PAIRS_UP_TO: usize = 12;

pub fn write(sheets: &mut Sheets, sample: &Sample, models: &[Evaluated], workflow: &Workflow) {
    let by_name: IndexMap<&String, &Evaluated> =
        models.iter().map(|model| (&model.outcome.model, model)).collect();
    pairs(sheets, sample, models, workflow.primary.as_ref());
    for without in models {
        let Some((fusion, dropped)) = &without.outcome.ablates else { continue };
        let Some(whole) = by_name.get(fusion) else { continue };
        let row = sheets.open(&ABLATION).cell(&whole.outcome.evaluation).cell(fusion).cell(dropped);
        row.cell(whole.score()).cell(without.score());
        Paired::of(without, whole, sample).write(row, whole.outcome.members.len().max(1)).end_row();
    }
    for (campaign, members) in &workflow.campaigns {
        let ranked = members.iter().filter_map(|name| by_name.get(name).copied());
        let ranked: Vec<_> = ranked.sorted_by(|a, b| a.by_rank(b)).collect();
        leaderboard(sheets, sample, campaign, &ranked, by_name.get(campaign).copied());
    }
}

fn pairs(sheets: &mut Sheets, sample: &Sample, models: &[Evaluated], primary: Option<&String>) {
    let declared: Vec<_> = models
        .iter()
        .filter(|model| model.is_declared() && !model.outcome.from_aggregates)
        .collect();
    let Some(&best) = declared.iter().min_by(|a, b| a.by_rank(b)) else { return };
    let wanted = |a: &Evaluated, b: &Evaluated| {
        std::ptr::eq(a, best)
            || Some(&a.outcome.model) == primary
            || a.outcome.members.contains(&b.outcome.model)
    };
    let count = declared.len();
    for (index, &first) in declared.iter().enumerate() {
        let rivals = declared[index + 1..].iter().filter(|second| {
            count <= ALL_PAIRS_UP_TO || wanted(first, second) || wanted(second, first)
        });
        let baselines =
            models.iter().filter(|own| own.outcome.beside.contains(&first.outcome.model));
        for second in rivals.copied().chain(baselines) {
            // The best was picked from all, so the family is every pair that there could be.
            let family = if second.outcome.is_baseline() { count } else { count * (count - 1) / 2 };
            let paired = Paired::of(first, second, sample);
            let row = sheets.open(&COMPARISONS).cell(&first.outcome.evaluation);
            paired.write(row.cell(&first.outcome.model).cell(&second.outcome.model), family);
            row.test(paired.over_folds).test(paired.mcnemar);
            let errors = targets::difference(first.outcome, second.outcome, Metric::Mae);
            let (interval, test) = errors.as_ref().and_then(|own| own.inference).unzip();
            row.cell(errors.map(|own| own.value))
                .interval(interval)
                .cell(test.map(|test| test.p_value))
                .end_row();
        }
    }
}

/// `chooser` is the model that picks among the members in its inner loop. It has no rank.
fn leaderboard(
    sheets: &mut Sheets,
    sample: &Sample,
    campaign: &str,
    ranked: &[&Evaluated],
    chooser: Option<&Evaluated>,
) {
    let Some(best) = ranked.first() else { return };
    let places = ranked.iter().enumerate().map(|(index, &model)| (Some(index + 1), model));
    for (rank, model) in places.chain(chooser.map(|model| (None, model))) {
        let outcome = model.outcome;
        let row = sheets.open(&LEADERBOARD).cell(&outcome.evaluation).cell(campaign).cell(rank);
        row.cell(&outcome.model)
            .cell(outcome.cells.last().map(|cell| cell.size.total()))
            .cell(model.score());
        let estimate = model.site_mean(outcome.metric).zip(model.score());
        let interval = estimate.map(|(mean, score)| mean.interval(score));
        row.interval(interval.or_else(|| {
            let rows = outcome
                .predicted
                .as_ref()
                .map(|_| targets::tested(headline_predictions(outcome)))?;
            targets::Scored::interval(outcome, &rows, outcome.metric, 1.0)
        }));
        let paired = Paired::of(model, best, sample);
        // Of all pairs, only the rivals of the truly best can wrongly rule it out (Hsu 1984).
        paired.write(row, ranked.len().max(2) - 1).end_row();
    }
}

/// This is one model's headline minus another's, on the subjects whom both were tested on.
struct Paired {
    shared: usize,
    difference: Option<f64>,
    /// This is the difference's interval, and the test that it is 0.
    inference: Option<(Interval, Test)>,
    over_folds: Option<Test>,
    mcnemar: Option<Test>,
}

impl Paired {
    fn of(first: &Evaluated, second: &Evaluated, sample: &Sample) -> Self {
        let metric = first.outcome.metric;
        if first.outcome.predicted.is_some() {
            let found = targets::difference(first.outcome, second.outcome, metric);
            return Self {
                shared: found.as_ref().map_or(0, |own| own.shared),
                difference: found.as_ref().map(|own| own.value),
                inference: found.and_then(|own| own.inference),
                over_folds: None,
                mcnemar: None,
            };
        }
        let (a, b) = (&first.headline, &second.headline);
        let of_training = training_variance(first.outcome, Some(second.outcome), metric);
        let subject = |person: &Person| person.subject;
        if !a.labelled().map(subject).eq(b.labelled().map(subject)) {
            let both: HashSet<SubjectIndex> =
                shared(a, b).map(|(person, _)| person.subject).collect();
            let [a, b] = [first, second].map(|model| {
                let rows = headline_predictions(model.outcome);
                Tested::of(
                    rows.filter(|row| both.contains(&row.subject)),
                    sample,
                    model.outcome.site_weights,
                )
            });
            return Self::by_person(&a, &b, metric, None, of_training);
        }
        // Monte Carlo splits test people unequally often, which moves a headline a little from the
        // mean over people.
        let gap = first.score().zip(second.score()).map(|(a, b)| a - b);
        let mut paired = Self::by_person(a, b, metric, gap, of_training);
        // Site alone scores exactly a half, so this difference is the model's own score again.
        if baseline_kind(&second.outcome.model) == Some(SITE_ONLY) {
            let estimate = first.site_mean(metric).zip(first.score());
            paired.inference = estimate.and_then(|(mean, score)| mean.against_chance(score));
        }
        let measure = usize::from(metric == Metric::Auc);
        let differences: Vec<_> = (a.folds.iter())
            .filter_map(|(fold, own)| {
                Some((own.scores[measure]? - b.folds.get(fold)?.scores[measure]?, own.weight))
            })
            .collect();
        Self { over_folds: corrected_t(&differences, a.tested_per_trained), ..paired }
    }

    /// `gap` is the difference between the headlines, if they are of these very people.
    /// `of_training` is the variance that a transfer's training sites give to it.
    fn by_person(
        a: &Tested,
        b: &Tested,
        metric: Metric,
        gap: Option<f64>,
        of_training: f64,
    ) -> Self {
        let differences = |metric: Metric| -> Vec<Contribution> {
            let difference = |(a, b): (&Person, &Person)| {
                let (a, b) = (a.contribution(metric)?, b.contribution(metric)?);
                Some(Contribution { value: a.value - b.value, ..a })
            };
            shared(a, b).filter_map(difference).collect()
        };
        let design_effect = a.sampling.design_effect.max(b.sampling.design_effect);
        let sampling = Sampling { design_effect, ..a.sampling };
        let mean = SiteMean::of(&differences(metric), metric, sampling);
        let mut mean = mean.map(|mean| mean.with_training_variance(of_training));
        if let Some((mean, gap)) = mean.as_mut().zip(gap) {
            mean.mean = gap;
        }
        let once = [a, b].iter().all(|tested| tested.sampling.predictions_per_person == 1.0);
        let discordant = once.then(|| differences(Metric::BalancedAccuracy));
        Self {
            shared: a.labelled().count(),
            difference: mean.as_ref().map(|mean| mean.mean),
            inference: mean.as_ref().and_then(SiteMean::difference),
            over_folds: None,
            mcnemar: discordant.and_then(|own| mcnemar(&own, sampling.site_weights, design_effect)),
        }
    }

    /// Writes the cells from `shared` to `p_value`, then Bonferroni's p-value among `family`
    /// comparisons.
    fn write<'a>(&self, row: &'a mut Writer, family: usize) -> &'a mut Writer {
        let (interval, test) = self.inference.unzip();
        let p_value = test.map(|test| test.p_value);
        row.cell(self.difference.map(|_| self.shared)).cell(self.difference);
        row.interval(interval).cell(p_value).cell(p_value.map(|p| bonferroni(p, family)))
    }
}
