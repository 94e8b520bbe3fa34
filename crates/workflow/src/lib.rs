//! The workflow schema, the cohort and their checks.
