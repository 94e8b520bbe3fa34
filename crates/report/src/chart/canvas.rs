//! Shapes and text as SVG. Points are in pixels from the top left.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::colour::{self, Colour, GREY, INK};
use crate::text::Escaped;

/// Every figure is as wide as a journal's two columns, 190 mm.
pub const WIDTH: f64 = 720.0;

pub type Point = [f64; 2];

#[derive(Default)]
pub struct Canvas(String);

#[derive(Clone, Copy)]
pub struct Font {
    pub size: f64,
    pub anchor: &'static str,
    pub colour: Colour,
    pub bold: bool,
    /// The text is turned clockwise by so many degrees.
    pub turn: f64,
    /// Longer text is made smaller, and then cut in the middle.
    pub room: f64,
}

pub const LEFT: Font =
    Font { size: 11.0, anchor: "start", colour: INK, bold: false, turn: 0.0, room: WIDTH };
pub const CENTRED: Font = Font { anchor: "middle", ..LEFT };
pub const RIGHT: Font = Font { anchor: "end", ..LEFT };
pub const TITLE: Font = Font { bold: true, ..LEFT };
pub const TICK: Font = Font { size: 10.0, ..CENTRED };
const SMALLEST_TEXT: f64 = 8.0;

impl Font {
    /// Returns a little more than the text takes in Helvetica.
    pub fn width(&self, text: &str) -> f64 {
        let ems = |c: char| match c {
            'i' | 'j' | 'l' | 'f' | 't' | 'I' | ' ' | '.' | ',' | ':' | '/' => 0.3,
            'r' | '-' | '(' | ')' => 0.35,
            'm' | 'w' | 'M' | 'W' | '%' | '@' => 0.9,
            'A'..='Z' => 0.72,
            '\u{2e80}'.. => 1.0,
            _ => 0.57,
        };
        text.chars().map(ems).sum::<f64>() * self.size * if self.bold { 1.08 } else { 1.0 }
    }

    pub fn widest<S: AsRef<str>>(&self, texts: &[S]) -> f64 {
        texts.iter().map(|text| self.width(text.as_ref())).fold(0.0, f64::max)
    }

    /// Returns the size and the text that fit the room.
    fn fit(&self, text: &str) -> (f64, String) {
        let size = (self.size * self.room / self.width(text)).min(self.size);
        if size >= SMALLEST_TEXT.min(self.size) {
            return (size, text.to_owned());
        }
        let characters: Vec<char> = text.chars().collect();
        let half = (characters.len() as f64 * size / SMALLEST_TEXT / 2.0 - 1.0) as usize;
        let (start, end) = (&characters[..half], &characters[characters.len() - half..]);
        (SMALLEST_TEXT, start.iter().chain(&['…']).chain(end).collect())
    }
}

#[derive(Clone, Copy)]
pub struct Pen {
    pub colour: Colour,
    pub width: f64,
    pub dashed: bool,
}

pub const AXIS: Pen = Pen::solid(INK, 0.8);
/// This pen draws the line at chance, or at no difference.
pub const REFERENCE: Pen = Pen { colour: GREY, width: 0.8, dashed: true };

impl Pen {
    pub const fn solid(colour: Colour, width: f64) -> Self {
        Self { colour, width, dashed: false }
    }

    fn attributes(&self) -> String {
        let dashes = if self.dashed { r#" stroke-dasharray="3 3""# } else { "" };
        format!(r#"stroke="{}" stroke-width="{:.1}"{dashes}"#, self.colour, self.width)
    }
}

fn path(points: &[Point]) -> String {
    points.iter().map(|[x, y]| format!("{x:.1} {y:.1}")).join(" ")
}

impl Canvas {
    fn add(&mut self, element: String) {
        self.0.push_str(&element);
        self.0.push('\n');
    }

    pub fn line(&mut self, points: &[Point], pen: Pen) {
        self.add(format!(r#"<path d="M{}" fill="none" {}/>"#, path(points), pen.attributes()));
    }

    pub fn curve(&mut self, from: Point, control: Point, to: Point, pen: Pen) {
        let (from, rest) = (path(&[from]), path(&[control, to]));
        self.add(format!(r#"<path d="M{from}Q{rest}" fill="none" {}/>"#, pen.attributes()));
    }

    pub fn polygon(&mut self, points: &[Point], fill: Colour, pen: Pen) {
        self.add(format!(r#"<path d="M{}Z" fill="{fill}" {}/>"#, path(points), pen.attributes()));
    }

    pub fn frame(&mut self, [left, top]: Point, [right, bottom]: Point, fill: Colour, pen: Pen) {
        self.polygon(&[[left, top], [right, top], [right, bottom], [left, bottom]], fill, pen);
    }

    pub fn rectangle(&mut self, [x, y]: Point, [width, height]: Point, fill: Colour) {
        self.add(format!(
            r#"<path d="M{x:.1} {y:.1}h{width:.1}v{height:.1}H{x:.1}z" fill="{fill}"/>"#
        ));
    }

    pub fn circle(&mut self, [x, y]: Point, radius: f64, fill: Colour, edge: Colour) {
        self.add(format!(
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" fill="{fill}" stroke="{edge}"/>"#
        ));
    }

    pub fn picture(&mut self, [x, y]: Point, [width, height]: Point, png: &[u8]) {
        self.add(format!(
            r#"<image x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" preserveAspectRatio="none" href="data:image/png;base64,{}"/>"#,
            BASE64_STANDARD.encode(png)
        ));
    }

    /// The text is centred vertically on the point.
    pub fn text(&mut self, [x, y]: Point, text: &str, font: Font) {
        if text.is_empty() {
            return;
        }
        let (size, shown) = font.fit(text);
        let optional = |is_used: bool, markup: String| if is_used { markup } else { String::new() };
        self.add(format!(
            r#"<text x="{x:.1}" y="{:.1}" font-size="{size:.1}" text-anchor="{}"{}{}{}>{}{}</text>"#,
            y + 0.35 * size,
            font.anchor,
            optional(font.colour != INK, format!(r#" fill="{}""#, font.colour)),
            optional(font.bold, r#" font-weight="bold""#.to_owned()),
            optional(font.turn != 0.0, format!(r#" transform="rotate({:.1} {x:.1} {y:.1})""#, font.turn)),
            Escaped(&shown),
            optional(shown != text, format!("<title>{}</title>", Escaped(text))),
        ));
    }

    /// Draws names beside their colours, in as many lines as they need. Returns the bottom.
    pub fn legend(&mut self, [left, top]: Point, entries: &[(String, Colour)]) -> f64 {
        let font = Font { room: WIDTH - left - 20.0, ..LEFT };
        let (mut x, mut bottom) = (WIDTH, top);
        for (name, colour) in entries {
            let width = 14.0 + font.width(name);
            if x + width > WIDTH {
                (x, bottom) = (left, bottom + 16.0);
            }
            self.rectangle([x, bottom - 12.5], [9.0, 9.0], *colour);
            self.text([x + 13.0, bottom - 8.0], name, font);
            x += width + 14.0;
        }
        bottom
    }

    /// Draws the diverging colours between two values, with labels spread evenly below. Returns the bottom.
    pub fn colour_bar(
        &mut self,
        [left, top]: Point,
        title: &str,
        [from, to]: [f64; 2],
        labels: &[String],
    ) -> f64 {
        const STEPS: u32 = 40;
        const STEP: f64 = 5.0;
        for step in (0..=STEPS).map(f64::from) {
            let colour = colour::diverging(from + (to - from) * step / f64::from(STEPS));
            self.rectangle([left + STEP * step, top], [STEP + 0.5, 8.0], colour);
        }
        let length = STEP * f64::from(STEPS + 1);
        for (index, label) in labels.iter().enumerate() {
            let x = left + length * index as f64 / (labels.len() - 1) as f64;
            self.text([x, top + 16.0], label, TICK);
        }
        self.text([left + length + 10.0, top + 4.0], title, LEFT);
        top + 24.0
    }

    pub fn finish(self, height: f64) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height:.0}\" \
             viewBox=\"0 0 {WIDTH} {height:.0}\" font-family=\"Helvetica, Arial, sans-serif\" \
             fill=\"{INK}\" stroke-linejoin=\"round\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}</svg>\n",
            self.0
        )
    }
}
