//! The flow of participants, from those who were listed to those whom each evaluation analysed.

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_tables::counted;

use crate::chart::flow::{self, Stage};
use crate::page::Page;
use crate::results::Record;
use crate::target::Target;
use crate::text::listed;

const MOST_REASONS: usize = 10;
const EVALUATIONS_PER_LINE: usize = 3;

/// `rows` are one contrast's of `statistics/flow.tsv`.
pub fn write(page: &mut Page, contrast: &str, target: &Target, rows: &[Record]) {
    if rows.is_empty() {
        return;
    }
    let headed = |heading: String, lines: Vec<String>| {
        if lines.is_empty() { lines } else { [vec![heading], lines].concat() }
    };
    let excluded = of(rows, "excluded");
    let excluded =
        headed(format!("{} excluded", tally(target, &excluded).0), reasons(target, &excluded));
    let lacking = headed("Lacking some data".to_owned(), reasons(target, &of(rows, "lacking")));

    let mut alike = IndexMap::<_, Vec<_>>::new();
    for own in rows.chunk_by(|a, b| a.text("evaluation") == b.text("evaluation")) {
        let name = own[0].text("evaluation");
        if !name.is_empty() {
            let branch =
                (count(target, own, "analysed", "analysed"), reasons(target, &of(own, "left-out")));
            alike.entry(branch).or_default().push(name.to_owned());
        }
    }
    let mut notes = "Each person is counted under their first reason.".to_owned();
    if !excluded.is_empty() || !lacking.is_empty() {
        notes += " `excluded.tsv` lists those who were excluded or lack data.";
    }
    if !lacking.is_empty() {
        notes += " Of those analysed, each model takes the people whose data it needs.";
    } else if alike.keys().all(|(_, left_out)| left_out.is_empty()) {
        if !alike.is_empty() {
            notes += " Every evaluation analysed the whole cohort.";
        }
        alike.clear();
    }
    let branch = |((lines, left_out), names): ((_, Vec<String>), Vec<String>)| {
        let mut names = names.chunks(EVALUATIONS_PER_LINE).map(|names| listed(names.to_vec()));
        let heading = names.next().map(|names| format!("In {names}"));
        let more = names.map(|names| format!("Also in {names}"));
        let left_out = left_out.into_iter().map(|line| format!("Left out: {line}"));
        Stage { lines, aside: heading.into_iter().chain(more).chain(left_out).collect() }
    };
    if excluded.is_empty() && lacking.is_empty() && alike.is_empty() {
        let listed = tally(target, &of(rows, "listed")).0;
        return page
            .paragraph(format!("None of the {listed} people who were listed was excluded."));
    }
    // Where nobody was excluded, the first box would only repeat the second.
    let first = usize::from(excluded.is_empty());
    let stages = [
        Stage { lines: count(target, rows, "listed", "listed"), aside: excluded },
        Stage { lines: count(target, rows, "included", "in the cohort"), aside: lacking },
    ];
    let svg = flow::draw(&stages[first..], &alike.into_iter().map(branch).collect_vec());
    page.figure(&["flow", contrast], Some(svg), "Flow of participants", &notes);
}

fn of<'a>(rows: &[Record<'a>], stage: &str) -> Vec<Record<'a>> {
    rows.iter().copied().filter(|row| row.text("stage") == stage).collect()
}

/// Returns the lines of a stage's box.
fn count(target: &Target, rows: &[Record], stage: &str, words: &str) -> Vec<String> {
    let (total, parts) = tally(target, &of(rows, stage));
    let parts = matches!(target, Target::TwoClasses { .. }).then_some(parts);
    [format!("{total} {words}")].into_iter().chain(parts).collect()
}

/// Returns the total of `rows`, and its parts in words.
fn tally(target: &Target, rows: &[Record]) -> (f64, String) {
    let parts = ["cases", "controls", "others"]
        .map(|class| (rows.iter().filter_map(|row| row.number(class)).sum::<f64>(), class));
    let word = |&(n, class): &(f64, &str)| match target.group(class) {
        role if role == class && n == 1.0 => format!("1 {}", role.trim_end_matches('s')),
        name => format!("{n} {name}"),
    };
    (
        parts.iter().map(|part| part.0).sum(),
        match target {
            Target::TwoClasses { .. } => {
                parts.iter().filter(|part| part.0 > 0.0).map(word).join(", ")
            }
            // Only cases and controls are counted apart.
            _ => counted(parts[2].0 as usize, "subject"),
        },
    )
}

/// The commonest reason comes first. Modalities that lose the same numbers for one reason share a line.
fn reasons(target: &Target, rows: &[Record]) -> Vec<String> {
    let mut alike = IndexMap::<_, Vec<Record>>::new();
    for row in
        rows.iter().sorted_by(|a, b| tally(target, &[**b]).0.total_cmp(&tally(target, &[**a]).0))
    {
        alike.entry((row.text("reason"), tally(target, &[*row]).1)).or_default().push(*row);
    }
    let rest = alike.split_off(alike.len().min(MOST_REASONS)).into_values().concat();
    let line = |((reason, people), rows): ((&str, String), Vec<Record>)| {
        let modalities = rows.iter().map(|row| row.text("modality")).join(", ");
        let colon = if modalities.is_empty() { "" } else { ": " };
        format!("{modalities}{colon}{} ({people})", reason.replace('`', ""))
    };
    let others = (!rest.is_empty()).then(|| format!("other reasons ({})", tally(target, &rest).1));
    alike.into_iter().map(line).chain(others).collect()
}
