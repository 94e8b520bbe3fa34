//! Paths in which cohort columns stand in braces.

/// The text before a pair of braces, and the name inside.
type Piece<'a> = (&'a str, &'a str);

/// The pieces, then the text after the last.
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

/// The path, or why there is none. Braces in a cell stay as they are.
pub fn fill<'a>(template: &str, cell: impl Fn(&str) -> Option<&'a str>) -> Result<String, String> {
    let (pieces, end) = split(template)?;
    let mut path = String::new();
    for (before, name) in pieces {
        path += before;
        path += cell(name).ok_or_else(|| format!("`{name}` is missing, so there is no path"))?;
    }
    Ok(path + end)
}

/// A path in which only `{site}` may stand.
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
