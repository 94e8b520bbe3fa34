//! Describes a cohort's inventory in words, for `orchestrator check`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_workflow::cohort::{Class, Exclusion, Subject};

use super::inventory::CohortInventory;

impl CohortInventory {
    /// Returns the cohort by site and class, the exclusions and the warnings, for `check`.
    pub fn describe(&self) -> String {
        let questions: BTreeSet<&String> =
            self.cohort.subjects.iter().flat_map(|subject| subject.classes.keys()).collect();
        let mut sections = questions.iter().map(|question| self.classes(question)).collect_vec();
        sections.push(self.modality_table());
        sections.push(self.exclusion_table(questions.first().map_or("", |question| question)));
        let of_modalities = self
            .modalities
            .iter()
            .flat_map(|(name, pending)| pending.notes.all_warnings(name, &self.cohort));
        let warnings = self
            .warnings
            .iter()
            .cloned()
            .chain(of_modalities)
            .map(|warning| format!("warning: {warning}\n"));
        let repeats = &self.cohort.repeats;
        let grouping = (!repeats.is_empty()).then(|| {
            format!(
                "{} subjects are sessions or runs of {}, as their ids show. Each person stays on one side of every split.",
                repeats.iter().map(Vec::len).sum::<usize>(),
                if repeats.len() == 1 { "one person".to_owned() } else { format!("{} people", repeats.len()) }
            )
        });
        sections.push(
            self.remarks
                .iter()
                .chain(&grouping)
                .map(|remark| format!("note: {remark}\n"))
                .chain(warnings)
                .collect(),
        );
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    /// Returns all exclusions that are known before extraction.
    pub fn excluded(&self) -> Vec<Exclusion> {
        let of_modalities = self.modalities.iter().flat_map(|(name, pending)| {
            pending.notes.excluded.iter().map(|(&subject, reason)| {
                self.cohort.subjects[subject].exclusion(Some(name), reason)
            })
        });
        self.excluded.iter().cloned().chain(of_modalities).collect()
    }

    fn classes(&self, question: &str) -> String {
        let has_classes = self.cohort.subjects.iter().any(|own| own.label(question).is_some());
        if question.is_empty()
            && !has_classes
            && self.cohort.subjects.iter().all(|own| own.group.is_none())
        {
            let sites = self.cohort.subjects.iter().map(|own| &own.site).dedup().count();
            let subjects = orchestrator_tables::counted(self.cohort.subjects.len(), "subject");
            return format!(
                "Cohort\n  {subjects} at {}\n",
                orchestrator_tables::counted(sites, "site")
            );
        }
        let row = |name: &str, subjects: &[Subject]| {
            let counts = [Class::Case, Class::Control, Class::Other].map(|class| {
                count(subjects.iter().map(|subject| &subject.classes), question, class)
            });
            [vec![name.to_owned()], counts.map(|count| count.to_string()).to_vec()].concat()
        };
        let sites = self
            .sites
            .iter()
            .filter(|site| !site.subjects.is_empty())
            .map(|site| row(site.name(), &self.cohort.subjects[site.subjects.clone()]));
        let rows = sites.chain([row("all", &self.cohort.subjects)]).collect();
        let title =
            if question.is_empty() { "Cohort".to_owned() } else { format!("Contrast {question}") };
        let others =
            self.cohort.subjects.iter().filter(|subject| {
                Class::in_question(&subject.classes, question) == Some(Class::Other)
            });
        let groups =
            others.map(|subject| subject.group_in(question).unwrap_or("no label")).counts();
        let groups = groups
            .into_iter()
            .sorted()
            .take(20)
            .map(|(group, count)| format!("{group} ({count})"))
            .join(", ");
        let scored = if groups.is_empty() {
            groups
        } else {
            format!("  In neither class, so never trained on: {groups}\n")
        };
        table(&title, &["site", "cases", "controls", "neither"], 1, rows) + &scored
    }

    fn modality_table(&self) -> String {
        let rows = self.modalities.iter().map(|(name, pending)| {
            let subjects = self.cohort.subjects.len() - pending.notes.excluded.len();
            let width = self.width(name);
            vec![
                name.clone(),
                subjects.to_string(),
                width.map_or("to be extracted".to_owned(), |width| width.to_string()),
            ]
        });
        let mut text =
            table("Modalities", &["modality", "subjects", "features"], 1, rows.collect());
        let costs = self
            .sites
            .iter()
            .flat_map(|site| site.files())
            .map(|(prepared, _, found)| prepared.cost(found))
            .collect_vec();
        if !costs.is_empty() {
            text += &format!(
                "  Extraction: {} tasks, about {:.0} s on one thread\n",
                costs.len(),
                costs.iter().sum::<f64>().ceil()
            );
        }
        text
    }

    fn exclusion_table(&self, question: &str) -> String {
        let excluded = self.excluded();
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for exclusion in &excluded {
            // What follows a colon concerns the one subject.
            let reason = exclusion.reason.split(": ").next().unwrap_or_default();
            by_reason.entry((exclusion.modality.as_deref(), reason)).or_default().push(exclusion);
        }
        let rows = by_reason.into_iter().map(|((modality, reason), exclusions)| {
            let of_class = |class| {
                count(exclusions.iter().map(|exclusion| &exclusion.classes), question, class)
                    .to_string()
            };
            let example = exclusions[0].id.clone();
            vec![
                modality.unwrap_or("all").to_owned(),
                reason.to_owned(),
                example,
                exclusions.len().to_string(),
                of_class(Class::Case),
                of_class(Class::Control),
            ]
        });
        table(
            "Excluded",
            &["modality", "reason", "such as", "rows", "cases", "controls"],
            3,
            rows.collect(),
        )
    }
}

fn count<'a>(
    classes: impl Iterator<Item = &'a BTreeMap<String, Class>>,
    question: &str,
    class: Class,
) -> usize {
    classes.filter(|classes| Class::in_question(classes, question) == Some(class)).count()
}

/// The first `text_columns` are aligned left, and the rest right. Nothing if there are no rows.
pub(crate) fn table(
    title: &str,
    header: &[&str],
    text_columns: usize,
    mut rows: Vec<Vec<String>>,
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.insert(0, header.iter().map(|&name| name.to_owned()).collect());
    let widths = (0..header.len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0))
        .collect_vec();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let cell = cell.replace(char::is_control, " ");
            if column < text_columns {
                format!("  {cell:<width$}")
            } else {
                format!("  {cell:>width$}")
            }
        });
        cells.collect::<String>() + "\n"
    });
    format!("{title}\n{}", lines.collect::<String>())
}
