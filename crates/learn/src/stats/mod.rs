//! Statistics of predictions and cohorts.
