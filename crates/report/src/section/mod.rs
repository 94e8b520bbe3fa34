//! What the report says, in the order that it says it.
//!
//! The short report is about one evaluation and its leading model, and should print on about six
//! pages. Everything else belongs in the supplement.

mod answer;
mod associations;
mod classes;
mod comparisons;
mod effects;
mod flow;
mod learning_curve;
mod methods;
mod normative;
mod null;
mod number;
mod participants;
mod pattern;
mod performance;
mod quality;
mod runs;
mod sites;
mod subgroup_scores;
mod two_classes;
mod warnings;
mod weights;

use itertools::Itertools;

use crate::brain::Anatomy;
use crate::effects::Effects;
use crate::error::Error;
use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::results::Results;
use crate::target::Target;
use answer::Answer;
pub use runs::side_by_side;
use warnings::Warnings;

/// So many targets and contrasts get an answer. Any others get a row in a table.
const TARGETS_IN_FRONT: usize = 4;

/// Returns the page, and its opening question and answer as plain text.
pub fn report(results: &Results) -> Result<(Page, String), Error> {
    let (evaluations, analyses) = (Evaluation::all(results)?, Effects::all(results)?);
    let anatomy = Anatomy::new(results);
    let workflow = results.workflow();
    let title = workflow["name"].as_str().unwrap_or("Results").to_owned();
    let description = workflow["description"].as_str().map(str::to_owned);
    let mut page =
        Page::new(title, description, format!("Written by orchestrator {}", results.version()));
    let warnings = Warnings::of(results);
    let targets = evaluations.iter().map(|own| (own.contrast, &own.target));
    let targets =
        targets.chain(analyses.iter().map(|own| (own.contrast, &own.target))).collect_vec();

    page.section("Finding");
    let mut answers = answers(results, &evaluations, &analyses);
    answers.extend(normative::answers(results)?);
    for Answer { question, finding, context } in &answers {
        page.question(question.clone());
        page.finding(finding.clone());
        page.paragraph(context.clone());
    }
    warnings.write(&mut page);
    page.section("Participants");
    if let Some(&(contrast, target)) = targets.first() {
        let is_named = matches!(target, Target::TwoClasses { .. }) && !contrast.is_empty();
        if is_named && targets.iter().any(|own| own.0 != contrast) {
            page.paragraph(format!("These are the people of `{contrast}`."));
        }
        participants::overall(&mut page, results, contrast, target)?;
    }
    if let Some(first) = evaluations.first() {
        page.section(if first.has_primary { "The primary model" } else { "The leading model" });
        leading_model(&mut page, results, first);
        pattern::write(&mut page, results, &anatomy, first)?;
        let answered = answered(&evaluations);
        let others =
            evaluations.iter().filter(|own| answered.iter().all(|told| told.name != own.name));
        performance::overview(&mut page, first, &others.collect_vec());
    }
    page.section(effects::heading(&analyses));
    effects::write(&mut page, results, &anatomy, &analyses)?;
    page.section("Normative deviations");
    normative::write(&mut page, results)?;
    page.section("Methods");
    methods::of_report(&mut page, results, evaluations.first(), &analyses);
    page.section("References");
    page.references();

    page.start_supplement();
    page.section("Further warnings");
    warnings.in_detail(&mut page);
    page.section("Participants in detail");
    participants::in_detail(&mut page, results, targets.first().map_or("", |own| own.0), &targets)?;
    page.section("Data quality");
    quality::write(&mut page, results)?;
    for (index, evaluation) in evaluations.iter().enumerate() {
        page.section(heading(evaluation));
        in_detail(&mut page, results, evaluation, index == 0);
        page.subheading("Subgroups");
        subgroup_scores::write(&mut page, results, evaluation)?;
        page.subheading("Would more data help?");
        learning_curve::write(&mut page, results, evaluation)?;
    }
    page.section("All estimates of the effects");
    effects::in_detail(&mut page, results, &anatomy, &analyses)?;
    page.section("What the models use");
    if let Some(first) = evaluations.first() {
        pattern::in_detail(&mut page, results, &anatomy, first)?;
    }
    let shows_patterns = weights::write(&mut page, results, &anatomy, &evaluations)?;
    page.section("Methods of the other models and evaluations");
    methods::of_supplement(&mut page, results, &evaluations, &analyses, shows_patterns);
    page.references();

    let plain = answers.iter().map(|own| format!("{}\n{}\n\n", own.question, own.finding));
    Ok((page, plain.collect::<String>().replace('\u{a0}', " ")))
}

fn answers(results: &Results, evaluations: &[Evaluation], analyses: &[Effects]) -> Vec<Answer> {
    let mut answers = Vec::new();
    for (index, evaluation) in answered(evaluations).into_iter().enumerate() {
        let of_model = Answer::of_model(results, evaluation, index == 0);
        let own = [of_model].into_iter().chain(number::gap_answer(results, evaluation));
        answers.extend(own.map(|answer| (evaluation.contrast, answer)));
    }
    answers.extend(effects::answers(analyses));
    if !answers.iter().map(|(contrast, _)| contrast).all_equal() {
        answers.iter_mut().for_each(|(contrast, answer)| answer.name(contrast));
    }
    answers.into_iter().map(|(_, answer)| answer).collect()
}

/// Returns the leading evaluation of each target or contrast that the report opens with.
fn answered<'a, 'b>(evaluations: &'b [Evaluation<'a>]) -> Vec<&'b Evaluation<'a>> {
    evaluations.iter().unique_by(|own| own.contrast).take(TARGETS_IN_FRONT).collect()
}

fn leading_model<'a>(page: &mut Page, results: &Results, evaluation: &'a Evaluation<'a>) {
    sites::of_leader(page, evaluation);
    match evaluation.target {
        Target::TwoClasses { .. } => two_classes::of_leader(page, results, evaluation),
        Target::Classes(_) => classes::of_leader(page, results, evaluation),
        Target::Number(_) => number::of_leader(page, results, evaluation),
    }
    performance::figure(page, evaluation);
}

/// `leads` tells whether the short report is about this evaluation.
fn in_detail<'a>(
    page: &mut Page,
    results: &'a Results,
    evaluation: &'a Evaluation<'a>,
    leads: bool,
) {
    if !leads {
        page.paragraph(answer::beside_the_score(results, evaluation));
        performance::figure(page, evaluation);
    }
    performance::table(page, evaluation);
    page.subheading("Site by site");
    sites::write(page, evaluation);
    page.subheading("Chance");
    null::write(page, results, evaluation);
    match evaluation.target {
        Target::TwoClasses { .. } => two_classes::in_detail(page, results, evaluation),
        Target::Classes(_) => classes::in_detail(page, results, evaluation, leads),
        Target::Number(_) => number::in_detail(page, results, evaluation, leads),
    }
    page.subheading("Models compared");
    comparisons::write(page, results, evaluation);
    page.subheading("What else the scores depend on");
    associations::write(page, results, evaluation);
}

fn heading(evaluation: &Evaluation) -> String {
    let scheme = evaluation.scheme_name();
    let letters = |text: &str| text.to_lowercase().replace(['-', ' '], "");
    match letters(scheme) == letters(evaluation.name) {
        true => scheme.to_owned(),
        false => format!("{scheme} ({})", evaluation.name),
    }
}
