//! Parses TOML into untyped values, and records the line of every key.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Key, PLACEHOLDER, Problems, key};

/// Records where each key of a workflow is written, so that messages can point to it.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    file: String,
    /// The line of each key. An entry of a list has its index as the last part of its key.
    lines: HashMap<Key, usize>,
    /// Maps the section and name of an expanded model or modality to the block that it was made
    /// from.
    expanded: HashMap<(String, String), String>,
}

impl Origin {
    pub fn place(&self, line: usize) -> String {
        format!("{}:{line}", self.file)
    }

    pub fn expands(&mut self, section: &str, block: &str, into: &str) {
        self.expanded.insert((section.to_owned(), into.to_owned()), block.to_owned());
    }

    /// Returns the key as it is written in the file, before `each` was expanded.
    pub fn written(&self, key: &[String]) -> Key {
        let mut key = key.to_vec();
        if let [section, name, ..] = &mut key[..]
            && let Some(block) = self.expanded.get(&(section.clone(), name.clone()))
        {
            name.clone_from(block);
        }
        key
    }

    /// Returns the line of the key or, if the file does not set it, of the nearest enclosing table.
    pub fn line(&self, key: &[String]) -> usize {
        let key = self.written(key);
        (1..=key.len()).rev().find_map(|depth| self.lines.get(&key[..depth])).copied().unwrap_or(1)
    }

    /// Works like [`Origin::line`], but returns the line of the override if `site` overrides the
    /// key.
    pub fn line_at(&self, site: Option<&str>, inner: &[String]) -> usize {
        let Some(site) = site else { return self.line(inner) };
        let block_depth =
            if inner.first().is_some_and(|section| section == "cohort") { 1 } else { 2 };
        let depth = inner.len().min(block_depth + 1);
        let overrides = [inner.to_vec(), self.written(inner)]
            .map(|inner| [key(&["site", site]), inner].concat());
        let found = overrides.iter().find(|key| self.lines.contains_key(&key[..2 + depth]));
        self.line(found.map_or(inner, Vec::as_slice))
    }
}

pub(super) fn parse(file: &str, text: &str) -> Result<(Map<String, Value>, Origin), Problems> {
    let mut reader = Reader {
        breaks: text.match_indices('\n').map(|(at, _)| at).collect(),
        origin: Origin { file: file.to_owned(), ..Origin::default() },
        problems: Problems::default(),
        key: Key::new(),
    };
    let (table, errors) = DeTable::parse_recoverable(text);
    let mut last_line = 0;
    for error in errors {
        let line = reader.line(error.span().unwrap_or_default());
        // Only the first error on a line is reported, because any others follow from it.
        if std::mem::replace(&mut last_line, line) != line {
            let hint = hint(text.lines().nth(line - 1).unwrap_or_default());
            let place = reader.origin.place(line);
            reader
                .problems
                .push(format!("{place}: this is not valid TOML: {}{hint}", error.message()));
        }
    }
    if !reader.problems.0.is_empty() {
        return Err(reader.problems);
    }
    let root = reader.table(table.get_ref());
    reader.problems.or((root, reader.origin))
}

fn hint(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        "; type straight quotes in place of curly ones"
    } else if line.contains('\u{a0}') {
        "; the line has a non-breaking space, so type its spaces again"
    } else if line.contains('\\') {
        "; write paths with `/`"
    } else {
        ""
    }
}

struct Reader {
    breaks: Vec<usize>,
    origin: Origin,
    problems: Problems,
    key: Key,
}

impl Reader {
    fn line(&self, span: Range<usize>) -> usize {
        1 + self.breaks.partition_point(|&at| at < span.start)
    }

    fn table(&mut self, table: &DeTable) -> Map<String, Value> {
        let entries = table.iter().map(|(name, value)| {
            (name.get_ref().to_string(), self.entry(name.get_ref().to_string(), name.span(), value))
        });
        entries.collect()
    }

    fn entry(&mut self, name: String, span: Range<usize>, value: &Spanned<DeValue>) -> Value {
        let line = self.line(span);
        self.key.push(name);
        self.origin.lines.insert(self.key.clone(), line);
        let plain = match value.get_ref() {
            DeValue::String(text) => Some(text.as_ref().into()),
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Datetime(date) => Some(date.to_string().into()),
            DeValue::Integer(whole) => i128::from_str_radix(whole.as_str(), whole.radix())
                .ok()
                .and_then(Number::from_i128)
                .map(Value::Number),
            DeValue::Float(real) => {
                real.as_str().parse().ok().and_then(Number::from_f64).map(Value::Number)
            }
            DeValue::Array(entries) => {
                let entries = entries.iter().enumerate();
                Some(
                    entries
                        .map(|(at, entry)| self.entry(at.to_string(), entry.span(), entry))
                        .collect(),
                )
            }
            DeValue::Table(table) => Some(self.table(table).into()),
        };
        let fault = match &plain {
            None => Some("this number is too large or not finite"),
            Some(value) => (value == PLACEHOLDER).then_some("only you know this; replace \"TODO\""),
        };
        if let Some(fault) = fault {
            let (place, key) = (self.origin.place(line), self.key.join("."));
            self.problems.push(format!("{place}: {key}: {fault}"));
        }
        self.key.pop();
        plain.unwrap_or_default()
    }
}
