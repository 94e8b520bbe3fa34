//! The error of a step, or of the covariates that it reads.

/// Why a step cannot be fitted or applied, with the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StepError(pub String);

impl StepError {
    pub(crate) fn overflow() -> Self {
        Self("the features are infinite or too large to multiply; rescale them".to_owned())
    }
}
