//! A study is narrowed to what some of its sites can do among themselves.

use async_trait::async_trait;
use bytes::Bytes;
use orchestrator_learn::step::Step;
use orchestrator_tables::casefold;
use orchestrator_task::{Artifact, Failure, Outputs, Provenance, Runner, SiteName, Task};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::analysis::{List, Scheme};
use orchestrator_workflow::data::Text;

/// Returns what `sites` can evaluate among themselves: within-site scores, which are also a
/// transfer's diagonal, and whatever concerns no aggregate-only site.
pub fn local(workflow: &Workflow, sites: &[String], closed: &[String]) -> Workflow {
    let is_here = |name: &str| sites.iter().any(|site| casefold(site) == casefold(name));
    let mut narrowed = workflow.clone();
    let local = narrowed.edit_unchecked();
    local.data.cohort.sites = List(sites.iter().cloned().map(Text).collect());
    local.sites.retain(|site, _| is_here(site));
    (local.outputs.models, local.outputs.weights, local.outputs.site_predictability) =
        (false, false, false);
    for step in local.models.values_mut().flat_map(|model| &mut model.steps) {
        if let Step::Combat(combat) = step {
            combat.reference.take_if(|reference| !is_here(reference));
        }
    }
    for evaluation in local.evaluations.values_mut().filter(|evaluation| {
        closed.iter().any(|site| evaluation.involves(site))
            || !sites.iter().any(|site| evaluation.involves(site))
    }) {
        let evaluated = sites.iter().filter(|site| {
            evaluation.involves(site) && evaluation.scheme != Scheme::LeaveOneSiteOut
        });
        // With no sites it evaluates nothing, but its columns and classes are still gathered.
        evaluation.sites = Some(List(evaluated.cloned().collect()));
        (evaluation.scheme, evaluation.train, evaluation.test) = (Scheme::WithinSite, None, None);
        evaluation.case_share.clear();
        evaluation.has_other_sites = true;
    }
    // The other effects are pooled from each site's estimates.
    for block in local.effects.values_mut().filter(|block| {
        closed.iter().any(|site| block.involves(site))
            || !sites.iter().any(|site| block.involves(site))
    }) {
        block.sites = Some(List(Vec::new()));
    }
    narrowed
}

/// This runner's consortium is `sites` alone, which share features with it.
pub struct Narrowed<'a> {
    pub runner: &'a dyn Runner,
    pub sites: &'a [String],
}

#[async_trait]
impl Runner for Narrowed<'_> {
    async fn run(&self, task: Task) -> Result<Outputs, Failure> {
        self.runner.run(task).await
    }

    async fn read(&self, artifact: Artifact) -> Result<Bytes, Failure> {
        self.runner.read(artifact).await
    }

    async fn write(&self, bytes: Bytes, provenance: Provenance) -> Result<Artifact, Failure> {
        self.runner.write(bytes, provenance).await
    }

    fn expect(&self, kind: &str, tasks: u64, cost: f64) {
        self.runner.expect(kind, tasks, cost);
    }

    fn counts(&self) -> (u64, u64) {
        self.runner.counts()
    }

    fn sites(&self) -> Option<Vec<SiteName>> {
        Some(self.sites.iter().cloned().map(SiteName).collect())
    }
}
