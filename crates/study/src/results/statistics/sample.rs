//! This module holds the cohort as one question sees it.

use orchestrator_learn::subjects::Categories;
use orchestrator_tables::casefold;
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::{Class, Cohort, Subject, SubjectIndex};
use orchestrator_workflow::data::TargetBlock;

pub struct Sample<'a> {
    pub subjects: &'a [Subject],
    /// This is empty for the cohort's own question.
    pub contrast: &'a str,
    pub sites: Categories,
    /// The block that `contrast` names, if that is a target.
    pub target: Option<&'a TargetBlock>,
}

/// This is a diagnostic group. The two classes go by their role, as sites may spell them
/// differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Diagnosis<'a> {
    Controls,
    Other(&'a str),
    Cases,
}

impl<'a> Diagnosis<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Controls => "controls",
            Self::Other(name) => name,
            Self::Cases => "cases",
        }
    }

    pub fn is_trained_on(self) -> bool {
        !matches!(self, Self::Other(_))
    }
}

impl<'a> Sample<'a> {
    pub fn new(cohort: &'a Cohort, contrast: &'a str) -> Self {
        let sites = Categories::of(cohort.subjects.iter().map(|subject| &subject.site));
        Self { subjects: &cohort.subjects, contrast, sites, target: None }
    }

    /// Works like [`Self::new`] for a `question` that may be a target.
    pub fn of(workflow: &'a Workflow, cohort: &'a Cohort, question: &'a str) -> Self {
        Self { target: workflow.data.targets.get(question), ..Self::new(cohort, question) }
    }

    /// Returns whether the cohort's `column` is the target.
    pub fn predicts(&self, column: &str) -> bool {
        self.target.is_some_and(|block| casefold(&block.column) == casefold(column))
    }

    /// Returns `None` for a subject who takes no part in this question.
    pub fn group(&self, subject: SubjectIndex) -> Option<Diagnosis<'a>> {
        let subject = &self.subjects[subject.0];
        if let Some(block) = self.target {
            return Some(Diagnosis::Other(group_of(self.contrast, block, subject)));
        }
        Some(match Class::in_question(&subject.classes, self.contrast)? {
            Class::Case => Diagnosis::Cases,
            Class::Control => Diagnosis::Controls,
            Class::Other => {
                Diagnosis::Other(subject.group_in(self.contrast).unwrap_or("unlabelled"))
            }
        })
    }

    /// Returns the code of the subject's site.
    pub fn site(&self, subject: SubjectIndex) -> usize {
        self.sites.codes[subject.0]
    }

    pub fn class_counts(&self) -> Vec<SiteCounts> {
        let mut counts = vec![[0; 2]; self.sites.names.len()];
        for (subject, &site) in self.sites.codes.iter().enumerate() {
            if let Some(group) =
                self.group(SubjectIndex(subject)).filter(|group| group.is_trained_on())
            {
                counts[site][usize::from(group == Diagnosis::Cases)] += 1;
            }
        }
        self.sites.names.iter().cloned().zip(counts).filter(|(_, n)| *n != [0; 2]).collect()
    }
}

/// Returns a subject's class under a target. For a number it is their group by the columns of `where`,
/// or else whether they train.
fn group_of<'a>(name: &str, block: &'a TargetBlock, subject: &'a Subject) -> &'a str {
    let category = subject.group_in(name).filter(|_| block.has_groups());
    match (block.response(subject), &block.classes) {
        (Some(class), Some(classes)) => &classes[class as usize].0,
        (None, Some(_)) => "scored only",
        (Some(_), None) => category.unwrap_or("trained"),
        (None, None) => category.unwrap_or("scored only"),
    }
}

/// This is a site, and its controls and cases.
pub type SiteCounts = (String, [usize; 2]);

pub fn class_totals(sites: &[SiteCounts]) -> [usize; 2] {
    [0, 1].map(|class| sites.iter().map(|(_, counts)| counts[class]).sum())
}

/// Returns a contrast's name in a table.
pub fn named(contrast: &str) -> Option<&str> {
    Some(contrast).filter(|name| !name.is_empty())
}
