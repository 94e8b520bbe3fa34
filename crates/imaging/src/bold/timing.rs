//! Finds the repetition time, which is never guessed.

use std::ops::RangeInclusive;

use crate::Error;

/// The limits are in seconds.
pub const PLAUSIBLE_TR: RangeInclusive<f64> = 0.05..=20.0;

#[derive(Clone, Debug, PartialEq)]
pub struct RepetitionTime {
    pub seconds: f64,
    /// Says which source was overruled.
    pub warning: Option<String>,
}

impl RepetitionTime {
    /// The workflow wins over the sidecar, and the sidecar over the header.
    ///
    /// A header's 1 is not believed: it is what many tools write when they lose the true value.
    pub fn choose(
        workflow: Option<f64>,
        sidecar: Option<f64>,
        header: Option<f64>,
    ) -> Result<Self, Error> {
        // Single precision turns 2.2 into 2.2000000477.
        let header = header.map(|step| (step * 1e6).round() / 1e6);
        let believed = header.filter(|tr| PLAUSIBLE_TR.contains(tr) && *tr != 1.0);
        let (seconds, source, (other, other_source)) = match (workflow, sidecar) {
            (Some(tr), Some(_)) => (tr, "workflow", (sidecar, "sidecar")),
            (Some(tr), None) => (tr, "workflow", (believed, "header")),
            (None, Some(tr)) => (tr, "sidecar", (header, "header")),
            (None, None) => {
                let seconds = believed.ok_or_else(|| {
                    Error::NoRepetitionTime(
                        header.map_or("nothing".to_owned(), |it| it.to_string()),
                    )
                })?;
                return Ok(Self { seconds, warning: None });
            }
        };
        let warning =
            other.filter(|other| other.is_nan() || (other - seconds).abs() > 1e-3).map(|other| {
                format!(
                    "the {other_source} gives a TR of {other}; the {source}'s {seconds} s is used"
                )
            });
        Ok(Self { seconds, warning })
    }
}

/// Returns the `RepetitionTime` of a BIDS sidecar, if it has one.
pub fn sidecar_tr(json: &[u8]) -> Result<Option<f64>, Error> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let sidecar: serde_json::Value =
        serde_json::from_slice(json).map_err(|cause| Error::Sidecar(cause.to_string()))?;
    let Some(value) = sidecar.get("RepetitionTime") else { return Ok(None) };
    match value.as_f64() {
        Some(tr) if PLAUSIBLE_TR.contains(&tr) => Ok(Some(tr)),
        _ => Err(Error::Sidecar(format!(
            "`RepetitionTime` is {:.20}, but must be a number of seconds; correct it, or set \
             `tr` in the [bold.*] block",
            // JSON's own formatting ignores the limit on length.
            value.to_string()
        ))),
    }
}
