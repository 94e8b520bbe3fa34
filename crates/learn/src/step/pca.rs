//! This module finds principal components from the Gram matrix. With the centred training features
//! `X` and `X Xᵀ = U Λ Uᵀ`, the loadings are `Xᵀ U Λ^−½`, and a subject `x` scores `(x Xᵀ) U Λ^−½`.
//! Few features give the same from `XᵀX = V Λ Vᵀ`, where `V` holds the loadings.
//!
//! Components of different sites could not be compared. By site, each site is therefore centred on
//! its own mean, and all share the components of what is left (Krzanowski 1984).

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::{
    FittedStep, On, Problems, RESIDUE, StepError, Training, Transformer, outside, regression,
};
use crate::gram::Gram;
use crate::hyper::{self, Hyper};
use crate::linalg;
use crate::target::{ANY_TARGET, Targets};
use crate::wording::{self, Wording};

settings! {
    /// Replaces the features by their scores on the training subjects' principal components.
    Pca {
        /// Keeps at most this many. Default: all, which is one fewer than the training subjects.
        #[serde(default)]
        pub components: Option<Hyper<usize>>,
        /// Keeps the fewest components that explain this share of the variance.
        #[serde(default)]
        pub variance: Option<Hyper<f64>>,
    }
}

impl Transformer for Pca {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        let count = self.components.as_ref().map_or("their".to_owned(), wording::values);
        let share = self.variance.as_ref().map(wording::values).unwrap_or_default();
        Wording::new(format!("reduced to {count} principal components"))
            .then_if(self.components.is_some() && self.variance.is_some(), " at most")
            .then_if(self.variance.is_some(), format!(", keeping {share} of the variance"))
            .then_if(self.by.is_some(), ", after centring each site")
    }

    fn reads_labels(&self) -> bool {
        false
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        self.by
            .map(|_| regression::fit(training, &Default::default(), On::All, true, &|_| ()))
            .transpose()
    }

    fn seconds(&self) -> f64 {
        6e-8
    }

    fn maps_subjects(&self) -> bool {
        true
    }

    fn models_sites(&self) -> bool {
        self.by.is_some()
    }

    fn problems(&self) -> Problems {
        let count = |k| outside("components", k, |&k| k > 0, "keep 1 or more");
        let remedy = "give a share above 0 and at most 1, such as 0.95";
        let share =
            |share| outside("variance", share, |&share| 0.0 < share && share <= 1.0, remedy);
        self.components
            .iter()
            .filter_map(count)
            .chain(self.variance.iter().filter_map(share))
            .collect()
    }

    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn hyper::Axis)) {
        self.components.iter_mut().for_each(|count| visit("components", count));
        self.variance.iter_mut().for_each(|share| visit("variance", share));
    }
}

impl Pca {
    /// Returns everyone's scores, and the `U Λ^−½` that the first `train` subjects of `gram` give.
    pub(crate) fn scores(&self, gram: &Gram, train: usize) -> Result<[Array2<f64>; 2], StepError> {
        let mut centred = gram.products.slice(s![.., ..train]).to_owned();
        let means = centred.slice(s![..train, ..]).sum_axis(Axis(0)) / train as f64;
        for mut row in centred.rows_mut() {
            row -= &means;
            row -= row.sum() / train as f64;
        }
        let uncentred = (0..train).map(|i| gram.uncentred(i, i)).sum::<f64>();
        let (values, vectors) =
            linalg::eigen(centred.slice(s![..train, ..])).ok_or_else(StepError::overflow)?;
        let kept = self.kept(&values, uncentred);
        let mut mixing = Array2::zeros((train, kept.len().max(1)));
        for (component, value) in kept.iter().enumerate() {
            let vector = vectors.column(train - 1 - component);
            mixing.column_mut(component).scaled_add(sign(vector) / value.sqrt(), &vector);
        }
        Ok([linalg::product(centred.view(), mixing.view()), mixing])
    }

    /// Returns what [`Self::scores`] does, with no matrix of subjects × subjects.
    pub(crate) fn scores_of_features(
        &self,
        mut features: Array2<f64>,
        train: usize,
    ) -> Result<[Array2<f64>; 2], StepError> {
        let training = s![..train, ..];
        let uncentred = features.slice(training).fold(0.0, |sum, x| sum + x * x);
        features -= &(features.slice(training).sum_axis(Axis(0)) / train as f64);
        let squares =
            linalg::symmetric_product(features.slice(training).t(), features.slice(training));
        let (values, vectors) = linalg::eigen(squares.view()).ok_or_else(StepError::overflow)?;
        let kept = self.kept(&values, uncentred);
        if kept.is_empty() {
            return Ok([features.nrows(), train].map(|rows| Array2::zeros((rows, 1))));
        }
        let loadings = vectors.slice(s![.., values.len() - kept.len()..;-1]).to_owned();
        let mut scores = linalg::product(features.view(), loadings.view());
        scores *= &Array1::from_iter(scores.slice(training).columns().into_iter().map(sign));
        let mixing = &scores.slice(training) / &Array1::from(kept);
        Ok([scores, mixing])
    }

    /// Returns the eigenvalues of the components that are kept, from the largest down. `uncentred`
    /// is the training features' sum of squares, which tells what is mere rounding error.
    fn kept(&self, ascending: &Array1<f64>, uncentred: f64) -> Vec<f64> {
        let floor = (RESIDUE * RESIDUE * uncentred).max(1e-12 * ascending[ascending.len() - 1]);
        let mut real: Vec<f64> =
            ascending.iter().rev().copied().take_while(|&x| x > floor).collect();
        let mut count = real.len().min(self.components.as_ref().map_or(usize::MAX, |k| *k.get()));
        if let Some(share) = &self.variance {
            let mut missing = share.get() * real.iter().sum::<f64>();
            let needed = |value: &&f64| {
                missing -= *value;
                missing + *value > 0.0
            };
            count = count.min(real.iter().take_while(needed).count());
        }
        real.truncate(count);
        real
    }
}

/// Signs are arbitrary, so this one puts the subject who stands out most on the positive side.
fn sign(component: ArrayView1<f64>) -> f64 {
    component.fold(0.0_f64, |peak, &x| if x.abs() > 1.001 * peak.abs() { x } else { peak }).signum()
}
