//! An aggregate-only site checks who stands behind each number that would leave.

use std::sync::{Mutex, MutexGuard};

use itertools::Itertools;
use ndarray::ArrayView2;
use orchestrator_learn::moments;
use orchestrator_learn::split::{Design, Sampler};
use orchestrator_task::Failure;

use super::ledger::{Entry, Ledger, MOST_LEVERAGE, Vector, short_hash};
use super::messages::Regressor;

/// A guard accompanies one answer while the site's own run computes it.
pub struct Guard {
    /// An aggregate must stand for at least this many people.
    pub minimum: usize,
    /// This is a hash of the files that came with the workflow.
    pub assets: u64,
    state: Mutex<State>,
}

pub struct State {
    pub ledger: Ledger,
    /// Once its people are chosen, this is what the answer will add to the ledger.
    pub entry: Option<Entry>,
    /// This is the first refusal. Its words name no subject and no count, so they may leave.
    pub refusal: Option<String>,
    /// This says whether the refusal follows from the site's history, which no workflow could
    /// avoid.
    pub is_exhausted: bool,
    /// This is set if the site can safely give its scores, but no sums of features.
    pub sends_no_model: bool,
}

impl Guard {
    pub fn new(ledger: Ledger, minimum: usize, assets: u64) -> Self {
        let state = State {
            ledger,
            entry: None,
            refusal: None,
            is_exhausted: false,
            sends_no_model: false,
        };
        Self { minimum, assets, state: Mutex::new(state) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    /// Lets `change` add to the entry that has been drafted for this answer.
    pub fn with_entry<T>(&self, change: impl FnOnce(&mut Ledger, &mut Entry) -> T) -> T {
        let State { ledger, entry, .. } = &mut *self.state();
        change(ledger, entry.as_mut().expect("people are chosen before anything is computed"))
    }

    pub fn refuse(&self, reason: String) -> Failure {
        self.state().refusal.get_or_insert_with(|| reason.clone());
        Failure::input(reason)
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
        let sampler = Sampler::new(design);
        self.classes(what, [0, 1].map(|class| sampler.stratum_size(class)))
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

    /// Notes vectors that would leave. `purpose` hashes all that the workflow says about them.
    pub fn note<'a>(&self, purpose: u64, vectors: impl Iterator<Item = &'a [f64]>) {
        let vectors = vectors.enumerate().filter(|(_, values)| !values.iter().all_equal());
        let vector =
            |(place, values)| Vector::new(values, short_hash(&(purpose, self.assets, place)));
        self.with_entry(|_, entry| entry.vectors.extend(vectors.map(vector)));
    }
}
