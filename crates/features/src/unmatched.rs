//! Reports the globs of `columns` and `drop` that match no feature.

use itertools::Itertools;

use crate::context::Context;
use crate::notes::Notes;

/// Each glob of `columns` or `drop` comes with its key, and with whether it matched at some site.
pub(super) fn report_unmatched(
    context: Context,
    name: &str,
    patterns: &[((&str, String), bool)],
    notes: &mut Notes,
) {
    let matched = patterns
        .iter()
        .filter(|(_, matched)| *matched)
        .map(|(pattern, _)| pattern)
        .collect::<std::collections::HashSet<_>>();
    for (key, pattern) in patterns
        .iter()
        .map(|(pattern, _)| pattern)
        .filter(|pattern| !matched.contains(pattern))
        .unique()
    {
        match *key {
            "drop" => {
                notes.warnings.push(format!("In {name}, no column matches `{pattern}` in `drop`."))
            }
            _ => notes.problems.push(format!(
                "{}: there is no column `{pattern}`; correct or remove it",
                context.workflow.locate(&["modality", name, key])
            )),
        }
    }
}
