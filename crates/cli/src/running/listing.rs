//! Listings are printed as aligned columns or as JSON.

use std::io::{Write, stdout};
use std::time::{Duration, SystemTime};

use serde::Serialize;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Listing {
    /// Print JSON, for scripts.
    #[arg(long)]
    pub json: bool,
}

impl Listing {
    pub fn print(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let text = if self.json { serde_json::to_string(value)? + "\n" } else { text() };
        Ok(stdout().write_all(text.as_bytes())?)
    }
}

pub fn columns<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.to_owned()
}

/// Writes seconds since 1970 as a date and time in UTC.
pub fn timestamp(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
        .to_string()
}
