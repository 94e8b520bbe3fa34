//! How alike the folds' weight vectors are: each is scaled to unit length, and placed on the first
//! two principal components of them all.

use ndarray::{Array1, Array2, Axis};
use orchestrator_learn::linalg;
use orchestrator_tables::Writer;

use super::{Fold, short};

/// Features per product.
const STRIP: usize = 1000;

/// `None` without two folds.
pub(super) fn table(evaluation: &str, folds: &[(Fold, Vec<f32>)]) -> Option<Vec<u8>> {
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
        let similarity = (means[i] * count as f64 - cosines[[i, i]]) / (count - 1) as f64;
        table.cell(evaluation).cell(&fold.train).cell(fold.repeat).cell(fold.fold);
        for value in [first.0[i], second.0[i], similarity, first.1, second.1] {
            table.cell(short(value));
        }
        table.end_row();
    }
    Some(table.finish())
}

#[cfg(test)]
mod tests {
    use orchestrator_tables::Table;

    use super::*;

    #[test]
    fn folds_lie_by_the_direction_of_their_weights() {
        let weights = [[1.0, 0.0], [30.0, 0.0], [0.0, 0.2], [0.0, 5.0]];
        let fold = Fold { train: "all".to_owned(), within_site: false, repeat: 1, fold: 1 };
        let folds = weights.map(|w| (fold.clone(), w.to_vec()));
        let table = Table::parse_result("t", &table("e", &folds).unwrap()).unwrap();
        let half = 0.5_f64.sqrt();
        for (column, expected) in [
            ("pc1", [half, half, -half, -half]),
            ("similarity", [1.0 / 3.0; 4]),
            ("share_1", [1.0; 4]),
        ] {
            for (row, expected) in table.rows().zip(expected) {
                let found = row.number(table.column(column).unwrap()).unwrap().unwrap();
                assert!((found - expected).abs() < 1e-6, "{column}: {found}");
            }
        }
    }
}
