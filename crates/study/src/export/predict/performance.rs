//! This module works out how well the model did, where the cohort has labels.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::metrics::{Metric, SampleSize, Scores, SiteWeights};
use orchestrator_learn::objective::Estimate;
use orchestrator_learn::target::Target;
use orchestrator_workflow::cohort::SubjectIndex;

use super::adaptation::SiteAdaptation;

const METRICS: [Metric; 4] =
    [Metric::Sensitivity, Metric::Specificity, Metric::BalancedAccuracy, Metric::Auc];

/// This is the line of one site, or of all of them.
struct SiteLine {
    name: String,
    size: SampleSize,
    scores: Scores,
}

/// Returns a table for the new subjects, and one for those whom the model was trained on.
/// `estimates` has an entry for each subject. Without labels there are no lines.
pub fn lines(
    adaptation: &SiteAdaptation,
    estimates: &[Option<Estimate>],
    trained_on: &BTreeSet<SubjectIndex>,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (in_training, title) in [
        (false, "Performance on the labelled subjects:"),
        (true, "Fit to the training subjects, which overstates the performance:"),
    ] {
        let people = adaptation.cohort.indexed().zip(estimates);
        let scored = people
            .filter(|((index, _), _)| trained_on.contains(index) == in_training)
            .filter_map(|((_, person), estimate)| {
                Some((&person.site, (adaptation.label(person)?, estimate.as_ref()?.values()[0])))
            });
        let by_site = scored.into_group_map().into_iter().sorted_by_key(|&(site, _)| site);
        let mut rows = by_site.map(|(site, scored)| SiteLine::of(site, &scored)).collect_vec();
        if rows.len() > 1 {
            rows.push(SiteLine::over(&rows));
        }
        let Some(width) = rows.iter().map(|row| row.name.chars().count().max(4)).max() else {
            continue;
        };
        lines.push(title.to_owned());
        lines.push(format!(
            "  {:width$}  cases  controls  sensitivity  specificity  balanced accuracy    AUC",
            "site"
        ));
        lines.extend(rows.iter().map(|SiteLine { name, size, scores }| {
            let [controls, cases] = size.controls_and_cases();
            let [a, b, c, d] = METRICS
                .map(|metric| scores.get(metric))
                .map(|score| score.map_or("n/a".to_owned(), |score| format!("{score:.3}")));
            format!("  {name:width$}  {cases:5}  {controls:8}  {a:>11}  {b:>11}  {c:>17}  {d:>5}")
        }));
    }
    lines
}

impl SiteLine {
    fn of(site: &str, scored: &[(bool, f64)]) -> Self {
        let size =
            SampleSize::of(Target::TwoClasses, scored.iter().map(|&(case, _)| f64::from(case)));
        Self { name: site.to_owned(), size, scores: Scores::of_two_classes(scored.iter().copied()) }
    }

    /// Returns the mean over the sites that have both classes, weighted as an evaluation's is by
    /// default.
    fn over(sites: &[Self]) -> Self {
        let weight = |site: &Self| site.size.weight(SiteWeights::Size);
        let counted = sites.iter().filter(|site| weight(site) > 0.0);
        let nobody = SampleSize::of(Target::TwoClasses, []);
        Self {
            name: "all".to_owned(),
            size: counted.clone().map(|site| site.size).fold(nobody, SampleSize::plus),
            scores: Scores::mean(counted.map(|site| (&site.scores, weight(site)))),
        }
    }
}
