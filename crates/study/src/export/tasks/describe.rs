//! This module writes the files of one learner's weights, and of the difference between two
//! learners'.

use bytes::Bytes;
use orchestrator_imaging::atlas::Atlas;
use orchestrator_model::UsedFeatures;
use orchestrator_model::weights::difference::{self, Shared};
use orchestrator_model::weights::{
    Attribution, ClusterRule, Describer, Findings, FoldName, Listing,
};
use orchestrator_task::kind::{Kind, decode, encode};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::only;
use crate::anatomy::AtlasFiles;

/// Gives each file under its place in the result, which lists them with their modality's place.
///
/// The inputs are the atlas's files, the attribution, the folds' weights and the halves' weights.
#[derive(Serialize, Deserialize)]
pub struct Describe {
    pub modalities: Vec<UsedFeatures>,
    pub evaluation: String,
    pub folds: Vec<FoldName>,
    pub atlas: Option<AtlasFiles>,
    pub clusters: ClusterRule,
}

impl Kind for Describe {
    const NAME: &'static str = "weights";
    const VERSION: u32 = 4;
}

impl Describe {
    pub(super) fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (atlas, inputs) = take_atlas(self.atlas.as_ref(), inputs)?;
        let width: usize = self.modalities.iter().map(UsedFeatures::count).sum();
        let singles =
            |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let mut weights = inputs[1..].iter().flat_map(|part| part.chunks(4 * width)).map(singles);
        let findings = Findings {
            whole: decode(&inputs[0])?,
            folds: self.folds.into_iter().zip(&mut weights).collect(),
            halves: weights.collect(),
        };

        let describer = Describer {
            atlas: atlas.as_ref(),
            clusters: self.clusters,
            evaluation: &self.evaluation,
        };
        let (mut products, mut listings) = (Products::new(), Vec::<(usize, Listing)>::new());
        let mut first = 0;
        for (modality, columns) in self.modalities.iter().enumerate() {
            for (listing, bytes) in
                describer.files(&findings.of_modality(first, columns), &columns.schema)
            {
                products.insert(listings.len().to_string(), bytes.into());
                listings.push((modality, listing));
            }
            first += columns.count();
        }
        products.extend(only(encode(&listings)));
        Ok(products)
    }
}

/// Gives a [`difference::table`]. The inputs are the atlas's files, and the two attributions.
#[derive(Serialize, Deserialize)]
pub struct Difference {
    pub modalities: Vec<Shared>,
    pub atlas: Option<AtlasFiles>,
}

impl Kind for Difference {
    const NAME: &'static str = "weight-difference";
    const VERSION: u32 = 2;
}

impl Difference {
    pub(super) fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (atlas, inputs) = take_atlas(self.atlas.as_ref(), inputs)?;
        let [own, other]: [Attribution; 2] = [decode(&inputs[0])?, decode(&inputs[1])?];
        let weights = [&own.scaled[..], &other.scaled];
        Ok(only(difference::table(&self.modalities, weights, atlas.as_ref())))
    }
}

/// Returns the atlas in the first inputs, and the other inputs.
fn take_atlas<'a>(
    files: Option<&AtlasFiles>,
    inputs: &'a [Bytes],
) -> Result<(Option<Atlas>, &'a [Bytes]), Failure> {
    let Some(files) = files else { return Ok((None, inputs)) };
    let (contents, others) = inputs.split_at(files.paths().len());
    Ok((Some(files.open(contents)?.1), others))
}
