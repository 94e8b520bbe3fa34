//! Where the groups differ: what passed its test, as a brain figure, a table and forest plots.

use itertools::Itertools;

use super::answer::Answer;
use crate::brain::{Anatomy, Shown};
use crate::chart::colour::signed;
use crate::chart::rows::{Mark, Panel, Rows};
use crate::effects::{Effects, Kind, Test};
use crate::error::Error;
use crate::page::{Page, Table};
use crate::results::{Record, Results};
use crate::target::Target;
use crate::text::{
    SIGNIFICANT, count, estimate, fixed, listed, names, p_value, percent, thousands,
};

/// The short report shows so many analyses that found something, and so many findings of each.
const ANALYSES_IN_FRONT: usize = 2;
const FINDINGS_IN_FRONT: usize = 6;
const FINDINGS_IN_DETAIL: usize = 60;
const FORESTS: usize = 3;

pub fn heading(all: &[Effects]) -> &'static str {
    match all.iter().all(|own| matches!(own.target, Target::Number(_))) {
        true => "Where the effect lies",
        false => "Where the groups differ",
    }
}

/// Analyses of one contrast or number share an answer, which comes with the contrast's name.
pub fn answers<'a>(all: &[Effects<'a>]) -> Vec<(&'a str, Answer)> {
    let question = |own: &Effects| match &own.target {
        Target::TwoClasses { cases, controls } => {
            format!("Where do {} and {} differ?", cases.in_prose(), controls.in_prose())
        }
        target => format!("Where do the scans vary with `{}`?", target.name()),
    };
    let key = |own: &Effects<'a>| (own.contrast, question(own));
    let answer = |asked: (&'a str, String)| {
        let own = all.iter().filter(|own| key(own) == asked).collect_vec();
        (asked.0, Answer { finding: finding(&own), context: context(&own), question: asked.1 })
    };
    all.iter().map(key).unique().map(answer).collect()
}

fn finding(analyses: &[&Effects]) -> String {
    let (found, empty): (Vec<&Effects>, Vec<&Effects>) =
        analyses.iter().partition(|own| own.map.passing > 0);
    let shares = |own: &[&Effects]| {
        listed(own.iter().map(|own| format!("{} of `{}`", own.map.share(), own.name)))
    };
    let firsts = found.iter().filter_map(|own| Some((own, own.findings.rows().next()?)));
    let size =
        |(own, row): &(&&Effects, Record)| row.number(&own.map.quantity).unwrap_or(0.0).abs();
    let Some((own, row)) = firsts.max_by(|a, b| size(a).total_cmp(&size(b))) else {
        return format!("Nowhere that these data can show: {} passed the test.", shares(&empty));
    };
    let is_higher = row.number(&own.map.quantity) > Some(0.0);
    let direction = match &own.target {
        Target::TwoClasses { cases, .. } => {
            format!("is {} in {}", if is_higher { "higher" } else { "lower" }, cases.in_prose())
        }
        target => format!("{} with `{}`", if is_higher { "rises" } else { "falls" }, target.name()),
    };
    let nothing = match empty.is_empty() {
        true => String::new(),
        false => format!(" Nothing passed in {}.", names(empty.iter().map(|own| own.name))),
    };
    format!(
        "In {}. The strongest finding is at `{}`, where `{}` {direction}.{nothing}",
        shares(&found),
        place(own, &row),
        own.map.modality
    )
}

fn context(analyses: &[&Effects]) -> String {
    let criteria = match analyses.iter().map(|own| own.map.criterion()).all_equal_value() {
        Ok(shared) => shared.to_owned(),
        Err(_) => analyses.iter().map(|own| own.map.level()).unique().join(" or "),
    };
    let site = analyses.iter().any(|own| own.sites > 1).then(|| "site".to_owned());
    let terms = analyses.iter().map(|own| &own.covariates).all_equal_value().map(|covariates| {
        listed(site.clone().into_iter().chain(covariates.iter().map(|name| format!("`{name}`"))))
    });
    let own_terms =
        |_| listed(site.clone().into_iter().chain(["each analysis' covariates".to_owned()]));
    let mut said = vec![match terms.unwrap_or_else(own_terms) {
        none if none.is_empty() => format!("A finding has {criteria}."),
        terms => format!("A finding has {criteria}, given {terms}."),
    }];
    if analyses.len() > 1 {
        said.push(format!("Each of the {} analyses is corrected on its own.", analyses.len()));
    }
    let findings = analyses.iter().filter(|own| own.sites > 1).flat_map(|own| own.findings.rows());
    let survivals = findings.map(|row| survives(&row)).collect_vec();
    match (survivals.iter().filter(|survives| !**survives).count(), survivals.len()) {
        (_, 0) => {}
        (0, 1) => said.push("The finding survives leaving out any one site.".to_owned()),
        (_, 1) => said.push("The finding would be lost without one of the sites.".to_owned()),
        (0, _) => said.push("Every finding survives leaving out any one site.".to_owned()),
        (fragile, all) => said
            .push(format!("Of {all} findings, {fragile} would be lost without one of the sites.")),
    }
    for own in analyses.iter().filter(|own| own.passing_fdr > own.map.passing) {
        let passing = thousands(own.passing_fdr);
        said.push(format!(
            "The laxer false discovery rate would pass {passing} in `{}`.",
            own.name
        ));
    }
    said.join(" ")
}

fn survives(row: &Record) -> bool {
    let keeps_sign =
        row.number("t").zip(row.number("t_without_site")).is_some_and(|(a, b)| a * b > 0.0);
    keeps_sign && row.number("p_without_site").is_some_and(|p| p <= SIGNIFICANT)
}

/// Names a finding: by its feature, or for a cluster by the region or the place of its peak.
fn place(effects: &Effects, row: &Record) -> String {
    match (row.text("region"), coordinates(row)) {
        ("", Some(at)) if effects.map.kind == Kind::Voxels => format!("{at} mm"),
        ("", _) => row.text("feature").replace("--", " – "),
        (region, _) => region.to_owned(),
    }
}

fn coordinates(row: &Record) -> Option<String> {
    let [x, y, z] = ["x", "y", "z"].map(|axis| row.number(axis).map(|mm| fixed(mm, 0)));
    Some([x?, y?, z?].join(", "))
}

/// Writes the analyses that found most, for the short report.
pub fn write(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    all: &[Effects],
) -> Result<(), Error> {
    let found = all.iter().filter(|own| own.map.passing > 0).collect_vec();
    for (index, effects) in found.iter().take(ANALYSES_IN_FRONT).enumerate() {
        let has_figure = figure(page, results, anatomy, effects, Shown::Findings)?;
        table(page, effects, FINDINGS_IN_FRONT, index == 0);
        if index == 0 || !has_figure {
            forest(page, results, effects)?;
        }
    }
    if found.len() > ANALYSES_IN_FRONT {
        let others = names(found[ANALYSES_IN_FRONT..].iter().map(|own| own.name));
        page.paragraph(format!("The findings in {others} are in the supplement."));
    }
    Ok(())
}

pub fn in_detail(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    all: &[Effects],
) -> Result<(), Error> {
    let mut found = 0;
    for effects in all {
        page.subheading(effects.name);
        page.paragraph(format!(
            "The analysis had {} people from {}. `{}/features.tsv` holds every estimate.",
            thousands(effects.subjects),
            orchestrator_tables::counted(effects.sites, "site"),
            effects.map.folder
        ));
        let has_findings = effects.map.passing > 0;
        found += usize::from(has_findings);
        if has_findings && found > ANALYSES_IN_FRONT {
            figure(page, results, anatomy, effects, Shown::Findings)?;
        }
        if found > ANALYSES_IN_FRONT || effects.findings.rows().count() > FINDINGS_IN_FRONT {
            table(page, effects, FINDINGS_IN_DETAIL, false);
        }
        if found > 1 && !page.has_figure(&["effects", effects.name, "sites"]) {
            forest(page, results, effects)?;
        }
        if effects.map.kind != Kind::Edges {
            figure(page, results, anatomy, effects, Shown::Everything)?;
        }
    }
    Ok(())
}

/// Returns whether the modality could be drawn.
fn figure(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    effects: &Effects,
    shown: Shown,
) -> Result<bool, Error> {
    let Some(drawn) = anatomy.draw_tested(results, &effects.map, shown, "Cohen's d")? else {
        return Ok(false);
    };
    let colours = match &effects.target {
        Target::TwoClasses { cases, .. } => {
            format!("Red is higher in {}, and blue lower.", cases.in_prose())
        }
        target => format!("Red rises with `{}`, and blue falls.", target.name()),
    };
    let (name, title, what) = match shown {
        Shown::Findings | Shown::FindingsBriefly => (
            "findings",
            "Findings",
            format!("Only what has {} is coloured.", effects.map.criterion()),
        ),
        Shown::Everything => (
            "estimates",
            "All estimates",
            "No test was applied, so the colours are not findings: noise alone colours such a map."
                .to_owned(),
        ),
    };
    let (title, notes) =
        (format!("{title} in `{}`", effects.name), format!("{what} {colours} {}", drawn.notes));
    page.figure(&["effects", effects.name, name], Some(drawn.svg), &title, &notes);
    Ok(true)
}

/// Only the first table `explains` the columns.
fn table(page: &mut Page, effects: &Effects, most: usize, explains: bool) {
    let is_cluster =
        effects.map.test == Test::Nbs || matches!(effects.map.kind, Kind::Voxels | Kind::Vertices);
    let size = crate::text::capitalised(effects.map.nouns());
    let header = [
        if is_cluster { "Peak" } else { "Feature" },
        "x, y, z",
        &size,
        "d",
        "p, corrected",
        "Pooled d",
        "I²",
        "Without a site",
    ];
    let mut table = Table::new(1, header);
    let has_sites = effects.sites > 1;
    for row in effects.findings.rows().take(most) {
        let without = match row.text("weakest_without") {
            "" => String::new(),
            _ if survives(&row) => "holds".to_owned(),
            site => format!("needs {site}"),
        };
        let values = [
            coordinates(&row).filter(|_| !row.text("region").is_empty()).unwrap_or_default(),
            count(row.number("size").filter(|_| is_cluster)),
            estimate(
                row.number("d").filter(|_| effects.map.test != Test::Holm),
                row.interval("d").filter(|_| effects.map.test != Test::Holm),
                2,
            )
            .replace('–', " to "),
            p_value(row.number(effects.map.p_column())),
            if has_sites {
                estimate(row.number("meta_d"), row.interval("meta"), 2).replace('–', " to ")
            } else {
                String::new()
            },
            percent(row.number("i2")),
            without,
        ];
        table.row(&[&place(effects, &row)], values);
    }
    let mut notes = String::new();
    if explains {
        notes += "Intervals are 95%, and are not corrected; the d of what was picked for its size is too large on average.";
    }
    if explains && has_sites {
        notes += " The pooled d is the random-effects mean of the sites' own, and its interval is the one \
                  for a claim about other sites. A finding holds if its \
                  uncorrected p stays below 0.05 without each site in turn.";
    }
    if is_cluster {
        notes += " Each row is a connected set, with the values of its peak.";
    }
    let all = effects.findings.rows().count();
    if all > most {
        notes += &format!(" The strongest {most} of {all} are shown.");
    }
    let name = if most == FINDINGS_IN_FRONT { "strongest" } else { "findings" };
    page.table(
        &["effects", effects.name, name],
        table,
        &format!("Findings in `{}`", effects.name),
        notes.trim_start(),
    );
}

fn forest(page: &mut Page, results: &Results, effects: &Effects) -> Result<(), Error> {
    if effects.sites < 2 || effects.findings.is_empty() {
        return Ok(());
    }
    let by_site = effects.map.table(results, "sites")?;
    let findings = effects.findings.rows().take(FORESTS).collect_vec();
    let rows = findings
        .iter()
        .map(|row| by_site.matching(&[("feature", row.text("feature"))]))
        .collect_vec();
    let sites = rows.iter().flatten().map(|row| row.text("site")).unique().collect_vec();
    let panel = |(finding, rows): (&Record, &Vec<Record>)| {
        let colour = signed(finding.number("meta_d").unwrap_or(0.0));
        let site = |row: &Record| {
            let place = sites.iter().position(|site| *site == row.text("site"))?;
            Some((place, Mark::Estimate(row.number("d")?, row.interval("d"), colour)))
        };
        let pooled = finding.number("meta_d").zip(finding.interval("meta"));
        let pooled = pooled.map(|(d, interval)| (sites.len(), Mark::Summary(d, interval)));
        let marks = rows.iter().filter_map(site).chain(pooled).collect();
        Panel { title: place(effects, finding), axis: "Cohen's d".to_owned(), marks }
    };
    let chart = Rows {
        labels: sites.iter().chain(&["Pooled"]).map(|&site| site.to_owned()).collect(),
        panels: findings.iter().zip(&rows).map(panel).collect(),
        reference: Some(0.0),
        ..Rows::default()
    };
    let title = format!("The strongest findings in `{}`, site by site", effects.name);
    let notes = "Each site was fitted alone. Lines and diamonds span 95% intervals.";
    page.figure(&["effects", effects.name, "sites"], chart.draw(), &title, notes);
    Ok(())
}
