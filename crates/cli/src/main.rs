//! Multisite classification of brain scans, without leaks.

fn main() {}
