//! Tells a column that only spells the label in other codes.
//!
//! Such a column has one value for one class, and a few others for the other class, as a column of
//! subtypes has. Sites may code it differently, so each is judged alone and the verdicts are summed.

use serde::{Deserialize, Serialize};

/// The most codes that the other class may have.
const MAX_CODES: usize = 6;

/// How strongly some subjects suggest that a column copies the label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Support {
    /// Subjects who repeat an earlier subject's code, and could each have refuted it.
    repeats: usize,
    /// Subjects of the smaller class.
    minority: usize,
}

impl Support {
    /// From one site's labels and cells; `None` if they show that the column is no copy.
    pub fn of<T: PartialEq>(cells: impl Iterator<Item = (bool, T)>) -> Option<Self> {
        let (mut codes, mut counts) = ([Vec::new(), Vec::new()], [0, 0]);
        for (is_case, cell) in cells {
            let class = usize::from(is_case);
            if codes[1 - class].contains(&cell) {
                return None;
            }
            if !codes[class].contains(&cell) {
                codes[class].push(cell);
            }
            if codes[class].len() > MAX_CODES || codes.iter().all(|codes| codes.len() > 1) {
                return None;
            }
            counts[class] += 1;
        }
        let minority = counts[0].min(counts[1]);
        let repeats = counts[0] + counts[1] - codes[0].len() - codes[1].len();
        Some(if minority == 0 { Self::default() } else { Self { repeats, minority } })
    }

    /// Whether the sites' verdicts on one column, among `columns` that were screened, are beyond
    /// chance: all sites agree, or a large one leaves no doubt.
    pub fn convicts(sites: &[Option<Self>], columns: usize) -> bool {
        // Each repeat about halves the chance of a false alarm.
        let needed = 8 + (columns / 50).checked_ilog2().unwrap_or(0) as usize;
        let sum = |part: fn(&Self) -> usize| sites.iter().flatten().map(part).sum::<usize>();
        let all_agree = sites.iter().all(Option::is_some)
            && sum(|site| site.repeats) >= needed
            && sum(|site| site.minority) >= needed / 2;
        all_agree
            || sites
                .iter()
                .flatten()
                .any(|site| site.repeats >= 2 * needed && site.minority >= needed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convicts(subjects: usize, cell: impl Fn(usize) -> usize) -> bool {
        Support::convicts(&[Support::of((0..subjects).map(|at| (at % 2 == 0, cell(at))))], 1)
    }

    #[test]
    fn codes_are_copies_but_strong_measurements_are_not() {
        assert!(convicts(20, |at| 2 - at % 2));
        assert!(convicts(20, |at| if at % 2 == 0 { 1 + at % 3 } else { 0 }));
        assert!(!convicts(20, |at| 100 * (at % 2) + at));
        assert!(!convicts(20, |at| (at + usize::from(at == 7)) % 2));
        assert!(!convicts(20, |_| 0));
        assert!(!convicts(4, |at| at % 2));
    }
}
