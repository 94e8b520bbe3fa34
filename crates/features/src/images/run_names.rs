//! Matches the names of a subject's runs with a pattern, with their confounds and with each other.

use itertools::Itertools;

use super::bids;
use super::find::{NotFound, RunPaths};

/// Gives each image the table whose name differs from the other tables' as its own name does from
/// the other images'. A table that belongs to no image, or to several, puts all pairs in doubt.
pub(super) fn pair(
    images: &[(String, String)],
    tables: &[(String, String)],
) -> Result<Vec<RunPaths>, NotFound> {
    let holds = |whole: &str, part: &str| {
        let is_apart = |c: Option<char>| c.is_none_or(|c| !c.is_ascii_digit());
        !part.is_empty()
            && whole.match_indices(part).any(|(at, _)| {
                is_apart(whole[..at].chars().next_back())
                    && is_apart(whole[at + part.len()..].chars().next())
            })
    };
    let owner = |(_, part): &(String, String)| {
        let is_alike = |(_, own): &(String, String)| holds(own, part) || holds(part, own);
        let same = images.iter().position(|(_, own)| own == part);
        let number =
            |part: &str| part.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok();
        let differ = number(part).zip(number(&images[0].1)).is_some_and(|(a, b)| a != b);
        let only = (images.len() == 1 && tables.len() == 1 && !differ).then_some(0);
        same.or(only).or(images.iter().positions(is_alike).exactly_one().ok())
    };
    let owners: Option<Vec<usize>> = tables.iter().map(owner).collect();
    let Some(owners) = owners.filter(|owners| owners.iter().all_unique()) else {
        let list = |paths: &[(String, String)]| paths.iter().map(|(path, _)| path).join(", ");
        return Err(NotFound::Unreadable(format!(
            "the runs {} do not pair up with the confounds {}; name them in two lists",
            list(images),
            list(tables)
        )));
    };
    let run = |(at, (image, _)): (usize, &(String, String))| {
        let table = owners.iter().position(|&owner| owner == at).map(|at| tables[at].0.clone());
        (image.clone(), table.map(Some).ok_or_else(|| format!("no confounds table: for {image}")))
    };
    Ok(images.iter().enumerate().map(run).collect())
}

/// Returns the template that the names of a subject's images state, if they state one.
pub(super) fn common_template(runs: &[RunPaths]) -> Result<Option<String>, NotFound> {
    let stated = runs.iter().filter_map(|(path, _)| Some((bids::template(path)?, path)));
    match &stated.unique_by(|(name, _)| name.clone()).collect_vec()[..] {
        [(_, first), (_, second), ..] => Err(NotFound::Unreadable(format!(
            "{first} and {second} are in different templates, so they are not runs of one \
             measurement; spell out the `space-` in the path"
        ))),
        templates => Ok(templates.first().map(|(name, _)| name.clone())),
    }
}

/// Returns what lies between the text before `pattern`'s first star and after its last, if `name`
/// matches.
pub(super) fn starred(pattern: &str, name: &str) -> Option<String> {
    let mut pieces = pattern.split('*');
    let middle = name.strip_prefix(pieces.next()?)?.strip_suffix(pieces.next_back()?)?;
    pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))?;
    Some(middle.to_owned())
}
