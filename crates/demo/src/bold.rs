//! Simulates resting-state runs.
//!
//! A voxel's series is its region's, plus noise of its own, plus nuisance. The disease can change
//! three things, each of which leaves the other two measures nearly as they are: how much of a
//! signal some regions share (connectivity), how much of a voxel's variance is its region's
//! (homogeneity), and the amplitude of both.

use crate::anatomy::NETWORKS;
use crate::brain::{Brain, Region, Tissue};
use crate::cohort::{Pattern, Subject};
use crate::motion;
use crate::random::Drifting;

/// This is the share of a region's variance that is its network's.
const NETWORK_SHARE: f32 = 0.2;

#[derive(Clone, Copy)]
pub struct Rest {
    pub coupling: Pattern,
    /// The pattern's structures are dealt into this many sets, each with a signal of its own.
    /// Partial correlations show only small sets.
    pub circuits: usize,
    pub homogeneity: Option<Pattern>,
    pub amplitude: Option<Pattern>,
}

/// This says how one region's voxels are mixed.
struct Mixture {
    /// These weigh the region's own source, its network's, the scanner's and the disease pattern's.
    loadings: [f32; 4],
    circuit: usize,
    /// These are standard deviations, in the scanner's units.
    regional: f32,
    local: f32,
    baseline: f32,
    /// These weigh the global, white-matter and fluid signals.
    nuisance: [f32; 3],
}

impl Rest {
    pub fn patterns(&self) -> impl Iterator<Item = Pattern> {
        [Some(self.coupling), self.homogeneity, self.amplitude].into_iter().flatten()
    }

    /// Returns a `.nii.gz` file.
    pub fn run(&self, brain: &Brain, subject: &Subject) -> Vec<u8> {
        let mixtures: Vec<_> = brain.regions.iter().map(|one| self.mixture(one, subject)).collect();
        let inside = brain.regions.iter().map(|region| region.voxels.len()).sum();
        let mut sources = Drifting::new(
            subject.seed.named("sources"),
            mixtures.len() + NETWORKS + 1 + self.circuits,
        );
        let mut noise = Drifting::new(subject.seed.named("voxels"), inside);
        let mut values = vec![0.0; brain.grid.voxels() * subject.site.volumes];
        let volumes = values.chunks_mut(brain.grid.voxels()).zip(motion::of(subject));
        for (time, (volume, nuisance)) in volumes.enumerate() {
            let (own, shared) = sources.advance().split_at(mixtures.len());
            let mut noise = noise.advance().iter();
            // The scanner drifts, and a nod brightens the whole image.
            let artefact = 0.02 * time as f32 + 10.0 * nuisance.position[1];
            for ((region, mixture), &own) in brain.regions.iter().zip(&mixtures).zip(own) {
                let circuit = shared[NETWORKS + 1 + mixture.circuit];
                let sources = [own, shared[region.network], shared[NETWORKS], circuit];
                let level = mixture.baseline
                    + artefact
                    + mixture.regional * dot(mixture.loadings, sources)
                    + dot(mixture.nuisance, nuisance.signals);
                for (&offset, noise) in region.voxels.iter().zip(&mut noise) {
                    // Whole numbers, as a scanner writes them.
                    volume[offset] = (level + mixture.local * noise + 0.5) as i32 as f32;
                }
            }
        }
        brain.encode(values, Some(subject.site.tr))
    }

    fn mixture(&self, region: &Region, subject: &Subject) -> Mixture {
        let (baseline, nuisance) = match region.tissue {
            Tissue::Grey => (1000.0, [2.0, 0.5, 0.5]),
            Tissue::White => (750.0, [1.0, 2.0, 0.0]),
            Tissue::Fluid => (1300.0, [1.0, 0.0, 12.0]),
        };
        if region.tissue != Tissue::Grey {
            return Mixture {
                loadings: [0.0; 4],
                circuit: 0,
                regional: 0.0,
                local: 4.0,
                baseline,
                nuisance,
            };
        }
        let expression = |pattern: Option<Pattern>| {
            pattern.filter(|pattern| pattern.covers(region)).map(|it| subject.expression(&it))
        };
        let logistic = |odds: f32| 1.0 / (1.0 + (-odds).exp());
        let mut site = subject.site_seed.named("rest").named(&region.name).stream();
        let coupled = expression(Some(self.coupling)).map_or(0.0, |it| logistic(0.8 * it));
        let scanner = 0.3 * site.normal().tanh();
        let own = (1.0 - NETWORK_SHARE - scanner * scanner).sqrt();
        let [own, network, scanner] =
            [own, NETWORK_SHARE.sqrt(), scanner].map(|loading| loading * (1.0 - coupled).sqrt());
        // Strong, as a neighbourhood of coarse voxels spans several regions and dilutes it.
        let homogeneity =
            logistic(0.15 * site.normal() + 0.8 * expression(self.homogeneity).unwrap_or(0.0));
        let gain = 0.04 * (site.normal() + subject.ageing());
        let amplitude = 6.0 * (gain + 0.08 * expression(self.amplitude).unwrap_or(0.0)).exp();
        let place = self.coupling.structures.iter().position(|&name| name == region.structure);
        Mixture {
            loadings: [own, network, scanner, coupled.sqrt()],
            circuit: place.unwrap_or(0) % self.circuits,
            regional: amplitude * homogeneity.sqrt(),
            local: amplitude * (1.0 - homogeneity).sqrt(),
            baseline,
            nuisance,
        }
    }
}

fn dot<const N: usize>(a: [f32; N], b: [f32; N]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
