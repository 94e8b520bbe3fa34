//! The quality of the images by site, and how plainly the features tell the sites apart.

use itertools::Itertools;

use crate::chart::colour::{BLUE, GREY, VERMILION};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::error::Error;
use crate::page::Page;
use crate::results::Record;
use crate::results::Results;
use crate::text::fixed;

/// Columns of `qc.tsv`, their titles and their axes.
const FIGURES: [(&str, &str, &str); 4] = [
    ("mean_fd", "Motion", "Mean displacement (mm)"),
    ("kept_volumes", "Volumes", "Volumes kept"),
    ("coverage", "Coverage", "Share covered"),
    ("likeness", "Likeness", "Correlation with the site's mean"),
];
const MOST_PANELS: usize = 12;

pub fn write(page: &mut Page, results: &Results) -> Result<(), Error> {
    by_site(page, &results.table("qc.tsv")?.matching(&[]));
    predictability(page, &results.table("weights/site_predictability.tsv")?.matching(&[]));
    Ok(())
}

fn by_site(page: &mut Page, rows: &[Record]) {
    let sites: Vec<&str> = rows.iter().map(|row| row.text("site")).unique().collect();
    let modalities: Vec<&str> = rows.iter().map(|row| row.text("modality")).unique().collect();
    let by_key = rows.iter().into_group_map_by(|row| (row.text("modality"), row.text("site")));
    let mut panels = Vec::new();
    for (column, title, axis) in FIGURES {
        // Measures of one run share its motion and its volumes.
        let mut distinct: Vec<(Vec<&str>, Vec<_>)> = Vec::new();
        for &modality in &modalities {
            let of_site = |(place, &site): (usize, &&str)| {
                let values =
                    by_key.get(&(modality, site))?.iter().filter_map(|row| row.number(column));
                Some((place, five_numbers(values.collect())?))
            };
            let boxes: Vec<_> = sites.iter().enumerate().filter_map(of_site).collect();
            match distinct.iter_mut().find(|(_, known)| *known == boxes) {
                Some((names, _)) => names.push(modality),
                None => distinct.push((vec![modality], boxes)),
            }
        }
        for (names, boxes) in distinct {
            if !boxes.iter().flat_map(|(_, numbers)| numbers).all_equal() {
                let marks =
                    boxes.into_iter().map(|(row, numbers)| (row, Mark::Spread(numbers, BLUE)));
                let title = format!("{title}: {}", names.join(", "));
                panels.push(Panel { title, axis: axis.to_owned(), marks: marks.collect() });
            }
        }
    }
    let most = if sites.len() > 15 { MOST_PANELS / 2 } else { MOST_PANELS };
    let cut =
        (panels.len() > most).then(|| format!(" {most} of {} panels are shown.", panels.len()));
    panels.truncate(most);
    let labels = sites.into_iter().map(str::to_owned).collect();
    let notes = format!(
        "Boxes span the quartiles and whiskers the whole range, excluded scans included. `qc.tsv` \
         holds every figure of every person.{}",
        cut.unwrap_or_default()
    );
    let chart = Rows { labels, panels, free: true, ..Rows::default() };
    page.figure(&["quality"], chart.draw(), "Quality of the data by site", &notes);
}

/// The least, the quartiles and the greatest, each midway between its neighbouring observations.
fn five_numbers(mut values: Vec<f64>) -> Option<[f64; 5]> {
    values.sort_unstable_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some([0, 1, 2, 3, 4].map(|q| values[last * q / 4].midpoint(values[(last * q).div_ceil(4)])))
}

fn predictability(page: &mut Page, rows: &[Record]) {
    let stages = [
        ("before", "Before the steps", VERMILION),
        ("after", "After them", BLUE),
        ("chance", "Chance", GREY),
    ];
    let mut chart = Rows::default();
    let mut marks = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let name =
            [row.text("model"), row.text("contrast")].into_iter().filter(|name| !name.is_empty());
        chart.labels.push(name.collect::<Vec<_>>().join(", "));
        chart.notes.push(["before", "after"].map(|stage| fixed(row.number(stage), 2)).join(" → "));
        for &(stage, _, colour) in stages.iter().rev() {
            marks.extend(
                row.number(stage).map(|score| (index, Mark::Estimate(score, None, colour))),
            );
        }
    }
    let axis = "Balanced accuracy of predicting the site".to_owned();
    chart.panels.push(Panel { title: String::new(), axis, marks });
    chart.legend = stages.map(|(_, name, colour)| (name.to_owned(), colour)).into();
    let mut notes =
        "Cross-validated. Harmonisation that works brings a model's features down to chance."
            .to_owned();
    if rows.iter().any(|row| row.number("after") > row.number("before")) {
        notes += " A step that is fitted on each site's controls can raise the figure, since the error of \
                  its fit marks the site.";
    }
    let title = "Site predictability before and after harmonisation";
    page.figure(&["site-predictability"], chart.draw(), title, &notes);
}
