//! This module computes association between two categories, with adjusted residuals (Haberman
//! 1973).
//!
//! Observed minus expected counts are summed over blocks, as are their covariances: the general
//! association test of Cochran, Mantel and Haenszel, scaled by `n / (n − 1)` so that one block gives
//! Pearson's `Σ (O − E)² / E` exactly. There is no continuity correction.

use ndarray::{Array1, Array2};

use super::{Test, quadratic_form, span};

#[derive(Clone, Debug)]
pub struct Association {
    pub test: Test,
    /// These are rows × columns, and each is standard normal if there is no association.
    pub residuals: Array2<Option<f64>>,
}

pub fn association(rows: &[usize], columns: &[usize], blocks: &[usize]) -> Option<Association> {
    let shape = (span(rows), span(columns));
    let cells = shape.0 * shape.1;
    let mut tables = vec![Array2::<f64>::zeros(shape); span(blocks)];
    for ((&row, &column), &block) in rows.iter().zip(columns).zip(blocks) {
        tables[block][[row, column]] += 1.0;
    }
    tables.retain(|table| table.sum() > 1.0);
    if tables.is_empty() {
        return None;
    }
    let everyone: f64 = tables.iter().map(|table| table.sum()).sum();
    let mut excess = Array1::zeros(cells);
    let mut covariance = Array2::zeros((cells, cells));
    for table in &tables {
        let n = table.sum();
        let by_row: Vec<f64> = table.rows().into_iter().map(|row| row.sum() / n).collect();
        let by_column: Vec<f64> = table.columns().into_iter().map(|row| row.sum() / n).collect();
        let scale = n * n / (n - 1.0) * (everyone - 1.0) / everyone;
        let multinomial = |p: &[f64], a: usize, b: usize| p[a] * (f64::from(a == b) - p[b]);
        for (a, ((row, column), count)) in table.indexed_iter().enumerate() {
            excess[a] += count - n * by_row[row] * by_column[column];
            for b in 0..cells {
                covariance[[a, b]] += scale
                    * multinomial(&by_row, row, b / shape.1)
                    * multinomial(&by_column, column, b % shape.1);
            }
        }
    }
    let (statistic, df) = quadratic_form(&covariance, &excess)?;
    let residuals = Array2::from_shape_fn(shape, |(row, column)| {
        let cell = row * shape.1 + column;
        let variance: f64 = covariance[[cell, cell]];
        (variance > 0.0).then(|| excess[cell] / variance.sqrt())
    });
    Some(Association { test: Test::chi_squared(statistic, df as f64)?, residuals })
}
