//! What the report says, in the order that it says it.

mod associations;
mod comparisons;
mod curves;
mod finding;
mod flow;
mod groups;
mod literature;
mod methods;
mod participants;
mod quality;
mod sites;
mod statement;
mod weights;

use orchestrator_tables::counted;

use crate::Error;
use crate::evaluation::{Evaluation, Scheme};
use crate::page::Page;
use crate::results::Results;

pub fn compose(results: &Results) -> Result<Page, Error> {
    let evaluations = Evaluation::all(results);
    let workflow = results.workflow();
    let title = workflow["name"].as_str().unwrap_or("Results");
    let description = workflow["description"].as_str().map(str::to_owned);
    let version = results.run["version"].as_str().unwrap_or_default();
    let byline =
        format!("Written by orchestrator {version} · {}", counted(evaluations.len(), "evaluation"));
    let mut page = Page::new(title.to_owned(), description, byline);

    page.section("Finding");
    finding::write(&mut page, results, evaluations.first());
    page.section("Participants");
    participants::write(&mut page, results)?;
    page.section("Data quality");
    quality::write(&mut page, results)?;
    for (index, evaluation) in evaluations.iter().enumerate() {
        page.section(heading(evaluation));
        if index > 0 {
            page.paragraph(statement::of(results, evaluation));
            finding::headlines(&mut page, evaluation);
        }
        page.subheading("Site by site");
        sites::write(&mut page, evaluation);
        page.subheading("Discrimination and chance");
        curves::write(&mut page, results, evaluation);
        page.subheading("Scores by group");
        groups::write(&mut page, results, evaluation);
        page.subheading("Models compared");
        comparisons::write(&mut page, results, evaluation);
        page.subheading("What else the scores depend on");
        associations::write(&mut page, results, evaluation);
    }
    page.section("What the models use");
    weights::write(&mut page, results, &evaluations)?;
    page.section("Methods");
    methods::write(&mut page, results, &evaluations)?;
    Ok(page)
}

fn heading(evaluation: &Evaluation) -> String {
    let scheme = match evaluation.scheme {
        Scheme::LeaveOneSiteOut => "Leave one site out",
        Scheme::Transfer => "Transfer between sites",
        Scheme::Holdout => "Hold-out",
        Scheme::Pooled => "Pooled cross-validation",
        Scheme::WithinSite => "Within sites",
        Scheme::Unknown => "Evaluation",
    };
    let letters = |text: &str| text.to_lowercase().replace(['-', ' '], "");
    if letters(scheme) == letters(evaluation.name) {
        return scheme.to_owned();
    }
    format!("{scheme} ({})", evaluation.name)
}
