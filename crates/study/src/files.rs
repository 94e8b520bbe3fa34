//! Stores the files that a run returns to its user.

use bytes::Bytes;
use orchestrator_task::{Failure, Level, Outputs, Provenance, Runner, SiteName};
use orchestrator_workflow::Workflow;

pub fn warning_lines(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("warning: {warning}\n")).collect()
}

/// The files may tell of the subjects of any of the workflow's sites.
pub async fn store(
    runner: &dyn Runner,
    files: impl IntoIterator<Item = (String, Bytes), IntoIter: Send>,
    workflow: &Workflow,
) -> Result<Outputs, Failure> {
    let sites = consortium_sites(runner, workflow).into_iter().collect();
    let provenance = Provenance { sites, level: Level::Subject };
    let mut outputs = Outputs::new();
    for (name, bytes) in files {
        outputs.insert(name, runner.write(bytes, provenance.clone()).await?);
    }
    Ok(outputs)
}

/// Returns the sites that take part in the workflow, in order. An embedded run has none.
pub fn consortium_sites(runner: &dyn Runner, workflow: &Workflow) -> Vec<SiteName> {
    let (listed, mut sites) = (&workflow.data.cohort.sites, runner.sites().unwrap_or_default());
    if !listed.is_empty() {
        sites.extend(runner.invited_sites());
        sites.retain(|site| listed.iter().any(|own| own.0 == site.0));
        sites.sort();
    }
    sites
}
