//! Collects what is learned of one modality beside its features.

use std::collections::BTreeMap;
use std::hash::Hash;

use itertools::Itertools;
use orchestrator_task::{Failure, Fault};
use orchestrator_workflow::Problems;
use orchestrator_workflow::cohort::Cohort;
use orchestrator_workflow::data::Unreadable;
use orchestrator_workflow::screen::Listed;

use super::context::{Context, at_site};

#[derive(Default)]
pub(super) struct Notes {
    pub problems: Problems,
    /// These are subjects' files that fail the run, once all the others have been tried.
    pub unreadable: Vec<String>,
    /// This says why subjects lack the modality.
    pub excluded: BTreeMap<usize, String>,
    pub warnings: Vec<String>,
    /// These are the cells that cannot be measurements, and are taken as missing.
    pub screened: Listed,
    /// These are sets of subjects with identical data.
    pub twins: Vec<Vec<usize>>,
    /// These are the names of the features that some whole site lacks.
    pub dropped: Vec<String>,
    /// This says why a whole site may have nobody, in case that no site has anybody.
    pub hints: Vec<String>,
}

impl Notes {
    pub fn exclude(&mut self, subject: usize, reason: impl Into<String>) {
        self.excluded.insert(subject, reason.into());
    }

    pub fn cannot_read(&mut self, context: Context, subject: usize, message: &str) {
        let site = &context.cohort.subjects[subject].site;
        if context.workflow.data_at(site).cohort.unreadable == Unreadable::Fail {
            self.unreadable.push(at_site(context.runner, site, message));
        }
        self.exclude(subject, format!("unreadable: {message}"));
    }

    /// Keeps a fault of the input for later, so that it hides no other.
    pub fn defer<T>(
        &mut self,
        context: Context,
        site: &str,
        result: Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        match result {
            Err(Failure { fault: Fault::Input, message }) => {
                // A list of several problems opens with their count.
                let lines = message.lines().skip(usize::from(message.contains("\n  ")));
                self.problems
                    .0
                    .extend(lines.map(|line| at_site(context.runner, site, line.trim_start())));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn nobody_has(&mut self, context: Context, name: &str) {
        if !self.problems.0.is_empty() || !self.unreadable.is_empty() {
            return;
        }
        let example = self.excluded.first_key_value().map(|(&subject, reason)| {
            format!("for {}, {reason}", context.cohort.subjects[subject].id)
        });
        let why = self.hints.first().cloned().or(example).unwrap_or_default();
        let place = context.workflow.locate(&["modality", name]);
        self.problems.push(format!("{place}: nobody has the modality `{name}`: {why}; check its paths, its ids and `--data`"));
    }

    pub fn note_twins<K: Hash + Eq>(&mut self, subjects: impl Iterator<Item = (K, usize)>) {
        self.twins.extend(subjects.into_group_map().into_values().filter(|set| set.len() > 1));
        self.twins.sort();
        self.twins.dedup();
    }

    /// Returns the warnings, with those about whole sites and identical data.
    pub fn all_warnings(&self, name: &str, cohort: &Cohort) -> Vec<String> {
        [self.grave_warnings(name, cohort), self.warnings.clone()].concat()
    }

    /// Returns the warnings which suggest that some of the data is wrong.
    pub fn grave_warnings(&self, name: &str, cohort: &Cohort) -> Vec<String> {
        let person = |&subject: &usize| {
            format!("{} ({})", cohort.subjects[subject].id, cohort.subjects[subject].site)
        };
        let mut sets = self.twins.iter().map(|set| set.iter().take(5).map(person).join(" = "));
        let mut listed = sets.by_ref().take(10).join("; ");
        if sets.len() > 0 {
            listed += &format!("; and {} more sets", sets.len());
        }
        let twins = (!listed.is_empty()).then(|| format!("In {name}, different ids have identical data: {listed}. Check for copied files or rows."));
        let hints = self.hints.iter().map(|hint| format!("In {name}, {hint}."));
        hints.chain(self.screened.warning()).chain(twins).collect()
    }
}

/// Returns the notes' problems and unreadable files, as one failure.
pub(super) fn verify<'a>(notes: impl Iterator<Item = &'a Notes>) -> Result<(), Failure> {
    let (mut problems, mut unreadable) = (Vec::new(), Vec::new());
    for notes in notes {
        problems.extend_from_slice(&notes.problems.0);
        unreadable.extend_from_slice(&notes.unreadable);
    }
    let remedy = match unreadable.is_empty() {
        true => "",
        false => {
            "\nMend the files, or leave their subjects out with `unreadable = \"exclude\"` in [cohort]."
        }
    };
    Problems([problems, unreadable].concat())
        .or(())
        .map_err(|problems| Failure::input(format!("{problems}{remedy}")))
}
