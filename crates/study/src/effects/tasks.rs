//! These tasks read an analysis' features.

use std::ops::Range;

use bytes::Bytes;
use itertools::Itertools;
use ndarray::ArrayViewMut2;
use orchestrator_features::{Selection, TaskKind};
use orchestrator_learn::effects::{ClusterStatistic, Design, FeatureEffects, LinearModel, Network};
use orchestrator_learn::pipeline;
use orchestrator_learn::source::Source;
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_learn::target::Label;
use orchestrator_task::kind::{Kind, encode};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::estimates::{AtSite, Overall, entry};
use super::tables::Tabulate;
use crate::anatomy::{FeatureSpace, SpaceFiles};

pub const RESULT: &str = "result";
/// These outputs hold an [`Overall`] for each feature, and an [`AtSite`] for each feature and site.
pub const OVERALL: &str = "overall";
pub const BY_SITE: &str = "by-site";

pub const KINDS: &[TaskKind] = &[
    TaskKind::of::<Embed>(|task, inputs, _| Embed::of(task)?.run(inputs)),
    TaskKind::of::<Estimate>(|task, inputs, _| Estimate::of(task)?.run(inputs)),
    TaskKind::of::<Permute>(|task, inputs, _| Permute::of(task)?.run(inputs)),
    TaskKind::of::<Tabulate>(|task, inputs, _| Tabulate::of(task)?.run(inputs)),
];

/// This says how a task finds the features among its inputs.
#[derive(Clone, Serialize, Deserialize)]
pub enum Features {
    Stored(Selection),
    /// The only input is the result of [`Embed`].
    Embedded {
        width: usize,
    },
}

struct Singles<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl Source for Singles<'_> {
    fn width(&self) -> usize {
        self.width
    }

    fn has_gaps(&self) -> bool {
        false
    }

    fn read(&self, rows: &[usize], columns: Range<usize>, mut tile: ArrayViewMut2<f64>) {
        for ((row, column), value) in tile.indexed_iter_mut() {
            *value =
                entry::<f32>(self.bytes, rows[row] * self.width + columns.start + column).into();
        }
    }
}

impl Features {
    fn open<'a>(
        &'a self,
        inputs: &'a [Bytes],
        columns: &Range<usize>,
    ) -> Result<Box<dyn Source + 'a>, Failure> {
        match self {
            Self::Stored(selection) => selection.open_in_stripes(inputs, columns.clone()),
            &Self::Embedded { width } => Ok(Box::new(Singles { bytes: &inputs[0], width })),
        }
    }
}

/// This task maps covariance matrices to the tangent space at their mean. That reads no label, so
/// it serves every permutation.
#[derive(Serialize, Deserialize)]
pub struct Embed {
    pub selection: Selection,
    pub subjects: Subjects,
}

impl Kind for Embed {
    const NAME: &'static str = "effect-tangents";
    const VERSION: u32 = 1;
}

impl Embed {
    fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let rows =
            Rows { train: (0..self.subjects.sites.codes.len()).collect(), ..Rows::default() };
        let labels = vec![Label { response: 0.0, is_reference: true }; rows.train.len()];
        let features =
            pipeline::features(&[], &*self.selection.open(inputs)?, &self.subjects, &rows, &labels);
        let singles =
            features.map_err(Failure::input)?.iter().map(|&value| value as f32).collect_vec();
        Ok([(RESULT.to_owned(), packed(&singles))].into())
    }
}

pub fn packed<T: bytemuck::Pod>(values: &[T]) -> Bytes {
    Bytes::copy_from_slice(bytemuck::cast_slice(values))
}

#[derive(Serialize, Deserialize)]
pub struct Estimate {
    pub features: Features,
    pub design: Design,
    pub columns: Range<usize>,
}

impl Kind for Estimate {
    const NAME: &'static str = "effect-estimates";
    const VERSION: u32 = 3;
}

impl Estimate {
    fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let model = LinearModel::new(&self.design).map_err(Failure::input)?;
        let found = model.estimate(&*self.features.open(inputs, &self.columns)?, self.columns);
        let overall =
            found.iter().map(|own| own.as_ref().map_or(Overall::none(), Overall::of)).collect_vec();
        let sites = 0..self.design.subjects.sites.names.len();
        let at_site = |(own, site): (&Option<_>, usize)| {
            own.as_ref().map_or(AtSite::NONE, |own: &FeatureEffects| AtSite::of(&own.by_site[site]))
        };
        let by_site = found.iter().cartesian_product(sites).map(at_site).collect_vec();
        Ok([(OVERALL.to_owned(), packed(&overall)), (BY_SITE.to_owned(), packed(&by_site))].into())
    }
}

/// This task gives the maxima of a block of permutations, over a range of columns.
#[derive(Serialize, Deserialize)]
pub struct Permute {
    pub features: Features,
    pub design: Design,
    pub columns: Range<usize>,
    pub numbers: Range<usize>,
    /// A cluster statistic needs the space. It is the network-based one if there is a threshold.
    pub space: Option<SpaceFiles>,
    pub threshold: Option<f32>,
}

impl Kind for Permute {
    const NAME: &'static str = "effect-permutations";
    const VERSION: u32 = 2;
}

impl Permute {
    fn run(self, mut inputs: &[Bytes]) -> Result<Products, Failure> {
        let mut cluster = None;
        if let Some(files) = &self.space {
            let (space, features) = files.open(inputs)?;
            (cluster, inputs) = (Some(cluster_statistic(&space, self.threshold)?), features);
        }
        let model = LinearModel::new(&self.design).map_err(Failure::input)?;
        let maxima = model.null_maxima(
            &*self.features.open(inputs, &self.columns)?,
            self.columns,
            self.numbers,
            cluster.as_ref(),
        );
        Ok([(RESULT.to_owned(), encode(&maxima))].into())
    }
}

/// Returns the network-based statistic if there is a `threshold`, and otherwise TFCE.
pub fn cluster_statistic(
    space: &FeatureSpace,
    threshold: Option<f32>,
) -> Result<ClusterStatistic, Failure> {
    let statistic = match threshold {
        Some(threshold) => {
            space.edges().map(|edges| ClusterStatistic::Network(Network { edges, threshold }))
        }
        None => space.neighbours()?.map(ClusterStatistic::Tfce),
    };
    statistic.ok_or_else(|| {
        Failure::input(
            "the features have no neighbours; give vertices a `mesh`, or remove `cluster`",
        )
    })
}
