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
    Division(rule: StoredDivision) => Division,
    Norms(rule: Box<StoredNorms>) => Norms,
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
    Product(product: StoredProduct) => Product,
}}

stored! { struct StoredProduct = fitted::Product {
    factors: Vec<(String, StoredExpansion)> => factors,
    means: Vec<f64> => means,
    scales: Vec<f64> => scales,
}}

stored! { enum StoredExpansion = fitted::Expansion {
    Power(exponent: f64) => Power,
    Log => Log,
    Spline(spline: StoredSpline) => Spline,
    Levels(shares: Vec<(String, f64)>) => Levels,
}}

stored! { struct StoredSpline = fitted::Spline {
    knots: Vec<f64> => knots,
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

stored! { struct StoredDivision = fitted::Division {
    column: String => column,
    mean: f64 => mean,
}}

stored! { struct StoredNorms = fitted::Norms {
    mean: StoredWithinSites => mean,
    spread: StoredWithinSites => spread,
    sites: Vec<(String, usize)> => sites,
    most_leverage: f64 => most_leverage,
    shrinkage: f64 => shrinkage,
    discloses: bool => discloses,
}}

stored! { struct StoredWithinSites = fitted::WithinSites {
    basis: StoredBasis => basis,
    site_means: Array2<f64> => site_means,
    inverse: Array2<f64> => inverse,
}}
