//! Each model's score beside those of its permutations.

use itertools::Itertools;
use orchestrator_tables::counted;

use crate::chart::plane::{self, Layer, Panel};
use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::results::Results;
use crate::text::{capitalised, p_statement};

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let metric = evaluation.metric.column;
    let rows = results.null.matching(&[("test", "all"), ("evaluation", evaluation.name)]);
    let nulls = rows
        .iter()
        .filter_map(|row| Some((row.text("model"), row.number(metric)?)))
        .into_group_map();
    let models = evaluation.featured();
    let observed = models.iter().filter_map(|model| model.headline.number(metric));
    let all =
        models.iter().filter_map(|model| nulls.get(model.name)).flatten().copied().chain(observed);
    let Some((low, high)) = all.minmax().into_option() else { return };
    let Some(permutations) = nulls.values().map(Vec::len).max() else { return };
    let highest_null = nulls.values().flatten().copied().fold(low, f64::max);
    let bins = (1.5 * (permutations as f64).sqrt()).clamp(8.0, 25.0);
    let width = ((highest_null - low) / bins).max((high - low) / 50.0).max(1e-3);
    let panels = models.iter().filter_map(|model| {
        let counts =
            nulls.get(model.name)?.iter().counts_by(|score| ((score - low) / width) as usize);
        let bar = |(bin, count): (usize, usize)| [low + width * bin as f64, count as f64];
        let p = model.headline.number("p_value").map(|p| format!(" ({})", p_statement(p)));
        Some(Panel {
            title: model.name.to_owned(),
            axes: [
                capitalised(evaluation.metric.name) + &p.unwrap_or_default(),
                "Permutations".to_owned(),
            ],
            covers: vec![[low, 0.0], [high + width, 5.0]],
            layers: vec![
                Layer::Bars(counts.into_iter().sorted().map(bar).collect(), width),
                Layer::Observed(model.headline.number(metric)?),
            ],
        })
    });
    let notes = format!(
        "The grey bars are the headline under {} of the target within sites, with all tuning repeated. The \
         line marks the observed score.{}",
        counted(permutations, "permutation"),
        evaluation.selection(models.len())
    );
    let svg = plane::draw(&panels.collect::<Vec<_>>(), 0.5, &[]);
    page.figure(&[evaluation.name, "null"], svg, "Null distributions", &notes);
}
