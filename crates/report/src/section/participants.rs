//! The flow of participants, and who they are.

use itertools::Itertools;

use crate::Error;
use crate::chart::flow::{self, Stage};
use crate::page::{Page, Table};
use crate::records::Record;
use crate::results::Results;
use crate::text::{UNDEFINED, count, fixed, p_value, percent, significant};

const MOST_REASONS: usize = 10;
/// The columns that the table by site has room for.
const MOST_COLUMNS: usize = 3;

pub fn write(page: &mut Page, results: &Results) -> Result<(), Error> {
    let (flow, people) =
        (results.table("statistics/flow.tsv")?, results.table("statistics/demographics.tsv")?);
    for contrast in flow.rows().chain(people.rows()).map(|row| row.text("contrast")).unique() {
        if !contrast.is_empty() {
            page.subheading(format!("Contrast {contrast}"));
        }
        let own = [("contrast", contrast)];
        let notes =
            "Each person is counted under their first reason; `excluded.tsv` lists everyone.";
        page.figure(
            &["flow", contrast],
            diagram(&flow.matching(&own)),
            "Flow of participants",
            notes,
        );
        let (all, by_site): (Vec<_>, Vec<_>) =
            people.matching(&own).into_iter().partition(|row| row.text("site") == "all");
        groups(page, contrast, &all);
        sites(page, contrast, &by_site);
    }
    Ok(())
}

/// The total of `rows`, and its parts in words.
fn tally(rows: &[Record]) -> (f64, String) {
    let parts = ["cases", "controls", "others"]
        .map(|class| (rows.iter().filter_map(|row| row.number(class)).sum::<f64>(), class));
    let word = |&(n, class): &(f64, &str)| {
        format!("{n} {}", &class[..class.len() - usize::from(n == 1.0)])
    };
    (
        parts.iter().map(|part| part.0).sum(),
        parts.iter().filter(|part| part.0 > 0.0).map(word).join(", "),
    )
}

fn diagram(rows: &[Record]) -> Option<String> {
    let of =
        |stage| rows.iter().copied().filter(|row| row.text("stage") == stage).collect::<Vec<_>>();
    let stage = |name, heading: &str, set_aside| {
        let (total, parts) = tally(&of(name));
        Stage { lines: vec![format!("{total} {heading}"), parts], set_aside }
    };
    let reasons = |heading: String, mut rows: Vec<Record>| {
        rows.sort_by(|a, b| tally(&[*b]).0.total_cmp(&tally(&[*a]).0));
        let rest = rows.split_off(rows.len().min(MOST_REASONS));
        let line = |row: &Record| {
            let modality = row.text("modality");
            let lacking =
                if modality.is_empty() { String::new() } else { format!(" lack {modality}") };
            format!("{}{lacking}: {}", tally(&[*row]).1, row.text("reason").replace('`', ""))
        };
        let heading = (!rows.is_empty()).then_some(heading);
        let others = (!rest.is_empty()).then(|| format!("{}: other reasons", tally(&rest).1));
        heading.into_iter().chain(rows.iter().map(line)).chain(others).collect::<Vec<_>>()
    };
    let excluded = reasons(format!("{} excluded", tally(&of("excluded")).0), of("excluded"));
    let lacking = reasons("Left out of some models".to_owned(), of("lacking"));
    let mut stages =
        vec![stage("listed", "listed", excluded), stage("included", "in the cohort", lacking)];
    if !stages[1].set_aside.is_empty() {
        let lines = ["Analysed", "by each model whose data they have"].map(str::to_owned).into();
        stages.push(Stage { lines, set_aside: Vec::new() });
    }
    (!rows.is_empty()).then(|| flow::draw(&stages))
}

/// A column and, for categories, one level of it.
type Variable<'a> = (&'a str, &'a str);

fn variable<'a>(row: &Record<'a>) -> Variable<'a> {
    (row.text("column"), row.text("level"))
}

fn label(variable: Variable) -> String {
    match variable {
        ("", _) => "n".to_owned(),
        (column, "") => column.to_owned(),
        (column, level) => format!("{column}: {level}"),
    }
}

fn cell(rows: &[Record], group: &str, wanted: Variable) -> String {
    let found = rows.iter().find(|row| row.text("group") == group && variable(row) == wanted);
    match (found, wanted) {
        (None, ("", _)) => "0".to_owned(),
        (Some(row), ("", _)) => count(row.number("n")),
        (Some(row), (_, "")) if let Some(mean) = row.number("mean") => {
            let mean = significant(mean);
            let decimals = mean.split_once('.').map_or(0, |(_, digits)| digits.len());
            let sd = if mean.contains('e') {
                significant(row.number("sd"))
            } else {
                fixed(row.number("sd"), decimals)
            };
            format!("{mean} ({sd})")
        }
        (Some(row), _) if row.number("share").is_some() => {
            format!("{} ({})", count(row.number("n")), percent(row.number("share")))
        }
        _ => UNDEFINED.to_owned(),
    }
}

fn difference(rows: &[Record], wanted: Variable) -> String {
    p_value(rows.iter().filter(|row| variable(row) == wanted).find_map(|row| row.number("p_value")))
}

fn groups(page: &mut Page, contrast: &str, rows: &[Record]) {
    let groups: Vec<&str> = rows.iter().map(|row| row.text("group")).unique().collect();
    let variables: Vec<Variable> = rows.iter().map(variable).unique().collect();
    let mut table = Table::new(1, ["Measure"].iter().chain(&groups).chain(&["p"]));
    for (index, &wanted) in variables.iter().enumerate() {
        let is_first_level = index > 0 && variables[index - 1].0 != wanted.0;
        let p = if is_first_level { difference(rows, wanted) } else { String::new() };
        table.row(
            &[&label(wanted)],
            groups.iter().map(|group| cell(rows, group, wanted)).chain([p]),
        );
    }
    let notes = "Mean (SD) or count (share), of those with a value. Any p-values compare cases with \
                 controls within sites, by t-test or χ².";
    page.table(&["demographics", contrast], table, "Participants by group", notes);
}

fn sites(page: &mut Page, contrast: &str, rows: &[Record]) {
    if rows.iter().map(|row| row.text("site")).all_equal() {
        return;
    }
    let described = rows.iter().map(variable).filter(|variable| !variable.0.is_empty());
    let variables: Vec<Variable> =
        described.unique_by(|variable| variable.0).take(MOST_COLUMNS).collect();
    let names = variables.iter().flat_map(|&variable| [label(variable), "p".to_owned()]);
    let mut table =
        Table::new(2, ["Site", "Group", "n"].map(str::to_owned).into_iter().chain(names));
    for site in rows.chunk_by(|a, b| a.text("site") == b.text("site")) {
        for (index, group) in site.iter().map(|row| row.text("group")).unique().enumerate() {
            let p = |wanted| if index == 0 { difference(site, wanted) } else { String::new() };
            let cells = variables.iter().flat_map(|&wanted| [cell(site, group, wanted), p(wanted)]);
            table.row(
                &[site[0].text("site"), group],
                [cell(site, group, ("", ""))].into_iter().chain(cells),
            );
        }
    }
    let notes = "Any p-values compare a site's cases with its controls. `statistics/demographics.tsv` \
                 holds every measure.";
    page.table(&["demographics-by-site", contrast], table, "Participants by site and group", notes);
}
