//! Colours that readers with any common colour-vision deficiency can tell apart.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Colour(pub [u8; 3]);

const fn hex(rgb: u32) -> Colour {
    Colour([(rgb >> 16) as u8, (rgb >> 8) as u8, rgb as u8])
}

pub const INK: Colour = hex(0x1a1a1a);
pub const GREY: Colour = hex(0x767676);
pub const SILVER: Colour = hex(0xbdbdbd);
pub const FAINT: Colour = hex(0xededed);
pub const WHITE: Colour = hex(0xffffff);

// Okabe and Ito's palette.
pub const BLUE: Colour = hex(0x0072b2);
pub const VERMILION: Colour = hex(0xd55e00);

/// Red for what is positive, and otherwise blue.
pub fn signed(value: f64) -> Colour {
    if value > 0.0 { VERMILION } else { BLUE }
}

/// How many series have colours of their own.
pub const SERIES: usize = 9;

/// The colour of the `index`th series, from Paul Tol's muted scheme.
pub fn series(index: usize) -> Colour {
    const MUTED: [u32; SERIES] =
        [0x332288, 0xcc6677, 0x117733, 0x88ccee, 0x882255, 0xddcc77, 0x44aa99, 0xaa4499, 0x999933];
    hex(MUTED[index % MUTED.len()])
}

/// Returns blue at −1, white at 0 and red at 1, from ColorBrewer's RdBu without its palest steps.
pub fn diverging(value: f64) -> Colour {
    const STOPS: [u32; 9] =
        [0x053061, 0x2166ac, 0x4393c3, 0x92c5de, 0xf7f7f7, 0xf4a582, 0xd6604d, 0xb2182b, 0x67001f];
    let position = 4.0 * (value.clamp(-1.0, 1.0) + 1.0);
    hex(STOPS[position as usize]).towards(hex(STOPS[position.ceil() as usize]), position.fract())
}

impl Colour {
    pub fn towards(self, other: Self, share: f64) -> Self {
        let mix =
            |a: u8, b: u8| (f64::from(a) * (1.0 - share) + f64::from(b) * share).round() as u8;
        Self(std::array::from_fn(|channel| mix(self.0[channel], other.0[channel])))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}
