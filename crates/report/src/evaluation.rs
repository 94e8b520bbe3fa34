//! The scores of one evaluation, by model.

use std::cmp::Ordering;
use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::records::{Record, Records};
use crate::results::Results;

/// How many models a figure with a panel or a colour for each has room for.
const FEATURED: usize = 9;

/// From the scheme that says most about an unseen site to the one that says least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scheme {
    LeaveOneSiteOut,
    Transfer,
    Holdout,
    Pooled,
    WithinSite,
    Unknown,
}

pub struct Evaluation<'a> {
    pub name: &'a str,
    pub scheme: Scheme,
    /// Empty for the cohort's own question.
    pub contrast: &'a str,
    /// The column that holds what was tuned and tested.
    pub metric: &'static str,
    /// Whether a larger site counts more in a mean over sites.
    pub weighs_sites: bool,
    /// The workflow's `primary` model, if this evaluation has it.
    pub primary: Option<&'a str>,
    /// In the workflow's order; never empty.
    pub models: Vec<Model<'a>>,
    pub baselines: Vec<Model<'a>>,
}

pub struct Model<'a> {
    pub name: &'a str,
    pub headline: Score<'a>,
    /// The other rows: one for each training set and test site.
    pub cells: Vec<Score<'a>>,
}

/// A row of `summary.tsv`, with its row of `statistics/metrics.tsv`.
#[derive(Clone, Copy)]
pub struct Score<'a> {
    pub summary: Record<'a>,
    detail: Option<Record<'a>>,
}

impl<'a> Score<'a> {
    pub fn number(&self, column: &str) -> Option<f64> {
        self.summary.number(column).or_else(|| self.detail?.number(column))
    }

    pub fn interval(&self, name: &str) -> Option<[f64; 2]> {
        // Site alone scores exactly a half at each site, whoever is sampled.
        self.detail.filter(|row| !row.text("model").starts_with("site-only"))?.interval(name)
    }

    pub fn test(&self) -> &'a str {
        self.summary.text("test")
    }
}

impl<'a> Evaluation<'a> {
    /// Those that have the primary model come first, and of them the one that bears most on an
    /// unseen site.
    pub fn all(results: &'a Results) -> Vec<Self> {
        let key = |row: &Record<'a>| ["evaluation", "model", "train", "test"].map(|c| row.text(c));
        let details: HashMap<_, _> = results.metrics.rows().map(|row| (key(&row), row)).collect();
        let models = |table: &'a Records, evaluation: &str| -> Vec<Model<'a>> {
            let mut by_model = IndexMap::<_, Vec<_>>::new();
            for summary in table.matching(&[("evaluation", evaluation)]) {
                let detail = details.get(&key(&summary)).copied();
                by_model.entry(summary.text("model")).or_default().push(Score { summary, detail });
            }
            let model = |(name, mut cells): (_, Vec<Score<'a>>)| {
                let headline = cells.remove(cells.iter().rposition(|cell| cell.test() == "all")?);
                Some(Model { name, headline, cells })
            };
            by_model.into_iter().filter_map(model).collect()
        };
        let evaluation = |name: &'a str| {
            let declared = &results.workflow()["evaluations"][name];
            let ran = &results.run["evaluations"][name];
            let setting = |key| ran[key].as_str().or(declared[key].as_str()).unwrap_or_default();
            let mut own = models(&results.summary, name);
            // A fusion without one of its members has no details, and a figure of its own.
            if own.iter().any(|model| model.headline.detail.is_some()) {
                own.retain(|model| model.headline.detail.is_some());
            }
            Self {
                name,
                scheme: match setting("scheme") {
                    "leave-one-site-out" => Scheme::LeaveOneSiteOut,
                    "transfer" => Scheme::Transfer,
                    "holdout" => Scheme::Holdout,
                    "pooled" => Scheme::Pooled,
                    "within-site" => Scheme::WithinSite,
                    _ => Scheme::Unknown,
                },
                contrast: setting("contrast"),
                metric: if setting("metric") == "auc" { "auc" } else { "balanced_accuracy" },
                weighs_sites: setting("site_weights") == "size",
                primary: results.workflow()["primary"]
                    .as_str()
                    .filter(|&primary| own.iter().any(|model| model.name == primary)),
                models: own,
                baselines: models(&results.baselines, name),
            }
        };
        let names = results.summary.rows().map(|row| row.text("evaluation")).unique();
        let evaluations = names.map(evaluation).filter(|evaluation| !evaluation.models.is_empty());
        evaluations
            .sorted_by_key(|evaluation| (evaluation.primary.is_none(), evaluation.scheme))
            .collect()
    }

    /// For the middle of a sentence.
    pub fn metric_name(&self) -> &'static str {
        if self.metric == "auc" { "AUC" } else { "balanced accuracy" }
    }

    /// The model that the report leads with: the primary one, or else the best.
    pub fn leader(&self) -> &Model<'a> {
        self.models.iter().min_by(|a, b| self.by_rank(a, b)).expect("an evaluation has a model")
    }

    /// Whether [`Self::leader`] was picked from several models for its score.
    pub fn leader_was_picked(&self) -> bool {
        self.primary.is_none() && self.models.len() > 1
    }

    /// The interval of a model's headline in `column`. For a leader that was picked for this very
    /// score, it allows for the choice.
    pub fn interval(&self, model: &Model, column: &str) -> Option<[f64; 2]> {
        let was_picked =
            column == self.metric && self.leader_was_picked() && model.name == self.leader().name;
        model.headline.interval(if was_picked { "simultaneous" } else { column })
    }

    /// The primary model comes first, and then the others from the best down.
    pub fn ranked(&self) -> Vec<&Model<'a>> {
        self.models.iter().sorted_by(|a, b| self.by_rank(a, b)).collect()
    }

    fn by_rank(&self, a: &Model, b: &Model) -> Ordering {
        let score = |model: &Model| match Some(model.name) == self.primary {
            true => f64::INFINITY,
            false => model.headline.number(self.metric).unwrap_or(-1.0),
        };
        score(b).total_cmp(&score(a))
    }

    /// Every model or, if they are too many, the best.
    pub fn featured(&self) -> Vec<&Model<'a>> {
        if self.models.len() <= FEATURED {
            return self.models.iter().collect();
        }
        self.ranked().into_iter().take(FEATURED).collect()
    }

    /// For a caption: how `shown` models relate to all.
    pub fn selection(&self, shown: usize) -> String {
        match self.models.len() {
            all if shown == 1 && all > 1 && self.primary.is_some() => {
                " The primary model is shown.".to_owned()
            }
            all if shown < all && self.primary.is_some() => {
                format!(
                    " The primary model and the best {} of the {} others are shown.",
                    shown - 1,
                    all - 1
                )
            }
            2 if shown == 1 => " The better of 2 models is shown.".to_owned(),
            all if shown == 1 && all > 1 => format!(" The best of {all} models is shown."),
            all if shown < all => format!(" The best {shown} of {all} models are shown."),
            _ => String::new(),
        }
    }

    /// This evaluation's rows of `table`, for the featured models in their order.
    pub fn featured_rows(&self, table: &'a Records) -> Vec<Record<'a>> {
        let own = table.matching(&[("evaluation", self.name)]);
        let mut by_model = own.into_iter().into_group_map_by(|row| row.text("model"));
        self.featured().iter().filter_map(|model| by_model.remove(model.name)).flatten().collect()
    }

    /// The baseline of this name is scored on the people of [`Self::leader`].
    pub fn baseline(&self, name: &str) -> Option<&Score<'a>> {
        self.baselines.iter().find(|model| model.name == name).map(|model| &model.headline)
    }

    /// A model's score at each test site; for transfer, the mean of the other sites' models there.
    pub fn by_test(&self, model: &Model<'a>) -> IndexMap<&'a str, f64> {
        let mut sums = IndexMap::<_, (f64, f64)>::new();
        for cell in &model.cells {
            let is_diagonal =
                self.scheme == Scheme::Transfer && cell.summary.text("train") == cell.test();
            if let Some(score) = cell.number(self.metric).filter(|_| !is_diagonal) {
                let (sum, count) = sums.entry(cell.test()).or_default();
                (*sum, *count) = (*sum + score, *count + 1.0);
            }
        }
        sums.into_iter().map(|(test, (sum, count))| (test, sum / count)).collect()
    }

    /// The sites, or named sets, that were tested.
    pub fn tests(&self) -> Vec<&'a str> {
        self.models.iter().flat_map(|model| &model.cells).map(Score::test).unique().collect()
    }
}
