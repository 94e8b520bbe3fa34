//! Searching hyperparameters.

pub mod bayes;
