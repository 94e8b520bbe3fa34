//! Joins the sites' rows into one cohort.

use std::collections::BTreeMap;

use itertools::Itertools;
use orchestrator_tables::{casefold_code, quote_some};

use super::columns::Found;
use super::{
    Cohort, Exclusion, Member, Needs, Relation, SiteRows, Subject, covariates, persons,
    usual_spelling,
};
use crate::screen::Listed;
use crate::{Problems, Workflow, limits};

pub struct Assembled {
    pub cohort: Cohort,
    pub excluded: Vec<Exclusion>,
    /// The cells of the cohort table that cannot be measurements.
    pub screened: Listed,
    pub warnings: Vec<String>,
    /// What is wrong with the cohort. Its subjects are filled in even if there are problems, so
    /// that further checks can run.
    pub problems: Problems,
}

/// Joins the rows of `sites`, which must be sorted by name, and checks whatever concerns more than
/// one site.
pub fn assemble(workflow: &Workflow, needs: &Needs, sites: &[&SiteRows]) -> Assembled {
    let members: Vec<(&SiteRows, &Member)> = sites
        .iter()
        .flat_map(|&site| site.members.iter().map(move |member| (site, member)))
        .collect();
    let labels = members.iter().flat_map(|(_, it)| it.contrast_groups.values().chain([&it.group]));
    let groups = Spellings::of(labels.filter_map(Option::as_deref));
    let spelled = |group: &Option<String>| group.as_deref().map(|group| groups.usual(group));
    let subjects = members.iter().map(|(site, member)| Subject {
        site: site.site.clone(),
        id: member.id.clone(),
        group: spelled(&member.group),
        contrast_groups: (member.contrast_groups.iter())
            .map(|(contrast, group)| (contrast.clone(), spelled(group)))
            .collect(),
        classes: member.classes.clone(),
        columns: BTreeMap::new(),
    });
    let mut whole = Assembled {
        cohort: Cohort { subjects: subjects.collect(), repeats: Vec::new() },
        excluded: sites.iter().flat_map(|site| site.excluded.iter().cloned()).collect(),
        screened: Listed::default(),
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
    // A site that `where` leaves out altogether is no part of the study, and needs no warning.
    let sites = &sites.iter().copied().filter(|site| !site.members.is_empty()).collect_vec();
    whole.screened.extend(sites.iter().flat_map(|site| site.screened.iter().cloned()));
    let covariates = covariates(workflow);
    for (name, column) in &needs.columns {
        let lacking: Vec<_> = sites.iter().filter(|site| site.absent.contains_key(name)).collect();
        let is_elsewhere = matches!(&column.key[..], [section, target, _] if section == "target" && !workflow.has_whole_cohort(target));
        if lacking.len() == sites.len() && (needs.scoring || is_elsewhere) {
            // Subjects can be scored without the column of a target, which other sites may have.
            continue;
        } else if lacking.len() == sites.len() {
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
        let cells = members.iter().enumerate().filter_map(|(subject, &(site, member))| {
            Some(Found { subject, site, member, entry: member.cells.get(name)? })
        });
        let mut cells = cells.collect_vec();
        let is_target = workflow.data.targets.values().any(|target| target.column == *name);
        let is_covariate =
            needs.scoring || is_target || covariates.iter().any(|(_, other)| other == name);
        whole.screen_column(workflow, name, (column.reading, is_covariate), &mut cells);
        whole.add_column(name, column.reading, &cells);
    }
    whole.warnings.extend(whole.screened.warning());
    if !needs.scoring {
        for (name, _) in workflow.data.questions() {
            whole.check_classes(workflow, &name, sites);
        }
        whole.check_covariates(workflow);
        whole.add_target_groups(workflow);
        whole.check_targets(workflow);
        whole.check_persons(workflow, sites);
    }
    whole
}

/// Chooses one spelling for all the texts that differ only in case, in spaces, or in how they write
/// a number.
pub(super) struct Spellings(BTreeMap<String, String>);

impl Spellings {
    pub fn of<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let alike = texts.into_group_map_by(|text| casefold_code(text)).into_iter();
        Self(
            alike
                .filter_map(|(folded, texts)| Some((folded, usual_spelling(texts)?.to_owned())))
                .collect(),
        )
    }

    pub fn usual(&self, text: &str) -> String {
        self.0[&casefold_code(text)].clone()
    }
}

impl Assembled {
    /// Groups the subjects whose ids show them to be sessions or runs of one person. If a column
    /// shows that rows belong together and the workflow has no `group_by`, it asks for one.
    fn check_persons(&mut self, workflow: &Workflow, sites: &[&SiteRows]) {
        let declared = &workflow.data.cohort.group_by;
        if declared.as_ref().is_none_or(|columns| !columns.is_empty()) {
            self.cohort.repeats = persons::repeats(&self.cohort.subjects, declared.is_none());
        }
        let is_undecided = declared.is_none()
            && workflow.evaluations.values().any(|evaluation| evaluation.group_by.is_none());
        let relations = sites.iter().filter_map(|site| Some((site, site.relation.as_ref()?)));
        let first = relations.min_by_key(|(_, (_, relation))| *relation);
        let Some((site, (column, relation))) = first.filter(|_| is_undecided) else { return };
        let remedy = format!(
            "add `group_by = {column:?}` to [cohort], or `group_by = []` if the rows are unrelated"
        );
        let (place, table) = (workflow.locate(&["cohort"]), site.tables.join(" + "));
        match relation {
            Relation::Person => self.problems.push(format!(
                "{place}: in {table}, column `{column}` names one person in several rows, and a model would be \
                 tested on people whom it was trained on; {remedy}"
            )),
            Relation::Family => self.warnings.push(format!(
                "In {table}, column `{column}` names one family in several rows. To keep relatives on one side \
                 of every split, {remedy}."
            )),
        }
    }
}
