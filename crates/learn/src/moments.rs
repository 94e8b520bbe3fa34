//! This module holds the sufficient statistics of linear steps, and stand-in subjects that have the
//! same ones.
//!
//! Standardisation, linear residualisation and ComBat see a group of subjects only through its
//! size, the means, the covariates' cross-products with each other and with the features, and each
//! feature's sum of squares. Any rows with those moments give the same fit, so the steps themselves
//! can be fitted on rows that are made from the moments and stand for nobody.

use std::f64::consts::PI;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, concatenate, s};
use serde::{Deserialize, Serialize};

use crate::linalg;
use crate::source::Source;

/// These are the moments of one group of subjects. Products are of deviations from the means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub count: usize,
    pub covariate_means: Array1<f64>,
    /// The axes are covariates and covariates.
    covariate_products: Array2<f64>,
    pub means: Array1<f64>,
    /// The axes are covariates and features.
    products: Array2<f64>,
    /// These are left out where no step needs a spread.
    squares: Option<Array1<f64>>,
}

impl Moments {
    /// Takes the moments of subjects × covariates and subjects × features, for at least one
    /// subject.
    pub fn of(covariates: ArrayView2<f64>, features: ArrayView2<f64>, with_squares: bool) -> Self {
        let ((covariate_means, covariates), (means, features)) =
            (centred(covariates), centred(features));
        // One covariate at a time, so that its row is the same whatever the others are.
        let mut products = Array2::zeros((covariates.ncols(), features.ncols()));
        for (mut row, covariate) in products.rows_mut().into_iter().zip(covariates.columns()) {
            covariate
                .iter()
                .zip(features.rows())
                .for_each(|(&value, subject)| row.scaled_add(value, &subject));
        }
        Self {
            count: features.nrows(),
            covariate_means,
            covariate_products: linalg::product(covariates.t(), covariates.view()),
            means,
            products,
            squares: with_squares.then(|| features.pow2().sum_axis(Axis(0))),
        }
    }

    /// Lists the moments that have an entry for each feature.
    pub fn vectors(&self) -> impl Iterator<Item = &[f64]> {
        let rows = [self.means.view()]
            .into_iter()
            .chain(self.products.rows())
            .chain(self.squares.as_ref().map(|squares| squares.view()));
        rows.filter_map(|row| row.to_slice())
    }

    /// Keeps these features only, in this order.
    pub fn select(&self, features: &[usize]) -> Self {
        Self {
            means: self.means.select(Axis(0), features),
            products: self.products.select(Axis(1), features),
            squares: self.squares.as_ref().map(|squares| squares.select(Axis(0), features)),
            covariate_means: self.covariate_means.clone(),
            covariate_products: self.covariate_products.clone(),
            count: self.count,
        }
    }

    /// Returns as many rows as the group has, with its moments. The covariates must leave a
    /// residual.
    pub fn stand_ins(&self) -> StandIns {
        let (whitening, colouring) = whiten(&self.covariate_products);
        let explained = linalg::product(whitening.t(), self.products.view());
        let left = self.squares.as_ref().map(|squares| {
            let residual = squares - explained.pow2().sum_axis(Axis(0));
            residual.mapv(|sum| sum.max(0.0).sqrt())
        });
        let left = left.unwrap_or_else(|| Array1::zeros(self.means.len()));
        // Cosines are orthonormal, and orthogonal to the constant.
        let (n, rank) = (self.count as f64, whitening.ncols());
        let wave = |(row, k): (usize, usize)| {
            if k == 0 {
                1.0
            } else {
                (2.0 / n).sqrt() * (PI * (row as f64 + 0.5) * k as f64 / n).cos()
            }
        };
        let waves = Array2::from_shape_fn((self.count, rank + 2), wave);
        let amplitudes = concatenate![
            Axis(0),
            self.means.view().insert_axis(Axis(0)),
            explained,
            left.insert_axis(Axis(0))
        ];
        StandIns {
            covariates: linalg::product(waves.slice(s![.., 1..=rank]), colouring.t())
                + &self.covariate_means,
            amplitudes: amplitudes.as_standard_layout().into_owned(),
            waves,
        }
    }
}

/// Returns the greatest weight that a subject has in their own fitted value, when features are
/// regressed on these covariates. Near 1, the moments give that subject's features away.
pub fn leverage(covariates: ArrayView2<f64>) -> f64 {
    let (_, covariates) = centred(covariates);
    let (whitening, _) = whiten(&linalg::product(covariates.t(), covariates.view()));
    let own = linalg::product(covariates.view(), whitening.view()).pow2().sum_axis(Axis(1));
    own.fold(0.0, |most: f64, &own| most.max(own)) + (covariates.nrows() as f64).recip()
}

/// These are rows whose features are `waves · amplitudes`.
pub struct StandIns {
    /// The axes are rows and covariates.
    pub covariates: Array2<f64>,
    waves: Array2<f64>,
    amplitudes: Array2<f64>,
}

/// The rows of one or more groups follow one another. There is at least one.
impl Source for Vec<StandIns> {
    fn width(&self) -> usize {
        self[0].amplitudes.ncols()
    }

    fn has_gaps(&self) -> bool {
        false
    }

    fn read(&self, rows: &[usize], columns: Range<usize>, mut tile: ArrayViewMut2<f64>) {
        let all: Vec<_> = self
            .iter()
            .flat_map(|group| {
                group.waves.rows().into_iter().map(move |waves| (waves, &group.amplitudes))
            })
            .collect();
        for (&row, mut out) in rows.iter().zip(tile.rows_mut()) {
            let (waves, amplitudes) = all[row];
            out.fill(0.0);
            for (&wave, amplitude) in
                waves.iter().zip(amplitudes.slice(s![.., columns.clone()]).rows())
            {
                out.scaled_add(wave, &amplitude);
            }
        }
    }
}

/// Returns the columns' means and deviations. Those of a constant column are exactly 0.
fn centred(values: ArrayView2<f64>) -> (Array1<f64>, Array2<f64>) {
    let shifted = &values - &values.row(0);
    let means = shifted.sum_axis(Axis(0)) / values.nrows() as f64;
    (&means + &values.row(0), shifted - means)
}

/// Returns, for products `C` of rank r, the covariates × r matrices with `Wᵀ C W = I` and
/// `L Lᵀ = C`.
fn whiten(products: &Array2<f64>) -> (Array2<f64>, Array2<f64>) {
    let count = products.nrows();
    let scales = products.diag().mapv(|square| if square > 0.0 { square.sqrt() } else { 1.0 });
    let correlations =
        Array2::from_shape_fn((count, count), |(i, j)| products[[i, j]] / (scales[i] * scales[j]));
    let found = if count == 0 { None } else { linalg::eigen(correlations.view()) };
    let (values, vectors) = found.unwrap_or_default();
    let kept: Vec<usize> = (0..values.len()).filter(|&k| values[k] > 1e-10).collect();
    let of = |power: i32| {
        Array2::from_shape_fn((count, kept.len()), |(i, k)| {
            vectors[[i, kept[k]]] * (scales[i] * values[kept[k]].sqrt()).powi(power)
        })
    };
    (of(-1), of(1))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use serde_json::json;

    use super::*;
    use crate::pipeline::{TrainedSteps, Wanted};
    use crate::random::Seed;
    use crate::step::Step;
    use crate::subjects::{Categories, Covariate, Subjects, UnseenSite};

    fn subjects(covariates: &Array2<f64>) -> Subjects {
        let column = |(place, name): (usize, &str)| {
            (name.to_owned(), Covariate::Numeric(covariates.column(place).to_vec()))
        };
        Subjects {
            sites: Categories::of((0..covariates.nrows()).map(|row| (row / 20).to_string())),
            covariates: ["age", "sex"].into_iter().enumerate().map(column).collect(),
        }
    }

    #[test]
    fn steps_fitted_on_moments_are_those_fitted_on_subjects() {
        let mut rng = Seed(1).rng();
        // Four sites of 20, each with 10 controls first. The first site has one sex; the last is unseen.
        let covariates = Array2::from_shape_fn((80, 2), |(row, column)| {
            if column == 0 {
                rng.random_range(18.0..65.0)
            } else {
                f64::from(row >= 20 && row % 3 == 0)
            }
        });
        let features = Array2::from_shape_fn((80, 30), |(row, column)| {
            let site = (row / 20 * (column % 5)) as f64;
            100.0
                + site
                + (1.0 + site / 9.0) * rng.random::<f64>()
                + 0.01 * covariates[[row, 0]]
                + covariates[[row, 1]]
        });
        let labels: Vec<_> =
            (0..60).map(|row| crate::target::Label::of_class(row % 20 >= 10)).collect();
        let (train, all): (Vec<usize>, Vec<usize>) = ((0..60).collect(), (0..80).collect());
        let unseen = [UnseenSite::unlabelled(3, (60..80).collect())];
        for (group, steps) in [
            (20, json!([{ "kind": "combat", "covariates": ["age", "sex"] }])),
            (
                20,
                json!([{ "kind": "residualize", "covariates": ["age"] }, { "kind": "combat", "covariates": ["sex"] }, { "kind": "standardize" }]),
            ),
            (
                10,
                json!([{ "kind": "residualize", "covariates": ["age", "sex", "site"], "on": "controls" }, { "kind": "standardize", "by": "site" }]),
            ),
        ] {
            let steps: Vec<Step> = serde_json::from_value(steps).unwrap();
            let of_group = |first: usize| {
                Moments::of(
                    covariates.slice(s![first..first + group, ..]),
                    features.slice(s![first..first + group, ..]),
                    true,
                )
                .stand_ins()
            };
            let stand_ins: Vec<StandIns> = (0..60).step_by(group).map(of_group).collect();
            let their_covariates = concatenate(
                Axis(0),
                &stand_ins.iter().map(|group| group.covariates.view()).collect::<Vec<_>>(),
            )
            .unwrap();
            let transformed = |source: &dyn Source, trained_on: &Subjects| {
                let trained = TrainedSteps::fit(
                    &steps,
                    source,
                    trained_on,
                    &train,
                    &labels,
                    Wanted { gram: false, head: None, frozen: true },
                )
                .unwrap();
                trained
                    .freeze(None)
                    .apply(&features, &subjects(&covariates), &all, &unseen)
                    .unwrap()
            };
            let difference = transformed(&stand_ins, &subjects(&their_covariates))
                - transformed(&features, &subjects(&covariates.slice(s![..60, ..]).to_owned()));
            assert!(difference.iter().all(|gap| gap.abs() < 1e-6), "{steps:?}");
        }
    }

    #[test]
    fn an_outlying_covariate_has_all_the_leverage() {
        let indicator =
            |members: usize| Array2::from_shape_fn((20, 1), |(row, _)| f64::from(row < members));
        assert!(
            (leverage(indicator(1).view()) - 1.0).abs() < 1e-9
                && (leverage(indicator(5).view()) - 0.2).abs() < 1e-9
        );
    }
}
