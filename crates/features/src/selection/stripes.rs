//! Reads features that are too large to stay in memory, a stripe of columns at a time.
//!
//! Pages that are read in place stay in the process's memory, and the system maps up to 2 MB around
//! each, so even a narrow tile of all rows can bring in everything. A stripe is therefore copied out
//! of one part after another, and each part is released before the next is read.

use std::cell::RefCell;
use std::ops::Range;

use bytes::Bytes;
use ndarray::ArrayViewMut2;
use orchestrator_learn::source::Source;
use orchestrator_task::{Failure, mapped};

use super::{Block, OpenBlock, Selection};
use crate::column_map::within;
use crate::part::{FeatureRow, narrow};

/// A stripe takes at most this many bytes, unless one tile is larger.
const STRIPE_BYTES: usize = 64 << 20;

impl Selection {
    /// Returns about the most memory that [`Self::open_in_stripes`] takes for features of this shape:
    /// a stripe, and the part that it is being copied from.
    pub fn memory_in_stripes(subjects: usize, width: usize) -> u64 {
        (4 * subjects * width).min(2 * STRIPE_BYTES) as u64
    }

    /// Like [`Self::open`], for a task that goes once through these `columns` of one modality. The
    /// values are the same.
    pub fn open_in_stripes<'a>(
        &'a self,
        inputs: &'a [Bytes],
        columns: Range<usize>,
    ) -> Result<Box<dyn Source + 'a>, Failure> {
        let is_large = inputs.iter().map(Bytes::len).sum::<usize>() > 2 * STRIPE_BYTES;
        match &self.blocks[..] {
            [block] if is_large && !block.covariances => {
                Ok(Box::new(Stripes::new(block, inputs, columns.end, STRIPE_BYTES)?))
            }
            _ => self.open(inputs),
        }
    }
}

struct Stripes<'a> {
    block: &'a Block,
    open: OpenBlock<'a>,
    inputs: &'a [Bytes],
    /// No stripe needs to reach past this column.
    end: usize,
    stripe_width: usize,
    stripe: RefCell<Stripe>,
}

#[derive(Default)]
struct Stripe {
    columns: Range<usize>,
    /// The rows follow each other, each in the precision in which it is stored.
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl<'a> Stripes<'a> {
    fn new(
        block: &'a Block,
        inputs: &'a [Bytes],
        end: usize,
        stripe_bytes: usize,
    ) -> Result<Self, Failure> {
        let open = block.open(inputs, 0)?;
        let stripe_width = stripe_bytes / column_bytes(&open).max(1);
        Ok(Self { block, open, inputs, end, stripe_width, stripe: RefCell::default() })
    }

    fn load(&self, stripe: &mut Stripe, columns: Range<usize>) {
        let Stripe { bytes, starts, .. } = stripe;
        bytes.clear();
        bytes.reserve_exact(columns.len() * column_bytes(&self.open));
        starts.clear();
        for (place, &(row, spans)) in self.open.rows.iter().enumerate() {
            starts.push(bytes.len());
            let (mut filled, size) = (columns.start, row.cell_bytes());
            for run in within(spans, columns.clone()) {
                narrow(&vec![f64::NAN; run.to - filled], row.double, bytes);
                bytes.extend_from_slice(&row.bytes[run.from * size..][..run.len * size]);
                filled = run.to + run.len;
            }
            narrow(&vec![f64::NAN; columns.end - filled], row.double, bytes);
            let part = self.block.rows[place].0;
            if self.block.rows.get(place + 1).is_none_or(|next| next.0 != part) {
                mapped::release(&self.inputs[self.block.parts[part].0]);
            }
        }
        stripe.columns = columns;
    }
}

fn column_bytes(block: &OpenBlock) -> usize {
    block.rows.iter().map(|(row, _)| row.cell_bytes()).sum()
}

impl Source for Stripes<'_> {
    fn width(&self) -> usize {
        self.block.width
    }

    fn has_gaps(&self) -> bool {
        self.block.has_gaps
    }

    fn read(&self, rows: &[usize], columns: Range<usize>, mut tile: ArrayViewMut2<f64>) {
        let mut stripe = self.stripe.borrow_mut();
        if columns.start < stripe.columns.start || columns.end > stripe.columns.end {
            let whole_tiles = self.stripe_width - self.stripe_width % columns.len().max(1);
            let end = (columns.start + whole_tiles).min(self.end).max(columns.end);
            self.load(&mut stripe, columns.start..end);
        }
        let first = columns.start - stripe.columns.start;
        let copy = |row: usize| FeatureRow {
            bytes: &stripe.bytes[stripe.starts[row]..],
            double: self.open.rows[row].0.double,
        };
        for (place, (&row, values)) in rows.iter().zip(tile.rows_mut()).enumerate() {
            if let Some(&ahead) = rows.get(place + super::AHEAD) {
                copy(ahead).prefetch(first..first + columns.len());
            }
            copy(row).read(first, values.into_slice().expect("a tile has contiguous rows"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use itertools::{Itertools, iproduct};
    use ndarray::Array2;

    use super::*;
    use crate::column_map::spans;
    use crate::part::Shape;

    #[test]
    fn stripes_of_any_width_give_the_values_that_are_read_in_place() {
        let part = |step: f64| {
            let (shape, bytes) = Shape::pack(&(0..18).map(|x| step * x as f64).collect_vec(), 9);
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).unwrap();
            // SAFETY: the file has no name, and is closed here.
            (
                shape,
                unsafe { mapped::map(&file, orchestrator_task::Artifact::of(&bytes).digest) }
                    .unwrap(),
            )
        };
        let ((single, first), (double, second)) = (part(1.0), part(0.1));
        // The second part has its columns in another order, and lacks three.
        let shuffled = [(1, 7), (2, 8), (3, 0), (5, 1), (6, 2), (7, 3)];
        let block = Block {
            width: 9,
            covariances: false,
            has_gaps: true,
            maps: vec![spans((0..9).zip(0..)), spans(shuffled.into_iter())],
            parts: vec![(0, single, 0), (1, double, 1)],
            rows: vec![(0, 1), (1, 0), (1, 1), (0, 0)],
        };
        let (selection, inputs) = (Selection { blocks: vec![block] }, [first, second]);
        let in_place = selection.open(&inputs).unwrap();
        for (stripe_width, tile_width) in iproduct!([0, 4, 5, 20], [1, 2, 9]) {
            let stripes =
                Stripes::new(&selection.blocks[0], &inputs, 9, 24 * stripe_width).unwrap();
            for first in (0..9).step_by(tile_width).chain([0]) {
                let columns = first..9.min(first + tile_width);
                let [found, expected] = [&stripes as &dyn Source, &*in_place].map(|source| {
                    let mut tile = Array2::zeros((6, columns.len()));
                    source.read(&[3, 0, 1, 2, 2, 3], columns.clone(), tile.view_mut());
                    tile.mapv(f64::to_bits)
                });
                assert_eq!(found, expected);
            }
        }
    }
}
