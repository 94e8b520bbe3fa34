//! Pictures, which a figure embeds as PNG.

use super::colour::Colour;

pub struct Raster {
    width: usize,
    /// The pixels run row by row from the top. One without a colour is transparent.
    pixels: Vec<Option<Colour>>,
}

impl Raster {
    /// `colour` gets each pixel's centre as shares of the width from the left and of the height from the top.
    pub fn new([width, height]: [usize; 2], colour: impl Fn([f64; 2]) -> Option<Colour>) -> Self {
        let share = |index: usize, count: usize| (index as f64 + 0.5) / count as f64;
        let pixel = |at: usize| colour([share(at % width, width), share(at / width, height)]);
        Self::of_pixels(width, (0..width * height).map(pixel).collect())
    }

    pub fn of_pixels(width: usize, pixels: Vec<Option<Colour>>) -> Self {
        Self { width, pixels }
    }

    pub fn png(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(4 * self.pixels.len());
        for pixel in &self.pixels {
            // A transparent pixel is white, so that smoothing leaves no dark fringe.
            let [red, green, blue] = pixel.map_or([255; 3], |colour| colour.0);
            bytes.extend([red, green, blue, if pixel.is_some() { 255 } else { 0 }]);
        }
        let mut png = Vec::new();
        let height = self.pixels.len() / self.width;
        let mut encoder = png::Encoder::new(&mut png, self.width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgba);
        encoder.set_deflate_compression(png::DeflateCompression::Level(4));
        encoder.set_filter(png::Filter::Up);
        (encoder.write_header())
            .and_then(|mut writer| writer.write_image_data(&bytes).and_then(|()| writer.finish()))
            .expect("a picture has pixels, and is written to memory");
        png
    }
}
