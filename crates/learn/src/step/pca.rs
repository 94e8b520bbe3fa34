//! This module finds principal components from the Gram matrix. With the centred training features
//! `X` and `X Xᵀ = U Λ Uᵀ`, the loadings are `Xᵀ U Λ^−½`, and a subject `x` scores `(x Xᵀ) U Λ^−½`.
//!
//! Components of different sites could not be compared. By site, each site is therefore centred on
//! its own mean, and all share the components of what is left (Krzanowski 1984).

use ndarray::{Array2, ArrayView2, Axis, s};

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
        self.by.map(|_| regression::fit(training, &[], On::All, true, &|_| ())).transpose()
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
        let mixing = self.mixing(centred.slice(s![..train, ..]), RESIDUE * RESIDUE * uncentred)?;
        Ok([linalg::product(centred.view(), mixing.view()), mixing])
    }

    /// Eigenvalues up to `floor` are rounding error. With no other, the one component is zero.
    fn mixing(&self, train: ArrayView2<f64>, floor: f64) -> Result<Array2<f64>, StepError> {
        let (values, vectors) = linalg::eigen(train).ok_or_else(StepError::overflow)?;
        let floor = floor.max(1e-12 * values[values.len() - 1]);
        let real: Vec<f64> = values.iter().rev().copied().take_while(|&x| x > floor).collect();
        let mut count = real.len().min(self.components.as_ref().map_or(usize::MAX, |k| *k.get()));
        if let Some(share) = &self.variance {
            let mut missing = share.get() * real.iter().sum::<f64>();
            let needed = |value: &&f64| {
                missing -= *value;
                missing + *value > 0.0
            };
            count = count.min(real.iter().take_while(needed).count());
        }
        let mut mixing = Array2::zeros((values.len(), count.max(1)));
        for (component, value) in real.iter().enumerate().take(count) {
            let vector = vectors.column(values.len() - 1 - component);
            // Signs are arbitrary: the subject who stands out most is put on the positive side.
            let peak = vector
                .fold(0.0_f64, |peak, &x| if x.abs() > 1.001 * peak.abs() { x } else { peak });
            mixing.column_mut(component).scaled_add(peak.signum() / value.sqrt(), &vector);
        }
        Ok(mixing)
    }
}
