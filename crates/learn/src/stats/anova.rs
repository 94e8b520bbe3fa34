//! This module implements analysis of variance with additive blocks:
//! `F = (SS_groups / df₁) / (SS_error / df₂)`, where `SS_groups` is what the groups explain after
//! the blocks (type II). For two groups, `F = t²`.

use ndarray::{Array1, Array2};
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use super::{Test, quadratic_form, span, within_blocks};

#[derive(Clone, Copy, Debug)]
pub struct Anova {
    pub f: f64,
    pub df: f64,
    pub error_df: f64,
    /// This is the groups' share of the variance within blocks: partial eta squared.
    pub explained: f64,
    /// This says whether the first group lies above its blocks' means.
    first_is_higher: bool,
}

impl Anova {
    pub fn of(values: &[f64], groups: &[usize], blocks: &[usize]) -> Option<Self> {
        let (residuals, block_count) = within_blocks(values, blocks);
        let total: f64 = residuals.iter().map(|residual| residual * residual).sum();
        if total == 0.0 {
            return None;
        }
        let mut counts = Array2::<f64>::zeros((span(blocks), span(groups)));
        let mut sums = Array1::<f64>::zeros(span(groups));
        for ((residual, &group), &block) in residuals.iter().zip(groups).zip(blocks) {
            counts[[block, group]] += 1.0;
            sums[group] += residual;
        }
        let mut information = Array2::zeros((sums.len(), sums.len()));
        for block in counts.rows() {
            let size = block.sum();
            for (group, &count) in block.iter().enumerate().filter(|(_, count)| **count > 0.0) {
                information[[group, group]] += count;
                information.row_mut(group).scaled_add(-count / size, &block);
            }
        }
        let (between, df) = quadratic_form(&information, &sums)?;
        let error_df = (values.len() - block_count).checked_sub(df)?;
        let error = total - between;
        (df > 0 && error_df > 0 && error > 1e-12 * total).then(|| Self {
            f: (between / df as f64) / (error / error_df as f64),
            df: df as f64,
            error_df: error_df as f64,
            explained: between / total,
            first_is_higher: sums[0] > 0.0,
        })
    }

    /// `design_effect` is how many times the group means' variance exceeds that of independent
    /// observations.
    pub fn f_test(&self, design_effect: f64) -> Option<Test> {
        let p_value = FisherSnedecor::new(self.df, self.error_df).ok()?.sf(self.f / design_effect);
        Some(Test { statistic: self.f, df: self.df, p_value })
    }

    /// Makes student's t-test of group 0 minus group 1, where those are the only groups.
    pub fn t_test(&self, design_effect: f64) -> Option<Test> {
        let t = if self.first_is_higher { self.f.sqrt() } else { -self.f.sqrt() };
        Test::student(t / design_effect.sqrt(), self.error_df)
            .map(|test| Test { statistic: t, ..test })
    }
}
