//! Extracts features from each subject's own files, and stacks them into matrices.

use std::io::{self, Read};

use bytes::Bytes;
use orchestrator_task::{Digest, Failure, Products, Task};
use serde::{Deserialize, Serialize};

use super::access::Refusal;
use super::{Access, HashedFile};
use crate::images::{AssetFiles, ExtractionSettings, Files, Quality, Roles};
use crate::part::stored_singles;
use orchestrator_task::kind::{Kind, decode, encode};

/// This task extracts those of one subject's modalities that come from the same files. The inputs
/// are the assets.
///
/// The outputs are `verdicts`, and `values.N` and `layout.N` for each modality that has features.
#[derive(Serialize, Deserialize)]
pub struct Extract {
    pub settings: ExtractionSettings,
    pub roles: Roles,
    pub files: Vec<Digest>,
    pub extent: Extent,
}

/// This says how far an extraction goes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    /// It reads headers, sidecars and confounds, and gives only `verdicts`.
    Headers,
    /// It computes the features, and gives no `values.N`.
    Whole,
    Features,
}

impl Kind for Extract {
    const NAME: &'static str = "extract";
    const VERSION: u32 = 4;
}

/// These are the hints of an [`Extract`].
#[derive(Serialize, Deserialize)]
pub struct Names {
    pub files: Vec<HashedFile>,
    pub assets: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    /// This is the share of missing features, or why the subject is excluded.
    pub missing: Result<f64, String>,
    pub quality: Quality,
}

/// Whether the policy lets a settings read one of a subject's files.
pub fn allow(access: &Access, settings: &ExtractionSettings, path: &str) -> Result<(), Refusal> {
    access.locate(path)?;
    if settings.reveals_images() {
        access.allow_voxels(path)?;
    }
    if settings.picks_volume() {
        access.allow_volumes(path)?;
    }
    Ok(())
}

pub fn extract(task: &Task, inputs: &[Bytes], access: &Access) -> Result<Products, Failure> {
    let Extract { settings, roles, files: digests, extent } = Extract::of(task)?;
    let Names { files, assets } = decode(&task.hints)?;
    if files.len() != digests.len() || assets.len() != inputs.len() {
        return Err(Failure::system("an extraction's files do not match their names"));
    }
    settings.kinds().into_iter().try_for_each(|kind| access.allow_measure(kind))?;
    files.iter().try_for_each(|file| allow(access, &settings, &file.path))?;
    let assets = AssetFiles { names: &assets, artifacts: &task.inputs, contents: inputs };
    let own = SiteFiles { access, files: &files };
    let (mut products, mut verdicts) = (Products::new(), Vec::new());
    if extent == Extent::Headers {
        let (usable, quality) = settings.inspect(assets, &roles, &own)?;
        let verdict = Verdict { missing: usable.map(|()| 0.0), quality };
        verdicts.resize(settings.kinds().len(), verdict);
    } else {
        for (slot, outcome) in settings.extract(assets, &roles, &own)?.into_iter().enumerate() {
            let missing = outcome.features.map(|features| {
                if extent == Extent::Features {
                    products.insert(format!("values.{slot}"), stored_singles(features.values));
                }
                products.insert(format!("layout.{slot}"), encode(&features.layout));
                features.missing
            });
            verdicts.push(Verdict { missing, quality: outcome.quality });
        }
    }
    files.iter().zip(digests).try_for_each(|(file, digest)| file.verify(digest, access))?;
    products.insert("verdicts".to_owned(), encode(&verdicts));
    Ok(products)
}

struct SiteFiles<'a> {
    access: &'a Access<'a>,
    files: &'a [HashedFile],
}

impl Files for SiteFiles<'_> {
    fn name(&self, file: usize) -> &str {
        self.files.get(file).map_or("", |file| &file.path)
    }

    fn open(&self, file: usize) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.access.open(self.name(file))?))
    }
}

/// Puts its inputs, which are subjects' values, one below the other in the output `values`.
#[derive(Serialize, Deserialize)]
pub struct Stack {}

impl Kind for Stack {
    const NAME: &'static str = "stack";
    const VERSION: u32 = 1;
}

pub fn stack(task: &Task, inputs: &[Bytes], _: &Access) -> Result<Products, Failure> {
    Stack::of(task)?;
    Ok([("values".to_owned(), inputs.concat().into())].into())
}
