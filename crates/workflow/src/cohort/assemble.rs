//! Joins the sites' rows into one cohort.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_tables::{fold, format_number, quote_some};

use super::{
    Cell, Class, Cohort, Column, Exclusion, Member, Needs, Reading, SiteRows, Subject, Support,
    covariates, usual_spelling,
};
use crate::data::{ClassRule, Question};
use crate::{Problems, Workflow, key, limits};

pub struct Assembled {
    pub cohort: Cohort,
    pub excluded: Vec<Exclusion>,
    pub warnings: Vec<String>,
    /// The cohort's subjects are in place even so, which lets further checks go on.
    pub problems: Problems,
}

/// `sites` are in the order of their names.
pub fn assemble(workflow: &Workflow, needs: &Needs, sites: &[&SiteRows]) -> Assembled {
    let members: Vec<(&SiteRows, &Member)> = sites
        .iter()
        .flat_map(|&site| site.members.iter().map(move |member| (site, member)))
        .collect();
    let groups = Spellings::of(members.iter().filter_map(|(_, member)| member.group.as_deref()));
    let subjects = members.iter().map(|(site, member)| Subject {
        site: site.site.clone(),
        id: member.id.clone(),
        group: member.group.as_deref().map(|group| groups.usual(group)),
        classes: member.classes.clone(),
        columns: BTreeMap::new(),
    });
    let mut whole = Assembled {
        cohort: Cohort { subjects: subjects.collect() },
        excluded: sites.iter().flat_map(|site| site.excluded.iter().cloned()).collect(),
        warnings: Vec::new(),
        problems: Problems::default(),
    };
    if !(1..=limits::SUBJECTS).contains(&members.len()) {
        let reasons = whole.excluded.iter().map(|exclusion| &exclusion.reason).unique();
        whole.problems.push(match members.len() {
            0 => format!(
                "{}: every row is excluded: {}",
                workflow.locate(&["cohort", "where"]),
                quote_some(reasons)
            ),
            count => format!(
                "{}: the cohort has {count} subjects, but the limit is {}",
                workflow.locate(&["cohort"]),
                limits::SUBJECTS
            ),
        });
        return whole;
    }
    for (name, column) in &needs.columns {
        let lacking: Vec<_> = sites.iter().filter(|site| site.absent.contains_key(name)).collect();
        if lacking.len() == sites.len() {
            whole.problems.push(format!(
                "{}: {}",
                workflow.locate_at(None, &column.key),
                lacking[0].absent[name]
            ));
        } else if !lacking.is_empty() {
            let sites = quote_some(lacking.iter().map(|site| &site.site));
            whole.warnings.push(format!(
                "There is no column `{name}` at {sites}, so it is missing for everyone there."
            ));
        }
        whole.add_column(name, column, &members);
    }
    if !needs.scoring {
        for (name, _) in workflow.data.questions() {
            whole.check_classes(workflow, &name, sites);
        }
        whole.check_covariates(workflow);
    }
    whole
}

/// One spelling for all that differ only in case or spaces.
struct Spellings(BTreeMap<String, String>);

impl Spellings {
    fn of<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let alike = texts.into_group_map_by(|text| fold(text)).into_iter();
        Self(
            alike
                .filter_map(|(folded, texts)| Some((folded, usual_spelling(texts)?.to_owned())))
                .collect(),
        )
    }

    fn usual(&self, text: &str) -> String {
        self.0[&fold(text)].clone()
    }
}

impl Assembled {
    fn add_column(&mut self, name: &str, column: &Column, members: &[(&SiteRows, &Member)]) {
        let cells = || {
            members
                .iter()
                .enumerate()
                .filter_map(|(at, (_, member))| Some((at, member.cells.get(name)?)))
        };
        let (numbers, texts): (Vec<_>, Vec<_>) =
            cells().partition(|(_, (_, number))| number.is_some());
        if column.reading == Reading::AsFound && !numbers.is_empty() && !texts.is_empty() {
            let describe = |&(at, (text, _)): &(usize, &(String, _))| {
                (format!("{}:{}", members[at].0.table, members[at].1.line), text.clone())
            };
            let (odd, usual) =
                if texts.len() <= numbers.len() { (&texts, &numbers) } else { (&numbers, &texts) };
            let ((place, odd), (other_place, usual)) = (describe(&odd[0]), describe(&usual[0]));
            self.problems.push(format!(
                "{place}: column `{name}` mixes text and numbers: `{odd}` here, but `{usual}` at {other_place}; correct the \
                 cell, list it under `missing`, `recode` it, or list the column under `categorical`"
            ));
            return;
        }
        let category = |(text, number): &(String, Option<f64>)| match (column.reading, number) {
            (Reading::Categories, Some(number)) => format_number(*number),
            _ => text.clone(),
        };
        let categories: Vec<String> = cells().map(|(_, cell)| category(cell)).collect();
        let spellings = Spellings::of(categories.iter().map(String::as_str));
        let mut by_site = BTreeMap::<&str, BTreeSet<String>>::new();
        for ((at, (_, number)), category) in cells().zip(&categories) {
            let (cell, shown) = match number.filter(|_| column.reading == Reading::AsFound) {
                Some(number) => (Cell::Number(number), format_number(number)),
                None => (Cell::Category(spellings.usual(category)), spellings.usual(category)),
            };
            by_site.entry(&members[at].0.site).or_default().insert(shown);
            self.cohort.subjects[at].columns.insert(name.to_owned(), cell);
        }
        if column.reading != Reading::Identities && by_site.values().all(|values| values.len() <= 2)
        {
            let mut pairs = by_site
                .iter()
                .filter(|(_, values)| values.len() == 2)
                .unique_by(|(_, values)| *values);
            if let Some(((a, at_a), (b, at_b))) = pairs.next_tuple() {
                self.warnings.push(format!(
                    "Column `{name}` holds {} at site {a} but {} at site {b}. If they mean the same, `recode` one site's.",
                    quote_some(at_a),
                    quote_some(at_b)
                ));
            }
        }
    }

    /// A class value that matches nobody is nearly always a slip, and would pass as "neither class".
    fn check_classes(&mut self, workflow: &Workflow, name: &str, sites: &[&SiteRows]) {
        let question_at = |site: &str| {
            workflow.data_at(site).questions().into_iter().find(|(other, _)| other == name)
        };
        let labels_at = |site: &SiteRows| {
            site.labels.get(name).into_iter().flatten().cloned().collect::<Vec<_>>()
        };
        let block = Question::key(name);
        let has = |class, site: Option<&str>| {
            let mut subjects = self
                .cohort
                .subjects
                .iter()
                .filter(|subject| site.is_none_or(|site| subject.site == site));
            subjects.any(|subject| subject.classes.get(name) == Some(&class))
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
                        && strsim::damerau_levenshtein(&fold(label), &fold(&value)) == 1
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

    fn check_covariates(&mut self, workflow: &Workflow) {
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
