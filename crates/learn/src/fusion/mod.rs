//! Combining modalities.
