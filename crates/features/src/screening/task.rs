//! Screens a block of columns over the subjects of all sites.

use std::ops::Range;

use bytes::Bytes;
use orchestrator_task::Failure;
use orchestrator_workflow::screen::{Cause, Findings, OtherUnits, Quantity, stretches};
use serde::{Deserialize, Serialize};

use crate::column_map::{ColumnSpan, read_spans};
use crate::part::{FeatureRow, Shape};
use crate::site::TaskKind;
use orchestrator_task::kind::{Kind, encode};

/// The inputs are the parts of each site's matrix, in order.
#[derive(Serialize, Deserialize)]
pub struct Screen {
    /// For each site, this holds the shapes of its parts and how its columns become the modality's.
    pub sites: Vec<(Vec<Shape>, Vec<ColumnSpan>)>,
    pub columns: Range<usize>,
    /// These are the columns whose names say something about their values, in order.
    pub quantities: Vec<(usize, Quantity)>,
}

impl Kind for Screen {
    const NAME: &'static str = "screen";
    const VERSION: u32 = 1;
}

/// This is the output `flags`.
#[derive(Default, Serialize, Deserialize)]
pub struct Flags {
    pub columns: Vec<Flagged>,
    /// These are listed by column.
    pub units: Vec<(usize, OtherUnits)>,
}

/// These are the impossible cells of one column.
#[derive(Serialize, Deserialize)]
pub struct Flagged {
    pub column: usize,
    /// Each cell has its row, counted through all sites, and its value.
    pub cells: Vec<(usize, f64, Cause)>,
}

/// This says how many columns are read at a time, so that they stay in the processor's cache.
const TILE: usize = 32;

/// Where more of the cells than this are zero, zeros are data, as in a thresholded connectome.
const SPARSE: f64 = 0.2;

/// `None` if the task is of another kind.
pub const KINDS: &[TaskKind] = &[TaskKind::of::<Screen>(|task, inputs, _| {
    Ok([("flags".to_owned(), encode(&Screen::of(task)?.run(inputs)?))].into())
})];

impl Screen {
    pub fn run(&self, inputs: &[Bytes]) -> Result<Flags, Failure> {
        let parts =
            self.sites.iter().flat_map(|(shapes, spans)| shapes.iter().map(move |it| (it, spans)));
        let mut rows: Vec<(FeatureRow, &[ColumnSpan])> = Vec::new();
        for ((shape, spans), bytes) in parts.zip(inputs) {
            rows.extend(shape.rows(bytes)?.map(|row| (row, &spans[..])));
        }
        let sites =
            stretches(self.sites.iter().map(|(shapes, _)| shapes.iter().map(|it| it.rows).sum()));
        if rows.is_empty() || sites.last().is_none_or(|last| last.end != rows.len()) {
            return Err(Failure::system("a task lacks some of its features"));
        }

        let (mut flags, mut zeros) = (Flags::default(), Zeros::new(rows.len()));
        let (mut across, mut tile) = ([0.0; TILE], vec![0.0; TILE * rows.len()]);
        for start in self.columns.clone().step_by(TILE) {
            let across = &mut across[..TILE.min(self.columns.end - start)];
            for (at, &(row, spans)) in rows.iter().enumerate() {
                read_spans(row, spans, start, across);
                across
                    .iter()
                    .enumerate()
                    .for_each(|(column, &it)| tile[column * rows.len() + at] = it);
            }
            for (column, values) in (start..).zip(tile.chunks(rows.len()).take(across.len())) {
                zeros.count(values);
                let findings = Findings::of(values, &sites, self.quantity(column));
                flags.units.extend(findings.units.map(|units| (column, units)));
                if !findings.impossible.is_empty() {
                    let cells = values.iter().enumerate();
                    let cells = cells.filter_map(|(row, &it)| Some((row, it, findings.cause(it)?)));
                    flags.columns.push(Flagged { column, cells: cells.collect() });
                }
            }
        }
        if zeros.share() > SPARSE {
            for Flagged { column, cells } in &mut flags.columns {
                cells.retain(|&(.., cause)| {
                    cause != Cause::Zero || self.quantity(*column) != Quantity::Unknown
                });
            }
        }
        Ok(flags)
    }

    fn quantity(&self, column: usize) -> Quantity {
        let found = self.quantities.binary_search_by_key(&column, |&(column, _)| column);
        found.map_or(Quantity::Unknown, |at| self.quantities[at].1)
    }
}

/// Counts each row's zeros in the columns that also hold other values.
struct Zeros {
    by_row: Vec<usize>,
    columns: usize,
}

impl Zeros {
    fn new(rows: usize) -> Self {
        Self { by_row: vec![0; rows], columns: 0 }
    }

    fn count(&mut self, column: &[f64]) {
        if column.iter().any(|value| value.abs() > 0.0) {
            self.columns += 1;
            self.by_row
                .iter_mut()
                .zip(column)
                .for_each(|(n, &value)| *n += usize::from(value == 0.0));
        }
    }

    /// A row that is all zeros is a subject whose processing failed, and says nothing of the others.
    fn share(&self) -> f64 {
        let others = self.by_row.iter().filter(|&&zeros| zeros < self.columns);
        others.clone().sum::<usize>() as f64 / (others.count() * self.columns) as f64
    }
}
