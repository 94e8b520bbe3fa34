//! This module chooses the subjects of each analysis, and checks that its effect can be estimated.

use itertools::Itertools;
use orchestrator_learn::covariates::Covariates;
use orchestrator_learn::effects::{Design, LinearModel, Predictor};
use orchestrator_learn::random::Seed;
use orchestrator_tables::{casefold_code, counted, quote_some};
use orchestrator_task::Failure;
use orchestrator_workflow::cohort::{Cell, Exclusion, Subject, SubjectIndex};
use orchestrator_workflow::data::TargetBlock;
use orchestrator_workflow::effects::Effects;
use orchestrator_workflow::{Problems, Workflow};

use crate::plan::{Available, groups_of, subjects_with, undefined_term};

/// Permutations that can move less of the predictor than this leave a weak test.
const LEAST_MOVABLE_SHARE: f64 = 0.5;

#[derive(Default)]
pub struct EffectsPlan<'a> {
    pub analyses: Vec<Analysis<'a>>,
    pub excluded: Vec<Exclusion>,
    pub warnings: Vec<String>,
}

/// This is one `[effects.NAME]` block with its subjects.
pub struct Analysis<'a> {
    pub name: &'a str,
    pub block: &'a Effects,
    /// For each subject of the design, this holds the index in the cohort.
    pub subjects: Vec<SubjectIndex>,
    pub design: Design,
    /// The design has so many independent terms besides site.
    pub rank: usize,
}

impl<'a> EffectsPlan<'a> {
    /// Fails with every problem at once.
    pub fn of(workflow: &'a Workflow, available: &dyn Available) -> Result<Self, Failure> {
        let (mut plan, mut problems) = (Self::default(), Problems::default());
        // A site's own part of a study may have analyses in which it has nothing to do alone.
        let has_sites =
            |block: &Effects| block.sites.as_ref().is_none_or(|sites| !sites.is_empty());
        for (name, block) in workflow.effects.iter().filter(|(_, block)| has_sites(block)) {
            plan.excluded.extend(without_values(name, block, available));
            match Analysis::of(workflow, available, name, block) {
                Ok(analysis) => {
                    plan.warnings.extend(analysis.warnings());
                    plan.analyses.push(analysis);
                }
                Err((key, cause)) => {
                    problems.push(format!("{}: {cause}", workflow.locate(&["effects", name, key])))
                }
            }
        }
        problems.or(plan).map_err(Failure::input)
    }

    /// Returns the lines that `check` prints.
    pub fn describe(&self) -> String {
        let line = |Analysis { name, block, subjects, design, .. }: &Analysis| {
            let people = match &design.predictor {
                Predictor::TwoClasses(cases) => {
                    let count = cases.iter().filter(|&&is_case| is_case).count();
                    format!(
                        "{} and {}",
                        counted(count, "case"),
                        counted(cases.len() - count, "control")
                    )
                }
                Predictor::Number(_) => counted(subjects.len(), "subject"),
            };
            let sites = counted(design.subjects.sites.names.len(), "site");
            format!(
                "effects {name}: {} in {people} at {sites}, {}\n",
                block.modality,
                counted(block.permutations, "permutation")
            )
        };
        self.analyses.iter().map(line).collect()
    }
}

/// Yields the subjects whom a block concerns and who have its modality.
fn candidates(block: &Effects, available: &dyn Available) -> impl Iterator<Item = SubjectIndex> {
    available.cohort().indexed().filter_map(move |(index, subject)| {
        let has_class = block.question().is_none_or(|question| subject.label(question).is_some());
        let trains = |own: &TargetBlock| own.among.is_empty() || own.response(subject).is_some();
        (has_class
            && block.predicted.as_ref().is_none_or(trains)
            && block.involves(&subject.site)
            && !available.held_back().contains(&index.0)
            && available.has(&block.modality, index))
        .then_some(index)
    })
}

/// Returns the first column of the block that the subject lacks.
fn lacking(block: &Effects, subject: &Subject) -> Option<String> {
    let mut columns = block.target.iter().cloned().chain(block.covariate_columns());
    columns.find(|column| !subject.columns.contains_key(column))
}

fn without_values(name: &str, block: &Effects, available: &dyn Available) -> Vec<Exclusion> {
    let subjects = candidates(block, available).map(|index| &available.cohort().subjects[index]);
    let excluded = |subject: &Subject| {
        let reason =
            format!("`{}` is missing, which effects `{name}` needs", lacking(block, subject)?);
        Some(subject.exclusion(Some(&block.modality), reason))
    };
    subjects.filter_map(excluded).collect()
}

/// Says why a column cannot be a block's `target`.
pub fn holds_categories(column: &str) -> String {
    format!("`{column}` holds categories; compare two of them with a `contrast`")
}

impl<'a> Analysis<'a> {
    pub fn subjects_of(block: &Effects, available: &dyn Available) -> Vec<SubjectIndex> {
        candidates(block, available)
            .filter(|&index| lacking(block, &available.cohort().subjects[index]).is_none())
            .collect()
    }

    /// A failure names the block's key, and the cause and remedy.
    pub fn of(
        workflow: &Workflow,
        available: &dyn Available,
        name: &'a str,
        block: &'a Effects,
    ) -> Result<Self, (&'static str, String)> {
        let cohort = available.cohort();
        let known = cohort.subjects.iter().map(|subject| &subject.site).dedup().collect_vec();
        let is_unknown =
            |site: &&String| known.iter().all(|own| casefold_code(own) != casefold_code(site));
        if let Some(site) = block.sites.iter().flat_map(|sites| sites.iter()).find(is_unknown) {
            return Err((
                "sites",
                format!("the study has no site `{site}`; its sites are {}", quote_some(known)),
            ));
        }
        let subjects = Self::subjects_of(block, available);
        if subjects.is_empty() {
            return Err((
                "modality",
                format!(
                    "nobody has `{}` and all the columns of effects `{name}`; remove a covariate",
                    block.modality
                ),
            ));
        }
        let people = || subjects.iter().map(|&subject| &cohort.subjects[subject]);
        let predictor = match (&block.target, block.question().unwrap_or_default()) {
            (Some(column), _) => {
                let numbers =
                    people().map(|person| person.columns.get(column).and_then(Cell::number));
                let cause = || ("target", holds_categories(column));
                Predictor::Number(numbers.collect::<Option<_>>().ok_or_else(cause)?)
            }
            (None, question) => Predictor::TwoClasses(
                people().map(|person| person.label(question) == Some(true)).collect(),
            ),
        };
        let design = Design {
            subjects: subjects_with(cohort, &subjects, block.covariate_columns().iter()),
            covariates: block.terms().unique().cloned().collect(),
            predictor,
            groups: groups_of(available, &workflow.group_by, true, &subjects),
            seed: Seed(workflow.seed).named("effects"),
        };
        let covariates = Covariates::from(design.covariates.clone());
        if let Some(undefined) = covariates.undefined(&design.subjects) {
            return Err((
                "covariates",
                undefined_term(&format!("in `{name}`"), undefined, cohort, &subjects),
            ));
        }
        let model = LinearModel::new(&design).map_err(|cause| ("covariates", cause.to_string()))?;
        let Some(rank) = model.rank() else {
            let what = block
                .target
                .as_ref()
                .map_or("the classes".to_owned(), |column| format!("`{column}`"));
            let cause = format!(
                "in its {}, site and the covariates leave too little of {what} to estimate an effect; it must vary \
                 within a site, and there must be more subjects than terms",
                counted(subjects.len(), "subject")
            );
            return Err(("covariates", cause));
        };
        Ok(Self { name, block, subjects, design, rank })
    }

    fn warnings(&self) -> Vec<String> {
        let (name, sites) = (self.name, &self.design.subjects.sites);
        let mut warnings = Vec::new();
        if let Predictor::TwoClasses(cases) = &self.design.predictor {
            let has_one_class = |site: &usize| {
                sites
                    .codes
                    .iter()
                    .zip(cases)
                    .filter(|own| own.0 == site)
                    .map(|own| own.1)
                    .all_equal()
            };
            let lone = (0..sites.names.len())
                .filter(has_one_class)
                .map(|site| &sites.names[site])
                .collect_vec();
            warnings.extend((!lone.is_empty()).then(|| format!(
                "In effects `{name}`, only one class is present at {}. Classes are compared within sites, so those \
                 people say nothing of the difference.",
                quote_some(lone)
            )));
        }
        let movable = LinearModel::new(&self.design).map_or(1.0, |model| model.movable_share());
        if self.block.permutations > 0 && movable < LEAST_MOVABLE_SHARE {
            warnings.push(format!(
                "In effects `{name}`, the size of a person's or family's group tracks the target, and permutations \
                 exchange only groups of one size. The family-wise tests may then miss real effects; keep one \
                 scan of each person to avoid that."
            ));
        }
        warnings
    }
}
