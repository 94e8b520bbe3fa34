//! These are the largest inputs that are accepted. Each limit lies well above real use.

pub const WORKFLOW_BYTES: u64 = 1 << 20;
/// The largest size of one mask, atlas or other file beside the workflow.
pub const ASSET_BYTES: u64 = 1 << 30;
/// The most models, and separately the most modalities, that a workflow may have once `each` is
/// expanded.
pub const BLOCKS: usize = 2_000;
pub const SITES: usize = 1_000;
/// The most classes of one target.
pub const CLASSES: usize = 50;
/// The most rows in one cohort table, and also the most subjects at all sites together.
pub const SUBJECTS: usize = 200_000;
/// The most features that one modality may have.
pub const FEATURES: usize = 20_000_000;
/// The permutations of one test.
pub const MOST_PERMUTATIONS: usize = 1_000_000;
