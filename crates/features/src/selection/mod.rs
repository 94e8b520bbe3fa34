//! Reads some subjects' features in place from the sites' matrices.

mod stripes;

use std::ops::Range;

use bytes::Bytes;
use indexmap::IndexSet;
use ndarray::ArrayViewMut2;
use orchestrator_learn::pipeline::SourceShape;
use orchestrator_learn::source::Source;
use orchestrator_task::{Artifact, Failure};
use serde::{Deserialize, Serialize};

use super::column_map::{ColumnSpan, read_spans, within};
use super::modality::Modality;
use super::part::{FeatureRow, Shape};

/// A tile takes too little of a row for the processor to foresee the next, so it is told of the row
/// that is this far ahead.
const AHEAD: usize = 4;

/// This says where a task finds its features among its inputs. Row `i` is the `i`th selected
/// subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// There is one block for each modality, and they stand side by side.
    blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Block {
    width: usize,
    covariances: bool,
    has_gaps: bool,
    /// These are the distinct ways in which sites' columns become the block's.
    maps: Vec<Vec<ColumnSpan>>,
    /// Each part has its index among the inputs, its shape, and the index of its map.
    parts: Vec<(usize, Shape, usize)>,
    /// For each subject, this holds a part and a row in it.
    rows: Vec<(usize, usize)>,
}

impl Selection {
    /// `subjects` have all the modalities.
    pub(super) fn of(modalities: &[&Modality], subjects: &[usize]) -> (Self, Vec<Artifact>) {
        let mut inputs = IndexSet::new();
        let blocks = modalities.iter().map(|modality| {
            let (mut used, mut maps, mut has_gaps) = (IndexSet::new(), IndexSet::new(), false);
            let rows = subjects.iter().map(|&subject| {
                let place = modality.places[subject].expect("a selected subject has the modality");
                has_gaps |= place.has_gaps;
                (used.insert_full((place.site, place.part)).0, place.row)
            });
            let rows = rows.collect();
            let parts = used.into_iter().map(|(site, part)| {
                let (site, part) = (&modality.sites[site], modality.sites[site].parts[part]);
                (inputs.insert_full(part.artifact).0, part.shape, maps.insert_full(&site.spans).0)
            });
            Block {
                width: modality.width(),
                covariances: modality.schema.is_covariances(),
                has_gaps,
                parts: parts.collect(),
                maps: maps.into_iter().cloned().collect(),
                rows,
            }
        });
        (Self { blocks: blocks.collect() }, inputs.into_iter().collect())
    }

    pub fn width(&self) -> usize {
        self.blocks.iter().map(|block| block.width).sum()
    }

    /// Tells whether a selected cell is missing.
    pub fn has_gaps(&self) -> bool {
        self.blocks.iter().any(|block| block.has_gaps)
    }

    pub fn shape(&self) -> SourceShape {
        SourceShape {
            width: self.width(),
            has_gaps: self.has_gaps(),
            has_covariances: self.has_covariances(),
        }
    }

    pub fn has_covariances(&self) -> bool {
        self.blocks.iter().any(|block| block.covariances)
    }

    /// `inputs` are the contents of the artifacts that [`super::Dataset::select`] returned. Copies nothing.
    pub fn open<'a>(&'a self, inputs: &'a [Bytes]) -> Result<Box<dyn Source + 'a>, Failure> {
        let mut start = 0;
        let blocks = self.blocks.iter().map(|block| {
            start += block.width;
            block.open(inputs, start - block.width)
        });
        Ok(Box::new(OpenSelection {
            selection: self,
            blocks: blocks.collect::<Result<_, Failure>>()?,
        }))
    }
}

impl Block {
    /// `start` is the block's first column in the selection.
    fn open<'a>(&'a self, inputs: &'a [Bytes], start: usize) -> Result<OpenBlock<'a>, Failure> {
        let parts = self.parts.iter().map(|&(input, shape, map)| {
            let bytes = inputs
                .get(input)
                .ok_or_else(|| Failure::system("a task lacks some of its features"))?;
            Ok((shape.rows(bytes)?.collect::<Vec<_>>(), &self.maps[map][..]))
        });
        let parts = parts.collect::<Result<Vec<_>, Failure>>()?;
        let rows = self.rows.iter().map(|&(part, row)| (parts[part].0[row], parts[part].1));
        Ok(OpenBlock {
            columns: start..start + self.width,
            covariances: self.covariances,
            rows: rows.collect(),
        })
    }
}

struct OpenSelection<'a> {
    selection: &'a Selection,
    blocks: Vec<OpenBlock<'a>>,
}

struct OpenBlock<'a> {
    columns: Range<usize>,
    covariances: bool,
    rows: Vec<(FeatureRow<'a>, &'a [ColumnSpan])>,
}

impl Source for OpenSelection<'_> {
    fn width(&self) -> usize {
        self.selection.width()
    }

    fn has_gaps(&self) -> bool {
        self.selection.has_gaps()
    }

    fn covariances(&self) -> Vec<Range<usize>> {
        self.blocks
            .iter()
            .filter(|block| block.covariances)
            .map(|block| block.columns.clone())
            .collect()
    }

    fn read(&self, rows: &[usize], columns: Range<usize>, mut tile: ArrayViewMut2<f64>) {
        for block in &self.blocks {
            let (start, end) =
                (columns.start.max(block.columns.start), columns.end.min(block.columns.end));
            if start >= end {
                continue;
            }
            let own = start - block.columns.start..end - block.columns.start;
            for (place, values) in tile.rows_mut().into_iter().enumerate().take(rows.len()) {
                if let Some((row, spans)) = rows.get(place + AHEAD).map(|&row| block.rows[row]) {
                    within(spans, own.clone())
                        .take(1)
                        .for_each(|run| row.prefetch(run.from..run.from + run.len));
                }
                let values = values.into_slice().expect("a tile has contiguous rows");
                let (row, spans) = block.rows[rows[place]];
                read_spans(
                    row,
                    spans,
                    own.start,
                    &mut values[start - columns.start..end - columns.start],
                );
            }
        }
    }
}
