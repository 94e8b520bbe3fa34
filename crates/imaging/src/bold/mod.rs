//! Cleans BOLD runs.

mod cleaning;
mod confounds;
mod filter;
mod motion;
mod motion_format;
mod outliers;
mod series;
mod spline;
mod timing;

pub use cleaning::{Cleaner, Cleaning, MIN_VOLUMES, Unfit};
pub use confounds::Confounds;
pub use filter::{Band, FilterKind};
pub(crate) use filter::{Spectrum, detrend};
pub use motion::{Motion, censor};
pub use motion_format::MotionFormat;
pub use outliers::Outliers;
pub use series::VoxelSeries;
pub(crate) use series::{Operator, TILE};
pub use timing::{PLAUSIBLE_TR, RepetitionTime, sidecar_tr};
