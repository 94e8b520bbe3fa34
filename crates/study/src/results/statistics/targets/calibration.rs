//! Whether the estimates of a number have the right level and spread.

use itertools::Itertools;
use orchestrator_learn::stats::adjustment::Adjustment;
use orchestrator_learn::stats::describe::{mean, quantiles, standard_deviation};
use orchestrator_learn::stats::robust;

use super::{Row, design_effect, people, site_codes};
use crate::results::outcome::{Outcome, SummaryRow};
use crate::results::statistics::curves::{CURVES, in_bins};
use crate::results::statistics::sheet::{Cells, Sheet, Sheets};

const CALIBRATION: Sheet = Sheet(
    "statistics/calibration.tsv",
    "evaluation model train test n observed_mean observed_sd
     bias bias_low bias_high slope slope_low slope_high",
);

/// The bias is the mean of estimate less response. The slope is that of the response on the estimate
/// within sites, and so is below 1 if the estimates spread too far.
pub fn write(sheets: &mut Sheets, outcome: &Outcome, cell: &SummaryRow, rows: &[Row]) {
    let (responses, estimates, errors, clusters): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = (rows.iter())
        .map(|&Row { response, values, prediction }| {
            (response, values[0], values[0] - response, prediction.cluster)
        })
        .multiunzip();
    let (observed, effect) =
        (people(rows).map(|person| person.1).collect_vec(), design_effect(rows));
    let row = sheets.open(&CALIBRATION).cell(&outcome.evaluation).cell(&outcome.model);
    row.cell(&cell.train).cell(&cell.test).cell(observed.len());
    row.numbers([mean(&observed), standard_deviation(&observed)]);
    let within_sites = Adjustment::new(&site_codes(rows), &[]);
    let slope = robust::slope(&estimates, &responses, &within_sites, &clusters, effect);
    for found in [robust::mean(&errors, &clusters, effect), slope] {
        row.cell(found.map(|own| own.value)).interval(found.and_then(|own| Some(own.inference?.0)));
    }
    row.end_row();
}

/// Writes the mean estimate, and its 10th and 90th percentiles, in bins of the response.
pub fn write_curve(sheets: &mut Sheets, outcome: &Outcome, rows: &[Row]) {
    let pairs = rows.iter().map(|row| (row.response, row.values[0])).collect();
    let bins = in_bins(pairs, people(rows).count());
    for (place, curve) in ["estimate", "estimate-p10", "estimate-p90"].into_iter().enumerate() {
        for (response, estimates) in &bins {
            let [low, high] = quantiles(estimates, [0.1, 0.9]);
            let height = [mean(estimates), low, high][place];
            sheets.open(&CURVES).row(&[
                &outcome.evaluation,
                &outcome.model,
                &"all",
                &curve,
                response,
                &height,
            ]);
        }
    }
}
