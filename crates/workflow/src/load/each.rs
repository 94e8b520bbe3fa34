//! Expands `{ each = [...] }` into one block for each combination of entries.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::limits;

/// Returns the named blocks that `block` expands into. The earlier a list is, the more slowly its
/// entries vary.
pub(super) fn expand(name: &str, block: &Value) -> Result<Vec<(String, Value)>, String> {
    let (mut done, mut open) = (Vec::new(), vec![(name.to_owned(), block.clone())]);
    while let Some((name, mut block)) = open.pop() {
        let Some(list) = first_list(&mut block) else {
            done.push((name, block));
            continue;
        };
        let entries = entries(list)?;
        if done.len() + open.len() + entries.len() > limits::BLOCKS {
            return Err(format!(
                "`each` makes more than the limit of {} blocks; shorten its lists",
                limits::BLOCKS
            ));
        }
        for (tag, entry) in entries.into_iter().rev() {
            let mut variant = block.clone();
            if let Some(list) = first_list(&mut variant) {
                *list = entry;
            }
            open.push((format!("{name}-{tag}"), variant));
        }
    }
    Ok(done)
}

/// Replaces each mention of `block` in `names` with an `each` over the block's `variants`, so that
/// a model is expanded along with its modality.
pub(super) fn follow(names: &mut Value, block: &str, variants: &[String]) {
    match names {
        Value::String(name) if name == block => {
            let tagged = variants
                .iter()
                .map(|variant| (variant[block.len() + 1..].to_owned(), json!(variant)));
            *names = json!({ "each": tagged.collect::<serde_json::Map<_, _>>() });
        }
        Value::Array(entries) => {
            entries.iter_mut().for_each(|entry| follow(entry, block, variants))
        }
        Value::Object(_) => {
            // The entries get their tags before they are replaced, so the tags come from the names
            // that the user wrote.
            let Ok(mut entries) = entries(names) else { return };
            entries.iter_mut().for_each(|(_, entry)| follow(entry, block, variants));
            *names = json!({ "each": entries.into_iter().collect::<serde_json::Map<_, _>>() });
        }
        _ => {}
    }
}

pub(super) fn first_list(value: &mut Value) -> Option<&mut Value> {
    if value.get("each").is_some() {
        return Some(value);
    }
    match value {
        Value::Array(entries) => entries.iter_mut().find_map(first_list),
        Value::Object(table) => table.values_mut().find_map(first_list),
        _ => None,
    }
}

/// Returns each entry of an `each`, with the tag that it adds to the block's name.
fn entries(list: &Value) -> Result<Vec<(String, Value)>, String> {
    if list.as_object().is_some_and(|table| table.len() > 1) {
        return Err(
            "`each` stands alone in place of a value, as in `atlas = { each = [...] }`".into()
        );
    }
    match &list["each"] {
        Value::Object(named) if !named.is_empty() => Ok(named.clone().into_iter().collect()),
        Value::Array(entries) if !entries.is_empty() => {
            let tagged = |full| entries.iter().map(|entry| tag(entry, full)).collect::<Vec<_>>();
            let tags = [tagged(false), tagged(true)]
                .into_iter()
                .find(|tags| {
                    tags.iter().map(|tag| tag.to_lowercase()).all_unique()
                        && tags.iter().all(|tag| (1..=60).contains(&tag.len()))
                })
                .unwrap_or_else(|| (1..=entries.len()).map(|number| number.to_string()).collect());
            Ok(tags.into_iter().zip(entries.iter().cloned()).collect())
        }
        _ => Err("`each` needs a list with at least one entry, or a table of named ones".into()),
    }
}

/// Makes a tag from a path's file stem, a table's `kind` or a plain value. With `full`, the tag is
/// made from everything in the entry, which separates entries whose short tags are equal.
fn tag(entry: &Value, full: bool) -> String {
    let words = |text: &str| {
        text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            .filter(|word| !word.is_empty())
            .join("_")
    };
    match entry {
        Value::String(text) if full => words(text),
        Value::String(path) => {
            let file = path.rsplit('/').next().unwrap_or(path);
            words(file.split('.').next().unwrap_or(file))
        }
        Value::Array(entries) if entries.is_empty() => "none".to_owned(),
        Value::Array(entries) => entries.iter().map(|entry| tag(entry, full)).join("+"),
        Value::Object(table) => match table.get("kind") {
            Some(kind) if !full => tag(kind, full),
            _ => table.values().map(|value| tag(value, full)).join("_"),
        },
        scalar => scalar.to_string(),
    }
}
