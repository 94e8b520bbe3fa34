//! Joins the sites' rows into one cohort.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use orchestrator_tables::{fold, format_number, quote_some};

use super::{
    Cell, Cohort, Column, Exclusion, MISSING_CODES, Member, Needs, Reading, SiteRows, Subject,
    usual_spelling,
};
use crate::{Problems, Workflow, limits};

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
        if column.reading != Reading::Identities {
            self.warnings.extend(suspicion(name, &by_site));
        }
    }
}

/// Why a column's values, by site, may not mean what they will be taken for.
fn suspicion(name: &str, by_site: &BTreeMap<&str, BTreeSet<String>>) -> Option<String> {
    let values: BTreeSet<&String> = by_site.values().flatten().collect();
    if let Some(code) = MISSING_CODES.map(format_number).iter().find(|code| values.contains(code)) {
        return Some(format!(
            "Column `{name}` holds {code}, which is taken for a value. If it means \"missing\", list it under `missing`."
        ));
    }
    if by_site.values().all(|values| values.len() <= 2) {
        let pairs = by_site.iter().filter(|(_, values)| values.len() == 2);
        if let Some(((a, at_a), (b, at_b))) = pairs.unique_by(|(_, values)| *values).next_tuple() {
            return Some(format!(
                "Column `{name}` holds {} at site {a} but {} at site {b}. If they mean the same, `recode` one site's.",
                quote_some(at_a),
                quote_some(at_b)
            ));
        }
    }
    let is_letter = |value: &&&String| value.len() == 1 && value.contains(char::is_alphabetic);
    values.iter().filter(is_letter).find_map(|letter| {
        let word = values.iter().find(|word| word.len() > 2 && fold(word).starts_with(&fold(letter)))?;
        Some(format!(
            "Column `{name}` holds both `{letter}` and `{word}`, which are two categories. If they mean the same, `recode` one."
        ))
    })
}
