//! Seeded synthetic cohorts.
