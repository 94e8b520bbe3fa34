//! This module cuts an analysis into tasks, from its shape alone.

use std::ops::Range;

use orchestrator_features::Selection;
use orchestrator_learn::learner::Cost;
use orchestrator_learn::pipeline::SourceShape;
use orchestrator_workflow::effects::Cluster;

use super::plan::{Analysis, EffectsPlan};
use crate::evaluate::{BlockSize, Demand, LONGEST_TASK};
use crate::plan::Available;

/// These are seconds on one thread: to read and centre a cell, for a cell's product with one term
/// under one permutation, to enhance a feature, and to fit and pool a feature at one site.
const PER_CELL: f64 = 2e-9;
const PER_PRODUCT: f64 = 2.5e-11;
const PER_ENHANCED: f64 = 3e-8;
const PER_SITE: f64 = 4e-7;

pub struct Cuts {
    pub subjects: usize,
    pub width: usize,
    pub sites: usize,
    /// The design has so many terms besides site.
    pub terms: usize,
    pub has_gaps: bool,
    pub is_embedded: bool,
}

impl EffectsPlan<'_> {
    /// Estimates what all analyses of effects will take.
    pub fn demand(&self, available: &dyn Available) -> Demand {
        let of_analysis = |analysis: &Analysis| {
            let (block, modality) =
                (analysis.block, std::slice::from_ref(&analysis.block.modality));
            let cuts = Cuts::of(analysis, available.shape(modality, &analysis.subjects));
            let (ranges, size) = cuts.for_permutations(block.cluster);
            let permuting = |columns, count| cuts.permuting(columns, count, block.cluster);
            let blocks =
                size.covering(block.permutations).map(|own| permuting(cuts.width, own.len()).0);
            Demand {
                seconds: cuts.estimating(cuts.width).0 + blocks.sum::<f64>(),
                memory: permuting(ranges.first().map_or(0, Range::len), size.size()).1,
                largest: format!("effects `{}`", analysis.name),
                disk: (cuts.width * 24 * (cuts.sites + 4)) as u64,
            }
        };
        self.analyses.iter().map(of_analysis).sum()
    }
}

impl Cuts {
    pub fn of(analysis: &Analysis, shape: SourceShape) -> Self {
        let (subjects, sites) =
            (analysis.subjects.len(), analysis.design.subjects.sites.names.len());
        let SourceShape { width, has_gaps, has_covariances } = shape;
        Self {
            subjects,
            width,
            sites,
            terms: analysis.rank,
            has_gaps,
            is_embedded: has_covariances,
        }
    }

    /// Returns the seconds and bytes to estimate so many columns.
    pub fn estimating(&self, columns: usize) -> (f64, u64) {
        let each = 2.0 * PER_CELL * self.subjects as f64 + PER_SITE * (self.sites + 4) as f64;
        (each * columns as f64, self.reading() + (columns * 100 * (self.sites + 4)) as u64)
    }

    /// Returns the seconds and bytes to permute so many columns so many times.
    pub fn permuting(
        &self,
        columns: usize,
        permutations: usize,
        cluster: Option<Cluster>,
    ) -> (f64, u64) {
        // Features with missing cells share their products with fewer others.
        let products = (self.subjects * self.terms * (1 + usize::from(self.has_gaps))) as f64;
        let each = PER_PRODUCT * products
            + if cluster == Some(Cluster::Tfce) { PER_ENHANCED } else { 0.0 };
        let seconds =
            columns as f64 * (PER_CELL * self.subjects as f64 + each * permutations as f64);
        let maps = if cluster.is_some() { columns * (4 * permutations + 200) } else { 0 };
        let designs = 16 * permutations * self.terms * (self.subjects + 1024);
        (seconds, self.reading() + (maps + designs) as u64)
    }

    /// Stored features are read in stripes. Those in the tangent space are mapped whole.
    fn reading(&self) -> u64 {
        let features = match self.is_embedded {
            true => (4 * self.subjects * self.width) as u64,
            false => Selection::memory_in_stripes(self.subjects, self.width),
        };
        features + (self.subjects * 4096 + (4 << 20)) as u64
    }

    pub fn for_estimates(&self) -> Vec<Range<usize>> {
        self.ranges(self.estimating(self.width).0)
    }

    /// A cluster statistic needs whole maps, so only the permutations are cut. Otherwise the blocks
    /// have their usual size, and the columns are cut.
    pub fn for_permutations(&self, cluster: Option<Cluster>) -> (Vec<Range<usize>>, BlockSize) {
        let seconds = |permutations| self.permuting(self.width, permutations, cluster).0;
        if cluster.is_none() {
            return (self.ranges(seconds(BlockSize::USUAL.size())), BlockSize::USUAL);
        }
        let cost = Cost { shared: seconds(0), each: seconds(1) - seconds(0) };
        (std::iter::once(0..self.width).collect(), BlockSize::of(cost, 4 * self.width as u64))
    }

    /// Cuts the columns of work that takes `seconds` in all.
    fn ranges(&self, seconds: f64) -> Vec<Range<usize>> {
        let tasks = (seconds / LONGEST_TASK).ceil().max(1.0) as usize;
        let step = self.width.div_ceil(tasks).next_multiple_of(1024).max(1024);
        (0..self.width).step_by(step).map(|first| first..self.width.min(first + step)).collect()
    }
}

#[test]
fn ranges_tile_the_columns_and_whole_maps_stay_within_their_memory() {
    for (subjects, width) in [(20, 1), (200, 70_000), (2000, 500_000), (50, 20_000_000)] {
        let cuts =
            Cuts { subjects, width, sites: 8, terms: 3, has_gaps: false, is_embedded: false };
        let (ranges, _) = cuts.for_permutations(None);
        assert!(
            ranges.iter().all(|own| cuts.permuting(own.len(), 100, None).0 < 1.5 * LONGEST_TASK)
        );
        for ranges in [ranges, cuts.for_estimates()] {
            let ends =
                ranges.iter().try_fold(0, |next, own| (own.start == next).then_some(own.end));
            assert_eq!(ends, Some(width));
        }
        let (whole, size) = cuts.for_permutations(Some(Cluster::Tfce));
        assert!(whole.len() == 1 && 4 * width * size.size() <= 256 << 20);
        let (_, memory) = cuts.permuting(width, size.size(), Some(Cluster::Tfce));
        assert!(width > 500_000 || memory < 512 << 20);
    }
}
