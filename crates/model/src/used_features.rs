//! This module holds which of a modality's features a model uses, and what they stand for.

use std::ops::Range;

use ndarray::{ArrayViewMut2, s};
use orchestrator_imaging::Layout;
use orchestrator_learn::source::Source;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SavedSchema {
    Names(Vec<String>),
    Image(Layout),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsedFeatures {
    #[serde(rename = "meaning")]
    pub schema: SavedSchema,
    /// These are the runs of features that are used, in ascending order.
    runs: Vec<Range<usize>>,
}

impl SavedSchema {
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Names(names) => names.clone(),
            Self::Image(layout) => layout.names(),
        }
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Names(names) => names.len(),
            Self::Image(layout) => layout.width(),
        }
    }
}

impl UsedFeatures {
    /// `kept` is ascending.
    pub fn new(schema: SavedSchema, kept: &[usize]) -> Self {
        Self { schema, runs: runs(kept).collect() }
    }

    pub fn kept(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().cloned().flatten()
    }

    pub fn count(&self) -> usize {
        self.runs.iter().map(Range::len).sum()
    }

    /// Gives each feature its entry of `values`, or 0 if it is not used.
    pub fn spread(&self, values: impl IntoIterator<Item = f32>) -> Vec<f32> {
        let mut all = vec![0.0; self.schema.width()];
        self.kept().zip(values).for_each(|(feature, value)| all[feature] = value);
        all
    }
}

fn runs(ascending: &[usize]) -> impl Iterator<Item = Range<usize>> {
    ascending.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len())
}

/// These are some columns of a source. They hold each of its covariance matrices whole.
pub struct Picked<'a> {
    pub source: &'a dyn Source,
    /// These are in ascending order.
    pub columns: Vec<usize>,
}

impl Source for Picked<'_> {
    fn width(&self) -> usize {
        self.columns.len()
    }

    fn has_gaps(&self) -> bool {
        self.source.has_gaps()
    }

    fn covariances(&self) -> Vec<Range<usize>> {
        let place = |column| self.columns.partition_point(|&picked| picked < column);
        self.source.covariances().iter().map(|all| place(all.start)..place(all.end)).collect()
    }

    fn read(&self, rows: &[usize], columns: Range<usize>, mut tile: ArrayViewMut2<f64>) {
        let mut filled = 0;
        for run in runs(&self.columns[columns]) {
            let places = filled..filled + run.len();
            filled = places.end;
            self.source.read(rows, run, tile.slice_mut(s![.., places]));
        }
    }
}
