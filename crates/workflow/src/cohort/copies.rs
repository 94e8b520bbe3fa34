//! Detects a column that merely repeats the label in other codes.
//!
//! Such a column has one value for one class, and a few other values for the other class, as a
//! column of subtypes does. Sites may code it differently, so each site is judged alone and the
//! evidence is then added up.

use serde::{Deserialize, Serialize};

/// In a copy, one class has a single code, and the other has at most this many.
const MAX_CODES: usize = 6;

/// How strongly some subjects suggest that a column copies the label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Support {
    /// The number of subjects in each class who have the same code as an earlier subject. Each of
    /// them could have shown that the column is no copy.
    repeats: [usize; 2],
    /// The number of subjects in the smaller class.
    minority: usize,
}

impl Support {
    /// Weighs one site's pairs of label and cell. Returns `None` if they show that the column is no
    /// copy.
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
        let repeats = [0, 1].map(|class| counts[class] - codes[class].len());
        Some(if minority == 0 { Self::default() } else { Self { repeats, minority } })
    }

    /// Tells whether the evidence that a column copies the label is beyond chance, given that
    /// `columns` columns were examined. Either all sites must agree, or one large site must leave
    /// no doubt.
    pub fn convicts(sites: &[Option<Self>], columns: usize) -> bool {
        // Each repeat about halves the chance of a false alarm.
        let needed = 8 + (columns / 50).checked_ilog2().unwrap_or(0) as usize;
        let sum = |part: fn(&Self) -> usize| sites.iter().flatten().map(part).sum::<usize>();
        let all_agree = sites.iter().all(Option::is_some)
            && sum(Self::all_repeats) >= needed
            && sum(|site| site.minority) >= needed / 2;
        all_agree
            || sites
                .iter()
                .flatten()
                .any(|site| site.all_repeats() >= 2 * needed && site.minority >= needed)
    }

    /// Tells whether each of the two classes has some value more than once at a site.
    pub fn repeats_in_both(sites: &[Option<Self>]) -> bool {
        (0..2).all(|class| sites.iter().flatten().any(|site| site.repeats[class] > 0))
    }

    fn all_repeats(&self) -> usize {
        self.repeats.iter().sum()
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
