//! Several options take a length of time.

use std::time::Duration;

/// Parses a length of time that something repeats at or waits for.
pub fn span(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    let sensible = Duration::from_millis(100)..=Duration::from_secs(3650 * 24 * 3600);
    sensible
        .contains(&span)
        .then_some(span)
        .ok_or_else(|| "give between 100ms and 3650days".to_owned())
}
