//! A flow diagram: stages down the left, and what was set aside after each on the right.

use super::canvas::{AXIS, CENTRED, Canvas, Font, LEFT, Pen, WIDTH};
use super::colour::{FAINT, INK, SILVER, WHITE};

const LINE: f64 = 15.0;
const STAGE_WIDTH: f64 = 230.0;

/// Lines of text; the first of each box is its heading.
pub struct Stage {
    pub lines: Vec<String>,
    pub set_aside: Vec<String>,
}

pub fn draw(stages: &[Stage]) -> String {
    let height = |lines: &[String]| LINE * lines.len() as f64 + 12.0;
    let write = |canvas: &mut Canvas, [x, top]: [f64; 2], lines: &[String], font: Font| {
        for (index, line) in lines.iter().enumerate() {
            let y = top + 6.0 + LINE * (index as f64 + 0.5);
            canvas.text([x, y], line, Font { bold: index == 0, ..font });
        }
    };
    let (middle, aside) = (1.0 + STAGE_WIDTH / 2.0, STAGE_WIDTH + 20.0);
    let mut canvas = Canvas::default();
    let mut top = 1.0;
    for (index, Stage { lines, set_aside }) in stages.iter().enumerate() {
        let from = top + height(lines);
        canvas.frame([1.0, top], [1.0 + STAGE_WIDTH, from], WHITE, AXIS);
        write(&mut canvas, [middle, top], lines, Font { room: STAGE_WIDTH - 12.0, ..CENTRED });
        top = from;
        if !set_aside.is_empty() {
            top += height(set_aside);
            let level = (from + top) / 2.0;
            canvas.line(&[[middle, level], [aside, level]], AXIS);
            let font = Font { room: WIDTH - aside - 18.0, ..LEFT };
            let right = aside + 16.0 + Font { bold: true, ..LEFT }.widest(set_aside).min(font.room);
            canvas.frame(
                [aside, from],
                [right, top],
                FAINT.towards(WHITE, 0.5),
                Pen::solid(SILVER, 0.8),
            );
            write(&mut canvas, [aside + 8.0, from], set_aside, font);
        }
        if index + 1 < stages.len() {
            top = top.max(from + 22.0);
            canvas.line(&[[middle, from], [middle, top]], AXIS);
            let head = [[middle - 3.0, top - 7.0], [middle + 3.0, top - 7.0], [middle, top - 1.0]];
            canvas.polygon(&head, INK, AXIS);
        }
    }
    canvas.finish(top + 2.0)
}
