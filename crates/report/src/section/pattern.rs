//! What the leading model's decisions follow, as far as that passed a test.

use itertools::Itertools;

use crate::brain::{Anatomy, Shown};
use crate::effects::{Pattern, patterns};
use crate::error::Error;
use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::results::Results;
use crate::text::{fixed, listed, names};

const NAMED_FEATURES: usize = 3;

/// Says what passed, and draws the modality where most did.
pub fn write(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    evaluation: &Evaluation,
) -> Result<(), Error> {
    let model = evaluation.leader().name;
    if evaluation.beats_chance(evaluation.leader()) == Some(false) {
        page.paragraph(format!(
            "As `{model}` has not been shown to beat chance, what it uses is not interpreted."
        ));
        return Ok(());
    }
    let all = patterns(results, evaluation);
    let Some(widest) = all.iter().min_by_key(|own| std::cmp::Reverse(own.map.passing)) else {
        return Ok(());
    };
    let share = |own: &Pattern| {
        let halves = own.reproducibility.map(|r| format!(" (r\u{a0}=\u{a0}{})", fixed(r, 2)));
        format!("{} of `{}`{}", own.map.share(), own.map.modality, halves.unwrap_or_default())
    };
    let mut said = format!(
        "The pattern of `{model}` is each feature's correlation with the model's decisions. Against models \
         trained on permuted targets, {} passed, with {}.",
        listed(all.iter().map(share)),
        widest.map.criterion()
    );
    if all.iter().any(|own| own.reproducibility.is_some()) {
        said += " Each r says how alike the patterns of two disjoint halves of the cohort are.";
    }
    let findings = widest.map.table(results, "findings")?;
    let places = findings.rows().map(|row| match row.text("region") {
        "" => row.text("feature").replace("--", " – "),
        region => region.to_owned(),
    });
    let places = places.unique().take(NAMED_FEATURES).collect_vec();
    if !places.is_empty() {
        said += &format!(
            " In `{}`, the pattern is strongest at {}.",
            widest.map.modality,
            names(places.iter().map(String::as_str))
        );
    }
    page.paragraph(said);
    figure(page, results, anatomy, widest)
}

/// Draws the patterns that [`write()`] has not.
pub fn in_detail(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    evaluation: &Evaluation,
) -> Result<(), Error> {
    if evaluation.beats_chance(evaluation.leader()) == Some(false) {
        return Ok(());
    }
    patterns(results, evaluation).iter().try_for_each(|own| figure(page, results, anatomy, own))
}

fn figure(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    pattern: &Pattern,
) -> Result<(), Error> {
    let name = [pattern.model, pattern.map.modality, "tested-pattern"];
    if pattern.map.passing == 0 || page.has_figure(&name) {
        return Ok(());
    }
    let Some(drawn) =
        anatomy.draw_tested(results, &pattern.map, Shown::FindingsBriefly, "Correlation")?
    else {
        return Ok(());
    };
    let title = match pattern.model == pattern.map.modality {
        true => format!("The pattern of `{}`", pattern.model),
        false => format!("The pattern of `{}` in `{}`", pattern.model, pattern.map.modality),
    };
    let notes = format!(
        "Each feature that passed is coloured by its correlation with the decision value. {}",
        drawn.notes
    );
    page.figure(&name, Some(drawn.svg), &title, &notes);
    Ok(())
}
