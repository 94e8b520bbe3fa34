//! `models/<model>.model`

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_learn::nested::Chosen;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::Covariate;
use orchestrator_model::{Extraction, Leaf, Node, SavedModel};
use orchestrator_tables::file_name;
use orchestrator_task::{Failure, Task};
use orchestrator_workflow::analysis::{Body, Plan};

use super::refitting::{Refitting, columns};
use super::tasks::{CLASSIFIER, RESULT, Refitted, Save};
use super::{Model, Run, Yield};
use crate::evaluate::{Found, Tuned};
use crate::kind::{Kind, fetch, output};

pub async fn save(run: Run<'_>, model: &Model<'_>, whole: &Tuned) -> Result<Yield, Failure> {
    let (settings, name) = (&run.workflow.outputs, &model.plan.name);
    let mut learners = Vec::new();
    let Some(root) = node(run, model.plan, &whole.found, &mut learners).filter(|_| settings.models)
    else {
        return Ok(Yield::default());
    };
    let refits = try_join_all(learners.iter().map(Refitting::whole))
        .await?
        .into_iter()
        .flatten()
        .collect_vec();
    let found: Vec<Refitted> =
        try_join_all(refits.iter().map(|refit| fetch(run.runner, refit, RESULT))).await?;
    let path = format!("{}/{}.model", model.folder("models"), file_name(name));
    let megabytes = found.iter().map(|found| found.size).sum::<u64>() as f64 / 1e6;
    if megabytes > settings.max_model_megabytes {
        let warning = format!(
            "`{path}` is not written, since it would take {} MB; raise `max_model_megabytes` under [outputs] to have it.",
            megabytes.ceil()
        );
        return Ok(Yield { warnings: vec![warning], ..Yield::default() });
    }
    let disclosure = found.into_iter().find_map(|found| found.disclosure);
    let disclosure = disclosure.map(|holds| (holds, path.clone()));

    let modalities: BTreeSet<&str> = root
        .leaves()
        .into_iter()
        .flat_map(|leaf| &leaf.branches)
        .flatten()
        .map(String::as_str)
        .collect();
    let extraction = Extraction::of(run.workflow, &modalities);
    let columns =
        modalities.iter().map(|&name| (name.to_owned(), columns(run.gathered, name))).collect();
    let assets = extraction.assets().into_iter().collect_vec();
    let inputs = (assets.iter().map(|path| output(run.assets, path)))
        .chain(refits.iter().map(|refit| output(refit, CLASSIFIER)))
        .try_collect()?;
    let question = model.question.to_owned();
    let model = SavedModel {
        question,
        extraction,
        columns,
        root,
        assets: BTreeMap::new(),
        classifiers: Vec::new(),
    };
    let task =
        Save { model, assets }.task(format!("saving model `{name}`"), inputs, &whole.unit.sites());
    let file = output(&run.runner.run(Task { memory: 2 * task.memory, ..task }).await?, RESULT)?;
    Ok(Yield { files: [(path, file)].into(), disclosure, ..Yield::default() })
}

/// Adds the learners that the node needs to `learners`. `None` if it was never fitted.
fn node<'a>(
    run: Run<'a>,
    plan: &Plan,
    found: &'a Found,
    learners: &mut Vec<Refitting<'a>>,
) -> Option<Node> {
    let detail = found.folds.first()?.detail.as_deref()?.clone();
    if let (Chosen::Combiner(combiner), Body::Late { members: plans, .. }) =
        (&detail.chosen, &plan.body)
    {
        let member = |(place, member): (usize, &'a Found)| {
            let plan =
                plans.iter().find(|plan| plan.name == member.name && combiner.uses(place))?;
            node(run, plan, member, learners)
        };
        let members = found.members.iter().enumerate().map(member).collect();
        return Some(Node { detail, leaf: None, members });
    }
    let learner = Refitting::of(run, found)?;
    let steps =
        learner.chosen(0)?.0.preparation.branches.iter().flatten().filter(|step| step.is_used());
    let (subjects, rows) = (&learner.learned.subjects, learner.rows(0));
    let present = |codes: &[usize], names: &[String]| {
        rows.iter()
            .map(|&row| codes[row])
            .sorted()
            .dedup()
            .map(|code| names[code].clone())
            .collect()
    };
    let covariate = |name: &String| match subjects.covariates.get(name)? {
        Covariate::Numeric(_) => Some((name.clone(), None)),
        Covariate::Categorical(levels) => {
            Some((name.clone(), Some(present(&levels.codes, &levels.names))))
        }
    };
    let leaf = Leaf {
        branches: learner.learned.branches.iter().map(|branch| branch.modalities.clone()).collect(),
        sites: present(&subjects.sites.codes, &subjects.sites.names),
        models_sites: steps.clone().any(Step::models_sites),
        covariates: steps.flat_map(Step::covariates).filter_map(covariate).collect(),
    };
    learners.push(learner);
    Some(Node { detail, leaf: Some(leaf), members: Vec::new() })
}
