//! Chooses a modality's features by the globs of its `columns` and `drop`.

use globset::GlobSet;
use orchestrator_task::Failure;

use super::globs;

pub struct ColumnChoice {
    /// The globs of `columns` come first, and there are `wanted` of them.
    globs: GlobSet,
    wanted: usize,
}

impl ColumnChoice {
    pub fn new(columns: &[String], drop: &[String]) -> Result<Self, Failure> {
        Ok(Self { globs: globs(&[columns, drop].concat(), true)?, wanted: columns.len() })
    }

    /// Returns `None` for a column that is left out, and otherwise whether `columns` names it. It
    /// also sets the flag in `matched` of each glob that matches.
    pub fn judge(&self, name: &str, matched: &mut [bool]) -> Option<bool> {
        // `globs` makes two of each pattern.
        let hits: Vec<usize> = self.globs.matches(name).into_iter().map(|hit| hit / 2).collect();
        hits.iter().for_each(|&hit| matched[hit] = true);
        let is_dropped = hits.iter().any(|&hit| hit >= self.wanted);
        (!is_dropped && (self.wanted == 0 || !hits.is_empty())).then_some(!hits.is_empty())
    }
}
