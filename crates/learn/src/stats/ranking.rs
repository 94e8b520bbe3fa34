//! This module computes what follows from the order of decision values: ROC and precision-recall
//! curves, average precision, and the placement values of DeLong, DeLong and Clarke-Pearson (1988).

#[derive(Clone, Debug)]
pub struct Ranking {
    /// These are the cases and controls at or above each distinct value, from the highest down.
    above: Vec<(f64, f64)>,
    cases: f64,
    controls: f64,
    /// For each subject, this holds the share of the other class that they are in the right order
    /// with, ties counting a half. Either class's mean is the area under the ROC curve.
    pub placements: Vec<f64>,
}

impl Ranking {
    /// Ranks pairs of whether a subject is a case, and their decision value. It needs both classes.
    pub fn of(scored: &[(bool, f64)]) -> Option<Self> {
        let cases = scored.iter().filter(|(case, _)| *case).count() as f64;
        let controls = scored.len() as f64 - cases;
        if cases * controls == 0.0 {
            return None;
        }
        let mut order: Vec<usize> = (0..scored.len()).collect();
        order.sort_unstable_by(|&a, &b| scored[b].1.total_cmp(&scored[a].1));
        let mut placements = vec![0.0; scored.len()];
        let mut above = Vec::with_capacity(scored.len());
        let mut before = (0.0, 0.0);
        for tied in order.chunk_by(|&a, &b| scored[a].1 == scored[b].1) {
            let tied_cases = tied.iter().filter(|&&index| scored[index].0).count() as f64;
            let after = (before.0 + tied_cases, before.1 + tied.len() as f64 - tied_cases);
            for &index in tied {
                placements[index] = match scored[index].0 {
                    true => 1.0 - (before.1 + after.1) / (2.0 * controls),
                    false => (before.0 + after.0) / (2.0 * cases),
                };
            }
            above.push(after);
            before = after;
        }
        Some(Self { above, cases, controls, placements })
    }

    /// Returns the precision of chance.
    pub fn case_share(&self) -> f64 {
        self.cases / (self.cases + self.controls)
    }

    /// Returns `Σ (recallₖ − recallₖ₋₁) precisionₖ` over distinct thresholds.
    pub fn average_precision(&self) -> f64 {
        let (mut sum, mut found) = (0.0, 0.0);
        for &(cases, controls) in &self.above {
            sum += (cases - found) * cases / (cases + controls);
            found = cases;
        }
        sum / self.cases
    }

    /// Returns the highest sensitivity at a false-positive rate; tied values make a straight
    /// segment.
    pub fn sensitivity_at(&self, false_positive_rate: f64) -> f64 {
        let allowed = false_positive_rate * self.controls;
        let next = self.above.partition_point(|&(_, controls)| controls <= allowed + ROUNDING);
        let Some(to) = self.above.get(next) else { return 1.0 };
        let from = next.checked_sub(1).map_or((0.0, 0.0), |last| self.above[last]);
        (from.0 + (to.0 - from.0) * (allowed - from.1) / (to.1 - from.1)) / self.cases
    }

    /// Returns the precision at the highest threshold that finds a case and reaches `recall`.
    pub fn precision_at(&self, recall: f64) -> f64 {
        let needed = (recall * self.cases - ROUNDING).clamp(1.0, self.cases);
        let (cases, controls) = self.above[self.above.partition_point(|point| point.0 < needed)];
        cases / (cases + controls)
    }
}

/// Lets a share such as 0.29 of 100 count as the whole number that it stands for.
const ROUNDING: f64 = 1e-9;
