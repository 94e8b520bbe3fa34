//! Fills in path templates such as `{site}/{id}/gm.nii.gz`, whose braces name cohort columns.

/// The text before a pair of braces, and the name inside.
type Piece<'a> = (&'a str, &'a str);

/// Splits a template into its pieces and the text that follows the last pair of braces.
fn split(template: &str) -> Result<(Vec<Piece<'_>>, &str), String> {
    let unpaired = || format!("the braces in `{template}` do not pair up around a column's name");
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((before, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').ok_or_else(unpaired)?;
        if before.contains('}') || name.contains('{') || name.trim().is_empty() {
            return Err(unpaired());
        }
        pieces.push((before, name.trim()));
        rest = after;
    }
    if rest.contains('}') { Err(unpaired()) } else { Ok((pieces, rest)) }
}

/// The columns that a template names.
pub fn columns(template: &str) -> Result<Vec<&str>, String> {
    Ok(split(template)?.0.into_iter().map(|(_, name)| name).collect())
}

/// Replaces each column's name with what `cell` returns for it, and fails if a cell is missing.
/// Braces within a cell's own text are not expanded.
pub fn fill<'a>(template: &str, cell: impl Fn(&str) -> Option<&'a str>) -> Result<String, String> {
    let (pieces, end) = split(template)?;
    let mut path = String::new();
    for (before, name) in pieces {
        path += before;
        path += cell(name).ok_or_else(|| format!("`{name}` is missing, so there is no path"))?;
    }
    Ok(path + end)
}

/// Fills in a template that may name no column other than `{site}`.
pub fn fill_site(template: &str, site: &str) -> Result<String, String> {
    fill(template, |name| (name == "site").then_some(site))
}

pub fn names_site(template: &str) -> bool {
    columns(template).is_ok_and(|names| names.contains(&"site"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_not_expanded_again() {
        let cell = |name: &str| (name == "id").then_some("{site}");
        assert_eq!(fill("a/{id}.nii", cell).unwrap(), "a/{site}.nii");
        assert!(fill("{scan}", cell).unwrap_err().contains("`scan` is missing"));
        for unpaired in ["{id", "id}", "{}", "{{id}}"] {
            assert!(columns(unpaired).is_err(), "{unpaired}");
        }
    }
}
