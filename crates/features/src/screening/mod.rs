//! Takes what cannot be a measurement out of tables and arrays, before anything else looks at them.
//!
//! A column is judged over all sites that share their features, since a small site has too few
//! values to judge by, and a site that filled a whole column with a code has no others.

mod task;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use orchestrator_tables::quote_some;
use orchestrator_task::{Artifact, Failure};
use orchestrator_workflow::screen::{OtherUnits, Quantity, Screened};

pub use task::KINDS;
use task::{Flagged, Flags, Screen};

use super::column_map::{ColumnSpan, spans};
use super::context::Context;
use super::notes::Notes;
use super::schema::{Alignment, FeatureSchema};
use super::site::blank::Blank;
use super::site::{globs, task_at};
use super::site_matrix::SiteMatrix;
use orchestrator_task::kind::{Kind, fetch, output};

/// This says how many cells one task screens.
const BLOCK: usize = 16 << 20;

/// Makes impossible cells missing in `matrices`, and notes them. Other units at a site are a problem.
pub(super) async fn screen(
    context: Context<'_>,
    name: &str,
    matrices: &mut [SiteMatrix],
    notes: &mut Notes,
) -> Result<(), Failure> {
    if matrices.is_empty() || matrices.iter().any(|matrix| matrix.origins.is_empty()) {
        return Ok(());
    }
    let fixed = context.purpose.fixed_features(name);
    let alignment = Alignment::of(&matrices.iter().map(|it| &it.schema).collect_vec(), fixed);
    let width = alignment.schema.width();
    let columns_of = |positions: &Option<Vec<Option<usize>>>| match positions {
        None => vec![ColumnSpan { from: 0, to: 0, len: width }],
        Some(positions) => spans(
            positions.iter().enumerate().filter_map(|(from, to)| Some(((*to)?, from))).sorted(),
        ),
    };
    let spans = alignment.positions.iter().map(columns_of).collect_vec();
    let mut flags = find(context, name, matrices, &spans, &alignment.schema).await?;

    let trusted =
        context.workflow.views().flat_map(|(_, data)| data.modalities[name].source.trusted());
    let trusted = globs(&trusted.collect_vec(), true)?;
    let screening = Screening { context, name, schema: &alignment.schema, spans };
    flags.columns.retain(|flagged| !trusted.is_match(screening.column_name(flagged.column)));
    flags.units.retain(|&(column, _)| !trusted.is_match(screening.column_name(column)));
    // Among thousands of columns, a few differ this much between sites by chance.
    if flags.units.len() > width / 500 {
        notes.problems.push(screening.refusal(matrices, &flags.units));
    }
    screening.blank(matrices, &flags.columns, notes).await
}

async fn find(
    context: Context<'_>,
    name: &str,
    matrices: &[SiteMatrix],
    spans: &[Vec<ColumnSpan>],
    schema: &FeatureSchema,
) -> Result<Flags, Failure> {
    let (runner, width) = (context.runner, schema.width());
    let inputs = matrices.iter().flat_map(|it| &it.parts).map(|part| part.artifact).collect_vec();
    let rows: usize = matrices.iter().map(|matrix| matrix.subjects.len()).sum();
    let block = (BLOCK / rows).max(1);
    let request = |start: usize| {
        let columns = start..width.min(start + block);
        let names =
            if let FeatureSchema::Columns(names) = schema { &names[columns.clone()] } else { &[] };
        let quantities = (start..).zip(names.iter().map(|name| Quantity::of(name)));
        let shapes = matrices.iter().map(|it| it.parts.iter().map(|part| part.shape).collect());
        Screen {
            sites: shapes.zip(spans.iter().cloned()).collect(),
            quantities: quantities.filter(|&(_, quantity)| quantity != Quantity::Unknown).collect(),
            columns,
        }
    };
    // No site's worker may see another's subjects. The driver does a small job itself, so that
    // `check` and `extract` need no worker that is trusted with all sites.
    if width <= block {
        let parts = try_join_all(inputs.iter().map(|&input| runner.read(input)).collect_vec());
        return request(0).run(&parts.await?);
    }
    let sites: BTreeSet<_> = matrices.iter().map(|matrix| matrix.site.as_str().into()).collect();
    let tasks = (0..width).step_by(block).map(|start| {
        let request = request(start);
        let cells = rows * request.columns.len();
        let mut task = request.task(format!("screening {name}"), inputs.clone(), &sites);
        // The parts are mapped, and only the block's columns are read.
        (task.memory, task.cost) =
            (16 * cells as u64 + 512 * rows as u64, 0.001 + cells as f64 / 1e8);
        async move { fetch::<Flags>(runner, &runner.run(task).await?, "flags").await }
    });
    let mut all = Flags::default();
    for flags in try_join_all(tasks.collect_vec()).await? {
        all.columns.extend(flags.columns);
        all.units.extend(flags.units);
    }
    Ok(all)
}

struct Screening<'a> {
    context: Context<'a>,
    name: &'a str,
    schema: &'a FeatureSchema,
    /// For each site, this says how its columns become those of `schema`.
    spans: Vec<Vec<ColumnSpan>>,
}

impl Screening<'_> {
    fn column_name(&self, column: usize) -> String {
        match self.schema {
            FeatureSchema::Columns(names) => names[column].clone(),
            _ => column.to_string(),
        }
    }

    /// Returns where a site that has a column of the modality keeps it in its matrix.
    fn own_column(&self, site: usize, column: usize) -> usize {
        let spans = &self.spans[site];
        let run = spans[spans.partition_point(|run| run.to + run.len <= column)];
        run.from + column - run.to
    }

    fn refusal(&self, matrices: &[SiteMatrix], found: &[(usize, OtherUnits)]) -> String {
        let (column, units) = found[0];
        let (matrix, own) = (&matrices[units.sites[0]], self.own_column(units.sites[0], column));
        let (file, row) =
            (0..matrix.subjects.len()).find_map(|row| matrix.locate(row, own)).unwrap_or_default();
        let others = match &found[1..] {
            [] => String::new(),
            more => format!(
                ", as do those of {}",
                quote_some(more.iter().map(|it| self.column_name(it.0)))
            ),
        };
        format!(
            "{file}:{row}: column `{}` is {}, so their units differ{others}; convert one site's values or, if the \
             difference is real, list the columns under `trusted` in [modality.{}]",
            self.column_name(column),
            units.describe(units.sites.map(|site| matrices[site].site.as_str())),
            self.name
        )
    }

    async fn blank(
        &self,
        matrices: &mut [SiteMatrix],
        flagged: &[Flagged],
        notes: &mut Notes,
    ) -> Result<(), Failure> {
        // For each row of all sites: its site, its part, its row in the part and its row at the site.
        let mut slots = Vec::new();
        for (site, matrix) in matrices.iter().enumerate() {
            let parts = matrix.parts.iter().enumerate();
            let rows = parts.flat_map(|(at, part)| (0..part.shape.rows).map(move |row| (at, row)));
            slots.extend(rows.enumerate().map(|(own, (part, row))| (site, part, row, own)));
        }
        let cells =
            flagged.iter().flat_map(|it| it.cells.iter().map(move |&cell| (cell, it.column)));
        let mut by_part = BTreeMap::<_, Vec<_>>::new();
        for ((row, value, cause), column) in cells.sorted_by_key(|&((row, ..), _)| row) {
            let (site, part, in_part, at_site) = slots[row];
            let own = self.own_column(site, column);
            let (file, row) = matrices[site].locate(at_site, own).unwrap_or_default();
            by_part.entry((site, part)).or_default().push((in_part, own));
            let subject = &self.context.cohort.subjects[matrices[site].subjects[at_site]];
            notes.screened.push(Screened {
                site: subject.site.clone(),
                id: subject.id.clone(),
                modality: Some(self.name.to_owned()),
                file: file.to_owned(),
                row,
                column: self.column_name(column),
                value,
                cause,
            });
        }
        let tasks = by_part.into_iter().map(|((site, at), cells)| {
            let (SiteMatrix { site: name, parts, .. }, runner) =
                (&matrices[site], self.context.runner);
            let label = format!("screened cells of {} at {name}", self.name);
            let blank = Blank { shape: parts[at].shape, cells };
            let task = task_at(&blank, label, vec![parts[at].artifact], &[name]);
            async move { Ok::<_, Failure>((site, at, output(&runner.run(task).await?, "values")?)) }
        });
        let blanked: Vec<(usize, usize, Artifact)> = try_join_all(tasks.collect_vec()).await?;
        for (site, part, artifact) in blanked {
            matrices[site].parts[part].artifact = artifact;
        }
        Ok(())
    }
}
