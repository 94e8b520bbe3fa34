//! The scores of one evaluation, by model.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::error::Error;
use crate::results::{Record, Records, Results, entries};
use crate::target::{Metric, Target};
use crate::text::SIGNIFICANT;

/// How many models a figure with a panel or a colour for each has room for.
const FEATURED: usize = 9;

/// The schemes are ordered by how much they say about an unseen site, the most telling first.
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
    /// The name of the contrast or the target, which is empty for the cohort's own question.
    pub contrast: &'a str,
    pub target: Target<'a>,
    /// This is what was tuned and tested.
    pub metric: Metric,
    pub permutations: usize,
    /// Whether a larger site counts more in a mean over sites.
    pub weighs_sites: bool,
    /// Whether the leading model is the workflow's `primary`.
    pub has_primary: bool,
    /// The index of the model that the run chose to lead with.
    leader: usize,
    /// These are in the workflow's order.
    pub models: Vec<Model<'a>>,
    pub baselines: Vec<Model<'a>>,
    /// The baselines that were scored on the leading model's people, each with its words.
    beside_leader: Vec<(&'a str, &'a str)>,
}

pub struct Model<'a> {
    pub name: &'a str,
    pub headline: Score<'a>,
    /// There is one of these for each training set and test site.
    pub cells: Vec<Score<'a>>,
}

/// A row of `summary.tsv`, with its row of `statistics/metrics.tsv`.
#[derive(Clone, Copy)]
pub struct Score<'a> {
    pub summary: Record<'a>,
    detail: Option<Record<'a>>,
}

impl<'a> Score<'a> {
    /// Reads a column of either table.
    pub fn number(&self, column: &str) -> Option<f64> {
        match self.detail {
            _ if self.summary.has(column) => self.summary.number(column),
            detail => detail?.number(column),
        }
    }

    pub fn interval(&self, name: &str) -> Option<[f64; 2]> {
        self.detail?.interval(name)
    }

    pub fn test(&self) -> &'a str {
        self.summary.text("test")
    }
}

impl<'a> Evaluation<'a> {
    /// The evaluations that have the primary model come first. Among them, the one that says most
    /// about an unseen site leads.
    pub fn all(results: &'a Results) -> Result<Vec<Self>, Error> {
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
        let mut evaluations = Vec::new();
        for name in results.summary.rows().map(|row| row.text("evaluation")).unique() {
            let declared = &results.workflow()["evaluations"][name];
            let ran = &results.run["evaluations"][name];
            let setting = |key| ran[key].as_str().or(declared[key].as_str()).unwrap_or_default();
            let mut own = models(&results.summary, name);
            // A fusion without one of its members has no details, and a figure of its own.
            if own.iter().any(|model| model.headline.detail.is_some()) {
                own.retain(|model| model.headline.detail.is_some());
            }
            let Some(leader) = own.iter().position(|model| ran["leading"] == model.name) else {
                continue;
            };
            let target = Target::of(results, &ran["target"], setting("contrast"));
            let unknown = || results.unknown(format!("a metric, `{}`,", setting("metric")));
            evaluations.push(Self {
                name,
                scheme: match setting("scheme") {
                    "leave-one-site-out" => Scheme::LeaveOneSiteOut,
                    "transfer" => Scheme::Transfer,
                    "holdout" => Scheme::Holdout,
                    "pooled" => Scheme::Pooled,
                    "within-site" => Scheme::WithinSite,
                    _ => Scheme::Unknown,
                },
                contrast: ran["target"]["name"].as_str().unwrap_or(setting("contrast")),
                metric: target.metric(setting("metric")).ok_or_else(unknown)?,
                target,
                permutations: ran["permutations"].as_u64().unwrap_or(0) as usize,
                weighs_sites: setting("site_weights") == "size",
                has_primary: results.workflow()["primary"] == own[leader].name,
                leader,
                models: own,
                baselines: models(&results.baselines, name),
                beside_leader: entries(&ran["baselines"])
                    .filter_map(|(name, words)| Some((name, words.as_str()?)))
                    .collect(),
            });
        }
        evaluations.sort_by_key(|evaluation| (!evaluation.has_primary, evaluation.scheme));
        Ok(evaluations)
    }

    /// The name of the scheme, as a heading.
    pub fn scheme_name(&self) -> &'static str {
        match self.scheme {
            Scheme::LeaveOneSiteOut => "Leave one site out",
            Scheme::Transfer => "Transfer between sites",
            Scheme::Holdout => "Hold-out",
            Scheme::Pooled => "Pooled cross-validation",
            Scheme::WithinSite => "Within sites",
            Scheme::Unknown => "Evaluation",
        }
    }

    pub fn leader(&self) -> &Model<'a> {
        &self.models[self.leader]
    }

    /// Whether [`Self::leader`] was picked from several models for its score.
    pub fn leader_was_picked(&self) -> bool {
        !self.has_primary && self.models.len() > 1
    }

    /// A model's headline in the evaluation's metric.
    pub fn score(&self, model: &Model) -> Option<f64> {
        model.headline.number(self.metric.column)
    }

    /// The interval of a model's headline in a metric. For a leader that was picked for this very
    /// score, it allows for the choice.
    pub fn interval(&self, model: &Model, metric: Metric) -> Option<[f64; 2]> {
        // A baseline that knows only the site scores exactly chance, whoever is sampled.
        let is_baseline = self.baselines.iter().any(|baseline| baseline.name == model.name);
        let score = model.headline.number(metric.column);
        if is_baseline && score.zip(metric.chance).is_some_and(|(a, b)| (a - b).abs() < 1e-9) {
            return None;
        }
        let was_picked = metric.column == self.metric.column
            && self.leader_was_picked()
            && model.name == self.leader().name;
        let simultaneous = was_picked.then(|| model.headline.interval("simultaneous")).flatten();
        simultaneous.or_else(|| model.headline.interval(metric.column))
    }

    /// A model's permutation p-value, corrected for the number of models unless it is the primary one.
    pub fn p_value(&self, model: &Model) -> Option<f64> {
        let is_planned =
            self.models.len() == 1 || (self.has_primary && model.name == self.leader().name);
        model.headline.number(if is_planned { "p_value" } else { "p_corrected" })
    }

    /// Whether a model does better than chance. The permutation test decides, and the interval where
    /// there were too few permutations to reach significance. This is `None` without either.
    pub fn beats_chance(&self, model: &Model) -> Option<bool> {
        let can_pass = (self.permutations + 1) as f64 * SIGNIFICANT >= 1.0;
        let by_test = self.p_value(model).filter(|_| can_pass).map(|p| p <= SIGNIFICANT);
        by_test.or_else(|| {
            let mut metrics = [self.metric].into_iter().chain(self.target.metrics());
            let metric = metrics.find(|metric| metric.chance.is_some())?;
            let metric =
                if self.target.lets_site_earn(metric) { self.adjusted_metric() } else { metric };
            Some(self.interval(model, metric)?[0] > metric.chance?)
        })
    }

    /// The metric of the score that is left beyond the confounds.
    pub fn adjusted_metric(&self) -> Metric {
        let column = match self.target {
            Target::TwoClasses { .. } => self.metric.column,
            Target::Classes(_) => "auc",
            Target::Number(_) => "r",
        };
        self.target.metric(column).unwrap_or(self.metric)
    }

    /// The score that figures compare with: chance, or for an error the first baseline's.
    pub fn reference(&self) -> Option<f64> {
        self.metric.chance.or_else(|| self.score(self.baselines_of_leader().first()?.0))
    }

    /// The leading model comes first, and then the others from the best down.
    pub fn ranked(&self) -> Vec<&Model<'a>> {
        let merit = |model: &Model| match self.score(model) {
            _ if model.name == self.leader().name => f64::INFINITY,
            Some(score) if self.metric.is_error => -score,
            score => score.unwrap_or(f64::NEG_INFINITY),
        };
        self.models.iter().sorted_by(|a, b| merit(b).total_cmp(&merit(a))).collect()
    }

    /// Returns every model or, if they are too many, the best.
    pub fn featured(&self) -> Vec<&Model<'a>> {
        if self.models.len() <= FEATURED {
            return self.models.iter().collect();
        }
        self.ranked().into_iter().take(FEATURED).collect()
    }

    /// Returns a caption's sentence on how the `shown` models were selected from all.
    pub fn selection(&self, shown: usize) -> String {
        match self.models.len() {
            all if shown == 1 && all > 1 && self.has_primary => {
                " The primary model is shown.".to_owned()
            }
            all if shown < all && self.has_primary => {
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

    /// Returns the baselines that were scored on the people of [`Self::leader`], each with its words.
    pub fn baselines_of_leader(&self) -> Vec<(&Model<'a>, &'a str)> {
        let find = |name: &str| self.baselines.iter().find(|baseline| baseline.name == name);
        // With one site, knowing it is no rival.
        let telling = self
            .beside_leader
            .iter()
            .filter(|own| self.has_sites() || !own.0.starts_with("site-only"));
        telling.filter_map(|&(name, words)| Some((find(name)?, words))).collect()
    }

    /// Whether some baselines were scored on other people than those of [`Self::leader`].
    pub fn has_other_baselines(&self) -> bool {
        self.baselines
            .iter()
            .any(|own| self.beside_leader.iter().all(|(name, _)| *name != own.name))
    }

    /// Returns the leading model's row of a table that has one for each evaluation and model.
    pub fn leader_row<'t>(&self, table: &'t Records) -> Option<Record<'t>> {
        table.matching(&[("evaluation", self.name), ("model", self.leader().name)]).pop()
    }

    /// Returns a model's score at each test site. For transfer, that is the mean of the models that
    /// were trained at the other sites.
    pub fn by_test(&self, model: &Model<'a>) -> IndexMap<&'a str, f64> {
        let mut sums = IndexMap::<_, (f64, f64)>::new();
        for cell in &model.cells {
            let is_diagonal =
                self.scheme == Scheme::Transfer && cell.summary.text("train") == cell.test();
            if let Some(score) = cell.number(self.metric.column).filter(|_| !is_diagonal) {
                let (sum, count) = sums.entry(cell.test()).or_default();
                (*sum, *count) = (*sum + score, *count + 1.0);
            }
        }
        sums.into_iter().map(|(test, (sum, count))| (test, sum / count)).collect()
    }

    /// Whether it spans several sites. A hold-out may train at sites that it does not test.
    pub fn has_sites(&self) -> bool {
        self.scheme == Scheme::Holdout || self.tests().len() > 1
    }

    /// The sites, or named sets, that were tested.
    pub fn tests(&self) -> Vec<&'a str> {
        self.models.iter().flat_map(|model| &model.cells).map(Score::test).unique().collect()
    }
}
