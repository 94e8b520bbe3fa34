//! Artifacts, the cache index, the journal and eviction.
