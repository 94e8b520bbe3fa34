//! Who took part, for each contrast.

use itertools::Itertools;

use crate::error::Error;
use crate::page::{Page, Table};
use crate::results::{Record, Results, entries};
use crate::target::Target;
use crate::text::{UNDEFINED, count, fixed, p_value, percent, significant};

const DEMOGRAPHICS: &str = "statistics/demographics.tsv";
/// The table by site has room for this many columns of the cohort.
const MOST_COLUMNS: usize = 3;

/// Writes the flow and the demographics of one contrast's people, for the short report.
pub fn overall(
    page: &mut Page,
    results: &Results,
    contrast: &str,
    target: &Target,
) -> Result<(), Error> {
    let flow = results.table("statistics/flow.tsv")?;
    let flow = flow.matching(&[("contrast", contrast)]);
    let has_closed_sites = entries(&results.run["effects"]).any(|(_, entry)| {
        entry["from_aggregates"] == true
            && entry["contrast"].as_str().unwrap_or_default() == contrast
    });
    if has_closed_sites && !flow.is_empty() {
        page.paragraph(
            "This section covers only the sites that share features. The effects include other \
             sites too, and give their own counts."
                .to_owned(),
        );
    }
    super::flow::write(page, contrast, target, &flow);
    let people = results.table(DEMOGRAPHICS)?;
    let (all, by_site): (Vec<_>, Vec<_>) = people
        .matching(&[("contrast", contrast)])
        .into_iter()
        .partition(|row| row.text("site") == "all");
    groups(page, contrast, target, &all, !by_site.iter().map(|row| row.text("site")).all_equal());
    Ok(())
}

/// Writes each site's people, and all that [`overall`] has not said of the contrast `shown`.
pub fn in_detail(
    page: &mut Page,
    results: &Results,
    shown: &str,
    targets: &[(&str, &Target)],
) -> Result<(), Error> {
    let people = results.table(DEMOGRAPHICS)?;
    for &(contrast, target) in targets.iter().unique_by(|(contrast, _)| contrast) {
        if !contrast.is_empty() {
            let kind = if let Target::TwoClasses { .. } = target { "Contrast" } else { "Target" };
            page.subheading(format!("{kind} {contrast}"));
        }
        if contrast != shown {
            overall(page, results, contrast, target)?;
        }
        let mut by_site = people.matching(&[("contrast", contrast)]);
        by_site.retain(|row| row.text("site") != "all");
        sites(page, contrast, target, &by_site);
    }
    Ok(())
}

/// A variable is a column and, for categories, one level of it.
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
            if sd == UNDEFINED { mean } else { format!("{mean} ({sd})") }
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

fn groups(page: &mut Page, contrast: &str, target: &Target, rows: &[Record], has_sites: bool) {
    let groups: Vec<&str> = rows.iter().map(|row| row.text("group")).unique().collect();
    let variables: Vec<Variable> = rows.iter().map(variable).unique().collect();
    let headings = groups.iter().map(|group| target.group(group));
    let mut table = Table::new(1, ["Measure"].into_iter().chain(headings).chain(["p"]));
    for (index, &wanted) in variables.iter().enumerate() {
        let is_first_level = index > 0 && variables[index - 1].0 != wanted.0;
        let p = if is_first_level { difference(rows, wanted) } else { String::new() };
        table.row(
            &[&label(wanted)],
            groups.iter().map(|group| cell(rows, group, wanted)).chain([p]),
        );
    }
    let mut notes = "These are the people whom any analysis used.".to_owned();
    if variables.len() > 1 {
        notes += " Values are mean (SD) or count (share), of those with a value.";
    }
    if let Target::TwoClasses { cases, controls } = target
        && variables.len() > 1
    {
        notes += &format!(
            " Each p compares {} with {}{}, by t-test or χ².",
            cases.in_prose(),
            controls.in_prose(),
            if has_sites { " within sites" } else { "" }
        );
    }
    page.table(&["demographics", contrast], table, "Participants by group", &notes);
}

fn sites(page: &mut Page, contrast: &str, target: &Target, rows: &[Record]) {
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
                &[site[0].text("site"), target.group(group)],
                [cell(site, group, ("", ""))].into_iter().chain(cells),
            );
        }
    }
    let notes = if variables.is_empty() {
        ""
    } else if !matches!(target, Target::TwoClasses { .. }) {
        "`statistics/demographics.tsv` holds every measure."
    } else {
        "p compares the classes at a site. `statistics/demographics.tsv` holds every measure."
    };
    page.table(&["demographics-by-site", contrast], table, "Participants by site and group", notes);
}
