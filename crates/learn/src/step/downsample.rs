//! Downsampling balances the classes by drawing from each, without replacement, as many
//! subjects as the smallest has. The learner is fitted on each draw, and its decision values are
//! averaged.

use rand::seq::IndexedRandom;

use super::{FittedStep, On, Problems, StepError, Training, Transformer, outside};
use crate::hyper::{Axis, Hyper};
use crate::random::Seed;
use crate::subjects::Subjects;
use crate::target::{ANY_CLASSES, Label, Targets};
use crate::wording::{self, Wording};

settings! {
    /// Fits the learner on equally many cases and controls. Other steps see every training subject.
    Downsample {
        /// So many draws are averaged.
        #[serde(default = "ten")]
        pub repeats: Hyper<usize>,
    }
}

fn ten() -> Hyper<usize> {
    Hyper::Fixed(10)
}

impl Transformer for Downsample {
    fn targets(&self) -> Targets {
        ANY_CLASSES
    }

    fn wording(&self) -> Wording {
        let repeats = wording::values(&self.repeats);
        let text = format!(
            "taken from equally many cases and controls, in {repeats} draws whose models were averaged"
        );
        super::fitted_on(Wording::new(text), self.by, On::All)
    }

    /// It leaves the features as they are, and reads the labels only when it draws the subjects.
    fn reads_labels(&self) -> bool {
        false
    }

    fn fit(&self, _: &Training) -> Result<Option<FittedStep>, StepError> {
        Ok(None)
    }

    fn seconds(&self) -> f64 {
        0.0
    }

    fn maps_subjects(&self) -> bool {
        true
    }

    fn models_sites(&self) -> bool {
        false
    }

    fn problems(&self) -> Problems {
        let allowed = |repeats: &usize| (1..=100_000).contains(repeats);
        Vec::from_iter(outside("repeats", &self.repeats, allowed, "give a number from 1 to 100000"))
    }

    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        visit("repeats", &mut self.repeats);
    }
}

impl Downsample {
    /// Returns ascending positions in `train`. By site, a site with one class gives no subject; if
    /// that leaves nobody, the classes are balanced over all sites instead.
    pub(crate) fn draw(
        &self,
        subjects: &Subjects,
        train: &[usize],
        labels: &[Label],
        seed: Seed,
    ) -> Vec<Vec<usize>> {
        let classes = labels.iter().map(|label| label.response as usize + 1).max().unwrap_or(0);
        let strata = |by_site: bool| {
            let mut strata = vec![vec![Vec::new(); classes]; subjects.sites.names.len().max(1)];
            for (position, (&row, label)) in train.iter().zip(labels).enumerate() {
                let site = if by_site { subjects.sites.codes[row] } else { 0 };
                strata[site][label.response as usize].push(position);
            }
            strata.iter_mut().for_each(|classes| classes.retain(|class| !class.is_empty()));
            strata.retain(|classes| classes.len() > 1);
            Some(strata).filter(|strata| !strata.is_empty())
        };
        let Some(strata) = strata(self.by.is_some()).or_else(|| strata(false)) else {
            return vec![(0..train.len()).collect()];
        };
        let balanced = strata
            .iter()
            .all(|classes| classes.iter().all(|class| class.len() == classes[0].len()));
        let draw = |repeat: usize| {
            let mut rng = seed.at(repeat as u64).rng();
            let mut sample: Vec<usize> = Vec::new();
            for classes in &strata {
                let count = classes.iter().map(Vec::len).min().unwrap_or(0);
                classes.iter().for_each(|class| sample.extend(class.sample(&mut rng, count)));
            }
            sample.sort_unstable();
            sample
        };
        (0..if balanced { 1 } else { *self.repeats.get() }).map(draw).collect()
    }
}
