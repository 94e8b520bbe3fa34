//! This module works out what keeps an evaluation from running on this cohort, or from running
//! well.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_learn::split::{Design, Sampler, Split};
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::Rows;
use orchestrator_learn::target::Target;
use orchestrator_tables::{casefold_code, quote_some};
use orchestrator_workflow::analysis::{Evaluation, Sets};
use orchestrator_workflow::{Workflow, suggest};

use super::eligibility::Available;
use super::experiments::{EvaluationPlan, Experiment};
use super::subcohort::Obstacle;

impl EvaluationPlan<'_> {
    pub(super) fn check_names(
        &mut self,
        workflow: &Workflow,
        available: &dyn Available,
        name: &str,
        evaluation: &Evaluation,
    ) {
        let known: Vec<&str> = available
            .cohort()
            .subjects
            .iter()
            .map(|subject| subject.site.as_str())
            .dedup()
            .collect();
        let is_known =
            |site: &str| known.iter().any(|known| casefold_code(known) == casefold_code(site));
        let mut refuse = |key: &str, cause: String| {
            self.problems.push(format!("{}: {cause}", workflow.locate(&["evaluation", name, key])))
        };
        let sites = |sets: &'_ Option<Sets>| -> Vec<String> {
            sets.iter().flat_map(Sets::sites).map(str::to_owned).collect()
        };
        for (key, sites) in [
            ("sites", evaluation.sites.as_deref().unwrap_or_default().to_vec()),
            ("train", sites(&evaluation.train)),
            ("test", sites(&evaluation.test)),
            ("case_share", evaluation.case_share.keys().cloned().collect()),
        ] {
            for site in sites.iter().filter(|site| !is_known(site)) {
                let remedy = suggest(site, known.iter().copied());
                refuse(key, format!("the cohort has no site `{site}`; {remedy}"));
            }
        }
        for (key, sets) in [("train", &evaluation.train), ("test", &evaluation.test)] {
            for (set, _) in sets.iter().flat_map(Sets::named).filter(|(set, sites)| {
                is_known(set)
                    && !(sites.len() == 1 && casefold_code(&sites[0]) == casefold_code(set))
            }) {
                refuse(key, format!("the set `{set}` has the name of a site; rename it"));
            }
        }
        let references = workflow.models.iter().flat_map(|(model, block)| {
            block.steps.iter().filter_map(move |step| Some((model, step.reference_site()?)))
        });
        let unknown: Vec<String> = (references.filter(|(_, site)| !known.contains(site)))
            .map(|(model, site)| {
                format!(
                    "{}: the reference `{site}` is no site of the cohort; name one of {}",
                    workflow.locate(&["model", model, "steps"]),
                    quote_some(&known)
                )
            })
            .collect();
        for column in evaluation.strata() {
            let values = available
                .cohort()
                .subjects
                .iter()
                .filter_map(|subject| subject.columns.get(column))
                .map(orchestrator_workflow::cohort::Cell::text);
            let (all, distinct) = (values.clone().count(), values.unique().count());
            if distinct > (all / 4).max(4) {
                refuse(
                    "stratify",
                    format!(
                        "`{column}` has {distinct} values among {all} subjects, too many to balance folds on; use a column of a few categories"
                    ),
                );
            }
        }
        self.problems.extend(unknown);
    }

    /// Names what keeps an experiment from running, or from running well.
    pub(super) fn review(
        &mut self,
        workflow: &Workflow,
        experiment: &Experiment,
        obstacles: Vec<(String, Obstacle)>,
    ) {
        let (name, model) = (experiment.name, &experiment.plan.name);
        let before = self.problems.len();
        for (whose, obstacle) in obstacles {
            match obstacle {
                Obstacle::TooFew(size) => self.warnings.push(format!("Evaluation `{name}` cannot cross-validate {whose}, which has {size}; its scores are n/a.")),
                Obstacle::Setting(key, cause) => self.problems.push(format!("{}: {cause}", workflow.locate(&["evaluation", name, key]))),
            }
        }
        let mut can_score = false;
        let is_number = experiment.evaluation.target() == Target::Number;
        for design in experiment.subcohorts.iter().map(|subcohort| &subcohort.design) {
            let sampler = Sampler::new(design);
            let splits = sampler.observed_splits(false);
            let tested = || splits.outer.iter().flat_map(|split| splits.tested(split));
            let tested: BTreeSet<(usize, usize)> = tested()
                .filter_map(|&s| Some((design.sites.codes[s], design.strata[s]?)))
                .collect();
            for (site, called) in design.sites.names.iter().enumerate() {
                match tested.range((site, 0)..(site + 1, 0)).count() {
                    2.. => can_score = true,
                    1 if is_number => {}
                    1 => self.warnings.push(format!("Evaluation `{name}` tests one class only at site `{called}`, so the mean over sites leaves it out.")),
                    _ => {}
                }
            }
            let mut outer = splits.outer.iter().map(|split| &splits.fits[split.fit].train);
            if experiment.plan.steps().any(|step| matches!(step, Step::Combat(_)))
                && outer.any(|train| {
                    train.iter().map(|&subject| design.sites.codes[subject]).all_equal()
                })
            {
                self.warnings.push(format!("In evaluation `{name}`, model `{model}` fits ComBat on a single site, where it has no sites to harmonise."));
            }
            let labelled = design.strata.iter().flatten().count();
            let used = |split: &Split| {
                let rows = &splits.fits[split.fit];
                rows.train.len()
                    + rows.held.iter().filter(|&&subject| design.is_labelled(subject)).count()
            };
            if let Some(dropped) = splits
                .outer
                .iter()
                .map(|split| labelled - used(split))
                .max()
                .filter(|&dropped| dropped > 0)
            {
                self.warnings.push(format!(
                    "In evaluation `{name}`, groups span sites, so up to {dropped} subjects are kept out of a training set. If sites reuse group names, add `site` to `group_by`."
                ));
            }
            // The count of labellings knows only the bins of a number, and so is too low for it.
            if experiment.subcohorts.len() == 1
                && !is_number
                && experiment.permutations > 0
                && sampler.labellings() < experiment.permutations.min(1000) as f64
            {
                self.warnings.push(format!("Evaluation `{name}` allows only {} distinct labellings{}, so its p-values are coarse.", sampler.labellings(), at_site(design)));
            }
        }
        if !can_score && self.problems.len() == before {
            let (whom, keys) = match experiment.evaluation.target() {
                Target::TwoClasses => ("both cases and controls", "`case`, `control`"),
                Target::Classes(_) => ("two of the classes", "the target"),
                Target::Number => ("people whose values differ", "the target"),
            };
            self.problems.push(format!(
                "{}: model `{model}` has no site where it can be trained and then tested on {whom}; check {keys} and the exclusions, or choose another scheme",
                workflow.locate(&["evaluation", name, "scheme"])
            ));
        }
    }

    /// Warns of inner folds that lack a class.
    pub(super) fn review_tuning(&mut self) {
        let evaluated = (self.experiments.iter())
            .filter(|experiment| experiment.evaluation.target() != Target::Number)
            .filter(|experiment| experiment.plan.leaves().iter().any(|(_, space)| space.tunes()));
        // Inner splits are dear, and the models of an evaluation mostly have the same ones.
        let distinct = evaluated
            .map(|experiment| {
                (
                    experiment.name,
                    experiment.subcohorts.iter().map(|subcohort| &subcohort.design).collect_vec(),
                )
            })
            .dedup();
        for (name, designs) in distinct {
            for design in designs {
                let has_one_class =
                    |rows: &Rows| rows.train.iter().map(|&s| design.strata[s]).all_equal();
                if Sampler::new(design).observed_splits(true).fits.iter().any(has_one_class) {
                    let at = at_site(design);
                    self.warnings.push(format!("In evaluation `{name}`{at}, an inner fold is trained on one class only, which makes tuning unreliable."));
                }
            }
        }
    }
}

/// Names the site of a design that has only one.
fn at_site(design: &Design) -> String {
    if let [site] = &design.sites.names[..] { format!(" at site `{site}`") } else { String::new() }
}
