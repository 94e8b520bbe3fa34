//! This step scales subjects' feature vectors so that their linear kernel has ones on its diagonal,
//! `K(x, z) / √(K(x, x) K(z, z))`, or has them on average over the training subjects.

use std::ops::Range;

use ndarray::{Array1, ArrayView2, ArrayViewMut2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Batch, BatchFeatures, FittedStep, On, Parameters, RESIDUE, StepError, StepRule, Training,
    Transform, Transformer,
};
use crate::target::{ANY_TARGET, Targets};
use crate::wording::Wording;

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

#[derive(Clone, Debug, PartialEq)]
pub struct Lengths {
    pub method: Normalization,
    /// This is the mean squared length of the training subjects.
    pub square: f64,
    /// This holds the same for each site, if sites are scaled apart.
    pub sites: Vec<(String, f64)>,
}

impl Default for NormalizeKernel {
    fn default() -> Self {
        Self { used: super::always(), by: None, method: Normalization::default() }
    }
}

impl Transformer for NormalizeKernel {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        let text = match self.method {
            Normalization::Cosine => "scaled to unit length for each subject",
            Normalization::MeanDiagonal => "scaled so that their kernel had a mean diagonal of 1",
        };
        super::fitted_on(Wording::new(text), self.by.filter(|_| self.models_sites()), On::All)
    }

    fn reads_labels(&self) -> bool {
        false
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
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
        Ok(Some(FittedStep { rule: StepRule::Lengths(lengths), parameters: Parameters::None }))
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
    pub(super) fn adapt(&self, batch: &Batch, features: BatchFeatures) -> Factors {
        let squares = if self.method == Normalization::Cosine {
            features.squares()
        } else {
            let own = batch.find_sites(self.sites.iter().map(|site| site.0.as_str()));
            let mut squares: Array1<f64> = own
                .iter()
                .map(|site| site.map_or(self.square, |site| self.sites[site].1))
                .collect();
            if !self.sites.is_empty() && !batch.unseen.is_empty() {
                let actual = features.squares();
                for site in &batch.unseen {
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

/// There is one factor for each subject.
pub(super) struct Factors(pub Array1<f64>);

impl Transform for Factors {
    fn apply(&self, _: ArrayView2<f64>, _: Range<usize>, mut tile: ArrayViewMut2<f64>) -> usize {
        tile.rows_mut().into_iter().zip(&self.0).for_each(|(mut row, &factor)| row *= factor);
        tile.ncols()
    }
}
