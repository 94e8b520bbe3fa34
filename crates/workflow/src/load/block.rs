//! Gives a block its type, and finds every key in it that is wrong.
//!
//! Serde stops at the first fault and, inside a tagged enum, forgets where it was. So the faulty
//! key is found by cutting the block short until the fault goes away; it is then mended or
//! removed, and the block is tried again.

use orchestrator_tables::nearest;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Key;

/// The most faults that are looked for in one block.
const MAX_FAULTS: usize = 20;

/// Deserialises a block after mending or removing its faulty keys, and lists the faults by their
/// keys within the block. The value is `None` if the block is still invalid, as when a required key
/// had to be removed.
pub(super) fn typed<T: DeserializeOwned>(mut block: Value) -> (Option<T>, Vec<(Key, String)>) {
    let faults =
        mend(&mut block, &|block| T::deserialize(block).err().map(|error| error.to_string()));
    (T::deserialize(&block).ok(), faults)
}

fn mend(block: &mut Value, fault: &dyn Fn(&Value) -> Option<String>) -> Vec<(Key, String)> {
    let mut faults: Vec<(Key, String)> = Vec::new();
    while let Some(message) = fault(block).filter(|_| faults.len() < MAX_FAULTS) {
        let names = quoted(&message);
        let is_missing = message.starts_with("missing field");
        let mut key = culprit(block, &|cut| fault(cut).as_ref() == Some(&message));
        if is_missing && faults.iter().any(|(key, _)| key.iter().any(|part| part == names[0])) {
            break;
        }
        let is_tag =
            node(block, &key).get("kind").and_then(Value::as_str) == names.first().copied();
        if message.starts_with("unknown variant") && is_tag {
            key.push("kind".to_owned());
        }
        let is_unknown = message.starts_with("unknown ") && !names.is_empty();
        let near = is_unknown.then(|| nearest(names[0], names[1..].iter().copied())).flatten();
        faults.push((key.clone(), reword(&message, &names, near)));
        if is_missing {
            break;
        }
        if let Some(near) = near.filter(|_| message.starts_with("unknown variant")) {
            *node(block, &key) = near.into();
            continue;
        }
        // The whole list is removed, since removing one entry would shift the positions that later
        // faults are reported at.
        while key.pop_if(|part| part.parse::<usize>().is_ok()).is_some() {}
        let Some((name, Value::Object(table))) = key.pop().map(|name| (name, node(block, &key)))
        else {
            break;
        };
        let removed = table.shift_remove(&name);
        if let (Some(near), Some(value)) = (near, removed) {
            table.entry(near).or_insert(value);
        }
    }
    faults
}

/// Finds the key that causes a fault. At each level, it keeps ever more of the keys until the fault
/// `arises`, and then descends into the last key that it kept.
fn culprit(block: &Value, arises: &dyn Fn(&Value) -> bool) -> Key {
    let mut key = Key::new();
    let mut block = block.clone();
    loop {
        let children: Vec<String> = match node(&mut block, &key) {
            Value::Object(table) => table.keys().filter(|&name| name != "kind").cloned().collect(),
            Value::Array(entries) => (0..entries.len()).map(|at| at.to_string()).collect(),
            _ => return key,
        };
        let cut_to = |count: usize| {
            let mut cut = block.clone();
            match node(&mut cut, &key) {
                Value::Object(table) => {
                    table.retain(|name, _| name == "kind" || children[..count].contains(name))
                }
                Value::Array(entries) => entries.truncate(count),
                _ => {}
            }
            cut
        };
        let counts: Vec<usize> = (0..children.len()).collect();
        let needed = counts.partition_point(|&count| !arises(&cut_to(count)));
        let Some(last) = needed.checked_sub(1) else { return key };
        block = cut_to(needed);
        key.push(children[last].clone());
    }
}

/// Returns the value at `key`. If there is none, it returns the deepest value on the way there.
fn node<'a>(value: &'a mut Value, key: &[String]) -> &'a mut Value {
    let Some((name, rest)) = key.split_first() else { return value };
    match name.parse::<usize>() {
        Ok(at) if value.get(at).is_some() => node(&mut value[at], rest),
        _ if value.get(name).is_some() => node(&mut value[name], rest),
        _ => value,
    }
}

fn quoted(message: &str) -> Vec<&str> {
    message.split('`').skip(1).step_by(2).collect()
}

/// Rewrites serde's message in the terms of a workflow. `names` are the names that the message
/// quotes.
fn reword(message: &str, names: &[&str], near: Option<&str>) -> String {
    let unknown = |what: &str| match (near, &names[1..]) {
        (Some(near), _) => format!("unknown {what} `{}`; did you mean `{near}`?", names[0]),
        (None, []) => format!("unknown {what} `{}`; remove it", names[0]),
        (None, known) => format!("unknown {what} `{}`; use one of {}", names[0], known.join(", ")),
    };
    if message.starts_with("unknown field `") {
        return unknown("key");
    }
    if message.starts_with("unknown variant `") {
        return unknown("value");
    }
    if message.starts_with("missing field `") {
        return format!("the key `{}` is missing; add it", names[0]);
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.to_owned();
    };
    let expected = match expected {
        "usize" | "u64" | "u32" | "u16" | "u8" => "a whole number from 0 up, without quotes",
        "isize" | "i64" | "i32" => "a whole number, without quotes",
        "f64" | "f32" => "a number, without quotes",
        "a boolean" => "true or false, without quotes",
        "a string" => "a text in quotes",
        "a sequence" => "a list in square brackets",
        _ if expected == "a map" || expected.contains("struct ") || expected.contains("enum ") => {
            "a table of keys"
        }
        other => other,
    };
    let found = found.trim_start_matches("invalid type: ").trim_start_matches("invalid value: ");
    let found = match found {
        "sequence" => "a list",
        "map" => "a table",
        other => other,
    };
    format!("expected {expected}, but found {found}")
}
