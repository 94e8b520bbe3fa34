//! The `[effects.NAME]` blocks.

use orchestrator_learn::covariates::Covariates;
use orchestrator_tables::casefold_code;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::{Block, List};
use crate::data::{Source, TargetBlock};
use crate::images::ImageModality;
use crate::limits::MOST_PERMUTATIONS;
use crate::{Keyed, UncheckedWorkflow};

/// Tests each feature of one modality for a difference between two classes, or for a trend with a
/// number.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Effects {
    pub modality: String,
    /// The `[contrast.NAME]` whose classes are compared. By default they are the cohort's.
    #[serde(default)]
    pub contrast: Option<String>,
    /// A `[target.NAME]` that is a number, or a numeric column of the cohort, whose effect is estimated
    /// in place of the classes'.
    #[serde(default)]
    pub target: Option<String>,
    /// The block that `target` named. The loader fills it in, and puts its column into `target`.
    #[serde(skip)]
    pub predicted: Option<TargetBlock>,
    /// The cohort columns, or terms such as `spline(age)`, that the effect is adjusted for. Site is always a term.
    #[serde(default)]
    pub covariates: List<String>,
    /// The sites that take part. By default all do.
    #[serde(default)]
    pub sites: Option<List<String>>,
    /// How many permutations give the family-wise p-values. With 0, findings are judged by their
    /// false discovery rate.
    #[serde(default = "usual_permutations")]
    pub permutations: usize,
    /// Lets neighbouring features support each other: `tfce` for voxels and vertices, and `nbs` for
    /// the edges of a network.
    #[serde(default)]
    pub cluster: Option<Cluster>,
    /// The |t| that an edge must exceed to be part of a network under `nbs`. Default: 3.
    #[serde(default)]
    pub threshold: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cluster {
    Tfce,
    Nbs,
}

fn usual_permutations() -> usize {
    1000
}

impl Effects {
    /// Returns the name of the contrast whose classes are compared, which is empty for the cohort's
    /// own. An effect of a number has none.
    pub fn question(&self) -> Option<&str> {
        self.target.is_none().then(|| self.contrast.as_deref().unwrap_or_default())
    }

    /// Returns the number whose effect is estimated. A bare column is a target without conditions.
    pub fn number(&self) -> Option<TargetBlock> {
        let bare = |column| TargetBlock { column, classes: None, among: Default::default() };
        self.predicted.clone().or_else(|| self.target.clone().map(bare))
    }

    pub fn involves(&self, site: &str) -> bool {
        let is_site = |own: &String| casefold_code(own) == casefold_code(site);
        self.sites.as_ref().is_none_or(|sites| sites.iter().any(is_site))
    }

    /// Yields the covariates besides site.
    pub fn terms(&self) -> impl Iterator<Item = &String> {
        self.covariates.iter().filter(|name| *name != "site")
    }

    /// Returns the cohort columns that the covariates read, besides site.
    pub fn covariate_columns(&self) -> Vec<String> {
        let covariates = Covariates::from(self.covariates.to_vec());
        covariates.columns().iter().filter(|name| *name != "site").cloned().collect()
    }

    pub fn network_threshold(&self) -> Option<f64> {
        (self.cluster == Some(Cluster::Nbs)).then(|| self.threshold.unwrap_or(3.0))
    }

    fn check(
        &self,
        workflow: &UncheckedWorkflow,
        modalities: &[&str],
        contrasts: &[&str],
        block: &mut Block,
    ) {
        block.refers("modality", "modality", std::slice::from_ref(&self.modality), modalities);
        block.refers("contrast", "contrast", self.contrast.as_slice(), contrasts);
        Covariates::from(self.covariates.to_vec())
            .problems()
            .for_each(|text| block.note("covariates", text));
        let cohort = &workflow.data.cohort;
        block.refuse(
            self.question() == Some("") && cohort.case.is_none() && !cohort.table.is_empty(),
            "",
            "nothing says who is a case; add `label`, `case` and `control` to [cohort], or name a `contrast` or a `target`",
        );
        block.refuse(
            self.target.is_some() && self.contrast.is_some(),
            "target",
            "an effect is of a `contrast` or of a `target`; remove one",
        );
        if let Some(target) =
            self.target.as_ref().filter(|target| self.covariate_columns().contains(target))
        {
            block.note(
                "covariates",
                format!("`{target}` is the target, so nothing of it would be left; remove it"),
            );
        }
        block.refuse(
            self.predicted.as_ref().is_some_and(|own| own.classes.is_some()),
            "target",
            "this target has several classes; compare two of them with a `contrast`",
        );
        block.refuse(
            self.sites.as_ref().is_some_and(|sites| sites.is_empty()),
            "sites",
            "the list is empty; name a site, or remove `sites`",
        );
        block.refuse(
            self.permutations > MOST_PERMUTATIONS,
            "permutations",
            format!("the limit is {MOST_PERMUTATIONS}"),
        );
        block.refuse(
            (1..19).contains(&self.permutations),
            "permutations",
            "no p-value could reach 0.05; give at least 19, or 0 for the false discovery rate alone",
        );
        block.refuse(
            self.cluster.is_some() && self.permutations == 0,
            "cluster",
            "clusters are tested by permutation; remove `permutations = 0`",
        );
        match self.threshold {
            Some(_) if self.cluster != Some(Cluster::Nbs) => {
                block.note("threshold", "it needs `cluster = \"nbs\"`; remove it")
            }
            Some(t) => block.refuse(
                !(t > 0.0 && t.is_finite()),
                "threshold",
                "give a t above 0, such as 3",
            ),
            None => {}
        }
        if let Some((cluster, modality)) =
            self.cluster.zip(workflow.data.modalities.get(&self.modality))
        {
            let image =
                if let Source::Image(image) = &modality.source { Some(&**image) } else { None };
            let suited = image.and_then(suited_cluster);
            let (has, remedy) = match suited {
                Some(Cluster::Tfce) => ("voxels or vertices", "write `tfce`"),
                Some(Cluster::Nbs) => ("edges", "write `nbs`"),
                None => ("no neighbours", "remove `cluster`"),
            };
            let name = &self.modality;
            let cause = if suited.is_some() {
                format!("the features of `{name}` are {has}")
            } else {
                format!("the features of `{name}` have {has}")
            };
            block.refuse(suited != Some(cluster), "cluster", format!("{cause}; {remedy}"));
        }
    }
}

/// Returns the cluster statistic that a modality's features allow.
fn suited_cluster(image: &ImageModality) -> Option<Cluster> {
    match image {
        _ if image.is_network() => Some(Cluster::Nbs),
        ImageModality::Voxels(_) => Some(Cluster::Tfce),
        ImageModality::OfVoxels(block) if block.keys.atlas.atlas.is_none() => Some(Cluster::Tfce),
        _ => None,
    }
}

/// Returns what is wrong with the blocks, each as a cause and a remedy.
pub(crate) fn problems(
    workflow: &UncheckedWorkflow,
    modalities: &[&str],
    contrasts: &[&str],
) -> Keyed {
    let mut found = Vec::new();
    for (name, effects) in &workflow.effects {
        effects.check(
            workflow,
            modalities,
            contrasts,
            &mut Block { path: ["effects", name], found: &mut found },
        );
    }
    found
}

/// Returns the cohort columns that the blocks read.
pub fn columns(workflow: &UncheckedWorkflow) -> Keyed {
    let mut found = Vec::new();
    for (name, effects) in &workflow.effects {
        let mut block = Block { path: ["effects", name], found: &mut found };
        effects.covariate_columns().iter().for_each(|column| block.note("covariates", column));
        effects.target.iter().for_each(|column| block.note("target", column));
    }
    found
}
