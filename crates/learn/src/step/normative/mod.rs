//! Normative deviations: `z = (x − μ) / σ`, where the mean `μ` and the standard deviation `σ` are
//! those of controls with the subject's covariates and site (after Marquand et al. 2016).
//!
//! A fit lies closer to its own controls than to anyone else, so their z-scores would be too
//! small, and a learner could tell them from cases by that alone. Each control is therefore scored
//! by a fit on the other folds of controls.

mod estimate;
mod norms;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis};

use self::estimate::Estimator;
use self::norms::Scorer;
pub use self::norms::{Norms, WithinSites};
pub use self::table::deviations;
use super::{
    Batch, FittedStep, On, Parameters, Problems, SITE, StepError, StepRule, Training, Transform,
    Transformer, UnseenRows,
};
use crate::covariates::Covariates;
use crate::target::{ANY_TARGET, Targets};
use crate::wording::{self, Wording};

/// The step cuts its controls into this many folds.
const FOLDS: usize = 5;

pub const REFERENCE: &str = "Marquand AF, Rezek I, Buitelaar J, Beckmann CF (2016). Understanding heterogeneity in \
    clinical cohorts using normative models: beyond case-control studies. Biological Psychiatry 80, 552–561.";

settings! {
    /// Turns each feature into a z-score against controls of the same covariates and site.
    Normative {
        /// What the mean and the spread depend on besides the site, such as `spline(age)` and `sex`.
        #[serde(default)]
        pub covariates: Covariates,
        #[serde(default = "controls")]
        pub on: On,
    }
}

fn controls() -> On {
    On::Controls
}

/// Returns the remedy if a normative model's covariates name the site.
pub fn site_problem(covariates: &Covariates) -> Option<&'static str> {
    let remedy = "each site has its own mean and spread already; take `site` off the list";
    covariates.columns().iter().any(|column| column == SITE).then_some(remedy)
}

/// The fit on all training controls, and those that each leave out a fold of them.
pub(crate) struct CrossFit {
    whole: Estimator,
    /// The training subjects on whom nothing is fitted, by position.
    others: (Vec<usize>, Scorer),
    folds: Vec<Fold>,
}

struct Fold {
    estimator: Estimator,
    /// The positions of the controls whom the estimator leaves out.
    held: Vec<usize>,
    scorer: Scorer,
}

impl Transformer for Normative {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        let whom = if self.on == On::Controls { "controls" } else { "subjects" };
        let given = self
            .covariates
            .written()
            .iter()
            .map(|term| format!("`{term}`"))
            .chain(["site".to_owned()]);
        Wording::new("turned into z-scores by a normative model").citing(REFERENCE).then(format!(
" of the training {whom}, whose mean and spread depended on {}, with each of these {whom} scored out of fold", wording::listed(given, "and")))
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        let fitting = training.fitting(self.on);
        let estimator = |positions: Vec<usize>| {
            Estimator::new(&self.covariates, training.subjects, training.rows, positions)
        };
        let scorer = |estimator: &Estimator, positions: &[usize]| {
            let rows = positions.iter().map(|&position| training.rows[position]).collect();
            estimator.norms.scorer(&Batch::new(training.subjects, rows, &[]))
        };
        // Dealing in order of site spreads every site over the folds.
        let dealt = training.by_site(&fitting).into_iter().flat_map(|site| site.1).collect_vec();
        let mut folds = Vec::new();
        for fold in (0..FOLDS.min(dealt.len())).filter(|_| dealt.len() > 1) {
            let held = dealt.iter().copied().skip(fold).step_by(FOLDS).sorted().collect_vec();
            let rest = fitting.iter().copied().filter(|at| held.binary_search(at).is_err());
            let estimator = estimator(rest.collect())?;
            folds.push(Fold { scorer: scorer(&estimator, &held)?, estimator, held });
        }
        let everyone = 0..training.rows.len();
        let others = everyone.filter(|at| fitting.binary_search(at).is_err()).collect_vec();
        let whole = estimator(fitting)?;
        let of_others = scorer(&whole, &others)?;
        let rule = StepRule::Norms(Box::new(whole.norms.clone()));
        let fit = CrossFit { whole, others: (others, of_others), folds };
        Ok(Some(FittedStep { rule, parameters: Parameters::CrossFitted(Rc::new(fit)) }))
    }

    fn seconds(&self) -> f64 {
        4e-8
    }

    fn terms(&self) -> Option<&Covariates> {
        Some(&self.covariates)
    }

    fn models_sites(&self) -> bool {
        true
    }

    fn reads_labels(&self) -> bool {
        self.on == On::Controls
    }

    fn problems(&self) -> Problems {
        Vec::from_iter(
            site_problem(&self.covariates).map(|remedy| ("covariates", remedy.to_owned())),
        )
    }
}

impl CrossFit {
    /// The parameters of the fit on all controls, from the training subjects' features. One more
    /// row holds the variance of all these subjects' z-scores, which an unseen site is scaled to.
    pub(super) fn parameters(&self, train: ArrayView2<f64>) -> Array2<f64> {
        let mut parameters = self.whole.estimate(train);
        let (others, scorer) = &self.others;
        let mut scores = train.select(Axis(0), others);
        scorer.score(parameters.view(), scores.view_mut());
        // Out of fold, the controls have mean 0 and variance 1.
        let (everyone, controls) = (train.nrows() as f64, (train.nrows() - others.len()) as f64);
        let variance = (scores.pow2().sum_axis(Axis(0)) + controls) / everyone
            - (scores.sum_axis(Axis(0)) / everyone).pow2();
        parameters.push_row(variance.view()).expect("the row has a value for each feature");
        parameters
    }
}

impl Norms {
    /// A batch whose `parameters` are still to be estimated starts with the training subjects.
    pub(super) fn adapt(
        &self,
        parameters: &Parameters,
        batch: &Batch,
    ) -> Result<Deviations, StepError> {
        let cross_fit =
            if let Parameters::CrossFitted(fit) = parameters { Some(fit) } else { None };
        Ok(Deviations {
            scorer: self.scorer(batch)?,
            cross_fit: cross_fit.cloned(),
            unseen: batch.unseen.clone(),
        })
    }
}

pub(super) struct Deviations {
    scorer: Scorer,
    cross_fit: Option<Rc<CrossFit>>,
    unseen: Vec<UnseenRows>,
}

impl Transform for Deviations {
    fn apply(
        &self,
        parameters: ArrayView2<f64>,
        _: Range<usize>,
        mut tile: ArrayViewMut2<f64>,
    ) -> usize {
        let of_fold = |Fold { estimator, held, scorer }: &Fold| {
            let mut scores = tile.select(Axis(0), held);
            scorer.score(estimator.estimate(tile.view()).view(), scores.view_mut());
            scores
        };
        let folds = self.cross_fit.iter().flat_map(|fit| &fit.folds);
        let out_of_fold = folds.clone().map(of_fold).collect_vec();

        self.scorer.subtract_means(parameters, tile.view_mut());
        // An unseen site's shift is one of the features' own units, so it goes before the division.
        for UnseenRows { members, from } in &self.unseen {
            let shift = sum_of_rows(tile.view(), from, |x| x) / from.len() as f64;
            members.iter().for_each(|&row| tile.row_mut(row).scaled_add(-1.0, &shift));
        }
        self.scorer.divide_by_spreads(parameters, tile.view_mut());
        let wanted = parameters.row(parameters.nrows() - 1);
        for UnseenRows { members, from } in &self.unseen {
            let squares = sum_of_rows(tile.view(), from, |z| z * z);
            let freedom = from.len() as f64 - 1.0 + estimate::SITE_PRIOR;
            let factors = (&wanted * freedom / (squares + &wanted * estimate::SITE_PRIOR)).sqrt();
            members
                .iter()
                .for_each(|&row| tile.row_mut(row).zip_mut_with(&factors, |z, by| *z *= by));
        }
        for (fold, scores) in folds.zip(out_of_fold) {
            fold.held
                .iter()
                .zip(scores.rows())
                .for_each(|(&row, own)| tile.row_mut(row).assign(&own));
        }
        tile.ncols()
    }
}

fn sum_of_rows(tile: ArrayView2<f64>, rows: &[usize], term: impl Fn(f64) -> f64) -> Array1<f64> {
    let [sums] =
        crate::tile::column_sums(tile, rows.iter().copied(), tile.row(0), |x, _| [term(x)]);
    sums
}
