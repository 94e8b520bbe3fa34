//! Matrices as coloured cells, on a scale that is white at chance.

use super::canvas::{CENTRED, Canvas, Font, LEFT, Pen, RIGHT, TICK, TITLE, WIDTH};
use super::colour::{INK, SILVER, WHITE, diverging};
use crate::text::fixed;

const GAP: f64 = 18.0;
/// The narrowest cell that holds its number.
const LEGIBLE: f64 = 18.0;
/// The room for a slanted label.
const SLANTED: f64 = 150.0;
/// Whole cells in the darkest colours would weigh too much on the page.
const DEEPEST: f64 = 0.75;

pub struct Heat<'a> {
    pub rows: Vec<&'a str>,
    pub columns: Vec<&'a str>,
    /// These say what the rows and the columns are, and may be empty.
    pub axes: [&'a str; 2],
    /// Each panel has its title, and its values row by row.
    pub panels: Vec<(&'a str, Vec<Option<f64>>)>,
    pub quantity: &'a str,
    pub chance: f64,
}

impl Heat<'_> {
    pub fn draw(&self) -> Option<String> {
        let values = self.panels.iter().flat_map(|(_, values)| values).flatten();
        let reach = values.map(|value| (value - self.chance).abs()).reduce(f64::max)?;
        let reach = ((10.0 * reach - 1e-9).ceil() / 10.0).max(0.2);

        let label_room = LEFT.widest(&self.rows).min(240.0);
        let left = label_room + if self.axes[0].is_empty() { 8.0 } else { 26.0 };
        let count = self.columns.len() as f64;
        let cell_width = |across: usize| (((WIDTH - left) / across as f64 - GAP) / count).min(80.0);
        let most = if self.panels.len() == 4 { 2 } else { self.panels.len().min(3) };
        let across = (1..=most).rev().find(|&across| cell_width(across) >= LEGIBLE).unwrap_or(1);
        let width = cell_width(across);
        let height = width.clamp(9.0, if self.rows.len() > 20 { 14.0 } else { 21.0 });
        let stride = (WIDTH - left) / across as f64;
        let column_font = Font { size: (width * 0.8).clamp(6.0, 10.0), ..TICK };
        let widest = column_font.widest(&self.columns);

        let mut canvas = Canvas::default();
        let mut top = 2.0;
        for band in self.panels.chunks(across) {
            top += if band[0].0.is_empty() { 0.0 } else { 18.0 };
            let bottom = top + height * self.rows.len() as f64;
            let font = Font { room: label_room, size: (height - 1.0).min(RIGHT.size), ..RIGHT };
            for (row, label) in self.rows.iter().enumerate() {
                canvas.text([left - 5.0, top + height * (row as f64 + 0.5)], label, font);
            }
            canvas.text([8.0, (top + bottom) / 2.0], self.axes[0], Font { turn: -90.0, ..CENTRED });
            let is_slanted = widest > width - 2.0;
            let below = bottom + if is_slanted { 0.77 * widest.min(SLANTED) + 12.0 } else { 18.0 };
            for (place, (title, values)) in band.iter().enumerate() {
                let x = left + stride * place as f64;
                canvas.text([x, top - 9.0], title, Font { room: stride - 8.0, ..TITLE });
                for (index, value) in values.iter().enumerate() {
                    let (row, column) = (index / self.columns.len(), index % self.columns.len());
                    let corner = [x + width * column as f64, top + height * row as f64];
                    let shaded = value.map(|value| (value, (value - self.chance) / reach));
                    cell(&mut canvas, corner, [width, height], shaded);
                }
                for (column, label) in self.columns.iter().enumerate() {
                    let x = x + width * (column as f64 + 0.5);
                    let slanted = Font { anchor: "end", turn: -50.0, room: SLANTED, ..column_font };
                    let (y, font) = if is_slanted { (5.0, slanted) } else { (9.0, column_font) };
                    canvas.text([x, bottom + y], label, font);
                }
                canvas.text([x + width * count / 2.0, below + 6.0], self.axes[1], CENTRED);
            }
            top = below + if self.axes[1].is_empty() { 4.0 } else { 20.0 };
        }
        let labels = [-reach, 0.0, reach].map(|offset| fixed(self.chance + offset, 1));
        let bottom =
            canvas.colour_bar([left, top + 2.0], self.quantity, [-DEEPEST, DEEPEST], &labels);
        Some(canvas.finish(bottom))
    }
}

/// `shaded` is the value and its place on the colour scale.
fn cell(
    canvas: &mut Canvas,
    [x, y]: [f64; 2],
    [width, height]: [f64; 2],
    shaded: Option<(f64, f64)>,
) {
    let centre = [x + width / 2.0, y + height / 2.0];
    let Some((value, shade)) = shaded else {
        return canvas
            .line(&[-2.0, 2.0].map(|end| [centre[0] + end, centre[1]]), Pen::solid(SILVER, 1.0));
    };
    canvas.rectangle([x, y], [width - 0.8, height - 0.8], diverging(DEEPEST * shade));
    if width >= LEGIBLE {
        let colour = if shade.abs() > 0.68 { WHITE } else { INK };
        let (size, text) = match width {
            ..27.0 => (8.5, fixed(value, 2).replace("0.", ".")),
            _ => (10.0, fixed(value, 2)),
        };
        canvas.text(centre, &text, Font { size, colour, ..CENTRED });
    }
}
