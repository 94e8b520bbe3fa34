//! Checks the classes of the whole cohort, and that no covariate gives the label away.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_tables::{casefold, quote_some};

use super::{Assembled, Class, SiteRows, Support, covariates};
use crate::data::{ClassRule, Question};
use crate::{Workflow, key};

impl Assembled {
    /// Checks the classes of the question `name`. A `case` or `control` value that matches nobody
    /// is nearly always a typing error, and the subjects that it was meant for would silently be in
    /// neither class.
    pub(super) fn check_classes(&mut self, workflow: &Workflow, name: &str, sites: &[&SiteRows]) {
        let question_at = |site: &str| {
            workflow.data_at(site).questions().into_iter().find(|(other, _)| other == name)
        };
        let labels_at = |site: &SiteRows| {
            let labels =
                site.members.iter().map(|it| it.contrast_groups.get(name).unwrap_or(&it.group));
            labels.flatten().cloned().collect::<BTreeSet<_>>()
        };
        let block = Question::key(name);
        let has = |class, site: Option<&str>| {
            let mut subjects = self
                .cohort
                .subjects
                .iter()
                .filter(|subject| site.is_none_or(|site| subject.site == site));
            subjects.any(|subject| Class::in_question(&subject.classes, name) == Some(class))
        };
        let all_labels: BTreeSet<String> = sites.iter().flat_map(|site| labels_at(site)).collect();
        for (class, part) in [(Class::Case, "case"), (Class::Control, "control")] {
            if !has(class, None)
                && workflow.questions().iter().any(|asked| asked == name)
                && !workflow.evaluations.is_empty()
            {
                let place = workflow.locate_at(None, &[block.clone(), key(&[part])].concat());
                let found = quote_some(&all_labels);
                self.problems.push(format!("{place}: no subject is a {part}; the label's values are {found}, so set `{part}` from them and check any `where`"));
                return;
            }
        }
        let mut unmatched = BTreeMap::new();
        for site in sites {
            let Some((_, Question { case, control, .. })) = question_at(&site.site) else {
                continue;
            };
            let is_in = |rule: &ClassRule, label: &str| {
                rule.values.iter().any(|value| value.matches(label, label.parse().ok()))
            };
            let values =
                || case.values.iter().chain(control.values.iter()).map(|value| value.0.clone());
            for value in case.values.iter().chain(control.values.iter()) {
                *unmatched.entry(value.0.clone()).or_insert(true) &=
                    !labels_at(site).iter().any(|label| value.matches(label, label.parse().ok()));
            }
            let others: Vec<String> = labels_at(site)
                .into_iter()
                .filter(|label| !is_in(&case, label) && !is_in(&control, label))
                .collect();
            let lacks_class =
                [Class::Case, Class::Control].iter().any(|&class| !has(class, Some(&site.site)));
            let is_slip = |label: &&String| {
                values().any(|value| {
                    value.len() >= 5
                        && strsim::damerau_levenshtein(&casefold(label), &casefold(&value)) == 1
                })
            };
            if name.is_empty() && lacks_class && !others.is_empty() {
                self.warnings.push(format!(
                    "Site {0} lacks a class, and its labels {1} are in neither. If they should be, set `case` and `control` under [site.{0}.cohort].",
                    site.site,
                    quote_some(&others)
                ));
            } else if let Some(label) = others.iter().find(is_slip) {
                self.warnings.push(format!("At site {}, the label `{label}` is in neither class, but looks like a misspelling of one.", site.site));
            }
        }
        for (value, _) in unmatched.into_iter().filter(|&(_, unmatched)| unmatched) {
            self.warnings.push(format!(
                "No subject has the label `{value}`; the values are {}.",
                quote_some(&all_labels)
            ));
        }
    }

    pub(super) fn check_covariates(&mut self, workflow: &Workflow) {
        let asked = covariates(workflow).into_iter().flat_map(|(key, name)| {
            workflow
                .questions_of_key(&key)
                .into_iter()
                .map(move |question| (key.clone(), name.clone(), question))
        });
        for (key, name, question) in
            asked.unique_by(|(_, name, question)| (name.clone(), question.clone()))
        {
            let question = &question;
            let sites = self.cohort.subjects.chunk_by(|a, b| a.site == b.site);
            let verdicts: Vec<_> = sites
                .filter(|site| {
                    site.iter().filter_map(|subject| subject.label(question)).unique().count() == 2
                })
                .map(|site| {
                    Support::of(site.iter().filter_map(|subject| {
                        subject.label(question).zip(subject.columns.get(&name))
                    }))
                })
                .collect();
            if Support::convicts(&verdicts, 1) {
                self.problems.push(format!(
                    "{}: column `{name}` is the label in other codes, and as a covariate it would carry each test subject's \
                     diagnosis into the model; remove it",
                    workflow.locate_at(None, &key)
                ));
            }
        }
    }
}
