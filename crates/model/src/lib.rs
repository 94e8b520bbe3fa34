//! A fitted pipeline, its file and its weights.
//!
//! A [`Solution`] is one candidate fitted on one training set. It gives [`weights`], and a
//! [`Classifier`] that needs the training data no more. A [`SavedModel`] joins classifiers with all
//! else that scoring raw files takes.

mod classifier;
mod columns;
mod extraction;
mod file;
mod fingerprints;
mod range;
mod reference;
pub mod site_predictability;
mod solution;
mod training_cohort;
pub mod weights;

pub use classifier::Classifier;
pub use columns::{Columns, Meaning, Picked};
pub use extraction::Extraction;
pub use file::{FileError, Leaf, Node, SavedModel};
pub use fingerprints::Fingerprints;
pub use range::Range;
pub use reference::{Comparison, Correction, FarFeature, Reference};
pub use solution::{Solution, Training, has_curved_kernel};
pub use training_cohort::{Labels, Numbers, TableLayout, TrainingCohort};
