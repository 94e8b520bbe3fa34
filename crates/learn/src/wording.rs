//! This module describes how a step, a learner or a fusion is described in the methods section of a
//! paper.

use serde::Serialize;

use crate::hyper::{Hyper, Value};

/// This is a phrase without a full stop, in which each `[ref]` stands for the next of `references`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wording {
    pub text: String,
    pub references: Vec<&'static str>,
}

impl Wording {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), references: Vec::new() }
    }

    /// Adds a citation at the present end of the text.
    pub fn citing(mut self, reference: &'static str) -> Self {
        self.references.push(reference);
        self.then(" [ref]")
    }

    pub fn then(mut self, more: impl AsRef<str>) -> Self {
        self.text += more.as_ref();
        self
    }

    pub fn then_if(self, applies: bool, more: impl AsRef<str>) -> Self {
        if applies { self.then(more) } else { self }
    }

    /// Adds " with a, b and c", if there are any settings.
    pub fn with(self, settings: impl IntoIterator<Item = String>) -> Self {
        let settings = listed(settings, "and");
        self.then_if(!settings.is_empty(), format!(" with {settings}"))
    }

    /// Adds `more` if a switch is on, and says so if the inner loop decides that.
    pub fn then_switched(self, switch: &Hyper<bool>, on: bool, more: &str) -> Self {
        let [may, may_not] = [on, !on].map(|value| switch.values().contains(&value));
        self.then_if(may, more).then_if(may && may_not, " if the inner loop chose so")
    }
}

/// Joins items as in "a, b or c".
pub fn listed(items: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    match &items.into_iter().collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] => only.clone(),
        [earlier @ .., last] => format!("{} {conjunction} {last}", earlier.join(", ")),
    }
}

/// Lists the user's names, each between backticks.
pub fn names(names: &[String]) -> String {
    listed(names.iter().map(|name| format!("`{name}`")), "and")
}

/// Gives the values that a hyperparameter may take.
pub fn values<T: Value>(hyper: &Hyper<T>) -> String {
    match hyper {
        Hyper::Range { min, max } => format!("{min} to {max}"),
        _ => listed(hyper.values().iter().map(T::to_string), "or"),
    }
}
