//! These tasks test a model's pattern against those of refits on permuted labels.

use std::ops::Range;

use bytes::Bytes;
use itertools::Itertools;
use orchestrator_learn::effects::NullDistribution;
use orchestrator_learn::metrics;
use orchestrator_learn::split::{Design, Sampler};
use orchestrator_learn::stats::adjustment::Adjustment;
use orchestrator_learn::stats::correlation::pearson;
use orchestrator_learn::target::Responses;
use orchestrator_model::FittedPipeline;
use orchestrator_model::weights::Attribution;
use orchestrator_tables::Writer;
use orchestrator_task::kind::{Kind, decode, encode};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::refit::Kernels;
use super::{LearnerInputs, TrainingSet, only};
use crate::anatomy::{SIGNIFICANT, SpaceFiles, TestedMap};

/// This task refits a learner under each of a block of permutations. It gives the largest
/// correlation of any feature with each refit's decision values.
#[derive(Serialize, Deserialize)]
pub struct PermutePattern {
    pub supply: LearnerInputs,
    pub training_set: TrainingSet,
    pub design: Design,
    pub responses: Responses,
    /// These are the design's subjects that the training set's rows stand for.
    pub subjects: Vec<usize>,
    pub numbers: Range<usize>,
}

impl Kind for PermutePattern {
    const NAME: &'static str = "pattern-permutations";
    const VERSION: u32 = 1;
}

impl PermutePattern {
    pub(super) fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (sampler, own) = (Sampler::new(&self.design), &self.training_set);
        let labelling = |number: usize| {
            let labels =
                self.responses.labels(&self.design.reference, &sampler.permutation(number));
            self.subjects.iter().map(|&subject| labels[subject]).collect_vec()
        };
        let labellings = self.numbers.clone().map(labelling).collect_vec();
        self.supply.with_sources(inputs, |sources| {
            let training =
                own.data((sources, &self.supply.subjects), (inputs, &mut Kernels::new()));
            let largest = FittedPipeline::largest_correlations(
                &own.candidate,
                &own.mix,
                training,
                &labellings,
            );
            Ok(only(encode(&largest.map_err(Failure::input)?)))
        })
    }
}

/// This task writes the files of one modality's pattern, and gives a [`PatternSummary`].
///
/// The inputs are the space's files, the attribution, the largest correlation of each permutation,
/// and the correlations in each pair of halves.
#[derive(Serialize, Deserialize)]
pub struct TabulatePattern {
    pub space: SpaceFiles,
    /// The modality starts at this feature of the learner.
    pub first: usize,
}

#[derive(Serialize, Deserialize)]
pub struct PatternSummary {
    pub passing: usize,
    /// This is the mean correlation between the patterns of two disjoint halves of the cohort.
    pub reproducibility: Option<f64>,
}

impl Kind for TabulatePattern {
    const NAME: &'static str = "pattern-tables";
    const VERSION: u32 = 2;
}

impl TabulatePattern {
    pub(super) fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (space, inputs) = self.space.open(inputs)?;
        let all = decode::<Attribution>(&inputs[0])?.correlation.unwrap_or_default();
        let own = self.first..self.first + self.space.features.count();
        let correlations = &all[own.clone()];
        let null = NullDistribution::of(decode::<Vec<f32>>(&inputs[1])?);
        let p_values = correlations
            .iter()
            .map(|&r| null.as_ref().map_or(1.0, |null| null.p_value(r)))
            .collect_vec();
        let passing = correlations
            .iter()
            .zip(&p_values)
            .map(|(&r, &p)| if p <= SIGNIFICANT { r } else { 0.0 })
            .collect_vec();

        let agreement = |halves: &Bytes| {
            let values = halves
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| f64::from(f32::from_le_bytes(bytes)))
                .collect_vec();
            let (a, b) = values.split_at_checked(all.len())?;
            let test = pearson(
                &a[own.clone()],
                b.get(own.clone())?,
                &Adjustment::new(&vec![0; own.len()], &[]),
            );
            Some(test?.statistic)
        };
        let summary = PatternSummary {
            passing: p_values.iter().filter(|&&p| p <= SIGNIFICANT).count(),
            reproducibility: metrics::mean(inputs[2..].iter().map(agreement)),
        };
        let cells = |row: &mut Writer, feature: usize| {
            _ = row.cell(f64::from(correlations[feature])).cell(p_values[feature])
        };
        let map = TestedMap {
            space: &space,
            header: &["correlation", "p_fwe"],
            cells: &cells,
            passing,
            joins_edges: false,
        };
        let (mut files, _) = map.tables();
        files.extend(map.map_files(
            "correlation",
            &[correlations.iter().map(|&r| r.into()).collect()],
            0.0,
        ));
        files.extend(map.map_files("p_fwe", std::slice::from_ref(&p_values), 1.0));
        files.extend(only(encode(&summary)));
        Ok(files)
    }
}
