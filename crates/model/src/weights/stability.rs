//! This module works out how stable a model's weights are.
//!
//! Each fold's weight vector is scaled to unit length, and placed on the first two principal
//! components of them all. Folds share most of their subjects, so they agree even in pure noise.
//! The similarity is therefore measured between disjoint halves of the cohort (Strother et al. 2002).

use ndarray::{Array1, Array2, Axis};
use orchestrator_learn::{linalg, metrics};
use orchestrator_tables::Writer;

use super::{Findings, short};

/// So many features go into one product.
const STRIP: usize = 1000;

/// Returns `None` without two folds.
pub(super) fn table(evaluation: &str, findings: &Findings) -> Option<Vec<u8>> {
    let Findings { folds, halves, .. } = findings;
    let similarity = metrics::mean(halves.as_chunks().0.iter().map(|[a, b]| Some(cosine(a, b))));
    let (count, width) = (folds.len(), folds.get(1)?.1.len());
    let mut cosines = Array2::zeros((count, count));
    for first in (0..width).step_by(STRIP) {
        let entry = |(fold, feature): (usize, usize)| f64::from(folds[fold].1[first + feature]);
        linalg::add_gram(
            &mut cosines,
            Array2::from_shape_fn((count, STRIP.min(width - first)), entry).view(),
        );
    }
    linalg::mirror(&mut cosines);
    let factors: Array1<f64> =
        cosines.diag().mapv(|x| if x > 0.0 { x.sqrt().recip() } else { 0.0 });
    let cosines = cosines * &factors * factors.view().insert_axis(Axis(1));
    let means = cosines.mean_axis(Axis(0))?;
    let centred = &cosines - &means - means.view().insert_axis(Axis(1)) + means.mean()?;
    let (variances, vectors) = linalg::eigen(centred.view())?;
    let [first, second] = [count - 1, count - 2].map(|component| {
        let (variance, vector) = (variances[component].max(0.0), vectors.column(component));
        (&vector * variance.sqrt() * vector[0].signum(), variance / centred.diag().sum().max(1e-12))
    });

    let mut table = Writer::new([
        "evaluation",
        "train",
        "repeat",
        "fold",
        "pc1",
        "pc2",
        "similarity",
        "share_1",
        "share_2",
    ]);
    for (i, (fold, _)) in folds.iter().enumerate() {
        table.cell(evaluation).cell(&fold.train).cell(fold.repeat).cell(fold.fold);
        table.cell(short(first.0[i])).cell(short(second.0[i])).cell(similarity.map(short));
        table.cell(short(first.1)).cell(short(second.1)).end_row();
    }
    Some(table.finish())
}

/// Returns 0 if either has no weight, as a sparse model may not.
fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| -> f64 {
        a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
    };
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f64::MIN_POSITIVE)
}

#[cfg(test)]
mod tests {
    use orchestrator_tables::Table;

    use super::*;
    use crate::weights::{Attribution, FoldName, Quantity};

    #[test]
    fn folds_lie_by_the_direction_of_their_weights() {
        let weights = [[1.0, 0.0], [30.0, 0.0], [0.0, 0.2], [0.0, 5.0]];
        let fold = FoldName { train: "all".to_owned(), within_site: false, repeat: 1, fold: 1 };
        let folds = weights.map(|w| (fold.clone(), w.to_vec()));
        let (quantity, none) = (Quantity::Weight, Vec::new);
        let whole = Attribution {
            quantity,
            weights: none(),
            scaled: none(),
            pattern: None,
            correlation: None,
        };
        let halves = [[2.0, 0.0], [3.0, 4.0], [0.0, 0.0], [1.0, 1.0]].map(Vec::from).into();
        let findings = Findings { whole, folds: folds.into(), halves };
        let table = Table::parse_result("t", &table("e", &findings).unwrap()).unwrap();
        let half = 0.5_f64.sqrt();
        for (column, expected) in [
            ("pc1", [half, half, -half, -half]),
            ("similarity", [(0.6 + 0.0) / 2.0; 4]),
            ("share_1", [1.0; 4]),
        ] {
            for (row, expected) in table.rows().zip(expected) {
                let found = row.number(table.column(column).unwrap()).unwrap().unwrap();
                assert!((found - expected).abs() < 1e-6, "{column}: {found}");
            }
        }
    }
}
