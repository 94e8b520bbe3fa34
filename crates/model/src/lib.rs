//! A fitted pipeline, its file and its weights.
