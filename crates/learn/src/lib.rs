//! This crate does nested cross-validation, from splitting the subjects to scoring their
//! predictions.
//!
//! Everything here is synchronous and single-threaded, and depends only on its arguments. It knows
//! no file, task or workflow. Start reading at [`cv::NestedCv`], which ties the modules together:
//!
//! | module | its job |
//! |---|---|
//! | [`target`] | It says what is predicted, and holds the labels and the decision values. |
//! | [`split`] | It decides who trains and who is tested, and draws the permutations. |
//! | [`step`], [`pipeline`] | They transform the features, after learning from training subjects alone. |
//! | [`learner`] | It fits models, under many labellings at once. |
//! | [`objective`] | It scores out-of-fold values, and finds their threshold and calibration. |
//! | [`fusion`] | It combines kernels, or the values of several models. |
//! | [`metrics`], [`stats`] | They score the predictions, and give intervals and tests. |
//! | [`effects`] | It stands apart from the rest, and tests each feature for a difference between groups. |
//!
//! This example tunes and tests a ridge classifier on standardised features in five folds:
//!
//! ```
//! use ndarray::Array2;
//! use orchestrator_learn::cv::{Labellings, NestedCv, SearchSpace, Shard};
//! use orchestrator_learn::learner::{Learner, ridge::Ridge};
//! use orchestrator_learn::metrics::auc;
//! use orchestrator_learn::objective::Objective;
//! use orchestrator_learn::split::{Design, Sampler};
//! use orchestrator_learn::step::{Standardize, Step};
//! use orchestrator_learn::subjects::{Categories, Subjects};
//! use orchestrator_learn::target::{Responses, Target};
//!
//! // Every other one of 60 subjects is a case, and cases are higher in the first feature.
//! let class = |subject: usize| (subject % 2) as f64;
//! let features = Array2::from_shape_fn((60, 4), |(subject, feature)| {
//!     let noise = ((subject * 7 + feature * 13) as f64).powi(2).sin();
//!     if feature == 0 { noise + 2.0 * class(subject) } else { noise }
//! });
//! let values = (0..60).map(|subject| Some(class(subject))).collect();
//! let responses = Responses { target: Target::TwoClasses, values };
//! let sites = Categories::of(["hospital"; 60]);
//!
//! let design = Design::k_fold(sites.clone(), responses.strata(), responses.reference_group(), 5);
//! let sampler = Sampler::new(&design);
//! let splits = sampler.observed_splits(true);
//! let labels = responses.labels(&design.reference, &sampler.permutation(0));
//!
//! let steps = vec![Step::Standardize(Standardize::default())];
//! let space = SearchSpace::new(steps, Learner::Ridge(Ridge::default()));
//! let cv = NestedCv {
//!     space: &space,
//!     subjects: &Subjects { sites, ..Subjects::default() },
//!     supply: &features,
//!     objective: Objective::default(),
//!     seed: design.seed,
//!     centres_sites: false,
//!     fused: false,
//!     strategy: Default::default(),
//! };
//! let everything = Shard { outer: 0..5, candidates: 0..space.grid(0.5).candidates() };
//! let folds = cv.run(&splits, &Labellings::observed(labels.clone()), &everything)?.remove(0);
//!
//! let scored = splits.outer.iter().zip(&folds).flat_map(|(split, fold)| {
//!     let cases = splits.tested(split).iter().map(|&subject| labels[subject].is_case());
//!     cases.zip(fold.held.values().iter().copied())
//! });
//! assert!(auc(scored) > Some(0.9));
//! # Ok::<(), orchestrator_learn::step::StepError>(())
//! ```

pub mod covariates;
pub mod cv;
pub mod effects;
mod error;
pub mod fusion;
pub mod gram;
pub mod hyper;
pub mod isolation;
pub mod learner;
pub mod linalg;
pub mod metrics;
pub mod moments;
pub mod objective;
mod packed;
pub mod pipeline;
pub mod random;
mod ranks;
mod row_products;
mod simd;
pub mod source;
pub mod split;
pub mod stats;
pub mod step;
pub mod subjects;
pub mod target;
mod tile;
pub mod wording;
