//! A flow diagram: stages down the left, with what was set aside after each on the right, and then
//! the branches into which the last stage leads.

use super::canvas::{AXIS, CENTRED, Canvas, Font, LEFT, Pen, Point, WIDTH};
use super::colour::{FAINT, INK, SILVER, WHITE};

const LINE: f64 = 15.0;
/// The right edge of the boxes, and the left edge of what stands beside them.
const EDGE: f64 = 241.0;
const ASIDE: f64 = EDGE + 20.0;
const BESIDE: Font = Font { room: WIDTH - ASIDE - 18.0, ..LEFT };

/// Lines of text; the first of each box is its heading.
pub struct Stage {
    pub lines: Vec<String>,
    pub aside: Vec<String>,
}

pub fn draw(stages: &[Stage], branches: &[Stage]) -> String {
    let forks = branches.len() > 1;
    let mut canvas = Canvas::default();
    let (mut top, mut stem) = (1.0, [0.0; 2]);
    for (index, Stage { lines, aside }) in stages.iter().enumerate() {
        let is_last = index + 1 == stages.len();
        let x = if is_last && forks { 12.0 } else { (1.0 + EDGE) / 2.0 };
        let from = boxed(&mut canvas, [1.0, top], lines);
        (top, stem) = (from, [x, from]);
        if !aside.is_empty() {
            top += height(aside);
            let level = (from + top) / 2.0;
            canvas.line(&[[x, level], [ASIDE, level]], AXIS);
            let right = ASIDE + 16.0 + Font { bold: true, ..LEFT }.widest(aside).min(BESIDE.room);
            let (fill, pen) = (FAINT.towards(WHITE, 0.5), Pen::solid(SILVER, 0.8));
            canvas.frame([ASIDE, from], [right, top], fill, pen);
            write(&mut canvas, [ASIDE + 8.0, from], aside, BESIDE);
        }
        if !is_last || branches.len() == 1 {
            top = top.max(from + 22.0);
            arrow(&mut canvas, &[stem, [x, top]], [0.0, 1.0]);
        }
    }
    for Stage { lines, aside } in branches {
        let left = if forks { 32.0 } else { 1.0 };
        if forks {
            top += 10.0;
            let level = top + height(lines) / 2.0;
            arrow(&mut canvas, &[stem, [stem[0], level], [left, level]], [1.0, 0.0]);
            stem[1] = level;
        }
        write(&mut canvas, [ASIDE + 8.0, top], aside, BESIDE);
        top = boxed(&mut canvas, [left, top], lines).max(top + height(aside));
    }
    canvas.finish(top + 2.0)
}

fn height(lines: &[String]) -> f64 {
    LINE * lines.len() as f64 + 12.0
}

fn write(canvas: &mut Canvas, [x, top]: Point, lines: &[String], font: Font) {
    for (index, line) in lines.iter().enumerate() {
        let y = top + 6.0 + LINE * (index as f64 + 0.5);
        canvas.text([x, y], line, Font { bold: index == 0, ..font });
    }
}

/// Returns the bottom.
fn boxed(canvas: &mut Canvas, [left, top]: Point, lines: &[String]) -> f64 {
    let bottom = top + height(lines);
    canvas.frame([left, top], [EDGE, bottom], WHITE, AXIS);
    write(canvas, [(left + EDGE) / 2.0, top], lines, Font { room: EDGE - left - 12.0, ..CENTRED });
    bottom
}

/// Its head points along the unit vector `[dx, dy]`.
fn arrow(canvas: &mut Canvas, path: &[Point], [dx, dy]: Point) {
    let [x, y] = path[path.len() - 1];
    let corner = |back: f64, side: f64| [x - back * dx + side * dy, y - back * dy + side * dx];
    canvas.line(path, AXIS);
    canvas.polygon(&[corner(7.0, -3.0), corner(7.0, 3.0), corner(1.0, 0.0)], INK, AXIS);
}
