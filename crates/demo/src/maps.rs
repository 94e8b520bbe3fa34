//! Simulates maps of tissue, diffusion and activation, and tables of regional measures.

use orchestrator_imaging::Smoother;
use orchestrator_tables::Writer;

use crate::brain::{Brain, Region};
use crate::cohort::{Pattern, Subject};

/// This is the width of the noise's blobs, in mm. It makes a map as hard to classify at any voxel
/// size.
const NOISE_FWHM: f64 = 7.0;

#[derive(Clone, Copy)]
pub struct Map {
    /// This is the typical value in grey matter, white matter and fluid.
    pub levels: [f32; 3],
    /// This is the noise's standard deviation.
    pub spread: f32,
    /// Raises or lowers whole regions.
    pub shift: Pattern,
    /// Makes regions uneven without changing their means, which only their distributions show.
    pub texture: Option<Pattern>,
}

impl Map {
    pub const fn grey_matter(shift: Pattern) -> Self {
        Self { levels: [0.6, 0.25, 0.2], spread: 0.04, shift, texture: None }
    }

    pub fn patterns(&self) -> impl Iterator<Item = Pattern> {
        self.texture.into_iter().chain([self.shift])
    }

    /// Returns a `.nii.gz` file.
    pub fn image(&self, brain: &Brain, subject: &Subject) -> Vec<u8> {
        let noise = self.noise(brain, subject);
        let mut values = vec![0.0; brain.grid.voxels()];
        for region in &brain.regions {
            let level = self.levels[region.tissue as usize];
            let departure = 0.4 * departure(region, subject, &self.shift);
            for &offset in &region.voxels {
                values[offset] = level + self.spread * (departure + noise[offset]);
            }
            if let Some(texture) = self.texture.filter(|texture| texture.covers(region)) {
                let height = self.spread * (2.6 + 0.95 * subject.expression(&texture)).max(0.0);
                raise_one_end(brain, region, subject, height, &mut values);
            }
        }
        brain.encode(values, None)
    }

    /// Returns noise of unit variance.
    fn noise(&self, brain: &Brain, subject: &Subject) -> Vec<f32> {
        let white = subject.seed.named(self.shift.modality).stream().normals(brain.grid.voxels());
        let mut smooth = Vec::new();
        let smoother = Smoother::new(&brain.grid, NOISE_FWHM).expect("the kernel is narrow");
        smoother.smooth(&white, &mut smooth);
        of_unit_variance(smooth)
    }
}

pub fn of_unit_variance(noise: Vec<f32>) -> Vec<f32> {
    let squares: f64 = noise.iter().map(|&value| f64::from(value * value)).sum();
    let scale = (noise.len() as f64 / squares).sqrt() as f32;
    noise.into_iter().map(|value| value * scale).collect()
}

/// Lifts a quarter of the region by `height` above the rest. Which quarter differs by subject, so
/// no voxel's mean tells patients from controls.
fn raise_one_end(
    brain: &Brain,
    region: &Region,
    subject: &Subject,
    height: f32,
    values: &mut [f32],
) {
    let direction = subject.seed.named("texture").named(&region.name).stream().normals(3);
    let along = |offset: usize| -> f64 {
        brain.point(offset).iter().zip(&direction).map(|(at, &by)| at * f64::from(by)).sum()
    };
    let mut voxels: Vec<_> = region.voxels.iter().map(|&offset| (along(offset), offset)).collect();
    voxels.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (rank, &(_, offset)) in voxels.iter().enumerate() {
        values[offset] += height * if rank < voxels.len() / 4 { 0.75 } else { -0.25 };
    }
}

/// Returns how far a region lies from its typical value, where 1 is the spread between subjects.
pub fn departure(region: &Region, subject: &Subject, pattern: &Pattern) -> f32 {
    let [own, site] = [subject.seed, subject.site_seed]
        .map(|seed| seed.named(pattern.modality).named(&region.name).stream().normal());
    let disease = if pattern.covers(region) { 1.2 * subject.expression(pattern) } else { 0.0 };
    own + site + 0.25 * subject.ageing() + disease
}

/// Returns a row for each subject, and a column for each region with its `typical` value.
pub fn table<'a>(
    subjects: impl Iterator<Item = &'a Subject>,
    regions: &[(&Region, f32)],
    pattern: &Pattern,
) -> Vec<u8> {
    let names = regions.iter().map(|(region, _)| region.name.as_str());
    let mut table = Writer::new(["participant_id"].into_iter().chain(names));
    for subject in subjects {
        table.cell(&subject.id);
        for (region, typical) in regions {
            let value = typical * (1.0 + 0.05 * departure(region, subject, pattern));
            table.cell(format!("{value:.3}"));
        }
        table.end_row();
    }
    table.finish()
}
