//! What a reader should know of a target's cohort before trusting its scores.

use itertools::Itertools;
use orchestrator_learn::metrics::SampleSize;
use orchestrator_learn::stats::anova::Anova;
use orchestrator_learn::stats::describe::mean;
use orchestrator_learn::target::Target;
use orchestrator_tables::quote_some;

use crate::results::ranking::{Concern, Warning};
use crate::results::statistics::sample::Sample;
use crate::results::statistics::warnings::SmallSamples;

/// With fewer people, a cross-validated correlation is uncertain by over 0.25.
const SMALL_SAMPLE: usize = 100;
const SMALL_CLASS: usize = 50;
const SMALL_SITE: usize = 10;
/// Sites earn a warning when they explain this share of a number's variance.
const NOTABLE_SHARE: f64 = 0.1;

pub fn of_cohort(sample: &Sample, small: &mut SmallSamples) -> Vec<Warning> {
    let Some(block) = sample.target else { return Vec::new() };
    let known = sample.subjects.iter().zip(&sample.sites.codes);
    let known =
        known.filter_map(|(subject, &site)| Some((site, block.response(subject)?))).collect_vec();
    let sites = known
        .chunk_by(|a, b| a.0 == b.0)
        .map(|site| (&sample.sites.names[site[0].0], site.iter().map(|own| own.1).collect_vec()));
    let (sites, target) = (sites.collect_vec(), block.target());
    let named = |holds: &dyn Fn(&[f64]) -> bool| {
        let names = sites.iter().filter(|(_, own)| holds(own)).map(|(name, _)| name).collect_vec();
        (!names.is_empty() && sites.len() > 1).then(|| quote_some(names))
    };
    let size = SampleSize::of(target, known.iter().map(|own| own.1));
    let is_small =
        size.smallest().0 < if target == Target::Number { SMALL_SAMPLE } else { SMALL_CLASS };
    if is_small {
        small.add_target(sample.contrast, &size);
    }
    let uneven = match target {
        Target::Number => {
            let (codes, responses): (Vec<_>, Vec<_>) = known.iter().copied().unzip();
            let found = Anova::of(&responses, &codes, &vec![0; codes.len()]);
            let is_real = |own: &Anova| own.f_test(1.0).is_some_and(|test| test.p_value < 0.05);
            let share = found.filter(is_real).map(|own| own.explained).filter(|&share| share >= NOTABLE_SHARE);
            let means = sites.iter().filter_map(|(_, own)| mean(own)).minmax().into_option();
            share.zip(means).map(|(share, (low, high))| format!(
                "The sites' means of `{}` run from {low:.1} to {high:.1}, and site explains {:.0} % of its variance. \
                 Recognising the scanner then lowers the errors, so read them against the baseline `site-only`; \
                 r and R² within sites gain nothing from it.",
                block.column,
                100.0 * share
            ))
        }
        _ => named(&|own| own.iter().map(|&class| class as usize).unique().count() < target.outputs()).map(|names| format!(
            "Some classes are absent at {names}. A site is scored on the classes that it has, so recognising the \
             scanner can raise the mean recall; read it against the baseline `site-only`, or go by the AUC."
        )),
    };
    let tiny = named(&|own| own.len() < SMALL_SITE).map(|names| {
        format!("There are fewer than {SMALL_SITE} people at {names}. The score of so small a site is very uncertain.")
    });
    let all = [(Concern::SiteTracksDiagnosis, uneven), (Concern::SingleSites, tiny)];
    all.into_iter()
        .filter_map(|(concern, text)| {
            Some((concern, format!("Target `{}`. {}", sample.contrast, text?)))
        })
        .collect()
}
