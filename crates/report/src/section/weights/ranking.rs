//! Rankings of regions: that of the whole cohort's model, and Lei's, site by site.

use itertools::Itertools;

use super::Source;
use crate::page::{Page, Table};
use crate::results::Record;
use crate::text::{count, significant};

const TOP_REGIONS: usize = 10;
/// So many sites have a column in the overall ranking.
const MOST_SITES: usize = 9;

pub fn write(page: &mut Page, source: &Source, rows: &[Record]) {
    let rankings = rows.chunk_by(|a, b| a.text("site") == b.text("site")).collect_vec();
    let Some((overall, sites)) = rankings.split_first() else { return };
    // Unless each site has its own, the mean over folds all but repeats the whole cohort's ranking.
    if source.0.text("kind") == "lei-regions" && sites.len() < 2 {
        return;
    }
    let noun = if overall[0].text("label").is_empty() { "Feature" } else { "Region" };
    let (kind, nouns, whose) = (source.0.text("kind"), noun.to_lowercase() + "s", source.words());
    let title = match kind {
        "lei-regions" => format!("Lei's ranking of the {nouns} of {whose}"),
        _ => format!("Leading {nouns} of {whose}"),
    };
    let shown = if (2..=MOST_SITES).contains(&sites.len()) { sites } else { &[] };
    let mean = format!("Mean |{}|", source.quantity());
    let names = shown.iter().map(|site| site[0].text("site"));
    let mut table = Table::new(1, [noun, "Rank", &mean].into_iter().chain(names));
    for row in leading(overall) {
        let is_it =
            |other: &&Record| ["label", "region"].iter().all(|c| other.text(c) == row.text(c));
        let rank =
            |site: &&[Record]| count(site.iter().find(is_it).and_then(|row| row.number("rank")));
        let values = [count(row.number("rank")), significant(row.number("importance"))];
        table.row(&[row.text("region")], values.into_iter().chain(shown.iter().map(rank)));
    }
    let mut notes = source.note().unwrap_or_else(|| {
        "Absolute values are averaged over the folds, where there are several.".to_owned()
    });
    if source.quantity() == "correlation" {
        notes += " A feature's correlation with the decision value is its pattern without units.";
    }
    if !shown.is_empty() {
        notes += " Under each site stands the rank there.";
    }
    page.table(&source.name(kind), table, &title, &notes);

    if sites.len() < 2 {
        return;
    }

    let mut table = Table::new(2, ["Site", "From the first rank down"]);
    for site in sites {
        table.row(
            &[site[0].text("site"), &leading(site).map(|row| row.text("region")).join("; ")],
            [],
        );
    }
    page.table(&source.name("regions-by-site"), table, &format!("{title} at each site"), "");
}

/// A sparse model gives weight to fewer.
fn leading<'a>(ranking: &'a [Record<'a>]) -> impl Iterator<Item = &'a Record<'a>> {
    ranking.iter().take(TOP_REGIONS).filter(|row| row.number("importance") > Some(0.0))
}
