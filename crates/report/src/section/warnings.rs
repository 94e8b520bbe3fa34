//! Which of a run's warnings stand in the short report, and which in its supplement.

use itertools::Itertools;

use crate::page::Page;
use crate::results::{Results, texts};
use crate::text::sentence;

/// No more warnings than this stand in the short report.
const IN_FRONT: usize = 5;
/// A warning ends with its consequence or its remedy, so two that share so many last words are of
/// one kind.
const LAST_WORDS: usize = 7;

#[derive(Default)]
pub struct Warnings {
    front: Vec<String>,
    further: Vec<String>,
}

impl Warnings {
    pub fn of(results: &Results) -> Self {
        let on_files = results.run["warnings_on_files"].as_u64().unwrap_or(0) as usize;
        Self::sort(&texts(&results.run["warnings"]).collect_vec(), on_files)
    }

    /// The gravest of `all` come first, and the last so many are `on_files`, which change no result.
    /// Only the first of each kind may stand in front.
    fn sort(all: &[&str], on_files: usize) -> Self {
        let (kinds, mut sorted) =
            (all.iter().map(|text| kind(text)).collect_vec(), Self::default());
        for (place, (text, own)) in all.iter().zip(&kinds).enumerate() {
            let text = sentence(&without_lines(text));
            if sorted.front.len() == IN_FRONT
                || place + on_files >= all.len()
                || kinds[..place].contains(own)
            {
                sorted.further.push(text);
                continue;
            }
            sorted.front.push(match kinds.iter().filter(|other| *other == own).count() - 1 {
                0 => text,
                alike => format!("{text} The supplement has {alike} more of this kind."),
            });
        }
        sorted
    }

    pub fn write(&self, page: &mut Page) {
        page.warnings(self.front.clone());
        if !self.further.is_empty() {
            let count = orchestrator_tables::counted(self.further.len(), "further warning");
            page.paragraph(format!("The supplement lists {count}."));
        }
    }

    pub fn in_detail(&self, page: &mut Page) {
        self.further.iter().for_each(|warning| page.paragraph(warning.clone()));
    }
}

fn kind(warning: &str) -> Vec<&str> {
    let words = warning.rsplit(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.take(LAST_WORDS).collect()
}

/// Takes out each `file:line: ` before a cell, which helps only someone who has the file.
fn without_lines(warning: &str) -> String {
    let shortened = |part: &'_ str| {
        let (before, line) = part.strip_suffix(": ")?.rsplit_once(':')?;
        line.parse::<usize>().ok()?;
        let start = before.rfind(": ").max(before.rfind("; "))? + 2;
        Some(before[..start].to_owned())
    };
    warning.split('`').map(|part| shortened(part).unwrap_or_else(|| part.to_owned())).join("`")
}

#[test]
fn one_warning_of_each_kind_stands_in_front() {
    let unlike =
        |site| format!("At {site}, inspect those whose `likeness` in qc.tsv is below 0.{site}");
    let cells = "Two are missing: /a b/t.csv:3: `x` holds 0 (a zero); t.csv:14: `y` holds 0";
    let sorted = Warnings::sort(&[&unlike(1), &unlike(2), cells, "A file holds features."], 1);
    assert!(sorted.front[0].ends_with("below 0.1. The supplement has 1 more of this kind."));
    assert_eq!(sorted.front[1..], ["Two are missing: `x` holds 0 (a zero); `y` holds 0."]);
    assert_eq!(sorted.further, [unlike(2) + ".", "A file holds features.".to_owned()]);
}
