//! From values to pixels, and the axes that show it.

use super::canvas::{AXIS, CENTRED, Canvas, Font, TICK};
use crate::text::{fixed, significant};

/// The room that [`Scale::draw_below`] takes.
pub const AXIS_HEIGHT: f64 = 36.0;

#[derive(Clone, Copy)]
pub struct Scale {
    low: f64,
    high: f64,
    /// This is the distance between ticks.
    step: f64,
    pub pixels: [f64; 2],
}

/// Returns the least and the greatest value.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    let points = values.into_iter().map(|value| [value; 2]);
    points.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

impl Scale {
    /// Covers `values`, from one round number to another.
    pub fn new(values: impl IntoIterator<Item = f64>, pixels: [f64; 2]) -> Self {
        let [mut low, mut high] = extent(values).unwrap_or([0.0, 1.0]);
        if high - low <= 1e-9 * high.abs() {
            let margin = if high == 0.0 { 1.0 } else { 0.1 * high.abs() };
            (low, high) = (low - margin, high + margin);
        }
        let least = (high - low) / ((pixels[1] - pixels[0]).abs() / 32.0).clamp(2.0, 8.0);
        let power = 10f64.powf(least.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * power);
        let step = steps.into_iter().find(|step| *step >= least * 0.999).unwrap_or(10.0 * power);
        let [low, high] = [(low / step + 1e-6).floor(), (high / step - 1e-6).ceil()];
        Self { low: low * step, high: high * step, step, pixels }
    }

    pub fn at(&self, value: f64) -> f64 {
        let [from, to] = self.pixels;
        from + (to - from) * (value - self.low) / (self.high - self.low)
    }

    /// Returns each tick's pixel and label.
    fn ticks(&self) -> Vec<(f64, String)> {
        let decimals = (-(self.step.log10() + 1e-6).floor()) as usize;
        let count = ((self.high - self.low) / self.step).round() as u32;
        let values = (0..=count).map(|tick| self.low + self.step * f64::from(tick));
        let label = |value: f64| match decimals {
            _ if value.abs() < self.step / 2.0 => "0".to_owned(),
            0..=4 => fixed(value, decimals),
            _ => significant(value),
        };
        values.map(|value| (self.at(value), label(value))).collect()
    }

    pub fn draw_below(&self, canvas: &mut Canvas, y: f64, title: &str) {
        let [left, right] = self.pixels;
        canvas.line(&[[left, y], [right, y]], AXIS);
        let ticks = self.ticks();
        let widest = ticks.iter().map(|(_, label)| TICK.width(label)).fold(0.0, f64::max);
        let every = ((widest + 4.0) * (ticks.len() - 1) as f64 / (right - left)).ceil() as usize;
        let zero = ticks.iter().position(|(_, label)| label == "0").unwrap_or(0);
        for (index, (x, label)) in ticks.iter().enumerate() {
            canvas.line(&[[*x, y], [*x, y + 3.0]], AXIS);
            if index % every == zero % every {
                canvas.text([*x, y + 11.0], label, TICK);
            }
        }
        canvas.text(
            [(left + right) / 2.0, y + 26.0],
            title,
            Font { room: right - left + 16.0, ..CENTRED },
        );
    }

    pub fn draw_left(&self, canvas: &mut Canvas, x: f64, title: &str) {
        let [bottom, top] = self.pixels;
        canvas.line(&[[x, bottom], [x, top]], AXIS);
        for (y, label) in self.ticks() {
            canvas.line(&[[x - 3.0, y], [x, y]], AXIS);
            canvas.text([x - 5.0, y], &label, Font { anchor: "end", room: 28.0, ..TICK });
        }
        canvas.text([x - 38.0, (top + bottom) / 2.0], title, Font { turn: -90.0, ..CENTRED });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let labels = |values: [f64; 2]| -> Vec<String> {
            Scale::new(values, [0.0, 160.0]).ticks().into_iter().map(|tick| tick.1).collect()
        };
        assert_eq!(labels([0.0, 1.0]), ["0", "0.2", "0.4", "0.6", "0.8", "1.0"]);
        assert_eq!(labels([-130.0, 20.0]), ["−150", "−100", "−50", "0", "50"]);
        assert_eq!(labels([0.5, 0.5]), ["0.44", "0.46", "0.48", "0.50", "0.52", "0.54", "0.56"]);
    }
}
