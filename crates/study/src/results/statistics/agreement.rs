//! This module works out how often two models give a subject the same label.

use itertools::Itertools;
use orchestrator_learn::stats::kappa::agreement;
use orchestrator_learn::target::{TWO_CLASSES, Targets};

use super::sheet::{Sheet, Sheets};
use super::tested::{Evaluated, shared};

pub const TARGETS: Targets = TWO_CLASSES;

const AGREEMENT: Sheet =
    Sheet("statistics/agreement.tsv", "evaluation model other n agreement kappa");

/// Pairs grow with the square of the models, so a larger campaign compares only its best.
const MOST_MODELS: usize = 64;

pub fn write(sheets: &mut Sheets, models: &[Evaluated]) {
    let single =
        models.iter().filter(|model| model.is_declared() && model.outcome.members.is_empty());
    let best = single.enumerate().k_smallest_by(MOST_MODELS, |a, b| a.1.by_rank(b.1));
    let best: Vec<_> = best.sorted_by_key(|(index, _)| *index).map(|(_, model)| model).collect();
    for (index, first) in best.iter().enumerate() {
        for second in &best[index + 1..] {
            let pairs = shared(&first.headline, &second.headline);
            let Some(found) = agreement(pairs.map(|(a, b)| (a.decision > 0.0, b.decision > 0.0)))
            else {
                continue;
            };
            let (first, second) = (first.outcome, second.outcome);
            let row = sheets.open(&AGREEMENT).cell(&first.evaluation);
            row.row(&[&first.model, &second.model, &found.n, &found.observed, &found.kappa]);
        }
    }
}
