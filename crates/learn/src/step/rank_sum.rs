//! This step keeps the features on which cases and controls differ by the two-sided Wilcoxon
//! rank-sum test, in its normal approximation with corrections for ties and continuity.
//!
//! By site, subjects are ranked within their site, and the sites' statistics are added with van
//! Elteren's (1960) weights `1 / (n + 1)`, so that all sites keep the same features.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};
use orchestrator_simd::vectorised;
use statrs::function::erf::erfc_inv;

use super::sorting::{LANES, Lanes, sorted_strips};
use super::{
    FittedStep, On, Parameters, Problems, StepError, StepRule, Training, Transform, Transformer,
    outside,
};
use crate::hyper::{Axis, Hyper};
use crate::target::{TWO_CLASSES, Targets};
use crate::wording::{self, Wording};

const DEFAULT_P: f64 = 0.05;

settings! {
    /// Keeps the features that differ between the training cases and controls, and at least one.
    RankSum {
        /// Keeps the features whose p-value is below this. Default: 0.05, unless `keep` is given.
        #[serde(default)]
        pub p: Option<Hyper<f64>>,
        /// Keeps at most this many features, those with the smallest p-values.
        #[serde(default)]
        pub keep: Option<Hyper<usize>>,
    }
}

impl Transformer for RankSum {
    fn targets(&self) -> Targets {
        TWO_CLASSES
    }

    fn wording(&self) -> Wording {
        Wording::new("selected by a rank-sum test")
            .then_if(self.by.is_some(), " within sites")
            .with(limits(&self.p, &self.keep))
    }

    fn numbers_per_feature(&self, _: usize) -> usize {
        3
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        let everyone = training.fitting(On::All);
        let strata =
            if self.by.is_some() { training.site_groups(&everyone) } else { vec![everyone] };
        let (cases, mut scores) =
            (crate::target::cases(training.labels()), Vec::with_capacity(training.width()));
        training.sweep(&mut |_, tile| scores.extend(z_scores(tile.view(), &strata, &cases)));

        let critical =
            level(&self.p, &self.keep).map_or(f64::NEG_INFINITY, |p| SQRT_2 * erfc_inv(p));
        let passing = scores.iter().filter(|&&z| z > critical).count();
        Ok(Some(KeptFeatures::highest(&scores, passing, &self.keep)))
    }

    fn seconds(&self) -> f64 {
        2e-9
    }

    fn models_sites(&self) -> bool {
        false
    }

    fn reads_labels(&self) -> bool {
        true
    }

    fn problems(&self) -> Problems {
        problems(&self.p, &self.keep)
    }

    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn Axis)) {
        self.p.iter_mut().for_each(|p| visit("p", p));
        self.keep.iter_mut().for_each(|keep| visit("keep", keep));
    }
}

/// Returns the p-value that a feature must be below, if there is one.
pub(super) fn level(p: &Option<Hyper<f64>>, keep: &Option<Hyper<usize>>) -> Option<f64> {
    p.as_ref().map(|p| *p.get()).or(keep.is_none().then_some(DEFAULT_P)).filter(|&p| p < 1.0)
}

/// Words the limits of a filter.
pub(super) fn limits(p: &Option<Hyper<f64>>, keep: &Option<Hyper<usize>>) -> Vec<String> {
    let p = p.as_ref().map(wording::values).or(keep.is_none().then(|| DEFAULT_P.to_string()));
    let keep = keep.as_ref().map(|keep| format!("at most {} kept", wording::values(keep)));
    p.map(|p| format!("p below {p}")).into_iter().chain(keep).collect()
}

pub(super) fn problems(p: &Option<Hyper<f64>>, keep: &Option<Hyper<usize>>) -> Problems {
    let level = "give a p-value above 0 and at most 1";
    let p = p.iter().filter_map(|p| outside("p", p, |&p| 0.0 < p && p <= 1.0, level));
    let keep = keep.iter().filter_map(|k| outside("keep", k, |&k| k > 0, "keep 1 or more"));
    p.chain(keep).collect()
}

/// Returns the absolute z of each column, which is minus infinity for one with no variance.
fn z_scores(tile: ArrayView2<f64>, strata: &[Vec<usize>], labels: &[bool]) -> Vec<f64> {
    let mut excess = vec![0.0; tile.ncols()];
    let mut variance = excess.clone();
    let mut continuity = f64::INFINITY;
    for rows in strata {
        let n = rows.len() as f64;
        let cases = rows.iter().filter(|&&row| labels[row]).count() as f64;
        if cases == 0.0 || cases == n {
            continue;
        }
        let weight = if strata.len() == 1 { 1.0 } else { (n + 1.0).recip() };
        continuity = continuity.min(weight / 2.0);
        // The label rides through the sort in the last bit. Adding zero makes −0 equal to 0.
        let mark = |index: usize, x: f64| {
            f64::from_bits((x + 0.0).to_bits() & !1 | u64::from(labels[rows[index]]))
        };
        sorted_strips(tile, rows, mark, |first, sorted| {
            let (ranks, ties) = vectorised(
                #[inline(always)]
                || rank(sorted),
            );
            for lane in 0..LANES.min(tile.ncols() - first) {
                let spread = cases * (n - cases) / 12.0 * (n + 1.0 - ties[lane] / (n * (n - 1.0)));
                excess[first + lane] += weight * (ranks[lane] - cases * (n + 1.0) / 2.0);
                variance[first + lane] += weight * weight * spread;
            }
        });
    }
    let z = |(excess, variance): (f64, f64)| {
        if variance > 0.0 {
            (excess.abs() - continuity) / variance.sqrt()
        } else {
            f64::NEG_INFINITY
        }
    };
    excess.into_iter().zip(variance).map(z).collect()
}

/// Returns, for each lane, the sum of the cases' mid-ranks and `Σ (t³ − t)` over its runs of `t`
/// ties.
#[inline(always)]
fn rank(sorted: &[Lanes]) -> (Lanes, Lanes) {
    let [mut ranks, mut ties, mut run, mut run_cases] = [[0.0; LANES]; 4];
    let mut previous = [1; LANES];
    for (index, values) in sorted.iter().enumerate() {
        for lane in 0..LANES {
            let bits = values[lane].to_bits();
            let case = if bits & 1 == 1 { 1.0 } else { 0.0 };
            let tied = bits & !1 == previous[lane];
            let before = if tied { run[lane] } else { 0.0 };
            let cases = if tied { run_cases[lane] } else { 0.0 };
            // One more tie lifts the run's mid-rank by a half.
            ranks[lane] += 0.5 * cases + case * (index as f64 + 1.0 - 0.5 * before);
            ties[lane] += 3.0 * before * (before + 1.0);
            (run[lane], run_cases[lane], previous[lane]) = (before + 1.0, cases + case, bits & !1);
        }
    }
    (ranks, ties)
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeptFeatures {
    pub width: usize,
    /// These are in ascending order.
    pub kept: Vec<usize>,
}

impl KeptFeatures {
    /// Returns the step that keeps the `passing` features with the highest `scores`, at most `keep`
    /// of them and at least one.
    pub(super) fn highest(
        scores: &[f64],
        passing: usize,
        keep: &Option<Hyper<usize>>,
    ) -> FittedStep {
        let count = passing.min(keep.as_ref().map_or(usize::MAX, |keep| *keep.get())).max(1);
        let mut kept: Vec<usize> = (0..scores.len()).collect();
        if count < kept.len() {
            kept.select_nth_unstable_by(count, |&a, &b| {
                scores[b].total_cmp(&scores[a]).then(a.cmp(&b))
            });
            kept.truncate(count);
            kept.sort_unstable();
        }
        let rule = StepRule::KeptFeatures(Self { width: scores.len(), kept });
        FittedStep { rule, parameters: Parameters::None }
    }
}

impl Transform for KeptFeatures {
    fn apply(
        &self,
        _: ArrayView2<f64>,
        columns: Range<usize>,
        mut tile: ArrayViewMut2<f64>,
    ) -> usize {
        let place = |column| self.kept.partition_point(|&kept| kept < column);
        let kept = &self.kept[place(columns.start)..place(columns.end)];
        for mut row in tile.rows_mut() {
            for (to, from) in kept.iter().enumerate() {
                row[to] = row[from - columns.start];
            }
        }
        kept.len()
    }
}
