//! A closed site's checks on who stands behind each number that would leave.

use std::sync::Mutex;

use itertools::Itertools;
use ndarray::ArrayView2;
use orchestrator_learn::design::{Design, Sampler};
use orchestrator_learn::moments;
use orchestrator_learn::step::Step;
use orchestrator_task::{Digest, Failure};
use orchestrator_workflow::cohort::Cohort;

use super::holding;
use super::ledger::Entry;
use super::messages::Regressor;

/// No subject may weigh more than this in their own fitted value.
pub const MOST_LEVERAGE: f64 = 0.5;

pub struct Guard {
    /// The fewest subjects that an aggregate may stand for.
    pub minimum: usize,
    /// The first refusal. Its words name no subject and no count, so they may leave.
    refusal: Mutex<Option<String>>,
    /// The vectors that would leave.
    entries: Mutex<Vec<Entry>>,
}

impl Guard {
    pub fn new(minimum: usize) -> Self {
        Self { minimum, refusal: Mutex::default(), entries: Mutex::default() }
    }

    pub fn refuse(&self, reason: String) -> Failure {
        self.refusal.lock().expect("no holder panics").get_or_insert_with(|| reason.clone());
        Failure::input(reason)
    }

    pub fn refusal(&self) -> Option<String> {
        self.refusal.lock().expect("no holder panics").clone()
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.entries.lock().expect("no holder panics").clone()
    }

    /// `controls` and `cases` count independent people.
    pub fn classes(&self, what: &str, [controls, cases]: [usize; 2]) -> Result<(), Failure> {
        if controls.min(cases) >= self.minimum {
            return Ok(());
        }
        Err(self.refuse(format!(
            "{what} would rest on fewer than {} cases or controls; loosen its filters and splits, or leave the site out with `sites`",
            self.minimum
        )))
    }

    pub fn design(&self, what: &str, design: &Design) -> Result<(), Failure> {
        self.classes(what, Sampler::new(design).class_sizes(None))
    }

    /// A regression on these covariates must single out no few of the subjects.
    pub fn covariates(
        &self,
        what: &str,
        regressors: &[Regressor],
        design: ArrayView2<f64>,
    ) -> Result<(), Failure> {
        for (regressor, values) in regressors.iter().zip(design.columns()) {
            let commonest = values
                .iter()
                .map(|value| value.to_bits())
                .counts()
                .into_values()
                .max()
                .unwrap_or(0);
            if (1..self.minimum).contains(&(values.len() - commonest)) {
                let (column, minimum) = (&regressor.column, self.minimum);
                return Err(self.refuse(format!("in {what}, `{column}` sets fewer than {minimum} subjects apart; remove it from the covariates")));
            }
        }
        if !regressors.is_empty() && moments::leverage(design) > MOST_LEVERAGE {
            return Err(self.refuse(format!("in {what}, the covariates together single out a subject; use fewer, or filter out extreme values")));
        }
        Ok(())
    }

    /// The mean of a feature that only a few subjects have would be theirs.
    pub fn features(&self, what: &str, features: ArrayView2<f64>) -> Result<(), Failure> {
        let mut known = vec![0; features.ncols()];
        for row in features.rows() {
            known
                .iter_mut()
                .zip(row)
                .for_each(|(known, value)| *known += usize::from(!value.is_nan()));
        }
        if known.iter().any(|known| (1..self.minimum).contains(known)) {
            return Err(self.refuse(format!(
                "in {what}, a feature is known for fewer than {} subjects; drop sparse features",
                self.minimum
            )));
        }
        Ok(())
    }

    /// Notes vectors that come from sums over each of `groups`, also by the covariates of `steps`.
    pub fn note<'a>(
        &self,
        cohort: &Cohort,
        groups: &[Vec<usize>],
        steps: &[Step],
        vectors: impl Iterator<Item = &'a [f64]>,
    ) {
        let id = |&subject: &usize| cohort.subjects[subject].id.clone();
        let mut sums = Vec::new();
        for group in groups {
            let regressors =
                holding::regressors(cohort, group, steps.iter().flat_map(Step::covariates));
            sums.push(group.iter().map(|subject| (id(subject), 1.0)).collect());
            for weights in holding::design(cohort, group, &regressors).columns() {
                sums.push(group.iter().map(id).zip(weights.iter().copied()).collect());
            }
        }
        // Single precision, so that another kind of processor nearly always repeats a release exactly.
        let digest = |vector: &[f64]| {
            Digest::of(
                &vector.iter().flat_map(|&value| (value as f32 + 0.0).to_le_bytes()).collect_vec(),
            )
            .to_string()
        };
        let vectors = vectors.filter(|vector| !vector.iter().all_equal()).map(digest).collect();
        let entry = Entry { subjects: groups.iter().flatten().map(id).collect(), sums, vectors };
        self.entries.lock().expect("no holder panics").push(entry);
    }
}
