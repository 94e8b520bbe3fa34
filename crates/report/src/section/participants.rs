//! Who took part, for each contrast.

use itertools::Itertools;
use serde_json::Value;

use crate::Error;
use crate::page::{Page, Table};
use crate::records::Record;
use crate::results::{Results, entries, spelt, texts};
use crate::text::{UNDEFINED, count, fixed, p_value, percent, significant};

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
        super::flow::write(page, contrast, &flow.matching(&own));
        let (all, by_site): (Vec<_>, Vec<_>) =
            people.matching(&own).into_iter().partition(|row| row.text("site") == "all");
        groups(page, contrast, &classes(results.workflow(), contrast), &all);
        sites(page, contrast, &by_site);
    }
    Ok(())
}

/// Sentences on who counts as a case and who as a control.
fn classes(workflow: &Value, contrast: &str) -> String {
    let cohort = &workflow["cohort"];
    let block = if contrast.is_empty() { cohort } else { &workflow["contrasts"][contrast] };
    let sentence = |(key, name): (&str, &str)| {
        let label = block["label"].as_str().or(cohort["label"].as_str())?;
        let values = texts(&block[key]["values"]).join(" or ");
        let conditions = entries(&block[key]["where"]);
        let conditions =
            conditions.map(|(column, value)| format!(", with `{column}` {}", spelt(value)));
        let conditions: String = conditions.collect();
        (!values.is_empty()).then(|| format!("{name}: `{label}` {values}{conditions}. "))
    };
    [("case", "Cases"), ("control", "Controls")].into_iter().filter_map(sentence).collect()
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

fn groups(page: &mut Page, contrast: &str, classes: &str, rows: &[Record]) {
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
    let notes = format!(
        "Those whom at least one evaluation analysed. {classes}{}",
        if variables.len() > 1 {
            "Values are mean (SD) or count (share), of those with a value; p compares cases with \
             controls within sites, by t-test or χ²."
        } else {
            ""
        }
    );
    page.table(&["demographics", contrast], table, "Participants by group", &notes);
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
    let notes = if variables.is_empty() {
        ""
    } else {
        "p compares a site's cases with its controls. `statistics/demographics.tsv` holds every measure."
    };
    page.table(&["demographics-by-site", contrast], table, "Participants by site and group", notes);
}
