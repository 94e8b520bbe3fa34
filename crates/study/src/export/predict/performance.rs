//! This module works out how well the model did, where the cohort has labels.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::metrics::{Metric, SampleSize, Scores, SiteWeights};
use orchestrator_learn::objective::Estimate;
use orchestrator_learn::target::Target;
use orchestrator_workflow::cohort::SubjectIndex;

use super::adaptation::SiteAdaptation;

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
    let (mut lines, target) = (Vec::new(), adaptation.root.calibration().target());
    for (in_training, title) in [
        (false, "Performance on the labelled subjects:"),
        (true, "Fit to the training subjects, which overstates the performance:"),
    ] {
        let people = adaptation.cohort.indexed().zip(estimates);
        let scored = people
            .filter(|((index, _), _)| trained_on.contains(index) == in_training)
            .filter_map(|((_, person), estimate)| {
                Some((&person.site, (adaptation.response(person)?, estimate.as_ref()?.values())))
            });
        let by_site = scored.into_group_map().into_iter().sorted_by_key(|&(site, _)| site);
        let mut rows =
            by_site.map(|(site, scored)| SiteLine::of(target, site, scored)).collect_vec();
        if rows.len() > 1 {
            rows.push(SiteLine::over(target, &rows));
        }
        let Some(width) = rows.iter().map(|row| row.name.chars().count().max(4)).max() else {
            continue;
        };
        let rows = rows.iter().map(|row| (&row.name, row.cells(target))).collect_vec();
        let titles = rows[0].1.iter().map(|&(title, _)| title).collect_vec();
        let widths = (0..titles.len()).map(|column| {
            rows.iter()
                .map(|(_, cells)| cells[column].1.len())
                .fold(titles[column].len().max(5), usize::max)
        });
        let widths = widths.collect_vec();
        let line = |name: &str, cells: Vec<&str>| {
            let cells = cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}"));
            format!("  {name:width$}  {}", cells.format("  "))
        };
        lines.extend([title.to_owned(), line("site", titles.clone())]);
        lines.extend(rows.iter().map(|(name, cells)| {
            line(name, cells.iter().map(|(_, cell)| cell.as_str()).collect())
        }));
    }
    lines
}

impl SiteLine {
    fn of(target: Target, site: &str, scored: Vec<(f64, &[f64])>) -> Self {
        let size = SampleSize::of(target, scored.iter().map(|&(response, _)| response));
        Self { name: site.to_owned(), size, scores: Scores::of(target, &[(0, scored)].into()) }
    }

    /// Returns the mean over the sites that have a score, weighted as an evaluation's is by default.
    fn over(target: Target, sites: &[Self]) -> Self {
        let weight = |site: &Self| site.size.weight(SiteWeights::Size);
        let counted = sites.iter().filter(|site| weight(site) > 0.0);
        let nobody = SampleSize::of(target, []);
        Self {
            name: "all".to_owned(),
            size: counted.clone().map(|site| site.size).fold(nobody, SampleSize::plus),
            scores: Scores::mean(counted.map(|site| (&site.scores, weight(site)))),
        }
    }

    /// Returns the title and the text of each column after the name.
    fn cells(&self, target: Target) -> Vec<(&'static str, String)> {
        let counts = match self.size {
            SampleSize::TwoClasses { controls, cases } => {
                vec![("cases", cases), ("controls", controls)]
            }
            SampleSize::Classes { people, .. } | SampleSize::Number { people } => {
                vec![("n", people)]
            }
        };
        let score = |metric: Metric| {
            let title = if target == Target::Number { metric.short_name() } else { metric.name() };
            (title, self.scores.get(metric).map_or("n/a".to_owned(), |score| format!("{score:.3}")))
        };
        let scores = Metric::of(target).sorted_by_key(|metric| metric.can_lead()).map(score);
        counts.into_iter().map(|(title, count)| (title, count.to_string())).chain(scores).collect()
    }
}
