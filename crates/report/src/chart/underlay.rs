//! The anatomy behind a result: grey slices, and the outline and relief of a glass brain.

use std::cell::OnceCell;

use super::canvas::{Canvas, Pen};
use super::colour::{Colour, GREY};
use super::raster::Raster;
use super::views::{VIEWS, Views};
use super::volume::{Plane, Volume};

/// The brain ends where its intensity falls below this, and its folds show at the second level.
const OUTLINE_LEVEL: f32 = 0.25;
const RELIEF_LEVEL: f32 = 0.6;

pub struct Underlay {
    /// Most of the values lie between 0 and 1.
    pub volume: Volume,
    glass: OnceCell<[GlassView; 3]>,
}

struct GlassView {
    /// These are in mm.
    outlines: Vec<Vec<[f64; 2]>>,
    relief: Vec<u8>,
}

impl Underlay {
    /// It is `None` unless most of the volume's values are positive, as those of any anatomy are.
    pub fn new(mut volume: Volume) -> Option<Self> {
        let mut positive: Vec<f32> =
            volume.values.iter().copied().filter(|&value| value > 0.0).collect();
        if positive.len() <= 4 * volume.values.iter().filter(|&&value| value < 0.0).count() {
            return None;
        }
        let rank = positive.len() * 98 / 100;
        let bright = *positive.select_nth_unstable_by(rank, f32::total_cmp).1;
        volume.values.iter_mut().for_each(|value| *value = (*value / bright).max(0.0));
        Some(Self { volume, glass: OnceCell::new() })
    }

    /// Returns three views of the whole anatomy, no taller than `height` pixels.
    pub fn views(&self, height: f64) -> Views {
        Views::new(self.volume.bounds(), height)
    }

    /// Draws the three views in a row that starts at `top`.
    pub fn draw_glass(&self, canvas: &mut Canvas, views: &Views, top: f64) {
        let glass = self.glass.get_or_init(|| [0, 1, 2].map(|view| self.glass_view(views, view)));
        for (view, GlassView { outlines, relief }) in glass.iter().enumerate() {
            canvas.picture(views.corner(view, top), views.size(view), relief);
            for outline in outlines {
                let closed = outline.iter().chain(outline.first());
                let points: Vec<_> = closed.map(|&point| views.place(view, top, point)).collect();
                canvas.line(&points, Pen::solid(GREY, 1.0));
            }
        }
        views.label(canvas, top);
    }

    fn glass_view(&self, views: &Views, view: usize) -> GlassView {
        let silhouette =
            self.volume.collapse(view, |line| line.fold(0.0, f32::max).min(2.0 * OUTLINE_LEVEL));
        let silhouette = silhouette.blurred(1);
        let mut outlines = silhouette.contours(OUTLINE_LEVEL);
        let longest = outlines.iter().map(Vec::len).max().unwrap_or(0);
        outlines.retain(|outline| 8 * outline.len() > longest);

        let depth = self.depth(view).blurred(1);
        let pitch = depth.step[0].max(depth.step[1]);
        // A fold is deeper than the surface some 5 mm around it.
        let envelope = depth.clone().blurred((50.0 / pitch.powi(2)).clamp(1.0, 60.0) as usize);
        let shade = |share: [f64; 2]| {
            let [x, y] = views.world(view, share);
            let slope = |dx: f64, dy: f64| {
                (depth.at([x + dx, y + dy]) - depth.at([x - dx, y - dy])) / (2.0 * pitch)
            };
            let facing =
                (1.0 + slope(pitch, 0.0).powi(2) + slope(0.0, pitch).powi(2)).sqrt().recip();
            let fold = ((envelope.at([x, y]) - depth.at([x, y])) / 5.0).clamp(0.0, 1.0);
            let grey = 255.0 * (0.84 + 0.15 * facing - 0.1 * fold);
            (silhouette.at([x, y]) > OUTLINE_LEVEL.into()).then_some(Colour([grey as u8; 3]))
        };
        GlassView { outlines, relief: Raster::new(views.pixels(view, 260.0), shade).png() }
    }

    /// Returns how far the surface stands out towards the viewer, in mm from the far side.
    fn depth(&self, view: usize) -> Plane {
        let (count, step) = (self.volume.shape[view] as f32, self.volume.step[view] as f32);
        self.volume.collapse(view, |line| {
            let (mut passed, mut before) = (0.0, 0.0);
            while let Some(value) =
                if VIEWS[view].is_from_above { line.next_back() } else { line.next() }
            {
                if value > RELIEF_LEVEL {
                    return step * (count - passed + (value - RELIEF_LEVEL) / (value - before));
                }
                (passed, before) = (passed + 1.0, value);
            }
            step * count / 3.0
        })
    }
}
