//! Fitted models: how one is refitted, applied to new subjects, explained and saved.
//!
//! Start reading at [`FittedModel`], the tree of learners and late fusions that an evaluation,
//! `predict` and the sites that share aggregates all use. A [`FittedPipeline`] is one of its learners
//! fitted on a training set. It gives the [`weights`], and a [`Predictor`] that needs the training
//! data no more. A [`SavedModel`] joins the tree and its predictors with all else that scoring raw
//! files takes.

mod extraction;
mod file;
mod fingerprints;
mod fitted_pipeline;
mod predictor;
mod range;
pub mod site_predictability;
mod training_cohort;
mod training_features;
mod tree;
mod used_features;
pub mod weights;

pub use extraction::Extraction;
pub use file::{FileError, LearnerNeeds, SavedModel, SavedTarget, SavedTree};
pub use fingerprints::Fingerprints;
pub use fitted_pipeline::{FittedPipeline, TrainingData};
pub use predictor::Predictor;
pub use range::ValueRange;
pub use training_cohort::{ClassColumn, Numbers, TableLayout, TrainingCohort};
pub use training_features::{Comparison, Correction, FarFeature, TrainingFeatures};
pub use tree::{FittedFusion, FittedLearner, FittedModel};
pub use used_features::{Picked, SavedSchema, UsedFeatures};
