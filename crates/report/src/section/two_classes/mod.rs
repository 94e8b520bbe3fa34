//! The parts of an evaluation that only two classes have.

mod curves;
mod groups;

use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::results::Results;

/// Draws the leading model's curves, for the short report.
pub fn of_leader(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    curves::draw(page, results, evaluation, &[evaluation.leader()], false);
}

pub fn in_detail(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    page.subheading("Discrimination");
    curves::write(page, results, evaluation);
    page.subheading("Scores by group");
    groups::write(page, results, evaluation);
}
