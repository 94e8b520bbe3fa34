//! Finds out what `check` learns from subjects' own files, short of extracting their features.

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;

use super::context::Context;
use super::extraction::{Job, answers, common_schema};
use super::inventory::CohortInventory;
use super::site::subject::Extent;
use crate::images::site_warnings;
use orchestrator_task::kind::output;

impl CohortInventory {
    /// Reads every subject's headers, sidecars and confounds, and the files of each site's first
    /// subject whole. No feature leaves a site. What is wrong is kept for [`CohortInventory::verify`].
    pub async fn inspect(
        &mut self,
        runner: &dyn Runner,
        workflow: &Workflow,
    ) -> Result<(), Failure> {
        let context = Context { runner, workflow, cohort: &self.cohort, purpose: &self.purpose };
        let mut jobs = Vec::new();
        for site in &self.sites {
            let mut own = Vec::new();
            for found in site.files().collect_vec().chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
                for (nth, &(prepared, subject, found)) in found.iter().enumerate() {
                    // It takes two series or matrices to show that a first row is a header.
                    let extent = match (nth, prepared.reads_images()) {
                        (0, _) | (1, false) => Extent::Whole,
                        (_, true) => Extent::Headers,
                        (_, false) => break,
                    };
                    own.push(Job { prepared, subject, found, extent, has_header: false });
                }
            }
            jobs.push(own);
        }
        let answers = answers(context, jobs).await?;

        let mut checks = Vec::new();
        for (name, pending) in &mut self.modalities {
            let (notes, mut layouts, mut qualities) = (&mut pending.notes, Vec::new(), Vec::new());
            for (job, answer) in &answers {
                let Some(slot) = job.prepared.modalities().iter().position(|own| own == name)
                else {
                    continue;
                };
                let (outputs, verdict) = match answer {
                    Ok((outputs, verdicts)) => (outputs, &verdicts[slot]),
                    Err(message) => {
                        notes.cannot_read(context, job.subject, message);
                        continue;
                    }
                };
                qualities.push((&context.cohort.subjects[job.subject].site, &verdict.quality));
                match &verdict.missing {
                    Err(reason) => notes.exclude(job.subject, reason),
                    Ok(_) if job.extent == Extent::Whole => {
                        let layout = output(outputs, &format!("layout.{slot}"))?;
                        layouts.push((job.subject, layout, &verdict.quality));
                    }
                    Ok(_) => {}
                }
                job.screened(context, name, verdict).for_each(|cell| notes.screened.push(cell));
            }
            for site in qualities.chunk_by(|a, b| a.0 == b.0) {
                let told = site_warnings(&site.iter().map(|(_, quality)| *quality).collect_vec());
                let place = format!("In {name} at site {}, as far as it was read", site[0].0);
                notes.warnings.extend(told.iter().map(|warning| format!("{place}: {warning}")));
            }
            if notes.excluded.len() == context.cohort.subjects.len() {
                notes.nobody_has(context, name);
            }
            checks.push(common_schema(context, name, layouts, notes));
        }
        let schemas = try_join_all(checks).await?;
        for (pending, schema) in self.modalities.values_mut().zip(schemas) {
            pending.inspected = schema;
        }
        Ok(())
    }

    /// Returns how many features a modality will have, if that is known yet.
    pub fn width(&self, modality: &str) -> Option<usize> {
        let pending = self.modalities.get(modality)?;
        (pending.ready.as_ref().map(|modality| modality.width()))
            .or(pending.arrays.first().map(|array| array.width))
            .or(pending.inspected.as_ref().map(|schema| schema.width()))
    }

    /// Tells whether an inspected modality holds covariance matrices.
    pub fn has_covariances(&self, modality: &str) -> bool {
        let schema = self.modalities.get(modality).and_then(|pending| pending.inspected.as_ref());
        schema.is_some_and(|schema| schema.is_covariances())
    }
}
