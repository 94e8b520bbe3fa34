//! Scales subjects' feature vectors so that their linear kernel has ones on its diagonal,
//! `K(x, z) / √(K(x, x) K(z, z))`, or has them on average over the training subjects.

use std::ops::Range;

use ndarray::{Array1, ArrayView2, ArrayViewMut2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Batch, Features, Fit, On, Parameters, RESIDUE, Rule, StepError, Training, Transform,
    Transformer,
};

settings! {
    /// Brings the linear kernel to a common scale.
    NormalizeKernel {
        #[serde(default)]
        pub method: Normalization,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Normalization {
    /// Every subject's feature vector gets length 1.
    #[default]
    Cosine,
    /// The training subjects' mean squared length becomes 1.
    MeanDiagonal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lengths {
    method: Normalization,
    /// The mean squared length of the training subjects.
    square: f64,
    /// The same for each site, if they are scaled apart.
    sites: Vec<(String, f64)>,
}

impl Transformer for NormalizeKernel {
    fn kind(&self) -> &'static str {
        "normalize-kernel"
    }

    fn fit(&self, training: &Training) -> Result<Option<Fit>, StepError> {
        let (squares, everyone) = (training.squares(), training.fitting(On::All));
        let sites = if self.models_sites() { training.by_site(&everyone) } else { Vec::new() };
        let lengths = Lengths {
            method: self.method,
            square: mean(&squares, &everyone),
            sites: sites
                .iter()
                .map(|(site, rows)| ((*site).to_owned(), mean(&squares, rows)))
                .collect(),
        };
        Ok(Some(Fit { rule: Rule::Lengths(lengths), parameters: Parameters::None }))
    }

    fn seconds(&self) -> f64 {
        1e-9
    }

    fn maps_subjects(&self) -> bool {
        true
    }

    fn models_sites(&self) -> bool {
        self.by.is_some() && self.method == Normalization::MeanDiagonal
    }
}

fn mean(squares: &Array1<f64>, rows: &[usize]) -> f64 {
    rows.iter().map(|&row| squares[row]).sum::<f64>() / rows.len() as f64
}

impl Lengths {
    pub(super) fn adapt(&self, batch: &Batch, features: Features) -> Factors {
        let squares = if self.method == Normalization::Cosine {
            features.squares()
        } else {
            let own = batch.find_sites(self.sites.iter().map(|site| site.0.as_str()));
            let mut squares: Array1<f64> = own
                .iter()
                .map(|site| site.map_or(self.square, |site| self.sites[site].1))
                .collect();
            if !self.sites.is_empty() && !batch.arrivals.is_empty() {
                let actual = features.squares();
                for site in &batch.arrivals {
                    let square = mean(&actual, &site.from);
                    site.members.iter().for_each(|&row| squares[row] = square);
                }
            }
            squares
        };
        Factors(squares.mapv(|square| self.factor(square)))
    }

    pub(super) fn typical_factor(&self) -> f64 {
        self.factor(self.square)
    }

    /// A vector of no length has no direction, and is scaled as an average one is.
    fn factor(&self, square: f64) -> f64 {
        let square = if square > RESIDUE * self.square { square } else { self.square };
        if square > 0.0 { square.sqrt().recip() } else { 1.0 }
    }
}

/// One for each subject.
pub(super) struct Factors(Array1<f64>);

impl Transform for Factors {
    fn apply(&self, _: ArrayView2<f64>, _: Range<usize>, mut tile: ArrayViewMut2<f64>) -> usize {
        tile.rows_mut().into_iter().zip(&self.0).for_each(|(mut row, &factor)| row *= factor);
        tile.ncols()
    }
}
