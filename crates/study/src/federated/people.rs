//! Before an aggregate-only site computes anything, it chooses the people of its answer.

use itertools::Itertools;
use orchestrator_features::Dataset;
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;

use super::ledger::{Extent, Proposal, Source};
use super::messages::Question;
use super::rules;
use super::site_driver::SiteDriver;
use crate::plan::{SplitFiles, columns};

impl SiteDriver {
    /// Drafts the ledger's entry, and takes those whom it holds back out of every evaluation.
    pub(super) async fn choose_people(
        &self,
        runner: &dyn Runner,
        workflow: &Workflow,
        dataset: &mut Dataset,
        splits: &SplitFiles,
    ) -> Result<(), Failure> {
        let (guard, site) = (&self.guard, &self.ask.site);
        let sources = self.local_data(runner, workflow, dataset).sources(site).await?;
        guard.state().ledger.observe(&sources);
        // The means of a table and of its corrected copy give away each correction that has a
        // feature to itself, however many there are.
        let has_means = rules::crossing(workflow, &self.ask.closed)
            .any(|(_, own)| own.involves(site))
            || workflow.effects.values().any(|own| own.involves(site));
        let sources = sources.iter().map(|(source, _)| source).collect_vec();
        let contested =
            Source::contested(&sources, if has_means { usize::MAX } else { guard.minimum });
        let reason = "two modalities are the same but for some subjects";
        leave_out(dataset, |id| contested.contains(id), reason);
        // Measured motion is no source of its own, since it changes only with the images.
        columns::add_measured_motion(dataset);

        let local_data = self.local_data(runner, workflow, dataset);
        // A new workflow is told that a covariate sets a few apart. Where that has come about
        // through the site's own changes, the few are held back and the study goes on.
        if !self.is_repeat {
            local_data.vet_covariates()?;
        }
        let extent = match self.ask.question {
            Question::Survey => Extent::Counts,
            Question::Score => Extent::Scores,
            Question::Reserve | Question::Release | Question::Abandon => Extent::Vectors,
        };
        let draft =
            |proposal: &Proposal| guard.state().ledger.draft(proposal, extent, guard.minimum);
        let mut proposal = local_data.proposal(site, splits);
        let mut entry = draft(&proposal);
        // Sums of features use up the room for answers faster than scores do, so scores may still fit.
        if entry.is_none() && !std::mem::take(&mut proposal.features).is_empty() {
            guard.state().sends_no_model = true;
            entry = draft(&proposal);
        }
        let Some(entry) = entry else {
            guard.state().is_exhausted = true;
            return Err(guard.refuse(format!(
                "whomever it held back, its answer and earlier ones would differ by fewer than {} subjects; it can take part again when it has more subjects, or with an earlier filter",
                guard.minimum
            )));
        };
        let reason = "held back, so that no answer isolates a few subjects";
        leave_out(dataset, |id| entry.held_back.contains(id), reason);
        guard.state().entry = Some(entry);
        Ok(())
    }
}

fn leave_out(dataset: &mut Dataset, is_meant: impl Fn(&String) -> bool, reason: &str) {
    let subjects = dataset.cohort.subjects.iter_mut().enumerate();
    for (place, subject) in subjects.filter(|(_, subject)| is_meant(&subject.id)) {
        dataset.excluded.push(subject.exclusion(None, reason));
        dataset.held_back.push(place);
        subject.classes.clear();
    }
}
