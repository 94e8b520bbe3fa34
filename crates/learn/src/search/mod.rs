//! Searching hyperparameters.
