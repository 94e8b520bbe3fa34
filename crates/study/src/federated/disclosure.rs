//! An aggregate-only site checks who stands behind each number that would leave.

use std::sync::{Mutex, MutexGuard};

use itertools::Itertools;
use ndarray::ArrayView2;
use orchestrator_learn::moments;
use orchestrator_learn::target::Target;
use orchestrator_task::Failure;
use orchestrator_workflow::data::TargetBlock;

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

    /// Returns how many people each of a target's [classes](super::ledger::Population::classes)
    /// needs. A number needs as many as two classes together.
    pub fn fewest(&self, target: Target) -> usize {
        if target == Target::Number { 2 * self.minimum } else { self.minimum }
    }

    /// `controls` and `cases` count independent people.
    pub fn classes(&self, what: &str, [controls, cases]: [usize; 2]) -> Result<(), Failure> {
        if controls.min(cases) >= self.minimum {
            return Ok(());
        }
        Err(self.too_few(what, format!("{} cases or controls", self.minimum)))
    }

    /// Checks the subjects behind a score or a model. Each comes as the number of their person or
    /// family, and their response. Without a `target`, they are cases and controls.
    pub fn responses(
        &self,
        what: &str,
        target: Option<&TargetBlock>,
        subjects: impl Iterator<Item = (usize, f64)>,
    ) -> Result<(), Failure> {
        let (subjects, minimum) = (subjects.collect_vec(), self.minimum);
        let people = |counts: &dyn Fn(f64) -> bool| {
            subjects.iter().filter(|own| counts(own.1)).unique_by(|own| own.0).count()
        };
        let size = |class: usize| people(&|response| response as usize == class);
        let Some(block) = target else {
            return self.classes(what, [0, 1].map(size));
        };
        let (column, fewest) = (&block.column, self.fewest(block.target()));
        let lacking = match &block.classes {
            // Naming the class would tell more than that one is too small.
            Some(classes) => (0..classes.len())
                .any(|class| size(class) < fewest)
                .then(|| format!("{fewest} people in one of the classes of `{column}`")),
            None if people(&|_| true) < fewest => {
                Some(format!("{fewest} people with a value of `{column}`"))
            }
            None => {
                let usual = commonest(subjects.iter().map(|own| own.1));
                (people(&|response| Some(response) != usual) < minimum).then(|| {
                    format!("{minimum} people whose `{column}` differs from the commonest value")
                })
            }
        };
        lacking.map_or(Ok(()), |lacking| Err(self.too_few(what, lacking)))
    }

    fn too_few(&self, what: &str, lacking: String) -> Failure {
        self.refuse(format!(
            "{what} would rest on fewer than {lacking}; loosen its filters and splits, or leave the site out with `sites`"
        ))
    }

    /// A regression on these covariates must single out no few of the subjects.
    pub fn covariates(
        &self,
        what: &str,
        regressors: &[Regressor],
        design: ArrayView2<f64>,
    ) -> Result<(), Failure> {
        for (regressor, values) in regressors.iter().zip(design.columns()) {
            let usual = commonest(values.iter().copied());
            let apart = values.iter().filter(|&&value| Some(value) != usual).count();
            if (1..self.minimum).contains(&apart) {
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

fn commonest(values: impl Iterator<Item = f64>) -> Option<f64> {
    values.sorted_by(f64::total_cmp).dedup_with_count().max_by_key(|own| own.0).map(|own| own.1)
}
