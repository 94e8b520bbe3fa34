//! Named rows against a horizontal axis, in one panel or several: forest, box and bar plots.

use super::canvas::{Canvas, Font, LEFT, Pen, REFERENCE, RIGHT, TITLE, WIDTH};
use super::colour::{Colour, FAINT, GREY, INK, SILVER, WHITE};
use super::scale::{AXIS_HEIGHT, Scale};

const GAP: f64 = 36.0;

#[derive(Default)]
pub struct Rows {
    pub labels: Vec<String>,
    pub panels: Vec<Panel>,
    /// Whether each panel has a scale of its own.
    pub free: bool,
    /// A dashed line stands at this value.
    pub reference: Option<f64>,
    /// These stand to the right of the rows of a lone panel.
    pub notes: Vec<String>,
    pub legend: Vec<(String, Colour)>,
}

#[derive(Default)]
pub struct Panel {
    pub title: String,
    pub axis: String,
    /// Each mark comes with its row.
    pub marks: Vec<(usize, Mark)>,
}

#[derive(Clone, Copy)]
pub enum Mark {
    /// A dot, on its interval.
    Estimate(f64, Option<[f64; 2]>, Colour),
    /// A diamond as wide as its interval.
    Summary(f64, [f64; 2]),
    Range([f64; 2]),
    /// A small open dot.
    Site(f64),
    /// A whisker's end, the quartiles, and the other whisker's end.
    Spread([f64; 5], Colour),
    Bar(f64, Colour),
}

impl Mark {
    fn values(&self) -> Vec<f64> {
        match *self {
            Self::Estimate(value, interval, _) => {
                interval.into_iter().flatten().chain([value]).collect()
            }
            Self::Summary(_, interval) | Self::Range(interval) => interval.into(),
            Self::Site(value) => vec![value],
            Self::Spread(quantiles, _) => quantiles.into(),
            Self::Bar(value, _) => vec![0.0, value],
        }
    }

    fn draw(&self, canvas: &mut Canvas, scale: &Scale, y: f64) {
        let at = |value| [scale.at(value), y];
        match *self {
            Self::Estimate(value, interval, colour) => {
                if let Some(interval) = interval {
                    canvas.line(&interval.map(at), Pen::solid(colour, 1.5));
                }
                canvas.circle(at(value), 3.0, colour, colour);
            }
            Self::Summary(value, [low, high]) => {
                let x = scale.at(value);
                let corners = [at(low), [x, y - 4.5], at(high), [x, y + 4.5]];
                canvas.polygon(&corners, INK, Pen::solid(INK, 0.5));
            }
            Self::Range(interval) => canvas.line(&interval.map(at), Pen::solid(GREY, 4.0)),
            Self::Site(value) => canvas.circle(at(value), 2.2, WHITE, SILVER.towards(GREY, 0.5)),
            Self::Spread(quantiles, colour) => {
                let [low, first, median, third, high] = quantiles.map(|value| scale.at(value));
                let pen = Pen::solid(colour, 1.0);
                canvas.line(&[[low, y], [high, y]], pen);
                canvas.frame([first, y - 4.5], [third, y + 4.5], colour.towards(WHITE, 0.7), pen);
                canvas.line(&[[median, y - 4.5], [median, y + 4.5]], Pen::solid(colour, 2.0));
            }
            Self::Bar(value, colour) => canvas.line(&[0.0, value].map(at), Pen::solid(colour, 9.0)),
        }
    }
}

impl Rows {
    pub fn draw(mut self) -> Option<String> {
        self.panels.retain(|panel| !panel.marks.is_empty());
        if self.panels.is_empty() {
            return None;
        }
        let label_room = LEFT.widest(&self.labels).clamp(20.0, 260.0);
        let left = label_room + 16.0;
        let notes = LEFT.widest(&self.notes);
        let right = WIDTH - if notes > 0.0 { notes + 4.0 } else { 0.0 };
        let columns = if self.panels.len() == 4 { 2 } else { self.panels.len().min(3) };
        let stride = (right - left + GAP - 14.0) / columns as f64;
        let pitch = if self.labels.len() > 20 { 13.0 } else { 17.0 };
        let has_titles = self.panels.iter().any(|panel| !panel.title.is_empty());

        let mut canvas = Canvas::default();
        let mut top = 2.0;
        for band in self.panels.chunks(columns) {
            top += if has_titles { 18.0 } else { 0.0 };
            let y = |row: usize| top + pitch * (row as f64 + 0.5);
            let bottom = y(self.labels.len()) - 4.0;
            for (row, label) in self.labels.iter().enumerate() {
                canvas.text([label_room + 2.0, y(row)], label, Font { room: label_room, ..RIGHT });
            }
            for (row, note) in self.notes.iter().enumerate() {
                canvas.text([right, y(row)], note, LEFT);
            }
            for (column, panel) in band.iter().enumerate() {
                let x = left + stride * column as f64;
                let scale = Scale::new(self.values(panel), [x, x + stride - GAP]);
                canvas.text([x, top - 9.0], &panel.title, Font { room: stride - 14.0, ..TITLE });
                for row in 0..self.labels.len() {
                    canvas.line(&scale.pixels.map(|x| [x, y(row)]), Pen::solid(FAINT, 0.8));
                }
                if let Some(value) = self.reference {
                    canvas.line(&[top, bottom].map(|y| [scale.at(value), y]), REFERENCE);
                }
                for (row, mark) in &panel.marks {
                    mark.draw(&mut canvas, &scale, y(*row));
                }
                scale.draw_below(&mut canvas, bottom, &panel.axis);
            }
            top = bottom + AXIS_HEIGHT + 4.0;
        }
        let bottom = canvas.legend([left, top - 4.0], &self.legend);
        Some(canvas.finish(bottom))
    }

    /// What a panel's scale must cover.
    fn values(&self, panel: &Panel) -> Vec<f64> {
        let panels = if self.free { std::slice::from_ref(panel) } else { &self.panels };
        let marks = panels.iter().flat_map(|panel| &panel.marks);
        marks.flat_map(|(_, mark)| mark.values()).chain(self.reference).collect()
    }
}
