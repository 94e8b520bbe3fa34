//! This module holds the stored types of fitted steps.

use ndarray::Array2;
use orchestrator_learn::pipeline;
use orchestrator_learn::step::{self, fitted};

use super::stored::{Stored, stored};

stored! { struct StoredSteps = pipeline::FrozenSteps {
    width: usize => width,
    tangents: Vec<(usize, StoredTangent)> => tangents,
    operations: Vec<StoredOperation> => operations,
}}

stored! { struct StoredTangent = fitted::Tangent {
    whitening: Array2<f64> => whitening,
    typical: Array2<f64> => typical,
}}

stored! { #[serde(rename_all = "kebab-case")] enum StoredOperation = pipeline::Operation {
    Step(step: StoredStep) => Step,
    Project(loadings: Array2<f64>) => Project,
}}

stored! { struct StoredStep = pipeline::FrozenStep {
    rule: StoredRule => rule,
    parameters: Array2<f64> => parameters,
    means: Option<Array2<f64>> => means,
}}

stored! { #[serde(rename_all = "kebab-case")] enum StoredRule = fitted::StepRule {
    Fill => Fill,
    Regression(rule: StoredRegression) => Regression,
    Scaling(rule: StoredScaling) => Scaling,
    Harmonisation(rule: StoredHarmonisation) => Harmonisation,
    Selection(rule: StoredSelection) => KeptFeatures,
    Lengths(rule: StoredLengths) => Lengths,
}}

stored! { struct StoredRegression = fitted::Regression {
    parts: Vec<StoredSiteRegression> => parts,
    discloses: bool => discloses,
}}

stored! { struct StoredSiteRegression = fitted::SiteRegression {
    site: Option<String> => site,
    basis: StoredBasis => basis,
}}

stored! { struct StoredBasis = fitted::CovariateBasis {
    covariates: Vec<(String, StoredCoding)> => covariates,
    curve: Option<StoredCurve> => curve,
}}

stored! { enum StoredCoding = fitted::Coding {
    Number { mean: f64 => mean, factor: f64 => factor } => Number,
    Levels(shares: Vec<(String, f64)>) => Levels,
}}

stored! { struct StoredCurve = fitted::Curve {
    length: f64 => length,
    knots: Vec<StoredKnot> => knots,
}}

stored! { struct StoredKnot = fitted::Knot {
    at: Vec<f64> => at,
    terms: Vec<f64> => terms,
    mean: f64 => mean,
}}

stored! { struct StoredScaling = fitted::Scaling {
    statistic: StoredStatistic => statistic,
    sites: Vec<String> => sites,
    discloses: bool => discloses,
}}

stored! { enum StoredStatistic = fitted::Statistic {
    Moments => Moments,
    Percentile(low: f64) => Percentile,
}}

stored! { struct StoredHarmonisation = fitted::Harmonisation {
    regression: StoredRegression => regression,
    sites: Vec<String> => sites,
    empirical_bayes: bool => empirical_bayes,
    mean_only: bool => mean_only,
    discloses: bool => discloses,
}}

stored! { struct StoredSelection = fitted::KeptFeatures {
    width: usize => width,
    kept: Vec<usize> => kept,
}}

stored! { struct StoredLengths = fitted::Lengths {
    method: StoredNormalization => method,
    square: f64 => square,
    sites: Vec<(String, f64)> => sites,
}}

stored! { #[serde(rename_all = "kebab-case")] enum StoredNormalization = step::Normalization {
    Cosine => Cosine,
    MeanDiagonal => MeanDiagonal,
}}
