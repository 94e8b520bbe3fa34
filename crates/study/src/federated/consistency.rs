//! This module holds the checks that take all sites together, which no site's own run can make.

use itertools::Itertools;
use orchestrator_learn::step::Step;
use orchestrator_tables::{casefold, quote_some};
use orchestrator_task::Failure;
use orchestrator_workflow::{Problems, Workflow};

use super::messages::Release;

/// Reports where the workflow names a site that is not among `everyone`, or too few of them.
pub fn site_problems(workflow: &Workflow, everyone: &[String]) -> Problems {
    let mut problems = Problems::default();
    for (name, evaluation) in &workflow.evaluations {
        let named = evaluation
            .sites
            .iter()
            .flat_map(|sites| sites.iter())
            .chain(evaluation.case_share.keys());
        for site in
            named.filter(|site| everyone.iter().all(|known| casefold(known) != casefold(site)))
        {
            problems.push(format!(
                "{}: the study has no site `{site}`; its sites are {}",
                workflow.locate(&["evaluation", name]),
                quote_some(everyone)
            ));
        }
        if evaluation.crosses_sites()
            && everyone.iter().filter(|site| evaluation.involves(site)).count() < 2
        {
            problems.push(format!(
                "{}: fewer than two sites take part; use the scheme `within-site`",
                workflow.locate(&["evaluation", name, "scheme"])
            ));
        }
    }
    for (name, block) in &workflow.effects {
        let named = block.sites.iter().flat_map(|sites| sites.iter());
        for site in
            named.filter(|site| everyone.iter().all(|known| casefold(known) != casefold(site)))
        {
            let place = workflow.locate(&["effects", name, "sites"]);
            problems.push(format!(
                "{place}: the study has no site `{site}`; its sites are {}",
                quote_some(everyone)
            ));
        }
    }
    for (name, model) in &workflow.models {
        for site in model
            .steps
            .iter()
            .filter_map(Step::reference_site)
            .filter(|site| everyone.iter().all(|known| known != site))
        {
            problems.push(format!(
                "{}: the reference `{site}` is no site of the study; name one of {}",
                workflow.locate(&["model", name, "steps"]),
                quote_some(everyone)
            ));
        }
    }
    problems
}

/// Fails if sites mean different things by a modality or a covariate.
pub fn agree(releases: &[&Release]) -> Result<(), Failure> {
    for [first, other] in releases.iter().array_combinations() {
        let features = first.schemas.iter().filter_map(|(name, schema)| {
            Some((name, schema.disagreement(other.schemas.get(name)?)?))
        });
        let columns = first.numeric.iter().filter(|(name, numeric)| {
            other.numeric.get(*name).is_some_and(|theirs| theirs != *numeric)
        });
        let columns = columns.map(|(name, _)| {
            (name, "it holds numbers at one and categories at the other; `recode` one's".to_owned())
        });
        if let Some((name, why)) = features.chain(columns).next() {
            return Err(Failure::input(format!(
                "`{name}` differs between sites {} and {}: {why}",
                first.sites.join(", "),
                other.sites.join(", ")
            )));
        }
    }
    Ok(())
}
