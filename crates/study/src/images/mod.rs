//! Per-subject extraction from images, time series and matrices.
