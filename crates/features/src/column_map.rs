//! Maps the columns of a site's matrix to those of a modality.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::part::FeatureRow;

/// This says where some adjacent columns of a site's matrix go. A column that no span fills is
/// missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct ColumnSpan {
    pub from: usize,
    pub to: usize,
    pub len: usize,
}

/// Makes spans from pairs of a place and the column that goes there, in the order of the places.
pub(super) fn spans(columns: impl Iterator<Item = (usize, usize)>) -> Vec<ColumnSpan> {
    let singles = columns.map(|(to, from)| ColumnSpan { from, to, len: 1 });
    singles
        .coalesce(|run, next| {
            match run.from + run.len == next.from && run.to + run.len == next.to {
                true => Ok(ColumnSpan { len: run.len + 1, ..run }),
                false => Err((run, next)),
            }
        })
        .collect()
}

/// Fills `values` with the modality's columns from `start` on.
pub(super) fn read_spans(row: FeatureRow, spans: &[ColumnSpan], start: usize, values: &mut [f64]) {
    let mut filled = 0;
    for ColumnSpan { from, to, len } in within(spans, start..start + values.len()) {
        values[filled..to - start].fill(f64::NAN);
        filled = to - start + len;
        row.read(from, &mut values[to - start..filled]);
    }
    values[filled..].fill(f64::NAN);
}

/// The parts of `spans` that give these columns of the modality.
pub(super) fn within(
    spans: &[ColumnSpan],
    Range { start, end }: Range<usize>,
) -> impl Iterator<Item = ColumnSpan> {
    let first = spans.partition_point(|run| run.to + run.len <= start);
    spans[first..].iter().take_while(move |run| run.to < end).map(move |run| {
        let to = run.to.max(start);
        ColumnSpan { from: run.from + to - run.to, to, len: (run.to + run.len).min(end) - to }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::part::Shape;

    #[test]
    fn every_tile_follows_the_runs() {
        let (shape, bytes) = Shape::pack(&[0.0, 1.0, 2.0, 3.0, 4.1], 5);
        let row = shape.rows(&bytes).unwrap().next().unwrap();
        let spans = [ColumnSpan { from: 3, to: 1, len: 2 }, ColumnSpan { from: 0, to: 4, len: 2 }];
        let whole = [f64::NAN, 3.0, 4.1, f64::NAN, 0.0, 1.0, f64::NAN];
        for (start, end) in (0..7).flat_map(|start| (start + 1..=7).map(move |end| (start, end))) {
            let mut tile = vec![9.0; end - start];
            read_spans(row, &spans, start, &mut tile);
            assert_eq!(format!("{tile:?}"), format!("{:?}", &whole[start..end]));
        }
    }
}
