//! How well the model did, where the cohort has labels.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::metrics::{self, Confusion, SiteWeights};

use super::adaptation::SiteAdaptation;

/// The scores of some subjects.
struct Row {
    name: String,
    cases: usize,
    controls: usize,
    /// Sensitivity, specificity, balanced accuracy and AUC.
    scores: [Option<f64>; 4],
}

/// A table for the new subjects, and one for those whom the model was trained on. `decisions` is
/// by subject. Without labels there are no lines.
pub fn lines(
    reception: &SiteAdaptation,
    decisions: &[Option<f64>],
    trained_on: &BTreeSet<usize>,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (in_training, title) in [
        (false, "Performance on the labelled subjects:"),
        (true, "Fit to the training subjects, which overstates the performance:"),
    ] {
        let people = reception.cohort.subjects.iter().zip(decisions).enumerate();
        let scored = people
            .filter(|(index, _)| trained_on.contains(index) == in_training)
            .filter_map(|(_, (person, &decision))| {
                Some((&person.site, (reception.label(person)?, decision?)))
            });
        let by_site = scored.into_group_map().into_iter().sorted_by_key(|&(site, _)| site);
        let mut rows = by_site.map(|(site, scored)| Row::of(site, &scored)).collect_vec();
        if rows.len() > 1 {
            rows.push(Row::over(&rows));
        }
        let Some(width) = rows.iter().map(|row| row.name.chars().count().max(4)).max() else {
            continue;
        };
        lines.push(title.to_owned());
        lines.push(format!(
            "  {:width$}  cases  controls  sensitivity  specificity  balanced accuracy    AUC",
            "site"
        ));
        lines.extend(rows.iter().map(|Row { name, cases, controls, scores }| {
            let [a, b, c, d] =
                scores.map(|score| score.map_or("n/a".to_owned(), |score| format!("{score:.3}")));
            format!("  {name:width$}  {cases:5}  {controls:8}  {a:>11}  {b:>11}  {c:>17}  {d:>5}")
        }));
    }
    lines
}

impl Row {
    fn of(site: &str, scored: &[(bool, f64)]) -> Self {
        let (confusion, auc) =
            (Confusion::of(scored.iter().copied()), metrics::auc(scored.iter().copied()));
        let cases = scored.iter().filter(|(case, _)| *case).count();
        Self {
            name: site.to_owned(),
            cases,
            controls: scored.len() - cases,
            scores: [
                confusion.sensitivity(),
                confusion.specificity(),
                confusion.balanced_accuracy(),
                auc,
            ],
        }
    }

    /// The mean over the sites that have both classes, weighted as an evaluation's is by default.
    fn over(sites: &[Self]) -> Self {
        let weight =
            |site: &Self| SiteWeights::Size.weight(site.cases as f64, site.controls as f64);
        let counted = || sites.iter().filter(|site| weight(site) > 0.0);
        let mean = |score: usize| {
            metrics::weighted_mean(counted().map(|site| (site.scores[score], weight(site))))
        };
        Self {
            name: "all".to_owned(),
            cases: counted().map(|site| site.cases).sum(),
            controls: counted().map(|site| site.controls).sum(),
            scores: std::array::from_fn(mean),
        }
    }
}
