//! The `[bold.*]` blocks and the modalities that come from images, time series and matrices.
