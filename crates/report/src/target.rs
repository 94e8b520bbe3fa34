//! What is predicted, the metrics that score it, and the words for both.

use itertools::Itertools;
use serde_json::Value;

use crate::results::{Results, entries, items, spelt, texts};
use crate::text::{estimate, names};

pub enum Target<'a> {
    TwoClasses {
        cases: Class,
        controls: Class,
    },
    Classes(Vec<&'a str>),
    /// This is the name of the cohort's column.
    Number(&'a str),
}

pub struct Class {
    /// This is the label's value if that is a word, and otherwise the class's role, such as "cases".
    name: String,
    has_own_name: bool,
    /// A class without a name of its own goes by its contrast's, if that has one.
    contrast: Option<String>,
    /// Who belongs to the class, as in "`diagnosis` = `1`".
    pub rule: String,
}

/// A column of `summary.tsv`. Its interval is in `statistics/metrics.tsv`.
#[derive(Clone, Copy)]
pub struct Metric {
    pub column: &'static str,
    /// The name as it stands inside a sentence.
    pub name: &'static str,
    /// The name as it stands above a table's column.
    pub heading: &'static str,
    /// An error has no such value, as guessing scores whatever the target's spread makes it.
    pub chance: Option<f64>,
    /// Whether it is in the target's unit, and better when lower.
    pub is_error: bool,
    pub has_interval: bool,
}

impl Metric {
    const fn new(column: &'static str, name: &'static str, heading: &'static str) -> Self {
        Self { column, name, heading, chance: None, is_error: false, has_interval: false }
    }

    const fn with_chance(self, chance: f64) -> Self {
        Self { chance: Some(chance), has_interval: true, ..self }
    }

    const fn error(self) -> Self {
        Self { is_error: true, has_interval: true, ..self }
    }

    /// Returns the name after "a" or "an".
    pub fn with_article(self) -> String {
        let sounds_like_a_vowel = self.name.starts_with(['A', 'R']);
        format!("{} {}", if sounds_like_a_vowel { "an" } else { "a" }, self.name)
    }

    /// An error is printed to three significant digits, and any other score to two decimals.
    pub fn print(self, value: Option<f64>, interval: Option<[f64; 2]>) -> String {
        estimate(value, interval, self.decimals(value))
    }

    pub fn decimals(self, value: Option<f64>) -> usize {
        let size = value.filter(|value| self.is_error && *value > 0.0);
        size.map_or(2, |size| (2.0 - size.log10().floor()) as usize)
    }
}

impl<'a> Target<'a> {
    /// `recorded` is the `target` of an entry in `run.json`. Without one, the target is the two
    /// classes of the `contrast`, which is empty for the cohort's own.
    pub fn of(results: &'a Results, recorded: &'a Value, contrast: &str) -> Self {
        let cohort = &results.workflow()["cohort"];
        let block =
            if contrast.is_empty() { cohort } else { &results.workflow()["contrasts"][contrast] };
        let label = block["label"].as_str().or(cohort["label"].as_str()).unwrap_or_default();
        match recorded["kind"].as_str() {
            Some("number") => Self::Number(recorded["column"].as_str().unwrap_or_default()),
            Some("classes") => Self::Classes(texts(&recorded["classes"]).collect()),
            _ => Self::TwoClasses {
                cases: Class::of("cases", contrast, label, &block["case"]),
                controls: Class::of("controls", contrast, label, &block["control"]),
            },
        }
    }

    /// Returns the metrics in the order in which tables show them.
    pub fn metrics(&self) -> Vec<Metric> {
        let accuracy = Metric::new("balanced_accuracy", "balanced accuracy", "Balanced accuracy");
        let auc = Metric::new("auc", "AUC", "AUC").with_chance(0.5);
        match self {
            Self::TwoClasses { .. } => vec![
                accuracy.with_chance(0.5),
                Metric::new("sensitivity", "sensitivity", "Sens."),
                Metric::new("specificity", "specificity", "Spec."),
                auc,
            ],
            Self::Classes(classes) => {
                vec![accuracy.with_chance((classes.len() as f64).recip()), auc]
            }
            Self::Number(_) => vec![
                Metric::new("mae", "mean absolute error", "MAE").error(),
                Metric::new("rmse", "root mean squared error", "RMSE").error(),
                Metric::new("r", "correlation", "r").with_chance(0.0),
                Metric::new("r2", "R²", "R²").with_chance(0.0),
            ],
        }
    }

    /// Returns the scores that mix the sites.
    pub fn pooled_metrics(&self) -> Vec<Metric> {
        match self {
            Self::Number(_) => vec![Metric::new("pooled_r", "pooled correlation", "Pooled r")],
            _ => vec![
                Metric::new(
                    "pooled_balanced_accuracy",
                    "pooled balanced accuracy",
                    "Pooled bal. acc.",
                ),
                Metric::new("pooled_auc", "pooled AUC", "Pooled AUC"),
            ],
        }
    }

    /// Returns the metric that a workflow spells so.
    pub fn metric(&self, spelling: &str) -> Option<Metric> {
        self.metrics().into_iter().find(|metric| metric.column == spelling.replace('-', "_"))
    }

    /// Tells whether knowing the site can raise a score: it tells which classes are absent there.
    pub fn lets_site_earn(&self, metric: Metric) -> bool {
        matches!(self, Self::Classes(_)) && metric.column != "auc"
    }

    /// Returns a short name for a table's cell.
    pub fn name(&self) -> String {
        match self {
            Self::TwoClasses { cases, controls } => {
                match cases.contrast.as_ref().or(controls.contrast.as_ref()) {
                    Some(contrast) => contrast.clone(),
                    None => format!("{} / {}", cases.name, controls.name),
                }
            }
            Self::Classes(classes) => classes.join(" / "),
            Self::Number(column) => (*column).to_owned(),
        }
    }

    /// Returns what a model does with the target, as an infinitive and in the past tense.
    pub fn task(&self) -> [String; 2] {
        let (verbs, object) = match self {
            Self::TwoClasses { cases, controls } => {
                (["tell", "told"], format!("{} from {}", cases.in_prose(), controls.in_prose()))
            }
            Self::Classes(classes) => (["tell", "told"], names(classes.iter().copied()) + " apart"),
            Self::Number(column) => (["predict", "predicted"], format!("`{column}`")),
        };
        verbs.map(|verb| format!("{verb} {object}"))
    }

    /// Returns the words that except, from the means over sites, the score that pools them instead.
    pub fn except_pooled(&self) -> &'static str {
        if let Self::Number(_) = self { " other than R²" } else { "" }
    }

    /// Returns what a model does that works, to follow its name.
    pub fn succeeds(&self) -> String {
        match self {
            Self::Number(column) => format!("predicts `{column}`"),
            _ => "tells the classes apart".to_owned(),
        }
    }

    /// Returns the name of a `group` of the result tables, which list two classes by their roles.
    pub fn group<'s>(&'s self, group: &'s str) -> &'s str {
        match (self, group) {
            (Self::TwoClasses { cases, .. }, "cases") => &cases.name,
            (Self::TwoClasses { controls, .. }, "controls") => &controls.name,
            _ => group,
        }
    }
}

impl Class {
    fn of(role: &str, contrast: &str, label: &str, rule: &Value) -> Self {
        let values = items(&rule["values"]).iter().map(spelt).collect_vec();
        let quoted = values.iter().map(|value| format!("`{value}`")).join(" or ");
        let by_label = (!values.is_empty()).then(|| format!("`{label}` = {quoted}"));
        let conditions =
            entries(&rule["where"]).map(|(column, value)| format!("`{column}` {}", spelt(value)));
        let conditions = conditions.collect_vec();
        let is_word = |value: &String| value.chars().filter(|c| c.is_alphabetic()).count() > 1;
        let has_own_name =
            (1..=2).contains(&values.len()) && values.iter().all(is_word) && conditions.is_empty();
        Self {
            name: if has_own_name { values.join(" or ") } else { role.to_owned() },
            has_own_name,
            contrast: (!has_own_name && !contrast.is_empty()).then(|| contrast.to_owned()),
            rule: by_label.into_iter().chain(conditions).join(" and "),
        }
    }

    pub fn in_prose(&self) -> String {
        match &self.contrast {
            Some(contrast) => format!("the {} of `{contrast}`", self.name),
            None if self.has_own_name => format!("`{}`", self.name),
            None => self.name.clone(),
        }
    }
}
