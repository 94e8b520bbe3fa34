//! Checks that the keys of a workflow agree with each other. These checks need no data.

use itertools::Itertools;
use orchestrator_tables::{casefold, casefold_code, is_missing};

use super::suggest;
use crate::cohort::{NA, covariates, site_name_problem};
use crate::data::{Data, Question, Source};
use crate::{Key, Keyed, UncheckedWorkflow, analysis, effects, images, key, limits, template};

/// Lists the problems, each with its key and with the site whose overrides may have caused it.
/// `modalities` and `contrasts` include the names of the blocks that could not be read.
pub(super) fn problems<'a>(
    workflow: &'a UncheckedWorkflow,
    modalities: &[&str],
    contrasts: &[&str],
) -> Vec<(Option<&'a str>, Key, String)> {
    let mut found = analysis::problems(workflow, modalities, contrasts);
    found.extend(effects::problems(workflow, modalities, contrasts));
    found.extend(crate::normative::problems(workflow, modalities, contrasts));
    let of_outputs = workflow.outputs.problems().into_iter();
    found.extend(of_outputs.map(|(part, message)| (key(&["outputs", part]), message)));
    check_names(workflow, &mut found);
    super::targets::check(workflow, &mut found);
    check_sites(workflow, &mut found);
    check_columns(workflow, &mut found);
    let mut found: Vec<_> = found.into_iter().map(|(key, message)| (None, key, message)).collect();
    for (site, data) in workflow.views() {
        let mut of_view = Keyed::new();
        check_questions(workflow, data, &mut of_view);
        check_files(data, &mut of_view);
        found.extend(of_view.into_iter().map(|(key, message)| (site, key, message)));
    }
    found
}

/// Names become file names, and some file systems ignore case.
fn check_names(workflow: &UncheckedWorkflow, found: &mut Keyed) {
    let sections: [(&str, Vec<&String>); _] = [
        ("model", workflow.models.keys().collect()),
        ("evaluation", workflow.evaluations.keys().collect()),
        ("effects", workflow.effects.keys().collect()),
        ("normative", workflow.normative.keys().collect()),
        ("modality", workflow.data.modalities.keys().collect()),
        ("contrast", workflow.data.contrasts.keys().collect()),
        ("site", workflow.sites.keys().collect()),
    ];
    for (section, names) in sections {
        for name in names.iter().duplicates_by(|name| casefold(name)) {
            let message = "another block has this name but for case or spaces; rename one";
            found.push((key(&[section, name]), message.to_owned()));
        }
        for name in names {
            if name.trim().is_empty() || name.contains(char::is_control) {
                found.push((key(&[section, name]), "give the block a printable name".to_owned()));
            }
        }
    }
    // Results are named `transfer/<evaluation>.<model>.tsv`, so evaluations called `a` and `a.b`
    // could write the same file.
    for (name, other) in workflow.evaluations.keys().cartesian_product(workflow.evaluations.keys())
    {
        if name.strip_prefix(other).is_some_and(|rest| rest.starts_with('.')) {
            let message =
                format!("its files could be taken for those of `{other}`; replace the dot");
            found.push((key(&["evaluation", name]), message));
        }
    }
}

fn check_sites(workflow: &UncheckedWorkflow, found: &mut Keyed) {
    let listed: Vec<&str> = workflow.data.cohort.sites.iter().map(AsRef::as_ref).collect();
    let mut report = |message| found.push((key(&["cohort", "sites"]), message));
    if listed.len().max(workflow.sites.len()) > limits::SITES {
        report(format!("the limit is {} sites", limits::SITES));
        return;
    }
    for site in listed.iter().duplicates_by(|site| casefold_code(site)) {
        report(format!("`{site}` is listed twice; remove one"));
    }
    for site in &listed {
        if is_missing(site.trim()) && casefold(site) != NA {
            report(format!("`{site}` means \"missing\" in a table; give the site another name"));
        }
        site_name_problem(site).into_iter().for_each(&mut report);
    }
    for site in workflow.sites.keys() {
        if !listed.is_empty()
            && !listed.iter().any(|name| casefold_code(name) == casefold_code(site))
        {
            let hint = suggest(site, listed.iter().copied());
            found.push((key(&["site", site]), format!("`{site}` is not in `sites`; {hint}")));
        }
    }
}

fn check_columns(workflow: &UncheckedWorkflow, found: &mut Keyed) {
    let cohort = &workflow.data.cohort;
    let is = |column: &str, name: &Option<String>| {
        name.as_ref().is_some_and(|name| casefold(name) == casefold(column))
    };
    let questions = workflow.data.questions();
    for (key, column) in covariates(workflow) {
        let is_asked = |name| workflow.questions_of_key(&key).contains(name);
        if questions.iter().any(|(name, question)| is(&column, &question.label) && is_asked(name)) {
            let harm = match key[0].as_str() {
                "effects" => "leave no difference to find",
                _ => "carry each test subject's diagnosis into the model",
            };
            let message =
                format!("`{column}` is the label, and as a covariate it would {harm}; remove it");
            found.push((key, message));
        } else if column != "site" && (is(&column, &cohort.site) || casefold(&column) == "site") {
            found.push((key, format!("`{column}` is the column of sites; write `site` for it")));
        }
    }
    for column in &workflow.group_by {
        // `site` is allowed together with another column, where it separates families that have the
        // same number at two sites.
        let is_only_site = column == "site" && workflow.group_by.len() == 1;
        if is(column, &cohort.label)
            || is_only_site
            || (column != "site" && is(column, &cohort.site))
        {
            let message = format!("`{column}` names no person or family; remove it");
            found.push((key(&["cohort", "group_by"]), message));
        }
    }
    for (name, evaluation) in &workflow.evaluations {
        if evaluation.question().is_empty()
            && cohort.case.is_none()
            && cohort.control.is_none()
            && !cohort.table.is_empty()
        {
            let message = "nothing says who is a case; add `label`, `case` and `control` to [cohort], or name a `contrast` or a `target`";
            found.push((key(&["evaluation", name]), message.to_owned()));
        }
    }
}

fn check_questions(workflow: &UncheckedWorkflow, data: &Data, found: &mut Keyed) {
    let cohort = &data.cohort;
    if cohort.case.is_some() != cohort.control.is_some() {
        let absent = if cohort.case.is_some() { "control" } else { "case" };
        found.push((key(&["cohort"]), format!("the key `{absent}` is missing; add it")));
    }
    if cohort.case.is_some() != workflow.data.cohort.case.is_some() {
        let message = "`case` and `control` must be set for all sites or for none";
        found.push((key(&["cohort", "case"]), message.to_owned()));
    }
    for (name, Question { label, case, control, .. }) in data.questions() {
        let block = Question::key(&name);
        let mut report =
            |part: &str, message| found.push(([block.clone(), key(&[part])].concat(), message));
        for (part, rule) in [("case", &case), ("control", &control)] {
            if rule.values.is_empty() && rule.among.is_empty() {
                report(part, format!("name at least one value of the label as `{part}`"));
            } else if !rule.values.is_empty() && label.is_none() {
                report(part, "these values need a column; add `label`".to_owned());
            }
        }
        let is_control = |value: &&crate::data::Text| {
            control.values.iter().any(|other| other.matches(&value.0, value.0.parse().ok()))
        };
        if let Some(both) =
            case.values.iter().find(is_control).filter(|_| case.among == control.among)
        {
            report(
                "control",
                format!("`{}` is both a case and a control; remove it from one", both.0),
            );
        }
    }
}

fn check_files(data: &Data, found: &mut Keyed) {
    let tables = data.cohort.table.iter();
    let mut shared = tables.map(|path| (key(&["cohort", "table"]), path.as_str())).collect_vec();
    for (name, modality) in &data.modalities {
        let at = |part| key(&["modality", name, part]);
        if !(0.0..=1.0).contains(&modality.max_missing) {
            found.push((at("max_missing"), "it is a share, from 0 to 1".to_owned()));
        }
        let paths = modality.source.shared_paths();
        if paths.is_empty() && modality.source.kind() == "table" {
            found.push((at("path"), "name at least one table".to_owned()));
        }
        let names_id = |text: &str| {
            template::columns(text).is_ok_and(|all| all.iter().any(|&it| it != "site"))
        };
        match &modality.source {
            Source::Freesurfer(folders) if !names_id(&folders.path) => {
                found.push((
                    at("path"),
                    "name each subject's folder, as in \"subjects/{id}\"".to_owned(),
                ));
            }
            Source::Table(table)
                if table.id_pattern.as_ref().is_some_and(|it| !it.contains("{id}")) =>
            {
                found
                    .push((at("id_pattern"), "it needs `{id}`, as in \"sub-{id}_T1w\"".to_owned()));
            }
            _ => {}
        }
        shared.extend(paths.into_iter().map(|path| (at("path"), path)));
    }
    for (key, path) in shared {
        match template::columns(path) {
            Ok(columns) if columns.iter().all(|&column| column == "site") => {}
            Ok(_) if path.contains("stats") => found.push((
                key,
                "one table must hold all of a site's subjects, so only `{site}` can stand in braces; \
                 to read each subject's FreeSurfer folder, use `kind = \"freesurfer\"` with the folder as `path`"
                    .to_owned(),
            )),
            Ok(_) => found.push((
                key,
                "one file must hold all of a site's subjects, so only `{site}` can stand in braces; \
                 join the subjects' files into one with a row for each"
                    .to_owned(),
            )),
            Err(message) => found.push((key, message)),
        }
    }
    for (key, path) in data.templates() {
        found.extend(template::columns(path).err().map(|message| (key, message)));
    }
    let bolds = data.bolds.iter().map(|(name, bold)| ("bold", name.as_str(), bold.check()));
    let modalities =
        data.images().map(|(name, image)| ("modality", name, image.check(&data.bolds)));
    for (section, name, problems) in bolds.chain(modalities) {
        for images::Problem { key: part, message } in problems {
            found.push((key(&[section, name, part]), message));
        }
    }
}
