//! How the faults of a workflow or a cohort are collected and worded.

use std::fmt;

use itertools::Itertools;
use orchestrator_tables::{casefold, nearest, quote_some};

/// Everything that is wrong with the input, each with its place, cause and remedy.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<String>);

impl Problems {
    pub fn push(&mut self, problem: impl ToString) {
        self.0.push(problem.to_string());
    }

    /// Returns the value of `result`. If it is an error, records it and returns `None`.
    pub fn note<T>(&mut self, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    /// Returns `value` if no problem was recorded, and otherwise the problems.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 200;
        let distinct: Vec<&str> = self.0.iter().map(String::as_str).unique().collect();
        if let [only] = distinct[..] {
            return f.write_str(only);
        }
        write!(f, "{} problems", distinct.len())?;
        distinct.iter().take(SHOWN).try_for_each(|problem| write!(f, "\n  {problem}"))?;
        if distinct.len() > SHOWN {
            write!(f, "\n  and {} more", distinct.len() - SHOWN)?;
        }
        Ok(())
    }
}

/// Returns a hint for an unknown name: "did you mean …?" if a known name is close, and otherwise a
/// list of the known names.
pub fn suggest<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(name, known.clone()) {
        Some(near) if casefold(near) == casefold(name) => format!("it is spelled `{near}`"),
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("there are {}", quote_some(known)),
    }
}
