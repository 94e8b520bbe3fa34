//! Checks each target against the whole cohort, and that no covariate gives it away.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::metrics::Metric;
use orchestrator_learn::metrics::number::Moments;
use orchestrator_tables::{casefold, quote_some};

use super::{Assembled, Cell, Subject, Support, covariates};
use crate::Workflow;
use crate::data::TargetBlock;

/// A covariate that follows a number this closely among so many people is that number in other
/// units, as a year of birth is an age.
const COPY_CORRELATION: f64 = 0.98;
const FEWEST_FOR_COPY: f64 = 10.0;

impl TargetBlock {
    /// Returns the subject's number, or the place of their class, whether they train or not.
    pub fn observed(&self, subject: &Subject) -> Option<f64> {
        let cell = subject.cell(&self.column)?;
        let Some(classes) = &self.classes else { return cell.number() };
        let text = cell.text();
        Some(classes.iter().position(|class| class.matches(&text, text.parse().ok()))? as f64)
    }

    /// Returns the subject's response, if they are trained and tested on.
    pub fn response(&self, subject: &Subject) -> Option<f64> {
        let is_met = |(column, condition): (&String, &crate::data::Condition)| {
            let text = subject.cell(column).as_ref().map(Cell::text);
            text.is_some_and(|text| condition.failure(&text, text.parse().ok()).is_none())
        };
        self.observed(subject).filter(|_| self.among.iter().all(is_met))
    }

    /// Returns the subject's values in the columns of `where` that hold categories. They name the
    /// groups whose gaps are compared.
    pub fn group(&self, subject: &Subject) -> Option<String> {
        let columns = self.among.iter().filter(|(_, condition)| !condition.needs_numbers());
        let values = columns.map(|(column, _)| Some(subject.cell(column)?.text()));
        Some(values.collect::<Option<Vec<_>>>()?.join(", ")).filter(|name| !name.is_empty())
    }
}

impl Workflow {
    /// Tells whether the cohort at hand has everyone on whom this target is evaluated, in at least
    /// one of its evaluations.
    pub(super) fn has_whole_cohort(&self, target: &str) -> bool {
        let own = || self.evaluations.values().filter(|own| own.question() == target);
        own().next().is_none() || own().any(|own| !own.has_other_sites)
    }
}

impl Assembled {
    /// Gives each subject their group under each target whose `where` makes groups.
    pub(super) fn add_target_groups(&mut self, workflow: &Workflow) {
        for (name, block) in workflow.data.targets.iter().filter(|(_, block)| block.has_groups()) {
            for subject in &mut self.cohort.subjects {
                let group = block.group(subject);
                subject.contrast_groups.insert(name.clone(), group);
            }
        }
    }

    pub(super) fn check_targets(&mut self, workflow: &Workflow) {
        // A column that could not be read has been reported, and is empty.
        if !self.problems.0.is_empty() {
            return;
        }
        let (subjects, targets) = (&self.cohort.subjects, &workflow.data.targets);
        let asked = workflow.questions();
        for (name, block) in targets.iter().filter(|(name, _)| asked.contains(name)) {
            if let Some((part, cause)) = fault(block, subjects, workflow.has_whole_cohort(name)) {
                self.problems
                    .push(format!("{}: {cause}", workflow.locate(&["target", name, part])));
            }
        }
        for (key, column) in covariates(workflow) {
            let is_copy =
                |name: &str| targets.get(name).is_some_and(|own| copies(&column, own, subjects));
            // An evaluation drops its target from the confounds only under the target's own name.
            let is_renamed = |name: &String| {
                is_copy(name) && casefold(&targets[name].column) != casefold(&column)
            };
            let is_confound = crate::analysis::confounds(workflow).contains(&column);
            if (is_confound && asked.iter().any(is_renamed))
                || workflow.is_read_for_target(&key, is_copy)
            {
                self.problems.push(format!(
                    "{}: column `{column}` is the target in other units or codes, and as a covariate it would \
                     carry each test subject's own value into the model; remove it",
                    workflow.locate_at(None, &key)
                ));
            }
        }
    }
}

/// Returns the key of the block that does not suit the cohort, with the cause and the remedy. Only a
/// cohort that `is_whole` must have all that the target needs.
fn fault(
    block: &TargetBlock,
    subjects: &[Subject],
    is_whole: bool,
) -> Option<(&'static str, String)> {
    let cells = |column: &str| subjects.iter().filter_map(|own| own.cell(column)).collect_vec();
    let values =
        |column: &str| quote_some(cells(column).iter().map(Cell::text).collect::<BTreeSet<_>>());
    let is_text =
        |column: &str| cells(column).iter().any(|cell| cell.text().parse::<f64>().is_err());
    let column = &block.column;
    if block.classes.is_none() && is_text(column) {
        return Some((
            "column",
            format!(
                "`{column}` holds {}, which are not numbers; add the `classes` to tell apart",
                values(column)
            ),
        ));
    }
    let mut bounded = block.among.iter().filter(|(_, condition)| condition.needs_numbers());
    if let Some((other, _)) = bounded.find(|(other, _)| is_text(other)) {
        return Some((
            "where",
            format!(
                "`{other}` holds {}, so it can have no `min` or `max`; list the values",
                values(other)
            ),
        ));
    }
    if !is_whole {
        return None;
    }
    let has = |value: f64| subjects.iter().any(|subject| block.observed(subject) == Some(value));
    if let Some((_, class)) =
        block.class_names().iter().enumerate().find(|(place, _)| !has(*place as f64))
    {
        return Some((
            "classes",
            format!(
                "no subject is in the class `{}`; the values of `{column}` are {}",
                class.0,
                values(column)
            ),
        ));
    }
    if subjects.iter().filter_map(|subject| block.observed(subject)).all_equal() {
        return Some((
            "column",
            format!(
                "`{column}` has fewer than two different values, so there is nothing to predict"
            ),
        ));
    }
    subjects.iter().filter_map(|subject| block.response(subject)).all_equal().then(|| {
        let found =
            block.among.keys().map(|other| format!("`{other}` holds {}", values(other))).join("; ");
        (
            "where",
            format!(
                "`where` leaves fewer than two different values of `{column}` to train on; {found}"
            ),
        )
    })
}

/// Tells whether a `column` holds the target in other units or codes.
fn copies(column: &str, block: &TargetBlock, subjects: &[Subject]) -> bool {
    let of_site = |site: &[Subject]| {
        site.iter()
            .filter_map(|own| block.response(own).zip(own.columns.get(column).cloned()))
            .collect_vec()
    };
    let sites = subjects.chunk_by(|a, b| a.site == b.site).map(of_site).collect_vec();
    let Some(classes) = &block.classes else {
        let follows = |pairs: &Vec<(f64, Cell)>| {
            let moments = Moments::of(
                pairs.iter().filter_map(|(response, cell)| Some((*response, cell.number()?))),
            );
            moments.count() >= FEWEST_FOR_COPY
                && moments.score(Metric::R).is_some_and(|r| r.abs() >= COPY_CORRELATION)
        };
        return sites.iter().any(follows) || follows(&sites.concat());
    };
    (0..classes.len()).any(|class| {
        let is_member = |response: &f64| *response as usize == class;
        let mixed =
            sites.iter().filter(|pairs| !pairs.iter().map(|(own, _)| is_member(own)).all_equal());
        let support = |pairs: &Vec<(f64, Cell)>| {
            Support::of(pairs.iter().map(|(own, cell)| (is_member(own), cell)))
        };
        Support::convicts(&mixed.map(support).collect_vec(), classes.len())
    })
}
