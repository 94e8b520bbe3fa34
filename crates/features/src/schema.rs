//! Says what a modality's features stand for, and how the sites' columns line up.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_imaging::Layout;
use orchestrator_tables::{casefold, quote_some};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FeatureSchema {
    /// These are a table's columns, which sites may have in any order.
    Columns(Vec<String>),
    /// An array has this many columns.
    Numbered(usize),
    Image(Layout),
}

impl FeatureSchema {
    pub fn width(&self) -> usize {
        match self {
            Self::Columns(names) => names.len(),
            Self::Numbered(width) => *width,
            Self::Image(layout) => layout.width(),
        }
    }

    /// An array's are its column numbers, from 0.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Columns(names) => names.clone(),
            Self::Numbered(width) => (0..*width).map(|column| column.to_string()).collect(),
            Self::Image(layout) => layout.names(),
        }
    }

    pub fn is_covariances(&self) -> bool {
        matches!(self, Self::Image(Layout::Covariances(_)))
    }

    /// Says why two sets of features cannot stand in one matrix, if they cannot.
    pub fn disagreement(&self, other: &Self) -> Option<String> {
        match (self, other) {
            (Self::Columns(ours), Self::Columns(theirs)) => {
                let folded: std::collections::HashSet<String> =
                    theirs.iter().map(|name| casefold(name)).collect();
                let only_ours =
                    ours.iter().filter(|name| !folded.contains(&casefold(name))).collect_vec();
                (2 * (ours.len() - only_ours.len()) < ours.len().max(theirs.len())).then(|| {
                    format!(
                        "they share fewer than half of their columns: one has {} and the other {}; `rename` one's, or choose the \
                         `columns` that both have",
                        quote_some(ours.iter().take(3)),
                        quote_some(theirs.iter().take(3))
                    )
                })
            }
            (Self::Numbered(ours), Self::Numbered(theirs)) => {
                (ours != theirs).then(|| format!("one has {ours} columns and the other {theirs}"))
            }
            (Self::Image(ours), Self::Image(theirs)) => ours.disagreement(theirs),
            _ => Some(
                "they are different kinds of modality; give all sites the same `kind`".to_owned(),
            ),
        }
    }
}

/// These are the features of all sites together.
pub(super) struct Alignment {
    pub schema: Arc<FeatureSchema>,
    /// For each site whose columns are not simply the whole's, this says where each is in the
    /// whole, if at all.
    pub positions: Vec<Option<Vec<Option<usize>>>>,
}

impl Alignment {
    /// Columns are matched by name, in the order of `fixed` or else of their first appearance.
    pub fn of(sites: &[&Arc<FeatureSchema>], fixed: Option<&[String]>) -> Self {
        let of_sites = sites.iter().flat_map(|schema| match schema.as_ref() {
            FeatureSchema::Columns(names) => names.as_slice(),
            _ => &[],
        });
        let is_table = matches!(sites[0].as_ref(), FeatureSchema::Columns(_));
        if !is_table || (fixed.is_none() && sites.iter().all_equal()) {
            return Self { schema: sites[0].clone(), positions: vec![None; sites.len()] };
        }
        let mut whole = IndexMap::new();
        for name in fixed.into_iter().flatten().chain(of_sites.filter(|_| fixed.is_none())) {
            whole.entry(casefold(name)).or_insert_with(|| name.clone());
        }
        let place = |schema: &&Arc<FeatureSchema>| {
            Some(schema.names().iter().map(|name| whole.get_index_of(&casefold(name))).collect())
        };
        let positions = sites.iter().map(place).collect();
        Self { schema: Arc::new(FeatureSchema::Columns(whole.into_values().collect())), positions }
    }
}
