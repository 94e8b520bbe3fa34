//! Steps, kernels, learners, fusion, splits, metrics and statistics.
