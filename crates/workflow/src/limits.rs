//! The largest inputs that are accepted, each well above real use.

pub const WORKFLOW_BYTES: u64 = 1 << 20;
/// Of one mask, atlas or other file beside the workflow.
pub const ASSET_BYTES: u64 = 1 << 30;
/// Models, and likewise modalities, once `each` is expanded.
pub const BLOCKS: usize = 2_000;
pub const SITES: usize = 1_000;
/// Rows of a cohort table, and subjects of all sites together.
pub const SUBJECTS: usize = 200_000;
/// Of one modality.
pub const FEATURES: usize = 20_000_000;
